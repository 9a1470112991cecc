"""What stands in for a missing value: the value that the covariates predict, from the subjects who have the feature.

Removing the covariates then leaves exactly 0 there, so a gap carries nothing. The feature's mean would not do. Removing
the covariates would turn it into minus their effect, and all features with gaps would then seem to move together.
"""

from typing import NamedTuple

import numpy as np

from coreg_dask.solvers.compiled import kernel

_RIDGE = 1e-10  # It settles a level of a covariate whose every subject has a gap.


class Fill(NamedTuple):
    """A gap of feature j in subject i takes the feature's mean plus `slopes[slot[j]] @ terms[i]`."""

    slot: np.ndarray  # (features,), and -1 where the mean alone serves
    slopes: np.ndarray  # (features with gaps, terms)
    terms: np.ndarray  # (subjects, terms)

    @classmethod
    def none(cls, width: int, subjects: int) -> Fill:
        return cls(np.full(width, -1, np.int32), np.empty((0, 0)), np.empty((subjects, 0)))

    def of(self, features: slice | np.ndarray) -> Fill:
        return self._replace(slot=self.slot[features])


@kernel
def regress_observed(values: np.ndarray, gaps: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Regress each row of `values` on the orthonormal columns of `basis`, without the places that `gaps` marks.

    The values must be 0 there.
    """
    slopes, terms = np.dot(values, basis), basis.shape[1]
    for j in range(len(values)):
        gram = np.eye(terms) * (1 + _RIDGE)
        for i in np.flatnonzero(gaps[j]):
            for a in range(terms):
                for b in range(terms):
                    gram[a, b] -= basis[i, a] * basis[i, b]
        slopes[j] = np.linalg.solve(gram, slopes[j])
    return slopes
