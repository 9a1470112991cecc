"""The lam at which to resample under a bound on false selections.

The lam that predicts best keeps many features. The bound grows with the square of their number, so at that lam a large
LD block could not be called stable even if every refit selected it. The refits therefore take a larger one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coreg_dask.models.base import Model, Point
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import draw
from coreg_dask.resampling.jobs import Arrays, Single, Workspace
from coreg_dask.resampling.rules import tail, thresholds
from coreg_dask.solvers.batch import Problem
from coreg_dask.steps.setup import Context

_FACTORS = 1.2 ** np.arange(15)
_HALVES = 4
_REACHABLE = 0.9  # Every feature and LD block must be able to count as stable at this frequency.
_MARGIN = 0.85  # for the few half-samples here to have selected fewer than the refits will


@dataclass(frozen=True)
class TrialHalves(Single):
    """How many features a few half-samples select at each point. They are drawn apart from those of the refits."""

    model: Model
    points: list[Point]

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        halves = [design.rows(draw(replace(design, outer=1), "pairs", number)) for number in range(_HALVES)]
        solvers = [self.model.solver(point, design.outcome is not None) for point in self.points]
        solutions = workspace.solve([Problem(each, rows, design.outcome) for each in solvers for rows in halves])
        counts = np.array([[len(part) for part in each.features] for each in solutions])
        varying = np.array([np.count_nonzero(view.shrink) for view in workspace.views])
        return {"selected": counts.reshape(len(self.points), _HALVES, -1).mean(axis=1), "varying": varying}


def sparse_enough(context: Context, point: Point, max_false: float, blocks: Sequence[RegionSet]) -> Point:
    """Raise each view's lam from the tuned one, as little as lets the bound be met."""
    points = [point, *(Point.rounded(point.gamma, np.multiply(point.lam, factor)) for factor in _FACTORS[1:])]
    arrays, pairs = context.execute("sparsity", TrialHalves(context.model, points)), context.settings.resamples // 2
    largest = {each.view: each.members.sum(axis=1).max() for each in blocks if each.kind == "ld_block"}
    tau, lam = thresholds(pairs)[np.abs(thresholds(pairs) - _REACHABLE).argmin()], []
    for m, view in enumerate(context.settings.views):
        selected = arrays["selected"][:, m] / _MARGIN
        chance = np.minimum(selected * largest.get(view, 1) / max(arrays["varying"][m], 1), 1)
        # A region's part of `max_false` is its chance level over the sum of all of them, which is about `selected`.
        met = tail(tau, chance, pairs) * selected <= max_false * chance
        lam.append(points[int(met.argmax()) if met.any() else -1].lam[m])
    return Point(point.gamma, tuple(lam))
