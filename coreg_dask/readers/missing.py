"""How a missing value is held in an array, and who lacks too many."""

from collections.abc import Callable, Iterable

import numpy as np

MISSING_CALL = -127


def is_missing(values: np.ndarray) -> np.ndarray:
    return values == MISSING_CALL if values.dtype == np.int8 else np.isnan(values)


def with_nan(values: np.ndarray) -> np.ndarray:
    """Turn hard calls into float32 with NaN for missing. Floats pass through."""
    if values.dtype != np.int8:
        return values
    return np.where(values == MISSING_CALL, np.float32("nan"), values)


def as_calls_if_whole(counts: np.ndarray) -> np.ndarray:
    """Hold allele counts (floats, NaN for missing) as int8 where that loses nothing, and else as float32."""
    filled = np.where(np.isnan(counts), MISSING_CALL, counts)
    calls = filled.astype(np.int8)
    return calls if np.array_equal(calls, filled) else counts.astype(np.float32, copy=False)


def lacking_most(blocks: Callable[[], Iterable[np.ndarray]], subjects: int) -> np.ndarray:
    """Flag the subjects who lack more than half of a view, given as blocks of shape (features, subjects).

    Features that few subjects have, such as voxels outside the brain, are not held against anyone.
    """
    gaps = np.zeros(subjects, np.int64)
    counts = []
    for block in blocks():
        missing = is_missing(block)
        if missing.any():
            gaps += missing.sum(axis=0, dtype=np.int32)
            counts.append(subjects - missing.sum(axis=1, dtype=np.int32))
        else:
            counts.append(np.full(len(block), subjects, np.int32))
    present = np.concatenate(counts)
    common = 2 * present >= present.max()
    if 2 * (gaps.max() - np.count_nonzero(present == 0)) <= common.sum() and present.any():
        return np.zeros(subjects, bool)
    gaps[:], start = 0, 0
    for block in blocks():
        gaps += is_missing(block[common[start : start + len(block)]]).sum(axis=0)
        start += len(block)
    return 2 * gaps > common.sum()
