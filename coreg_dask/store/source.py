"""A view's values, block by block. Workers import this, so it stays clear of pandas, xarray and nibabel."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coreg_dask.errors import StoreError
from coreg_dask.store.addresses import filesystem
from coreg_dask.store.chunks import verify_chunk

_VALUES_PER_BLOCK = 2**20
_CHUNKS_PER_REQUEST = 4


def features_per_block(subjects: int, width: int) -> int:
    """The block size depends on a view's shape alone, so it is the same in memory and in a store."""
    return max(1, min(width, _VALUES_PER_BLOCK // subjects))


def reblocked(parts: Iterable[np.ndarray], step: int) -> Iterator[tuple[int, np.ndarray]]:
    """Pour consecutive arrays of any length into blocks of `step` features, and yield each with its first feature."""
    start = filled = 0
    for part in parts:
        while len(part):
            if not filled:
                block = np.empty((step, part.shape[1]), part.dtype)
            count = min(len(part), step - filled)
            block[filled : filled + count], part = part[:count], part[count:]
            filled = (filled + count) % step
            if not filled:
                yield start, block
                start += step
    if filled:
        yield start, block[:filled]


class ViewSource(ABC):
    """The values of one view. Missing is -127 in int8 and NaN otherwise. Blocks are read-only."""

    subjects: int
    width: int
    dtype: np.dtype

    @abstractmethod
    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (first feature, array of shape (features, subjects)), in order."""

    @abstractmethod
    def take(self, indices: ArrayLike) -> np.ndarray:
        """Return the given features, in the given order, with shape (features, subjects)."""


class ArraySource(ViewSource):
    """A view held in memory as (subjects, features)."""

    def __init__(self, values: np.ndarray) -> None:
        self.subjects, self.width = values.shape
        self.dtype = values.dtype
        self._values = values.T
        self._values.flags.writeable = False

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        step = features_per_block(self.subjects, self.width)
        for start in range(0, self.width, step):
            yield start, self._values[start : start + step]

    def take(self, indices: ArrayLike) -> np.ndarray:
        return np.ascontiguousarray(self._values[np.asarray(indices, dtype=np.intp)])


@dataclass(frozen=True)
class StoredSource(ViewSource):
    """A view in a stored study. Its chunks are uncompressed, so a verified chunk is a block, with no copy."""

    address: str
    name: str
    subjects: int
    width: int
    dtype: np.dtype
    step: int

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        starts = range(0, self.width, self.step)
        yield from zip(starts, self._chunks(range(len(starts))), strict=True)

    def take(self, indices: ArrayLike) -> np.ndarray:
        wanted = np.asarray(indices, dtype=np.intp)
        if ((wanted < -self.width) | (wanted >= self.width)).any():
            raise IndexError(f"View {self.name!r} has {self.width:,} features.")
        chunks, rows = np.divmod(wanted % self.width, self.step)
        taken = np.empty((len(rows), self.subjects), self.dtype)
        needed = np.unique(chunks).tolist()
        for number, chunk in zip(needed, self._chunks(needed), strict=True):
            taken[chunks == number] = chunk[rows[chunks == number]]
        return taken

    def _chunks(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        fs, root = filesystem(self.address)
        at_once = _CHUNKS_PER_REQUEST if fs.async_impl else 1
        for first in range(0, len(numbers), at_once):
            batch = numbers[first : first + at_once]
            whole = [None] * len(batch)
            answers = fs.cat_ranges([f"{root}/{self._key(n)}" for n in batch], whole, whole, on_error="return")
            yield from map(self._decode, batch, answers, strict=True)

    def _key(self, number: int) -> str:
        return f"views/{self.name}/values/c/{number}/0"

    def _decode(self, number: int, answer: bytes | Exception) -> np.ndarray:
        name = f"{self.address}/{self._key(number)}"
        if isinstance(answer, Exception) and not isinstance(answer, FileNotFoundError):
            raise StoreError(f"Cannot read the chunk {name}: {answer}") from answer
        payload = verify_chunk(None if isinstance(answer, Exception) else np.frombuffer(answer, np.uint8), name)
        if payload.size != self.step * self.subjects * self.dtype.itemsize:
            raise StoreError(f"The chunk {name} has the wrong size. Was the study replaced while it was in use?")
        chunk = payload.view(self.dtype.newbyteorder("<")).reshape(self.step, self.subjects)
        return chunk[: self.width - number * self.step].astype(self.dtype, copy=False)
