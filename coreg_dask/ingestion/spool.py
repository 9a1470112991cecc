"""A view on scratch disk. Which subjects and features to keep is only known once every file has been read."""

from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from coreg_dask.readers.block import Block


class _Run(NamedTuple):
    """Features that came together: a matrix in the file, with a row for each subject or for each feature."""

    features: pd.DataFrame
    offset: int
    dtype: np.dtype
    by_subject: bool


class Spool:
    """Takes blocks as a reader gives them, and gives them back as consecutive features of all subjects."""

    def __init__(self, file: IO[bytes], subjects: int, slab_bytes: int) -> None:
        self._file, self._slab_bytes = file, slab_bytes
        self._runs: list[_Run] = []
        self._end = 0
        self.subjects = subjects
        self.width = 0

    def add(self, block: Block) -> None:
        width, subjects = block.values.shape
        if not self._runs or block.features is not self._runs[-1].features:
            self._runs.append(_Run(block.features, self._end, block.values.dtype, subjects < self.subjects))
            self._end += width * self.subjects * block.values.itemsize
            self.width += width
        run = self._runs[-1]
        self._file.seek(run.offset + block.first_subject * width * run.dtype.itemsize)
        self._file.write(np.ascontiguousarray(block.values.T if run.by_subject else block.values).data)

    def features(self) -> pd.DataFrame:
        return pd.concat([run.features for run in self._runs], ignore_index=True)

    def slabs(self) -> Iterator[np.ndarray]:
        """Yield arrays of shape (features, subjects), each of the type that it came in."""
        self._file.flush()
        for run in self._runs:
            width = len(run.features)
            step = max(1, self._slab_bytes // (self.subjects * run.dtype.itemsize))
            for start in range(0, width, step):
                yield self._slab(run, start, min(step, width - start))

    def _slab(self, run: _Run, start: int, count: int) -> np.ndarray:
        if not run.by_subject:
            return self._fill(np.empty((count, self.subjects), run.dtype), run, start * self.subjects)
        slab = np.empty((self.subjects, count), run.dtype)
        for subject, row in enumerate(slab):
            self._fill(row, run, subject * len(run.features) + start)
        return slab.T

    def _fill(self, target: np.ndarray, run: _Run, position: int) -> np.ndarray:
        self._file.seek(run.offset + position * run.dtype.itemsize)
        if self._file.readinto(target.data) != target.nbytes:  # type: ignore[attr-defined]
            raise OSError("The scratch file is shorter than what was written to it.")
        return target
