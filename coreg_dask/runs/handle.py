"""A run, seen from any process that can reach its folder."""

from __future__ import annotations

import time
import warnings
from html import escape
from typing import TYPE_CHECKING

from coreg_dask.errors import Cancelled, FileWarning, RunError, StoreError
from coreg_dask.progress import notice, progress_bar
from coreg_dask.store.addresses import Address, resolve
from coreg_dask.store.run_owner import SILENT_SECONDS, Status, read_status, request_cancel

if TYPE_CHECKING:
    from coreg_dask.runs.result import Overview, Result

_POLL_SECONDS = 0.25


class Run:
    """A handle on a run, from `submit` or `open_run`.

    Attributes
    ----------
    folder : str
        The path or URL of the run's folder.
    """

    def __init__(self, folder: str, *, submitted: bool = False) -> None:
        self.folder, self.store, self._submitted = folder, f"{folder}/run.zarr", submitted

    def progress(self) -> Status:
        """Return the run's `state`, its `stage`, and how many of that stage's `total` items are `done`."""
        if (status := read_status(self.store)) is None:
            raise StoreError(f"There is no run in {self.folder}.")
        return status

    def cancel(self) -> Status:
        """Ask the run to stop, which takes it a second or two. Finished batches are kept."""
        if (status := self.progress()).state not in ("done", "failed", "cancelled"):
            request_cancel(self.store, status.token)
        return self.progress()

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Status:
        """Wait until the run has ended, in whatever way. Raises TimeoutError after `timeout` seconds."""
        deadline, status = time.monotonic() + (float("inf") if timeout is None else timeout), self.progress()
        said = ""
        while _goes_on(status):
            stage, total, done = status.stage, status.total, 0
            with progress_bar(f"{stage:<12}", total, show=progress and total > 1) as advance:
                while _goes_on(status) and (status.stage, status.total) == (stage, total):
                    advance(status.done - done)
                    done = status.done
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"The run in {self.folder} is {status}.")
                    if status.state in ("queued", "running") and status.message not in (said, ""):
                        notice(f"The run is {status}")
                    said = status.message
                    time.sleep(max(0, min(_until_next_look(status), deadline - time.monotonic())))
                    status = self.progress()
                if status.stage not in (stage, ""):  # The stage ended between two looks.
                    advance(total - done)
        return status

    def result(self, timeout: float | None = None, *, progress: bool = True) -> Result | Overview:
        """Wait for the run, and return what it found.

        If an extension of a finished run was stopped, a handle from `open_run` warns and returns the finished run.
        """
        from coreg_dask.runs.storage import load, load_finished  # The `status` command has no need of these.
        from coreg_dask.store.run import RunStore

        if (status := self.wait(timeout, progress=progress)).state == "done":
            return load_finished(RunStore(self.store))
        if not self._submitted and RunStore.exists(self.store) and (result := load(RunStore(self.store))):
            message = (
                f"The last command on {self.folder} did not finish ({status.state}). This is the result before it."
            )
            warnings.warn(message, FileWarning, stacklevel=2)
            return result
        raise (Cancelled if status.state == "cancelled" else RunError)(f"The run in {self.folder} is {status}")

    def __repr__(self) -> str:
        return f"<Run in {self.folder}: {self.progress()}>"

    def _repr_html_(self) -> str:
        status = self.progress()
        bar = (
            f' <progress value="{status.done:d}" max="{status.total:d}"></progress>'
            if status.state == "running" and status.total
            else ""
        )
        return f"<p><b>Run in {escape(self.folder)}</b><br>{escape(str(status))}{bar}</p>"


def _until_next_look(status: Status) -> float:
    """Each look at a queued run leaves a line in its scheduler's log, so they become rarer."""
    return min(max(_POLL_SECONDS, status.silence / 10), 10) if status.scheduler else _POLL_SECONDS


def _goes_on(status: Status) -> bool:
    """A scheduler is given the time to start a run again on another worker."""
    may_restart = status.restarts and status.state in ("dead", "interrupted") and status.silence < SILENT_SECONDS
    return may_restart or status.state in ("queued", "running")


def open_run(folder: Address) -> Run:
    """Open a run, to watch it, cancel it, wait for it or read its result.

    Parameters
    ----------
    folder : path or URL
        The run's folder.

    Returns
    -------
    Run
    """
    run = Run(resolve(folder).removesuffix("/run.zarr"))
    run.progress()
    return run
