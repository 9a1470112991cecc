import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.errors import InputError, StoreError
from coreg_dask.ingestion import replace_phenotypes
from coreg_dask.store import source
from coreg_dask.store.study import Study, open_study


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "_VALUES_PER_BLOCK", 60)


@pytest.fixture
def views():
    rng = np.random.default_rng(0)
    calls = rng.integers(0, 3, (6, 25)).astype(np.int8)
    calls[1, 2] = -127
    calls[:, 10:20] = 0
    return {"voxels": rng.normal(size=(6, 33)).astype(np.float32), "snps": calls}


@pytest.fixture
def samples():
    columns = {"age": [30, 41, None, 25, 60, 33], "family": ["01", "1", "2b", "2b", None, "3"], "a/b": list("xyxyxy")}
    return pd.DataFrame(columns, index=["000", "02003", "c", "d", "e", "f"])


@pytest.fixture
def stored(views, samples, tmp_path):
    return Study.from_arrays(views, samples).save(tmp_path / "study [1].zarr")


def test_a_saved_study_equals_the_one_in_memory(views, samples, stored):
    memory = Study.from_arrays(views, samples)
    pd.testing.assert_frame_equal(stored.samples, memory.samples)
    assert stored.samples["family"].tolist()[:2] == ["01", "1"]
    assert stored.samples["age"].dtype == np.float64
    assert stored.fingerprint == memory.fingerprint
    for study in (memory, stored):
        assert {name: meta.kind for name, meta in study.meta.items()} == {"voxels": "table", "snps": "genotypes"}
        for name, values in views.items():
            starts, blocks = zip(*study.source(name).blocks(), strict=True)
            assert starts == tuple(range(0, values.shape[1], 10))
            np.testing.assert_array_equal(np.vstack(blocks), values.T, strict=True)
            np.testing.assert_array_equal(study.source(name).take([24, 3, 3, 11]), values.T[[24, 3, 3, 11]])
            np.testing.assert_array_equal(study.views[name], np.where(values == -127, np.nan, values))
        assert study.views["voxels"].sel(sample="02003", feature="voxels_12").values == views["voxels"][1, 12]
        assert study.source("snps").take([]).shape == (0, 6)


def test_xarray_opens_a_view_without_this_package(views, stored):
    plain = xr.open_zarr(stored.address, group="views/snps", consolidated=False)["values"]
    np.testing.assert_array_equal(plain.T, stored.views["snps"])
    assert plain["sample"].values.tolist()[:2] == ["000", "02003"]
    assert "snps" in xr.open_datatree(stored.address, engine="zarr", consolidated=False)["views"].children


def test_arrays_are_shared_and_stay_writable(views, samples):
    _, block = next(Study.from_arrays(views, samples).source("voxels").blocks())
    assert np.shares_memory(block, views["voxels"])
    assert views["voxels"].flags.writeable


def test_the_fingerprint_follows_values_and_order_but_not_phenotypes(views, samples):
    original = Study.from_arrays(views, samples).fingerprint
    assert Study.from_arrays(views, samples.assign(age=1.0)).fingerprint == original
    assert Study.from_arrays(views, samples[::-1]).fingerprint != original
    views["voxels"][5, 32] += 1
    assert Study.from_arrays(views, samples).fingerprint != original


@pytest.mark.parametrize("damage", ["missing", "corrupt", "empty"])
def test_a_damaged_chunk_is_named(stored, tmp_path, damage):
    chunk = tmp_path / "study [1].zarr/views/snps/values/c/1/0"
    content = chunk.read_bytes()
    chunk.unlink()
    if damage != "missing":
        chunk.write_bytes(b"\1" + content[1:] if damage == "corrupt" else b"")
    snps = stored.source("snps")
    for read in (lambda: list(snps.blocks()), lambda: snps.take([12]), stored.views["snps"].compute):
        with pytest.raises(StoreError, match="views/snps/values/c/1/0"):
            read()
    assert snps.take([0, 24]).shape == (2, 6)


def test_a_source_travels_without_the_heavy_libraries(stored):
    packed = pickle.dumps(stored.source("voxels"))
    assert len(packed) < 600
    script = (
        "import pickle, sys; source = pickle.load(sys.stdin.buffer);"
        "print(sum(len(b) for _, b in source.blocks()), {'pandas', 'xarray', 'nibabel'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", script], input=packed, capture_output=True).stdout == b"33 set()\n"


def test_nothing_is_overwritten_or_created(stored, tmp_path):
    with pytest.raises(StoreError, match="already exists"):
        stored.save(stored.address)
    with pytest.raises(StoreError, match="does not exist"):
        open_study(tmp_path / "typo.zarr")
    assert [path.name for path in tmp_path.iterdir()] == ["study [1].zarr"]


@pytest.mark.parametrize("remote", [False, True])
def test_a_failed_save_leaves_nothing(stored, tmp_path, remote):
    target = f"memory://{tmp_path.name}/copy" if remote else tmp_path / "copy"
    chunk = tmp_path / "study [1].zarr/views/snps/values/c/2/0"
    chunk.rename(tmp_path / "chunk")
    with pytest.raises(StoreError, match="missing"):
        stored.save(target)
    (tmp_path / "chunk").rename(chunk)
    assert len(list(tmp_path.iterdir())) == 1
    np.testing.assert_array_equal(stored.save(target).views["snps"], stored.views["snps"])


