"""The product beside release 0.1.0 (commit 8619870). Each side is a fresh process on the same stored study."""

import shutil
import subprocess
import sys

from benchmarks.harness import SEEDS, SHAPES, TALL_LAM, in_turn, span, timed

# The study is written by the release, since that reads no later format.
STUDY = """
import coreg_dask as cd
cd.simulate(*{shape}, seed={seed}).study().save({address!r})
"""
CALL = """
import time, coreg_dask as cd
study, design = cd.open_study({address!r}), dict(outcome="score", progress=False)
cd.stability(cd.MTCoReg(0.5, 0.3), study, resamples=10, **design)
start = time.perf_counter()
{call}
print(time.perf_counter() - start)
"""
CALLS = {
    "MT-CoReg on the tall study: tuning": ("tall", "cd.cross_validate(cd.MTCoReg(), study, **design)", "0.5 at most"),
    "The same: 100 refits": ("tall", f"cd.stability(cd.MTCoReg(0.5, {TALL_LAM}), study, **design)", "0.5 at most"),
    "Permutations at the paper's size, each tuned": (
        "paper",
        "cd.permutation_test(cd.MTCoReg(), study, permutations=9, **design)",
        "0.2 at most",
    ),
}


def measure(lab):
    if lab.release is None:
        return

    def python(program, *words):
        return subprocess.run([program, *words], cwd=lab.folder, check=True, capture_output=True, text=True).stdout

    def stored(shape):
        if not (address := lab.folder / f"released {shape}.zarr").exists():
            python(lab.release, "-c", STUDY.format(shape=SHAPES[shape], seed=SEEDS[0], address=str(address)))
        return str(address)

    def share(seconds, rounds):
        ours, theirs = in_turn(lambda: seconds(sys.executable), lambda: seconds(lab.release), rounds)
        return f"**{ours / theirs:.2f}** ({span(ours)} against {span(theirs)})"

    def whole(program):
        shutil.rmtree(folder := lab.folder / "results", ignore_errors=True)
        words = "-m", "coreg_dask", "run", stored("paper"), "-o", folder, "--outcome=score", "--covariates=age,site"
        return timed(lambda: python(program, *words))[0]

    for work, (shape, call, target) in CALLS.items():
        script = CALL.format(address=stored(shape), call=call)
        measured = share(lambda program, script=script: float(python(program, "-c", script)), 1)
        yield f"{work}, over release 0.1.0", measured, target
    whole(lab.release), whole(sys.executable)  # These compile whatever kernels are left.
    yield "A whole default run at the paper's size, now with loci, over release 0.1.0", share(whole, 3), "1 at most"
