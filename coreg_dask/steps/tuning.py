"""Tuning: cross-validation over a grid, and the rule that chooses a point."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from coreg_dask.models.base import Model, Point
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.resampling.jobs import Arrays, Execute, Fits, Single, Workspace
from coreg_dask.resampling.scores import HeldOut, apply_fit, is_sizeable
from coreg_dask.settings import Settings
from coreg_dask.solvers.batch import Problem
from coreg_dask.steps.fits import pack
from coreg_dask.steps.setup import Context, Convergence, Setup

if TYPE_CHECKING:
    from coreg_dask.estimators.base import MultiView

_NOTICEABLE = 0.15  # of a score's standard error, from one lam to the next


@dataclass(frozen=True)
class Grid:
    """What to try. Without `lams`, the model places its default points from the data."""

    model: Model
    gammas: Sequence[float]
    lams: Sequence[Sequence[float]] | None

    @classmethod
    def of(cls, model: Model, settings: Settings) -> Grid:
        gammas = settings.gamma or model.default_gammas(len(settings.views), settings.outcome is not None)
        return cls(model, gammas, settings.lam)

    @property
    def size(self) -> int:
        return len(self.gammas) * (self.model.lams_in_grid if self.lams is None else len(self.lams))

    @property
    def only_point(self) -> Point | None:
        """The grid's one point, if there is nothing to tune."""
        return Point(self.gammas[0], tuple(self.lams[0])) if self.lams and self.size == 1 else None

    def folds(self, wanted: int, design: Design) -> int:
        """With nothing to tune the folds only score the model, so a small study gets fewer and no refusal."""
        return min(wanted, int(design.families.max()) + 1) if self.only_point else wanted

    def rounds(self, execute: Execute, design: Design) -> list[list[Point]]:
        """The first points, and then each extension to lower values of lam."""
        if self.lams is not None:
            return [[Point(gamma, tuple(lam)) for gamma in self.gammas for lam in self.lams]]
        arrays = execute("grid", DefaultPoints(self.model, self.gammas), design)
        points = iter(as_points(arrays["gamma"], arrays["lam"]))
        return [[next(points) for _ in range(size)] for size in arrays["sizes"]]


@dataclass(frozen=True)
class DefaultPoints(Single):
    model: Model
    gammas: Sequence[float]

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        rounds = self.model.grid(workspace, design, self.gammas)
        gamma, lam = zip(*(point for points in rounds for point in points), strict=True)
        return {"gamma": np.array(gamma, float), "lam": np.array(lam, float), "sizes": np.array([*map(len, rounds)])}


@dataclass(frozen=True, eq=False)
class FoldFits(Fits):
    """Every point on the first fold, then on the second. A fold's points share their column scales and first scan."""

    model: Model
    points: list[Point]
    fold: np.ndarray

    @property
    def items(self) -> int:
        return (int(self.fold.max()) + 1) * len(self.points)

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        plan = [divmod(item, len(self.points)) for item in items]
        rows = {fold: design.rows((self.fold >= 0) & (self.fold != fold)) for fold in {fold for fold, _ in plan}}
        solvers = [self.model.solver(point, design.outcome is not None) for point in self.points]
        problems = [Problem(solvers[point], rows[fold], design.outcome) for fold, point in plan]
        solutions = list(workspace.solve(problems))
        held_out = [
            apply_fit(workspace, design, problem, solution, np.flatnonzero(self.fold == fold))
            for (fold, _), problem, solution in zip(plan, problems, solutions, strict=True)
        ]
        return {**pack(solutions, coefficients=False), "held_out": np.vstack(held_out)}


@dataclass(frozen=True, eq=False)
class Trial:
    """One point, fitted on every fold."""

    point: Point
    held_out: HeldOut
    scores: dict[str, float]
    selected: np.ndarray
    """For each view, the mean count of features."""
    unconverged: int


def best(trials: Sequence[Trial]) -> int:
    """The trial with the lowest RSS; with nothing to predict, the highest correlation."""
    rss = _column(trials, "rss")
    return int(_column(trials, "correlation").argmax() if np.isnan(rss[0]) else rss.argmin())


