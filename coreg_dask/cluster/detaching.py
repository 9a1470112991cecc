"""Leaving a call with the cluster, to go on after the client has gone."""

import os
import time
from collections.abc import Callable
from typing import Any

from distributed import Client, Reschedule, Scheduler, fire_and_forget, get_worker, worker_client

from coreg_dask.cluster.monitor import POLL_SECONDS, Monitor
from coreg_dask.cluster.workers import is_leaving
from coreg_dask.errors import CoregError, Interrupted, RunError
from coreg_dask.store.run_owner import identify

_PATIENCE_SECONDS = 30


def identify_scheduler(client: Client) -> dict[str, Any]:
    """The fields of a `Status` by which anyone can tell whether this scheduler is still there."""
    scheduler: Any = client.scheduler
    return Monitor(client).ask_scheduler(client.run_on_scheduler, _this_process) | {"scheduler": scheduler.address}


def _this_process() -> dict[str, Any]:
    return identify(os.getpid())


def leave_with(client: Client, key: str, call: Callable[[Client], object]) -> None:
    """Have a worker make the call, with a client of its own. If that worker dies or leaves, another starts it again."""
    monitor = Monitor(client)
    monitor.look()
    # Once the client has gone, no one could tell that paused workers will never start the call.
    while monitor.is_paused:
        time.sleep(POLL_SECONDS)
        monitor.look()
    future = client.submit(_on_worker, call, key=key, priority=1, **monitor.placement())
    fire_and_forget(future)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not future.done() and not monitor.ask_scheduler(client.run_on_scheduler, _is_kept, key):
        if time.monotonic() > deadline:
            raise RunError("The scheduler did not take the run.")
        time.sleep(0.01)


def _is_kept(key: str, dask_scheduler: Scheduler) -> bool:
    return any(task.key == key for task in dask_scheduler.clients["fire-and-forget"].wants_what)


def _on_worker(call: Callable[[Client], object]) -> None:
    with worker_client() as client:  # This gives up the worker's thread, so one worker is enough.
        try:
            call(client)
        except CoregError as error:  # The call has recorded it, and a worker's log is no place for a traceback of it.
            # A worker that leaves closes its client before it tells the scheduler.
            if isinstance(error, Interrupted) and is_leaving(get_worker()):
                raise Reschedule from None
