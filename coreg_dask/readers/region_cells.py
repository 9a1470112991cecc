"""What the text files of regions share: a header that may be absent, and whole numbers as spreadsheets save them."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import Notation
from coreg_dask.readers.tables import bare_name, read_table

_NOTATIONS = Notation(stated="."), Notation(stated=",")


def read_cells(path: Path, delimiter: str | None = None) -> pd.DataFrame:
    """Every row as text, the header too if there is one, without empty columns."""
    try:
        cells = read_table(path, header=False, delimiter=delimiter)
    except InputError as error:
        if isinstance(error.__cause__, UnicodeError):  # whose usual remedy is an option that only `ingest` has
            remedy = "PLINK's .bed holds genotypes, not ranges." if path.suffix == ".bed" else "Save it as UTF-8."
            raise InputError(f"{path} is not UTF-8 text. {remedy}") from error
        raise
    return cells.loc[:, (cells != "").any()]


def headed(cells: pd.DataFrame, names: Sequence[str]) -> int | None:
    """The column whose first cell is one of these names, the earlier names preferred."""
    columns = {bare_name(cell): column for column, cell in reversed(list(cells.iloc[0].items()))}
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
