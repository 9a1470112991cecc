"""Who takes part in an analysis, and with which outcome, covariates and family."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.design.coding import Covariate, Outcome, encode_covariates, is_unknown, keys, missing_code, numbers
from coreg_dask.errors import InputError
from coreg_dask.readers.tables import find_column
from coreg_dask.resampling.design import Design
from coreg_dask.settings import Settings

_FEWEST = 4  # subjects beyond the covariates' count, and families


@dataclass(frozen=True, eq=False)
class Cohort:
    everyone: Annotated[np.ndarray, "study_subject"]
    """The study's subjects."""
    keep: Annotated[np.ndarray, "subject"]
    """The positions among them of those who are used."""
    dropped: pd.DataFrame
    """The `subject` and `reason` of the others."""
    outcome: Outcome | None
    covariates: list[Covariate]
    groups: str | None
    design: Design
    missing_codes: dict[str, float]
    """For a measured outcome or covariate, a value that was taken as a number and may stand for a missing one."""

    @property
    def subjects(self) -> pd.Index:
        return pd.Index(self.everyone[self.keep], name="subject")

    @classmethod
    def of(cls, samples: pd.DataFrame, settings: Settings) -> "Cohort":
        """Drop the subjects who lack a value that is needed, and code the others' values."""

        def find(name: str) -> str:
            return find_column(samples, name, "the study's phenotypes")

        outcome, groups = (None if name is None else find(name) for name in (settings.outcome, settings.groups))
        declared, positive = [find(name) for name in settings.categorical], settings.positive
        names = list(dict.fromkeys([*map(find, settings.covariates), *declared]))
        if outcome in names:
            raise InputError(f"{outcome!r} is both the outcome and a covariate, which leaves nothing to predict.")
        if positive is not None and not outcome:
            raise InputError("`positive` names a level of the outcome, and no `outcome` was given.")
        gaps = samples[list(dict.fromkeys(name for name in (outcome, *names, groups) if name))].isna()
        if outcome:
            gaps[outcome] |= is_unknown(samples[outcome], positive)
        lacking = gaps.any(axis=1).to_numpy()
        if len(table := samples[~lacking]) < _FEWEST:
            counts = "".join(f"; {count:,} lack {name}" for name, count in gaps.sum().items() if count)
            raise InputError(f"Only {len(table)} of {len(samples):,} subjects can be used{counts}. That is too few.")
        reasons = [f"lacks {', '.join(gaps.columns[row])}" for row in gaps.to_numpy()[lacking]]
        dropped = pd.DataFrame({"subject": samples.index[lacking], "reason": reasons}, dtype=str)
        coded = Outcome.of(table[outcome], positive) if outcome else None
        coding = [Covariate.of(table[name], name in declared) for name in names]
        design = Design(
            coded.encode(table[coded.name]) if coded else None,
            encode_covariates(coding, table),
            _families(table[groups]) if groups else np.arange(len(table)),
            binary=coded is not None and coded.positive is not None,
            seed=settings.seed,
        )
        _check(design, coded, settings.genotype_pcs)
        measured = [coded.name] if coded and not design.binary else []
        measured += [each.name for each in coding if each.levels is None]
        codes = {name: code for name in measured if (code := missing_code(numbers(table[name])))}
        return cls(
            samples.index.to_numpy(object), np.flatnonzero(~lacking), dropped, coded, coding, groups, design, codes
        )


def _families(column: pd.Series) -> np.ndarray:
    codes, names = pd.factorize(keys(column))
    if len(names) < _FEWEST:
        raise InputError(
            f"{column.name!r} has only {len(names)} groups, and whole groups are what is resampled. If it names "
            "sites or batches, make it a covariate."
        )
    return codes


def _check(design: Design, outcome: Outcome | None, genotype_pcs: int) -> None:
    rows = design.rows()
    if len(rows) - (columns := len(rows.basis) - 1 + genotype_pcs) < _FEWEST:
        owners = "covariates and `genotype_pcs`" if genotype_pcs else "covariates"
        raise InputError(f"The {owners} take {columns} columns, which is too many for {len(rows)} subjects.")
    if outcome is None or design.outcome is None:
        return
    if not rows.outcome(design.outcome)[1]:
        raise InputError(f"The covariates determine the outcome {outcome.name!r} exactly. Leave out the one that does.")
    if design.binary and min(len(set(design.families[design.outcome == side])) for side in (0, 1)) < 2:
        raise InputError(
            f"One class of {outcome.name!r} lies in a single subject or group, so some folds would lack it."
        )
