"""GIFTI: values at the vertices of one surface."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.nifti1 import intent_codes

from coreg_dask.errors import InputError
from coreg_dask.readers.grids import MapFile

_NOT_MEASUREMENTS = ("pointset", "triangle", "label", "node index")
_STRUCTURE = "AnatomicalStructurePrimary"


class GiftiFile(MapFile):
    def __init__(self, path: Path, image: Any) -> None:
        self.path = path
        for array in image.darrays:
            if (intent := intent_codes.label[array.intent]) in _NOT_MEASUREMENTS:
                raise InputError(f"{path} holds an array of type {intent!r}, not a measurement at each vertex.")
        self._values = np.column_stack([array.data for array in image.darrays])
        self.size, self.count = self._values.shape
        self._structure = image.meta.get(_STRUCTURE) or image.darrays[0].meta.get(_STRUCTURE)

    def maps(self, like: Any) -> Iterator[np.ndarray]:
        return iter(self._values.T)

    def matches(self, other: Any) -> bool:
        if not isinstance(other, GiftiFile):
            return False
        return other.size == self.size and len({self._structure, other._structure} - {None}) < 2

    def geometry(self) -> dict[str, Any]:
        suffix = ".shape.gii" if self.path.name.endswith(".shape.gii") else ".func.gii"
        return {"format": "gifti", "suffix": suffix, "shape": [self.size], "structure": self._structure}

    def describe(self) -> str:
        return f"a GIFTI surface of {self.size:,} vertices" + (f" ({self._structure})" if self._structure else "")
