"""Every release has to open the studies and runs of earlier ones. formats/ holds a sample of each version."""

from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest

import coreg_dask as cd
from coreg_dask.runs.outputs import write_outputs
from coreg_dask.store.run import RunStore

STORED_TABLES = 10


@pytest.fixture
def sample(tmp_path):
    with ZipFile(Path(__file__).with_name("formats") / "version_1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_stored_study_opens_whole(sample):
    study = cd.open_study(sample / "study.zarr")
    assert {"score", "age", "site"} <= set(study.samples)
    assert [(meta.kind, study.views[name].shape[0]) for name, meta in study.meta.items()] == [
        ("image", 40),
        ("genotypes", 40),
    ]
    digested = cd.Study(study.samples, study.meta, {name: study.source(name) for name in study.meta}, study.left_out)
    assert digested.fingerprint == study.fingerprint == cd.open_run(sample / "run").result().study["fingerprint"]


def test_a_stored_run_gives_its_tables(sample):
    """A later release may add columns."""
    result, again = cd.open_run(sample / "run").result(), sample / "again"
    write_outputs(str(again), RunStore(f"{sample}/run/run.zarr", write=True), result)
    known = sorted((sample / "run").glob("*.tsv"))
    assert len(known) == STORED_TABLES
    for path in known:
        table = pd.read_table(path)
        pd.testing.assert_frame_equal(pd.read_table(again / path.name)[table.columns], table, obj=path.name)
    assert result.stability.coefficients("snps")[0].nnz
