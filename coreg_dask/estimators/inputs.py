"""Checking what is given to an estimator: views, covariates, weights, and that their rows are the same subjects."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import typed_frame

Views = ArrayLike | Sequence[ArrayLike]


def is_list_of_views(X: Any) -> bool:
    if isinstance(X, Mapping) and not issparse(X):
        raise InputError("Give the views as a list, such as list(views.values()).")
    return isinstance(X, list | tuple) and any(np.ndim(each) == 2 for each in X)


def unmasked(values: Any) -> Any:
    """scikit-learn would drop a mask, and take what lies under it for data."""
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def axis_labels(values: Any, axis: int) -> pd.Index | None:
    """Those of a pandas or an xarray object."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values.axes[axis] if axis < values.ndim else None
    return values.indexes.get(values.dims[axis]) if axis < len(getattr(values, "dims", ())) else None


def row_labels(views: Any) -> pd.Index | None:
    """The index of the first view in a list that has one."""
    return next((labels for view in views if (labels := axis_labels(view, 0)) is not None), None)


def check_row_order(X: Any, **others: Any) -> None:
    """Rows are matched by position, so refuse inputs whose indexes show that this would mix subjects up."""
    views = {f"view {m}": view for m, view in enumerate(X)} if is_list_of_views(X) else {"X": X}
    found = ((name, axis_labels(values, 0)) for name, values in (views | others).items())
    indexes = [(name, index) for name, index in found if index is not None]
    for (first, ours), (second, theirs) in combinations(indexes, 2):
        if len(ours) == len(theirs) and not ours.equals(theirs) and (row := _first_clash(ours, theirs)) is not None:
            raise InputError(
                f"Row {row} is subject {ours[row]} in {first} and subject {theirs[row]} in {second}. Put the rows "
                "in one order, as with .loc, or pass plain arrays to match them by position."
            )


def _first_clash(ours: pd.Index, theirs: pd.Index) -> int | None:
    """Integers may be mere positions: they count where they recur in the other index, and 0, 1, 2... where all do."""
    left, right = (np.array([str(label) for label in index.tolist()]) for index in (ours, theirs))
    if any(index.equals(pd.RangeIndex(len(index))) for index in (ours, theirs)) and set(left) != set(right):
        return None
    if any(index.dtype.kind in "iu" for index in (ours, theirs)) and set(left).isdisjoint(right):
        return None
    return next(iter(np.flatnonzero(left != right).tolist()), None)


def split_widths(widths: Any, total: int) -> list[int]:
    given = [-1] if widths is None else np.atleast_1d(widths).tolist()
    if not given or not all(isinstance(width, Integral) for width in given):
        raise InputError(f"widths must be whole numbers, one for each view; got {widths!r}.")
    found = [total - sum(given) - 1 if width == -1 else width for width in given]
    if sum(found) != total or min(found) < 1:
        raise InputError(f"widths {widths} do not add up to the matrix's n_features={total}. One may be -1: the rest.")
    return found


def covariate_table(covariates: Any, subjects: int) -> tuple[pd.DataFrame, list[str]]:
    """The covariates as numbers and text, and the names of those that pandas holds as categories."""
    given = pd.DataFrame(index=range(subjects)) if covariates is None else pd.DataFrame(covariates).rename(columns=str)
    if len(given) != subjects:
        raise InputError(f"The covariates have {len(given)} rows, and need one for each of the {subjects} subjects.")
    if given.columns.has_duplicates:
        raise InputError(f"Two covariates are named {given.columns[given.columns.duplicated()][0]!r}.")
    table = typed_frame(given)
    if len(gaps := np.argwhere(table.isna().to_numpy())):
        row, column = gaps[0]
        raise InputError(f"Covariate {table.columns[column]!r} is missing in row {row}. Leave that subject out.")
    return table, given.select_dtypes("category").columns.tolist()


def row_weights(sample_weight: ArrayLike | None, subjects: int) -> np.ndarray:
    weights = np.ones(subjects) if sample_weight is None else check_array(sample_weight, ensure_2d=False, dtype=float)
    if weights.shape != (subjects,) or weights.min() < 0 or not weights.any():
        raise InputError("sample_weight needs one weight for each subject, none negative and not all zero.")
    return weights


def view_weights(given: Any, views: int) -> np.ndarray:
    weights = np.full(views, 1 / views) if given is None else check_array(given, ensure_2d=False, dtype=float)
    if weights.shape != (views,) or weights.min() < 0:
        raise InputError(f"`view_weights` needs one weight for each of the {views} views, and none negative.")
    return weights
