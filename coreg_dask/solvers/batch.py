"""Advances many fits in step. A fit is a generator that yields scans and returns its solution."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.scan import Answer, Scan, Scanner
from coreg_dask.solvers.sharing import NO_HELPERS, Helpers

_WORTH_SHARING = 1_000_000  # values in the views. Smaller fits spend their time in Python, one thread at a time.
type Scanning[T] = Generator[Scan, Answer, T]


@dataclass
class Solution:
    """One fit's sparse coefficients on the standardised scale, and its certificate."""

    features: list[np.ndarray]
    """Per view, the selected features in ascending order."""
    alpha: list[np.ndarray]
    """Per view, (selected,): the part that predicts the outcome."""
    theta: list[np.ndarray]
    """Per view, (components, selected): the part that agrees with the other views."""
    converged: bool
    optimality: float
    sweeps: int
    scans: int
    offsets: np.ndarray | None = None
    """Under the logistic loss, each view's unpenalised coefficients on the covariates' basis."""
    targets: np.ndarray | None = None
    """MT-CoReg's t_q, (views, rows), in the fit's space."""

    @classmethod
    def unsupervised(
        cls, features: list[np.ndarray], theta: list[np.ndarray], move: float, tol: float, steps: int
    ) -> Solution:
        """A solution with no alpha. Each component's sign makes the first view's largest weight positive."""
        first = np.pad(theta[0], ((0, 0), (0, 1)))
        signs = np.where(np.take_along_axis(first, np.abs(first).argmax(axis=1)[:, None], axis=1) < 0, -1.0, 1.0)
        alpha = [np.zeros(len(chosen)) for chosen in features]
        return cls(features, alpha, [part * signs for part in theta], bool(move <= tol), float(move), steps, steps)


class Solver(Protocol):
    """A model with all of its parameters set."""

    def fit(self, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None) -> Scanning[Solution]: ...


@dataclass(frozen=True)
class Problem:
    solver: Solver
    rows: Rows
    outcome: np.ndarray | None


def solve(
    views: Sequence[Columns],
    problems: Sequence[Problem],
    check_cancelled: Callable[[], None] = lambda: None,
    helpers: Helpers = NO_HELPERS,
) -> list[Solution]:
    """Fit all the problems, with one pass over a view for each round of their requests.

    `check_cancelled` is called between steps, and may raise to abandon the batch.
    """
    fits = [problem.solver.fit(views, problem.rows, problem.outcome) for problem in problems]
    if sum(view.width * view.subjects for view in views) < _WORTH_SHARING:
        helpers = NO_HELPERS
    scanners = [Scanner(view, [problem.rows for problem in problems], helpers) for view in views]
    waiting: dict[int, Scan] = {}
    solutions: dict[int, Solution] = {}

    def advance(answered: Iterator[tuple[int, Answer | None]]) -> None:
        for i, answer in answered:
            check_cancelled()
            try:
                waiting[i] = next(fits[i]) if answer is None else fits[i].send(answer)
            except StopIteration as end:
                solutions[i] = end.value

    helpers.share(advance, [(i, None) for i in range(len(fits))])
    while waiting:
        for view in turn_order(views):
            if served := sorted(i for i, request in waiting.items() if request.view == view):
                answers = scanners[view].answer([waiting.pop(i) for i in served])
                helpers.share(advance, list(zip(served, answers, strict=True)))
    return [solutions[i] for i in range(len(fits))]


def turn_order(views: Sequence[Columns]) -> list[int]:
    """Widest view first. Equal widths go by their content, so that the user's order never matters."""
    widths = [view.width for view in views]
    tied = len(set(widths)) < len(widths)
    return sorted(range(len(views)), key=lambda m: (-widths[m], np.abs(views[m].mean).sum() if tied else 0))
