"""Sends a job's batches to the workers, and hands back their results as they come."""

import queue
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

from distributed import Client, Future, KilledWorker

import coreg_dask
from coreg_dask.cluster import shelf
from coreg_dask.cluster.supply import Supply
from coreg_dask.cluster.tasks import work
from coreg_dask.errors import Cancelled, CoregError, Interrupted, RunError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Job

_IN_FLIGHT = 256  # tasks; each carries the design, and the scheduler holds them all
_POLL_SECONDS = 0.25
_RESUME = "Finished batches of a run are kept, and the same command resumes it."


class Fanout:
    def __init__(self, client: Client, supply: Supply, watch: Callable[[], None] = lambda: None) -> None:
        """`watch` is called while waiting, and may raise to stop the work."""
        self.client, self.supply, self.watch = client, supply, watch
        self._sent: dict[str, Future] = {}

    def results(self, name: str, job: Job, design: Design, batches: Sequence[range]) -> Iterator[tuple[range, Arrays]]:
        group, waiting = f"coreg-{name}-{uuid.uuid4().hex}", list(reversed(batches))
        running: dict[Future, tuple[range, str | None]] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def submit(items: range, worker: str | None = None) -> None:
            placing = {"sent": self._send(worker), "workers": [worker], "allow_other_workers": True} if worker else {}
            arguments = coreg_dask.__version__, self.supply, job, design, items
            self._require_connection()
            future = self.client.submit(work, *arguments, key=(group, uuid.uuid4().hex), **placing)
            running[future] = items, worker
            future.add_done_callback(finished.put)

        try:
            while waiting or running:
                while waiting and len(running) < _IN_FLIGHT:
                    submit(waiting.pop())
                future = self._next(finished)
                items, worker = running.pop(future)
                try:
                    answer = future.result()
                except Exception as error:
                    # A worker that leaves abandons its task, and takes with it a study that it was sent.
                    if not isinstance(error, Cancelled) and not (worker and isinstance(error, CancelledError)):
                        raise self._explain(error, name, items) from error
                    self._sent.pop(worker or "", None)
                    submit(items)
                    continue
                future.release()
                if isinstance(answer, str):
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
                self.client.run(shelf.release, self.supply.keys, on_error="ignore")

    def _next(self, finished: queue.SimpleQueue[Future]) -> Future:
        while True:
            self.watch()
            self._require_connection()
            with suppress(queue.Empty):
                return finished.get(timeout=_POLL_SECONDS)

    def _send(self, worker: str) -> Future | None:
        if worker not in self._sent:
            try:
                (self._sent[worker],) = self.client.scatter(
                    [self.supply.sources()], workers=[worker], hash=False, timeout=2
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
