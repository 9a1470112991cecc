"""The correlations between the leading features of two views."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.errors import InputError
from coreg_dask.report.figures.canvas import canvas, literal, styled
from coreg_dask.report.places import given_region_names, leading, record_of, selection_of
from coreg_dask.steps.correlations import Correlations
from coreg_dask.steps.ld_blocks import genome_order
from coreg_dask.steps.selection import Selection

_FEWEST, _MOST = 10, 25


def _leading(selection: Selection, records: list[Correlations], first: str, second: str) -> dict[str, pd.DataFrame]:
    """For the model, and then for as many of the lasso's features. A model that selected nothing is left out."""
    rows, columns = (len(leading(selection, view, _FEWEST, _MOST)) for view in (first, second))
    tables = {each.stability.title: each.between(first, second).iloc[:rows, :columns] for each in records}
    return {name: table for name, table in tables.items() if table.size}


@styled()
def plot_correlations(source: Correlations | Findings, first: str, second: str) -> Figure:
    """A heat map of the leading features of one view against those of another.

    Parameters
    ----------
    source : Correlations or Result
        With a run's result, the features are grouped by region, and the lasso's are drawn beside the model's.
    first, second : str
        The views of the rows and of the columns.

    Returns
    -------
    Figure
    """
    record = record_of(source, Correlations, "feature_correlations", "They take two views.")
    run = source if isinstance(source, Findings) else None
    records = [record, run.lasso_correlations] if run and run.lasso_correlations else [record]
    selection = selection_of(run or record.stability, None)
    first, second = selection.setup.view(first), selection.setup.view(second)
    if not (tables := _leading(selection, records, first, second)):
        raise InputError(f"No resample selected a feature of {first!r}, or none of {second!r}.")
    figure = canvas(2.4 + 0.13 * max(_FEWEST, *map(len, tables.values())), 4.5 + 2.25 * len(tables))
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    most = max(0.1, np.ceil(10 * max(table.abs().max(axis=None) for table in tables.values()) - 1e-6) / 10)
    for axes, (name, table) in zip(panels, tables.items(), strict=True):
        left, _, right = np.linalg.svd(table.to_numpy(), full_matrices=False)
        sign = np.sign(left[np.abs(left[:, 0]).argmax(), 0])
        rows = _arrange(selection, first, axes, axes.yaxis, table.index, sign * left[:, 0])
        columns = _arrange(selection, second, axes, axes.xaxis, table.columns, sign * right[0])
        cells = axes.imshow(
            table.iloc[rows, columns], "RdBu_r", vmin=-most, vmax=most, aspect="auto", interpolation="none"
        )
        axes.set_title(f"{name[0].upper()}{name[1:]}: mean |r| = {np.abs(table.to_numpy()).mean():.2f}")
        axes.tick_params(length=0, labelsize=7)
        axes.tick_params(axis="x", labelrotation=90)
        axes.spines[:].set_visible(False)
    figure.colorbar(cells, ax=panels, shrink=0.8, pad=0.02, ticks=[-most, 0, most], label="correlation")
    return figure


def _arrange(
    selection: Selection, view: str, axes: Axes, axis: Axis, names: pd.Index, likeness: np.ndarray
) -> np.ndarray:
    """Label an axis, and return its order: SNPs along the genome, and others by region and then by likeness."""
    features = selection.setup.metas[view].features
    positions = features.index.get_indexer(names)
    regions = groups = np.array(given_region_names(selection, view, positions))
    if selection.setup.metas[view].kind == "genotypes":
        order = np.argsort(np.argsort(genome_order(features)[0])[positions])
        groups = features["chromosome"].iloc[positions].to_numpy(str)
        located = features["position"].iloc[positions] > 0
        regions = np.where((regions == "") & located, np.char.add("chr", groups), regions)
    else:
        order = np.lexsort((likeness.round(6), regions, regions == ""))
    labels = [literal(names[j], 20) + (f" ({literal(regions[j], 18)})" if regions[j] else "") for j in order]
    axis.set_ticks(range(len(order)), labels)
    axis.set_label_text(literal(view))
    rule = axes.axhline if axis is axes.yaxis else axes.axvline
    for edge in np.flatnonzero(groups[order][1:] != groups[order][:-1]):
        rule(edge + 0.5, color="white", linewidth=1.5)
    return order
