"""Real processes on loopback, and the one small analysis that they are given."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
import psutil
import pytest
from distributed import Client, Security

import coreg_dask as cd

PATIENCE = 180
WITH_LOCI = {"outcome": "score", "covariates": "age", "gamma": 0.5, "lam": 0.2, "folds": 2, "resamples": 120}
OPTIONS = WITH_LOCI | {"null_draws": 0}
"""Loci are nearly half of the work, so only the tests that compare the files of different clusters seek them."""
REFITS = 121


def until(condition):
    """Wait for a condition, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not on PATH")


@contextmanager
def frozen(pid):
    """Stop a process, as a debugger or a node that hangs would."""
    process = psutil.Process(pid)
    process.suspend()
    try:
        until(lambda: process.status() == psutil.STATUS_STOPPED)
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def as_flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


class Processes:
    """Starts each command in a process group of its own, and in the end kills those groups."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *command, env=None, **options):
        log = self.folder / f"{len(self.started)}.log"
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        with log.open("w") as file:
            process = subprocess.Popen(
                [str(word) for word in command],
                env=os.environ | {"PATH": path} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )
        process.log = log
        self.started.append(process)
        return process

    def serve(self, port, *command, **options):
        process = self.start(*command, **options)
        until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, process.log.read_text()
        return process

    def command(self, *arguments, **options):
        return self.start("coreg-dask", *arguments, **options)

    def run(self, study, output, *flags, analysis=OPTIONS, **options):
        return self.command("run", study, "-o", output, "--quiet", *as_flags(analysis), *flags, **options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def said(process, status=0):
    """What a command printed. It may hold no traceback and nothing from Dask's logs, and a failure is one line."""
    code, text = process.wait(PATIENCE), process.log.read_text()
    assert code == status, text
    assert not re.search(r"Traceback|Warning:|distributed\.\w+ - |Unclosed", text), text
    assert not status or len(text.splitlines()) == 1, text
    return text


class Gate:
    """The test's side of gate.py."""

    def __init__(self, folder):
        self.folder = folder
        preload = [str(Path(__file__).with_name("gate.py"))]
        self.env = {"COREG_TEST_GATE": str(folder), "DASK_DISTRIBUTED__WORKER__PRELOAD": repr(preload)}
        self.set()

    def set(self, mode=None):
        """Switch to "hold", "fail", "crash" or open, and empty the log."""
        (self.folder / "log").write_text("")
        for name in ("hold", "fail", "crash"):
            (self.folder / name).unlink(missing_ok=True)
        if mode:
            (self.folder / mode).touch()

    def entries(self):
        return [tuple(map(int, line.split())) for line in (self.folder / "log").read_text().splitlines()]

    def batches(self):
        return sorted({entry[:2] for entry in self.entries()})

    def did_all_but(self, kept):
        """Whether the workers were given each item that these batches lack, and no other."""
        given, kept = (set().union(*(range(*batch) for batch in each)) for each in (self.batches(), kept))
        return given == set(range(REFITS)) - kept

    def midway(self, output):
        """Wait until the first batch is committed and a later one is held. Return the process that holds it."""
        until(lambda: any(start for start, _, _ in self.entries()))
        until(lambda: (status := cd.open_run(output).progress()).stage == "refits" and status.done)
        return next(process for start, _, process in self.entries() if start)


class Cluster:
    """A scheduler and workers as separate processes, with mutual TLS set through Dask's own configuration."""

    def __init__(self, processes, gate):
        self.processes, self.gate, port = processes, gate, free_port()
        self.address, self.security = f"tls://127.0.0.1:{port}", Security.temporary()
        self.env = tls_settings(self.security, processes.folder / f"tls-{port}")
        self.worker_env = self.env | gate.env
        places = "--host", self.address, "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        self.scheduler = processes.serve(
            port, "dask", "scheduler", "--preload=coreg_dask.cluster", *places, env=self.env
        )
        self.client = Client(self.address, security=self.security, set_as_default=False)

    def add_workers(self, count=1, *flags, env=None):
        places = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"
        command = "dask", "worker", self.address, "--nthreads=1", "--no-nanny", *places, *flags
        workers = [self.processes.start(*command, env=self.worker_env | (env or {})) for _ in range(count)]
        until(lambda: {worker.pid for worker in workers} <= set(self.pids()))
        return workers

    def pids(self):
        return self.client.run_on_scheduler(lambda dask_scheduler: [w.pid for w in dask_scheduler.workers.values()])

    def is_idle(self):
        return not self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    def run(self, study, output, *flags, **options):
        return self.processes.run(study, output, "--scheduler", self.address, *flags, env=self.env, **options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.close()


def tls_settings(security, folder):
    folder.mkdir()
    (cert := folder / "cert.pem").write_text(security.tls_ca_file)
    (key := folder / "key.pem").write_text(security.tls_client_key)
    prefix = "DASK_DISTRIBUTED__COMM__"
    settings = {f"{prefix}REQUIRE_ENCRYPTION": "True", f"{prefix}TLS__CA_FILE": str(cert)}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"{prefix}TLS__{role}__CERT": str(cert), f"{prefix}TLS__{role}__KEY": str(key)}
    return settings


def tables(folder):
    """The bytes of a run's tables."""
    fs, root = fsspec.url_to_fs(str(folder))
    fs.invalidate_cache()
    found = {Path(path).name: fs.cat_file(path) for path in fs.glob(f"{root}/*.tsv")}
    del found["private.tsv"]  # It names the study's address.
    assert {"cv.tsv", "selection_voxels.tsv", "selection_snps.tsv"} <= found.keys()
    return found


def files(folder):
    """The bytes of all the files that a run wrote beside its store."""
    found = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    assert {"summary.json", "report.html", "loci_snps.tsv"} <= found.keys()
    return found


def committed(folder):
    """The batches of refits that a run has kept."""
    fs, root = fsspec.url_to_fs(str(folder))
    fs.invalidate_cache()
    names = (Path(path).stem for path in fs.glob(f"{root}/run.zarr/checkpoints/refits-*/*.npz"))
    return sorted(tuple(map(int, name.split("-"))) for name in names)
