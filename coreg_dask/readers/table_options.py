"""What the user says about one table."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import is_number

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class TableOptions:
    """The controls of `ingest` that bear on one table, as text. `label` is how a control can name that table."""

    label: str | None = None
    id_column: str | None = None
    where: Sequence[str] = ()
    keep_columns: Sequence[str] = ()
    drop_columns: Sequence[str] = ()
    rename: Sequence[str] = ()
    missing: Sequence[str] = ()
    transpose: bool = False
    separator: str | None = None
    sheet: str | None = None
    header_row: str | None = None
    skip_rows: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if len(self.delimiter or ",") != 1:
            raise InputError(f"`separator` is one character, 'tab' or 'space'; got {self.separator!r}.")
        if not (self.header_row or "0").isdecimal():
            raise InputError(f"`header_row` is a line's number, from 1, or 0 for no header; got {self.header_row!r}.")
        for entry in self.missing:
            column, sign, code = entry.rpartition("=")
            if len(parts := re.split(r"[,;\s]+", code)) > 1 and all(map(is_number, parts)):
                raise InputError(
                    f"`missing` takes one code, with a point for any decimal mark; got {code!r}. "
                    f"For several, write `missing={[column + sign + part for part in parts[:2]]!r}`."
                )
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"{self.encoding!r} is not a known encoding. Try cp1252 or utf-16.") from error

    @property
    def delimiter(self) -> str | None:
        return self.separator and _SEPARATORS.get(self.separator.lower(), self.separator)

    def skipped_lines(self) -> set[int]:
        lines: set[int] = set()
        for span in ",".join(self.skip_rows).split(",") if self.skip_rows else ():
            ends = re.fullmatch(r"\s*([1-9]\d{0,6})(?:-(\d{1,7}))?\s*", span)
            if not ends or int(ends[1]) > int(ends[2] or ends[1]):
                raise InputError(f"`skip_rows` takes lines' numbers, from 1, such as 2 or 1-4; got {span!r}.")
            lines.update(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
        return lines
