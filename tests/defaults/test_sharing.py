"""The files that get passed on name no subject and no folder, and the others are no more readable than the study."""

import os
import stat
import tempfile
from pathlib import Path

import numpy as np
import pytest

import coreg_dask as cd
from tests.report.reading import files

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("client")]
QUICK = {"outcome": "score", "gamma": 0.5, "lam": 0.2, "folds": 2, "resamples": 2, "null_draws": 19, "progress": False}


@pytest.fixture
def study():
    """In a folder that others may enter, which pytest's own are not."""
    data, mask = cd.simulate(50, 60, 60, planted=(1, 1)), os.umask(0o022)
    data.samples.loc["sub-00007", "score"] = np.nan
    with tempfile.TemporaryDirectory("-of-a-person") as name:
        (folder := Path(name)).chmod(0o755)
        data.write(folder)
        data.samples.drop("sub-00011").to_csv(folder / "phenotypes.csv")
        (folder / "genes").write_text("1 1 900000 A\n")
        views = {"images": {"voxels": folder / "maps/{id}_con.nii.gz"}, "genotypes": {"snps": folder / "genotypes.bed"}}
        yield cd.ingest(
            folder / "study.zarr", folder / "phenotypes.csv", mask=folder / "mask.nii.gz", progress=False, **views
        )
    os.umask(mask)


def test_only_the_private_file_names_subjects_and_folders(study, tmp_path):
    cd.run(study, tmp_path, regions={"snps": Path(study.address).with_name("genes")}, **QUICK)
    for text in (b"sub-00007", b"sub-00011", b"-of-a-person"):
        assert [name for name, content in files(tmp_path).items() if text in content] == ["private.tsv"]


@pytest.mark.parametrize(("closed", "mode"), [(".", 0o755), (".", 0o750), (".", 0o700), ("..", 0o700), (None, 0o700)])
def test_subjects_data_are_no_more_readable_than_the_study(closed, mode, study, tmp_path):
    if closed:
        Path(study.address, closed).chmod(mode)
    cd.run(study if closed else cd.simulate(50, 60, 60, planted=(1, 1)).study(), tmp_path, **QUICK)
    modes = {
        name: stat.S_IMODE((tmp_path / name).stat().st_mode) for name in ("run.zarr", "private.tsv", "report.html")
    }
    assert modes == {"run.zarr": mode, "private.tsv": mode & 0o666, "report.html": 0o644}
