"""The fit to all subjects, and its refits on bootstrap draws or half-samples."""

from dataclasses import dataclass, replace

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import draw
from coreg_dask.resampling.fits import pack
from coreg_dask.resampling.jobs import FITS_IN_BATCH, Arrays, Bench
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.prediction import Predictor
from coreg_dask.solvers.recipe import Point, Recipe
from coreg_dask.solvers.rows import Rows


@dataclass(frozen=True)
class Refits:
    """Item 0 is the fit to all subjects, with its predictor and each view's constant features. Item i is resample i."""

    recipe: Recipe
    point: Point
    scheme: str
    resamples: int
    batch = FITS_IN_BATCH

    @property
    def items(self) -> int:
        return 1 + self.resamples

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        method = self.recipe.method(self.point, design.outcome is not None)
        # Unless the outcome starts it, theta's sign is arbitrary, and each batch turns to the fit to all subjects.
        unsigned = self.recipe.canonical or self.recipe.init == "ridge" or design.outcome is None
        numbers = sorted({0, *items}) if unsigned else items
        weights = [draw(design, self.scheme, i - 1) if i else design.active.astype(np.int32) for i in numbers]
        problems = [Problem(method, design.rows(each), design.outcome) for each in weights]
        solutions = list(bench.solve(problems))
        if unsigned:
            reference = _scores(bench, problems[0].rows, solutions[0])
            solutions[1:] = [align(each, _scores(bench, problems[0].rows, each), reference) for each in solutions[1:]]
        arrays = {**pack(solutions[-len(items) :]), "weights": np.array(weights[-len(items) :])}
        if items.start == 0:
            predictor = Predictor.of(bench.views, problems[0].rows, design.outcome, solutions[0])
            arrays |= predictor.arrays()
            arrays |= {f"constant.{m}": np.flatnonzero(view.shrink == 0) for m, view in enumerate(bench.views)}
        return arrays


@dataclass(frozen=True)
class PathFits:
    """Every point on the first resample, then on the second."""

    recipe: Recipe
    points: list[Point]
    scheme: str
    resamples: int
    batch = FITS_IN_BATCH

    @property
    def items(self) -> int:
        return self.resamples * len(self.points)

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        plan = [divmod(item, len(self.points)) for item in items]
        rows = {number: design.rows(draw(design, self.scheme, number)) for number in {number for number, _ in plan}}
        methods = [self.recipe.method(point, design.outcome is not None) for point in self.points]
        return pack(list(bench.solve([Problem(methods[at], rows[number], design.outcome) for number, at in plan])))


def align(solution: Solution, scores: np.ndarray, reference: np.ndarray) -> Solution:
    """Reorder and flip the components, so that their scores best match the reference's."""
    from scipy.optimize import linear_sum_assignment

    likeness = reference @ scores.T
    places, order = linear_sum_assignment(np.abs(likeness), maximize=True)
    signs = np.where(likeness[places, order] < 0, -1.0, 1.0)[:, None]
    return replace(solution, theta=[part[order] * signs for part in solution.theta])


def _scores(bench: Bench, rows: Rows, solution: Solution) -> np.ndarray:
    """(components, views * rows). Scores show a likeness where two fits chose different features of one locus."""
    parts = []
    for view, features, theta in zip(bench.views, solution.features, solution.theta, strict=True):
        score = np.zeros((len(theta), len(rows)))
        for here, columns, _ in rows.chunks(view, features):
            score += theta[:, here] @ columns
        parts.append(score / np.maximum(np.linalg.norm(score, axis=1, keepdims=True), 1e-300))
    return np.hstack(parts)
