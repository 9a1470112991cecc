"""A replication's figures. Points carry no IDs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from coreg_dask.report.figures.canvas import ACCENT, INK, MUTED, STABLE, canvas, literal, styled
from coreg_dask.report.figures.subjects import against_outcome, roc
from coreg_dask.steps.replication import NewSubjects


@styled()
def draw_predictions(subjects: NewSubjects, name: str) -> Figure:
    outcome, name = np.asarray(subjects.design.outcome), literal(name, 24)
    fitted = subjects.prediction
    figure = canvas(3.1, 7.2)
    left, right = figure.subplots(1, 2)
    if subjects.design.binary:
        roc(left, outcome, fitted, subjects.baseline if np.ptp(subjects.baseline) else None)
    else:
        against_outcome(left, outcome, fitted, name)
    groups = np.array_split(np.argsort(fitted), np.clip(len(fitted) // 15, 2, 10))
    means, errors = np.array([(outcome[at].mean(), 2 * outcome[at].std() / np.sqrt(len(at))) for at in groups]).T
    right.errorbar([fitted[at].mean() for at in groups], means, errors, fmt="o", color=ACCENT, ms=4, linewidth=1)
    right.axline((fitted.mean(), fitted.mean()), slope=1, color=INK, linewidth=0.8)
    right.set(xlabel="mean prediction", ylabel=f"{'share with' if subjects.design.binary else 'mean'} {name}")
    return figure


@styled()
def draw_effects(loci: pd.DataFrame) -> Figure:
    figure = canvas(3.4, 4.4)
    axes = figure.subplots()
    for passed, colour, label in ((False, MUTED, "not replicated"), (True, STABLE, "replicated")):
        own = loci[loci["replicated"] == passed]
        axes.plot(own["beta"] / own["se"], own["beta_new"] / own["se_new"], "o", color=colour, ms=4, mew=0, label=label)
    for line in (axes.axhline, axes.axvline):
        line(0, color=INK, linewidth=0.6)
    axes.set(xlabel="z in the run", ylabel="z in the new subjects")
    axes.legend(loc="upper left")
    return figure
