"""Zarr groups in which damage is an error. Plain Zarr reads a lost chunk as zeros.

Make every array with `create_array` or `write_array`, and write each of its chunks whole: the store takes a chunk
that is absent, or has no checksum, for a damaged one.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr.abc.store import Store
from zarr.codecs import Crc32cCodec, ZstdCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from coreg_dask.errors import StoreError
from coreg_dask.store.addresses import Address, exists, is_url, resolve
from coreg_dask.store.chunks import verify_chunk

if TYPE_CHECKING:
    import pandas as pd

_CHUNK_KEY = re.compile(r"(^|/)c(/\d+)*$")
_TEXT = np.dtypes.StringDType()


class _CheckedStore(WrapperStore[Store]):
    def __init__(self, store: Store, address: str) -> None:
        super().__init__(store)
        self.address = address

    def _with_store(self, store: Store) -> Self:
        return type(self)(store, self.address)

    def __str__(self) -> str:
        return self.address

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        return self._verified(key, await self._store.get(key, prototype, byte_range))

    def get_sync(self, key: str, **options: Any) -> Any:
        store: Any = self._store  # Only later versions of Zarr have this second way to read.
        return self._verified(key, store.get_sync(key, **options))

    def _verified(self, key: str, buffer: Any) -> Any:
        if _CHUNK_KEY.search(key):
            verify_chunk(None if buffer is None else buffer.as_numpy_array(), f"{self.address}/{key}")
        return buffer


def open_group(address: Address, mode: Literal["r", "r+", "a", "w-"] = "r") -> zarr.Group:
    """Open a group whose chunks are verified as they are read. Only "a" and "w-" create anything."""
    where = resolve(address)
    found = exists(f"{where}/zarr.json")
    if not found and mode in ("r", "r+"):
        raise StoreError(f"There is no complete store at {where}.")
    if found and mode == "w-":
        raise StoreError(f"{where} already exists. Remove it, or choose another name.")
    read_only = mode == "r"
    store = (
        FsspecStore.from_url(where, read_only=read_only) if is_url(where) else LocalStore(where, read_only=read_only)
    )
    try:
        return zarr.open_group(
            _CheckedStore(store, where), mode="r" if read_only else "a", zarr_format=3, use_consolidated=False
        )
    except (ValueError, TypeError, KeyError) as error:
        raise StoreError(f"{where}/zarr.json is damaged, or does not describe a group: {error}") from error


def member(group: zarr.Group, name: str) -> Any:
    """Return an array or subgroup that has to be there."""
    try:
        return group[name]
    except (ValueError, TypeError, KeyError) as error:
        where = "/".join(part for part in (str(group.store), group.path, name) if part)
        raise StoreError(f"{where} is missing or damaged. Restore the store from a copy, or make it again.") from error


def create_array(
    group: zarr.Group,
    name: str,
    *,
    shape: Sequence[int],
    dtype: DTypeLike,
    chunks: Sequence[int] | None = None,
    dimensions: Sequence[str] | None = None,
    attributes: dict[str, Any] | None = None,
    compress: bool = False,
) -> zarr.Array:
    """Create a checksummed array, of one chunk unless `chunks` is given, that stores all-zero chunks too."""
    return group.create_array(
        name,
        shape=tuple(shape),
        dtype=str if np.dtype(dtype) == _TEXT else np.dtype(dtype),
        chunks=tuple(max(1, size) for size in chunks or shape),
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if compress else [Crc32cCodec()],
        dimension_names=dimensions,
        attributes=attributes,
        config={"write_empty_chunks": True},
    )


def write_array(group: zarr.Group, name: str, values: np.ndarray, dimensions: Sequence[str] | None = None) -> None:
    """Store numbers or text as one compressed, checksummed chunk."""
    if values.dtype.kind in "OU":
        values = values.astype(_TEXT)
    array = create_array(group, name, shape=values.shape, dtype=values.dtype, dimensions=dimensions, compress=True)
    if values.size:
        array[...] = values


def read_array(group: zarr.Group, name: str) -> np.ndarray:
    """Read a whole array. Text comes back as Python strings."""
    array = member(group, name)
    values = np.asarray(array[...]) if array.size else np.empty(array.shape, array.dtype)
    return values.astype(object) if values.dtype.kind == "T" else values


def write_frame(group: zarr.Group, name: str, frame: pd.DataFrame) -> None:
    """Store a table as a subgroup. Columns of one type share an array, so that wide tables stay quick."""
    types = [_stored_type(dtype) for dtype in frame.dtypes]
    layout = {"columns": [str(column) for column in frame.columns], "types": types, "index": frame.index.name}
    table = group.create_group(name, attributes=layout)
    write_array(table, "row", frame.index.to_numpy(), ["row"])
    for kind in dict.fromkeys(types):
        columns = frame.loc[:, [each == kind for each in types]]
        dimensions = [f"{kind}_column", "row"]
        if kind == "text":
            write_array(table, "text_missing", columns.isna().to_numpy().T, dimensions)
        write_array(table, kind, columns.to_numpy(object if kind == "text" else kind).T, dimensions)


def _stored_type(dtype: Any) -> str:
    return dtype.name if isinstance(dtype, np.dtype) and dtype.kind in "biuf" else "text"


def same_column(first: pd.DataFrame, second: pd.DataFrame, name: str) -> bool:
    """Say whether two tables have a column that would be stored alike."""
    if name not in first or name not in second:
        return False
    ours, theirs = first[name], second[name]
    if "text" in (_stored_type(ours.dtype), _stored_type(theirs.dtype)):
        return np.array_equal(*(each.to_numpy(object, na_value="").astype(_TEXT) for each in (ours, theirs)))
    return np.array_equal(ours, theirs, equal_nan=True)


def read_frame(group: zarr.Group, name: str) -> pd.DataFrame:
    """Read what `write_frame` stored."""
    import pandas as pd

    table = member(group, name)
    layout = table.attrs.asdict()
    arrays = {kind: read_array(table, kind) for kind in set(layout["types"])}
    if "text" in arrays:
        arrays["text"][read_array(table, "text_missing")] = np.nan
    unread = {kind: iter(array) for kind, array in arrays.items()}
    columns = {column: next(unread[kind]) for column, kind in zip(layout["columns"], layout["types"], strict=True)}
    return pd.DataFrame(columns, index=pd.Index(read_array(table, "row"), name=layout["index"]))
