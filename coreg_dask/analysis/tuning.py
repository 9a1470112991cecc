"""The results of cross-validation, plain and nested."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from coreg_dask.analysis.settings import Settings
from coreg_dask.design.cohort import Cohort
from coreg_dask.resampling.jobs import Arrays
from coreg_dask.resampling.nested import SELECTIONS
from coreg_dask.resampling.scores import Scorer
from coreg_dask.resampling.tuning import Tuned
from coreg_dask.solvers.recipe import Point

if TYPE_CHECKING:
    from coreg_dask.models.base import MultiView

_CONFIDENCE = 0.99  # one-sided; strict, because the best of a grid is picked for its luck as well
_LEAST_EVIDENCE = 10.83  # chi-squared with one degree of freedom, at 0.1%


def beyond_luck(scores: dict[str, float], name: str, folds: int, subjects: int) -> bool:
    """Whether "rss" is clearly below 1, or "correlation" clearly above 0.

    A feature that matches the outcome by chance does so in every fold, so the folds can agree on a gain that is luck.
    The gain must therefore also be large for so many subjects, as a likelihood-ratio test would ask.
    """
    score = scores[name]
    gain, unexplained = (1 - score, score) if name == "rss" else (score, 1 - score**2)
    steady = gain > stdtrit(folds - 1, _CONFIDENCE) * scores[f"{name}_se"]
    return bool(steady and unexplained < np.exp(-_LEAST_EVIDENCE / subjects))


def point_columns(settings: Settings, points: list[Point]) -> dict[str, Any]:
    """`lam` is a number, or where the views' differ, text such as 0.015:0.065 with a column for each view."""
    columns: dict[str, Any] = {"gamma": [np.nan if settings.recipe.canonical else point.gamma for point in points]}
    if all(len(set(point.lam)) == 1 for point in points):
        return columns | {"lam": [point.lam[0] for point in points]}
    per_view = {f"lam_{view}": [point.lam[m] for point in points] for m, view in enumerate(settings.views)}
    return columns | {"lam": [point.text for point in points]} | per_view


@dataclass(eq=False, repr=False)
class Tuning:
    """Held-out scores over a grid. Those of the chosen point are tuning scores, and so optimistic."""

    settings: Settings
    cohort: Cohort
    tuned: Tuned

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each point, with the mean count of features selected in all and in each view."""
        tuned, points = self.tuned, point_columns(self.settings, self.tuned.points)
        table = pd.DataFrame({name: points.pop(name) for name in ("gamma", "lam")}).join(pd.DataFrame(tuned.scores))
        table["features"] = tuned.selected.sum(axis=1)
        table[[f"features_{view}" for view in self.settings.views]] = tuned.selected
        table = table.assign(**points, unconverged=tuned.unconverged, chosen=table.index == tuned.chosen)
        return table.sort_values("gamma", kind="stable", ignore_index=True)

    @property
    def point(self) -> Point:
        return self.tuned.points[self.tuned.chosen]

    @property
    def scores(self) -> dict[str, float]:
        """The chosen point's."""
        return self.tuned.scores[self.tuned.chosen]

    @property
    def folds(self) -> pd.Series:
        """The fold in which each subject was held out."""
        return pd.Series(self.tuned.home, self.cohort.subjects, name="fold")

    @property
    def best_model(self) -> "MultiView":
        """An unfitted estimator at the chosen point."""
        from coreg_dask.models.catalogue import estimator

        model = estimator(self.settings.recipe, self.point)
        model.tuned_over_ = {
            "gamma": None if self.settings.recipe.canonical else self.settings.gamma,
            "lam": self.settings.lam,
        }
        return model

    def __repr__(self) -> str:
        gamma = "" if self.settings.recipe.canonical else f"gamma {self.point.gamma:g}, "
        return f"<Tuning of {self.settings.recipe.title} over {len(self.table)} points: {gamma}lam {self.point.text}>"

    def _repr_html_(self) -> str:
        return self.table[self.table["chosen"]].drop(columns="chosen").to_html(index=False, float_format="%.3g")


@dataclass(eq=False, repr=False)
class Nested:
    """Held-out performance with the tuning inside each outer fold."""

    settings: Settings
    cohort: Cohort
    scorer: Scorer
    arrays: Arrays

    @cached_property
    def scores(self) -> dict[str, float]:
        """`rss` and `correlation`, `auc` for two classes and `deviance` under the logistic loss."""
        return self.scorer(self.arrays["held_out"])

    @property
    def table(self) -> pd.DataFrame:
        """What each outer fold chose."""
        points = [Point(gamma, tuple(lam)) for gamma, *lam in self.arrays["point"].tolist()]
        counts = {f"features_{view}": self.arrays["selected"][:, m] for m, view in enumerate(self.settings.views)}
        columns = {"fold": range(len(points)), **point_columns(self.settings, points), **counts}
        return pd.DataFrame(columns).assign(converged=self.arrays["converged"])

    @property
    def predictions(self) -> pd.Series | None:
        """Each subject's held-out prediction; log-odds under the logistic loss. There is none without an outcome."""
        if not self.scorer.predicts or self.cohort.outcome is None:
            return None
        return pd.Series(self._by_subject(self.arrays["held_out"][:, 0]), self.cohort.subjects, name="prediction")

    @property
    def folds(self) -> pd.Series:
        """The outer fold in which each subject was held out."""
        return pd.Series(self.scorer.home, self.cohort.subjects, name="fold")

    def _by_subject(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self.scorer.order)]

    @cached_property
    def classification(self) -> pd.DataFrame | None:
        """A linear SVM on the model's features and on as many chosen by t-test, per view and for all views jointly.

        A measured outcome is split at the training subjects' median. There is none for CCA.
        """
        if "margins" not in self.arrays:
            return None
        classes, fold = self.arrays["classes"], self.scorer.home[self.scorer.order]
        counts = self.arrays["selected"].mean(axis=0)
        names = [*self.settings.views, "+".join(self.settings.views)][: len(counts) + (len(counts) > 1)]
        design = replace(self.scorer.design, outcome=self._by_subject(classes), binary=True)
        scorer, rows = replace(self.scorer, design=design, views=1, logistic=False), []
        for place, (view, features) in enumerate(zip(names, [*counts, counts.sum()], strict=False)):
            for number, selection in enumerate(SELECTIONS):
                margin = self.arrays["margins"][:, number, place]
                right = (margin > 0) == classes
                error = (np.bincount(fold, right) / np.bincount(fold)).std(ddof=1) / np.sqrt(fold.max() + 1)
                auc = scorer(np.column_stack([margin, np.zeros(len(margin))]))["auc"]
                rows.append((view, selection, features, right.mean(), error, auc))
        return pd.DataFrame(rows, columns=["views", "selection", "features", "accuracy", "accuracy_se", "auc"])

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {value:.3g}" for name, value in self.scores.items() if not np.isnan(value))
        return f"<Nested cross-validation: {scores}>"
