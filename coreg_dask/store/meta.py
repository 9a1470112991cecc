"""What is known of a view apart from its values."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import zarr

from coreg_dask.errors import InputError, StoreError
from coreg_dask.store.checked import read_frame, same_column, write_frame

KINDS = ("image", "surface", "genotypes", "table")
UNCUT = ".uncut"
"""After a view's name, it stands for that view before a selection cut its features. No user's view has a dot."""
_ALWAYS_STORED = "kind", "width", "geometry", "dropped"
_VIEW_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


def check_view_names(names: Iterable[str]) -> None:
    """View names become file names, on file systems that may ignore letter case."""
    seen = set()
    for name in names:
        if not isinstance(name, str) or not _VIEW_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a view. Use up to 64 letters, digits, '_' and '-', with neither sign first."
            )
        if name.lower() in seen:
            raise InputError(f"Two views are named {name!r}, letter case aside. Give each its own name.")
        seen.add(name.lower())
    if not seen:
        raise InputError("A study needs at least one view: images, genotypes or a table.")


class ViewMeta:
    """A view's kind and width, its features, its grid, and the count of features dropped for each reason.

    The geometry of a volume has `format` ("nifti1", "nifti2", "analyze" or "mgh"), `shape`, `affine`,
    `handedness_known`, `mni`, `space_code` and `mask`. Genotypes and tables have an empty geometry. `filters` says in
    short phrases what a feature had to be, such as "minor allele frequency of at least 0.01".
    """

    def __init__(
        self,
        kind: str,
        width: int,
        features: pd.DataFrame | Callable[[], pd.DataFrame],
        geometry: dict[str, Any] | None = None,
        dropped: dict[str, int] | None = None,
        filters: Iterable[str] = (),
    ) -> None:
        self.kind = kind
        self.width = width
        self.geometry = geometry or {}
        self.dropped = dropped or {}
        self.filters = list(filters)
        self._features = features

    @cached_property
    def features(self) -> pd.DataFrame:
        """One row per feature, in the view's order, indexed by its unique name."""
        return self._features if isinstance(self._features, pd.DataFrame) else self._features()

    def part(self, kept: np.ndarray, filters: Iterable[str]) -> ViewMeta:
        """Describe the flagged features alone."""
        features = self.features[kept]
        return ViewMeta(self.kind, len(features), features, self.geometry, self.dropped, [*self.filters, *filters])

    def differences(self, other: ViewMeta) -> list[str]:
        """Name what the two describe differently, such as "allele", "position" or "geometry"."""
        ours, theirs = (each.features.reset_index(names="name", allow_duplicates=True) for each in (self, other))
        changed = [str(name) for name in dict.fromkeys([*ours, *theirs]) if not same_column(ours, theirs, name)]
        return changed + ["geometry"] * (json.dumps(self.geometry) != json.dumps(other.geometry))

    def write(self, group: zarr.Group) -> None:
        write_frame(group, "features", self.features)
        group.update_attributes({key: getattr(self, key) for key in (*_ALWAYS_STORED, "filters")})

    @classmethod
    def read(cls, group: zarr.Group) -> Self:
        stored: dict[str, Any] = group.attrs.asdict()
        if not set(_ALWAYS_STORED) <= stored.keys():
            raise StoreError(f"The description of a view in {group.store}/{group.path} is incomplete.")
        features = partial(read_frame, group, "features")
        return cls(
            stored["kind"], stored["width"], features, stored["geometry"], stored["dropped"], stored.get("filters", ())
        )

    def __repr__(self) -> str:
        return f"ViewMeta(kind={self.kind!r}, width={self.width})"
