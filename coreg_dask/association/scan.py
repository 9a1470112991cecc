"""Tests a set of features against the outcome and a lent score, as observed and in every null draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coreg_dask.association.loci import Layout, form_loci, leads_of_draws
from coreg_dask.association.whitening import Whitening
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Workspace, join
from coreg_dask.solvers.columns import Columns, Storage
from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.gaps import regress_observed

# These fix the shapes of the float32 products, and so their rounding. They must not depend on the machine.
_BLOCK_VALUES, _DRAW_VALUES, _MOST_DRAWS = 1 << 19, 1 << 22, 1000
_SKEWED = 0.5  # An outcome with less skewness than this leaves every z close enough to normal.


@dataclass(frozen=True, eq=False)
class Target:
    """The outcome, or the part of a lent score that the outcome does not explain, in its own whitened space."""

    whitening: Whitening
    vector: np.ndarray
    length: float

    def permuted(self, orders: np.ndarray) -> np.ndarray:
        """(rows, draws): the vector under each permutation of the subjects, scaled so that a product is a z."""
        rows = self.whitening.rows
        values = np.zeros(rows.subjects, np.float32)
        values[rows.index] = self.vector
        vectors = self.whitening.residual(values[orders[:, rows.index]])
        scale = np.sqrt(self.whitening.freedom + 1) / np.maximum(np.linalg.norm(vectors, axis=1), 1e-30)
        return (vectors * scale[:, None].astype(np.float32)).T


class NullDraws:
    """Permutations of the subjects within strata. Draw 0 leaves everyone in place."""

    def __init__(self, design: Design, strata: np.ndarray, count: int) -> None:
        self.design, self.strata, self.count = design, strata, count
        self.step = int(np.clip(_DRAW_VALUES // design.subjects, 32, _MOST_DRAWS))
        self._last: tuple[int, np.ndarray] | None = None

    def starts(self) -> range:
        return range(0, self.count + 1, self.step)

    def orders(self, start: int) -> np.ndarray:
        if self._last is None or self._last[0] != start:
            orders = np.tile(np.arange(self.design.subjects, dtype=np.int32), (self.step, 1))
            rng = self.design.random("association", start)
            for stratum in np.unique(self.strata):
                members = np.flatnonzero(self.strata == stratum)
                orders[int(not start) :, members] = rng.permuted(orders[int(not start) :, members], axis=1)
            self._last = start, orders[: self.count + 1 - start]
        return self._last[1]


def scan(
    workspace: Workspace,
    features: np.ndarray,
    targets: Sequence[Target],
    mixes: np.ndarray,
    draws: NullDraws,
    floor: float,
    layout: Layout,
) -> Arrays:
    """Return each feature's statistics, and the loci that reach `floor` under each draw and each mix.

    A mix is a row of weights for the targets' z. A z here is the correlation times the root of the degrees of freedom.
    """
    view, subjects = workspace.views[0], len(targets[0].vector)
    whitened = workspace.storage((len(features), subjects), np.dtype(np.float32))
    step, statistics = max(64, _BLOCK_VALUES // max(subjects, 500)), []
    loci: list[Arrays] = []
    shared = targets[-1].whitening is targets[0].whitening
    for start in draws.starts():
        vectors, hits = [target.permuted(draws.orders(start)) for target in targets], []
        products = np.empty((len(targets), step, vectors[0].shape[1]), np.float32)
        for first in range(0, len(features), step):
            workspace.check_cancelled()
            here = features[(place := slice(first, min(first + step, len(features))))]
            others = [] if shared else [targets[1].whitening.features(view, here)[0]]
            if start:
                narrow = whitened[place]
            else:
                columns, factor = targets[0].whitening.features(view, here)
                whitened[place] = narrow = columns.astype(np.float32)
                statistics.append(_statistics(view, here, [columns, *others], factor, targets))
            for each, vector, out in zip(
                [narrow, others[0].astype(np.float32) if others else narrow], vectors, products, strict=False
            ):
                np.matmul(each, vector, out=out[: len(here)])
            hits.append(_hits(products, len(here), first, mixes, floor))
        draw, feature, z = map(np.concatenate, zip(*hits, strict=True))
        skew = np.concatenate([each["skew"] for each in statistics])[feature]
        heights = without_skew(mixes @ z.T, mixes[:, :1] ** 3 * skew)
        loci += _loci(whitened, start + draw.astype(np.int32), feature.astype(np.int64), heights, floor, layout)
    found = join(loci)
    found["lead"], found["member"], found["owner"] = (features[found[name]] for name in ("lead", "member", "owner"))
    return {"feature": features, **join(statistics), **found}


def _statistics(
    view: Columns, features: np.ndarray, columns: list[np.ndarray], factor: np.ndarray, targets: Sequence[Target]
) -> Arrays:
    """The regression of the outcome on each feature. Without whitening it is exact on those who have the feature."""
    outcome, whitening, gaps = targets[0], targets[0].whitening, view.gaps[features]
    r = np.column_stack([columns[min(k, len(columns) - 1)] @ target.vector for k, target in enumerate(targets)])
    total = np.ones(len(features))
    if len(gapped := np.flatnonzero(gaps)) and not whitening.blocks:
        absent, basis = np.isnan(view.observed(features[gapped])), np.ascontiguousarray(whitening.basis.T)
        values = np.where(absent, 0, outcome.vector)
        total[gapped] = np.square(values).sum(axis=1) - np.vecdot(
            regress_observed(values, absent, basis), values @ basis
        )
    skew = np.sqrt(len(outcome.vector)) * np.sum(outcome.vector**3)
    freedom = whitening.freedom - gaps * (not whitening.blocks)
    unit = np.where((factor > 0) & (freedom > 0), factor * outcome.length, np.nan)
    return {
        "n": view.subjects - gaps,
        "freedom": freedom,
        "skew": skew * np.vecdot(columns[0] * columns[0], columns[0]) if abs(skew) > _SKEWED else 0 * total,
        "mean": view.mean[features],
        "beta": r[:, 0] * unit,
        "se": np.sqrt(np.maximum(total - r[:, 0] ** 2, 1e-16) / np.maximum(freedom, 1)) * unit,
        "z": r * np.sqrt([target.whitening.freedom + 1 for target in targets]),
    }


def without_skew(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Shorten the long tail of a z whose null distribution has this skewness, as if it were a Poisson count.

    With few cases, two of them who carry a rare allele give a large z by chance. The null draws would keep the error
    rate all the same, but such alleles would top every draw, and no common SNP could stand out.
    """
    excess = np.maximum(z * skew, 1e-4)
    return np.where(excess > 1e-4, z * np.sqrt(2 * ((1 + excess) * np.log1p(excess) - excess)) / excess, z)


