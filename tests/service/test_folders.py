"""What a run does with a folder that is in use, damaged or full."""

import json
import re
import resource
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

import coreg_dask as cd
from coreg_dask.store.files import create_file
from coreg_dask.store.run_owner import Owner, read_status
from tests.service.harness import OPTIONS, WITH_LOCI, committed, files, said, tables

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "`seed` is 0 there and 1 now"),
        ({"covariates": "site"}, "`covariates` is ['age'] there and ['site'] now"),
        ({"scheme": "pairs"}, "`scheme` is bootstrap there and pairs now"),
        ({"gamma": 0.4}, "`gamma` is [0.5] there and [0.4] now"),
    ],
)
def test_other_settings_are_refused(change, message, study, folder):
    before = contents(folder)
    with pytest.raises(cd.InputError, match=re.escape(message)):
        cd.run(study, folder, **OPTIONS | change)
    assert contents(folder) == before


def test_other_data_are_refused(simulation, folder):
    before, voxels = contents(folder), simulation.views["voxels"].copy()
    voxels[3, 5] += 1
    other = cd.Study.from_arrays(simulation.views | {"voxels": voxels}, simulation.samples)
    with pytest.raises(cd.InputError, match="other subjects or views"):
        cd.run(other, folder, **OPTIONS)
    edited = simulation.study()
    edited.samples.loc[edited.samples.index[0], "score"] += 1
    with pytest.raises(cd.InputError, match="phenotype 'score' have changed"):
        cd.submit(edited, folder, **OPTIONS)
    assert contents(folder) == before


def test_a_users_own_files_are_not_overwritten(study, tmp_path):
    (tmp_path / "cv.tsv").write_text("mine")
    with pytest.raises(cd.StoreError, match=r"holds cv\.tsv"):
        cd.run(study, tmp_path, **OPTIONS)
    assert contents(tmp_path) == {tmp_path / "cv.tsv": b"mine"}


@pytest.mark.parametrize("column", ["allele", "position"])
def test_a_study_whose_features_were_corrected_is_refused(column, simulation, folder):
    corrected = simulation.snps.assign(**{column: {"allele": "T", "position": simulation.snps["position"] + 1}[column]})
    other = cd.Study.from_arrays(simulation.views, simulation.samples, features={"snps": corrected})
    with pytest.raises(cd.InputError, match=f"view 'snps' has changed in {column}"):
        cd.run(other, folder, **OPTIONS)


def test_a_study_on_another_grid_is_refused(simulation, folder):
    other = simulation.study()
    other.meta["voxels"].geometry = {"affine": [[-1, 0, 0, 0]]}
    with pytest.raises(cd.InputError, match="view 'voxels' has changed in geometry"):
        cd.submit(other, folder, **OPTIONS)


@pytest.mark.parametrize(
    ("file", "content"), [("c/0", None), ("c/0", b"0123456789"), ("c/0", b""), ("zarr.json", b"")], ids=str
)
def test_a_damaged_record_is_named(file, content, study, folder, expected):
    array = folder / "run.zarr/records/stability/1/views/snps/alpha"
    (array / file).unlink() if content is None else (array / file).write_bytes(content)
    with pytest.raises(cd.StoreError, match=f"{array}.* is (missing|corrupt)"):
        cd.open_run(folder).result()
    with pytest.raises(cd.StoreError, match=f"{array}.* is (missing|corrupt)"):
        cd.run(study, folder, progress=False, **OPTIONS)
    assert tables(folder) == expected


def test_lost_and_damaged_checkpoints_are_made_again(study, folder, expected):
    cd.run(study, folder, progress=False, **OPTIONS | {"resamples": 2})
    (refits,) = folder.glob("run.zarr/checkpoints/refits-*")
    lost, short, *flipped = (refits / f"{start}-{stop}.npz" for start, stop in committed(folder) if stop > 3)
    lost.unlink()
    short.write_bytes(b"cut short")
    for file in flipped:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    cd.run(study, folder, progress=False, **OPTIONS)
    assert tables(folder) == expected


def test_a_finished_run_needs_no_checkpoints(study, folder, expected):
    shutil.rmtree(folder / "run.zarr/checkpoints")
    (folder / "selection_snps.tsv").unlink()
    cd.run(study, folder, progress=False, **OPTIONS)
    assert tables(folder) == expected and not committed(folder)


@pytest.mark.parametrize("inside", ["results", "views/snps/results"])
def test_nothing_is_written_inside_a_study(inside, study, simulation, finished, processes):
    before = contents(Path(study))
    with pytest.raises(cd.StoreError, match="lies inside the Zarr store"):
        cd.run(study, f"{study}/{inside}", **OPTIONS)
    with pytest.raises(cd.StoreError, match="lies inside the Zarr store"):
        simulation.study().save(f"{study}/{inside}")
    assert "lies inside" in said(processes.command("predict", finished, study, "-o", f"{study}/{inside}.tsv"), 1)
    assert contents(Path(study)) == before


def test_a_disk_that_takes_no_more(study, finished, with_loci, processes, tmp_path):
    """The limit on a file's size lets the first stages through, and fails the write of the loci's tests."""
    allowance = max(path.stat().st_size for path in finished.glob("run.zarr/checkpoints/*/*.npz"))
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (allowance, allowance))
    command = processes.run(study, tmp_path, analysis=WITH_LOCI, preexec_fn=limit)
    assert f"Cannot write {tmp_path}/run.zarr/checkpoints/loci-" in said(command, 1)
    assert cd.open_run(tmp_path).progress().stage.startswith("loci-")
    cd.run(study, tmp_path, progress=False, **WITH_LOCI)
    assert files(tmp_path) == with_loci


def test_only_one_of_many_claimants_wins(tmp_path):
    def claim(_):
        try:
            return Owner(str(tmp_path)).number
        except cd.RunError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert [number for number in pool.map(claim, range(8)) if number] == [1]
    assert not create_file(f"{tmp_path}/owners/1.json", b"")


@pytest.mark.parametrize(
    ("change", "state"),
    [
        ({}, "dead"),
        ({"host": "elsewhere"}, "running"),
        ({"namespace": 1}, "running"),
        ({"host": "elsewhere", "heard": 0}, "dead"),
    ],
)
def test_an_owner_out_of_sight_is_judged_by_its_heartbeat(change, state, folder):
    claim = folder / "run.zarr/owners/1.json"
    reused = {"state": "running", "heard": time.time(), "born": 0}  # Its process number is now another's.
    claim.write_text(json.dumps(json.loads(claim.read_text()) | reused | change))
    assert cd.open_run(folder).progress().state == state


def test_a_claim_that_was_cut_short_blocks_nothing(folder):
    (folder / "run.zarr/owners/2.json").touch()
    assert read_status(f"{folder}/run.zarr").state == "done"
    assert Owner(f"{folder}/run.zarr").number == 3


def test_a_folder_without_a_run(tmp_path):
    with pytest.raises(cd.StoreError, match="There is no run in"):
        cd.open_run(tmp_path / "mistyped")
    assert not list(tmp_path.iterdir())
