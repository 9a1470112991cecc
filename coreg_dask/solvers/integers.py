"""Matrix products in 16-bit integers, which take half the time of float32 ones, with a proven bound on their error.

Subjects are taken in spans. Within a span, each column and each vector is scaled to the length `LENGTH` and rounded.
By Cauchy and Schwarz, no entry then exceeds 16 bits and no product 32, so the sums are exact. Rounding moves each entry
by at most a half, and the same inequality bounds what that does to a product.
"""

import numpy as np
from llvmlite import binding

from coreg_dask.solvers.registers import LANES

LENGTH = 32_000.0
FASTER = bool(binding.get_host_cpu_features().get("avx2"))
_LONGEST_SPAN, _GRAIN = 384, 32  # Spans are whole grains, so that the loops over them have no scalar tail.


def pack(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Round (vectors, subjects) values, and return them as `integer_step` takes them, with their units and their slack.

    A vector's slack is the most that its product with a column of length 1 can be off, once both are rounded.
    """
    count, subjects = vectors.shape
    span = _GRAIN * -(-subjects // -(-subjects // _LONGEST_SPAN) // _GRAIN)
    padded = np.pad(vectors, ((0, -count % LANES), (0, -subjects % span)))
    spans = padded.reshape(len(padded) // LANES, LANES, padded.shape[1] // span, span).transpose(2, 0, 1, 3)
    units = np.linalg.norm(spans, axis=3, keepdims=True) / np.float32(LENGTH)
    rounded = np.rint(spans / np.where(units > 0, units, 1))
    own = np.sqrt(np.square(rounded * units - spans).sum(axis=(0, 3))).ravel()
    slack = 1.01 * (own + np.linalg.norm(padded, axis=1) * 0.5 * min(span, subjects) ** 0.5 / LENGTH)
    pairs = rounded.astype(np.int16).reshape(*rounded.shape[:3], span // 2, 2).transpose(0, 1, 3, 2, 4)
    return np.ascontiguousarray(pairs), np.ascontiguousarray(units[..., 0]), slack
