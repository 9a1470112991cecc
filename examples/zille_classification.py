"""Zille et al. (2018), Fig. 5, on simulated data: an SVM on MT-CoReg's features, beside selection by t-test."""

from collections.abc import Sequence

import pandas as pd
from cohort import extremes
from common import Outcome, main, penalty
from matplotlib.figure import Figure

import coreg_dask as cd

GAMMAS, SHARES = (0, 0.5, 0.75, 0.99, 1), (0.6, 0.4, 0.25)


def experiment(subjects: int = 571, features: int = 2000, folds: int = 10, gammas: Sequence[float] = GAMMAS) -> Outcome:
    """Each outer fold tunes lam, selects and trains for itself. Errors are in percent."""
    study, views, y = extremes(subjects, features)
    print(study)
    parts = {}
    for gamma in gammas:
        lams = [penalty("MT-CoReg", gamma, share, views, y) for share in SHARES]
        model = cd.MTCoReg(gamma, tol=0.001)
        nested = cd.nested_cross_validate(model, study, outcome="high", lam=lams, folds=folds, progress=False)
        print(f"gamma {gamma}: {nested.table['converged'].sum()} of {folds} outer fits converged")
        parts[gamma] = nested.classification.set_index(["views", "selection"])
    found = pd.concat(parts, names=["gamma"])
    table = found[["features"]].assign(error=100 * (1 - found["accuracy"]), se=100 * found["accuracy_se"]).unstack()
    figure = Figure((12, 4), layout="constrained")
    for ax, view in zip(figure.subplots(1, 3, sharey=True), found.index.unique("views"), strict=True):
        part = table.xs(view, level="views")
        part["error"].plot.bar(yerr=part["se"], ax=ax, rot=0, title=view, ylabel="held-out error (%)", legend=False)
    figure.legend(
        ax.get_legend_handles_labels()[0], ["MT-CoReg", "t-test"], loc="outside right upper", title="Selected by"
    )
    return table.drop(columns=("features", "t-test")), figure


if __name__ == "__main__":
    main(experiment, __file__, __doc__)
