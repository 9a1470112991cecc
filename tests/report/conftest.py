from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import coreg_dask as cd
from tests.report.reading import demo_folder


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return demo_folder(tmp_path_factory)


@pytest.fixture(scope="session")
def full(tmp_path_factory):
    """A small run on images in MNI space and SNPs, with every optional step, and one subject dropped."""
    root = tmp_path_factory.mktemp("it's a study")
    truth = cd.simulate(120, 300, 440, seed=2, planted=(2, 2), loading=0.8, signal=0.9, heritability=0.9)
    truth.samples.loc["sub-00007", "age"] = np.nan
    truth.write(root)
    inputs = {"images": {"voxels": root / "maps/{id}_con.nii.gz"}, "genotypes": {"snps": root / "genotypes.bed"}}
    study = cd.ingest(root / "study.zarr", root / "phenotypes.csv", mask=root / "mask.nii.gz", progress=False, **inputs)
    causal = truth.snps.iloc[truth.planted["snps"]]
    genes = [f"{at.chromosome} {at.position - 10} {at.position + 10} GENE_{at.Index}\n" for at in causal.itertuples()]
    (root / "genes.txt").write_text("".join(genes))
    options = {"gamma": [0.25, 0.5], "lam": [0.15, 0.25], "folds": 4, "resamples": 20, "permutations": 19, "seed": 3}
    options |= {
        "nested": True,
        "path": True,
        "regions": {"snps": root / "genes.txt"},
        "gene_window": 4,
        "threshold": 0.6,
    }
    result = cd.run(study, root / "results", outcome="score", covariates=["age", "site"], progress=False, **options)
    return SimpleNamespace(root=root, folder=root / "results", truth=truth, study=study, result=result, causal=causal)


@pytest.fixture(scope="session")
def arrays():
    """Three views whose first two columns carry one trait, and phenotypes that follow it."""
    rng = np.random.default_rng(0)
    trait = rng.standard_normal(80)
    views = {name: rng.standard_normal((80, 40)) for name in "abc"}
    for values in views.values():
        values[:, :2] += 2 * trait[:, None]
    views["snps"] = np.digitize(views["c"], [-0.5, 1])
    score = trait + 0.3 * rng.standard_normal(80)
    samples = pd.DataFrame({"score": score, "case": np.where(score > 0, "yes", "no"), "noise": rng.standard_normal(80)})
    return views, samples.set_axis([f"s{number}" for number in range(80)])
