"""What all the estimators share: taking views and covariates, fitting, and scoring new subjects."""

import warnings
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from coreg_dask.design.coding import Covariate, encode_covariates
from coreg_dask.errors import InputError
from coreg_dask.readers.cells import typed_frame
from coreg_dask.readers.missing import with_nan
from coreg_dask.solvers.batch import Problem, Solution, solve
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.prediction import Predictor
from coreg_dask.solvers.recipe import Point, Recipe
from coreg_dask.solvers.rows import Rows

Views = ArrayLike | Sequence[ArrayLike]
_TYPES = [np.float64, np.float32, np.int8]


class EmptyFitWarning(UserWarning):
    """The penalty left a view with no features, or with no theta."""


class MultiView(TransformerMixin, BaseEstimator):
    model: ClassVar[str]
    lam: Any
    widths: Sequence[int] | None
    widths_: list[int]

    tuned_over_: dict[str, Any]
    """On a `best_model`, the grid that it was chosen from, which a permutation test has to search again."""

    @property
    def recipe(self) -> Recipe:
        parameters = self.get_params()
        return Recipe(
            self.model, **{each.name: parameters[each.name] for each in fields(Recipe) if each.name in parameters}
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: Views, outcome: np.ndarray | None, covariates: Any, sample_weight: ArrayLike | None) -> Solution:
        matrices, recipe = self._views(X, reset=True), self.recipe
        table = _covariate_table(covariates, len(matrices[0]))
        weights = _weights(sample_weight, len(matrices[0]))
        check_consistent_length(matrices[0], outcome, table, weights)
        gamma = recipe.gamma(getattr(self, "gamma", None), len(matrices), outcome is not None)
        point = Point(gamma, recipe.lam(self.lam, len(matrices)))
        declared = getattr(covariates, "select_dtypes", table.select_dtypes)("category").columns.astype(str)
        self._coding = [Covariate.of(table[name], name in declared) for name in table]
        rows = Rows(weights, encode_covariates(self._coding, table))
        views = [Columns.of(matrix) for matrix in matrices]
        (solution,) = solve(views, [Problem(recipe.method(point, outcome is not None), rows, outcome)])
        self._predictor = Predictor.of(views, rows, outcome, solution)
        self.theta_ = [_squeezed(self._dense(m, solution, theta).T) for m, theta in enumerate(solution.theta)]
        self.converged_, self.optimality_ = solution.converged, solution.optimality
        self.n_iter_ = max(solution.sweeps, 1)
        if solution.targets is not None:
            self.alpha_ = [self._dense(m, solution, alpha) for m, alpha in enumerate(solution.alpha)]
            self.targets_ = np.zeros((len(views), len(weights)))
            self.targets_[:, rows.index] = solution.targets / rows.root
        _warn(solution, point)
        return solution

    def _dense(self, view: int, solution: Solution, values: np.ndarray) -> np.ndarray:
        dense = np.zeros((*values.shape[:-1], self.widths_[view]))
        dense[..., solution.features[view]] = values
        return dense

    def _views(self, X: Any, *, reset: bool) -> list[np.ndarray]:
        options: dict[str, Any] = {"dtype": _TYPES, "ensure_min_samples": 2 if reset else 1}
        if _is_list_of_views(X):
            # Fitting finds infinities as it reads the columns, which saves a pass.
            matrices = [check_array(view, ensure_all_finite=not reset and "allow-nan", **options) for view in X]
            _check_rows(X)
            names = [_names(view) for view in X]
        else:
            whole = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan", **options)
            edges = np.cumsum(_widths(self.widths, whole.shape[1]) if reset else self.widths_)[:-1]
            matrices = np.split(whole, edges, axis=1)
            names = [None] * len(matrices) if (known := _names(X)) is None else [*np.split(known, edges)]
        widths = [matrix.shape[1] for matrix in matrices]
        if reset:
            if _is_list_of_views(X):
                self.__dict__.pop("feature_names_in_", None)
            self.widths_, self.n_features_in_, self.feature_names_ = widths, sum(widths), names
        elif widths != self.widths_:
            raise InputError(f"The model was fitted to views of widths {self.widths_}, and got {widths}.")
        for m, (given, fitted) in enumerate(zip(names, self.feature_names_, strict=True)):
            if given is not None and fitted is not None and (wrong := np.flatnonzero(given != fitted)).size:
                raise InputError(
                    f"View {m} has column {given[wrong[0]]!r} where it had {fitted[wrong[0]]!r} in the fit."
                )
        return matrices

    def _apply(self, X: Views, covariates: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self, "theta_")
        matrices, names = self._views(X, reset=False), [each.name for each in self._coding]
        table = _covariate_table(covariates, len(matrices[0]))
        check_consistent_length(matrices[0], table)
        if sorted(table) != sorted(names):
            raise InputError(f"The model was fitted with the covariates {names}, and got {list(table)}.")
        readers = [lambda features, matrix=matrix: with_nan(matrix[:, features].T) for matrix in matrices]
        return self._predictor(readers, encode_covariates(self._coding, table))

    def transform(self, X: Views, covariates: Any = None) -> Any:
        """Return the views' scores, X theta (X alpha for the lasso), with the covariates' part removed.

        A list of views gives a list of scores. One matrix gives one matrix, with the views' scores side by side.
        """
        scores = self._apply(X, covariates)[1]
        parts = [part.T for part in self._predictor.agreeing(scores)]
        return [_squeezed(part) for part in parts] if _is_list_of_views(X) else np.hstack(parts)

    def fit_transform(self, X: Views, y: Any = None, covariates: Any = None, **options: Any) -> Any:
        return self.fit(X, y, covariates, **options).transform(X, covariates)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self, "theta_")
        places = np.ndindex(len(self.widths_), self.recipe.components)
        return np.array([f"view{view}_score{component}" for view, component in places], object)


