"""The views that a worker process holds between tasks: in memory as far as its limit allows, and else on its disk.

Dask cannot spill or share such a cache, but it lets every worker read the study for itself, and its threads share
one copy.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from coreg_dask.cluster.disk_matrix import DiskMatrix
from coreg_dask.solvers.columns import Columns, Storage
from coreg_dask.store.source import ViewSource

_IDLE_SECONDS = 30  # long enough to last from one call to the next
_VIEWS_SHARE = 0.6  # of the usable memory; fits get most of the rest


@dataclass(frozen=True)
class Allowance:
    memory: float
    """The bytes that views and fits may take in this process."""
    folder: str

    def storage(self, shape: tuple[int, int], dtype: np.dtype) -> Storage:
        """Room for a view: in memory if the views there leave enough."""
        if resident() + shape[0] * shape[1] * dtype.itemsize <= _VIEWS_SHARE * self.memory:
            return np.empty(shape, dtype)
        return DiskMatrix(shape, dtype, self.folder)


@dataclass
class _Entry:
    columns: Columns | None = None
    leases: int = 0
    expiry: threading.Timer | None = None
    wanted: bool = True


@dataclass
class _Cache:
    entries: dict[str, _Entry] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)
    loading: threading.Lock = field(default_factory=threading.Lock)


_cache = _Cache()


class NotHeld(Exception):
    """The view is not in the cache, and no source was given for it."""


@contextmanager
def lease(key: str, source: ViewSource | None, keep: np.ndarray, allowance: Allowance) -> Iterator[Columns]:
    """Yield a view's columns for the subjects in `keep`, reading them if they are not held."""
    with _cache.lock:
        entry = _cache.entries.setdefault(key, _Entry())
        entry.leases += 1
        if entry.expiry:
            entry.expiry.cancel()
    try:
        if entry.columns is None:
            with _cache.loading:
                entry.columns = entry.columns or _load(source, keep, allowance)
        yield entry.columns
    finally:
        with _cache.lock:
            entry.leases -= 1
            if not entry.wanted:
                release([key])
            elif not entry.leases:
                entry.expiry = threading.Timer(_IDLE_SECONDS, release, [[key]])
                entry.expiry.daemon = True
                entry.expiry.start()


def _load(source: ViewSource | None, keep: np.ndarray, allowance: Allowance) -> Columns:
    if source is None:
        raise NotHeld
    if resident() + source.width * len(keep) * source.dtype.itemsize > _VIEWS_SHARE * allowance.memory:
        with _cache.lock:
            release([key for key, entry in _cache.entries.items() if not entry.leases])
    storage = allowance.storage((source.width, len(keep)), source.dtype)
    return Columns(storage, source.blocks(), None if len(keep) == source.subjects else keep)


def release(keys: Sequence[str]) -> None:
    """Forget these views, each as soon as no task is using it."""
    with _cache.lock:
        for key in _cache.entries.keys() & set(keys):
            entry = _cache.entries[key]
            entry.wanted = False
            if entry.expiry:
                entry.expiry.cancel()
            if not entry.leases:
                del _cache.entries[key]


def resident() -> int:
    """The bytes of the views in memory."""
    with _cache.lock:
        return sum(getattr(entry.columns.raw, "nbytes", 0) for entry in _cache.entries.values() if entry.columns)


def holds(keys: Sequence[str]) -> bool:
    with _cache.lock:
        return all(key in _cache.entries and _cache.entries[key].columns for key in keys)
