"""Held-out scores, with standard errors over the folds."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Bench
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.prediction import Predictor, linear

_SMALLEST_FOLD = 8  # subjects; below this a fold's own correlation is too coarse, and the folds' scores are pooled


def held_out(bench: Bench, design: Design, problem: Problem, solution: Solution, subjects: np.ndarray) -> np.ndarray:
    """(subjects, 2 + views * components): the prediction, that of the covariates alone, and the views' scores."""
    predictor = Predictor.of(bench.views, problem.rows, problem.outcome, solution)
    covariates = design.covariates[subjects]
    prediction, scores = predictor([view.reader(subjects) for view in bench.views], covariates)
    agreeing = predictor.agreeing(scores).reshape(-1, len(subjects))
    return np.vstack([prediction, linear(predictor.null, covariates), agreeing]).T


@dataclass(frozen=True)
class Scorer:
    """Scores the rows that `held_out` gave, fold after fold."""

    design: Design
    home: np.ndarray
    """Each subject's fold."""
    views: int
    predicts: bool
    logistic: bool

    @property
    def order(self) -> np.ndarray:
        """The subject of each row."""
        return np.argsort(self.home, kind="stable")[np.count_nonzero(self.home < 0) :]

    def __call__(self, rows: np.ndarray) -> dict[str, float]:
        fold = self.home[self.order]
        found = dict.fromkeys(["rss", "rss_se", "correlation", "correlation_se"], np.nan)
        if self.views > 1:
            scores = rows[:, 2:].reshape(len(rows), self.views, -1)
            pooled = np.bincount(fold).min() < _SMALLEST_FOLD
            found["correlation"], found["correlation_se"] = _over(fold, lambda some: agreement(scores[some]), pooled)
        if self.predicts and self.design.outcome is not None:
            y = self.design.outcome[self.order]
            loss, null = (np.bincount(fold, self._loss(y, rows[:, column])) for column in (0, 1))
            ratio = loss.sum() / null.sum()
            found["rss"], found["rss_se"] = ratio, _standard_error((loss - ratio * null) / null.mean())
            if self.logistic:
                found["deviance"] = loss.sum() / len(y)
            if self.design.binary:
                pooled = min(np.bincount(fold, y).min(), np.bincount(fold, 1 - y).min()) == 0
                found["auc"], found["auc_se"] = _over(fold, lambda some: auc(y[some], rows[some, 0]), pooled)
                if self.design.covariates.size:
                    found["auc_covariates"] = _over(fold, lambda some: auc(y[some], rows[some, 1]), pooled)[0]
        return {name: float(value) for name, value in found.items()}

    def _loss(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        return 2 * (np.logaddexp(0, prediction) - y * prediction) if self.logistic else np.square(y - prediction)


def auc(y: np.ndarray, score: np.ndarray) -> float:
    cases, controls = score[y == 1], np.sort(score[y == 0])
    beaten = np.searchsorted(controls, cases, "left") + np.searchsorted(controls, cases, "right")
    return beaten.mean() / (2 * len(controls)) if len(cases) and len(controls) else 0.5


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
