"""Held-out predictions, and their scores with standard errors over the folds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Annotated, Any

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.resampling.weights import view_weights
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.prediction import Predictor

_SMALLEST_FOLD = 8  # subjects; below this a fold's own correlation is too coarse, and the folds' scores are pooled
_LEAST_EVIDENCE = 10.83  # chi-squared with one degree of freedom, at 0.1%


def apply_fit(
    workspace: Workspace, design: Design, problem: Problem, solution: Solution, subjects: np.ndarray
) -> np.ndarray:
    """A row for each subject: the covariates' prediction, what each view adds to it, and then the views' scores."""
    predictor = Predictor.of(workspace.views, problem.rows, problem.outcome, solution)
    readers = [view.reader(subjects) for view in workspace.views]
    baseline, parts, scores = predictor(readers, design.covariates[subjects])
    return np.vstack([baseline, parts, predictor.agreeing(scores).reshape(-1, len(subjects))]).T


def by_fold(fold: np.ndarray) -> np.ndarray:
    """The subjects of the first fold, then of the second, and so on. Those of fold -1 take no part."""
    return np.argsort(fold, kind="stable")[np.count_nonzero(fold < 0) :]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """What the fits that did not see a subject say of that subject."""

    fold: Annotated[np.ndarray, "subject"]
    prediction: Annotated[np.ndarray, "subject"]
    """On the outcome's scale; log-odds under the logistic loss."""
    baseline: Annotated[np.ndarray, "subject"]
    """The prediction of the intercept and covariates alone."""
    parts: Annotated[np.ndarray | None, "subject, view"]
    """What each view adds to the baseline, before it is weighted. Runs of format 1 did not keep it."""
    score: Annotated[np.ndarray, "subject, view, component"]
    """The scores that are meant to agree between the views."""

    @classmethod
    def of(cls, fold: np.ndarray, rows: np.ndarray, views: int) -> HeldOut:
        """From the rows that `apply_fit` gave, fold after fold, with every view at full weight.

        Subjects of fold -1 are left out.
        """
        rows = rows[np.argsort(by_fold(fold))]
        baseline, parts, score = rows[:, 0].copy(), rows[:, 1 : 1 + views].copy(), rows[:, 1 + views :]
        return cls(fold[fold >= 0], baseline + parts.sum(axis=1), baseline, parts, score.reshape(len(rows), views, -1))

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    def weights(
        self, design: Design, logistic: bool, views: np.ndarray | None = None, subjects: Any = np.s_[:]
    ) -> np.ndarray:
        """The weights that predict these `subjects` best, from those of the views that `views` marks."""
        used = np.ones(self.score.shape[1], bool) if views is None else views
        if self.parts is None or design.outcome is None or len(used) == 1:
            return used / max(used.sum(), 1)
        outcome = design.outcome[design.active][subjects]
        return view_weights(self.parts[subjects] * used, self.baseline[subjects], outcome, logistic)

    def with_weights(self, weights: np.ndarray) -> HeldOut:
        """Predict each fold with its row of the (folds, views) `weights`."""
        assert self.parts is not None
        return replace(self, prediction=self.baseline + (self.parts * weights[self.fold]).sum(axis=1))

    def weighted(self, design: Design, logistic: bool, views: np.ndarray | None = None) -> HeldOut:
        """Predict each fold with the weights that suit the other folds."""
        return self.with_weights(
            np.array([self.weights(design, logistic, views, self.fold != k) for k in range(self.folds)])
        )

    def correlation(self, views: Any = np.s_[:]) -> tuple[float, float]:
        """The mean correlation of these views' scores, and its standard error."""
        score, pooled = self.score[:, views], int(np.bincount(self.fold).min()) < _SMALLEST_FOLD
        return _over(self.fold, lambda at: agreement(score[at]), pooled) if score.shape[1] > 1 else (np.nan, np.nan)

    def worth(self, design: Design, views: Any = None) -> float:
        """The count of independent subjects for the prediction, or for the agreement of these `views`."""
        if views is not None:
            return independent_subjects(design.families, *self.score[:, views, 0].T)
        assert design.outcome is not None
        left = design.rows().outcome(design.outcome)[0]
        return independent_subjects(design.families, self.prediction - self.baseline, left)

    def scores(self, design: Design, *, predicts: bool, logistic: bool) -> dict[str, float]:
        """`rss` and `correlation`, which are NaN where they do not apply, and for two classes `auc`."""
        fold, found = self.fold, dict.fromkeys(["rss", "rss_se"], np.nan)
        found["correlation"], found["correlation_se"] = self.correlation()
        if predicts and design.outcome is not None:
            y = design.outcome[design.active]
            loss, null = (np.bincount(fold, _loss(y, each, logistic)) for each in (self.prediction, self.baseline))
            ratio = loss.sum() / null.sum()
            found["rss"], found["rss_se"] = ratio, _standard_error((loss - ratio * null) / null.mean())
            if logistic:
                found["deviance"] = loss.sum() / len(y)
            if design.binary:
                found["auc"], found["auc_se"] = auc_over_folds(fold, y, self.prediction)
                if design.covariates.size:
                    found["auc_covariates"] = auc_over_folds(fold, y, self.baseline)[0]
        return {name: float(value) for name, value in found.items()}


