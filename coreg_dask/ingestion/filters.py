"""Which features a study keeps, judged on the subjects who have the view."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coreg_dask.readers.missing import as_calls_if_whole, is_missing, with_nan

_ROUNDING = 1e-9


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

    def phrases(self) -> list[str]:
        """What a feature had to be, for a methods paragraph."""
        rules = {
            f"missing in at most {100 * self.max_missing:g}% of subjects": self.max_missing < 1,
            "not constant": self.must_vary,
            f"minor allele frequency of at least {self.maf:g}": self.maf > 0,
        }
        return [phrase for phrase, applies in rules.items() if applies]


UNMASKED_IMAGES = Filter(max_missing=0.01, must_vary=True)


class Filtered(NamedTuple):
    kept: np.ndarray
    dropped: Counter[str]
    dtype: np.dtype


def apply_filter(slabs: Iterable[np.ndarray], rule: Filter, *, genotypes: bool) -> Filtered:
    """Apply a filter, and find the type that holds the view: genotypes are int8 unless a dosage is fractional."""
    kept, dtype = [], np.dtype(np.int8)
    dropped: Counter[str] = Counter()
    for slab in slabs:
        passing = np.ones(len(slab), bool)
        for reason, failed in rule.failures(slab).items():
            dropped[reason] += int(np.count_nonzero(passing & failed))
            passing &= ~failed
        kept.append(passing)
        if genotypes and slab.dtype != np.int8 and dtype == np.int8:
            slab = as_calls_if_whole(slab)
        dtype = np.promote_types(dtype, slab.dtype)
    return Filtered(np.concatenate(kept), dropped, dtype)
