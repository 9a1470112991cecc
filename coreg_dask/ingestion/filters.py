"""Which features a study keeps, judged on the subjects that it keeps."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coreg_dask.errors import InputError
from coreg_dask.readers.missing import as_calls_if_whole, is_missing, with_nan

_ROUNDING = 1e-9
_DOSAGE_SLACK = 0.01  # Printed dosages and stored probabilities are rounded.


@dataclass(frozen=True)
class Filter:
    max_missing: float = 1.0
    maf: float = 0.0
    must_vary: bool = False

    def failures(self, slab: np.ndarray) -> dict[str, np.ndarray]:
        """Flag the features that fail each test. A feature is counted under the first that it fails."""
        subjects = slab.shape[1]
        missing = is_missing(slab).sum(axis=1, dtype=np.int32)
        failed = {
            "no values": missing == subjects,
            f"missing in more than {100 * self.max_missing:g}% of subjects": (
                missing / subjects > self.max_missing + _ROUNDING
            ),
        }
        if self.must_vary:
            failed["constant"] = np.fmax.reduce(slab, axis=1) == np.fmin.reduce(slab, axis=1)
        if self.maf:
            share = np.nansum(with_nan(slab), axis=1, dtype=np.float64) / np.maximum(2 * (subjects - missing), 1)
            failed[f"minor allele frequency below {self.maf:g}"] = np.minimum(share, 1 - share) < self.maf - _ROUNDING
        return failed


UNMASKED_IMAGES = Filter(max_missing=0.01, must_vary=True)


class Filtered(NamedTuple):
    kept: np.ndarray
    dropped: dict[str, int]
    dtype: np.dtype


def apply_filter(name: str, slabs: Iterable[np.ndarray], rule: Filter, *, genotypes: bool) -> Filtered:
    """Apply a filter, and find the type that holds the view: genotypes are int8 unless a dosage is fractional."""
    kept, dtype = [], np.dtype(np.int8)
    dropped: Counter[str] = Counter()
    for slab in slabs:
        passing = np.ones(len(slab), bool)
        for reason, failed in rule.failures(slab).items():
            dropped[reason] += int(np.count_nonzero(passing & failed))
            passing &= ~failed
        kept.append(passing)
        if genotypes and slab.dtype != np.int8:
            _check_dosages(name, slab, sum(map(len, kept)) - len(slab))
            slab = as_calls_if_whole(slab)
        dtype = np.promote_types(dtype, slab.dtype)
    if not any(passing.any() for passing in kept):
        counts = "; ".join(f"{count:,} dropped ({reason})" for reason, count in (+dropped).items())
        raise InputError(f"View {name!r} has no features left: {counts}.")
    return Filtered(np.concatenate(kept), dict(+dropped), dtype)


def _check_dosages(name: str, slab: np.ndarray, start: int) -> None:
    outside = np.abs(slab - 1) > 1 + _DOSAGE_SLACK
    if outside.any():
        variant, subject = np.argwhere(outside)[0]
        raise InputError(
            f"In view {name!r}, variant number {start + variant + 1:,} has the value {slab[variant, subject]:g}. "
            "Allele counts and dosages lie between 0 and 2."
        )
