"""Voxel frequencies on a glass brain and on slices."""

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy.ndimage import affine_transform

from coreg_dask.analysis.findings import Findings
from coreg_dask.errors import InputError
from coreg_dask.report.conclusions import coordinates
from coreg_dask.report.figures.canvas import ACCENT, HEAT, INK, canvas, literal, styled
from coreg_dask.report.places import given_region_names, selection_of
from coreg_dask.steps.stability import Stability
from coreg_dask.store.maps import volume

_SLICES = 4
_PLANES = {"x": (1, 2), "y": (0, 2), "z": (0, 1)}
_MNI_BOX = np.array([[-78.0, -112, -72], [78, 78, 86]])
_MOST_AS_VECTORS = 400


@styled()
def plot_brain(source: Stability | Findings, view: str, *, threshold: float | None = None) -> Figure:
    """Voxel frequencies seen from three sides, and on axial slices through the highest peaks.

    The background is the MNI template if the images' headers say that they are in its space, and else the study's mask.

    Parameters
    ----------
    source : Stability or Result
        The refits. A run's result brings its own thresholds and regions.
    view : str
        The view's name.
    threshold : float, optional
        The frequency from which a feature is marked as stable. By default the run's own, or else 0.9.

    Returns
    -------
    Figure
    """
    selection = selection_of(source, threshold)
    meta = selection.setup.metas[view := selection.setup.view(view)]
    if meta.kind != "image" or not meta.geometry:
        raise InputError(f"View {view!r} was not ingested from volumes. Use plot_features.")
    shares, stable = selection.stability.shares(view), selection.is_stable(view)
    ever = selection.stability.ever_selected(view)
    mask, mni = volume(meta, np.ones(meta.width)), meta.geometry["mni"]
    places, size = apply_affine(mask.affine, meta.features[list("ijk")].to_numpy()), voxel_sizes(mask.affine).max()
    box = np.array([places.min(axis=0) - 2 * size, places.max(axis=0) + 2 * size])
    if mni:
        box = np.array([np.minimum(box[0], _MNI_BOX[0]), np.maximum(box[1], _MNI_BOX[1])])
    peaks = _peaks(places, ever[shares[ever] >= shares.max() / 2], 3 * size)
    figure = canvas(6.0 if peaks else 3.0)
    grid = figure.add_gridspec(1 + bool(peaks), 2, width_ratios=(60, 1))
    ratios = [np.divide(*np.ptp(box, axis=0)[list(plane)]) for plane in _PLANES.values()]
    sides = grid[0, 0].subgridspec(1, 3, width_ratios=ratios).subplots(squeeze=False)[0]
    solid = None if mni else _sample(mask, box, (64, 64, 64))
    for axes, (direction, plane) in zip(sides, _PLANES.items(), strict=True):
        _outline(axes, direction, solid, box)
        _dots(axes, places[ever[::-1]][:, plane], shares[ever[::-1]], stable[ever[::-1]])
        for number, peak in enumerate(peaks, 1):
            axes.annotate(
                str(number), places[peak, plane], (5, 4), textcoords="offset points", color=ACCENT, weight="bold"
            )
        _frame(axes, box, plane, meta.geometry["handedness_known"])
    if peaks:
        background, frequencies = _template() if mni else mask, volume(meta, shares)
        panels = grid[1, :].subgridspec(1, len(peaks))
        for number, (peak, region) in enumerate(
            zip(peaks, given_region_names(selection, view, np.array(peaks)), strict=True)
        ):
            axes = figure.add_subplot(panels[number])
            _slice(axes, background, frequencies, box, places[peak], mni)
            _frame(axes, box, _PLANES["z"], meta.geometry["handedness_known"])
            verdict = f"frequency {shares[peak]:.2f}, {'stable' if stable[peak] else 'not stable'}"
            title = [f"Peak {number + 1} ({coordinates(places[peak])})", verdict, literal(region, 26)]
            axes.set_title("\n".join(filter(None, title)), loc="center", fontsize=8)
    scale = ScalarMappable(cmap=HEAT)
    scale.set_clim(0, 1)
    bar = figure.colorbar(scale, cax=figure.add_subplot(grid[0, 1]), label="selection frequency")
    bar.ax.axhline(selection.thresholds[view], color="white", linewidth=1.5)
    if not meta.geometry["handedness_known"]:
        figure.supxlabel("Left and right are unknown: the images do not record them.", fontsize=9)
    return figure


