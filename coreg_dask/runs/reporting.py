"""Writing a finished run's files again, from `run.zarr` alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from coreg_dask.analysis.given_regions import given_regions
from coreg_dask.errors import RunError
from coreg_dask.resampling.rules import SelectionRule
from coreg_dask.runs.handle import open_run
from coreg_dask.runs.outputs import Update
from coreg_dask.runs.result import Overview, Result
from coreg_dask.runs.storage import load_finished
from coreg_dask.store.addresses import Address
from coreg_dask.store.run import RunStore
from coreg_dask.store.run_owner import Owner


def write_report(
    folder: Address,
    *,
    fdr: float | None = None,
    threshold: float | None = None,
    max_false: float | None = None,
    rule: SelectionRule | None = None,
    regions: Mapping[str, Address | Sequence[Address]] | None = None,
    region_labels: Mapping[str, Address] | None = None,
    gene_window: float = 0.0,
) -> Result | Overview:
    """Write the report, figures and tables of a finished run again. It needs neither the study nor a cluster.

    Parameters
    ----------
    folder : path or URL
        The run's folder.
    fdr, threshold, max_false, rule : optional
        As for `run`. One that is given becomes the run's own, so that all of its files agree. Without any, the run
        keeps its rate and its thresholds.
    regions, region_labels, gene_window : optional
        As for `run`. The regions are added to the run, in place of any of the same view and kind.

    Returns
    -------
    Result or Overview
    """
    run = open_run(folder)
    if (status := run.progress()).live:
        raise RunError(f"The run in {run.folder} is {status}. It writes its report when it ends.")
    # Whatever can be refused is refused before the claim, which would record the run as failed.
    earlier = load_finished(store := RunStore(run.store, write=True))
    reading = {"threshold": threshold, "max_false": max_false, "rule": rule, "fdr": fdr}
    added = given_regions(earlier.metas, regions, region_labels, gene_window)

    def reread(result: Result) -> Result:
        result = result.at(**reading) if any(each is not None for each in reading.values()) else result  # type: ignore[arg-type]
        return result.with_regions(added) if added else result

    if isinstance(earlier, Result):
        _apply(Update(run.folder, store, result := reread(earlier)), earlier)
        return result
    overview = replace(earlier, results={name: reread(each) for name, each in earlier.results.items()})
    updates = []
    for name, folder in overview.folders.items():
        own = RunStore(f"{run.folder}/{folder}/run.zarr", write=True)
        updates.append((Update(f"{run.folder}/{folder}", own, overview.results[name]), earlier.results[name]))
    for update, before in (*updates, (Update(run.folder, store, overview), None)):
        _apply(update, before)
    return overview


def _apply(update: Update, earlier: Result | None) -> None:
    with Owner(update.store.address) as owner:
        if RunStore(update.store.address).manifest != update.store.manifest:
            raise RunError(f"Another command has just changed the run in {update.folder}. Give this one again.")
        owner.report(stage="outputs", done=0, total=1)
        update.apply(owner, earlier)
