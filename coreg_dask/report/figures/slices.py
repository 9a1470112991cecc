"""Drawing a volume in space, on the MNI template or on the study's own mask."""

from functools import cache

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy.ndimage import affine_transform

from coreg_dask.errors import InputError
from coreg_dask.report.figures.canvas import INK
from coreg_dask.store.maps import volume
from coreg_dask.store.meta import ViewMeta

PLANES = {"x": (1, 2), "y": (0, 2), "z": (0, 1)}
_MNI_BOX = np.array([[-78.0, -112, -72], [78, 78, 86]])


class Space:
    """Where a view's voxels lie."""

    def __init__(self, view: str, meta: ViewMeta, instead: str) -> None:
        """`instead` names the figure to suggest for a view that is no volume."""
        if meta.kind != "image" or not meta.geometry:
            raise InputError(f"View {view!r} was not ingested from volumes. Use {instead}.")
        self.mask, self.mni = volume(meta, np.ones(meta.width)), meta.geometry["mni"]
        self.handed = meta.geometry["handedness_known"]
        self.places = apply_affine(self.mask.affine, meta.features[list("ijk")].to_numpy())
        self.voxel = voxel_sizes(self.mask.affine).max()
        self.box = np.array([self.places.min(axis=0) - 2 * self.voxel, self.places.max(axis=0) + 2 * self.voxel])
        if self.mni:
            self.box = np.array([np.minimum(self.box[0], _MNI_BOX[0]), np.maximum(self.box[1], _MNI_BOX[1])])

    def axial(self, image: nib.Nifti1Image, height: float, size: int = 300, order: int = 0) -> np.ndarray:
        """A slice of an image, as a picture."""
        return resample(image, np.c_[self.box[:, :2], height + np.array([-0.5, 0.5])], (size, size, 1), order)[..., 0].T

    def draw_slice(self, axes: Axes, height: float, colours: np.ndarray) -> None:
        """Draw the background of an axial slice, and a picture over it."""
        behind = self.axial(_template() if self.mni else self.mask, height, 200, int(self.mni))
        show(axes, np.where(behind > 0.05, 0.25 + 0.7 * behind if self.mni else 0.85, 1), self.box, PLANES["z"])
        show(axes, colours, self.box, PLANES["z"])
        frame(axes, self.box, PLANES["z"], self.handed)


@cache
def _template() -> nib.Nifti1Image:
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=1)


def resample(image: nib.Nifti1Image, box: np.ndarray, shape: tuple[int, int, int], order: int = 0) -> np.ndarray:
    """The image at the centres of a box's cells, along the axes of space, however the image itself is turned."""
    step = (box[1] - box[0]) / shape
    to_voxels = np.linalg.solve(image.affine, from_matvec(np.diag(step), box[0] + step / 2))
    return affine_transform(np.asarray(image.dataobj), to_voxels, output_shape=shape, order=order, mode="grid-constant")


def show(axes: Axes, values: np.ndarray, box: np.ndarray, plane: tuple[int, int]) -> None:
    (left, bottom), (right, top) = box[:, plane]
    extent = left, right, bottom, top
    axes.imshow(values, "gray", vmin=0, vmax=1, origin="lower", extent=extent, interpolation="none")


def frame(axes: Axes, box: np.ndarray, plane: tuple[int, int], handed: bool) -> None:
    axes.set(xlim=box[:, plane[0]], ylim=box[:, plane[1]], aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()
    if handed and plane[0] == 0:
        for place, side in ((0.03, "L"), (0.97, "R")):
            axes.text(place, 0.92, side, transform=axes.transAxes, ha="center", color=INK)
