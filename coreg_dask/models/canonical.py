"""Sparse and ridge canonical correlation analysis."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from coreg_dask.models.base import MultiView, Views
from coreg_dask.resampling.scores import agreement


class _Canonical(MultiView):
    def fit(self, X: Views, y: Any = None, covariates: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a list of (subjects, features) views, or to one matrix that `widths` divides. `y` is ignored."""
        self._fit(X, None, covariates, sample_weight)
        return self

    def score(self, X: Views, y: Any = None, covariates: Any = None) -> float:
        """Return the correlation of the views' scores, averaged over components and pairs of views."""
        return float(agreement(np.moveaxis(self._apply(X, covariates)[1][:, 1:], 2, 0)))


class SparseCCA(_Canonical):
    """Sparse CCA of two views (Parkhomenko et al. 2009; Boutte and Liu 2010). K = X'Y/n is never formed.

    From K's leading singular pair, u = Kv is scaled to unit length, soft-thresholded at lam/2 and scaled again, and
    then v likewise. Further components come from K - (u'Kv) uv'.

    Parameters
    ----------
    lam : the penalty, or one for each view. None is tuned by `cross_validate`, and is otherwise 0.
    components : how many pairs to find
    tol, max_iter : stop when no weight moves by `tol`, or after so many steps
    widths : how to divide one matrix into views; one of them may be -1, for the rest

    Attributes
    ----------
    theta_ : per view, unit-length weights of shape (features,), or (features, components) for several
    converged_, optimality_ : whether the steps ended by `tol`, and the last move
    """

    model = "scca"

    def __init__(
        self,
        lam: float | Sequence[float] | None = None,
        components: int = 1,
        *,
        tol: float = 1e-4,
        max_iter: int = 20_000,
        widths: Sequence[int] | None = None,
    ) -> None:
        self.lam, self.components, self.tol, self.max_iter, self.widths = lam, components, tol, max_iter, widths


class RidgeCCA(_Canonical):
    """CCA of two or more views, each with covariance X'X/n + lam I. At lam 0 it is classical CCA.

    The parameters are `SparseCCA`'s, and lam None is 1 unless tuned. `theta_` gives scores of mean square 1.
    """

    model = "rcca"

    def __init__(
        self, lam: float | Sequence[float] | None = None, components: int = 1, *, widths: Sequence[int] | None = None
    ) -> None:
        self.lam, self.components, self.widths = lam, components, widths
