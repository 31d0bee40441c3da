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
from numba.extending import lower_builtin, models, register_model

from gasvm_gpu.engines.cpu.compiling import Call, primitive
from gasvm_gpu.engines.cpu.state import DOUBLES, FLOATS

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


def _spread(call: Call, argument: int, value: Any, target: Vector) -> Any:
    """The call's argument of this number, as a vector."""
    if isinstance(source := call.signature.args[argument], Vector):
        return value
    empty, number = ir.Constant(_llvm(call, target), None), call.context.cast(call.builder, value, source, target.dtype)
    return _shuffle(call.builder, call.builder.insert_element(empty, number, _INT32(0)), [0] * target.lanes)


def _llvm(call: Call, kind: Any) -> Any:
    return call.context.get_value_type(kind)


def _lane_by_lane(instruction: Instruction, function: Any = None) -> Callable[..., Any]:
    """Let compiled code call the instruction on vectors, without the builder: by its own name, or as `function`."""
    function, arity = function or instruction, instruction.__code__.co_argcount - 1

    class _Typing(AbstractTemplate):
        key = function

        def generic(self, kinds: Any, keywords: Any) -> Any:
            vectors = {kind for kind in kinds if isinstance(kind, Vector)}
            return vectors.pop()(*map(types.unliteral, kinds)) if len(vectors) == 1 else None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        call = Call(context, builder, signature)
        return instruction(builder, *(_spread(call, *each, signature.return_type) for each in enumerate(args)))

    infer_global(function, types.Function(_Typing))
    for pattern in range(1, 2**arity):
        lower_builtin(function, *(Vector if pattern >> i & 1 else types.Number for i in range(arity)))(generate)
    return function


@_lane_by_lane
def if_greater(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


@_lane_by_lane
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return if_greater(builder, a, b, a, b)


@_lane_by_lane
def positive_maximum(builder: Any, a: Any, b: Any) -> Any:
    """For float32 of which one is not negative. It compares them as integers, which is quicker."""
    x, y = (builder.bitcast(vector, ir.VectorType(_INT32, a.type.count)) for vector in (a, b))
    return builder.bitcast(builder.select(builder.icmp_signed(">", x, y), x, y), a.type)


_FUSABLE = ("contract",)
_lane_by_lane(lambda builder, a, b: builder.fadd(a, b, flags=_FUSABLE), operator.add)
_lane_by_lane(lambda builder, a, b: builder.fsub(a, b, flags=_FUSABLE), operator.sub)
_lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=_FUSABLE), operator.mul)
_lane_by_lane(lambda builder, a, b: builder.fdiv(a, b, flags=_FUSABLE), operator.truediv)
_lane_by_lane(lambda builder, a: builder.fneg(a), operator.neg)


def _address(builder: Any, pointer: Any, index: Any, vector_type: Any) -> Any:
    # These loops are short and vectors already. Unrolled as well, they run slower and take far longer to compile.
    attributes = builder.function.attributes
    attributes.add("optsize")
    if "alwaysinline" not in attributes:  # a loop over vectors dwarfs its call, and is compiled only once this way
        attributes.add("noinline")
    return builder.bitcast(builder.gep(pointer, [index]), vector_type.as_pointer())


@primitive(lambda pointer, index: Vector(pointer.dtype))
def load(call: Call, pointer: Any, index: Any) -> Any:
    return call.builder.load(_address(call.builder, pointer, index, _llvm(call, call.signature.return_type)), align=4)


@primitive(lambda pointer, index: Vector(types.float64))
def load_widened(call: Call, pointer: Any, index: Any) -> Any:
    """Eight float32 as float64."""
    narrow = call.builder.load(_address(call.builder, pointer, index, ir.VectorType(ir.FloatType(), DOUBLES)), align=4)
    return call.builder.fpext(narrow, _llvm(call, call.signature.return_type))


@primitive(lambda pointer, index, value: types.void)
def store(call: Call, pointer: Any, index: Any, value: Any) -> None:
    """Eight 64-bit numbers are narrowed if `pointer` holds 32-bit ones."""
    builder, dtype, given = call.builder, call.signature.args[0].dtype, call.signature.args[2]
    vector = _spread(call, 2, value, Vector(dtype))
    if isinstance(given, Vector) and given.dtype != dtype:
        narrow = builder.fptrunc if given.dtype == types.float64 else builder.trunc
        vector = narrow(vector, ir.VectorType(_llvm(call, dtype), DOUBLES))
    builder.store(vector, _address(builder, pointer, index, vector.type), align=4)


@primitive(lambda target, source, indices: types.void)
def copy_chosen(call: Call, target: Any, source: Any, indices: Any) -> None:
    """target[k] = source[indices[k]] for a vector's worth of float32, one by one: a gather is often slower."""
    builder = call.builder
    for lane in map(_INT32, range(FLOATS)):
        index = builder.load(builder.gep(indices, [lane]))
        builder.store(builder.load(builder.gep(source, [index])), builder.gep(target, [lane]))


@primitive(lambda pointer, value: Vector(pointer.dtype))
def filled(call: Call, pointer: Any, value: Any) -> Any:
    """A vector of the kind that `pointer` holds, with `value` in every lane."""
    return _spread(call, 1, value, call.signature.return_type)


