"""The covariance of an outcome between subjects, and the transform that removes it.

Relatives resemble each other, and a noisy site varies more than the rest. Once both the outcome and the features are
whitened, a feature's test is a plain correlation, and the outcome's values can be permuted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from scipy.special import fdtrc

from coreg_dask.association import triangles
from coreg_dask.association.kinship import LARGEST_BLOCK, RelatedPairs
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows

_LARGE = 64  # From this size a block gets LAPACK's routines for triangles, in float32.
_LEAST_OWN = 0.02  # of the variance is each subject's own, which keeps twins from making the covariance singular
_CLOSE_ENOUGH, _MOST_STEPS = 0.05, 25  # The first is a share of the subjects' own variance.
_UNEQUAL = 1e-3  # Sites are weighted only if their variances differ at this level.
_BORROWED = 4  # A site's variance is shrunk to the pooled one by so many subjects' worth.


@dataclass(frozen=True, eq=False)
class Blocks:
    """Sets of subjects of one size. Subjects of different sets are independent."""

    members: np.ndarray  # (sets, size)
    patterns: np.ndarray  # (patterns, sets, size, size): the ways in which the members may resemble each other


def sparse_blocks(labels: np.ndarray, families: np.ndarray, pairs: RelatedPairs | None) -> list[Blocks]:
    """A block for each label, with the pattern of sharing a family and, if `pairs` are given, that of kinship."""
    order = np.argsort(labels, kind="stable")
    seat = np.empty(len(labels), int)
    seat[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    labels = np.unique(np.column_stack([labels, seat // LARGEST_BLOCK]), axis=0, return_inverse=True)[1]
    sizes, order, seat, found = np.bincount(labels)[labels], np.argsort(labels, kind="stable"), seat % LARGEST_BLOCK, []
    for size in np.unique(sizes):
        members = order[sizes[order] == size].reshape(-1, size)
        patterns = [families[members][:, :, None] == families[members][:, None, :]]
        if pairs is not None:
            inside = (labels[pairs.first] == labels[pairs.second]) & (sizes[pairs.first] == size)
            first, second = pairs.first[inside], pairs.second[inside]
            which = np.searchsorted(labels[members[:, 0]], labels[first])
            patterns.append(kinship := np.tile(np.eye(size, dtype=np.float32), (len(members), 1, 1)))
            kinship[which, seat[first], seat[second]] = kinship[which, seat[second], seat[first]] = pairs.relatedness[
                inside
            ]
        found.append(Blocks(members, np.array(patterns, np.float32)))
    return found


def site_weights(residuals: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """One over each site's variance, if Levene's test says that they differ. Otherwise every weight is 1."""
    sites = np.unique(sites, return_inverse=True)[1]
    counts, sizes = np.bincount(sites), np.abs(residuals)
    means, freedom = np.bincount(sites, sizes) / counts, (len(counts) - 1, len(sites) - len(counts))
    between, within = counts @ np.square(means - sizes.mean()), np.square(sizes - means[sites]).sum()
    if min(freedom) < 1 or not within or fdtrc(*freedom, between / freedom[0] / (within / freedom[1])) > _UNEQUAL:
        return np.ones(len(sites))
    squares = np.square(residuals)
    return ((counts - 1 + _BORROWED) / (np.bincount(sites, squares) + _BORROWED * squares.mean()))[sites]


class Whitening:
    """Turns values into unit vectors that are free of the covariates, and whose entries are uncorrelated.

    The covariance is the identity and the blocks' patterns, weighted by `shares`. With no blocks, this is the
    standardisation of `rows`.
    """

    def __init__(self, rows: Rows, blocks: Sequence[Blocks] = (), shares: ArrayLike = (1.0,)) -> None:
        self.rows, self.shares = rows, np.array(shares)
        self.blocks = list(blocks) if self.shares[1:].any() else []
        self._roots = [_inverse_root(each, self.shares) for each in self.blocks]
        self.basis = np.linalg.qr(self._apply(rows.basis).T)[0].T if self.blocks else rows.basis

    @classmethod
    def fitted(
        cls, rows: Rows, blocks: Sequence[Blocks], values: np.ndarray, start: np.ndarray | None = None
    ) -> Whitening:
        """Find the shares by restricted maximum likelihood, with steps of average information."""
        if not blocks:
            return cls(rows)
        count, target = len(blocks[0].patterns), rows.outcome(values)[0]
        shares = np.array([0.7, *[0.3 / count] * count]) if start is None else start
        current = cls(rows)
        for _ in range(_MOST_STEPS):
            try:
                current = cls(rows, blocks, shares)
            except np.linalg.LinAlgError:  # A kinship with its small entries cut off need not be positive definite.
                shares = (shares + (current.shares if len(current.shares) > 1 else np.eye(1 + count)[0])) / 2
                continue
            step = current._better_shares(blocks, target) - shares
            if np.abs(step).max() < _CLOSE_ENOUGH * shares[0]:
                break
            # Newton's step overshoots towards a singular covariance, from where it would return only slowly.
            shares = shares + step * min(1, shares[0] / max(-3 * step[0], 1e-12))
        return current

    @property
    def freedom(self) -> int:
        """What is left to a test of one feature."""
        return len(self.rows) - len(self.basis) - 1

    def outcome(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """The unit vector of per-subject values, and the length that it had."""
        vector, scale = self.rows.outcome(values)
        vectors, lengths = self._finish(vector[None])
        return vectors[0], scale * lengths[0]

    def features(self, view: Columns, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The unit vectors of features, and one over the length that each had: 0 where nothing was left."""
        columns, factor = self.rows.standardise(view, features)
        columns, lengths = self._finish(columns)
        return columns, factor / lengths

    def residual(self, vectors: np.ndarray) -> np.ndarray:
        basis = self.basis.astype(vectors.dtype, copy=False)
        return vectors - (vectors @ basis.T) @ basis

    def _finish(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.blocks:
            return vectors, np.ones(len(vectors))
        vectors = self.residual(self._apply(vectors))
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-300)
        return vectors / lengths[:, None], lengths

    def _apply(self, vectors: np.ndarray, *, transpose: bool = False) -> np.ndarray:
        """Multiply (vectors, rows) by the inverse of the covariance's Cholesky factor, or by its transpose."""
        out = np.empty_like(vectors) if self.blocks else vectors
        for blocks, roots in zip(self.blocks, self._roots, strict=True):
            if isinstance(roots, np.ndarray):
                parts = vectors[:, blocks.members].transpose(1, 0, 2) @ (roots if transpose else roots.mT)
                out[:, blocks.members] = parts.transpose(1, 0, 2)
                continue
            for members, root in zip(blocks.members, roots, strict=True):
                part = vectors.take(members, axis=1).astype(np.float32).T
                out[:, members] = triangles.multiply(root, part, transpose).T
        return out

    def _better_shares(self, blocks: Sequence[Blocks], target: np.ndarray) -> np.ndarray:
        """One Newton step, which keeps every share at 0 or above."""
        white = self.residual(self._apply(target[None]))
        white *= np.sqrt(self.freedom + 1) / np.linalg.norm(white)  # The total variance is at its optimum.
        vectors = self._apply(np.vstack([white, self.basis]), transpose=True)
        images = np.stack([vectors, *np.empty((len(self.shares) - 1, *vectors.shape))])
        traces = np.zeros(len(self.shares))
        for number, each in enumerate(blocks):
            inverse = (
                _inverse(self._roots[number]) if self.blocks else np.eye(each.members.shape[1]) + 0 * each.patterns[0]
            )
            traces += [np.einsum("sii->", inverse), *(np.vdot(pattern, inverse) for pattern in each.patterns)]
            parts = vectors[:, each.members].transpose(1, 0, 2).astype(np.float32) @ each.patterns
            images[1:, :, each.members] = parts.transpose(0, 2, 1, 3)
        forms = np.einsum("pvi,vi->pv", images, vectors)
        score = forms.sum(axis=1) - traces
        pulled = self.residual(self._apply(images[:, 0]))
        # Patterns that are alike, as family and kinship are among pairs of siblings, would leave this singular.
        information = pulled @ pulled.T * (1 + 1e-3 * np.eye(len(pulled)))
        root, least = np.linalg.cholesky(information), _LEAST_OWN * np.eye(len(pulled))[0]
        shares = least + nnls(root.T, np.linalg.solve(root, information @ (self.shares - least) + score))[0]
        return shares / shares.sum()


def _inverse_root(blocks: Blocks, shares: np.ndarray) -> np.ndarray | list[np.ndarray]:
    covariance, size = np.tensordot(shares[1:].astype(np.float32), blocks.patterns, 1), blocks.members.shape[1]
    covariance[:, np.arange(size), np.arange(size)] += shares[0]
    if size < _LARGE:
        return np.linalg.inv(np.linalg.cholesky(covariance.astype(float)))
    return [triangles.invert_root(each.T) for each in covariance]


def _inverse(roots: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """The inverse covariance. A large block gives one triangle, doubled off the diagonal, which has the same traces."""
    if isinstance(roots, np.ndarray):
        return roots.mT @ roots
    halves = np.array([triangles.square(root).T for root in roots])
    diagonal = np.arange(halves.shape[1])
    halves *= 2
    halves[:, diagonal, diagonal] /= 2
    return halves
