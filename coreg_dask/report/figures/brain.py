"""Voxel frequencies on a glass brain and on slices."""

from functools import cache
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.figures.canvas import ACCENT, HEAT, INK, canvas, literal, styled
from coreg_dask.report.figures.slices import PLANES, Space, frame, resample, show
from coreg_dask.report.places import given_region_names, selection_of
from coreg_dask.report.words import coordinates
from coreg_dask.steps.stability import Stability
from coreg_dask.store.maps import volume

_SLICES = 4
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
    space, shares, stable = (
        Space(view, meta, "plot_features"),
        selection.stability.shares(view),
        selection.is_stable(view),
    )
    ever, places, box = selection.stability.ever_selected(view), space.places, space.box
    peaks = _peaks(places, ever[shares[ever] >= shares.max() / 2], 3 * space.voxel)
    figure = canvas(6.0 if peaks else 3.0)
    grid = figure.add_gridspec(1 + bool(peaks), 2, width_ratios=(60, 1))
    ratios = [np.divide(*np.ptp(box, axis=0)[list(plane)]) for plane in PLANES.values()]
    sides = grid[0, 0].subgridspec(1, 3, width_ratios=ratios).subplots(squeeze=False)[0]
    solid = None if space.mni else resample(space.mask, box, (64, 64, 64))
    for axes, (direction, plane) in zip(sides, PLANES.items(), strict=True):
        _outline(axes, direction, solid, box)
        _dots(axes, places[ever[::-1]][:, plane], shares[ever[::-1]], stable[ever[::-1]])
        for number, peak in enumerate(peaks, 1):
            axes.annotate(
                str(number), places[peak, plane], (5, 4), textcoords="offset points", color=ACCENT, weight="bold"
            )
        frame(axes, box, plane, space.handed)
    if peaks:
        frequencies = volume(meta, shares)
        panels = grid[1, :].subgridspec(1, len(peaks))
        for number, (peak, region) in enumerate(
            zip(peaks, given_region_names(selection, view, np.array(peaks)), strict=True)
        ):
            axes = figure.add_subplot(panels[number])
            _slice(axes, space, frequencies, places[peak])
            verdict = f"frequency {shares[peak]:.2f}, {'stable' if stable[peak] else 'not stable'}"
            title = [f"Peak {number + 1} ({coordinates(places[peak])})", verdict, literal(region, 26)]
            axes.set_title("\n".join(filter(None, title)), loc="center", fontsize=8)
    scale = ScalarMappable(cmap=HEAT)
    scale.set_clim(0, 1)
    bar = figure.colorbar(scale, cax=figure.add_subplot(grid[0, 1]), label="selection frequency")
    bar.ax.axhline(selection.thresholds[view], color="white", linewidth=1.5)
    if not space.handed:
        figure.supxlabel("Left and right are unknown: the images do not record them.", fontsize=9)
    return figure


def _peaks(places: np.ndarray, ranked: np.ndarray, apart: float) -> list[int]:
    peaks: list[int] = []
    while len(ranked) and len(peaks) < _SLICES:
        peaks.append(ranked[0])
        ranked = ranked[np.linalg.norm(places[ranked] - places[ranked[0]], axis=1) > apart]
    return peaks


def _outline(axes: Axes, direction: str, solid: np.ndarray | None, box: np.ndarray) -> None:
    if solid is None:
        axes.add_collection(PathCollection(**_glass_brain(direction), facecolors="none"), autolim=False)
    else:
        depth = solid.sum(axis="xyz".index(direction)).T
        shade = np.where(depth > 0, 0.95 - 0.12 * depth / max(depth.max(), 1), 1)
        show(axes, shade, box, PLANES[direction])


@cache
def _glass_brain(direction: str) -> dict[str, Any]:
    """nilearn's outlines. They are hundreds of patches, which draw far more quickly as one collection."""
    from nilearn.plotting.glass_brain import plot_brain_schematics

    plot_brain_schematics(axes := Figure().add_subplot(), direction, alpha=0.45)
    return {
        "paths": [each.get_path().transformed(each.get_transform() - axes.transData) for each in axes.patches],
        "edgecolors": [each.get_edgecolor() for each in axes.patches],
        "linewidths": [each.get_linewidth() for each in axes.patches],
    }


def _dots(axes: Axes, places: np.ndarray, shares: np.ndarray, stable: np.ndarray) -> None:
    look: dict = {"cmap": HEAT, "vmin": 0, "vmax": 1, "edgecolors": INK, "linewidths": 1.0 * stable, "zorder": 3}
    if len(shares):
        axes.scatter(
            places[:, 0], places[:, 1], 1 + 55 * shares, shares, rasterized=len(shares) > _MOST_AS_VECTORS, **look
        )


def _slice(axes: Axes, space: Space, frequencies: nib.Nifti1Image, peak: np.ndarray) -> None:
    shares = space.axial(frequencies, peak[2])
    # Voxels that are seldom selected fade, or they would pass for blobs.
    space.draw_slice(axes, peak[2], HEAT(shares, alpha=np.minimum(4 * shares, 1), bytes=True))
    axes.plot(*peak[:2], "o", markersize=17, markerfacecolor="none", markeredgecolor=ACCENT, clip_on=False)
