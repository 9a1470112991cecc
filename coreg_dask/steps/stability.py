"""Stability selection: the fit to all subjects, its refits on resamples, and how often each feature is selected."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from coreg_dask.models.base import Model, Point
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import draw
from coreg_dask.resampling.jobs import Arrays, Fits, Workspace
from coreg_dask.resampling.rules import Bound, FalseSelectionBound, Frequencies, SelectionRule, choose_rule
from coreg_dask.settings import THRESHOLD, check_count
from coreg_dask.solvers.batch import Problem, Solution
from coreg_dask.solvers.prediction import LinearScore, Predictor
from coreg_dask.solvers.rows import Rows
from coreg_dask.steps.fits import Coefficients, pack
from coreg_dask.steps.regions import RegionScores, score_regions
from coreg_dask.steps.setup import Context, Convergence, Setup
from coreg_dask.steps.tuning import Tuning

_PROFILED = 60  # features of each view


@dataclass(frozen=True)
class Refits(Fits):
    """Item 0 is the fit to all subjects, with its predictor and each view's constant features. Item i is resample i."""

    model: Model
    point: Point
    tuned: Point
    """Of the fit to all subjects. It differs from the refits' only under a bound on false selections."""
    scheme: str
    resamples: int = field(compare=False)

    @property
    def items(self) -> int:
        return 1 + self.resamples

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        solver, tuned = (self.model.solver(point, design.outcome is not None) for point in (self.point, self.tuned))
        # Refits are aligned to the fit to all subjects, so every batch that has to align them repeats that fit.
        aligning = self.model.needs_aligning(design.outcome is not None)
        numbers = sorted({0, *items}) if aligning else items
        weights = [draw(design, self.scheme, i - 1) if i else design.active.astype(np.int32) for i in numbers]
        problems = [
            Problem(solver if i else tuned, design.rows(each), design.outcome)
            for i, each in zip(numbers, weights, strict=True)
        ]
        solutions, rows = list(workspace.solve(problems)), problems[0].rows
        if aligning:
            reference = _scores(workspace, rows, solutions[0])
            solutions[1:] = [align(each, _scores(workspace, rows, each), reference) for each in solutions[1:]]
        arrays = {**pack(solutions[-len(items) :]), "weights": np.array(weights[-len(items) :])}
        if items.start == 0:
            arrays |= Predictor.of(workspace.views, rows, design.outcome, solutions[0]).arrays()
            for m, view in enumerate(workspace.views):
                sample = np.arange(0, view.width, -(-view.width // _PROFILED))
                arrays[f"constant.{m}"] = np.flatnonzero(view.shrink == 0)
                arrays |= LinearScore.of(view, rows, sample, np.ones((1, len(sample)))).arrays(f"profile.{m}")
        return arrays


def align(solution: Solution, scores: np.ndarray, reference: np.ndarray) -> Solution:
    """Reorder and flip the components, so that their scores best match the reference's."""
    from scipy.optimize import linear_sum_assignment

    likeness = reference @ scores.T
    places, order = linear_sum_assignment(np.abs(likeness), maximize=True)
    signs = np.where(likeness[places, order] < 0, -1.0, 1.0)[:, None]
    return replace(solution, theta=[part[order] * signs for part in solution.theta])


def _scores(workspace: Workspace, rows: Rows, solution: Solution) -> np.ndarray:
    """(components, views * rows). Scores show a likeness where two fits chose different features of one locus."""
    parts = []
    for view, features, theta in zip(workspace.views, solution.features, solution.theta, strict=True):
        score = np.zeros((len(theta), len(rows)))
        for here, columns, _ in rows.chunks(view, features):
            score += theta[:, here] @ columns
        parts.append(score / np.maximum(np.linalg.norm(score, axis=1, keepdims=True), 1e-300))
    return np.hstack(parts)


def refit(context: Context, point: Point, tuned: Point | None = None, name: str = "refits") -> Stability:
    job = Refits(context.model, point, tuned or point, context.settings.scheme, context.settings.resamples)
    return Stability.of(context.setup, context.model, point, context.execute(name, job))


def refit_lasso(context: Context, tuning: Tuning, resampled: Point) -> Stability | None:
    """Refit the lasso on the same resamples, where the model is one that it can be compared with."""
    model, point, design = context.model, tuning.point, context.design
    if design.outcome is None or (lasso := model.lasso(point)) is None:
        return None
    if tried := [
        (rss, each) for rss, each in zip(tuning.point_scores["rss"], tuning.points, strict=True) if not each.gamma
    ]:
        point = min(tried)[1]
    else:  # Take the same share of lambda max.
        data = len(point.lam), design.rows().outcome(design.outcome)[1]
        tops = lasso.lambda_max(0.0, *data), model.lambda_max(point.gamma, *data)
        point = Point(0.0, tuple(lam * tops[0] / tops[1] for lam in point.lam))
    raised = tuple(
        own * (ours / tuned) for own, ours, tuned in zip(point.lam, resampled.lam, tuning.point.lam, strict=True)
    )
    return refit(replace(context, model=lasso), Point(0.0, raised), point, "lasso")


@dataclass(frozen=True, eq=False)
class ViewFits(Coefficients):
    constant: Annotated[np.ndarray, "constant_feature"]
    """The positions of the features that do not vary."""
    profile: LinearScore
    """Some features, with one over their standard deviations as slopes. It tells whether new data have their scale."""


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """A model's fit to all subjects, and its refits on resamples.

    Attributes
    ----------
    frequency, frequency_se : dict of Series
        For each view, the share of resamples that selected each feature, and its Monte Carlo error.
    point : Point
        The gamma and lam of the refits. Under `max_false`, a run's are sparser than its tuned fit to all subjects.
    weights : ndarray of shape (resamples, the study's subjects)
        How often each subject was drawn. Those who were dropped never are.
    converged, optimality : ndarray of shape (resamples,)
        Each refit's certificate.
    warnings : list of str
        What weakens the result.
    """

    setup: Setup
    title: str
    """Of the model at this point, which for MT-CoReg at gamma 0 is the lasso."""
    coefficient_names: list[str]
    """Those of alpha and theta that mean something here."""
    gamma: float
    lam: list[float]
    # Fit 0 is the fit to all subjects, and fit i is resample i.
    drawn: Annotated[np.ndarray, "fit, subject"]
    fit_converged: Annotated[np.ndarray, "fit"]
    fit_optimality: Annotated[np.ndarray, "fit"]
    orientation: Annotated[np.ndarray, "fit"]
    """-1 where theta is the mirror image of the full fit's in all views at once, which MT-CoReg cannot tell apart."""
    views: dict[str, ViewFits]
    predictor: Predictor
    without_theta: int
    """The fits in which a view ended with theta at zero, though gamma is above 0."""
    warnings: list[str]

    @classmethod
    def of(cls, setup: Setup, model: Model, point: Point, arrays: Arrays) -> Stability:
        views = {
            view: ViewFits(
                **vars(Coefficients.unpack(arrays, m, meta.width)),
                constant=arrays[f"constant.{m}"],
                profile=LinearScore.from_arrays(arrays, f"profile.{m}"),
            )
            for m, (view, meta) in enumerate(setup.metas.items())
        }
        thetas = [each.matrix(each.theta[:, 0]) for each in views.values()]
        likeness = np.sum([theta @ theta[:1].toarray()[0] for theta in thetas], axis=0)
        has_theta = [np.bincount(each.fit, each.theta.any(axis=1), each.fits) > 0 for each in views.values()]
        empty, title = int(np.count_nonzero(~np.all(has_theta, axis=0))) * bool(point.gamma), model.title_at(point)
        warnings = Convergence.of(arrays["converged"]).warnings(f"the refits of {title}")
        if empty:
            fits = len(likeness)
            warnings.append(
                f"In {empty:,} of {fits:,} fits, a view ended with theta at zero, and so agreed with no other."
            )
        return cls(
            setup=setup,
            title=title,
            coefficient_names=model.coefficient_names(point),
            gamma=point.gamma,
            lam=list(point.lam),
            drawn=arrays["weights"],
            fit_converged=arrays["converged"],
            fit_optimality=arrays["optimality"],
            orientation=np.where((likeness < 0) & model.symmetric, -1, 1),
            views=views,
            predictor=Predictor.from_arrays(arrays, len(views)),
            without_theta=empty,
            warnings=warnings,
        )

    @property
    def point(self) -> Point:
        return Point(self.gamma, tuple(self.lam))

    @property
    def resamples(self) -> int:
        return len(self.drawn) - 1

    @cached_property
    def frequency(self) -> dict[str, pd.Series]:
        return {view: self._series(view, self.shares(view), "frequency") for view in self.views}

    @cached_property
    def frequency_se(self) -> dict[str, pd.Series]:
        size = 2 if self.setup.settings.scheme == "pairs" else 1  # The halves of a pair are not independent.
        errors = {}
        for view in self.views:
            chosen = self.chosen(view)
            draws = (chosen[::size] + chosen[size - 1 :: size]) / 2
            variance = np.maximum(draws.power(2).mean(axis=0) - self.shares(view) ** 2, 0).round(12)
            errors[view] = self._series(view, np.sqrt(variance / max(draws.shape[0] - 1, 1)), "frequency_se")
        return errors

    @property
    def weights(self) -> np.ndarray:
        weights = np.zeros((self.resamples, len(self.setup.cohort.everyone)), np.int32)
        weights[:, self.setup.cohort.keep] = self.drawn[1:]
        return weights

    @property
    def converged(self) -> np.ndarray:
        return self.fit_converged[1:]

    @property
    def optimality(self) -> np.ndarray:
        return self.fit_optimality[1:]

    @property
    def convergence(self) -> Convergence:
        return Convergence.of(self.fit_converged)

    def selected(
        self, threshold: float | None = None, *, max_false: float | None = None, rule: SelectionRule | None = None
    ) -> dict[str, list[str]]:
        """Name the stable features of each view, the most frequent first.

        Parameters
        ----------
        threshold : float, default 0.9
            The frequency from which a feature is stable.
        max_false : float, optional
            Set each view's threshold for at most so many expected false selections. It needs `scheme="pairs"`.
        rule : SelectionRule, optional
            A rule of your own, in place of either.

        Returns
        -------
        dict of list of str
        """
        thresholds = self.thresholds(threshold, max_false=max_false, rule=rule)
        return {view: self.names(view, least).tolist() for view, least in thresholds.items()}

    def thresholds(
        self, threshold: float | None = None, *, max_false: float | None = None, rule: SelectionRule | None = None
    ) -> dict[str, float]:
        """Return each view's threshold. The options are those of `selected`."""
        rule = choose_rule(self.setup.settings.scheme, threshold, max_false, rule)
        return {view: float(rule.threshold(each)) for view, each in self.frequencies.items()}

    def bounds(self, max_false: float) -> dict[str, Bound]:
        """Return each view's lowest threshold at which at most `max_false` false selections are expected."""
        (rule := FalseSelectionBound(max_false)).check(self.setup.settings.scheme)
        return {view: rule.bound(each) for view, each in self.frequencies.items()}

    def regions(
        self,
        regions: RegionSet,
        threshold: float | None = None,
        *,
        max_false: float | None = None,
        rule: SelectionRule | None = None,
    ) -> pd.DataFrame:
        """Say how often each region of `ld_blocks` or `read_regions` had a member selected, beside its chance level.

        The options are those of `selected`, and the columns those of `regions_<view>.tsv`.
        """
        least = self.thresholds(threshold, max_false=max_false, rule=rule)[self.setup.view(regions.view)]
        return self.score_regions(regions, least, max_false).table(regions)

    def score_regions(self, regions: RegionSet, threshold: float, max_false: float | None) -> RegionScores:
        return score_regions(regions, self.chosen(regions.view), self.varying(regions.view), threshold, max_false)

    def coefficients(self, view: str, component: int = 0) -> tuple[csr_array, csr_array]:
        """Return alpha and theta as sparse arrays of shape (resamples, features).

        Unless the outcome starts theta, its signs and components follow the fit to all subjects.
        """
        fits = self._fits(view)
        check_count("component", component, 0, fits.theta.shape[1] - 1)
        return fits.matrix(fits.alpha)[1:], fits.matrix(fits.theta[:, component])[1:]

    def full_fit(self, view: str) -> pd.DataFrame:
        """Return `alpha` and `theta` of the fit to all subjects; `theta_2` and so on for further components."""
        fits = self._fits(view)
        parts = {"alpha": fits.alpha} | {
            f"theta_{k + 1}" if k else "theta": part for k, part in enumerate(fits.theta.T)
        }
        columns = {name: fits.matrix(values)[:1].toarray()[0] for name, values in parts.items()}
        return pd.DataFrame(columns, self._index(view))

    def parts(self, view: str) -> pd.DataFrame:
        """Say why each feature is selected, over the resamples that selected it.

        The columns are the mean absolute alpha and theta, and the mean of their signs, which is 1 or -1 where the sign
        never changes.
        """
        times, columns = self.chosen(view).sum(axis=0), {}
        times = np.where(times > 0, times, np.nan)
        alpha, theta = self.coefficients(view)
        for name, values in {"alpha": alpha, "theta": theta * self.orientation[1:, None]}.items():
            columns[f"{name}_size"] = abs(values).sum(axis=0) / times
            columns[f"{name}_sign"] = values.sign().sum(axis=0) / times
        return pd.DataFrame(columns, self._index(view))

    @cached_property
    def frequencies(self) -> dict[str, Frequencies]:
        """What a selection rule is told of each view."""
        found = {}
        for view, fits in self.views.items():
            shares = np.bincount(fits.feature[fits.fit > 0], minlength=fits.width) / self.resamples
            varying = fits.width - len(fits.constant)
            found[view] = Frequencies(view, shares, varying, self.resamples, self.setup.settings.scheme)
        return found

    def chosen(self, view: str) -> csr_array:
        """(resamples, features), 1 where selected."""
        return self._fits(view).matrix()[1:]

    def shares(self, view: str) -> np.ndarray:
        """Each feature's frequency, in the view's order."""
        return self.frequencies[self.setup.view(view)].frequency

    def mean_selected(self, view: str) -> float:
        return self.frequencies[self.setup.view(view)].mean_selected

    def coefficient_mass(self, view: str) -> np.ndarray:
        """The sum of each feature's absolute coefficients over the resamples. It breaks ties in frequency."""
        return np.sum([abs(part).sum(axis=0) for part in self.coefficients(view)], axis=0)

    def ranked(self, view: str, least: float = 0.0) -> np.ndarray:
        """The positions of the features whose frequency is at least `least`, most frequent first."""
        return self._order[self.setup.view(view)][: np.count_nonzero(self.shares(view) >= least - 1e-12)]

    def ever_selected(self, view: str) -> np.ndarray:
        return self.ranked(view, 1 / self.resamples)

    def names(self, view: str, least: float) -> pd.Index:
        return self._index(view)[self.ranked(view, least)]

    def varying(self, view: str) -> np.ndarray:
        """The features that are not constant. Only they count towards a bound or a chance level."""
        return np.bincount(self._fits(view).constant, minlength=self._fits(view).width) == 0

    @cached_property
    def _order(self) -> dict[str, np.ndarray]:
        return {view: np.lexsort((-self.coefficient_mass(view).round(4), -self.shares(view))) for view in self.views}

    def _fits(self, view: str) -> ViewFits:
        return self.views[self.setup.view(view)]

    def _index(self, view: str) -> pd.Index:
        return self.setup.metas[self.setup.view(view)].features.index

    def _series(self, view: str, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self._index(view), name=name)

    def _overview(self) -> pd.DataFrame:
        rows = [
            (view, fits.width, self.mean_selected(view), len(self.ranked(view, THRESHOLD)))
            for view, fits in self.views.items()
        ]
        return pd.DataFrame(rows, columns=["view", "features", "selected per resample", f"frequency >= {THRESHOLD}"])

    def __repr__(self) -> str:
        heading = f"{self.resamples:,} resamples ({self.setup.settings.scheme}), {self.converged.sum():,} converged"
        return f"{heading}\n{self._overview().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return self._overview().to_html(index=False, float_format="%.1f")
