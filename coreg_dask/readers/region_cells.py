"""What the text files of regions share: a header that may be absent, and whole numbers as spreadsheets save them."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import Notation
from coreg_dask.readers.layout import bare_name
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.tables import Table, as_frame

_COMMENTS = "#", "track ", "browser "
_UCSC_TABLE = re.compile(r"^#?[a-zA-Z]+\d+\.\w+\.")  # as in hg19.knownGene.txStart
_NOTATIONS = Notation(stated="."), Notation(stated=",")


def open_cells(path: Path, delimiter: str | None = None) -> tuple[Table, pd.DataFrame]:
    """The table, and every row as text, the header too if there is one, without empty columns."""
    try:
        table = Table(path, TableOptions(separator=delimiter), header=False, comments=_COMMENTS)
        cells = as_frame(table, named=False)
    except InputError as error:
        if isinstance(error.__cause__, UnicodeError):  # whose usual remedy is an option that only `ingest` has
            is_calls = path.suffix.lower() == ".bed"
            remedy = "PLINK's .bed holds genotypes, not ranges." if is_calls else "Save it as UTF-8."
            raise InputError(f"{path} is not UTF-8 text. {remedy}") from error
        raise
    return table, cells.loc[:, (cells != "").any()]


def read_cells(path: Path, delimiter: str | None = None) -> pd.DataFrame:
    return open_cells(path, delimiter)[1]


def headed(cells: pd.DataFrame, names: Sequence[str]) -> int | None:
    """The column whose first cell is one of these names, the earlier names preferred."""
    headings = reversed(list(cells.iloc[0].items()))
    columns = {bare_name(_UCSC_TABLE.sub("", cell)): column for column, cell in headings}
    return next((columns[name] for name in names if name in columns), None)


def whole_number(cell: str) -> int | None:
    """Read 12, 12.0 or 58,858,171. A whole number is wanted, so the mark in 1,234 or 1.234 separates thousands."""
    if cell.isascii() and cell.isdigit():
        return int(cell)
    try:
        readings = {value for each in _NOTATIONS if (value := each.value(cell)) is not None and value.is_integer()}
    except ValueError:
        return None
    return int(max(readings, key=abs)) if readings else None


def plain(cell: str) -> str:
    """A name with single, ordinary spaces; a whole number that a spreadsheet gave decimals, such as 12.0, is 12."""
    cell = " ".join(cell.split())
    head, mark, tail = cell.replace(",", ".").partition(".")
    return head if mark and head.isdigit() and set(tail) == {"0"} else cell
