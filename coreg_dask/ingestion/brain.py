"""A brain mask for maps that come without one, and that have values outside the brain."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

_LARGEST_BRAIN_MM3 = 2.3e6  # The MNI152 brain has 1.9 litres, and the masks of SPM and FSL somewhat more.
_FULL_GRID = 0.8  # A brain fills about half of its bounding box.
_SUBJECTS_SEEN = 30
_CONTRAST = 3.0  # how many times larger the values must be in the head than around it
_BRAIN_SHARE = 0.1, 0.8  # of the voxels with values


def brain_mask(
    geometry: dict[str, Any], voxels: pd.DataFrame, usable: np.ndarray, slabs: Callable[[], Iterable[np.ndarray]]
) -> tuple[np.ndarray, str] | None:
    """Flag the voxels of the whole grid that are brain, and name the mask; or return None if the maps allow none.

    `usable` flags the voxels that vary. Where they fill no more than a brain, the maps are masked already.
    """
    volume = usable.sum() * abs(np.linalg.det(np.array(geometry["affine"])[:3, :3]))
    if usable.mean() < _FULL_GRID and volume < _LARGEST_BRAIN_MM3:
        return None
    if geometry["mni"]:
        inside = _template(voxels[list("xyz")].to_numpy())
        # Maps of a structure beside the brain, such as the spinal cord, are in MNI space too.
        return (inside, "the MNI152 brain mask") if inside[usable].mean() >= _BRAIN_SHARE[0] else None
    found = _from_values(geometry["shape"], usable, slabs)
    return None if found is None else (found, "a brain mask derived from the size of the maps' values")


def _template(places: np.ndarray) -> np.ndarray:
    from nilearn.datasets import load_mni152_brain_mask
    from scipy.ndimage import map_coordinates

    image = load_mni152_brain_mask(resolution=1)
    indices = apply_affine(np.linalg.inv(image.affine), places).T
    return map_coordinates(np.asarray(image.dataobj), indices, order=0) > 0


def _from_values(shape: list[int], usable: np.ndarray, slabs: Callable[[], Iterable[np.ndarray]]) -> np.ndarray | None:
    """The largest body of large values, with its holes filled, if it lies clear of the grid's faces."""
    if min(shape) < 8:
        return None
    # The median over some of the subjects is quick, and one map with an artefact does not move it.
    some = (np.nan_to_num(np.abs(slab[:, :: -(-slab.shape[1] // _SUBJECTS_SEEN)])) for slab in slabs())
    sizes = np.concatenate([np.median(values, axis=1) for values in some])
    if not (floor := np.quantile(sizes[usable], 0.9) / 20):
        return None
    sizes = np.log(np.maximum(sizes, floor), dtype=np.float64)
    threshold, gap = _two_classes(sizes[usable])
    large = (usable & (sizes > threshold)).reshape(shape)
    faces = np.ones(shape, bool)
    faces[1:-1, 1:-1, 1:-1] = False
    if gap < np.log(_CONTRAST) or large[faces].mean() > 0.25:
        return None
    from scipy import ndimage

    bodies, _ = ndimage.label(large)
    # The rim is kept too, since values fall off gradually at the edge of the brain.
    body = ndimage.binary_dilation(bodies == np.bincount(bodies[large]).argmax())
    inside = ndimage.binary_fill_holes(body).ravel()
    return inside if _BRAIN_SHARE[0] <= inside[usable].mean() <= _BRAIN_SHARE[1] else None


def _two_classes(values: np.ndarray) -> tuple[float, float]:
    """Otsu's threshold, and the distance between the means on its two sides."""
    ordered = np.sort(values)
    below = np.arange(1, len(ordered))
    sums = np.cumsum(ordered)
    gaps = (sums[-1] - sums[:-1]) / below[::-1] - sums[:-1] / below
    best = np.argmax(below * below[::-1] * gaps**2)
    return ordered[best], gaps[best]
