"""A view as the solvers see it: raw columns, read a block or a few at a time, and never rescaled in place."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any, Protocol

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.gaps import Fill, regress_observed

MISSING_CALL = -127
_BLOCK_VALUES = 1 << 19


class Storage(Protocol):
    """A C-ordered (features, subjects) matrix, indexed by slices or arrays of features."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype: ...
    def __getitem__(self, features: Any, /) -> np.ndarray: ...
    def __setitem__(self, features: slice, values: np.ndarray, /) -> None: ...


class Columns:
    """The values of one view as given (int8, float32 or float64), with each feature's mean over its subjects."""

    missing: Any

    def __init__(self, raw: Storage, blocks: Iterable[tuple[int, np.ndarray]], keep: np.ndarray | None = None) -> None:
        """Fill `raw` from (first feature, (features, subjects) array) pairs, with the subjects in `keep` alone."""
        self.raw = raw
        self.width, self.subjects = raw.shape
        self.missing = np.float32(MISSING_CALL if raw.dtype == np.int8 else np.nan)
        self.mean, spread = np.empty(self.width), np.empty(self.width)
        self.gaps = np.empty(self.width, np.int32)
        self.fill = Fill.none(self.width, self.subjects)
        self._last_fill: tuple[np.ndarray, Fill] | None = None
        for start, block in blocks:
            here = slice(start, start + len(block))
            if keep is None and isinstance(raw, np.ndarray):
                raw[here] = block
                block = raw[here]
            else:
                raw[here] = block = np.require(block if keep is None else block.take(keep, 1), raw.dtype, ["C", "W"])
            _describe(block, self.missing, self.mean[here], spread[here], self.gaps[here])
        if not np.isfinite(spread).all():
            feature = np.flatnonzero(~np.isfinite(spread))[0]
            raise InputError(f"Column {feature} holds an infinity. Replace it by a number, or by NaN if it is missing.")
        precision = np.promote_types(raw.dtype, np.float32)
        # The scan rounds (value - centre) * shrink to float32, which then neither cancels nor overflows.
        self.centre = self.mean.astype(precision)
        self.shrink = np.divide(1, spread, out=np.zeros(self.width), where=spread > 0).astype(precision)

    @classmethod
    def of(cls, matrix: np.ndarray) -> Columns:
        """The columns of a (subjects, features) array. A column-major one is used where it lies."""
        dtype = matrix.dtype if matrix.dtype in (np.int8, np.float32) else np.float64
        blocks = ((here.start, matrix.T[here]) for here in _slices(*matrix.T.shape))
        usable = matrix.dtype == dtype and matrix.T.flags.carray
        return cls(matrix.T if usable else np.empty(matrix.T.shape, dtype), blocks)

    def given(self, basis: np.ndarray) -> Columns:
        """These columns, with their gaps filled from the covariates, given as an orthonormal basis with intercept."""
        if len(basis) == 1 or not self.gaps.any():
            return self
        if (last := self._last_fill) is None or not np.array_equal(last[0], basis):
            gapped, terms = np.flatnonzero(self.gaps), np.ascontiguousarray(basis.T)
            fill = Fill(np.full(self.width, -1, np.int32), np.empty((len(gapped), len(basis))), terms)
            fill.slot[gapped] = np.arange(len(gapped))
            for here in _slices(len(gapped), self.subjects):
                centred = self.observed(gapped[here]) - self.mean[gapped[here], None]
                fill.slopes[here] = regress_observed(np.nan_to_num(centred), np.isnan(centred), terms)
            self._last_fill = last = basis, fill
        filled = copy(self)
        filled.fill = last[1]
        return filled

    def slices(self) -> list[slice]:
        return _slices(self.width, self.subjects)

    def locate(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An array in memory that holds these features, and their rows in it."""
        if isinstance(self.raw, np.ndarray):
            return self.raw, features
        return self.raw[features], np.arange(len(features))

    def observed(self, features: slice | np.ndarray, subjects: slice | np.ndarray = np.s_[:]) -> np.ndarray:
        """These features in float64, (features, subjects), with NaN in their gaps."""
        raw = self.raw[features][:, subjects]
        return np.where(raw == MISSING_CALL, np.nan, raw) if raw.dtype == np.int8 else raw.astype(float)

    def values(self, features: slice | np.ndarray) -> np.ndarray:
        """The same, with their gaps filled."""
        values, slot = self.observed(features), self.fill.slot[features]
        if not self.gaps[features].any():
            return values
        filling = np.repeat(self.mean[features][:, None], self.subjects, axis=1)
        filling[slot >= 0] += self.fill.slopes[slot[slot >= 0]] @ self.fill.terms.T
        return np.where(np.isnan(values), filling, values)

    def reader(self, subjects: slice | np.ndarray = np.s_[:]) -> Callable[[np.ndarray], np.ndarray]:
        """`observed` for some of the subjects."""
        return lambda features: self.observed(features, subjects)


def _slices(width: int, subjects: int) -> list[slice]:
    step = max(1, _BLOCK_VALUES // subjects // 384) * 384
    return [slice(start, min(start + step, width)) for start in range(0, width, step)]


@kernel
def _describe(raw: np.ndarray, missing: float, mean: np.ndarray, spread: np.ndarray, gaps: np.ndarray) -> None:
    for j in range(len(raw)):
        column = raw[j]
        first = 0.0  # sums are taken about a value of the column, so that a constant has spread exactly 0
        for value in column:
            if value == value and value != missing:
                first = np.float64(value)
                break
        count = total = squares = 0.0
        for i in range(len(column)):
            present = (column[i] == column[i]) & (column[i] != missing)
            step = column[i] - first if present else 0.0
            count += present
            total += step
            squares += step * step
        shift = total / max(count, 1.0)
        mean[j], gaps[j] = first + shift, len(column) - count
        spread[j] = np.sqrt(abs(squares - total * shift) / len(column))
