"""The verdict: whether the outcome is predicted, and whether the views agree, on held-out subjects."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from coreg_dask.steps.nested import Nested
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.tuning import Tuning

_LEVEL = 0.05  # of a permutation test
_CONFIDENCE = 0.99  # one-sided; strict, because the best of a grid is picked for its luck as well
_LEAST_EVIDENCE = 10.83  # chi-squared with one degree of freedom, at 0.1%


@dataclass(frozen=True)
class Verdict:
    """None means that the question does not apply."""

    outcome_predicted: bool | None
    views_agree: bool | None


def judge(tuning: Tuning, nested: Nested | None, test: PermutationTest | None) -> Verdict:
    """Go by the permutation test, or else by nested cross-validation, or else by the tuning scores."""

    def holds(name: str, point: int) -> bool | None:
        if test and test.statistic == name and 1 / (1 + len(test.null)) <= _LEVEL:
            return test.p_value <= _LEVEL
        scores = nested.scores if nested else tuning.scores_at(point)
        if np.isnan(scores[name]):
            return None
        return beyond_luck(scores, name, tuning.held_out.folds, len(tuning.held_out.fold))

    return Verdict(holds("rss", tuning.best), holds("correlation", tuning.chosen))


def beyond_luck(scores: dict[str, float], name: str, folds: int, subjects: int) -> bool:
    """Whether "rss" is clearly below 1, or "correlation" clearly above 0.

    A feature that matches the outcome by chance does so in every fold, so the folds can agree on a gain that is luck.
    The gain must therefore also be large for so many subjects, as a likelihood-ratio test would ask.
    """
    score = scores[name]
    gain, unexplained = (1 - score, score) if name == "rss" else (score, 1 - score**2)
    steady = gain > stdtrit(folds - 1, _CONFIDENCE) * scores[f"{name}_se"]
    return bool(steady and unexplained < np.exp(-_LEAST_EVIDENCE / subjects))
