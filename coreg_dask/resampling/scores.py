"""Held-out predictions, and their scores with standard errors over the folds."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Workspace
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.prediction import Predictor, linear

_SMALLEST_FOLD = 8  # subjects; below this a fold's own correlation is too coarse, and the folds' scores are pooled


def apply_fit(
    workspace: Workspace, design: Design, problem: Problem, solution: Solution, subjects: np.ndarray
) -> np.ndarray:
    """(subjects, 2 + views * components): the prediction, that of the covariates alone, and the views' scores."""
    predictor = Predictor.of(workspace.views, problem.rows, problem.outcome, solution)
    covariates = design.covariates[subjects]
    prediction, scores = predictor([view.reader(subjects) for view in workspace.views], covariates)
    agreeing = predictor.agreeing(scores).reshape(-1, len(subjects))
    return np.vstack([prediction, linear(predictor.null, covariates), agreeing]).T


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
    score: Annotated[np.ndarray, "subject, view, component"]
    """The scores that are meant to agree between the views."""

    @classmethod
    def of(cls, fold: np.ndarray, rows: np.ndarray, views: int) -> "HeldOut":
        """From the rows that `apply_fit` gave, fold after fold. Subjects of fold -1 are left out."""
        rows = rows[np.argsort(by_fold(fold))]
        return cls(fold[fold >= 0], rows[:, 0], rows[:, 1], rows[:, 2:].reshape(len(rows), views, -1))

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    def scores(self, design: Design, *, predicts: bool, logistic: bool) -> dict[str, float]:
        """`rss` and `correlation`, which are NaN where they do not apply, and for two classes `auc`."""
        fold, found = self.fold, dict.fromkeys(["rss", "rss_se", "correlation", "correlation_se"], np.nan)
        if self.score.shape[1] > 1:
            pooled = np.bincount(fold).min() < _SMALLEST_FOLD
            found["correlation"], found["correlation_se"] = _over(fold, lambda at: agreement(self.score[at]), pooled)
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
