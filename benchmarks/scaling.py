"""The product beside itself: harder settings, more workers, larger studies, less memory, and small jobs."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import coreg_dask as cd
from benchmarks.harness import (
    COVARIATES,
    LAM,
    cluster,
    command,
    in_turn,
    matrices,
    one_core,
    peak_memory,
    per_refit,
    refits,
    scaled_model,
    span,
    timed,
)

MEMORY_LIMIT = 550e6
KERNELS = """
import numba.core.event, coreg_dask as cd
simulation = cd.simulate(60, 1500, 1500)
with numba.core.event.install_recorder("numba:compile") as compiled:
    cd.MTCoReg().fit(list(simulation.views.values()), simulation.samples["score"])
print(len(compiled.buffer) // 2)
"""


def over(harder, easier):
    return f"**{harder / easier:.2f} times** ({span(harder)} over {span(easier)})"


def settings(lab):
    study = lab.study()
    with one_core(), cluster() as client:
        plain = per_refit(cd.MTCoReg(0.5, LAM), study, client)
        # The same share of the lam that selects nothing.
        high = per_refit(cd.MTCoReg(0.9, LAM * np.hypot(0.1, 0.9) / np.hypot(0.5, 0.5)), study, client)
        yield "A refit at gamma 0.9, over gamma 0.5", over(*in_turn(high, plain)), "3 at most"
        adjusted = per_refit(cd.MTCoReg(0.5, LAM), study, client, covariates=COVARIATES)
        yield "A refit with 20 covariates, over none", over(*in_turn(adjusted, plain)), "2 at most"
        noise, signal = (lambda name=name: timed(lambda: tune(study, client, name))[0] for name in ("noise", "y"))
        yield "Tuning on a noise outcome, over one with signal", over(*in_turn(noise, signal)), "3 at most"


def tune(study, client, outcome="y"):
    return cd.cross_validate(cd.MTCoReg(), study, outcome=outcome, client=client, progress=False)


def workers(lab):
    study, shares, busy = lab.study(), [], {1: [], 2: []}

    def seconds(count):
        with cluster(count) as client:
            refits(cd.MTCoReg(0.5, LAM), study, client, resamples=200)
            before, worked = client.run_on_scheduler(time.process_time), sum(client.run(time.process_time).values())
            taken = timed(lambda: analyse(study, client))[0]
            shares.append((client.run_on_scheduler(time.process_time) - before) / taken)
            busy[count].append((sum(client.run(time.process_time).values()) - worked) / (count * taken))
        return taken

    one, two = in_turn(lambda: seconds(1), lambda: seconds(2))
    measured = f"**{one / two:.2f} times** ({span(two)} against {span(one)})"
    measured += f"; each is busy {np.median(busy[2]):.0%} of the time, and one alone {np.median(busy[1]):.0%}"
    yield "Two workers against one, for tuning and 500 refits", measured, "1.8"
    yield "The scheduler's processor time, over the time with two workers", f"**{max(shares):.1%}**", "5% at most"


def analyse(study, client):
    cd.stability(tune(study, client).best_model, study, outcome="y", resamples=500, client=client, progress=False)


def sizes(lab):
    paper = lab.study()
    for shape in ("subjects", "features"):
        study = lab.study(f"10 x {shape}")
        with one_core(), cluster() as client:
            larger, plain = (
                per_refit(scaled_model(len(study.samples)), study, client),
                per_refit(cd.MTCoReg(0.5, LAM), paper, client),
            )
            yield f"A refit with ten times the {shape}", over(*in_turn(larger, plain)), "11 at most"


def memory(lab):
    if not (address := lab.folder / "doubles.zarr").exists():
        tall = lab.study("10 x subjects")
        voxels, snps = matrices(tall)
        cd.Study.from_arrays({"voxels": voxels.astype(float), "snps": snps}, tall.samples).save(address)
        del voxels, snps
    study, runs = cd.open_study(address), []
    size = sum(meta.width * study.source(view).dtype.itemsize for view, meta in study.meta.items()) * len(study.samples)
    for limit in ("auto", int(MEMORY_LIMIT)):
        with cluster(1, limit) as client:
            process = client.run(os.getpid)
            options = {"outcome": "y", "client": client, "progress": False}
            runs.append(timed(lambda options=options: cd.stability(scaled_model(3620), study, **options)))
            survived = client.run(os.getpid) == process
            peak = peak_memory(client)
    (roomy, first), (tight, second) = runs
    same = all(first.frequency[view].equals(second.frequency[view]) for view in study.meta)
    work = f"100 refits, reading included, on {size / 1e9:.1f} GB with a worker limit of {MEMORY_LIMIT / 1e6:.0f} MB"
    deaths, frequencies = "no" if survived else "A", "the same" if same else "OTHER"
    outcome = f"; peak {peak:.0f} MB, {deaths} worker killed, {frequencies} frequencies"
    yield f"{work}, over no limit", over(tight, roomy) + outcome, "3 at most"


def small_jobs(lab):
    yield "`coreg-dask --help`", f"**{span(timed(lambda: command('--help'), 5)[0])}**", "0.3 s at most"
    mice, study = Path(os.environ["COREG_TEST_DATA"], "nutrimouse"), lab.folder / "nutrimouse.zarr"
    shutil.rmtree(study, ignore_errors=True)
    tables = [f"--table={name}={mice / name}.csv" for name in ("gene", "lipid")]
    ingest = timed(lambda: command("ingest", study, "--phenotypes", mice / "outcome.csv", *tables))[0]
    to_tables, to_end = [], []
    for _ in range(3):
        shutil.rmtree(output := lab.folder / "nutrimouse", ignore_errors=True)
        start = time.time()
        to_end.append(timed(lambda output=output: command("run", study, "-o", output, "--outcome", "genotype"))[0])
        to_tables.append((output / "cv.tsv").stat().st_mtime - start)
    imports = timed(lambda: subprocess.run([sys.executable, "-c", "import coreg_dask.runs.calls"], check=True), 3)[0]
    measured = f"**{span(np.median(to_tables))}** (imports alone {span(imports)}; "
    measured += f"with the report {span(np.median(to_end))}; ingest {span(ingest)})"
    yield "`coreg-dask run` on `nutrimouse`, from command to tables", measured, "5 s at most"
    compiled = [int(subprocess.check_output([sys.executable, "-c", KERNELS])) for _ in range(2)][1]
    yield "Kernels compiled by a second process", f"**{compiled}**", "0"
