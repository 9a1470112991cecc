"""Columns of tables that repeat an ID, a phenotype or a column of another table, perhaps in other units.

As features they would predict the outcome, or make two views agree, by construction.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from coreg_dask.readers.layout import bare_name
from coreg_dask.readers.missing import with_nan
from coreg_dask.readers.table_views import some
from coreg_dask.store.study import Study

_ALL_PAIRS_UP_TO = 1000  # columns in the narrower table. Wider ones are compared name by name.
_SCREEN = 0.999  # the squared correlation from which a pair is looked at closely
_ROUNDING = 0.02  # of a typical deviation from the median
_FEWEST_UNUSUAL = 10  # Columns of other names must agree in so many values besides the most usual one.


@dataclass
class NumericTable:
    """`slabs` yields its columns in turn, as arrays of shape (columns, subjects), for the `subjects` in that order."""

    label: str
    names: Sequence[str]
    subjects: pd.Index
    slabs: Callable[[], Iterable[np.ndarray]]
    picked: frozenset[int] = frozenset()
    """The columns that the user named as features. They are noted, but kept."""
    copies: dict[int, str] = field(default_factory=dict)
    """For each column that is a copy, of what."""

    @cached_property
    def bare_names(self) -> list[str]:
        return list(map(bare_name, self.names))

    def dropped(self) -> dict[int, str]:
        return {at: reason for at, reason in self.copies.items() if at not in self.picked}

    def notes(self) -> list[str]:
        groups: dict[str, list[str]] = {}
        for at, reason in sorted(self.copies.items()):
            verdict = f"kept, as `keep_columns` asks, though {reason}" if at in self.picked else f"left out as {reason}"
            groups.setdefault(verdict, []).append(self.names[at])
        return [f"{self.label}: {verdict}: {some(names)}." for verdict, names in groups.items()]


class _Slab(NamedTuple):
    start: int
    values: np.ndarray
    names: list[str]


def mark_copies(tables: Sequence[NumericTable], stored: Sequence[NumericTable], samples: pd.DataFrame) -> None:
    """Fill the `copies` of each table. `stored` are the views that a study has already."""
    if not tables:
        return
    ids = _of_frame(pd.DataFrame({"": pd.to_numeric(samples.index, errors="coerce")}, samples.index))
    references = {"a copy of a phenotype": _of_frame(_as_numbers(samples)), "the IDs again": ids}
    for table in tables:
        for reason, other in references.items():
            table.copies |= {at: reason for at, _ in _pairs(table, other, every_pair=True)}
        for other in stored:
            table.copies = {at: "shared with another table" for at, _ in _pairs(table, other)} | table.copies
    for first, second in combinations(tables, 2):
        for ours, theirs in _pairs(first, second):
            if (ours in first.picked) == (theirs in second.picked):
                first.copies.setdefault(ours, "shared with another table")
                second.copies.setdefault(theirs, "shared with another table")
            else:
                table, at = (second, theirs) if ours in first.picked else (first, ours)
                table.copies.setdefault(at, "shared with another table")


def tables_of(study: Study) -> list[NumericTable]:
    def slabs(view: str) -> Iterator[np.ndarray]:
        return (with_nan(block) for _, block in study.source(view).blocks())

    return [
        NumericTable(view, meta.features.index.tolist(), study.samples.index, partial(slabs, view))
        for view, meta in study.meta.items()
        if meta.kind == "table"
    ]


def _of_frame(frame: pd.DataFrame) -> NumericTable:
    frame = frame.loc[:, frame.notna().any()]
    return NumericTable("", list(frame), frame.index, lambda: [frame.to_numpy(np.float64).T] * bool(frame.shape[1]))


def _as_numbers(samples: pd.DataFrame) -> pd.DataFrame:
    """A table of numbers may hold sex or a diagnosis as codes."""
    columns = {}
    for name, column in samples.items():
        if column.dtype.kind == "f":
            columns[name] = column.to_numpy()
        elif 2 * column.nunique() < len(column):
            codes = pd.factorize(column, sort=True)[0]
            columns[name] = np.where(codes < 0, np.nan, codes)
    return pd.DataFrame(columns, samples.index)


def _pairs(first: NumericTable, second: NumericTable, *, every_pair: bool = False) -> Iterator[tuple[int, int]]:
    by_name = not every_pair and min(len(first.names), len(second.names)) > _ALL_PAIRS_UP_TO
    subjects = first.subjects.intersection(second.subjects)
    if len(subjects) < 3 or not second.names or (by_name and set(first.bare_names).isdisjoint(second.bare_names)):
        return
    for ours in _slabs(first, subjects):
        for theirs in _slabs(second, subjects):
            if by_name:
                places = {name: at for at, name in enumerate(theirs.names)}
                same = [(at, places[name]) for at, name in enumerate(ours.names) if name in places]
                rows, columns = np.array(same, int).reshape(-1, 2).T
                alike = _correlated(ours.values[rows], theirs.values[columns], lambda a, b: np.einsum("ij,ij->i", a, b))
                rows, columns = rows[alike], columns[alike]
            else:
                rows, columns = np.nonzero(_correlated(ours.values, theirs.values, lambda a, b: a @ b.T))
            for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
                if _is_copy(ours.values[row], theirs.values[column], ours.names[row] == theirs.names[column]):
                    yield ours.start + row, theirs.start + column


def _slabs(table: NumericTable, subjects: pd.Index) -> Iterator[_Slab]:
    start, order = 0, table.subjects.get_indexer(subjects)
    for slab in table.slabs():
        for first in range(0, len(slab), _ALL_PAIRS_UP_TO):
            part = slab[first : first + _ALL_PAIRS_UP_TO]
            yield _Slab(start, part[:, order], table.bare_names[start : start + len(part)])
            start += len(part)


def _correlated(
    first: np.ndarray, second: np.ndarray, product: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Flag the pairs that lie on a line, over the subjects who have both."""
    (x, has_x), (y, has_y) = _centred(first), _centred(second)
    with np.errstate(all="ignore"):
        if has_x.all() and has_y.all():
            for each in (x, y):
                each /= np.sqrt(np.einsum("ij,ij->i", each, each))[:, np.newaxis]
            return product(x, y) ** 2 > _SCREEN
        has_x, has_y = has_x.astype(np.float64), has_y.astype(np.float64)
        count, sum_x, sum_y = product(has_x, has_y), product(x, has_y), product(has_x, y)
        spread_x, spread_y = product(x * x, has_y) - sum_x**2 / count, product(has_x, y * y) - sum_y**2 / count
        return (product(x, y) - sum_x * sum_y / count) ** 2 > _SCREEN * np.abs(spread_x * spread_y)


def _centred(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the values less their means, with 0 in the gaps, and flags for those that are known."""
    if (known := ~np.isnan(values)).all():
        return values - values.mean(axis=1, keepdims=True), known
    filled = np.where(known, values, 0.0)
    filled -= filled.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    filled *= known
    return filled, known


def _is_copy(first: np.ndarray, second: np.ndarray, same_name: bool) -> bool:
    """One outlier that two columns share puts them on a line too, so every value has to fit, up to rounding."""
    both = ~np.isnan(first + second)
    if both.sum() < 3:
        return False
    x, y = first[both], second[both]
    if same_name and np.array_equal(x, y):
        return True
    deviations = np.abs(y - np.median(y))
    if np.count_nonzero(deviations) < _FEWEST_UNUSUAL or not np.ptp(x):
        return False
    x, y = x - x.mean(), y - y.mean()
    return bool(np.abs(y - x * (x @ y) / (x @ x)).max() <= _ROUNDING * np.median(deviations[deviations > 0]))
