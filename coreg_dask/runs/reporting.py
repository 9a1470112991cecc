"""Writing a finished run's files again, from `run.zarr` alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from coreg_dask.analysis.regions import given_regions
from coreg_dask.analysis.result import Result
from coreg_dask.analysis.settings import Settings
from coreg_dask.errors import RunError
from coreg_dask.runs.handle import open_run
from coreg_dask.runs.outputs import write_outputs
from coreg_dask.store.addresses import Address
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner


def write_report(
    folder: Address,
    *,
    threshold: float | None = None,
    max_false: float | None = None,
    regions: Mapping[str, Any] | None = None,
    region_labels: Mapping[str, Address] | None = None,
    gene_window: float = 0.0,
) -> Result:
    """Write the report, figures and tables of the run in `folder` again. It needs neither the study nor a cluster.

    A `threshold` or `max_false` becomes the run's own, so that all of its files agree; without either, the run keeps
    the one it has. `regions` are added to the run, in place of any of the same view and kind.
    """
    run = open_run(folder)
    if (status := run.progress()).live:
        raise RunError(f"The run in {run.folder} is {status}. It writes its report when it ends.")
    # Whatever can be refused is refused before the claim, which would record the run as failed.
    store = RunStore(run.store, write=True)
    settings = Settings.from_dict(store.manifest["settings"])
    if threshold is not None or max_false is not None:
        settings = replace(settings, threshold=threshold, max_false=max_false)
    result = Result.read(store, settings)
    added = given_regions(result.metas, regions, region_labels, gene_window)
    with Owner(run.store) as owner:
        if RunStore(run.store).manifest != store.manifest:
            raise RunError(f"Another command has just changed the run in {run.folder}. Give this one again.")
        owner.report(stage="outputs", done=0, total=1)
        for each in added:
            store.add_regions(each)
        store.update(settings=settings.as_dict())
        result = Result.read(store) if added else result
        write_outputs(run.folder, store, result)
        owner.report(state="done", done=1)
    return result
