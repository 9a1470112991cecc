"""Workers and schedulers that are there, and do not answer."""

import psutil
import pytest

import coreg_dask as cd
from tests.service.harness import OPTIONS, PATIENCE, frozen, is_alive, said, tables, until

pytestmark = pytest.mark.slow


def test_a_stopped_process_leaves_its_batches_to_the_other(study, expected, processes, gate, tmp_path):
    gate.set("hold")
    command = processes.run(study, tmp_path, "--workers=2", env=gate.env)
    with frozen(gate.midway(tmp_path)) as worker:
        gate.set()
        said(command)
        until(lambda: not is_alive(worker))
    assert tables(tmp_path) == expected


def test_sigterm_ends_a_run_whose_worker_is_stopped(study, processes, gate, tmp_path):
    gate.set("hold")
    command = processes.run(study, tmp_path, "--workers=2", env=gate.env)
    with frozen(gate.midway(tmp_path)):
        family = psutil.Process(command.pid).children(recursive=True)
        command.terminate()
        assert "Interrupted" in said(command, 130)
        until(lambda: not any(map(is_alive, family)))
    assert cd.open_run(tmp_path).progress().state == "interrupted"


def test_a_frozen_remote_worker_is_passed_over_until_it_thaws(cluster, study, simulation, expected, tmp_path, capsys):
    options = {"outcome": "score", "resamples": 20, "client": cluster.client, "progress": False}
    cluster.gate.set("hold")
    with frozen(pid := cluster.pids()[0]):
        job = cd.submit(study, tmp_path, client=cluster.client, **OPTIONS)
        assert cluster.gate.midway(tmp_path) != pid
        until(lambda: "does not answer. The others go on." in str(job.progress()))
        with pytest.raises(TimeoutError):
            job.wait(0.1, progress=False)
        assert "does not answer" in capsys.readouterr().err
        cluster.gate.set()
        assert job.wait(PATIENCE, progress=False).state == "done"
    assert tables(tmp_path) == expected

    def shares_the_work():
        cd.stability(cd.MTCoReg(gamma=0.5, lam=0.2), simulation.study(), **options)
        return {(0, 10, pid), (10, 21, pid)} & set(cluster.gate.entries())

    until(shares_the_work)


def test_a_frozen_scheduler_is_named_and_sigterm_ends_the_wait(cluster, study, tmp_path):
    cluster.gate.set("hold")
    command = cluster.run(study, tmp_path)
    cluster.gate.midway(tmp_path)
    with frozen(cluster.scheduler.pid):
        until(lambda: "The scheduler does not answer" in str(cd.open_run(tmp_path).progress()))
        command.terminate()
        assert command.wait(PATIENCE) == 130
    assert [line.split(".")[0] for line in command.log.read_text().splitlines()] == [
        "The scheduler does not answer",
        "Interrupted",
    ]
