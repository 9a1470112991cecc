"""A view as a study holds it: the values of those subjects who have it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import zarr

from coreg_dask.store.checked import member, read_array
from coreg_dask.store.fingerprint import checksum
from coreg_dask.store.source import StoredSource, ViewSource
from coreg_dask.store.subsets import subset


class HeldView(NamedTuple):
    """`subjects` names the source's columns, in the study's order. `families` holds their FIDs, if the files did."""

    source: ViewSource
    subjects: pd.Index
    families: np.ndarray | None = None
    group: zarr.Group | None = None
    """Where it is stored, if that holds its checksums."""

    @classmethod
    def read(cls, address: str, name: str, group: zarr.Group) -> HeldView:
        values = member(group, "values")
        width, subjects = values.shape
        source = StoredSource(address, name, subjects, width, np.dtype(values.dtype.name), values.chunks[0])
        families = read_array(group, "family") if group.attrs.get("families") else None
        return cls(
            source, pd.Index(read_array(group, "sample")), families, group if group.attrs.get("checksums") else None
        )

    def checksums(self) -> Iterable[int]:
        if self.group is None:
            return (checksum(block) for _, block in self.source.blocks())
        return read_array(self.group, "checksum").tolist()

    def part(self, subjects: np.ndarray, features: np.ndarray | None = None) -> HeldView:
        """Keep the flagged subjects, and the flagged features or else all."""
        families = None if self.families is None else self.families[subjects]
        return HeldView(subset(self.source, subjects, features), self.subjects[subjects], families)
