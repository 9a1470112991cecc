"""What all the estimators share: taking views and covariates, fitting, and scoring new subjects."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from coreg_dask.design.coding import Covariate, encode_covariates, encode_new_subjects
from coreg_dask.errors import EmptyFitWarning, InputError
from coreg_dask.estimators import inputs
from coreg_dask.estimators.inputs import Views, is_list_of_views
from coreg_dask.models.base import Model, Point
from coreg_dask.readers.missing import with_nan
from coreg_dask.settings import marked
from coreg_dask.solvers.batch import Problem, Solution, solve
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.prediction import Predictor
from coreg_dask.solvers.rows import Rows

_TYPES = [np.float64, np.float32, np.int8]


class MultiView(TransformerMixin, BaseEstimator):
    model_type: ClassVar[type[Model]]
    lam: Any
    widths: Sequence[int] | None
    widths_: list[int]
    _output: str | None = None
    _chosen_from: dict[str, tuple[Any, Any]] | None = None
    """On a `best_model`: for gamma and lam, the value that tuning chose and the grid that it chose from."""

    @property
    def model(self) -> Model:
        """The model that this estimator fits, with all its parameters but gamma and lam."""
        parameters = self.get_params()
        return self.model_type().with_options(
            **{name: parameters[name] for name in marked("of_model") if name in parameters}
        )

    def point_options(self) -> dict[str, Any]:
        """Return `gamma` and `lam` as they were given."""
        if np.iterable(self.lam) and not isinstance(self.lam, tuple | str) and len(self.lam) > 1:  # type: ignore[arg-type]
            raise InputError(
                f"An estimator has one `lam`, and {self.lam!r} could be a grid or a penalty for each view. Give a "
                "tuple for one penalty for each view, or pass the grid to `cross_validate` or `run`."
            )
        return {"gamma": getattr(self, "gamma", None), "lam": self.lam}

    def searched(self) -> dict[str, Any]:
        """For a gamma or lam that tuning chose and no one has changed, return its grid, or None for the default one."""
        now, chosen = self.point_options(), self._chosen_from or {}
        return {name: grid for name, (value, grid) in chosen.items() if np.array_equal(now[name], value)}

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        vars(clone).update({name: vars(self)[name] for name in ("_chosen_from", "_output") if name in vars(self)})
        return clone

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "theta_")

    def _fit(
        self, matrices: list[np.ndarray], outcome: np.ndarray | None, covariates: Any, sample_weight: ArrayLike | None
    ) -> None:
        model, given = self.model, self.point_options()
        check_consistent_length(*matrices, outcome)
        table, declared = inputs.covariate_table(covariates, len(matrices[0]))
        weights = inputs.row_weights(sample_weight, len(matrices[0]))
        gamma = model.check_gamma(given["gamma"], len(matrices), outcome is not None)
        point = Point(gamma, model.check_lam(given["lam"], len(matrices)))
        self._view_weights = inputs.view_weights(getattr(self, "view_weights", None), len(matrices))
        self._coding = [Covariate.of(table[name], name in declared) for name in table]
        rows = Rows(weights, encode_covariates(self._coding, table))
        views = [_columns(m, matrix) for m, matrix in enumerate(matrices)]
        views = [view.given(rows.spanned()) if view.gaps.any() else view for view in views]
        (solution,) = solve(views, [Problem(model.solver(point, outcome is not None), rows, outcome)])
        self._predictor = Predictor.of(views, rows, outcome, solution)
        self.theta_ = [_squeezed(self._dense(m, solution, theta).T) for m, theta in enumerate(solution.theta)]
        self.converged_, self.optimality_ = solution.converged, solution.optimality
        self.n_iter_ = max(solution.sweeps, 1)
        if solution.targets is not None:
            self.alpha_ = [self._dense(m, solution, alpha) for m, alpha in enumerate(solution.alpha)]
            self.targets_ = np.zeros((len(views), len(weights)))
            self.targets_[:, rows.index] = solution.targets / rows.root
        _warn(solution, point)

    def _dense(self, view: int, solution: Solution, values: np.ndarray) -> np.ndarray:
        dense = np.zeros((*values.shape[:-1], self.widths_[view]))
        dense[..., solution.features[view]] = values
        return dense

    def _views(self, X: Any, *, reset: bool) -> list[np.ndarray]:
        if reset:  # A fit that fails must not leave the earlier one behind, with the new views' names and widths.
            for name in ("theta_", "alpha_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        if is_list_of_views(X):
            matrices, names = [self._matrix(view, reset=reset) for view in X], [_names(view) for view in X]
            check_consistent_length(*matrices)
        else:
            whole = self._whole(X, reset=reset)
            edges = np.cumsum(inputs.split_widths(self.widths, whole.shape[1]) if reset else self.widths_)[:-1]
            matrices = np.split(whole, edges, axis=1)
            names = [None] * len(matrices) if (known := _names(X)) is None else [*np.split(known, edges)]
        widths = [matrix.shape[1] for matrix in matrices]
        if reset:
            self.widths_, self.n_features_in_, self.feature_names_ = widths, sum(widths), names
        elif widths != self.widths_:
            raise InputError(f"The model was fitted to views of widths {self.widths_}, and got {widths}.")
        for m, (given, fitted) in enumerate(zip(names, self.feature_names_, strict=True)):
            if given is not None and fitted is not None and (wrong := np.flatnonzero(given != fitted)).size:
                raise InputError(
                    f"View {m} has column {given[wrong[0]]!r} where it had {fitted[wrong[0]]!r} in the fit."
                )
        return matrices

    def _matrix(self, view: Any, *, reset: bool) -> np.ndarray:
        # Fitting finds infinities as it reads the columns, which saves a pass.
        finite = not reset and "allow-nan"
        return check_array(inputs.unmasked(view), dtype=_TYPES, ensure_all_finite=finite, ensure_min_samples=1 + reset)

    def _whole(self, X: Any, *, reset: bool) -> np.ndarray:
        options = {"dtype": _TYPES, "ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
        return validate_data(self, inputs.unmasked(X), reset=reset, **options)

    def _apply(self, X: Views, covariates: Any) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        inputs.check_row_order(X, covariates=covariates)
        return self._evaluate(self._views(X, reset=False), covariates)

    def _evaluate(self, matrices: list[np.ndarray], covariates: Any) -> tuple[np.ndarray, np.ndarray]:
        table, names = inputs.covariate_table(covariates, len(matrices[0]))[0], [each.name for each in self._coding]
        if sorted(table) != sorted(names):
            raise InputError(f"The model was fitted with the covariates {names}, and got {list(table)}.")
        readers = [lambda features, matrix=matrix: with_nan(matrix[:, features].T) for matrix in matrices]
        baseline, parts, scores = self._predictor(readers, encode_new_subjects(self._coding, table, warnings.warn))
        return baseline + self._view_weights @ parts, scores

    def _shaped(self, X: Views, scores: np.ndarray) -> Any:
        parts = [part.T for part in self._predictor.agreeing(scores)]
        if is_list_of_views(X) and not self._gives_frames():
            return [_squeezed(part) for part in parts]
        joined = np.hstack(parts)
        rows = inputs.row_labels(X) if is_list_of_views(X) else None
        # scikit-learn takes the index from X, which a list does not have, unless the output is a DataFrame already.
        return joined if rows is None else pd.DataFrame(joined, rows)

    def _gives_frames(self) -> bool:
        """Whether `set_output` or scikit-learn's global setting asks for a table, which holds all views' scores."""
        return (self._output or get_config()["transform_output"]) != "default"

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns. With "pandas", a list of views gives one DataFrame of all their scores."""
        self._output = transform or self._output
        return super().set_output(transform=transform)

    def fit_transform(self, X: Views, y: Any = None, covariates: Any = None, **options: Any) -> Any:
        return self.fit(X, y, covariates, **options).transform(X, covariates=covariates)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise InputError(f"input_features should have length equal to {self.n_features_in_}.")
        views = np.count_nonzero(np.cumsum(self.widths_) <= self.n_features_in_)  # CCA's y is no part of X
        return np.array(
            [f"view{m}_score{k}" for m, k in np.ndindex(int(views), self.model.options["components"])], object
        )


def _columns(view: int, matrix: np.ndarray) -> Columns:
    try:
        return Columns.of(matrix)
    except InputError as error:
        raise InputError(f"View {view}: {error}") from None


def _squeezed(columns: np.ndarray) -> np.ndarray:
    return columns[:, 0] if columns.shape[1] == 1 else columns


def _names(view: Any) -> np.ndarray | None:
    return None if (labels := inputs.axis_labels(view, 1)) is None else labels.to_numpy(object)


def _warn(solution: Solution, point: Point) -> None:
    if not solution.converged:
        message = f"The fit stopped at optimality {solution.optimality:.2g}, short of tol. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    for m, (features, theta) in enumerate(zip(solution.features, solution.theta, strict=True)):
        if not len(features) or (point.gamma and not theta.any()):
            left = "theta at zero" if len(features) else "no features selected"
            warnings.warn(f"lam {point.lam[m]:g} leaves view {m} with {left}. Lower it.", EmptyFitWarning, stacklevel=4)
