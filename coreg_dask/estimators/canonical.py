"""Sparse and ridge canonical correlation analysis."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from coreg_dask.errors import InputError
from coreg_dask.estimators.base import MultiView
from coreg_dask.estimators.inputs import Views, axis_labels, check_row_order, is_list_of_views, unmasked
from coreg_dask.models.canonical import RidgeCCAModel, SparseCCAModel
from coreg_dask.resampling.scores import agreement
from coreg_dask.settings import Settings


class _Canonical(MultiView):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = self.widths is None
        return tags

    def fit(self, X: Views, y: Any = None, covariates: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a list of (subjects, features) views, or to one matrix that `widths` divides; `y` is then ignored.

        Given one matrix and no `widths`, the second view is `y`, as in scikit-learn's CCA.
        """
        self._paired = self.widths is None and not is_list_of_views(X)
        check_row_order(X, y=y if self._paired else None, covariates=covariates, sample_weight=sample_weight)
        if self._paired:
            first = self._whole(X, reset=True)
            names = getattr(self, "feature_names_in_", None)
            matrices = self._views([first, _second_view(y)], reset=True)
            self.n_features_in_ = first.shape[1]
            if names is not None:
                self.feature_names_in_ = self.feature_names_[0] = names
        else:
            matrices = self._views(X, reset=True)
        self._fit(matrices, None, covariates, sample_weight)
        return self

    def transform(self, X: Views, y: Any = None, covariates: Any = None) -> Any:
        """Return the views' scores, with the covariates' part removed.

        A list of views gives a list of scores. One matrix gives one matrix, with the views' scores side by side.
        After `fit(X, y)` with no `widths`, it gives the scores of `X`, or with `y` the pair of both.
        """
        if not self._is_pair(X):
            return self._shaped(X, self._apply(X, covariates)[1])
        first, second = (part[1:].T for part in self._pair_scores(X, y, covariates))
        return first if y is None else (first, second)

    def score(self, X: Views, y: Any = None, covariates: Any = None) -> float:
        """Return the correlation of the views' scores, averaged over components and pairs of views."""
        paired = self._is_pair(X)
        scores = self._pair_scores(X, _second_view(y), covariates) if paired else self._apply(X, covariates)[1]
        return float(agreement(np.moveaxis(scores[:, 1:], 2, 0)))

    def _is_pair(self, X: Views) -> bool:
        check_is_fitted(self)
        return self._paired and not is_list_of_views(X)

    def _pair_scores(self, X: Views, y: Any, covariates: Any) -> np.ndarray:
        check_row_order(X, y=y, covariates=covariates)
        first = self._whole(X, reset=False)
        second = np.broadcast_to(np.nan, (len(first), self.widths_[1])) if y is None else _second_view(y)
        return self._evaluate(self._views([first, second], reset=False), covariates)[1]


def _second_view(y: Any) -> Any:
    if y is None:
        raise InputError(
            "Given one matrix and no widths, CCA requires y to be passed, but the target y is None. Pass the second "
            "view as y, or a list of views, or set widths."
        )
    if isinstance(y, pd.Series):
        return y.to_frame()
    if axis_labels(y, 1) is not None:
        return y
    values = np.asarray(unmasked(y))
    return values[:, None] if values.ndim == 1 else values


class SparseCCA(_Canonical):
    """Sparse CCA of two or more views (Parkhomenko et al. 2009; Boutte and Liu 2010). K = X'Y/n is never formed.

    From K's leading singular pair, u = Kv is scaled to unit length, soft-thresholded at lam/2 and scaled again, and
    then v likewise. Further components come from K - (u'Kv) uv'.

    Parameters
    ----------
    lam : float or tuple of float, optional
        The penalty, or a tuple with one for each view. None is tuned by `cross_validate`, and is otherwise 0.
    components : int
        How many pairs to find.
    tol, max_iter : float, int
        Stop when no weight moves by `tol`, or after so many steps.
    widths : sequence of int, optional
        How to divide one matrix into views. One of them may be -1, for the rest. Without it, `y` is the second view.

    Attributes
    ----------
    theta_ : list of ndarray
        For each view, unit-length weights of shape (features,), or (features, components) for several.
    converged_, optimality_ : bool, float
        Whether the steps ended by `tol`, and the last move.
    """

    model_type = SparseCCAModel

    def __init__(
        self,
        lam: float | tuple[float, ...] | None = None,
        components: int = Settings.components,
        *,
        tol: float = Settings.tol,
        max_iter: int = Settings.max_iter,
        widths: Sequence[int] | None = None,
    ) -> None:
        self.lam, self.components, self.tol, self.max_iter, self.widths = lam, components, tol, max_iter, widths


class RidgeCCA(_Canonical):
    """CCA of two or more views, each with covariance X'X/n + lam I. At lam 0 it is classical CCA.

    Parameters
    ----------
    lam : float or tuple of float, optional
        The ridge, or a tuple with one for each view. None is tuned by `cross_validate`, and is otherwise 1.
    components : int
        How many pairs to find.
    widths : sequence of int, optional
        How to divide one matrix into views. One of them may be -1, for the rest. Without it, `y` is the second view.

    Attributes
    ----------
    theta_ : list of ndarray
        For each view, weights that give scores of mean square 1.
    """

    model_type = RidgeCCAModel

    def __init__(
        self,
        lam: float | tuple[float, ...] | None = None,
        components: int = Settings.components,
        *,
        widths: Sequence[int] | None = None,
    ) -> None:
        self.lam, self.components, self.widths = lam, components, widths
