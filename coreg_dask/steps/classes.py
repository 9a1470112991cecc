"""Three or more classes: each is fitted against the rest, and a softmax turns those fits into probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.special import softmax

from coreg_dask.steps.tuning import Tuning


@dataclass(frozen=True, eq=False, repr=False)
class Classification:
    """How well the classes are told apart on held-out subjects. Tuning saw these subjects, so it is optimistic.

    Attributes
    ----------
    levels : list of str
        The classes.
    confusion : DataFrame
        `confusion.tsv`: for each true class, a row with the number of subjects who were given each class.
    balanced_error : float
        The share of a class's subjects who were given another, averaged over the classes.
    """

    levels: list[str]
    truth: Annotated[np.ndarray, "subject"]
    probability: Annotated[np.ndarray, "subject, level"]
    coefficients: Annotated[np.ndarray, "term, level"]
    """Of each class's prediction, and last of a constant."""

    @classmethod
    def of(cls, tunings: Mapping[str, Tuning]) -> Classification:
        """The tunings share their subjects and their folds."""
        (predictions, truth), fold = _held_out(list(tunings.values())), next(iter(tunings.values())).held_out.fold
        probability = np.empty(predictions.shape)
        for number in range(fold.max() + 1):
            own = fold == number
            probability[own] = _probabilities(_calibrate(predictions[~own], truth[~own]), predictions[own])
        return cls(list(tunings), truth, probability, _calibrate(predictions, truth))

    def probabilities(self, tunings: Sequence[Tuning], predictions: np.ndarray, views: np.ndarray) -> np.ndarray:
        """For new subjects, from the classes' (subjects, levels) predictions, which rest on the marked `views`."""
        return _probabilities(self.coefficients if views.all() else _calibrate(*_held_out(tunings, views)), predictions)

    @property
    def confusion(self) -> pd.DataFrame:
        return confusion_matrix(self.levels, self.truth, self.probability.argmax(axis=1))

    @property
    def balanced_error(self) -> float:
        return balanced_error(self.truth, self.probability.argmax(axis=1))

    def __repr__(self) -> str:
        return f"<Classification into {len(self.levels)} classes: balanced error {self.balanced_error:.3f}>"


def confusion_matrix(levels: list[str], truth: np.ndarray, given: np.ndarray) -> pd.DataFrame:
    counts = np.bincount(truth * len(levels) + given, minlength=len(levels) ** 2).reshape(len(levels), -1)
    return pd.DataFrame(counts, pd.Index(levels, name="true class"), levels)


def balanced_error(truth: np.ndarray, given: np.ndarray) -> float:
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, truth != given)[sizes > 0] / sizes[sizes > 0]))


def _held_out(tunings: Sequence[Tuning], views: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    designs = [each.setup.cohort.design for each in tunings]
    predictions = [
        each.held_out.weighted(design, each.setup.model.logistic, views).prediction
        for each, design in zip(tunings, designs, strict=True)
    ]
    return np.column_stack(predictions), np.argmax([np.asarray(design.outcome) for design in designs], axis=0)


def _calibrate(predictions: np.ndarray, truth: np.ndarray) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # Workers have no need of scikit-learn.

    mean, scale = predictions.mean(axis=0), np.sqrt(predictions.var(axis=0).mean()) or 1.0
    fit = LogisticRegression(tol=1e-10, solver="newton-cholesky").fit((predictions - mean) / scale, truth)
    found = np.zeros((predictions.shape[1] + 1, predictions.shape[1]))
    found[-1] = -np.inf  # for a class that these subjects lack
    slopes, intercepts = fit.coef_.T / scale, fit.intercept_ - fit.coef_ @ mean / scale
    found[:, fit.classes_] = np.pad(np.vstack([slopes, intercepts]), ((0, 0), (len(fit.classes_) - len(intercepts), 0)))
    return found


def _probabilities(coefficients: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return softmax(predictions @ coefficients[:-1] + coefficients[-1], axis=1)