def _peaks(places: np.ndarray, ranked: np.ndarray, apart: float) -> list[int]:
    peaks: list[int] = []
    while len(ranked) and len(peaks) < _SLICES:
        peaks.append(ranked[0])
        ranked = ranked[np.linalg.norm(places[ranked] - places[ranked[0]], axis=1) > apart]
    return peaks


def _template() -> nib.Nifti1Image:
    from nilearn.datasets import load_mni152_template

    return load_mni152_template(resolution=1)


def _sample(image: nib.Nifti1Image, box: np.ndarray, shape: tuple[int, int, int], order: int = 0) -> np.ndarray:
    """The image at the centres of a box's cells, along the axes of space, however the image itself is turned."""
    step = (box[1] - box[0]) / shape
    to_voxels = np.linalg.solve(image.affine, from_matvec(np.diag(step), box[0] + step / 2))
    return affine_transform(np.asarray(image.dataobj), to_voxels, output_shape=shape, order=order, mode="grid-constant")


def _outline(axes: Axes, direction: str, solid: np.ndarray | None, box: np.ndarray) -> None:
    if solid is None:
        from nilearn.plotting.glass_brain import plot_brain_schematics

        plot_brain_schematics(axes, direction, alpha=0.45)
    else:
        depth = solid.sum(axis="xyz".index(direction)).T
        shade = np.where(depth > 0, 0.95 - 0.12 * depth / max(depth.max(), 1), 1)
        _image(axes, shade, box, _PLANES[direction])


def _dots(axes: Axes, places: np.ndarray, shares: np.ndarray, stable: np.ndarray) -> None:
    look: dict = {"cmap": HEAT, "vmin": 0, "vmax": 1, "edgecolors": INK, "linewidths": 1.0 * stable, "zorder": 3}
    if len(shares):
        axes.scatter(
            places[:, 0], places[:, 1], 1 + 55 * shares, shares, rasterized=len(shares) > _MOST_AS_VECTORS, **look
        )


def _slice(
    axes: Axes, background: nib.Nifti1Image, frequencies: nib.Nifti1Image, box: np.ndarray, peak: np.ndarray, mni: bool
) -> None:
    plane = np.c_[box[:, :2], peak[2] + np.array([-0.5, 0.5])]
    behind = _sample(background, plane, (200, 200, 1), int(mni))[..., 0].T
    _image(axes, np.where(behind > 0.05, 0.25 + 0.7 * behind if mni else 0.85, 1), box, _PLANES["z"])
    shares = _sample(frequencies, plane, (300, 300, 1))[..., 0].T
    colours = HEAT(
        shares, alpha=np.minimum(4 * shares, 1), bytes=True
    )  # Rare voxels fade, or they would pass for blobs.
    _image(axes, colours, box, _PLANES["z"])
    axes.plot(*peak[:2], "o", markersize=17, markerfacecolor="none", markeredgecolor=ACCENT, clip_on=False)


def _image(axes: Axes, values: np.ndarray, box: np.ndarray, plane: tuple[int, int]) -> None:
    (left, bottom), (right, top) = box[:, plane]
    extent = left, right, bottom, top
    axes.imshow(values, "gray", vmin=0, vmax=1, origin="lower", extent=extent, interpolation="none")


def _frame(axes: Axes, box: np.ndarray, plane: tuple[int, int], handed: bool) -> None:
    axes.set(xlim=box[:, plane[0]], ylim=box[:, plane[1]], aspect="equal", xticks=[], yticks=[])
    axes.set_axis_off()
    if handed and plane[0] == 0:
        for place, side in ((0.03, "L"), (0.97, "R")):
            axes.text(place, 0.92, side, transform=axes.transAxes, ha="center", color=INK)
