"""Held-out scores: over the grid, and under permutation."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.figures.canvas import INK, MUTED, STABLE, canvas, literal, penalty_axis, styled
from coreg_dask.report.places import record_of
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.setup import Setup
from coreg_dask.steps.tuning import Tuning

_MOST_IN_LEGEND = 12


@styled()
def plot_tuning(source: Tuning | Findings) -> Figure:
    """Held-out error and correlation against lam, a line for each gamma, with the chosen point marked.

    Parameters
    ----------
    source : Tuning or Result
        What `cross_validate` or `run` returned.

    Returns
    -------
    Figure
    """
    tuning = record_of(source, Tuning, "tuning", "")
    table, setup = tuning.table, tuning.setup
    lam, name, lines = _layout(setup, table)
    scores = [score for score in ("rss", "correlation", "features") if table[score].notna().any()]
    scores = scores[: 2 if setup.model.selects else 1]
    figure, best = canvas(3.3), int(table["chosen"].to_numpy().argmax())
    colours = colormaps["viridis"](np.linspace(0, 0.78, lines.nunique()))
    for axes, score in zip(figure.subplots(1, len(scores), squeeze=False)[0], scores, strict=True):
        values, errors = table[score].to_numpy(), np.nan_to_num(table.get(f"{score}_se", 0 * table[score]))
        for colour, line in zip(colours, lines.unique(), strict=True):
            rows = np.flatnonzero(lines == line)
            rows = rows[lam[rows].argsort()]
            axes.plot(lam[rows], values[rows], "o-", color=colour, markersize=3, linewidth=1.2, label=line)
            axes.vlines(lam[rows], (values - errors)[rows], (values + errors)[rows], color=colour, lw=1, alpha=0.5)
        axes.plot(lam[best], values[best], "o", ms=11, mfc="none", mec=STABLE, mew=1.8, label="chosen")
        if score != "features":
            axes.axhline(float(score == "rss"), color=MUTED, linestyle=":", linewidth=1)
        penalty_axis(axes, lam, name)
        axes.set_title(_title(setup, score))
    handles = axes.get_legend_handles_labels()[0]
    shown = [*handles[: -1 : 1 + (len(handles) - 2) // _MOST_IN_LEGEND], handles[-1]]
    figure.legend(handles=shown, loc="outside right center")
    return figure


@styled()
def plot_permutations(source: PermutationTest | Findings) -> Figure:
    """The best held-out score of each permutation, and that of the observed data.

    Parameters
    ----------
    source : PermutationTest or Result
        What `permutation_test` returned, or a run with `permutations`.

    Returns
    -------
    Figure
    """
    test = record_of(
        source, PermutationTest, "permutation_test", "Give it again with `permutations`, which keeps its fits."
    )
    figure = canvas(2.6)
    axes = figure.subplots()
    counts, edges = np.histogram(test.null, 50, (min(*test.null, test.observed), max(*test.null, test.observed)))
    axes.stairs(counts, edges, fill=True, color=MUTED, label=f"{len(test.null):,} permutations")
    axes.axvline(test.observed, color=STABLE, label=f"observed {test.observed:.3f}, p = {test.p_value:.3g}")
    axes.set(xlabel=f"{_title(test.setup, test.statistic)}, the best over the grid", ylabel="permutations")
    axes.locator_params(axis="y", integer=True)
    figure.legend(loc="outside right center", labelcolor=INK)
    return figure


def _title(setup: Setup, score: str) -> str:
    return {
        "rss": f"Held-out {'deviance' if setup.model.logistic else 'RSS'}, relative",
        "correlation": "Held-out correlation of the views",
        "features": "Features selected",
    }[score]


def _layout(setup: Setup, table: pd.DataFrame) -> tuple[np.ndarray, str, pd.Series]:
    """Each point's place on the horizontal axis, that axis's name, and the line that the point is on."""
    views = setup.settings.views
    lines = table["gamma"].map(lambda gamma: f"gamma {gamma:g}" if setup.model.has_gamma else setup.model.title)
    lines = lines.replace("gamma 0", "gamma 0 (lasso)")
    if table["lam"].dtype.kind == "f":
        return table["lam"].to_numpy(), "lam", lines
    lams = table[[f"lam_{view}" for view in views]].to_numpy()
    if (
        len(views) == 2 and len(set(lams[:, 1])) < len(lams) and not setup.model.has_gamma
    ):  # A grid that crosses the two.
        lines = pd.Series([f"lam of {literal(views[1], 16)} {lam:.3g}" for lam in lams[:, 1]])
        return lams[:, 0], f"lam of {literal(views[0])}", lines
    return lams.mean(axis=1), "lam, the mean over views", lines
