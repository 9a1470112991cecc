"""MT-CoReg, CoReg and the lasso: scans find candidates, the views take turns on them, and a certificate ends it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coreg_dask.solvers import turns
from coreg_dask.solvers.batch import Scanning, Solution, turn_order
from coreg_dask.solvers.candidates import Candidates, gather, record, share_ties
from coreg_dask.solvers.canonical import ridge_pairs
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.memory import Buffers
from coreg_dask.solvers.products import ERROR
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.scan import Scan
from coreg_dask.solvers.turns import Logistic, Pool, State, Terms

# These decide which steps a fit takes. They are constants, so that its result is the same in any batch on any machine.
_ALL = 1024  # a view this narrow is never scanned: every feature is a candidate
_SHARE = 0.003  # of a view's features are candidates for each residual, which costs about a quarter of a scan
_FEWEST, _MOST = 300, 3000
_FEWEST_TALL, _FEWEST_VALUES = 64, 150_000  # Long columns cost more than a further scan, so there may be fewer.
_PER_SELECTED = 3  # candidates for each selected feature, if that is more
_WIDEN = 1.3  # times as many at each further scan of a slow fit, since few others will share that scan
_MOST_VALUES = 2_000_000  # in a view's candidates, unless its selected features need more
_FLOOR = 0.5  # of lam: a shorter gradient makes no candidate
_ROUGH = 0.005  # the optimality that is enough while another scan is due
_START_RIDGE = 1.0


@dataclass(frozen=True)
class Alternating:
    """MT-CoReg, or CoReg if `shared` (one vector serves as alpha and theta). At gamma 0 both are the lasso."""

    gamma: float
    lam: tuple[float, ...]
    tol: float
    max_iter: int
    shared: bool = False
    logistic: bool = False
    ridge_start: bool = False

    def lambda_max(self, views: int, spread: float = 1.0) -> float:
        """The least lam that selects nothing, divided by the highest correlation of a feature with the outcome.

        `spread` is the outcome's standard deviation. It matters only to the logistic loss, which does not rescale it.
        """
        alpha, theta = self.terms(views).start_residuals
        return float(np.hypot(alpha * spread if self.logistic else alpha, theta))

    def terms(self, views: int) -> Terms:
        outcome, others = 1.0 - self.gamma, float(self.gamma)
        if self.shared:
            return Terms(0.0, outcome, others, 0.0, outcome + others * (views - 1), False)
        return Terms(outcome, 0.0, others, outcome / 4 if self.logistic else outcome, others * (views - 1), True)

    def fit(self, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None) -> Scanning[Solution]:
        fit = _Fit(self, views, rows, outcome)
        yield from fit.open()
        while unsure := fit.improve():
            yield from fit.rescan(unsure)
        return fit.solution()


class _Fit:
    """One fit's progress. It holds the views in turn order, and holds no columns while it waits for a scan."""

    def __init__(self, solver: Alternating, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None) -> None:
        self.solver, self.rows, self.order = solver, rows, turn_order(views)
        self.views = [views[m] for m in self.order]
        self.terms = solver.terms(len(views))
        self.parts = [bool(self.terms.alpha_curvature), bool(self.terms.theta_curvature)]
        self.lists = [Candidates() for _ in views]
        self.sweeps, self.scans, self.optimality, self.idle = 0, 0, np.inf, False
        y = np.zeros(len(rows)) if outcome is None else rows.outcome(outcome)[0]
        shape = len(views), 2, len(rows)
        targets = np.tile(y * self.terms.normalise, (len(views), 1))
        self.state = State(y, np.zeros(shape), targets, np.zeros(shape), np.array(solver.lam, float)[self.order])
        self.logistic = None
        if solver.logistic and outcome is not None:
            self.logistic = Logistic(outcome[rows.index], rows.basis, np.zeros((len(views), len(rows.basis))))

    def open(self) -> Scanning[None]:
        """Find the first candidates: the columns that correlate most with the outcome."""
        y, start_residuals = self.state.outcome, np.array(self.terms.start_residuals)
        if self.solver.ridge_start and self.terms.theta_curvature:
            pairs = yield from ridge_pairs(self.views, self.order, self.rows, [_START_RIDGE] * len(self.views), 1)
            scores = np.array([score[0] for score in pairs.scores])
            self.state.targets[:] = scores * (-1 if scores.sum(axis=0) @ y < 0 else 1)
        for m, entry in enumerate(self.lists):
            if self.views[m].width <= _ALL:
                entry.take_all(self.views[m].width)
                continue
            if self.solver.ridge_start:
                continue  # with no candidates and no bound, the next round scans its residuals
            answer = yield Scan(self.order[m], self.rows, y[None], self._count(m))
            floor = _FLOOR * self.state.lam[m]
            likely = answer.squares * (start_residuals @ start_residuals) > floor**2 * (1 - ERROR)
            entry.propose(answer.features[likely], np.outer(start_residuals, y), self._count(m), floor)
        self.scans += 1

    def rescan(self, unsure: list[int]) -> Scanning[None]:
        for m in unsure:
            entry, residuals = self.lists[m], self.state.residuals[m]
            count, floor = self._count(m), _FLOOR * self.state.lam[m]
            answer = yield Scan(self.order[m], self.rows, residuals[self.parts], count, floor**2)
            entry.propose(answer.features, residuals, count, floor)
        self.scans += 1

    def _count(self, m: int) -> int:
        entry = self.lists[m]
        room, selected = _MOST_VALUES / len(self.rows), len(entry.selected)
        fewest = min(max(_FEWEST_VALUES / len(self.rows), _FEWEST_TALL), _FEWEST)
        count = max(min(_SHARE * sum(self.parts) * self.views[m].width, _MOST), _PER_SELECTED * selected)
        count = max(min(count * _WIDEN ** min(max(self.scans - 2, 0), 3), room), fewest, 1.5 * selected)
        # If the last candidates gave it nothing to do, more features tie for a place than were taken: twins, as a rule.
        return int(max(count, 2 * len(entry.features) * self.idle))

    def improve(self) -> list[int]:
        """Solve on the candidates, and return the views whose other features now need a scan."""
        self.buffers = Buffers.of_this_thread()  # Held here, they last until this thread's next fit.
        pool, tol = gather(self.views, self.rows, self.lists, self.buffers), self.solver.tol
        before = self.sweeps
        self._descend(pool, max(tol, _ROUGH))
        if not (unsure := self._unsure()):
            self._descend(pool, tol, self.optimality)
            if not (unsure := self._unsure()) and share_ties(pool, tol):
                self._descend(pool, np.inf)  # a check alone
        record(pool, self.lists)
        self.idle = self.sweeps == before
        # A fit that has run out of sweeps gets one more scan, so that its optimality covers every feature.
        return [] if before >= self.solver.max_iter else unsure

    def _descend(self, pool: Pool, tol: float, known: float = -1.0) -> None:
        left = self.solver.max_iter - self.sweeps
        self.optimality, sweeps = turns.descend(pool, self.state, self.terms, self.logistic, float(tol), left, known)
        self.sweeps += sweeps

    def _unsure(self) -> list[int]:
        """The views in which a feature that is no candidate could be a violator, or the twin of a selected one."""
        limits = self.state.lam * (1 - 2 * min(self.solver.tol, 0.1))
        return [m for m, entry in enumerate(self.lists) if entry.bound(self.state.residuals[m]) > limits[m]]

    def solution(self) -> Solution:
        lists, targets = [self.lists[m] for m in np.argsort(self.order)], self.state.targets[np.argsort(self.order)]
        # Turning every theta round gives another fixed point. Take the one whose scores rise with the outcome.
        sign = -1 if self.terms.normalise and targets.sum(axis=0) @ self.state.outcome < 0 else 1
        return Solution(
            [entry.selected for entry in lists],
            [entry.coef[int(self.solver.shared)] for entry in lists],
            [sign * entry.coef[1:] for entry in lists],
            bool(self.optimality <= self.solver.tol),
            float(self.optimality),
            self.sweeps,
            self.scans,
            None if self.logistic is None else self.logistic.offsets[np.argsort(self.order)],
            sign * targets,
        )
