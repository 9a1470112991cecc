"""The points at which a model is tuned, and the look at the data that places them."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Bench, Execute, Single
from coreg_dask.solvers.batch import Problem
from coreg_dask.solvers.canonical import RidgeCanonical
from coreg_dask.solvers.marginal import Marginal
from coreg_dask.solvers.prediction import LinearScore
from coreg_dask.solvers.recipe import Point, Recipe
from coreg_dask.solvers.sparse_canonical import SparseCanonical

GAMMAS = 0.0, 0.25, 0.5, 0.75, 0.9
_HIGHEST, _LOWEST, _STEPS = 0.9, 0.12, 10  # as shares of the least lam that selects nothing
_EXTENSIONS, _STEPS_IN_EXTENSION = 3, 2
_CANONICAL_STEPS = 4


@dataclass(frozen=True)
class Grid:
    """What the user asked to have tried. Without `lams`, the data set them."""

    recipe: Recipe
    views: int
    gammas: tuple[float, ...]
    lams: tuple[tuple[float, ...], ...] | None = None

    @property
    def size(self) -> int:
        own = _CANONICAL_STEPS**2 if self.recipe.canonical else _STEPS
        return len(self.gammas) * (own if self.lams is None else len(self.lams))

    def rounds(self, execute: Execute, design: Design) -> list[list[Point]]:
        """The first points, and then each extension downwards."""
        if self.lams is not None:
            return [[Point(gamma, lam) for gamma in self.gammas for lam in self.lams]]
        survey = execute("grid", Survey(self.recipe), design)
        if self.recipe.canonical:
            return [[Point(1.0, _rounded(lam)) for lam in survey["lams"]]]
        correlation, spread = survey["correlation"][0] or 1.0, survey["spread"][0]
        tops = {gamma: correlation * self.pull(gamma, spread) for gamma in self.gammas}
        steps = np.arange(_STEPS + _EXTENSIONS * _STEPS_IN_EXTENSION)
        shares = _HIGHEST * (_LOWEST / _HIGHEST) ** (steps / (_STEPS - 1))
        return [
            [Point(gamma, _rounded(np.full(self.views, top * share))) for gamma, top in tops.items() for share in part]
            for part in np.split(shares, steps[_STEPS::_STEPS_IN_EXTENSION])
        ]

    def pull(self, gamma: float, spread: float) -> float:
        """The least lam that selects nothing, over the highest correlation of a feature with the outcome."""
        return self.recipe.alternating(Point(gamma, ()), True).first_pull(self.views, spread)


@dataclass(frozen=True)
class Survey(Single):
    recipe: Recipe

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        rows, views, target = design.rows(), bench.views, design.outcome
        if self.recipe.model == "rcca":
            scale = np.array([max(1.0, view.width / len(rows)) for view in views])
            return {"lams": np.outer(np.geomspace(100, 0.01, 9), scale)}
        if self.recipe.model == "scca":
            (dense,) = bench.solve([Problem(SparseCanonical((0.0, 0.0), tol=0.1), rows, None)])
            return {"lams": np.array(list(product(*(_penalties(theta[0]) for theta in dense.theta))))}
        if target is None:  # the start stands in for the outcome
            (start,) = bench.solve([Problem(RidgeCanonical((1.0,) * len(views)), rows, None)])
            score = LinearScore.of(views[0], rows, start.features[0], start.theta[0])
            target = score(views[0].values, design.covariates)[0]
        (best,) = bench.solve([Problem(Marginal((1,) * len(views)), rows, target)])
        highest = np.abs(np.concatenate(best.alpha)).max(initial=0)
        return {"correlation": np.array([highest]), "spread": np.array([rows.outcome(target)[1]])}


def _penalties(weights: np.ndarray) -> np.ndarray:
    """Sparse CCA's penalties that leave from a handful of these unit-length weights to about a tenth of them."""
    sizes = np.append(np.sort(np.abs(weights))[::-1], [0.0, 0.0])
    fewest, most = np.clip(len(weights) / 4, 1, 5), max(len(weights) / 10, min(len(weights), 15), 1)
    counts = np.unique(np.geomspace(fewest, most, _CANONICAL_STEPS).round().astype(int))
    return np.unique(2 * sizes[counts])[::-1]


def _rounded(lam: np.ndarray) -> tuple[float, ...]:
    """Six digits, so that a lam copied from a table is the very one that was fitted."""
    return tuple(float(f"{value:.6g}") for value in lam)
