"""Watches a cluster while a call waits on it: which workers can go on, and if none can, why.

Dask's own calls wait without end for a process that is frozen. So they are made on the client's event loop, and the
caller's thread stays free to be cancelled and to say what it waits for.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any

from distributed import Client

from coreg_dask.errors import Interrupted, RunError
from coreg_dask.progress import notice
from coreg_dask.store.run_owner import Owner

POLL_SECONDS = 0.25
SILENT_SECONDS = 10
"""A worker that the scheduler has not heard from for this long is passed over. Heartbeats come twice a second."""
PAUSED_SECONDS = 15
"""The time that paused workers get to free some memory, once they have nothing left to finish or to spill."""
RESUME = "Finished batches of a run are kept, and the same command resumes it."
_BRIEF_SECONDS = 3  # A hindrance that ends sooner, such as the restart of a worker, is not worth a word.
_WORKERS_PER_SECOND = 200  # A look costs the scheduler a record for each worker, so large clusters get fewer looks.


@dataclass(frozen=True)
class WorkerStatus:
    address: str
    threads: int
    silent: bool
    paused: bool
    """Dask starts no task on a worker that is near its memory limit."""
    executing: bool
    memory: int
    limit: int
    spilled: int

    @property
    def able(self) -> bool:
        return not (self.silent or self.paused)


class _Stopwatch:
    """Tells for how long a value has been the same."""

    def __init__(self) -> None:
        self._value: object = None
        self._since = time.monotonic()

    def __call__(self, value: object) -> float:
        if value != self._value:
            self._value, self._since = value, time.monotonic()
        return time.monotonic() - self._since


class Monitor:
    def __init__(self, client: Client, owner: Owner | None = None) -> None:
        """With the `owner` of a run, a wait ends if the run is cancelled, and its status says what holds it up."""
        self.client, self.owner = client, owner
        self.workers: list[WorkerStatus] = []
        self._looked, self._heard, self._said = 0.0, 0.0, ""
        self._unheard, self._hindered, self._stuck = _Stopwatch(), _Stopwatch(), _Stopwatch()

    @property
    def able(self) -> list[WorkerStatus]:
        return [worker for worker in self.workers if worker.able]

    @property
    def is_paused(self) -> bool:
        return bool(self.workers) and all(worker.paused for worker in self.workers)

    @property
    def is_stuck(self) -> bool:
        """Whether every worker is paused, with no task whose end might free some memory."""
        return self.is_paused and not any(worker.executing for worker in self.workers)

    @property
    def is_due(self) -> bool:
        """Whether it is time for another look."""
        return time.monotonic() - self._looked > max(POLL_SECONDS, len(self.workers) / _WORKERS_PER_SECOND)

    def check(self) -> None:
        """Raise if there is no use in waiting any longer."""
        if self.owner:
            self.owner.check()
        if self.client.status != "running":
            raise Interrupted(f"The connection to the scheduler was lost. {RESUME}")

    def start(self, call: Callable[..., Awaitable], *arguments: Any, **options: Any) -> Future:
        """Begin one of the client's calls, and return at once."""

        async def make() -> Any:
            return await call(*arguments, **options)

        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(make(), loop.asyncio_loop)

    def ask_scheduler(self, call: Callable[..., Awaitable], *arguments: Any, **options: Any) -> Any:
        """Make a call that the scheduler answers by itself. It is repeated if its connection breaks."""
        self.check()
        asked, answer = time.monotonic(), self.start(call, *arguments, **options)
        while True:
            ended = wait([answer], POLL_SECONDS).done
            self.check()
            if ended and not isinstance(answer.exception(), OSError):
                return answer.result()
            if ended:
                time.sleep(POLL_SECONDS)
                answer = self.start(call, *arguments, **options)
            if time.monotonic() - asked > SILENT_SECONDS:
                self._say("The scheduler does not answer. Waiting for it.")

    def ask_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Return what a function gives on each worker, but for those that are silent, fall silent or leave."""
        self.look()
        calls = {
            address: self.start(self.client.run, function, *arguments, workers=[address], on_error="ignore")
            for address in self.responsive()
        }
        while wait(calls.values(), POLL_SECONDS).not_done:
            self.look()
            calls = {address: calls[address] for address in calls.keys() & self.responsive()}
        self.check()
        return {address: value for call in calls.values() for address, value in call.result().items()}

    def placement(self) -> dict[str, Any]:
        """Options of `Client.submit` that keep a task from a silent worker, which Dask takes for an idle one."""
        if not self.able or len(self.able) == len(self.workers):
            return {}
        return {"workers": [worker.address for worker in self.able], "allow_other_workers": True}

    def responsive(self) -> list[str]:
        return [worker.address for worker in self.workers if not worker.silent]

    def look(self) -> None:
        """Bring `workers` up to date, and say what hinders them. Raise if none of them can ever go on."""
        scheduler: Any = self.client.scheduler
        found = self.ask_scheduler(lambda: scheduler.identity(n_workers=-1))["workers"]
        # The latest heartbeat tells the time on the scheduler's clock, so that ours need not agree with it.
        self._heard = max([self._heard, *(each["last_seen"] for each in found.values())])
        now, self._looked = self._heard + self._unheard(self._heard), time.monotonic()
        self.workers = [
            WorkerStatus(
                address,
                threads=each["nthreads"],
                silent=now - each["last_seen"] > SILENT_SECONDS,
                paused=each["status"] == "paused",
                executing=bool(each["metrics"]["task_counts"].get("executing")),
                memory=each["metrics"]["memory"],
                limit=each["memory_limit"],
                spilled=each["metrics"]["spilled_bytes"]["memory"],
            )
            for address, each in found.items()
            if each["status"] in ("running", "paused")
        ]
        self._require_memory()
        if self._hindered(hindrance := self._hindrance()) > _BRIEF_SECONDS or not hindrance:
            self._say(hindrance)

    def _require_memory(self) -> None:
        spilled = [each.spilled for each in self.workers]
        if self._stuck((self.is_stuck, spilled)) > PAUSED_SECONDS and self.is_stuck:
            worker = max(self.workers, key=lambda each: each.limit)
            raise RunError(
                f"No worker can go on, since Dask has paused them all for lack of memory. {worker.address} holds "
                f"{worker.memory / 1e6:,.0f} MB of its {worker.limit / 1e6:,.0f} MB with no view loaded. Free what "
                f"else the workers hold, or raise their memory limit. {RESUME}"
            )

    def _hindrance(self) -> str:
        if not self.workers:
            return "The cluster has no workers. Waiting for one to join."
        if not (unable := [worker for worker in self.workers if not worker.able]):
            return ""
        trouble = "does not answer" if unable[0].silent else "is paused for lack of memory"
        more = f", and {len(unable) - 1} more cannot work either" if unable[1:] else ""
        return f"Worker {unable[0].address} {trouble}{more}. {'The others go on' if self.able else 'Waiting'}."

    def _say(self, hindrance: str) -> None:
        if hindrance != self._said:
            self._said = hindrance
            if self.owner:
                self.owner.report(message=hindrance)
            if hindrance:
                notice(hindrance)
