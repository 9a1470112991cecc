"""Selection: the features and regions that a rule calls stable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.rules import Bound, SelectionRule
from coreg_dask.steps.regions import RegionScores
from coreg_dask.steps.setup import Setup
from coreg_dask.steps.stability import Stability


@dataclass(frozen=True, eq=False)
class Selection:
    """Selection frequencies, read by one rule."""

    stability: Stability
    region_sets: list[RegionSet]
    rule: str
    """The name of the rule's class."""
    thresholds: dict[str, float]
    max_false: float | None
    bounds: dict[str, Bound]
    """Empty unless the rule bounds false selections."""
    guarantee: str
    assumptions: str | None
    references: list[str]
    region_scores: list[RegionScores]
    """In the order of `region_sets`."""

    @classmethod
    def of(cls, stability: Stability, rule: SelectionRule, region_sets: Sequence[RegionSet] = ()) -> Selection:
        views, thresholds = stability.frequencies, stability.thresholds(rule=rule)
        if wrong := [least for least in thresholds.values() if not 0 < least <= 1]:
            raise InputError(f"A threshold lies above 0 and up to 1, and {type(rule).__name__} gave {wrong[0]}.")
        max_false = getattr(rule, "max_false", None)
        return cls(
            stability=stability,
            region_sets=[],
            rule=type(rule).__name__,
            thresholds=thresholds,
            max_false=max_false and float(max_false),
            bounds={view: bound for view, each in views.items() if (bound := rule.bound(each))},
            guarantee=rule.guarantee(views),
            assumptions=rule.assumptions,
            references=list(rule.references),
            region_scores=[],
        ).with_regions(region_sets)

    def with_regions(self, added: Sequence[RegionSet]) -> Selection:
        """Score further regions. A view has one set of each kind, so a new set takes the place of its like."""
        scored = {
            (each.view, each.kind): (each, old) for each, old in zip(self.region_sets, self.region_scores, strict=True)
        }
        for each in added:
            scores = self.stability.score_regions(each, self.thresholds[each.view], self.max_false)
            scored[each.view, each.kind] = each, scores
        pairs = [scored[key] for key in sorted(scored, key=lambda key: (key[1] != "ld_block", key))]
        return replace(self, region_sets=[pair[0] for pair in pairs], region_scores=[pair[1] for pair in pairs])

    @property
    def setup(self) -> Setup:
        return self.stability.setup

    def positions(self, view: str) -> np.ndarray:
        """The positions of the stable features, most frequent first."""
        return self.stability.ranked(view, self.thresholds[self.setup.view(view)])

    def is_stable(self, view: str) -> np.ndarray:
        """For each feature in the view's order, whether it reaches the threshold."""
        return np.bincount(self.positions(view), minlength=len(self.stability.shares(view))) > 0

    def feature_table(self, view: str) -> pd.DataFrame:
        """`selection_<view>.tsv`."""
        fits = self.stability
        frequency = fits.frequency[view := fits.setup.view(view)]
        selected = pd.Series(self.is_stable(view), frequency.index, name="selected")
        features = fits.setup.metas[view].features
        table = pd.concat(
            [frequency, selected, fits.full_fit(view), features, fits.frequency_se[view], fits.parts(view)], axis=1
        )
        table = table.loc[:, ~table.columns.duplicated()]
        return table.iloc[fits.ranked(view)].rename_axis("feature").reset_index()

    @cached_property
    def region_tables(self) -> dict[str, pd.DataFrame]:
        """`regions_<view>.tsv`, for each view that has regions."""
        tables: dict[str, list[pd.DataFrame]] = {}
        for regions, scores in zip(self.region_sets, self.region_scores, strict=True):
            table = scores.table(regions)
            # Of regions that every resample hits, the one with the largest coefficients comes first.
            masses = regions.members @ self.stability.coefficient_mass(regions.view)
            mass = table["region"].map(dict(zip(regions.table["region"], masses, strict=True)))
            table = table.astype({end: "Int64" for end in ("start", "end") if end in table})
            tables.setdefault(regions.view, []).append(table.assign(mass=mass))
        order = {"by": ["selected", "frequency", "mass"], "ascending": False, "ignore_index": True}
        return {view: pd.concat(parts).sort_values(**order).drop(columns="mass") for view, parts in tables.items()}
