"""A table with a column for each subject, as expression matrices have."""

import os
from collections.abc import Iterator
from itertools import islice

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import as_shown, is_number, is_word
from coreg_dask.readers.layout import is_summary
from coreg_dask.readers.paths import matching
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.tables import Table
from coreg_dask.readers.text_files import Row

_GLUE = "\x1f"  # Cells that are joined take little more memory than the file.
_ROWS_AT_ONCE = 1000


class TransposedTable(Table):
    """The table turned, and held in memory. Here `id_column` is the column that names the file's rows."""

    unit = "column"

    def __init__(self, path: str | os.PathLike[str], options: TableOptions) -> None:
        super().__init__(path, options)
        named = matching(self.columns, options.id_column) if options.id_column else []
        key, self.names_from = (named[0], options.id_column) if named else (self._column_of_names(), None)
        pieces: list[list[str]] = [[name] for name in self.columns]
        rows, names = self._measured_rows(key), ["id"]
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            names += [as_shown(cells[key]) or f"line_{line}" for line, cells in batch]
            for piece, column in zip(pieces, zip(*(cells for _, cells in batch), strict=True), strict=True):
                piece.append(_GLUE.join(column))
        self._turned = {at + 1: piece for at, piece in enumerate(pieces) if at != key}
        series = pd.Series(names)
        count = series.groupby(series).cumcount()  # Gene symbols repeat in many matrices.
        self.columns, self.unnamed = series.where(count == 0, series + "#" + (count + 1).astype(str)).tolist(), set()
        if repeats := int((count > 0).sum()):
            self.notes.append(f"{self.path.name}: a name that repeats got #2, #3 and so on, in {repeats:,} rows.")

    def rows(self) -> Iterator[Row]:
        return ((at, _GLUE.join(piece).split(_GLUE)) for at, piece in self._turned.items())

    def _column_of_names(self) -> int:
        """The first, unless it holds measurements."""
        _, cells = next(super().rows())
        if not is_number(cells[0]) or cells[0].isdecimal():
            return 0
        if words := [at for at, cell in enumerate(cells) if is_word(cell)]:
            return words[0]
        raise InputError(f"{self.path} has no column that names its rows. Add one, or name it with `id_column`.")

    def _measured_rows(self, key: int) -> Iterator[Row]:
        for line, cells in super().rows():
            if is_summary(cells[key]):
                self.notes.append(f"{self.path.name}: line {line} is a row of {cells[key]!r}, and was passed over.")
            else:
                yield line, cells
