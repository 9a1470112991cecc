"""The correlations between the most frequently selected features of each pair of views, with covariates removed."""

from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Single, Workspace
from coreg_dask.steps.setup import Context
from coreg_dask.steps.stability import Stability

_KEPT = 200  # of each view's features


@dataclass(frozen=True, eq=False)
class FeatureProducts(Single):
    features: list[np.ndarray]

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        rows = design.rows()
        columns = [rows.standardise(view, some)[0] for view, some in zip(workspace.views, self.features, strict=True)]
        products = {f"{m}.{q}": columns[m] @ columns[q].T for m, q in combinations(range(len(columns)), 2)}
        if design.outcome is None:
            return products
        return products | {f"{m}.outcome": each @ rows.outcome(design.outcome)[0] for m, each in enumerate(columns)}


def correlate(context: Context, stability: Stability) -> Correlations | None:
    if len(stability.views) < 2:
        return None
    features = [stability.ever_selected(view)[:_KEPT] for view in stability.views]
    return Correlations.of(stability, features, context.execute("correlations", FeatureProducts(features)))


@dataclass(frozen=True, eq=False)
class ViewPair:
    first: str
    second: str
    row_feature: Annotated[np.ndarray, "row"]
    column_feature: Annotated[np.ndarray, "column"]
    correlation: Annotated[np.ndarray, "row, column"]


@dataclass(frozen=True, eq=False)
class Correlations:
    """The correlations between the most frequently selected features of each pair of views.

    Attributes
    ----------
    stability : Stability
        The refits that selected those features.
    """

    stability: Stability
    pairs: list[ViewPair]

    @classmethod
    def of(cls, stability: Stability, features: list[np.ndarray], arrays: Arrays) -> Correlations:
        views = list(stability.views)
        pairs = combinations(range(len(views)), 2)
        return cls(
            stability, [ViewPair(views[m], views[q], features[m], features[q], arrays[f"{m}.{q}"]) for m, q in pairs]
        )

    def between(self, first: str, second: str, thresholds: dict[str, float] | None = None) -> pd.DataFrame:
        """Return one view's features (rows) against another's, most frequent first, down to their `thresholds`."""
        setup = self.stability.setup
        first, second = setup.view(first), setup.view(second)
        if first == second:
            raise InputError("Correlations are kept between two views. Name two different ones.")
        pair = next(each for each in self.pairs if {each.first, each.second} == {first, second})
        labels = []
        for view, features in ((pair.first, pair.row_feature), (pair.second, pair.column_feature)):
            count = len(self.stability.ranked(view, thresholds[view])) if thresholds else None
            labels.append(setup.metas[view].features.index[features[:count]].rename(view))
        table = pd.DataFrame(pair.correlation[: len(labels[0]), : len(labels[1])], *labels)
        return table if pair.first == first else table.T