def independent_subjects(families: np.ndarray, *values: np.ndarray) -> float:
    """How many unrelated subjects would tell as much about a correlation between two of these `values`.

    The design effect grows with the pairs of relatives, and with how alike they are in both values.
    """
    sizes, centred = np.bincount(families), [each - each.mean() for each in values if np.ptp(each) > 0]
    if not (pairs := sizes @ (sizes - 1) / len(families)) or not centred:
        return len(families)
    alike = [(np.square(np.bincount(families, each)).sum() / (each @ each) - 1) / pairs for each in centred]
    return len(families) / (1 + pairs * np.clip(alike, 0, 1).mean() ** 2)


def is_sizeable(unexplained: float, subjects: float) -> bool:
    """Whether leaving this share of the variance is a large gain for so many subjects: a likelihood ratio at 0.1%."""
    return bool(unexplained < np.exp(-_LEAST_EVIDENCE / subjects))


def _loss(y: np.ndarray, prediction: np.ndarray, logistic: bool) -> np.ndarray:
    return 2 * (np.logaddexp(0, prediction) - y * prediction) if logistic else np.square(y - prediction)


def auc(y: np.ndarray, score: np.ndarray) -> float:
    cases, controls = score[y == 1], np.sort(score[y == 0])
    beaten = np.searchsorted(controls, cases, "left") + np.searchsorted(controls, cases, "right")
    return beaten.mean() / (2 * len(controls)) if len(cases) and len(controls) else 0.5


def auc_over_folds(fold: np.ndarray, y: np.ndarray, score: np.ndarray) -> tuple[float, float]:
    """The AUC and its standard error. The folds are pooled if one of them lacks a class."""
    pooled = min(np.bincount(fold, y).min(), np.bincount(fold, 1 - y).min()) == 0
    return _over(fold, lambda at: auc(y[at], score[at]), pooled)


def _over(fold: np.ndarray, score: Callable[[np.ndarray], float], pooled: bool) -> tuple[float, float]:
    """A score's mean over the folds; or, pooled, its value on all of them with the jackknife's error."""
    each = np.array([score(fold != number if pooled else fold == number) for number in range(fold.max() + 1)])
    if pooled:
        return score(fold >= 0), _standard_error(each) * (len(each) - 1)
    return each.mean(), _standard_error(each)


def _standard_error(values: np.ndarray) -> float:
    return values.std(ddof=1) / np.sqrt(len(values))


def agreement(scores: np.ndarray) -> float:
    """The correlation of (subjects, views, components) scores, averaged over pairs of views and components."""
    centred = scores - scores.mean(axis=0)
    length = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(length > 1e-12 * np.abs(scores).max(axis=0), length, np.inf)
    pairs = list(combinations(range(scores.shape[1]), 2))
    return sum(np.vdot(unit[:, m], unit[:, q]) for m, q in pairs) / (len(pairs) * scores.shape[2])
