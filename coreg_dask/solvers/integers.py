"""Matrix products in 16-bit integers, which take half the time of float32 ones, with a proven bound on their error.

Subjects are taken in spans. Within a span, each column and each vector is scaled to the length `LENGTH` and rounded.
By Cauchy and Schwarz, no entry then exceeds 16 bits and no product 32, so the sums are exact. Rounding moves each entry
by at most a half, and the same inequality bounds what that does to a product.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

COLUMNS, LANES = 6, 16  # One step multiplies so many columns by so many vectors, which fills the 16 registers of AVX2.
LENGTH = 32_000.0
FASTER = bool(binding.get_host_cpu_features().get("avx2"))
_LONGEST_SPAN, _GRAIN = 384, 32  # Spans are whole grains, so that the loops over them have no scalar tail.


def pack(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Round (vectors, subjects) values, and return them as `step` takes them, with their units and their slack.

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


@intrinsic
def step(
    typing: Any, columns: Any, sizes: Any, first: Any, vectors: Any, units: Any, panel: Any, pairs: Any, out: Any
) -> Any:
    """Add to `out` the products of `COLUMNS` columns, from the `first`, with one `panel` of vectors.

    They cover so many `pairs` of subjects. `sizes` are the columns' units. numba's loops do not compile to the
    instruction that multiplies and adds pairs, so this spells the arithmetic out for LLVM, on any processor.
    """

    def build(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        names = "columns", "sizes", "first", "vectors", "units", "panel", "pairs", "out"
        given = dict(zip(names, zip(signature.args, arguments, strict=True), strict=True))
        (first, panel, pairs), word = (given[name][1] for name in ("first", "panel", "pairs")), ir.IntType(32)
        shorts, wide = ir.VectorType(ir.IntType(16), 16), ir.VectorType(word, 16)
        words, singles, number = ir.VectorType(word, 8), ir.VectorType(ir.FloatType(), 8), first.type

        def place(kind: Any, array: str, *index: Any) -> Any:
            layout, value = given[array]
            index = tuple(number(each) if isinstance(each, int) else each for each in index)
            item = cgutils.get_item_pointer(
                context, code, layout, context.make_array(layout)(context, code, value), index
            )
            return code.bitcast(item, kind.as_pointer())

        def load(kind: Any, array: str, *index: Any) -> Any:
            return code.load(place(kind, array, *index), align=2)

        def pick(vector: Any, lanes: Any) -> Any:
            return code.shuffle_vector(vector, vector, words(list(lanes)))

        def spread(value: Any) -> Any:
            return pick(code.insert_element(ir.VectorType(value.type, 8)(None), value, word(0)), [0] * 8)

        rows = [code.add(first, number(j)) for j in range(COLUMNS)]
        sums = {(row, lane): cgutils.alloca_once_value(code, words(None)) for row in rows for lane in (0, 8)}
        with cgutils.for_range(code, pairs) as loop:
            halves = {lane: code.sext(load(shorts, "vectors", panel, loop.index, lane, 0), wide) for lane in (0, 8)}
            for row in rows:
                pair = load(word, "columns", row, code.mul(loop.index, number(2)))
                column = code.sext(code.bitcast(spread(pair), shorts), wide)
                for lane, vector in halves.items():
                    products = code.mul(column, vector)
                    paired = code.add(pick(products, range(0, 16, 2)), pick(products, range(1, 16, 2)))
                    code.store(code.add(code.load(sums[row, lane]), paired), sums[row, lane])
        for (row, lane), total in sums.items():
            scale = code.fmul(spread(load(singles.element, "sizes", row)), load(singles, "units", panel, lane))
            target = place(singles, "out", row, code.add(code.mul(panel, number(LANES)), number(lane)))
            scaled = code.fmul(code.sitofp(code.load(total), singles), scale)
            code.store(code.fadd(code.load(target, align=4), scaled), target, align=4)

    return types.void(columns, sizes, types.intp, vectors, units, types.intp, types.intp, out), build