@kernel
def _hits(
    products: np.ndarray, count: int, first: int, mixes: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The draw, the feature and the targets' z, wherever some mix reaches the floor."""
    last, width, found = len(products) - 1, products.shape[2], 0
    # No mix can exceed this multiple of the length of the two z together.
    least = np.float32(floor * floor / (mixes * mixes).sum(axis=1).max())
    places, other = np.empty(count * width + 1, np.uint32), np.float32(last)
    for j in range(count):
        one, two, high = products[0, j], products[last, j], 0
        for draw in range(width):
            high += one[draw] * one[draw] + other * two[draw] * two[draw] >= least
        for draw in range(width if high else 0):
            if one[draw] * one[draw] + other * two[draw] * two[draw] >= least:
                for mix in mixes:
                    if abs(mix[0] * one[draw] + other * mix[last] * two[draw]) >= floor:
                        places[found], found = j * width + draw, found + 1
                        break
    draws, features = places[:found] % width, places[:found] // width
    z = np.empty((found, len(products)))
    for at in range(found):
        for target in range(len(products)):
            z[at, target] = products[target, features[at], draws[at]]
    return draws, first + features, z


def _loci(
    whitened: Storage, draw: np.ndarray, feature: np.ndarray, z: np.ndarray, floor: float, layout: Layout
) -> Iterator[Arrays]:
    """Yield the leads of every draw and mix, and for draw 0 each locus's members too. `z` is (mixes, hits)."""
    order = np.argsort((draw % 2**16).astype(np.uint16), kind="stable")  # Small integers sort in linear time.
    draw, feature, z = draw[order], feature[order], np.ascontiguousarray(z[:, order])
    edges = np.append(np.flatnonzero(np.diff(draw, prepend=-1)), len(draw))

    def locate(hits: slice | np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
        """An array in memory that holds these hits' vectors, their rows in it, and their features."""
        if isinstance(whitened, np.ndarray):
            return whitened, feature[hits], feature[hits]
        return whitened[feature[hits]], np.arange(len(feature[hits])), feature[hits]

    step = len(edges) if isinstance(whitened, np.ndarray) else 1
    for start in range(0, max(len(edges) - 1, 1), step):
        here = slice((part := edges[start : start + step + 1])[0], part[-1])
        heights = leads_of_draws(*locate(here), np.ascontiguousarray(z[:, here]), part - part[0], floor, layout)
        mix, hit = np.nonzero(heights)
        yield {
            "draw": draw[here][hit],
            "mix": mix.astype(np.int32),
            "lead": feature[here][hit],
            "height": heights[mix, hit],
        }
    for number, values in enumerate(z):
        high = np.flatnonzero((draw == 0) & (np.abs(values) >= floor))
        owner = form_loci(*locate(high), values[high], floor, layout)[2]
        member = feature[high[owner >= 0]]
        yield {"member": member, "owner": feature[high[owner[owner >= 0]]], "member_mix": np.full(len(member), number)}
