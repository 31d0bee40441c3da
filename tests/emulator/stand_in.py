"""The module that takes CuPy's place. It has only calls that CuPy has, and only those that we use."""

import sys
import threading
from contextlib import contextmanager
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np

from tests.emulator.card import Card, OutOfMemoryError
from tests.emulator.device_array import DeviceArray, on_device
from tests.emulator.raw import RawModule

# These do in CuPy what they do in NumPy.
_LIKE_NUMPY = (
    *("arange", "argsort", "ascontiguousarray", "asfortranarray", "concatenate", "copyto", "cumsum"),
    *("flatnonzero", "full", "ones", "stack", "take", "where", "zeros", "zeros_like"),
    *("abs", "copysign", "exp", "log", "maximum", "minimum", "rint", "sort", "sqrt"),
)


@contextmanager
def emulated(**settings):
    """Inside, `import cupy` gives the stand-in. Takes the settings of a `Card`, and yields the card."""
    card, absent = Card(**settings), object()
    before = sys.modules.get("cupy", absent)
    sys.modules["cupy"] = _cupy(card)
    try:
        yield card
    finally:
        if before is absent:
            del sys.modules["cupy"]
        else:
            sys.modules["cupy"] = before


def _cupy(card):
    def asarray(values, dtype=None, order=None):
        if isinstance(values, DeviceArray):
            return on_device(card, np.asarray, values, dtype, order)
        array = DeviceArray.holding(card, np.asarray(values, dtype, order))
        card.counters.uploaded_bytes += array.nbytes
        if isinstance(base := getattr(values, "base", None), np.ndarray) and base.dtype.names:
            array.allocation.record = base.dtype
        return array

    pool = SimpleNamespace(
        free_bytes=lambda: card.pooled_bytes, used_bytes=lambda: card.used_bytes, free_all_blocks=card.pooled.clear
    )
    module = ModuleType("cupy")
    vars(module).update(
        {name: partial(on_device, card, getattr(np, name)) for name in _LIKE_NUMPY},
        ndarray=DeviceArray,
        empty=partial(DeviceArray.empty, card),
        asarray=asarray,
        asnumpy=lambda array: array.get(),
        RawModule=partial(RawModule, card),
        get_default_memory_pool=lambda: pool,
        cuda=_cuda(card),
    )
    return module


def _cuda(card):
    def synchronize():
        card.counters.synchronisations += 1

    class Stream:
        """Launches run at once whatever the stream, so it is only a name."""

        def synchronize(self):
            synchronize()

        def __enter__(self):
            current.streams.append(self)
            return self

        def __exit__(self, *error):
            current.streams.pop()

    class Current(threading.local):
        """A new thread inherits none of these."""

        def __init__(self):
            self.devices, self.streams, self.allocators = [0], [Stream.null], []

    Stream.null, Stream.ptds = Stream(), Stream()
    current, process = Current(), SimpleNamespace(allocator=object())  # allocators are recorded, never called

    @contextmanager
    def using_allocator(allocator):
        current.allocators.append(allocator)
        try:
            yield
        finally:
            current.allocators.pop()

    class Device:
        def __init__(self, device=0):
            self.id = device
            self.synchronize = synchronize
            self.compute_capability = str(card.compute_capability)
            self.attributes = {
                "MultiProcessorCount": card.multiprocessors,
                "MaxSharedMemoryPerBlockOptin": card.shared_bytes_per_block,
                "MaxSharedMemoryPerMultiprocessor": card.shared_bytes_per_block + 1024,
                "SingleToDoublePrecisionPerfRatio": card.float64_slowdown,
            }

        def __enter__(self):
            current.devices.append(self.id)
            return self

        def __exit__(self, *error):
            current.devices.pop()

    return SimpleNamespace(
        Device=Device,
        Stream=Stream,
        get_current_stream=lambda: current.streams[-1],
        get_allocator=lambda: current.allocators[-1] if current.allocators else process.allocator,
        set_allocator=partial(setattr, process, "allocator"),
        using_allocator=using_allocator,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
        runtime=SimpleNamespace(
            getDevice=lambda: current.devices[-1],
            getDeviceCount=lambda: 1,
            getDeviceProperties=lambda device: {"name": b"Emulated GPU"},
            memGetInfo=lambda: (card.free_bytes - card.pooled_bytes, card.memory_bytes),
            deviceSynchronize=synchronize,
        ),
    )
