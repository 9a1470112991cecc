"""Finding a cluster, or starting one that listens on loopback only."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, default_client

from coreg_dask.errors import InputError, RunError
from coreg_dask.solvers.recipe import check_count

_LOOPBACK = "127.0.0.1"
_LEAST_MEMORY = 450e6


@dataclass(frozen=True)
class Place:
    """Where work is to run: on a given cluster, on so many local processes, or by default on the active client."""

    client: Any = None
    """A client, a cluster object, or a scheduler's address."""
    workers: int | None = None
    memory_limit: str | int | None = None

    def __post_init__(self) -> None:
        if self.client is not None and (self.workers, self.memory_limit) != (None, None):
            raise InputError("--workers and --memory-limit size an embedded cluster. Leave them out with a scheduler.")
        if self.workers is not None:
            check_count("workers", self.workers, 1, 8 * CPU_COUNT)
        if self.memory_limit is not None and _bytes(self.memory_limit) < _LEAST_MEMORY:
            raise InputError(f"A worker needs at least 450MB, and the memory limit is {self.memory_limit}.")

    @property
    def existing(self) -> Any:
        """The cluster to use, or None if one has to be started."""
        if (self.client, self.workers, self.memory_limit) == (None, None, None):
            with suppress(ValueError):
                return default_client()
        return self.client

    @contextmanager
    def connect(self) -> Iterator[Client]:
        """Yield a client. Whatever was started for it is closed afterwards."""
        with ExitStack() as stack:
            target = self.existing or stack.enter_context(self._embedded())
            if not isinstance(target, Client):
                target = stack.enter_context(_client(target))
            if target.status != "running":
                raise RunError(f"The Dask client is {target.status}. Connect again.")
            yield target

    @contextmanager
    def _embedded(self) -> Iterator[LocalCluster]:
        options: dict[str, Any]
        if (self.workers, self.memory_limit) == (None, None):
            # Threads of this process start at once, share one copy of the views, and need no `__main__` guard.
            options = {"processes": False, "n_workers": 1, "threads_per_worker": CPU_COUNT, "memory_limit": 0}
            options["protocol"] = "inproc://"
        else:
            # Whoever reaches a scheduler can run code on it, and on a shared machine everyone reaches loopback.
            options = {"n_workers": self.workers or CPU_COUNT, "threads_per_worker": 1, "security": True}
            options |= {"host": _LOOPBACK, "memory_limit": self.memory_limit or "auto"}
            options["preload"] = ["coreg_dask.cluster.local_worker", *dask.config.get("distributed.worker.preload")]
        settings = {
            "distributed.scheduler.worker-ttl": None,  # A laptop may sleep.
            "distributed.worker.memory.pause": False,  # With nothing to spill, a paused worker never goes on.
            "distributed.worker.profile.enabled": False,
            "distributed.scheduler.http.routes": [],
            "distributed.worker.http.routes": [],
        }
        addresses = {"dashboard_address": f"{_LOOPBACK}:0", "worker_dashboard_address": f"{_LOOPBACK}:0"}
        logger = logging.getLogger("distributed")
        with ExitStack() as stack:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
            stack.callback(_restore_environment, dict(os.environ))
            with dask.config.set(settings), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Setting `dashboard`")  # It is the only way to turn a worker's off.
                try:
                    cluster = LocalCluster(
                        scheduler_kwargs={"dashboard": False},
                        dashboard=False,
                        silence_logs=logging.CRITICAL,
                        **addresses,
                        **options,
                    )
                except RuntimeError as error:
                    raise RunError(
                        f"The workers did not start ({error}). A script that asks for worker processes has to do so "
                        'under `if __name__ == "__main__":`.'
                    ) from error
            yield stack.enter_context(cluster)


def _restore_environment(before: dict[str, str]) -> None:
    """Dask sets its workers' variables, such as OMP_NUM_THREADS=1, in the process that starts them."""
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update(before)


def _bytes(size: str | int) -> int:
    try:
        return parse_bytes(size)
    except ValueError as error:
        raise InputError(f"Cannot read the memory limit {size!r}. Write it like 4GB.") from error


class _TidyClient(Client):
    def start(self, **options: Any) -> None:
        """Dask leaves a client that failed to start half open, and it then holds up the interpreter's exit."""
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


def _client(target: Any) -> Client:
    try:
        return _TidyClient(target, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise RunError(
            f"Cannot connect to the scheduler at {target}: {error.__cause__ or error}. Check the address and, for "
            "tls://, the certificates in Dask's configuration (distributed.comm.tls)."
        ) from error
