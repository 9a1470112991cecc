"""The arithmetic of a scan: narrow a tile of columns, multiply, and pick from it while it is in cache.

The products are float32, or where that is enough and faster, 16-bit integers. Either way a scan only proposes: each
square comes with an upper and a lower limit, and a feature is dropped only if its upper limit rules it out.
"""

from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that numba calls)
from threadpoolctl import threadpool_info

from coreg_dask.solvers import integers
from coreg_dask.solvers.columns import Columns
from coreg_dask.solvers.compiled import kernel
from coreg_dask.solvers.gaps import Fill
from coreg_dask.solvers.memory import aligned
from coreg_dask.solvers.registers import COLUMNS, LANES, float_step, half_float_step, integer_step

# A column's variance on a fit's rows is a difference of float32 sums. Where less than this share of the larger one
# is left, the column is doubtful, and is left to float64. That keeps every other square well within ERROR of exact.
_DOUBTFUL = 2e-3
ERROR = 5e-3
_MOST_DOUBT = 0.25  # So is a column whose variance integers may have missed by this share.
_FEWEST_ROUNDED = 8  # Fewer vectors leave a scan waiting for memory in any case.
_TILE, _SPAN = 48, 384  # the columns and the subjects that our own steps take at a time; `COLUMNS` divides the first

# On AVX-512, OpenBLAS does not repack a product of up to a million multiplications. Tiles of twelve columns stay
# under that limit, and run a third faster than one large product.
_UNPACKED_LIMIT, _SMALL_TILE, _LARGE_TILE = 1_000_000, 12, 192
_UNPACKED_CORES = {"SkylakeX", "Cooperlake", "SapphireRapids"}

Arithmetic = Literal["integers", "blas", "ordered"]
"""The last is float32 in a fixed order, for scans whose sums are used as they are."""


