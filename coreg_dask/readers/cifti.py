"""CIFTI-2: values at grayordinates or in parcels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel import cifti2

from coreg_dask.errors import InputError
from coreg_dask.readers.block import reading
from coreg_dask.readers.grids import MapFile


class CiftiFile(MapFile):
    def __init__(self, path: Path, image: Any) -> None:
        self.path, self._image = path, image
        maps, self._axis, *more = (image.header.get_axis(number) for number in range(image.ndim))
        self._parcels = isinstance(self._axis, cifti2.ParcelsAxis)
        spatial = self._parcels or isinstance(self._axis, cifti2.BrainModelAxis)
        if more or not spatial or not isinstance(maps, cifti2.ScalarAxis | cifti2.SeriesAxis):
            raise InputError(f"{path} holds labels or connectivity. CIFTI maps are read from scalar and series files.")
        self.count, self.size = image.shape

    def maps(self, like: Any) -> Iterator[np.ndarray]:
        # The maps are interleaved in the file, so it is mapped into memory once instead of being read for each.
        with reading(self.path):
            yield from np.asanyarray(self._image.dataobj)

    def matches(self, other: Any) -> bool:
        return isinstance(other, CiftiFile) and other._parcels == self._parcels and other._axis == self._axis

    def geometry(self) -> dict[str, Any]:
        header = cifti2.Cifti2Header.from_axes((cifti2.ScalarAxis(["map"]), self._axis)).to_xml().decode()
        suffix = ".pscalar.nii" if self._parcels else ".dscalar.nii"
        return {"format": "cifti", "suffix": suffix, "shape": [self.size], "header": header}

    def describe(self) -> str:
        return f"a CIFTI layout of {self.size:,} {'parcels' if self._parcels else 'grayordinates'}"

    def features(self, points: np.ndarray) -> pd.DataFrame:
        if self._parcels:
            return super().features(points)
        structures = np.char.replace(self._axis.name[points], "CIFTI_STRUCTURE_", "")
        return pd.DataFrame({"point": points, "structure": structures, "vertex": self._axis.vertex[points]})

    def names(self, features: pd.DataFrame) -> list[str]:
        points = features["point"].to_numpy()
        if self._parcels:
            unique = len(set(self._axis.name)) == self.size
            return [str(self._axis.name[point]) + ("" if unique else f"_{point}") for point in points]
        columns = features["structure"], features["vertex"], self._axis.voxel[points]
        return [
            f"{structure}_{vertex}" if vertex >= 0 else f"{structure}_{i}_{j}_{k}"
            for structure, vertex, (i, j, k) in zip(*columns, strict=True)
        ]
