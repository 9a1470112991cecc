"""What the genotype formats share: one coding of calls, and one way to describe and name variants.

A value is twice the share of a subject's alleles that are the counted one: 0, 1 or 2 for a diploid call, and 0 or 2
for a haploid one. A site gives one feature for each alternate allele. A call with any allele missing is missing.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement, islice
from pathlib import Path

import numpy as np
import pandas as pd

from coreg_dask.errors import InputError
from coreg_dask.readers.block import Block, Budget
from coreg_dask.readers.missing import as_calls_if_whole

COLUMNS = ("feature", "chromosome", "position", "allele", "other_allele")
ABSENT_ALLELE = -2
_DOSAGE_SLACK = 0.01  # Printed dosages and stored probabilities are rounded.

Variant = tuple[str, str, int, str, str]


def variants_of(name: str | None, chromosome: str, position: int, alleles: Sequence[str]) -> list[Variant]:
    """Describe a site, whose reference allele comes first. With no alternate allele it is one constant feature."""
    alternates = [allele for allele in alleles[1:] if allele] or ["."]
    return [(name or ".", chromosome, position, allele, alleles[0]) for allele in alternates]


def variant_table(variants: Iterable[Variant] | pd.DataFrame) -> pd.DataFrame:
    """Spell chromosomes without `chr` and leading zeros, so that formats agree."""
    table = pd.DataFrame(variants, columns=COLUMNS).astype({"position": np.int64})
    codes, spellings = pd.factorize(table["chromosome"])
    plain = spellings.str.replace(r"(?i)^(chr)?0*(?=.)", "", regex=True)
    return table.assign(chromosome=plain[codes])


def allele_counts(calls: np.ndarray, alternates: int) -> np.ndarray:
    """From allele numbers of shape (subjects, ploidy), -1 missing and -2 padding, to (alternates, subjects)."""
    if calls.max() > alternates:
        raise ValueError(f"a call has allele number {calls.max()} at a site with {alternates} alternate alleles")
    calls = np.ascontiguousarray(calls.T)
    ploidy = (calls != ABSENT_ALLELE).sum(axis=0, dtype=np.float32)
    ploidy[(calls == -1).any(axis=0) | (ploidy == 0)] = np.nan
    wanted = np.arange(1, alternates + 1)[:, np.newaxis, np.newaxis]
    return 2 * (calls == wanted).sum(axis=1, dtype=np.float32) / ploidy


def check_counts(path: Path, features: pd.DataFrame, counts: np.ndarray) -> None:
    """Refuse counts that no genotype has, such as a code for missing."""
    if np.fmin.reduce(counts, None) < -_DOSAGE_SLACK or np.fmax.reduce(counts, None) > 2 + _DOSAGE_SLACK:
        variant, subject = np.argwhere(np.abs(counts - 1) > 1 + _DOSAGE_SLACK)[0]
        name, chromosome, position = features.iloc[variant, :3]
        raise InputError(
            f"In {path}, variant {name} at {chromosome}:{position} has the value {counts[variant, subject]:g}. Allele "
            "counts and dosages lie between 0 and 2, or 0 and 1 in a haploid call. If the file holds calls too, "
            "`hard_calls=True` reads those."
        )


def gather(
    path: Path, sites: Iterator[tuple[list[Variant], np.ndarray]], subjects: int, budget: Budget
) -> Iterator[Block]:
    """Make blocks from single sites, each with its variants and its counts of shape (variants, subjects)."""
    while batch := list(islice(sites, min(budget.rows(subjects), 10_000))):
        for variants, counts in batch:
            if len(variants) != len(counts):
                raise InputError(
                    f"{path}, site {variants[0][1]}:{variants[0][2]} has {len(variants)} alternate alleles, and "
                    f"values for {len(counts)}."
                )
        features = variant_table([variant for variants, _ in batch for variant in variants])
        counts = np.vstack([counts for _, counts in batch])
        check_counts(path, features, counts)
        yield Block(features, as_calls_if_whole(counts))


def variant_names(features: pd.DataFrame, kept: np.ndarray) -> list[str]:
    """Make IDs unique, before any filter, so that a variant has the same name in every study made from a file."""
    names = features["feature"].copy()
    unnamed = features[names == "."]
    names[unnamed.index] = [f"{c}:{p}:{other}:{a}" for _, c, p, a, other in unnamed[list(COLUMNS)].to_numpy()]
    shared = names.duplicated(keep=False)
    names[shared] += ":" + features["allele"][shared]
    while (repeated := names.duplicated()).any():
        names[repeated] += "#" + (names[repeated].groupby(names[repeated]).cumcount() + 2).astype(str)
    return names[kept].tolist()


@cache
def genotype_copies(alleles: int, ploidy: int) -> np.ndarray:
    """How many copies of each allele each unphased genotype holds. VCF and BGEN list them in the same order."""
    genotypes = sorted(combinations_with_replacement(range(alleles), ploidy), key=lambda genotype: genotype[::-1])
    return np.array([np.bincount(genotype, minlength=alleles) for genotype in genotypes])
