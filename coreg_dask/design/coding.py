"""How the outcome and the covariates become numbers. A coding is kept, so that new subjects get the same one."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import MISSING_AMONG_NUMBERS, is_number

MOST_LEVELS = 500


@dataclass(frozen=True)
class Covariate:
    """A number as it is, or one indicator for each of `levels`."""

    name: str
    levels: list[str] | None = None

    @classmethod
    def of(cls, column: pd.Series, categorical: bool) -> "Covariate":
        name = str(column.name)
        if column.dtype.kind == "f" and not categorical:
            return cls(name)
        levels = sorted(set(labels(column)))
        if not categorical:
            refuse_stray_word(column, f" If the values are categories, say so: --categorical {name}.")
            _refuse_spellings(name, levels, f"or keep them apart with --categorical {name}")
        if len(levels) > min(MOST_LEVELS, max(2, len(column) / 2)):
            raise InputError(
                f"The covariate {name!r} has {len(levels):,} levels among {len(column):,} subjects, such as "
                f"{levels[0]!r} and {levels[-1]!r}. A category may have {MOST_LEVELS} levels, and half as many as "
                "there are subjects. Give dates and measurements as numbers, and families as --groups."
            )
        return cls(name, levels)

    def encode(self, column: pd.Series) -> np.ndarray:
        """(subjects, columns). A level that the coding lacks has no indicator, like one that a fold lacks."""
        if self.levels is not None:
            return (labels(column)[:, None] == np.array(self.levels, object)).astype(float)
        return numbers(column)[:, None]


@dataclass(frozen=True)
class Outcome:
    """A number as it is, or 1 for the `positive` level and 0 for the `others`."""

    name: str
    positive: str | None = None
    others: list[str] | None = None

    @classmethod
    def of(cls, column: pd.Series, positive: object = None) -> "Outcome":
        name, levels = str(column.name), sorted(set(labels(column)))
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
                "--positive, to set it against the rest."
            )
        chosen = _affected(levels) if positive is None else _find_level(name, levels, positive)
        return cls(name, chosen, [level for level in levels if level != chosen])

    def encode(self, column: pd.Series) -> np.ndarray:
        return numbers(column) if self.positive is None else (labels(column) == self.positive).astype(float)


def encode_covariates(covariates: Collection[Covariate], table: pd.DataFrame) -> np.ndarray:
    return np.hstack([np.empty((len(table), 0)), *(each.encode(table[each.name]) for each in covariates)])


def labels(column: pd.Series) -> np.ndarray:
    """Values as text, with 2.0 spelled 2."""
    if column.dtype.kind == "f":
        return np.array([_spell(value) for value in column.tolist()], object)
    return column.to_numpy(object)


def numbers(column: pd.Series) -> np.ndarray:
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(f"{_cell(column, bad[0])}, where a number is needed.")
    return values


def refuse_stray_word(column: pd.Series, remedy: str = "") -> None:
    """Text that is mostly numbers is a measurement with a slip in it."""
    numeric = np.array([is_number(cell) for cell in column.tolist()])
    if not numeric.all() and 2 * numeric.sum() > len(numeric):
        raise InputError(
            f"{_cell(column, int(numeric.argmin()))}, among {numeric.sum():,} numbers. Correct the cell or leave it "
            f"empty, and load the table again with `coreg-dask replace-phenotypes`.{remedy}"
        )


def some(items: list[str], limit: int = 8) -> str:
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def _cell(column: pd.Series, row: int) -> str:
    return f"Column {column.name!r} holds {column.iloc[row]!r} for subject {column.index[row]!r}"


def _spell(value: float) -> str:
    return repr(value + 0.0).removesuffix(".0")


def _refuse_spellings(name: str, levels: list[str], remedy: str) -> None:
    seen: dict[str, str] = {}
    for level in levels:
        if (other := seen.setdefault(level.casefold(), level)) != level:
            raise InputError(f"Column {name!r} has both {other!r} and {level!r}. Spell them alike, {remedy}.")


def _affected(levels: list[str]) -> str:
    """Of two levels, the one that users would code 1: the larger number, the later word, but never the controls."""
    unaffected = {"control", "controls", "ctrl", "hc", "healthy", "normal", "unaffected", "wt", *MISSING_AMONG_NUMBERS}
    return levels[0] if levels[1].casefold() in unaffected else levels[1]


def _find_level(name: str, levels: list[str], wanted: object) -> str:
    text = str(wanted).strip()
    spellings = {text.casefold(), {"true": "1", "false": "0"}.get(text.casefold())}
    if np.isfinite(number := pd.to_numeric(text, errors="coerce")):
        spellings.add(_spell(float(number)))
    if not (found := [level for level in levels if level.casefold() in spellings]):
        raise InputError(f"The outcome {name!r} has no level {text!r}. Its levels are {some(levels)}.")
    return text if text in found else found[0]
