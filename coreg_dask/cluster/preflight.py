"""Checks that a cluster can do the work, before any is sent. Tasks repeat them for workers that join later."""

import asyncio
import importlib
import uuid
from typing import Any

from distributed import Client

import coreg_dask
from coreg_dask.cluster.supply import Supply
from coreg_dask.errors import RunError, StoreError
from coreg_dask.store.addresses import exists, filesystem


def check_cluster(client: Client, supply: Supply, output: str | None = None) -> None:
    """`output` is the store of a detached run, whose one writer will be a worker."""

    def version() -> Any:  # A nested function is sent whole, so it also runs where the package is absent.
        try:
            return importlib.import_module("coreg_dask").__version__
        except ImportError:
            return None

    versions = {"The scheduler": client.run_on_scheduler(version)}
    versions |= {f"Worker {worker}": found for worker, found in client.run(version, on_error="ignore").items()}
    for party, found in versions.items():
        if found != coreg_dask.__version__:
            raise RunError(
                f"{party} has {f'coreg-dask {found}' if found else 'no coreg-dask'}, and this client has version "
                f"{coreg_dask.__version__}. Install the same version on the scheduler and every worker."
            )
    for worker, problem in client.run(_probe, supply, output, on_error="ignore").items():
        if problem:
            raise RunError(f"Worker {worker}: {problem}")


async def _probe(supply: Supply, output: str | None) -> str | None:
    try:
        await asyncio.to_thread(supply.check)
        if output:
            await asyncio.to_thread(_check_writable, output)
    except StoreError as error:
        return str(error)
    return None


def _check_writable(output: str) -> None:
    remedy = "A detached run needs an output that the workers reach and may write."
    if not exists(f"{output}/zarr.json"):
        raise StoreError(f"Cannot see {output}. {remedy}")
    fs, root = filesystem(output)
    try:
        fs.pipe_file(probe := f"{root}/owners/{uuid.uuid4().hex}.probe", b"")
        fs.rm_file(probe)
    except OSError as error:
        raise StoreError(f"Cannot write to {output} ({type(error).__name__}). {remedy}") from error
