"""Cutting a study, and adding views to it."""

import json
import pickle
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coreg_dask as cd
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.errors import InputError
from coreg_dask.store import source

IDS = [f"{number:02}" for number in range(8)]
SNPS = pd.DataFrame(
    {"chromosome": ["1", "1", "2", "6", "6", "23", "PAR1"], "position": [100, 2000, 100, 26 * 10**6, 40 * 10**6, 5, 9]},
    index=list("abcdefg"),
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("whole"), np.random.default_rng(0)
    columns = {
        "sex": list("FMFMFMFM"),
        "age": [30, 41, None, 25, 60, 33, 70, 52],
        "site": ["01", "1", "a, b", None] * 2,
    }
    samples = pd.DataFrame(columns, IDS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(source, "_VALUES_PER_BLOCK", 16)
        calls = rng.integers(0, 3, (8, 7)).astype(np.int8)
        cd.Study.from_arrays({"snps": calls}, samples, features={"snps": SNPS}).save(folder / "s")
        for subject in IDS[2:]:
            nib.save(nib.Nifti1Image(rng.random((4, 2, 1), np.float32), np.eye(4)), folder / f"{subject}.nii")
        yield cd.ingest(folder / "s", None, images={"voxels": folder / "{id}.nii"}, add=True, progress=False)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("sex=F", [0, 2, 4, 6]),
        ("SEX == 'M' and age >= 41", [1, 7]),
        (["age<60", "age!=30"], [1, 3, 5, 7]),
        ("age=NA or age=25,60", [2, 3, 4]),
        ("site=01", [0, 4]),
        ("site='a, b',1", [1, 2, 5, 6]),
    ],
)
def test_subjects_by_condition(study, where, expected):
    part = study.select(where=where)
    assert part.samples.index.tolist() == [IDS[row] for row in expected]
    assert part.present.equals(study.present.iloc[expected])
    for name, view in part.views.items():
        np.testing.assert_array_equal(view, study.views[name].values[expected])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"chromosomes": "1-5"}, "abc"),
        ({"chromosomes": "snps=chrX"}, "fg"),
        ({"chromosomes": [2, 6], "ranges": "not 6:25-34Mb"}, "ce"),
        ({"ranges": {"snps": "1:100-1,999,2:0.1kb-1kb"}}, "ac"),
        ({"features": {"snps": ["g", "a"]}}, "ag"),
        ({"features": ("snps=not a,b", "snps=not g")}, "cdef"),
    ],
)
def test_snps(study, options, expected):
    part = study.select(**options)
    pd.testing.assert_frame_equal(part.meta["snps"].features, study.meta["snps"].features.loc[list(expected)])
    np.testing.assert_array_equal(part.views["snps"], study.views["snps"].sel(feature=list(expected)))
    assert part.meta["snps"].filters[-1].startswith("selected by")


def test_masks_regions_and_lists_in_files(study, tmp_path):
    codes = np.array([1, 2, 2, 0], np.uint8)[:, None, None] * np.ones((4, 2, 1), np.uint8)
    nib.save(nib.Nifti1Image(codes, np.eye(4)), tmp_path / "atlas.nii")
    (tmp_path / "atlas.txt").write_text("1 Insula_L\n2 Cuneus_L\n")
    (tmp_path / "keep.txt").write_text("#FID IID\n0 03\n0 02\n0 99\n")
    assert set(study.select(mask=tmp_path / "atlas.nii").meta["voxels"].features["i"]) == {0, 1, 2}
    part = study.select(regions=f"voxels={tmp_path}/atlas.nii:cun*", subjects=tmp_path / "keep.txt")
    assert set(part.meta["voxels"].features["i"]) == {1, 2} and part.samples.index.tolist() == ["02", "03"]
    assert part.meta["voxels"].geometry == study.meta["voxels"].geometry
    record = json.loads(json.dumps(part.selection))
    shutil.rmtree(tmp_path)
    again = cd.open_study(study.address).select(**record)
    assert (again.fingerprint, again.selection, again.notes) == (part.fingerprint, record, part.notes)


@given(st.lists(st.tuples(st.sets(st.sampled_from(IDS)), st.sets(st.sampled_from("abcdef"))), min_size=1, max_size=3))
def test_selections_of_selections_are_slices_and_can_be_made_again(study, steps):
    part, ids, names = study, set(IDS), set("abcdefg")
    for gone_ids, gone_names in steps:
        ids, names = (ids - gone_ids) | {"07"}, names - gone_names
        part = part.select(subjects=ids, features={"snps": names})
    again = pickle.loads(pickle.dumps(cd.open_study(study.address).select(**part.selection).source("snps")))
    expected = study.views["snps"].sel(sample=sorted(ids), feature=sorted(names)).values.T
    starts, blocks = zip(*again.blocks(), strict=True)
    np.testing.assert_array_equal(np.vstack(blocks), expected)
    np.testing.assert_array_equal(part.source("snps").take([-1, 0]), expected[[-1, 0]])
    assert starts == tuple(range(0, len(names), source.features_per_block(len(ids), len(names))))
    assert (part.fingerprint == study.fingerprint) == (expected.shape == (7, 8))
    assert part.stored_fingerprint == study.fingerprint


