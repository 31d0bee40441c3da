"""Copies to the device and back. Each moves all the arrays in a list of dataclasses at once, however many they are."""

from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from math import prod
from typing import Any, TypeVar

import numpy as np

from gasvm_gpu.engines.cuda.device import DeviceArray, cupy

Tree = TypeVar("Tree")  # lists, tuples and dataclasses, one inside another

_ALIGNMENT = 128  # a line of the card's cache


class Blank:
    """An array that is yet to be made."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self.dtype, self.shape = np.dtype(dtype), shape
        self.nbytes = self.dtype.itemsize * prod(shape)


def upload(array: np.ndarray) -> DeviceArray:
    return cupy().asarray(np.ascontiguousarray(array))


def to_device(tree: Tree) -> Tree:
    """NumPy arrays become parts of one device array, and each `Blank` a part of another, which is all zeros."""
    if arrays := _found(tree, np.ndarray):
        staged = np.empty(bytes_of(arrays), np.uint8)
        for view, array in zip(_views(staged, arrays), arrays, strict=True):
            view[...] = array
        tree = _replaced(tree, np.ndarray, _views(upload(staged), arrays))
    return carved(tree, cupy().zeros(n_bytes, np.uint8)) if (n_bytes := bytes_of(tree, Blank)) else tree


def carved(tree: Tree, memory: DeviceArray) -> Tree:
    """Each `Blank` becomes a part of `memory`, with whatever is there."""
    return _replaced(tree, Blank, _views(memory, _found(tree, Blank)))


def to_host(tree: Tree) -> Tree:
    """It waits for the device once, if there is anything to copy."""
    cp = cupy()
    if not (arrays := _found(tree, cp.ndarray)):
        return tree
    data = cp.concatenate([array.reshape(-1).view(np.uint8) for array in arrays]).get()
    return _replaced(tree, cp.ndarray, map(np.copy, _views(data, arrays, alignment=1)))


def bytes_of(tree: Any, kind: Any = np.ndarray | Blank) -> int:
    """What `to_device` allocates."""
    return sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in _found(tree, kind))


def _views(memory: Any, arrays: Sequence[Any], alignment: int = _ALIGNMENT) -> Iterator[Any]:
    start = 0
    for array in arrays:
        yield memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        start += array.nbytes + -array.nbytes % alignment


def _found(tree: Any, kind: Any) -> list[Any]:
    if isinstance(tree, kind):
        return [tree]
    return [leaf for branch in _branches(tree) for leaf in _found(branch, kind)]


def _replaced(tree: Any, kind: Any, new: Iterator[Any]) -> Any:
    if isinstance(tree, kind):
        return next(new)
    if not (branches := [_replaced(branch, kind, new) for branch in _branches(tree)]):
        return tree
    return type(tree)(branches) if isinstance(tree, list | tuple) else type(tree)(*branches)


def _branches(tree: Any) -> Any:
    return tree if isinstance(tree, list | tuple) else vars(tree).values() if is_dataclass(tree) else ()
