"""The correlations between the leading features of two views."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from coreg_dask.analysis.conclusions import model_name
from coreg_dask.analysis.regions import genome_order
from coreg_dask.analysis.result import Result
from coreg_dask.analysis.settings import find_view
from coreg_dask.errors import InputError
from coreg_dask.report.figures.canvas import canvas, literal, styled
from coreg_dask.report.places import given_homes, leading

_FEWEST, _MOST = 10, 25


def leading_correlations(result: Result, first: str, second: str) -> dict[str, pd.DataFrame]:
    """For the model, and then for as many of the lasso's features. A model that selected nothing is left out."""
    rows, columns = (len(leading(result, view, _FEWEST, _MOST)) for view in (first, second))
    models = {model_name(result): False} | ({"the lasso": True} if result.lasso else {})
    tables = {name: result.correlations(first, second, lasso=lasso, stable=False) for name, lasso in models.items()}
    return {name: table for name, whole in tables.items() if (table := whole.iloc[:rows, :columns]).size}


@styled()
def plot_correlations(result: Result, first: str, second: str) -> Figure:
    """A heat map of the leading features of `first` against those of `second`, by region, beside the lasso's."""
    first, second = find_view(result.metas, first), find_view(result.metas, second)
    if not (tables := leading_correlations(result, first, second)):
        raise InputError(f"No resample selected a feature of {first!r}, or none of {second!r}.")
    figure = canvas(2.4 + 0.13 * max(_FEWEST, *map(len, tables.values())), 4.5 + 2.25 * len(tables))
    panels = figure.subplots(1, len(tables), squeeze=False)[0]
    most = max(0.1, np.ceil(10 * max(table.abs().max(axis=None) for table in tables.values()) - 1e-6) / 10)
    for axes, (name, table) in zip(panels, tables.items(), strict=True):
        left, _, right = np.linalg.svd(table.to_numpy(), full_matrices=False)
        sign = np.sign(left[np.abs(left[:, 0]).argmax(), 0])
        rows = _arrange(result, first, axes, axes.yaxis, table.index, sign * left[:, 0])
        columns = _arrange(result, second, axes, axes.xaxis, table.columns, sign * right[0])
        cells = axes.imshow(
            table.iloc[rows, columns], "RdBu_r", vmin=-most, vmax=most, aspect="auto", interpolation="none"
        )
        axes.set_title(f"{name[0].upper()}{name[1:]}: mean |r| = {np.abs(table.to_numpy()).mean():.2f}")
        axes.tick_params(length=0, labelsize=7)
        axes.tick_params(axis="x", labelrotation=90)
        axes.spines[:].set_visible(False)
    figure.colorbar(cells, ax=panels, shrink=0.8, pad=0.02, ticks=[-most, 0, most], label="correlation")
    return figure


def _arrange(result: Result, view: str, axes: Axes, axis: Axis, names: pd.Index, likeness: np.ndarray) -> np.ndarray:
    """Label an axis, and return its order: SNPs along the genome, and others by region and then by likeness."""
    features = result.metas[view].features
    positions = features.index.get_indexer(names)
    regions = groups = np.array(given_homes(result, view, positions))
    if result.metas[view].kind == "genotypes":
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
