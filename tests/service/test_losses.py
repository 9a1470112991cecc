"""Workers and schedulers that die, leave and join in mid-run."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import coreg_dask as cd
from coreg_dask.cluster import view_cache
from tests.service.harness import FIRST, LATER, OPTIONS, PATIENCE, Cluster, committed, said, tables, until

pytestmark = pytest.mark.slow


def test_a_study_in_memory_outlives_the_only_worker(own_cluster, simulation, expected, gate, tmp_path, capsys):
    gate.set("hold")
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(cd.run, simulation.study(), tmp_path, client=own_cluster.client, **OPTIONS)
        try:
            until(lambda: "Waiting for one to join" in capsys.readouterr().err)
            (worker,) = own_cluster.add_workers()
            gate.midway(tmp_path)
            worker.kill()
            gate.set()
            own_cluster.add_workers()
            call.result(PATIENCE)
        finally:
            own_cluster.client.close()
    assert gate.batches() == LATER
    assert tables(tmp_path) == expected


def test_a_killed_scheduler_loses_no_finished_batch(own_cluster, study, expected, processes, gate, tmp_path):
    attached, detached = tmp_path / "attached", tmp_path / "detached"
    own_cluster.add_workers(1, "--nthreads=4")
    gate.set("hold")
    command = own_cluster.run(study, attached)
    gate.midway(attached)
    job = cd.submit(study, detached, client=own_cluster.client, **OPTIONS)
    gate.midway(detached)
    own_cluster.scheduler.kill()
    assert "the same command resumes" in said(command, 1)
    assert cd.open_run(attached).progress().state == "interrupted"
    until(lambda: job.progress().state in ("interrupted", "dead"))

    with Cluster(processes, gate) as second:
        second.add_workers()
        for folder in (attached, detached):
            assert committed(folder) == [FIRST]
            gate.set()
            cd.run(study, folder, client=second.client, progress=False, **OPTIONS)
            assert gate.batches() == LATER
            assert tables(folder) == expected


def test_a_detached_run_outlives_the_workers_that_drive_it(own_cluster, study, expected, gate, tmp_path):
    gate.set("hold")
    job = cd.submit(study, tmp_path, client=own_cluster.client, **OPTIONS)
    assert job.progress().state == "queued"
    own_cluster.add_workers(3)
    gate.midway(tmp_path)
    for stop in (signal.SIGKILL, signal.SIGTERM):
        os.kill(driver := job.progress().process, stop)
        until(lambda gone=driver: (now := job.progress()).process != gone and now.stage == "refits")
    gate.set()
    assert job.wait(PATIENCE, progress=False).state == "done"
    assert FIRST not in gate.batches()
    assert tables(tmp_path) == expected


def test_a_queued_run_that_is_cancelled_never_starts(own_cluster, study, gate, tmp_path):
    job = cd.submit(study, tmp_path, client=own_cluster.client, **OPTIONS)
    assert job.cancel().state == "cancelled"
    own_cluster.add_workers()
    until(own_cluster.is_idle)
    assert job.progress().state == "cancelled"
    assert gate.batches() == []


@pytest.mark.parametrize(
    ("package", "found"), [("__version__ = '0.0.1'", "coreg-dask 0.0.1"), ("raise ImportError", "no coreg-dask")]
)
def test_a_worker_with_other_software_is_refused_before_any_work(package, found, own_cluster, study, tmp_path):
    (tmp_path / "coreg_dask.py").write_text(package)
    own_cluster.add_workers(env={"PYTHONPATH": str(tmp_path), "DASK_DISTRIBUTED__WORKER__PRELOAD": "[]"})
    for call in (cd.run, cd.submit):
        with pytest.raises(cd.RunError, match=f"Worker tls://.* has {found}"):
            call(study, tmp_path / "out", client=own_cluster.client, **OPTIONS)
    assert not (tmp_path / "out").exists()


def test_views_beyond_a_workers_memory_give_the_same_tables(own_cluster, study, expected, gate, tmp_path):
    own_cluster.add_workers(1, "--memory-limit=300MB", env={"DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False"})
    gate.set("hold")
    command = own_cluster.run(study, tmp_path)
    gate.midway(tmp_path)

    def storages():
        return [type(entry.columns.raw).__name__ for entry in view_cache._cache.entries.values()]

    assert list(own_cluster.client.run(storages).values()) == [["DiskMatrix", "DiskMatrix"]]
    gate.set()
    said(command)
    assert tables(tmp_path) == expected
