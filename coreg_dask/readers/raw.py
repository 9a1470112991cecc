"""PLINK's additive text export, .raw. Each heading names its counted allele; positions are not recorded."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream
from coreg_dask.readers.subject_tables import SubjectTable, TableOptions
from coreg_dask.readers.variants import variant_table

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
        blocks = self._table.numeric_blocks(variant_table(variants), columns, rows)
        return Stream(_single_precision(blocks), len(columns), itemsize=4)


def _single_precision(blocks: Iterator[Block]) -> Iterator[Block]:
    return (block._replace(values=block.values.astype(np.float32)) for block in blocks)
