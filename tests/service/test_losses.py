"""Workers and schedulers that die, leave and join in mid-run."""

import json
import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

import coreg_dask as cd
from coreg_dask.store.run_owner import Owner
from tests.service.harness import OPTIONS, PATIENCE, WITH_LOCI, Cluster, committed, files, said, tables, until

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
    assert gate.batches() == [(60, 121)]
    assert tables(tmp_path) == expected


def test_batches_follow_a_cluster_that_grows_and_resume_on_any_other(own_cluster, study, with_loci, gate, tmp_path):
    own_cluster.add_workers()
    gate.set("hold")
    command = own_cluster.run(study, tmp_path, analysis=WITH_LOCI)
    gate.midway(tmp_path)
    assert gate.batches() == [(0, 60), (60, 121)]
    own_cluster.add_workers(1, "--nthreads=8")
    until(lambda: len(gate.batches()) == 6)
    gate.set()
    said(command)
    assert committed(tmp_path) == [(0, 60), (60, 75), (75, 90), (90, 105), (105, 121)]
    assert files(tmp_path) == with_loci

    (refits,) = tmp_path.glob("run.zarr/checkpoints/refits-*")
    shutil.copytree(refits.parent, (again := tmp_path / "again") / "run.zarr/checkpoints")
    (again / "run.zarr/owners").mkdir()
    for name in ("60-75", "90-105"):
        (again / refits.relative_to(tmp_path) / f"{name}.npz").unlink()
    kept = committed(again)
    gate.set()
    said(own_cluster.processes.run(study, again, analysis=WITH_LOCI, env=gate.env))
    assert gate.did_all_but(kept)
    assert files(again) == with_loci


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
            assert committed(folder) == [(0, 30)]
            gate.set()
            cd.run(study, folder, client=second.client, progress=False, **OPTIONS)
            assert gate.did_all_but([(0, 30)])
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
    assert all(start for start, _ in gate.batches())
    assert tables(tmp_path) == expected


def test_a_queued_run_tells_an_empty_cluster_from_a_dead_scheduler(own_cluster, study, tmp_path, capsys):
    def seen(**changes):
        claim.write_text(json.dumps(submitted | changes))
        return job.progress()

    job, claim = cd.submit(study, tmp_path, client=own_cluster.client, **OPTIONS), tmp_path / "run.zarr/owners/1.json"
    submitted = json.loads(claim.read_text()) | {"heard": time.time() - 20}
    out_of_sight = {"born": 0, "process": 0}  # Only its address can tell.
    for changes in ({}, out_of_sight):
        assert seen(**changes).state == "queued"
    with pytest.raises(TimeoutError):
        job.wait(0.1)
    assert f"{own_cluster.address} is up, and has had no worker free" in capsys.readouterr().err
    with pytest.raises(cd.RunError, match="Another run is using this folder"):
        Owner(job.store)

    own_cluster.scheduler.kill()
    own_cluster.scheduler.wait()
    tunnelled = seen(host="elsewhere")
    assert tunnelled.state == "queued" and "cannot be reached from here" in str(tunnelled)
    assert seen(**out_of_sight).state == "interrupted"
    with socket.create_server(("127.0.0.1", urlsplit(own_cluster.address).port)):  # as a new scheduler would
        assert f"{own_cluster.address} is gone" in str(seen())
        with pytest.raises(cd.RunError, match="interrupted at the start"):
            job.result()
        assert Owner(job.store).number == 2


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
