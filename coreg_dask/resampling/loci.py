"""LD blocks: runs of neighbouring, correlated SNPs on one chromosome, found without the outcome."""

from dataclasses import dataclass

import numpy as np

from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Bench, Single
from coreg_dask.solvers.rows import Rows

LINKED = 0.5  # the r-squared that links two SNPs
WINDOW = 20  # SNPs; links reach no further
LONGEST = 100  # SNPs; a longer run is cut where its links are weakest
_CHUNK_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class Loci(Single):
    """For a bench with one view."""

    order: np.ndarray
    """The features along the genome."""
    chromosome: np.ndarray
    """A code for each of them, in that order."""

    def run(self, bench: Bench, design: Design, items: range) -> Arrays:
        rows = Rows(np.ones(design.subjects), np.empty((design.subjects, 0)))
        # Whole numbers, so that adding a link where it starts and taking it away where it ends leaves exactly 0.
        change = np.zeros(len(self.order) + 1, np.int64)
        order = self.order.astype(np.int64)
        step = max(4 * WINDOW, _CHUNK_VALUES // design.subjects)
        for start in range(0, len(self.order), step):
            bench.pause()
            here = slice(start, start + step + WINDOW)
            columns, chromosome = rows.standardise(bench.views[0], order[here])[0], self.chromosome[here]
            for gap in range(1, min(WINDOW + 1, len(columns))):
                size = min(step, len(columns) - gap)
                square = np.square(np.vecdot(columns[:size], columns[gap : gap + size])).round(9)
                link = np.where((square >= LINKED) & (chromosome[:size] == chromosome[gap : gap + size]), square, 0)
                change[start + 1 : start + 1 + size] += (strength := (link * 1e6).astype(np.int64))
                change[start + 1 + gap : start + 1 + gap + size] -= strength
        return {"starts": _starts(np.cumsum(change)[:-1])}


def _starts(crossing: np.ndarray) -> np.ndarray:
    """Where blocks start, given the strength of the links that cross the gap before each SNP."""
    edges = np.append(np.flatnonzero(crossing == 0), len(crossing))
    while len(long := np.flatnonzero(np.diff(edges) > LONGEST)):
        inner = zip(edges[long] + WINDOW, edges[long + 1] - WINDOW, strict=True)
        edges = np.insert(edges, long + 1, [first + crossing[first:last].argmin() for first, last in inner])
    return edges[:-1]
