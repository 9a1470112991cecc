"""Sources that show part of another source, or show it among further subjects. Nothing is read until it is asked for.

Workers import this, so it stays clear of pandas.
"""

import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from coreg_dask.readers.missing import MISSING_CALL
from coreg_dask.store.source import ViewSource, features_per_block, reblocked

_BLOCKS_PER_READ = 4


class _Flags:
    """A boolean array, packed and compressed, since it travels with every task."""

    def __init__(self, flags: np.ndarray) -> None:
        self._packed, self._length = zlib.compress(np.packbits(flags).tobytes()), len(flags)

    def positions(self) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(self._packed), np.uint8), count=self._length))


class _Subset(ViewSource):
    def __init__(self, whole: ViewSource, subjects: np.ndarray, features: np.ndarray) -> None:
        self.subjects, self.width, self.dtype = int(subjects.sum()), int(features.sum()), whole.dtype
        self._whole, self._subjects, self._features = whole, _Flags(subjects), _Flags(features)

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        subjects, features = self._subjects.positions(), self._features.positions()
        span = _BLOCKS_PER_READ * features_per_block(self._whole.subjects, self._whole.width)
        groups = np.split(features, np.flatnonzero(np.diff(features // span)) + 1)
        parts = (self._whole.take(group).take(subjects, axis=1) for group in groups)
        return reblocked(parts, features_per_block(self.subjects, self.width))

    def take(self, indices: ArrayLike) -> np.ndarray:
        features = self._features.positions()[np.asarray(indices, dtype=np.intp)]
        return self._whole.take(features).take(self._subjects.positions(), axis=1)


class _Padded(ViewSource):
    def __init__(self, own: ViewSource, present: np.ndarray) -> None:
        self.subjects, self.width, self.dtype = len(present), own.width, own.dtype
        self._own, self._present = own, _Flags(present)

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        present, parts = self._present.positions(), (block for _, block in self._own.blocks())
        for start, block in reblocked(parts, features_per_block(self.subjects, self.width)):
            yield start, self._pad(block, present)

    def take(self, indices: ArrayLike) -> np.ndarray:
        return self._pad(self._own.take(indices), self._present.positions())

    def _pad(self, block: np.ndarray, present: np.ndarray) -> np.ndarray:
        values = np.full((len(block), self.subjects), MISSING_CALL if self.dtype == np.int8 else np.nan, self.dtype)
        values[:, present] = block
        return values


def subset(source: ViewSource, subjects: np.ndarray, features: np.ndarray | None = None) -> ViewSource:
    """Keep the flagged subjects, and the flagged features or else all."""
    features = np.ones(source.width, bool) if features is None else features
    return source if subjects.all() and features.all() else _Subset(source, subjects, features)


def padded(source: ViewSource, present: np.ndarray) -> ViewSource:
    """Put the source's subjects at the flagged places, and missing values at the others."""
    return source if present.all() else _Padded(source, present)
