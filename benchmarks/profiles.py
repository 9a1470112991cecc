"""Where a fit's time goes, on one core and with no cluster."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import coreg_dask as cd
from benchmarks.harness import COVARIATES, LAM, LASSO_LAM, PLAIN, matrices, one_core, timed
from coreg_dask.analysis.options import prepare
from coreg_dask.analysis.pipeline import begin
from coreg_dask.resampling.jobs import Workspace, batches, join
from coreg_dask.solvers import alternating, scan, turns
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.sharing import NO_HELPERS
from coreg_dask.steps.stability import refit
from coreg_dask.steps.tuning import Grid, tune

COLUMNS = "Work", "ms for a fit", "Scans", "Candidates", "Descent", "Other"
PARTS = (scan.Scanner, "answer"), (alternating, "gather"), (turns, "descend")


def profile(call):
    """The seconds that a call takes, its fits, and the seconds in each of `PARTS`."""
    spent = {name: [] for _, name in PARTS}

    def clocked(name, function):
        def wrapper(*arguments):
            seconds, result = timed(lambda: function(*arguments))
            spent[name].append(seconds)
            return result

        return wrapper

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        fits = stack.enter_context(patch.object(alternating, "Solution", wraps=alternating.Solution))
        for owner, name in PARTS:
            stack.enter_context(patch.object(owner, name, clocked(name, getattr(owner, name))))
        return timed(call)[0], fits.call_count, [sum(seconds) for seconds in spent.values()]


def on_the_spot(study, model, step, outcome="y", helpers=NO_HELPERS, **options):
    """A call that takes a step of an analysis in this thread, in the batches that a cluster would get."""
    workspace = Workspace([Columns.of(matrix) for matrix in matrices(study)], helpers=helpers)
    choices, _ = prepare(study, {"model": model, "outcome": outcome, **PLAIN, **options})

    def execute(name, job, design):
        return join(job.run(workspace, design, items) for items in batches(job))

    context = begin(choices, study, study.phenotypes(), lambda *data: execute)
    point = Grid.of(choices.model, choices.settings).only_point
    return lambda: tune(context) if step == "tuning" else refit(context, point)


def measure(lab):
    study = lab.study()
    views, y = [np.asfortranarray(view) for view in matrices(study)], study.samples["y"].to_numpy()
    lams = on_the_spot(study, cd.MTCoReg(0), "tuning")().table["lam"].tolist()[:10]
    works = {
        "MT-CoReg bootstrap refit": on_the_spot(study, cd.MTCoReg(0.5, LAM), "stability"),
        "The same with 20 covariates": on_the_spot(study, cd.MTCoReg(0.5, LAM), "stability", covariates=COVARIATES),
        "The same with ten times the subjects": on_the_spot(
            lab.study("10 x subjects"), cd.MTCoReg(0.5, LAM / 10**0.5), "stability"
        ),
        "Lasso bootstrap refit": on_the_spot(study, cd.MTCoReg(0, LASSO_LAM), "stability"),
        "Lasso tuning": on_the_spot(study, cd.MTCoReg(0), "tuning", lam=lams),
        "Default tuning, with signal": on_the_spot(study, cd.MTCoReg(), "tuning"),
        "Default tuning, on noise": on_the_spot(study, cd.MTCoReg(), "tuning", "noise"),
        "One fit": lambda: cd.MTCoReg(0.5, LAM).fit(views, y),
    }
    works["One fit"]()  # loads the kernels
    with one_core():
        for work, call in works.items():
            whole, fits, parts = profile(call)
            yield work, f"{whole / fits * 1e3:.0f}", *(f"{part / whole:.0%}" for part in (*parts, whole - sum(parts)))
