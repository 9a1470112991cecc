"""Who is writing a run, how far they are, and whether they are still alive.

Each claim creates the next numbered file, and only one claimant can. The highest number owns the run; an owner who
sees a higher one stops.
"""

import json
import os
import re
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self
from urllib.parse import urlsplit

import psutil

from coreg_dask.errors import Cancelled, CoregError, Interrupted, RunError, StoreError
from coreg_dask.store.files import create_file, names_in, read_file, write_file

SILENT_SECONDS = 60
"""An owner who has not been heard from for this long is dead."""
_BEAT_SECONDS, _LOOK_SECONDS, _CLAIM_SECONDS = 5, 1, 0.5
_TAKING_UP_SECONDS, _CONNECT_SECONDS = 3, 2
_live: set[str] = set()


@dataclass(frozen=True)
class Status:
    """How far a run is. Printing it gives one line."""

    state: str
    """queued, running, done, failed, cancelled, interrupted or dead."""
    stage: str = ""
    done: int = 0
    total: int = 0
    message: str = ""
    """Why the run failed, or what it is waiting for."""
    heard: float = 0.0
    """When the owner last wrote, in seconds since 1970."""
    token: str = ""
    host: str = ""
    process: int = 0
    """While the run is queued on a cluster, the host and the process are its scheduler's."""
    born: float = 0.0
    namespace: int = 0
    """Containers may share a host name and yet not see each other's processes."""
    restarts: bool = False
    """A scheduler will start the run again if the worker that drives it dies."""
    scheduler: str = ""
    """The address of the scheduler on which the run is queued."""

    @property
    def silence(self) -> float:
        return max(0.0, time.time() - self.heard)

    @property
    def live(self) -> bool:
        return self.state == "running" or (self.state == "queued" and self.silence < SILENT_SECONDS)

    def __str__(self) -> str:
        place = f"at {self.stage}, {self.done:,} of {self.total:,}" if self.stage else "at the start"
        resume = "The same command resumes it."
        reason = f". {self.message}" if self.message else ""
        return {
            "queued": f"queued for {self.silence:.0f} s{reason}",
            "running": f"running {place} (on {self.host}, heard from {self.silence:.0f} s ago){reason}",
            "interrupted": f"interrupted {place}. {self.message if self.scheduler else resume}",
            "done": "done",
            "failed": f"failed: {self.message}",
            "dead": f"dead: process {self.process} on {self.host} went silent {place}. {resume}",
        }.get(self.state, f"{self.state} {place}. {resume}")


def read_status(store: str) -> Status | None:
    return _latest(store)[1]


def request_cancel(store: str, token: str) -> None:
    write_file(f"{store}/owners/{token}.cancel", b"")


def identify(process: int) -> dict[str, Any]:
    """The fields of a `Status` that name a process on this machine."""
    born = psutil.Process(process).create_time()
    return {"host": socket.gethostname(), "process": process, "born": born, "namespace": _namespace()}


def _namespace() -> int:
    return Path("/proc/self/ns/pid").stat().st_ino if psutil.LINUX else 0


def _latest(store: str) -> tuple[int, Status | None]:
    """The highest number that is taken, and the last status that can be read."""
    names = names_in(f"{store}/owners")
    numbers = sorted((int(name[:-5]) for name in names if name.endswith(".json") and name[:-5].isdigit()), reverse=True)
    for number in numbers:
        if status := _read(store, number):
            silent = status.state == "running" and status.silence > SILENT_SECONDS
            if status.state == "queued" and status.scheduler:
                status = _with_scheduler(status)
            elif silent or (status.state in ("queued", "running") and _has_ended(status)):
                if (last := _read(store, number)) and last.state != status.state:
                    return _latest(store)  # The owner had a last word between the two looks.
                status = replace(status, state="dead")
            if status.state in ("queued", "dead", "interrupted") and f"{status.token}.cancel" in names:
                status = replace(status, state="cancelled")
            return numbers[0], status
    return max(numbers, default=0), None


def _read(store: str, number: int) -> Status | None:
    """A claim that cannot be read is being written, or if it stays so, was cut short."""
    for wait in (0, _CLAIM_SECONDS):
        time.sleep(wait)
        with suppress(ValueError):
            return Status(**json.loads(read_file(f"{store}/owners/{number}.json")))
    return None


