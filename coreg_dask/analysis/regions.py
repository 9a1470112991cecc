"""Regions: their members, and how often they are hit beyond what their size would give."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import bdtrc, gammaln

from coreg_dask.analysis.settings import find_view
from coreg_dask.errors import InputError
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.resampling import bounds
from coreg_dask.resampling.design import Design
from coreg_dask.resampling.jobs import Execute
from coreg_dask.resampling.loci import Loci
from coreg_dask.store.meta import ViewMeta
from coreg_dask.store.study import Study

# Near a chance level of 1, (frequency - chance)/(1 - chance) is 1 whenever no resample happens to miss. So the hits
# must also be this unlikely for independent draws at that level.
_LUCK = 1e-3


def read_regions(
    study: Study,
    view: str,
    file: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    window: float = 0.0,
) -> RegionSet:
    """Read an atlas with its `labels`, gene ranges widened by `window` kilobases, or a two-column table."""
    return given_regions(study.meta, {view: file}, labels and {view: labels}, window)[0]


def given_regions(metas: Mapping[str, ViewMeta], files: Any, labels: Any, window: float) -> list[RegionSet]:
    """`files` maps views to a file or a list of them, and `labels` maps views to their atlas's label file."""
    if not all(isinstance(each or {}, Mapping) for each in (files, labels)):
        raise InputError('Name the view that a file of regions or labels is for, as in regions={"voxels": FILE}.')
    files = {find_view(metas, view): each for view, each in (files or {}).items()}
    labels = {find_view(metas, view): file for view, file in (labels or {}).items()}
    found = []
    for view, each in files.items():
        from coreg_dask.readers.regions import read_region_file

        meta, options = metas[view], {"labels": labels.get(view), "window": window}
        for file in each if isinstance(each, list | tuple) else [each]:
            found.append(read_region_file(file, view, meta.kind, meta.features, meta.geometry, **options))
    if len({(each.view, each.kind) for each in found}) < len(found):
        raise InputError("A view takes one atlas, one list of genes and one table of regions, and got two of a kind.")
    if unused := labels.keys() - {each.view for each in found if each.kind == "atlas"}:
        raise InputError(
            f"--region-labels names an atlas's regions, and --regions gives view {min(unused)!r} no atlas."
        )
    if window and not any(each.kind == "gene" for each in found):
        raise InputError("--gene-window widens gene ranges, and --regions gives none.")
    return found


def genome_order(features: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The SNPs by chromosome and position, and their chromosomes' codes. One with no position follows its neighbour."""
    codes = pd.factorize(features["chromosome"])[0]
    positions = features["position"].where(features["position"] > 0).groupby(codes).ffill().fillna(0)
    order = np.lexsort((positions.to_numpy(), codes))
    return order, codes[order]


def find_blocks(execute: Execute, design: Design, view: str, features: pd.DataFrame) -> RegionSet:
    """LD blocks, named by their range, or by their first SNP where no position is known."""
    order, chromosomes = genome_order(features)
    small = (values.astype(np.min_scalar_type(values.max())) for values in (order, chromosomes))  # They go in a task.
    starts = execute(f"loci-{view}", Loci(*small), design)["starts"]
    positions, first = features["position"].to_numpy()[order], features.iloc[order[starts]]
    end = np.maximum(np.maximum.reduceat(positions, starts), 0)
    start = np.minimum(np.minimum.reduceat(np.where(positions > 0, positions, end.max()), starts), end)
    places = zip(first["chromosome"].tolist(), start.tolist(), end.tolist(), first.index.tolist(), strict=True)
    names = pd.Series([f"{chromosome}:{a}-{b}" if b else f"{chromosome}:{snp}" for chromosome, a, b, snp in places])
    names = names.mask(names.duplicated(), names + ":" + first.index.to_numpy())
    table = pd.DataFrame({"region": names, "chromosome": first["chromosome"].to_numpy(), "start": start, "end": end})
    home = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    return RegionSet.of(view, "ld_block", table, home, order, len(order))


def region_table(
    regions: RegionSet, chosen: csr_array, varying: np.ndarray, threshold: float, max_false: float | None
) -> pd.DataFrame:
    """`needed` is the frequency from which a region is selected, and NaN for one so large that none would do."""
    if regions.members.shape[1] != len(varying):
        raise InputError(f"These regions were made for another study, whose view {regions.view!r} has other features.")
    resamples = chosen.shape[0]
    hits = ((chosen @ regions.members.T) > 0).sum(axis=0)
    chance = chance_level(regions.members @ varying.astype(int), np.diff(chosen.indptr), int(varying.sum()))
    needed = _needed_hits(chance, resamples, threshold, max_false)
    frequency, selected = hits / resamples, hits >= needed
    scores = {"size": regions.members.sum(axis=1), "frequency": frequency, "chance": chance, "selected": selected}
    table = pd.concat([regions.table[["region"]], pd.DataFrame(scores), regions.table.drop(columns="region")], axis=1)
    table = table.assign(kind=regions.kind, needed=np.where(needed <= resamples, needed / resamples, np.nan))
    return table.iloc[np.lexsort((chance, -frequency, ~selected))].reset_index(drop=True)


def chance_level(sizes: np.ndarray, drawn: np.ndarray, features: int) -> np.ndarray:
    """The probability that so many features, drawn at random, include one of a region's, averaged over `drawn`."""
    distinct, place = np.unique(sizes, return_inverse=True)
    counts, repeats = np.unique(drawn, return_counts=True)
    outside = features - distinct[:, None]
    possible = counts <= outside
    ways = gammaln(outside + 1) - gammaln(np.where(possible, outside - counts, 0) + 1)
    missed = np.exp(np.where(possible, ways - gammaln(features + 1) + gammaln(features - counts + 1), -np.inf))
    return np.clip(1 - missed @ repeats / len(drawn), 0, 1).round(9)[place]


def _needed_hits(chance: np.ndarray, resamples: int, threshold: float, max_false: float | None) -> np.ndarray:
    levels, place = np.unique(chance, return_inverse=True)
    beyond_chance = np.ceil((levels + threshold * (1 - levels)) * resamples - 1e-9)
    beyond_luck = (bdtrc(np.arange(resamples + 1) - 1, resamples, levels[:, None]) >= _LUCK).sum(axis=1)
    needed = np.maximum(beyond_chance, beyond_luck)
    if max_false is not None and chance.any():
        # The features' bound does not cover regions. Each gets a part of `max_false` in proportion to its chance level,
        # as each feature does, so that a few large regions cannot use up what the small ones need.
        taus = bounds.thresholds(resamples // 2)
        met = bounds.tail(taus, levels[:, None], resamples // 2) <= max_false * levels[:, None] / chance.sum()
        needed = np.maximum(needed, np.where(met, np.round(taus * resamples), np.inf).min(axis=1))
    return needed[place]
