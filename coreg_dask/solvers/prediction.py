"""A solution on the data's own scale, so that any subjects can be given the training rows' transform."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Annotated

import numpy as np

from coreg_dask.solvers.batch import Solution
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.turns import fit_offset

FeatureValues = Callable[[np.ndarray], np.ndarray]
"""Gives (features, subjects) values for an array of a view's features, with NaN in the gaps."""

_CHUNK = 512


@dataclass
class LinearScore:
    """Several scores of one view, each linear in its raw features and the covariates."""

    features: Annotated[np.ndarray, "feature"]
    mean: Annotated[np.ndarray, "feature"]
    slopes: Annotated[np.ndarray, "score, feature"]
    adjustment: Annotated[np.ndarray, "score, term"]
    """The part of each score that the intercept and covariates explain, as slopes on them. It is subtracted."""
    fill: Annotated[np.ndarray, "feature, term"]
    """Each feature's own slopes on them. A gap takes the value that these give, and so adds nothing to a score."""

    @classmethod
    def of(cls, view: Columns, rows: Rows, features: np.ndarray, coef: np.ndarray) -> LinearScore:
        """From (scores, features) coefficients on the standardised scale."""
        slopes, fill = coef.copy(), np.empty((len(features), rows.to_covariates.shape[1]))
        for here, _, factor in rows.chunks(view, features):
            slopes[:, here] *= factor
            fill[here] = rows.slopes(view.values(features[here]) - view.mean[features[here], None])
        return cls(features, view.mean[features], slopes, slopes @ fill, fill)

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}.{name}": values for name, values in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> LinearScore:
        return cls(*(arrays[f"{prefix}.{field.name}"] for field in fields(cls)))

    def __call__(self, read: FeatureValues, covariates: np.ndarray) -> np.ndarray:
        scores = -linear(self.adjustment, covariates)
        for start in range(0, len(self.features), _CHUNK):
            here = slice(start, start + _CHUNK)
            centred = read(self.features[here]) - self.mean[here, None]
            if (gaps := np.isnan(centred)).any():
                centred = np.where(gaps, linear(self.fill[here], covariates), centred)
            scores += self.slopes[:, here] @ centred
        return scores


@dataclass
class Predictor:
    """A fitted model, ready for any subjects."""

    views: list[LinearScore]
    """Each gives X alpha, then X theta for each component."""
    null: Annotated[np.ndarray, "term"]
    """The slopes on the intercept and covariates of the model without the views."""
    shift: Annotated[np.ndarray, "view, term"]
    """What each view's model adds to those slopes. Only the logistic loss changes them."""
    scale: float

    @classmethod
    def of(cls, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None, solution: Solution) -> Predictor:
        parts = zip(views, solution.features, solution.alpha, solution.theta, strict=True)
        scores = [
            LinearScore.of(view, rows, features, np.vstack([alpha, theta])) for view, features, alpha, theta in parts
        ]
        unchanged = np.zeros((len(views), rows.to_covariates.shape[1]))
        if outcome is None:
            return cls(scores, unchanged[0], unchanged, 0.0)
        if solution.offsets is None:
            return cls(scores, rows.slopes(outcome), unchanged, rows.outcome(outcome)[1])
        null = np.zeros(len(rows.basis))
        fit_offset(outcome[rows.index], rows.basis, np.zeros(len(rows)), null, np.empty(len(rows)))
        return cls(scores, null @ rows.to_covariates, (solution.offsets - null) @ rows.to_covariates, 1.0)

    def arrays(self) -> dict[str, np.ndarray]:
        scores = (view.arrays(f"score.{m}") for m, view in enumerate(self.views))
        own = {"null": self.null, "shift": self.shift, "scale": np.array([self.scale])}
        return own | {name: values for each in scores for name, values in each.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], views: int) -> Predictor:
        scores = [LinearScore.from_arrays(arrays, f"score.{m}") for m in range(views)]
        return cls(scores, arrays["null"], arrays["shift"], float(arrays["scale"][0]))

    def agreeing(self, scores: np.ndarray) -> np.ndarray:
        """The scores that are meant to agree across views: theta's, or alpha's for the lasso, which has no theta."""
        return scores[:, 1:] if any(view.slopes[1:].any() for view in self.views) else scores[:, :-1]

    def __call__(
        self, readers: Sequence[FeatureValues], covariates: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the covariates' prediction, what each view adds to it, and the (views, 1 + components) scores.

        Subjects are on the last axis. Under the logistic loss the first two are log-odds.
        """
        scores = np.array([view(read, covariates) for view, read in zip(self.views, readers, strict=True)])
        return linear(self.null, covariates), linear(self.shift, covariates) + self.scale * scores[:, 0], scores


def linear(slopes: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    return slopes[..., :1] + slopes[..., 1:] @ covariates.T
