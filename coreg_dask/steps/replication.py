"""How a run's predictions and loci fare in new subjects whose outcome is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import draw
from coreg_dask.resampling.scores import agreement, auc

_DRAWS = 1_000
MEASURES = ["outcome", "measure", "value", "low", "high", "subjects"]


@dataclass(frozen=True, eq=False)
class NewSubjects:
    """Those who have both a prediction and the outcome, with their own covariates, ancestry and families."""

    design: Design
    baseline: np.ndarray
    prediction: np.ndarray
    """On the outcome's scale, or a probability. NaN throughout if the model predicts nothing."""
    scores: np.ndarray
    """(views, subjects), with NaN for a view that a subject lacks."""

    def measures(self, views: list[str]) -> pd.DataFrame:
        """The covariates are fitted anew here, so that a new site's offset counts neither for nor against the views."""
        found, design = [], self.design
        if design.outcome is not None and not np.isnan(self.prediction).all():
            found.append(with_intervals(design, self._of_prediction(design.outcome)))
        for m, q in combinations(range(len(views)), 2):
            both = ~np.isnan(self.scores[[m, q]]).any(axis=0)
            if both.sum() > design.covariates.shape[1] + 3:
                among = design.subset(both)
                pair = np.column_stack([among.rows().residual(each[both]) for each in self.scores[[m, q]]])[..., None]
                name = f"correlation of {views[m]} and {views[q]}"
                found.append(with_intervals(among, {name: lambda at, pair=pair: agreement(pair[at])}))
        return pd.concat(found) if found else pd.DataFrame(columns=MEASURES[1:])

    def _of_prediction(self, outcome: np.ndarray) -> dict[str, Callable[[np.ndarray], float]]:
        fitted, baseline = self.prediction, self.baseline
        left, added = (self.design.rows().residual(each) for each in (outcome, fitted - baseline))
        measures: dict[str, Callable[[np.ndarray], float]] = {
            "explained": lambda at: 1 - np.square(left - added)[at].sum() / np.square(left[at]).sum(),
            "calibration slope": lambda at: left[at] @ added[at] / (added[at] @ added[at] or np.nan),
            "mean error": lambda at: (fitted - outcome)[at].mean(),
        }
        if self.design.binary:
            measures["AUC"] = lambda at: auc(outcome[at], fitted[at])
            if np.ptp(baseline):
                measures["AUC beyond the covariates"] = lambda at: measures["AUC"](at) - auc(outcome[at], baseline[at])
        return measures


def with_intervals(design: Design, measures: Mapping[str, Callable[[np.ndarray], float]]) -> pd.DataFrame:
    """Each measure of some subjects, with its 95% interval from resampling whole families."""
    everyone = np.arange(design.subjects)
    draws = (everyone.repeat(draw(design, "bootstrap", number)) for number in range(_DRAWS))
    table = pd.DataFrame([[measure(at) for measure in measures.values()] for at in draws], columns=list(measures))
    values = [measure(everyone) for measure in measures.values()]
    limits = {"low": table.quantile(0.025).to_numpy(), "high": table.quantile(0.975).to_numpy()}
    return pd.DataFrame({"measure": list(measures), "value": values, **limits, "subjects": design.subjects})