def choose(trials: Sequence[Trial]) -> int:
    """Among the trials within one standard error of the lowest RSS, the one with the highest correlation.

    Only a correlation that is clearly above 0 counts. If none is, there is no reason to make the views agree, and the
    lowest RSS at the lowest such gamma is taken.
    """
    rss, lowest = _column(trials, "rss"), best(trials)
    if np.isnan(rss[0]):
        return lowest
    near = rss <= rss[lowest] + trials[lowest].scores["rss_se"] + 1e-12
    correlation, subjects = np.nan_to_num(_column(trials, "correlation")), len(trials[0].held_out.fold)
    clear = (correlation > 2 * _column(trials, "correlation_se")) & [
        is_sizeable(1 - r * r, subjects) for r in correlation
    ]
    return int(np.lexsort((rss, np.array([trial.point.gamma for trial in trials]), -correlation * clear, ~near))[0])


def _column(trials: Sequence[Trial], name: str) -> np.ndarray:
    return np.array([trial.scores[name] for trial in trials])


def search(execute: Execute, design: Design, grid: Grid, folds: int) -> list[Trial]:
    """Score the grid, and extend it downwards while the best or the chosen point still improves there."""
    fold, model = deal_folds(design, folds), grid.model
    trials: list[Trial] = []
    for number, points in enumerate(grid.rounds(execute, design), 1):
        arrays = execute("tuning" if number == 1 else f"tuning-{number}", FoldFits(model, points, fold), design)
        point_of_row = np.concatenate([np.arange(len(points)).repeat(size) for size in np.bincount(fold[fold >= 0])])
        for at, point in enumerate(points):
            held_out = HeldOut.of(fold, arrays["held_out"][point_of_row == at], len(point.lam))
            held_out = held_out.weighted(design, model.logistic) if model.predicts else held_out
            scores = held_out.scores(design, predicts=model.predicts, logistic=model.logistic)
            selected, converged = (arrays[name][at :: len(points)] for name in ("selected", "converged"))
            trials.append(Trial(point, held_out, scores, selected.mean(axis=0), int(np.count_nonzero(~converged))))
        if not any(_still_improves(trials, at) for at in (best(trials), choose(trials))):
            break
    return trials


def _still_improves(trials: Sequence[Trial], at: int) -> bool:
    """Whether a trial has the lowest lam of its gamma, and is noticeably better than the one before it."""
    trial = trials[at]
    others = [each for each in trials if each.point.gamma == trial.point.gamma and each is not trial]
    if not others or (before := min(others, key=lambda each: each.point.lam)).point.lam < trial.point.lam:
        return False
    gains = {
        "rss": before.scores["rss"] - trial.scores["rss"],
        "correlation": trial.scores["correlation"] - before.scores["correlation"],
    }
    return any(gain > _NOTICEABLE * trial.scores[f"{name}_se"] for name, gain in gains.items())


