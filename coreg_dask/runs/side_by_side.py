"""Takes a few of a run's outcomes at a time, so that the workers have tasks while one outcome writes its report."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

from coreg_dask.errors import Interrupted
from coreg_dask.progress import progress_bar
from coreg_dask.runs.request import Request
from coreg_dask.runs.result import Result
from coreg_dask.store.run_owner import Owner, read_status

_THREADS_FOR_EACH, _MOST_AT_ONCE = 4, 8  # Each outcome in progress may need its own copy of the views on a worker.


class _PartOwner(Owner):
    """Owns the folder of one outcome, for as long as the `whole` run goes on."""

    def __init__(self, store: str, whole: Owner, stopped: Event) -> None:
        last = read_status(store)  # A run that the scheduler starts again finds its own claim here.
        super().__init__(store, last.token if last and last.live and whole.status.restarts else None)
        self.whole, self.stopped = whole, stopped

    def check(self) -> None:
        self.whole.check()
        if self.stopped.is_set():
            raise Interrupted("The run of all the outcomes was stopped.")
        super().check()


def side_by_side(
    parts: Mapping[str, Request], take: Callable[[Request, Owner], Result], owner: Owner, threads: int, progress: bool
) -> dict[str, Result]:
    """`threads` are the cluster's. An error in one outcome stops them all."""
    stopped, pool = Event(), ThreadPoolExecutor(min(2 + threads // _THREADS_FOR_EACH, _MOST_AT_ONCE))

    def own(part: Request) -> Result:
        with _PartOwner(part.store, owner, stopped) as part_owner:
            return take(part, part_owner)

    owner.report(stage="outcomes", done=0, total=len(parts))
    try:
        futures = {name: pool.submit(own, part) for name, part in parts.items()}
        with progress_bar("outcomes", len(parts), show=progress) as advance:
            for done, future in enumerate(as_completed(futures.values()), 1):
                future.result()
                owner.report(done=done)
                advance(1)
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
    return {name: future.result() for name, future in futures.items()}
