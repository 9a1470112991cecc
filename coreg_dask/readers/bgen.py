"""BGEN. The counted allele is the second (and any later one), and a value is its expected count."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Budget, Stream, Subjects, optional_library, reading
from coreg_dask.readers.paths import companion
from coreg_dask.readers.subject_tables import SubjectTable
from coreg_dask.readers.table_options import TableOptions
from coreg_dask.readers.variants import Variant, gather, genotype_copies, variants_of

_DECIMALS = 5  # Finer than 16-bit probabilities, and coarse enough to make a certain call a whole number.


class BgenReader:
    def __init__(self, path: Path, hard_calls: bool, listed: Subjects | None) -> None:
        self._library = optional_library("bgen", path)
        self._path = path
        with reading(path), self._library.BgenReader(path) as file:
            self._sites_count = file.header.nvariants
            self.subjects = _subjects(path, file, listed)

    def stream(self, rows: np.ndarray, budget: Budget) -> Stream:
        return Stream(gather(self._path, self._sites(rows), len(rows), budget), self._sites_count, itemsize=4)

    def _sites(self, rows: np.ndarray) -> Iterator[tuple[list[Variant], np.ndarray]]:
        with reading(self._path), self._library.BgenReader(self._path) as file:
            for site in file:
                variants = variants_of(site.rsid or site.varid, site.chrom or "0", site.pos, site.alleles)
                yield variants, _expected_counts(site)[:, rows].round(_DECIMALS)


def _subjects(path: Path, file: Any, listed: Subjects | None) -> Subjects:
    if listed is None and (listing := companion(path, ".sample")).exists():
        listed = SubjectTable(listing, TableOptions()).subjects
    if listed is None:
        if not file.header.has_sample_ids or file.samples[0].lstrip("(").startswith("anonymous_sample_"):
            example = str(min(path.parent.glob("*.sample"), default="FILE.sample"))
            raise InputError(f"{path} holds no subject IDs. Name its .sample file, as in `sample={example!r}`.")
        return Subjects(str(path), file.samples)
    if len(listed.ids) != file.header.nsamples:
        raise InputError(
            f"{listed.origin} lists {len(listed.ids):,} subjects, but {path} holds {file.header.nsamples:,}."
        )
    spellings = listed.keys(False), listed.keys(True)
    if file.header.has_sample_ids and any(
        ids != file.samples and sorted(ids) == sorted(file.samples) for ids in spellings
    ):
        raise InputError(f"{listed.origin} lists the subjects of {path} in another order. Restore its order.")
    return listed


def _expected_counts(site: Any) -> np.ndarray:
    alleles, ploidies = len(site.alleles), site.ploidy
    if alleles == 2 and not site.is_phased and (ploidies == 2).all():
        return site.alt_dosage[np.newaxis]
    probabilities = site.probabilities
    counts = np.full((len(ploidies), alleles), np.nan, np.float32)
    for ploidy in np.unique(ploidies[ploidies > 0]).tolist():
        copies = _copies(alleles, ploidy, site.is_phased)
        counts[ploidies == ploidy] = probabilities[ploidies == ploidy, : len(copies)] @ copies * (2 / ploidy)
    return counts[:, 1:].T


def _copies(alleles: int, ploidy: int, phased: bool) -> np.ndarray:
    """How many copies of each allele each stored probability stands for."""
    if phased:
        return np.tile(np.eye(alleles), (ploidy, 1))
    return genotype_copies(alleles, ploidy)
