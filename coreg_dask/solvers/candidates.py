"""The few hundred features of each view on which a fit works between scans."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from coreg_dask.solvers import turns
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.memory import Buffers
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.turns import Pool


@dataclass
class Candidates:
    """What a fit knows of one view: its coefficients, its candidates, and a bound on every other feature."""

    selected: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    coef: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    features: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    scanned: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    """The residuals at the last scan."""
    cutoff: float = np.inf
    """No other feature's gradient was longer then."""
    rank: tuple[int, float] | None = None
    """Until the candidates have been scored in float64: how many to keep, and the least gradient worth keeping."""

    def propose(self, features: np.ndarray, residuals: np.ndarray, count: int, floor: float) -> None:
        """Take a scan's answer, of which `gather` keeps the `count` longest gradients that reach `floor`.

        It decides in float64, so the choice does not depend on how the scan was rounded, which varies with the batch.
        """
        self.features, self.scanned, self.rank = features, residuals.copy(), (count, floor)

    def take_all(self, width: int) -> None:
        self.features, self.cutoff = np.arange(width), 0.0

    def bound(self, residuals: np.ndarray) -> float:
        """The longest gradient that a feature outside the candidates can have now. Columns have length 1."""
        if self.cutoff in (0, np.inf):
            return self.cutoff
        stretch = np.vdot(residuals, self.scanned) / (np.vdot(self.scanned, self.scanned) or 1.0)
        moved = residuals - stretch * self.scanned
        (a, b), (_, c) = moved @ moved.T
        return abs(stretch) * self.cutoff + np.sqrt((a + c) / 2 + np.hypot((a - c) / 2, b))


def gather(views: Sequence[Columns], rows: Rows, lists: Sequence[Candidates], buffers: Buffers) -> Pool:
    """Standardise each view's selected features and candidates."""
    features = [union(entry.selected, entry.features) for entry in lists]
    pool = Pool.empty([len(chosen) for chosen in features], len(rows), buffers)
    for m, (view, entry, chosen) in enumerate(zip(views, lists, features, strict=True)):
        columns, _ = rows.standardise(view, chosen, pool.columns[m, : len(chosen)])
        pool.features[m, : len(chosen)] = chosen
        held = np.searchsorted(chosen, entry.selected)
        pool.coef[m][:, held] = entry.coef
        if entry.rank:
            gradient = np.empty((2, len(chosen)))
            turns.gradients(columns, entry.scanned, gradient)
            lengths, (count, floor) = np.hypot(*gradient), entry.rank
            entry.cutoff = max(floor, np.partition(lengths, -count)[-count] if len(chosen) >= count else 0) * (1 - 1e-9)
            kept = lengths >= entry.cutoff
            kept[held] = True
            entry.features, entry.rank = chosen[kept], None
            columns[~kept] = 0
    return pool


def union(*features: np.ndarray) -> np.ndarray:
    """The sorted union of arrays of features."""
    both = np.sort(np.concatenate([*features, [-1]]))  # several times faster than np.union1d
    return both[1:][both[1:] != both[:-1]]


def record(pool: Pool, lists: Sequence[Candidates]) -> None:
    """Copy the pool's non-zero coefficients into the candidate lists."""
    for m, entry in enumerate(lists):
        held = np.flatnonzero(pool.coef[m].any(axis=0))
        entry.selected, entry.coef = pool.features[m, held], pool.coef[m][:, held]


def share_ties(pool: Pool, tol: float) -> bool:
    """Give columns that are identical up to sign equal shares of their coefficient. Return whether there were any."""
    found = False
    for m, size in enumerate(pool.sizes):
        near = np.flatnonzero(pool.excess[m, :size] >= -2 * tol - 1e-9)  # a twin has the same gradient
        columns = pool.columns[m, near]
        probe = np.abs(columns @ np.cos(np.arange(columns.shape[1]) ** 2.0))  # twins agree in any projection
        order = np.argsort(probe)
        close = np.flatnonzero(np.diff(probe[order]) < 1e-5)
        suspects = union(order[close], order[close + 1])
        products = columns[suspects] @ columns[suspects].T
        signs = np.sign(products) * (np.abs(products) > turns.TIE)
        if np.count_nonzero(signs) > len(suspects):
            coef, found = pool.coef[m], True
            coef[:, near[suspects]] = coef[:, near[suspects]] @ signs / np.abs(signs).sum(axis=0)
    return found
