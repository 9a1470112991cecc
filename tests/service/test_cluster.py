"""Runs on a scheduler and workers that are separate processes, under mutual TLS."""

import json
import re
import shutil
import sys

import pytest
from distributed import Security

import coreg_dask as cd
from coreg_dask.cluster.allowance import resident
from tests.service.harness import OPTIONS, WITH_LOCI, committed, files, frozen, said, tables, tls_settings, until

pytestmark = pytest.mark.slow


def is_empty(cluster):
    return cluster.is_idle() and not any(cluster.client.run(resident).values())


def test_a_run_uses_both_workers_lightly_and_frees_them(cluster, study, with_loci, tmp_path):
    cluster.gate.set("hold")
    command = cluster.run(study, tmp_path, analysis=WITH_LOCI)
    cluster.gate.midway(tmp_path)
    until(lambda: len({entry[2] for entry in cluster.gate.entries()}) == 2)
    assert all(cluster.client.run(resident).values())
    cluster.gate.set()
    said(command)
    assert files(tmp_path) == with_loci
    assert not any(cluster.client.run(resident).values())
    until(cluster.is_idle)
    heavy = cluster.client.run(lambda: sorted({"matplotlib", "sklearn", "nilearn"} & sys.modules.keys()))
    assert list(heavy.values()) == [[], []]


@pytest.mark.parametrize("credentials", ["none", "plain", "foreign"])
def test_a_client_without_the_certificate_is_turned_away(credentials, cluster, study, processes, tmp_path):
    env = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    if credentials == "foreign":  # It trusts the cluster, so the refusal is the scheduler's.
        env |= tls_settings(Security.temporary(), tmp_path / "tls")
        env |= {name: value for name, value in cluster.env.items() if name.endswith("CA_FILE")}
    address = cluster.address.replace("tls", "tcp") if credentials == "plain" else cluster.address
    command = processes.run(study, tmp_path / "out", "--scheduler", address, env=env)
    assert "Cannot connect to the scheduler" in said(command, 1)
    assert not (tmp_path / "out").exists()


def test_a_live_run_is_respected_and_a_killed_one_taken_over(cluster, study, expected, tmp_path):
    cluster.gate.set("hold")
    command = cluster.run(study, tmp_path)
    cluster.gate.midway(tmp_path)
    with pytest.raises(cd.RunError, match=r"Another run is using this folder .*refits, 60 of 121"):
        cd.run(study, tmp_path, client=cluster.client, **OPTIONS)
    assert cd.open_run(tmp_path).progress().state == "running"

    command.kill()
    command.wait()
    assert cd.open_run(tmp_path).progress().state == "dead"
    until(cluster.is_idle)
    cluster.gate.set()
    cd.run(study, tmp_path, client=cluster.client, progress=False, **OPTIONS)
    assert cluster.gate.did_all_but([(0, 60)])
    assert tables(tmp_path) == expected


def test_an_owner_who_wakes_after_a_takeover_stops(cluster, study, expected, tmp_path):
    cluster.gate.set("hold")
    command = cluster.run(study, tmp_path)
    cluster.gate.midway(tmp_path)
    with frozen(command.pid):
        claim = tmp_path / "run.zarr/owners/1.json"
        claim.write_text(json.dumps(json.loads(claim.read_text()) | {"heard": 0}))  # It has slept for long.
        cluster.gate.set()
        cd.run(study, tmp_path, client=cluster.client, progress=False, **OPTIONS)
    assert "taken this run over" in said(command, 1)
    assert cd.open_run(tmp_path).result().stability.weights.shape == (120, 80)
    assert tables(tmp_path) == expected


def test_a_failing_batch_fails_the_run(cluster, study, expected, tmp_path):
    cluster.gate.set("fail")
    assert "of the refits failed (FloatingPointError: broken on purpose)" in said(cluster.run(study, tmp_path), 1)
    assert not list(tmp_path.glob("*.tsv"))
    with pytest.raises(cd.RunError, match=r"failed: Items \d+ to \d+"):
        cd.open_run(tmp_path).result()
    until(lambda: is_empty(cluster))
    cluster.gate.set()
    cd.run(study, tmp_path, client=cluster.client, progress=False, **OPTIONS)
    assert tables(tmp_path) == expected


def test_more_resamples_extend_a_run(cluster, study, expected, tmp_path):
    cd.run(study, tmp_path, client=cluster.client, progress=False, **OPTIONS | {"resamples": 70})
    fewer = tables(tmp_path)
    cluster.gate.set()
    cd.run(study, tmp_path, client=cluster.client, progress=False, **OPTIONS)
    assert cluster.gate.batches() == [(71, 96), (96, 121)]
    assert tables(tmp_path) == expected != fewer


