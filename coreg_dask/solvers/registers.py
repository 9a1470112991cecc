"""The innermost steps of the scans' matrix products, spelt out for LLVM, which compiles them for any processor.

A step multiplies `COLUMNS` columns by `LANES` vectors, and holds the sums in twelve registers. Every product is summed
in the same order, so that unlike with BLAS, it does not depend on which other vectors are there.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

_ASKED: str | None = config.CPU_FEATURES  # type: ignore[attr-defined]
_TARGET = binding.get_host_cpu_features().flatten() if _ASKED is None else _ASKED
_WIDTH = 16 if "+avx512bw" in _TARGET else 8  # the 32-bit numbers in a register
LANES = 16
COLUMNS = 12 * _WIDTH // LANES
_REGISTERS = tuple(range(0, LANES, _WIDTH))  # the first lane of each
_WORD = ir.IntType(32)
_WORDS, _SINGLES = ir.VectorType(_WORD, _WIDTH), ir.VectorType(ir.FloatType(), _WIDTH)


class _Operands:
    """The arguments of a step, by name."""

    def __init__(self, names: str, context: Any, code: Any, signature: Any, arguments: Any) -> None:
        self.context, self.code, self.number = context, code, context.get_value_type(types.intp)
        self.given = dict(zip(names.split(), zip(signature.args, arguments, strict=True), strict=True))

    def __getitem__(self, name: str) -> Any:
        return self.given[name][1]

    def plus(self, value: Any, more: int) -> Any:
        return self.code.add(value, self.number(more))

    def place(self, kind: Any, array: str, *index: Any) -> Any:
        (layout, value), context, code = self.given[array], self.context, self.code
        index = tuple(self.number(each) if isinstance(each, int) else each for each in index)
        item = cgutils.get_item_pointer(context, code, layout, context.make_array(layout)(context, code, value), index)
        return code.bitcast(item, kind.as_pointer())

    def load(self, kind: Any, array: str, *index: Any) -> Any:
        return self.code.load(self.place(kind, array, *index), align=2)

    def pick(self, vector: Any, lanes: Any) -> Any:
        return self.code.shuffle_vector(vector, vector, _WORDS(list(lanes)))

    def spread(self, value: Any) -> Any:
        first = self.code.insert_element(ir.VectorType(value.type, _WIDTH)(None), value, _WORD(0))
        return self.pick(first, [0] * _WIDTH)

    def sums(self, kind: Any, lanes: tuple[int, ...] = _REGISTERS) -> tuple[list[Any], dict[tuple[Any, int], Any]]:
        """The rows from the `first`, and a sum of 0 for each register of each."""
        rows = [self.plus(self["first"], j) for j in range(COLUMNS)]
        return rows, {(row, lane): cgutils.alloca_once_value(self.code, kind(None)) for row in rows for lane in lanes}

    def add_to_out(self, values: Any, row: Any, lane: Any) -> None:
        target = self.place(_SINGLES, "out", row, lane)
        self.code.store(self.code.fadd(self.code.load(target, align=4), values), target, align=4)


def _fetch(code: Any, address: Any) -> None:
    pointer = code.inttoptr(address, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[_WORD] * 3])
    to_read, into_second_level, data = _WORD(0), _WORD(2), _WORD(1)
    call = cgutils.get_or_insert_function(code.module, kind, "llvm.prefetch.p0")
    code.call(call, [pointer, to_read, into_second_level, data])


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Begin to bring this address into the cache. It is a hint, and any address is safe."""
    return types.void(types.intp), lambda context, code, signature, arguments: _fetch(code, *arguments)


@intrinsic
def integer_step(
    typing: Any,
    columns: Any,
    sizes: Any,
    first: Any,
    vectors: Any,
    units: Any,
    panel: Any,
    pairs: Any,
    out: Any,
    ahead: Any,
    pace: Any,
) -> Any:
    """Add to `out` the products of the int16 columns from the `first` with one `panel` of vectors.

    They cover so many `pairs` of subjects. `sizes` are the columns' units. numba's own loops do not compile to the
    instruction that multiplies and adds pairs. Meanwhile it prefetches from `ahead`, `pace` bytes for each pair.
    """

    def build(context: Any, code: Any, *call: Any) -> None:
        given = _Operands("columns sizes first vectors units panel pairs out ahead pace", context, code, *call)
        shorts, wide = (ir.VectorType(ir.IntType(bits), 2 * _WIDTH) for bits in (16, 32))
        (rows, sums), panel = given.sums(_WORDS), given["panel"]
        with cgutils.for_range(code, given["pairs"]) as loop:
            _fetch(code, code.add(given["ahead"], code.mul(loop.index, given["pace"])))
            parts = {at: code.sext(given.load(shorts, "vectors", panel, loop.index, at, 0), wide) for at in _REGISTERS}
            for row in rows:
                pair = given.load(_WORD, "columns", row, code.mul(loop.index, given.number(2)))
                column = code.sext(code.bitcast(given.spread(pair), shorts), wide)
                for lane, vector in parts.items():
                    products = code.mul(column, vector)
                    paired = code.add(*(given.pick(products, range(k, 2 * _WIDTH, 2)) for k in range(2)))
                    code.store(code.add(code.load(sums[row, lane]), paired), sums[row, lane])
        for (row, lane), total in sums.items():
            size = given.spread(given.load(_SINGLES.element, "sizes", row))
            scale = code.fmul(size, given.load(_SINGLES, "units", panel, lane))
            place = given.plus(code.mul(panel, given.number(LANES)), lane)
            given.add_to_out(code.fmul(code.sitofp(code.load(total), _SINGLES), scale), row, place)

    return types.void(
        columns, sizes, types.intp, vectors, units, types.intp, types.intp, out, types.intp, types.intp
    ), build


def _float_step(lanes: tuple[int, ...]) -> Any:
    def build(context: Any, code: Any, *call: Any) -> None:
        given = _Operands("left first start stop right lane out place", context, code, *call)
        fuse = cgutils.get_or_insert_function(
            code.module, ir.FunctionType(_SINGLES, [_SINGLES] * 3), f"llvm.fmuladd.v{_WIDTH}f32"
        )
        rows, sums = given.sums(_SINGLES, lanes)
        with cgutils.for_range(code, given["stop"], given["start"]) as loop:
            vectors = {at: given.load(_SINGLES, "right", loop.index, given.plus(given["lane"], at)) for at in lanes}
            for row in rows:
                value = given.spread(given.load(_SINGLES.element, "left", row, loop.index))
                for at, vector in vectors.items():
                    code.store(code.call(fuse, [value, vector, code.load(sums[row, at])]), sums[row, at])
        for (row, at), total in sums.items():
            given.add_to_out(code.load(total), row, given.plus(given["place"], at))

    @intrinsic
    def step(
        typing: Any, left: Any, first: Any, start: Any, stop: Any, right: Any, lane: Any, out: Any, place: Any
    ) -> Any:
        return types.void(left, *[types.intp] * 3, right, types.intp, out, types.intp), build

    return step


float_step = _float_step(_REGISTERS)
"""`out[first:, place:] += left[first:, start:stop] @ right[start:stop, lane:]`, in float32."""
half_float_step = _float_step(_REGISTERS[:1])
"""The same, for the first half of the lanes at least."""
