"""Explicit 512-bit vectors for Numba: 16 float32 or 8 float64.

They are LLVM's generic vectors, which it maps to one AVX-512 register, two of AVX2 or four of NEON. Wherever a
vector is expected, a number stands for a vector filled with it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from gasvm_gpu.engines.cpu.structs import DOUBLES, FLOATS

BARRED = -1 << 24  # as bits of a float32: the sign, and an exponent that is at least 127
_INT32 = ir.IntType(32)
_BITS = ir.VectorType(_INT32, FLOATS)
Instruction = Callable[..., Any]  # takes LLVM's builder and the operands


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 512 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


def _bits(value: int) -> Any:
    return ir.Constant(_BITS, [value] * FLOATS)


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes)))


def _spread(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    first = builder.insert_element(empty, context.cast(builder, value, source, target.dtype), _INT32(0))
    return _shuffle(builder, first, [0] * target.lanes)


def _lane_by_lane(function: Any, arity: int, instruction: Instruction) -> None:
    """Let compiled code call `function` on vectors."""

    @infer_global(function)
    class _Typing(AbstractTemplate):
        def generic(self, kinds: Any, keywords: Any) -> Any:
            vectors = {kind for kind in kinds if isinstance(kind, Vector)}
            return vectors.pop()(*map(types.unliteral, kinds)) if len(vectors) == 1 else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return instruction(builder, *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    for pattern in range(1, 2**arity):
        lower_builtin(function, *(Vector if pattern >> i & 1 else types.Number for i in range(arity)))(generate)


def _greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return _greater(builder, a, b, a, b)


def _positive_maximum(builder: Any, a: Any, b: Any) -> Any:
    x, y = (builder.bitcast(vector, ir.VectorType(_INT32, a.type.count)) for vector in (a, b))
    return builder.bitcast(builder.select(builder.icmp_signed(">", x, y), x, y), a.type)


def _fusable(name: str) -> Instruction:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=("contract",))


def maximum(a: Any, b: Any) -> Any:
    """The larger in each lane. Compiled code only."""


def positive_maximum(a: Any, b: Any) -> Any:
    """The same for float32 of which one is not negative. It compares them as integers, which is quicker."""


def if_greater(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a > b else otherwise` in each lane. Compiled code only."""


_lane_by_lane(maximum, 2, _maximum)
_lane_by_lane(positive_maximum, 2, _positive_maximum)
_lane_by_lane(if_greater, 4, _greater)
_lane_by_lane(operator.add, 2, _fusable("fadd"))
_lane_by_lane(operator.sub, 2, _fusable("fsub"))
_lane_by_lane(operator.mul, 2, _fusable("fmul"))
_lane_by_lane(operator.truediv, 2, _fusable("fdiv"))
_lane_by_lane(operator.neg, 1, lambda builder, a: builder.fneg(a))


def _address(builder: Any, pointer: Any, index: Any, vector_type: Any) -> Any:
    # These loops are short and vectors already. Unrolled as well, they run slower and take far longer to compile.
    attributes = builder.function.attributes
    attributes.add("optsize")
    if "alwaysinline" not in attributes:  # a loop over vectors dwarfs its call, and is compiled only once this way
        attributes.add("noinline")
    return builder.bitcast(builder.gep(pointer, [index]), vector_type.as_pointer())


@intrinsic
def load(typing: Any, pointer: Any, index: Any) -> Any:
    kind = Vector(pointer.dtype)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(builder, args[0], args[1], context.get_value_type(kind)), align=4)

    return kind(pointer, types.intp), generate


@intrinsic
def load_widened(typing: Any, pointer: Any, index: Any) -> Any:
    """Eight float32 as float64."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        narrow = builder.load(_address(builder, args[0], args[1], ir.VectorType(ir.FloatType(), DOUBLES)), align=4)
        return builder.fpext(narrow, ir.VectorType(ir.DoubleType(), DOUBLES))

    return Vector(types.float64)(pointer, types.intp), generate


@intrinsic
def store(typing: Any, pointer: Any, index: Any, value: Any) -> Any:
    """Eight 64-bit numbers are narrowed if `pointer` holds 32-bit ones."""
    kind = value if isinstance(value, Vector) else Vector(pointer.dtype)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        vector = _spread(context, builder, args[2], value, kind)
        if kind.dtype != pointer.dtype:
            narrow = builder.fptrunc if kind.dtype == types.float64 else builder.trunc
            vector = narrow(vector, ir.VectorType(context.get_value_type(pointer.dtype), DOUBLES))
        builder.store(vector, _address(builder, args[0], args[1], vector.type), align=4)

    return types.void(pointer, types.intp, value), generate


@intrinsic
def copy_chosen(typing: Any, target: Any, source: Any, indices: Any) -> Any:
    """target[k] = source[indices[k]] for a vector's worth of float32, one by one: a gather is often slower."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        for lane in map(_INT32, range(FLOATS)):
            index = builder.load(builder.gep(args[2], [lane]))
            builder.store(builder.load(builder.gep(args[1], [index])), builder.gep(args[0], [lane]))

    return types.void(target, source, indices), generate


