"""Dense canonical pairs, found among the subjects and never from a features x features matrix.

A view's weights are Z'a for a dual vector a, and its scores are Z'Za. Given a few orthonormal weight vectors per view
in that form, the best pairs among them are a small eigenproblem. Small studies use every principal axis, which is
exact. Large ones, and the start of sparse CCA, add a vector per scan until nothing is left to gain (Davidson's method).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coreg_dask.solvers.batch import Scanning, Solution
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.scan import Scan
from coreg_dask.solvers.spectrum import DENSE_LIMIT, spectrum, weights_of

_TOL, _MOST_VECTORS = 1e-5, 200


class Pairs(NamedTuple):
    duals: list[np.ndarray]  # per view, (components, rows)
    scores: list[np.ndarray]
    values: np.ndarray
    residual: float = 0.0


@dataclass(frozen=True)
class RidgeCanonical:
    """Ridge CCA: view m's covariance is X'X/n + lam[m] I. Weights give scores of mean square 1."""

    lam: tuple[float, ...]
    components: int

    def fit(self, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None) -> Scanning[Solution]:
        pairs = yield from ridge_pairs(views, range(len(views)), rows, self.lam, self.components)
        weights = [weights_of(view, rows, duals) for view, duals in zip(views, pairs.duals, strict=True)]
        features = [np.flatnonzero(part.any(axis=0)) for part in weights]
        theta = [part[:, chosen] for part, chosen in zip(weights, features, strict=True)]
        return Solution.unsupervised(features, theta, pairs.residual, _TOL, 1)


def ridge_pairs(
    views: Sequence[Columns], numbers: Sequence[int], rows: Rows, ridges: Sequence[float], count: int
) -> Scanning[Pairs]:
    """The leading ridge-CCA pairs, with scores of length 1. `numbers` are the views' numbers in the batch."""
    signs = np.ones((len(views), len(views), len(rows)))
    if all(min(view.width, len(rows)) <= DENSE_LIMIT for view in views):
        spectra = [spectrum(view, rows) for view in views]
        duals, scores = ([axes * sizes[:, None] ** power for axes, sizes in spectra] for power in (-1, 1))
        pairs = _best(duals, scores, signs, ridges, count)
    else:
        pairs = yield from leading_pairs(lambda m, dual: gram_product(numbers[m], rows, dual), signs, ridges, count)
    lengths = [np.maximum(np.linalg.norm(score, axis=1, keepdims=True), 1e-300) for score in pairs.scores]
    duals, scores = ([part / length for part, length in zip(side, lengths, strict=True)] for side in pairs[:2])
    return pairs._replace(duals=duals, scores=scores)


def gram_product(view: int, rows: Rows, dual: np.ndarray) -> Scanning[np.ndarray]:
    answer = yield Scan(view, rows, rows.residual(dual)[None], 1, floor=np.inf, back=True)
    assert answer.back is not None
    return answer.back


def leading_pairs(
    multiply: Callable[[int, np.ndarray], Scanning[np.ndarray]],
    signs: np.ndarray,
    ridges: Sequence[float],
    count: int,
    tol: float = _TOL,
) -> Scanning[Pairs]:
    """Maximise the sum over views m < q of score' diag(signs[m, q]) score. `multiply` turns a dual into a score.

    An infinite ridge constrains the length of the weights alone, which gives the cross-covariance's singular pairs.
    """
    views, rng, size = range(len(ridges)), np.random.default_rng(0), int(signs.shape[2])
    duals, scores = ([np.empty((0, size)) for _ in views] for _ in range(2))

    def extend(m: int, dual: np.ndarray) -> Scanning[float]:
        """Add to view m what is new in the weights of this dual vector, and return their length."""
        score = yield from multiply(m, dual)
        whole = dual @ score
        for _ in range(2):
            known = scores[m] @ dual
            dual, score = dual - known @ duals[m], score - known @ scores[m]
        if (new := dual @ score) <= max(1e-4 * whole, (tol / 3) ** 2):  # Anything less may be rounding.
            return 0.0
        duals[m], scores[m] = np.vstack([duals[m], dual / new**0.5]), np.vstack([scores[m], score / new**0.5])
        return float(new**0.5)

    worst = 0.0
    for component in range(count):
        for m in views:
            follows = m and len(scores[m - 1])
            yield from extend(m, signs[m, m - 1] * scores[m - 1][-1] if follows else rng.standard_normal(size))
        while True:
            residual = 0.0
            for m in views:
                pairs = _best(duals, scores, signs, ridges, count)
                dual, score, value = pairs.duals[m][component], pairs.scores[m][component], pairs.values[component]
                if value > 0:
                    gradient = np.sum([signs[m, q] * pairs.scores[q][component] for q in views if q != m], axis=0)
                    held = dual if np.isinf(ridges[m]) else score + ridges[m] * dual
                    residual = max(residual, (yield from extend(m, gradient / value - held)))
            if residual <= tol or max(map(len, duals)) >= _MOST_VECTORS * (component + 1):
                break
        worst = max(worst, residual)
    return _best(duals, scores, signs, ridges, count)._replace(residual=worst)


def _best(
    duals: list[np.ndarray], scores: list[np.ndarray], signs: np.ndarray, ridges: Sequence[float], count: int
) -> Pairs:
    """The best pairs within each view's orthonormal weight vectors; zeros where there are fewer than `count`."""
    whiteners = []
    for score, ridge in zip(scores, ridges, strict=True):
        if np.isinf(ridge):
            whiteners.append(np.eye(len(score)))
        else:
            squares, mix = np.linalg.eigh(score @ score.T)
            whiteners.append(mix.T / np.sqrt(np.maximum(squares + ridge, 1e-300))[:, None])
    white = [whitener @ score for whitener, score in zip(whiteners, scores, strict=True)]
    blocks = [[(one * signs[m, q]) @ two.T * (m != q) for q, two in enumerate(white)] for m, one in enumerate(white)]
    owner = np.repeat(np.arange(len(scores)), [len(score) for score in scores])
    values, vectors = np.linalg.eigh(np.vstack([np.hstack(row) for row in blocks]))
    found = min(count, int(np.count_nonzero(values > 1e-12)))
    best, largest = np.zeros((count, len(values))), np.zeros(count)
    best[:found], largest[:found] = vectors.T[::-1][:found] * np.sqrt(len(scores)), values[::-1][:found]
    mixes = [best[:, owner == m] @ whitener for m, whitener in enumerate(whiteners)]
    combined = ([mix @ part for mix, part in zip(mixes, side, strict=True)] for side in (duals, scores))
    return Pairs(next(combined), next(combined), largest)
