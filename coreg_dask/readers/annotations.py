"""Genes from genome annotations: GTF, GFF3, and UCSC's tables without their header."""

import re
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.text_files import text_lines

_GFF_LINE = re.compile(r"([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[.012]\t[^\t]*\w[= ]")
_UCSC_LINE = re.compile(r"([^\t]+\t){2,3}[-+](\t\d+){5}\t[\d,]+\t[\d,]+")
_ATTRIBUTE = re.compile(r'(\w+)(?:=| +)"?([^";]*)')
_NAMES = "gene_name", "Name", "gene", "gene_id", "ID"
_COLUMNS = ["chromosome", "start", "end", "region"]


def annotation_format(path: Path) -> str | None:
    """Tell the format by the first line that is no comment."""
    try:
        first = next((line for line in islice(text_lines(path), 1000) if line.strip() and line[0] != "#"), "")
    except InputError:  # A spreadsheet, or a file that the reader of tables will refuse in its own words.
        return None
    return "GTF or GFF3" if _GFF_LINE.match(first) else "a UCSC table" if _UCSC_LINE.match(first) else None


def read_annotation(path: Path, form: str) -> pd.DataFrame:
    """Each gene's or transcript's range, with both ends included and counted from 1."""
    return _ucsc(path) if form == "a UCSC table" else _gff(path)


def _gff(path: Path) -> pd.DataFrame:
    """Take the lines that describe genes. Some GTF files have none, and a gene then spans its exons."""
    genes: list[tuple[str, int, int, str, str]] = []
    parts: list[tuple[str, int, int, str, str]] = []
    for number, line in enumerate(text_lines(path), 1):
        if line.startswith("##FASTA"):
            break
        if not line.strip() or line[0] == "#":
            continue
        cells = line.strip().split("\t")
        if len(cells) != 9 or not (cells[3] + cells[4]).isdecimal() or "" in cells[3:5]:
            raise InputError(f"{path}, line {number} lacks some of the nine columns of GTF and GFF3, or a position.")
        if (is_gene := cells[2].endswith("gene")) or (not genes and "gene_id" in cells[8]):
            about = {key: unquote(value.strip()) for key, value in _ATTRIBUTE.findall(cells[8])}
            name = next(filter(None, map(about.get, _NAMES)), "")
            identity = about.get("gene_id") or about.get("ID") or name
            (genes if is_gene else parts).append((cells[0], int(cells[3]), int(cells[4]), name, identity))
    if not genes and not parts:
        raise InputError(f"{path} describes no gene: no line has the type gene, or a gene_id.")
    lines = pd.DataFrame(genes or parts, columns=[*_COLUMNS, "id"])
    extents = {"start": "min", "end": "max", "region": "first"}
    ranges = lines.groupby(["chromosome", "id"], sort=False, as_index=False).agg(extents)
    # Hundreds of genes are named Y_RNA. A pseudoautosomal gene's copy on Y has an ID of its own, and is the same gene.
    off_y = ranges[~ranges["chromosome"].str.fullmatch(r"(chr)?Y|NC_000024\.\d+")]
    shared = ranges["region"].map(off_y.groupby("region")["id"].nunique()) > 1
    ranges.loc[shared, "region"] += " (" + ranges["id"][shared] + ")"
    return ranges[_COLUMNS]


def _ucsc(path: Path) -> pd.DataFrame:
    """The genePred layout, whose starts count from 0. A `bin`, or refFlat's symbol, may come before it."""
    rows = []
    for number, line in enumerate(text_lines(path), 1):
        if line.strip() and line[0] != "#":
            if not _UCSC_LINE.match(line):
                raise InputError(f"{path}, line {number} lacks some columns of a UCSC table of genes.")
            cells = line.strip().split("\t")
            first = 0 if cells[2] in "+-" else 1
            name, chromosome, _, start, end, *rest = cells[first:]
            symbol = rest[6] if len(rest) >= 10 else cells[0] if first and not cells[0].isdecimal() else name
            rows.append((chromosome, int(start) + 1, int(end), symbol))
    return pd.DataFrame(rows, columns=_COLUMNS)
