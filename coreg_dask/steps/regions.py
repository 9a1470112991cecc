"""Regions: how often the refits select any member of one, beyond what its size would give."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import bdtrc, gammaln

from coreg_dask.errors import InputError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling import rules

# Near a chance level of 1, (frequency - chance)/(1 - chance) is 1 whenever no resample happens to miss. So the hits
# must also be this unlikely for independent draws at that level.
_LUCK = 1e-3


@dataclass(frozen=True, eq=False)
class RegionScores:
    frequency: Annotated[np.ndarray, "region"]
    chance: Annotated[np.ndarray, "region"]
    needed: Annotated[np.ndarray, "region"]
    """The frequency from which a region is selected, and NaN for one so large that none would do."""
    selected: Annotated[np.ndarray, "region"]

    def table(self, regions: RegionSet) -> pd.DataFrame:
        scores = {name: getattr(self, name) for name in ("frequency", "chance", "selected")}
        scored = regions.table[["region"]].assign(size=regions.members.sum(axis=1), **scores)
        table = scored.join(regions.table.drop(columns="region")).assign(kind=regions.kind, needed=self.needed)
        return table.iloc[np.lexsort((self.chance, -self.frequency, ~self.selected))].reset_index(drop=True)


def score_regions(
    regions: RegionSet, chosen: csr_array, varying: np.ndarray, threshold: float, max_false: float | None
) -> RegionScores:
    if regions.members.shape[1] != len(varying):
        raise InputError(f"These regions were made for another study, whose view {regions.view!r} has other features.")
    resamples = chosen.shape[0]
    hits = ((chosen @ regions.members.T) > 0).sum(axis=0)
    chance = chance_level(regions.members @ varying.astype(int), np.diff(chosen.indptr), int(varying.sum()))
    needed = _needed_hits(chance, resamples, threshold, max_false)
    return RegionScores(
        hits / resamples, chance, np.where(needed <= resamples, needed / resamples, np.nan), hits >= needed
    )


def chance_level(sizes: np.ndarray, drawn: np.ndarray, features: int) -> np.ndarray:
    """The probability that so many features, drawn at random, include one of a region's, averaged over `drawn`."""
    distinct, place = np.unique(sizes, return_inverse=True)
    counts, repeats = np.unique(drawn, return_counts=True)
    outside = features - distinct[:, None]
    possible = counts <= outside
    ways = gammaln(outside + 1) - gammaln(np.where(possible, outside - counts, 0) + 1)
    missed = np.exp(np.where(possible, ways - gammaln(features + 1) + gammaln(features - counts + 1), -np.inf))
    return np.clip(1 - missed @ repeats / len(drawn), 0, 1).round(9)[place]


def _needed_hits(chance: np.ndarray, resamples: int, threshold: float, max_false: float | None) -> np.ndarray:
    levels, place = np.unique(chance, return_inverse=True)
    beyond_chance = np.ceil((levels + threshold * (1 - levels)) * resamples - 1e-9)
    beyond_luck = (bdtrc(np.arange(resamples + 1) - 1, resamples, levels[:, None]) >= _LUCK).sum(axis=1)
    needed = np.maximum(beyond_chance, beyond_luck)
    if max_false is not None and chance.any():
        # The features' bound does not cover regions. Each gets a part of `max_false` in proportion to its chance level,
        # as each feature does, so that a few large regions cannot use up what the small ones need.
        taus = rules.thresholds(resamples // 2)
        met = rules.tail(taus, levels[:, None], resamples // 2) <= max_false * levels[:, None] / chance.sum()
        needed = np.maximum(needed, np.where(met, np.round(taus * resamples), np.inf).min(axis=1))
    return needed[place]
