"""VCF and BCF. The counted allele is ALT, and a dosage (DS) is preferred to a call (GT)."""

import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget, Stream, Subjects, optional_library, reading
from coreg_dask.readers.variants import Variant, allele_counts, gather, variants_of, with_dosages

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
        return Stream(gather(self._sites(rows, budget.threads), len(rows), budget), None, itemsize=1)

    def _sites(self, rows: np.ndarray, threads: int) -> Iterator[tuple[list[Variant], np.ndarray]]:
        with reading(self._path), closing(self._library.VCF(str(self._path), threads=threads)) as file:
            for record in file:
                variants = variants_of(record.ID, record.CHROM, record.POS, [record.REF, *record.ALT])
                yield variants, self._counts(record, len(variants), rows)

    def _counts(self, record: Any, alternates: int, rows: np.ndarray) -> np.ndarray:
        fields = record.FORMAT
        calls = record.genotype.array()[rows, :-1] if "GT" in fields else None
        where = f"{self._path}, site {record.CHROM}:{record.POS}"
        if "DS" in fields and (calls is None or not self._hard_calls):
            dosages = record.format("DS")
            if dosages.dtype.kind != "f" or dosages.shape[1] != alternates:
                raise InputError(f"{where}: DS must be a Float for each ALT allele. Use `hard_calls=True` to read GT.")
            return with_dosages(calls, dosages[rows].T)
        if calls is None:
            raise InputError(f"{where} has neither calls (GT) nor dosages (DS).")
        return allele_counts(calls, alternates)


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
