"""The stand-in refuses what CuPy would let through to a wrong result, and what a card would refuse."""

import sys
from pathlib import Path

import numpy as np
import pytest

from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.cuda.transfer import Struct
from tests.emulator import KernelError, emulated
from tests.emulator.fixtures import skip_outside_ci
from tests.emulator.test_kernels import PLANTED


@pytest.fixture(autouse=True)
def planted_structs(monkeypatch):
    monkeypatch.setattr("gasvm_gpu.engines.cuda.transfer.KERNELS", Path(__file__).parent)


def span(values):
    return Struct("Span", values=values, begin=1, end=3)


def laid_out(*members):
    return np.zeros(1, np.dtype([("values", "u8"), *members], align=True))


def floats(dtype=np.float32):
    return cupy().asarray(np.arange(8, dtype=dtype))


def scale(blocks=1, threads=8, shared_bytes=0, **changes):
    arguments = {"span": span(floats()), "factors": floats(), "offset": np.float32(0.5)} | changes
    PLANTED.launch("scale", blocks, threads, *arguments.values(), shared_bytes=shared_bytes)
    return arguments["span"].values.get()


def test_the_right_arguments_arrive(emulator):
    assert scale().tolist() == [0, 1.5, 4.5, 3, 4, 5, 6, 7]


WRONG_ARGUMENTS = {
    "a double for a float": (lambda: {"offset": 0.5}, "is float32, not float64"),
    "an int for a float": (lambda: {"offset": 1}, "is float32, not int32"),
    "an array for a number": (lambda: {"offset": floats()}, "passed by value"),
    "doubles for floats": (lambda: {"factors": floats(np.float64)}, "points to float32, not float64"),
    "a host array": (lambda: {"factors": np.ones(8, np.float32)}, "must be a device array"),
    "a strided array": (lambda: {"factors": floats()[::2]}, "strided"),
    "a transposed array": (lambda: {"factors": floats().reshape(2, 4).T}, "strided"),
    "one too many": (lambda: {"extra": 1}, "takes 3 arguments"),
    "a wrong number in a struct": (lambda: {"span": laid_out(("begin", "u4"), ("end", "i4"))}, "int32 begin"),
    "a wrong array in a struct": (lambda: {"span": span(floats(np.int32))}, "values in .* points to float32"),
    "a host array in a struct": (lambda: {"span": span(np.ones(8, np.float32))}, "host array"),
    "members in another order": (lambda: {"span": laid_out(("end", "i4"), ("begin", "i4"))}, "int32 begin; int32 end"),
    "a strided array in a struct": (lambda: {"span": span(floats()[::2])}, "strides"),
}


@pytest.mark.parametrize(("changes", "message"), WRONG_ARGUMENTS.values(), ids=WRONG_ARGUMENTS)
def test_a_wrong_argument_is_refused(emulator, changes, message):
    with pytest.raises(TypeError, match=message):
        scale(**changes())
    assert emulator.counters.launches == 0


def test_none_is_refused_since_cupy_may_not_pass_it_as_a_null_pointer(emulator):
    with pytest.raises(TypeError, match="must be a device array, not NoneType"):
        PLANTED.kernel("mirror")((1,), (64,), (None, np.False_))


def test_a_kernel_without_c_linkage_is_not_found(emulator):
    with pytest.raises(KernelError, match="no kernel is named mangled"):
        PLANTED.kernel("mangled")


def test_a_slice_is_bounded_by_itself_and_not_by_its_parent(emulator):
    with pytest.raises(KernelError, match="out of bounds"):
        scale(span=span(floats()[:2]))


@pytest.mark.parametrize(
    "launch", [{"threads": 257}, {"threads": 2048}, {"blocks": 2**31}, {"shared_bytes": (227 << 10) + 1}], ids=str
)
def test_a_launch_past_the_limits_is_refused(emulator, launch):
    with pytest.raises(KernelError, match="past the limit"):
        scale(**launch)


def test_shared_memory_past_48_kb_needs_the_opt_in_and_static_memory_counts(emulator):
    out = cupy().empty(1, np.int32)
    plain = cupy().RawModule(code=PLANTED.source()).get_function("hoard")  # it has 32 KB of its own
    with pytest.raises(KernelError, match="past the limit"):
        plain((1,), (1,), (out,), shared_mem=17 << 10)
    PLANTED.launch("hoard", 1, 1, out, shared_bytes=195 << 10)
    with pytest.raises(KernelError, match="past the limit"):
        PLANTED.launch("hoard", 1, 1, out, shared_bytes=196 << 10)


MIXTURES = {
    "converted": lambda device, host: np.asarray(device),
    "given to NumPy": lambda device, host: np.concatenate([device, host]),
    "added to a host array": lambda device, host: host + device,
    "added to": lambda device, host: device + host,
    "stored on the host": lambda device, host: host.__setitem__(slice(None), device),
    "stored from the host": lambda device, host: device.__setitem__(slice(None), host),
    "given to CuPy": lambda device, host: cupy().concatenate([device, host]),
    "used as a count": lambda device, host: range(device.astype(int)[1]),
}


@pytest.mark.parametrize("mix", MIXTURES.values(), ids=MIXTURES)
def test_device_and_host_arrays_do_not_mix(emulator, mix):
    with pytest.raises(TypeError):
        mix(floats(), np.ones(8, np.float32))


def test_memory_runs_out_and_comes_back_with_the_last_view(emulator):
    cp, emulator.free_bytes = cupy(), 1024
    view = cp.empty(1000, np.uint8)[5:]
    with pytest.raises(cp.cuda.memory.OutOfMemoryError):
        cp.zeros(1)
    del view
    assert cp.zeros(128).nbytes == 1024


def test_copies_are_counted_and_an_element_stays_on_the_device(emulator):
    element = floats()[3]
    assert (emulator.counters.uploaded_bytes, emulator.counters.downloaded_bytes) == (32, 0)
    assert float(element) == 3
    assert emulator.counters.downloaded_bytes == 4


def test_the_stand_in_leaves_with_its_context():
    before = sys.modules.get("cupy")
    with emulated(multiprocessors=5):
        assert cupy().cuda.Device().attributes["MultiProcessorCount"] == 5
    assert sys.modules.get("cupy") is before


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_tool_fails_in_ci_and_skips_elsewhere(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception)) as raised:
        skip_outside_ci("no compiler")
    assert raised.type is outcome
