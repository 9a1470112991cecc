"""PLINK's additive text export, .raw. Each heading names its counted allele; positions are not recorded."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.table_views import numeric_blocks
from coreg_dask.readers.variants import check_counts, variant_table

_HEADING = re.compile(r"(?P<name>.+)_(?P<allele>[^_(]+)(\(/(?P<other>.+)\))?")


class RawReader:
    def __init__(self, path: Path, hard_calls: bool) -> None:
        self._table = SubjectTable(path, TableOptions())
        self.subjects = self._table.subjects

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        headings = self._table.columns
        if "PHENOTYPE" not in headings[:7]:
            raise InputError(f"{self._table.path} does not start with FID IID PAT MAT SEX PHENOTYPE, as a .raw does.")
        first = headings.index("PHENOTYPE") + 1
        columns = [at for at in range(first, len(headings)) if not headings[at].endswith("_HET")]
        variants = []
        for at in columns:
            if not (parts := _HEADING.fullmatch(headings[at])):
                raise InputError(f"In {self._table.path}, the heading {headings[at]!r} does not end in _ALLELE.")
            variants.append((parts["name"], "0", 0, parts["allele"], parts["other"] or "."))
        blocks = numeric_blocks(self._table, variant_table(variants), columns, rows)
        return Stream(_as_counts(self._table.path, blocks), len(columns), itemsize=4)


def _as_counts(path: Path, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        check_counts(path, block.features, block.values)
        yield block._replace(values=block.values.astype(np.float32))
