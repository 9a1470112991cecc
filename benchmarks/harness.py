"""What the speed benchmarks share: studies, clusters, timers, and the running of a peer."""

import json
import logging
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed
from distributed import Client, SubprocessCluster

import coreg_dask as cd

SEEDS = 101, 102, 103
"""None of these was used to set the solver's constants."""
LAM, LASSO_LAM, SPARSE_LAM, SQUARE_LAM, TALL_LAM = 0.106, 0.12, 0.018, 0.018, 0.012
COVARIATES = [f"covariate_{k}" for k in range(20)]
PLAIN = {"genotype_pcs": 0, "kinship": "none", "keep_outliers": True}
"""The peers look at neither ancestry nor outliers."""
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
SHAPES = {
    "tiny": (40, 120, 40),
    "paper": (362, 85_796, 98_804),
    "tall": (20_000, 10_000, 10_000),
    "square": (10_000, 5_000, 5_000),
    "spread": (1_500, 30_000, 30_000),
    "10 x subjects": (3_620, 85_796, 98_804),
    "10 x features": (362, 857_960, 988_040),
}


@dataclass
class Lab:
    """Makes each study once, in a scratch folder."""

    folder: Path
    older: str | None
    """The Python of an environment for adelie and celer, which need numpy 1 and scikit-learn 1.5."""
    release: str | None = None
    """The Python of an environment with the first release."""
    cca_zoo: str | None = None
    """The Python of an environment for cca-zoo, which does not import beside scikit-learn 1.10."""

    def study(self, shape="paper", seed=SEEDS[0]):
        """`y` carries the planted signal with age and site taken out, and `noise` is `y` shuffled."""
        address = self.folder / f"{shape} {seed}.zarr"
        if not (address / "zarr.json").exists():
            if shape == "kg_eur":
                with open_bed(Path(os.environ["COREG_TEST_DATA"], "kg_eur", "EUR_subset.bed")) as bed:
                    simulation = cd.simulate(bed.iid_count, snps=bed.read(dtype="int8"), seed=seed)
            else:
                simulation = cd.simulate(*SHAPES[shape], seed=seed)
            samples, rng = simulation.samples, np.random.default_rng(seed)
            known = pd.get_dummies(samples[["age", "site"]]).to_numpy(float)
            samples["y"] = samples["score"] - known @ np.linalg.lstsq(known, samples["score"])[0]
            samples["noise"] = rng.permutation(samples["y"])
            samples[COVARIATES] = rng.standard_normal((len(samples), 20))
            simulation.study().save(address)
        return cd.open_study(address)

    def mice(self):
        if not (address := self.folder / "mice.zarr").exists():
            folder = Path(os.environ["COREG_TEST_DATA"], "mouse_hs1940")
            genotypes = {"snps": folder / "mouse_hs1940.bed"}
            cd.ingest(address, folder / "bglr_pheno.csv", genotypes=genotypes, progress=False)
        return cd.open_study(address)

    def peer(self, study, draws, **arguments):
        """Run `peers.py` on these row weights. None if the peer needs an environment that was not given."""
        elsewhere = {"adelie": self.older, "celer": self.older, "cca-zoo": self.cca_zoo}
        if (python := elsewhere.get(arguments["name"], sys.executable)) is None:
            return None
        if not (file := Path(f"{study.address}.npz")).exists():
            first, second = map(np.asfortranarray, matrices(study))
            np.savez(file, first=first, second=second, y=study.samples["y"])
        task = json.dumps({"file": str(file), "draws": draws.tolist(), **arguments})
        command = [python, Path(__file__).with_name("peers.py"), task]
        answer = subprocess.run(command, env=os.environ | ONE_THREAD, check=True, stdout=subprocess.PIPE).stdout
        print(f"  {arguments}: {answer.decode().strip()}", file=sys.stderr)
        return json.loads(answer.splitlines()[-1])


def scaled_model(subjects):
    """Noise correlations fall with the root of the subjects, and lam with them, or far fewer features would compete."""
    return cd.MTCoReg(0.5, LAM * (SHAPES["paper"][0] / subjects) ** 0.5)


def matrices(study):
    """The views as users hold them: (subjects, features), row-major."""
    return [np.ascontiguousarray(study.source(view).take(np.arange(meta.width)).T) for view, meta in study.meta.items()]


def timed(call, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def in_turn(first, second, rounds=3):
    """Two calls that return seconds take turns, so that both meet the same machine. Return the median round."""
    return median_pair([(first(), second()) for _ in range(rounds)])


def median_pair(pairs):
    return sorted(pairs, key=lambda pair: pair[0] / pair[1])[len(pairs) // 2]


def command(*words):
    return subprocess.run(
        [Path(sys.executable).with_name("coreg-dask"), *map(str, words)], check=True, capture_output=True
    )


@contextmanager
def one_core():
    """Hold all threads of this process, and the processes that it starts, to one core."""
    cores = os.sched_getaffinity(0)

    def pin(allowed):
        for thread in Path("/proc/self/task").iterdir():
            os.sched_setaffinity(int(thread.name), allowed)

    pin({min(cores)})
    try:
        yield
    finally:
        pin(cores)


@contextmanager
def cluster(workers=1, memory_limit="auto"):
    """A scheduler and single-threaded workers, each a process of its own, as on a remote cluster."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"memory_limit": memory_limit, "dashboard": False, **loopback}
    sizes = {"n_workers": workers, "threads_per_worker": 1, "silence_logs": logging.ERROR}
    with (
        SubprocessCluster(**loopback, **sizes, scheduler_kwargs={"dashboard": False}, worker_kwargs=options) as started,
        Client(started, set_as_default=False) as client,
    ):
        client.wait_for_workers(workers)
        yield client


def peak_memory(client):
    """Of the cluster's one worker, in MB."""
    status = Path(f"/proc/{next(iter(client.run(os.getpid).values()))}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def refits(model, study, client, *, resamples=100, **options):
    """The seconds for each resample on a warm client, and the result. The fit to all subjects is thrown in."""
    options = {
        "outcome": "y" if model.model.predicts else None,
        "client": client,
        "progress": False,
        **PLAIN,
        **options,
    }
    cd.stability(model, study, **options | {"resamples": 1})
    seconds, stable = timed(lambda: cd.stability(model, study, resamples=resamples, **options))
    assert stable.converged.all()
    return seconds / resamples, stable


def per_refit(*arguments, **options):
    return lambda: refits(*arguments, **options)[0]


def span(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def one_thread_client():
    """Small fits spend their time in Python, where more threads would only wait for each other."""
    addresses = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    return Client(processes=False, n_workers=1, threads_per_worker=1, **addresses)


def markdown(rows):
    """A table from dicts with the same keys."""
    rows = list(rows)
    lines = [list(rows[0]), ["---"] * len(rows[0]), *([row.get(name, "") for name in rows[0]] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)
