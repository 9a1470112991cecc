"""Opening a run's folder for writing: anew, or to go on with the same analysis."""

from collections.abc import Iterable
from dataclasses import dataclass

from coreg_dask.analysis.settings import Settings
from coreg_dask.analysis.steps import ancestry_view
from coreg_dask.analysis.summary import versions
from coreg_dask.errors import InputError, StoreError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.runs.outputs import is_output
from coreg_dask.store.addresses import exists, filesystem
from coreg_dask.store.run import RunStore
from coreg_dask.store.study import Study


def store_of(folder: str) -> str:
    return f"{folder}/run.zarr"


@dataclass(frozen=True)
class Request:
    folder: str
    study: Study
    settings: Settings
    regions: Iterable[RegionSet]

    def check(self) -> RunStore | None:
        """Refuse a folder that holds something else. Return the run that is there already, if any."""
        if RunStore.exists(store_of(self.folder)):
            store = RunStore(store_of(self.folder), write=True)
            if differences := self._differences(store):
                raise InputError(f"{self.folder} holds another run: {'; '.join(differences)}. Choose another folder.")
            return store
        if exists(self.folder):
            fs, root = filesystem(self.folder)
            names = [path.rpartition("/")[2] for path in fs.ls(root, detail=False)]
            foreign = "run.zarr" in names and not exists(f"{store_of(self.folder)}/owners")
            if fs.isfile(root) or "zarr.json" in names:
                raise StoreError(f"{self.folder} is a file or a store, not a folder for results. Choose another name.")
            if clash := [name for name in names if is_output(name) or (foreign and name == "run.zarr")]:
                raise StoreError(
                    f"{self.folder} holds {clash[0]}, which this run would overwrite. Choose another folder."
                )
        return None

    def open(self) -> RunStore:
        """Record the request. Only the folder's owner may."""
        study, settings = self.study, self.settings
        entries = {
            "settings": settings.as_dict(),
            "study": {"address": study.address, "fingerprint": study.fingerprint, "notes": study.notes},
            "versions": versions(),
        }
        if store := self.check():
            store.update(**entries)
        else:
            tables = {"samples": study.samples[settings.columns], "left_out": study.left_out}
            metas = {view: study.meta[view] for view in (*settings.views, ancestry_view(settings, study.meta)) if view}
            store = RunStore.create(store_of(self.folder), entries | {"outputs": []}, tables, metas)
        for regions in self.regions:
            store.add_regions(regions)
        return store

    def _differences(self, store: RunStore) -> list[str]:
        if differences := self.settings.differences(Settings.from_dict(store.manifest["settings"])):
            return differences
        if (study := store.manifest["study"])["fingerprint"] != self.study.fingerprint:
            return [f"it was made from a study with other subjects or views ({study['address'] or 'in memory'})"]
        samples = store.table("samples")
        changed = (
            name for name in samples if not samples[name].astype(object).equals(self.study.samples[name].astype(object))
        )
        return [f"the values of the phenotype {name!r} have changed" for name in changed]
