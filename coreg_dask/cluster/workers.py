"""What a task asks of the Dask worker that runs it."""

import sys
from weakref import WeakKeyDictionary, proxy

from distributed import Worker

from coreg_dask.solvers.sharing import Helpers

_helpers: WeakKeyDictionary[Worker, Helpers] = WeakKeyDictionary()


def is_leaving(worker: Worker) -> bool:
    return worker.status.name in ("closing", "closed")


def is_paused(worker: Worker) -> bool:
    return worker.status.name == "paused"


def helpers_of(worker: Worker) -> Helpers:
    """They never make the worker use more threads than it was given."""
    weak = proxy(worker)
    return _helpers.setdefault(worker, Helpers(lambda: weak.state.nthreads - weak.state.executing_count))


def stop_profiler(worker: Worker) -> None:
    """Dask's profiler calls `sys._current_frames`, in which a garbage collection can deadlock Python 3.11."""
    if sys.version_info < (3, 12) and (profiler := worker.periodic_callbacks.get("profile")):
        worker.loop.add_callback(profiler.stop)
