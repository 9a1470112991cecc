"""From the FORMAT fields of one site of a VCF or VCF Zarr to allele counts."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.variants import ABSENT_ALLELE, Variant, allele_counts, genotype_copies

DOSAGE_FIELDS = ("DS", "HDS", "GP")
_PADDING = 0x7F800002  # The NaN with which BCF and VCF Zarr fill up a shorter vector. A missing value is another NaN.
_MAY_BE_HAPLOID = re.compile(r"(chr)?(X|Y|MT?|23|24|26)", re.IGNORECASE)
_SUM_SLACK = 0.05


def in_order_of_use(names: list[str], calls: object) -> list[str]:
    """DS alone does not show who is haploid, so without calls the other fields come first."""
    return names if calls is not None else sorted(names, key="DS".__eq__)


def site_counts(
    path: Path,
    variants: list[Variant],
    subjects: int,
    calls: np.ndarray | None,
    fields: Iterable[tuple[str, np.ndarray]],
) -> np.ndarray:
    """Return shape (alternate alleles, subjects). Each subject's value comes from the first field that has one.

    The calls fill what is left, since PLINK 2 leaves out each dosage that its call already gives.
    """
    counts, (_, chromosome, position, _, _) = None, variants[0]
    for name, values in fields:
        try:
            found = _field_counts(name, values, calls, len(variants), chromosome)
        except ValueError as error:
            remedy = " Give `hard_calls=True` to read GT." if calls is not None else ""
            raise InputError(f"{path}, site {chromosome}:{position}: {name} {error}.{remedy}") from error
        if found is not None:
            counts = found if counts is None else np.where(np.isnan(counts), found, counts)
            if not np.isnan(counts).any():
                return counts
    if calls is None:
        return np.full((len(variants), subjects), np.nan, np.float32) if counts is None else counts
    called = allele_counts(calls, len(variants))
    return called if counts is None else np.where(np.isnan(counts), called, counts)


def _field_counts(
    name: str, values: np.ndarray, calls: np.ndarray | None, alternates: int, chromosome: str
) -> np.ndarray | None:
    if values.dtype.kind != "f":
        raise ValueError("must be declared as Float in the header")
    if (absent := np.isnan(values)).all():
        return None
    numbers = np.where(absent, np.float32("nan"), values)  # Arithmetic on the formats' own NaNs raises warnings.
    if name == "DS":
        if numbers.shape[1] < alternates or (numbers.shape[1] > alternates and not absent[:, alternates:].all()):
            raise ValueError("must have one value for each ALT allele")
        return _on_common_scale(numbers[:, :alternates].T, calls, chromosome)
    padding = np.ascontiguousarray(values).view(np.uint32) == _PADDING if values.dtype == np.float32 else absent
    lengths = values.shape[1] - padding.sum(axis=1, dtype=np.float32)
    numbers[padding] = 0
    if name == "GP":
        return _expected_counts(numbers, lengths, alternates, has_calls=calls is not None)
    if alternates > 1:
        raise ValueError("is only read at sites with one ALT allele")
    return (2 * numbers.sum(axis=1) / np.where(lengths > 0, lengths, np.nan))[np.newaxis]


def _on_common_scale(dosages: np.ndarray, calls: np.ndarray | None, chromosome: str) -> np.ndarray:
    """A haploid dosage runs from 0 to 1."""
    if calls is None or (calls.shape[1] == 2 and calls.min() > ABSENT_ALLELE):
        return dosages
    ploidy = (calls != ABSENT_ALLELE).sum(axis=1, dtype=np.float32)
    # A lone "." is a haploid call that is missing, but some programs write it for a diploid one too.
    if (unknown := (ploidy == 1) & (calls[:, 0] < 0)).any():
        plausible = _MAY_BE_HAPLOID.fullmatch(chromosome) or ((ploidy == 1) & ~unknown).any()
        if not plausible or (dosages[:, unknown] > 1).any():
            ploidy[unknown] = 2
    return 2 * dosages / np.maximum(ploidy, 1)


def _expected_counts(shares: np.ndarray, lengths: np.ndarray, alternates: int, has_calls: bool) -> np.ndarray:
    """GP holds probabilities, or before VCF 4.3 often Phred scores, which are no dosages: the calls stand for those."""
    counts, sums = np.full((len(shares), alternates + 1), np.nan, np.float32), shares.sum(axis=1)
    if not has_calls and (sums > 1 + _SUM_SLACK).any():
        raise ValueError("must hold probabilities that add up to 1")
    unread = np.abs(sums - 1) <= _SUM_SLACK
    for ploidy in (1, 2):
        copies = genotype_copies(alternates + 1, ploidy)
        here = unread & (lengths == len(copies))
        if here.any():
            counts[here] = shares[here, : len(copies)] @ copies * (2 / ploidy) / sums[here, np.newaxis]
        unread &= ~here
    if unread.any():
        raise ValueError("must have one value for each haploid or diploid genotype")
    return counts[:, 1:].T
