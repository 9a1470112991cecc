"""The arithmetic of a scan: narrow a tile of columns to float32, multiply, and pick from it while it is in cache."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls)
from threadpoolctl import threadpool_info

from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.compiled import kernel

# A column's variance on a fit's rows is a difference of float32 sums. Where less than this share of the larger one
# is left, the column is doubtful, and is left to float64. That keeps every other square well within ERROR of exact.
_DOUBTFUL = 2e-3
ERROR = 5e-3

# On AVX-512, OpenBLAS does not repack a product of up to a million multiplications. Tiles of twelve columns against
# aligned panels stay under that limit, and run a third faster than one large product.
_UNPACKED_LIMIT, _SMALL_TILE, _LARGE_TILE = 1_000_000, 12, 192
_UNPACKED_CORES = {"SkylakeX", "Cooperlake", "SapphireRapids"}


class Panels(NamedTuple):
    """Groups of per-subject vectors laid out for BLAS, with room for their products with a tile."""

    vectors: np.ndarray  # (panels, subjects, vectors in a panel)
    products: np.ndarray  # (panels, tile, vectors in a panel)
    places: np.ndarray  # where each vector's product with a tile's first column lies in the flat products
    edges: np.ndarray  # each group's first vector

    @classmethod
    def of(cls, subjects: int, groups: list[tuple[np.ndarray, np.ndarray]]) -> "Panels":
        """Each group is the subjects that it covers and its (vectors, those subjects) values."""
        edges = np.cumsum([0] + [len(vectors) for _, vectors in groups])
        total, widest = int(edges[-1]), min(_widest_panel(subjects), 128)
        tile, count, lanes = (_SMALL_TILE, -(-total // widest), 16) if widest else (_LARGE_TILE, min(total, 1), 4)
        width = -(-total // max(count, 1))
        width = width if width <= 4 else -(-width // lanes) * lanes
        flat = np.zeros((count * width, subjects), np.float32)
        for start, (index, vectors) in zip(edges, groups, strict=False):
            flat[start : start + len(vectors), index] = vectors
        laid = _aligned(count, subjects, width)
        laid[:] = flat.reshape(count, width, subjects).transpose(0, 2, 1)
        panel, place = np.divmod(np.arange(total, dtype=np.uint64), max(width, 1))
        return cls(laid, _aligned(count, tile, width), panel * (tile * width) + place, edges)


class Tally(NamedTuple):
    """What each request wants, and what the pass has found for it so far."""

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
    """Tally a view. `vectors` has a group per request, and `precision` is one over each column's variance by slot.

    Where `weights` is not empty, it and the further groups of `vectors` hold each slot's weights and covariates'
    basis, and `precision` is filled in on the way. Also returned are the columns that it marks, by -0.0, as doubtful.
    """
    tile, squared = (_aligned(vectors.products.shape[1], view.subjects) for _ in range(2))
    marked = np.zeros(view.width, bool)
    for here, raw in view.blocks():
        tally = tally.with_room(len(raw))
        scaling = view.missing, view.centre[here], view.shrink[here]
        _block(raw, *scaling, here.start, tile, squared, vectors, weights, precision, marked, tally)
    return tally, np.flatnonzero(marked)


@cache
def _widest_panel(subjects: int) -> int:
    """The most vectors that a small tile can meet without being repacked; 0 where small tiles do not pay."""
    unpacked = all(lib.get("architecture") in _UNPACKED_CORES for lib in threadpool_info() if lib["user_api"] == "blas")
    return _UNPACKED_LIMIT // (_SMALL_TILE * subjects) // 64 * 64 if unpacked else 0


def _aligned(*shape: int) -> np.ndarray:
    size = math.prod(shape)
    room = np.empty(size + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][:size].reshape(shape)


@kernel
def _block(
    raw: np.ndarray,
    missing: float,
    centre: np.ndarray,
    shrink: np.ndarray,
    first: int,
    tile: np.ndarray,
    squared: np.ndarray,
    vectors: Panels,
    weights: Panels,
    precision: np.ndarray,
    marked: np.ndarray,
    tally: Tally,
) -> None:
    for start in range(0, len(raw), len(tile)):
        size = min(len(tile), len(raw) - start)
        for j in range(size):
            middle, factor = centre[start + j], shrink[start + j]
            for i in range(raw.shape[1]):
                value = raw[start + j, i]
                scaled = np.float32((value - middle) * factor)
                tile[j, i] = scaled if (value == value) & (value != missing) else np.float32(0)
        _multiply(tile[:size], vectors)
        here = slice(first + start, first + start + size)
        if len(weights.vectors):
            for j in range(size):
                for i in range(raw.shape[1]):
                    squared[j, i] = tile[j, i] * tile[j, i]
            _multiply(squared[:size], weights)
            _measure(vectors, weights, len(tally.slots), precision[here], marked[here])
        _pick(vectors, precision[here], first + start, tally)
        if len(tally.backward):
            _return(vectors, precision[here], tile[:size], tally)
    for request in range(len(tally.slots)):
        tally.floors[request] = max(tally.floors[request], tally.shares[request] * tally.totals[request])
        if tally.found[request] > 2 * tally.wanted[request]:
            _prune(tally, request)


@kernel
def _multiply(tile: np.ndarray, panels: Panels) -> None:
    for panel in range(len(panels.vectors)):
        np.dot(tile, panels.vectors[panel], panels.products[panel, : len(tile)])


@kernel
def _measure(vectors: Panels, weights: Panels, requests: int, precision: np.ndarray, marked: np.ndarray) -> None:
    along, whole, bits = vectors.products.ravel(), weights.products.ravel(), precision.view(np.uint32)
    places, edges, weight_places = vectors.places, vectors.edges[requests:], weights.places
    stride, weight_stride = np.uint64(vectors.products.shape[2]), np.uint64(weights.products.shape[2])
    for slot in range(precision.shape[1]):
        start, stop, weight = np.uint64(edges[slot]), np.uint64(edges[slot + 1]), weight_places[slot]
        intercept = places[start]
        for j in range(np.uint64(len(precision))):
            square, mean = whole[weight + j * weight_stride], along[intercept + j * stride]
            left = square - mean * mean
            for vector in range(start + np.uint64(1), stop):
                explained = along[places[vector] + j * stride]
                left -= explained * explained
            if left > np.float32(_DOUBTFUL) * square:
                precision[j, slot] = np.float32(1) / left
            else:
                bits[j, slot] = 1 << 31 if square > 0 else 0
                marked[j] |= square > 0


@kernel
def _pick(vectors: Panels, precision: np.ndarray, first: int, tally: Tally) -> None:
    products, stride = vectors.products.ravel(), np.uint64(vectors.products.shape[2])
    places, edges = vectors.places, vectors.edges
    slots, _, floors, shares, totals, found, features, squares, _, _ = tally
    for request in range(len(slots)):
        one, other = places[np.uint64(edges[request])], places[np.uint64(edges[request + 1] - 1)]
        half, least = np.float32(0.5 if one == other else 1.0), np.float32(floors[request] * (1 - ERROR))
        slot, count, total, summed = slots[request], np.uint64(found[request]), np.float32(0), shares[request] > 0
        for j in range(np.uint64(len(precision))):
            a, b = products[one + j * stride], products[other + j * stride]
            square = (a * a + b * b) * half * precision[j, slot]
            if summed:
                total += square
            if square > least:
                features[request, count], squares[request, count] = first + np.int64(j), square
                count += np.uint64(1)
        totals[request] += total
        found[request] = count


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
def _return(vectors: Panels, precision: np.ndarray, tile: np.ndarray, tally: Tally) -> None:
    products, stride = vectors.products.ravel(), vectors.products.shape[2]
    scaled = np.empty((len(tally.backward), len(tile)), np.float32)
    for k, request in enumerate(tally.backward):
        place = np.int64(vectors.places[vectors.edges[request]])
        for j in range(len(tile)):
            scaled[k, j] = products[place + j * stride] * precision[j, tally.slots[request]]
    sums = np.dot(scaled, tile)
    for k in range(len(sums)):
        for i in range(sums.shape[1]):
            tally.returned[k, i] += sums[k, i]
