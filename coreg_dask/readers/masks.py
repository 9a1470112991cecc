"""An image's values at the features of a stored view."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from coreg_dask.errors import InputError
from coreg_dask.readers.images import open_maps
from coreg_dask.readers.volumes import VolumeFile


def at_voxels(volume: np.ndarray, affine: np.ndarray, features: pd.DataFrame, geometry: dict[str, Any]) -> np.ndarray:
    """The value of a volume's nearest voxel for each of a view's, and 0 outside the volume."""
    steps = np.linalg.solve(affine, np.array(geometry["affine"]))
    # Rounded first, so that a voxel halfway between two of the volume's goes the same way on every machine.
    nearest = np.floor(apply_affine(steps, features[list("ijk")].to_numpy()).round(4) + 0.5).astype(int)
    inside = ((nearest >= 0) & (nearest < volume.shape)).all(axis=1)
    values = np.zeros(len(features), volume.dtype)
    values[inside] = volume[tuple(nearest[inside].T)]
    return values


def masked_features(path: Path, kind: str, features: pd.DataFrame, geometry: dict[str, Any]) -> np.ndarray:
    """Flag the features where a mask is neither 0 nor NaN. A volume may be on any grid of the view's space."""
    mask = open_maps(path, geometry.get("orientation"))
    if mask.count != 1 or mask.kind != kind or (kind == "surface" and mask.size != geometry["shape"][0]):
        raise InputError(f"The mask {path} holds {mask.count} maps of {mask.describe()}, which does not fit the view.")
    values = np.nan_to_num(next(mask.maps(mask)))
    if not isinstance(mask, VolumeFile):
        if len({mask.geometry().get("structure"), geometry.get("structure")} - {None}) > 1:
            raise InputError(f"The mask {path} is {mask.describe()}, and the view is {geometry['structure']}.")
        return values[features["point"].to_numpy()] != 0
    return at_voxels(values.reshape(mask.shape, order="F"), mask.affine, features, geometry) != 0
