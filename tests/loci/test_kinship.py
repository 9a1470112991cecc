"""Ancestry and relatives, from genotypes, family IDs and files."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coreg_dask as cd
from coreg_dask.association import kinship
from coreg_dask.association.kinship import RelatedPairs, join_families
from coreg_dask.design.kinship_files import read_kinship
from coreg_dask.steps import ancestry
from tests.service.harness import require

pytestmark = pytest.mark.usefixtures("client")
OPTIONS = {"outcome": "score", "covariates": ["age", "site"], "null_draws": 19, "fdr": 0.1, "progress": False}


@pytest.fixture(scope="module")
def siblings():
    return cd.simulate(240, 20, 6000, seed=0, signal=0, confounding=1, family_size=3, planted=(1, 1))


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def test_siblings_and_ancestry_are_found_with_no_option(siblings):
    found, ignored = (
        cd.associate(siblings.study(), **OPTIONS, **more) for more in ({}, {"kinship": "none", "genotype_pcs": 0})
    )
    design = found.setup.cohort.design
    assert same_partition(design.families, siblings.samples["family"]) and found.relatedness.pairs == 240
    assert found.relatedness.components == 1
    assert abs(np.corrcoef(design.covariates[:, -1], siblings.samples["ancestry"] == "A")[0, 1]) > 0.97
    assert 0.9 < found.inflation["snps"] < 1.1 and ignored.inflation["snps"] > 2


def test_tiles_of_a_large_study_give_the_same_families(siblings, monkeypatch):
    monkeypatch.setattr(ancestry, "LARGEST_BLOCK", 100)
    monkeypatch.setattr("coreg_dask.steps.association.LARGEST_BLOCK", 100)
    found = cd.associate(siblings.study(), **OPTIONS)
    assert same_partition(found.setup.cohort.design.families, siblings.samples["family"])
    assert found.views["snps"].covariance == "kinship" and 0.9 < found.inflation["snps"] < 1.1


def test_a_candidate_panel_is_said_to_be_too_small(siblings):
    study = cd.Study.from_arrays({"snps": siblings.views["snps"][:, :150]}, siblings.samples)
    assert cd.associate(study, **OPTIONS).relatedness == cd.associate(study, **OPTIONS, genotype_pcs=0).relatedness
    assert cd.associate(study, **OPTIONS).relatedness.source == "too few SNPs"


def test_a_repeating_family_id_is_joined_with_the_groups(siblings):
    samples = siblings.samples.assign(
        FID=siblings.samples["family"],
        cage=(np.arange(240) + 1) // 2 * (np.arange(240) < 6) - np.arange(240) * (np.arange(240) >= 6),
    )
    study = cd.Study.from_arrays({"voxels": siblings.views["voxels"]}, samples)
    assert same_partition(cd.associate(study, **OPTIONS).setup.cohort.design.families, samples["family"])
    study.samples["cage"] = np.where(np.isin(np.arange(240), [2, 3]), -1, np.arange(240))
    joined = cd.associate(study, groups="cage", **OPTIONS).setup.cohort.design.families
    assert same_partition(joined, samples["family"].replace({"fam00001": "fam00000"}))


@given(st.integers(0, 2**32))
def test_families_hold_their_groups_and_stay_small_enough_to_resample(seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(200) // 2
    pairs = RelatedPairs(*rng.integers(200, size=(2, 400)), rng.uniform(0.1, 0.6, 400))
    families = join_families(groups, np.zeros(200, int), pairs)
    assert (families[::2] == families[1::2]).all() and 2 < np.bincount(families).max() <= 10
    closest = pairs.relatedness.argmax()
    assert families[pairs.first[closest]] == families[pairs.second[closest]]


@pytest.mark.parametrize(("strength", "count"), [(0, 0), (0.4, 2)])
def test_only_components_that_stand_out_are_counted(strength, count):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 2000)) + strength * rng.normal(size=(3, 2000))[np.arange(300) % 3]
    assert kinship.standing_out(np.linalg.svdvals(values - values.mean(axis=0))[:20] ** 2) == count


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "file"),
    [("--make-king-table", "plink2.kin0"), ("--make-grm-bin", "plink2.grm.bin"), ("--make-grm-list gz", "")],
)
def test_kinship_files_as_plink_writes_them(flags, file, tmp_path):
    require("plink2", "plink1.9")
    data = cd.simulate(120, 20, 8000, signal=0, family_size=2, planted=(1, 1))
    data.write(tmp_path)
    command = f"plink2 --bfile genotypes {flags}" if file else "plink1.9 --bfile genotypes --make-grm-gz"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    study = cd.Study.from_arrays({"voxels": data.views["voxels"][::-1]}, data.samples[::-1])
    found = cd.associate(study, kinship=tmp_path / (file or "plink.grm.gz"), **OPTIONS)
    assert found.relatedness.source == "file" and found.views["voxels"].covariance == "kinship"
    assert same_partition(found.setup.cohort.design.families, study.samples["family"])


def test_sparse_grms_and_king_tables_name_the_same_pairs(tmp_path):
    (tmp_path / "k.grm.id").write_text("f 01\nf 02\ng 03\n")
    (tmp_path / "k.grm.sp").write_text("0 0 1.0\n2 0 0.5\n")
    (tmp_path / "k.kin").write_text("FID\tID1\tID2\tN_SNP\tKinship\nf\t03\t01\t9\t0.25\nf\t01\t02\t9\t-0.01\n")
    for name in ("k.grm.sp", "k.kin"):
        pairs = read_kinship(tmp_path / name, pd.Index(["03", "02", "01"]))
        assert [each[pairs.close].tolist() for each in vars(pairs).values()] == [[0], [2], [0.5]]
        with pytest.raises(cd.InputError, match="no IDs in common"):
            read_kinship(tmp_path / name, pd.Index(["1", "2", "3"]))
    with pytest.raises(cd.InputError, match="holds no relatedness"):
        read_kinship(tmp_path / "k.grm.id", pd.Index(["01"]))


@pytest.mark.parametrize(
    ("separator", "mark", "title"), [("\t", ".", ""), (";", ",", "Related pairs\n\n"), (",", ".", "")]
)
def test_a_king_table_reads_the_same_however_it_was_saved(separator, mark, title, tmp_path):
    rows = ["#FID1 IID1 FID2 IID2 KINSHIP", "f a f b 0.25", "f a g c nan", "f b g c -inf", "g c h d 0.125"]
    text = "\n".join(rows).replace(" ", separator).replace(".", mark)
    (file := tmp_path / "pairs.kin0").write_text(title + text)
    pairs = read_kinship(file, subjects := pd.Index(list("dcba")))
    assert [each.tolist() for each in vars(pairs).values()] == [[3, 1], [2, 0], [0.5, 0.25]]
    file.write_text(text.replace("-inf", "inf"))
    with pytest.raises(cd.InputError, match="line 4 has 'inf'"):
        read_kinship(file, subjects)
    file.write_text(text.splitlines()[0])
    assert not len(read_kinship(file, subjects).first)
