"""Where a fit's time goes, on one core and with no cluster."""

from contextlib import ExitStack
from functools import partial
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import coreg_dask as cd
from benchmarks.harness import (
    COVARIATES,
    LAM,
    LASSO_LAM,
    PLAIN,
    SPARSE_LAM,
    SQUARE_LAM,
    TALL_LAM,
    matrices,
    one_core,
    scaled_model,
    timed,
)
from coreg_dask.analysis import pipeline
from coreg_dask.analysis.options import prepare
from coreg_dask.resampling.jobs import Workspace, batches, join
from coreg_dask.runs.outputs import Update
from coreg_dask.solvers import alternating, scan, sparse_canonical, turns
from coreg_dask.solvers.batch import Solution
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.sharing import NO_HELPERS
from coreg_dask.steps.population import Population
from coreg_dask.steps.stability import refit
from coreg_dask.steps.tuning import Grid, tune

PARTS = {
    "Scans": [(scan.Scanner, "answer")],
    "Candidates": [(alternating, "gather"), (Rows, "standardise")],
    "Descent": [(turns, "descend"), (sparse_canonical._Side, "update_candidates")],
}
COLUMNS = "Work", "ms for a fit", *PARTS, "Other"
RUN_PARTS = {
    "Reading, ancestry and kinship": [(Population, "cohort")],
    "Loci": [(pipeline, "associate_views"), (pipeline, "link_loci")],
    "Tuning": [(pipeline, "tune")],
    "Refits": [(pipeline, "refit"), (pipeline, "refit_lasso")],
    "Tables and report": [(Update, "__init__")],
}
RUN_COLUMNS = "A whole run", "Seconds", *RUN_PARTS, "Other"


def profile(call, parts=PARTS):
    """The seconds that a call takes, its fits, and the seconds in each part, where only the outermost counts."""
    spent, within = dict.fromkeys(parts, 0.0), []

    def clocked(part, function):
        def wrapper(*arguments, **options):
            within.append(part)
            seconds, result = timed(lambda: function(*arguments, **options))
            within.pop()
            spent[part] += 0 if within else seconds
            return result

        return wrapper

    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        fits = stack.enter_context(patch.object(Solution, "__init__", autospec=True, side_effect=Solution.__init__))
        for part, functions in parts.items():
            for owner, name in functions:
                stack.enter_context(patch.object(owner, name, clocked(part, getattr(owner, name))))
        return timed(call)[0], fits.call_count, list(spent.values())


def on_the_spot(study, model, step, outcome="y", helpers=NO_HELPERS, **options):
    """A call that takes a step of an analysis in this thread, in the batches that a cluster would get."""
    workspace = Workspace([Columns.of(matrix) for matrix in matrices(study)], helpers=helpers)
    choices, _ = prepare(study, {"model": model, "outcome": outcome, **PLAIN, **options})

    def execute(name, job, design):
        return join(job.run(workspace, design, items) for items in batches(job))

    context = pipeline.begin(choices, study, study.phenotypes(), lambda *data: execute)
    point = Grid.of(choices.model, choices.settings).only_point
    return lambda: tune(context) if step == "tuning" else refit(context, point)


def measure(lab):
    study, usual = lab.study(), cd.MTCoReg(0.5, LAM)
    views, y = [np.asfortranarray(view) for view in matrices(study)], study.samples["y"].to_numpy()
    lams = on_the_spot(study, cd.MTCoReg(0), "tuning")().table["lam"].tolist()[:10]
    mice = lab.mice().select(where="Biochem.ALP!=NA")
    works = {
        "MT-CoReg refit": lambda: refits(study, usual),
        "The same with real LD": lambda: refits(lab.study("kg_eur"), usual),
        "The same with 20 covariates": lambda: refits(study, usual, covariates=COVARIATES),
        "The same with ten times the subjects": lambda: refits(lab.study("10 x subjects"), scaled_model(3620)),
        "The same on the tall study": lambda: refits(lab.study("tall"), cd.MTCoReg(0.5, TALL_LAM), resamples=20),
        "The same at 1,500 x 60,000": lambda: refits(lab.study("spread"), scaled_model(1500)),
        "The same in a batch of 13": lambda: refits(lab.study("spread"), scaled_model(1500), resamples=12),
        "Lasso refit": lambda: refits(study, cd.MTCoReg(0, LASSO_LAM)),
        "The same at 10,000 x 10,000": lambda: refits(lab.study("square"), cd.MTCoReg(0, SQUARE_LAM)),
        "Lasso tuning": lambda: on_the_spot(study, cd.MTCoReg(0), "tuning", lam=lams),
        "Sparse CCA refit": lambda: refits(study, cd.SparseCCA(SPARSE_LAM)),
        "Default tuning, with signal": lambda: on_the_spot(study, cd.MTCoReg(), "tuning"),
        "The same on noise, as in a permutation": lambda: on_the_spot(study, cd.MTCoReg(), "tuning", "noise"),
        "The same for a trait of the mice": lambda: on_the_spot(mice, cd.MTCoReg(), "tuning", "Biochem.ALP"),
        "One fit": lambda: lambda: usual.fit(views, y),
    }
    usual.fit(views, y), cd.SparseCCA(SPARSE_LAM).fit(views)  # These load the kernels.
    with one_core():
        for work, prepared in works.items():
            whole, fits, parts = profile(prepared())
            yield work, f"{whole / fits * 1e3:.0f}", *shares(whole, parts)


def whole_runs(lab):
    """Default runs on both cores, once the libraries are imported and the kernels loaded."""
    for work, shape in (("Tiny", "tiny"), ("The paper's size", "paper")):
        for _ in range(2):
            with TemporaryDirectory() as folder:
                options = {"outcome": "score", "covariates": ["age", "site"], "progress": False}
                whole, _, parts = profile(partial(cd.run, lab.study(shape), folder, **options), RUN_PARTS)
        yield work, f"{whole:.1f}", *shares(whole, parts)


def shares(whole, parts):
    return [f"{part / whole:.0%}" for part in (*parts, whole - sum(parts))]


def refits(study, model, **options):
    return on_the_spot(study, model, "stability", **options)
