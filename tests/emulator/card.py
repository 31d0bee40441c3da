"""The emulated card: its settings, its memory and what it has counted."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from weakref import WeakValueDictionary

import numpy as np

POISON = 0xFFF7A5A5FFF7A5A5  # NaN as a float or a double, and a large negative integer
_GRANULE = 512  # CuPy rounds an allocation up to this, and aligns it so
_GUARD_BYTES = 4096  # keeps an access just out of one array from landing in another


class KernelError(Exception):
    """A launch that a card would refuse, or a kernel that did something undefined."""


class OutOfMemoryError(MemoryError):
    pass


class Order(IntEnum):
    """In which order blocks run, and threads between two barriers."""

    FORWARD = 0
    REVERSE = 1
    SHUFFLED = 2


@dataclass
class Counters:
    launches: int = 0
    barriers: int = 0  # one for a block
    shuffles: int = 0  # one for a warp; votes and reductions too
    uploaded_bytes: int = 0
    downloaded_bytes: int = 0
    synchronisations: int = 0  # downloads, and calls that wait for the device
    global_loaded_bytes: int = 0
    global_stored_bytes: int = 0
    shared_loaded_bytes: int = 0
    shared_stored_bytes: int = 0


@dataclass(eq=False)
class Card:
    """A small card with an H100's limits. Any setting may be changed between launches."""

    memory_bytes: int = 512 << 20
    multiprocessors: int = 2
    compute_capability: int = 90
    shared_bytes_per_block: int = 227 << 10
    float64_slowdown: int = 2
    order: Order = Order.SHUFFLED
    seed: int = 0  # of the shuffled order; each launch adds one
    find_races: bool = True
    portable_fibers: bool = False  # the switch of processors other than x86-64

    counters: Counters = field(default_factory=Counters)
    used_bytes: int = 0
    pooled: Counter = field(default_factory=Counter)  # size -> freed blocks, which CuPy's pool keeps from the driver
    peak_bytes: int = 0
    pointers: WeakValueDictionary = field(default_factory=WeakValueDictionary)  # address handed out -> Allocation

    @property
    def pooled_bytes(self):
        return sum(size * count for size, count in list(self.pooled.items()))

    @property
    def free_bytes(self):
        """With what is pooled."""
        return self.memory_bytes - self.used_bytes

    @free_bytes.setter
    def free_bytes(self, count):
        self.pooled.clear()
        self.memory_bytes = self.used_bytes + count

    def reset_counters(self):
        self.counters = Counters()


class Allocation:
    """Poisoned device memory, freed with the last array that views it."""

    _charged = 0

    def __init__(self, card, n_bytes):
        self.card = card
        rounded = -(-n_bytes // _GRANULE) * _GRANULE
        if rounded > max(card.free_bytes, 0):
            raise OutOfMemoryError(
                f"Out of memory allocating {rounded:,} bytes (allocated so far: {card.used_bytes:,})"
            )
        if card.pooled[rounded] > 0:
            card.pooled[rounded] -= 1
        elif rounded > card.free_bytes - card.pooled_bytes:
            card.pooled.clear()  # as CuPy does before it gives up
        self._charged = rounded
        card.used_bytes += rounded
        card.peak_bytes = max(card.peak_bytes, card.used_bytes)
        buffer = np.full((rounded + 2 * _GUARD_BYTES) // 8, POISON, np.uint64).view(np.uint8)
        start = _GUARD_BYTES - buffer.ctypes.data % _GRANULE
        self.bytes = buffer[start : start + n_bytes]
        self.extents = {}  # address handed out -> dtype -> bytes of the array that starts there
        self.record = None  # the NumPy dtype, if it is a table of structs uploaded as bytes

    def __del__(self):
        self.card.used_bytes -= self._charged
        self.card.pooled[self._charged] += 1
