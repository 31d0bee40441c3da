"""From the files in kernels/ to a launch."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gasvm_gpu.engines.cuda.device import KERNELS, attributes, cupy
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

    def kernel(self, name: str) -> Any:
        """One of its `extern "C"` kernels, as a `cupy.RawKernel`. The program is compiled when first needed."""
        return _kernel(cupy(), cupy().cuda.runtime.getDevice(), self, name)

    def launch(self, name: str, blocks: int, threads: int, *arguments: object, shared_bytes: int = 0) -> None:
        """Queue a kernel, and return without waiting for it. With no blocks, nothing happens.

        An argument is a contiguous CuPy array, a `Struct`, a NumPy scalar, or Python's bool, int or float (a double).
        """
        if blocks:
            self.kernel(name)((blocks,), (threads,), tuple(map(_argument, arguments)), shared_mem=shared_bytes)


def blocks_for(count: int, per_block: int) -> int:
    return -(-count // per_block)


@cache
def _kernel(cp: Any, device: int, program: Program, name: str) -> Any:
    """Past 48 KB of shared memory a kernel must opt in, on each device. A launch takes only what it asks for."""
    kernel = cp.RawModule(code=program.source(), options=NVRTC_OPTIONS).get_function(name)
    kernel.max_dynamic_shared_size_bytes = attributes()["MaxSharedMemoryPerBlockOptin"] - kernel.shared_size_bytes
    return kernel


def _argument(value: Any) -> Any:
    """CuPy passes a NumPy array of one element by value, and a Python int as 64 bits."""
    return records([value]) if isinstance(value, Struct) else np.int32(value) if type(value) is int else value
