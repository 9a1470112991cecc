"""Sends a job's batches to the workers, and hands back their results as they come."""

import asyncio
import queue
import uuid
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from distributed import Client, Future, KilledWorker

import coreg_dask
from coreg_dask.cluster import view_cache
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.cluster.tasks import work
from coreg_dask.errors import Cancelled, CoregError, Interrupted, RunError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Job

_MOST_TASKS, _MOST_BYTES = 1024, 256e6  # in flight; each task carries the design, and the scheduler holds them all
_POLL_SECONDS = 0.25
_RESUME = "Finished batches of a run are kept, and the same command resumes it."

_Outcome = tuple[Future, Arrays | str | Exception]


async def _fetch(future: Future, finished: queue.SimpleQueue[_Outcome]) -> None:
    """A result that is lost with its worker may be long in coming again, so the caller's thread never waits on one."""
    try:
        finished.put((future, await future))
    except Exception as error:
        finished.put((future, error))


class Fanout:
    def __init__(self, client: Client, data: TaskData, watch: Callable[[], None] = lambda: None) -> None:
        """`watch` is called while waiting, and may raise to stop the work."""
        self.client, self.data, self.watch = client, data, watch
        self._sent: dict[str, Future] = {}

    def has_workers(self) -> bool:
        self._require_connection()
        return bool(self.client.nthreads())

    def results(
        self, name: str, job: Job, design: Design, batches: Sequence[range]
    ) -> Generator[tuple[range, Arrays], None, None]:
        """Closing the generator withdraws the tasks that are left."""
        group, waiting = f"coreg-{name}-{uuid.uuid4().hex}", list(reversed(batches))
        in_flight = min(_MOST_TASKS, _MOST_BYTES / (design.covariates.nbytes + 3 * design.families.nbytes))
        running: dict[Future, tuple[range, str | None]] = {}
        finished: queue.SimpleQueue[_Outcome] = queue.SimpleQueue()
        loop: Any = self.client.loop

        def submit(items: range, worker: str | None = None) -> None:
            placing = {"sent": self._send(worker), "workers": [worker], "allow_other_workers": True} if worker else {}
            arguments = coreg_dask.__version__, self.data, job, design, items
            self._require_connection()
            priority = -(items.start // job.batch)  # so that a short job does not wait for the end of a long one
            future = self.client.submit(work, *arguments, key=(group, uuid.uuid4().hex), priority=priority, **placing)
            running[future] = items, worker
            asyncio.run_coroutine_threadsafe(_fetch(future, finished), loop.asyncio_loop)

        try:
            while waiting or running:
                while waiting and len(running) < in_flight:
                    submit(waiting.pop())
                future, answer = self._next(finished)
                items, worker = running.pop(future)
                future.release()
                if isinstance(answer, Exception):
                    # A worker that leaves abandons its task, and takes with it a study that it was sent.
                    if not isinstance(answer, Cancelled) and not (worker and isinstance(answer, CancelledError)):
                        raise self._explain(answer, name, items) from answer
                    self._sent.pop(worker or "", None)
                    submit(items)
                elif isinstance(answer, str):
                    submit(items, answer)
                else:
                    yield items, answer
        finally:
            self._sent.clear()
            for future in running:
                future.release()

    def release(self) -> None:
        """Free the workers' memory now. It would be freed in any case once the views had lain idle."""
        if self.client.status == "running":
            with suppress(OSError, RuntimeError, CancelledError):
                self.client.run(view_cache.release, self.data.keys, on_error="ignore")

    def _next(self, finished: queue.SimpleQueue[_Outcome]) -> _Outcome:
        while True:
            self.watch()
            self._require_connection()
            with suppress(queue.Empty):
                return finished.get(timeout=_POLL_SECONDS)

    def _send(self, worker: str) -> Future | None:
        if worker not in self._sent:
            try:
                (self._sent[worker],) = self.client.scatter(
                    [self.data.sources()], workers=[worker], hash=False, timeout=2
                )
            except (OSError, KeyError):  # That worker has gone, and whichever takes the task will ask for itself.
                return None
        return self._sent[worker]

    def _require_connection(self) -> None:
        if self.client.status != "running":
            raise Interrupted(f"The connection to the scheduler was lost. {_RESUME}")

    def _explain(self, error: Exception, name: str, items: range) -> CoregError:
        if isinstance(error, CoregError):
            return type(error)(*error.args)
        if isinstance(error, CancelledError) or self.client.status != "running":
            return Interrupted(f"The scheduler was lost, or dropped the tasks. {_RESUME}")
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, KilledWorker):
            cause = "every worker that tried them died, most likely for lack of memory"
        return RunError(f"Items {items.start} to {items.stop - 1} of the {name} failed ({cause}). {_RESUME}")
