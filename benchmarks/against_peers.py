"""The product beside the public solvers, on one core, at the paper's size."""

import subprocess
import sys
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import coreg_dask as cd
from benchmarks.harness import LAM, LASSO_LAM, SEEDS, cluster, matrices, one_core, refits, span, timed
from coreg_dask.resampling.jobs import Bench, batches
from coreg_dask.resampling.refits import Refits
from coreg_dask.solvers import scan
from coreg_dask.solvers.columns import Columns

# Each peer's tolerance is the loosest power of ten at which it reaches optimality 1e-4, or comes close.
LOOP = {"work": "mtcoreg", "name": "scikit-learn", "lam": LAM, "copies": True}
OTHER_LOOPS = {
    "scikit-learn": {"tol": 1e-6, "loose": 1e4},
    "adelie": {"tol": 1e-11, "loose": 1e5, "dtype": "float64"},  # its two-task solver fails in float32
    "skglm": {"tol": 1e-5, "loose": 1e3, "dtype": "float64"},
}
LASSOS = {"adelie": {"tol": 1e-10}, "celer": {"tol": 1e-5}, "skglm": {"tol": 1e-5}, "scikit-learn": {"tol": 1e-4}}
MEMORY = """
import sys, coreg_dask as cd
cd.stability(cd.MTCoReg(0.5, float(sys.argv[2])), cd.open_study(sys.argv[1]), outcome="y", progress=False)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def beside(ours, theirs, name):
    return f"**{theirs['seconds'] / ours:.0f} times** ({span(ours)} against {span(theirs['seconds'])}, {name})"


def fastest(lab, study, draws, peers, **arguments):
    found = {name: lab.peer(study, draws, name=name, **arguments, **options) for name, options in peers.items()}
    name = min((name for name in found if found[name]), key=lambda name: found[name]["seconds"])
    return found[name], name


def bare_products(study, stable):
    """The seconds that BLAS alone takes for the products of the same refits, on views that are float32 already."""
    views, passes, real = [Columns.of(matrix) for matrix in matrices(study)], [], scan.pass_over

    def counting(view, vectors, weights, *rest):
        passes.append((views.index(view), vectors.used + weights.used))
        return real(view, vectors, weights, *rest)

    job = Refits(stable.settings.recipe, stable.point, "bootstrap", stable.settings.resamples)
    with patch.object(scan, "pass_over", counting):
        for items in batches(job):
            job.run(Bench(views), stable.cohort.design, items)
    floats = [view.raw.astype(np.float32) for view in views]

    def multiply():
        for view, count in passes:
            vectors = np.ones((floats[view].shape[1], count), np.float32)
            for start in range(0, len(floats[view]), 768):
                floats[view][start : start + 768] @ vectors

    return timed(multiply, 3)[0] / job.resamples


def mtcoreg(lab):
    model, runs = cd.MTCoReg(0.5, LAM), []
    studies = [lab.study(seed=seed) for seed in SEEDS]
    with one_core(), threadpool_limits(1), cluster() as client:
        for study in studies:
            ours, stable = refits(model, study, client)
            equal, default = (lab.peer(study, stable.weights[:2], **LOOP, tol=tol) for tol in (1e-6, 1e-4))
            runs.append((ours, equal, default, bare_products(study, stable)))
        other, name = fastest(lab, study, stable.weights[:1], OTHER_LOOPS, work="mtcoreg", lam=LAM)
        views = matrices(study)
        single = timed(lambda: model.fit(views, study.samples["y"].to_numpy()), 5)[0]
        whole = np.ones((1, len(study.samples)), int)
        peer_single = lab.peer(study, whole, work="mtcoreg", lam=LAM, name=name, **OTHER_LOOPS[name])
        peak = int(subprocess.check_output([sys.executable, "-c", MEMORY, study.address, str(LAM)])) / 1024
    for which, work in ((1, "at equal accuracy"), (2, "at its default tolerance")):
        ranked = sorted(runs, key=lambda run: run[which]["seconds"] / run[0])
        each = ", ".join(f"{run[which]['seconds'] / run[0]:.0f}" for run in ranked)
        reached = np.median([check for run in runs for check in run[which]["checks"]])
        measured = beside(ranked[1][0], ranked[1][which], f"optimality {reached:.0e}") + f"; the three: {each}"
        yield f"MT-CoReg bootstrap refit, against the scikit-learn loop {work}", measured, "400" if which == 1 else ""
    yield "The same, against the fastest other loop", beside(ours, other, f"{name} with row weights"), ""
    ours, *_, bare = sorted(runs, key=lambda run: run[0] / run[3])[1]
    yield (
        "The same, over its own bare products",
        f"**{ours / bare:.2f} times** ({span(ours)} over {span(bare)})",
        "1.5 at most",
    )
    yield "The same, peak memory with client, scheduler and worker", f"**{peak:.0f} MiB**", "1.5 GiB at most"
    yield "One MT-CoReg fit through the estimator", beside(single, peer_single, name), "15"


def lasso(lab):
    study, model = lab.study(), cd.MTCoReg(0, LASSO_LAM)
    with one_core(), cluster() as client:
        ours, stable = refits(model, study, client)
        peer, name = fastest(lab, study, stable.weights[:4], LASSOS, work="lasso", lam=LASSO_LAM)
        yield "Lasso bootstrap refit", beside(ours, peer, name), "30"
        options = {"outcome": "y", "client": client, "progress": False}
        lams = cd.cross_validate(cd.MTCoReg(0), study, **options).table["lam"].tolist()[:10]
        ours = timed(lambda: cd.cross_validate(cd.MTCoReg(0), study, lam=lams, **options), 3)[0]
        whole = np.ones((1, len(study.samples)), int)
        yield (
            "Lasso tuning, 10 folds by 10 lam",
            beside(ours, *fastest(lab, study, whole, LASSOS, work="lasso_tuning", lam=lams)),
            "10",
        )


def coreg(lab):
    study = lab.study()
    with one_core(), cluster() as client:
        ours, stable = refits(cd.CoReg(0.5, LAM / 2), study, client)
        yield (
            "CoReg bootstrap refit",
            beside(ours, *fastest(lab, study, stable.weights[:2], LASSOS, work="coreg", lam=LAM / 2)),
            "20",
        )


def sparse_cca(lab):
    study, lam = lab.study(), 0.018
    with one_core(), cluster() as client:
        ours, stable = refits(cd.SparseCCA(lam), study, client, repeats=1)
        # cca-zoo thresholds correlations, so give it the ones that our penalty cuts at in the first resample.
        rows = np.arange(len(study.samples)).repeat(stable.weights[0])
        views = [view[rows].astype(np.float32) for view in matrices(study)]
        model = cd.SparseCCA(lam).fit(views)
        cuts = []
        for view, other, theta in zip(views, model.transform(views)[::-1], model.theta_, strict=True):
            cuts.append(min(abs(np.corrcoef(column, other)[0, 1]) for column in view[:, theta != 0].T))
        peer = lab.peer(study, stable.weights[:3], work="sparse_cca", name="cca-zoo", lam=cuts, tol=1e-4, copies=True)
    counts = np.mean(np.sum(peer["checks"], axis=1)), stable.arrays["selected"][1:4].sum(axis=1).mean()
    yield (
        "Sparse CCA bootstrap refit",
        beside(ours, peer, f"cca-zoo; it selects {counts[0]:,.0f} features, we {counts[1]:,.0f}"),
        "20",
    )
