import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gasvm_gpu
from gasvm_gpu.engines.cuda.device import KERNELS, attributes, cupy, free_bytes, require_gpu
from gasvm_gpu.engines.cuda.program import Program
from gasvm_gpu.engines.cuda.transfer import Struct, to_device
from gasvm_gpu.errors import EngineUnavailableError
from tests.tables import planted, quick


def test_without_cupy_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(EngineUnavailableError, match=r'is not installed.*pip install "\.\[cuda13\]"'):
        require_gpu()


def test_without_a_driver_the_error_gives_the_cause(emulator):
    def fail():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cupy().cuda.runtime.getDevice = fail
    with pytest.raises(EngineUnavailableError, match=r"cudaErrorInsufficientDriver.*nvidia-smi"):
        require_gpu()


def test_without_the_toolkit_the_error_gives_the_cause(emulator):
    def fail(code):
        raise RuntimeError("Failed to find CUDA headers")

    cupy().RawModule = fail
    with pytest.raises(EngineUnavailableError, match=r"cannot compile.*CUDA headers.*pip install"):
        require_gpu()


def test_a_card_is_named_unless_it_is_too_old(emulator):
    assert require_gpu() == "Emulated GPU"
    emulator.compute_capability = 61
    with pytest.raises(EngineUnavailableError, match=r"compute capability 6\.1"):
        require_gpu()


def test_free_memory_falls_with_an_allocation(emulator):
    before, array = free_bytes(), cupy().empty(4096, np.uint8)
    assert free_bytes() == before - array.nbytes


@pytest.mark.parametrize("strategy", ["genetic", "auto"])
def test_a_search_gives_all_its_memory_back_to_the_driver(emulator, strategy):
    gc.disable()  # it must not take a collection, which may be long in coming
    try:
        model = quick(engine="cuda", strategy=strategy, max_generations=2).fit(*planted(n_rows=24, n_columns=3))
        assert model.engine_ == "cuda" and emulator.peak_bytes > 100_000
        assert cupy().cuda.runtime.memGetInfo()[0] == emulator.memory_bytes
    finally:
        gc.enable()


@pytest.mark.parametrize("writable", [True, False])
def test_cupy_loads_whether_or_not_its_cache_can_be_written(tmp_path, monkeypatch, writable):
    """This module does at import what CuPy does."""
    (tmp_path / "cupy.py").write_text("import os\nos.makedirs(os.environ['CUPY_CACHE_DIR'], exist_ok=True)")
    folder = tmp_path / ("home" if writable else "cupy.py") / "cache"
    monkeypatch.setattr(os, "environ", {"CUPY_CACHE_DIR": str(folder)})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "cupy", None)  # so that it is put back
    del sys.modules["cupy"]
    assert cupy().__file__ == str(tmp_path / "cupy.py")
    assert ("CUPY_CACHE_IN_MEMORY" not in os.environ) == writable == folder.is_dir()


def test_structs_arrive_as_declared_and_all_shared_memory_can_be_used(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr("gasvm_gpu.engines.cuda.transfer.KERNELS", tmp_path)
    (tmp_path / "echo.cu").write_text("""
struct Inner { bool flag; double real; };
struct Outer {
    unsigned char small;  // a comment; with a } in it
    Inner inner;
    int unset, count;
    const float *absent, *given;
    double* out;

    __device__ bool is_absent() const { return !absent; }
};
        extern "C" __global__ void echo(Outer outer, int last) {
            extern __shared__ char bytes[];
            if (threadIdx.x == 1) bytes[last] = VALUE;
            __syncthreads();
            const double values[] = {double(outer.small), double(outer.inner.flag), outer.inner.real,
                                     double(outer.count), double(outer.is_absent()), double(bytes[last]),
                                     outer.given[1], double(outer.unset)};
            outer.out[threadIdx.x] = values[threadIdx.x];
        }
    """)
    program = Program((str(tmp_path / "echo.cu"),), (("VALUE", 42),))
    inner = SimpleNamespace(flag=1, real=0.1)
    outer = Struct("Outer", small=np.int64(3), inner=inner, count=2**31 - 1, given=np.arange(5, 7), out=(8,))
    to_device([outer])
    shared_bytes = attributes()["MaxSharedMemoryPerBlockOptin"]
    program.launch("echo", 1, 8, outer, shared_bytes - 1, shared_bytes=shared_bytes)
    assert outer.out.get().tolist() == [3, 1, 0.1, 2**31 - 1, 1, 42, 6, 0]


def test_kernels_are_found_inside_the_package_as_in_a_wheel(tmp_path):
    shutil.copytree(Path(gasvm_gpu.__file__).parent, tmp_path / "gasvm_gpu", ignore=shutil.ignore_patterns("__py*"))
    shutil.copytree(KERNELS, tmp_path / "gasvm_gpu" / "kernels", dirs_exist_ok=True)
    code = "from gasvm_gpu.engines.cuda.device import KERNELS; print(KERNELS)"
    found = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert Path(found.stdout.strip()).samefile(tmp_path / "gasvm_gpu" / "kernels")
