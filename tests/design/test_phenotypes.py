"""Outcomes and covariates as people record them."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.design.cohort import Cohort
from coreg_dask.settings import Settings
from tests.solvers.oracle import held_out_parts, weighted_by_other_folds

ROW = np.arange(60)


@pytest.fixture
def tune(study, client):
    def tune(columns, outcome="score", **options):
        model = cd.MTCoReg(0.5, 0.1, tol=1e-9)
        return cd.cross_validate(model, study(**columns), outcome=outcome, folds=3, progress=False, **options)

    return tune


def test_codes_declared_categorical_equal_names_and_indicators(tune, samples):
    site = samples["site"]
    declared = tune({}, categorical="site").scores
    names = site.map({1: "north", 2: "east", 3: "south"})
    typed = names.mask(ROW % 3 == 0, names.str.upper()).mask(ROW % 7 == 0, " " + names.str.title())
    for columns in ({"site": names}, {"site": typed}, {"two": site == 2, "three": site == 3}):
        assert tune(columns, covariates=list(columns)).scores == pytest.approx(declared)
    assert tune({}, covariates="site").scores == pytest.approx(declared)
    assert tune({}, linear="site").scores["rss"] != pytest.approx(declared["rss"], rel=0.01)


def test_collinear_and_constant_covariates_add_nothing(tune, samples):
    extra = {"months": 12 * samples["age"] + 3, "scanner": "prisma", "field": 3, "city": "c" + samples["site"].map(str)}
    expected = tune({}, covariates="age", categorical="site").scores
    assert tune(extra, covariates=["age", *extra], categorical="site").scores == pytest.approx(expected)


def test_a_level_that_a_fold_lacks_is_scored_as_by_a_plain_fit(tune, samples, views):
    site = samples["site"].mask(ROW == 5, 4).astype("category")
    tuned, y = tune({"site": site}, covariates="site"), samples["score"]
    with pytest.warns(UserWarning, match="saw no site 4"):
        baseline, parts, _ = held_out_parts(
            cd.MTCoReg(0.5, 0.1, tol=1e-9), [*views.values()], y, site, tuned.folds.to_numpy()
        )
    predicted = weighted_by_other_folds(tuned.folds.to_numpy(), baseline, parts, y.to_numpy())
    assert tuned.scores["rss"] == pytest.approx(np.square(y - predicted).sum() / np.square(y - baseline).sum())
    assert tuned.scores["rss"] < 0.7


@pytest.mark.parametrize(
    ("well", "ill", "positive"),
    [
        (1, 2, None),
        (-1, 1, None),
        (9, 10, None),
        (False, True, True),
        ("control", "case", None),
        ("CN", "AD", None),
        ("No", "yes", None),
        ("non-responder", "responder", None),
        ("not ill", "ill", None),
        ("-", "+", None),
        ("b", "a", " A"),
        (5, 2, "2.0"),
        (5, 2, 2),
    ],
)
def test_two_classes_equal_zero_and_one(well, ill, positive, study, samples):
    table = study(dx=samples["ill"].map({0: well, 1: ill})).samples
    design = Cohort.of(table, Settings(outcome="dx", positive=positive)).design
    assert design.binary
    assert_array_equal(design.outcome, samples["ill"])


def test_one_level_against_the_rest_is_stratified_and_scored(tune, samples):
    dx = np.where(samples["ill"], "Basal", np.where(ROW % 2, "Her2", "LumA"))
    tuned = tune({"dx": dx}, "DX", positive="basal")
    assert_array_equal(tuned.setup.cohort.design.outcome, samples["ill"])
    assert tuned.scores["auc"] > 0.8
    assert samples["ill"].groupby(tuned.folds).sum().tolist() == [8, 8, 8]
    assert np.ptp(pd.crosstab(tuned.folds.to_numpy(), dx).to_numpy(), axis=0).max() <= 1


def test_a_score_of_0_1_2_is_a_measurement(tune, study, samples):
    grade = pd.qcut(samples["score"], 3, labels=False)
    tuned = tune({"grade": grade}, "grade")
    assert "auc" not in tuned.scores
    assert_array_equal(tuned.setup.cohort.design.outcome, grade)
    assert_array_equal(tune({"grade": grade}, "grade", positive=2).setup.cohort.design.outcome, grade == 2)
    with pytest.raises(cd.InputError, match="needs an outcome of two classes"):
        cd.cross_validate(cd.MTCoReg(loss="logistic"), study(grade=grade), outcome="grade")


@given(st.lists(st.sampled_from([str.lower, str.upper, str.title]), min_size=60, max_size=60))
def test_letter_case_never_splits_a_level(study, samples, cases):
    dx = [case("patient" if ill else "control") for case, ill in zip(cases, samples["ill"], strict=True)]
    table = study(dx=dx).samples
    assert_array_equal(Cohort.of(table, Settings(outcome="dx")).design.outcome, samples["ill"])
    assert_array_equal(Cohort.of(table, Settings(covariates=["dx"])).design.covariates, pd.get_dummies(samples["ill"]))


DATES = pd.Series(pd.date_range("2021-03-01", periods=6)).repeat(10)


@pytest.mark.parametrize(
    "values",
    [
        DATES.to_numpy(),
        *(DATES.dt.strftime(form).tolist() for form in ("%Y-%m-%d", "%d/%m/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y")),
        np.resize(["AA", "Aa", "aa"], 60),
        np.resize(["1", "2", "3+"], 60),
    ],
    ids=lambda values: str(values[0]),
)
def test_doubtful_covariates_must_be_declared(values, study):
    table = study(x=values).samples
    with pytest.raises(cd.InputError, match="categorical='x'"):
        Cohort.of(table, Settings(covariates=["x"]))
    assert Cohort.of(table, Settings(covariates=["x"], categorical=["x"])).design.covariates.shape == (
        60,
        len(set(values)),
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"age": ["forty" if row == 7 else row for row in ROW]}, {"covariates": "age"}, "'forty' for subject 's07'"),
        ({"age": [row if row < 9 else "later" for row in ROW]}, {"covariates": "age"}, "'later' for subject 's09'"),
        ({"score": ["<1" if row == 3 else row for row in ROW]}, {}, "'score' holds '<1' for subject 's03'"),
        ({"name": [f"n{row}" for row in ROW]}, {"covariates": "name"}, "60 levels among 60"),
        ({"score": 3.5}, {}, "constant: it is 3.5"),
        ({"score": np.resize(["Case", "case"], 60)}, {}, "constant"),
        ({"score": np.nan}, {}, "Only 0 of 60 .* 60 lack score"),
        ({"score": np.resize(list("xyz"), 60)}, {}, r"3 levels \(x, y, z\).*`positive`"),
        ({"score": np.resize(list("xyz"), 60)}, {"positive": "w"}, "no level 'w'. Its levels are x, y, z"),
        ({"score": ROW == 0}, {}, "single subject"),
        ({"score": ROW, "twice": 2 * ROW}, {"covariates": "twice"}, "determine the outcome"),
        ({}, {"covariates": "SCORE"}, "both the outcome and a covariate"),
        ({}, {"groups": "site"}, "only 3 groups"),
    ],
)
def test_an_unusable_phenotype_is_named(columns, options, message, tune):
    with pytest.raises(cd.InputError, match=message):
        tune(columns, **options)


def test_the_command_drops_and_counts_those_who_lack_a_value(tmp_path, samples, views, client):
    table = samples.assign(dx=samples["ill"].map({0: "control", 1: "case"})).astype(object)
    table.loc[["s01", "s02", "s59"], "dx"] = ["NA", "", "Unknown"]
    table.loc[["s02", "s30"], "age"] = ["n/a", "-"]
    table.to_csv(tmp_path / "samples.csv", index_label="id")
    files = {name: tmp_path / f"{name}.csv" for name in views}
    for name, view in views.items():
        pd.DataFrame(view, samples.index).add_prefix(name).to_csv(files[name], index_label="id")
    cd.ingest(tmp_path / "study", tmp_path / "samples.csv", tables=files, progress=False)
    options = "--outcome DX --covariates Age --categorical site --gamma 0.5 --lam 0.1 --folds 3 --resamples 2 -q"
    done = CliRunner().invoke(main, ["run", str(tmp_path / "study"), "-o", str(tmp_path / "run"), *options.split()])
    assert done.exit_code == 0, done.output
    result = cd.open_run(tmp_path / "run").result()
    reasons = {"s01": "lacks dx", "s02": "lacks dx, age", "s30": "lacks age", "s59": "lacks dx"}
    assert dict(result.cohort.dropped.to_numpy()) == reasons
    assert json.loads((tmp_path / "run/summary.json").read_text())["subjects"]["used"] == 56
    assert "56 subjects" in done.output
    kept = ~samples.index.isin(list(reasons))
    covariates = samples.loc[kept, ["age", "site"]].astype({"site": "category"})
    model = cd.MTCoReg(0.5, 0.1).fit([view[kept] for view in views.values()], samples["ill"][kept], covariates)
    assert model.alpha_[0].any()
    assert result.stability.full_fit("a")["alpha"].to_numpy() == pytest.approx(model.alpha_[0], abs=1e-3)
