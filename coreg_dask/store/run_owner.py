"""Who is writing a run, how far they are, and whether they are still alive.

Each claim creates the next numbered file, and only one claimant can. The highest number owns the run; an owner who
sees a higher one stops.
"""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import psutil

from coreg_dask.errors import Cancelled, CoregError, Interrupted, RunError
from coreg_dask.store.addresses import filesystem, is_url

SILENT_SECONDS = 60
"""An owner who has not been heard from for this long is dead."""
_BEAT_SECONDS, _LOOK_SECONDS = 5, 1
_live: set[str] = set()


@dataclass(frozen=True)
class Status:
    state: str
    """queued, running, done, failed, cancelled, interrupted or dead."""
    stage: str = ""
    done: int = 0
    total: int = 0
    message: str = ""
    heard: float = 0.0
    """When the owner last wrote, in seconds since 1970."""
    token: str = ""
    host: str = ""
    process: int = 0
    born: float = 0.0
    restarts: bool = False
    """A scheduler will start the run again if the worker that conducts it dies."""

    @property
    def silence(self) -> float:
        return max(0.0, time.time() - self.heard)

    @property
    def live(self) -> bool:
        return self.state == "running" or (self.state == "queued" and self.silence < SILENT_SECONDS)

    def __str__(self) -> str:
        place = f"{self.stage}, {self.done:,} of {self.total:,}" if self.stage else "starting"
        resume = "The same command resumes it."
        return {
            "queued": f"queued: no worker has taken it up in {self.silence:.0f} s",
            "running": f"running: {place} (on {self.host}, heard from {self.silence:.0f} s ago)",
            "done": "done",
            "failed": f"failed: {self.message}",
            "dead": f"dead: process {self.process} on {self.host} went silent at {place}. {resume}",
        }.get(self.state, f"{self.state} at {place}. {resume}")


def read_status(store: str) -> Status | None:
    return _latest(store)[1]


def request_cancel(store: str, token: str) -> None:
    write_file(f"{store}/owners/{token}.cancel", b"")


def write_file(address: str, content: bytes) -> None:
    """Write a file that is seen whole or not at all."""
    fs, path = filesystem(address)
    if is_url(address):
        fs.pipe_file(path, content)
        return
    draft = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _names(store: str) -> set[str]:
    fs, root = filesystem(f"{store}/owners")
    try:
        return {path.rpartition("/")[2] for path in fs.ls(root, detail=False)}
    except (FileNotFoundError, NotADirectoryError):
        return set()


def _latest(store: str) -> tuple[int, Status | None]:
    """The highest number that is taken, and the last status that can be read."""
    names, (fs, root) = _names(store), filesystem(store)
    numbers = sorted((int(name[:-5]) for name in names if name.endswith(".json") and name[:-5].isdigit()), reverse=True)
    for number in numbers:
        with suppress(ValueError):  # a claim that is being written, or was cut short
            status = Status(**json.loads(fs.cat_file(f"{root}/owners/{number}.json")))
            if status.state == "running" and (status.silence > SILENT_SECONDS or _has_ended(status)):
                status = replace(status, state="dead")
            if status.state in ("queued", "dead", "interrupted") and f"{status.token}.cancel" in names:
                status = replace(status, state="cancelled")
            return numbers[0], status
    return max(numbers, default=0), None


def _has_ended(status: Status) -> bool:
    if status.host != socket.gethostname():
        return False
    try:
        process = psutil.Process(status.process)
        gone = abs(process.create_time() - status.born) > 2 or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True
    return gone or (status.process == os.getpid() and status.token not in _live)


class Owner:
    """The one writer of a run. As a context it keeps up a heartbeat, and records how the work ended."""

    def __init__(self, store: str, token: str | None = None, *, restarts: bool = False) -> None:
        """Claim the run; with a `token`, take over the claim that was queued under it."""
        taken, last = _latest(store)
        if token is None and last and last.live:
            raise RunError(f"Another run is using this folder ({last}). Wait for it, or use `coreg-dask cancel`.")
        if token is not None and (last is None or last.token != token or last.state in ("done", "cancelled")):
            raise Cancelled("The run was cancelled, finished or taken over before this process could start it.")
        self.store, self.number, self.token = store, taken + 1, token or uuid.uuid4().hex
        me = {"host": socket.gethostname(), "process": os.getpid(), "born": psutil.Process().create_time()}
        self.status = Status("running", heard=time.time(), token=self.token, restarts=restarts, **me)
        self._stop: CoregError | None = None
        self._ended, self._writing = threading.Event(), threading.Lock()
        self._pulse = threading.Thread(target=self._beat, daemon=True)
        fs, root = filesystem(store)
        if not is_url(store):
            fs.makedirs(f"{root}/owners", exist_ok=True)
        _live.add(self.token)
        try:
            with fs.open(f"{root}/owners/{self.number}.json", "xb") as file:
                file.write(json.dumps(asdict(self.status)).encode())
        except FileExistsError:
            raise RunError("Another run has just started in this folder.") from None

    def report(self, **news: Any) -> None:
        with self._writing:
            self.status = replace(self.status, heard=time.time(), **news)
            write_file(f"{self.store}/owners/{self.number}.json", json.dumps(asdict(self.status)).encode())

    def check(self) -> None:
        """Raise if the run has been cancelled or taken over."""
        if self._stop:
            raise self._stop

    def _beat(self) -> None:
        while not self._ended.wait(_LOOK_SECONDS):
            with suppress(Exception):  # The next commit will meet the same trouble, and report it.
                names = _names(self.store)
                if f"{self.token}.cancel" in names:
                    self._stop = Cancelled("The run was cancelled. The same command resumes it.")
                if f"{self.number + 1}.json" in names:
                    self._stop = Cancelled("Another process has taken this run over.")
                if self.status.silence > _BEAT_SECONDS:
                    self.report()

    def __enter__(self) -> Self:
        self._pulse.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._ended.set()
        self._pulse.join()
        try:
            if error is not None:
                stopped = isinstance(error, Interrupted) or not isinstance(error, Exception)
                state = "cancelled" if isinstance(error, Cancelled) else "interrupted" if stopped else "failed"
                with suppress(OSError):  # On a full disk the run will be seen as dead.
                    self.report(state=state, message=str(error))
        finally:
            _live.discard(self.token)
