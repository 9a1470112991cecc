"""`run.zarr`: a run's inputs, and the records of its steps. Only the run's owner writes it."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from coreg_dask.errors import StoreError
from coreg_dask.store.addresses import exists
from coreg_dask.store.checked import member, open_group, read_frame, write_frame
from coreg_dask.store.files import accessing, names_in, remove_folder
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.records import read_record, write_record

RUN_VERSION = 2
_MANIFEST = "coreg_dask_run"


class RunStore:
    manifest: Any

    def __init__(self, address: str, *, write: bool = False) -> None:
        self.address = address
        self.root = open_group(address, "r+" if write else "r")
        if _MANIFEST not in self.root.attrs:
            raise StoreError(f"{address} is not a run, or it was stopped before it had stored anything.")
        self.manifest = self.root.attrs[_MANIFEST]
        if self.manifest["version"] not in range(1, RUN_VERSION + 1):
            raise StoreError(
                f"{address} has run format {self.manifest['version']}, and this coreg-dask reads formats up to "
                f"{RUN_VERSION}. Upgrade coreg-dask."
            )

    @staticmethod
    def exists(address: str) -> bool:
        return exists(f"{address}/zarr.json") and _MANIFEST in open_group(address).attrs

    @classmethod
    def create(
        cls, address: str, manifest: dict[str, Any], tables: Mapping[str, pd.DataFrame], metas: Mapping[str, ViewMeta]
    ) -> RunStore:
        """The manifest is written last, so a store without one holds nothing of worth."""
        manifest = {"version": RUN_VERSION, "views": list(metas), "records": {}, "outputs": {}, **manifest}
        with accessing("write", address):
            root = open_group(address, "a")
            inputs = root.create_group("inputs", overwrite=True)
            for name, table in tables.items():
                write_frame(inputs, name, table)
            for name, meta in metas.items():
                meta.write(inputs.create_group(f"views/{name}"))
            root.update_attributes({_MANIFEST: manifest})
        return cls(address, write=True)

    def table(self, name: str) -> pd.DataFrame:
        return read_frame(self.root, f"inputs/{name}")

    def metas(self) -> dict[str, ViewMeta]:
        return {name: ViewMeta.read(member(self.root, f"inputs/views/{name}")) for name in self.manifest["views"]}

    def record[T](self, name: str, record_type: type[T], **given: Any) -> T | None:
        """Read a record, or return None if the run has none of that name."""
        path = self.manifest["records"].get(name)
        with accessing("read", self.address):
            return read_record(self.root, path, record_type, **given) if path else None

    def add_record(self, name: str, record: Any, omit: Collection[str], labels: Mapping[str, Any]) -> str:
        """Write a record beside any earlier one, and return its path. It counts once `commit` has named it."""
        taken = [int(each) for each in names_in(f"{self.address}/records/{name}") if each.isdigit()]
        with accessing("write", self.address):
            write_record(self.root, path := f"records/{name}/{max(taken, default=0) + 1}", record, omit, labels)
        return path

    def commit(self, **entries: Any) -> None:
        """Change entries of the manifest, in one write."""
        self.manifest = self.manifest | entries
        with accessing("write", self.address):
            self.root.update_attributes({_MANIFEST: self.manifest})

    def remove_unused_records(self) -> None:
        for name in names_in(f"{self.address}/records") - {"zarr.json"}:
            for number in names_in(f"{self.address}/records/{name}") - {"zarr.json"}:
                if number.isdigit() and f"records/{name}/{number}" not in self.manifest["records"].values():
                    remove_folder(f"{self.address}/records/{name}/{number}")
