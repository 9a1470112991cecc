"""Tables with a row for each subject: phenotypes, PLINK's pedigree files, and numeric tables as views."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream, Subjects
from coreg_dask.readers.cells import MISSING, Notation, decimal_marks, is_number, typed_column
from coreg_dask.readers.tables import ID_NAMES, Row, Table, bare_name, find_column

_FAM_COLUMNS = ("FID", "IID", "PAT", "MAT", "SEX")
_PEDIGREES = (".fam", ".psam", ".sample")
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "median"})
_PLINK_MISSING = -9
_PLINK_MISSING_CELL = re.compile(r"[-\N{MINUS SIGN}]9([.,]0*)?([eE]\+?0+)?")


@dataclass(frozen=True)
class TableOptions:
    """What the user said about the tables. `missing` holds further codes for a missing value."""

    id_column: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        for code in self.missing:
            if len(parts := re.split(r"[,;\s]+", code)) > 1 and all(map(is_number, parts)):
                raise InputError(
                    f"`missing` takes one code, with a point for any decimal mark; got {code!r}. "
                    f"For several, write `missing={parts[:2]!r}`."
                )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"{self.encoding!r} is not a known encoding. Try cp1252 or utf-16.") from error


class SubjectTable:
    """A table and its ID column. One pass finds the subjects and the notation; values are read on demand."""

    def __init__(self, path: str | os.PathLike[str], options: TableOptions, *, require_id: bool = False) -> None:
        self.path = Path(path).expanduser()
        self._is_pedigree = self.path.suffix.lower() in _PEDIGREES
        self._table = _open(self.path, options)
        self.columns, self.notes = self._table.columns, self._table.notes
        self._id = self.columns.index(self._id_column(options.id_column, require_id))
        bare = [bare_name(column) for column in self.columns[:3]]
        self._family = bare.index("fid") if "fid" in bare and bare.index("fid") != self._id else None
        self._is_plink = self._is_pedigree or bare[:2] == ["fid", "iid"] or bare[0] == "iid"
        self.subjects, marks = self._scan()
        if self.columns[self._id] in self._table.unnamed and self.columns[self._id] != options.id_column:
            self._check_row_names()
        if not marks and self._table.delimiter == ";":  # Where semicolons are the custom, 1.200 is often 1200.
            marks = frozenset(".,")
        self._notation = Notation(marks, options.decimal, tuple(options.missing))

    def _id_column(self, wanted: str | None, required: bool) -> str:
        if wanted and (required or wanted.casefold() in map(str.casefold, self.columns)):
            return find_column(self.columns, wanted, self.path)
        known = {bare_name(column): column for column in reversed(self.columns)}
        likely = [known[name] for name in ID_NAMES if name in known]
        chosen = [*likely, self.columns[0]][0]
        if len(likely) != 1 and chosen not in self._table.unnamed:
            self.notes.append(f"{self.path.name}: the IDs were taken from column {chosen!r}.")
        return chosen

    def _check_row_names(self) -> None:
        """R and pandas save row numbers in a column with no name. Matching by them would be matching by position."""
        ids = list(self.subjects.ids)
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

    def _scan(self) -> tuple[Subjects, frozenset[str]]:
        ids: list[str] = []
        families, places, passed = [], [], []
        marks: frozenset[str] = frozenset()
        for line, cells in self._body():
            if ids and self._is_heading(cells) and [*map(_folded, cells)] != [*map(_folded, self.columns)]:
                raise InputError(
                    f"{self.path}, line {line} starts a second table, with other columns or another order. "
                    "Put all subjects under one header."
                )
            if not self._is_subject(cells):
                what = "has no ID" if cells[self._id].lower() in MISSING else f"is a row of {cells[self._id]!r}"
                passed.append(f"{self.path.name}: line {line} {what}, and was passed over.")
                continue
            ids.append(cells.pop(self._id))
            families.append("" if self._family is None else cells.pop(self._family - (self._family > self._id)))
            places.append(f"line {line}")
            text = "".join(cells)
            if any(mark in text and mark not in marks for mark in ".,"):
                marks |= decimal_marks(cells)
        if len(passed) > 3:
            passed[3:] = [f"{self.path.name}: so were {len(passed) - 3:,} more lines."]
        self.notes += passed
        origin = f"{self.path} (column {self.columns[self._id]})"
        return Subjects(origin, ids, None if self._family is None else families, places), marks

    def _body(self) -> Iterator[Row]:
        """Below its header, a .sample file has a line of column types."""
        return islice(self._table.rows(), self.path.suffix.lower() == ".sample", None)

    def _is_subject(self, cells: list[str]) -> bool:
        """Every line of a pedigree file stands for a position in the genotypes, whatever its ID."""
        subject = cells[self._id].lower()
        is_blank = not subject or all(cell.lower() in MISSING for cell in cells[self._id :])
        return self._is_pedigree or not (is_blank or subject.rstrip(":") in _SUMMARIES or self._is_heading(cells))

    def _is_heading(self, cells: list[str]) -> bool:
        return _folded(cells[self._id]) == _folded(self.columns[self._id])

    def _rows(self) -> Iterator[Row]:
        return (row for row in self._body() if self._is_subject(row[1]))

    def _place(self, line: int, column: int) -> str:
        return f"{self.path}, line {line}, column {self.columns[column]!r}"

    def cells(self, name: str) -> list[str]:
        """One column's text, for every subject."""
        at = self.columns.index(find_column(self.columns, name, self.path))
        return [cells[at] for _, cells in self._rows()]

    def phenotypes(self, rows: np.ndarray) -> pd.DataFrame:
        """Every column but the IDs, for the subjects at these positions, as float64 or text."""
        everyone = list(self._rows())
        lines, cells = zip(*(everyone[row] for row in rows), strict=True)
        columns = {}
        for at, column in enumerate(zip(*cells, strict=True)):
            if at != self._id:
                columns[self.columns[at]] = self._phenotype(at, column, lines)
        return pd.DataFrame(columns, index=range(len(rows)))

    def _phenotype(self, at: int, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        name = self.columns[at]
        if at == self._family:
            return np.array([np.nan if cell in ("", "NA") else cell for cell in cells], dtype=object)
        if self._is_plink:
            codes = [bool(_PLINK_MISSING_CELL.fullmatch(cell)) for cell in cells]
            self._note_plink_missing(name, sum(codes))
            cells = ["" if is_code else cell for cell, is_code in zip(cells, codes, strict=True)]
        if self._is_pedigree and name in ("PAT", "MAT", "SEX"):
            cells = ["" if cell == "0" else cell for cell in cells]
        if self._is_pedigree and name.startswith("PHENO") and set(cells) - {"", "NA"} == {"0", "1", "2"}:
            self.notes.append(
                f"{self.path.name}: {name} holds 0, 1 and 2, and was read as a score. If it is PLINK's case and "
                "control, where 0 means missing, write -9 in its place."
            )
        return typed_column(cells, self._notation, lambda row: self._place(lines[row], at))

    def _note_plink_missing(self, where: str, count: int) -> None:
        if count:
            self.notes.append(f"{self.path.name}: -9 means missing, as in PLINK: {count:,} in {where}.")

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        """Read the table as a view, without a first column of row numbers, such as R and pandas write."""
        skipped, first = {self._id, self._family}, self.columns[0]
        if 0 not in skipped and (first in self._table.unnamed or _counts_rows(row[0] for _, row in self._rows())):
            skipped.add(0)
            self.notes.append(f"{self.path.name}: the first column was taken for row numbers, and is no feature.")
        columns = [at for at in range(len(self.columns)) if at not in skipped]
        if not columns:
            raise InputError(f"{self.path} has no column besides the IDs.")
        features = pd.DataFrame({"feature": [self.columns[at] for at in columns]})
        blocks = self.numeric_blocks(features, columns, rows)
        return Stream(blocks, len(columns), itemsize=8, kind="table", notes=self.notes)

    def numeric_blocks(self, features: pd.DataFrame, columns: list[int], rows: np.ndarray) -> Iterator[Block]:
        """Yield these columns as float64, a subject at a time in the file's order."""
        targets = {row: target for target, row in enumerate(rows.tolist())}
        codes = 0
        for row, (line, cells) in enumerate(self._rows()):
            if row in targets:
                values = self._numbers(line, cells, columns)
                if self._is_plink:
                    codes += int(np.count_nonzero(values == _PLINK_MISSING))
                    values[values == _PLINK_MISSING] = np.nan
                yield Block(features, values[:, np.newaxis], targets[row])
        self._note_plink_missing("all columns", codes)

    def _numbers(self, line: int, cells: list[str], columns: list[int]) -> np.ndarray:
        chosen = [cells[at] for at in columns]
        if (values := self._notation.plain_numbers(chosen)) is not None:
            return values
        known = {}
        for cell in dict.fromkeys(chosen):
            try:
                known[cell] = self._notation.measurement(cell)
            except ValueError as error:
                raise InputError(f"{self._place(line, columns[chosen.index(cell)])}: {cell!r} {error}.") from error
        return np.array([known[cell] for cell in chosen])


def _counts_rows(cells: Iterable[str]) -> bool:
    rest = iter(cells)
    first = next(rest, "")
    return first in ("0", "1") and all(cell == str(row) for row, cell in enumerate(rest, int(first) + 1))


def _folded(name: str) -> str:
    """Files that were joined end to end keep their byte-order marks."""
    return name.lstrip("\ufeff#").strip('"').casefold()


def _open(path: Path, options: TableOptions) -> Table:
    encoding = options.encoding or "utf-8-sig"
    if path.suffix.lower() not in _PEDIGREES:
        return Table(path, encoding=encoding, keys=[options.id_column] if options.id_column else [])
    if path.suffix.lower() != ".fam":
        table = Table(path, delimiter=" ", encoding=encoding)
        if table.columns[:2] == ["ID_1", "ID_2"]:
            table.columns[:2] = _FAM_COLUMNS[:2]
        return table
    table = Table(path, header=False, delimiter=" ", encoding=encoding)
    width = len(table.columns)
    if width < 2:
        raise InputError(f"{path} has one column, and a .fam file starts with two: FID and IID.")
    table.columns = [*_FAM_COLUMNS, *(f"PHENO{number}" for number in range(1, width))][:width]
    return table
