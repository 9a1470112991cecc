"""Permutation tests. Each permutation is tuned afresh, grid and all, exactly as the observed data are."""

from dataclasses import dataclass, replace

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import exchange
from coreg_dask.resampling.grids import Grid
from coreg_dask.resampling.jobs import FITS_IN_BATCH, Arrays, Bench, Execute
from coreg_dask.resampling.tuning import tune
from coreg_dask.solvers.columns import Columns, fill_missing
from coreg_dask.solvers.recipe import Point


@dataclass(frozen=True)
class Permutations:
    """Item 0 is the observed data."""

    grid: Grid
    folds: int
    permutations: int
    predicts: bool

    @property
    def items(self) -> int:
        return 1 + self.permutations

    @property
    def batch(self) -> int:
        return max(1, FITS_IN_BATCH // (self.grid.size * self.folds))

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        # Permuted residuals are not 0 or 1, so neither the loss nor the folds may treat the observed ones as such.
        design = replace(design, binary=False, outcome=design.outcome if self.predicts else None)
        grid = _under_squared_loss(self.grid, design)
        statistics, unconverged = [], []
        for number in items:
            rng = design.random("permutation", number) if number else None
            here, shuffled = (
                (bench, permute_outcome(design, rng)) if self.predicts else (permute_views(bench, design, rng), design)
            )
            tuned = tune(here.execute, shuffled, grid, self.folds)
            statistics.append(tuned.scores[tuned.lowest]["rss" if self.predicts else "correlation"])
            unconverged.append(tuned.unconverged.sum())
        return {"statistic": np.array(statistics), "unconverged": np.array(unconverged)}


@dataclass(frozen=True)
class _Rescaled(Grid):
    factors: tuple[float, ...] = ()
    """Of lam, for each gamma."""

    def rounds(self, execute: Execute, design: Design) -> list[list[Point]]:
        factor, (points,) = dict(zip(self.gammas, self.factors, strict=True)), super().rounds(execute, design)
        return [[Point(gamma, tuple(factor[gamma] * each for each in lam)) for gamma, lam in points]]


def _under_squared_loss(grid: Grid, design: Design) -> Grid:
    """A given lam of the logistic loss keeps its share of the lam that selects nothing."""
    squared = replace(grid, recipe=replace(grid.recipe, loss="squared"))
    if not grid.recipe.logistic or grid.lams is None or design.outcome is None:
        return squared
    spread = design.rows().outcome(design.outcome)[1]
    factors = tuple(squared.pull(gamma, spread) / grid.pull(gamma, spread) for gamma in grid.gammas)
    return _Rescaled(**vars(squared), factors=factors)


def permute_outcome(design: Design, rng: np.random.Generator | None) -> Design:
    """Freedman and Lane's scheme. The covariates' part is not added back, since every fit would take it out again."""
    assert design.outcome is not None
    residuals = design.rows().residual(design.outcome)
    return replace(design, outcome=residuals if rng is None else residuals[exchange(design.families, rng)])


def permute_views(bench: Bench, design: Design, rng: np.random.Generator | None) -> Bench:
    """Permute the rows of every view but the widest, in the orthogonal complement of the covariates."""
    if rng is None:
        return bench
    widest = max(bench.views, key=lambda view: view.width)
    mirror = Mirror(design.rows().basis)
    views = [
        view if view is widest else _permuted(bench, view, mirror, mirror.exchange(design.families, rng))
        for view in bench.views
    ]
    return replace(bench, views=views)


class Mirror:
    """A reflection that takes the span of the intercept and covariates onto the axes of a few subjects.

    The other axes then span the complement, and each stays close to its own subject's, so families keep their meaning.
    """

    def __init__(self, basis: np.ndarray) -> None:
        self.pivots = np.argsort(-np.square(basis).sum(axis=0).round(9), kind="stable")[: len(basis)]
        left, _, right = np.linalg.svd(basis[:, self.pivots])
        normals = (left @ right).T @ basis
        normals[np.arange(len(basis)), self.pivots] += 1
        self.normals = np.linalg.qr(normals.T)[0]

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        return columns - 2 * (columns @ self.normals) @ self.normals.T

    def exchange(self, families: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        order = np.arange(len(families))
        free = np.delete(order, self.pivots)
        order[free] = free[exchange(families[free], rng)]
        return order


def _permuted(bench: Bench, view: Columns, mirror: Mirror, order: np.ndarray) -> Columns:
    def permute(here: slice, raw: np.ndarray) -> np.ndarray:
        centred = (fill_missing(raw, view.mean[here]) - view.mean[here, None]) * view.shrink[here, None]
        return mirror(mirror(centred)[:, order])

    room = bench.storage((view.width, view.subjects), np.dtype(np.float32))
    return Columns(room, ((here.start, permute(here, raw)) for here, raw in view.blocks()))
