"""PLINK 1: .bed, .bim and .fam. The counted allele is A1, the fifth column of the .bim."""

import csv
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream, Subjects, reading
from coreg_dask.readers.paths import companion
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.variants import COLUMNS, variant_table

_BIM_COLUMNS = ["chromosome", "feature", "centimorgans", "position", "allele", "other_allele"]
_VARIANTS_INSPECTED = 1000


class BedReader:
    def __init__(self, path: Path, hard_calls: bool, listed: Subjects | None) -> None:
        self._path = path
        self.subjects = listed or SubjectTable(companion(path, ".fam"), TableOptions()).subjects

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        variants = _read_bim(companion(self._path, ".bim"))
        subjects = len(self.subjects.ids)
        expected, size = 3 + len(variants) * -(-subjects // 4), self._path.stat().st_size
        if size != expected:
            raise InputError(
                f"{self._path} has {size:,} bytes, but the {subjects:,} subjects of its .fam and the "
                f"{len(variants):,} variants of its .bim need {expected:,}. It is truncated, or the three files "
                "do not belong together."
            )
        if _has_unlisted_subjects(self._path, subjects, len(variants)):
            raise InputError(
                f"{self._path} holds calls of more subjects than the {subjects:,} of its .fam. Restore the .fam, and "
                "remove subjects with PLINK's --remove."
            )
        return Stream(self._blocks(variants, rows, budget), len(variants), itemsize=1)

    def _blocks(self, variants: pd.DataFrame, rows: np.ndarray, budget: Budget) -> Iterator[Block]:
        step = budget.rows(len(rows))
        with reading(self._path):
            bed = open_bed(self._path, len(self.subjects.ids), len(variants), num_threads=budget.threads)
            for start in range(0, len(variants), step):
                calls = bed.read((rows, slice(start, start + step)), dtype="int8", order="F")
                yield Block(variants[start : start + step], calls.T)


def _has_unlisted_subjects(path: Path, subjects: int, variants: int) -> bool:
    """Four subjects share a byte, so a .fam can lose a line and still fit. The bits after its last subject tell."""
    if not subjects % 4:
        return False
    packed = np.memmap(path, np.uint8, "r", offset=3, shape=(variants, subjects // 4 + 1))
    return bool(np.ptp(packed[:_VARIANTS_INSPECTED, -1] >> 2 * (subjects % 4)))


def _read_bim(path: Path) -> pd.DataFrame:
    with reading(path):
        table = pd.read_csv(path, sep=r"\s+", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE)
    if table.shape[1] != len(_BIM_COLUMNS):
        raise InputError(f"{path} has {table.shape[1]} columns, and a .bim file has 6.")
    table.columns = _BIM_COLUMNS
    table["position"] = pd.to_numeric(table["position"], errors="coerce")
    broken = table["position"].isna() | (table["other_allele"] == "")
    if broken.any():
        raise InputError(f"{path}, variant {broken.argmax() + 1} lacks a column, or its position is not a number.")
    return variant_table(table[list(COLUMNS)])
