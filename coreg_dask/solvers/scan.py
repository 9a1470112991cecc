"""One pass over a view for many fits: their vectors meet each block of columns in one matrix product."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.products import ERROR, Arithmetic, Panels, Tally, Variances, choose_arithmetic, pass_over
from coreg_dask.solvers.rows import Rows
from coreg_dask.solvers.sharing import NO_HELPERS, Helpers


@dataclass(frozen=True, eq=False)
class Scan:
    """A fit's request for the standardised columns of a view that have the largest products with its vectors.

    The one or two vectors lie in the fit's space and are orthogonal to the covariates, so raw columns serve. A
    feature's square is the sum of its squared products. Wanted are the `count` largest squares, of those that reach
    both `floor` and `share` of the total, which starts from `base`.
    """

    view: int
    rows: Rows
    vectors: np.ndarray
    count: int
    floor: float = 0.0
    share: float = 0.0
    base: float = 0.0
    back: bool = False

    @property
    def summed(self) -> bool:
        """Whether the fit uses a sum from the scan as it is, and not only its proposals."""
        return bool(self.share or self.back)


class Answer(NamedTuple):
    features: np.ndarray
    """Those wanted, and any that the scan cannot tell from them. The fit decides in float64."""
    squares: np.ndarray
    """Their upper limits, to within `ERROR`."""
    total: float
    """The request's base plus the squares of all features, if it asked for a share."""
    back: np.ndarray | None
    """Z'Zv for the one vector v, if asked."""


class Scanner:
    """Answers a batch's requests on one view. Its first pass also measures every column on each set of rows."""

    def __init__(self, view: Columns, owners: Sequence[Rows], helpers: Helpers = NO_HELPERS) -> None:
        self.view, self.helpers = view, helpers
        self.slot = {rows: slot for slot, rows in enumerate(dict.fromkeys(owners))}
        self.variances = Variances.empty(view.width, len(self.slot))
        self.doubtful: dict[Rows, np.ndarray] = {}
        self.in_order = False
        """Whether the variances were measured in an order that no other fit can change."""

    def answer(self, requests: Sequence[Scan]) -> list[Answer]:
        # A fold's grid points all open with the same request.
        keys = [(r.rows, r.count, r.floor, r.share, r.base, r.back, r.vectors.tobytes()) for r in requests]
        distinct = dict(sorted(zip(keys, requests, strict=True), key=lambda pair: -len(pair[1].vectors)))
        answers = dict(zip(distinct, self._answer(list(distinct.values())), strict=True))
        return [answers[key] for key in keys]

    def _answer(self, requests: list[Scan]) -> list[Answer]:
        """Helpers share the columns. A sum would depend on how those were shared, so then they share the requests."""
        if not any(r.summed for r in requests):
            return self._pass(requests, self.helpers)
        if not self.in_order:
            self.variances, self.doubtful = Variances.empty(self.view.width, len(self.slot)), {}
            self.in_order = True
            return self._pass(requests, NO_HELPERS)
        step, answers = -(-len(requests) // (1 + self.helpers.free())), {}
        self.helpers.share(
            lambda starts: [answers.update({at: self._pass(requests[at : at + step], NO_HELPERS)}) for at in starts],
            range(0, len(requests), step),
        )
        return [answer for at in sorted(answers) for answer in answers[at]]

    def _pass(self, requests: list[Scan], helpers: Helpers) -> list[Answer]:
        fresh = [] if self.doubtful else list(self.slot)
        groups = [(r.rows, r.vectors) for r in requests], list(zip(fresh, _bases(fresh), strict=True))
        count = sum(len(each) for group in groups for _, each in group)
        arithmetic = choose_arithmetic(count, any(r.summed for r in requests))
        vectors = self._panels(arithmetic, *groups)
        weights = self._panels(arithmetic, [(rows, rows.root[None]) for rows in fresh])

        def tally_of(blocks: Iterator[slice]) -> Tally:
            tally = Tally.start(
                pairs=sum(len(r.vectors) == 2 for r in requests),
                slots=[self.slot[r.rows] for r in requests],
                wanted=[r.count for r in requests],
                floors=[r.floor for r in requests],
                shares=[r.share for r in requests],
                bases=[r.base for r in requests],
                backward=[i for i, r in enumerate(requests) if r.back],
                subjects=self.view.subjects,
            )
            return pass_over(self.view, blocks, vectors, weights, self.variances, tally)

        tallies = helpers.share(tally_of, self.view.slices())
        precision, marked = self.variances.precision, np.flatnonzero(self.variances.marked)
        for slot, rows in enumerate(fresh):
            self.doubtful[rows] = self._varying(rows, marked[precision[marked, slot].view(np.int32) < 0])
        returned = dict(zip(tallies[0].backward.tolist(), tallies[0].returned, strict=True))
        return [self._finish(request, tallies, i, returned.get(i)) for i, request in enumerate(requests)]

    def _panels(self, arithmetic: Arithmetic, *groups: list[tuple[Rows, np.ndarray]]) -> Panels:
        """Lay out each group's first vectors, then its second ones, and so on."""
        laid = [
            (rows.index, vectors[k] * rows.root)
            for group in groups
            for k in range(max((len(vectors) for _, vectors in group), default=0))
            for rows, vectors in group
            if k < len(vectors)
        ]
        return Panels.of(self.view.subjects, laid, arithmetic)

    def _varying(self, rows: Rows, features: np.ndarray) -> np.ndarray:
        """Most columns that a scan cannot measure are rare alleles that these rows lack."""
        varies = np.empty(len(features), bool)
        for here, _, factor in rows.chunks(self.view, features):
            varies[here] = factor > 0
        return features[varies]

    def _finish(self, request: Scan, tallies: list[Tally], i: int, sums: np.ndarray | None) -> Answer:
        """Add the doubtful columns in float64, and drop what the final thresholds exclude."""
        rows, doubtful = request.rows, self.doubtful[request.rows]
        back = None if sums is None else rows.residual(rows.enter(sums))
        exact = np.empty(len(doubtful))
        for here, columns, _ in rows.chunks(self.view, doubtful):
            products = request.vectors @ columns.T
            exact[here] = np.square(products).sum(axis=0)
            if back is not None:
                back += products[0] @ columns
        features, squares, lowest = (
            np.concatenate([*(getattr(each, name)[i, : each.found[i]] for each in tallies), last])
            for name, last in (("features", doubtful), ("squares", exact), ("lowest", exact))
        )
        total = tallies[0].totals[i] + exact.sum()
        least = max(request.floor, request.share * total)
        if len(squares) > request.count:
            least = max(least, np.partition(lowest, -request.count)[-request.count])
        kept = squares > least * (1 - ERROR)
        return Answer(features[kept], squares[kept], total, back)


def _bases(owners: list[Rows]) -> list[np.ndarray]:
    """The covariates' bases, padded with zero vectors to one size."""
    most = max((len(rows.basis) for rows in owners), default=0)
    return [np.vstack([rows.basis, np.zeros((most - len(rows.basis), len(rows)))]) for rows in owners]