@primitive(lambda: Vector(types.float64))
def lane_numbers(call: Call) -> Any:
    return ir.Constant(_llvm(call, call.signature.return_type), [float(lane) for lane in range(DOUBLES)])


def _reduction(instruction: Instruction) -> Any:
    def reduce(call: Call, vector: Any) -> Any:
        while lanes := vector.type.count // 2:
            halves = range(lanes), range(lanes, 2 * lanes)
            vector = instruction(call.builder, *(_shuffle(call.builder, vector, half) for half in halves))
        return call.builder.extract_element(vector, _INT32(0))

    return primitive(lambda vector: vector.dtype)(reduce)


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
largest = _reduction(maximum)
positive_largest = _reduction(positive_maximum)


@primitive(lambda *vectors: types.UniTuple(types.float64, 4))
def totals(call: Call, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The `total` of four vectors of float64, to the bit, with half the shuffles."""
    builder = call.builder

    def halves_added(first: Any, second: Any, width: int) -> Any:
        low = [lane for lane in range(2 * DOUBLES) if not lane & width]
        lanes = (ir.Constant(ir.VectorType(_INT32, DOUBLES), [lane + up for lane in low]) for up in (0, width))
        return builder.fadd(*(builder.shuffle_vector(first, second, each) for each in lanes))

    pairs = halves_added(halves_added(a, b, 4), halves_added(c, d, 4), 2)
    sums = builder.fadd(pairs, _shuffle(builder, pairs, [lane ^ 1 for lane in range(DOUBLES)]))
    parts = [builder.extract_element(sums, _INT32(lane)) for lane in range(0, DOUBLES, 2)]
    return call.context.make_tuple(builder, call.signature.return_type, parts)


@primitive(lambda a, b: types.int64)
def differing(call: Call, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane in which the vectors differ."""
    lanes = call.builder.bitcast(call.builder.fcmp_ordered("!=", a, b), ir.IntType(a.type.count))
    return call.builder.zext(lanes, ir.IntType(64))


@primitive(lambda bits: types.int64)
def lowest_bit(call: Call, bits: Any) -> Any:
    return call.builder.cttz(bits, ir.IntType(1)(1))


def _row_numbers(call: Call, argument: int, start: Any) -> Any:
    """`start + lane`, in eight int64."""
    first = _spread(call, argument, start, Vector(types.int64))
    return call.builder.add(first, ir.Constant(first.type, list(range(DOUBLES))))


def _with_last_bits(call: Call, vector: Any, tags: Any, tag_mask: Any) -> Any:
    builder, mask = call.builder, _spread(call, 2, tag_mask, Vector(types.int32 if tags.type == _BITS else types.int64))
    kept = builder.and_(builder.bitcast(vector, tags.type), builder.not_(mask))
    return builder.bitcast(builder.or_(kept, tags), vector.type)


@primitive(lambda vector, start, tag_mask: vector)
def tagged(call: Call, vector: Any, start: Any, tag_mask: Any) -> Any:
    """The float64 with `start + lane` written over the last bits of each. `tag_mask` is 2^bits - 1.

    One `maximum` then finds a nearly largest value and its position together.
    """
    return _with_last_bits(call, vector, _row_numbers(call, 1, start), tag_mask)


@primitive(lambda high, low, start: Vector(types.int64))
def marks(call: Call, high: Any, low: Any, start: Any) -> Any:
    """For `marked`, from two vectors of float64: `start + lane`, with BARRED added unless `high` is above `low`."""
    rows = _row_numbers(call, 2, start)
    return if_greater(call.builder, high, low, rows, call.builder.or_(rows, ir.Constant(rows.type, [BARRED] * DOUBLES)))


@primitive(lambda vector, marks, tag_mask: vector)
def marked(call: Call, vector: Any, own_marks: Any, tag_mask: Any) -> Any:
    """As `tagged`, for float32. In the same instruction a barred lane becomes a value that never wins a `maximum`."""
    return _with_last_bits(call, vector, own_marks, tag_mask)


@primitive(lambda value, tag_mask: types.int64)
def tag_of(call: Call, value: Any, tag_mask: Any) -> Any:
    bits = call.builder.bitcast(value, ir.IntType(call.signature.args[0].bitwidth))
    return call.builder.and_(call.builder.zext(bits, ir.IntType(64)), tag_mask)


@primitive(lambda vector: vector)
def low_bits_as_exponent(call: Call, vector: Any) -> Any:
    """The float32 whose exponent field is the last bits of each value."""
    return call.builder.bitcast(call.builder.shl(call.builder.bitcast(vector, _BITS), _bits(23)), vector.type)


@primitive(lambda vector: vector)
def rough_inverse_root(call: Call, vector: Any) -> Any:
    """In proportion to 1 / sqrt(|x|) of float32, within 5%, by halving and negating the exponent. It is finite at 0."""
    halved = call.builder.lshr(call.builder.bitcast(vector, _BITS), _bits(1))
    return call.builder.bitcast(call.builder.and_(call.builder.not_(halved), _bits(0x3FFFFFFF)), vector.type)


@primitive(lambda vector: vector)
def square_root(call: Call, vector: Any) -> Any:
    """Of float32."""
    kind = ir.FunctionType(vector.type, [vector.type])
    return call.builder.call(call.builder.module.declare_intrinsic(f"llvm.sqrt.v{FLOATS}f32", fnty=kind), [vector])
