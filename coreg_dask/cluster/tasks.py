"""The one task that workers run: a batch of a job."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import psutil
from distributed import Worker, get_worker
from distributed.system import MEMORY_LIMIT
from threadpoolctl import OpenBLASController, ThreadpoolController

import coreg_dask
from coreg_dask.cluster import view_cache
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.errors import Cancelled, RunError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Job, Workspace
from coreg_dask.store.source import ViewSource

_USABLE = 0.7  # of a worker's limit: Dask warns above this, and pauses the worker at 0.8
_LIBRARIES = 260e6  # what a worker takes with nothing in its cache
_LEAST_BUDGET = 16e6


def work(
    version: str, data: TaskData, job: Job, design: Design, items: range, sent: Sequence[ViewSource] | None = None
) -> Arrays | str:
    """Return the batch's results; or this worker's address, if it first has to be sent an in-memory study."""
    worker = get_worker()
    if version != coreg_dask.__version__:
        raise RunError(f"Worker {worker.address} has coreg-dask {coreg_dask.__version__}, and the client {version}.")
    task = worker.state.tasks.get(worker.get_current_task())
    limit = worker.memory_manager.memory_limit
    free = min(MEMORY_LIMIT - psutil.Process().memory_info().rss, psutil.virtual_memory().available) if not limit else 0
    allowance = view_cache.Allowance(
        _USABLE * limit - _LIBRARIES if limit else _USABLE * (free + view_cache.resident()), worker.local_directory
    )

    def check_cancelled() -> None:
        if task is None or task.state == "cancelled" or is_leaving(worker):
            raise Cancelled("The task is no longer wanted.")

    check_cancelled()
    with ExitStack() as stack:
        stack.enter_context(_one_blas_thread())
        if not view_cache.holds(data.keys):
            data.check()
        try:
            pairs = zip(data.keys, sent or data.sources(), strict=True)
            views = [stack.enter_context(view_cache.lease(key, source, data.keep, allowance)) for key, source in pairs]
        except view_cache.NotHeld:
            return worker.address
        budget = max(_LEAST_BUDGET, 0.6 * (allowance.memory - view_cache.resident()) / worker.state.nthreads)
        return job.run(Workspace(views, budget, check_cancelled, allowance.storage).given(design), design, items)


def is_leaving(worker: Worker) -> bool:
    return worker.status.name in ("closing", "closed")


_limits: list[Any] = []
_limiting = threading.Lock()
_controller = cache(ThreadpoolController)


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, which may be the user's own, so the last task to end gives it back."""
    with _setting_limits():
        _limits.append(_controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _setting_limits():
            _limits.pop().restore_original_limits()


@contextmanager
def _setting_limits() -> Iterator[None]:
    """threadpoolctl ignores every thread but the one that last set a limit, until that one lets go."""
    with _limiting:
        OpenBLASController.clear_controlling_thread(force=True)
        yield
        OpenBLASController.clear_controlling_thread()
