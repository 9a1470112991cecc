"""A standardised view's principal axes, in float64."""

import numpy as np
from scipy.linalg import eigh

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows

DENSE_LIMIT = 2500
"""A view with more rows and more columns than this is not decomposed whole."""
_WHOLE_GRAM = 1500  # rows; beyond this, a few leading axes are quicker found by iteration
_GRAM_STEP = 512


def spectrum(view: Columns, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The left singular vectors, (rank, rows), and singular values, largest first."""
    everything = np.arange(view.width)
    if len(everything) <= len(rows):
        _, sizes, axes = np.linalg.svd(rows.standardise(view, everything)[0], full_matrices=False)
    else:
        squares, vectors = np.linalg.eigh(gram(view, rows, everything))
        sizes, axes = np.sqrt(np.maximum(squares[::-1], 0)), vectors.T[::-1]
    kept = sizes > 1e-6 * sizes[0]
    return axes[kept], sizes[kept]


def weights_of(view: Columns, rows: Rows, duals: np.ndarray) -> np.ndarray:
    """Z'a for each of the (vectors, rows) `duals`."""
    return np.hstack([duals @ columns.T for _, columns, _ in rows.chunks(view, np.arange(view.width))])


def gram(view: Columns, rows: Rows, features: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """Z'Z of these standardised features, (rows, rows)."""
    total: np.ndarray = np.zeros((len(rows), len(rows)), dtype)
    for start in range(0, len(features), _GRAM_STEP):
        columns: np.ndarray = rows.standardise(view, features[start : start + _GRAM_STEP])[0].astype(dtype, copy=False)
        total += columns.T @ columns
    return total


def leading_axes(view: Columns, rows: Rows, features: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` principal axes of these features, (axes, rows), and their sums of squares, largest first."""
    count = min(count, len(rows))
    if len(features) <= min(len(rows) // 2, 10 * count):
        _, sizes, axes = np.linalg.svd(rows.standardise(view, features)[0], full_matrices=False)
        squares = sizes**2
    elif len(rows) <= _WHOLE_GRAM:
        squares, vectors = eigh(gram(view, rows, features), subset_by_index=(len(rows) - count, len(rows) - 1))
        squares, axes = squares[::-1], vectors.T[::-1]
    else:
        axes, squares = _block_krylov(view, rows, features, count)
    kept = np.flatnonzero(squares > 1e-10 * squares[0])[:count]
    return axes[kept], squares[kept]


def _block_krylov(
    view: Columns, rows: Rows, features: np.ndarray, count: int, passes: int = 8
) -> tuple[np.ndarray, np.ndarray]:
    """Components that stand clear of the rest, as ancestry does, are exact after a few passes."""
    basis = images = np.empty((0, len(rows)))
    block = np.random.default_rng(0).standard_normal((count + 10, len(rows)))
    for _ in range(passes):
        fresh = np.linalg.qr(np.vstack([basis, block]).T)[0].T[len(basis) :]
        block = np.zeros_like(fresh)
        for _, columns, _ in rows.chunks(view, features):
            block += (fresh @ columns.T) @ columns
        basis, images = np.vstack([basis, fresh]), np.vstack([images, block])
    squares, mix = np.linalg.eigh(basis @ images.T)
    return (mix.T @ basis)[::-1], squares[::-1]
