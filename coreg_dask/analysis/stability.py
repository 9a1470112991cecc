"""Selection frequencies, reduced from the refits' sparse coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from coreg_dask.analysis.regions import region_table
from coreg_dask.analysis.settings import THRESHOLD, Settings, check_rule, find_view
from coreg_dask.analysis.tuning import point_columns
from coreg_dask.design.cohort import Cohort
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.bounds import Bound, lowest_threshold
from coreg_dask.resampling.fits import matrix
from coreg_dask.resampling.jobs import Arrays
from coreg_dask.solvers.recipe import Point, check_count
from coreg_dask.store.meta import ViewMeta


@dataclass(eq=False, repr=False)
class Stability:
    """A model's fit to all subjects, and its refits on resamples."""

    settings: Settings
    cohort: Cohort
    metas: Mapping[str, ViewMeta]
    point: Point
    arrays: Arrays
    """The fit to all subjects first, then each resample's."""

    @cached_property
    def frequency(self) -> dict[str, pd.Series]:
        """Per view, the share of resamples that selected each feature."""
        return {view: self._series(view, self.shares(view), "frequency") for view in self.metas}

    @cached_property
    def frequency_se(self) -> dict[str, pd.Series]:
        """The frequencies' Monte Carlo error: how far other draws of the same subjects would move them."""
        size = 2 if self.settings.scheme == "pairs" else 1  # the halves of a pair are not independent
        errors = {}
        for view in self.metas:
            chosen = self.chosen(view)
            draws = (chosen[::size] + chosen[size - 1 :: size]) / 2
            variance = np.maximum(draws.power(2).mean(axis=0) - self.shares(view) ** 2, 0).round(12)
            errors[view] = self._series(view, np.sqrt(variance / max(draws.shape[0] - 1, 1)), "frequency_se")
        return errors

    @property
    def weights(self) -> np.ndarray:
        """(resamples, the study's subjects): how often each was drawn. Those who were dropped never are."""
        weights = np.zeros((self.settings.resamples, len(self.cohort.everyone)), np.int32)
        weights[:, self.cohort.keep] = self.arrays["weights"][1:]
        return weights

    @property
    def converged(self) -> np.ndarray:
        return self.arrays["converged"][1:]

    @property
    def optimality(self) -> np.ndarray:
        return self.arrays["optimality"][1:]

    def coefficients(self, view: str, component: int = 0) -> tuple[csr_array, csr_array]:
        """Return alpha and theta, each (resamples, features). Unless the outcome starts theta, its signs and components
        follow the fit to all subjects."""
        check_count("component", component, 0, self.settings.recipe.components - 1)
        return self._matrix(view, 0)[1:], self._matrix(view, 1 + component)[1:]

    def full_fit(self, view: str) -> pd.DataFrame:
        """`alpha` and `theta` of the fit to all subjects; `theta_2` and so on for further components."""
        names = ["alpha", "theta", *(f"theta_{number + 1}" for number in range(1, self.settings.recipe.components))]
        columns = {name: self._matrix(view, part)[:1].toarray()[0] for part, name in enumerate(names)}
        return pd.DataFrame(columns, self._meta(view).features.index)

    def parts(self, view: str) -> pd.DataFrame:
        """Why each feature is selected: its mean absolute alpha and theta over the resamples that selected it, and
        the mean of their signs there, which is 1 or -1 where the sign never changes."""
        times, columns = self.chosen(view).sum(axis=0), {}
        times = np.where(times > 0, times, np.nan)
        alpha, theta = self.coefficients(view)
        for name, values in {"alpha": alpha, "theta": theta * self._orientation[:, None]}.items():
            columns[f"{name}_size"] = abs(values).sum(axis=0) / times
            columns[f"{name}_sign"] = values.sign().sum(axis=0) / times
        return pd.DataFrame(columns, self._meta(view).features.index)

    def bounds(self, max_false: float) -> dict[str, Bound]:
        """Per view, the lowest threshold at which at most `max_false` false selections are expected."""
        check_rule(None, max_false, self.settings.scheme)
        pairs = self.settings.resamples // 2
        return {
            view: lowest_threshold(view, self.mean_selected(view), int(self.varying(view).sum()), pairs, max_false)
            for view in self.metas
        }

    def thresholds(self, threshold: float | None = None, max_false: float | None = None) -> dict[str, float]:
        check_rule(threshold, max_false, self.settings.scheme)
        if max_false is None:
            return dict.fromkeys(self.metas, threshold or THRESHOLD)
        return {view: bound.threshold for view, bound in self.bounds(max_false).items()}

    def selected(self, threshold: float | None = None, max_false: float | None = None) -> dict[str, list[str]]:
        """Per view, the names of the features that reach the threshold (0.9 by default), most frequent first."""
        return {
            view: self.metas[view].features.index[self.ranked(view, least)].tolist()
            for view, least in self.thresholds(threshold, max_false).items()
        }

    def regions(
        self, regions: RegionSet, threshold: float | None = None, max_false: float | None = None
    ) -> pd.DataFrame:
        """How often each region of `ld_blocks` or `read_regions` had a member selected, beside its chance level."""
        least = self.thresholds(threshold, max_false)[find_view(self.metas, regions.view)]
        return region_table(regions, self.chosen(regions.view), self.varying(regions.view), least, max_false)

    def chosen(self, view: str) -> csr_array:
        """(resamples, features), 1 where selected."""
        return self._matrix(view, None)[1:]

    def shares(self, view: str) -> np.ndarray:
        return self.chosen(view).sum(axis=0) / self.settings.resamples

    def ranked(self, view: str, least: float = 0.0) -> np.ndarray:
        """The positions of the features whose frequency is at least `least`, most frequent first."""
        shares = self.shares(view)
        weight = np.sum([abs(part).sum(axis=0) for part in self.coefficients(view)], axis=0).round(4)
        return np.lexsort((-weight, -shares))[: np.count_nonzero(shares >= least - 1e-12)]

    def mean_selected(self, view: str) -> float:
        return float(self.arrays["selected"][1:, self._number(view)].mean())

    def varying(self, view: str) -> np.ndarray:
        """The features that are not constant. Only they count towards a bound or a chance level."""
        return np.bincount(self.arrays[f"constant.{self._number(view)}"], minlength=self._meta(view).width) == 0

    @cached_property
    def _orientation(self) -> np.ndarray:
        """-1 for a resample whose theta is the mirror image of the full fit's, in all views at once.

        MT-CoReg cannot tell the two apart, and where the views agree on more than the outcome, either may come out.
        """
        thetas = [self._matrix(view, 1) for view in self.metas]
        likeness = np.sum([theta[1:] @ theta[:1].toarray()[0] for theta in thetas], axis=0)
        return np.where((likeness < 0) & (self.settings.recipe.model == "mtcoreg"), -1, 1)

    def _number(self, view: str) -> int:
        return list(self.metas).index(find_view(self.metas, view))

    def _meta(self, view: str) -> ViewMeta:
        return self.metas[find_view(self.metas, view)]

    def _matrix(self, view: str, part: int | None) -> csr_array:
        return matrix(self.arrays, self._number(view), self._meta(view).width, part)

    def _series(self, view: str, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self.metas[view].features.index, name=name)

    def _overview(self) -> pd.DataFrame:
        rows = [
            (view, meta.width, self.mean_selected(view), len(self.ranked(view, THRESHOLD)))
            for view, meta in self.metas.items()
        ]
        return pd.DataFrame(rows, columns=["view", "features", "selected per resample", f"frequency >= {THRESHOLD}"])

    def __repr__(self) -> str:
        heading = f"{self.settings.resamples:,} resamples ({self.settings.scheme}), {self.converged.sum():,} converged"
        return f"{heading}\n{self._overview().to_string(index=False)}"

    def _repr_html_(self) -> str:
        return self._overview().to_html(index=False, float_format="%.1f")


@dataclass(eq=False)
class StabilityPath:
    """Selection frequencies along lam, on the same resamples at each value."""

    settings: Settings
    metas: Mapping[str, ViewMeta]
    points: list[Point]
    arrays: Arrays

    @cached_property
    def frequency(self) -> dict[str, pd.DataFrame]:
        """Per view, a row for each feature that was ever selected, and a column for each lam from the largest."""
        found, lams = {}, pd.Index(point_columns(self.settings, self.points)["lam"], name="lam")
        for m, (view, meta) in enumerate(self.metas.items()):
            chosen = matrix(self.arrays, m, meta.width)
            counts = np.array([chosen[at :: len(self.points)].sum(axis=0) for at in range(len(self.points))]).T
            order = np.argsort(-counts.sum(axis=1), kind="stable")[: np.count_nonzero(counts.any(axis=1))]
            found[view] = pd.DataFrame(counts[order] / self.settings.resamples, meta.features.index[order], lams)
        return found

    def __repr__(self) -> str:
        return f"<Stability path over {len(self.points)} values of lam>"
