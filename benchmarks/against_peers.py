"""The product beside the public solvers, on one core, at the paper's size."""

import subprocess
import sys
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import coreg_dask as cd
from benchmarks.harness import (
    LAM,
    LASSO_LAM,
    PLAIN,
    SEEDS,
    SPARSE_LAM,
    SQUARE_LAM,
    cluster,
    in_turn,
    matrices,
    median_pair,
    one_core,
    per_refit,
    refits,
    span,
    timed,
)

# Each peer's tolerance is the loosest power of ten at which it reaches optimality 1e-4, or comes close.
LOOP = {"work": "mtcoreg", "name": "scikit-learn", "lam": LAM, "copies": True}
OTHER_LOOPS = {
    "scikit-learn": {"tol": 1e-6, "loose": 1e4},
    "adelie": {"tol": 1e-11, "loose": 1e5, "dtype": "float64"},  # its two-task solver fails in float32
    "celer": {"tol": 1e-6, "loose": 1e4, "dtype": "float64"},
    "skglm": {"tol": 1e-5, "loose": 1e3, "dtype": "float64"},
}
LASSOS = {"adelie": {"tol": 1e-10}, "celer": {"tol": 1e-5}, "skglm": {"tol": 1e-5}, "scikit-learn": {"tol": 1e-4}}
MEMORY = """
import sys, coreg_dask as cd
cd.stability(cd.MTCoReg(0.5, float(sys.argv[2])), cd.open_study(sys.argv[1]), outcome="y", progress=False)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def beside(pair, name):
    ours, theirs = pair
    return f"**{theirs / ours:.0f} times** ({span(ours)} against {span(theirs)}, {name})"


def over_three(pairs, name):
    each = ", ".join(f"{theirs / ours:.0f}" for ours, theirs in pairs)
    return f"{beside(median_pair(pairs), name)}; the three: {each}"


def fastest(lab, study, draws, peers, **arguments):
    """Try each peer once. Return the name of the fastest, and a function that times it on a study and draws."""
    found = {name: lab.peer(study, draws, name=name, **arguments, **options) for name, options in peers.items()}
    name = min((name for name in found if found[name]), key=lambda name: found[name]["seconds"])
    return name, lambda study=study, draws=draws: lab.peer(study, draws, name=name, **arguments, **peers[name])[
        "seconds"
    ]


def mtcoreg(lab):
    model, studies = cd.MTCoReg(0.5, LAM), [lab.study(seed=seed) for seed in SEEDS]
    with one_core(), threadpool_limits(1), cluster() as client:
        draws = refits(model, studies[0], client)[1].weights[:3]
        name, other = fastest(lab, studies[0], draws[:1], OTHER_LOOPS, work="mtcoreg", lam=LAM)
        reached, linked = [], lab.study("kg_eur")
        drawn = refits(model, linked, client)[1].weights[:3]
        real = median_pair([(per_refit(model, linked, client)(), other(linked, draw[None])) for draw in drawn])
        rows = [_duels(lab, study, client, draws, other, reached) for study in studies]
        peak = int(subprocess.check_output([sys.executable, "-c", MEMORY, studies[0].address, str(LAM)])) / 1024
    equal, others, by_column, by_row = zip(*rows, strict=True)
    close = f"optimality {np.median(reached):.0e}"
    yield "MT-CoReg bootstrap refit, against the best loop", over_three(others, f"{name} with row weights"), "400"
    yield "The same, with real LD", beside(real, name), "400"
    yield "The same, against the plain scikit-learn loop at equal accuracy", over_three(equal, close), ""
    yield "The same, peak memory with client, scheduler and worker", f"**{peak:.0f} MiB**", "1.5 GiB at most"
    yield "One MT-CoReg fit through the estimator", over_three(by_column, name), "15"
    yield "The same from row-major arrays, which it has to copy", over_three(by_row, name), ""


def _duels(lab, study, client, draws, other, reached):
    """Pairs of our seconds and another's, on one data set. Each round of a loop has a draw of its own."""
    model, y = cd.MTCoReg(0.5, LAM), study.samples["y"].to_numpy()
    ours, whole = per_refit(model, study, client), np.ones((1, len(y)), int)

    def loop(draw):
        found = lab.peer(study, draw[None], **LOOP, tol=1e-6)
        reached.extend(found["checks"])
        return found["seconds"]

    pairs = [median_pair([(ours(), loop(draw)) for draw in draws])]
    pairs.append(median_pair([(ours(), other(study, draw[None])) for draw in draws]))
    for layout in (np.asfortranarray, np.ascontiguousarray):
        fit = partial(model.fit, [layout(view) for view in matrices(study)], y)
        pairs.append(in_turn(lambda fit=fit: timed(fit, 3)[0], lambda: other(study, whole)))
    return pairs


