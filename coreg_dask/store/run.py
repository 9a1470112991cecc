"""`run.zarr`: a run's inputs, and each finished batch. Only the run's owner writes it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
import zarr

from coreg_dask.errors import StoreError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.store.addresses import exists, filesystem
from coreg_dask.store.checked import member, open_group, read_array, read_frame, write_array, write_frame
from coreg_dask.store.files import accessing
from coreg_dask.store.meta import ViewMeta

RUN_VERSION = 1
_MANIFEST = "coreg_dask_run"


class RunStore:
    manifest: Any

    def __init__(self, address: str, *, write: bool = False) -> None:
        self.address = address
        self.root = open_group(address, "r+" if write else "r")
        if _MANIFEST not in self.root.attrs:
            raise StoreError(f"{address} is not a run, or it was stopped before it had stored anything.")
        self.manifest = self.root.attrs[_MANIFEST]
        if self.manifest["version"] != RUN_VERSION:
            raise StoreError(
                f"{address} has run format {self.manifest['version']}, and this coreg-dask reads format "
                f"{RUN_VERSION}. Upgrade coreg-dask."
            )

    @staticmethod
    def exists(address: str) -> bool:
        return exists(f"{address}/zarr.json") and _MANIFEST in open_group(address).attrs

    @classmethod
    def create(
        cls, address: str, manifest: dict[str, Any], tables: Mapping[str, pd.DataFrame], metas: Mapping[str, ViewMeta]
    ) -> "RunStore":
        """The manifest is written last, so a store without one holds nothing of worth."""
        manifest = {"version": RUN_VERSION, "views": list(metas), "regions": {}, **manifest}
        with accessing("write", address):
            root = open_group(address, "a")
            inputs = root.create_group("inputs", overwrite=True)
            for name, table in tables.items():
                write_frame(inputs, name, table)
            for name, meta in metas.items():
                meta.write(inputs.create_group(f"views/{name}"))
            root.update_attributes({_MANIFEST: manifest})
        return cls(address, write=True)

    def update(self, **entries: Any) -> None:
        self.manifest = self.manifest | entries
        with accessing("write", self.address):
            self.root.update_attributes({_MANIFEST: self.manifest})

    def table(self, name: str) -> pd.DataFrame:
        return read_frame(self.root, f"inputs/{name}")

    def metas(self) -> dict[str, ViewMeta]:
        return {name: ViewMeta.read(member(self.root, f"inputs/views/{name}")) for name in self.manifest["views"]}

    def add_regions(self, regions: RegionSet) -> None:
        """A view has one set of each kind. A new one is written beside the old, and then named in its place."""
        slot = f"{regions.view}/{regions.kind}"
        number = 1 + self.manifest["regions"].get(slot, 0)
        with accessing("write", self.address):
            group = self.root.create_group(
                f"regions/{slot}/{number}", overwrite=True, attributes={"origin": regions.origin}
            )
            write_frame(group, "table", regions.table)
            write_array(group, "members", np.array(regions.members.nonzero()))
        self.update(regions=self.manifest["regions"] | {slot: number})

    def regions(self, metas: Mapping[str, ViewMeta]) -> list[RegionSet]:
        found = []
        for slot, number in sorted(self.manifest["regions"].items()):
            group, (view, kind) = member(self.root, f"regions/{slot}/{number}"), slot.split("/")
            pairs = read_array(group, "members")
            table, origin = read_frame(group, "table"), group.attrs["origin"]
            found.append(RegionSet.of(view, kind, table, pairs[0], pairs[1], metas[view].width, origin))
        return found

    def commit(self, stage: str, items: range, arrays: Mapping[str, np.ndarray]) -> None:
        """Store a batch as one array of all its values, and then its layout, which marks it as finished."""
        layout = [[name, values.dtype.name, list(values.shape)] for name, values in arrays.items()]
        joined = np.concatenate([values.ravel() for values in arrays.values()], dtype=float)
        with accessing("write", self.address):
            group = self.root.require_group(f"batches/{stage}")
            with suppress(KeyError):
                del group[_name(items)]
            write_array(group, _name(items), joined)
            group[_name(items)].update_attributes({"layout": layout})

    def finished(self, stage: str) -> dict[range, zarr.Array]:
        arrays = {}
        with accessing("read", self.address):
            fs, root = filesystem(f"{self.address}/batches/{stage}")
            for *_, above, name, file in (path.split("/") for path in fs.find(root, maxdepth=2)):
                if (above, file) == (stage, "zarr.json") and (bounds := re.fullmatch(r"(\d+)-(\d+)", name)):
                    with _reading_batch(f"{self.address}/batches/{stage}/{name}"):
                        arrays[range(*map(int, bounds.groups()))] = member(self.root, f"batches/{stage}/{name}")
        return {items: array for items, array in arrays.items() if "layout" in array.attrs}


@contextmanager
def _reading_batch(address: str) -> Iterator[None]:
    with accessing("read", address):
        try:
            yield
        except StoreError as error:
            raise StoreError(f"{error} If you remove {address}, the run's command repeats that batch.") from error


def read_batch(array: Any) -> dict[str, np.ndarray]:
    layout = array.attrs["layout"]
    with _reading_batch(f"{array.store}/{array.path}"):
        values = array[...] if array.size else np.empty(0)
    pieces = np.split(values, np.cumsum([int(np.prod(shape)) for _, _, shape in layout])[:-1])
    return {
        name: piece.astype(dtype).reshape(shape) for (name, dtype, shape), piece in zip(layout, pieces, strict=True)
    }


def _name(items: range) -> str:
    return f"{items.start}-{items.stop}"
