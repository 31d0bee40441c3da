"""The stand-ins for cupy.RawModule and cupy.RawKernel."""

import math
import operator

import numpy as np

from tests.emulator.card import KernelError
from tests.emulator.library import Launch, load
from tests.emulator.signature import Arguments

_MAX_GRID, _MAX_BLOCK = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
_MAX_ARGUMENT_BYTES = 4096
_SHARED_BYTES_WITHOUT_OPT_IN = 48 << 10


class RawModule:
    def __init__(self, card, *, code, options=()):
        self._card, self._code = card, code

    def get_function(self, name):
        library = load(self._code, self._card.compute_capability, self._card.portable_fibers)
        if name not in library.kernels:
            raise KernelError(f"no kernel is named {name}; there are {', '.join(library.kernels)}")
        return RawKernel(self._card, library, name)


class RawKernel:
    shared_size_bytes = 0  # static memory is only counted as a launch touches it

    def __init__(self, card, library, name):
        self._card, self._library, self.name = card, library, name
        self._description = library.kernels[name]
        self._opted_bytes = None

    @property
    def max_dynamic_shared_size_bytes(self):
        return _SHARED_BYTES_WITHOUT_OPT_IN if self._opted_bytes is None else self._opted_bytes

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, count):
        if count > self._card.shared_bytes_per_block:
            raise KernelError(f"{self.name}: {count} bytes of shared memory are past the limit")
        self._opted_bytes = count

    def __call__(self, grid, block, args, *, shared_mem=0):
        card = self._card
        grid, block = self._shape("grid", grid, _MAX_GRID), self._shape("block", block, _MAX_BLOCK)
        arguments = Arguments(card, self.name, self._description["parameters"], args)
        for what, count, limit in (
            ("threads", math.prod(block), self._description["max_threads"]),
            ("bytes of shared memory", shared_mem, self.max_dynamic_shared_size_bytes),
            ("bytes of arguments", sum(value.nbytes for value in arguments.values), _MAX_ARGUMENT_BYTES),
        ):
            if count > limit:
                raise KernelError(f"{self.name}: {count} {what} are past the limit of {limit}")
        addresses = np.array([value.ctypes.data for value in arguments.values], np.uint64)
        arrays = np.array(sorted(arguments.arrays), np.uint64)
        card.seed += 1
        launch = Launch(
            kernel=self._description["entry"],
            arguments=addresses.ctypes.data,
            arrays=arrays.ctypes.data,
            n_arrays=len(arrays),
            grid=grid,
            block=block,
            dynamic_bytes=shared_mem,
            shared_limit=_SHARED_BYTES_WITHOUT_OPT_IN if self._opted_bytes is None else card.shared_bytes_per_block,
            order=card.order,
            seed=card.seed,
            find_races=card.find_races,
        )
        self._library.run(self.name, launch)
        _count(card.counters, launch)

    def _shape(self, what, sizes, limits):
        if not isinstance(sizes, tuple):
            raise TypeError(f"the {what} must be a tuple")
        sizes = (*map(operator.index, sizes), 1, 1)[:3]
        if not all(1 <= size <= limit for size, limit in zip(sizes, limits, strict=True)):
            raise KernelError(f"{self.name}: the {what} {sizes} is empty or past the limit of {limits}")
        return sizes


def _count(counters, launch):
    counters.launches += 1
    counters.barriers += launch.barriers
    counters.shuffles += launch.shuffles
    counters.global_loaded_bytes += launch.global_bytes[0]
    counters.global_stored_bytes += launch.global_bytes[1]
    counters.shared_loaded_bytes += launch.shared_bytes[0]
    counters.shared_stored_bytes += launch.shared_bytes[1]
