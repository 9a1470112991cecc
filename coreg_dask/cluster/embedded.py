"""The cluster that a call starts for itself. It listens on loopback only, and leaves the process as it found it."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import LocalCluster

from coreg_dask.collector import collect_less_often
from coreg_dask.errors import RunError

_LOOPBACK = "127.0.0.1"
_SETTINGS: dict[str, Any] = {
    "distributed.scheduler.worker-ttl": None,  # A laptop may sleep.
    "distributed.worker.memory.pause": False,  # There is nothing to spill, so a pause would only hold up the work.
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@contextmanager
def embedded_cluster(workers: int | None, memory_limit: str | int | None) -> Iterator[LocalCluster]:
    """With neither argument, the workers are threads of this process."""
    options: dict[str, Any]
    if (workers, memory_limit) == (None, None):
        # Threads start at once, and share one copy of the views.
        options = {"processes": False, "n_workers": 1, "threads_per_worker": CPU_COUNT, "memory_limit": 0}
        options["protocol"] = "inproc://"
    else:
        # Whoever reaches a scheduler can run code on it, and on a shared machine everyone reaches loopback.
        options = {"n_workers": workers or CPU_COUNT, "threads_per_worker": 1, "security": True}
        options |= {"host": _LOOPBACK, "memory_limit": memory_limit or "auto"}
        options["preload"] = [__name__, *dask.config.get("distributed.worker.preload")]
    logger = logging.getLogger("distributed")
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        stack.callback(_restore_environment, dict(os.environ))
        if "preload" in options:
            stack.enter_context(_script_left_out())
        with ThreadPoolExecutor(1) as pool:
            starting = pool.submit(_start, options)
            try:
                starting.exception()
            finally:  # Dask cannot close a cluster that is half started, so Ctrl-C has to wait for it.
                cluster = stack.enter_context(starting.result())
        yield cluster


def dask_setup(worker: object) -> None:
    """Dask calls this in each worker process. They share the user's terminal, where the client reports for them."""
    logging.disable()
    collect_less_often()


def _start(options: dict[str, Any]) -> LocalCluster:
    if "preload" in options and os.name == "posix":
        # Ctrl-C goes to every process of the terminal. Workers inherit this thread's mask, and leave it to the client.
        resource_tracker.ensure_running()  # Started later, it would lift the mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    with dask.config.set(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Setting `dashboard`")  # It is the only way to turn a worker's off.
        try:
            return LocalCluster(
                scheduler_kwargs={"dashboard": False},
                dashboard=False,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,
                **options,
            )
        except RuntimeError as error:
            raise RunError(f"The workers did not start ({error.__cause__ or error}).") from error


@contextmanager
def _script_left_out() -> Iterator[None]:
    """Keep new processes from running the user's script again, so that it needs no `__main__` guard.

    multiprocessing passes over a main module of this name. Workers get the script's own classes with each job.
    """
    script = sys.modules["__main__"]
    before, script.__spec__ = getattr(script, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        script.__spec__ = before


def _restore_environment(before: dict[str, str]) -> None:
    """Dask sets its workers' variables, such as OMP_NUM_THREADS=1, in the process that starts them."""
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)
