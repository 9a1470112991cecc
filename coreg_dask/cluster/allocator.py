"""What glibc does with a worker's freed memory. Other allocators are left alone."""

import ctypes
import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_OPTION, _MMAP_OPTION = -1, -3  # as mallopt numbers these two thresholds
_TRIM, _MMAP = os.environ.get("MALLOC_TRIM_THRESHOLD_", ""), os.environ.get("MALLOC_MMAP_THRESHOLD_", "131072")
_KEPT = 32 << 20  # bytes, for each thread

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_tasks, _counting = 0, threading.Lock()


def return_freed_memory() -> None:
    """glibc keeps what was freed for later use, and Dask counts it against the worker's limit."""
    if _glibc:
        _glibc.malloc_trim(0)


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """While any task runs, keep a little freed memory for the next array. The last one to end gives it back.

    Dask's nanny has glibc hand every large block to the system as it is freed, so that each new array costs a fault
    for each page. That can be a third of a task's time.
    """
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _tasks
    if not (_glibc and _TRIM.isdigit() and _MMAP.isdigit()):
        return
    with _counting:
        _tasks += change
        _glibc.mallopt(_TRIM_OPTION, _KEPT if _tasks else int(_TRIM))
        _glibc.mallopt(_MMAP_OPTION, _KEPT // 2 if _tasks else int(_MMAP))
        if not _tasks:
            return_freed_memory()
