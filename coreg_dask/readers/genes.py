"""Gene ranges: PLINK's gene lists, whose ranges include both ends, and BED, whose starts count from 0."""

from pathlib import Path

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.cells import MISSING, date_remark, is_date, is_number
from coreg_dask.readers.chromosomes import common_names, spelled
from coreg_dask.readers.region_cells import headed, plain, whole_number
from coreg_dask.readers.region_sets import RegionSet
from coreg_dask.readers.tables import Table

_FROM_ZERO = "chromstart", "txstart"
_HEADINGS = {
    "chromosome": ("chromosome", "chrom", "chr", "chromosomename", "chromosome/scaffoldname", "seqnames"),
    "start": ("start", *_FROM_ZERO, "startposition", "genestart(bp)", "bp1", "from"),
    "end": ("end", "stop", "chromend", "txend", "endposition", "geneend(bp)", "bp2", "to"),
    "region": ("region", "symbol", "genesymbol", "hgncsymbol", "genename", "gene", "name2", "name", "geneid", "id"),
}
_STRANDS = ("+", "-", ".", "*")
_FURTHEST = 10**12  # bases; beyond any chromosome
_LAYOUT = "Gene ranges have the columns chromosome, start, end and name, in that order or under those headings."


def read_genes(
    path: Path, ranges: pd.DataFrame, reading: str, view: str, features: pd.DataFrame, window: float
) -> RegionSet:
    """Ranges with one name are one region. Its `start` and `end` count from 1, and leave out the window."""
    if not {"chromosome", "position"} <= set(features) or not (features["position"] > 0).any():
        raise InputError(f"The SNPs of view {view!r} have no positions, so the ranges in {path} cannot place them.")
    ranges["chromosome"] = spelled(ranges["chromosome"])
    spans = ranges["chromosome"] + ":" + ranges["start"].astype(str) + "-" + ranges["end"].astype(str)
    names = ranges["region"]
    ranges["region"] = names.mask(names.map(is_date), names + " (" + spans + ")")
    ranges["region"] = ranges["region"].mask(names.str.lower().isin(MISSING), spans)
    lines, snps = _overlaps(ranges, features, min(round(window * 1000), _FURTHEST))
    if not len(snps):
        theirs, ours = (", ".join(map(str, table["chromosome"].unique()[:5])) for table in (ranges, features))
        raise InputError(
            f"No SNP of view {view!r} lies in a range of {path}. Its chromosomes include {theirs}, and the view's "
            f"{ours}. Check the genome build, or widen the genes with `gene_window`. {_LAYOUT}"
        )
    table = _extents(ranges.iloc[np.unique(lines)])
    notes = [
        f"{path.name} was read as {reading}. {len(table):,} of its {ranges['region'].nunique():,} genes hold "
        f"{len(np.unique(snps)):,} of the view's {len(features):,} SNPs, if both use the same genome build."
    ]
    if remark := date_remark(names):
        notes.append(f"{path.name}: {remark}Each range with such a name is a region of its own.")
    rows = pd.Index(table["region"]).get_indexer(ranges["region"])[lines]
    return RegionSet.of(view, "gene", table, rows, snps, len(features), {"window": window, "notes": notes})


