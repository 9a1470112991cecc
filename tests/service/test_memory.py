"""Workers that are short of memory under Dask's default settings, and jobs that are too large to go with each task."""

import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest

import coreg_dask as cd
from coreg_dask.cluster import view_cache
from coreg_dask.cluster.allocator import return_freed_memory
from coreg_dask.cluster.allowance import resident
from tests.service.harness import OPTIONS, PATIENCE, WITH_LOCI, Cluster, Gate, Processes, files, until

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::coreg_dask.AnalysisWarning")]

MODEL = cd.MTCoReg(gamma=0.5, lam=0.3)
REFITS = {"outcome": "score", "resamples": 2, "keep_outliers": True, "progress": False}


@pytest.fixture(scope="module")
def small_cluster(tmp_path_factory, study):
    """One worker of 1 GB, which has loaded its kernels."""
    folder = tmp_path_factory.mktemp("cluster")
    with Processes(folder) as started, Cluster(started, Gate(folder)) as cluster:
        cluster.add_workers(1, "--memory-limit=1GB")
        cd.stability(MODEL, cd.open_study(study), client=cluster.client, **REFITS)
        yield cluster


@pytest.fixture
def cluster(small_cluster):
    small_cluster.gate.set()
    small_cluster.client.run(lambda: view_cache.release(list(view_cache._cache.entries)))
    yield small_cluster
    fill(small_cluster, 0)
    until(lambda: not is_paused(small_cluster))


@pytest.fixture(scope="module")
def wide(simulation, tmp_path_factory):
    """A study of 128 MB."""
    views = simulation.views | {"voxels": np.random.default_rng(0).standard_normal((80, 200_000))}
    return cd.Study.from_arrays(views, simulation.samples).save(tmp_path_factory.mktemp("wide") / "study.zarr")


def fill(cluster, total):
    """Have the workers hold other data, which Dask cannot spill, until each has so many bytes in all."""

    def hold(dask_worker):
        dask_worker.other = None
        return_freed_memory()
        dask_worker.other = np.ones(max(0, int(total) - psutil.Process().memory_info().rss), np.uint8)

    cluster.client.run(hold)


def is_paused(cluster):
    return any(worker["status"] == "paused" for worker in cluster.client.scheduler_info()["workers"].values())


def pauses(cluster):
    events = (event for topic in cluster.client.get_events().values() for _, event in topic)
    return sum(isinstance(event, dict) and event.get("status") == "paused" for event in events)


def test_views_go_to_disk_if_other_data_have_taken_the_memory(cluster, wide):
    fill(cluster, 700e6)
    before = pauses(cluster)
    found = cd.stability(MODEL, wide, client=cluster.client, **REFITS)
    assert max(cluster.client.run(resident).values()) < 1e6
    assert pauses(cluster) == before
    assert found.frequency["voxels"].equals(cd.stability(MODEL, wide, **REFITS).frequency["voxels"])


def test_a_worker_that_is_paused_gives_back_its_views_and_goes_on(cluster, wide):
    first = cd.stability(MODEL, wide, client=cluster.client, **REFITS)
    assert max(cluster.client.run(resident).values()) > 100e6
    before = pauses(cluster)
    fill(cluster, 840e6)
    until(lambda: pauses(cluster) > before)
    second = cd.stability(MODEL, wide, client=cluster.client, **REFITS)
    assert max(cluster.client.run(resident).values()) < 1e6
    assert first.frequency["voxels"].equals(second.frequency["voxels"])


def test_views_on_disk_give_the_same_files(cluster, study, with_loci, tmp_path):
    def storages():
        return {type(entry.columns.raw).__name__ for entry in view_cache._cache.entries.values()}

    fill(cluster, 720e6)
    cluster.gate.set("hold")
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(cd.run, study, tmp_path, client=cluster.client, progress=False, **WITH_LOCI)
        cluster.gate.midway(tmp_path)
        found = cluster.client.run(storages)
        cluster.gate.set()
        call.result(PATIENCE)
    assert list(found.values()) == [{"DiskMatrix"}]
    assert files(tmp_path) == with_loci


def test_runs_stop_and_say_why_if_every_worker_stays_paused(cluster, study, tmp_path):
    reason = r"No worker can go on.* holds \d+ MB of its 1,000 MB"
    cluster.gate.set("hold")
    running = cd.submit(study, tmp_path / "running", client=cluster.client, **OPTIONS)
    cluster.gate.midway(tmp_path / "running")
    fill(cluster, 900e6)
    until(lambda: is_paused(cluster))
    command = cluster.run(study, tmp_path / "attached")
    with ThreadPoolExecutor(1) as pool:
        # The worker is still in the midst of a batch, so nobody can yet tell whether it will go on.
        queued = pool.submit(cd.submit, study, tmp_path / "queued", client=cluster.client, **OPTIONS)
        assert not wait([queued], 2).done
        cluster.gate.set()
        with pytest.raises(cd.RunError, match=reason):
            queued.result(PATIENCE)
    assert command.wait(PATIENCE) == 1
    waiting, stopping = command.log.read_text().splitlines()
    assert waiting.endswith("is paused for lack of memory. Waiting.") and "No worker can go on" in stopping
    for job in (running, cd.open_run(tmp_path / "queued"), cd.open_run(tmp_path / "attached")):
        with pytest.raises(cd.RunError, match=f"failed: {reason}"):
            job.result(PATIENCE, progress=False)


def test_a_dense_kinship_file_is_sent_to_each_worker_once(shared_cluster, tmp_path):
    def sendings():
        return sum(event["action"] == "scatter" for _, event in shared_cluster.client.get_events("all"))

    data = cd.simulate(1400, 10, 440, planted=(1, 1), family_size=2)
    study = cd.Study.from_arrays({"snps": data.views["snps"]}, data.samples, features={"snps": data.snps})
    family = data.samples["family"].to_numpy(str)
    relatedness = 0.5 * (family[:, None] == family) + 0.5 * np.eye(1400)
    relatedness[np.tril_indices(1400)].astype("<f4").tofile(file := tmp_path / "dense.grm.bin")
    (tmp_path / "dense.grm.id").write_text("".join(f"0 {subject}\n" for subject in data.samples.index))
    options = {"outcome": "score", "kinship": file, "genotype_pcs": 0, "null_draws": 19, "progress": False}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Sending large graph")
        found = cd.associate(study.save(tmp_path / "study.zarr"), client=shared_cluster.client, **options)
    assert found.views["snps"].covariance == "kinship"
    assert 1 <= sendings() <= 2
    assert found.views["snps"].p.tobytes() == cd.associate(study, **options).views["snps"].p.tobytes()
