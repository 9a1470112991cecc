"""Frequencies along one axis: SNPs along the genome, and the points of a surface in their order."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.errors import InputError
from coreg_dask.report.figures.canvas import ACCENT, INK, MUTED, STABLE, canvas, frequency_axis, literal, spread, styled
from coreg_dask.report.places import given_region_names, region_names, selection_of
from coreg_dask.steps.ld_blocks import genome_order
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.stability import Stability

_MOST_NAMED = 7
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
    if (meta := selection.setup.metas[view := selection.setup.view(view)]).kind != "genotypes":
        raise InputError(f"View {view!r} holds no genotypes. Use plot_features.")
    order, codes = genome_order(meta.features)
    known = meta.features["position"].iloc[order].where(lambda position: position > 0)
    within = known.groupby(codes).ffill().groupby(codes).bfill().to_numpy(float)
    if placed := bool(known.notna().any()):  # A chromosome with no positions gets the others' mean spacing.
        spacing = max(known.groupby(codes).agg(lambda each: each.max() - each.min()).sum() / known.count(), 1)
        within = np.where(np.isnan(within), np.arange(meta.width) * spacing, within)
    names = meta.features["chromosome"].iloc[order].astype(str)
    figure, axes, x = _track(selection, view, order, within if placed else np.arange(meta.width), names)
    if names.nunique() > 1:
        axes.set_xlabel("chromosome" if placed else "chromosome, with SNPs in the file's order")
    else:
        axes.set_xlabel(f"position on chromosome {literal(names.iloc[0])}" if placed else "SNP, in the file's order")
    _name(axes, _loci(selection, view, axes, x))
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
    order = np.arange(meta.width)
    names = meta.features.get("structure", pd.Series([""] * meta.width))
    figure, axes, x = _track(selection, view, order, np.asarray(meta.features.get("point", order)), names)
    axes.set_xlabel("point of the surface, in the file's order")
    stable = selection.positions(view)[:_MOST_NAMED]
    shares, regions = selection.stability.shares(view), given_region_names(selection, view, stable)
    _name(axes, [(x[j], shares[j], meta.features.index[j], region) for j, region in zip(stable, regions, strict=True)])
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _track(
    selection: Selection, view: str, order: np.ndarray, within: np.ndarray, sections: pd.Series
) -> tuple[Figure, Axes, np.ndarray]:
    """Lay the sections end to end. `within` and `sections` follow `order`; the places returned follow the view."""
    codes, names = pd.factorize(sections.to_numpy())
    low, high = pd.Series(within, dtype=float).groupby(codes).agg(["min", "max"]).to_numpy().T
    gap = max((high - low).sum(), 1) / max(100, 4 * len(names))
    edges = np.append(0, np.cumsum(high - low + gap)) + low[0] - gap / 2
    x = np.empty(len(order))
    x[order] = within - low[codes] + edges[codes] + gap / 2
    figure = canvas(3.7)
    axes = figure.subplots()
    axes.set_xlim(edges[0], edges[-1])
    if len(names) > 1:
        widths = np.diff(edges)
        axes.broken_barh(list(zip(edges[1:-1:2], widths[1::2], strict=True)), (0, 1.04), color="#f0f3f6", lw=0)
        labels = [literal(name, 16) for name in names]
        fits = np.flatnonzero(widths / widths.sum() > 0.0075 * np.char.str_len(labels))
        axes.set_xticks((edges[:-1] + widths / 2)[fits], [labels[number] for number in fits])
        axes.tick_params(axis="x", length=0)
    else:
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params(axis="x", nbins=6, integer=True)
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
    return list(loci.values())[:_MOST_NAMED]


def _megabases(selection: Selection, view: str, snp: int) -> str:
    chromosome, position = selection.setup.metas[view].features.iloc[snp][["chromosome", "position"]]
    return f"chr{chromosome}: {position / 1e6:.2f} Mb" if position > 0 else ""


def _name(axes: Axes, labels: list[tuple[float, float, str, str]]) -> None:
    """Write two lines above the plot for each place, with a leader down to it."""
    labels, (start, end) = sorted(labels), axes.get_xlim()
    places = np.array([(x - start) / (end - start) for x, *_ in labels])
    for place, (x, y, *lines) in zip(spread(places, 1 / _MOST_NAMED, 0.07, 0.93), labels, strict=True):
        text = "\n".join(literal(line, 18) for line in lines if line)
        leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.7, "shrinkB": 4, "relpos": (0.5, 0)}
        axes.annotate(text, (x, y), (place, 1.08), textcoords="axes fraction", arrowprops=leader, **_LABEL)


_LABEL: dict = {"ha": "center", "va": "bottom", "fontsize": 7.5, "color": INK}