def test_a_selection_reaches_a_worker_without_values_or_pandas(study):
    part = study.select(where="sex=F", features="voxels=*_0_0")
    (task := TaskData.of(part, ["voxels"], np.arange(4))).check()
    packed = pickle.dumps(task.stored[0])
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).take([0]).shape, 'pandas' in sys.modules)"
    assert len(packed) < 1200
    assert subprocess.run([sys.executable, "-c", script], input=packed, capture_output=True).stdout == b"(1, 4) False\n"


def test_a_selection_in_memory_keeps_its_fingerprint_when_saved(tmp_path):
    whole = cd.Study.from_arrays({"x": np.arange(12.0).reshape(4, 3)}, pd.DataFrame({"y": [1, 2, 3, 4]}, list("abcd")))
    part = whole.select(where="y>2", features="x_0,x_2")
    assert part.save(tmp_path / "s").fingerprint == part.fingerprint != whole.fingerprint
    with pytest.raises(InputError, match="another study"):
        cd.open_study(tmp_path / "s").select(**part.selection)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "sex=f"}, "never holds 'f'. Its values include F, M"),
        ({"where": "__import__('os').getcwd()"}, "not a condition"),
        ({"where": "sex>1"}, "'F' is not a number"),
        ({"where": "age>99"}, "No subject is left"),
        ({"subjects": ["00", "0"]}, "such as '0'"),
        ({"subjects": "absent.txt"}, "no such file"),
        ({"chromosomes": "1,9"}, "no chromosome 9"),
        ({"chromosomes": "voxels=1"}, "cannot select in view 'voxels'"),
        ({"ranges": "1:9-5"}, "ends before"),
        ({"ranges": "1:5-9"}, "No feature of view 'snps' is left"),
        ({"features": "a"}, "Name one of snps, voxels"),
    ],
)
def test_a_mistaken_selection_is_refused(study, options, message):
    with pytest.raises(InputError, match=message):
        study.select(**options)


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    size = rng.normal(size=12)
    for name in "puv":
        table = pd.DataFrame(
            rng.normal(size=(12, 2)), pd.Index(list("abcdefghijkl"), name="id"), [f"{name}1", f"{name}2"]
        )
        (table.assign(size=size) if name == "u" else table).to_csv(f"{name}.csv")
    table.assign(size=size)[2:].to_csv("v.csv")
    return cd.ingest("s", "p.csv", tables={"u": "u.csv"}, progress=False)


def test_an_added_view_leaves_the_others_and_their_fingerprint(tables):
    task, part = TaskData.of(tables, ["u"], np.arange(12)), tables.select(where="p1>0")
    Path("u.csv").unlink()
    more = cd.ingest("s", None, tables={"v": "v.csv"}, add=True, progress=False)
    assert more.present.sum().to_dict() == {"u": 12, "v": 10}
    assert more.meta["v"].features.index.tolist() == ["v1", "v2"]
    assert more.fingerprint_of(["u"]) == tables.fingerprint != more.fingerprint == more.save("copy").fingerprint
    assert more.select(**part.selection).fingerprint_of(["u"]) == part.fingerprint
    task.check()
    with pytest.raises(InputError, match="has a view 'v' already"):
        cd.ingest("s", None, tables={"V": "v.csv"}, add=True)


def test_a_study_of_format_1_takes_a_view(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "service/formats/version_1.zip").extractall(tmp_path)
    old = cd.open_study(tmp_path / "study.zarr")
    assert old.present.all(axis=None) and [meta.filters for meta in old.meta.values()] == [[]] * len(old.meta)
    pd.DataFrame({"x": np.random.default_rng(0).random(5)}, old.samples.index[:5]).to_csv(tmp_path / "t.csv")
    more = cd.ingest(old.address, None, tables={"more": tmp_path / "t.csv"}, add=True, progress=False)
    assert more.fingerprint_of(old.meta) == old.fingerprint and more.present["more"].sum() == 5


@pytest.mark.slow
def test_a_study_is_whole_after_a_kill_while_a_view_is_added(tables):
    script = (
        "import os, coreg_dask as cd, coreg_dask.store.writer as writer;"
        "writer._with_views = lambda *_: os._exit(9);"
        "cd.ingest('s', None, tables={'v': 'v.csv'}, add=True, progress=False)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9 and Path("s/views/v/values").exists()
    assert cd.open_study("s").save("copy").fingerprint == tables.fingerprint
    assert list(cd.ingest("s", None, tables={"v": "v.csv"}, add=True, progress=False).meta) == ["u", "v"]
