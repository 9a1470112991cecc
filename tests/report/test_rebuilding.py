import json
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner

import coreg_dask as cd
from coreg_dask.cli import main
from coreg_dask.store.run_owner import Owner
from tests.report.reading import Page, files, svg_texts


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
    assert f"{stable} of 40 features reached frequency 0.2" in Page(folder)["answer"]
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
    assert "1 region is stable: insula" in Page(folder)["answer"] and "parts.tsv" in Page(folder)["command"]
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
    shutil.rmtree(folder / "run.zarr/batches/refits")
    assert "not finished" in report(folder).output


def test_a_folder_at_a_url_gets_the_same_files(finished, tmp_path):
    import fsspec

    remote, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    remote.put(str(finished / "run.zarr"), f"{url}/run.zarr", recursive=True)
    cd.write_report(url)
    assert {name: remote.cat_file(f"{url}/{name}") for name in files(finished)} == files(finished)
