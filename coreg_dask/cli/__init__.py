"""The `coreg-dask` command. Each subcommand imports the library inside its body, to keep `--help` quick."""

import warnings
from typing import Any

import click

from coreg_dask.cli import demo, report, runs, studies
from coreg_dask.cli.options import in_shell_terms
from coreg_dask.collector import collect_less_often
from coreg_dask.errors import CoregError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        collect_less_often()
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **_: click.echo(in_shell_terms(message), err=True)
            try:
                return super().invoke(ctx)
            except (CoregError, OSError) as error:
                raise click.ClickException(in_shell_terms(error)) from error


@click.group(cls=_Commands, commands=[demo.demo, *studies.COMMANDS, *runs.COMMANDS, report.report])
@click.version_option(package_name="coreg-dask")
def main() -> None:
    """Find the voxels and SNPs that predict a phenotype and move together, and test them by resampling."""
