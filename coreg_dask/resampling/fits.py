"""Many fits' sparse coefficients and certificates, as flat arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from coreg_dask.resampling.jobs import Arrays
from coreg_dask.solvers.batch import Solution

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def pack(solutions: Sequence[Solution], *, coefficients: bool = True) -> Arrays:
    arrays = {
        "selected": np.array([[len(part) for part in each.features] for each in solutions], np.int32),
        "has_theta": np.array([[part.any() for part in each.theta] for each in solutions]),
        "converged": np.array([each.converged for each in solutions]),
        "optimality": np.array([each.optimality for each in solutions]),
        "sweeps": np.array([each.sweeps for each in solutions], np.int32),
        "scans": np.array([each.scans for each in solutions], np.int32),
    }
    for m in range(len(solutions[0].features) if coefficients else 0):
        arrays[f"features.{m}"] = np.concatenate([each.features[m] for each in solutions], dtype=np.int32)
        arrays[f"coef.{m}"] = np.hstack([np.vstack([each.alpha[m], each.theta[m]]) for each in solutions]).T
    return arrays


def matrix(arrays: Arrays, view: int, width: int, part: int | None = None) -> "csr_array":
    """(fits, features): alpha for part 0, each component of theta for the next, and for None whether it is selected."""
    from scipy.sparse import csr_array

    features, starts = arrays[f"features.{view}"], np.append(0, np.cumsum(arrays["selected"][:, view]))
    values = np.ones(len(features)) if part is None else arrays[f"coef.{view}"][:, part]
    found = csr_array((values, features, starts), shape=(len(starts) - 1, width), copy=True)
    found.eliminate_zeros()
    return found
