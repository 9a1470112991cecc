"""The command line on public data, against the answers that are known for them."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main

pytestmark = pytest.mark.slow


def command(*words):
    result = CliRunner().invoke(main, [*map(str, words), "--quiet"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def analyse(folder, ingest, run):
    command("ingest", folder / "study.zarr", *ingest)
    said = command("run", folder / "study.zarr", "-o", folder, *run.split())
    assert json.loads((folder / "summary.json").read_text())["convergence"]["converged"]
    return said


def table(folder, name):
    return pd.read_csv(folder / f"{name}.tsv", sep="\t", dtype={"chromosome": str})


def test_basal_tumours(data, tmp_path):
    views = [f"--table={name}={data}/breast_tcga/train_{name}.csv" for name in ("mrna", "mirna", "protein")]
    inputs = ["--phenotypes", data / "breast_tcga" / "train_subtype.csv", *views]
    said = analyse(tmp_path, inputs, "--outcome subtype --positive Basal --gamma 0.25 --lam 0.07")
    (scores,) = table(tmp_path, "cv").to_dict("records")
    assert scores["rss"] == pytest.approx(0.19, abs=0.025) and scores["correlation"] == pytest.approx(0.88, abs=0.02)
    assert "is predicted better" in said


def test_albino_mice(data, tmp_path):
    mice = data / "mouse_hs1940"
    inputs = ["--phenotypes", mice / "bglr_pheno.csv", "--genotypes", f"snps={mice}/mouse_hs1940.bed"]
    analyse(tmp_path, inputs, "--outcome CoatColour --positive albino --model lasso --lam 0.1")
    top = table(tmp_path, "selection_snps").head(4)
    assert set(top["chromosome"]) == {"7"} and "rs6180537" in set(top["feature"])
    assert top["position"].between(86e6, 89e6).all()


def test_images_are_matched_to_their_rows(data, tmp_path):
    maps = data / "wager2008_emoreg"
    phenotypes = pd.read_csv(maps / "Wager_2008_emotionreg_behavioral_data.txt", sep="\t").iloc[:, -2:]
    phenotypes.index = [f"{number:02d}" for number in range(1, 31)]
    phenotypes[::-1].rename_axis("id").to_csv(tmp_path / "people.csv")
    inputs = ["--phenotypes", tmp_path / "people.csv", "--images", f"voxels={maps}/con_008100{{id}}.img"]
    said = analyse(tmp_path, inputs, "--outcome X_RVLPFC --lam 0.3 --resamples 30")
    selection, study = table(tmp_path, "selection_voxels"), cd.open_study(tmp_path / "study.zarr")
    best = selection.loc[selection["alpha"].abs().idxmax()]
    values = study.views["voxels"].sel(feature=best["feature"])
    assert len(selection) == 34_712 and "Left and right are unknown" in said
    assert np.corrcoef(values, study.samples["X_RVLPFC"])[0, 1] == pytest.approx(0.987, abs=1e-3)
    image = nib.load(tmp_path / "frequency_voxels.nii.gz").get_fdata()
    assert image.shape == (47, 56, 31) and image[best["i"], best["j"], best["k"]] == pytest.approx(best["frequency"])


def test_real_genotypes_beside_simulated_maps(data, tmp_path):
    with open_bed(data / "kg_eur" / "EUR_subset.bed") as bed:
        truth = cd.simulate(379, 8000, bed.read(dtype="int8"), seed=0, planted=(3, 2), loading=0.7)
        truth.samples.index = pd.Index(bed.iid, name="id")
        causal = pd.DataFrame({"chromosome": bed.chromosome, "position": bed.bp_position}).iloc[truth.planted["snps"]]
    truth.write(files := tmp_path / "files")
    inputs = ["--phenotypes", files / "phenotypes.csv", "--genotypes", f"snps={data}/kg_eur/EUR_subset.bed"]
    inputs += ["--images", f"voxels={files}/maps/{{id}}_con.nii.gz", "--mask", files / "mask.nii.gz"]
    analyse(tmp_path, inputs, "--outcome score --covariates age,site")
    voxels, loci = (table(tmp_path, name).query("selected") for name in ("selection_voxels", "regions_snps"))
    places = cd.open_study(tmp_path / "study.zarr").meta["voxels"].features.index.get_indexer(voxels["feature"])
    blobs = set(truth.source["voxels"][places])
    assert len(table(tmp_path, "cv")) >= 50 and len(blobs) >= 2 and -1 not in blobs
    for chromosome, position in causal.to_numpy():
        assert len(loci[(loci["chromosome"] == chromosome) & (loci["start"] <= position) & (position <= loci["end"])])


def test_a_noise_outcome_and_unconverged_fits_are_called_so(tmp_path):
    study = cd.simulate(100, 1200, 1200, signal=0).study()
    design = {"outcome": "score", "covariates": ["age", "site"], "gamma": [0, 0.5], "folds": 5, "resamples": 10}
    assert "no better than by the covariates alone" in str(cd.run(study, tmp_path / "noise", **design))
    hurried = cd.run(study, tmp_path / "hurried", lam=0.05, max_iter=2, **design)
    assert "did not converge" in str(hurried) and not hurried.summary["convergence"]["converged"]
