"""Zille et al. (2018), Fig. 2: MT-CoReg beside CoReg on 25 subjects and two views of 25 features."""

from itertools import product

import numpy as np
import pandas as pd
from common import MODELS, Outcome, main, penalty, selection_auc
from matplotlib.figure import Figure

GAMMAS, SHARE = (0, 0.25, 1), 0.2
PUBLISHED = {"MT-CoReg": (0.99, 0.985), "CoReg": (0.94, 0.78)}  # one draw, at gamma 0.25
FEATURES = np.arange(1, 26)


def generate(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The views, the outcome, and the true alpha and theta."""
    rng = np.random.default_rng(seed)
    shared = (FEATURES >= 10) & (FEATURES <= 15)
    alpha, theta = rng.uniform(0.5, 1.5, (2, 2, 25)) * rng.choice([-1, 1], (2, 2, 25))
    alpha, theta = alpha * (shared | (FEATURES <= 5)), theta * shared
    views = rng.normal(size=(2, 25, 25)) + rng.normal(size=(25, 1)) * theta[:, None]
    return views, views[0] @ alpha[0] + views[1] @ alpha[1] + rng.normal(size=25), alpha, theta


def experiment(draws: int = 100) -> Outcome:
    figure, rows = Figure((13, 8), layout="constrained"), []
    axes = figure.subplots(4, 4, sharex=True, sharey="row").reshape(4, 2, 2)
    for seed in range(draws):
        views, y, alpha, theta = generate(seed)
        for (row, gamma), (side, name) in product(enumerate(GAMMAS, 1), enumerate(MODELS)):
            fit = MODELS[name](gamma, penalty(name, gamma, SHARE, views, y)).fit(list(views), y)
            aucs = selection_auc(alpha, fit.alpha_), selection_auc(theta, fit.theta_ if gamma else fit.alpha_)
            rows.append((gamma, name, *aucs, not fit.converged_))
            if seed == 0:
                draw(axes[row, side], f"{name}, gamma {gamma}", fit.alpha_, fit.theta_)
        if seed == 0:
            for pair in axes[0]:
                draw(pair, "Truth", alpha, theta)
    figure.legend(*axes[0, 0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel("feature")
    figure.supylabel("weight, in the first draw")
    fits = pd.DataFrame(rows, columns=["gamma", "model", "predictive", "correlated", "unconverged"])
    summaries = ["first", "mean", "std", "max"]
    table = fits.groupby(["gamma", "model"]).agg(
        {"predictive": summaries, "correlated": summaries, "unconverged": "sum"}
    )
    for place, part in enumerate(("predictive", "correlated")):
        table[part, "paper"] = pd.Series({(0.25, name): aucs[place] for name, aucs in PUBLISHED.items()})
    return table[["predictive", "correlated", "unconverged"]], figure


def draw(axes: np.ndarray, title: str, alpha: np.ndarray, theta: np.ndarray) -> None:
    for m, ax in enumerate(axes):
        ax.axvspan(0.5, 5.5, color="0.95")
        ax.axvspan(9.5, 15.5, color="0.88")
        ax.plot(FEATURES, alpha[m], "o-", markersize=3, label="alpha (predictive)")
        ax.plot(FEATURES, theta[m], ".--", color="C3", label="theta (correlated)")
        ax.set_title(f"{title}, view {m + 1}", fontsize=10)


if __name__ == "__main__":
    main(experiment, __file__, __doc__)
