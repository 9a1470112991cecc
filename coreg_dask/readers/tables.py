"""Tables as people save them: CSV, TSV, space-separated text and spreadsheets. Every cell stays text."""

import codecs
import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice, takewhile
from pathlib import Path

import fsspec
import pandas as pd
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from coreg_dask.errors import InputError
from coreg_dask.readers.block import reading
from coreg_dask.readers.cells import is_number, unmistakable

ID_NAMES = ("iid", "participantid", "subjectid", "sampleid", "subjid", "subject", "participant", "eid", "id", "sample")
_DELIMITERS = ("\t", ";", ",", "|", " ")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SAMPLE_ROWS = 50
_NOT_DATA = ("##", "sep=", "```")
_FILLER_NAME = re.compile(r"Unnamed: \d+|\.{3}\d+")  # What pandas and readr call a column that had no name.

Row = tuple[int, list[str]]


def bare_name(name: str) -> str:
    """A column's name without letter case and separators, so that `Subject ID` is `subject_id`."""
    return re.sub(r"[\s#._-]", "", name).lower()


class Table:
    """A table whose layout is known, and whose rows are read from the file each time they are asked for.

    `keys` are names that the header is likely to hold. Without a header, columns are numbered from 0.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        header: bool = True,
        delimiter: str | None = None,
        encoding: str = "utf-8-sig",
        keys: Iterable[str] = (),
    ) -> None:
        self.path = Path(path).expanduser()
        self._encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        self._keys = {*ID_NAMES, *map(bare_name, keys)}
        self._has_header = header
        self.notes: list[str] = []
        self._sheet = self._choose_sheet() if self.path.suffix.lower() in _SPREADSHEETS else None
        self.delimiter = delimiter or (self._find_delimiter() if self._sheet is None else None)
        sample = list(islice(self._filled_rows(), _SAMPLE_ROWS))
        rows = [cells for _, cells in sample]
        start = 0
        if rows and header:
            start = self._find_header(rows) + 1
        elif rows and not delimiter:
            start = _count_titles(rows)
        if not (body := rows[start:]):
            raise InputError(f"{self.path} holds no rows of data.")
        self._header_line = sample[start - 1][0] if start else 0
        self._header = rows[start - 1] if header else [""] * max(map(_filled_width, body))
        self._name_columns(body)

    def rows(self) -> Iterator[Row]:
        """Yield each row's line number and its cells, one for each column."""
        width = len(self._names)
        for line, cells in self._filled_rows():
            is_comment = cells[0].startswith("#") and len(cells) != width
            if line <= self._header_line or cells == self._header or is_comment:
                continue
            if any(cells[width:]) or (len(cells) < width and self.delimiter == " "):
                raise InputError(
                    f"{self.path}, line {line} has {len(cells)} cells where {width} are expected. "
                    "Quote cells that hold the separator, and write NA for a missing value."
                )
            cells = cells[:width] + [""] * (width - len(cells))
            for position in self._unused:
                if cells.pop(position):
                    raise InputError(
                        f"{self.path}, line {line} has a value in column {position + 1}, which has no name."
                    )
            yield line, cells

    def comment_above(self) -> list[str]:
        """The cells of the line just above the first row, if it starts with `#`, as a BED file's header does."""
        rows = self._sheet if self._sheet is not None else self._split_rows()
        first, _ = next(self.rows())
        _, cells = max(takewhile(lambda row: row[0] < first, rows), default=(0, []))
        if not cells or not cells[0].startswith("#"):
            return []
        return cells[1:] if cells[0] == "#" else cells

    def _name_columns(self, body: list[list[str]]) -> None:
        names = ["" if _FILLER_NAME.fullmatch(name) else name for name in self._header]
        if self._has_row_names(body):
            names.insert(0, "")
            self.notes.append(
                f"{self.path.name}: the header is one name short, so the first column was taken for R's row names."
            )
        unnamed = [at for at, name in enumerate(names) if not name and self._has_header]
        self._unused = [at for at in reversed(unnamed) if not any(any(cells[at : at + 1]) for cells in body)]
        self._names = [name.lstrip("# ") if at == 0 else name for at, name in enumerate(names)]
        self.columns = [name or f"column_{at + 1}" for at, name in enumerate(self._names) if at not in self._unused]
        self.unnamed = {f"column_{at + 1}" for at in unnamed}
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise InputError(f"{self.path}, line {self._header_line} names more than one column {repeated[0]!r}.")

    def _has_row_names(self, body: list[list[str]]) -> bool:
        """R leaves out the heading of its row names. Beside an ID column, they are row numbers or the IDs again."""
        if not all(len(cells) == len(self._header) + 1 and cells[-1] for cells in body):
            return False
        return not self._holds_key(self._header[:1]) or all(
            cells[0].isdigit() or cells[0] in cells[1:] for cells in body
        )

    def _choose_sheet(self) -> list[Row]:
        """Pass over cover sheets: take the first with an ID column, or else the one that holds most."""
        sheets = _read_sheets(self.path)
        if len(sheets) < 2:
            return next(iter(sheets.values()), [])
        sizes = {name: sum(bool(cell) for _, cells in rows for cell in cells) for name, rows in sheets.items()}
        keyed = (name for name, rows in sheets.items() if self._heads_a_column([cells for _, cells in rows]))
        name = next(keyed, max(sizes, key=sizes.__getitem__))
        self.notes.append(f"{self.path.name}: of {len(sheets)} sheets, {name!r} was read.")
        return sheets[name]

    def _heads_a_column(self, rows: list[list[str]]) -> bool:
        """A sheet that explains the columns names the ID too, but below a heading of its own."""
        first = next((cells for cells in rows if 2 * sum(map(bool, cells)) > len(cells)), [])
        return self._holds_key(first)

    def _lines(self) -> Iterator[str]:
        file = fsspec.core.OpenFile(
            fsspec.filesystem("file"), str(self.path), "rt", "infer", encoding=self._encoding, newline=""
        )
        with reading(self.path), file as lines:
            try:
                yield from lines
            except UnicodeError as error:
                raise InputError(
                    f"{self.path} is not {self._encoding.removesuffix('-sig').upper()} text. Save it as UTF-8, or "
                    "state its encoding, such as `encoding='cp1252'` or `encoding='utf-16'`."
                ) from error

    def _filled_rows(self) -> Iterator[Row]:
        rows = self._sheet if self._sheet is not None else self._split_rows()
        comment = _NOT_DATA if self._has_header else (*_NOT_DATA, "#")
        return ((line, cells) for line, cells in rows if any(cells) and not cells[0].startswith(comment))

    def _split_rows(self) -> Iterator[Row]:
        rows = _split(self._lines(), self.delimiter or "\t", strict=True)
        line = 1
        try:
            for last, cells in rows:
                yield line, cells
                line = last + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line} cannot be split into cells; check its quotes: {error}."
            ) from error

    def _find_delimiter(self) -> str | None:
        """Take the delimiter that shows an ID column, and then the one that gives most rows the same width."""
        wanted = (line for line in self._lines() if line.strip() and not line.startswith(_NOT_DATA))
        lines = list(islice(wanted, _SAMPLE_ROWS))
        scores = {}
        for delimiter in _DELIMITERS:
            try:
                rows = [cells for _, cells in _split(lines, delimiter, strict=False) if len(cells) > 1]
            except csv.Error:  # A wide row is one overlong cell under the wrong delimiter.
                continue
            if rows and 3 * len(rows) > len(lines):
                width, count = Counter(map(len, rows)).most_common(1)[0]
                keyed = any(len(cells) == width and self._holds_key(cells) for cells in rows)
                scores[delimiter] = (keyed and self._has_header, count)
        return max(scores, key=scores.__getitem__, default=None)

    def _holds_key(self, cells: Sequence[str]) -> bool:
        return any(bare_name(cell) in self._keys for cell in cells[:_SAMPLE_ROWS])

    def _find_header(self, rows: list[list[str]]) -> int:
        """Pass over titles: rows that fill half the columns or fewer, or that lie above a fuller row of words."""
        filled = [sum(map(bool, cells)) + (not cells[0]) for cells in rows]
        usual = sorted(filled)[len(filled) // 2]
        wide = [at for at, count in enumerate(filled) if 2 * count > usual and not _is_remark(rows[at], rows[-1])]
        first = wide[0] if wide else 0
        for at in wide[1:]:
            if any(map(is_number, rows[at])) or (self._holds_key(rows[first]) and filled[first] >= usual):
                break
            named_by_key = self._holds_key(rows[at]) and not any(map(self._holds_key, rows[at + 1 :]))
            if named_by_key or (filled[at] > filled[first] and any(map(is_number, rows[-1]))):
                first = at
        cells = rows[first]
        numbers = list(filter(is_number, cells))
        like_data = 2 * len(numbers) >= len(cells) or not all(map(str.isdigit, numbers))
        if cells[0] and like_data and not self._holds_key(cells):
            raise InputError(
                f"{self.path} seems to have no header: it starts with {', '.join(cells[:4])}. "
                "Add a first line that names the columns, with `id`, or `FID IID`, above the subjects' IDs."
            )
        return first


def _filled_width(cells: list[str]) -> int:
    return max(at for at, cell in enumerate(cells, 1) if cell)


def _count_titles(rows: list[list[str]]) -> int:
    """Above a table with no header, a title is words in at most half of the columns."""
    usual = sorted(map(_filled_width, rows))[len(rows) // 2]
    return next(at for at, cells in enumerate(rows) if 2 * _filled_width(cells) > usual or any(map(is_number, cells)))


def _is_remark(cells: list[str], last: list[str]) -> bool:
    return cells[0].startswith("#") and len(cells) != len(last)


def _split(lines: Iterable[str], delimiter: str, *, strict: bool) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, list(map(str.strip, cells))) for cells in reader)


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    """The visible sheets that hold anything."""
    sheets = {}
    with reading(path), CalamineWorkbook.from_path(path) as book:
        for about in book.sheets_metadata:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            if about.visible == SheetVisibleEnum.Visible and sheet.start is not None:
                rows = ([*map(_cell_text, row)] for row in sheet.to_python())
                sheets[about.name] = list(enumerate(rows, sheet.start[0] + 1))
    return sheets


def _cell_text(value: object) -> str:
    return unmistakable(value) if isinstance(value, float) else str(value).strip()


def read_table(
    path: str | os.PathLike[str],
    *,
    header: bool = True,
    delimiter: str | None = None,
    encoding: str = "utf-8-sig",
    keys: Iterable[str] = (),
) -> pd.DataFrame:
    """Return a table's cells as stripped text ("" where empty), indexed by their line in the file. See `Table`."""
    table = Table(path, header=header, delimiter=delimiter, encoding=encoding, keys=keys)
    rows = dict(table.rows())
    columns = table.columns if header else None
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
