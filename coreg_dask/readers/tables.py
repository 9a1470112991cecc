"""Tables as people save them: CSV, TSV, space-separated text and spreadsheets. Every cell stays text."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers import layout
from coreg_dask.readers.cells import MISSING, as_shown, is_number
from coreg_dask.readers.layout import bare_name
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.text_files import Row, read_sheets, split, text_lines

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_DATA = ("##", "sep=", "```")
_FILLER_NAME = re.compile(r"Unnamed: \d+|\.{3}\d+")  # What pandas and readr call a column that had no name.
_NO_OPTIONS = TableOptions()


class Table:
    """A table whose layout is known, and whose rows are read from the file each time they are asked for.

    Titles, and lines that start with one of `comments`, are passed over. Without a `header`, the columns are
    `column_1`, `column_2` and so on.
    """

    unit = "line"

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: TableOptions = _NO_OPTIONS,
        *,
        header: bool = True,
        comments: tuple[str, ...] = (),
    ) -> None:
        self.path, self._options = Path(path).expanduser(), options
        self.notes: list[str] = []
        self.passed: set[int] = set()
        """The lines that were taken for titles, comments or the header again, of those read so far."""
        self.comment: list[str] = []
        """The last line above the table that starts with one of `comments`."""
        self._comments, self._skipped = (*_NOT_DATA, *comments), options.skipped_lines()
        self._keys = {*layout.ID_NAMES, bare_name(options.id_column or "id")} if header else set()
        self._sheet = self._read_sheet() if self.path.suffix.lower() in _SPREADSHEETS else None
        self.delimiter = options.delimiter or (self._find_delimiter() if self._sheet is None else None)
        self._first_line = stated = int(options.header_row or 0)
        sample = list(islice(self._filled_rows(), layout.SAMPLE_ROWS))
        rows, self._has_header = [cells for _, cells in sample], header and options.header_row != "0"
        start = 0
        if rows and options.header_row is None:
            start = self._find_header(sample) if header else 0 if options.separator else layout.count_titles(rows)
        if not (body := rows[start + self._has_header :]) or (stated and sample[0][0] != stated):
            problem = f"has nothing on line {stated}, or below it" if stated else "holds no rows of data"
            raise InputError(f"{self.path} {problem}.")
        self.passed.update(line for line, _ in sample[:start])
        self._first_line = sample[start + self._has_header][0]
        self._header = rows[start] if self._has_header else [""] * max(map(layout.filled_width, body))
        self._name_columns(body)

    def rows(self) -> Iterator[Row]:
        """Yield each row's line number and its cells, one for each column."""
        for line, cells in self._filled_rows():
            if cells == self._header or (cells[0].startswith("#") and len(cells) != self._width):
                self.passed.add(line)
            else:
                yield line, cells if len(cells) == self._width and not self._unused else self._fitted(line, cells)

    def remedy(self, option: str, value: object) -> str:
        """A control for this table, as a message names it."""
        label = self._options.label or self.path.name
        scoped = [f"{label}:{each}" for each in value] if isinstance(value, list) else f"{label}:{value}"
        return f"`{option}={scoped!r}`"

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        """Only empty columns with no name may be absent from a row, or be added to it."""
        if any(cells[self._width :]) or not set(range(len(cells), self._width)) <= set(self._unused):
            controls = f" To pass over the line, give {self.remedy('skip_rows', line)}." if self._options.label else ""
            raise InputError(
                f"{self.path}, line {line} has {len(cells)} cells where {self._width} are expected. If the file was "
                f"not cut off, quote cells that hold the separator, and write NA for a missing value.{controls}"
            )
        for at in self._unused:
            if any(cells[at : at + 1]):
                raise InputError(f"{self.path}, line {line} has a value in column {at + 1}, which has no name.")
        return [cell for at, cell in enumerate(cells[: self._width]) if at not in self._unused]

    def _name_columns(self, body: list[list[str]]) -> None:
        names = ["" if _FILLER_NAME.fullmatch(name) else as_shown(name) for name in self._header]
        if self._has_row_names(body):
            names.insert(0, "")
            self.notes.append(
                f"{self.path.name}: the header is one name short, so the first column was taken for R's row names."
            )
        names[0] = names[0].lstrip("# ")
        unnamed = [at for at, name in enumerate(names) if not name and self._has_header]
        self._width, self._unused = len(names), {at for at in unnamed if not any(any(row[at : at + 1]) for row in body)}
        self.columns = [name or f"column_{at + 1}" for at, name in enumerate(names) if at not in self._unused]
        self.unnamed = {f"column_{at + 1}" for at in unnamed}

    def _has_row_names(self, body: list[list[str]]) -> bool:
        """R leaves out the heading of its row names. Beside an ID column, they are row numbers or the IDs again."""
        if not all(len(cells) == len(self._header) + 1 and cells[-1] for cells in body):
            return False
        return not layout.names_ids(self._header[:1], self._keys) or all(
            cells[0].isdigit() or cells[0] in cells[1:] for cells in body
        )

    def _read_sheet(self) -> list[Row]:
        sheets, name = read_sheets(self.path), self._options.sheet
        if name and name not in sheets:
            raise InputError(f"{self.path} has no sheet {name!r}. Its sheets are {', '.join(sheets)}.")
        if not name and len(sheets) > 1:
            name = layout.find_sheet(sheets, self._keys)
            self.notes.append(f"{self.path.name}: of {len(sheets)} sheets, {name!r} was read. `sheet` takes another.")
        return sheets[name] if name else next(iter(sheets.values()), [])

    def _lines(self) -> Iterator[str]:
        """Lines that the user skips are emptied before they are split, since they may hold stray quotes."""
        lines, first = text_lines(self.path, self._options.encoding or "utf-8"), int(self._options.header_row or 0)
        return ("" if at < first or at in self._skipped else line for at, line in enumerate(lines, 1))

    def _filled_rows(self) -> Iterator[Row]:
        rows = self._sheet if self._sheet is not None else split(self._lines(), self.delimiter or "\t", strict=True)
        is_above = True
        try:
            for line, cells in rows:
                if line < self._first_line or line in self._skipped or not any(cells):
                    continue
                if cells[0].startswith(self._comments) and cells[0].lower() not in MISSING:
                    self.passed.add(line)
                    self.comment = cells if is_above and cells[0].startswith("#") else self.comment
                else:
                    is_above = False
                    yield line, cells
        except csv.Error as error:
            raise InputError(f"{self.path}, {error}.") from error

    def _find_delimiter(self) -> str | None:
        lines = (line for line in self._lines() if line.strip() and not line.startswith(self._comments))
        return layout.find_delimiter(list(islice(lines, layout.SAMPLE_ROWS)), self._keys)

    def _find_header(self, sample: list[Row]) -> int:
        _, cells = sample[at := layout.find_header([cells for _, cells in sample], self._keys)]
        numbers = list(filter(is_number, cells))
        like_data = 2 * len(numbers) >= len(cells) or is_number(cells[0]) or not all(map(str.isdigit, numbers))
        if cells[0] and like_data and not layout.names_ids(cells, self._keys) and not self._options.transpose:
            raise InputError(
                f"{self.path} seems to have no header: it starts with {', '.join(cells[:4])}. If so, give "
                f"{self.remedy('header_row', 0)}, and name the IDs' column, as in "
                f"{self.remedy('id_column', 'column_2')}. "
                f"If it has one, give {self.remedy('header_row', sample[at][0])}, or if the subjects are in columns, "
                f"`transpose={self._options.label or self.path.name!r}`."
            )
        return at


