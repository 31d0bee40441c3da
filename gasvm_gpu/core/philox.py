"""Counter-based random numbers: Philox4x32-10 (Salmon et al., 2011).

A number depends only on the seed, the generation, its purpose and its position, so NumPy and CUDA draw the same
ones in any order, and a resumed search needs no generator state.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint64(0x9E3779B9), np.uint64(0xBB67AE85))
_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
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
        blocks = np.arange(-(-count // 4))
        numbers = np.empty((len(rows), len(blocks), 4), np.uint32)
        step = max(1, _BLOCKS_IN_CACHE // len(blocks))
        for start in range(0, len(rows), step):
            numbers[start : start + step] = np.stack(self._words(stream, rows[start : start + step, None], blocks), -1)
        return numbers.reshape(len(rows), 4 * len(blocks))[:, :count]

    def draws_at(self, stream: Stream, rows: NDArray[np.integer], numbers: NDArray[np.integer]) -> NDArray[np.uint32]:
        """Number `numbers[i]` of row `rows[i]`, for each i: cheaper than `draws` where few of a row are needed."""
        drawn = np.empty(len(rows), np.uint32)
        for start in range(0, len(rows), _BLOCKS_IN_CACHE):
            part = slice(start, start + _BLOCKS_IN_CACHE)
            blocks, words = np.divmod(numbers[part], 4)
            drawn[part] = np.choose(words, self._words(stream, rows[part], blocks))
        return drawn

    def _words(
        self, stream: Stream, rows: NDArray[np.integer], blocks: NDArray[np.integer]
    ) -> tuple[NDArray[np.uint64], ...]:
        islands, own_rows = np.divmod(rows.astype(np.uint64), np.uint64(self.island_rows))
        seed, generation = (np.array(each, np.uint64, ndmin=1)[islands] for each in (self.seed, self.generation))
        return philox((blocks.astype(np.uint64), own_rows, generation, np.array([stream], np.uint64)), seed)


def philox(counter: tuple[NDArray[np.uint64], ...], seed: int | NDArray[np.uint64]) -> tuple[NDArray[np.uint64], ...]:
    """Four 32-bit words from four, each held in 64 bits so that the products fit."""
    c0, c1, c2, c3 = counter
    k0, k1 = np.asarray(seed, np.uint64) & _LOW, np.asarray(seed, np.uint64) >> _HALF
    for _ in range(10):
        p0, p1 = c0 * _MULTIPLIERS[0], c2 * _MULTIPLIERS[1]
        c0, c2 = (p1 >> _HALF) ^ c1 ^ k0, (p0 >> _HALF) ^ c3 ^ k1
        c1, c3 = p1 & _LOW, p0 & _LOW
        k0, k1 = (k0 + _KEY_STEPS[0]) & _LOW, (k1 + _KEY_STEPS[1]) & _LOW
    return c0, c1, c2, c3


def threshold(probability: float) -> int:
    """A draw is below this with the given probability. It is 2^32 for certainty, so it needs 64 bits."""
    return round(probability * 2**32)


def below(draws: NDArray[np.uint32], limit: int | NDArray[np.integer]) -> NDArray[np.intp]:
    """Draws as integers from 0 to limit - 1."""
    return ((draws.astype(np.uint64) * np.asarray(limit, np.uint64)) >> 32).astype(np.intp)
