"""Commands that make and describe studies."""

from pathlib import Path
from typing import Any

import click

from coreg_dask.cli.options import in_shell_terms, many_per_view, one_per_view, option, together


def _shared_or_per_view(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | dict[str, str]:
    if len(values) == 1 and ("=" not in values[0] or Path(values[0]).exists()):
        return values[0]
    return one_per_view(ctx, option, values)


_table_options = together(
    option("--id-column", metavar="COL", help="The ID column. [default: IID, id or the like, or the first]"),
    option(
        "--match-ids",
        type=click.Choice(["loose", "exact"]),
        help="Take IDs that differ by leading zeros, 'sub-' or letter case for the same person, or for two.",
    ),
    option("--missing", metavar="CODE", multiple=True, help="A further code for missing, such as -999."),
    option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 leaves it open."),
    option("--encoding", metavar="NAME", help="The encoding of text tables. [default: UTF-8]"),
)


@click.command()
@click.argument("study")
@option("--phenotypes", metavar="FILE", required=True, help="A table with a row for each subject, or a .fam.")
@option(
    "--images",
    metavar="NAME=PATTERN",
    multiple=True,
    callback=one_per_view,
    help="A view of maps: 'maps/{id}_con.nii.gz', column:COL for a phenotype column of paths, or one 4D file.",
)
@option(
    "--image-ids",
    metavar="[NAME=]FILE",
    multiple=True,
    callback=_shared_or_per_view,
    help="The subjects of a 4D file, one on each line.",
)
@option(
    "--mask",
    metavar="[NAME=]FILE",
    multiple=True,
    callback=_shared_or_per_view,
    help="The voxels to keep. [default: those that vary and are missing in at most 1% of subjects]",
)
@option("--resample-mask", is_flag=True, help="Accept a mask on another grid of the same space.")
@option(
    "--genotypes",
    metavar="NAME=FILE",
    multiple=True,
    callback=many_per_view,
    help="A view from .bed, .pgen, VCF, BCF, BGEN, .raw or VCF Zarr. For several files: 'chr{chr}.bed'.",
)
@option("--maf", default=0.0, help="Drop variants with a lower minor allele frequency.")
@option("--max-missing", default=1.0, help="Drop variants that are missing in a higher share of subjects.")
@option("--hard-calls", is_flag=True, help="Read the calls of files that hold dosages too.")
@option(
    "--table", "tables", metavar="NAME=FILE", multiple=True, callback=one_per_view, help="A view from a numeric table."
)
@_table_options
@option("--complete", is_flag=True, help="Keep only the subjects who have every view.")
@option("--memory", metavar="SIZE", default="256MB", show_default=True, help="Memory for the values being read.")
@option("--threads", type=int, help="Threads that read. [default: the cores, up to 8]")
@option("--scratch", metavar="DIR", help="The folder for temporary files. [default: beside STUDY]")
@option("--quiet", "-q", is_flag=True, help="Show no progress.")
def ingest(quiet: bool, **arguments: Any) -> None:
    """Make STUDY, a path or URL, from images, genotypes and tables.

    Subjects are matched by ID. Those who lack the phenotypes, or have no view, are left out and listed.
    """
    from coreg_dask import ingestion

    click.echo(in_shell_terms(ingestion.ingest(**arguments, progress=not quiet).describe()))


@click.command()
@click.argument("study")
@option("--left-out", is_flag=True, help="List everyone who was left out, and why, as TSV.")
def info(study: str, left_out: bool) -> None:
    """Describe STUDY: its views, its phenotypes, and who was left out."""
    from coreg_dask.store.study import open_study

    opened = open_study(study)
    click.echo(
        opened.left_out.to_csv(sep="\t", index=False).rstrip() if left_out else in_shell_terms(opened.describe())
    )


@click.command()
@click.argument("study")
@click.argument("phenotypes", metavar="FILE")
@_table_options
def replace_phenotypes(**arguments: Any) -> None:
    """Replace the phenotypes of STUDY with those in FILE, without reading the views again."""
    from coreg_dask import ingestion

    click.echo(in_shell_terms(ingestion.replace_phenotypes(**arguments).describe()))


COMMANDS: list[click.Command] = [ingest, info, replace_phenotypes]
