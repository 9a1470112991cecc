"""Frequencies along one axis: SNPs along the genome, and the points of a surface in their order."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.errors import InputError
from coreg_dask.report.figures.canvas import ACCENT, MUTED, STABLE, canvas, frequency_axis, styled
from coreg_dask.report.figures.lines import MOST_NAMED, along, name_places
from coreg_dask.report.places import given_region_names, region_names, selection_of
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.stability import Stability

_MOST_AS_VECTORS = 1_500


@styled()
def plot_genome(source: Stability | Findings, view: str, *, threshold: float | None = None) -> Figure:
    """SNP frequencies along the genome, with the stable loci and their genes named.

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
    if selection.setup.metas[view := selection.setup.view(view)].kind != "genotypes":
        raise InputError(f"View {view!r} holds no genotypes. Use plot_features.")
    figure, axes, x = _track(selection, view)
    name_places(axes, _loci(selection, view, axes, x))
    figure.legend(loc="outside lower center", ncols=4)
    return figure


@styled()
def plot_surface(source: Stability | Findings, view: str, *, threshold: float | None = None) -> Figure:
    """Frequencies by vertex or grayordinate. A study holds no mesh; `frequency_<view>` opens on one in a viewer.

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
    if (meta := selection.setup.metas[view := selection.setup.view(view)]).kind != "surface":
        raise InputError(f"View {view!r} is not a surface. Use plot_features.")
    figure, axes, x = _track(selection, view)
    stable = selection.positions(view)[:MOST_NAMED]
    shares, regions = selection.stability.shares(view), given_region_names(selection, view, stable)
    name_places(
        axes, [(x[j], shares[j], meta.features.index[j], region) for j, region in zip(stable, regions, strict=True)]
    )
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _track(selection: Selection, view: str) -> tuple[Figure, Axes, np.ndarray]:
    figure = canvas(3.7)
    x = along(axes := figure.subplots(), selection.setup.metas[view])
    shares, stable = selection.stability.shares(view), selection.is_stable(view)
    for chosen, colour, size, label in (
        ((shares > 0) & ~stable, MUTED, 2.5, "not stable"),
        (stable, STABLE, 5, "stable"),
    ):
        many = chosen.sum() > _MOST_AS_VECTORS
        axes.plot(x[chosen], shares[chosen], "o", color=colour, ms=size, mew=0, label=label, rasterized=many, zorder=3)
    frequency_axis(axes, selection.thresholds[view])
    return figure, axes, x


def _loci(selection: Selection, view: str, axes: Axes, x: np.ndarray) -> list[tuple[float, float, str, str]]:
    """Mark each stable region above its most frequent SNP, and return the labels of the leading loci."""
    ever, shares = selection.stability.ever_selected(view), selection.stability.shares(view)
    table, kinds = selection.region_tables.get(view), region_names(selection, view, ever)
    waiting = {} if table is None else table[table["selected"]].set_index(["kind", "region"])["frequency"].to_dict()
    stable, genes, marks = selection.is_stable(view), given_region_names(selection, view, ever), []
    loci: dict[str, tuple[float, float, str, str]] = {}
    for number, j in enumerate(ever):
        held = [(kind, name) for kind, names in kinds.items() for name in names[number]]
        heights = [waiting.pop(region) for region in held if region in waiting]
        marks += [(x[j], height) for height in heights]
        if heights or stable[j]:
            snp = selection.setup.metas[view].features.index[j]
            block = kinds["ld_block"][number][0] if "ld_block" in kinds else snp
            loci.setdefault(
                block, (x[j], max([shares[j], *heights]), snp, genes[number] or _megabases(selection, view, j))
            )
    if marks:
        axes.plot(*np.array(marks).T, "D", ms=8, mfc="none", mec=ACCENT, label="stable LD block or gene")
    return list(loci.values())[:MOST_NAMED]


def _megabases(selection: Selection, view: str, snp: int) -> str:
    chromosome, position = selection.setup.metas[view].features.iloc[snp][["chromosome", "position"]]
    return f"chr{chromosome}: {position / 1e6:.2f} Mb" if position > 0 else ""