def test_a_stopped_extension_leaves_the_finished_run_whole(cluster, study, tmp_path):
    cd.run(study, tmp_path, client=cluster.client, progress=False, **OPTIONS | {"resamples": 20})
    before, predicted = tables(tmp_path), cd.predict(tmp_path, study)
    cluster.gate.set("hold")
    job = cd.submit(study, tmp_path, client=cluster.client, nested=True, **OPTIONS)
    until(cluster.gate.entries)
    job.cancel()
    with pytest.raises(cd.RunError, match="cancelled"):
        job.result(progress=False)
    with pytest.warns(cd.FileWarning, match="the result before it"):
        assert cd.open_run(tmp_path).result().settings.resamples == 20
    assert cd.predict(tmp_path, study).equals(predicted)
    assert cd.write_report(tmp_path).nested is None and tables(tmp_path) == before
    until(lambda: is_empty(cluster))


def test_detach_status_cancel_and_resume(cluster, study, expected, processes, tmp_path):
    cluster.gate.set("hold")
    assert "Submitted" in said(cluster.run(study, tmp_path, "--detach"))
    cluster.gate.midway(tmp_path)
    assert said(processes.command("status", tmp_path)).startswith("running at refits, 60 of 121")
    assert said(processes.command("cancel", tmp_path)).startswith("cancelled at refits, 60 of 121")
    said(processes.command("status", "--wait", tmp_path), 1)
    until(lambda: is_empty(cluster))
    assert committed(tmp_path) == [(0, 60)]

    cluster.gate.set()
    cd.submit(study, tmp_path, client=cluster.client, **OPTIONS)
    assert said(processes.command("status", "--wait", tmp_path)).endswith("done\n")
    assert cluster.gate.did_all_but([(0, 60)])
    assert tables(tmp_path) == expected


def test_waiting_shows_a_stage_to_its_end(cluster, study, tmp_path, capsys):
    cluster.gate.set("hold")
    job = cd.submit(study, tmp_path, client=cluster.client, **OPTIONS)
    cluster.gate.midway(tmp_path)
    with pytest.raises(TimeoutError, match="running at refits"):
        job.wait(0)
    assert "60/121" in capsys.readouterr().err
    cluster.gate.set()
    assert job.wait().state == "done"
    assert set(re.findall(r"(\d+)/121", capsys.readouterr().err)) == {"121"}


def test_runs_share_a_cluster(cluster, study, simulation, expected, tmp_path):
    cluster.gate.set("hold")
    jobs = [
        cd.submit(study, tmp_path / "stored", client=cluster.client, **OPTIONS),
        cd.submit(simulation.study(), tmp_path / "in memory", client=cluster.client, **OPTIONS),
        cd.submit(study, tmp_path / "other", client=cluster.client, seed=1, **OPTIONS),
    ]
    assert all(job.progress().live for job in jobs)
    cluster.gate.set()
    assert [job.wait(progress=False).state for job in jobs] == ["done"] * 3
    assert tables(tmp_path / "stored") == tables(tmp_path / "in memory") == expected != tables(tmp_path / "other")
    until(lambda: is_empty(cluster))


def test_a_worker_that_changes_version_in_mid_run_does_no_work(cluster, study, tmp_path):
    def pretend(version):
        sys.modules["coreg_dask"].__version__ = version

    cluster.gate.set("hold")
    command = cluster.run(study, tmp_path)
    cluster.gate.midway(tmp_path)
    cluster.client.run(pretend, "0.0.1")
    try:
        cluster.gate.set()
        assert "has coreg-dask 0.0.1" in said(command, 1)
    finally:
        cluster.client.run(pretend, cd.__version__)


@pytest.mark.parametrize("damage", ["missing", "corrupt"])
def test_a_damaged_chunk_of_the_study_is_named(damage, cluster, study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "study.zarr")
    chunk = copy / "views/snps/values/c/0/0"
    chunk.unlink() if damage == "missing" else chunk.write_bytes(b"\x07" + chunk.read_bytes()[1:])
    until(lambda: is_empty(cluster))
    with pytest.raises(cd.StoreError, match=f"{chunk} is {damage}"):
        cd.run(copy, tmp_path / "out", client=cluster.client, progress=False, **OPTIONS)
    assert cd.open_run(tmp_path / "out").progress().state == "failed"
