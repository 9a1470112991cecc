"""Values that are no measurements: codes such as -9 or 888, and words such as "unknown"."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from coreg_dask.design.coding import key, keys, some, spell
from coreg_dask.errors import InputError

_UNKNOWN = re.compile(
    r"\W*(\?+|missing|unknown|unk|undetermined|indeterminate|unspecified|unclassified|pending|refused|declined|n/?a"
    r"|not (available|known|assessed|reported|evaluated|determined|specified|collected)|do ?n.?t know"
    r"|prefer not to (answer|say))\W*|NONE",
)
# These can mean that nothing is known, or that the subject has no such condition.
_DOUBTFUL = re.compile(r"none|null|nil|n\.?d\.?|not applicable|[-.\N{EN DASH}\N{EM DASH}]+|-\d+|9{2,}", re.IGNORECASE)
_CODE = re.compile(r"-?(\d)\1+|-?9+[5-8]|-?9|-\d{1,3}")
_STATUS = re.compile(r"pheno|status|case|affect|diagnos|dx", re.IGNORECASE)
_USUAL, _MOST_CODES = (-1, -2, -3, -4, -9), 4


def is_declared(column: pd.Series, values: Collection[str]) -> np.ndarray:
    return np.isin(keys(column.fillna("") if column.dtype.kind != "f" else column), [_as_key(each) for each in values])


def is_unknown(outcome: pd.Series, real: Collection[str]) -> np.ndarray:
    """A subject whose diagnosis is "unknown", or PLINK's NONE, lacks one, and must not pass for a control."""
    cells = outcome.tolist()
    words = {
        cell for cell in set(cells) if isinstance(cell, str) and (cell == "NONE" or _UNKNOWN.fullmatch(cell.lower()))
    }
    return outcome.isin(words).to_numpy() & ~is_declared(outcome, real)


def refuse_codes(column: pd.Series, real: Collection[str], *, outcome: bool, remedy: str = "") -> None:
    """Stop at values that look like codes for missing, unless the user has called them `real`."""
    name = str(column.name)
    if column.dtype.kind == "f":
        found = [spell(code) for code in _number_codes(column.to_numpy())]
        found = found or ["0"] * (outcome and _is_plink_status(name, column.to_numpy()))
    else:  # Of two levels, such a word is the name of the controls.
        levels = sorted(set(column.tolist()))
        found = [level for level in levels if _DOUBTFUL.fullmatch(level)] * (len(levels) > 2)
    if found := [code for code in found if _as_key(code) not in map(_as_key, real)]:
        count, declared = int(is_declared(column, found).sum()), {name: found}
        remedy = remedy or f"If it is, give `missing={declared!r}`. If it is a real value, give `real={declared!r}`."
        raise InputError(
            f"{name!r} holds {some(found)} for {count:,} of {len(column):,} subjects, which looks like a code for "
            f"missing. {remedy}"
        )


def _as_key(value: str) -> str:
    number = pd.to_numeric(value, errors="coerce")
    return key(spell(float(number)) if np.isfinite(number) else value)


def _number_codes(values: np.ndarray) -> Sequence[float]:
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 3:
        return []
    # Try every way to take a few values off the two ends, and keep the one that takes the most.
    for taken in range(min(_MOST_CODES, len(distinct) - 2), 0, -1):
        for low in range(taken + 1):
            inside = slice(low, len(distinct) - taken + low)
            rest, ends = distinct[inside], np.delete(np.arange(len(distinct)), inside)
            if 2 * counts[inside].sum() > len(values) and all(
                _is_code(distinct[at], counts[at], rest, counts[inside]) for at in ends
            ):
                negative = distinct[ends][distinct[ends] < 0]
                if len(negative) < 2 or not np.array_equal(
                    negative, np.arange(-len(negative), 0)
                ):  # a scale: -2, -1, 0
                    return distinct[ends].tolist()
    return []


def _is_code(value: float, count: int, rest: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a value stands apart from the `rest` as a code does, and not as the tail of a skewed measurement."""
    if value != round(value):
        return False
    gap, span = np.abs(rest - value).min(), np.ptp(rest)
    if value not in _USUAL and gap <= np.median(np.diff(rest)):
        return False
    if value < 0 <= rest.min() and _CODE.fullmatch(spell(value)):
        # -1 beside 0 and 1 may be the low end of a scale, if it is about as common as they are.
        return value < -1 or rest.min() > 0 or 4 * count < counts[1] or rest.max() > 3
    if _CODE.fullmatch(spell(value)) and (value < 0 or value >= 55 or value == 9):
        return bool(gap > span or (count > 2 and gap > span / 4 and count > 2 * counts[-1 if value > 0 else 0]))
    return bool(count > 1 and gap > 5 * span and len(rest) > 2)


def _is_plink_status(name: str, values: np.ndarray) -> bool:
    """PLINK writes 1 for a control, 2 for a case and 0 for unknown. A score of 0, 1 or 2 has many zeros."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct.tolist() == [0, 1, 2] and bool(_STATUS.search(name) or 7 * counts[0] < counts[1:].sum())
