"""A standardised view's principal axes, in float64."""

import numpy as np

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows

DENSE_LIMIT = 2500
"""A view with more rows and more columns than this is not decomposed whole."""


def spectrum(view: Columns, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors, (rank, rows), and singular values, largest first."""
    everything = np.arange(view.width)
    if view.width <= len(rows):
        _, sizes, axes = np.linalg.svd(rows.standardise(view, everything)[0], full_matrices=False)
    else:
        gram = np.zeros((len(rows), len(rows)))
        for _, columns, _ in rows.chunks(view, everything):
            gram += columns.T @ columns
        squares, vectors = np.linalg.eigh(gram)
        sizes, axes = np.sqrt(np.maximum(squares[::-1], 0)), vectors.T[::-1]
    kept = sizes > 1e-6 * sizes[0]
    return axes[kept], sizes[kept]


def weights_of(view: Columns, rows: Rows, duals: np.ndarray) -> np.ndarray:
    """Z'a for each of the (vectors, rows) `duals`."""
    return np.hstack([duals @ columns.T for _, columns, _ in rows.chunks(view, np.arange(view.width))])


def principal_weights(view: Columns, rows: Rows, count: int) -> np.ndarray:
    """The weights, (at most `count`, features), of the leading principal components, scaled to mean square 1."""
    if min(view.width, len(rows)) <= DENSE_LIMIT:
        axes, sizes = spectrum(view, rows)
    else:
        axes, sizes = _block_krylov(view, rows, count)
    weights = weights_of(view, rows, axes[:count] / sizes[:count, None] ** 2)
    return weights * np.sign(np.take_along_axis(weights, np.abs(weights).argmax(axis=1)[:, None], axis=1))


def _block_krylov(view: Columns, rows: Rows, count: int, passes: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Components that stand clear of the rest, as ancestry does, are exact after a few passes."""
    basis = images = np.empty((0, len(rows)))
    block = np.random.default_rng(0).standard_normal((count + 10, len(rows)))
    for _ in range(passes):
        fresh = np.linalg.qr(np.vstack([basis, block]).T)[0].T[len(basis) :]
        block = np.zeros_like(fresh)
        for _, columns, _ in rows.chunks(view, np.arange(view.width)):
            block += (fresh @ columns.T) @ columns
        basis, images = np.vstack([basis, fresh]), np.vstack([images, block])
    squares, mix = np.linalg.eigh(basis @ images.T)
    return (mix.T @ basis)[::-1][:count], np.sqrt(squares[::-1][:count])
