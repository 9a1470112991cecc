"""Checking the arrays and tables that make an in-memory study."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import typed_frame
from coreg_dask.readers.layout import ID_NAMES, bare_name
from coreg_dask.readers.missing import MISSING_CALL, is_missing, lacking_most
from coreg_dask.store.meta import KINDS, ViewMeta
from coreg_dask.store.source import ArraySource


def sample_table(samples: pd.DataFrame, views: Mapping[str, Any]) -> pd.DataFrame:
    """Index the table by text, and make each column float64 or text."""
    if not isinstance(samples, pd.DataFrame) or not len(samples):
        raise InputError("samples must be a DataFrame with one row for each subject.")
    for name, view in views.items():
        if isinstance(view, pd.DataFrame):
            _require_ids_in_index(name, view, samples)
    index = samples.index
    labelled = [view.index for view in views.values() if _is_labelled(view) and len(view) == len(samples)]
    if labelled and not _is_labelled(samples) and not labelled[0].isin(index).all():
        index = labelled[0]
    table = samples.set_axis(_unique_text(index, "samples", "subject"))
    return typed_frame(table.set_axis(_unique_text(table.columns, "samples", "column").rename(None), axis=1))


def _require_ids_in_index(name: str, view: pd.DataFrame, samples: pd.DataFrame) -> None:
    """IDs left in a column, as `read_csv` leaves them, would be passed over and the rows paired by position."""
    if not _is_labelled(view):
        if found := [column for column in view.columns if bare_name(str(column)) in ID_NAMES]:
            raise InputError(
                f"View {name!r} has a column {found[0]!r}, which would be taken for a feature. "
                "Index the view and samples by subject ID, with set_index."
            )
    elif not _is_labelled(samples):
        subjects = view.index.map(str)
        for column, values in samples.items():
            ids = pd.Index(values.map(str))
            may_be_ids = values.dtype.kind == "O" or bare_name(str(column)).endswith(ID_NAMES)
            if may_be_ids and ids.is_unique and ids.isin(subjects).mean() > 0.5 and not ids.equals(subjects):
                raise InputError(
                    f"View {name!r} is indexed by the IDs in column {column!r} of samples, but its rows differ. "
                    f"Pass samples.set_index({column!r}) to match them by ID."
                )


def _is_labelled(view: Any) -> bool:
    return isinstance(view, pd.DataFrame) and not view.index.equals(pd.RangeIndex(len(view)))


def _unique_text(labels: pd.Index, owner: str, what: str) -> pd.Index:
    text = pd.Index([str(label) for label in labels.tolist()], name=what)
    if text.has_duplicates:
        raise InputError(f"In {owner}, the {what} {text[text.duplicated()][0]!r} appears more than once.")
    return text


def view_values(name: str, view: Any, subjects: pd.Index) -> np.ndarray:
    """Return a view as a matrix in the subjects' order. A DataFrame with IDs as its index is matched by them."""
    if _is_labelled(view):
        view = view.set_axis(_unique_text(view.index, f"view {name!r}", "subject"))
        if not view.index.isin(subjects).any():
            raise InputError(
                f"View {name!r} and samples have no IDs in common: they start with {view.index[0]!r} and "
                f"{subjects[0]!r}. Index both by subject ID, or pass an array whose rows are in the table's order."
            )
        view = view if view.index.equals(subjects) else view.reindex(subjects)
    values = _numbers(name, view)
    if values.ndim != 2 or len(values) != len(subjects) or not values.size:
        raise InputError(
            f"View {name!r} has shape {values.shape}, and needs one row for each of the {len(subjects)} subjects "
            "and at least one column."
        )
    if values.dtype.kind == "f" and np.isinf(values).any():
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"View {name!r} is infinite for subject {subjects[row]!r} in column {column}. Use NaN there.")
    return values


def _numbers(name: str, view: Any) -> np.ndarray:
    try:
        if np.ma.isMaskedArray(view):
            return np.ma.filled(view.astype(np.float64), np.nan)
        values = np.asarray(view)
        if values.dtype.kind in "biuf":
            return values
        if values.dtype.kind != "O" or values.ndim != 2:
            raise TypeError(f"it is a {type(view).__name__} of type {values.dtype}")
        return np.where(pd.isna(values), np.nan, values).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"View {name!r} must be a dense matrix of real numbers: {error}.") from error


def classify(name: str, values: np.ndarray, kind: str | None) -> tuple[str, np.ndarray]:
    """Return a view's kind, and its values as int8, float32 or float64."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"View {name!r} cannot be of kind {kind!r}. The kinds are {', '.join(KINDS)}.")
    calls = _holds_calls(values)
    if kind == "genotypes" and not calls and (np.nanmin(values) < 0 or np.nanmax(values) > 2):
        raise InputError(f"View {name!r} has genotypes outside 0 to 2. Mark missing calls with NaN.")
    kind = kind or ("genotypes" if calls else "table")
    if kind == "genotypes" and values.dtype.kind != "f":
        return kind, values.astype(np.int8, copy=False)
    if values.dtype in (np.float32, np.float64) or (values.dtype == np.int8 and not is_missing(values).any()):
        return kind, values
    return kind, values.astype(np.float32 if kind in ("image", "surface") else np.float64)


def _holds_calls(values: np.ndarray) -> bool:
    if values.dtype.kind in "iu" and values.min() >= 0:
        return bool(values.max() <= 2)
    if values.dtype.kind != "f" and values.dtype != np.int8:
        return False
    missing = (lambda block: block == MISSING_CALL) if values.dtype == np.int8 else np.isnan
    blocks = ArraySource(values).blocks()
    return all(((block == 0) | (block == 1) | (block == 2) | missing(block)).all() for _, block in blocks)


def lacking_subjects(values: np.ndarray) -> np.ndarray:
    return lacking_most(lambda: (block for _, block in ArraySource(values).blocks()), len(values))


def view_meta(name: str, view: Any, kind: str, width: int, features: pd.DataFrame | None) -> ViewMeta:
    """Names come from the index of `features`, else from the view's columns, else from their positions."""
    columns = view.columns if isinstance(view, pd.DataFrame) else None
    if features is None and columns is None:
        return ViewMeta(kind, width, partial(_feature_table, name, kind, pd.DataFrame(index=range(width)), None))
    if features is None:
        features = pd.DataFrame(index=range(width))
    if len(features) != width:
        raise InputError(f"View {name!r} has {width} features, but its table of features has {len(features)} rows.")
    return ViewMeta(kind, width, _feature_table(name, kind, features, columns))


def _feature_table(name: str, kind: str, features: pd.DataFrame, columns: pd.Index | None) -> pd.DataFrame:
    if "feature" in features:
        features = features.set_index("feature")
    if _is_labelled(features):
        table = features.set_axis(_unique_text(features.index, f"view {name!r}", "feature"))
        if columns is not None and columns.astype(str).isin(table.index).all():
            table = table.loc[columns.astype(str)].rename_axis("feature")
    elif columns is not None:
        table = features.set_axis(_unique_text(columns, f"view {name!r}", "feature"))
    else:
        table = features.set_axis(pd.Index([f"{name}_{number}" for number in range(len(features))], name="feature"))
    if kind != "genotypes":
        return table
    unknown = {"chromosome": "0", "position": 0, "allele": ".", "other_allele": "."}
    table = table.assign(**{column: value for column, value in unknown.items() if column not in table})
    return table.fillna(unknown).astype({"chromosome": str, "position": np.int64})
