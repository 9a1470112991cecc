"""A view on scratch disk. Which subjects and features to keep is only known once every file has been read."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block


class _Group(NamedTuple):
    """Subjects that were written together: a matrix of shape (subjects, features) for each slab in turn."""

    offset: int
    rows: np.ndarray


class _Segment(NamedTuple):
    """Features that came together. Those that came for all subjects at once have no groups, and lie by feature."""

    features: pd.DataFrame
    offset: int
    dtype: np.dtype
    step: int
    groups: list[_Group]


class ScratchView:
    """Takes blocks as a reader gives them, and gives them back as consecutive features of all subjects.

    Subjects that come one by one are written in groups, so that a slab takes one read for each group, not each subject.
    """

    def __init__(self, file: IO[bytes], subjects: int, slab_bytes: int) -> None:
        self._file, self._slab_bytes = file, slab_bytes
        self._segments: list[_Segment] = []
        self._waiting: dict[int, np.ndarray] = {}
        self.subjects = subjects
        self.width = 0

    def add(self, block: Block) -> None:
        width, subjects = block.values.shape
        if width != len(block.features) or block.first_subject + subjects > self.subjects:
            raise InputError(
                f"A file gave {width:,} x {subjects:,} values for {len(block.features):,} features and "
                f"{self.subjects:,} subjects. It is damaged, or its parts do not belong together."
            )
        if not self._segments or block.features is not self._segments[-1].features:
            self._write_waiting()
            step = max(1, self._slab_bytes // (self.subjects * block.values.itemsize))
            self._segments.append(_Segment(block.features, self._file.tell(), block.values.dtype, step, []))
            self.width += width
        if subjects == self.subjects:
            self._file.write(np.ascontiguousarray(block.values).data)
            return
        self._waiting.update(enumerate(block.values.T, block.first_subject))
        if len(self._waiting) * width * block.values.itemsize >= self._slab_bytes:
            self._write_waiting()

    def _write_waiting(self) -> None:
        if not self._waiting:
            return
        segment, values = self._segments[-1], np.stack(list(self._waiting.values()))
        segment.groups.append(_Group(self._file.tell(), np.array(list(self._waiting))))
        self._waiting.clear()
        for start in range(0, len(segment.features), segment.step):
            self._file.write(np.ascontiguousarray(values[:, start : start + segment.step]).data)

    def features(self) -> pd.DataFrame:
        return pd.concat([segment.features for segment in self._segments], ignore_index=True)

    def slabs(self, number: int | None = None) -> Iterator[np.ndarray]:
        """Yield arrays of shape (features, subjects), each of the type that it came in. Add nothing afterwards.

        `number` picks one of the sets of features that came together, such as one table's.
        """
        self._write_waiting()
        for segment in self._segments if number is None else [self._segments[number]]:
            width = len(segment.features)
            for start in range(0, width, segment.step):
                yield self._slab(segment, start, min(segment.step, width - start))

    def _slab(self, segment: _Segment, start: int, count: int) -> np.ndarray:
        if not segment.groups:
            return self._read(segment.offset, start * self.subjects, (count, self.subjects), segment.dtype)
        if (given := sum(len(rows) for _, rows in segment.groups)) != self.subjects:
            raise InputError(f"A file gave values for {given:,} of its {self.subjects:,} subjects. Did it change?")
        slab = np.empty((self.subjects, count), segment.dtype)
        for offset, rows in segment.groups:
            slab[rows] = self._read(offset, start * len(rows), (len(rows), count), segment.dtype)
        return slab.T

    def _read(self, offset: int, skipped: int, shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
        values = np.empty(shape, dtype)
        self._file.seek(offset + skipped * dtype.itemsize)
        if self._file.readinto(values.data) != values.nbytes:  # type: ignore[attr-defined]
            raise OSError("The scratch file is shorter than what was written to it.")
        return values
