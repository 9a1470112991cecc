"""The views that a worker process holds between tasks: in memory as far as it can spare it, and else on its disk.

Dask cannot spill or share such a cache, but it lets every worker read the study for itself, and its threads share
one copy.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from coreg_dask.cluster.allocator import return_freed_memory
from coreg_dask.cluster.allowance import Allowance
from coreg_dask.solvers.columns import Columns
from coreg_dask.store.source import ViewSource

_IDLE_SECONDS = 30  # long enough to last from one call to the next
_LOOK_SECONDS = 0.5


@dataclass
class _Entry:
    columns: Columns | None = None
    leases: int = 0
    woken: threading.Event = field(default_factory=threading.Event)
    """Ends the wait for this view to expire."""
    wanted: bool = True


@dataclass
class _Cache:
    entries: dict[str, _Entry] = field(default_factory=dict)
    lock: threading.RLock = field(default_factory=threading.RLock)
    loading: threading.Lock = field(default_factory=threading.Lock)


_cache = _Cache()


@contextmanager
def lease(key: str, source: Callable[[], ViewSource], keep: np.ndarray, allowance: Allowance) -> Iterator[Columns]:
    """Yield a view's columns for the subjects in `keep`. The source is asked for only if they are not held."""
    with _cache.lock:
        entry = _cache.entries.setdefault(key, _Entry())
        entry.leases += 1
        entry.woken.set()
    try:
        if entry.columns is None:
            found = source()  # It may have to come from the client, and other views need not wait for that.
            with _cache.loading:
                entry.columns = entry.columns or _load(found, keep, allowance)
        yield entry.columns
    finally:
        with _cache.lock:
            entry.leases -= 1
            if not entry.wanted:
                release([key])
            elif not entry.leases:
                entry.woken = threading.Event()
                threading.Thread(target=_expire, args=(key, entry.woken, allowance), daemon=True).start()


def _load(source: ViewSource, keep: np.ndarray, allowance: Allowance) -> Columns:
    shape = source.width, len(keep)
    if not allowance.fits(shape, source.dtype):
        with _cache.lock:
            release([key for key, entry in _cache.entries.items() if not entry.leases])
        return_freed_memory()
    storage = allowance.storage(shape, source.dtype)
    return Columns(storage, source.blocks(), None if len(keep) == source.subjects else keep)


def _expire(key: str, woken: threading.Event, allowance: Allowance) -> None:
    """Drop a view that has lain idle, and do so at once if Dask pauses the worker for lack of memory."""
    for _ in range(int(_IDLE_SECONDS / _LOOK_SECONDS)):
        if woken.wait(_LOOK_SECONDS):
            return
        if allowance.is_paused():
            break
    release([key])
    return_freed_memory()


def release(keys: Sequence[str]) -> None:
    """Forget these views, each as soon as no task is using it."""
    with _cache.lock:
        for key in _cache.entries.keys() & set(keys):
            entry = _cache.entries[key]
            entry.wanted = False
            entry.woken.set()
            if not entry.leases:
                del _cache.entries[key]
