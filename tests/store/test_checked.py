import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coreg_dask.errors import StoreError
from coreg_dask.store.checked import open_group, read_array, read_frame, write_array, write_frame


@given(st.lists(st.tuples(st.text(), st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans()), max_size=4))
def test_a_frame_comes_back_as_it_was(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["a/b", "c", "zarr.json", "row"], index=[f"{n:03}" for n in range(len(rows))])
    frame["partly"] = [None if n % 2 else "x" for n in range(len(rows))]
    group = open_group(tmp_path_factory.mktemp("frame"), "w-")
    write_frame(group, "table", frame)
    back = read_frame(group, "table")
    pd.testing.assert_frame_equal(
        back.fillna({"partly": "?"}), frame.fillna({"partly": "?"}), check_dtype=bool(rows), check_index_type=bool(rows)
    )


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_damage_never_reads_as_zeros(tmp_path, mode):
    write_array(open_group(tmp_path, "w-"), "zeros", np.zeros(5))
    group, chunk = open_group(tmp_path, mode), tmp_path / "zeros/c/0"
    assert read_array(group, "zeros").tolist() == [0] * 5
    chunk.write_bytes(b"?" + chunk.read_bytes()[1:])
    with pytest.raises(StoreError, match="zeros/c/0 is corrupt"):
        group["zeros"][:]
    chunk.unlink()
    with pytest.raises(StoreError, match="zeros/c/0 is missing"):
        group["zeros"][:]
    (tmp_path / "zeros/zarr.json").write_text("{")
    with pytest.raises(StoreError, match="zeros is missing or damaged"):
        read_array(group, "zeros")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_opening_a_mistyped_path_creates_nothing(tmp_path, mode):
    with pytest.raises(StoreError, match="no complete store"):
        open_group(tmp_path / "typo", mode)
    assert not list(tmp_path.iterdir())
