"""The leading features of a view, by name."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from scipy.sparse import csr_array

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.figures.canvas import (
    ACCENT,
    INK,
    MUTED,
    STABLE,
    canvas,
    frequency_axis,
    literal,
    penalty_axis,
    styled,
)
from coreg_dask.report.places import leading, record_of, selection_of
from coreg_dask.settings import THRESHOLD
from coreg_dask.steps.path import StabilityPath
from coreg_dask.steps.stability import Stability

_MOST_PATHS, _NAMED_PATHS = 300, 10


@styled()
def plot_features(
    source: Stability | Findings, view: str, *, threshold: float | None = None, top: int = 15, component: int = 0
) -> Figure:
    """The `top` features' frequencies, and their coefficients over the resamples that selected them.

    With several CCA components, those with the largest weights in this `component`, which counts from 0.

    Parameters
    ----------
    source : Stability or Result
        The refits. A run's result brings its own thresholds and regions.
    view : str
        The view's name.
    threshold : float, optional
        The frequency from which a feature is marked as stable. By default the run's own, or else 0.9.
    top : int
        How many features to show.
    component : int
        Which of CCA's components to show, from 0.

    Returns
    -------
    Figure
    """
    selection = selection_of(source, threshold)
    view = selection.setup.view(view)
    parts = dict(zip(("alpha", "theta"), selection.stability.coefficients(view, component), strict=True))
    shown = leading(selection, view, top, top)
    if selection.setup.model.components > 1:
        weight = abs(parts["theta"]).sum(axis=0)
        shown = np.argsort(-weight, kind="stable")[: min(top, np.count_nonzero(weight))]
    parts = {name: parts[name] for name in selection.stability.coefficient_names}
    counted = selection.setup.model.selects
    figure, rows = canvas(0.95 + 0.17 * max(len(shown), 3)), np.arange(len(shown))
    panels = figure.subplots(1, counted + len(parts), squeeze=False)[0]
    if counted:
        shares, threshold = selection.stability.shares(view)[shown], selection.thresholds[view]
        panels[0].hlines(
            rows, 0, shares, np.where(selection.is_stable(view)[shown], STABLE, MUTED).tolist(), linewidth=7
        )
        panels[0].axvline(threshold, color=INK, linestyle="--", linewidth=0.8)
        panels[0].set(xlim=(0, 1.02), xlabel="selection frequency")
    for axes, (name, values) in zip(panels[counted:], parts.items(), strict=True):
        _intervals(axes, values[:, shown])
        axes.set_xlabel(f"{name}, component {component + 1}" if selection.setup.model.components > 1 else name)
    for axes in panels:
        axes.set(ylim=(max(len(shown), 1) - 0.4, -0.6), yticks=[])
    panels[0].set_yticks(rows, [literal(name) for name in selection.setup.metas[view].features.index[shown]])
    return figure


def _intervals(axes: Axes, coefficients: csr_array) -> None:
    axes.axvline(0, color=MUTED, linewidth=0.8)
    values = coefficients.toarray()
    if len(rows := np.flatnonzero(values.any(axis=0))):
        low, middle, high = np.nanpercentile(np.where(values, values, np.nan)[:, rows], [5, 50, 95], axis=0)
        axes.hlines(rows, low, high, color=ACCENT, linewidth=1.2)
        axes.plot(middle, rows, "o", color=ACCENT, markersize=4)
    axes.locator_params(axis="x", nbins=4)


@styled()
def plot_path(source: StabilityPath | Findings, view: str) -> Figure:
    """Each feature's frequency against lam, with the leading stable features named.

    Parameters
    ----------
    source : StabilityPath or Result
        The path. With no run to say which features are stable, those that reach 0.9 at any lam are named.
    view : str
        The view's name.

    Returns
    -------
    Figure
    """
    path = record_of(source, StabilityPath, "path", "Give it again with `path=True`, which keeps its fits.")
    view, run = path.setup.view(view), source if isinstance(source, Findings) else None
    table, number = path.frequency[view], list(path.views).index(view)
    lam, stable = path.lam[:, number], run.selected[view] if run else table.index[table.max(axis=1) >= THRESHOLD]
    named = table.loc[[name for name in stable[:_NAMED_PATHS] if name in table.index]]
    named = named.sort_values(named.columns[-1], kind="stable")
    others = table.drop(named.index).head(_MOST_PATHS).to_numpy()
    figure = canvas(3.0)
    axes = figure.subplots()
    axes.add_collection(LineCollection([np.c_[lam, row] for row in others], color=MUTED, linewidth=0.5, alpha=0.5))
    colours = colormaps["tab10"].colors  # type: ignore[attr-defined]
    lines = [axes.plot(lam, row, color=colour)[0] for row, colour in zip(named.to_numpy(), colours, strict=False)]
    if run:
        axes.axvline(run.stability.lam[number], color=INK, linestyle=":", linewidth=1)
    frequency_axis(axes, run.thresholds[view] if run else THRESHOLD)
    penalty_axis(axes, lam)
    if lines:
        figure.legend(lines[::-1], [f" {literal(name)}" for name in named.index[::-1]], loc="outside right center")
    return figure
