import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner
from tests.report.reading import Page, files, svg_texts

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def finished(arrays, tmp_path_factory):
    """A run whose study is gone."""
    root = tmp_path_factory.mktemp("finished")
    study = cd.Study.from_arrays({"a": arrays[0]["a"]}, arrays[1]).save(root / "study.zarr")
    cd.run(study, root / "results", outcome="score", lam=0.06, folds=3, resamples=20, scheme="pairs", progress=False)
    shutil.rmtree(root / "study.zarr")
    return root / "results"


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "results")


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def test_the_store_alone_gives_every_file_again(finished, tmp_path):
    shutil.copytree(finished / "run.zarr", tmp_path / "run.zarr")
    assert report(tmp_path).exit_code == 0
    assert files(tmp_path) == files(finished)


def test_another_threshold_reaches_every_file_and_stays(folder, finished):
    assert "reached frequency 0.2" in report(folder, "--threshold", 0.2).output
    table = pd.read_csv(folder / "selection_a.tsv", sep="\t")
    stable = table["selected"].sum()
    assert stable == (table["frequency"] >= 0.2).sum() > (table["frequency"] >= 0.9).sum()
    assert json.loads((folder / "summary.json").read_text())["views"]["a"]["stable"] == stable
    assert f"{stable} of 40 features reached frequency 0.2" in Page(folder)["view-a"]
    assert "--threshold 0.2" in Page(folder)["command"]
    assert cd.open_run(folder).result().thresholds == cd.write_report(folder).thresholds == {"a": 0.2}

    bounded = cd.write_report(folder, max_false=1)
    assert f"at most {bounded.bounds['a'].expected_false:.2g}" in Page(folder)["answer"]
    assert "--threshold" not in Page(folder)["command"]
    cd.write_report(folder, threshold=0.9)
    assert files(folder)["selection_a.tsv"] == files(finished)["selection_a.tsv"]


def test_regions_are_added_without_refitting(full, tmp_path):
    folder = shutil.copytree(full.folder, tmp_path / "results")
    voxel = full.result.selected["voxels"][0]
    (tmp_path / "parts.tsv").write_text(f"feature\tregion\n{voxel}\tinsula\n")
    assert report(folder, "--regions", f"voxels={tmp_path / 'parts.tsv'}").exit_code == 0
    table = pd.read_csv(folder / "regions_voxels.tsv", sep="\t")
    assert table[["region", "selected"]].to_numpy().tolist() == [["insula", True]]
    assert "1 region is stable: insula" in Page(folder)["view-voxels"] and "parts.tsv" in Page(folder)["command"]
    assert "insula" in svg_texts(folder / "figures/brain_voxels.svg")
    assert files(folder)["regions_snps.tsv"] == files(full.folder)["regions_snps.tsv"]
    assert cd.open_run(folder).progress().state == "done"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--threshold", "90"], "above 0 and up to 1"),
        (["--threshold", "0.5", "--max-false", "1"], "not both"),
        (["--max-false", "0.0001"], "No threshold keeps"),
        (["--threshold", "0.5", "--regions", "a=absent.tsv"], "absent.tsv"),
        (["--regions", "b=absent.tsv"], "no view 'b'"),
    ],
)
def test_a_mistake_changes_nothing(options, message, folder, finished):
    refused = report(folder, *options)
    assert refused.exit_code == 1 and message in refused.output
    assert files(folder) == files(finished)
    assert cd.open_run(folder).result().thresholds == {"a": 0.9}


def test_a_run_that_is_absent_busy_or_unfinished_is_refused(folder, tmp_path):
    assert "There is no run" in report(tmp_path / "absent").output
    assert not (tmp_path / "absent").exists()
    with Owner(f"{folder}/run.zarr"):
        assert "writes its report when it ends" in report(folder).output
    RunStore(f"{folder}/run.zarr", write=True).commit(records={})
    assert "not finished" in report(folder).output


def test_a_folder_at_a_url_gets_the_same_files(finished, tmp_path):
    import fsspec

    remote, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    remote.put(str(finished / "run.zarr"), f"{url}/run.zarr", recursive=True)
    cd.write_report(url)
    assert {name: remote.cat_file(f"{url}/{name}") for name in files(finished)} == files(finished)


def test_an_edited_file_stays_while_it_is_current_and_is_kept_when_it_is_not(folder, finished):
    figure = folder / "figures/features_a.svg"
    figure.write_text("my edit")
    assert "moved" not in report(folder).output and figure.read_text() == "my edit"
    assert "moved to" in report(folder, "--threshold", 0.2).output
    assert (folder / "kept/1/figures/features_a.svg").read_text() == "my edit"
    assert "selection frequency" in svg_texts(figure)
    assert [name for name in files(folder) if name.startswith("kept")] == ["kept/1/figures/features_a.svg"]


def test_a_users_own_file_is_neither_overwritten_nor_removed(arrays, tmp_path):
    study, own = cd.Study.from_arrays({"a": arrays[0]["a"]}, arrays[1]), tmp_path / "permutations.tsv"
    options = {"outcome": "score", "lam": 0.2, "folds": 2, "resamples": 2, "progress": False}
    cd.run(study, tmp_path, **options)
    own.write_text("mine")
    with pytest.raises(cd.StoreError, match=r"holds permutations\.tsv, which the run did not write"):
        cd.run(study, tmp_path, permutations=2, **options)
    cd.run(study, tmp_path, **options)
    assert own.read_text() == "mine"

    own.unlink()
    cd.run(study, tmp_path, permutations=2, **options)
    own.write_text("mine again")
    with pytest.warns(cd.FileWarning, match=r"permutations\.tsv"):
        cd.run(study, tmp_path, **options)
    assert (tmp_path / "kept/1/permutations.tsv").read_text() == "mine again"
    assert not (tmp_path / "figures/permutations.svg").exists()


@pytest.mark.parametrize(("call", "count"), [("remove_file", 2), ("write_file", 1), ("write_file", 3)])
def test_a_killed_report_leaves_one_threshold_and_is_mended_by_the_next(call, count, folder, finished, tmp_path):
    wanted = shutil.copytree(finished, tmp_path / "wanted")
    cd.write_report(wanted, threshold=0.2)
    script = f"""
import itertools, os, coreg_dask as cd
from coreg_dask.runs import outputs
real, calls = outputs.{call}, itertools.count(1)
outputs.{call} = lambda *a, **k: os.kill(os.getpid(), 9) if next(calls) == {count} else real(*a, **k)
cd.write_report({str(folder)!r}, threshold=0.2)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    left = files(folder).items()
    assert left <= files(finished).items() or left <= files(wanted).items()
    cd.write_report(folder, threshold=0.2)
    assert files(folder) == files(wanted)
    assert len(list(folder.glob("run.zarr/records/stable/[0-9]*"))) == 1
