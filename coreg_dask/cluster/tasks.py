"""The one task that workers run: a batch of a job."""

import pickle
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

from distributed import Worker, get_worker
from threadpoolctl import OpenBLASController, ThreadpoolController

import coreg_dask
from coreg_dask.cluster import view_cache
from coreg_dask.cluster.allocator import reusing_freed_memory
from coreg_dask.cluster.allowance import Allowance
from coreg_dask.cluster.sending import receive
from coreg_dask.cluster.workers import helpers_of, is_leaving, is_paused
from coreg_dask.errors import Cancelled, RunError
from coreg_dask.resampling.jobs import Arrays, Workspace
from coreg_dask.store.source import ViewSource


def work(version: str, topic: str, pickled: bytes | None, items: range) -> Arrays:
    """Do these items of a job, which is pickled with its data and design. What is lacking is asked of the client."""
    worker = get_worker()
    if version != coreg_dask.__version__:
        raise RunError(f"Worker {worker.address} has coreg-dask {coreg_dask.__version__}, and the client {version}.")
    try:
        return _do_batch(worker, topic, pickled, items)
    except Exception as error:  # Dask keeps the error, whose frames would keep the views, so they go as text.
        error.add_note("".join(["On the worker:\n", *traceback.format_tb(error.__traceback__)]))
        traceback.clear_frames(error.__traceback__)
        raise error.with_traceback(None) from None


def _do_batch(worker: Worker, topic: str, pickled: bytes | None, items: range) -> Arrays:
    task = worker.state.tasks.get(worker.get_current_task())

    def check_cancelled() -> None:
        if task is None or task.state == "cancelled" or is_leaving(worker):
            raise Cancelled("The task is no longer wanted.")

    check_cancelled()
    data, job, design = pickle.loads(pickled or receive(worker, topic, "job", check_cancelled))

    def source(view: int) -> ViewSource:
        data.check()
        return data.sources()[view] or receive(worker, topic, "views", check_cancelled)[view]

    allowance = Allowance(worker.memory_manager.memory_limit, worker.local_directory, partial(is_paused, worker))
    with ExitStack() as stack:
        stack.enter_context(_one_blas_thread())
        views = [
            stack.enter_context(view_cache.lease(key, partial(source, view), data.keep, allowance))
            for view, key in enumerate(data.keys)
        ]
        budget = allowance.budget(worker.state.nthreads)
        stack.enter_context(reusing_freed_memory())
        workspace = Workspace(views, budget, check_cancelled, allowance.storage, helpers_of(worker))
        return job.run(workspace.given(design), design, items)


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
