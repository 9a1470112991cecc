"""The records of a whole analysis, side by side."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd

from coreg_dask.design.cohort import Cohort
from coreg_dask.errors import InputError
from coreg_dask.models.base import ModelDescription
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.rules import Bound, SelectionRule, choose_rule
from coreg_dask.settings import Settings
from coreg_dask.steps.ancestry import Ancestry
from coreg_dask.steps.correlations import Correlations
from coreg_dask.steps.links import Links
from coreg_dask.steps.loci import Association
from coreg_dask.steps.nested import Nested
from coreg_dask.steps.path import StabilityPath
from coreg_dask.steps.permutations import PermutationTest
from coreg_dask.steps.selection import Selection
from coreg_dask.steps.setup import Setup
from coreg_dask.steps.stability import Stability
from coreg_dask.steps.tuning import Tuning
from coreg_dask.steps.verdict import Verdict
from coreg_dask.store.meta import ViewMeta


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Findings:
    """What the report is written from. Users get it as a `Result`, which adds the report's own words."""

    setup: Setup
    study: dict[str, Any]
    versions: dict[str, str]
    left_out: pd.DataFrame
    ancestry: Ancestry | None
    association: Association | None
    links: Links | None
    tuning: Tuning
    stability: Stability
    lasso: Stability | None
    stable: Selection
    feature_correlations: Correlations | None
    lasso_correlations: Correlations | None
    path: StabilityPath | None
    nested: Nested | None
    permutation_test: PermutationTest | None
    verdict: Verdict

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @property
    def model(self) -> ModelDescription:
        return self.setup.model

    @property
    def cohort(self) -> Cohort:
        return self.setup.cohort

    @property
    def metas(self) -> dict[str, ViewMeta]:
        return self.setup.metas

    @property
    def region_sets(self) -> list[RegionSet]:
        return self.stable.region_sets

    @property
    def thresholds(self) -> dict[str, float]:
        return self.stable.thresholds

    @property
    def bounds(self) -> dict[str, Bound] | None:
        return self.stable.bounds or None

    @property
    def selected(self) -> dict[str, list[str]]:
        return {view: self.stability.names(view, least).tolist() for view, least in self.thresholds.items()}

    @property
    def warnings(self) -> list[str]:
        steps = self.association, self.tuning, self.stability, self.lasso, self.path, self.nested, self.permutation_test
        return [*self.setup.warnings(), *(text for step in steps if step for text in step.warnings)]

    def at(
        self,
        threshold: float | None = None,
        *,
        max_false: float | None = None,
        rule: SelectionRule | None = None,
        fdr: float | None = None,
    ) -> Self:
        """Return the same fits, read by another rule or rate. The options are those of `run`. Nothing is written."""
        settings, stable, association = self.settings, self.stable, self.association
        if (threshold, max_false, rule) != (None, None, None) or fdr is None:
            settings = replace(settings, threshold=threshold, max_false=max_false)
            stable = Selection.of(
                self.stability, choose_rule(settings.scheme, threshold, max_false, rule), self.region_sets
            )
        if fdr is not None:
            if association is None:
                raise InputError("This run has no loci for `fdr` to apply to. They take an `outcome` and `null_draws`.")
            settings, association = replace(settings, fdr=fdr), association.at(fdr)
        return replace(self, setup=replace(self.setup, settings=settings), stable=stable, association=association)

    def with_regions(self, added: list[RegionSet]) -> Self:
        stable = self.stable.with_regions(added)
        return replace(self, stable=stable, association=self.association and with_selection(self.association, stable))

    def is_stable(self, view: str) -> np.ndarray:
        """Say of each feature, in the view's order, whether it reaches the threshold."""
        return self.stable.is_stable(view)

    def selection(self, view: str) -> pd.DataFrame:
        """Return `selection_<view>.tsv`: every feature, most frequent first."""
        return self.stable.feature_table(view)

    def regions(self, view: str) -> pd.DataFrame | None:
        """Return `regions_<view>.tsv`, or None if the view has neither LD blocks nor given regions."""
        return self.stable.region_tables.get(self.setup.view(view))

    def correlations(self, first: str, second: str, *, lasso: bool = False, stable: bool = True) -> pd.DataFrame:
        """Return the correlations, with covariates removed, of one view's stable features with another's.

        Parameters
        ----------
        first, second : str
            The views of the rows and of the columns. Features come most frequent first.
        lasso : bool
            Take the features that the lasso selected on the same resamples.
        stable : bool
            If False, give all the features that were kept, stable or not.

        Returns
        -------
        DataFrame
        """
        if (record := self.lasso_correlations if lasso else self.feature_correlations) is None:
            raise InputError("Correlations are kept between two views, and for the lasso where gamma is above 0.")
        return record.between(first, second, self.thresholds if stable else None)

    def correlation_table(self) -> pd.DataFrame:
        """Return `correlations.tsv`: `correlations` for each pair of views, the model's and then the lasso's."""
        rows = []
        for name, record in ((self.model.name, self.feature_correlations), ("lasso", self.lasso_correlations)):
            for first, second in combinations(self.metas, 2) if record else ():
                table = self.correlations(first, second, lasso=record is self.lasso_correlations)
                cells = np.ndenumerate(table.to_numpy())
                rows += [(name, first, table.index[i], second, table.columns[j], value) for (i, j), value in cells]
        return pd.DataFrame(rows, columns=["model", "view_1", "feature_1", "view_2", "feature_2", "correlation"])


def with_selection(association: Association, selection: Selection) -> Association:
    """Give a run's loci their frequencies and the names of their regions."""
    chosen = {view: selection.stability.chosen(view) for view in association.views}
    return replace(association, selections=chosen, region_sets=selection.region_sets)
