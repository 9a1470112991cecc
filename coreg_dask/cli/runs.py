"""Commands that start, watch and use runs."""

import logging
import re
import shlex
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from coreg_dask.cli.options import in_shell_terms, many_per_view, one_per_view, option, say, setting, together
from coreg_dask.errors import InputError
from coreg_dask.settings import OPTIONS

region_options = together(
    option(
        "--regions",
        metavar="NAME=FILE",
        multiple=True,
        callback=many_per_view,
        help="A view's atlas, gene ranges, or table of features and regions.",
    ),
    option(
        "--region-labels",
        metavar="NAME=FILE",
        multiple=True,
        callback=one_per_view,
        help="An atlas's codes and names. [default: a file of the same name]",
    ),
    option("--gene-window", metavar="KB", default=0.0, help="Widen each gene by so many kilobases on both sides."),
)


@contextmanager
def _stoppable() -> Iterator[None]:
    """Treat SIGTERM, from SLURM or Kubernetes, as Ctrl-C, and leave it to our own errors to say what went wrong."""
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable()
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Interrupted. Finished batches are kept, and the same command resumes the run.", err=True)
        raise SystemExit(130) from None
    finally:
        logging.disable(logging.NOTSET)
        signal.signal(signal.SIGTERM, handler)


@click.command()
@click.argument("study")
@option("--output", "-o", metavar="DIR", required=True, help="The folder for the results, a path or URL.")
@together(*map(setting, OPTIONS))
@region_options
@option("--where", metavar="CONDITION", multiple=True, help="Use the subjects who meet it, as in 'sex=F and age>=60'.")
@option("--subjects", metavar="FILE|A,B", help="Use these subjects, or after 'not' all others.")
@option("--chromosomes", metavar="[VIEW=]LIST", multiple=True, help="Use the SNPs on these, as in 1-22,X.")
@option("--ranges", metavar="[VIEW=]LIST", multiple=True, help="Use the SNPs in these, as in 'not 6:25Mb-34Mb'.")
@option("--mask", metavar="[VIEW=]FILE", multiple=True, help="Use the voxels in this mask.")
@option("--in-regions", metavar="[VIEW=]FILE:NAMES", multiple=True, help="Use the features in these regions.")
@option("--features", metavar="[VIEW=]FILE|A,B*", multiple=True, help="Use these features.")
@option("--workers", metavar="N", type=int, help="Start N worker processes. [default: a thread for each core]")
@option("--memory-limit", metavar="SIZE", help="The memory of each worker, such as 4GB.")
@option("--scheduler", "client", metavar="ADDRESS", help="Use a running cluster, at tcp:// or tls://.")
@option("--detach", is_flag=True, help="Return at once, and let the run go on.")
@option("--quiet", "-q", is_flag=True, help="Show no progress.")
def run(detach: bool, quiet: bool, **arguments: Any) -> None:
    """Find loci in STUDY, tune a model, refit it on resamples, and write tables, maps and a report.

    The same command again resumes.
    """
    from coreg_dask.runs import calls
    from coreg_dask.store.study import open_study

    with _stoppable():
        chosen = {
            name: arguments.pop(name) for name in ("where", "subjects", "chromosomes", "ranges", "mask", "features")
        }
        arguments["study"] = open_study(arguments["study"]).select(**chosen, regions=arguments.pop("in_regions"))
        if detach:
            click.echo(f"Submitted. Follow it with: coreg-dask status {shlex.quote(calls.submit(**arguments).folder)}")
        else:
            say(calls.run(**arguments, progress=not quiet))
            click.echo(f"\nThe results are in {arguments['output']}. Start with report.html.")


@click.command()
@click.argument("folder", metavar="DIR")
@option("--wait", is_flag=True, help="Wait for the end, and fail unless the run is done.")
def status(folder: str, wait: bool) -> None:
    """Say whether the run in DIR is queued, running, done, failed, cancelled, interrupted or dead."""
    from coreg_dask.runs.handle import open_run

    found = open_run(folder).wait() if wait else open_run(folder).progress()
    say(found)
    if wait and found.state != "done":
        raise SystemExit(1)


@click.command()
@click.argument("folder", metavar="DIR")
def cancel(folder: str) -> None:
    """Stop the run in DIR. Finished batches are kept, and its command resumes it."""
    from coreg_dask.runs.handle import open_run

    opened = open_run(folder)
    opened.cancel()
    say(opened.wait(progress=False))


@click.command()
@click.argument("run", metavar="DIR")
@click.argument("study")
@option("--output", "-o", metavar="FILE", required=True, help="The table to write.")
@option("--allow-missing", is_flag=True, help="Go on even if STUDY lacks features that carry much of the fit.")
@option("--trust-scale", is_flag=True, help="Go on even if a view seems to be on another scale than in the run.")
@option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def predict(output: str, overwrite: bool, **arguments: Any) -> None:
    """Apply the fit of the run in DIR to the subjects of STUDY.

    If STUDY has the outcome, the run is scored there too, in a page and two tables beside FILE.
    """
    from coreg_dask.design.coding import some
    from coreg_dask.runs.prediction import Predictions
    from coreg_dask.runs.rendering import as_text_table
    from coreg_dask.runs.replication import SUFFIXES, score
    from coreg_dask.store.addresses import exists, require_outside_stores, resolve
    from coreg_dask.store.files import remove_file, write_file

    stem = re.sub(r"(\.\w+)?$", "_replication", output, count=1)
    for name in () if overwrite else (output, *(stem + suffix for suffix in SUFFIXES)):
        if exists(resolve(name)):
            raise click.ClickException(f"{name} exists. Choose another name, or add --overwrite.")
    require_outside_stores(address := resolve(output))
    predictions = Predictions.of(**arguments, note=lambda text: click.echo(in_shell_terms(text), err=True))
    table = predictions.table
    write_file(address, as_text_table(table.reset_index(), "," if output.lower().endswith(".csv") else "\t"))
    click.echo(f"Wrote {some(list(table.columns))} for {len(table):,} subjects to {output}.")
    try:
        replication = score(predictions)
    except InputError as error:
        for name in (resolve(stem + suffix) for suffix in SUFFIXES):
            remove_file(name) if exists(name) else None  # It would describe other predictions.
        say(f"The predictions were not scored. {error}")
        return
    replication.save(stem)
    say(f"\n{replication}\n\nThe page is {stem}.html.")


COMMANDS: list[click.Command] = [run, status, cancel, predict]
