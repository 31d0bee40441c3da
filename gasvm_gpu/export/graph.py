"""Writing an ONNX graph as arithmetic on its values."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from gasvm_gpu.errors import InputError
from gasvm_gpu.files.columns import spare_name

ML = "ai.onnx.ml"
_OPSETS = {"": 17, ML: 2}  # old ones, which more runtimes know
_IR_VERSION = 8
_MOST_BYTES = 2_000_000_000  # of constants; Protobuf writes 2^31 in all


def check_size(n_bytes: int) -> None:
    if n_bytes > _MOST_BYTES:
        raise InputError(
            f"the model's arrays take at least {n_bytes / 1e9:.1f} GB, and an ONNX file holds 2 GB; fit it on fewer "
            "rows, features or classes, or predict with this package"
        )


class Graph:
    def __init__(self, input_names: Collection[str]) -> None:
        """The inputs have the user's names, so every other name gives way to them."""
        self._input_names, self._n_bytes = set(input_names), 0
        self._proto = helper.make_graph([], "gasvm", [], [])

    def input(self, name: str, dtype: DTypeLike) -> "Value":
        self._proto.input.append(_declared(name, dtype, 1))
        return Value(self, name)

    def output(self, name: str, value: "Value", dtype: DTypeLike, *widths: int) -> None:
        name = spare_name(name, self._input_names)
        self._proto.node.append(helper.make_node("Identity", [value.name], [name]))
        self._proto.output.append(_declared(name, dtype, *widths))

    def apply(self, operator: str, *operands: "Operand", **attributes: Any) -> "Value":
        """Arrays and numbers become constants of their own type."""
        names = [each.name if isinstance(each, Value) else self._constant(each) for each in operands]
        result = spare_name(f"{operator}_{len(self._proto.node)}", self._input_names)
        self._proto.node.append(helper.make_node(operator, names, [result], **attributes))
        return Value(self, result)

    def model(self, **properties: Any) -> onnx.ModelProto:
        opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items()]
        return helper.make_model(self._proto, ir_version=_IR_VERSION, opset_imports=opsets, **properties)

    def _constant(self, values: ArrayLike) -> str:
        name, array = spare_name(f"constant_{len(self._proto.initializer)}", self._input_names), np.asarray(values)
        self._n_bytes += array.nbytes
        check_size(self._n_bytes)
        self._proto.initializer.append(numpy_helper.from_array(array, name))
        return name


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: "Value", other: "Operand") -> "Value":
        other = other if isinstance(other, Value) else np.asarray(other, np.float64)
        return self.graph.apply(name, *((other, self) if reflected else (self, other)))

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor whose first axis is the rows. Arithmetic is in double precision, and broadcasts as NumPy's does."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # an array on the left leaves the operation to this class
    __add__, __sub__, __mul__, __truediv__ = map(_operator, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__ = (_operator(name, reflected=True) for name in ("Add", "Sub", "Mul"))
    __matmul__, __pow__, __lt__, __ge__ = map(_operator, ("MatMul", "Pow", "Less", "GreaterOrEqual"))
    at_least, at_most = map(_operator, ("Max", "Min"))

    def then(self, operator: str, *operands: "Operand", **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *operands, **attributes)

    def cast(self, dtype: DTypeLike) -> "Value":
        return self.then("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def take(self, positions: ArrayLike, axis: int = 1) -> "Value":
        return self.then("Gather", np.asarray(positions, np.int64), axis=axis)

    def sum(self) -> "Value":
        """Along the second axis, which is kept."""
        return self.then("ReduceSum", np.array([1], np.int64))

    def known(self) -> "Value":
        """True where it is not NaN."""
        return self.then("Equal", self)

    def where(self, if_true: "Operand", if_false: "Operand") -> "Value":
        return self.then("Where", if_true, if_false)


Operand = Value | ArrayLike


def beside(values: list[Value]) -> Value:
    return values[0].then("Concat", *values[1:], axis=1)


def _declared(name: str, dtype: DTypeLike, *widths: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *widths])
