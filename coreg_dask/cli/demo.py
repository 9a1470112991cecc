"""The demonstration: simulate files, ingest them, run, and compare with what was planted."""

from __future__ import annotations

import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from coreg_dask.cli.options import option, say

if TYPE_CHECKING:
    from coreg_dask.simulation import Simulation
    from coreg_dask.store.study import Study

_SUBJECTS, _VOXELS, _SNPS = 400, 20_000, 20_000
_SEED = 1
_ABOUT = """Made by `coreg-dask demo`. All of it is simulated, and can be deleted.

inputs/      brain maps, genotypes and phenotypes as files; planted.tsv lists the features that carry the signal
study.zarr   those files, ingested
results/     the analysis; start with report.html
"""


@click.command()
@option("--output", "-o", metavar="DIR", default="coreg-demo", show_default=True, help="The demo's folder.")
def demo(output: str) -> None:
    """Simulate brain maps, genotypes and a phenotype, analyse them, and show what was found.

    The same command again resumes.
    """
    import numpy as np
    from scipy.stats import false_discovery_control

    import coreg_dask as cd

    folder = _claim(output)
    click.echo(f"Simulating {_SUBJECTS} subjects with {_VOXELS:,} voxels and {_SNPS:,} SNPs.")
    truth = cd.simulate(
        _SUBJECTS, _VOXELS, _SNPS, seed=_SEED, planted=(8, 8), signal=0.6, loading=0.5, heritability=0.6
    )
    study, results = _study(truth, folder), folder / "results"
    result = cd.run(study, results, outcome="score", covariates=["age", "site"])
    say(f"\n{result}\n\nAgainst what was planted:")
    assert isinstance(result, cd.Result) and result.association
    for view, noun in {"voxels": "blobs", "snps": "loci"}.items():
        tests, source = result.association.views[view], truth.source[view]
        findings = {
            "the loci": tests.lead[: result.association.found(view)],
            "a t-test of each feature at the same rate": np.flatnonzero(
                false_discovery_control(np.nan_to_num(tests.p, nan=1)) <= result.settings.fdr
            ),
            "the stable features": result.stable.positions(view),
        }
        click.echo(f"  Of {len(truth.planted[view])} {noun} in {view}:")
        for name, features in findings.items():
            found, false = len(set(source[features]) - {-1}), np.count_nonzero(source[features] < 0)
            click.echo(f"    {found} found by {name}, with {false} false")
    again = ["coreg-dask", "run", str(folder / "study.zarr"), "-o", str(results), "--outcome", "score"]
    click.echo(f"\nThe same analysis as a command:\n  {shlex.join(again)} --covariates age,site")
    click.echo(f"\nOpen the report: {results / 'report.html'}")


def _claim(output: str) -> Path:
    """A folder that is new, empty, or the demo's own."""
    if "://" in output:
        raise click.ClickException("The demo writes its inputs as files. Name a local folder with -o.")
    folder = Path(output).expanduser()
    about = folder / "ABOUT.txt"
    if not (about.is_file() and about.read_bytes() == _ABOUT.encode()):
        if folder.is_file() or (folder.exists() and any(folder.iterdir())):
            raise click.ClickException(f"{folder} is in use. Name a new folder with -o.")
        folder.mkdir(parents=True, exist_ok=True)
        about.write_bytes(_ABOUT.encode())
    return folder


def _study(truth: Simulation, folder: Path) -> Study:
    import coreg_dask as cd

    inputs, store = folder / "inputs", folder / "study.zarr"
    if not inputs.exists():
        with TemporaryDirectory(dir=folder) as scratch:  # A demo that is stopped leaves no half of its inputs.
            truth.write(draft := Path(scratch) / "inputs")
            draft.rename(inputs)
    if not store.exists():
        images, genotypes = {"voxels": inputs / "maps" / "{id}_con.nii.gz"}, {"snps": inputs / "genotypes.bed"}
        cd.ingest(store, inputs / "phenotypes.csv", images=images, mask=inputs / "mask.nii.gz", genotypes=genotypes)
    study = cd.open_study(store)
    planted = [
        f"{view}\t{name}\n" for view, at in truth.planted.items() for name in study.meta[view].features.index[at]
    ]
    (inputs / "planted.tsv").write_text("".join(["view\tfeature\n", *planted]))
    return study
