"""Finding the GPU, and what it can hold."""

import importlib.util
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from gasvm_gpu.errors import EngineUnavailableError, InputError

DeviceArray: TypeAlias = Any  # a cupy.ndarray

_PACKAGE = Path(__file__).parents[2]
# A wheel has the folder inside the package, and a checkout beside it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

OLDEST_CAPABILITY = 75
_INSTALL = 'run `pip install ".[cuda13]"` in the checkout (".[cuda12]" if `nvidia-smi` shows CUDA 12)'
# What NVIDIA's driver leaves on Linux, in WSL2 and on Windows.
DRIVER_FILES = (
    Path("/dev/nvidiactl"),
    Path("/usr/lib/wsl/lib/libcuda.so.1"),
    Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "nvcuda.dll"),
)


class OutOfDeviceMemory(InputError, MemoryError):
    """The fault of one request, whose table or population is too large for the card."""


def cupy() -> Any:
    """CuPy, looked up at each use: it is optional and slow to import, and the tests put a stand-in in its place."""
    if "cupy" not in sys.modules and importlib.util.find_spec("cupy"):
        _avoid_unwritable_cache()
    return importlib.import_module("cupy")


def _avoid_unwritable_cache() -> None:
    """CuPy makes its cache folder at import, and fails if it cannot store a kernel there."""
    folder = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")  # noqa: PTH111
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"a full disk refuses this")
    except OSError:
        # The folder must exist all the same, and is then neither read nor written.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=str(Path(__file__).parent))


def require_gpu() -> str:
    """The name of the card that CuPy works on."""
    try:
        runtime = cupy().cuda.runtime
    except ImportError as error:
        cause = "is not installed" if error.name == "cupy" else f"does not load ({str(error).strip()})"
        raise EngineUnavailableError(f"the GPU engines need CuPy, which {cause}; {_INSTALL}") from error
    try:
        name = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        capability = int(cupy().cuda.Device().compute_capability)  # 90 for 9.0
    except RuntimeError as error:
        raise EngineUnavailableError(
            f"CuPy finds no usable NVIDIA GPU ({error}); check that `nvidia-smi` lists one, then {_INSTALL}"
        ) from error
    if capability < OLDEST_CAPABILITY:
        raise EngineUnavailableError(
            f"{name} has compute capability {capability / 10}, and the GPU engines need {OLDEST_CAPABILITY / 10} "
            'or later; use the engine "cpu"'
        )
    try:
        cupy().RawModule(code='extern "C" __global__ void probe() {}').get_function("probe")
    except Exception as error:  # NVRTC or its headers may be missing, or too old for the card; each raises its own
        raise EngineUnavailableError(f"CuPy cannot compile for {name} ({error}); {_INSTALL}") from error
    return name


def attributes() -> dict[str, int]:
    """The card's, by their names in CUDA's `cudaDeviceAttr`."""
    return cupy().cuda.Device().attributes


def free_bytes() -> int:
    """What the card has free, and what CuPy's pool would hand back before it failed an allocation."""
    cp = cupy()
    return cp.cuda.runtime.memGetInfo()[0] + cp.get_default_memory_pool().free_bytes()


def too_large(needed: int) -> OutOfDeviceMemory:
    return OutOfDeviceMemory(
        f"this problem needs {needed / 2**20:,.1f} MiB on the GPU, which has {free_bytes() / 2**20:,.1f} MiB free; "
        'free some of its memory, use fewer rows or a smaller population, or use the engine "cpu"'
    )


def n_that_fit(n_bytes: int, most: int) -> int:
    """How many allocations of this size there is room for, up to `most`.

    An allocator may have a pool that the driver counts as taken, as RMM's under dask-cuda. Only asking it shows that.
    """
    if most * n_bytes <= free_bytes():
        return most
    held = list[DeviceArray]()
    with suppress(MemoryError):
        while len(held) < most:
            held.append(cupy().empty(n_bytes, "u1"))
    return len(held)


class HoldsDeviceMemory:
    """When it goes, its arrays go back to the driver. CuPy's pool would keep them from every other process."""

    def __init__(self) -> None:
        self._pool = cupy().get_default_memory_pool()

    def __del__(self) -> None:
        pool = vars(self).get("_pool")
        vars(self).clear()
        if pool is not None:
            pool.free_all_blocks()
