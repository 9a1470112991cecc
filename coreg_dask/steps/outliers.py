"""Finds the subjects whose whole view is on another scale than the others', such as one map in other units."""

from dataclasses import dataclass

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Single, Workspace

FEWEST_FEATURES = 10
"""In a narrower view, a subject who is extreme in every feature may simply be so."""
_FAR = 6  # times the usual subject's distance from the middle of their site
_MOST_VALUES, _SMALL_SITE = 1 << 19, 5


@dataclass(frozen=True)
class Outliers(Single):
    """A subject's distance is the median gap to their site's median, over a sample of the features."""

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        view = workspace.views[0]
        whole = np.flatnonzero((view.shrink > 0) & (view.gaps <= view.subjects / 4))
        sample = whole[:: max(1, len(whole) // int(np.clip(_MOST_VALUES // view.subjects, 50, 400)))]
        outlier = np.zeros(view.subjects, bool)
        if len(sample) < FEWEST_FEATURES:
            return {"outlier": outlier}
        values = view.values(sample)
        sites = np.zeros(view.subjects, int) if design.sites is None else design.sites
        sites = np.where(np.bincount(sites)[sites] < _SMALL_SITE, -1, sites)
        for site in np.unique(sites):
            peers = (sites == site) | (site < 0)
            gaps = np.abs(values[:, peers] - np.median(values[:, peers], axis=1, keepdims=True))
            usual = np.median(gaps, axis=1)
            if np.count_nonzero(usual) >= FEWEST_FEATURES:
                distance = np.median(gaps[usual > 0] / usual[usual > 0, None], axis=0)
                far = distance > _FAR * max(np.median(distance), np.quantile(distance, 0.8) / 2)
                outlier[sites == site] = far[sites[peers] == site]
        return {"outlier": outlier}
