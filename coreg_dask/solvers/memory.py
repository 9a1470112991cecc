"""Memory for the kernels: aligned for vector loads, and reused, since a new large block costs a fault for each page."""

import math
import threading
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

_LINE = 64


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """An empty array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + _LINE, np.uint8)
    return room[-room.ctypes.data % _LINE :][:size].view(dtype).reshape(shape)


class Buffers:
    """Arrays that the fits of one thread use in turn. They are freed with the last fit that holds them."""

    def __init__(self) -> None:
        self._rooms: dict[str, np.ndarray] = {}

    @classmethod
    def of_this_thread(cls) -> Buffers:
        return _in_use.setdefault(threading.get_ident(), cls())

    def empty(self, name: str, shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> np.ndarray:
        """It overwrites the last array of this name."""
        size = math.prod(shape)
        if name not in self._rooms or len(self._rooms[name]) < size:
            self._rooms[name] = aligned((size + size // 4,), dtype)
        return self._rooms[name][:size].reshape(shape)


_in_use: WeakValueDictionary[int, Buffers] = WeakValueDictionary()
