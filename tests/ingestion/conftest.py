import itertools
import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest

from coreg_dask.ingestion import ingest


@pytest.fixture
def make(tmp_path):
    """Ingest into a new store. `phenotypes` is a file, or the IDs to write one for."""
    numbers = itertools.count()

    def make(phenotypes, **arguments):
        number = next(numbers)
        if isinstance(phenotypes, list):
            rows = "".join(f"{subject},{row}\n" for row, subject in enumerate(phenotypes))
            phenotypes = tmp_path / f"phenotypes{number}.csv"
            phenotypes.write_text("id,row\n" + rows)
        return ingest(tmp_path / f"study{number}.zarr", phenotypes, progress=False, **arguments)

    return make


@pytest.fixture
def tool(tmp_path):
    """Run PLINK or bcftools in the test's folder."""

    def tool(name, *arguments):
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")
        limits = ["--memory", "1000", "--threads", "1"] if name.startswith("plink") else []
        done = subprocess.run([name, *map(str, arguments), *limits], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return tool


@pytest.fixture
def affine():
    return np.array([[-2.0, 0, 0, 10], [0, 2.5, 0, -20], [0, 0, 3, -6], [0, 0, 0, 1]])


@pytest.fixture
def volumes(tmp_path, affine):
    """Maps of the subjects a to d, saved as maps/ID.nii.gz."""
    values = np.random.default_rng(0).normal(size=(4, 4, 5, 6)).astype(np.float32)
    (tmp_path / "maps").mkdir()
    for subject, volume in zip("abcd", values, strict=True):
        nib.save(nib.Nifti1Image(volume, affine), tmp_path / f"maps/{subject}.nii.gz")
    return values
