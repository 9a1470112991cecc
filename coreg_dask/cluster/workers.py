"""What a task asks of the Dask worker that runs it."""

import sys

from distributed import Worker


def is_leaving(worker: Worker) -> bool:
    return worker.status.name in ("closing", "closed")


def is_paused(worker: Worker) -> bool:
    return worker.status.name == "paused"


def stop_profiler(worker: Worker) -> None:
    """Dask's profiler calls `sys._current_frames`, in which a garbage collection can deadlock Python 3.11."""
    if sys.version_info < (3, 12) and (profiler := worker.periodic_callbacks.get("profile")):
        worker.loop.add_callback(profiler.stop)
