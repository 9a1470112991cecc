"""A view on a worker's local disk, for when it does not fit in memory."""

import tempfile
import threading
import weakref

import numpy as np


class DiskMatrix:
    """A (features, subjects) matrix in a nameless file.

    It is read and not mapped, since Dask counts mapped pages against a worker's memory limit. The study's own chunks
    would not do: a fit's few hundred candidates touch nearly all of them.
    """

    def __init__(self, shape: tuple[int, int], dtype: np.dtype, folder: str) -> None:
        self.shape, self.dtype = shape, dtype
        self._stride = shape[1] * dtype.itemsize
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __setitem__(self, features: slice, values: np.ndarray) -> None:
        with self._lock:
            self._file.seek(features.start * self._stride)
            self._file.write(np.ascontiguousarray(values, self.dtype).data)
            self._file.flush()

    def __getitem__(self, features: slice | np.ndarray) -> np.ndarray:
        wanted = np.arange(*features.indices(self.shape[0])) if isinstance(features, slice) else features
        values = np.empty((len(wanted), self.shape[1]), self.dtype)
        starts = np.flatnonzero(np.diff(wanted, prepend=-2) != 1)  # neighbours are read together
        edges = [*starts.tolist(), len(wanted)]
        raw = self._file.raw
        with self._lock:
            for first, start, stop in zip(wanted[starts].tolist(), edges, edges[1:], strict=False):
                raw.seek(first * self._stride)
                if raw.readinto(values[start:stop].data) != (stop - start) * self._stride:
                    raise OSError("A worker's scratch file is shorter than what was written to it.")
        return values
