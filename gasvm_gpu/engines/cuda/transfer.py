"""Copies to the device and back. Each moves all the arrays in a list of dataclasses at once, however many they are."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, TypeVar

import numpy as np

from gasvm_gpu.engines.cuda.device import DeviceArray, cupy

Tree = TypeVar("Tree")  # lists, tuples and dataclasses, one inside another

_ALIGNMENT = 128  # a line of the card's cache
_NUMBERS = frozenset({bool, int, float, np.int64, np.uint64, type(None)})  # most members, and so passed over first


class Blank:
    """An array that is yet to be made."""

    def __init__(self, dtype: type, *shape: int) -> None:
        self.dtype, self.shape = np.dtype(dtype), shape
        self.nbytes = self.dtype.itemsize * prod(shape)


def upload(array: np.ndarray) -> DeviceArray:
    return cupy().asarray(np.ascontiguousarray(array))


def to_device(tree: Tree) -> Tree:
    """NumPy arrays become parts of one device array, and each `Blank` a part of another, which is all zeros."""
    leaves, placed = _leaves(tree, []), dict[int, DeviceArray]()
    if arrays := [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]:
        staged = np.empty(_n_bytes(arrays), np.uint8)
        for array, view in zip(arrays, _views(staged, arrays), strict=True):
            view[...] = array
        placed.update(zip(map(id, arrays), _views(upload(staged), arrays), strict=True))
    if blanks := [leaf for leaf in leaves if isinstance(leaf, Blank)]:
        placed.update(zip(map(id, blanks), _views(cupy().zeros(_n_bytes(blanks), np.uint8), blanks), strict=True))
    return _replaced(tree, placed)


def carved(tree: Tree, memory: DeviceArray) -> Tree:
    """Each array, which must be a `Blank`, becomes a part of `memory`, with whatever is there."""
    blanks = _leaves(tree, [])
    return _replaced(tree, dict(zip(map(id, blanks), _views(memory, blanks), strict=True)))


def to_host(tree: Tree) -> Tree:
    """It waits for the device once, if there is anything to copy."""
    if not (arrays := _leaves(tree, [])):
        return tree
    data = cupy().concatenate([array.reshape(-1).view(np.uint8) for array in arrays]).get()
    views = (np.require(view, requirements="A") for view in _views(data, arrays, alignment=1))
    return _replaced(tree, dict(zip(map(id, arrays), views, strict=True)))


def bytes_of(tree: Any) -> int:
    """What its arrays take on the device."""
    return _n_bytes(_leaves(tree, []))


def _n_bytes(arrays: Sequence[Any]) -> int:
    return sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)


def _views(memory: Any, arrays: Sequence[Any], alignment: int = _ALIGNMENT) -> Iterator[Any]:
    start = 0
    for array in arrays:
        yield memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        start += array.nbytes + -array.nbytes % alignment


def _leaves(tree: Any, found: list[Any]) -> list[Any]:
    """Adds its arrays to `found`."""
    if hasattr(tree, "shape"):
        found.append(tree)
    else:
        for branch in tree if isinstance(tree, (list, tuple)) else vars(tree).values():
            if type(branch) not in _NUMBERS:
                _leaves(branch, found)
    return found


def _replaced(tree: Any, by_id: dict[int, Any]) -> Any:
    if hasattr(tree, "shape"):
        return by_id.get(id(tree), tree)
    is_sequence = isinstance(tree, (list, tuple))
    branches = tree if is_sequence else vars(tree).values()
    new = [branch if type(branch) in _NUMBERS else _replaced(branch, by_id) for branch in branches]
    return type(tree)(new) if is_sequence else type(tree)(*new)
