"""Cuts a job into batches to suit the cluster, sends them to the workers, and hands back their results as they come."""

import queue
import uuid
from collections.abc import Generator, Iterable
from concurrent.futures import CancelledError, wait
from contextlib import suppress

import cloudpickle
from distributed import Future, KilledWorker

import coreg_dask
from coreg_dask.cluster import view_cache
from coreg_dask.cluster.monitor import POLL_SECONDS, RESUME, Monitor
from coreg_dask.cluster.sending import offering
from coreg_dask.cluster.task_data import TaskData
from coreg_dask.cluster.tasks import work
from coreg_dask.errors import Cancelled, CoregError, Interrupted, RunError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Job, batches, ways_to_cut

_IN_FLIGHT = 256  # tasks, or two for each thread if that is more; the scheduler holds them all
_MOST_BYTES = 1e6  # A larger job is sent to each worker once, and not with each task.
_RELEASE_SECONDS = 2


class Fanout:
    """One job on its way through a cluster."""

    def __init__(
        self, monitor: Monitor, data: TaskData, name: str, job: Job, design: Design, finished: Iterable[range]
    ) -> None:
        self.monitor, self.name, self.job = monitor, name, job
        self._group, pickled = f"coreg-{name}-{uuid.uuid4().hex}", cloudpickle.dumps((data, job, design))
        self._inline = pickled if len(pickled) <= _MOST_BYTES else None
        self._offers: dict[str, object] = {} if self._inline else {"job": pickled}
        if not data.stored:
            self._offers["views"] = data.sources()
        self._finished, self._ways = list(finished), 0
        self._waiting: list[range] = []
        self._running: dict[range, list[Future]] = {}
        self._answers: queue.SimpleQueue[tuple[range, Future, Arrays | Exception]] = queue.SimpleQueue()

    def results(self) -> Generator[tuple[range, Arrays]]:
        """Yield the batches that are not finished. Closing the generator withdraws the tasks that are left."""
        self._follow_cluster()
        with offering(self.monitor, self._group, self._offers) as check_sending:
            try:
                while self._waiting or self._running:
                    self.monitor.check()
                    check_sending()
                    if self.monitor.is_due:
                        self._follow_cluster()
                    while self._waiting and len(self._running) < max(_IN_FLIGHT, 2 * self._ways):
                        self._submit(self._waiting.pop())
                    if result := self._next():
                        yield result
            finally:
                for items in list(self._running):
                    self._withdraw(items)

    def _follow_cluster(self) -> None:
        self.monitor.look()
        if (ways := ways_to_cut(self.job, [worker.threads for worker in self.monitor.able])) > self._ways:
            self._cut(ways)
        if 0 < len(self.monitor.able) < len(self.monitor.workers):
            self._repeat_stranded()

    def _cut(self, ways: int) -> None:
        """A batch of twice the new width is cut again even if it has begun, since on average it is only half done."""
        width = max(map(len, batches(self.job, self._finished, ways)), default=0)
        for items in [items for items in self._running if len(items) >= 2 * width]:
            self._withdraw(items)
        self._ways, self._waiting = ways, batches(self.job, [*self._finished, *self._running], ways)[::-1]

    def _repeat_stranded(self) -> None:
        """Give other workers a copy of each batch that lies with a silent or paused one. The first answer counts.

        The first task stays, for its worker may only be deep in a call that holds Python's lock.
        """
        assigned = self.monitor.ask_scheduler(self.monitor.client.processing)
        unable = [worker for worker in self.monitor.workers if not worker.able]
        stranded = {key for worker in unable for key in assigned.get(worker.address, ())}
        silence = any(worker.silent for worker in unable)  # Then a result that is ready may never be fetched.
        for items, futures in self._running.items():
            if all(future.key in stranded or (silence and future.done()) for future in futures):
                self._submit(items, last=True)

    def _submit(self, items: range, *, last: bool = False) -> None:
        self.monitor.check()
        future = self.monitor.client.submit(
            work,
            *(coreg_dask.__version__, self._group, self._inline, items),
            key=(self._group, uuid.uuid4().hex),
            # Early batches go first, so that a short job does not wait for the end of a long one.
            priority=-(self.job.items if last else items.start / self.job.batch),
            **self.monitor.placement(),
        )
        self._running.setdefault(items, []).append(future)
        self.monitor.start(self._fetch, items, future)

    async def _fetch(self, items: range, future: Future) -> None:
        """A result that is lost with its worker may be long in coming again, so the caller never waits on one."""
        try:
            self._answers.put((items, future, await future))
        except Exception as error:
            self._answers.put((items, future, error))

    def _next(self) -> tuple[range, Arrays] | None:
        try:
            items, future, answer = self._answers.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return None
        if future not in self._running.get(items, ()):
            return None
        self._withdraw(items)
        if isinstance(answer, Cancelled):  # A worker that leaves abandons its task.
            self._waiting.append(items)
            return None
        if isinstance(answer, Exception):
            raise self._explain(answer, items) from answer
        self._finished.append(items)
        return items, answer

    def _withdraw(self, items: range) -> None:
        for future in self._running.pop(items):
            future.release()

    def _explain(self, error: Exception, items: range) -> CoregError:
        if isinstance(error, CoregError):
            return type(error)(*error.args)
        if isinstance(error, CancelledError) or self.monitor.client.status != "running":
            return Interrupted(f"The scheduler was lost, or dropped the tasks. {RESUME}")
        cause = f"{type(error).__name__}: {error}"
        if isinstance(error, KilledWorker):
            cause = "every worker that tried them died, most likely for lack of memory"
        return RunError(f"Items {items.start} to {items.stop - 1} of the {self.name} failed ({cause}). {RESUME}")


def release_views(monitor: Monitor, keys: Iterable[str]) -> None:
    """Free the workers' memory now. It would be freed in any case once the views had lain idle."""
    if monitor.client.status == "running":
        options = {"workers": monitor.responsive(), "on_error": "ignore"}
        with suppress(RuntimeError):  # The client's event loop has just closed.
            wait([monitor.start(monitor.client.run, view_cache.release, list(keys), **options)], _RELEASE_SECONDS)
