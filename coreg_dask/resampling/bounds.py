"""Shah and Samworth's bound on false selections under complementary pairs, for unimodal selection."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from coreg_dask.errors import InputError

ASSUMPTIONS = (
    "The bound limits the expected number of selected features that a half-sample chooses no more often than the "
    "average feature. It assumes that such features' joint selection in the two halves is unimodal (Shah and Samworth "
    "2013). It says nothing of cause, and it treats gamma and lam as fixed beforehand."
)


@dataclass(frozen=True)
class Bound:
    threshold: float
    expected_false: float
    mean_selected: float
    features: int


def thresholds(pairs: int) -> np.ndarray:
    """The frequencies at which the bound is stated."""
    return np.arange(pairs + 2, 2 * pairs + 1) / (2 * pairs)


def tail(threshold: ArrayLike, share: ArrayLike, pairs: int) -> np.ndarray:
    """At most this chance that something selected with probability `share` or less reaches the threshold.

    It is infinite where the theorem does not apply.
    """
    tau, square, step = np.asarray(threshold), np.square(share), 1 / (2 * pairs)
    factor = np.where(tau <= 3 / 4, 1 / (2 * (2 * tau - 1 - step)), 4 * (1 - tau + step) / (1 + 2 * step))
    holds = (square <= 1 / 3) & ((tau > 3 / 4) | (tau > 1 / 2 + np.minimum(square, step + 3 / 4 * square)))
    return np.where(holds, factor * square, np.inf)


def lowest_threshold(view: str, mean_selected: float, features: int, pairs: int, max_false: float) -> Bound:
    taus = thresholds(pairs)
    expected = features * tail(taus, mean_selected / max(features, 1), pairs)
    if len(met := np.flatnonzero(expected <= max_false)):
        return Bound(float(taus[met[0]]), float(expected[met[0]]), mean_selected, features)
    best = expected.min(initial=np.inf)
    allowed = f", draw more resamples, or allow --max-false {np.ceil(best * 100) / 100:g}" if best < np.inf else ""
    raise InputError(
        f"No threshold keeps view {view!r} to {max_false:g} false selections: a half-sample selects "
        f"{mean_selected:.1f} of its {features:,} features on average. Select fewer with a larger --lam{allowed}."
    )
