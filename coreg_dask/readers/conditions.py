"""Conditions on the columns of a table, such as `sex=F and age>=60`. They are parsed here, and never run as code."""

import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import MISSING

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_QUOTED = r"""(?:"[^"]*"|'[^']*'|`[^`]*`)"""
_COMPARISON = re.compile(rf"\s*({_QUOTED}|[^=!<>]+?)\s*(==|!=|<=|>=|=|<|>)\s*({_QUOTED}.*?|[^=<>\s][^=<>]*?)\s*")

Reading = Callable[[str], float | None]
"""From a cell to its number, to NaN if it is missing, or to None if it is a word."""


class Comparison(NamedTuple):
    column: str
    sign: str
    values: list[str]


class Condition:
    """Comparisons joined by `and` and `or`, of which `and` binds more tightly."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._alternatives = [
            [self._parse(each) for each in _split(part, r"\s+(?:and|&)\s+")] for part in _split(text, r"\s+or\s+")
        ]
        self.columns = list(dict.fromkeys(each.column for part in self._alternatives for each in part))

    def holds(self, column: Callable[[str], tuple[Sequence[str], Reading]]) -> np.ndarray:
        """Flag the rows that meet it. `column` gives a column's cells, and the way to read them as numbers."""
        met = [[self._compare(each, *column(each.column)) for each in part] for part in self._alternatives]
        return np.any([np.all(part, axis=0) for part in met], axis=0)

    def _parse(self, text: str) -> Comparison:
        parts = _COMPARISON.fullmatch(text)
        values = [_unquoted(value) for value in _split(parts[3], ",")] if parts else []
        if not parts or (parts[2] in _ORDERS and len(values) > 1):
            raise InputError(
                f"{self.text!r} is not a condition. Write COLUMN=VALUE, COLUMN=A,B or COLUMN!=VALUE, or compare with "
                "<, <=, > or >=, and join such parts with 'and' or 'or'. Quote a name or value that holds these signs."
            )
        return Comparison(_unquoted(parts[1]), parts[2], values)

    def _compare(self, comparison: Comparison, cells: Sequence[str], read: Reading) -> np.ndarray:
        """A missing value meets only `=NA`."""
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
        numbers = [read(cell) for cell in distinct]
        absent = np.array([number is not None and math.isnan(number) for number in numbers], bool)
        found = np.array([math.nan if number is None else number for number in numbers], float)
        name, sign, values = comparison
        if sign in _ORDERS:
            if (limit := _number(values[0])) is None and np.isnan(found).all():  # Dates such as 2020-01-31.
                return (_ORDERS[sign](distinct, values[0]) & ~absent)[codes]
            if limit is None or None in numbers:
                word = next((each for each in (*values, *distinct[~absent]) if _number(each) is None), None)
                cause = f"{word!r} is not a number" if word else "it holds categories"
                raise InputError(f"{self.text!r} compares column {name!r} by size, and {cause}.")
            return _ORDERS[sign](found, limit)[codes]
        equal = np.zeros(len(distinct), bool)
        for value in values:
            same = absent if value.lower() in MISSING else (distinct == value) | (found == _number(value))
            if not same.any() and value.lower() not in MISSING and (None in numbers or _number(value) is None):
                seen = ", ".join(distinct[~absent][:12])
                raise InputError(f"In {self.text!r}, column {name!r} never holds {value!r}. Its values include {seen}.")
            equal |= same
        return (~equal & ~absent if sign == "!=" else equal)[codes]


def _split(text: str, separator: str) -> list[str]:
    """Split outside quotes. An apostrophe within a word opens none."""
    cuts = [each for each in re.finditer(rf"(?<!\w){_QUOTED}|({separator})", text, re.IGNORECASE) if each[1]]
    edges = [0, *(edge for cut in cuts for edge in cut.span()), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _unquoted(text: str) -> str:
    return text.strip()[1:-1] if re.fullmatch(_QUOTED, text.strip()) else text.strip()


def _number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None
