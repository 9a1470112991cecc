"""Cross-validation over a grid, and the rule that chooses a point."""

from dataclasses import dataclass

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.resampling.fits import pack
from coreg_dask.resampling.grids import Grid
from coreg_dask.resampling.jobs import FITS_IN_BATCH, Arrays, Bench, Execute, Single
from coreg_dask.resampling.scores import Scorer, held_out
from coreg_dask.solvers.batch import Problem
from coreg_dask.solvers.recipe import Point, Recipe


@dataclass(frozen=True)
class Folds(Single):
    """A job of its own, so that a stored run keeps its folds whatever becomes of the random generator."""

    count: int

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        return {"home": deal_folds(design, self.count)}


@dataclass(frozen=True, eq=False)
class FoldFits:
    """Every point of the first fold, then of the second: a fold's points share their column scales and first scan."""

    recipe: Recipe
    points: list[Point]
    home: np.ndarray
    batch = FITS_IN_BATCH

    @property
    def items(self) -> int:
        return (int(self.home.max()) + 1) * len(self.points)

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        plan = [divmod(item, len(self.points)) for item in items]
        weights = {fold: (self.home >= 0) & (self.home != fold) for fold, _ in plan}
        rows = {fold: design.rows(mask) for fold, mask in weights.items()}
        methods = [self.recipe.method(point, design.outcome is not None) for point in self.points]
        problems = [Problem(methods[point], rows[fold], design.outcome) for fold, point in plan]
        solutions = list(bench.solve(problems))
        scored = [
            held_out(bench, design, problem, solution, np.flatnonzero(self.home == fold))
            for (fold, _), problem, solution in zip(plan, problems, solutions, strict=True)
        ]
        opened = np.array([weights[fold] for fold, point in plan if point == 0], bool).reshape(-1, design.subjects)
        fits = pack(solutions, coefficients=self.recipe.model != "rcca")  # which has one for every feature
        return {**fits, "weights": opened, "held_out": np.vstack(scored)}


@dataclass
class Tuned:
    points: list[Point]
    scores: list[dict[str, float]]
    selected: np.ndarray
    """(points, views): the mean count of features."""
    unconverged: np.ndarray
    """For each point, the folds whose fit did not converge."""
    home: np.ndarray
    on_edge: bool = False
    """The best point still has the lowest lam of a grid that has been extended as far as it goes."""

    def column(self, name: str) -> np.ndarray:
        return np.array([scores[name] for scores in self.scores])

    @property
    def predicts(self) -> bool:
        return not np.isnan(self.scores[0]["rss"])

    @property
    def lowest(self) -> int:
        """The point with the lowest RSS; with no outcome, the highest correlation."""
        return int(self.column("rss").argmin() if self.predicts else self.column("correlation").argmax())

    @property
    def chosen(self) -> int:
        """Among the points within one standard error of the lowest RSS, the highest correlation."""
        if not self.predicts:
            return self.lowest
        rss, correlation = self.column("rss"), np.nan_to_num(self.column("correlation"))
        near = rss <= rss[self.lowest] + self.scores[self.lowest]["rss_se"] + 1e-12
        return int(np.lexsort((rss, -correlation, ~near))[0])


def tune(execute: Execute, design: Design, grid: Grid, folds: int) -> Tuned:
    """Score the grid, and extend it downwards while the best point lies on its edge."""
    home, recipe = execute("folds", Folds(folds), design)["home"], grid.recipe
    scorer = Scorer(design, home, grid.views, not recipe.canonical, recipe.logistic)
    tuned = Tuned([], [], np.empty((0, grid.views)), np.empty(0, int), home)
    rounds = grid.rounds(execute, design)
    for number, points in enumerate(rounds, 1):
        arrays = execute(f"tuning-{number}", FoldFits(recipe, points, home), design)
        point_of_row = np.concatenate([np.arange(len(points)).repeat(size) for size in np.bincount(home[home >= 0])])
        tuned.points += points
        tuned.scores += [scorer(arrays["held_out"][point_of_row == point]) for point in range(len(points))]
        tuned.selected = np.vstack([tuned.selected, arrays["selected"].reshape(folds, len(points), -1).mean(axis=0)])
        tuned.unconverged = np.append(tuned.unconverged, (~arrays["converged"]).reshape(folds, -1).sum(axis=0))
        edge = {point.gamma: point for point in points}.values()
        tuned.on_edge = len(rounds) > 1 and any(tuned.points[best] in edge for best in (tuned.lowest, tuned.chosen))
        if not tuned.on_edge:
            break
    return tuned
