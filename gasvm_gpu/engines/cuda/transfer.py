"""The kernels' structs, read from their declarations, and copies to the device and back."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import prod
from types import SimpleNamespace
from typing import Any

import numpy as np

from gasvm_gpu.engines.cuda.device import KERNELS, DeviceArray, cupy

_ALIGNMENT = 128  # a line of the card's cache
_NUMBERS = {"bool": "?", "Byte": "u1", "unsigned char": "u1", "int": "i4", "unsigned": "u4", "long long": "i8"}
_NUMBERS |= {"unsigned long long": "u8", "float": "f4", "double": "f8"}


class Struct(SimpleNamespace):
    """A value of the struct `kind` in kernels/. A member that is not given is the attribute of `source`, or zero.

    A pointer takes a device array, None, a NumPy array, or the shape of an array of zeros. `to_device` replaces the
    last two. An inner struct takes a `Struct`, or a source for one. Numbers and NumPy arrays get the declared type.
    """

    def __init__(self, kind: str, source: object = None, /, **members: Any) -> None:
        self._kind = kind
        for name, (c_type, is_pointer) in _members(kind).items():
            value = members.pop(name) if name in members else None if source is None else getattr(source, name)
            if is_pointer and isinstance(value, tuple):
                value = _Blank(np.dtype(_NUMBERS[c_type]), value)
            elif is_pointer and isinstance(value, np.ndarray):
                value = value.astype(_NUMBERS[c_type], copy=False)
            elif c_type not in _NUMBERS and not isinstance(value, Struct):
                value = Struct(c_type, value)
            setattr(self, name, value)
        assert not members, f"{kind} has no {', '.join(members)}"


class _Blank:
    def __init__(self, dtype: np.dtype, shape: tuple[int, ...]) -> None:
        self.dtype, self.shape, self.nbytes = dtype, shape, dtype.itemsize * prod(map(int, shape))


@cache
def _members(kind: str) -> dict[str, tuple[str, bool]]:
    """Each one's C type, and whether it is a pointer to that. They come before the struct's functions."""
    files = (path.read_text("utf-8") for path in KERNELS.iterdir() if path.suffix in (".cu", ".cuh"))
    source = re.sub("//.*|const ", "", "".join(files))
    (body,) = re.findall(rf"^struct {kind} {{(.*?)(?:__device__|}})", source, re.MULTILINE | re.DOTALL)
    declarations = re.findall(r"(\w[\w ]*?)([ *]+\w+(?:, \*?\w+)*);", body)
    return {name.strip(" *"): (c_type, "*" in name) for c_type, names in declarations for name in names.split(",")}


@cache
def record(kind: str) -> np.dtype:
    """A struct's layout. NumPy aligns a record as C does."""
    types = {name: "unsigned long long" if pointer else c_type for name, (c_type, pointer) in _members(kind).items()}
    return np.dtype([(name, _NUMBERS.get(c_type) or record(c_type)) for name, c_type in types.items()], align=True)


def records(structs: Sequence[Struct]) -> np.ndarray:
    """Structs of one kind, as a kernel reads them. They have only their arrays' addresses: keep those alive."""
    array_type = cupy().ndarray

    def packed(value: Any) -> Any:
        if isinstance(value, Struct):
            return tuple(packed(getattr(value, name)) for name in _members(value._kind))
        if isinstance(value, array_type) and value.flags.c_contiguous:
            return value.data.ptr
        if hasattr(value, "nbytes") and not isinstance(value, np.generic):
            raise TypeError("a kernel cannot read a host array, and ignores strides")
        return 0 if value is None else value

    return np.array(list(map(packed, structs)), record(structs[0]._kind))


def table(structs: Sequence[Struct]) -> DeviceArray:
    return cupy().asarray(records(structs).view(np.uint8))


def to_device(structs: Sequence[Struct], memory: DeviceArray = None) -> None:
    """In place. NumPy arrays become parts of one upload, and shapes become parts of `memory` or of new zeros."""
    members = list(_unplaced(structs))
    for kind in np.ndarray, _Blank:
        own = [member for member in members if isinstance(member[2], kind)]
        if not (arrays := [array for _, _, array in own]):
            continue
        if kind is _Blank:
            whole = cupy().zeros(_n_bytes(arrays), np.uint8) if memory is None else memory
        else:
            staged = np.empty(_n_bytes(arrays), np.uint8)
            for array, view in zip(arrays, _views(staged, arrays), strict=True):
                view[...] = array
            whole = cupy().asarray(staged)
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


def _unplaced(structs: Iterable[Struct]) -> Iterator[tuple[Struct, str, Any]]:
    for struct in structs:
        for name, value in vars(struct).items():
            if isinstance(value, (np.ndarray, _Blank)):
                yield struct, name, value
            elif isinstance(value, Struct):
                yield from _unplaced([value])


def _n_bytes(arrays: Sequence[Any]) -> int:
    return sum(array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays)


def _views(memory: Any, arrays: Sequence[Any], alignment: int = _ALIGNMENT) -> Iterator[Any]:
    start = 0
    for array in arrays:
        yield memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
        start += array.nbytes + -array.nbytes % alignment
