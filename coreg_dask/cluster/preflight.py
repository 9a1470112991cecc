"""Checks that a cluster can do the work, before any is sent. Tasks repeat them for workers that join later."""

import asyncio
import importlib
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from distributed import Client

import coreg_dask
from coreg_dask.cluster.monitor import Monitor
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.errors import RunError, StoreError
from coreg_dask.store.addresses import exists
from coreg_dask.store.files import remove_file, write_file


def check_cluster(client: Client, data: TaskData) -> None:
    def version() -> Any:  # A nested function is sent whole, so it also runs where the package is absent.
        try:
            return importlib.import_module("coreg_dask").__version__
        except ImportError:
            return None

    monitor = Monitor(client)
    versions = {"The scheduler": monitor.ask_scheduler(client.run_on_scheduler, version)}
    versions |= {f"Worker {worker}": found for worker, found in monitor.ask_workers(version).items()}
    for party, found in versions.items():
        if found != coreg_dask.__version__:
            raise RunError(
                f"{party} has {f'coreg-dask {found}' if found else 'no coreg-dask'}, and this client has version "
                f"{coreg_dask.__version__}. Install the same version on the scheduler and every worker."
            )
    _check_workers(monitor, data.check)


def check_output(client: Client, store: str) -> None:
    """A detached run is written by a worker, so each must see what the client puts there, and write there too."""
    write_file(probe := f"{store}/owners/{uuid.uuid4().hex}.probe", b"")
    try:
        _check_workers(Monitor(client), partial(_check_writable, probe, store))
    finally:
        remove_file(probe)


def _check_workers(monitor: Monitor, check: Callable[[], None]) -> None:
    for worker, problem in monitor.ask_workers(_problem, check).items():
        if problem:
            raise RunError(f"Worker {worker}: {problem}")


async def _problem(check: Callable[[], None]) -> str | None:
    try:
        await asyncio.to_thread(check)
    except StoreError as error:
        return str(error)
    return None


def _check_writable(probe: str, store: str) -> None:
    try:
        if not exists(probe):
            raise StoreError(f"{store} is not there, or is not the one that the client sees.")
        write_file(own := f"{store}/owners/{uuid.uuid4().hex}.probe", b"")
        remove_file(own)
    except StoreError as error:
        raise StoreError(f"A detached run needs an output that the workers reach and may write. {error}") from error
