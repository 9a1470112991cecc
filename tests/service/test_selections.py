"""Runs on a part of a study, and on a study that gains a view."""

import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.report.command import call, command
from tests.service.harness import tables

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::coreg_dask.AnalysisWarning")]
QUICK = {"outcome": "score", "gamma": 0.5, "lam": 0.2, "folds": 3, "resamples": 4, "null_draws": 99}


@pytest.fixture
def stored(tmp_path):
    data = cd.simulate(150, 100, 3000, planted=(1, 1), confounding=1.5)
    samples = data.samples.rename(columns={"age": "age, years"})
    return cd.Study.from_arrays(data.views, samples, features={"snps": data.snps}).save(tmp_path / "s.zarr")


def test_a_selection_is_recorded_and_ancestry_still_comes_from_every_snp(stored, tmp_path, monkeypatch):
    part = stored.select(where="site=east,north", chromosomes="3")
    result = cd.submit(part, tmp_path / "first", covariates="age, years", **QUICK).result(progress=False)
    assert result.summary["study"]["selection"] == {"where": ["site=east,north"], "chromosomes": ["snps=3"]}
    assert len(result.cohort.keep) == stored.samples["site"].isin(["east", "north"]).sum() < 150
    assert set(result.selection("snps")["chromosome"]) == {"3"}
    assert result.setup.relatedness.components == 1 and result.setup.relatedness.snps > part.meta["snps"].width
    assert cd.predict(tmp_path / "first", stored)["prediction"].notna().all()

    monkeypatch.chdir(tmp_path)
    said = CliRunner().invoke(main, shlex.split(command(result).replace("\\\n", ""))[1:], catch_exceptions=False)
    assert said.exit_code == 0 and tables(tmp_path / "results") == tables(tmp_path / "first")
    exec(call(result).replace("'results'", "'third'"))
    assert tables(tmp_path / "third") == tables(tmp_path / "first")


def test_a_run_resumes_after_its_study_has_gained_a_view(stored, tmp_path):
    cd.run(stored, tmp_path / "run", progress=False, **QUICK)
    pd.DataFrame(np.random.default_rng(0).random((150, 3)), stored.samples.index).add_prefix("f").to_csv(tmp_path / "t")
    grown = cd.ingest(stored.address, None, tables={"more": tmp_path / "t"}, add=True, progress=False)
    longer = cd.run(grown, tmp_path / "run", progress=False, **QUICK | {"resamples": 6})
    assert list(longer.metas) == ["voxels", "snps"] and longer.settings.resamples == 6
    with pytest.raises(cd.InputError, match="holds another run"):
        cd.run(grown, tmp_path / "run", views=["voxels", "more"], progress=False, **QUICK)
