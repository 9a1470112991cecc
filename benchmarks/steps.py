"""The time of each model, step and interface, on two cores, for studies of several shapes."""

import shutil
import sys
from functools import partial

import coreg_dask as cd
from benchmarks.harness import cluster, command, matrices, span, timed

STUDIES = "tiny", "paper", "10 x subjects", "10 x features"
COLUMNS = "Work", "Tiny", "Paper's size", "10 x subjects", "10 x features"


def measure(lab):
    columns = [{} for _ in STUDIES]
    for shape, column in zip(STUDIES, columns, strict=True):
        for work, seconds in _study(lab, lab.study(shape), shape in STUDIES[2:]):
            print(f"  {shape}: {work}: {span(seconds)}", file=sys.stderr)
            column[work] = seconds
    return [(work, *(span(column[work]) if work in column else "" for column in columns)) for work in columns[0]]


def _study(lab, study, large):
    def fresh():
        shutil.rmtree(folder := lab.folder / "results", ignore_errors=True)
        return folder

    with cluster(2) as client:
        options = {"client": client, "progress": False}
        resample = partial(cd.stability, study=study, outcome="y", **options)
        resample(cd.MTCoReg(0.5, 0.3))
        seconds, tuned = timed(lambda: cd.cross_validate(cd.MTCoReg(), study, outcome="y", **options))
        yield "Tuning, 50 points by 10 folds", seconds
        lam, views, y = tuned.point.lam[0], matrices(study), study.samples["y"].to_numpy()
        yield "One fit at the chosen point (estimator)", timed(lambda: tuned.best_model.fit(views, y), 3)[0]
        yield "100 bootstrap refits", timed(lambda: resample(tuned.best_model))[0]
        yield "50 pairs of half-samples", timed(lambda: resample(tuned.best_model, scheme="pairs"))[0]
        yield "100 refits of CoReg", timed(lambda: resample(cd.CoReg(0.5, lam)))[0]
        logistic = cd.MTCoReg(0.5, lam, loss="logistic")
        study.samples["case"] = 1.0 * (y > 0)
        yield "100 refits with the logistic loss", timed(lambda: resample(logistic, outcome="case"))[0]
        sparse = cd.SparseCCA(tuple(5 / meta.width**0.5 for meta in study.meta.values()))
        yield "20 refits of sparse CCA", timed(lambda: resample(sparse, outcome=None, resamples=20))[0]
        yield "One fit of ridge CCA (estimator)", timed(lambda: cd.RidgeCCA(100.0).fit(views))[0]
        test = partial(cd.permutation_test, cd.MTCoReg(0.5, lam), study, outcome="y", permutations=9, **options)
        yield "9 permutations at one point", timed(test)[0]
        yield "Loci, with 999 null draws", timed(lambda: cd.associate(study, outcome="y", **options))[0]
        yield "LD blocks", timed(lambda: cd.ld_blocks(study, "snps", client=client))[0]
        remote = partial(command, "run", study.address, "--outcome", "y", "--scheduler", client.scheduler.address)
        yield "A whole run: command line, remote cluster", timed(lambda: remote("-o", fresh()))[0]
        yield "`coreg-dask report`", timed(lambda: command("report", lab.folder / "results"))[0]
    if large:
        return
    yield (
        "A whole run: Python call, embedded cluster",
        timed(lambda: cd.run(study, fresh(), outcome="y", progress=False))[0],
    )
    yield (
        "A whole run: command line, embedded cluster",
        timed(lambda: command("run", study.address, "--outcome", "y", "-o", fresh()))[0],
    )
