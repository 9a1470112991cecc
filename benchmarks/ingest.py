"""Ingest at the paper's size beside nilearn and bed-reader, and its memory at ten times the subjects.

It needs about 4 GB of temporary disk space.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed, to_bed
from nilearn.maskers import NiftiMasker

import coreg_dask as cd
from coreg_dask.simulation import Simulation, simulate

ROUNDS = 3
COPIES = 10

# A child inherits its parent's peak, so a small process in between starts the command and reports on it.
_PEAK_OF_COMMAND = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def ingest(folder: Path, name: str) -> cd.Study:
    return cd.ingest(
        folder / name,
        folder / "phenotypes.csv",
        images={"voxels": folder / "maps/{id}_con.nii.gz"},
        mask=folder / "mask.nii.gz",
        genotypes={"snps": folder / "genotypes.bed"},
        progress=False,
    )


def load_with_the_usual_tools(folder: Path) -> dict[str, np.ndarray]:
    """Only load the two matrices, with nothing matched, checked or stored."""
    subjects = pd.read_csv(folder / "phenotypes.csv")["id"]
    masker = NiftiMasker(folder / "mask.nii.gz", standardize=None, reports=False).fit()
    voxels = masker.transform([folder / f"maps/{subject}_con.nii.gz" for subject in subjects])
    with open_bed(folder / "genotypes.bed") as bed:
        return {"voxels": voxels, "snps": bed.read(dtype="int8")}


def best_seconds(folder: Path) -> tuple[float, float]:
    """Time ingest and the usual tools in turn, and check that they read the same values."""
    ours, theirs = [], []
    for number in range(ROUNDS):
        start = time.perf_counter()
        study = ingest(folder, f"timed{number}.zarr")
        middle = time.perf_counter()
        loaded = load_with_the_usual_tools(folder)
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
    for name, values in loaded.items():
        np.testing.assert_array_equal(study.views[name].values, values)
    return min(ours), min(theirs)


def write_copies(simulation: Simulation, original: Path, folder: Path) -> None:
    """Write a cohort that has each subject several times under new IDs. The maps are hard links."""
    (folder / "maps").mkdir(parents=True)
    (folder / "mask.nii.gz").hardlink_to(original / "mask.nii.gz")
    owners = {f"{subject}x{copy}": subject for copy in range(COPIES) for subject in simulation.samples.index}
    for name, owner in owners.items():
        (folder / f"maps/{name}_con.nii.gz").hardlink_to(original / f"maps/{owner}_con.nii.gz")
    to_bed(folder / "genotypes.bed", np.tile(simulation.views["snps"], (COPIES, 1)), properties={"iid": list(owners)})
    (folder / "genotypes.bim").write_bytes((original / "genotypes.bim").read_bytes())
    simulation.samples.loc[list(owners.values())].set_axis(owners).to_csv(folder / "phenotypes.csv", index_label="id")


def peak_mebibytes(folder: Path) -> float:
    """The peak resident memory of the whole `coreg-dask ingest` command."""
    inputs = "--phenotypes phenotypes.csv --images voxels=maps/{id}_con.nii.gz --mask mask.nii.gz"
    command = [sys.executable, "-m", "coreg_dask", *f"ingest peak.zarr {inputs} --genotypes snps=genotypes -q".split()]
    return int(subprocess.check_output([sys.executable, "-c", _PEAK_OF_COMMAND, *command], cwd=folder)) / 2**20


def measure() -> list[tuple[str, str, str]]:
    """Return rows of (work, measured, target)."""
    simulation = simulate()
    (subjects, voxels), snps = simulation.views["voxels"].shape, simulation.views["snps"].shape[1]
    with tempfile.TemporaryDirectory() as scratch:
        paper, larger = Path(scratch, "paper"), Path(scratch, "larger")
        simulation.write(paper)
        ours, theirs = best_seconds(paper)
        write_copies(simulation, paper, larger)
        small, large = peak_mebibytes(paper), peak_mebibytes(larger)
    return [
        (
            f"Ingest {subjects} x ({voxels:,} + {snps:,}), against NiftiMasker and bed-reader",
            f"**{theirs / ours:.1f} times** ({ours:.2f} s against {theirs:.2f} s)",
            "2",
        ),
        (
            f"Peak memory of ingest at {COPIES * subjects:,} subjects, against {subjects}",
            f"**{large / small:.2f} times** ({large:.0f} MiB against {small:.0f} MiB)",
            "1.5 at most",
        ),
    ]
