"""The one task that workers run: a batch of a job."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import psutil
from distributed import Worker, get_worker
from distributed.system import MEMORY_LIMIT
from threadpoolctl import ThreadpoolController

import coreg_dask
from coreg_dask.cluster import shelf
from coreg_dask.cluster.supply import Supply
from coreg_dask.errors import Cancelled, RunError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Bench, Job
from coreg_dask.store.source import ViewSource

_USABLE = 0.7  # of a worker's limit: Dask warns above this, and pauses the worker at 0.8
_LIBRARIES = 260e6  # what a worker takes with nothing on its shelf
_LEAST_BUDGET = 16e6


def work(
    version: str, supply: Supply, job: Job, design: Design, items: range, sent: Sequence[ViewSource] | None = None
) -> Arrays | str:
    """Return the batch's results; or this worker's address, if it first has to be sent an in-memory study."""
    worker = get_worker()
    if version != coreg_dask.__version__:
        raise RunError(f"Worker {worker.address} has coreg-dask {coreg_dask.__version__}, and the client {version}.")
    task = worker.state.tasks.get(worker.get_current_task())
    limit = worker.memory_manager.memory_limit
    free = min(MEMORY_LIMIT - psutil.Process().memory_info().rss, psutil.virtual_memory().available) if not limit else 0
    room = shelf.Room(
        _USABLE * limit - _LIBRARIES if limit else _USABLE * (free + shelf.resident()), worker.local_directory
    )

    def pause() -> None:
        if task is None or task.state == "cancelled" or is_leaving(worker):
            raise Cancelled("The task is no longer wanted.")

    pause()
    with ExitStack() as stack:
        stack.enter_context(_one_blas_thread())
        if not shelf.holds(supply.keys):
            supply.check()
        try:
            pairs = zip(supply.keys, sent or supply.sources(), strict=True)
            views = [stack.enter_context(shelf.lease(key, source, supply.keep, room)) for key, source in pairs]
        except shelf.NotHeld:
            return worker.address
        budget = max(_LEAST_BUDGET, 0.6 * (room.memory - shelf.resident()) / worker.state.nthreads)
        return job.run(Bench(views, budget, pause, room.storage), design, items)


def is_leaving(worker: Worker) -> bool:
    return worker.status.name in ("closing", "closed")


_limits: list[Any] = []
_limiting = threading.Lock()
_controller = cache(ThreadpoolController)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, which may be the user's own, so the last task to end gives it back."""
    with _limiting:
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _limiting:
            _limits.pop().restore_original_limits()
