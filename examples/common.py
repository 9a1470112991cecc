"""What the papers' experiments share."""

import argparse
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

import coreg_dask as cd

MODELS = {"MT-CoReg": cd.MTCoReg, "CoReg": cd.CoReg}
LINES = {"MT-CoReg": "-", "CoReg": "--"}

Outcome = tuple[pd.DataFrame, Figure]


def penalty(model: str, gamma: float, share: float, views: Sequence[np.ndarray], y: np.ndarray) -> float:
    """This share of the least lam that selects nothing from two views, which makes models and gammas comparable."""
    columns, y = np.hstack(views), y - y.mean()
    highest = np.max(np.abs(y @ columns) / np.maximum(columns.std(axis=0), 1e-12)) / (len(y) * y.std())
    pull = 1 - gamma if model == "CoReg" and gamma < 1 else np.hypot(1 - gamma, gamma)
    return float(share * pull * highest)


def selection_auc(truth: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> float:
    """How well the sizes of the weights, over all views, rank the true features above the others."""
    real, ranks = np.concatenate(truth) != 0, rankdata(np.abs(np.concatenate(weights)))
    return float((ranks[real].mean() - (real.sum() + 1) / 2) / (~real).sum())


def main(experiment: Callable[[], Outcome], script: str, description: str | None) -> None:
    """Print an experiment's table, and save its figure under the script's name."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("-o", "--output", type=Path, default="figures", help="the figure's folder (default: figures)")
    folder = parser.parse_args().output
    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", cd.EmptyFitWarning)  # The top of a grid is meant to select little or nothing.
    with threadpool_limits(1):  # The matrices are too small to gain from more.
        table, figure = experiment()
    print(table.to_string(float_format=lambda value: f"{value:.0f}" if value >= 1000 else f"{value:.3g}", na_rep=""))
    figure.savefig(file := folder / f"{Path(script).stem}.png", dpi=110)
    print(f"The figure is {file}.")
