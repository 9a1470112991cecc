"""A table of numbers as a view, or as part of one."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from operator import itemgetter

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream
from coreg_dask.readers.cells import is_number, is_word
from coreg_dask.readers.layout import ID_NAMES, bare_name
from coreg_dask.readers.subject_tables import SubjectTable

_BOOKKEEPING = frozenset(
    {*ID_NAMES, "fid", "rid", "ptid", "subid", "patientid", "scanid", "siteid", "imageuid", "loniuid", "lonisid"}
    | {"site", "batch", "visit", "viscode", "session", "eventname", "interviewdate", "interviewage"}
)
_ID_SUFFIX = re.compile(r"(?i:[_ .]id)$|[a-z]ID$")
_FEWEST_COUNTED = 10  # A shorter run of whole numbers may be chance.
_MOST_COUNTED = 100


class TableReader:
    """`phenotypes` names the study's phenotype columns. A column that `keep_columns` picks is always a feature."""

    def __init__(self, table: SubjectTable, phenotypes: Collection[str] = ()) -> None:
        self.table, self.subjects = table, table.subjects
        self._phenotypes = set(map(bare_name, phenotypes))
        self.columns: list[int] = []
        """The columns that are read, once `stream` has chosen them."""

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        """A row of -1 stands for a subject who is only in the view's other tables."""
        table, reasons = self.table, self._no_measurements(rows)
        self.columns = [at for at in table.chosen if at not in reasons and at != table.family]
        stream = Stream(iter(()), len(self.columns), itemsize=8, kind="table", notes=table.notes)
        for reason in dict.fromkeys(reasons.values()):
            names = [table.columns[at] for at in reasons if reasons[at] == reason]
            table.notes.append(f"{table.path.name}: left out as {reason}: {some(names)}.")
            stream.dropped[reason] = len(names)
        if not self.columns:
            raise InputError(f"{table.path} has no column of measurements. Name its features with `keep_columns`.")
        features = pd.DataFrame({"feature": [table.columns[at] for at in self.columns]})
        ids_again = [at for at, reason in reasons.items() if reason == "the IDs again"]
        stream.blocks = numeric_blocks(table, features, self.columns, rows, ids_again)
        return stream

    def _no_measurements(self, rows: np.ndarray) -> dict[int, str]:
        """What names and the first rows tell. Columns that copy others are found once all views are read."""
        table, first = self.table, int(rows[rows >= 0].min(initial=len(self.subjects.ids) - 1))
        _, head = next(islice(table.rows(), first, None))
        counters, reasons = self._counters(), {}
        for at in (at for at in table.chosen if at not in table.picked and at != table.family):
            name = table.columns[at]
            if head[at] == head[table.id] and not is_number(head[at]):
                reasons[at] = "the IDs again"
            elif at in counters or (at == 0 and name in table.table.unnamed):
                reasons[at] = "row numbers"
            elif at in table.tested or bare_name(name) in _BOOKKEEPING or _ID_SUFFIX.search(name):
                reasons[at] = "an ID or bookkeeping"
            elif bare_name(name) in self._phenotypes and is_word(head[at]):
                reasons[at] = "a phenotype"
        return reasons

    def _counters(self) -> set[int]:
        """The columns that go up by one from row to row. A row with no number, such as of descriptions, is not one."""
        lines = set(self.table.lines)
        rows = (row for row in self.table.table.rows() if any(map(is_number, row[1])))
        starts, seen = None, 0
        for count, (line, cells) in enumerate(islice(rows, _MOST_COUNTED)):
            if line in lines:
                if starts is None:
                    starts = {at: int(cell) - count for at, cell in enumerate(cells) if cell.isdecimal()}
                starts, seen = {at: start for at, start in starts.items() if cells[at] == str(start + count)}, seen + 1
                if not starts:
                    break
        return {at for at, start in (starts or {}).items() if seen >= _FEWEST_COUNTED or (at == 0 and start in (0, 1))}


def some(names: Sequence[str], limit: int = 12) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def numeric_blocks(
    table: SubjectTable, features: pd.DataFrame, columns: list[int], rows: np.ndarray, ids_again: Sequence[int] = ()
) -> Iterator[Block]:
    """Yield these columns as float64, a subject at a time in the file's order."""
    targets = {row: target for target, row in enumerate(rows.tolist())}
    positions = np.array(columns)
    pick: Callable[[list[str]], Sequence[str]] = itemgetter(*columns, table.id)
    for row, (line, cells) in enumerate(table.rows()):
        if row not in targets:
            continue
        for at in ids_again:
            if cells[at] != cells[table.id]:
                raise InputError(
                    f"{table.place(line, at)} holds {cells[at]!r}, and the row's ID is {cells[table.id]!r}. If tables "
                    "were pasted side by side, give them as files of one view, which joins them by ID."
                )
        chosen = pick(cells)[:-1]
        if (values := table.notation.plain_numbers(chosen)) is None:
            values = _numbers(table, line, list(chosen), positions, targets)
        for code in table.codes:
            code.blank_numbers(positions, values)
        yield Block(features, values[:, np.newaxis], targets[row])
    for target in np.flatnonzero(rows < 0).tolist():
        yield Block(features, np.full((len(columns), 1), np.nan), target)
    table.note_codes()


def _numbers(
    table: SubjectTable, line: int, cells: list[str], columns: np.ndarray, rows: Collection[int]
) -> np.ndarray:
    for code in table.codes:
        code.blank_text(columns, cells)
    known = {}
    for cell in dict.fromkeys(cells):
        try:
            known[cell] = table.notation.measurement(cell)
        except ValueError as error:
            at = int(columns[cells.index(cell)])
            remedy = _remedy(table, line, cells, at, columns.tolist(), rows) if is_word(cell) else ""
            raise InputError(f"{table.place(line, at)}: {cell!r} {error}.{remedy}") from error
    return np.array([known[cell] for cell in cells])


def _remedy(
    table: SubjectTable, line: int, chosen: list[str], at: int, columns: list[int], rows: Collection[int]
) -> str:
    """Name every column of words at once, so that a second try succeeds."""
    numberless, worded = columns, set()
    for row, (_, cells) in enumerate(table.rows()):
        if row in rows:
            numberless = [column for column in numberless if not is_number(cells[column])]
            worded |= {column for column in numberless if is_word(cells[column])}
    if at not in numberless:
        if len(chosen) > 1 and all(map(is_word, chosen)) and table.table.unit == "line":
            return f" If the line describes the columns, give {table.table.remedy('skip_rows', line)}."
        cell = chosen[columns.index(at)]
        return f" Correct it, or give {table.table.remedy('missing', cell)} if it stands for no value."
    names = [table.columns[column] for column in numberless if column in worded]
    return (
        f" A view holds only numbers. Leave out the columns of text with "
        f"{table.table.remedy('drop_columns', names[:30])}, or name the features with `keep_columns`."
    )
