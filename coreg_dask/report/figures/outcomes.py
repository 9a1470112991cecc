"""Several outcomes in one figure: the confusion of classes, and the loci of all along the genome."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from coreg_dask.report.figures.canvas import INK, STABLE, canvas, literal, styled
from coreg_dask.report.figures.lines import along
from coreg_dask.store.meta import ViewMeta


@styled()
def draw_confusion(confusion: pd.DataFrame) -> Figure:
    figure = canvas(1.9 + 0.33 * len(confusion), 2.6 + 0.33 * len(confusion))
    axes, counts = figure.subplots(), confusion.to_numpy()
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="none")
    for (row, column), count in np.ndenumerate(counts):
        axes.text(
            column, row, f"{count:,}", ha="center", va="center", color="white" if shares[row, column] > 0.55 else INK
        )
    names = [literal(name, 16) for name in confusion.index]
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="given class", ylabel="true class")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


@styled()
def draw_loci(meta: ViewMeta, loci: pd.DataFrame, outcomes: list[str]) -> Figure:
    figure = canvas(1.0 + 0.2 * max(len(outcomes), 4))
    x, loci = along(axes := figure.subplots(), meta), loci[loci["outcome"].isin(outcomes)]
    rows, sizes = pd.Index(outcomes).get_indexer(loci["outcome"]), np.clip(loci["z_joint"] ** 2 / 1.5, 6, 120)
    axes.scatter(
        x[meta.features.index.get_indexer(loci["lead"])], rows, sizes, STABLE, alpha=0.7, linewidths=0, zorder=3
    )
    axes.set_yticks(range(len(outcomes)), [literal(name) for name in outcomes])
    axes.set_ylim(len(outcomes) - 0.3, -0.7)
    axes.grid(axis="y", color="#e3e8ed")
    return figure
