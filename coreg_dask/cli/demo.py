"""The demonstration: simulate files, ingest them, run, and compare with what was planted."""

from pathlib import Path

import click

from coreg_dask.cli.runs import say

_SIZE = {"subjects": 400, "voxels": 20_000, "snps": 20_000}
_SEED = 1


@click.command()
@click.option("--output", "-o", metavar="DIR", default="coreg-demo", show_default=True, help="A new folder.")
def demo(output: str) -> None:
    """Simulate brain maps, genotypes and a phenotype, analyse them, and show what was found."""
    import coreg_dask as cd

    folder = Path(output).expanduser()
    inputs, store, results = folder / "inputs", folder / "study.zarr", folder / "results"
    finished = (store / "zarr.json").exists() and (inputs / "planted.tsv").exists()
    if not finished and folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise click.ClickException(f"{folder} is in use. Name a new folder with -o.")
    click.echo("Simulating {subjects} subjects with {voxels:,} voxels and {snps:,} SNPs.".format(**_SIZE))
    truth = cd.simulate(**_SIZE, seed=_SEED, planted=(5, 3), loading=0.6, heritability=0.8)
    if not finished:
        truth.write(inputs)
        files = {
            "images": {"voxels": inputs / "maps" / "{id}_con.nii.gz"},
            "genotypes": {"snps": inputs / "genotypes.bed"},
        }
        cd.ingest(store, inputs / "phenotypes.csv", mask=inputs / "mask.nii.gz", **files)
    study = cd.open_study(store)
    planted = [
        f"{view}\t{study.meta[view].features.index[j]}\n" for view, columns in truth.planted.items() for j in columns
    ]
    (inputs / "planted.tsv").write_text("".join(["view\tfeature\n", *planted]))
    result = cd.run(study, results, outcome="score", covariates=["age", "site"])
    say(f"\n{result}\n\nAgainst what was planted:")
    for view, noun in {"voxels": "blobs", "snps": "loci"}.items():
        stable = truth.source[view][result.stability.ranked(view, result.thresholds[view])]
        found, false = len(set(stable[stable >= 0])), int((stable < 0).sum())
        click.echo(
            f"  {view}: {found} of {len(truth.planted[view])} planted {noun} hold a stable feature; "
            f"{false} stable features lie elsewhere."
        )
    click.echo(f"\nOpen {results / 'report.html'}. The same run from the shell:")
    click.echo(f"  coreg-dask run {store} -o {results} --outcome score --covariates age,site")