def _squeezed(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns


def _is_list_of_views(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 2


def _names(view: Any) -> np.ndarray | None:
    return view.columns.to_numpy(object) if isinstance(view, pd.DataFrame) else None


def _check_rows(views: Sequence[Any]) -> None:
    check_consistent_length(*views)
    indexes = [view.index for view in views if isinstance(view, pd.DataFrame)]
    if any(not index.equals(indexes[0]) and set(index) == set(indexes[0]) for index in indexes):
        raise InputError("The views list the same subjects in different orders. Give their rows one order.")


def _widths(widths: Sequence[int] | None, total: int) -> list[int]:
    given = [-1] if widths is None else list(widths)
    found = [total - sum(given) - 1 if width == -1 else width for width in given]
    if sum(found) != total or min(found) < 1:
        raise InputError(f"widths {widths} do not add up to the matrix's n_features={total}. One may be -1: the rest.")
    return found


def _covariate_table(covariates: Any, subjects: int) -> pd.DataFrame:
    table = typed_frame(pd.DataFrame(index=range(subjects)) if covariates is None else pd.DataFrame(covariates))
    if len(gaps := np.argwhere(table.isna().to_numpy())):
        row, column = gaps[0]
        raise InputError(f"Covariate {table.columns[column]!r} is missing in row {row}. Leave that subject out.")
    return table.rename(columns=str)


def _weights(sample_weight: ArrayLike | None, subjects: int) -> np.ndarray:
    weights = np.ones(subjects) if sample_weight is None else check_array(sample_weight, ensure_2d=False, dtype=float)
    if weights.ndim != 1 or weights.min() < 0 or not weights.any():
        raise InputError("sample_weight needs one weight for each subject, none negative and not all zero.")
    return weights


def _warn(solution: Solution, point: Point) -> None:
    if not solution.converged:
        message = f"The fit stopped at optimality {solution.optimality:.2g}, short of tol. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    for m, (features, theta) in enumerate(zip(solution.features, solution.theta, strict=True)):
        if not len(features) or (point.gamma and not theta.any()):
            left = "theta at zero" if len(features) else "no features selected"
            warnings.warn(f"lam {point.lam[m]:g} leaves view {m} with {left}. Lower it.", EmptyFitWarning, stacklevel=4)
