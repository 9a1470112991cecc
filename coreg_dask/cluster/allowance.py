"""The memory that a worker can really spare, as measured in its process, whatever else it holds."""

import mmap
import threading
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
import psutil
from distributed.system import MEMORY_LIMIT

from coreg_dask.cluster.disk_matrix import DiskMatrix
from coreg_dask.solvers.columns import Storage

_USABLE = 0.7  # of a worker's limit: Dask warns above this, and pauses the worker at 0.8
_LIBRARIES = 260e6  # what a worker takes with no view, once it has loaded its kernels
_SHARE = 0.6  # Views get this much of what can be spared, and fits this much of the rest.
_LEAST_BUDGET = 16e6

_in_memory: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
_allocating = threading.RLock()


@dataclass(frozen=True)
class Allowance:
    limit: int | None
    """The worker's memory limit, if it has one."""
    folder: str
    is_paused: Callable[[], bool]

    def free(self) -> float:
        """The bytes that this process may still take."""
        used, available = psutil.Process().memory_info().rss, psutil.virtual_memory().available
        if not self.limit:
            return _USABLE * min(MEMORY_LIMIT - used, available)
        return min(_USABLE * self.limit - max(used, _LIBRARIES + resident()), _USABLE * available)

    def budget(self, threads: int) -> float:
        """The bytes for the fits of one thread."""
        return max(_LEAST_BUDGET, _SHARE * self.free() / threads)

    def fits(self, shape: tuple[int, int], dtype: np.dtype) -> bool:
        """Whether a further view may go into memory."""
        return resident() + shape[0] * shape[1] * dtype.itemsize <= _SHARE * (self.free() + resident())

    def storage(self, shape: tuple[int, int], dtype: np.dtype) -> Storage:
        """Room for a view: in memory if it fits, and else on disk."""
        with _allocating:
            if not self.fits(shape, dtype):
                return DiskMatrix(shape, dtype, self.folder)
            room = np.empty(shape, dtype)
            room.reshape(-1)[:: mmap.PAGESIZE // dtype.itemsize] = 0  # The next thread must see these pages as taken.
            _in_memory[id(room)] = room
            return room


def resident() -> int:
    """The bytes of the views in memory."""
    with _allocating:
        return sum(room.nbytes for room in _in_memory.values())
