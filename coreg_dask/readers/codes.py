"""Codes that stand for a missing value in some columns of a table, and how many cells each took."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from coreg_dask.readers.cells import Notation, as_shown, is_number


@dataclass
class MissingCode:
    """`columns` flags the table's columns that it holds for. A code of the format itself is only noted if it occurs."""

    text: str
    columns: np.ndarray
    of_format: bool = False
    number: float | None = field(init=False)
    taken: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.number = None
        if is_number(self.text):
            with suppress(ValueError):
                self.number = float(self.text)
        self.taken = np.zeros(len(self.columns), np.int64)

    def is_spelled(self, cell: str, notation: Notation) -> bool:
        """-9 is also -9.0 and -9,00."""
        if as_shown(cell) == self.text:
            return True
        with suppress(ValueError):
            return self.number is not None and notation.value(cell) == self.number
        return False

    def blank_column(self, at: int, cells: Sequence[str], notation: Notation) -> Sequence[str]:
        if not self.columns[at] or not (spelled := {cell for cell in set(cells) if self.is_spelled(cell, notation)}):
            return cells
        self.taken[at] += sum(cell in spelled for cell in cells)
        return ["" if cell in spelled else cell for cell in cells]

    def blank_text(self, columns: np.ndarray, cells: list[str]) -> None:
        """Empty, in place, those cells of a row that are spelled as the code is. They are of these columns."""
        if self.text in cells:
            for at, column in enumerate(columns):
                if cells[at] == self.text and self.columns[column]:
                    cells[at] = ""
                    self.taken[column] += 1

    def blank_numbers(self, columns: np.ndarray, values: np.ndarray) -> None:
        if self.number is not None and (found := values == self.number).any():
            found &= self.columns[columns]
            values[found] = np.nan
            self.taken[columns[found]] += 1

    def note(self, file: str, names: Sequence[str]) -> list[str]:
        used = np.flatnonzero(self.taken)
        if self.of_format and not len(used):
            return []
        counts = [f"{self.taken[at]:,} in {names[at]}" for at in used[:5]] or ["it took no cell"]
        rest = f", and {self.taken[used[5:]].sum():,} in {len(used) - 5:,} more columns" if len(used) > 5 else ""
        total = f"{self.taken.sum():,} cells, " if len(used) > 1 else ""
        origin = "as in PLINK" if self.of_format else "as declared"
        return [f"{file}: {self.text} means missing, {origin}: {total}{', '.join(counts)}{rest}."]
