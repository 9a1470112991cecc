"""Zille et al. (2018), Fig. 3: how well each model finds the true voxels and SNPs, over gamma and lam."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from common import LINES, MODELS, Outcome, main, penalty, selection_auc
from matplotlib.figure import Figure
from scipy.optimize import brentq
from scipy.special import expit, logit

GAMMAS, SHARES = (0, 0.25, 0.5, 0.75, 1), (0.75, 0.5, 0.3)
PARTS = "predictive", "correlated"


def make_views(rng: np.random.Generator, subjects: int, theta: np.ndarray, strength: float) -> list[np.ndarray]:
    signal = strength * rng.normal(size=(subjects, 1)) * theta[:, None]
    voxels, liability = signal + rng.normal(size=signal.shape)
    return [voxels, rng.binomial(2, expit(logit(rng.uniform(0.2, 0.4, theta.shape[1])) - liability))]


def correlation(views: Sequence[np.ndarray], theta: np.ndarray) -> float:
    """The paper's formula for the SNPs has a minus sign, which is left out here."""
    return -np.corrcoef(views[0] @ theta[0], views[1] @ theta[1])[0, 1]


def strength_for(wanted: float) -> float:
    """The scale of the latent trait at which the true scores correlate as wanted, in a large sample."""
    theta = np.random.default_rng(0).normal(size=(2, 100))
    theta /= np.sqrt(np.square(theta).mean(axis=1, keepdims=True))

    def excess(strength: float) -> float:
        return correlation(make_views(np.random.default_rng(1), 10_000, theta, strength), theta) - wanted

    return brentq(excess, 0, 0.5, xtol=1e-3)


def one_draw(seed: int, strength: float, shares: Sequence[float]) -> list[tuple]:
    rng, place = np.random.default_rng(seed), np.arange(1, 1001)
    theta = rng.normal(size=(2, 1000)) * (place <= 100)
    alpha = rng.normal(size=(2, 1000)) * ((place <= 100) | ((place >= 500) & (place <= 600)))
    views = make_views(rng, 200, theta, strength)
    y = rng.binomial(
        1, expit(5 * sum((view - view.mean(axis=0)) @ part for view, part in zip(views, alpha, strict=True)))
    )
    rows = []
    for gamma, share, name in product(GAMMAS, shares, MODELS):
        if name == "MT-CoReg" or 0 < gamma < 1:  # At either end the two are one model.
            fit = MODELS[name](gamma, penalty(name, gamma, share, views, y), tol=0.01).fit(views, y)
        predictive, correlated = fit.alpha_ if gamma < 1 else fit.theta_, fit.theta_ if gamma else fit.alpha_
        aucs = selection_auc(alpha, predictive), selection_auc(theta, correlated)
        rows.append((name, gamma, share, *aucs, correlation(views, theta), not fit.converged_))
    return rows


def experiment(draws: int = 100, unscaled_draws: int = 10, shares: Sequence[float] = SHARES) -> Outcome:
    """The paper's reading scales the signal down to a correlation of 0.3. The other takes its formulas as printed."""
    readings = {"correlation 0.3": (strength_for(0.3), draws), "unscaled": (1.0, unscaled_draws)}
    rows = [
        (reading, *row)
        for reading, (strength, count) in readings.items()
        for seed in range(count)
        for row in one_draw(seed, strength, shares)
    ]
    keys = ["reading", "model", "gamma", "share"]
    fits = pd.DataFrame(rows, columns=[*keys, *PARTS, "true_correlation", "unconverged"]).groupby(keys)
    table = fits.mean().assign(unconverged=fits["unconverged"].sum()).join(fits[list(PARTS)].sem().add_suffix("_se"))
    figure = Figure((13, 8), layout="constrained")
    for ax, (reading, part) in zip(figure.subplots(2, 2).flat, product(readings, PARTS), strict=True):
        for name, (colour, gamma) in product(MODELS, enumerate(GAMMAS)):
            curve = table.loc[reading, name, gamma][part]
            ax.plot(curve, LINES[name], color=f"C{colour}", marker=".", label=f"{name}, gamma {gamma}")
        ax.axhline(0.5, color="0.7", linewidth=0.8)
        ax.set(title=f"{part.title()} features: {reading}, {readings[reading][1]} draws", ylabel="mean AUC")
        ax.set_xlabel("lam, as a share of the least that selects nothing")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside right center")
    return table, figure


if __name__ == "__main__":
    main(experiment, __file__, __doc__)