def read_table(
    path: str | os.PathLike[str], *, header: bool = True, delimiter: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """Return a table's cells as stripped text ("" where empty), indexed by their line in the file. See `Table`."""
    options = TableOptions(separator=delimiter, encoding=encoding)
    return as_frame(Table(path, options, header=header, comments=() if header else ("#",)), named=header)


def as_frame(table: Table, *, named: bool) -> pd.DataFrame:
    rows = {line: [*map(as_shown, cells)] for line, cells in table.rows()}
    columns = pd.Index(table.columns) if named else None
    if columns is not None and columns.has_duplicates:
        raise InputError(f"{table.path} names more than one column {columns[columns.duplicated()][0]!r}.")
    return pd.DataFrame(list(rows.values()), index=pd.Index(list(rows), name="line"), columns=columns, dtype=str)


def find_column(frame_or_names: pd.DataFrame | Iterable[str], name: str, where: object = None) -> str:
    """Return the column with this name, or the only one that differs in letter case. `where` names the table."""
    names = [str(column) for column in frame_or_names]
    if name in names:
        return name
    folded = name.strip().casefold()
    alike = [column for column in names if column.casefold() == folded]
    if len(alike) == 1:
        return alike[0]
    by_fold = {column.casefold(): column for column in names}
    near = alike or [by_fold[match] for match in get_close_matches(folded, by_fold, n=4)]
    listed = ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")
    hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"The columns are: {listed or 'none'}."
    raise InputError(f"There is no column {name!r}{f' in {where}' if where else ''}. {hint}")