def tune(context: Context) -> Tuning:
    grid = Grid.of(context.model, context.settings)
    trials = search(context.execute, context.design, grid, grid.folds(context.settings.folds, context.design))
    chosen, lowest = choose(trials), best(trials)
    # A model without an outcome has a default grid that spans all useful penalties, so its edge is no cause for worry.
    watched = [chosen] if grid.lams else [chosen, lowest] * context.model.predicts
    weights = trials[chosen].held_out.weights(context.design, context.model.logistic)
    on_edge = any(_still_improves(trials, at) for at in watched)
    return Tuning.of(context.setup, trials, chosen, lowest, on_edge, weights)


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """Held-out scores over a grid, and the point that was chosen. Its scores are optimistic, since they chose it.

    Attributes
    ----------
    table : DataFrame
        `cv.tsv`: a row for each point.
    point : Point
        The chosen gamma and lam.
    scores : dict
        That point's `rss`, `correlation` and so on.
    view_weights : ndarray of shape (views,)
        How much each view's prediction counts at that point, as fitted to the held-out predictions.
    best_model : estimator
        An unfitted estimator at that point.
    folds : Series
        The fold in which each subject was held out.
    warnings : list of str
        What weakens the result.
    """

    setup: Setup
    gamma: Annotated[np.ndarray, "point"]
    lam: Annotated[np.ndarray, "point, view"]
    point_scores: Annotated[dict[str, np.ndarray], "point"]
    selected: Annotated[np.ndarray, "point, view"]
    unconverged: Annotated[np.ndarray, "point"]
    chosen: int
    best: int
    """The point with the lowest RSS; with nothing to predict, the highest correlation."""
    on_edge: bool
    """Lower values of lam than were tried might do better."""
    held_out: HeldOut
    """At the chosen point."""
    view_weights: Annotated[np.ndarray, "view"]
    warnings: list[str]

    @classmethod
    def of(
        cls, setup: Setup, trials: Sequence[Trial], chosen: int, best: int, on_edge: bool, weights: np.ndarray
    ) -> Tuning:
        unconverged, held_out = np.array([trial.unconverged for trial in trials]), trials[chosen].held_out
        warnings = Convergence(len(trials) * held_out.folds, int(unconverged.sum())).warnings("cross-validation")
        if on_edge:
            warnings.append("The best lam is the lowest that was tried. Lower values of `lam` may predict better.")
        gamma, lam = (np.array(values, float) for values in zip(*(trial.point for trial in trials), strict=True))
        scores = {name: _column(trials, name) for name in trials[0].scores}
        selected = np.array([trial.selected for trial in trials])
        return cls(setup, gamma, lam, scores, selected, unconverged, chosen, best, on_edge, held_out, weights, warnings)

    @cached_property
    def points(self) -> list[Point]:
        return as_points(self.gamma, self.lam)

    @property
    def point(self) -> Point:
        return self.points[self.chosen]

    @property
    def scores(self) -> dict[str, float]:
        return self.scores_at(self.chosen)

    def scores_at(self, point: int) -> dict[str, float]:
        return {name: float(values[point]) for name, values in self.point_scores.items()}

    @property
    def predicts(self) -> bool:
        return not np.isnan(self.scores["rss"])

    @property
    def convergence(self) -> Convergence:
        return Convergence(len(self.gamma) * self.held_out.folds, int(self.unconverged.sum()))

    @cached_property
    def table(self) -> pd.DataFrame:
        points = point_columns(self.setup, self.points)
        table = pd.DataFrame({name: points.pop(name) for name in ("gamma", "lam")} | self.point_scores)
        table["features"] = self.selected.sum(axis=1)
        table[[f"features_{view}" for view in self.setup.metas]] = self.selected
        table = table.assign(**points, unconverged=self.unconverged, chosen=table.index == self.chosen)
        return table.sort_values("gamma", kind="stable", ignore_index=True)

    @property
    def folds(self) -> pd.Series:
        return pd.Series(self.held_out.fold, self.setup.cohort.subjects, name="fold")

    @property
    def best_model(self) -> MultiView:
        from coreg_dask.estimators.catalogue import tuned_estimator  # Workers have no need of scikit-learn.

        return tuned_estimator(self.setup.settings, self.point, tuple(self.view_weights.tolist()))

    def __repr__(self) -> str:
        gamma = f"gamma {self.point.gamma:g}, " * self.setup.model.has_gamma
        return f"<Tuning of {self.setup.model.title} over {len(self.gamma)} points: {gamma}lam {self.point.text}>"

    def _repr_html_(self) -> str:
        return self.table[self.table["chosen"]].drop(columns="chosen").to_html(index=False, float_format="%.3g")


def as_points(gamma: np.ndarray, lam: np.ndarray) -> list[Point]:
    return [Point(each, tuple(penalties)) for each, penalties in zip(gamma.tolist(), lam.tolist(), strict=True)]


def point_columns(setup: Setup, points: Sequence[Point]) -> dict[str, Any]:
    """`lam` is a number, or where the views' differ, text such as 0.015:0.065 with a column for each view."""
    columns: dict[str, Any] = {"gamma": [point.gamma if setup.model.predicts else np.nan for point in points]}
    if all(len(set(point.lam)) == 1 for point in points):
        return columns | {"lam": [point.lam[0] for point in points]}
    per_view = {f"lam_{view}": [point.lam[m] for point in points] for m, view in enumerate(setup.metas)}
    return columns | {"lam": [point.text for point in points]} | per_view
