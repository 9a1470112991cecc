"""Sparse CCA by soft-thresholded power iteration on K = X'Y/n, with K never formed.

A view is kept as its rows plus one more row per earlier component, that component's weights. The deflated K is then
X' diag(signs) Y, with sign 1 for a subject and -u'Kv for a component, and a score has an entry for each such row.
With more than two views, each pair has its own signs, and the sum of u'Kv over the pairs is maximised.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coreg_dask.solvers.batch import Scanning, Solution
from coreg_dask.solvers.candidates import union
from coreg_dask.solvers.canonical import gram_product, leading_pairs
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.scan import Scan

Sparse = tuple[np.ndarray, np.ndarray]  # sorted features, and weights with the features on the last axis

_NEAR = 0.85  # of the threshold makes a feature a candidate
_PLAIN_STEPS = 4  # After these, each scan is followed by steps on the candidates alone.
_CLOSER, _MOST_STEPS = 0.01, 30  # Those go on until they move this share of the scan's step.
_MOST_VALUES = 4_000_000  # in a view's candidates
_RESOLVED = 1e-3  # Once components are taken out, float32 resolves a start no more finely than this.


@dataclass(frozen=True)
class SparseCanonical:
    lam: tuple[float, ...]
    components: int
    tol: float
    max_iter: int

    def fit(self, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None) -> Scanning[Solution]:
        sides = [_Side(m, view, rows, self.lam[m]) for m, view in enumerate(views)]
        others = [[q for q in range(len(views)) if q != m] for m in range(len(views))]
        signs, worst, steps = np.ones((len(views), len(views), len(rows))), 0.0, 0
        close = min(self.tol * 10, max(*self.lam, 1e-5))  # Thresholding wipes out any smaller error of the start.
        for _ in range(self.components):
            ridges = [np.inf] * len(views)
            start = yield from leading_pairs(lambda m, dual: sides[m].multiply(dual), signs, ridges, 1, close)
            scores, move = [score[0] for score in start.scores], np.inf

            def dual(m: int, scores: list[np.ndarray] = scores, signs: np.ndarray = signs) -> np.ndarray:
                return np.sum([signs[m, q] * scores[q] for q in others[m]], axis=0)

            most, before = _MOST_STEPS, scores[-1]
            for step in range(self.max_iter):
                steps, last_move, move, settled = steps + 1, move, 0.0, scores[-1]
                for m, side in enumerate(sides):
                    scores[m], moved = yield from side.update(dual(m))
                    move = max(move, moved)
                if move <= self.tol:
                    break
                if step > _PLAIN_STEPS and move > last_move / 2 and (scores[-1] - settled) @ (settled - before) < 0:
                    most //= 2  # The steps on the candidates overshot, and could do so back and forth for ever.
                before = scores[-1]
                if most and _PLAIN_STEPS <= step < self.max_iter - 1 and all(side.is_sparse for side in sides):
                    _settle(sides, scores, dual, max(self.tol / 4, _CLOSER * move), most)
            shared = np.zeros((*signs.shape[:2], 1))
            for m, q in combinations(range(len(views)), 2):
                shared[m, q] = shared[q, m] = scores[m] @ (signs[m, q] * scores[q])
            worst, signs = max(worst, move), np.concatenate([signs, -shared], axis=2)
            close = max(close, _RESOLVED)
            for side, score in zip(sides, scores, strict=True):
                side.keep(score)
        return Solution.unsupervised(
            [s.earlier[0] for s in sides], [s.earlier[1] for s in sides], worst, self.tol, steps
        )


def _settle(
    sides: list[_Side], scores: list[np.ndarray], dual: Callable[[int], np.ndarray], tol: float, most: int
) -> None:
    """Step on the candidates alone, which brings the next scan closer. Only a scan can end a fit."""
    columns = [side.rows.standardise(side.view, side.candidates)[0] for side in sides]
    for _ in range(most):
        move = 0.0
        for m, side in enumerate(sides):
            scores[m], moved = side.update_candidates(dual(m), columns[m])
            move = max(move, moved)
        if move <= tol:
            return


class _Side:
    """One view's earlier components and present weights."""

    def __init__(self, number: int, view: Columns, rows: Rows, lam: float) -> None:
        self.number, self.view, self.rows, self.threshold = number, view, rows, lam / 2
        self.earlier: Sparse = np.empty(0, np.int64), np.empty((0, 0))
        self.earlier_scores = np.empty((0, len(rows)))
        self.present: Sparse = np.empty(0, np.int64), np.empty(0)
        self.candidates = np.empty(0, np.int64)
        self.rest = 0.0
        """The other features' sum of squared gradients at the last scan, over the squared length of its vector."""

    @property
    def is_sparse(self) -> bool:
        return 0 < len(self.candidates) * len(self.rows) <= _MOST_VALUES

    def multiply(self, dual: np.ndarray) -> Scanning[np.ndarray]:
        """The score of the weights that this dual vector stands for."""
        own, extra, weights = dual[: len(self.rows)], dual[len(self.rows) :], self.earlier[1]
        product = yield from gram_product(self.number, self.rows, own)
        known = np.concatenate([extra @ self.earlier_scores, self.earlier_scores @ own + weights @ (extra @ weights)])
        # In a narrow view, the subjects' rows can all but cancel those of the earlier components.
        if len(extra) and own @ product + dual @ known < _RESOLVED * (own @ product):
            chunks = self.rows.chunks(self.view, np.arange(self.view.width))
            product = np.sum([(columns @ own) @ columns for _, columns, _ in chunks], axis=0)
        return known + np.pad(product, (0, len(extra)))

    def update(self, dual: np.ndarray) -> Scanning[tuple[np.ndarray, float]]:
        """Scale, soft-threshold and scale again. Return the new score, and the furthest that a weight moved."""
        own, extra = dual[: len(self.rows)], dual[len(self.rows) :]
        deflation = extra @ self.earlier[1]
        base = deflation @ deflation + 2 * extra @ (self.earlier_scores @ own)
        share = max((_NEAR * self.threshold) ** 2, 1e-30)  # above 0, so that the scan adds up the total
        answer = yield Scan(self.number, self.rows, own[None], self.view.width, share=share, base=base)
        features = union(answer.features, self.earlier[0])
        gradient, score = _spread((self.earlier[0], deflation), features), np.zeros(len(self.rows))
        cut = self.threshold * np.sqrt(answer.total) if answer.total > 1e-12 else np.inf
        for here, columns, _ in self.rows.chunks(self.view, features):
            gradient[here] += columns @ own
            score += _soften(gradient[here], cut) @ columns
        near = (np.abs(gradient) >= _NEAR * cut) | np.isin(features, self.earlier[0])
        self.candidates, self.rest = (
            features[near],
            max(answer.total - gradient[near] @ gradient[near], 0) / (own @ own or 1),
        )
        return self._take(features, _soften(gradient, cut), score)

    def update_candidates(self, dual: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, float]:
        own, extra = dual[: len(self.rows)], dual[len(self.rows) :]
        gradient = _spread((self.earlier[0], extra @ self.earlier[1]), self.candidates) + columns @ own
        weights = _soften(gradient, self.threshold * np.sqrt(gradient @ gradient + self.rest * (own @ own)))
        return self._take(self.candidates, weights, weights @ columns)

    def _take(self, features: np.ndarray, weights: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, float]:
        length = np.linalg.norm(weights) or 1.0
        score = np.concatenate([score, _spread(self.earlier, features) @ weights]) / length
        before, self.present = self.present, (features[weights != 0], weights[weights != 0] / length)
        both = union(before[0], self.present[0])
        return score, float(np.abs(_spread(before, both) - _spread(self.present, both)).max(initial=0))

    def keep(self, score: np.ndarray) -> None:
        """Make the present weights an earlier component."""
        features = union(self.earlier[0], self.present[0])
        self.earlier = features, np.vstack([_spread(self.earlier, features), _spread(self.present, features)])
        self.earlier_scores = np.vstack([self.earlier_scores, score[: len(self.rows)]])
        self.present = np.empty(0, np.int64), np.empty(0)


def _soften(gradient: np.ndarray, cut: float) -> np.ndarray:
    return np.sign(gradient) * np.maximum(np.abs(gradient) - cut, 0)


def _spread(sparse: Sparse, features: np.ndarray) -> np.ndarray:
    """The weights over a sorted superset of their features."""
    out = np.zeros((*sparse[1].shape[:-1], len(features)))
    out[..., np.searchsorted(features, sparse[0])] = sparse[1]
    return out
