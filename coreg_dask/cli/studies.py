"""Commands that make and describe studies."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from coreg_dask.cli.options import in_shell_terms, many_per_view, one_per_view, option, together


def _shared_or_per_view(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> str | dict[str, str]:
    if len(values) == 1 and ("=" not in values[0] or Path(values[0]).exists()):
        return values[0]
    return one_per_view(ctx, option, values)


def _control(flag: str, value: str, text: str) -> Callable[..., Any]:
    return option(flag, metavar=f"[INPUT:]{value}", multiple=True, help=text)


def _view_option(flag: str, value: str, text: str) -> Callable[..., Any]:
    return option(flag, metavar=f"[NAME=]{value}", multiple=True, callback=_shared_or_per_view, help=text)


_table_options = together(
    _control("--id-column", "COL", "The ID column. [default: IID, id or the like, or the first]"),
    _control("--match-by", "COL", "The phenotype column that holds this input's IDs."),
    _control("--id-pattern", "PATTERN", "What an input adds to the IDs, such as '{id}-01'."),
    option(
        "--match-ids",
        type=click.Choice(["loose", "exact"]),
        help="Take IDs that differ by leading zeros, 'sub-', punctuation or letter case for one person, or for two.",
    ),
    _control("--where", "CONDITION", "The rows to read, such as eventname=baseline."),
    _control("--keep-columns", "PATTERN", "A column to read, or a pattern such as '*_thickness'."),
    _control("--drop-columns", "PATTERN", "A column to leave out, or a pattern."),
    _control("--rename", "OLD=NEW", "Another name for a column."),
    _control("--missing", "[COL=]CODE", "A further code for missing, such as -999."),
    option("--transpose", metavar="INPUT", multiple=True, help="A table that has a column for each subject."),
    _control("--separator", "CHAR", "The separator: a character, tab or space."),
    _control("--sheet", "NAME", "The sheet of a workbook."),
    _control("--header-row", "N", "The header's line, from 1, or 0 for none."),
    _control("--skip-rows", "N[-M]", "Lines to pass over."),
    _control("--decimal", "MARK", "The decimal mark, where 1,234 leaves it open."),
    _control("--encoding", "NAME", "The encoding of text tables. [default: UTF-8]"),
)


@click.command()
@click.argument("study")
@option("--phenotypes", metavar="FILE", multiple=True, help="A table with a row for each subject. Several are joined.")
@option(
    "--images",
    metavar="NAME=PATTERN",
    multiple=True,
    callback=one_per_view,
    help="A view of maps: 'maps/{id}_con.nii.gz', column:COL for a phenotype column of paths, or one 4D file.",
)
@_view_option("--image-ids", "FILE", "The subjects of a 4D file, one on each line.")
@_view_option("--mask", "FILE", "The voxels to keep, or none. [default: those that vary, in the brain]")
@option("--resample-mask", is_flag=True, help="Accept a mask on another grid of the same space.")
@_view_option("--space", "mni|other", "The space of volumes. [default: as their header and grid tell]")
@_view_option("--orientation", "radiological|neurological", "Left and right, for files that do not record them.")
@option(
    "--genotypes",
    metavar="NAME=FILE",
    multiple=True,
    callback=many_per_view,
    help="A view from .bed, .pgen, VCF, BCF, BGEN, .raw or VCF Zarr. For several files: 'chr{chr}.bed'.",
)
@_view_option("--sample", "FILE", "One .sample, .fam or .psam for all genotype files of a view.")
@option("--maf", default=0.0, help="Drop variants with a lower minor allele frequency.")
@option("--max-missing", default=1.0, help="Drop variants that are missing in a higher share of subjects.")
@option("--hard-calls", is_flag=True, help="Read the calls of files that hold dosages too.")
@option(
    "--table",
    "tables",
    metavar="NAME=FILE",
    multiple=True,
    callback=many_per_view,
    help="A view from a table of numbers. Tables with one NAME are joined.",
)
@_table_options
@option("--complete", is_flag=True, help="Keep only the subjects who have every view.")
@option("--add", is_flag=True, help="Add the views to STUDY, which exists.")
@option("--config", metavar="FILE", help="A TOML file that sets these options. The study keeps its text.")
@option("--memory", metavar="SIZE", default="256MB", show_default=True, help="Memory for the values being read.")
@option("--threads", type=int, help="Threads that read. [default: the cores, up to 8]")
@option("--scratch", metavar="DIR", help="The folder for temporary files. [default: beside STUDY]")
@option("--quiet", "-q", is_flag=True, help="Show no progress.")
def ingest(quiet: bool, phenotypes: tuple[str, ...], **arguments: Any) -> None:
    """Make STUDY, a path or URL, from images, genotypes and tables.

    Subjects are matched by ID. Those who lack the phenotypes, or have no view, are left out and listed.

    An option that takes INPUT holds for every table that it fits, unless it starts with the name of a view or a file,
    as in --where smri:eventname=baseline.
    """
    from coreg_dask import ingestion

    study = ingestion.ingest(phenotypes=list(phenotypes), **arguments, progress=not quiet)
    click.echo(in_shell_terms(study.describe()))


@click.command()
@click.argument("study")
@option("--left-out", is_flag=True, help="List everyone who was left out, and why, as TSV.")
@option("--config", is_flag=True, help="Print the TOML files that it was made with.")
def info(study: str, left_out: bool, config: bool) -> None:
    """Describe STUDY: its views, its phenotypes, and who was left out."""
    from coreg_dask.store.study import open_study

    opened = open_study(study)
    if left_out:
        click.echo(opened.left_out.to_csv(sep="\t", index=False).rstrip())
    elif config:
        click.echo("\n".join(opened.configs).rstrip() or "# No file of options was used.")
    else:
        click.echo(in_shell_terms(opened.describe()))


@click.command()
@click.argument("study")
@click.argument("phenotypes", metavar="FILE...", nargs=-1, required=True)
@_table_options
def replace_phenotypes(**arguments: Any) -> None:
    """Replace the phenotypes of STUDY with those in the files, without reading the views again."""
    from coreg_dask import ingestion

    click.echo(in_shell_terms(ingestion.replace_phenotypes(**arguments).describe()))


COMMANDS: list[click.Command] = [ingest, info, replace_phenotypes]
