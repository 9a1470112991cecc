"""PLINK 2: .pgen, .pvar and .psam. The counted allele is ALT."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget, Stream, Subjects, optional_library, reading
from coreg_dask.readers.missing import as_calls_if_whole
from coreg_dask.readers.paths import companion
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.variants import Variant, variant_table, variants_of


class PgenReader:
    def __init__(self, path: Path, hard_calls: bool, listed: Subjects | None) -> None:
        self._library = optional_library("pgenlib", path)
        self._path = path
        self._hard_calls = hard_calls
        self.subjects = listed or SubjectTable(companion(path, ".psam", ".fam"), TableOptions()).subjects

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        listing = companion(self._path, ".pvar", ".pvar.zst", ".bim")
        with reading(listing):
            pvar = self._library.PvarReader(bytes(listing))
        with reading(self._path):
            pgen = self._library.PgenReader(bytes(self._path), raw_sample_ct=len(self.subjects.ids), pvar=pvar)
        if pgen.get_variant_ct() != pvar.get_variant_ct():
            raise InputError(
                f"{self._path} has {pgen.get_variant_ct():,} variants, but {listing} lists {pvar.get_variant_ct():,}."
            )
        return Stream(self._blocks(pgen, pvar, rows, budget), pvar.get_variant_ct(), itemsize=1)

    def _blocks(self, pgen: Any, pvar: Any, rows: np.ndarray, budget: Budget) -> Iterator[Block]:
        step, count = budget.rows(len(self.subjects.ids)), pvar.get_variant_ct()
        with reading(self._path), pgen, pvar:
            for start in range(0, count, step):
                sites = {site: _describe(pvar, site) for site in range(start, min(start + step, count))}
                features = variant_table([variant for variants in sites.values() for variant in variants])
                counts = np.empty((len(features), len(self.subjects.ids)), np.float32)
                unfilled = iter(counts)
                for site, variants in sites.items():
                    for allele in range(1, len(variants) + 1):
                        self._read(pgen, site, allele, len(variants) > 1, next(unfilled))
                counts[counts == -9] = np.nan
                yield Block(features, as_calls_if_whole(counts[:, rows]))

    def _read(self, pgen: Any, site: int, allele: int, multiallelic: bool, counts: np.ndarray) -> None:
        if self._hard_calls or multiallelic:  # PLINK 2 keeps no dosages for multiallelic sites.
            calls = np.empty(len(counts), np.int8)
            pgen.read(site, calls, allele_idx=allele)
            counts[:] = calls
        else:
            pgen.read_dosages(site, counts)


def _describe(pvar: Any, site: int) -> list[Variant]:
    alleles = [pvar.get_allele_code(site, number).decode() for number in range(pvar.get_allele_ct(site))]
    name, chromosome = pvar.get_variant_id(site).decode(), pvar.get_variant_chrom(site).decode()
    return variants_of(name, chromosome, pvar.get_variant_pos(site), alleles)
