"""How well refits spread over a cluster, and over a worker's threads.

The first compares the workers' processor time, not the time that passes, so eight workers can be measured on two cores.
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

import coreg_dask as cd
from benchmarks.harness import LAM, PLAIN, SHAPES, cluster, in_turn, scaled_model, span, timed
from benchmarks.profiles import on_the_spot
from coreg_dask.solvers.sharing import Helpers

SUBJECTS, FEATURES = SHAPES["spread"][0], sum(SHAPES["spread"][1:])
RESAMPLES, WORKERS, ROUNDS = 100, 8, 5


def spread(lab):
    study = lab.study("spread")
    with cluster(1) as one, cluster(WORKERS, "2GB") as many:
        # The first round reads the views and loads the kernels. The two clusters then take turns.
        rounds = [[busiest(study, client) for client in (one, many)] for _ in range(1 + ROUNDS)][1:]
    ratios = [alone / shared for alone, shared in rounds]
    alone, shared = rounds[np.argsort(ratios)[ROUNDS // 2]]
    work = f"{RESAMPLES} refits of {SUBJECTS:,} x {FEATURES:,}: one worker's time over the busiest of {WORKERS}"
    spread = f"{span(alone)} over {span(shared)}; rounds from {min(ratios):.1f} to {max(ratios):.1f}"
    yield work, f"**{alone / shared:.1f} times** ({spread})", "4.5"


def busiest(study, client):
    """The most processor time that any worker spends on the refits."""
    model = scaled_model(SUBJECTS)
    before = client.run(time.process_time)
    cd.stability(model, study, outcome="score", resamples=RESAMPLES, client=client, progress=False, **PLAIN)
    return max(seconds - before[worker] for worker, seconds in client.run(time.process_time).items())


def threads(lab):
    """One batch of 100 fits, with no cluster, which would cut it in two."""
    study = lab.study()
    alone, helped = (
        on_the_spot(study, cd.MTCoReg(0.5, LAM), "stability", helpers=Helpers(lambda idle=idle: idle))
        for idle in (0, 1)
    )
    with threadpool_limits(1):
        alone()
        one, two = in_turn(lambda: timed(alone)[0], lambda: timed(helped)[0], 7)
    yield "One batch on two threads, against one", f"**{one / two:.2f} times** ({span(two)} against {span(one)})", "1.7"
