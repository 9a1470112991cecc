"""The steps of an analysis. Each is computed when first asked for, by whatever executes its jobs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from coreg_dask.analysis.permutations import PermutationTest
from coreg_dask.analysis.regions import find_blocks
from coreg_dask.analysis.settings import Settings
from coreg_dask.analysis.stability import Stability, StabilityPath
from coreg_dask.analysis.tuning import Nested, Tuning
from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.draws import log_exchanges
from coreg_dask.resampling.features import Ancestry
from coreg_dask.resampling.jobs import Arrays, Execute
from coreg_dask.resampling.nested import OuterFolds
from coreg_dask.resampling.permutations import Permutations
from coreg_dask.resampling.refits import PathFits, Refits
from coreg_dask.resampling.scores import Scorer
from coreg_dask.resampling.tuning import Folds, tune
from coreg_dask.solvers.recipe import Point, Recipe
from coreg_dask.store.meta import ViewMeta

Executor = Callable[[Sequence[str]], Execute]
"""Gives the means to execute jobs on these views."""

_PATH = np.geomspace(2, 0.5, 9)  # multiples of the chosen lam
_MOST_LEFT_IN_PLACE = 0.8


class Steps:
    def __init__(self, settings: Settings, cohort: Cohort, metas: Mapping[str, ViewMeta], executor: Executor) -> None:
        """`metas` has the study's views, or at least those that the settings use."""
        self.settings, self.cohort, self.executor = settings, cohort, executor
        self.metas = {view: metas[view] for view in settings.views}
        self.ancestry_view = ancestry_view(settings, metas)
        self.execute = executor(settings.views)

    @cached_property
    def ancestry(self) -> Arrays | None:
        if self.ancestry_view is None:
            return None
        job = Ancestry(self.settings.genotype_pcs)
        return self.executor([self.ancestry_view])("ancestry", job, self.cohort.design)

    @cached_property
    def design(self) -> Design:
        design = self.cohort.design
        if self.ancestry is None:
            return design
        return replace(design, covariates=np.hstack([design.covariates, self.ancestry["components"]]))

    @cached_property
    def tuning(self) -> Tuning:
        return Tuning(self.settings, self.cohort, tune(self.execute, self.design, self.settings.grid, self._folds))

    @property
    def point(self) -> Point:
        return self.settings.point or self.tuning.point

    @cached_property
    def stability(self) -> Stability:
        return self._refit("refits", self.settings.recipe, self.point)

    @cached_property
    def lasso(self) -> Stability | None:
        """The lasso on the same resamples, where the model is one that it can be compared with."""
        recipe, point = self.settings.recipe, self.point
        if recipe.canonical or self.design.outcome is None or not point.gamma:
            return None
        scored = zip(self.tuning.tuned.column("rss"), self.tuning.tuned.points, strict=True)
        if tried := [(rss, each) for rss, each in scored if not each.gamma]:
            point = min(tried)[1]
        else:  # the same share of the lam that selects nothing
            spread, grid = self.design.rows().outcome(self.design.outcome)[1], self.settings.grid
            point = Point(
                0.0, tuple(lam * grid.pull(0.0, spread) / grid.pull(point.gamma, spread) for lam in point.lam)
            )
        return self._refit("lasso", replace(recipe, model="lasso", init="outcome"), point)

    @cached_property
    def nested(self) -> Nested:
        home, recipe = self.execute("folds", Folds(self._folds), self.design)["home"], self.settings.recipe
        scorer = Scorer(self.design, home, len(self.metas), not recipe.canonical, recipe.logistic)
        arrays = self.execute("nested", OuterFolds(self.settings.grid, home), self.design)
        return Nested(self.settings, self.cohort, scorer, arrays)

    @cached_property
    def permutation_test(self) -> PermutationTest:
        check_exchangeable(self.settings, self.cohort)
        settings, predicts = self.settings, _permutes_outcome(self.settings)
        job = Permutations(settings.grid, self._folds, settings.permutations, predicts)
        arrays = self.execute("permutations", job, self.design)
        observed, null = float(arrays["statistic"][0]), arrays["statistic"][1:]
        return PermutationTest("rss" if predicts else "correlation", observed, null, int(arrays["unconverged"].sum()))

    def path(self, points: list[Point] | None = None) -> StabilityPath:
        """By default from twice the chosen lam to half of it."""
        if points is None:
            lams = (tuple(float(f"{lam * factor:.4g}") for lam in self.point.lam) for factor in _PATH)
            points = [Point(self.point.gamma, lam) for lam in dict.fromkeys(lams)]
        job = PathFits(self.settings.recipe, points, self.settings.scheme, self.settings.resamples)
        return StabilityPath(self.settings, self.metas, points, self.execute("path", job, self.design))

    def ld_blocks(self, view: str) -> RegionSet:
        return find_blocks(self.executor([view]), self.cohort.design, view, self.metas[view].features)

    @property
    def _folds(self) -> int:
        """With nothing to tune, the folds only score the model, and too few subjects for them are no obstacle."""
        families = int(self.cohort.design.families.max()) + 1
        return min(self.settings.folds, families) if self.settings.point else self.settings.folds

    def _refit(self, name: str, recipe: Recipe, point: Point) -> Stability:
        arrays = self.execute(name, Refits(recipe, point, self.settings.scheme, self.settings.resamples), self.design)
        return Stability(replace(self.settings, recipe=recipe), self.cohort, self.metas, point, arrays)


def ancestry_view(settings: Settings, metas: Mapping[str, ViewMeta]) -> str | None:
    """The first view of genotypes among those analysed, or else in the study."""
    views = [view for view in (*settings.views, *metas) if metas[view].kind == "genotypes"]
    return views[0] if settings.genotype_pcs else None


def _permutes_outcome(settings: Settings) -> bool:
    return settings.outcome is not None and not settings.recipe.canonical and min(settings.gamma) < 1


def check_exchangeable(settings: Settings, cohort: Cohort) -> None:
    """Refuse groups whose swapping changes too little, where the test would miss even a perfect prediction."""
    if log_exchanges(cohort.design.families) < np.log(20):
        raise InputError(
            f"A permutation swaps groups of equal size, and too few of those in {cohort.groups!r} have one. "
            "If they are sites or batches, make them a covariate."
        )
    if _permutes_outcome(settings) and _share_left_in_place(cohort.design) > _MOST_LEFT_IN_PLACE:
        raise InputError(
            f"A permutation swaps whole groups, and that hardly changes {settings.outcome!r}: it runs alike in the "
            f"groups of {cohort.groups!r}, as in matched pairs. Use --nested in place of --permutations."
        )


def _share_left_in_place(design: Design) -> float:
    """Of the outcome's variance. The k-th member of a group only ever trades with the k-th of one as large."""
    assert design.outcome is not None
    residuals, groups = pd.Series(design.rows().residual(design.outcome)), design.families
    seats = [np.bincount(groups)[groups], residuals.groupby(groups).cumcount()]
    return float(residuals.groupby(seats).transform("mean").var() / residuals.var())
