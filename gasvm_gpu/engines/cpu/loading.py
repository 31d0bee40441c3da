"""The compiled solver: from Numba's cache, or compiled now."""

import hashlib
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from llvmlite import binding

from gasvm_gpu.engines import fast_solver
from gasvm_gpu.engines.cpu.compiling import pointer_to
from gasvm_gpu.engines.cpu.state import Work, Workspace
from gasvm_gpu.engines.cpu.work import solve_queue
from gasvm_gpu.errors import EngineUnavailableError
from gasvm_gpu.svm import kernels

_SOURCES = (*sorted(Path(__file__).parent.glob("*.py")), Path(fast_solver.__file__), Path(kernels.__file__))
_LOADING, _LOG = threading.Lock(), logging.getLogger("gasvm_gpu")


def load_solver() -> Callable[[Work, Workspace, bool], None]:
    """`solve_queue`, which releases the GIL."""
    if vars(numba.config)["DISABLE_JIT"]:
        raise EngineUnavailableError(
            'the cpu engine needs Numba\'s compiler; unset NUMBA_DISABLE_JIT, or use "sklearn"'
        )
    with _LOADING:
        return _solver()


@cache
def _solver() -> Any:
    return cached_or_compiled(solve_queue, (pointer_to(Work), pointer_to(Workspace), numba.boolean), _SOURCES)


def cached_or_compiled(function: Callable[..., Any], signature: Any, sources: tuple[Path, ...]) -> Any:
    # Numba watches only the entry's own file, and names a cache file after the function. With all that the code depends
    # on in that name, no index can point to other code, even after a full disk or a race between two machines.
    tools = numba.__version__, binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + repr(tools).encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    options = {"nogil": True, "error_model": "numpy"}
    with suppress(RuntimeError, OSError):  # no folder for the cache, or no room in it
        entry = numba.njit(cache=True, **options)(function)
        if not any(Path(entry.stats.cache_path).glob(f"*{function.__qualname__}*")):
            _LOG.warning("Compiling the solver for this processor, which is done only once")
        try:
            entry.compile(signature)
        except (EOFError, UnpicklingError):  # a file was cut short
            entry.recompile()  # which empties the cache
            entry.compile(signature)
        return entry
    _LOG.warning("Compiling the solver, which cannot be stored; set NUMBA_CACHE_DIR to a folder with room")
    return numba.njit(signature, **options)(function)
