"""Starting and resuming runs."""

import json
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from coreg_dask.analysis.regions import given_regions
from coreg_dask.analysis.result import Result
from coreg_dask.analysis.settings import Settings
from coreg_dask.analysis.steps import check_exchangeable
from coreg_dask.cluster.clients import Place
from coreg_dask.cluster.detaching import leave_with
from coreg_dask.cluster.preflight import check_cluster, check_output
from coreg_dask.cluster.supply import Supply
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.runs.conductor import conduct, conduct_queued
from coreg_dask.runs.folder import Request, store_of
from coreg_dask.runs.handle import Run
from coreg_dask.store.addresses import Address, exists, resolve
from coreg_dask.store.run_owner import Owner, identify
from coreg_dask.store.study import Study, open_study


def run(
    study: Study | Address,
    output: Address,
    *,
    model: Any = "mtcoreg",
    client: Any = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    progress: bool = True,
    **options: Any,
) -> Result:
    """Tune a model, refit it, resample it, and write the tables, maps and report. The same call again resumes.

    Parameters
    ----------
    study, output : a study or its address, and the folder for the results; paths or URLs
    model : "mtcoreg", "coreg", "lasso", "scca", "rcca", or an estimator
    client : a Dask client, a cluster or a scheduler's address. By default the active client, or an embedded cluster.
    workers, memory_limit : start so many worker processes, each with this much memory
    outcome, positive, covariates, categorical, groups, views, genotype_pcs, seed : the `DesignOptions`
    gamma, lam, folds : as for `cross_validate`
    loss, init, components, tol, max_iter : as for the estimators
    resamples, scheme : as for `stability`
    threshold, max_false : the frequency from which a feature is stable, or the bound that sets it
    regions, region_labels, gene_window : for each view a file of regions and an atlas's labels; see `read_regions`
    permutations, nested, path : add a permutation test, nested cross-validation, or a stability path
    """
    place = Place(client, workers, memory_limit)
    request, cohort = _request(study, output, model, **options)
    with place.connect() as connected:
        if place.existing:
            check_cluster(connected, Supply.of(request.study, request.settings.views, cohort.keep))
        with Owner(store_of(request.folder)) as owner:
            return conduct(request.folder, request.open(), owner, request.study, connected, progress)


def submit(
    study: Study | Address,
    output: Address,
    *,
    model: Any = "mtcoreg",
    client: Any = None,
    workers: int | None = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Run:
    """Start a `run` that goes on after this process has ended, and return at once.

    With no cluster it goes on in a background process. An in-memory study is first saved as `study.zarr` in `output`.
    """
    place = Place(client, workers, memory_limit)
    request, cohort = _request(study, output, model, **options)
    folder = request.folder
    with ExitStack() as stack:
        if connected := place.existing and stack.enter_context(place.connect()):
            check_cluster(connected, Supply.of(request.study, request.settings.views, cohort.keep))
            check_output(connected, store_of(folder))
        owner = stack.enter_context(Owner(store_of(folder)))
        replace(request, study=_stored(request.study, f"{folder}/study.zarr")).open()
        if connected:
            owner.report(state="queued", process=0)
            leave_with(connected, f"coreg-run-{owner.token}", partial(conduct_queued, folder, owner.token))
        else:
            arguments = {"folder": folder, "token": owner.token, "workers": workers, "memory_limit": memory_limit}
            owner.report(state="queued", **_start_process(arguments))
    return Run(folder)


def _request(
    study: Study | Address,
    output: Address,
    model: Any,
    regions: Mapping[str, Any] | None = None,
    region_labels: Mapping[str, Address] | None = None,
    gene_window: float = 0.0,
    **options: Any,
) -> tuple[Request, Cohort]:
    """Find every mistake that can be found before anything is started or written."""
    study = study if isinstance(study, Study) else open_study(study)
    if hasattr(model, "tuned_over_") and (options.get("nested") or options.get("permutations")):
        raise InputError("A best_model would flatter the permutation test and the nested score. Let the run tune.")
    settings, cohort = Settings.of(study, model, **options)
    if settings.point is None:
        deal_folds(cohort.design, settings.folds)
    if settings.permutations:
        check_exchangeable(settings, cohort)
    metas = {view: study.meta[view] for view in settings.views}
    request = Request(resolve(output), study, settings, given_regions(metas, regions, region_labels, gene_window))
    request.check()
    return request, cohort


def _stored(study: Study, address: str) -> Study:
    if study.address:
        return study
    if not exists(f"{address}/zarr.json"):
        return study.save(address)
    if (saved := open_study(address)).fingerprint != study.fingerprint:
        raise InputError(f"{address} holds another study. Choose another folder.")
    saved.samples = study.samples
    return saved


def _start_process(arguments: dict[str, Any]) -> dict[str, Any]:
    command = [sys.executable, "-P", "-m", "coreg_dask.runs.conductor", json.dumps(arguments)]
    nowhere = subprocess.DEVNULL
    process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
    identity = identify(process.pid)
    threading.Thread(target=process.wait, daemon=True).start()
    return identity
