"""VCF and BCF. The counted allele is ALT, and dosages are preferred to calls."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget, Stream, Subjects, optional_library, reading
from coreg_dask.readers.dosages import DOSAGE_FIELDS, in_order_of_use, site_counts
from coreg_dask.readers.variants import Variant, gather, variants_of

_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


class VcfReader:
    def __init__(self, path: Path, hard_calls: bool) -> None:
        self._library = optional_library("cyvcf2", path)
        self._path = path
        self._hard_calls = hard_calls
        with reading(path):
            _check_ending(path)
            with closing(self._library.VCF(str(path))) as file:
                self.subjects = Subjects(str(path), file.samples)

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        return Stream(gather(self._path, self._sites(rows, budget.threads), len(rows), budget), None, itemsize=1)

    def _sites(self, rows: np.ndarray, threads: int) -> Iterator[tuple[list[Variant], np.ndarray]]:
        with reading(self._path), closing(self._library.VCF(str(self._path), threads=threads)) as file:
            for record in file:
                variants = variants_of(record.ID, record.CHROM, record.POS, [record.REF, *record.ALT])
                held = record.FORMAT
                calls = record.genotype.array().take(rows, axis=0)[:, :-1] if "GT" in held else None
                names = [name for name in DOSAGE_FIELDS if name in held and (calls is None or not self._hard_calls)]
                fields = ((name, record.format(name).take(rows, axis=0)) for name in in_order_of_use(names, calls))
                yield variants, site_counts(self._path, variants, len(rows), calls, fields)


def _check_ending(path: Path) -> None:
    """HTSlib takes a file that was cut between two blocks, or within its last call, for a whole one."""
    with path.open("rb") as file:
        start = file.read(16)
        file.seek(-min(len(_BGZF_END), path.stat().st_size), os.SEEK_END)
        end = file.read()
    if start[:4] == _BGZF_END[:4] and start[12:] == _BGZF_END[12:16] and end != _BGZF_END:
        raise InputError(f"{path} is truncated: it lacks the block that ends every bgzip file.")
    if start.startswith(b"##") and not end.endswith(b"\n"):
        raise InputError(f"{path} seems truncated: its last line has no line break.")
