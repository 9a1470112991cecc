"""Each feature's statistics against PLINK 2, GEMMA and plain generalised least squares, and the mice's known loci."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from scipy.optimize import minimize

import coreg_dask as cd
from tests.service.harness import require

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("client")]


def test_unrelated_subjects_give_plinks_numbers_with_missing_calls_too(tmp_path):
    require("plink2")
    data = cd.simulate(300, 10, 4000, planted=(1, 3))
    data.write(tmp_path)
    calls = np.where(np.random.default_rng(0).random((300, 4000)) < 0.03, -127, data.views["snps"]).astype(np.int8)
    to_bed(tmp_path / "gaps.bed", calls)
    (tmp_path / "gaps.bed").replace(tmp_path / "genotypes.bed")
    table = data.samples.rename_axis("IID").reset_index().rename(columns={"family": "#FID"})
    table[["#FID", "IID", "score", "age", "site"]].to_csv(tmp_path / "p.tsv", sep="\t", index=False)
    options = "--bfile genotypes --pheno p.tsv --pheno-name score --covar p.tsv --covar-name age site --threads 1"
    subprocess.run(f"plink2 {options} --glm hide-covar omit-ref".split(), cwd=tmp_path, check=True, capture_output=True)
    plink = pd.read_table(tmp_path / "plink2.score.glm.linear")
    files = {"genotypes": {"snps": tmp_path / "genotypes.bed"}, "progress": False}
    study = cd.ingest(tmp_path / "study.zarr", tmp_path / "phenotypes.csv", **files)
    found = cd.associate(study, outcome="score", covariates=["age", "site"], null_draws=19, progress=False)
    ours = found.features["snps"]
    assert (found.relatedness.source, found.relatedness.components, found.relatedness.pairs) == ("genotypes", 0, 0)
    assert ours["allele"].tolist() == plink["A1"].tolist() and ours["n"].tolist() == plink["OBS_CT"].tolist()
    np.testing.assert_allclose(ours[["beta", "se", "p"]], plink[["BETA", "SE", "P"]], rtol=2e-5, atol=1e-7)
    np.testing.assert_allclose(ours["allele_frequency"], np.ma.masked_less(calls, 0).mean(axis=0) / 2)


@pytest.mark.parametrize("size", [3, 70])
def test_families_give_the_numbers_of_generalised_least_squares(size):
    rng, family = np.random.default_rng(size), np.arange(420) // size
    x, y = (rng.normal(size=(420, *shape)) + rng.normal(size=(420, *shape))[family] for shape in ((8,), ()))
    study = cd.Study.from_arrays({"x": x}, pd.DataFrame({"y": y, "family": family}))
    tests = cd.associate(study, outcome="y", groups="family", null_draws=19, fdr=0.1, progress=False).views["x"]

    def whitened(share, values):
        root = np.linalg.cholesky(share * (family[:, None] == family) + (1 - share) * np.eye(420))
        return np.linalg.solve(root, values), np.log(root.diagonal()).sum()

    def restricted_deviance(share):
        (ones, target), half = (found := whitened(share[0], np.column_stack([np.ones(420), y])))[0].T, found[1]
        return 2 * half + np.log(ones @ ones) + 419 * np.log(target @ target - (ones @ target) ** 2 / (ones @ ones))

    assert tests.family_share == pytest.approx(minimize(restricted_deviance, [0.5], bounds=[(0, 0.95)]).x[0], abs=0.04)
    values = whitened(tests.family_share, np.column_stack([y, np.ones(420), x]))[0]
    for j in range(8):
        design = values[:, [1, 2 + j]]
        beta, (squares,) = np.linalg.lstsq(design, values[:, 0])[:2]
        error = np.sqrt(squares / 418 * np.linalg.inv(design.T @ design)[1, 1])
        assert (tests.beta[j], tests.se[j]) == pytest.approx((beta[1], error), abs=1e-5)


@pytest.fixture(scope="module")
def mice(data, tmp_path_factory):
    folder, store = data / "mouse_hs1940", tmp_path_factory.mktemp("mice") / "study.zarr"
    return cd.ingest(store, folder / "bglr_pheno.csv", genotypes={"snps": folder / "mouse_hs1940.bed"}, progress=False)


@pytest.mark.parametrize(
    ("outcome", "positive", "chromosome", "megabases"),
    [("Biochem.HDL", None, "1", 171), ("CoatColour", "albino", "7", 87.5)],
)
def test_the_known_loci_of_mice_come_first(outcome, positive, chromosome, megabases, mice):
    found = cd.associate(mice, outcome=outcome, positive=positive, covariates="GENDER", null_draws=99, progress=False)
    top = found.loci["snps"].iloc[0]
    assert top["found"] and top["chromosome"] == chromosome and abs(top["position"] / 1e6 - megabases) < 3
    assert found.found("snps") < 10 and found.views["snps"].covariance == "leave chromosome out"


def test_the_mice_agree_with_gemma_leaving_the_chromosome_out(mice, tmp_path):
    require("gemma")
    found = cd.associate(mice, outcome="Biochem.ALP", covariates="GENDER", null_draws=99, progress=False)
    top, places = found.loci["snps"].iloc[0], mice.meta["snps"].features
    assert top["found"] and top["chromosome"] == "4" and abs(top["position"] / 1e6 - 137) < 3
    used = mice.samples["Biochem.ALP"].notna().to_numpy()
    calls = mice.source("snps").take(np.arange(len(places)))[:, used].T
    tested, others = ((places["chromosome"] == "4") == side for side in (True, False))
    rest = calls[:, others & (calls.std(axis=0) > 0.2)].astype(np.float32)
    rest = (rest - rest.mean(axis=0)) / rest.std(axis=0)
    np.savetxt(tmp_path / "kinship", rest @ rest.T / rest.shape[1], "%.6f")
    np.savetxt(tmp_path / "covariates", np.column_stack([used[used], pd.factorize(mice.samples["GENDER"][used])[0]]))
    names = {
        "sid": places.index[tested],
        "chromosome": places["chromosome"][tested],
        "pheno": mice.samples["Biochem.ALP"][used].astype(str),
    }
    to_bed(tmp_path / "four.bed", calls[:, tested], properties=names)
    subprocess.run(
        ["gemma", "-bfile", "four", "-k", "kinship", "-c", "covariates", "-lmm", "1"],
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    gemma = pd.read_table(tmp_path / "output/result.assoc.txt", index_col="rs")
    ours, theirs = found.features["snps"].set_index("feature")["z_outcome"][gemma.index], gemma["beta"] / gemma["se"]
    assert len(gemma) > 500 and np.corrcoef(ours, theirs)[0, 1] > 0.99 and 0.93 < np.polyfit(theirs, ours, 1)[0] < 1.07


def test_the_bound_does_not_hide_a_certain_locus(mice, tmp_path):
    options = {"groups": "family", "scheme": "pairs", "max_false": 1, "folds": 3, "resamples": 20, "null_draws": 0}
    mice.samples["family"] = mice.family_ids
    result = cd.run(mice, tmp_path, outcome="Biochem.ALP", progress=False, **options)
    blocks = result.regions("snps")
    assert blocks["needed"].notna().all() and result.stability.lam[0] > result.tuning.point.lam[0]
    assert (
        blocks["selected"][0] and blocks["chromosome"][0] == "4" and blocks["start"][0] < 139e6 < blocks["end"][0] + 3e6
    )
    assert blocks["region"][0] in (tmp_path / "report.html").read_text()
