"""A request for a run: checked before anything is written, and matched against what its folder holds."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import pandas as pd

import coreg_dask
from coreg_dask.analysis.given_regions import given_regions
from coreg_dask.analysis.options import Choices, prepare, searched, settings_among
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError, StoreError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.draws import deal_folds
from coreg_dask.resampling.rules import SelectionRule, choose_rule
from coreg_dask.runs.outputs import is_output
from coreg_dask.runs.storage import stored_settings
from coreg_dask.settings import OPTIONS, Settings
from coreg_dask.steps.permutations import check_exchangeable
from coreg_dask.steps.tuning import Grid
from coreg_dask.store.addresses import exists, filesystem, require_outside_stores, resolve
from coreg_dask.store.checked import same_column
from coreg_dask.store.checkpoints import digest
from coreg_dask.store.files import names_in
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.permissions import restrict_like
from coreg_dask.store.run import RunStore
from coreg_dask.store.study import Study, open_study


@dataclass(frozen=True)
class Request:
    """It holds no view and no phenotype, so a detached run can be sent it whole."""

    folder: str
    study: dict[str, Any]
    choices: Choices
    rule: SelectionRule
    regions: list[RegionSet]

    @classmethod
    def of(cls, study: Study, arguments: Mapping[str, Any]) -> tuple[Request, Cohort]:
        """From the arguments of `run`. Every mistake that can be found without fitting is found here."""
        if searched(arguments["model"]) and (arguments["nested"] or arguments["permutations"]):
            raise InputError("A best_model would flatter the permutation test and the nested score. Let the run tune.")
        choices, cohort = prepare(study, settings_among(arguments))
        settings, grid = choices.settings, Grid.of(choices.model, choices.settings)
        rule = choose_rule(settings.scheme, settings.threshold, settings.max_false, arguments["rule"])
        deal_folds(cohort.design, grid.folds(settings.folds, cohort.design))
        if settings.permutations:
            check_exchangeable(grid, cohort)
        regions = given_regions(
            {view: study.meta[view] for view in settings.views},
            *(arguments[name] for name in ("regions", "region_labels", "gene_window")),
        )
        request = cls(resolve(arguments["output"]), study_entry(study, choices), choices, rule, regions)
        request.check_folder(study)
        return request, cohort

    @property
    def settings(self) -> Settings:
        return self.choices.settings

    @property
    def store(self) -> str:
        return f"{self.folder}/run.zarr"

    def check_folder(self, study: Study) -> RunStore | None:
        """Refuse a folder that holds something else. Return the run that is there already, if any."""
        if not RunStore.exists(self.store):
            require_free(self.folder)
            return None
        store = RunStore(self.store, write=True)
        if differences := self._differences(store, study):
            raise InputError(f"{self.folder} holds another run: {'; '.join(differences)}. Choose another folder.")
        return store

    def of_saved(self, study: Study) -> Request:
        return replace(self, study=study_entry(study, self.choices))

    def open(self, study: Study) -> RunStore:
        """Return the folder's store, and make it if it is new. Only the run's owner may."""
        store = self.check_folder(study)
        restrict_like(self.store, study.address)
        if store:
            return store
        tables = {"samples": study.phenotypes()[self.settings.columns], "left_out": study.left_out}
        return RunStore.create(self.store, self.manifest(), tables, self.choices.metas(study))

    def manifest(self) -> dict[str, Any]:
        libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "dask", "zarr")}
        return {
            "settings": self.settings.as_dict(),
            "model_parameters": {
                name: repr(value) for name, value in vars(self.choices.model).items() if name not in OPTIONS
            },
            "study": self.study,
            "versions": {"coreg-dask": coreg_dask.__version__, "python": platform.python_version(), **libraries},
        }

    def _differences(self, store: RunStore, study: Study) -> list[str]:
        if "outcomes" in store.manifest:
            return ["it has several outcomes"]
        if differences := self.settings.differences(stored_settings(store)):
            return differences
        if (stored := store.manifest.get("model_parameters", {})) != (given := self.manifest()["model_parameters"]):
            return [f"the model's parameters are {stored} there and {given} now"]
        if (entry := store.manifest["study"])["fingerprint"] != study.fingerprint:
            return [f"it was made from a study with other subjects or views ({entry['address'] or 'in memory'})"]
        if entry.get("kinship") != self.study["kinship"]:
            return ["the kinship file has changed"]
        return _changes(store.table("samples"), store.metas(), study.phenotypes(), study.meta)


def require_free(folder: str) -> None:
    """Refuse a folder in which a new run would overwrite something."""
    require_outside_stores(folder)
    if exists(folder):
        (fs, root), names = filesystem(folder), sorted(names_in(folder))
        foreign = "run.zarr" in names and not exists(f"{folder}/run.zarr/owners")
        if fs.isfile(root) or "zarr.json" in names:
            raise StoreError(f"{folder} is a file or a store, not a folder for results. Choose another name.")
        if clash := [name for name in names if is_output(name) or (foreign and name == "run.zarr")]:
            raise StoreError(f"{folder} holds {clash[0]}, which this run would overwrite. Choose another folder.")


def study_of(arguments: Mapping[str, Any]) -> Study:
    """The study of a call to `run`. One that has gained views since the run began is taken as it was then."""
    study, store = arguments["study"], f"{resolve(arguments['output'])}/run.zarr"
    study = study if isinstance(study, Study) else open_study(study)
    if not RunStore.exists(store):
        return study
    views = [views] if isinstance(views := arguments["views"] or (), str) else views
    return study.as_it_was(RunStore(store).manifest["study"]["fingerprint"], map(str, views))


def study_entry(study: Study, choices: Choices) -> dict[str, Any]:
    """What a run records of its study. `edited` means that the stored study differs from the one in memory."""
    samples = study.phenotypes()[choices.settings.columns]
    stored = open_study(study.address).select(**study.selection) if study.address else None
    return {
        "address": study.address,
        "fingerprint": study.fingerprint,
        "phenotypes": digest([(name, samples[name].to_numpy()) for name in samples]),
        "edited": bool(stored and _changes(samples, choices.metas(study), stored.samples, stored.meta)),
        "selection": study.selection,
        "kinship": choices.pairs and digest(choices.pairs),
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
