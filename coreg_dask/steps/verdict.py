"""The verdict: which views predict the outcome on held-out subjects, which agree, and what they agree about."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from coreg_dask.resampling.scores import HeldOut, agreement, is_sizeable
from coreg_dask.steps.nested import Nested
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.setup import Setup
from coreg_dask.steps.tuning import Tuning

_LEVEL = 0.05  # of a permutation test
_CONFIDENCE = 0.99  # one-sided; strict, because the best of a grid is picked for its luck as well
_ABOUT_OUTCOME = 0.1  # of two views' correlation must run through the outcome


@dataclass(frozen=True, eq=False)
class Verdict:
    """None means that the question does not apply, or for the tables that a run of format 1 did not ask it."""

    outcome_predicted: bool | None
    views_agree: bool | None
    views: pd.DataFrame | None = None
    """Each `view` by itself: its `rss`, its `weight` in the prediction, and whether it `predicts`."""
    pairs: pd.DataFrame | None = None
    """Each pair of views: their `correlation`, whether they `agree`, and whether that is `about_outcome`."""

    def earning(self, views: list[str]) -> list[str]:
        """The views whose features the answer speaks for: those that predict, or with no outcome, those that agree."""
        if self.views is not None:
            return self.views["view"][self.views["predicts"]].tolist()
        if self.pairs is not None:
            return [view for view in views if view in self.pairs[self.pairs["agree"]][["view_1", "view_2"]].to_numpy()]
        return views if self.outcome_predicted or self.views_agree else []


def judge(tuning: Tuning, nested: Nested | None, test: PermutationTest | None) -> Verdict:
    """Go by the permutation test, or else by nested cross-validation, or else by the tuning scores."""
    setup, held_out = tuning.setup, (nested or tuning).held_out
    tested = {test.statistic: test.p_value <= _LEVEL} if test and 1 / (1 + len(test.null)) <= _LEVEL else {}
    predicted = agree = views = pairs = None
    if tuning.predicts:
        scores = nested.scores if nested else tuning.scores_at(tuning.best)
        clear = _beyond_luck(scores, "rss", held_out.folds, held_out.worth(setup.cohort.design))
        predicted, views = tested.get("rss", clear), _views(setup, held_out)
        views = views.assign(
            weight=tuning.view_weights, predicts=_credited(views["predicts"], -views["rss"], predicted)
        )
    if len(setup.metas) > 1:
        pairs = _pairs(setup, held_out)
        agree = tested.get("correlation", bool(pairs["agree"].any()))
        pairs["agree"] = _credited(pairs["agree"], pairs["correlation"], agree)
        if "through_outcome" in pairs:
            pairs["about_outcome"] = pairs["agree"] & (
                pairs["through_outcome"] >= _ABOUT_OUTCOME * pairs["correlation"]
            )
    return Verdict(predicted, agree, views, pairs)


def _credited(passes: pd.Series, merit: pd.Series, overall: bool) -> pd.Series:
    """If the whole passes and none of its parts does alone, the best of them is credited. If it fails, none is."""
    return (passes if passes.any() else merit == merit.max()) & overall


def _views(setup: Setup, held_out: HeldOut) -> pd.DataFrame:
    rows, design, logistic = [], setup.cohort.design, setup.model.logistic
    for view, alone in zip(setup.metas, np.eye(len(setup.metas), dtype=bool), strict=True):
        own = replace(held_out.weighted(design, logistic, alone), score=held_out.score[:, alone])
        scores = own.scores(design, predicts=True, logistic=logistic)
        shown: dict[str, object] = {"view": view}
        shown |= {name: scores[name] for name in ("rss", "rss_se", "auc") if name in scores}
        # The point was not chosen for this view's luck, and the model as a whole has had to pass the stricter check.
        predicts = is_sizeable(scores["rss"], own.worth(design)) and 1 - scores["rss"] > scores["rss_se"]
        rows.append(shown | {"predicts": predicts})
    return pd.DataFrame(rows)


def _pairs(setup: Setup, held_out: HeldOut) -> pd.DataFrame:
    rows, views, design = [], list(setup.metas), setup.cohort.design
    for m, q in combinations(range(len(views)), 2):
        correlation, error = held_out.correlation([m, q])
        scores = {"correlation": correlation, "correlation_se": error}
        row: dict[str, object] = {"view_1": views[m], "view_2": views[q]}
        row |= scores | {"agree": _beyond_luck(scores, "correlation", held_out.folds, held_out.worth(design, [m, q]))}
        if design.outcome is not None:
            # If the outcome were all that two scores share, their correlation would be the product of these two.
            outcome = design.rows().outcome(design.outcome)[0]
            first, second = (
                agreement(np.column_stack([held_out.score[:, at, 0], outcome])[..., None]) for at in (m, q)
            )
            row |= {"outcome_1": first, "outcome_2": second, "through_outcome": first * second}
        rows.append(row)
    return pd.DataFrame(rows)


def _beyond_luck(scores: dict[str, float], name: str, folds: int, subjects: float) -> bool:
    """Whether "rss" is clearly below 1, or "correlation" clearly above 0.

    A feature that matches the outcome by chance does so in every fold, so the folds can agree on a gain that is luck.
    The gain must therefore also be large for so many subjects, as a likelihood-ratio test would ask.
    """
    score = scores[name]
    gain, unexplained = (1 - score, score) if name == "rss" else (score, 1 - score**2)
    steady = gain > stdtrit(folds - 1, _CONFIDENCE) * scores[f"{name}_se"]
    return bool(steady and is_sizeable(unexplained, subjects))
