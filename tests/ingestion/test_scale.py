import subprocess
import sys
import time
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from bed_reader import to_bed

from coreg_dask.errors import InputError, StoreError
from coreg_dask.ingestion import limits
from coreg_dask.store import source
from coreg_dask.store.study import Study, open_study

pytestmark = pytest.mark.slow

IDS = [f"s{number}" for number in range(300)]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("cohort"), np.random.default_rng(0)
    voxels = rng.standard_normal((len(IDS), 20, 20, 25), np.float32)
    calls = rng.integers(0, 3, (len(IDS), 2000), np.int8)
    for subject, volume in zip(IDS, voxels, strict=True):
        nib.save(nib.Nifti1Image(volume, np.eye(4)), folder / f"{subject}.nii")
    to_bed(folder / "g.bed", calls, properties={"iid": IDS})
    files = {"images": {"v": folder / "{id}.nii"}, "genotypes": {"g": folder / "g.bed"}}
    return files, voxels.reshape(len(IDS), -1), calls


def test_the_budget_and_threads_do_not_change_the_study(make, cohort):
    files, voxels, calls = cohort
    tight, ample = make(IDS, **files, memory="1MB", threads=1), make(IDS, **files, threads=3)
    names = {name: meta.features for name, meta in tight.meta.items()}
    expected = Study.from_arrays({"v": voxels, "g": calls}, tight.samples, kinds={"v": "image"}, features=names)
    assert tight.fingerprint == ample.fingerprint == expected.fingerprint


def test_no_whole_view_is_held(make, cohort, monkeypatch):
    files, voxels, _ = cohort
    monkeypatch.setattr(source, "_VALUES_PER_BLOCK", 2**17)
    tracemalloc.start()
    try:
        make(IDS, images=files["images"], memory="4MB")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < voxels.nbytes / 2


@pytest.mark.parametrize(
    ("limit", "message"), [("MAX_SUBJECTS", "300 subjects"), ("MAX_FEATURES", "over 299 features")]
)
def test_limits_are_enforced(make, cohort, monkeypatch, limit, message):
    monkeypatch.setattr(limits, limit, 299)
    with pytest.raises(InputError, match=message):
        make(IDS, **cohort[0])


def test_a_grid_beyond_the_limit_is_refused_from_its_header(make, tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((256, 256, 256))
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match=r"16,777,216 points.*`mask`"):
        make(["a"], images={"v": tmp_path / "{id}.nii"})


def test_a_killed_ingest_leaves_nothing_that_opens(make, cohort, tmp_path):
    (tmp_path / "people.csv").write_text("\n".join(["id", *IDS]))
    command = ["ingest", "study0.zarr", "--phenotypes", "people.csv", "--images", f"v={cohort[0]['images']['v']}"]
    with subprocess.Popen([sys.executable, "-m", "coreg_dask", *command, "--memory", "1MB", "-q"], cwd=tmp_path) as job:
        while not list(tmp_path.glob("*/views/v/values")):
            assert job.poll() is None
            time.sleep(0.001)
        job.kill()
    for address in (tmp_path / "study0.zarr", *tmp_path.glob("*.partial-*")):
        with pytest.raises(StoreError):
            open_study(address)
    assert make(IDS, **cohort[0]).meta["v"].width == 10_000
