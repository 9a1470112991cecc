"""The features that correlate most with the outcome, one at a time: the top of a grid, and selection by t-test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coreg_dask.solvers.batch import Scanning, Solution
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.scan import Scan
from coreg_dask.solvers.turns import gradients


@dataclass(frozen=True)
class Marginal:
    """Selects so many features of each view, with their partial correlations as alpha."""

    counts: tuple[int, ...]

    def fit(self, views: Sequence[Columns], rows: Rows, outcome: np.ndarray | None) -> Scanning[Solution]:
        assert outcome is not None
        y, _ = rows.outcome(outcome)
        features, alpha = [], []
        for m, (view, count) in enumerate(zip(views, self.counts, strict=True)):
            found = np.sort((yield Scan(m, rows, y[None], max(count, 1))).features)
            products = np.empty((2, len(found)))
            gradients(rows.standardise(view, found)[0], np.array([y, y]), products)
            best = np.sort(np.argsort(-np.abs(products[0]), kind="stable")[:count])
            features.append(found[best])
            alpha.append(products[0, best])
        return Solution(features, alpha, [np.zeros((1, len(part))) for part in alpha], True, 0.0, 0, 1)
