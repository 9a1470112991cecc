"""How well refits spread over a cluster: python -m benchmarks.spread.

It compares the workers' processor time, not the time that passes, so eight workers can be measured on two cores.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

import coreg_dask as cd
from benchmarks.harness import LAM, PLAIN, SEEDS, SHAPES, Lab, cluster, span

SUBJECTS, FEATURES, RESAMPLES, WORKERS, ROUNDS = 1500, 60_000, 100, 8, 5


def measure(lab):
    address = lab.folder / "spread.zarr"
    if not (address / "zarr.json").exists():
        cd.simulate(SUBJECTS, FEATURES // 2, FEATURES // 2, seed=SEEDS[0]).study().save(address)
    study = cd.open_study(address)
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
    model = cd.MTCoReg(0.5, LAM * (SHAPES["paper"][0] / SUBJECTS) ** 0.5)  # as in `scaling.sizes`
    before = client.run(time.process_time)
    cd.stability(model, study, outcome="score", resamples=RESAMPLES, client=client, progress=False, **PLAIN)
    return max(seconds - before[worker] for worker, seconds in client.run(time.process_time).items())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for row in measure(Lab(Path(scratch), None)):
            print(f"| {' | '.join(row)} |")
