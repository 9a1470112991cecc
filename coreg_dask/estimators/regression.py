"""MT-CoReg, CoReg and the lasso."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from coreg_dask.errors import InputError
from coreg_dask.estimators.base import MultiView
from coreg_dask.estimators.inputs import Views, check_row_order, unmasked
from coreg_dask.models.regression import CoRegModel, MTCoRegModel
from coreg_dask.readers.cells import is_number
from coreg_dask.settings import Settings


def _is_logistic(model: Any) -> bool:
    return getattr(model, "loss", None) == "logistic"


class _Regression(MultiView):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if _is_logistic(self):
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags(multi_class=False)
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    def fit(self, X: Views, y: Any = None, covariates: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a list of (subjects, features) views, or to one matrix that `widths` divides.

        NaN in a view counts for nothing. `covariates` is an array or a DataFrame, whose text and categorical
        columns are categories. A subject with `sample_weight` k counts k times.
        """
        check_row_order(X, y=y, covariates=covariates, sample_weight=sample_weight)
        self._fit(self._views(X, reset=True), None if y is None else self._outcome(y), covariates, sample_weight)
        self._has_outcome = y is not None
        return self

    def _outcome(self, y: Any) -> np.ndarray:
        y = column_or_1d(unmasked(y), warn=True)
        if (gaps := np.flatnonzero(pd.isna(y))).size:
            raise InputError(f"y is NaN in row {gaps[0]}. Leave that subject out.")
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y", ensure_min_samples=2)
        if not _is_logistic(self):
            if word := next((cell for cell in y.tolist() if isinstance(cell, str) and not is_number(cell)), None):
                raise InputError(
                    f"y holds {word!r}, where a number is needed. Code two classes as 0 and 1, or use "
                    'MTCoReg(loss="logistic").'
                )
            y = check_array(y, ensure_2d=False, dtype=float, input_name="y")
            if not np.ptp(y):
                raise InputError(
                    f"The outcome is constant, {y[0]:g} for everyone, which leaves one class and nothing to predict."
                )
            return y
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(f"Only binary classification is supported. y has {len(self.classes_)} class(es).")
        return codes.astype(float)

    def _prediction(self, X: Views, covariates: Any) -> np.ndarray:
        prediction = self._apply(X, covariates)[0]
        if not self._has_outcome:
            raise InputError("The model was fitted without y, so it has scores from `transform` and no prediction.")
        return prediction

    def transform(self, X: Views, covariates: Any = None) -> Any:
        """Return the views' scores, X theta (X alpha for the lasso), with the covariates' part removed.

        A list of views gives a list of scores. One matrix gives one matrix, with the views' scores side by side.
        """
        return self._shaped(X, self._apply(X, covariates)[1])

    def predict(self, X: Views, covariates: Any = None) -> np.ndarray:
        """Return the views' weighted predictions on the outcome's scale, or under the logistic loss the class."""
        prediction = self._prediction(X, covariates)
        return self.classes_[(prediction > 0).astype(int)] if _is_logistic(self) else prediction

    @available_if(_is_logistic)
    def decision_function(self, X: Views, covariates: Any = None) -> np.ndarray:
        """Return the log-odds of `classes_[1]`, weighted over the views."""
        return self._prediction(X, covariates)

    @available_if(_is_logistic)
    def predict_proba(self, X: Views, covariates: Any = None) -> np.ndarray:
        return expit(np.outer(self.decision_function(X, covariates), [-1, 1]))

    def score(self, X: Views, y: Any, covariates: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return R squared, or under the logistic loss the accuracy."""
        check_row_order(X, y=y, covariates=covariates, sample_weight=sample_weight)
        measure = accuracy_score if _is_logistic(self) else r2_score
        return measure(y, self.predict(X, covariates), sample_weight=sample_weight)


class MTCoReg(_Regression):
    """Multi-task collaborative regression (Zille et al. 2018). At gamma 0, or with one view, it is the lasso.

    With t_q the score X_q theta_q scaled to mean square 1, the views take turns, and view m minimises::

        (1 - gamma)/(2n) |y - X_m alpha|^2 + gamma/(2n) sum_{q != m} |t_q - X_m theta|^2
            + lam sum_j |(alpha_j, theta_j)|

    Parameters
    ----------
    gamma : float, optional
        From 0 (prediction alone) to 1 (agreement alone). None is tuned by `cross_validate`, and is otherwise 0.5.
    lam : float or tuple of float, optional
        The penalty, or a tuple with one for each view. None is tuned by `cross_validate`, and is otherwise 0.1.
    loss : {"squared", "logistic"}
        The logistic loss is for an outcome of two classes.
    init : {"outcome", "ridge"}
        Start every t_q at the outcome, or at the ridge CCA scores as the paper does.
    tol : float
        The optimality at which a fit has converged.
    max_iter : int
        The most sweeps over the views.
    widths : sequence of int, optional
        How to divide one matrix into views. One of them may be -1, for the rest.
    view_weights : sequence of float, optional
        How much each view's prediction counts. None gives their mean. A `best_model` has the weights from tuning.

    Attributes
    ----------
    alpha_, theta_ : list of ndarray
        One array for each view, on the scale of standardised features.
    converged_, optimality_ : bool, float
        The certificate, which covers every feature of every view.
    targets_ : ndarray of shape (views, subjects)
        The t_q.
    feature_names_ : list
        For each view, a DataFrame's column names, or None.
    """

    model_type = MTCoRegModel

    def __init__(
        self,
        gamma: float | None = None,
        lam: float | tuple[float, ...] | None = None,
        *,
        loss: str = Settings.loss,
        init: str = Settings.init,
        tol: float = Settings.tol,
        max_iter: int = Settings.max_iter,
        widths: Sequence[int] | None = None,
        view_weights: Sequence[float] | None = None,
    ) -> None:
        self.gamma, self.lam, self.loss, self.init = gamma, lam, loss, init
        self.tol, self.max_iter, self.widths, self.view_weights = tol, max_iter, widths, view_weights


class CoReg(_Regression):
    """Collaborative regression (Gross and Tibshirani 2015): one vector per view, given as `alpha_` and `theta_`.

    It minimises the convex::

        (1 - gamma)/(2n) sum_m |y - X_m b_m|^2 + gamma/(2n) sum_{m<q} |X_m b_m - X_q b_q|^2 + lam |b|_1

    At gamma 1, where that is trivial, it is `MTCoReg`.

    Parameters
    ----------
    gamma : float, optional
        From 0 (prediction alone) to 1 (agreement alone). None is tuned by `cross_validate`, and is otherwise 0.5.
    lam : float or tuple of float, optional
        The penalty, or a tuple with one for each view. None is tuned by `cross_validate`, and is otherwise 0.1.
    tol : float
        The optimality at which a fit has converged.
    max_iter : int
        The most sweeps over the views.
    widths : sequence of int, optional
        How to divide one matrix into views. One of them may be -1, for the rest.
    view_weights : sequence of float, optional
        How much each view's prediction counts. None gives their mean. A `best_model` has the weights from tuning.

    Attributes
    ----------
    alpha_, theta_, converged_, optimality_, feature_names_
        As for `MTCoReg`.
    """

    model_type = CoRegModel

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn's benchmark has a single informative feature, so there is nothing for two views to agree on.
        tags.regressor_tags.poor_score = self.widths is not None
        return tags

    def __init__(
        self,
        gamma: float | None = None,
        lam: float | tuple[float, ...] | None = None,
        *,
        tol: float = Settings.tol,
        max_iter: int = Settings.max_iter,
        widths: Sequence[int] | None = None,
        view_weights: Sequence[float] | None = None,
    ) -> None:
        self.gamma, self.lam, self.tol, self.max_iter = gamma, lam, tol, max_iter
        self.widths, self.view_weights = widths, view_weights
