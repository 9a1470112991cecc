"""The association step's figures: Manhattan and QQ plots, the z map, and the loci that go together."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.special import betaincinv, log_ndtr

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.figures.canvas import ACCENT, INK, MUTED, STABLE, canvas, literal, styled
from coreg_dask.report.figures.lines import MOST_NAMED, along, name_places
from coreg_dask.report.figures.slices import Space
from coreg_dask.report.places import record_of
from coreg_dask.report.words import coordinates
from coreg_dask.steps.loci import Association
from coreg_dask.store.maps import volume

_MOST_AS_VECTORS, _SLICES, _MOST_LINKED = 1_500, 8, 20
_SIGNED = colormaps["RdBu_r"]


def _association(source: Association | Findings, view: str) -> tuple[Association, str]:
    association = record_of(source, Association, "association", "It takes an `outcome` and `null_draws`.")
    return association, association.setup.view(view)


def _region(locus: pd.Series) -> str:
    names = (locus.get(column) for column in ("genes", "atlas_regions", "regions"))
    return next((each.partition("; ")[0] for each in names if isinstance(each, str)), "")


@styled()
def plot_manhattan(source: Association | Findings, view: str) -> Figure:
    """The evidence for each feature along the genome, or along any other view, with the found loci marked.

    Parameters
    ----------
    source : Association or Result
        What `associate` or `run` returned.
    view : str
        The view's name.

    Returns
    -------
    Figure
    """
    association, view = _association(source, view)
    tests, found = association.views[view], association.found(view)
    figure = canvas(3.5)
    x = along(axes := figure.subplots(), association.setup.metas[view])
    heights = -(log_ndtr(-np.abs(np.nan_to_num(tests.z_joint))) + np.log(2)) / np.log(10)
    inside = (tests.feature_locus > 0) & (tests.feature_locus <= found)
    for members, colour, size, label in ((~inside, MUTED, 2.2, None), (inside, STABLE, 3.5, "in a found locus")):
        # Of the features that would fall on one spot, only one is drawn.
        spots = np.round(x[members] / (np.ptp(x) or 1) * 1200) * 1000 + np.round(
            heights[members] / (heights.max() or 1) * 300
        )
        shown = np.flatnonzero(members)[np.unique(spots, return_index=True)[1]]
        axes.plot(
            x[shown],
            heights[shown],
            "o",
            color=colour,
            ms=size,
            mew=0,
            label=label,
            rasterized=len(shown) > _MOST_AS_VECTORS,
        )
    axes.set(ylim=(0, 1.05 * max(heights.max(), 4)), ylabel=f"-log10 p{' of the joint z' * bool(tests.score_share)}")
    loci = association.loci[view].head(min(found, MOST_NAMED))
    name_places(
        axes,
        [
            (x[j], heights[j], locus["lead"], _region(locus))
            for j, (_, locus) in zip(tests.lead, loci.iterrows(), strict=False)
        ],
    )
    if found:
        figure.legend(loc="outside lower center")
    return figure


@styled()
def plot_qq(source: Association | Findings, view: str) -> Figure:
    """The outcome's p-values against those expected with nothing to find, with the inflation factor.

    Parameters
    ----------
    source : Association or Result
        What `associate` or `run` returned.
    view : str
        The view's name.

    Returns
    -------
    Figure
    """
    association, view = _association(source, view)
    tests = association.views[view]
    p = np.sort(np.maximum(tests.p[~np.isnan(tests.p)], 1e-300))
    figure = canvas(3.2, 3.8)
    axes = figure.subplots()
    if len(p):
        ranks = np.unique(np.append(np.arange(1, min(len(p), 100) + 1), np.geomspace(1, len(p), 300).astype(int)))
        expected, band = (
            -np.log10(ranks / (len(p) + 1)),
            -np.log10(betaincinv(ranks, len(p) + 1 - ranks, [[0.025], [0.975]])),
        )
        axes.fill_between(expected, *band, color="#e3e8ed", lw=0)
        axes.plot(expected[[0, -1]], expected[[0, -1]], color=INK, linewidth=0.8)
        axes.plot(expected, -np.log10(p[ranks - 1]), "o", color=ACCENT, ms=3, mew=0)
        axes.set_title(f"Inflation factor {tests.inflation:.2f}")
    axes.set(xlabel="expected -log10 p", ylabel="observed -log10 p")
    return figure


@styled()
def plot_z_map(source: Association | Findings, view: str) -> Figure:
    """The signed z on axial slices through the highest loci, with those that were found outlined.

    Parameters
    ----------
    source : Association or Result
        What `associate` or `run` returned.
    view : str
        The view's name.

    Returns
    -------
    Figure
    """
    association, view = _association(source, view)
    meta, tests, found = association.setup.metas[view], association.views[view], association.found(view)
    space, z = Space(view, meta, "plot_manhattan"), np.nan_to_num(tests.z_joint)
    peaks = tests.lead[: np.clip(found, 2, _SLICES)] if len(tests.lead) else np.abs(z).argmax(keepdims=True)
    columns = min(len(peaks), _SLICES // 2)
    figure = canvas(0.3 + 2.7 * -(-len(peaks) // columns), 1.2 + 1.95 * columns)
    panels = figure.subplots(-(-len(peaks) // columns), columns, squeeze=False).ravel()
    signed, outlined = volume(meta, z), volume(meta, (tests.feature_locus > 0) & (tests.feature_locus <= found))
    scale, table = Normalize(-(most := max(np.abs(z).max(), 4)), most), association.loci[view]
    for axes in panels:
        axes.set_axis_off()
    for number, (axes, place) in enumerate(zip(panels, space.places[peaks], strict=False)):
        values, inside = (space.axial(image, place[2]) for image in (signed, outlined))
        space.draw_slice(axes, place[2], _SIGNED(scale(values), alpha=np.clip(np.abs(values) - 1.5, 0, 1), bytes=True))
        if inside.any():
            axes.contour(
                inside, [0.5], colors=INK, linewidths=0.8, extent=tuple(space.box[:, :2].T.ravel()), origin="lower"
            )
        axes.annotate(str(number + 1), place[:2], (7, 6), textcoords="offset points", color=INK, weight="bold")
        lines = [coordinates(place)]
        if number < len(table):
            verdict = f"Locus {number + 1}, q = {table['q'][number]:.2g}{', not found' * (number >= found)}"
            lines = [verdict, *lines, literal(_region(table.iloc[number]), 26)]
        axes.set_title("\n".join(filter(None, lines)), loc="center", fontsize=8)
    figure.colorbar(
        ScalarMappable(scale, _SIGNED), ax=panels, shrink=0.7, label="joint z" if tests.score_share else "z"
    )
    if not space.handed:
        figure.supxlabel("Left and right are unknown.", fontsize=9)
    return figure


@styled()
def draw_links(links: pd.DataFrame) -> Figure:
    """A heat map of the `correlation` between the highest loci of one pair of views."""
    table = links.pivot(index=["locus_1", "lead_1"], columns=["locus_2", "lead_2"], values="correlation")
    table = table.sort_index().sort_index(axis=1).iloc[:_MOST_LINKED, :_MOST_LINKED]
    figure = canvas(1.9 + 0.17 * max(len(table), 4), 3.4 + 0.2 * max(table.shape[1], 6))
    axes, most = figure.subplots(), max(0.1, table.abs().max(axis=None))
    cells = axes.imshow(table, _SIGNED, vmin=-most, vmax=most, aspect="auto", interpolation="none")
    for axis, labels, side in ((axes.yaxis, table.index, "1"), (axes.xaxis, table.columns, "2")):
        axis.set_ticks(range(len(labels)), [f"{number}: {literal(lead, 20)}" for number, lead in labels])
        axis.set_label_text(literal(links[f"view_{side}"].iloc[0]))
    axes.tick_params(length=0, labelsize=7)
    axes.tick_params(axis="x", labelrotation=90)
    axes.spines[:].set_visible(False)
    figure.colorbar(cells, ax=axes, label="correlation")
    return figure
