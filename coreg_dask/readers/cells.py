"""From the text of a cell to a number, a label or a missing value."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError

MISSING = frozenset(
    {"", ".", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "<na>", "\\n"}
    | {"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#num!", "#ref!"}
)
# Among numbers these mean "no value". Among words they may be levels: a medication of "none", a test result of "-".
MISSING_AMONG_NUMBERS = frozenset(
    {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", "none", "missing", "unknown", "nd", "n.d.", "not available"}
)
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.ASCII | re.IGNORECASE)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_COMMON_GAPS = {"": "nan", "NA": "nan"}
_MONTH = "(jan|feb|mar|mär|mrz|apr|may|mai|jun|jul|aug|sept?|oct|okt|nov|dec|dez)"
_DATE = re.compile(
    rf"\d\d?(-|\. ?|/){_MONTH}(-\d+)?|{_MONTH}-\d\d|\d{{4}}-\d\d-\d\d( 00:00:00)?|\d\d?([./])\d\d?[./]\d{{4}}",
    re.IGNORECASE,
)
_GROUPERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}"
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF0B, 0xFF1A)} | {ord("\N{MINUS SIGN}"): ord("-")}  # Full width.
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}{_GROUPERS}])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}


def _number(cell: str, mark: str) -> float | None:
    """The cell's value if `mark` is its decimal mark, or None."""
    cell = cell.translate(_TO_ASCII)
    if grouped := _GROUPED[mark].fullmatch(cell):
        cell = cell.replace(grouped[1], "")
    elif mark == "," and "." in cell:
        return None
    cell = cell.replace(mark, ".")
    return float(cell) if _PLAIN.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    return _number(cell, ".") is not None or _number(cell, ",") is not None


def is_word(cell: str) -> bool:
    return not (cell.lower() in MISSING or cell.lower() in MISSING_AMONG_NUMBERS or is_number(cell))


class _SheetNumber(str):
    """A spreadsheet's number, such as 1.234, with a 0 added so that its point is not taken for thousands."""


def sheet_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value).strip()
    text = str(int(value)) if value.is_integer() else repr(value)
    return _SheetNumber(f"{text}0") if _EITHER_WAY.fullmatch(text) else text


def as_shown(cell: str) -> str:
    """A cell as an ID, a name or a label."""
    return cell[:-1] if type(cell) is _SheetNumber else cell


def is_date(name: str) -> bool:
    """Spreadsheets turn names such as MARCH1, SEPT2 and 1-2 into dates."""
    return bool(_DATE.fullmatch(name))


def date_remark(names: Iterable[str]) -> str:
    """A sentence on names that have become dates, or nothing."""
    if not (dates := list(filter(is_date, names))):
        return ""
    return f"The name {dates[0]!r} is a date, as a spreadsheet makes of genes such as MARCH1, MARC1 and SEPT2. "


def decimal_marks(cells: Iterable[str]) -> frozenset[str]:
    """The decimal marks that the cells prove to be in use: 0,5 proves the comma, and 1,234 proves nothing."""
    marks = set()
    for cell in cells:
        if ("." in cell and "." not in marks) or ("," in cell and "," not in marks):
            readings = [mark for mark in ".," if _number(cell, mark) is not None]
            if len(readings) == 1:
                marks.add(readings[0])
    return frozenset(marks)


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers: the decimal marks seen in it, and the mark that the user stated."""

    marks: frozenset[str] = frozenset()
    stated: str | None = None

    def value(self, cell: str) -> float | None:
        """Return the cell's number, NaN if it is missing, or None if it is a word. Doubt raises ValueError."""
        if cell.lower() in MISSING:
            return math.nan
        number = self._number(cell)
        if number is not None and math.isinf(number):
            raise ValueError("is infinite. Correct it, or leave the cell empty")
        return number

    def measurement(self, cell: str) -> float:
        """As `value`, in a column that has to hold numbers."""
        value = math.nan if cell.lower() in MISSING_AMONG_NUMBERS else self.value(cell)
        if value is None:
            raise ValueError("is not a number")
        return value

    def plain_numbers(self, cells: Sequence[str]) -> np.ndarray | None:
        """Convert cells in one step if none needs a closer look."""
        if self._decimal_mark(".") != "." or "_" in "".join(cells):
            return None
        try:
            values = np.fromiter(map(float, map(_COMMON_GAPS.get, cells, cells, strict=True)), np.float64, len(cells))
        except ValueError:
            return None
        return None if np.isinf(values).any() else values

    def _decimal_mark(self, seen: str) -> str | None:
        """The decimal mark of a number such as 1.234 or 1,234, whose only mark is `seen`; None if that is open.

        What a file proves comes before what the user stated, which may have been meant for another file.
        """
        if self.marks == {seen}:
            return seen
        return self.stated or ("." if seen == "." and not self.marks else None)

    def _number(self, cell: str) -> float | None:
        if doubtful := _EITHER_WAY.fullmatch(cell.translate(_TO_ASCII)):
            if not (mark := self._decimal_mark(doubtful[1])):
                raise ValueError(
                    "may hold a decimal mark or a thousands separator. Give `decimal='.'` or `decimal=','`"
                )
            return _number(cell, mark)
        number = _number(cell, ".")
        return _number(cell, ",") if number is None else number


