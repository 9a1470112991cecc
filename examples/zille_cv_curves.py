"""Zille et al. (2018), Fig. 4, on simulated data: held-out error and cross-view correlation over gamma and lam."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from cohort import extremes
from common import LINES, MODELS, Outcome, main, penalty
from matplotlib.figure import Figure

import coreg_dask as cd

GAMMAS, SHARES = (0, 0.5, 0.75, 0.99, 0.999, 1), tuple(np.geomspace(0.9, 0.15, 6))


def experiment(
    subjects: int = 571,
    features: int = 2000,
    folds: int = 10,
    gammas: Sequence[float] = GAMMAS,
    shares: Sequence[float] = SHARES,
) -> Outcome:
    """For each model and gamma, the table has the point of lowest RSS and the highest correlation of any point."""
    study, views, y = extremes(subjects, features)
    print(study)
    figure, rows = Figure((12, 4.5), layout="constrained"), {}
    axes = dict(zip(("rss", "correlation"), figure.subplots(1, 2), strict=True))
    for name, (colour, gamma) in product(MODELS, enumerate(gammas)):
        lams = [penalty(name, gamma, share, views, y) for share in shares]
        model = MODELS[name](gamma, tol=0.001)
        curve = cd.cross_validate(model, study, outcome="high", lam=lams, folds=folds, progress=False).table
        for score, ax in axes.items():
            style = {"linestyle": LINES[name], "color": f"C{colour}", "marker": ".", "elinewidth": 0.6}
            ax.errorbar(curve["lam"], curve[score], curve[f"{score}_se"], label=f"{name}, gamma {gamma}", **style)
        best = curve.loc[curve["rss"].idxmin(), ["lam", "rss", "rss_se", "correlation", "features"]].to_dict()
        extras = {"highest_correlation": curve["correlation"].max(), "unconverged": curve["unconverged"].sum()}
        rows[name, gamma] = best | extras
    axes["rss"].set(xscale="log", xlabel="lam", ylabel="held-out RSS, over that of the mean")
    axes["correlation"].set(xscale="log", xlabel="lam", ylabel="held-out correlation of the views' scores")
    figure.legend(*axes["rss"].get_legend_handles_labels(), loc="outside right upper")
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "gamma"]), figure


if __name__ == "__main__":
    main(experiment, __file__, __doc__)
