"""One value per feature, written back in the format and on the grid that the view came in."""

import gzip
import warnings
from typing import Any

import nibabel as nib
import numpy as np
from nibabel import cifti2, gifti
from numpy.typing import ArrayLike

from coreg_dask.errors import InputError
from coreg_dask.readers.spaces import MNI_CODE
from coreg_dask.store.meta import ViewMeta

UNKNOWN_HANDEDNESS = "left and right are unknown"
_ALIGNED = 2


def map_file(meta: ViewMeta, values: ArrayLike) -> tuple[str, bytes] | None:
    """Return a map's suffix and content, or None for a view with no geometry. Points off the view are 0."""
    match meta.geometry.get("format"):
        case None:
            return None
        case "gifti":
            return meta.geometry["suffix"], _gifti(meta, values).to_bytes()
        case "cifti":
            return meta.geometry["suffix"], _cifti(meta, values).to_bytes()
        case "mgh":
            return ".mgz", _compressed(nib.MGHImage(_on_grid(meta, values), np.array(meta.geometry["affine"])))
        case _ if meta.kind == "surface":
            return ".nii.gz", _compressed(_overlay(meta, values))
        case _:
            return ".nii.gz", _compressed(volume(meta, values))


def volume(meta: ViewMeta, values: ArrayLike) -> nib.Nifti1Image:
    """Return the values as a float32 image on the view's grid."""
    geometry = meta.geometry
    if meta.kind != "image" or not geometry:
        raise InputError("Only a view that was ingested from volumes has a grid of voxels.")
    image_class = nib.Nifti2Image if geometry["format"] == "nifti2" else nib.Nifti1Image
    image = image_class(_on_grid(meta, values), np.array(geometry["affine"]))
    image.set_sform(image.affine, code=_space_code(geometry))
    image.header.set_xyzt_units("mm")
    if not geometry["handedness_known"]:
        origin = "Analyze input" if geometry["format"] == "analyze" else "Input without orientation"
        image.header["descrip"] = f"{origin}: {UNKNOWN_HANDEDNESS}"
    return image


def _space_code(geometry: dict[str, Any]) -> int:
    if geometry["mni"] and geometry["handedness_known"]:
        return MNI_CODE
    return _ALIGNED if geometry.get("space_code") in (None, 0, MNI_CODE) else geometry["space_code"]


def _overlay(meta: ViewMeta, values: ArrayLike) -> nib.Nifti1Image:
    image_class = nib.Nifti2Image if meta.geometry["format"] == "nifti2" else nib.Nifti1Image
    with warnings.catch_warnings(action="ignore"):  # nibabel warns of FreeSurfer's way to store a long axis.
        return image_class(_on_grid(meta, values), np.array(meta.geometry["affine"]))


def _on_grid(meta: ViewMeta, values: ArrayLike) -> np.ndarray:
    values = np.asarray(values)
    if values.shape != (meta.width,):
        raise InputError(f"A map needs one value for each of {meta.width} features, and got shape {values.shape}.")
    grid = np.zeros(meta.geometry["shape"], np.float32)
    if meta.kind == "image":
        grid[tuple(meta.features[axis].to_numpy() for axis in "ijk")] = values
    else:
        grid.flat[meta.features["point"].to_numpy()] = values
    return grid.reshape(meta.geometry.get("folded", grid.shape), order="F")


def _compressed(image: nib.Nifti1Image | nib.MGHImage) -> bytes:
    return gzip.compress(image.to_bytes(), compresslevel=6, mtime=0)


def _gifti(meta: ViewMeta, values: ArrayLike) -> gifti.GiftiImage:
    structure = meta.geometry["structure"]
    return gifti.GiftiImage(
        meta=gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {}),
        darrays=[gifti.GiftiDataArray(_on_grid(meta, values))],
    )


def _cifti(meta: ViewMeta, values: ArrayLike) -> cifti2.Cifti2Image:
    header = cifti2.Cifti2Extension.from_bytes(meta.geometry["header"].encode()).get_object()
    image = cifti2.Cifti2Image(_on_grid(meta, values)[np.newaxis], header)
    parcels = meta.geometry["suffix"] == ".pscalar.nii"
    image.nifti_header.set_intent("ConnParcelScalr" if parcels else "ConnDenseScalar")
    return image
