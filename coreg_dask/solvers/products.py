"""The arithmetic of a scan: narrow a tile of columns to float32, multiply, and pick from it while it is in cache."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls)
from threadpoolctl import threadpool_info

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.gaps import Fill
from coreg_dask.solvers.memory import aligned

# A column's variance on a fit's rows is a difference of float32 sums. Where less than this share of the larger one
# is left, the column is doubtful, and is left to float64. That keeps every other square well within ERROR of exact.
_DOUBTFUL = 2e-3
ERROR = 5e-3

# On AVX-512, OpenBLAS does not repack a product of up to a million multiplications. Tiles of twelve columns against
# aligned panels stay under that limit, and run a third faster than one large product.
_UNPACKED_LIMIT, _SMALL_TILE, _LARGE_TILE = 1_000_000, 12, 192
_UNPACKED_CORES = {"SkylakeX", "Cooperlake", "SapphireRapids"}


class Panels(NamedTuple):
    """Per-subject vectors laid out for BLAS, with room for their products with a tile."""

    vectors: np.ndarray  # (panels, subjects, vectors in a panel)
    parts: np.ndarray  # (panels, tile, vectors in a panel)
    products: np.ndarray  # (tile, vectors and padding): the parts side by side
    used: int

    @classmethod
    def of(cls, subjects: int, vectors: list[tuple[np.ndarray, np.ndarray]]) -> "Panels":
        """Each vector is the subjects that it covers and its values there."""
        total, widest = len(vectors), min(_widest_panel(subjects), 128)
        tile, count, lanes = (_SMALL_TILE, -(-total // widest), 16) if widest else (_LARGE_TILE, min(total, 1), 4)
        width = -(-total // max(count, 1))
        width = width if width <= 4 else -(-width // lanes) * lanes
        flat = np.zeros((count * width, subjects), np.float32)
        for row, (index, values) in zip(flat, vectors, strict=False):
            row[index] = values
        laid, parts = aligned((count, subjects, width)), aligned((count, tile, width))
        laid[:] = flat.reshape(count, width, subjects).transpose(0, 2, 1)
        return cls(laid, parts, parts[0] if count == 1 else aligned((tile, count * width)), total)


class Tally(NamedTuple):
    """What each request wants, and what the pass has found for it so far."""

    pairs: int  # so many of the first requests have a second vector
    slots: np.ndarray  # its column of the precisions
    wanted: np.ndarray
    floors: np.ndarray  # these rise as the pass finds enough larger squares
    shares: np.ndarray
    totals: np.ndarray
    found: np.ndarray
    features: np.ndarray  # (requests, room)
    squares: np.ndarray  # (requests, room)
    backward: np.ndarray  # the requests that want X(X'v/variance)
    returned: np.ndarray  # (backward, subjects)

    @classmethod
    def start(
        cls,
        *,
        pairs: int,
        slots: list[int],
        wanted: list[int],
        floors: list[float],
        shares: list[float],
        bases: list[float],
        backward: list[int],
        subjects: int,
    ) -> "Tally":
        size = len(slots)
        return cls(
            pairs,
            *(np.array(slots, np.uint64), np.array(wanted), np.array(floors, float), np.array(shares, float)),
            *(
                np.array(bases, float),
                np.zeros(size, np.int64),
                np.empty((size, 0), np.int64),
                np.empty((size, 0), np.float32),
            ),
            *(np.array(backward, np.int64), np.zeros((len(backward), subjects))),
        )

    def with_room(self, more: int) -> "Tally":
        used = int(self.found.max())
        if used + more <= self.features.shape[1]:
            return self
        features, squares = (
            np.empty((len(old), 2 * (used + more)), old.dtype) for old in (self.features, self.squares)
        )
        features[:, :used], squares[:, :used] = self.features[:, :used], self.squares[:, :used]
        return self._replace(features=features, squares=squares)


def pass_over(
    view: Columns, vectors: Panels, weights: Panels, precision: np.ndarray, tally: Tally
) -> tuple[Tally, np.ndarray]:
    """Tally a view. `precision` is one over each column's variance, by slot.

    `vectors` holds every request's first vector, and then the second ones. Where `weights` holds each slot's weights,
    `vectors` goes on with every slot's first basis vector of the covariates, then every slot's second, and so on, and
    `precision` is filled in on the way. Also returned are the columns that it marks, by -0.0, as doubtful.
    """
    tile, squared = (aligned((len(vectors.products), view.subjects)) for _ in range(2))
    marked = np.zeros(view.width, bool)
    for here, raw in view.blocks():
        tally = tally.with_room(len(raw))
        scaling = view.missing, view.centre[here], view.shrink[here], view.fill.of(here)
        _block(raw, *scaling, here.start, tile, squared, vectors, weights, precision[here], marked[here], tally)
    return tally, np.flatnonzero(marked)


@cache
def _widest_panel(subjects: int) -> int:
    """The most vectors that a small tile can meet without being repacked; 0 where small tiles do not pay."""
    unpacked = all(lib.get("architecture") in _UNPACKED_CORES for lib in threadpool_info() if lib["user_api"] == "blas")
    return _UNPACKED_LIMIT // (_SMALL_TILE * subjects) // 64 * 64 if unpacked else 0


@kernel
def _block(
    raw: np.ndarray,
    missing: float,
    centre: np.ndarray,
    shrink: np.ndarray,
    gaps: Fill,
    first: int,
    tile: np.ndarray,
    squared: np.ndarray,
    vectors: Panels,
    weights: Panels,
    precision: np.ndarray,
    marked: np.ndarray,
    tally: Tally,
) -> None:
    requests, products = len(tally.slots), vectors.products
    least = (tally.floors * (1 - ERROR)).astype(np.float32)
    squares, hits = np.empty((len(tile), requests), np.float32), np.empty(len(tile) * requests + 1, np.uint32)
    summed = tally.shares.max() > 0
    for start in range(0, len(raw), len(tile)):
        size = min(len(tile), len(raw) - start)
        for j in range(size):
            middle, factor = centre[start + j], shrink[start + j]
            for i in range(raw.shape[1]):
                value = raw[start + j, i]
                scaled = np.float32((value - middle) * factor)
                tile[j, i] = scaled if (value == value) & (value != missing) else np.float32(0)
            slot = gaps.slot[start + j]
            if slot >= 0:
                for i in range(raw.shape[1]):
                    if raw[start + j, i] != raw[start + j, i] or raw[start + j, i] == missing:
                        filling = 0.0
                        for k in range(gaps.terms.shape[1]):
                            filling += gaps.slopes[slot, k] * gaps.terms[i, k]
                        tile[j, i] = filling * factor
        _multiply(tile[:size], vectors)
        here = precision[start : start + size]
        if weights.used:
            whole, wholes = tile.ravel(), squared.ravel()
            for i in range(len(whole)):
                wholes[i] = whole[i] * whole[i]
            _multiply(squared[:size], weights)
            _measure(products, requests + tally.pairs, vectors.used, weights.products, here, marked[start:])
        count = _square(products, tally.pairs, here, tally.slots, least, squares, hits)
        _keep(squares, hits[:count], first + start, tally.found, tally.features, tally.squares)
        if summed:
            for j in range(size):
                for request in range(requests):
                    tally.totals[request] += squares[j, request]
        if len(tally.backward):
            _return(products, here, tile[:size], tally)
    for request in range(len(tally.slots)):
        tally.floors[request] = max(tally.floors[request], tally.shares[request] * tally.totals[request])
        if tally.found[request] > 2 * tally.wanted[request]:
            _prune(tally, request)


@kernel
def _multiply(tile: np.ndarray, panels: Panels) -> None:
    vectors, parts, products, _ = panels
    for panel in range(len(vectors)):
        np.dot(tile, vectors[panel], parts[panel, : len(tile)])
        if len(vectors) > 1:
            offset = np.uint64(panel * parts.shape[2])
            for j in range(len(tile)):
                for k in range(np.uint64(parts.shape[2])):
                    products[j, offset + k] = parts[panel, j, k]


@kernel
def _measure(
    products: np.ndarray, start: int, stop: int, whole: np.ndarray, precision: np.ndarray, marked: np.ndarray
) -> None:
    """A variance is the weighted sum of squares, less the squared products with the basis, from `start` to `stop`."""
    slots, bits = np.uint64(precision.shape[1]), precision.view(np.uint32)
    for j in range(len(precision)):
        for slot in range(slots):
            precision[j, slot] = whole[j, slot]
        for offset in range(start, stop, precision.shape[1]):
            for slot in range(slots):
                explained = products[j, np.uint64(offset) + slot]
                precision[j, slot] -= explained * explained
        doubtful = False
        for slot in range(slots):
            sure = precision[j, slot] > np.float32(_DOUBTFUL) * whole[j, slot]
            precision[j, slot] = np.float32(1) / precision[j, slot] if sure else np.float32(0)
            doubtful |= (not sure) & (whole[j, slot] > 0)
        if doubtful:
            marked[j] = True
            for slot in range(slots):
                if precision[j, slot] == 0 and whole[j, slot] > 0:
                    bits[j, slot] = 1 << 31


@kernel
def _square(
    products: np.ndarray,
    pairs: int,
    precision: np.ndarray,
    slots: np.ndarray,
    least: np.ndarray,
    squares: np.ndarray,
    hits: np.ndarray,
) -> int:
    """Fill in a tile's squares, and list those above `least` by their flat place, with no branch to mispredict."""
    requests, count = np.uint64(len(slots)), np.uint64(0)
    for j in range(np.uint64(len(precision))):
        for request in range(requests):
            square = products[j, request] * products[j, request]
            if request < np.uint64(pairs):
                square += products[j, requests + request] * products[j, requests + request]
            square = squares[j, request] = square * precision[j, slots[request]]
            hits[count] = j * requests + request
            count += np.uint64(square > least[request])
    return int(count)


