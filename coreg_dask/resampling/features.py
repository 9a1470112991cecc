"""Jobs that look at the features without fitting a model."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Bench, Single
from coreg_dask.solvers.prediction import LinearScore
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.spectrum import principal_weights


@dataclass(frozen=True)
class Ancestry(Single):
    """The leading principal components of a bench's one view, and what it takes to give new subjects theirs."""

    count: int

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        view, none = bench.views[0], np.empty((design.subjects, 0))
        rows = Rows(np.ones(design.subjects), none)
        weights = principal_weights(view, rows, self.count)
        if len(weights) < self.count:
            raise InputError(f"The genotypes have only {len(weights)} principal components. Lower --genotype-pcs.")
        features = np.flatnonzero(weights.any(axis=0))
        score = LinearScore.of(view, rows, features, weights[:, features])
        return {"components": score(view.values, none).T, **score.arrays("score")}


@dataclass(frozen=True, eq=False)
class Correlations(Single):
    """Between some features of each pair of views, with the covariates removed."""

    features: list[np.ndarray]

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        rows = design.rows()
        columns = [rows.standardise(view, some)[0] for view, some in zip(bench.views, self.features, strict=True)]
        return {f"{m}.{q}": columns[m] @ columns[q].T for m, q in combinations(range(len(columns)), 2)}