def _with_scheduler(status: Status) -> Status:
    """Say of a queued run whether it waits for a worker, or in vain."""
    name, resumes = f"Its scheduler at {status.scheduler}", "same command resumes it."
    lost = replace(status, state="interrupted", message=f"{name} is gone. The {resumes}")
    if _has_ended(status):
        return lost
    if status.silence < _TAKING_UP_SECONDS or not (address := urlsplit(status.scheduler)).port:
        return status
    try:
        # Nothing is sent or read. Dask's messages can run code, and the folder may be someone else's.
        socket.create_connection((address.hostname, address.port), _CONNECT_SECONDS).close()
    except OSError as error:
        # A loopback address of another machine's scheduler was a tunnel, or means something else here.
        leads_there = _is_here(status) or not re.fullmatch(r"localhost|::1|127\.[\d.]+", address.hostname or "")
        if isinstance(error, ConnectionRefusedError) and leads_there:
            return lost
        return replace(status, message=f"{name} cannot be reached from here. If it is gone, the {resumes}")
    return replace(status, message=f"{name} is up, and has had no worker free for it.")


def _is_here(status: Status) -> bool:
    return (status.host, status.namespace) == (socket.gethostname(), _namespace())


def _has_ended(status: Status) -> bool:
    if not status.process or not _is_here(status):
        return False
    try:
        process = psutil.Process(status.process)
        gone = abs(process.create_time() - status.born) > 2 or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:  # Other users' processes may be hidden.
        return not psutil.pid_exists(status.process)
    return gone or (status.process == os.getpid() and not status.scheduler and status.token not in _live)


class Owner:
    """The one writer of a run. As a context it keeps up a heartbeat, and records how the work ended."""

    def __init__(self, store: str, token: str | None = None, *, restarts: bool = False) -> None:
        """Claim the run; with a `token`, take over the claim that was queued under it."""
        taken, last = _latest(store)
        if token is None and last and last.live:
            raise RunError(f"Another run is using this folder ({last}). Wait for it, or cancel it.")
        if token is not None and (last is None or last.token != token or last.state in ("done", "cancelled")):
            raise Cancelled("The run was cancelled, finished or taken over before this process could start it.")
        self.store, self.number, self.token = store, taken + 1, token or uuid.uuid4().hex
        self.status = Status("running", heard=time.time(), token=self.token, restarts=restarts, **identify(os.getpid()))
        self._file, self._looked = f"{store}/owners/{self.number}.json", time.time()
        self._stop: CoregError | None = None
        self._ended, self._writing = threading.Event(), threading.Lock()
        self._pulse = threading.Thread(target=self._beat, daemon=True)
        _live.add(self.token)
        if not create_file(self._file, json.dumps(asdict(self.status)).encode()):
            raise RunError("Another run has just started in this folder.")

    def report(self, **news: Any) -> None:
        with self._writing:
            self.status = replace(self.status, heard=time.time(), **news)
            write_file(self._file, json.dumps(asdict(self.status)).encode())

    def check(self) -> None:
        """Raise if the run has been cancelled or taken over."""
        if time.time() - self._looked > _BEAT_SECONDS:  # This process was asleep, or cut off from the store.
            self._look()
        if self._stop:
            raise self._stop

    def _look(self) -> None:
        now, names = time.time(), names_in(f"{self.store}/owners")
        if f"{self.token}.cancel" in names:
            self._stop = Cancelled("The run was cancelled. The same command resumes it.")
        if f"{self.number + 1}.json" in names:
            self._stop = Cancelled("Another process has taken this run over.")
        self._looked = now

    def _beat(self) -> None:
        while not self._ended.wait(_LOOK_SECONDS):
            with suppress(StoreError):  # If the trouble lasts, `check` or the next commit will report it.
                self._look()
                if self.status.silence > _BEAT_SECONDS:
                    self.report()

    def __enter__(self) -> Self:
        self._pulse.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            self._ended.set()
            self._pulse.join()
            if error is not None:
                stopped = isinstance(error, Interrupted) or not isinstance(error, Exception)
                state = "cancelled" if isinstance(error, Cancelled) else "interrupted" if stopped else "failed"
                with suppress(StoreError):  # On a full disk the run will be seen as dead.
                    message = str(error) if isinstance(error, CoregError) else repr(error)
                    self.report(state=state, message=message, scheduler="")
        finally:
            _live.discard(self.token)
