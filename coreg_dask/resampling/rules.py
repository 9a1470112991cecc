"""The rules that say from which selection frequency a feature is stable, and what that guarantees."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from coreg_dask.errors import InputError
from coreg_dask.settings import THRESHOLD


@dataclass(frozen=True, eq=False)
class Frequencies:
    """What the refits selected in one view.

    Attributes
    ----------
    view : str
        The view's name.
    frequency : ndarray of shape (features,)
        The share of the refits that selected each feature.
    varying : int
        How many of the features are not constant.
    resamples : int
        The number of refits.
    scheme : {"bootstrap", "pairs"}
        How their subjects were drawn.
    """

    view: str
    frequency: np.ndarray
    varying: int
    resamples: int
    scheme: str

    @property
    def mean_selected(self) -> float:
        """How many features a refit selected, on average."""
        return float(np.round(self.frequency * self.resamples).sum() / self.resamples)


@dataclass(frozen=True)
class Bound:
    """A view's threshold, and the most false selections that are expected at it."""

    threshold: float
    expected_false: float
    mean_selected: float
    features: int


class SelectionRule(ABC):
    """Gives each view a threshold on its selection frequencies, and says what that guarantees.

    Pass one as `rule` to `run`, `write_report` or `Stability.selected`. A run stores the thresholds and the sentences,
    so it can be read where the rule is not installed.

    Attributes
    ----------
    references : tuple of str
        The works that the report lists for it.
    assumptions : str or None
        What the guarantee rests on.
    """

    references: ClassVar[tuple[str, ...]] = ()
    assumptions: ClassVar[str | None] = None

    @abstractmethod
    def threshold(self, frequencies: Frequencies) -> float:
        """Return the frequency, above 0 and up to 1, from which a feature of this view is stable."""

    @abstractmethod
    def guarantee(self, views: Mapping[str, Frequencies]) -> str:
        """Return a sentence or two on what the thresholds guarantee, or say that they guarantee nothing."""

    def bound(self, frequencies: Frequencies) -> Bound | None:
        """Return the bound on this view's expected false selections, if the rule has one."""
        return None

    def check(self, scheme: str) -> None:  # noqa: B027
        """Raise an `InputError` if the rule does not apply to this way of resampling."""


@dataclass(frozen=True)
class FixedThreshold(SelectionRule):
    frequency: float = THRESHOLD

    def check(self, scheme: str) -> None:
        if not (isinstance(self.frequency, Real) and 0 < self.frequency <= 1):
            raise InputError(f"`threshold` is a frequency above 0 and up to 1, such as 0.9; got {self.frequency!r}.")

    def threshold(self, frequencies: Frequencies) -> float:
        return float(self.frequency)

    def guarantee(self, views: Mapping[str, Frequencies]) -> str:
        return "Frequencies carry no error guarantee. For one, set `scheme` to pairs and `max_false` to 1."


@dataclass(frozen=True)
class FalseSelectionBound(SelectionRule):
    """Shah and Samworth's bound on false selections under complementary pairs, for unimodal selection."""

    references = ("Shah and Samworth (2013). doi:10.1111/j.1467-9868.2011.01034.x",)
    assumptions = (
        "The bound limits the expected number of selected features that a half-sample chooses no more often than the "
        "average feature. It assumes that such features' joint selection in the two halves is unimodal (Shah and "
        "Samworth 2013). It says nothing of cause, and it treats gamma and lam as fixed beforehand."
    )

    max_false: float

    def check(self, scheme: str) -> None:
        if not (isinstance(self.max_false, Real) and 0 < self.max_false < np.inf):
            raise InputError(f"`max_false` is a number above 0, such as 1; got {self.max_false!r}.")
        if scheme != "pairs":
            raise InputError('The bound of `max_false` does not hold for the bootstrap. Use `scheme="pairs"`.')

    def bound(self, frequencies: Frequencies) -> Bound:
        pairs, selected, features = frequencies.resamples // 2, frequencies.mean_selected, frequencies.varying
        return lowest_threshold(frequencies.view, selected, features, pairs, self.max_false)

    def threshold(self, frequencies: Frequencies) -> float:
        return self.bound(frequencies).threshold

    def guarantee(self, views: Mapping[str, Frequencies]) -> str:
        bounds = ", ".join(f"{self.bound(each).expected_false:.2g} in {view}" for view, each in views.items())
        return (
            f"The expected number of false selections is at most {bounds}, if selection is unimodal. A selection "
            "counts as false if half-samples choose that feature no more often than the average one. A stable feature "
            "need not be a cause."
        )


def choose_rule(
    scheme: str, threshold: float | None, max_false: float | None, rule: SelectionRule | None
) -> SelectionRule:
    """Return the checked rule that one of the three options stands for, or the default."""
    given = {"threshold": threshold, "max_false": max_false, "rule": rule}
    if len(names := [name for name, value in given.items() if value is not None]) > 1:
        raise InputError(f"Give `{names[0]}` or `{names[1]}`, not both: each sets the thresholds.")
    if max_false is not None:
        rule = FalseSelectionBound(max_false)
    elif rule is None:
        rule = FixedThreshold() if threshold is None else FixedThreshold(threshold)
    if not isinstance(rule, SelectionRule):
        raise InputError(f"`rule` must be a SelectionRule; got {rule!r}.")
    rule.check(scheme)
    return rule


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
    allowed = f", draw more resamples, or allow `max_false={np.ceil(best * 100) / 100:g}`" if best < np.inf else ""
    raise InputError(
        f"No threshold keeps view {view!r} to {max_false:g} false selections: a half-sample selects "
        f"{mean_selected:.1f} of its {features:,} features on average. Select fewer with a larger `lam`{allowed}."
    )
