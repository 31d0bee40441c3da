"""From the files in kernels/ to a launch."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gasvm_gpu.engines.cuda.device import DeviceArray, cupy
from gasvm_gpu.engines.cuda.transfer import Struct

# Only an explicit `fma` is fused, or two variants of a kernel could round differently.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")
THREADS = 128  # in a block of the kernels whose threads or warps work alone
BLOCK_THREADS = 512  # where a block works as one

_PACKAGE = Path(__file__).parents[2]
# A wheel has the folder inside the package, and a checkout beside it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


@dataclass(frozen=True)
class Program:
    """Files of kernels/, compiled as one. They include nothing, since CuPy's cache misses a change in a header."""

    files: tuple[str, ...]
    defines: tuple[tuple[str, int | str], ...] = ()  # (macro, value)

    def source(self) -> str:
        macros = [f"#define {name} {value}" for name, value in self.defines]
        files = [f'#line 1 "{Path(name).name}"\n{(KERNELS / name).read_text("utf-8")}' for name in self.files]
        return "\n".join(macros + files)

    def kernel(self, name: str) -> "Kernel":
        """One of its `extern "C"` kernels. The program is compiled when first needed."""
        return _kernel(cupy(), cupy().cuda.runtime.getDevice(), self, name)


class Kernel:
    def __init__(self, raw: Any) -> None:
        self.raw = raw  # a cupy.RawKernel
        self._granted_bytes = 0
        self._granting = threading.Lock()  # or one thread could lower the limit that another has just raised

    def launch(self, blocks: int | tuple[int, ...], threads: int, *arguments: object, shared_bytes: int = 0) -> None:
        """Queue the kernel, and return without waiting for it. With no blocks, nothing happens.

        | Python                      | CUDA C++                                       |
        |-----------------------------|------------------------------------------------|
        | contiguous CuPy array, None | pointer, null pointer                          |
        | bool, int, float            | bool, int, double                              |
        | NumPy scalar                | the type of the same kind and size             |
        | `Struct` of any of these    | struct with the same fields in the same order  |
        """
        grid = blocks if isinstance(blocks, tuple) else (blocks,)
        if 0 in grid:
            return
        with self._granting:
            if shared_bytes > self._granted_bytes:  # past 48 KB, static memory included, a kernel must opt in
                self.raw.max_dynamic_shared_size_bytes = self._granted_bytes = shared_bytes
        self.raw(grid, (threads,), tuple(map(_argument, arguments)), shared_mem=shared_bytes)


def table(structs: Sequence[Struct]) -> DeviceArray:
    """An array of structs of one kind. It has only their arrays' addresses: keep those alive."""
    array_type = cupy().ndarray
    records = np.array([_values(struct, array_type) for struct in structs], _record(structs[0]))
    return cupy().asarray(records.view(np.uint8))


def blocks_for(count: int, per_block: int) -> int:
    return -(-count // per_block)


@cache
def _module(cp: Any, program: Program) -> Any:
    return cp.RawModule(code=program.source(), options=NVRTC_OPTIONS)


@cache
def _kernel(cp: Any, device: int, program: Program, name: str) -> Kernel:
    """The opt-in to shared memory holds for one device, so each has its own."""
    return Kernel(_module(cp, program).get_function(name))


def _argument(value: Any) -> Any:
    if isinstance(value, Struct):  # CuPy passes a NumPy array of one element by value
        return np.array(_values(value, cupy().ndarray), _record(value))
    if isinstance(value, cupy().ndarray | np.ndarray):
        return value
    return _record(value).type(value or 0)  # some releases of CuPy turn None into a pointer that is not null


def _record(value: Any) -> np.dtype:
    """The C type that stands for a value. NumPy aligns a record as C does."""
    if isinstance(value, Struct):
        return np.dtype([(name, _record(member)) for name, member in vars(value).items()], align=True)
    if value is None or isinstance(value, cupy().ndarray):
        return np.dtype(np.uint64)
    return np.dtype(np.int32 if isinstance(value, int) and not isinstance(value, bool) else type(value))


def _values(struct: Struct, array_type: Any) -> tuple[Any, ...]:
    """Its members as NumPy takes a record, with an address for each array."""
    values = []
    for value in vars(struct).values():
        if isinstance(value, array_type) and value.flags.c_contiguous:
            values.append(value.data.ptr)
        elif value is None or isinstance(value, (int, float, np.generic)):
            values.append(0 if value is None else value)
        elif isinstance(value, Struct):
            values.append(_values(value, array_type))
        else:
            raise TypeError("a kernel cannot read a host array, and ignores strides")
    return tuple(values)
