"""Nested cross-validation. All that looks at the outcome, tuning and selection alike, stays inside an outer fold."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.resampling.jobs import Arrays, Workspace
from coreg_dask.resampling.scores import HeldOut, apply_fit, auc_over_folds, by_fold
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.marginal import Marginal
from coreg_dask.solvers.prediction import LinearScore
from coreg_dask.steps.fits import pack
from coreg_dask.steps.setup import Context, Convergence, Setup
from coreg_dask.steps.tuning import Grid, as_points, choose, point_columns, search

_SELECTIONS = "model", "t-test"


@dataclass(frozen=True, eq=False)
class OuterFolds:
    grid: Grid
    fold: np.ndarray
    batch = 1

    @property
    def items(self) -> int:
        return int(self.fold.max()) + 1

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        training, held = self.fold != items.start, np.flatnonzero(self.fold == items.start)
        inner, model = replace(design, training=training, outer=1 + items.start), self.grid.model
        point, weights = self.grid.only_point, np.ones(len(workspace.views))
        if point is None or (model.predicts and len(weights) > 1):
            trials = search(workspace.execute, inner, self.grid, min(self.items, len(set(design.families[training]))))
            chosen = trials[choose(trials)]
            point, weights = chosen.point, chosen.held_out.weights(inner, model.logistic)
        problem = Problem(model.solver(point, design.outcome is not None), inner.rows(), design.outcome)
        (solution,) = workspace.solve([problem])
        arrays = {
            **pack([solution], coefficients=False),
            "point": np.array([[point.gamma, *point.lam]]),
            "view_weights": weights[None],
            "held_out": apply_fit(workspace, design, problem, solution, held),
        }
        if design.outcome is not None and model.predicts:
            arrays |= _classify(workspace, inner, problem, solution, held)
        return arrays


def _classify(workspace: Workspace, design: Design, problem: Problem, solution: Solution, held: np.ndarray) -> Arrays:
    """A linear SVM on the selected features, and on as many chosen by t-test, for each view and then for all.

    The classes are those of a binary outcome, or else the two sides of the training subjects' median.
    """
    from sklearn.svm import LinearSVC

    assert design.outcome is not None
    rows, training = problem.rows, design.active
    classes = design.outcome if design.binary else _halves(design.outcome, training)
    (tested,) = workspace.solve([Problem(Marginal(tuple(map(len, solution.features))), rows, classes)])
    margins = np.full((len(held), len(_SELECTIONS), len(workspace.views) + 1), classes[training].mean() - 0.5)
    for selection, fit in enumerate((solution, tested)):
        columns = [
            LinearScore.of(view, rows, features, np.eye(len(features)))(view.values, design.covariates).T
            for view, features in zip(workspace.views, fit.features, strict=True)
        ]
        for place, values in enumerate([*columns, np.hstack(columns)]):
            if values.size and np.ptp(classes[training]):
                machine = LinearSVC(dual=False).fit(values[training], classes[training])
                margins[:, selection, place] = machine.decision_function(values[held])
    return {"classes": classes[held], "margins": margins}


def _halves(outcome: np.ndarray, training: np.ndarray) -> np.ndarray:
    """Those at the median join the smaller side, or a score with a ceiling would have one class only."""
    median = np.median(outcome[training])
    return 1.0 * min(
        outcome > median, outcome >= median, key=lambda upper: abs(2 * upper[training].sum() - training.sum())
    )


def nest(context: Context) -> Nested:
    grid, design, model = Grid.of(context.model, context.settings), context.design, context.model
    fold = deal_folds(design, grid.folds(context.settings.folds, design))
    arrays = context.execute("nested", OuterFolds(grid, fold))
    held_out = HeldOut.of(fold, arrays["held_out"], len(context.settings.views)).with_weights(arrays["view_weights"])
    scores = held_out.scores(design, predicts=model.predicts, logistic=model.logistic)
    return Nested.of(context.setup, arrays, held_out, scores)


@dataclass(frozen=True, eq=False, repr=False)
class Nested:
    """Held-out performance, with the tuning repeated inside each outer fold.

    Attributes
    ----------
    scores : dict
        `rss` and `correlation`, `auc` for two classes, and `deviance` under the logistic loss.
    table : DataFrame
        `nested.tsv`: what each outer fold chose.
    predictions : Series or None
        Each subject's held-out prediction; log-odds under the logistic loss. CCA has none.
    folds : Series
        The outer fold in which each subject was held out.
    classification : DataFrame or None
        `classification.tsv`: a linear SVM on the model's features, and on as many chosen by t-test.
    warnings : list of str
        What weakens the result.
    """

    setup: Setup
    gamma: Annotated[np.ndarray, "outer_fold"]
    lam: Annotated[np.ndarray, "outer_fold, view"]
    selected: Annotated[np.ndarray, "outer_fold, view"]
    view_weights: Annotated[np.ndarray, "outer_fold, view"]
    converged: Annotated[np.ndarray, "outer_fold"]
    held_out: HeldOut
    overall: Annotated[dict[str, np.ndarray], ""]
    classes: Annotated[np.ndarray | None, "subject"]
    """Those of a binary outcome, or else the side of the training subjects' median."""
    margins: Annotated[np.ndarray | None, "subject, selection, views"]
    """The SVM's held-out decision values, on each view and then on all of them."""
    classification: pd.DataFrame | None
    warnings: list[str]

    @classmethod
    def of(cls, setup: Setup, arrays: Arrays, held_out: HeldOut, scores: dict[str, float]) -> Nested:
        classes = margins = table = None
        if "margins" in arrays:
            classes, margins = (arrays[name][np.argsort(by_fold(held_out.fold))] for name in ("classes", "margins"))
            table = _classification(list(setup.metas), arrays["selected"].mean(axis=0), held_out.fold, classes, margins)
        return cls(
            setup,
            arrays["point"][:, 0],
            arrays["point"][:, 1:],
            arrays["selected"],
            arrays["view_weights"],
            arrays["converged"],
            held_out,
            {name: np.array(value) for name, value in scores.items()},
            classes,
            margins,
            table,
            Convergence.of(arrays["converged"]).warnings("the outer folds"),
        )

    @property
    def scores(self) -> dict[str, float]:
        return {name: float(value) for name, value in self.overall.items()}

    @property
    def convergence(self) -> Convergence:
        return Convergence.of(self.converged)

    @property
    def table(self) -> pd.DataFrame:
        points = point_columns(self.setup, as_points(self.gamma, self.lam))
        counts = {f"features_{view}": self.selected[:, m] for m, view in enumerate(self.setup.metas)}
        return pd.DataFrame({"fold": range(len(self.gamma)), **points, **counts, "converged": self.converged})

    @property
    def predictions(self) -> pd.Series | None:
        if np.isnan(self.scores["rss"]):
            return None
        return pd.Series(self.held_out.prediction, self.setup.cohort.subjects, name="prediction")

    @property
    def folds(self) -> pd.Series:
        return pd.Series(self.held_out.fold, self.setup.cohort.subjects, name="fold")

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {value:.3g}" for name, value in self.scores.items() if not np.isnan(value))
        return f"<Nested cross-validation: {scores}>"


def _classification(
    views: list[str], counts: np.ndarray, fold: np.ndarray, classes: np.ndarray, margins: np.ndarray
) -> pd.DataFrame:
    rows, names = [], [*views, "+".join(views)] if len(views) > 1 else views
    for place, (name, features) in enumerate(zip(names, [*counts, counts.sum()], strict=False)):
        for number, selection in enumerate(_SELECTIONS):
            margin = margins[:, number, place]
            right = (margin > 0) == classes
            error = (np.bincount(fold, right) / np.bincount(fold)).std(ddof=1) / np.sqrt(fold.max() + 1)
            rows.append((name, selection, features, right.mean(), error, auc_over_folds(fold, classes, margin)[0]))
    return pd.DataFrame(rows, columns=["views", "selection", "features", "accuracy", "accuracy_se", "auc"])
