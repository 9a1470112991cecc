"""Commands that start, watch and use runs."""

import logging
import shlex
import shutil
import signal
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from coreg_dask.cli.options import grid, many_per_view, names, one_per_view, together


def _choice(*choices: str) -> dict[str, Any]:
    return {"type": click.Choice(choices, case_sensitive=False), "default": choices[0], "show_default": True}


_design = together(
    click.option("--outcome", metavar="COL", help="The phenotype to predict. CCA needs none."),
    click.option("--positive", metavar="LEVEL", help="The level of the outcome to set against the rest."),
    click.option("--covariates", metavar="A,B", multiple=True, callback=names, help="Removed inside every fit."),
    click.option(
        "--categorical", metavar="A,B", multiple=True, callback=names, help="Covariates whose numbers are codes."
    ),
    click.option(
        "--genotype-pcs", metavar="K", default=0, help="Add K principal components of the genotypes as covariates."
    ),
    click.option("--groups", metavar="COL", help="Families, which stay together in folds, draws and permutations."),
    click.option("--views", metavar="A,B", multiple=True, callback=names, help="The views to use. [default: all]"),
)
_model = together(
    click.option(
        "--model",
        **_choice("mtcoreg", "coreg", "lasso", "scca", "rcca"),
        help="scca and rcca are sparse and ridge CCA.",
    ),
    click.option("--loss", **_choice("squared", "logistic"), help="logistic is for MT-CoReg and the lasso."),
    click.option("--init", **_choice("outcome", "ridge"), help="Where MT-CoReg starts; ridge CCA is the paper's."),
    click.option("--components", default=1, show_default=True, help="The pairs that CCA finds."),
    click.option("--gamma", metavar="G,...", callback=grid, help="Weights of agreement to try. [default: 0 to 0.9]"),
    click.option(
        "--lam",
        metavar="L,...",
        callback=grid,
        help="Penalties to try; L1:L2 is one for each view. [default: from the data]",
    ),
    click.option("--folds", default=10, show_default=True, help="The folds of cross-validation."),
    click.option("--tol", default=1e-4, show_default=True, help="The optimality at which a fit has converged."),
    click.option("--max-iter", default=20_000, show_default=True, help="The most sweeps in a fit."),
)
rule_options = together(
    click.option(
        "--threshold", type=float, help="The frequency from which a feature is stable; `run` defaults to 0.9."
    ),
    click.option(
        "--max-false", metavar="N", type=float, help="Set the thresholds for at most N expected false selections."
    ),
)
region_options = together(
    click.option(
        "--regions",
        metavar="NAME=FILE",
        multiple=True,
        callback=many_per_view,
        help="A view's atlas, gene ranges, or table of features and regions.",
    ),
    click.option(
        "--region-labels",
        metavar="NAME=FILE",
        multiple=True,
        callback=one_per_view,
        help="An atlas's codes and names. [default: a file of the same name]",
    ),
    click.option(
        "--gene-window", metavar="KB", default=0.0, help="Widen each gene by so many kilobases on both sides."
    ),
)


def say(text: object) -> None:
    width = min(shutil.get_terminal_size().columns, 120) if sys.stdout.isatty() else sys.maxsize
    for line in str(text).splitlines():
        click.echo(textwrap.fill(line, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False))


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
@click.option("--output", "-o", metavar="DIR", required=True, help="The folder for the results, a path or URL.")
@_design
@_model
@click.option("--nested", is_flag=True, help="Score the tuning itself on outer folds, and classify on its features.")
@click.option("--resamples", default=100, show_default=True, help="The refits. Raising it extends a run.")
@click.option("--scheme", **_choice("bootstrap", "pairs"), help="pairs are half-samples, which --max-false needs.")
@rule_options
@region_options
@click.option("--path", is_flag=True, help="Add frequencies from twice the chosen lam to half of it.")
@click.option("--permutations", metavar="N", default=0, help="Add a permutation test. Each costs a whole tuning.")
@click.option("--seed", default=0, show_default=True, help="One seed gives the same files on any cluster.")
@click.option("--workers", metavar="N", type=int, help="Start N worker processes. [default: a thread for each core]")
@click.option("--memory-limit", metavar="SIZE", help="The memory of each worker, such as 4GB.")
@click.option("--scheduler", "client", metavar="ADDRESS", help="Use a running cluster, at tcp:// or tls://.")
@click.option("--detach", is_flag=True, help="Return at once, and let the run go on.")
@click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
def run(detach: bool, quiet: bool, **arguments: Any) -> None:
    """Tune a model on STUDY, refit it on resamples, and write tables, maps and a report.

    The same command again resumes.
    """
    from coreg_dask.runs import calls

    with _stoppable():
        if detach:
            click.echo(f"Submitted. Follow it with: coreg-dask status {shlex.quote(calls.submit(**arguments).folder)}")
        else:
            say(calls.run(**arguments, progress=not quiet))
            click.echo(f"\nThe results are in {arguments['output']}. Start with report.html.")


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--wait", is_flag=True, help="Wait for the end, and fail unless the run is done.")
def status(folder: str, wait: bool) -> None:
    """Say whether the run in DIR is queued, running, done, failed, cancelled, interrupted or dead."""
    from coreg_dask.runs.handle import open_run

    found = open_run(folder).wait() if wait else open_run(folder).progress()
    click.echo(found)
    if wait and found.state != "done":
        raise SystemExit(1)


@click.command()
@click.argument("folder", metavar="DIR")
def cancel(folder: str) -> None:
    """Stop the run in DIR. Finished batches are kept, and its command resumes it."""
    from coreg_dask.runs.handle import open_run

    opened = open_run(folder)
    opened.cancel()
    click.echo(opened.wait(progress=False))


@click.command()
@click.argument("run", metavar="DIR")
@click.argument("study")
@click.option("--output", "-o", metavar="FILE", required=True, help="The table to write.")
@click.option("--allow-missing", is_flag=True, help="Give features that STUDY lacks their training means.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def predict(output: str, overwrite: bool, **arguments: Any) -> None:
    """Apply the fit of the run in DIR to the subjects of STUDY."""
    from coreg_dask.runs import prediction
    from coreg_dask.runs.outputs import as_text_table
    from coreg_dask.store.addresses import exists, resolve
    from coreg_dask.store.files import write_file

    if exists(address := resolve(output)) and not overwrite:
        raise click.ClickException(f"{output} exists. Choose another name, or add --overwrite.")
    table = prediction.predict(**arguments, note=lambda text: click.echo(text, err=True))
    write_file(address, as_text_table(table.reset_index(), "," if output.lower().endswith(".csv") else "\t"))
    click.echo(f"Wrote {', '.join(table.columns)} for {len(table):,} subjects to {output}.")


COMMANDS: list[click.Command] = [run, status, cancel, predict]
