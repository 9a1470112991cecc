"""A table with a row for each subject: its IDs, and the rows and columns that the user chose."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from operator import eq
from pathlib import Path

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers import plink_tables
from coreg_dask.readers.block import Subjects
from coreg_dask.readers.cells import MISSING, Notation, as_shown, date_remark, decimal_marks, is_number, typed_column
from coreg_dask.readers.codes import MissingCode
from coreg_dask.readers.conditions import Condition, Reading
from coreg_dask.readers.layout import ID_NAMES, bare_name, is_summary
from coreg_dask.readers.paths import matching
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.tables import Table, find_column
from coreg_dask.readers.text_files import Row
from coreg_dask.readers.transposed import TransposedTable

_COLUMNS_SEARCHED = 200


class SubjectTable:
    """One pass finds the subjects and the notation. Values are read on demand.

    A control that names a column which the table lacks is meant for another table. `used` holds those that did fit.
    """

    def __init__(self, path: str | os.PathLike[str], options: TableOptions, *, require_id: bool = False) -> None:
        self.path, self.options = Path(path).expanduser(), options
        self.used: set[tuple[str, str]] = set()
        self._is_pedigree = self.path.suffix.lower() in plink_tables.PEDIGREES
        self._discrete: set[int] = set()
        if self.path.suffix.lower() in plink_tables.SUFFIXES:
            self.table, self._discrete = plink_tables.open_plink_table(self.path, options)
        else:
            self.table = (TransposedTable if options.transpose else Table)(self.path, options)
        self.columns, self.notes = list(self.table.columns), self.table.notes
        self._rename()
        self.id = self._id_column(require_id)
        bare = [bare_name(column) for column in self.columns[:3]]
        self.family = bare.index("fid") if "fid" in bare and bare.index("fid") != self.id else None
        self.codes = self._codes(is_plink=self._is_pedigree or bare[:2] == ["fid", "iid"] or bare[0] == "iid")
        self.picked = self._fitting("keep_columns")
        """The columns that `keep_columns` names."""
        self.chosen = self._chosen_columns()
        conditions = [each for each in map(Condition, options.where) if all(map(self._find, each.columns))]
        self.used.update(("where", each.text) for each in conditions)
        self.tested = {self._find(name)[0] for each in conditions for name in each.columns}
        """The columns that `where` tests."""
        self._scan(conditions)

    def rows(self) -> Iterator[Row]:
        """The subjects' rows, in the order of `subjects`."""
        lines = set(self.lines)
        return (row for row in self.table.rows() if row[0] in lines)

    def place(self, line: int, column: int) -> str:
        across = "column" if self.table.unit == "line" else "row"
        return f"{self.path}, {self.table.unit} {line}, {across} {self.columns[column]!r}"

    def has(self, name: str) -> bool:
        return bool(self._find(name))

    def cells(self, name: str) -> list[str]:
        """One column's text for every subject, and "" where it is missing."""
        at = (self._find(name) or [self.columns.index(find_column(self.columns, name, self.path))])[0]
        return ["" if self._is_missing(at, cells[at]) else as_shown(cells[at]) for _, cells in self.rows()]

    def phenotypes(self, rows: np.ndarray) -> pd.DataFrame:
        """The chosen columns, for the subjects at these positions, as float64 or text."""
        wanted = set(rows.tolist())
        found = {row: [cells[at] for at in self.chosen] for row, (_, cells) in enumerate(self.rows()) if row in wanted}
        lines, columns = [self.lines[row] for row in rows], zip(*(found[row] for row in rows), strict=True)
        typed = {
            self.columns[at]: self._phenotype(at, cells, lines) for at, cells in zip(self.chosen, columns, strict=False)
        }
        self.note_codes()
        return pd.DataFrame(typed, index=range(len(rows)))

    def note_codes(self) -> None:
        self.notes += [note for code in self.codes for note in code.note(self.path.name, self.columns)]

    def _find(self, pattern: str) -> list[int]:
        """The columns with this name or pattern, before or after `rename`."""
        return matching(self.columns, pattern) or matching(self.table.columns, pattern)

    def _fitting(self, option: str) -> set[int]:
        found = {pattern: self._find(pattern) for pattern in getattr(self.options, option)}
        self.used.update((option, pattern) for pattern, columns in found.items() if columns)
        return {at for columns in found.values() for at in columns}

    def _rename(self) -> None:
        for entry in self.options.rename:
            old, _, new = entry.rpartition("=")
            if not old or not new.strip():
                raise InputError(f"`rename` takes OLD=NEW; got {entry!r}.")
            for at in matching(self.table.columns, old):
                self.columns[at] = new.strip()
                self.used.add(("rename", entry))

    def _id_column(self, required: bool) -> int:
        if isinstance(self.table, TransposedTable):
            if self.table.names_from:
                self.used.add(("id_column", self.table.names_from))
            return 0
        if wanted := self.options.id_column:
            if found := self._find(wanted):
                self.used.add(("id_column", wanted))
                return found[0]
            if required:
                find_column(self.columns, wanted, self.path)
        known = {bare_name(column): at for at, column in reversed(list(enumerate(self.columns)))}
        likely = [known[name] for name in ID_NAMES if name in known]
        chosen = [*likely, 0][0]
        if len(likely) != 1 and self.columns[chosen] not in self.table.unnamed:
            self.notes.append(f"{self.path.name}: the IDs were taken from column {self.columns[chosen]!r}.")
        return chosen

    def _codes(self, is_plink: bool) -> list[MissingCode]:
        """A code for the whole table also marks a missing ID, but PLINK's own codes do not."""
        everywhere = np.arange(len(self.columns))
        declared: dict[str, np.ndarray] = {}
        for entry in self.options.missing:
            pattern, _, code = entry.rpartition("=")
            if (columns := np.isin(everywhere, self._find(pattern) if pattern else everywhere)).any():
                declared[code.strip()] = declared.get(code.strip(), False) | columns
                self.used.add(("missing", entry))
        codes = [MissingCode(code, columns) for code, columns in declared.items()]
        values = (everywhere != self.id) & (everywhere != self.family)
        return codes + [MissingCode(code, values, of_format=True) for code in ("-9", "NONE") if is_plink]

    def _chosen_columns(self) -> list[int]:
        kept = (self.picked | {self.family} if self.picked else set(range(len(self.columns)))) - {self.id}
        kept -= self._fitting("drop_columns")
        chosen = [at for at in range(len(self.columns)) if at in kept]
        if repeated := [name for name, count in Counter(self.columns[at] for at in chosen).items() if count > 1]:
            raise InputError(
                f"{self.path} names more than one column {repeated[0]!r}. {date_remark(repeated)}Give each its own "
                f"name, or leave them out with {self.table.remedy('drop_columns', repeated[:20])}."
            )
        if remark := date_remark(self.columns[at] for at in chosen):
            self.notes.append(f"{self.path.name}: {remark.strip()}")
        return chosen

    def _scan(self, conditions: list[Condition]) -> None:
        ids: list[str] = []
        lines, families, passed = [], [], []
        tested: dict[int, list[str]] = {at: [] for at in self.tested}
        marks: frozenset[str] = frozenset()
        for line, cells in self.table.rows():
            if reason := self._no_subject(line, cells, is_first=not ids):
                passed.append(f"{self.path.name}: {self.table.unit} {line} {reason}, and was passed over.")
                continue
            lines.append(line)
            ids.append(as_shown(cells[self.id]))
            for at, column in tested.items():
                column.append(cells[at])
            if self.family is not None:
                families.append(as_shown(cells[self.family]))
                cells = [*cells[: self.family], "", *cells[self.family + 1 :]]
            values = cells[: self.id] + cells[self.id + 1 :]
            text = "".join(values)
            if any(mark in text and mark not in marks for mark in ".,"):
                marks |= decimal_marks(values)
        self._note_passed(passed)
        if not marks and self.table.delimiter == ";":  # Where semicolons are the custom, 1.200 is often 1200.
            marks = frozenset(".,")
        self.notation = Notation(marks, self.options.decimal)
        if self.columns[self.id] in self.table.unnamed and ("id_column", self.options.id_column) not in self.used:
            self._check_row_names(ids)
        kept = self._meeting(conditions, tested, len(ids))
        self.lines = list(compress(lines, kept))
        self.subjects = Subjects(
            f"{self.path} (column {self.columns[self.id]})" if self.table.unit == "line" else str(self.path),
            list(compress(ids, kept)),
            list(compress(families, kept)) or None,
            [f"{self.table.unit} {line}" for line in self.lines],
            self.options.label or self.path.name,
            [self.columns[self.id], *self.columns],
            self._first_columns,
        )

    def _no_subject(self, line: int, cells: list[str], is_first: bool) -> str | None:
        """Why a row is no subject's. Each line of a pedigree file stands for a position in the genotypes."""
        subject = cells[self.id]
        if self._is_pedigree:
            return None
        if _folded(subject) == _folded(self.table.columns[self.id]):
            if not is_first and [*map(_folded, cells)] != [*map(_folded, self.table.columns)]:
                raise InputError(
                    f"{self.path}, line {line} starts a second table, with other columns or another order. "
                    "Put all subjects under one header."
                )
        elif is_first and sum(map(eq, cells, self.table.columns, strict=False)) > 1 and not any(map(is_number, cells)):
            return "describes the columns"  # as in the NIMH Data Archive's files, which repeat some headings there
        elif not subject or any(code.columns[self.id] and code.text == subject for code in self.codes):
            return "has no ID"
        elif not is_summary(subject):
            return "has no ID" if all(cell.lower() in MISSING for cell in cells[self.id :]) else None
        return f"is a row of {subject!r}"

    def _note_passed(self, passed: list[str]) -> None:
        if len(passed) > 3:
            passed[3:] = [f"{self.path.name}: so were {len(passed) - 3:,} more."]
        if lines := sorted(self.table.passed):
            listed = ", ".join(map(str, lines[:8])) + (f" and {len(lines) - 8:,} more" if len(lines) > 8 else "")
            passed.append(f"{self.path.name}: titles, comments or repeated headers were passed over (line {listed}).")
        self.notes += passed

    def _meeting(self, conditions: list[Condition], tested: dict[int, list[str]], count: int) -> list[bool]:
        def column(name: str) -> tuple[list[str], Reading]:
            at = self._find(name)[0]
            cells = [as_shown(cell) if at == self.id else cell for cell in tested[at]]
            return cells, lambda cell: math.nan if self._is_missing(at, cell) else self.notation.value(cell)

        kept = np.ones(count, bool)
        for condition in conditions:
            try:
                kept &= condition.holds(column)
            except ValueError as error:
                cause = error if isinstance(error, InputError) else f"A cell that {condition.text!r} tests {error}."
                raise InputError(f"{self.path}: {cause}") from error
        if conditions:
            text = " and ".join(condition.text for condition in conditions)
            if not kept.any():
                raise InputError(f"No row of {self.path} meets {text!r}.")
            self.notes.append(f"{self.path.name}: {kept.sum():,} of {count:,} rows meet {text}.")
        return kept.tolist()

    def _is_missing(self, at: int, cell: str) -> bool:
        return cell.lower() in MISSING or any(
            code.columns[at] and code.is_spelled(cell, self.notation) for code in self.codes
        )

    def _check_row_names(self, ids: list[str]) -> None:
        """R and pandas save row numbers in a column with no name. Matching by them would be matching by position."""
        if _counts_rows(ids):
            raise InputError(
                f"{self.path} has no known ID column, and its first column has no name and counts the rows. "
                "Give `id_column`, or put `id` above the subjects' IDs."
            )
        if all(map(str.isdigit, ids)):
            self.notes.append(
                f"{self.path.name}: the IDs were taken from the first column, which has no name. If it holds row "
                "numbers, give `id_column`."
            )

    def _first_columns(self) -> dict[str, Sequence[str]]:
        rows = (map(as_shown, cells[:_COLUMNS_SEARCHED]) for _, cells in self.rows())
        return dict(zip(self.columns, zip(*rows, strict=True), strict=False))

    def _phenotype(self, at: int, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        name = self.columns[at]
        for code in self.codes:
            cells = code.blank_column(at, cells, self.notation)
        if self._is_pedigree and name.upper() in ("PAT", "MAT", "SEX"):
            cells = ["" if cell == "0" else cell for cell in cells]
        if at == self.family or at in self._discrete:
            return np.array([np.nan if cell in ("", "NA") else as_shown(cell) for cell in cells], dtype=object)
        if self._is_pedigree and name.startswith("PHENO") and set(cells) - {"", "NA"} == {"0", "1", "2"}:
            self.notes.append(
                f"{self.path.name}: {name} holds 0, 1 and 2, and was read as a score. If it is PLINK's case and "
                f"control, where 0 means missing, give `missing='{name}=0'`."
            )
        return typed_column(cells, self.notation, lambda row: self.place(lines[row], at))


def _counts_rows(cells: Sequence[str]) -> bool:
    return cells[:1] in (["0"], ["1"]) and all(cell == str(row) for row, cell in enumerate(cells, int(cells[0])))


def _folded(name: str) -> str:
    """Files that were joined end to end keep their byte-order marks."""
    return name.lstrip("\ufeff#").strip('"').casefold()
