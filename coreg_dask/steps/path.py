"""The stability path: selection frequencies along lam, on the same resamples at each value."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.models.base import Model, Point
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import draw
from coreg_dask.resampling.jobs import Arrays, Fits, Workspace
from coreg_dask.solvers.batch import Problem
from coreg_dask.steps.fits import Coefficients, pack
from coreg_dask.steps.setup import Context, Convergence, Setup
from coreg_dask.steps.tuning import as_points, point_columns

_FACTORS = np.geomspace(2, 0.5, 9)


@dataclass(frozen=True)
class PathFits(Fits):
    """Every point on the first resample, then on the second."""

    model: Model
    points: list[Point]
    scheme: str
    resamples: int = field(compare=False)

    @property
    def items(self) -> int:
        return self.resamples * len(self.points)

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        plan = [divmod(item, len(self.points)) for item in items]
        rows = {number: design.rows(draw(design, self.scheme, number)) for number in {number for number, _ in plan}}
        solvers = [self.model.solver(point, design.outcome is not None) for point in self.points]
        return pack(list(workspace.solve([Problem(solvers[at], rows[number], design.outcome) for number, at in plan])))


def around(point: Point) -> list[Point]:
    """From twice a point's lam to half of it."""
    lams = (tuple(float(f"{lam * factor:.4g}") for lam in point.lam) for factor in _FACTORS)
    return [Point(point.gamma, lam) for lam in dict.fromkeys(lams)]


def trace_path(context: Context, points: list[Point]) -> StabilityPath:
    job = PathFits(context.model, points, context.settings.scheme, context.settings.resamples)
    return StabilityPath.of(context.setup, points, context.execute("path", job))


@dataclass(frozen=True, eq=False)
class ViewPath:
    """The features of one view that were ever selected, the most often selected first."""

    feature: Annotated[np.ndarray, "entry"]
    frequency: Annotated[np.ndarray, "entry, point"]


@dataclass(frozen=True, eq=False, repr=False)
class StabilityPath:
    """Selection frequencies along lam.

    Attributes
    ----------
    frequency : dict of DataFrame
        For each view, a row for each feature that was ever selected, and a column for each lam from the largest.
    points : list of Point
        The gamma and lam of those columns.
    warnings : list of str
        What weakens the result.
    """

    setup: Setup
    gamma: Annotated[np.ndarray, "point"]
    lam: Annotated[np.ndarray, "point, view"]
    views: dict[str, ViewPath]
    convergence: Convergence
    warnings: list[str]

    @classmethod
    def of(cls, setup: Setup, points: list[Point], arrays: Arrays) -> StabilityPath:
        views = {}
        for m, (view, meta) in enumerate(setup.metas.items()):
            chosen = Coefficients.unpack(arrays, m, meta.width).matrix()
            counts = np.array([chosen[at :: len(points)].sum(axis=0) for at in range(len(points))]).T
            order = np.argsort(-counts.sum(axis=1), kind="stable")[: np.count_nonzero(counts.any(axis=1))]
            views[view] = ViewPath(order, counts[order] / setup.settings.resamples)
        gamma, lam = (np.array(values, float) for values in zip(*points, strict=True))
        convergence = Convergence.of(arrays["converged"])
        return cls(setup, gamma, lam, views, convergence, convergence.warnings("the stability path"))

    @property
    def points(self) -> list[Point]:
        return as_points(self.gamma, self.lam)

    @cached_property
    def frequency(self) -> dict[str, pd.DataFrame]:
        lams = pd.Index(point_columns(self.setup, self.points)["lam"], name="lam")
        return {
            view: pd.DataFrame(path.frequency, self.setup.metas[view].features.index[path.feature], lams)
            for view, path in self.views.items()
        }

    def __repr__(self) -> str:
        return f"<Stability path over {len(self.gamma)} values of lam>"