def _against_lassos(lab, model, client, shape="paper", **arguments):
    study = lab.study(shape)
    name, peer = fastest(lab, study, refits(model, study, client)[1].weights[:4], LASSOS, **arguments)
    return beside(in_turn(per_refit(model, study, client), peer), name)


def lasso(lab):
    study, model = lab.study(), cd.MTCoReg(0, LASSO_LAM)
    with one_core(), cluster() as client:
        yield "Lasso bootstrap refit", _against_lassos(lab, model, client, work="lasso", lam=LASSO_LAM), "60"
        tune = partial(cd.cross_validate, cd.MTCoReg(0), study, outcome="y", client=client, progress=False, **PLAIN)
        lams, whole = tune().table["lam"].tolist()[:10], np.ones((1, len(study.samples)), int)
        name, peer = fastest(lab, study, whole, LASSOS, work="lasso_tuning", lam=lams)
        pair = in_turn(lambda: timed(lambda: tune(lam=lams), 3)[0], peer)
        yield "Lasso tuning, 10 folds by 10 lam", beside(pair, name), "20"
        model = cd.MTCoReg(0, SQUARE_LAM)
        selected = sum(
            map(refits(model, lab.study("square"), client, resamples=4)[1].mean_selected, ("voxels", "snps"))
        )
        work = f"Lasso refit at 10,000 x 10,000, with {selected:.0f} features selected"
        yield work, _against_lassos(lab, model, client, "square", work="lasso", lam=SQUARE_LAM), "20"


def coreg(lab):
    with one_core(), cluster() as client:
        measured = _against_lassos(lab, cd.CoReg(0.5, LAM / 2), client, work="coreg", lam=LAM / 2)
    yield "CoReg bootstrap refit", measured, "20"


def sparse_cca(lab):
    if lab.cca_zoo is None:
        return
    study, lam = lab.study(), SPARSE_LAM
    with one_core(), cluster() as client:
        ours, stable = refits(cd.SparseCCA(lam), study, client)
        # cca-zoo thresholds correlations, so give it the ones that our penalty cuts at in the first resample.
        rows = np.arange(len(study.samples)).repeat(stable.weights[0])
        views = [view[rows].astype(np.float32) for view in matrices(study)]
        model = cd.SparseCCA(lam).fit(views)
        cuts = []
        for view, other, theta in zip(views, model.transform(views)[::-1], model.theta_, strict=True):
            cuts.append(float(min(abs(np.corrcoef(column, other)[0, 1]) for column in view[:, theta != 0].T)))
        peer = lab.peer(study, stable.weights[:3], work="sparse_cca", name="cca-zoo", lam=cuts, tol=1e-4, copies=True)
    counts = np.mean(np.sum(peer["checks"], axis=1)), sum(stable.chosen(view)[:3].sum() for view in stable.views) / 3
    yield (
        "Sparse CCA bootstrap refit",
        beside((ours, peer["seconds"]), f"cca-zoo; it selects {counts[0]:,.0f} features, we {counts[1]:,.0f}"),
        "100",
    )
