"""A fold, bootstrap draw or half-sample: row weights, and the standardisation that they imply.

A fit works in its own space: one entry per row that has weight, times the root of that row's share. There a
standardised column is a unit vector orthogonal to the intercept and covariates, and x'r/n is a plain dot product.
"""

from collections.abc import Iterator

import numpy as np

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.gaps import Fill
from coreg_dask.solvers.registers import prefetch

# With less than this share of its length left after the covariates, a column holds only float32 rounding.
_NOTHING_LEFT = 1e-6
_CHUNK_VALUES = 1 << 18
_PREFETCHED = 2048  # bytes of a coming column. The processor foresees the rest.


class Rows:
    """The rows of one fit, or of all the grid points of one fold."""

    def __init__(self, weights: np.ndarray, covariates: np.ndarray) -> None:
        self.subjects = len(weights)
        self.index = np.flatnonzero(weights)
        self.root = np.sqrt(weights[self.index] / weights.sum(dtype=float))
        self.basis, self.to_covariates = _span(self.root, covariates[self.index])

    def __len__(self) -> int:
        return len(self.index)

    def enter(self, values: np.ndarray) -> np.ndarray:
        """Per-subject values in the fit's space."""
        return values[..., self.index] * self.root

    def residual(self, vectors: np.ndarray) -> np.ndarray:
        """What the intercept and covariates leave of vectors in the fit's space."""
        return vectors - (vectors @ self.basis.T) @ self.basis

    def spanned(self) -> np.ndarray:
        """An orthonormal basis of the intercept and covariates in which these rows count once, and the others not."""
        basis = np.zeros((len(self.basis), self.subjects))
        basis[:, self.index] = np.linalg.qr((self.basis / self.root).T)[0].T
        return basis

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """The regression of per-subject values on [1, covariates], over these rows."""
        return self.enter(values) @ self.basis.T @ self.to_covariates

    def outcome(self, values: np.ndarray) -> tuple[np.ndarray, float]:
        """The standardised outcome and its scale; zeros where nothing of it is left."""
        entered = self.enter(values - values[self.index[0]])
        left = self.residual(entered)
        scale = float(np.linalg.norm(left))
        return (left / scale, scale) if scale > _NOTHING_LEFT * np.linalg.norm(entered) else (0 * left, 0.0)

    def standardise(
        self, view: Columns, features: np.ndarray, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """These features standardised in float64, and the factor that did it: 0 where no variance is left."""
        out = np.empty((len(features), len(self))) if out is None else out
        factor = np.empty(len(features))
        raw, places = view.locate(features)
        _standardise(
            raw,
            places,
            view.mean[features],
            view.missing,
            view.fill.of(features),
            self.index,
            self.root,
            self.basis,
            out,
            factor,
        )
        return out, factor

    def chunks(self, view: Columns, features: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """`standardise` for any number of features: yields a slice of `features` with its columns and factors."""
        step = max(16, _CHUNK_VALUES // len(self))
        for start in range(0, len(features), step):
            here = slice(start, start + step)
            yield here, *self.standardise(view, features[here])


def _span(root: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the intercept and covariates, and the slopes on [1, covariates] of each basis vector.

    Collinear covariates, and levels that these rows lack, add nothing to the basis.
    """
    slopes = np.eye(1, 1 + covariates.shape[1])
    if not covariates.size:
        return root[None].copy(), slopes
    centre = covariates[0] + root**2 @ (covariates - covariates[0])
    centred = (covariates - centre).T * root
    length = np.linalg.norm(centred, axis=1)
    shrink = np.divide(1, length, out=np.zeros_like(length), where=length > 0)
    mix, sizes, basis = np.linalg.svd(centred * shrink[:, None], full_matrices=False)
    kept = sizes > _NOTHING_LEFT
    recipe = (mix[:, kept] / sizes[kept]).T * shrink
    return np.vstack([root, basis[kept]]), np.vstack([slopes, np.column_stack([-recipe @ centre, recipe])])


@kernel
def _standardise(
    raw: np.ndarray,
    places: np.ndarray,
    mean: np.ndarray,
    missing: float,
    gaps: Fill,
    index: np.ndarray,
    root: np.ndarray,
    basis: np.ndarray,
    out: np.ndarray,
    factor: np.ndarray,
) -> None:
    whole = np.empty(raw.shape[1])
    for j in range(len(places)):
        place, fill = np.uint64(places[j]), mean[j]
        coming = np.intp(raw.ctypes.data) + np.intp(places[min(j + 2, len(places) - 1)]) * raw.strides[0]
        for line in range(0, min(raw.strides[0], _PREFETCHED), 64):
            prefetch(coming + line)  # type: ignore[call-arg]
        for i in range(len(whole)):
            value = raw[place, i]
            whole[i] = value if (value == value) & (value != missing) else fill
        if gaps.slot[j] >= 0:
            for i in range(len(whole)):
                if raw[place, i] != raw[place, i] or raw[place, i] == missing:
                    for k in range(gaps.terms.shape[1]):
                        whole[i] += gaps.slopes[gaps.slot[j], k] * gaps.terms[i, k]
        first = whole[index[0]]  # a column that is constant on these rows becomes exactly 0
        for i in range(len(index)):
            out[j, i] = whole[np.uint64(index[i])]
        before = level = 0.0
        for i in range(len(index)):
            value = out[j, i] = (out[j, i] - first) * root[i]
            before += value * value
            level += value * root[i]
        after = before - level * level
        if len(basis) > 1 or after < 1e-3 * before:
            after, level = _project(out[j], basis), 0.0
        scale = factor[j] = 1 / np.sqrt(after) if after > _NOTHING_LEFT**2 * before else 0.0
        for i in range(len(index)):
            out[j, i] = (out[j, i] - level * root[i]) * scale


@kernel
def _project(z: np.ndarray, basis: np.ndarray) -> float:
    """Take the basis out of `z`, and return its sum of squares. Four vectors at a time spare most loads and stores."""
    fours = len(basis) - len(basis) % 4
    for k in range(0, fours, 4):
        a = b = c = d = 0.0
        for i in range(len(z)):
            a, b = a + z[i] * basis[k, i], b + z[i] * basis[k + 1, i]
            c, d = c + z[i] * basis[k + 2, i], d + z[i] * basis[k + 3, i]
        for i in range(len(z)):
            z[i] -= a * basis[k, i] + b * basis[k + 1, i] + c * basis[k + 2, i] + d * basis[k + 3, i]
    for k in range(fours, len(basis)):
        a = 0.0
        for i in range(len(z)):
            a += z[i] * basis[k, i]
        for i in range(len(z)):
            z[i] -= a * basis[k, i]
    total = 0.0
    for i in range(len(z)):
        total += z[i] * z[i]
    return total
