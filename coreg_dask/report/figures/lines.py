"""Laying a view's features along one axis: SNPs along the genome, and any others in their order."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coreg_dask.report.figures.canvas import INK, MUTED, literal, spread
from coreg_dask.steps.ld_blocks import genome_order
from coreg_dask.store.meta import ViewMeta

MOST_NAMED = 7


def along(axes: Axes, meta: ViewMeta) -> np.ndarray:
    """Set up the horizontal axis, and return each feature's place on it."""
    if meta.kind == "genotypes":
        return _along_genome(axes, meta)
    order, surface = np.arange(meta.width), meta.kind == "surface"
    names = meta.features.get("structure", pd.Series([""] * meta.width))
    axes.set_xlabel(f"{'point of the surface' if surface else 'feature'}, in the file's order")
    return _in_sections(axes, order, np.asarray(meta.features.get("point", order)), names)


def _along_genome(axes: Axes, meta: ViewMeta) -> np.ndarray:
    order, codes = genome_order(meta.features)
    known = meta.features["position"].iloc[order].where(lambda position: position > 0)
    within = known.groupby(codes).ffill().groupby(codes).bfill().to_numpy(float)
    if placed := bool(known.notna().any()):  # A chromosome with no positions gets the others' mean spacing.
        spacing = max(known.groupby(codes).agg(lambda each: each.max() - each.min()).sum() / known.count(), 1)
        within = np.where(np.isnan(within), np.arange(meta.width) * spacing, within)
    names = meta.features["chromosome"].iloc[order].astype(str)
    x = _in_sections(axes, order, within if placed else np.arange(meta.width), names)
    if names.nunique() > 1:
        axes.set_xlabel("chromosome" if placed else "chromosome, with SNPs in the file's order")
    else:
        axes.set_xlabel(f"position on chromosome {literal(names.iloc[0])}" if placed else "SNP, in the file's order")
    return x


def _in_sections(axes: Axes, order: np.ndarray, within: np.ndarray, sections: pd.Series) -> np.ndarray:
    """Lay the sections end to end. `within` and `sections` follow `order`; the places returned follow the view."""
    codes, names = pd.factorize(sections.to_numpy())
    low, high = pd.Series(within, dtype=float).groupby(codes).agg(["min", "max"]).to_numpy().T
    gap = max((high - low).sum(), 1) / max(100, 4 * len(names))
    edges = np.append(0, np.cumsum(high - low + gap)) + low[0] - gap / 2
    x = np.empty(len(order))
    x[order] = within - low[codes] + edges[codes] + gap / 2
    axes.set_xlim(edges[0], edges[-1])
    if len(names) > 1:
        widths = np.diff(edges)
        axes.broken_barh(
            list(zip(edges[1:-1:2], widths[1::2], strict=True)),
            (0, 1),
            color="#f0f3f6",
            lw=0,
            transform=axes.get_xaxis_transform(),
        )
        labels = [literal(name, 16) for name in names]
        fits = np.flatnonzero(widths / widths.sum() > 0.0075 * np.char.str_len(labels))
        axes.set_xticks((edges[:-1] + widths / 2)[fits], [labels[number] for number in fits])
        axes.tick_params(axis="x", length=0)
    else:
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.locator_params(axis="x", nbins=6, integer=True)
    return x


def name_places(axes: Axes, labels: list[tuple[float, float, str, str]]) -> None:
    """Write two lines above the plot for each place, with a leader down to it."""
    labels, (start, end) = sorted(labels), axes.get_xlim()
    places = np.array([(x - start) / (end - start) for x, *_ in labels])
    for place, (x, y, *lines) in zip(spread(places, 1 / MOST_NAMED, 0.07, 0.93), labels, strict=True):
        text = "\n".join(literal(line, 18) for line in lines if line)
        leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.7, "shrinkB": 4, "relpos": (0.5, 0)}
        axes.annotate(text, (x, y), (place, 1.08), textcoords="axes fraction", arrowprops=leader, **_LABEL)


_LABEL: dict = {"ha": "center", "va": "bottom", "fontsize": 7.5, "color": INK}