def test_a_later_format_is_refused(stored, tmp_path):
    root = tmp_path / "study [1].zarr/zarr.json"
    content = json.loads(root.read_text())
    content["attributes"]["coreg_dask_study"]["version"] = 3
    root.write_text(json.dumps(content))
    with pytest.raises(StoreError, match="format 3"):
        open_study(stored.address)


@pytest.mark.parametrize(
    "url", ["memory://key:SECRET@b/s", "memory://key:SEC/SECRET@b/s", "memory://SECRET@b/s", "memory://b/s?t=SECRET"]
)
def test_credentials_in_a_url_are_refused_unseen(url):
    with pytest.raises(InputError, match="credentials") as raised:
        open_study(url)
    assert "SECRET" not in str(raised.value)


def test_frames_are_matched_by_id_and_keep_their_names(samples):
    genes = pd.DataFrame({"A": np.arange(6.0) + 0.5, "B": 7.0}, index=samples.index)
    study = Study.from_arrays({"genes": genes[::-1].drop("c")}, samples)
    assert study.views["genes"].sel(feature="A").values.tolist() == [0.5, 1.5, 3.5, 4.5, 5.5]
    assert study.left_out.values.tolist() == [["c", "missing most of view genes"]]


def test_features_that_nearly_everyone_lacks_count_against_nobody(samples):
    values = np.full((6, 30), np.nan)
    values[:, :5] = 0.5
    values[0, 5:] = 0.5
    values[3, :3] = np.nan
    assert Study.from_arrays({"v": values}, samples).left_out["subject"].tolist() == ["d"]


@given(st.sampled_from(["u1", "i1", "i8", "f2", "f4", "f8", ">f8"]), st.integers(0, 5))
def test_kind_and_type_follow_the_values(dtype, largest):
    values = np.array([[0, 1], [largest, 0]], dtype=dtype)
    study = Study.from_arrays({"v": values}, pd.DataFrame(index=["a", "b"]))
    assert study.meta["v"].kind == ("genotypes" if largest <= 2 else "table")
    assert study.source("v").dtype in (np.int8, np.float32, np.float64)
    np.testing.assert_array_equal(study.source("v").take([0, 1]).T, values)


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ({"v": np.full((6, 2), np.inf)}, "infinite for subject '000'"),
        ({"v": np.ones((5, 2))}, "6 subjects"),
        ({"v": np.full((6, 2), np.nan)}, "No subject is left"),
        ({"v": np.full((6, 2), "a")}, "real numbers"),
        ({"../v": np.ones((6, 2))}, "cannot name a view"),
        ({"v": np.ones((6, 2)), "V": np.ones((6, 2))}, "Two views"),
        ({"v": pd.DataFrame(np.ones((6, 2)), index=list("uvwxyz"))}, "no IDs in common"),
        ({}, "at least one view"),
    ],
)
def test_unusable_arrays_are_refused(view, message, samples):
    with pytest.raises(InputError, match=message):
        Study.from_arrays(view, samples)


def test_users_text_is_escaped_in_html(views, samples):
    study = Study.from_arrays(views, samples.rename(columns={"age": "<b>age"}))
    assert "&lt;b&gt;age" in study._repr_html_()
    assert "<b>age (number, 1 missing)" in study.describe()


@pytest.mark.parametrize("ids", [["a", "b", "c"], [1, 2, 3]])
def test_ids_left_in_a_column_are_not_paired_by_position(ids):
    people = pd.DataFrame({"RID": ids, "y": [1.0, 2.0, 3.0]})
    genes = pd.DataFrame({"A": [1.5, 2.5, 3.5]}, index=ids)
    with pytest.raises(InputError, match=r"samples.set_index\('RID'\)"):
        Study.from_arrays({"genes": genes[::-1]}, people)
    with pytest.raises(InputError, match="column 'id', which would be taken for a feature"):
        Study.from_arrays({"genes": genes[::-1].reset_index(names="id")}, people)
    for view, table in ((genes, people), (genes[::-1], people.set_index("RID"))):
        assert Study.from_arrays({"genes": view}, table).views["genes"].values.ravel().tolist() == [1.5, 2.5, 3.5]


def test_replacing_phenotypes_removes_the_tables_that_a_killed_attempt_left(tmp_path):
    samples = pd.DataFrame({"y": [1.0, 2.0, 3.0]}, list("abc"))
    address = Study.from_arrays({"x": np.eye(3) + 0.5}, samples).save(tmp_path / "study[1].zarr").address
    (current,) = Path(address, "tables").glob("samples-*")
    shutil.copytree(current, current.with_name("samples-0123abcd"))
    (2 * samples).to_csv(tmp_path / "new.csv", index_label="id")
    assert replace_phenotypes(address, tmp_path / "new.csv").samples["y"].tolist() == [2, 4, 6]
    assert len(list(Path(address, "tables").glob("samples-*"))) == 1


def test_saving_removes_what_a_killed_attempt_left(tmp_path):
    for name in ("s.zarr.partial-0123abcd", "s.zarr.partial-notes"):
        (tmp_path / name).mkdir()
    Study.from_arrays({"x": np.eye(3) + 0.5}, pd.DataFrame(index=list("abc"))).save(tmp_path / "s.zarr")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s.zarr", "s.zarr.partial-notes"]
