"""Many traits, and three or more classes."""

import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import false_discovery_control
from sklearn.metrics import balanced_accuracy_score

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.report.command import command
from coreg_dask.report.overview_page import _options

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("ignore::coreg_dask.AnalysisWarning")]
QUICK = {"lam": 0.15, "folds": 4, "resamples": 4, "null_draws": 199, "progress": False}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=(120, 40)), rng.normal(size=120)
    traits = {"t one": x[:, :3].sum(axis=1), "t/two": x[:, 5] + x[:, 6], "T_noise": 0 * age}
    samples = pd.DataFrame(traits).add(rng.normal(size=(120, 3))).assign(t_age=age, kind=x[:, 10:13].argmax(axis=1) + 1)
    samples.iloc[:15, 1], samples.iloc[20:24, 0] = np.nan, 888
    return cd.Study.from_arrays({"x": x}, samples).save(tmp_path_factory.mktemp("several") / "s.zarr")


@pytest.fixture(scope="module")
def traits(study, client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traits")
    return folder, cd.run(study, folder, outcome="t*", covariates="t_age", missing={"t one": 888}, **QUICK)


def test_each_trait_gets_the_tables_of_its_own_run(traits, study, tmp_path):
    folder, overview = traits
    assert overview.table[["outcome", "folder", "subjects"]].to_numpy().tolist() == [
        ["t one", "t_one", 116],
        ["t/two", "t_two", 105],
        ["T_noise", "T_noise", 120],
    ]
    cd.run(study, tmp_path, outcome="t/two", covariates="t_age", **QUICK)
    for path in [*tmp_path.glob("*.tsv"), tmp_path / "report.html"]:
        assert (folder / "t_two" / path.name).read_bytes() == path.read_bytes()
    assert 'href="./t_two/report.html"' in (folder / "report.html").read_text()
    assert str(cd.open_run(folder).result()) == str(overview) and "2 of the 3 traits are predicted" in str(overview)


def test_the_rate_is_held_over_all_traits(traits):
    loci = traits[1].loci["x"]
    found = loci[loci["found_overall"]].groupby("outcome")["lead"].agg(set).to_dict()
    assert found.keys() == {"t one", "t/two"} and found["t one"] >= {"x_0", "x_1", "x_2"}
    assert found["t/two"] >= {"x_5", "x_6"} and (loci["q_overall"] > loci["q"]).any()
    # Among 3 x 40 tests, one with `expected_false` e has a p of e / 40. The loci that are not listed count as 1.
    p = np.append(loci["expected_false"] / 40, np.ones(120 - len(loci)))
    np.testing.assert_allclose(loci["q_overall"], false_discovery_control(p)[: len(loci)])


def test_the_command_of_the_page_resumes_and_report_reads_every_trait_again(traits, study):
    folder, overview = traits
    words = shlex.split(command(overview.first, _options(overview)).replace("\\\n", ""))
    said = CliRunner().invoke(main, ["run", study.address, "-o", str(folder), *words[5:]], catch_exceptions=False)
    assert overview.summary["headline"] in said.output
    strict = cd.write_report(folder, fdr=0.001)
    assert not pd.read_table(folder / "loci_x.tsv")["found_overall"].any() and "`null_draws=3000`" in str(strict)
    assert cd.open_run(folder / "t_one").result().association.fdr == 0.001
    cd.write_report(folder, fdr=0.05)


def test_predictions_are_named_by_trait(traits, study):
    table = cd.predict(traits[0], study)
    assert table["prediction_t/two"].equals(cd.predict(traits[0] / "t_two", study)["prediction"])


def test_mistakes_are_found_before_anything_is_written(traits, study, tmp_path):
    for outcome, message in (("z*", "No phenotype fits"), (["t/two", "t one"], "holds 888"), ([], "names 0 traits")):
        with pytest.raises(cd.InputError, match=message):
            cd.run(study, tmp_path / "run", outcome=outcome, **QUICK)
    assert not (tmp_path / "run").exists()
    for folder, outcome in ((traits[0], "t/two"), (traits[0] / "t_two", ["t/two"])):
        with pytest.raises(cd.InputError, match="Choose another folder"):
            cd.run(study, folder, outcome=outcome, covariates="t_age", **QUICK)


@pytest.mark.slow
def test_classes_coded_by_numbers_are_fitted_detached_on_shared_stratified_folds(study, tmp_path):
    options = {name: value for name, value in QUICK.items() if name != "progress"}
    overview = cd.submit(study, tmp_path, outcome="kind", categorical="kind", **options).result(progress=False)
    folds = [each.tuning.folds for each in overview.results.values()]
    assert list(overview.results) == ["1", "2", "3"] and all(each.equals(folds[0]) for each in folds)
    counts = pd.crosstab(folds[0], study.samples["kind"])
    assert (counts.max() - counts.min()).max() <= 1
    assert overview.classes.confusion.sum(axis=1).tolist() == counts.sum().tolist()
    assert overview.classes.balanced_error < 0.25


@pytest.mark.slow
def test_the_subtypes_of_new_tumours_that_lack_a_view(data, tmp_path):
    def ingest(part, views):
        tables = {view: data / f"breast_tcga/{part}_{view}.csv" for view in views}
        return cd.ingest(tmp_path / part, data / f"breast_tcga/{part}_subtype.csv", tables=tables, progress=False)

    train, test = ingest("train", ["mrna", "mirna", "protein"]), ingest("test", ["mrna", "mirna"])
    cd.run(train, tmp_path / "run", outcome="subtype", resamples=2, null_draws=0, progress=False)
    said = CliRunner().invoke(main, map(str, ["predict", tmp_path / "run", test.address, "-o", tmp_path / "p.tsv"]))
    table = pd.read_table(tmp_path / "p.tsv", index_col="subject")
    np.testing.assert_allclose(table.filter(like="probability_").sum(axis=1), 1, atol=1e-6)
    error = 1 - balanced_accuracy_score(test.samples["subtype"], table["prediction"])
    assert error <= 0.07 and f"the balanced error for subtype is {error:.0%}" in said.output
    assert "Replication: subtype" in (tmp_path / "p_replication.html").read_text()
