"""The tables whose layout PLINK and the Oxford formats fix: .fam, .psam, .sample and .eigenvec."""

from dataclasses import replace
from pathlib import Path

from coreg_dask.errors import InputError
from coreg_dask.readers.layout import bare_name
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.tables import Table
from coreg_dask.readers.text_files import text_lines

PEDIGREES = (".fam", ".psam", ".sample")
SUFFIXES = (*PEDIGREES, ".eigenvec")
_FAM_COLUMNS = ("FID", "IID", "PAT", "MAT", "SEX")
_TYPES = frozenset("0DBCP")


def open_plink_table(path: Path, options: TableOptions) -> tuple[Table, set[int]]:
    """Return the table, and the columns that it declares to be categories."""
    options = replace(options, separator=" ", header_row=None)
    line, first = _first_line(path, options)
    if path.suffix.lower() == ".sample":
        return _oxford(path, replace(options, header_row=str(line)))
    if first in ("fid", "iid"):
        return Table(path, replace(options, header_row=str(line))), set()
    table = Table(path, options, header=False, comments=("#",))
    if (width := len(table.columns)) < 2:
        raise InputError(f"{path} has one column, and without a header it starts with two: FID and IID.")
    known, further = (_FAM_COLUMNS[:2], "PC") if path.suffix.lower() == ".eigenvec" else (_FAM_COLUMNS, "PHENO")
    table.columns = [*known, *(f"{further}{number}" for number in range(1, width))][:width]
    return table, set()


def _first_line(path: Path, options: TableOptions) -> tuple[int, str]:
    """The number and first word of the header, or else of the first subject's line."""
    for number, line in enumerate(text_lines(path, options.encoding or "utf-8"), 1):
        word = bare_name("".join(line.split()[:1]))
        if word in ("fid", "iid") or (word and not line.startswith("#")):
            return number, word
    raise InputError(f"{path} holds no rows of data.")


def _oxford(path: Path, options: TableOptions) -> tuple[Table, set[int]]:
    """Below its header, a .sample file gives each column's type. D is discrete."""
    line, types = next(Table(path, options).rows())
    if not _TYPES.issuperset(map(str.upper, types)):
        raise InputError(f"{path}, line {line} is not the line of column types, such as 0 0 0 D P, of a .sample file.")
    table = Table(path, replace(options, skip_rows=[*options.skip_rows, str(line)]))
    if [name.upper() for name in table.columns[:2]] == ["ID_1", "ID_2"]:
        table.columns[:2] = _FAM_COLUMNS[:2]
    return table, {at for at, kind in enumerate(types) if kind.upper() == "D"}
