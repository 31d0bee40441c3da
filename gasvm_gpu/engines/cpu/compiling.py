"""How the solver's functions are declared to Numba, and how it sees a `Struct`."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import extending, from_dtype, njit, types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global

from gasvm_gpu.engines.cpu.state import Struct

Function = TypeVar("Function", bound=Callable[..., Any])

ZERO: Any = np.int64(0)  # a plain 0 has a type of its own, for which a callee would be compiled a second time

# Called from compiled code alone, and on no array: wrappers and rewrites would only lengthen the compilation.
_INNER: dict[str, Any] = dict.fromkeys(("no_cpython_wrapper", "no_cfunc_wrapper", "no_rewrites"), True)
_INNER["error_model"] = "numpy"


def compiled(function: Function) -> Function:
    """Left unsaid, `forceinline` would be inherited from the caller."""
    return cast(Function, njit(forceinline=False, **_INNER)(function))


def inlined(function: Function) -> Function:
    return cast(Function, njit(forceinline=True, **_INNER)(function))


def pasted(function: Function) -> Function:
    """Copied into its caller before typing. Numba optimises all callees anew at each level, and this saves one."""
    return cast(Function, njit(inline="always", **_INNER)(function))


_WORD = ir.IntType(64)


class StructPointer(types.Type):
    def __init__(self, cls: type[Struct]) -> None:
        self.fields = {name: _numba_type(kind) for name, kind in cls.field_types().items()}
        super().__init__(cls.__name__)


@cache
def pointer_to(cls: Any) -> StructPointer:
    return StructPointer(cls)


def _numba_type(kind: Any) -> Any:
    if isinstance(kind, np.dtype):
        return types.CPointer(from_dtype(kind))
    return {int: types.int64, float: types.float64}.get(kind) or StructPointer(kind)


@extending.register_model(StructPointer)
class _StructModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructPointer) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@extending.typeof_impl.register(Struct)
def _type_of(value: Struct, context: Any) -> StructPointer:
    return pointer_to(cast(Any, type(value)))


@extending.unbox(StructPointer)
def _unbox(kind: StructPointer, value: Any, context: Any) -> Any:
    address = context.pyapi.object_getattr_string(value, "address")
    pointer = context.builder.inttoptr(context.pyapi.long_as_longlong(address), _WORD.as_pointer())
    context.pyapi.decref(address)
    return extending.NativeValue(pointer, is_error=context.pyapi.c_api_error())


@extending.infer_getattr
class _FieldTyping(AttributeTemplate):
    key = StructPointer

    def generic_resolve(self, struct: StructPointer, name: str) -> Any:
        return struct.fields.get(name)


def _field(context: Any, builder: Any, struct: StructPointer, value: Any, name: str) -> Any:
    word = builder.gep(value, [_WORD(list(struct.fields).index(name))])
    return builder.bitcast(word, context.get_value_type(struct.fields[name]).as_pointer())


@extending.lower_getattr_generic(StructPointer)
def _get_field(context: Any, builder: Any, struct: StructPointer, value: Any, name: str) -> Any:
    loaded = builder.load(_field(context, builder, struct, value, name))
    if not isinstance(struct.fields[name], types.Number):  # pointers never change, so loops need not load them again
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
    return loaded


@extending.lower_setattr_generic(StructPointer)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    assert isinstance(struct.fields[name], types.Number), name
    value = context.cast(builder, args[1], given, struct.fields[name])
    builder.store(value, _field(context, builder, struct, args[0], name))


class Call(NamedTuple):
    """One use of a `primitive`."""

    context: Any
    builder: Any  # LLVM's
    signature: Any


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare a function that emits LLVM instructions, from a `Call` and the arguments that compiled code gives it.

    `result` gives its type from theirs.
    """

    def declare(emit: Callable[..., Any]) -> Callable[..., Any]:
        class _Typing(AbstractTemplate):
            key = emit

            def generic(self, given: Any, keywords: Any) -> Any:
                kinds = list(map(types.unliteral, given))
                return result(*kinds)(*kinds)

        infer_global(emit, types.Function(_Typing))
        extending.lower_builtin(emit, types.VarArg(types.Any))(lambda *call: emit(Call(*call[:3]), *call[3]))
        return emit

    return declare


@primitive(lambda pointer, index: pointer)
def offset(call: Call, pointer: Any, index: Any) -> Any:
    return call.builder.gep(pointer, [index])


@primitive(lambda counter, count: types.int64)
def fetch_and_add(call: Call, counter: Any, count: Any) -> Any:
    """Add to a counter that threads share, and return what it held."""
    return call.builder.atomic_rmw("add", counter, count, "seq_cst")


@primitive(lambda counter, count: types.int64)
def exchange(call: Call, counter: Any, count: Any) -> Any:
    """Set such a counter. A thread that reads the new count also sees all that was written before."""
    return call.builder.atomic_rmw("xchg", counter, count, "seq_cst")


@primitive(lambda flag: types.boolean)
def is_set(call: Call, flag: Any) -> Any:
    """Whether a word is above zero that another thread may change at any time."""
    return call.builder.icmp_signed(">", call.builder.load_atomic(flag, "monotonic", 8), _WORD(0))
