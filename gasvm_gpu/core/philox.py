"""Counter-based random numbers: Philox4x32-10 (Salmon et al., 2011).

A number depends only on the seed, the generation, its purpose and its position, so NumPy and CUDA draw the same
ones in any order, and a resumed search needs no generator state.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

_MULTIPLIERS = np.array([0xD2511F53, 0xCD9E8D57], np.uint64)[:, None, None]
_KEY_STEPS = np.outer(np.arange(10), [0x9E3779B9, 0xBB67AE85]).astype(np.uint64)[..., None, None]  # for each round
_LOW, _HALF = np.uint64(0xFFFFFFFF), np.uint64(32)
_BLOCKS_IN_CACHE = 1 << 13


class Stream(IntEnum):
    """What a number is drawn for."""

    INITIALISE = 0
    SELECT = 1
    CROSS = 2
    MUTATE = 3
    REPAIR = 4
    FOLDS = 5
    ADD = 6
    GUIDE = 7
    SCATTER = 8


@dataclass(frozen=True)
class Key:
    """With arrays, (islands,), it draws for many islands at once. Each has `island_rows` rows, one after another."""

    seed: int | NDArray[np.uint64]  # below 2^64
    generation: int | NDArray[np.uint64]
    island_rows: int = 2**32

    def with_rows(self, island_rows: int) -> Self:
        return replace(self, island_rows=island_rows)

    def draws(self, stream: Stream, rows: NDArray[np.integer], count: int) -> NDArray[np.uint32]:
        """(len(rows), count): number j of a row is word j % 4 of the counter (j // 4, row, generation, stream)."""
        blocks = self.blocks(stream, rows, np.arange(-(-count // 4))[None])
        return blocks.reshape(len(rows), 4 * blocks.shape[1])[:, :count]

    def draws_at(self, stream: Stream, rows: NDArray[np.integer], numbers: NDArray[np.integer]) -> NDArray[np.uint32]:
        """Number `numbers[i]` of row `rows[i]`, for each i: cheaper than `draws` where few of a row are needed."""
        return self.blocks(stream, rows, numbers[:, None] // 4)[np.arange(len(rows)), 0, numbers % 4]

    def blocks(self, stream: Stream, rows: NDArray[np.integer], blocks: NDArray[np.integer]) -> NDArray[np.uint32]:
        """The four numbers of each of these blocks, which are (rows or 1, count)."""
        islands, own_rows = np.divmod(rows.astype(np.uint64)[:, None], np.uint64(self.island_rows))
        seeds, generations = (np.array(each, np.uint64, ndmin=1)[islands] for each in (self.seed, self.generation))
        numbers, step = np.empty((len(rows), blocks.shape[1], 4), np.uint32), 1 + _BLOCKS_IN_CACHE // blocks.shape[1]
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            counter = np.empty((4, *numbers[part].shape[:2]), np.uint64)
            counter[0] = blocks[part] if len(blocks) > 1 else blocks
            counter[1], counter[2], counter[3] = own_rows[part], generations[part], stream
            numbers[part] = philox(counter, seeds[part]).transpose(1, 2, 0)
        return numbers


def philox(counter: NDArray[np.uint64], seeds: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """In place, four 32-bit words from four, (4, rows, count), held in 64 bits so that the products fit.

    `seeds` are (rows, 1). The words are taken in pairs, since few numbers cost only NumPy's calls.
    """
    even, odd = counter[::2], counter[1::2]
    for key in np.array([seeds, seeds >> _HALF]) + _KEY_STEPS:
        products = (even * _MULTIPLIERS)[::-1]
        even = (products >> _HALF ^ odd ^ key) & _LOW
        odd = products
    counter[::2], counter[1::2] = even, odd & _LOW
    return counter


def threshold(probability: float) -> int:
    """A draw is below this with the given probability. It is 2^32 for certainty, so it needs 64 bits."""
    return round(probability * 2**32)


def below(draws: NDArray[np.uint32], limit: int | NDArray[np.integer]) -> NDArray[np.intp]:
    """Draws as integers from 0 to limit - 1."""
    return ((draws.astype(np.uint64) * np.asarray(limit, np.uint64)) >> 32).astype(np.intp)
