"""Honest scores: everything that looks at the outcome, tuning and selection alike, happens inside each outer fold."""

from dataclasses import dataclass, replace

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.fits import pack
from coreg_dask.resampling.grids import Grid
from coreg_dask.resampling.jobs import Arrays, Bench
from coreg_dask.resampling.scores import held_out
from coreg_dask.resampling.tuning import tune
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.marginal import Marginal
from coreg_dask.solvers.prediction import LinearScore

SELECTIONS = "model", "t-test"


@dataclass(frozen=True, eq=False)
class OuterFolds:
    grid: Grid
    home: np.ndarray
    batch = 1

    @property
    def items(self) -> int:
        return int(self.home.max()) + 1

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        training, held = self.home != items.start, np.flatnonzero(self.home == items.start)
        inner = replace(design, training=training, outer=1 + items.start)
        if self.grid.size == 1:
            point = self.grid.rounds(bench.execute, inner)[0][0]
        else:
            tuned = tune(bench.execute, inner, self.grid, min(self.items, len(set(design.families[training]))))
            point = tuned.points[tuned.chosen]
        problem = Problem(self.grid.recipe.method(point, design.outcome is not None), inner.rows(), design.outcome)
        (solution,) = bench.solve([problem])
        arrays = {
            **pack([solution]),
            "weights": training[None],
            "point": np.array([[point.gamma, *point.lam]]),
            "held_out": held_out(bench, design, problem, solution, held),
        }
        if design.outcome is not None and not self.grid.recipe.canonical:
            arrays |= _classify(bench, inner, problem, solution, held)
        return arrays


def _classify(bench: Bench, design: Design, problem: Problem, solution: Solution, held: np.ndarray) -> Arrays:
    """A linear SVM on the selected features, and on as many chosen by t-test, for each view and then for all.

    The classes are those of a binary outcome, or else the two sides of the training subjects' median.
    """
    from sklearn.svm import LinearSVC

    assert design.outcome is not None
    rows, training = problem.rows, design.active
    classes = design.outcome if design.binary else _halves(design.outcome, training)
    (tested,) = bench.solve([Problem(Marginal(tuple(map(len, solution.features))), rows, classes)])
    margins = np.full((len(held), len(SELECTIONS), len(bench.views) + 1), classes[training].mean() - 0.5)
    for selection, fit in enumerate((solution, tested)):
        columns = [
            LinearScore.of(view, rows, features, np.eye(len(features)))(view.values, design.covariates).T
            for view, features in zip(bench.views, fit.features, strict=True)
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