def typed_column(cells: Sequence[str], notation: Notation, place: Callable[[int], str]) -> np.ndarray:
    """Return float64 if every cell is a number or missing, and else text with NaN for missing."""
    if (plain := notation.plain_numbers(cells)) is not None and not (np.abs(plain) >= 2**53).any():
        return plain
    codes, distinct = pd.factorize(np.array(cells, dtype=object))
    filled = [cell for cell in distinct if cell.lower() not in MISSING]
    numbers = [cell for cell in filled if is_number(cell)]
    words = set(filled).difference(numbers)
    notation = replace(notation, marks=decimal_marks(numbers) or notation.marks)
    if _are_labels(numbers) or (words and not numbers) or any(w.lower() not in MISSING_AMONG_NUMBERS for w in words):
        spelled = {cell: as_shown(_as_text(cell, notation) if len(words) <= len(numbers) else cell) for cell in filled}
        return np.array([spelled.get(cell, math.nan) for cell in distinct], dtype=object)[codes]
    values = []
    for cell in distinct:
        try:
            values.append(notation.measurement(cell))
        except ValueError as error:
            raise InputError(f"{place(list(cells).index(cell))}: {cell!r} {error}.") from error
    return np.array(values, dtype=np.float64)[codes]


def _are_labels(distinct: Iterable[str]) -> bool:
    """Say whether runs of digits are too long for floats to tell apart, as barcodes are."""
    digits = {cell.lstrip("0") or "0" for cell in distinct if cell.isascii() and cell.isdigit()}
    return len(set(map(float, digits))) < len(digits)


def _as_text(cell: str, notation: Notation) -> str:
    """Beside a stray word, numbers stay text, but are spelled so that `float` reads them."""
    try:
        value = notation.value(cell)
    except ValueError:
        return cell
    if value is None or (_PLAIN.fullmatch(cell) and float(cell) == value):
        return cell
    return repr(value)


def typed_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Make each column of a table in memory float64 or text. Categorical columns become text, whatever they hold."""
    return pd.DataFrame({name: _typed_series(frame[name]) for name in frame}, index=frame.index)


def _typed_series(column: pd.Series) -> np.ndarray:
    def place(row: int) -> str:
        return f"In samples, subject {column.index[row]!r}, column {column.name!r}"

    if column.dtype.kind in "bf" or (column.dtype.kind in "iu" and not (column.abs() > 2**53).any()):
        values = column.to_numpy(np.float64, na_value=np.nan)
        if np.isinf(values).any():
            raise InputError(f"{place(int(np.isinf(values).argmax()))}: the value is infinite. Use NaN for missing.")
        return values
    cells = ["" if absent else str(cell).strip() for cell, absent in zip(column, column.isna(), strict=True)]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.array([cell or np.nan for cell in cells], dtype=object)
    return typed_column(cells, Notation(), place)
