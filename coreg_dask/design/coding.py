"""How the outcome and the covariates become numbers. A coding is kept, so that new subjects get the same one."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import MISSING_AMONG_NUMBERS, is_number

MOST_LEVELS, MOST_CLASSES = 500, 20
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(rf"\d+[-/.]\d+[-/.]\d+|\d{{4}}-\d\d$|\d+[-/. ]*{_MONTH}[-/., ]*\d|{_MONTH}[-/. ]+\d", re.IGNORECASE)
_UNAFFECTED = {"cn", "con", "control", "controls", "ctl", "ctrl", "hc", "healthy", "low", "nc", "normal", "td"}
_UNAFFECTED |= {"unaffected", "wild type", "wildtype", "wt", *MISSING_AMONG_NUMBERS}
_FEW_CODES, _SUBJECTS_PER_CODE = 25, 6
_REACH = -1, 2  # An unseen code far from the others must not be extrapolated to.
_NAMES_CODES = re.compile(r"site|cent(er|re)|scanner|batch|plate|array", re.IGNORECASE)


@dataclass(frozen=True)
class Covariate:
    """A number as it is, or one indicator for each of `levels`."""

    name: str
    levels: list[str] | None = None
    ordered: bool = False
    """The levels are whole numbers that may be codes or a measurement. Indicators are right for both."""

    @classmethod
    def of(cls, column: pd.Series, categorical: bool, linear: bool = False) -> Covariate:
        name = str(column.name)
        if linear:
            numbers(column)
            return cls(name)
        if column.dtype.kind == "f" and not categorical:
            ordered = not _NAMES_CODES.search(name)
            return cls(name, sorted(levels_of(column), key=float), ordered) if _may_be_codes(column) else cls(name)
        levels = levels_of(column)
        if not categorical:
            remedy = f"`categorical={name!r}`, or for an estimator pandas' category type"
            refuse_stray_word(column, f" If the values are categories, say so with {remedy}.")
            _refuse_spellings(name, levels, f"or keep them apart with {remedy}")
            if len(levels) > 2 and 2 * sum(bool(_DATE.match(level)) for level in levels) > len(levels):
                raise InputError(
                    f"The covariate {name!r} holds dates, such as {levels[0]!r}. For a trend, give them as numbers, "
                    f"such as days since the first. For one level for each date, use {remedy}."
                )
        if len(levels) > min(MOST_LEVELS, max(2, len(column) / 2)):
            raise InputError(
                f"The covariate {name!r} has {len(levels):,} levels among {len(column):,} subjects, such as "
                f"{levels[0]!r} and {levels[-1]!r}. A category may have {MOST_LEVELS} levels, and half as many as "
                "there are subjects. Give dates and measurements as numbers, and families as `groups`."
            )
        return cls(name, levels)

    def encode(self, column: pd.Series) -> np.ndarray:
        """(subjects, columns). A level that the coding lacks has no indicator, like one that a fold lacks.

        A number between or beyond `ordered` levels lies on the line through its two nearest.
        """
        if self.ordered and self.levels:
            known, values = np.array(self.levels, float), numbers(column)
            below = np.clip(np.searchsorted(known, values) - 1, 0, len(known) - 2)
            share = ((values - known[below]) / np.diff(known)[below]).clip(*_REACH)[:, None]
            return (1 - share) * np.eye(len(known))[below] + share * np.eye(len(known))[below + 1]
        if self.levels is not None:
            return (keys(column)[:, None] == np.array([*map(key, self.levels)], object)).astype(float)
        return numbers(column)[:, None]


@dataclass(frozen=True)
class Outcome:
    """A number as it is, or 1 for the `positive` level and 0 for the `others`."""

    name: str
    positive: str | None = None
    others: list[str] | None = None

    @classmethod
    def of(cls, column: pd.Series, positive: object = None) -> Outcome:
        name, levels = str(column.name), levels_of(column)
        if len(levels) < 2:
            raise InputError(f"The outcome {name!r} is constant: it is {levels[0]} for every subject who is used.")
        if column.dtype.kind == "f":
            if positive is None and len(levels) > 2:
                return cls(name)
            levels.sort(key=float)
        else:
            refuse_stray_word(column)
            _refuse_spellings(name, levels, "as they would count as different classes")
        if positive is None and len(levels) > 2:
            raise InputError(
                f"The outcome {name!r} is text with {len(levels):,} levels ({some(levels)}). Name one with "
                f"`positive`, to set it against the rest. A `run` of a predictive model takes up to {MOST_CLASSES}."
            )
        chosen = _affected(levels) if positive is None else _find_level(name, levels, positive)
        return cls(name, chosen, [level for level in levels if level != chosen])

    def encode(self, column: pd.Series) -> np.ndarray:
        return numbers(column) if self.positive is None else (keys(column) == key(self.positive)).astype(float)


def encode_covariates(covariates: Collection[Covariate], table: pd.DataFrame) -> np.ndarray:
    return np.hstack([np.empty((len(table), 0)), *(each.encode(table[each.name]) for each in covariates)])


def encode_new_subjects(
    covariates: Collection[Covariate], table: pd.DataFrame, note: Callable[[str], object]
) -> np.ndarray:
    """`encode_covariates` for subjects who had no part in the coding, and so may have levels that it lacks."""
    for each in covariates:
        if each.levels is None:
            continue
        known, levels = set(map(key, each.levels)), levels_of(table[each.name])
        if unseen := [level for level in levels if key(level) not in known]:
            effect = "the effects of the nearest of these" if each.ordered else "an average of these levels' effects"
            note(f"The fit saw no {each.name} {some(unseen)}, only {some(each.levels)}. Those subjects get {effect}.")
    return encode_covariates(covariates, table)


def keys(column: pd.Series) -> np.ndarray:
    """Values as text that is the same for every spelling of a level."""
    return np.array([key(label) for label in _labels(column)], object)


def _may_be_codes(column: pd.Series) -> bool:
    """A few whole numbers, such as sites 1 to 4. A trend over such codes would leave the sites' differences in."""
    distinct = np.unique(column)
    most = MOST_LEVELS if _NAMES_CODES.search(str(column.name)) else _FEW_CODES
    return 2 <= len(distinct) <= min(most, max(2, len(column) / _SUBJECTS_PER_CODE)) and not (distinct % 1).any()


