"""The command that writes a finished run's files again."""

from typing import Any

import click

from coreg_dask.cli.options import say, setting
from coreg_dask.cli.runs import region_options


@click.command()
@click.argument("folder", metavar="DIR")
@setting("fdr", default=None, show_default=False, type=float)
@setting("threshold")
@setting("max_false")
@region_options
def report(**arguments: Any) -> None:
    """Write the report, figures and tables of the run in DIR again, without refitting.

    A rate, threshold or bound applies to all of these files, and stays with the run. Without one, the run keeps its
    own. Regions are added to the run. Neither the study nor a cluster is needed.
    """
    from coreg_dask.runs.reporting import write_report

    say(write_report(**arguments))
    click.echo(f"\nWrote report.html, the figures and the tables in {arguments['folder']}.")
