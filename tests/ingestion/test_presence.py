"""Subjects who lack a view, and family IDs."""

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import coreg_dask as cd
from coreg_dask.store import source

CALLS = np.array([[0, 1, 0], [1, 2, 0], [2, 0, 0], [1, 1, 1]], np.int8)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_VALUES_PER_BLOCK", 8)
    to_bed(tmp_path / "g.bed", CALLS, properties={"iid": list("dcbz"), "fid": ["07", "07", "0", "9"]})
    (tmp_path / "t.csv").write_text("id,u,v,w\na,1.5,2,3\nb,4,5,6\nc,7,,\n")
    return {"genotypes": {"g": tmp_path / "g.bed"}, "tables": {"t": tmp_path / "t.csv"}}


def test_everyone_with_a_view_stays(make, inputs, tmp_path):
    study = make(list("abcde"), **inputs, maf=0.1)
    assert study.present.to_dict("list") == {"g": [False, True, True, True], "t": [True, True, False, False]}
    assert dict(study.left_out.to_numpy()) == {"e": "not in view g or t", "z": "not in the phenotype table"}
    expected = [[-127, 2, 1, 0], [-127, 0, 2, 1]]
    assert np.vstack([block for _, block in study.source("g").blocks()]).tolist() == expected
    assert study.source("g").take([1, 0]).tolist() == expected[::-1]
    np.testing.assert_array_equal(study.views["t"], [[1.5, 2, 3], [4, 5, 6], [np.nan] * 3, [np.nan] * 3])
    assert "g: 2 variants; 3 subjects have it" in study.describe()
    assert study.family_ids.fillna("-").to_dict() == {"a": "-", "b": "-", "c": "07", "d": "07"}
    copy = study.save(tmp_path / "copy")
    assert copy.fingerprint == study.fingerprint
    assert copy.present.equals(study.present) and copy.family_ids.equals(study.family_ids)


def test_complete_keeps_those_with_every_view(make, inputs):
    study = make(list("abcde"), **inputs, complete=True)
    assert study.samples.index.tolist() == ["b"]
    assert dict(study.left_out.to_numpy())["c"] == "missing most of view t"
    assert study.family_ids is None


def test_filters_are_judged_on_those_who_have_the_view(make, inputs):
    assert make(list("abcd"), **inputs, max_missing=0.0).meta["g"].width == 3


def test_rows_of_nan_are_subjects_without_the_view(tmp_path):
    samples = pd.DataFrame({"FID": [1, 1, 0, None]}, list("abcd"))
    scans = np.array([[0.5, 1], [np.nan, np.nan], [2, 3], [np.nan, np.nan]])
    snps = pd.DataFrame([[0, 1], [2, 1]], index=["b", "a"])
    study = cd.Study.from_arrays({"scans": scans, "snps": snps}, samples)
    assert study.present.to_dict("list") == {"scans": [True, False, True], "snps": [True, True, False]}
    assert study.left_out["subject"].tolist() == ["d"]
    assert study.family_ids.fillna("-").tolist() == ["1", "1", "-"]
    stored = study.save(tmp_path / "s")
    assert stored.fingerprint == study.fingerprint
    np.testing.assert_array_equal(stored.views["snps"], [[2, 1], [0, 1], [np.nan, np.nan]])
    moved = cd.Study.from_arrays({"scans": scans[[1, 0, 2, 3]], "snps": snps}, samples)
    assert moved.fingerprint != study.fingerprint


def test_real_families_come_before_a_column_that_repeats_the_ids(make, inputs, tmp_path):
    (tmp_path / "p.txt").write_text("FID IID y\na a 1\nb b 2\nc c 3\nd d 4\n")
    assert make(tmp_path / "p.txt", **inputs).family_ids.tolist() == ["a", "b", "07", "07"]
