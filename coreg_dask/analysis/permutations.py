"""The result of a permutation test."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest:
    statistic: str
    """"rss", the lowest over the grid; or with no outcome to predict, "correlation", the highest."""
    observed: float
    null: np.ndarray
    unconverged: int
    """The fits, over all permutations, that did not converge."""

    @property
    def p_value(self) -> float:
        """The observed data count as one permutation, and ties count against them."""
        sign = -1 if self.statistic == "rss" else 1
        return float(1 + np.count_nonzero(sign * self.null >= sign * self.observed - 1e-9)) / (1 + len(self.null))

    def __repr__(self) -> str:
        return f"<Permutation test: {self.statistic} {self.observed:.3g}, p = {self.p_value:.3g} of {len(self.null):,}>"
