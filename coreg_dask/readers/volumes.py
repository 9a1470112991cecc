"""NIfTI-1, NIfTI-2, Analyze and MGH: volumes, and FreeSurfer's surface maps in the same container."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip
from nibabel import orientations
from nibabel.affines import apply_affine
from nibabel.openers import ImageOpener
from nibabel.volumeutils import apply_read_scaling, array_from_file

from coreg_dask.errors import InputError
from coreg_dask.readers.block import reading
from coreg_dask.readers.grids import MapFile
from coreg_dask.readers.spaces import is_mni

_SAME_PLACE_MM = 0.01
_LONGEST_AXIS = 256  # of a volume that is one voxel thick
_ICOSAHEDRA = {10 * 4**order + 2 for order in range(2, 9)}  # the vertices of fsaverage and its coarser versions
_FOLDED_TWICE = 42, 47, 83  # fsaverage's 163,842 vertices


class StackFile(MapFile):
    """Maps that lie one after another in a file, first axis fastest."""

    def __init__(self, path: Path, image: Any) -> None:
        self.path, self.image = path, image
        self.shape = tuple(int(length) for length in (*image.shape, 1, 1)[:3])
        self.size, self.count = math.prod(self.shape), int(math.prod(image.shape[3:]))
        if image.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path} holds values of type {image.get_data_dtype()}, not real numbers.")

    def _format(self) -> str:
        if isinstance(header := self.image.header, nib.Nifti1Header):
            return "nifti2" if isinstance(header, nib.Nifti2Header) else "nifti1"
        return "mgh" if isinstance(self.image, nib.MGHImage) else "analyze"

    def _arrays(self) -> Iterator[np.ndarray]:
        stored, path = self.image.dataobj, Path(self.image.file_map["image"].filename)
        opener: Any = igzip.open if path.suffix.lower() in (".gz", ".mgz") else ImageOpener
        with reading(path), opener(str(path), "rb") as file:
            for number in range(self.count):
                offset = stored.offset + number * self.size * stored.dtype.itemsize
                values = array_from_file(self.shape, stored.dtype, file, offset, mmap=False)
                if number == self.count - 1:
                    file.read()  # The checksum of a compressed file is only tested at its end.
                yield apply_read_scaling(values, stored.slope, stored.inter)


def is_surface(image: Any) -> bool:
    """FreeSurfer stores vertices as (vertices, 1, 1), and folds them for formats whose axes must be shorter."""
    shape = (*image.shape, 1, 1)[:3]
    is_line, size = shape.count(1) == 2, math.prod(shape)
    if is_line and isinstance(image, nib.MGHImage):
        return True
    is_flat = is_line or shape[1] == 1
    return shape == _FOLDED_TWICE or (is_flat and (max(shape) > _LONGEST_AXIS or size in _ICOSAHEDRA))


class OverlayFile(StackFile):
    """Values at the vertices of a surface, in a format for volumes."""

    def maps(self, like: Any) -> Iterator[np.ndarray]:
        return (values.ravel(order="F") for values in self._arrays())

    def matches(self, other: Any) -> bool:
        return isinstance(other, OverlayFile) and other.size == self.size

    def geometry(self) -> dict[str, Any]:
        geometry = {"format": self._format(), "shape": [self.size, 1, 1], "affine": self.image.affine.tolist()}
        return geometry if self.shape[0] == self.size else geometry | {"folded": list(self.shape)}

    def describe(self) -> str:
        return f"a surface of {self.size:,} vertices"


class VolumeFile(StackFile):
    """`orientation` says where the left side is in a file that does not record it."""

    kind = "image"

    def __init__(self, path: Path, image: Any, orientation: str | None = None) -> None:
        super().__init__(path, image)
        self.affine, header = image.affine, image.header
        if not np.isfinite(self.affine).all() or np.linalg.det(self.affine) == 0:
            raise InputError(f"The header of {path} gives its voxels no size or no place.")
        self._code = int(header["sform_code"]) or int(header["qform_code"]) if "nifti" in self._format() else 0
        self.records_sides = self._format() == "mgh" or self._code > 0
        self.knows_sides = self.records_sides or orientation is not None
        is_radiological = np.linalg.det(self.affine) < 0
        if orientation and not self.records_sides and is_radiological != (orientation == "radiological"):
            self.affine = np.diag([-1.0, 1, 1, 1]) @ self.affine

    def maps(self, like: Any) -> Iterator[np.ndarray]:
        turn = self._turn(like)
        return (orientations.apply_orientation(values, turn).ravel(order="F") for values in self._arrays())

    def _turn(self, like: VolumeFile) -> np.ndarray:
        """The flips and swaps of axes that come closest to the other file's order."""
        return orientations.io_orientation(np.linalg.solve(like.affine, self.affine))

    def matches(self, other: Any) -> bool:
        if not isinstance(other, VolumeFile):
            return False
        turn = self._turn(other)
        if tuple(np.array(self.shape)[np.argsort(turn[:, 0])]) != other.shape:
            return False
        corners = list(product(*((0, length) for length in other.shape)))
        turned = self.affine @ orientations.inv_ornt_aff(turn, self.shape)
        return bool(np.abs(apply_affine(turned, corners) - apply_affine(other.affine, corners)).max() < _SAME_PLACE_MM)

    def resampled(self, like: VolumeFile) -> np.ndarray:
        """The first map at the other file's points, from the nearest voxel, and 0 outside this grid."""
        from scipy.ndimage import affine_transform

        values = np.nan_to_num(next(self._arrays()).astype(np.float32))
        steps = np.linalg.solve(self.affine, like.affine)
        return affine_transform(values, steps, output_shape=like.shape, order=0, mode="grid-constant").ravel(order="F")

    def geometry(self) -> dict[str, Any]:
        grid = {"format": self._format(), "shape": list(self.shape), "affine": self.affine.tolist()}
        mni = is_mni(self.shape, self.affine, self._code)
        return grid | {"handedness_known": self.knows_sides, "mni": mni, "space_code": self._code}

    def describe(self) -> str:
        sizes = " x ".join(f"{size:g}" for size in nib.affines.voxel_sizes(self.affine).round(4))
        origin = ", ".join(f"{place:g}" for place in self.affine[:3, 3].round(3))
        axes = "".join(nib.aff2axcodes(self.affine))
        return f"{' x '.join(map(str, self.shape))} voxels of {sizes} mm, axes {axes}, starting at ({origin})"

    def ordered(self, inside: np.ndarray) -> np.ndarray:
        """Last axis fastest, as `volume[mask]` and nilearn order voxels."""
        places = np.nonzero(inside.reshape(self.shape, order="F"))
        return np.asarray(np.ravel_multi_index(places, self.shape, order="F"))

    def features(self, points: np.ndarray) -> pd.DataFrame:
        voxels = np.array(np.unravel_index(points, self.shape, order="F"), np.int32)
        places = apply_affine(self.affine, voxels.T).round(4) + 0.0
        return pd.DataFrame(dict(zip("ijkxyz", [*voxels, *places.T], strict=True)))

    def names(self, features: pd.DataFrame) -> list[str]:
        return [f"voxel_{i}_{j}_{k}" for i, j, k in zip(*(features[axis].tolist() for axis in "ijk"), strict=True)]
