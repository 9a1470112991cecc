"""What a task asks of the Dask worker that runs it."""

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
