"""`predict` gives right numbers for another cohort, or none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import coreg_dask as cd
from benchmarks import defaults

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = {"outcome": "y", "folds": 5, "resamples": 1, "null_draws": 0, "progress": False}
RNG = np.random.default_rng(0)
CALLS = RNG.binomial(2, [0.2, 0.3, 0.25, 0.5, 0.3, 0.05], (600, 6)).astype(np.int8)
TRAIT = CALLS @ [1.5, 1, -1, 0.25, 0, 0.5] + 0.3 * RNG.normal(size=600)
SNPS = pd.DataFrame(
    {"chromosome": "1", "position": 100 * np.arange(1, 7), "allele": list("AACCAA"), "other_allele": list("TGTGGG")},
    [f"rs{j}" for j in range(6)],
)


def genotyped(rows, snps=SNPS, calls=CALLS):
    return cd.Study.from_arrays({"snps": calls[rows]}, pd.DataFrame({"y": TRAIT[rows]}), features={"snps": snps})


@pytest.fixture(scope="module")
def snp_run(client, tmp_path_factory):
    cd.run(genotyped(np.s_[:400]), folder := tmp_path_factory.mktemp("snps"), lam=0.01, **QUICK)
    return folder


@pytest.mark.parametrize(
    "change",
    [
        {"allele": list("TACCAA"), "other_allele": list("AGTGGG")},
        {"allele": list("TTGGTT"), "other_allele": list("ACACCC")},
        {
            "feature": [f"1:{100 * j}" for j in range(1, 7)],
            "chromosome": "chr1",
            "allele": list("TTGGTT"),
            "other_allele": list("ACACCC"),
        },
    ],
    ids=["one strand", "every strand", "renamed"],
)
def test_strands_and_names_are_resolved_and_an_ambiguous_snp_is_left_out(change, snp_run):
    notes, new = [], np.s_[400:]
    table = cd.predict(snp_run, genotyped(new, SNPS.assign(**change)), note=notes.append)
    without = cd.predict(snp_run, genotyped(new, SNPS.drop("rs3"), np.delete(CALLS, 3, axis=1)))
    assert table.equals(without) and r2_score(TRAIT[new], table["prediction"]) > 0.9
    assert "rs3 (its strand cannot be told)" in notes[0]


def test_a_snp_that_counts_the_other_allele_under_the_same_letters_is_turned(snp_run):
    turned = np.where(np.arange(6) == 0, 2 - CALLS, CALLS).astype(np.int8)
    assert cd.predict(snp_run, genotyped(np.s_[400:], calls=turned)).equals(cd.predict(snp_run, genotyped(np.s_[400:])))


def test_much_of_the_fit_may_not_be_absent_unasked(snp_run):
    with pytest.raises(cd.InputError, match=r"rs0, rs3 .*\. They carry \d+% of its weight"):
        cd.predict(snp_run, genotyped(np.s_[400:], SNPS[1:], CALLS[:, 1:]))


VIEWS, Y = defaults.two_views(np.random.default_rng(1), "Both follow one trait", 900)
SITE = np.array(["x", "y"])[np.arange(900) % 2]


def measured(rows, names="ab", change=lambda view: view, site=SITE):
    views = {name: change(view[rows]) for name, view in zip(names, VIEWS, strict=False)}
    features = {name: pd.DataFrame(index=[f"f{j}" for j in range(200)]) for name in views}
    return cd.Study.from_arrays(views, pd.DataFrame({"y": Y[rows], "site": site[rows]}), features=features)


@pytest.fixture(scope="module")
def run(client, tmp_path_factory):
    cd.run(
        measured(np.s_[:300]), folder := tmp_path_factory.mktemp("run"), covariates="site", gamma=0, lam=0.1, **QUICK
    )
    return folder


def test_a_subject_is_predicted_from_the_views_that_they_have(run):
    both, alone = (cd.predict(run, measured(np.s_[300:], names)) for names in ("ab", "a"))
    assert alone["score_b"].isna().all() and 0.85 < np.polyfit(alone["prediction"], Y[300:], 1)[0] < 1.15
    views = {"a": VIEWS[0][300:], "b": np.where(np.arange(600)[:, None] < 200, np.nan, VIEWS[1][300:])}
    study = measured(np.s_[300:])
    mixed = cd.predict(
        run,
        cd.Study.from_arrays(views, study.samples, features={name: each.features for name, each in study.meta.items()}),
    )
    pd.testing.assert_frame_equal(mixed, pd.concat([alone[:200], both[200:]]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": "cd"}, "Give them the names that they had"),
        ({"names": "ac"}, "If one of those is meant"),
        ({"change": np.exp}, "View 'a' is on another scale"),
        ({"change": lambda view: view + 0.92}, "View 'a' is on another scale"),
        ({"change": lambda view: view / 10}, "View 'a' is on another scale"),
        ({"change": lambda view: view * np.where(np.arange(200) == 2, 1000, 1)}, "Feature 'f2' of view 'a'"),
    ],
)
def test_other_views_and_other_scales_are_refused(options, message, run):
    with pytest.raises(cd.InputError, match=message):
        cd.predict(run, measured(np.s_[300:], **options))


def test_a_new_site_biases_no_prediction(run):
    offsets = np.random.default_rng(2).normal(1, 1, 200)
    table = cd.predict(run, measured(np.s_[300:], change=lambda view: view + offsets, site=np.full(900, "z")))
    assert abs(table["prediction"].mean() - Y[:300].mean()) < 0.02 and r2_score(Y[300:], table["prediction"]) > 0.4


def test_a_view_of_noise_costs_the_prediction_nothing():
    found = defaults.explained("Six true features in one view", 0)
    assert found["A run"] > 0.96 * max(found.values())
