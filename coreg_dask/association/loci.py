"""Forming loci from the features that stand high, and their error rates from the loci of null draws."""

from typing import Any, NamedTuple

import numpy as np

from coreg_dask.solvers.compiled import kernel

_LEAST_LEFT = 0.05  # of a SNP's variance, after the stronger leads
# Noise that the whole map shares lifts the |r| of any two places. So a locus climbs to a second peak only at this |r|.
_SAME_PEAK = 0.6


class Layout(NamedTuple):
    """What decides whether a lead may take a feature that echoes it."""

    echo: float
    """The least |r| with the lead."""
    conditional: bool
    """A feature leads only with what the stronger leads leave of its z."""
    cells: np.ndarray
    """Each feature's place in a flattened grid. If there are any, a locus has to be connected."""
    steps: np.ndarray
    """From a cell to its neighbours."""
    occupant: np.ndarray
    """Scratch for the grid, all -1."""

    @classmethod
    def of(cls, freedom: int, conditional: bool, voxels: np.ndarray | None) -> Layout:
        """`voxels` are (features, 3) indices. Where subjects are few, chance alone gives an |r| of 0.3."""
        echo = float(np.clip(4 / np.sqrt(freedom), 0.3, 0.8))
        if voxels is None:
            return cls(echo, conditional, *np.empty((3, 0), np.int64))
        padded = voxels.astype(np.int64) - voxels.min(axis=0) + 1
        shape = tuple(padded.max(axis=0) + 2)
        steps: Any = np.ravel_multi_index(tuple(np.indices((3, 3, 3)).reshape(3, -1)), shape) - np.ravel_multi_index(
            (1, 1, 1), shape
        )
        return cls(
            echo,
            conditional,
            np.asarray(np.ravel_multi_index(tuple(padded.T), shape)),
            steps,
            np.full(np.prod(shape), -1),
        )


@kernel
def form_loci(
    columns: np.ndarray, rows: np.ndarray, features: np.ndarray, z: np.ndarray, floor: float, layout: Layout
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the leads, their heights, and each feature's lead or -1. All three count within `features`.

    A feature's unit vector is its row of `columns`. The highest one that is left leads the next locus.
    """
    count = len(z)
    height, owner = np.abs(z), np.full(count, -1)
    left, variance, earlier = z.copy(), np.ones(count), [np.empty(0)][:0]
    leads, heights, queue = np.empty(count, np.int64), np.empty(count), np.empty(count, np.int64)
    order, found, turn = np.argsort(-height), 0, 0
    if len(layout.cells):
        for j in range(count):
            layout.occupant[layout.cells[features[j]]] = j
    while turn < count:
        lead, turn = np.argmax(height) if layout.conditional else order[turn], turn + 1
        if height[lead] < floor:
            continue
        leads[found], heights[found], owner[lead], height[lead], found = lead, height[lead], lead, 0.0, found + 1
        if len(layout.cells):
            queue[0], taken, visited = lead, 1, 0
            while visited < taken:
                member, visited = queue[visited], visited + 1
                for step in layout.steps:
                    j = layout.occupant[layout.cells[features[member]] + step]
                    if j >= 0 and owner[j] < 0:
                        least = layout.echo if abs(z[j]) <= abs(z[member]) else max(layout.echo, _SAME_PEAK)
                        if abs(_product(columns[rows[j]], columns[rows[lead]])) >= least:
                            owner[j], height[j], queue[taken], taken = lead, 0.0, j, taken + 1
            continue
        # What each feature shares with this lead, beyond what both share with the earlier ones: a Cholesky column.
        shared = np.zeros(count if layout.conditional else 0)
        for j in range(count):
            if owner[j] >= 0:
                continue
            r = _product(columns[rows[j]], columns[rows[lead]])
            if abs(r) >= layout.echo:
                owner[j], height[j] = lead, 0.0
            elif layout.conditional:
                for before in earlier:
                    r -= before[j] * before[lead]
                shared[j] = r / np.sqrt(variance[lead])
                left[j] -= shared[j] * left[lead] / np.sqrt(variance[lead])
                variance[j] -= shared[j] * shared[j]
                sure = variance[j] > _LEAST_LEFT and left[j] * z[j] > 0
                height[j] = min(abs(z[j]), abs(left[j]) / np.sqrt(variance[j])) if sure else 0.0
        if layout.conditional:
            earlier.append(shared)
            if height.max() < floor:
                break
    if len(layout.cells):
        for j in range(count):
            layout.occupant[layout.cells[features[j]]] = -1
    return leads[:found], heights[:found], owner


@kernel
def leads_of_draws(
    columns: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    z: np.ndarray,
    edges: np.ndarray,
    floor: float,
    layout: Layout,
) -> np.ndarray:
    """`form_loci` for each mix, a row of `z`, and for each draw, whose features lie between two `edges`.

    Return (mixes, features) heights, which are 0 except at the leads.
    """
    found = np.zeros(z.shape)
    for draw in range(len(edges) - 1):
        for mix in range(len(z)):
            high = edges[draw] + np.flatnonzero(np.abs(z[mix, edges[draw] : edges[draw + 1]]) >= floor)
            if len(high):
                leads, heights, _ = form_loci(columns, rows[high], features[high], z[mix][high], floor, layout)
                found[mix][high[leads]] = heights
    return found


@kernel
def _product(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return float(total)


def error_rates(heights: np.ndarray, null: np.ndarray, draw: np.ndarray, draws: int) -> dict[str, np.ndarray]:
    """`q`, `expected_false` and `p_fwe` of loci, highest first, from the heights of the null loci and their draws."""
    highest = np.zeros(draws)
    np.maximum.at(highest, draw, null)
    # A null locus that ties with an observed one, up to float32's rounding, counts against it.
    reach = (len(values) - np.searchsorted(np.sort(values), heights * (1 - 1e-5)) for values in (null, highest))
    expected, family_wise = ((1 + count) / (draws + 1) for count in reach)
    return {"q": q_values(expected), "expected_false": expected, "p_fwe": family_wise}


def q_values(expected: np.ndarray) -> np.ndarray:
    """From the number of false findings to expect at each rank, best first."""
    return np.minimum(np.minimum.accumulate((expected / np.arange(1, len(expected) + 1))[::-1])[::-1], 1)
