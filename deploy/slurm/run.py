"""Run an analysis on SLURM workers, under mutual TLS. It needs dask-jobqueue, and a file system that nodes share.

    python run.py --host "$(hostname)" --jobs 8 -- study.zarr -o results --outcome score

What follows `--` goes to `coreg-dask run`. The jobs end with the analysis, and the same command resumes it.
"""

import argparse
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from coreg_dask.cli import main

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--host", required=True, help="the name or address at which the nodes reach this machine")
parser.add_argument("--interface", help="the nodes' network interface, such as ib0")
parser.add_argument("--jobs", type=int, default=4)
parser.add_argument("--cores", type=int, default=4, help="for each job")
parser.add_argument("--memory", default="8GB", help="for each job")
parser.add_argument("--walltime", default="01:00:00")
parser.add_argument("--partition")
parser.add_argument("--account")
parser.add_argument("analysis", nargs="+", help="the arguments of `coreg-dask run`")
options = parser.parse_args()

# Dask's HTTP routes are outside TLS, and with nothing to spill, a pause would only hold up the work.
dask.config.set({"distributed.scheduler.http.routes": []})
prologue = ["export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False"]
worker = ["--preload=coreg_dask.cluster", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
if options.interface:
    worker += ["--interface", options.interface]

with (
    SLURMCluster(
        cores=options.cores,
        processes=1,  # Threads share one copy of the views.
        memory=options.memory,
        walltime=options.walltime,
        queue=options.partition,
        account=options.account,
        job_name="coreg-dask",
        security=True,
        shared_temp_directory=Path.cwd(),  # for the workers' key, which only you can read
        scheduler_options={"host": options.host, "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        job_script_prologue=prologue,
        worker_extra_args=worker,
    ) as cluster,
    Client(cluster),  # With no --scheduler, `run` uses the active client.
):
    cluster.scale(jobs=options.jobs)
    main(["run", *options.analysis], prog_name="coreg-dask")
