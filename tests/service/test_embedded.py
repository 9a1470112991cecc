"""The clusters that a run starts for itself: threads by default, and processes with --workers."""

import ipaddress
import os
import signal
import sys
import threading

import psutil
import pytest
from threadpoolctl import threadpool_info

import coreg_dask as cd
from tests.service.harness import OPTIONS, WITH_LOCI, committed, files, is_alive, said, tables, until

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("flags", "stop"), [((), signal.SIGTERM), (("--workers=2",), signal.SIGINT)], ids=["threads", "processes"]
)
def test_stays_on_loopback_and_stops_cleanly(flags, stop, study, expected, processes, gate, tmp_path):
    gate.set("hold")
    command = processes.run(study, tmp_path, *flags, env=gate.env)
    gate.midway(tmp_path)
    family = [psutil.Process(command.pid), *psutil.Process(command.pid).children(recursive=True)]
    hosts = [each.laddr.ip for member in family for each in member.net_connections() if each.status == "LISTEN"]
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts), hosts

    os.killpg(command.pid, stop)  # A terminal's Ctrl-C goes to the whole group.
    assert "the same command resumes" in said(command, 130)
    until(lambda: not any(map(is_alive, family)))
    assert cd.open_run(tmp_path).progress().state == "interrupted"
    assert len(kept := committed(tmp_path)) == 1

    gate.set()
    said(processes.run(study, tmp_path, env=gate.env))
    assert gate.did_all_but(kept)
    assert tables(tmp_path) == expected


def test_ctrl_c_while_the_workers_start(study, processes, tmp_path):
    command = processes.run(study, tmp_path, "--workers=1")
    until(lambda: any("spawn_main" in " ".join(each.cmdline()) for each in psutil.Process(command.pid).children()))
    os.killpg(command.pid, signal.SIGINT)
    assert "Interrupted" in said(command, 130)


def test_workers_end_with_a_killed_client_and_one_worker_writes_the_same_files(
    study, with_loci, processes, gate, tmp_path
):
    gate.set("hold")
    command = processes.run(study, tmp_path, "--workers=1", analysis=WITH_LOCI, env=gate.env)
    worker = psutil.Process(gate.midway(tmp_path))
    command.kill()
    until(lambda: not is_alive(worker))

    cd.run(study, tmp_path, progress=False, **WITH_LOCI)
    assert files(tmp_path) == with_loci


def test_a_batch_that_kills_its_workers_is_reported(study, processes, gate, tmp_path):
    gate.set("crash")
    env = gate.env | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    assert "of the refits failed (every worker" in said(processes.run(study, tmp_path, "--workers=1", env=env), 1)
    assert not list(tmp_path.glob("*.tsv"))


@pytest.mark.parametrize("place", [{}, {"workers": 1}], ids=["threads", "processes"])
def test_a_call_leaves_nothing_behind(place, study, finished, tmp_path):
    def threads():  # Dask, Zarr and asyncio each keep a pool for the life of the process.
        pools = "Dask-Offload", "Dask-Callback", "asyncio_", "zarr_", "fsspecIO"
        return {thread for thread in threading.enumerate() if not thread.name.startswith(pools)}

    def children():  # So does multiprocessing its tracker.
        living = filter(is_alive, psutil.Process().children(recursive=True))
        return {child for child in living if "resource_tracker" not in " ".join(child.cmdline())}

    def ports():
        return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    before = threads(), children(), ports(), dict(os.environ)
    blas = threadpool_info()
    cd.run(study, tmp_path, progress=False, **OPTIONS | {"resamples": 2}, **place)
    assert children() <= before[1]
    assert ports() <= before[2]
    assert dict(os.environ) == before[3]
    assert all(library in threadpool_info() for library in blas)
    for thread in threads() - before[0]:
        thread.join(20)
    assert threads() <= before[0]


SCRIPT = """
import sys
import coreg_dask as cd
from coreg_dask.models import MODELS

class Own(MODELS["lasso"]):
    name = "own"

    def solver(self, point, has_outcome):
        return super().solver(point._replace(lam=(0.3, 0.3)), has_outcome)

print("The script has begun.")
options = {"outcome": "score", "lam": 9, "folds": 2, "resamples": 2, "null_draws": 0, "progress": False}
result = cd.run(*sys.argv[1:], model=Own(), workers=1, **options)
assert result.stability.frequency["snps"].any() and __spec__ is None
"""


def test_a_script_needs_no_main_guard_even_for_a_model_of_its_own(study, processes, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    assert said(processes.start(sys.executable, script, study, tmp_path / "out")) == "The script has begun.\n"


def test_detaching_with_no_cluster(simulation, expected, gate, tmp_path, monkeypatch):
    for name, value in gate.env.items():
        monkeypatch.setenv(name, value)
    job = cd.submit(simulation.study(), tmp_path, **OPTIONS)
    os.kill(job.progress().process, signal.SIGKILL)
    assert job.wait(progress=False).state == "dead"

    job = cd.submit(simulation.study(), tmp_path, **OPTIONS)
    assert job.result(progress=False).stability.weights.shape == (120, 80)
    assert tables(tmp_path) == expected
    assert os.getpid() not in {entry[2] for entry in gate.entries()}
    until(lambda: not psutil.pid_exists(job.progress().process))
