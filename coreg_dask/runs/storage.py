"""Saving a `Result` in `run.zarr`, and loading it. Loading only reads: it fits nothing, and applies no rule."""

from operator import attrgetter
from typing import Any, cast

from coreg_dask.analysis.findings import with_selection
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import StoreError
from coreg_dask.models.base import ModelDescription
from coreg_dask.runs import format_1
from coreg_dask.runs.result import Overview, Result
from coreg_dask.settings import Settings
from coreg_dask.steps.ancestry import Ancestry
from coreg_dask.steps.classes import Classification
from coreg_dask.steps.correlations import Correlations
from coreg_dask.steps.links import Links
from coreg_dask.steps.loci import Association
from coreg_dask.steps.nested import Nested
from coreg_dask.steps.path import StabilityPath
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.population import Relatedness
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.setup import Setup
from coreg_dask.steps.stability import Stability
from coreg_dask.steps.tuning import Tuning
from coreg_dask.steps.verdict import Verdict
from coreg_dask.store.run import RUN_VERSION, RunStore

_SETUP = {"setup": "setup"}
# For each record: its type, and its fields that are not stored with it, since they refer to another record.
_RECORDS: dict[str, tuple[type, dict[str, str]]] = {
    "ancestry": (Ancestry, {}),
    "tuning": (Tuning, _SETUP),
    "stability": (Stability, _SETUP),
    "lasso": (Stability, _SETUP),
    "stable": (Selection, {"stability": "stability"}),
    "feature_correlations": (Correlations, {"stability": "stability"}),
    "lasso_correlations": (Correlations, {"stability": "lasso"}),
    "association": (Association, _SETUP),
    "links": (Links, {}),
    "path": (StabilityPath, _SETUP),
    "nested": (Nested, _SETUP),
    "permutation_test": (PermutationTest, _SETUP),
    "verdict": (Verdict, {}),
}
_ATTACHED = {"association": ("selections", "region_sets")}  # by `with_selection`


def stored_settings(store: RunStore) -> Settings:
    return format_1.settings(store) if store.manifest["version"] == 1 else Settings(**store.manifest["settings"])


def stored_outputs(store: RunStore) -> dict[str, list[str]]:
    """The files that the run has written beside its store, each with the digests that it may have."""
    return format_1.outputs(store) if store.manifest["version"] == 1 else store.manifest["outputs"]


def load(store: RunStore) -> Result | Overview | None:
    """Return what the run last finished, or None if it never has."""
    if "outcomes" not in store.manifest:
        return load_one(store)
    if not (folders := store.manifest["outcomes"]):
        return None
    root = store.address.removesuffix("/run.zarr")
    results = {name: load_one(RunStore(f"{root}/{folder}/run.zarr")) for name, folder in folders.items()}
    if None in results.values():
        return None
    return Overview(results=cast(Any, results), folders=folders, classes=store.record("classes", Classification))


def load_one(store: RunStore) -> Result | None:
    if store.manifest["version"] == 1:
        return format_1.load(store)
    model, cohort = store.record("model", ModelDescription), store.record("cohort", Cohort)
    relatedness = store.record("relatedness", Relatedness)
    if model is None or cohort is None or relatedness is None:
        return None
    found: dict[str, Any] = {"setup": Setup(stored_settings(store), model, cohort, relatedness, store.metas())}
    for name, (record_type, links) in _RECORDS.items():
        given = {field: found[other] for field, other in links.items()} | dict.fromkeys(_ATTACHED.get(name, ()))
        found[name] = store.record(name, record_type, **given)
    found["association"] = found["association"] and with_selection(found["association"], found["stable"])
    manifest = store.manifest
    return Result(study=manifest["study"], versions=manifest["versions"], left_out=store.table("left_out"), **found)


def load_finished(store: RunStore) -> Result | Overview:
    if (result := load(store)) is None:
        raise StoreError(f"The run in {store.address} is not finished. The command that started it resumes it.")
    return result


def write_records(store: RunStore, result: Result | Overview, earlier: Result | None) -> dict[str, Any]:
    """Write the records that the store lacks, and return the entries of the manifest that would put them in force."""
    if isinstance(result, Overview):
        classes = {"classes": store.add_record("classes", result.classes, (), {})} if result.classes else {}
        return {"outcomes": result.folders, "records": classes}
    stored, paths = store.manifest.get("records", {}), {}
    labels = {"view": list(result.metas)}
    for name in ("model", "cohort", "relatedness", *_RECORDS):
        get = attrgetter(name if name in _RECORDS else f"setup.{name}")
        omit = [*_RECORDS[name][1], *_ATTACHED.get(name, ())] if name in _RECORDS else []
        if name in stored and earlier and get(result) is get(earlier):
            paths[name] = stored[name]
        elif get(result) is not None:
            paths[name] = store.add_record(name, get(result), omit, labels)
    settings = result.settings.as_dict()
    return {
        "version": RUN_VERSION,
        "records": paths,
        "settings": settings,
        "study": result.study,
        "versions": result.versions,
    }