@kernel
def _keep(
    tile: np.ndarray, hits: np.ndarray, first: int, found: np.ndarray, features: np.ndarray, squares: np.ndarray
) -> None:
    requests = np.uint32(tile.shape[1])
    for hit in hits:
        j, request = hit // requests, hit % requests
        place = np.uint64(found[request])
        features[request, place], squares[request, place] = first + np.int64(j), tile[j, request]
        found[request] += 1


@kernel
def _prune(tally: Tally, request: int) -> None:
    """Raise a request's floor, by bisection, to a level that the wanted number of squares still reach."""
    squares, features = tally.squares[request, : tally.found[request]], tally.features[request]
    low, high = np.float32(0), np.float32(0)
    for j in range(len(squares)):
        high = max(high, squares[j])
    for _ in range(10):
        middle, reach = np.float32(0.5) * (low + high), 0
        for j in range(len(squares)):
            reach += squares[j] >= middle
        low, high = (middle, high) if reach >= tally.wanted[request] else (low, middle)
    tally.floors[request], kept = max(tally.floors[request], low), 0
    for j in range(len(squares)):
        squares[kept], features[kept] = squares[j], features[j]
        kept += squares[j] > tally.floors[request] * (1 - ERROR)
    tally.found[request] = kept


@kernel
def _return(products: np.ndarray, precision: np.ndarray, tile: np.ndarray, tally: Tally) -> None:
    scaled = np.empty((len(tally.backward), len(tile)), np.float32)
    for k, request in enumerate(tally.backward):
        for j in range(len(tile)):
            scaled[k, j] = products[j, request] * precision[j, tally.slots[request]]
    sums = np.dot(scaled, tile)
    for k in range(len(sums)):
        for i in range(sums.shape[1]):
            tally.returned[k, i] += sums[k, i]