class Panels(NamedTuple):
    """Per-subject vectors laid out for their arithmetic, with room for their products with a tile."""

    vectors: np.ndarray  # (panels, subjects, vectors in a panel); BLAS gets one panel
    ordered: bool
    products: np.ndarray  # (tile, vectors and padding)
    used: int
    rounded: np.ndarray  # in place of `vectors`: (spans, panels, pairs of subjects, vectors in a panel, 2)
    units: np.ndarray  # (spans, panels, vectors in a panel)
    slack: np.ndarray  # (vectors,): the most that rounding can do to a product with a column of length 1

    @classmethod
    def of(cls, subjects: int, vectors: list[tuple[np.ndarray, np.ndarray]], arithmetic: Arithmetic) -> Panels:
        """Each vector is the subjects that it covers and its values there."""
        total, rounded = len(vectors), arithmetic == "integers"
        tile, count, width = _TILE, -(-total // LANES), LANES
        if arithmetic == "blas":
            tile, count, width = _blas_tile(subjects), 1, total if total <= 4 else -(-total // 4) * 4
        flat = np.zeros((count * width, subjects), np.float32)
        for row, (index, values) in zip(flat, vectors, strict=False):
            row[index] = values
        pairs, units, slack = integers.pack(flat[: total * rounded])
        laid = aligned((0 if rounded else count, subjects, width))
        laid[:] = flat.reshape(count, width, subjects).transpose(0, 2, 1)[: len(laid)]
        slack = slack if rounded else np.zeros(total, np.float32)
        return cls(laid, arithmetic == "ordered", aligned((tile, count * width)), total, pairs, units, slack)

    def with_own_room(self) -> Panels:
        return self._replace(products=aligned(self.products.shape))


def choose_arithmetic(vectors: int, summed: bool) -> Arithmetic:
    return "ordered" if summed else "integers" if integers.FASTER and vectors >= _FEWEST_ROUNDED else "blas"


class Variances(NamedTuple):
    """What a view's first pass has measured of each column, on each set of rows. A set has a slot."""

    precision: np.ndarray  # (features, slots): one over the variance; 0 where there is none, and -0.0 if doubtful
    doubt: np.ndarray  # (features,): the most that rounding to integers can have done to a variance
    marked: np.ndarray  # (features,): doubtful in some slot

    @classmethod
    def empty(cls, width: int, slots: int) -> Variances:
        return cls(np.empty((width, slots), np.float32), np.zeros(width, np.float32), np.zeros(width, bool))


class Scaling(NamedTuple):
    missing: float
    centre: np.ndarray
    shrink: np.ndarray
    gaps: Fill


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
    squares: np.ndarray  # (requests, room): their upper limits
    lowest: np.ndarray  # and their lower ones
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
    ) -> Tally:
        size = len(slots)
        return cls(
            pairs=pairs,
            slots=np.array(slots, np.uint64),
            wanted=np.array(wanted),
            floors=np.array(floors, float),
            shares=np.array(shares, float),
            totals=np.array(bases, float),
            found=np.zeros(size, np.int64),
            features=np.empty((size, 0), np.int64),
            squares=np.empty((size, 0), np.float32),
            lowest=np.empty((size, 0), np.float32),
            backward=np.array(backward, np.int64),
            returned=np.zeros((len(backward), subjects)),
        )

    def with_room(self, more: int) -> Tally:
        used = int(self.found.max())
        if used + more <= self.features.shape[1]:
            return self
        wider = {}
        for name in ("features", "squares", "lowest"):
            wider[name] = np.empty((len(old := getattr(self, name)), 2 * (used + more)), old.dtype)
            wider[name][:, :used] = old[:, :used]
        return self._replace(**wider)  # type: ignore[arg-type]


def pass_over(
    view: Columns, blocks: Iterable[slice], vectors: Panels, weights: Panels, variances: Variances, tally: Tally
) -> Tally:
    """Tally these blocks of a view. Other threads may do other blocks meanwhile, with tallies of their own.

    `vectors` holds every request's first vector, and then the second ones. Where `weights` holds each slot's weights,
    `vectors` goes on with every slot's first basis vector of the covariates, then every slot's second, and so on, and
    `variances` is filled in on the way.
    """
    vectors, weights = vectors.with_own_room(), weights.with_own_room()
    span = view.subjects + (-view.subjects % LANES if vectors.ordered else 0)
    span = 2 * vectors.rounded.shape[2] if vectors.units.size else span
    tiles = aligned((2, len(vectors.products), span)), aligned((len(vectors.products), span), np.int16)
    tiles[0][:] = 0
    for here in blocks:
        raw = view.raw[here]
        tally, own = tally.with_room(len(raw)), Variances(*(each[here] for each in variances))
        scaling = Scaling(view.missing, view.centre[here], view.shrink[here], view.fill.of(here))
        _block(raw, scaling, here.start, *tiles, vectors, weights, own, tally)
    return tally


@cache
def _blas_tile(subjects: int) -> int:
    unpacked = all(lib.get("architecture") in _UNPACKED_CORES for lib in threadpool_info() if lib["user_api"] == "blas")
    return _SMALL_TILE if unpacked and _SMALL_TILE * subjects * _FEWEST_ROUNDED <= _UNPACKED_LIMIT else _LARGE_TILE


@kernel
def _block(
    raw: np.ndarray,
    scaling: Scaling,
    first: int,
    tiles: np.ndarray,
    rounded: np.ndarray,
    vectors: Panels,
    weights: Panels,
    variances: Variances,
    tally: Tally,
) -> None:
    requests, products, step, span = len(tally.slots), vectors.products, tiles.shape[1], tiles.shape[2]
    least, slack = (tally.floors * (1 - ERROR)).astype(np.float32), vectors.slack[:requests].copy()
    for request in range(tally.pairs):
        slack[request] = np.hypot(slack[request], vectors.slack[requests + request])
    squares, hits = np.empty((step, requests), np.float32), np.zeros((step, -(-requests // 8) * 8), np.uint8)
    tile, squared, lengths, summed = tiles[0], tiles[1], np.empty((2, step), np.float32), tally.shares.max() > 0
    for start in range(0, len(raw), step):
        size = min(step, len(raw) - start)
        lengths[:] = 0
        for subject in range(0, raw.shape[1], span):
            _narrow(raw, start, subject, scaling, tile[:size], squared[: size * (weights.used > 0)])
            count = min(span, raw.shape[1] - subject)
            ahead = np.intp(raw.ctypes.data) + ((start + step) * raw.shape[1] + step * subject) * raw.itemsize
            for k, (values, panels) in enumerate(((tile, vectors), (squared, weights))):
                if panels.units.size:
                    coming = ahead, step * count * raw.itemsize * (k == 0)
                    _multiply_rounded(values[:size], count, rounded, lengths[k], panels, subject // span, coming)
                elif panels.ordered:
                    _multiply_in_order(values[:size], panels)
                elif panels.used:
                    np.dot(values[:size], panels.vectors[0], panels.products[:size])
        here, doubt = variances.precision[start : start + size], variances.doubt[start : start + size]
        np.sqrt(lengths, lengths)
        if weights.used:
            _measure(vectors, requests + tally.pairs, weights, lengths, here, doubt, variances.marked[start:])
        _square(products, tally.pairs, here, tally.slots, slack, lengths[0], doubt, least, squares, hits)
        _keep(squares, hits, here, slack, lengths[0], doubt, first + start, tally)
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
def _narrow(raw: np.ndarray, start: int, subject: int, scaling: Scaling, tile: np.ndarray, squared: np.ndarray) -> None:
    """Standardise, over all subjects, the part of `raw` that begins at this feature and this subject."""
    missing, centre, shrink, gaps = scaling
    count, first = np.uint64(min(tile.shape[1], raw.shape[1] - subject)), np.uint64(subject)
    for j in range(len(tile)):
        feature = np.uint64(start + j)
        middle, factor, slot = centre[feature], shrink[feature], gaps.slot[feature]
        for i in range(count):
            value = raw[feature, first + i]
            scaled = np.float32((value - middle) * factor)
            tile[j, i] = scaled if (value == value) & (value != missing) else np.float32(0)
        if slot >= 0:
            for i in range(count):
                if raw[feature, first + i] != raw[feature, first + i] or raw[feature, first + i] == missing:
                    filling = 0.0
                    for k in range(gaps.terms.shape[1]):
                        filling += gaps.slopes[slot, k] * gaps.terms[first + i, k]
                    tile[j, i] = filling * factor
        for i in range(count, np.uint64(tile.shape[1])):
            tile[j, i] = 0
        if len(squared):
            for i in range(tile.shape[1]):
                squared[j, i] = tile[j, i] * tile[j, i]


@kernel
def _multiply_rounded(
    tile: np.ndarray,
    subjects: int,
    rounded: np.ndarray,
    squares: np.ndarray,
    panels: Panels,
    span: int,
    coming: tuple[int, int],
) -> None:
    """Add one span's part to the products, and to each column's sum of `squares`.

    `coming` is the address and the bytes of a part of the next tile, which memory can deliver meanwhile.
    """
    vectors, units, out, sizes = (
        panels.rounded[span],
        panels.units[span],
        panels.products,
        np.zeros(len(rounded), np.float32),
    )
    if span == 0:
        out.ravel()[:] = 0
    for j in range(len(tile)):
        total = np.float32(0)
        for i in range(tile.shape[1]):
            total += tile[j, i] * tile[j, i]
        squares[j], sizes[j] = squares[j] + total, np.sqrt(total) / np.float32(integers.LENGTH)
    for j in range(len(tile)):
        factor = np.float32(1) / sizes[j] if sizes[j] > 0 else np.float32(0)
        for i in range(tile.shape[1]):
            rounded[j, i] = np.int32(np.rint(tile[j, i] * factor))
    ahead, pairs = coming[0], (subjects + 1) // 2
    pace = -(-coming[1] // (len(vectors) * len(rounded) // COLUMNS * pairs))
    for panel in range(len(vectors)):
        for j in range(0, len(tile), COLUMNS):
            integer_step(rounded, sizes, j, vectors, units, panel, pairs, out, ahead, pace)  # type: ignore[call-arg]
            ahead += pace * pairs


@kernel
def _multiply_in_order(tile: np.ndarray, panels: Panels) -> None:
    """A step may reach beyond `tile`, into the rest of its room."""
    out, subjects = panels.products, panels.vectors.shape[1]
    out.ravel()[:] = 0
    for start in range(0, subjects, _SPAN):
        for panel in range(len(panels.vectors)):
            vectors, stop = panels.vectors[panel], min(start + _SPAN, subjects)
            for j in range(0, len(tile), COLUMNS):
                if panels.used - panel * LANES > LANES // 2:
                    float_step(tile, j, start, stop, vectors, 0, out, panel * LANES)
                else:
                    half_float_step(tile, j, start, stop, vectors, 0, out, panel * LANES)


@kernel
def _measure(
    vectors: Panels,
    start: int,
    weights: Panels,
    lengths: np.ndarray,
    precision: np.ndarray,
    doubt: np.ndarray,
    marked: np.ndarray,
) -> None:
    """A variance is the weighted sum of squares, less the squared products with the basis, which begins at `start`."""
    slots, bits, products, whole = (
        np.uint64(precision.shape[1]),
        precision.view(np.uint32),
        vectors.products,
        weights.products,
    )
    of_whole, of_basis = weights.slack.max(), np.float32(0)
    for offset in range(start, vectors.used, precision.shape[1]):
        of_basis += vectors.slack[offset : offset + precision.shape[1]].max() ** 2
    for j in range(len(precision)):
        for slot in range(slots):
            precision[j, slot] = 0
        for offset in range(start, vectors.used, precision.shape[1]):
            for slot in range(slots):
                along = products[j, np.uint64(offset) + slot]
                precision[j, slot] += along * along
        most = np.uint32(0)
        for slot in range(slots):
            most = max(most, bits[j, slot])  # Numbers that are not negative are ordered as their bits are.
        off, doubtful = np.sqrt(of_basis) * lengths[0, j], False
        doubt[j] = of_whole * lengths[1, j] + off * (2 * np.sqrt(np.uint32(most).view(np.float32)) + off)
        least = doubt[j] / np.float32(_MOST_DOUBT)
        for slot in range(slots):
            variance = whole[j, slot] - precision[j, slot]
            sure = (variance > np.float32(_DOUBTFUL) * whole[j, slot]) & (variance > least)
            precision[j, slot] = np.float32(1) / variance if sure else np.float32(0)
            doubtful |= (not sure) & (whole[j, slot] + least > 0)
        if doubtful:
            marked[j] = True
            for slot in range(slots):
                if precision[j, slot] == 0 and whole[j, slot] + least > 0:
                    bits[j, slot] = 1 << 31


@kernel
def _square(
    products: np.ndarray,
    pairs: int,
    precision: np.ndarray,
    slots: np.ndarray,
    slack: np.ndarray,
    lengths: np.ndarray,
    doubt: np.ndarray,
    least: np.ndarray,
    squares: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Fill in a tile's squares, and flag those whose upper limit may be above `least`."""
    requests, own, widening = np.uint64(len(slots)), np.empty(len(slots), np.float32), slack * slack * np.float32(51)
    for j in range(np.uint64(len(precision))):
        for request in range(requests):
            own[request] = precision[j, slots[request]]
        length, unsure = lengths[j] * lengths[j], doubt[j] / np.float32(1 - _MOST_DOUBT)
        for request in range(np.uint64(pairs)):
            squares[j, request] = products[j, requests + request] * products[j, requests + request]
        for request in range(requests):
            size = products[j, request] * products[j, request] + (
                squares[j, request] if request < np.uint64(pairs) else np.float32(0)
            )
            squares[j, request] = size * own[request]
            upper = np.float32(1.02) * size + widening[request] * length  # (a + b)^2 <= 1.02 a^2 + 51 b^2
            hits[j, request] = upper * own[request] * (np.float32(1) + unsure * own[request]) > least[request]


@kernel
def _keep(
    tile: np.ndarray,
    hits: np.ndarray,
    precision: np.ndarray,
    slack: np.ndarray,
    lengths: np.ndarray,
    doubt: np.ndarray,
    first: int,
    tally: Tally,
) -> None:
    """Add the flagged squares to the tally, each as its two limits. Flags are few, so eight are tested at a time."""
    found, features, squares, lowest, slots = tally.found, tally.features, tally.squares, tally.lowest, tally.slots
    eights = hits.view(np.uint64)
    for j in range(len(precision)):
        for eight in range(eights.shape[1]):
            for request in range(8 * eight, 8 * eight + 8 * (eights[j, eight] != 0)):
                if hits[j, request]:
                    place, own = np.uint64(found[request]), precision[j, slots[request]]
                    root, off, share = (
                        np.sqrt(tile[j, request]),
                        slack[request] * lengths[j] * np.sqrt(own),
                        doubt[j] * own,
                    )
                    features[request, place], found[request] = first + j, found[request] + 1
                    squares[request, place] = (root + off) ** 2 / (1 - share)
                    lowest[request, place] = max(root - off, 0) ** 2 / (1 + share)


@kernel
def _prune(tally: Tally, request: int) -> None:
    """Raise a request's floor, by bisection, to a level that the wanted number of squares surely reach."""
    lowest, squares, features = (
        tally.lowest[request, : tally.found[request]],
        tally.squares[request],
        tally.features[request],
    )
    low, high = np.float32(0), np.float32(0)
    for j in range(len(lowest)):
        high = max(high, lowest[j])
    for _ in range(10):
        middle, reach = np.float32(0.5) * (low + high), 0
        for j in range(len(lowest)):
            reach += lowest[j] >= middle
        low, high = (middle, high) if reach >= tally.wanted[request] else (low, middle)
    tally.floors[request], kept = max(tally.floors[request], low), 0
    for j in range(len(lowest)):
        squares[kept], lowest[kept], features[kept] = squares[j], lowest[j], features[j]
        kept += squares[j] > tally.floors[request] * (1 - ERROR)
    tally.found[request] = kept


@kernel
def _return(products: np.ndarray, precision: np.ndarray, tile: np.ndarray, tally: Tally) -> None:
    count = len(tally.backward)
    scaled = np.zeros((count + -count % COLUMNS, len(tile)), np.float32)
    for k, request in enumerate(tally.backward):
        for j in range(len(tile)):
            scaled[k, j] = products[j, request] * precision[j, tally.slots[request]]
    sums = np.zeros((len(scaled), tile.shape[1]), np.float32)
    for subject in range(0, tile.shape[1], LANES):
        for k in range(0, count, COLUMNS):
            float_step(scaled, k, 0, len(tile), tile, subject, sums, subject)
    for k in range(count):
        for i in range(tally.returned.shape[1]):
            tally.returned[k, i] += sums[k, i]