@intrinsic
def filled(typing: Any, pointer: Any, value: Any) -> Any:
    """A vector of the kind that `pointer` holds, with `value` in every lane."""
    kind = Vector(pointer.dtype)
    return kind(pointer, value), lambda context, builder, _, args: _spread(context, builder, args[1], value, kind)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0 to 7 in float64."""
    kind = Vector(types.float64)
    return kind(), lambda context, *_: ir.Constant(context.get_value_type(kind), [float(i) for i in range(DOUBLES)])


def _reduction(instruction: Instruction) -> Any:
    def reduce(typing: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            value, lanes = args[0], vector.lanes
            while lanes := lanes // 2:
                halves = range(lanes), range(lanes, 2 * lanes)
                value = instruction(builder, *(_shuffle(builder, value, half) for half in halves))
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), generate

    return intrinsic(reduce)


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(_maximum)
positive_largest = _reduction(_positive_maximum)


@intrinsic
def totals(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The `total` of four vectors of float64, to the bit, with half the shuffles."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def halves_added(first: Any, second: Any, width: int) -> Any:
            low = [lane for lane in range(2 * DOUBLES) if not lane & width]
            lanes = (ir.Constant(ir.VectorType(_INT32, DOUBLES), [lane + up for lane in low]) for up in (0, width))
            return builder.fadd(*(builder.shuffle_vector(first, second, each) for each in lanes))

        pairs = halves_added(halves_added(args[0], args[1], 4), halves_added(args[2], args[3], 4), 2)
        sums = builder.fadd(pairs, _shuffle(builder, pairs, [lane ^ 1 for lane in range(DOUBLES)]))
        parts = [builder.extract_element(sums, _INT32(lane)) for lane in range(0, DOUBLES, 2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.float64, 4)(a, b, c, d), generate


@intrinsic
def differing(typing: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane in which the vectors differ."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("!=", *args), ir.IntType(a.lanes)), ir.IntType(64))

    return types.int64(a, b), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def tagged(typing: Any, vector: Any, start: Any, tag_mask: Any) -> Any:
    """The vector with `start + lane` written over the last bits of each value; `start` is a multiple of the lanes.

    One `maximum` then finds a nearly largest value and its position together. `tag_mask` is 2^bits - 1.
    """

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        integers = Vector(types.int32 if vector.lanes == FLOATS else types.int64)
        bits_type = context.get_value_type(integers)
        first, mask = (_spread(context, builder, number, types.int64, integers) for number in args[1:])
        kept = builder.and_(builder.bitcast(args[0], bits_type), builder.not_(mask))
        tags = builder.add(first, ir.Constant(bits_type, list(range(vector.lanes))))
        return builder.bitcast(builder.or_(kept, tags), args[0].type)

    return vector(vector, types.int64, types.int64), generate


@intrinsic
def tag_of(typing: Any, value: Any, tag_mask: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.and_(builder.zext(builder.bitcast(args[0], ir.IntType(value.bitwidth)), ir.IntType(64)), args[1])

    return types.int64(value, types.int64), generate


@intrinsic
def low_bits_as_exponent(typing: Any, vector: Any) -> Any:
    """The float32 whose exponent field is the last bits of each value."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(args[0], _BITS), _bits(23)), args[0].type)

    return vector(vector), generate


@intrinsic
def rough_inverse_root(typing: Any, vector: Any) -> Any:
    """In proportion to 1 / sqrt(|x|) of float32, within 5%, by halving and negating the exponent. It is finite at 0."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        halved = builder.lshr(builder.bitcast(args[0], _BITS), _bits(1))
        return builder.bitcast(builder.and_(builder.not_(halved), _bits(0x3FFFFFFF)), args[0].type)

    return vector(vector), generate


@intrinsic
def marks(typing: Any, high: Any, low: Any, start: Any) -> Any:
    """For `marked`, from two vectors of float64: `start + lane`, with BARRED added unless `high` is above `low`."""
    kind = Vector(types.int64)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        wide, first = context.get_value_type(kind), _spread(context, builder, args[2], types.int64, kind)
        bars = _greater(builder, args[0], args[1], ir.Constant(wide, None), ir.Constant(wide, [BARRED] * DOUBLES))
        return builder.or_(builder.add(first, ir.Constant(wide, list(range(DOUBLES)))), bars)

    return kind(high, low, types.int64), generate


@intrinsic
def marked(typing: Any, vector: Any, own_marks: Any, tag_mask: Any) -> Any:
    """As `tagged`, and in the same instruction a barred lane becomes a value that never wins a `maximum`."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        mask = _spread(context, builder, args[2], types.int64, own_marks)
        kept = builder.and_(builder.bitcast(args[0], _BITS), builder.not_(mask))
        return builder.bitcast(builder.or_(kept, args[1]), args[0].type)

    return vector(vector, own_marks, types.int64), generate
