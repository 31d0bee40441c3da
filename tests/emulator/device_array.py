"""The stand-in for cupy.ndarray. It never mixes with a NumPy array, and counts what crosses to the host."""

import math
import operator
from types import SimpleNamespace

import numpy as np

from tests.emulator.card import Allocation


class DeviceArray:
    __array_ufunc__ = None  # NumPy refuses it as an operand

    def __init__(self, allocation, values):
        self.allocation, self.values = allocation, values  # `values` is for the emulator's eyes only

    @classmethod
    def empty(cls, card, shape, dtype=float, order="C"):
        shape = tuple(map(operator.index, shape)) if isinstance(shape, tuple | list) else (operator.index(shape),)
        allocation = Allocation(card, math.prod(shape) * np.dtype(dtype).itemsize)
        return cls(allocation, allocation.bytes.view(dtype).reshape(shape, order=order))

    @classmethod
    def holding(cls, card, values):
        values = np.asarray(values)
        array = cls.empty(card, values.shape, values.dtype, "F" if np.isfortran(values) else "C")
        array.values[...] = values
        return array

    @property
    def card(self):
        return self.allocation.card

    @property
    def data(self):
        address = self.values.ctypes.data if self.size else 0
        self.card.pointers[address] = self.allocation
        extents = self.allocation.extents.setdefault(address, {})
        extents[self.dtype] = max(extents.get(self.dtype, 0), self.nbytes)
        return SimpleNamespace(ptr=address)

    def get(self):
        self.card.counters.downloaded_bytes += self.nbytes
        self.card.counters.synchronisations += 1
        return self.values.copy()

    def set(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError(f"set() takes a NumPy array of {self.dtype}")
        if host.shape != self.shape or not self.flags.forc:
            raise ValueError("set() takes an array of the same shape, and fills a contiguous one")
        self.card.counters.uploaded_bytes += self.nbytes
        self.values[...] = host

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __len__(self):
        return len(self.values)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("a device array is used as a host one; call .get()")

    def __iter__(self):
        return (self[position] for position in range(len(self)))

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        # With an ellipsis, one element comes as a view, as in CuPy.
        return on_device(self.card, operator.getitem, self, index if any(i is ... for i in index) else (*index, ...))

    def __setitem__(self, index, value):
        on_device(self.card, operator.setitem, self, index, value)

    @property
    def T(self):
        return self.transpose()

    def __repr__(self):
        return f"DeviceArray({self.values!r})"


def on_device(card, function, *arguments, **keywords):
    """Call NumPy's `function` on device arrays. The result is a view of one of them, or new device memory."""
    given = []
    arguments, keywords = _unwrap(arguments, given), {name: _unwrap(value, given) for name, value in keywords.items()}
    with np.errstate(all="ignore"):
        return _wrap(function(*arguments, **keywords), card, given)


def _unwrap(value, given):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array is used as a device one; call cupy.asarray()")
    if isinstance(value, tuple | list):
        return type(value)(_unwrap(item, given) for item in value)
    if isinstance(value, DeviceArray):
        given.append(value)
        return value.values
    return value


def _wrap(result, card, given):
    if isinstance(result, tuple):
        return tuple(_wrap(item, card, given) for item in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    for array in given:
        if result is array.values:
            return array
        if result.base is not None and result.base is array.values.base:
            return DeviceArray(array.allocation, result)
    return DeviceArray.holding(card, result)


def _method(name):
    function = getattr(np.ndarray, name)
    return lambda self, *arguments, **keywords: on_device(self.card, function, self, *arguments, **keywords)


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift")
_OPERATORS = (
    *(prefix + name for name in _ARITHMETIC for prefix in ("", "r", "i")),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "invert", "abs", "matmul", "pow"),
)
_METHODS = (
    *("all", "any", "argmax", "astype", "clip", "copy", "fill", "max", "mean", "min"),
    *("ravel", "repeat", "reshape", "sort", "std", "sum", "take", "transpose", "view"),
)

for _name in ("shape", "dtype", "size", "ndim", "nbytes", "itemsize", "strides", "flags"):
    setattr(DeviceArray, _name, property(operator.attrgetter(f"values.{_name}")))
for _name in (*_METHODS, *(f"__{name}__" for name in _OPERATORS)):
    setattr(DeviceArray, _name, _method(_name))
