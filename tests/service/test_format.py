"""Every release has to open the studies and runs of earlier ones. formats/ holds a sample of each version."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import coreg_dask as cd
from coreg_dask.models import base, regression
from coreg_dask.resampling import rules, scores
from coreg_dask.steps import path as path_step
from coreg_dask.steps import tuning
from coreg_dask.store.run import RunStore

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::coreg_dask.FileWarning")]
FORMATS = Path(__file__).with_name("formats")
RUN = {"outcome": "score", "covariates": ["age"], "genotype_pcs": 1, "folds": 3, "resamples": 6, "permutations": 2}
RUN |= {"nested": True, "path": True, "progress": False}


def unpack(version, folder):
    with ZipFile(FORMATS / f"version_{version}.zip") as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(params=[1, 2])
def sample(request, tmp_path):
    return unpack(request.param, tmp_path)


@pytest.fixture
def other_rules(monkeypatch):
    """A later release, with another default grid and other rules for every decision."""
    monkeypatch.setattr(base, "_HIGHEST", 0.5)
    monkeypatch.setattr(regression.MTCoRegModel, "gammas", (0.0, 0.6))
    monkeypatch.setattr(tuning, "choose", lambda trials: 0)
    monkeypatch.setattr(path_step, "_FACTORS", np.array([3.0, 1.0]))
    monkeypatch.setattr(scores, "_LEAST_EVIDENCE", 1e9)
    monkeypatch.setattr(rules.FixedThreshold.__init__, "__defaults__", (0.5,))


def stored_tables(folder):
    return {path.name: pd.read_table(path) for path in folder.glob("*.tsv") if path.name != "private.tsv"}


def assert_tables(folder, known):
    """A later release may add columns."""
    assert {"cv.tsv", "nested.tsv", "classification.tsv", "regions_snps.tsv", "correlations.tsv"} <= known.keys()
    for name, table in known.items():
        pd.testing.assert_frame_equal(pd.read_table(folder / name)[table.columns], table, obj=name)


def test_a_stored_study_opens_whole(sample):
    study = cd.open_study(sample / "study.zarr")
    assert {"score", "age", "site"} <= set(study.samples)
    assert [(meta.kind, study.views[name].shape[0]) for name, meta in study.meta.items()] == [
        ("image", 40),
        ("genotypes", 40),
    ]
    copy = study.save(sample / "copy.zarr")
    assert copy.fingerprint == study.fingerprint == cd.open_run(sample / "run").result().study["fingerprint"]


@pytest.mark.parametrize("name", ["run", "bounded"])
def test_a_stored_run_gives_its_own_answer_whatever_the_rules_have_become(name, sample, other_rules):
    folder = sample / name
    known, said = stored_tables(folder), json.loads((folder / "summary.json").read_text())
    for path in folder.glob("*.*"):
        path.unlink() if path.is_file() else None
    for _ in range(2):  # The second time, a run of an earlier format has been stored in today's.
        summary = json.loads(json.dumps(cd.write_report(folder).summary))
        assert_tables(folder, known)
        for key in ("chosen", "tuning_scores", "nested_scores", "permutation_test", "outcome_predicted", "views_agree"):
            assert summary[key] == (summary[key] | said[key] if isinstance(said[key], dict) else said[key]), key
        expected = pd.read_csv(sample / f"{name}_predictions.csv", index_col="subject")
        np.testing.assert_allclose(cd.predict(folder, sample / "study.zarr")[expected.columns], expected, atol=1e-9)


def test_a_stored_run_that_is_given_again_keeps_its_choices_and_can_be_extended(sample, other_rules):
    folder, before = sample / "run", cd.open_run(sample / "run").result()
    known = stored_tables(folder)
    cd.run(sample / "study.zarr", folder, threshold=0.9, **RUN)
    assert_tables(folder, known)
    longer = cd.run(sample / "study.zarr", folder, **RUN | {"resamples": 8})
    assert longer.stability.point == before.stability.point != longer.tuning.points[0]
    np.testing.assert_allclose(*(each.stability.coefficients("snps")[0][:6].toarray() for each in (longer, before)))


def test_reading_an_earlier_format_writes_nothing(tmp_path):
    folder = unpack(1, tmp_path) / "run"
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert cd.open_run(folder).result().permutation_test.p_value == 1 / 3
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before


def test_format_1_whose_extension_was_stopped_gives_the_run_before_it(tmp_path):
    folder = unpack(1, tmp_path) / "bounded"
    known, store = stored_tables(folder), RunStore(f"{folder}/run.zarr", write=True)
    store.commit(settings=store.manifest["settings"] | {"resamples": 200, "permutations": 99, "path": True})
    assert cd.write_report(folder).settings.resamples == 8
    assert_tables(folder, known)


def test_format_1_that_never_finished_is_resumed(tmp_path):
    folder = unpack(1, tmp_path) / "run"
    shutil.rmtree(folder / "run.zarr/batches/refits")
    for path in folder.glob("*.*"):
        path.unlink() if path.is_file() else None
    RunStore(f"{folder}/run.zarr", write=True).commit(outputs=[])
    with pytest.raises(cd.StoreError, match="not finished"):
        cd.write_report(folder)
    assert cd.run(tmp_path / "study.zarr", folder, **RUN).selected["snps"] == ["snp48"]


def test_xarray_opens_every_record(tmp_path):
    store = unpack(2, tmp_path) / "run/run.zarr"
    result, records = cd.open_run(store).result(), RunStore(str(store)).manifest["records"]
    groups = [path.parent for path in store.glob("records/*/*/**/zarr.json") if '"group"' in path.read_text()]
    opened = {group: xr.open_zarr(store, group=str(group.relative_to(store)), consolidated=False) for group in groups}
    assert sum(each.load().nbytes > 0 for each in opened.values()) > 20
    tuned = opened[store / records["tuning"]]
    assert tuned["lam"].sel(view="snps")[tuned.attrs["chosen"]] == result.tuning.point.lam[1]
    assert tuned["rss"].dims == ("point",) and tuned.attrs["warnings"] == result.tuning.warnings


def test_a_later_format_is_refused(tmp_path):
    folder = unpack(2, tmp_path) / "run"
    RunStore(f"{folder}/run.zarr", write=True).commit(version=3)
    with pytest.raises(cd.StoreError, match="Upgrade coreg-dask"):
        cd.open_run(folder).result()
