"""Many fits' sparse coefficients and certificates: as a job returns them, and as a record keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.sparse import csr_array

from coreg_dask.resampling.jobs import Arrays
from coreg_dask.solvers.batch import Solution


def pack(solutions: Sequence[Solution], *, coefficients: bool = True) -> Arrays:
    arrays = {
        "selected": np.array([[len(part) for part in each.features] for each in solutions], np.int32),
        "converged": np.array([each.converged for each in solutions]),
        "optimality": np.array([each.optimality for each in solutions]),
    }
    for m in range(len(solutions[0].features) if coefficients else 0):
        arrays[f"features.{m}"] = np.concatenate([each.features[m] for each in solutions], dtype=np.int32)
        arrays[f"coef.{m}"] = np.hstack([np.vstack([each.alpha[m], each.theta[m]]) for each in solutions]).T
    return arrays


@dataclass(frozen=True, eq=False)
class Coefficients:
    """One view's coefficients in many fits, with an entry for each feature that a fit selected."""

    fit: Annotated[np.ndarray, "entry"]
    feature: Annotated[np.ndarray, "entry"]
    """Its position in the view."""
    alpha: Annotated[np.ndarray, "entry"]
    theta: Annotated[np.ndarray, "entry, component"]
    fits: int
    width: int

    @classmethod
    def unpack(cls, arrays: Arrays, view: int, width: int) -> Coefficients:
        counts, values = arrays["selected"][:, view], arrays[f"coef.{view}"]
        fit = np.arange(len(counts), dtype=np.int32).repeat(counts)
        return cls(fit, arrays[f"features.{view}"], values[:, 0], values[:, 1:], len(counts), width)

    def matrix(self, values: np.ndarray | None = None) -> csr_array:
        """(fits, features) with a value for each entry; by default 1, to mark what was selected."""
        starts = np.searchsorted(self.fit, np.arange(self.fits + 1))
        values = np.ones(len(self.fit)) if values is None else values
        found = csr_array((values, self.feature, starts), shape=(self.fits, self.width), copy=True)
        found.eliminate_zeros()
        return found
