"""Finding a cluster, or having one started."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, default_client
from distributed.deploy import Cluster as DaskCluster

from coreg_dask.cluster.embedded import embedded_cluster
from coreg_dask.errors import InputError, RunError
from coreg_dask.settings import check_count

Cluster = Client | DaskCluster | str
"""A client, a cluster object, or a scheduler's address."""

_LEAST_MEMORY = 450e6


@dataclass(frozen=True)
class ClusterChoice:
    """Where work is to run: on a given cluster, on so many local processes, or by default on the active client."""

    client: Any = None
    workers: int | None = None
    memory_limit: str | int | None = None

    def __post_init__(self) -> None:
        if self.client is not None and (self.workers, self.memory_limit) != (None, None):
            raise InputError("`workers` and `memory_limit` size an embedded cluster. Leave them out with `client`.")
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
            target = self.existing or stack.enter_context(embedded_cluster(self.workers, self.memory_limit))
            if not isinstance(target, Client):
                target = stack.enter_context(_client(target))
            if target.status != "running":
                raise RunError(f"The Dask client is {target.status}. Connect again.")
            yield target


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
