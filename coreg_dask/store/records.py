"""Stores any record as a Zarr group that xarray opens, by following its dataclass's fields.

A field that is `Annotated` with the names of its dimensions becomes an array, or for a dict an array for each key.
A table, a sparse matrix, another record, or a list or dict of records becomes a subgroup. Any other value is an
attribute. So renaming a field changes the run format.
"""

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
import zarr
from scipy.sparse import csr_array

from coreg_dask.store.checked import member, read_array, read_frame, write_array, write_frame


def write_record(
    parent: zarr.Group, name: str, record: Any, omit: Collection[str] = (), labels: Mapping[str, Any] | None = None
) -> None:
    """Leave out the fields in `omit`. `labels` has coordinates, which are written for the dimensions that are used."""
    attributes: dict[str, Any] = {}
    arrays: dict[str, tuple[np.ndarray, list[str]]] = {}
    children = {}
    for field, (kind, dimensions) in _layout(type(record), omit).items():
        value = getattr(record, field)
        if value is None:
            attributes[field] = None
        elif dimensions is not None and isinstance(value, dict):
            attributes[field] = list(value)
            arrays |= {key: (values, dimensions) for key, values in value.items()}
        elif dimensions is not None:
            arrays[field] = value, dimensions
        elif kind in (pd.DataFrame, csr_array) or _record_type(kind):
            children[field] = value
        else:
            attributes[field] = value
    used = {dimension for _, dimensions in arrays.values() for dimension in dimensions}
    arrays |= {each: (np.array(values), [each]) for each, values in (labels or {}).items() if each in used}
    group = parent.create_group(name, attributes=attributes)
    for field, (values, dimensions) in arrays.items():
        write_array(group, field, values, dimensions)
    for field, value in children.items():
        _write_child(group, field, value, labels)


def _write_child(group: zarr.Group, name: str, value: Any, labels: Mapping[str, Any] | None) -> None:
    if isinstance(value, pd.DataFrame):
        write_frame(group, name, value)
    elif isinstance(value, csr_array):  # Only memberships are stored this way, so every entry is 1.
        matrix = group.create_group(name, attributes={"shape": list(map(int, value.shape))})
        for axis, positions in zip(("row", "column"), value.nonzero(), strict=True):
            write_array(matrix, axis, positions, ["entry"])
    elif is_dataclass(value):
        write_record(group, name, value, labels=labels)
    else:
        items = value if isinstance(value, dict) else {str(number): each for number, each in enumerate(value)}
        collection = group.create_group(name, attributes={"keys": list(items)})
        for key, each in items.items():
            write_record(collection, key, each, labels=labels)


def read_record[T](parent: zarr.Group, name: str, record_type: type[T], **given: Any) -> T:
    """`given` has the fields that were left out."""
    group = member(parent, name)
    attributes = group.attrs.asdict()
    for field, (kind, dimensions) in _layout(record_type, given).items():
        if field not in attributes:
            given[field] = _read_child(group, field, kind) if dimensions is None else read_array(group, field)
        elif dimensions is None or attributes[field] is None:
            given[field] = attributes[field]
        else:
            given[field] = {key: read_array(group, key) for key in attributes[field]}
    return record_type(**given)


def _read_child(group: zarr.Group, name: str, kind: Any) -> Any:
    if kind is pd.DataFrame:
        return read_frame(group, name)
    if is_dataclass(kind):
        return read_record(group, name, _record_type(kind))
    child = member(group, name)
    if kind is csr_array:
        row, column = read_array(child, "row"), read_array(child, "column")
        return csr_array((np.ones(len(row), np.int32), (row, column)), shape=tuple(child.attrs["shape"]))
    items = {key: read_record(child, key, _record_type(kind)) for key in child.attrs["keys"]}
    return items if get_origin(kind) is dict else list(items.values())


def _layout(record_type: Any, omit: Collection[str]) -> dict[str, tuple[Any, list[str] | None]]:
    """For each field, its type apart from None, and its dimensions if it is an array."""
    hints, layout = get_type_hints(record_type, include_extras=True), {}
    for name in (each.name for each in fields(record_type) if each.name not in omit):
        kind, dimensions = hints[name], None
        if get_origin(kind) is Annotated:
            kind, dimensions = kind.__origin__, kind.__metadata__[0].replace(",", " ").split()
        if isinstance(kind, UnionType):
            kind = next(each for each in get_args(kind) if each is not NoneType)
        layout[name] = kind, dimensions
    return layout


def _record_type(kind: Any) -> Any:
    """The dataclass that a type is, or is a list or dict of. None for any other type."""
    inner = get_args(kind)[-1] if get_origin(kind) in (list, dict) else kind
    return inner if is_dataclass(inner) else None