def _labels(column: pd.Series) -> list[str]:
    return [spell(value) for value in column.tolist()] if column.dtype.kind == "f" else column.tolist()


def key(label: str) -> str:
    """Letter case does not count, except in genotypes such as AA, Aa and aa. Nor do the zeros of 01 and 1.0."""
    if whole := re.fullmatch(r"0*(\d+)(\.0*)?", label):
        return whole[1]
    return label if len(label) == 2 and label[0].casefold() == label[1].casefold() else label.casefold()


def levels_of(column: pd.Series) -> list[str]:
    """Each level in its most common spelling."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(sorted(_labels(column))).most_common():
        spellings.setdefault(key(label), label)
    return [spellings[key] for key in sorted(spellings)]


def numbers(column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(f"{_cell(column, bad[0])}, where a number is needed.")
    return values


def refuse_stray_word(column: pd.Series, remedy: str = "") -> None:
    """Text that is mostly numbers, by its cells or by its distinct values, is a measurement with a slip in it."""
    numeric = np.array([is_number(cell) for cell in column.tolist()])
    measured = 2 * numeric.sum() > len(numeric) or column[numeric].nunique() > 2 * column[~numeric].nunique()
    if measured and not numeric.all():
        raise InputError(
            f"{_cell(column, int(numeric.argmin()))}, among {numeric.sum():,} numbers. Correct the cell or leave it "
            f"empty, and load the table again with `replace_phenotypes`.{remedy}"
        )


def some(items: list[str], limit: int = 8) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def _cell(column: pd.Series, row: int) -> str:
    return f"Column {column.name!r} holds {column.iloc[row]!r} for subject {column.index[row]!r}"


def spell(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _refuse_spellings(name: str, levels: list[str], remedy: str) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(level.casefold(), level)) != level:
            raise InputError(f"Column {name!r} has both {other!r} and {level!r}. Spell them alike, {remedy}.")


def _affected(levels: list[str]) -> str:
    """Of two levels, the one that users would code 1: the larger number, the later word, but never the controls."""
    later = levels[1].casefold()
    negated = later in {f"{prefix}{levels[0].casefold()}" for prefix in ("no ", "non", "non-", "not ", "un")}
    return levels[0] if negated or later in _UNAFFECTED else levels[1]


def _find_level(name: str, levels: list[str], wanted: object) -> str:
    text = str(wanted).strip()
    spellings = [key(text), {"true": "1", "false": "0"}.get(text.casefold()), text.upper(), text.lower()]
    if np.isfinite(number := pd.to_numeric(text, errors="coerce")):
        spellings.append(spell(float(number)))
    if not (found := [level for spelling in spellings for level in levels if key(level) == spelling]):
        raise InputError(f"The outcome {name!r} has no level {text!r}. Its levels are {some(levels)}.")
    return found[0]
