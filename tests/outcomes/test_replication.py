"""Scoring a run in another study."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.stats import linregress
from sklearn.metrics import r2_score, roc_auc_score

import coreg_dask as cd
from coreg_dask.cli import main

pytestmark = [pytest.mark.usefixtures("client"), pytest.mark.filterwarnings("ignore")]
QUICK = {"gamma": 0.25, "lam": 0.1, "folds": 4, "resamples": 2, "null_draws": 199, "progress": False}
SNPS = pd.DataFrame({"chromosome": "1", "position": 1 + np.arange(30), "allele": "A", "other_allele": "G"})
SNPS.index = [f"rs{number}" for number in range(30)]


def cohort(seed, effect=1.0, site=("a", "b"), offset=0.0, swapped=False):
    """Every cohort numbers its subjects from 0."""
    rng = np.random.default_rng(seed)
    calls, maps = rng.binomial(2, 0.3, (300, 30)).astype(np.int8), rng.normal(size=(300, 20))
    trait = calls[:, 0] - calls[:, 1] + 0.5 * rng.normal(size=300)
    maps[:, 0] += trait
    y = effect * trait + rng.normal(size=300) + offset
    samples = pd.DataFrame({"y": y, "ill": y > np.median(y), "site": rng.choice(site, 300)})
    snps = SNPS.assign(allele="G", other_allele="A") if swapped else SNPS
    views = {"maps": maps + offset, "snps": 2 - calls if swapped else calls}
    return cd.Study.from_arrays(views, samples, features={"snps": snps})


@pytest.fixture(scope="module")
def run(client, tmp_path_factory):
    cd.run(cohort(0), folder := tmp_path_factory.mktemp("run"), outcome="y", covariates="site", **QUICK)
    return folder


def test_scores_and_loci_match_plain_regressions_at_a_new_site_with_other_alleles(run):
    study = cohort(1, site=["c"], offset=3.0, swapped=True)
    found, y = cd.replicate(run, study), study.samples["y"]
    scores, prediction = found.scores.set_index("measure"), cd.predict(run, study)["prediction"]
    assert scores["value"]["explained"] == pytest.approx(r2_score(y - y.mean(), prediction - prediction.mean()))
    assert scores["value"]["calibration slope"] == pytest.approx(linregress(prediction, y).slope)
    assert 0.3 < scores["low"]["explained"] < scores["value"]["explained"] < scores["high"]["explained"] < 0.65
    assert "too low on average" in str(found) and "the prediction of y holds" in str(found)
    loci = found.loci.set_index("lead")
    assert loci["replicated"][["maps_0", "rs0", "rs1"]].all()
    plain = linregress(2 - study.views["snps"].sel(feature="rs1"), y, alternative="less")
    assert loci.loc["rs1", ["beta_new", "p"]].tolist() == pytest.approx([plain.slope, plain.pvalue], rel=1e-4, abs=0)


def test_an_opposite_effect_does_not_replicate(run):
    found = cd.replicate(run, cohort(2, effect=-1))
    assert not found.loci["replicated"].any() and "does not clearly hold" in str(found)
    assert (found.loci.set_index("lead")["p"][["maps_0", "rs0", "rs1"]] > 0.99).all()


def test_two_classes_get_an_auc(tmp_path):
    cd.run(cohort(0), tmp_path, outcome="ill", loss="logistic", **QUICK | {"lam": 0.03})
    found = cd.replicate(tmp_path, study := cohort(3))
    area = roc_auc_score(study.samples["y"] > study.samples["y"].median(), cd.predict(tmp_path, study)["prediction"])
    assert found.scores.set_index("measure")["value"]["AUC"] == pytest.approx(area)
    assert f"AUC of {area:.2f}" in str(found)
    found.save(tmp_path / "page.html")
    assert {path.name for path in tmp_path.glob("page*")} == {"page.html", "page_scores.tsv", "page_loci.tsv"}


def test_the_subjects_of_the_run_replicate_nothing(run, tmp_path):
    words = ["predict", run, cohort(0).save(tmp_path / "same").address, "-o", tmp_path / "p.tsv"]
    said = CliRunner().invoke(main, map(str, words))
    assert said.exit_code == 0 and "were not in the run, and has 0" in said.output
    assert [path.name for path in tmp_path.glob("p*")] == ["p.tsv"]

    old, new = cohort(0), cohort(4)
    views = {name: np.vstack([old.views[name], new.views[name]]) for name in old.meta}
    both = pd.concat([old.samples, new.samples], ignore_index=True)
    found = cd.replicate(run, cd.Study.from_arrays(views, both, kinds={"snps": "genotypes"}, features={"snps": SNPS}))
    assert found.scores["subjects"].eq(300).all() and "300 of the study's subjects were in the run" in str(found)
