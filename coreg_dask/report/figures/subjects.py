"""Held-out subjects as points, which carry no IDs."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coreg_dask.analysis.findings import Findings
from coreg_dask.report.figures.canvas import ACCENT, INK, MUTED, STABLE, canvas, literal, styled
from coreg_dask.resampling.scores import auc

_MOST_PAIRS = 3


@styled()
def draw_held_out(result: Findings) -> Figure:
    """The predictions against the outcome, or the ROC curve; and the scores of one view against another's."""
    held_out, outcome, views = (
        (result.nested or result.tuning).held_out,
        result.cohort.design.outcome,
        list(result.metas),
    )
    pairs = [(m, q) for q in range(len(views)) for m in range(q)][:_MOST_PAIRS]
    count, name = result.tuning.predicts + len(pairs), literal(result.settings.outcome, 24)
    figure = canvas(3.2, min(9.0, 1.0 + 3.3 * count))
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    if result.tuning.predicts and outcome is not None:
        covariates = held_out.baseline if result.cohort.design.covariates.size else None
        if result.cohort.design.binary:
            roc(panels.pop(0), outcome, held_out.prediction, covariates)
        else:
            against_outcome(panels.pop(0), outcome, held_out.prediction, name)
    for axes, (m, q) in zip(panels, pairs, strict=True):
        look = {"color": ACCENT} if outcome is None else {"c": outcome, "cmap": "coolwarm"}
        dots = _scatter(axes, held_out.score[:, m, 0], held_out.score[:, q, 0], **look)
        axes.set(xlabel=f"score of {literal(views[m], 20)}", ylabel=f"score of {literal(views[q], 20)}")
    if pairs and outcome is not None:
        binary = result.cohort.design.binary
        bar = figure.colorbar(dots, ax=panels[-1], label=name, ticks=[0, 1] if binary else None)  # type: ignore[arg-type]
        if binary and result.cohort.outcome:
            bar.set_ticklabels(["others", literal(result.cohort.outcome.positive, 12)])
    return figure


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray, **look: object) -> object:
    """As a picture, since vectors would list each subject's exact values in the study's order."""
    axes.locator_params(nbins=5)
    return axes.scatter(x, y, s=np.clip(4000 / len(x), 1, 16), linewidths=0, alpha=0.85, rasterized=True, **look)  # type: ignore[arg-type]


def against_outcome(axes: Axes, outcome: np.ndarray, prediction: np.ndarray, name: str) -> None:
    _scatter(axes, prediction, outcome, color=ACCENT)
    axes.axline((prediction.mean(), prediction.mean()), slope=1, color=INK, linewidth=0.8)
    axes.set(xlabel="prediction", ylabel=name)


def roc(axes: Axes, outcome: np.ndarray, prediction: np.ndarray, baseline: np.ndarray | None) -> None:
    for values, colour, label in ((baseline, MUTED, "covariates"), (prediction, STABLE, "model")):
        if values is not None:
            cuts = np.append(np.inf, np.quantile(values, np.linspace(1, 0, 201), method="lower"))
            rates = [np.mean(values[outcome == side, None] >= cuts, axis=0) for side in (0, 1)]
            axes.plot(*rates, color=colour, label=f"{label}, AUC {auc(outcome, values):.2f}")
    axes.plot([0, 1], [0, 1], color=INK, linestyle=":", linewidth=0.8)
    axes.set(xlabel="1 - specificity", ylabel="sensitivity")
    axes.legend(loc="lower right")