def gene_list(file: Table, cells: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the ranges of a gene list or a BED file, counted from 1, and the words for how it was read."""
    commented = _commented_header(file, cells)
    ranges = _ranges(file.path, cells, commented)
    if not _is_bed(file, cells, ranges, commented):
        return ranges, "a PLINK gene list, whose starts count from 1"
    return ranges.assign(start=ranges["start"] + 1), "BED or a UCSC table, whose starts count from 0"


def _commented_header(file: Table, cells: pd.DataFrame) -> pd.DataFrame:
    """A line such as `#chrom start end name` as a table of one row, whose cells are empty if there is none."""
    above = file.comment[1:] if file.comment[:1] == ["#"] else file.comment
    headings = above if len(above) == len(file.columns) else [""] * len(file.columns)
    return pd.DataFrame([headings])[cells.columns]


def _columns(header: pd.DataFrame, cells: pd.DataFrame) -> dict[str, int]:
    """Without a known heading, the name is in the first spare column; under a header, in the first that holds words."""
    named = {name: column for name, known in _HEADINGS.items() if (column := headed(header, known)) is not None}
    if not (is_headed := named.keys() >= {"chromosome", "start", "end"}):
        named = dict(zip(("chromosome", "start", "end"), cells.columns.tolist(), strict=False))
    spare = [column for column in cells if column not in named.values() and not cells[column].isin(_STRANDS).all()]
    if is_headed:
        spare.sort(key=lambda column: all(map(is_number, cells[column])))
    return dict(zip(["region"], spare, strict=False)) | named


def _ranges(path: Path, cells: pd.DataFrame, header: pd.DataFrame) -> pd.DataFrame:
    if len(cells) and not any(map(is_number, cells.iloc[0])):
        header, cells = cells[:1], cells[(cells != cells.iloc[0]).any(axis=1)]
    if cells.empty:
        raise InputError(f"{path} holds no gene ranges. {_LAYOUT}")
    columns = _columns(header, cells)
    ranges = pd.DataFrame({name: cells[column] for name, column in columns.items()})
    ranges["chromosome"] = ranges["chromosome"].map(lambda cell: str(whole_number(cell) or cell))
    ranges["region"] = ranges["region"].map(plain) if "region" in ranges else ""
    for side in ("start", "end"):
        ranges[side] = [_position(path, line, side, cell) for line, cell in ranges[side].items()]
    if len(wrong := ranges.index[(ranges["end"] < ranges["start"]) | ranges["chromosome"].str.lower().isin(MISSING)]):
        raise InputError(f"{path}, line {wrong[0]} has no chromosome, or ends before it starts. {_LAYOUT}")
    # With the name first, as in MAGMA's files, the start would pass for the end and the end for the name.
    if all((whole_number(name) or -1) >= end for name, end in zip(ranges["region"], ranges["end"], strict=True)):
        raise InputError(f"{path} has positions where the genes' names should be. {_LAYOUT}")
    return ranges


def _position(path: Path, line: object, side: str, cell: str) -> int:
    if (position := whole_number(cell)) is None or not 0 <= position < _FURTHEST:
        raise InputError(f"{path}, line {line}: the {side} {cell!r} is not a position in bases. {_LAYOUT}")
    return position


def _is_bed(file: Table, cells: pd.DataFrame, ranges: pd.DataFrame, commented: pd.DataFrame) -> bool:
    """Four columns with plain chromosomes could be either, and then only the file's name can say that they are BED."""
    if ".bed" in map(str.lower, file.path.suffixes) or headed(commented, _FROM_ZERO) is not None:
        return True
    if cells.index[0] != ranges.index[0]:
        return headed(cells, _FROM_ZERO) is not None
    stranded = cells.shape[1] >= 6 and cells.iloc[:, 5].isin(_STRANDS).all()
    if cells.shape[1] == 3 or stranded:
        return True
    ucsc = ranges["chromosome"].str.startswith("chr").any() or ranges["start"].min() == 0
    return bool(ucsc and file.delimiter != " ")


def _overlaps(ranges: pd.DataFrame, features: pd.DataFrame, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a range and a SNP in it."""
    theirs, ours = common_names(ranges["chromosome"], features["chromosome"])
    positions, pairs = features["position"].to_numpy(float), [np.empty((2, 0), int)]
    for chromosome in np.intersect1d(theirs, ours):
        lines, snps = np.flatnonzero(theirs == chromosome), np.flatnonzero((ours == chromosome) & (positions > 0))
        snps = snps[np.argsort(positions[snps], kind="stable")]
        first = np.searchsorted(positions[snps], ranges["start"].to_numpy()[lines] - margin, "left")
        counts = np.searchsorted(positions[snps], ranges["end"].to_numpy()[lines] + margin, "right") - first
        inside = np.arange(counts.sum()) + np.repeat(first + counts - np.cumsum(counts), counts)
        pairs.append(np.array([lines.repeat(counts), snps[inside]]))
    lines, snps = np.hstack(pairs)
    return lines, snps


def _extents(ranges: pd.DataFrame) -> pd.DataFrame:
    """A gene on several chromosomes is shown on the first."""
    first = ranges[ranges["chromosome"] == ranges.groupby("region")["chromosome"].transform("first")]
    extents = first.groupby("region", sort=False).agg({"chromosome": "first", "start": "min", "end": "max"})
    return extents.reset_index()
