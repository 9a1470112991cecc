"""LD blocks: runs of neighbouring, correlated SNPs on one chromosome, found without the outcome."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Arrays, Execute, Single, Workspace
from coreg_dask.solvers.rows import Rows

LINKED = 0.5  # the r-squared that links two SNPs
WINDOW = 20  # SNPs; links reach no further
LONGEST = 100  # SNPs; a longer run is cut where its links are weakest
_CHUNK_VALUES = 1 << 18


@dataclass(frozen=True, eq=False)
class BlockStarts(Single):
    """For a workspace with one view."""

    order: np.ndarray
    """The features along the genome."""
    chromosome: np.ndarray
    """A code for each of them, in that order."""

    def run(self, workspace: Workspace, design: Design, items: range) -> Arrays:
        rows = Rows(np.ones(design.subjects), np.empty((design.subjects, 0)))
        # Whole numbers, so that adding a link where it starts and taking it away where it ends leaves exactly 0.
        change = np.zeros(len(self.order) + 1, np.int64)
        order = self.order.astype(np.int64)
        step = max(4 * WINDOW, _CHUNK_VALUES // design.subjects)
        for start in range(0, len(self.order), step):
            workspace.check_cancelled()
            here = slice(start, start + step + WINDOW)
            columns, chromosome = rows.standardise(workspace.views[0], order[here])[0], self.chromosome[here]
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


def genome_order(features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The SNPs by chromosome and position, and their chromosomes' codes. One with no position follows its neighbour."""
    codes = pd.factorize(features["chromosome"])[0]
    positions = features["position"].where(features["position"] > 0).groupby(codes).ffill().fillna(0)
    order = np.lexsort((positions.to_numpy(), codes))
    return order, codes[order]


def find_blocks(execute: Execute, design: Design, view: str, features: pd.DataFrame) -> RegionSet:
    order, chromosomes = genome_order(features)
    small = (values.astype(np.min_scalar_type(values.max())) for values in (order, chromosomes))  # They go in a task.
    return name_blocks(view, features, execute(f"ld-{view}", BlockStarts(*small), design)["starts"])


def name_blocks(view: str, features: pd.DataFrame, starts: np.ndarray) -> RegionSet:
    """Name each block by its range, or by its first SNP where no position is known."""
    order = genome_order(features)[0]
    positions, first = features["position"].to_numpy()[order], features.iloc[order[starts]]
    end = np.maximum(np.maximum.reduceat(positions, starts), 0)
    start = np.minimum(np.minimum.reduceat(np.where(positions > 0, positions, end.max()), starts), end)
    places = zip(first["chromosome"].tolist(), start.tolist(), end.tolist(), first.index.tolist(), strict=True)
    names = pd.Series([f"{chromosome}:{a}-{b}" if b else f"{chromosome}:{snp}" for chromosome, a, b, snp in places])
    names = names.mask(names.duplicated(), names + ":" + first.index.to_numpy())
    table = pd.DataFrame({"region": names, "chromosome": first["chromosome"].to_numpy(), "start": start, "end": end})
    block = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    return RegionSet.of(view, "ld_block", table, block, order, len(order))
