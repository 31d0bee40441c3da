"""The structs that Python fills and compiled code shares by one pointer, as C would.

Numba passes a tuple of arrays word by word to every call, which is slow to run and slower to compile.
"""

import struct
from array import array
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, dataclass_transform, get_args, get_type_hints

import numpy as np

FLOATS, DOUBLES = 16, 8  # the lanes of a vector

# A contiguous array in Python, and a pointer to its first element in compiled code. None is a null pointer.
Bytes = Annotated[Any, np.dtype(np.uint8)]
Ints = Annotated[Any, np.dtype(np.int32)]
Longs = Annotated[Any, np.dtype(np.int64)]
Floats = Annotated[Any, np.dtype(np.float32)]
Doubles = Annotated[Any, np.dtype(np.float64)]


@dataclass_transform(eq_default=False)
@dataclass(eq=False)
class Struct:
    """A dataclass whose fields are pointers, structs, `int` or `float`, a word each.

    Compiled code may assign to the numbers. Python's copy of them stays as it was given.
    """

    def __init_subclass__(cls) -> None:
        dataclass(cls, eq=False)

    @classmethod
    @cache
    def field_types(cls) -> dict[str, Any]:
        """A class, or for an array its dtype."""
        hints = get_type_hints(cls, include_extras=True)
        return {field.name: (get_args(hints[field.name]) or [hints[field.name]])[-1] for field in fields(cls)}

    @classmethod
    @cache
    def array_types(cls) -> dict[str, np.dtype[Any]]:
        return {name: kind for name, kind in cls.field_types().items() if isinstance(kind, np.dtype)}

    @classmethod
    @cache
    def layout(cls) -> struct.Struct:
        """With a cache line on either side, between it and another thread's."""
        return struct.Struct(f"64x{''.join('d' if kind is float else 'q' for kind in cls.field_types().values())}64x")

    def __post_init__(self) -> None:
        values, words = vars(self), []
        for name, kind in self.field_types().items():
            if (value := values[name]) is None or kind is int:
                value = int(value or 0)
            elif isinstance(value, np.ndarray):
                assert value.dtype == kind and value.flags.c_contiguous, name
                value = value.ctypes.data
            words.append(value.address if isinstance(value, Struct) else value)
        self._words = array("q", self.layout().pack(*words))
        self.address: int = self._words.buffer_info()[0] + 64
