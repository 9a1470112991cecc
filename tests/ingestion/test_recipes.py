"""The manual's recipes give the studies that they promise."""

from contextlib import chdir

import numpy as np
import pandas as pd
import pytest

import coreg_dask as cd
from tests.docs import cohort_files
from tests.docs.test_manual import run_examples


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("bgen", reason="coreg-dask[genotypes] is not installed")
    cohort_files.write_all(folder := tmp_path_factory.mktemp("recipes"))
    with chdir(folder):
        run_examples(cohort_files.PAGE.read_text(encoding="utf-8"), "cohorts")
    return folder


def test_abcd(folder):
    study = cd.open_study(folder / "abcd.zarr")
    table = pd.read_csv(folder / "abcd/abcd_smrip10201.txt", sep="\t", skiprows=[1])[:24]
    np.testing.assert_array_equal(study.views["thickness"], table.filter(like="smri_thick"))
    assert study.present.all(axis=None) and study.left_out.empty


def test_adni(folder):
    study = cd.open_study(folder / "adni.zarr")
    table = pd.read_csv(folder / "adni/UCSFFSX.csv", na_values=[-4])[1:24]
    np.testing.assert_array_equal(study.views["thickness"][1:], table.filter(regex="TA$"))
    assert study.present.sum().to_dict() == {"snps": 24, "thickness": 23}
    assert study.configs == [(folder / "adni/ingest.toml").read_text()]


def test_uk_biobank(folder):
    study = cd.open_study(folder / "ukb.zarr")
    assert study.samples.notna().sum().to_dict() == {"sex": 20, "sleep": 18, "age": 20}
    assert {name: list(meta.features.index) for name, meta in study.meta.items()} == {
        "snps": ["rs1", "rs2"],
        "volumes": ["25011-2.0", "25012-2.0"],
    }


def test_freesurfer(folder):
    study = cd.open_study(folder / "freesurfer.zarr")
    assert list(study.samples) == ["score", "eTIV"]
    expected = [f"{side}_{name}_thickness" for side in ("lh", "rh") for name in ("bankssts", "cuneus")]
    assert list(study.meta["thickness"].features.index) == expected


def test_cbioportal(folder):
    study = cd.open_study(folder / "tumours.zarr")
    table = pd.read_csv(folder / "cbioportal/data_mrna_seq_v2_rsem.txt", sep="\t")
    np.testing.assert_array_equal(study.views["mrna"], table.filter(regex="-01$").T)
    assert list(study.meta["mrna"].features.index) == ["ESR1", "ERBB2", "ERBB2#2", "line_5"]
    assert study.samples[["AGE", "ER"]].notna().sum().tolist() == [24, 23]
