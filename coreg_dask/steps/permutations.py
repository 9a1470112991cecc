"""The permutation test. Each permutation is tuned afresh, grid and all, exactly as the observed data are."""

from dataclasses import dataclass, field, replace
from math import lgamma
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.models.base import Point
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import exchangeable
from coreg_dask.resampling.jobs import FITS_IN_BATCH, Arrays, Execute, Workspace
from coreg_dask.resampling.shuffling import permute_outcome, permute_views
from coreg_dask.steps.setup import Context, Convergence, Setup
from coreg_dask.steps.tuning import Grid, best, search

_MOST_LEFT_IN_PLACE = 0.8


@dataclass(frozen=True)
class Permutations:
    """Item 0 is the observed data."""

    grid: Grid
    folds: int
    permutations: int = field(compare=False)

    @property
    def items(self) -> int:
        return 1 + self.permutations

    @property
    def batch(self) -> int:
        return max(1, FITS_IN_BATCH // (self.grid.size * self.folds))

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        predicts = _permutes_outcome(self.grid, design)
        # Permuted residuals are not 0 or 1, so neither the loss nor the folds may treat the observed ones as such.
        design = replace(design, binary=False, outcome=design.outcome if predicts else None)
        grid, rows = _under_squared_loss(self.grid, design), []
        if predicts and grid.lams is None:
            grid = _CoarseGrid(grid.model, grid.gammas[::2][:2] if len(grid.gammas) > 2 else grid.gammas, None)
        for number in items:
            rng = design.random("permutation", number) if number else None
            if predicts:
                trials = search(workspace.execute, permute_outcome(design, rng), grid, self.folds)
            else:
                trials = search(permute_views(workspace, design, rng).execute, design, grid, self.folds)
            statistic = trials[best(trials)].scores["rss" if predicts else "correlation"]
            rows.append((statistic, len(trials) * self.folds, sum(trial.unconverged for trial in trials)))
        return dict(zip(("statistic", "fits", "unconverged"), np.array(rows).T, strict=True))


class _CoarseGrid(Grid):
    """Every second lam of the default grid. The lowest RSS hardly suffers, and it is all that a test looks at."""

    def rounds(self, execute: Execute, design: Design) -> list[list[Point]]:
        return [
            [point for gamma in self.gammas for point in [each for each in points if each.gamma == gamma][::-2][::-1]]
            for points in super().rounds(execute, design)
        ]


@dataclass(frozen=True)
class _RescaledGrid(Grid):
    factors: tuple[float, ...]
    """Of lam, for each gamma."""

    def rounds(self, execute: Execute, design: Design) -> list[list[Point]]:
        factor, (points,) = dict(zip(self.gammas, self.factors, strict=True)), super().rounds(execute, design)
        return [[Point(gamma, tuple(factor[gamma] * each for each in lam)) for gamma, lam in points]]


def _under_squared_loss(grid: Grid, design: Design) -> Grid:
    """A lam that was given for the logistic loss keeps its share of lambda max."""
    squared = grid.model.with_options(loss="squared")
    if not grid.model.logistic or grid.lams is None or design.outcome is None:
        return replace(grid, model=squared)
    data = len(grid.lams[0]), design.rows().outcome(design.outcome)[1]
    factors = tuple(squared.lambda_max(gamma, *data) / grid.model.lambda_max(gamma, *data) for gamma in grid.gammas)
    return _RescaledGrid(squared, grid.gammas, grid.lams, factors)


def _permutes_outcome(grid: Grid, design: Design) -> bool:
    return design.outcome is not None and grid.model.predicts and min(grid.gammas) < 1


def check_exchangeable(grid: Grid, cohort: Cohort) -> None:
    """Refuse families whose swapping changes too little, where the test would miss even a perfect prediction."""
    design, groups = cohort.design, f"the groups of {cohort.groups!r}" if cohort.groups else "the families"
    sets = list(exchangeable(design.families, design.sites))
    if sum(lgamma(len(places) + 1) for places in sets) < np.log(20):
        raise InputError(
            f"A permutation swaps groups of equal size within a site, and too few of {groups} have such a partner. "
            "If they are sites or batches, make them a covariate."
        )
    if _permutes_outcome(grid, design) and _share_left_in_place(design, sets) > _MOST_LEFT_IN_PLACE:
        raise InputError(
            f"A permutation swaps whole groups, and that hardly changes the outcome: it runs alike in {groups}, as in "
            "matched pairs. Use nested cross-validation in place of `permutations`."
        )


def _share_left_in_place(design: Design, sets: list[np.ndarray]) -> float:
    """Of the outcome's variance. The k-th member of a family only ever trades with the k-th of another in its set."""
    assert design.outcome is not None
    residuals = design.rows().residual(design.outcome)
    return sum(len(places) * np.square(residuals[places].mean(axis=0)).sum() for places in sets) / (
        residuals @ residuals
    )


def permute(context: Context) -> PermutationTest:
    settings, design = context.settings, context.design
    check_exchangeable(grid := Grid.of(context.model, settings), context.setup.cohort)
    arrays = context.execute(
        "permutations", Permutations(grid, grid.folds(settings.folds, design), settings.permutations)
    )
    convergence = Convergence(int(arrays["fits"].sum()), int(arrays["unconverged"].sum()))
    statistic = "rss" if _permutes_outcome(grid, design) else "correlation"
    return PermutationTest.of(context.setup, statistic, arrays["statistic"], convergence)


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    """The best held-out score of the observed data, beside those of permuted data.

    Attributes
    ----------
    statistic : {"rss", "correlation"}
        The lowest RSS over the grid; or with no outcome to predict, the highest correlation.
    observed : float
        Its value on the data as they are.
    null : ndarray of shape (permutations,)
        Its value on each permutation.
    p_value : float
        The observed data count as one permutation, and ties count against them.
    warnings : list of str
        What weakens the result.
    """

    setup: Setup
    statistic: str
    observed: float
    null: Annotated[np.ndarray, "permutation"]
    p_value: float
    convergence: Convergence
    warnings: list[str]

    @classmethod
    def of(cls, setup: Setup, statistic: str, values: np.ndarray, convergence: Convergence) -> PermutationTest:
        """`values` has the observed statistic first."""
        signed = -values if statistic == "rss" else values
        p_value, warnings = float(np.mean(signed >= signed[0] - 1e-9)), convergence.warnings("the permutations")
        return cls(setup, statistic, float(values[0]), values[1:], p_value, convergence, warnings)

    @property
    def table(self) -> pd.DataFrame:
        """`permutations.tsv`, where permutation 0 is the observed data."""
        return pd.DataFrame({"permutation": range(1 + len(self.null)), self.statistic: [self.observed, *self.null]})

    def __repr__(self) -> str:
        return f"<Permutation test: {self.statistic} {self.observed:.3g}, p = {self.p_value:.3g} of {len(self.null):,}>"
