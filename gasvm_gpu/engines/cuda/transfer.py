"""Structs for the kernels, and copies to the device and back. One copy moves any number of arrays."""

from collections.abc import Iterable, Iterator, Sequence
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from gasvm_gpu.engines.cuda.device import DeviceArray, cupy

_ALIGNMENT = 128  # a line of the card's cache


class Struct(SimpleNamespace):
    """The twin of a struct in kernels/, which says what it holds. It has the same members, in the same order.

    An array is first a NumPy array or a `Blank`, which `to_device` replaces. `Kernel.launch` has the C types.
    """


class Blank:
    """An array that is yet to be made."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self.dtype, self.shape = np.dtype(dtype), shape
        self.nbytes = self.dtype.itemsize * prod(shape)


def upload(array: np.ndarray) -> DeviceArray:
    return cupy().asarray(np.ascontiguousarray(array))


def to_device(structs: Sequence[Struct], memory: DeviceArray = None) -> None:
    """In place. NumPy arrays become parts of one device array, and each `Blank` a part of `memory` or of new zeros."""
    members = _unplaced(structs)
    for kind in np.ndarray, Blank:
        own = [member for member in members if isinstance(member[2], kind)]
        if not (arrays := [array for _, _, array in own]):
            continue
        if kind is Blank:
            whole = cupy().zeros(_n_bytes(arrays), np.uint8) if memory is None else memory
        else:
            staged = np.empty(_n_bytes(arrays), np.uint8)
            for array, view in zip(arrays, _views(staged, arrays), strict=True):
                view[...] = array
            whole = upload(staged)
        for (struct, name, _), view in zip(own, _views(whole, arrays), strict=True):
            setattr(struct, name, view)


def to_host(arrays: Sequence[DeviceArray]) -> list[Any]:
    """It waits for the device once, if there is anything to copy. None stays None."""
    given = [array for array in arrays if array is not None]
    data = cupy().concatenate([array.reshape(-1).view(np.uint8) for array in given]).get() if given else None
    views = _views(data, given, alignment=1)
    return [None if array is None else np.require(next(views), requirements="A") for array in arrays]


def bytes_of(structs: Sequence[Struct]) -> int:
    """What `to_device` has yet to allocate for them."""
    return _n_bytes([array for _, _, array in _unplaced(structs)])


def _unplaced(structs: Iterable[Struct]) -> list[tuple[Struct, str, Any]]:
    found = []
    for struct in structs:
        for name, value in vars(struct).items():
            if isinstance(value, (np.ndarray, Blank)):
                found.append((struct, name, value))
            elif isinstance(value, Struct):
                found += _unplaced([value])
    return found


def _n_bytes(arrays: Sequence[Any]) -> int:
    return sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)


def _views(memory: Any, arrays: Sequence[Any], alignment: int = _ALIGNMENT) -> Iterator[Any]:
    start = 0
    for array in arrays:
        yield memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        start += array.nbytes + -array.nbytes % alignment
