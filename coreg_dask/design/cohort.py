"""Who takes part in an analysis, and with which outcome, covariates, site and family."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.design.codes import is_declared, is_unknown, refuse_codes
from coreg_dask.design.coding import MOST_CLASSES, Covariate, Outcome, encode_covariates, keys
from coreg_dask.errors import InputError
from coreg_dask.readers.tables import find_column
from coreg_dask.resampling.design import Design
from coreg_dask.settings import Settings

_FEWEST = 4  # subjects beyond the covariates' count, and families
_SMALL_SITE = 5  # subjects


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
    warnings: list[str]

    @property
    def subjects(self) -> pd.Index:
        return pd.Index(self.everyone[self.keep], name="subject")

    @classmethod
    def of(cls, samples: pd.DataFrame, settings: Settings, excluded: pd.Series | None = None) -> Cohort:
        """Drop the subjects who lack a value that is needed, and code the others' values.

        The settings name columns as `samples` does. `excluded` gives a reason for each subject who cannot be used.
        """
        outcome, groups = settings.outcome, settings.groups
        if outcome in settings.covariates:
            raise InputError(f"{outcome!r} is both the outcome and a covariate, which leaves nothing to predict.")
        if settings.positive is not None and not outcome:
            raise InputError("`positive` names a level of the outcome, and no `outcome` was given.")
        real = {name: list((settings.real or {}).get(name, ())) for name in settings.columns}
        gaps = with_gaps(samples[settings.columns], settings).isna()
        if outcome:
            real[outcome] += [str(settings.positive)] * (settings.positive is not None)
            gaps[outcome] |= is_unknown(samples[outcome], real[outcome])
        reasons = pd.Series(
            [f"lacks {', '.join(gaps.columns[row])}" if row.any() else "" for row in gaps.to_numpy(bool)], samples.index
        )
        if excluded is not None:
            reasons = reasons.mask(reasons == "", excluded.reindex(samples.index, fill_value=""))
        used = (reasons == "").to_numpy()
        if len(table := samples[used]) < _FEWEST:
            counts = "".join(
                f"; {count:,} {why.replace('lacks', 'lack')}" for why, count in reasons[~used].value_counts().items()
            )
            raise InputError(f"Only {len(table)} of {len(samples):,} subjects can be used{counts}. That is too few.")
        if outcome:
            refuse_codes(table[outcome], real[outcome], outcome=True)
        coded = Outcome.of(table[outcome], settings.positive) if outcome else None
        coding = [
            Covariate.of(table[name], name in settings.categorical, name in settings.linear)
            for name in settings.covariates
        ]
        for each in coding:
            if each.levels is None:
                refuse_codes(table[each.name], real[each.name], outcome=False)
        design = Design(
            coded.encode(table[coded.name]) if coded else None,
            encode_covariates(coding, table),
            _families(table[groups]) if groups else np.arange(len(table)),
            binary=coded is not None and coded.positive is not None,
            seed=settings.seed,
            sites=_sites(table, coding),
            classes=pd.factorize(keys(table[coded.name]), sort=True)[0]
            if coded and 1 < len(coded.others or ()) < MOST_CLASSES
            else None,
        )
        _check(design, coded, settings.genotype_pcs or 0)
        dropped = pd.DataFrame({"subject": samples.index[~used], "reason": reasons[~used].to_numpy()}, dtype=str)
        return cls(samples.index.to_numpy(object), np.flatnonzero(used), dropped, coded, coding, groups, design, [])


def phenotype(samples: pd.DataFrame, name: str) -> str:
    """The name of a column, however it is capitalised."""
    return find_column(samples, name, "the study's phenotypes")


def with_gaps(samples: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Blank the values that the settings declare missing."""
    codes = {name: values for name, values in (settings.missing or {}).items() if name in samples}
    return samples.assign(
        **{name: samples[name].mask(is_declared(samples[name], each)) for name, each in codes.items()}
    )


def _sites(table: pd.DataFrame, coding: list[Covariate]) -> np.ndarray:
    """Cross the categorical covariates, those with most levels first, as far as few subjects end up in tiny cells."""
    sites = np.zeros(len(table), int)
    for each in sorted((each for each in coding if each.levels), key=lambda each: -len(each.levels or ())):
        crossed = pd.factorize(sites * len(table) + pd.factorize(keys(table[each.name]))[0])[0]
        if not sites.any() or np.mean(np.bincount(crossed)[crossed] < _SMALL_SITE) <= 0.1:
            sites = crossed
    return sites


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
