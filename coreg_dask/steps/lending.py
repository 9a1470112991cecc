"""Which views lend their held-out scores to which, in the association step."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coreg_dask.association.lending import held_out_score
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Single, Workspace
from coreg_dask.store.meta import ViewMeta

FEWEST_SUBJECTS = 50
_CLEARLY = 4.0  # standard errors of a correlation. Held-out scores of noise vary more than that error says.
_MAPS = {"image", "surface"}


@dataclass(frozen=True)
class HeldOutScore(Single):
    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        return dict(zip(("score", "axes"), held_out_score(workspace, design), strict=True))


@dataclass(frozen=True, eq=False)
class Offer:
    """A view's score, over all the step's subjects, with 0 for those who lack the view."""

    has: np.ndarray
    correlation: float
    """With the outcome, on held-out subjects."""
    clear: bool
    beyond: np.ndarray
    """The part of the score that the outcome does not explain, with mean square 1."""
    axes: np.ndarray
    """The view's leading components."""

    @classmethod
    def of(cls, has: np.ndarray, design: Design, arrays: Arrays) -> Offer:
        """`design` is that of the subjects who have the view."""
        assert design.outcome is not None
        outcome, rows = design.rows().outcome(design.outcome)[0], design.rows()
        correlation, beyond, axes = (
            outcome @ arrays["score"],
            np.zeros(len(has)),
            np.zeros((len(arrays["axes"]), len(has))),
        )
        beyond[has], axes[:, has] = rows.outcome(arrays["score"] - correlation * outcome)[0] / rows.root, arrays["axes"]
        # Relatives and unequal noise widen a correlation's error, so it is taken from the families' own sums too.
        sums = np.bincount(design.families, (outcome - correlation * arrays["score"]) * arrays["score"])
        error = max(np.linalg.norm(sums), 1 / np.sqrt(len(rows) - len(rows.basis)))
        return cls(has, float(correlation), bool(correlation > _CLEARLY * error), beyond, axes)


def may_lend(lender: ViewMeta, tested: ViewMeta) -> bool:
    """Two maps of one brain share their noise, as do two sets of SNPs, and it would pass for signal."""
    return not {lender.kind, tested.kind} <= _MAPS and not lender.kind == tested.kind == "genotypes"


def lenders(view: str, offers: Mapping[str, Offer], metas: Mapping[str, ViewMeta]) -> list[str]:
    """The views that clearly predict the outcome, and share no broad noise with this one."""
    found, own = [], offers.get(view)
    for other, offer in offers.items():
        if own is None or other == view or not offer.clear or not may_lend(metas[other], metas[view]):
            continue
        both = own.has & offer.has
        measured = "genotypes" not in (metas[view].kind, metas[other].kind)
        echo = np.abs(own.axes @ offer.beyond).max(initial=0) * np.sqrt(own.has.sum() / max(both.sum(), 1))
        if both.sum() >= FEWEST_SUBJECTS and not (measured and echo > _CLEARLY):
            found.append(other)
    return found
