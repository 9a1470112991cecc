"""A request for a run: checked before anything is written, and matched against what its folder holds."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd

import coreg_dask
from coreg_dask.analysis.given_regions import given_regions
from coreg_dask.analysis.options import prepare, searched, settings_among
from coreg_dask.errors import InputError, StoreError
from coreg_dask.models.base import Model
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.resampling.rules import SelectionRule, choose_rule
from coreg_dask.runs.outputs import is_output
from coreg_dask.runs.storage import stored_settings
from coreg_dask.settings import OPTIONS, Settings
from coreg_dask.steps.permutations import check_exchangeable
from coreg_dask.steps.setup import Setup
from coreg_dask.steps.tuning import Grid
from coreg_dask.store.addresses import exists, filesystem, require_outside_stores, resolve
from coreg_dask.store.checked import same_column
from coreg_dask.store.checkpoints import digest
from coreg_dask.store.files import names_in
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.run import RunStore
from coreg_dask.store.study import Study, open_study


@dataclass(frozen=True)
class Request:
    """It holds no subjects' data, so a detached run can be sent it whole."""

    folder: str
    study: dict[str, Any]
    settings: Settings
    model: Model
    rule: SelectionRule
    regions: list[RegionSet]

    @classmethod
    def of(cls, study: Study, arguments: Mapping[str, Any]) -> tuple["Request", Setup]:
        """From the arguments of `run`. Every mistake that can be found without fitting is found here."""
        if searched(arguments["model"]) and (arguments["nested"] or arguments["permutations"]):
            raise InputError("A best_model would flatter the permutation test and the nested score. Let the run tune.")
        setup, model = prepare(study, settings_among(arguments))
        settings, grid = setup.settings, Grid.of(model, setup.settings)
        rule = choose_rule(settings.scheme, settings.threshold, settings.max_false, arguments["rule"])
        deal_folds(setup.cohort.design, grid.folds(settings.folds, setup.cohort.design))
        if settings.permutations:
            check_exchangeable(grid, setup.cohort)
        regions = given_regions(setup.metas, *(arguments[name] for name in ("regions", "region_labels", "gene_window")))
        request = cls(resolve(arguments["output"]), study_entry(study, setup), settings, model, rule, regions)
        request.check_folder(study, setup)
        return request, setup

    @property
    def store(self) -> str:
        return f"{self.folder}/run.zarr"

    def check_folder(self, study: Study, setup: Setup) -> RunStore | None:
        """Refuse a folder that holds something else. Return the run that is there already, if any."""
        if RunStore.exists(self.store):
            store = RunStore(self.store, write=True)
            if differences := self._differences(store, study, setup):
                raise InputError(f"{self.folder} holds another run: {'; '.join(differences)}. Choose another folder.")
            return store
        require_outside_stores(self.folder)
        if exists(self.folder):
            (fs, root), names = filesystem(self.folder), sorted(names_in(self.folder))
            foreign = "run.zarr" in names and not exists(f"{self.store}/owners")
            if fs.isfile(root) or "zarr.json" in names:
                raise StoreError(f"{self.folder} is a file or a store, not a folder for results. Choose another name.")
            if clash := [name for name in names if is_output(name) or (foreign and name == "run.zarr")]:
                raise StoreError(
                    f"{self.folder} holds {clash[0]}, which this run would overwrite. Choose another folder."
                )
        return None

    def open(self, study: Study, setup: Setup) -> RunStore:
        """Return the folder's store, and make it if it is new. Only the run's owner may."""
        if store := self.check_folder(study, setup):
            return store
        tables = {"samples": study.phenotypes()[self.settings.columns], "left_out": study.left_out}
        return RunStore.create(self.store, self.manifest(), tables, setup.study_metas)

    def manifest(self) -> dict[str, Any]:
        libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "dask", "zarr")}
        return {
            "settings": self.settings.as_dict(),
            "model_parameters": {name: repr(value) for name, value in vars(self.model).items() if name not in OPTIONS},
            "study": self.study,
            "versions": {"coreg-dask": coreg_dask.__version__, "python": platform.python_version(), **libraries},
        }

    def _differences(self, store: RunStore, study: Study, setup: Setup) -> list[str]:
        if differences := self.settings.differences(stored_settings(store)):
            return differences
        if (stored := store.manifest.get("model_parameters", {})) != (given := self.manifest()["model_parameters"]):
            return [f"the model's parameters are {stored} there and {given} now"]
        if (entry := store.manifest["study"])["fingerprint"] != study.fingerprint:
            return [f"it was made from a study with other subjects or views ({entry['address'] or 'in memory'})"]
        return _changes(store.table("samples"), store.metas(), study.phenotypes(), study.meta)


def study_entry(study: Study, setup: Setup) -> dict[str, Any]:
    """What a run records of its study. `edited` means that the stored study differs from the one in memory."""
    samples, stored = study.phenotypes()[setup.settings.columns], open_study(study.address) if study.address else None
    return {
        "address": study.address,
        "fingerprint": study.fingerprint,
        "phenotypes": digest([(name, samples[name].to_numpy()) for name in samples]),
        "edited": bool(stored and _changes(samples, setup.study_metas, stored.samples, stored.meta)),
        "notes": study.notes,
    }


def _changes(
    samples: pd.DataFrame,
    metas: Mapping[str, ViewMeta],
    other_samples: pd.DataFrame,
    other_metas: Mapping[str, ViewMeta],
) -> list[str]:
    """What the fingerprint does not cover: the phenotypes in use, and all that describes the features."""
    changed = [name for name in samples if not same_column(samples, other_samples, name)]
    described = {view: meta.differences(other_metas[view]) for view, meta in metas.items() if view in other_metas}
    return [f"the values of the phenotype {name!r} have changed" for name in changed] + [
        f"view {view!r} has changed in {', '.join(names)}" for view, names in described.items() if names
    ]
