"""From the files in kernels/ to a launch."""

import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gasvm_gpu.engines.cuda.device import KERNELS, cupy
from gasvm_gpu.engines.cuda.transfer import Struct, records

# Only an explicit `fma` is fused, or two variants of a kernel could round differently.
NVRTC_OPTIONS = ("--std=c++17", "--fmad=false")
THREADS = 128  # in a block of the kernels whose threads or warps work alone
BLOCK_THREADS = 512  # where a block works as one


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

    def launch(self, blocks: int, threads: int, *arguments: object, shared_bytes: int = 0) -> None:
        """Queue the kernel, and return without waiting for it. With no blocks, nothing happens.

        An argument is a contiguous CuPy array, a `Struct`, a NumPy scalar, or Python's bool, int or float (a double).
        """
        if not blocks:
            return
        with self._granting:
            if shared_bytes > self._granted_bytes:  # past 48 KB, static memory included, a kernel must opt in
                self.raw.max_dynamic_shared_size_bytes = self._granted_bytes = shared_bytes
        self.raw((blocks,), (threads,), tuple(map(_argument, arguments)), shared_mem=shared_bytes)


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
    """CuPy passes a NumPy array of one element by value, and a Python int as 64 bits."""
    return records([value]) if isinstance(value, Struct) else np.int32(value) if type(value) is int else value
