"""The genetic operators, on packed chromosomes. The kernels of the same names give the same bits.

Each works on all the islands of its `Key` at once. Their chromosomes follow each other, island after island, and
`rows` numbers those in hand. Time and memory go by words and by the genes that are on, except that a gene takes a draw
if it has a chance in a density, or if the rate of mutation is fixed.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Layout, Population
from gasvm_gpu.core.philox import Key, Stream, below, threshold

TOURNAMENT_SIZE = 3
WHEEL_RESOLUTION = 2.0**32  # the tickets of the fittest chromosome
# Scaled mutation drops half a gene and adds half a gene on average, but treats fewer genes than this as this many.
SCALED_MUTATION_FLOOR = 4
ADDING_TRIES = 4  # enough for that average unless over 7/8 of more than 32 genes are on
SCATTERED_SIZES = (6, 12)  # the genes of a first mask that no density guides, in turns; at most half of all
_WORDS_AT_ONCE = 1 << 18

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Breeding:
    population_size: int
    n_elites: int
    # The chance that a gene is on in generation 0: one for all, or (kinds, genes), of which the rows take turns.
    initial_density: float | NDArray[np.float64]
    tournament: bool  # otherwise the roulette wheel
    uniform_crossover: bool  # otherwise one point
    crossover_rate: float
    parameter_mutation_rate: float  # per bit of C, gamma and epsilon
    mask_mutation_rate: float | None  # per bit of the mask; None scales it to the mask
    n_guided: int = 2**31 - 1  # the first of each island in generation 0, which follow the density; the rest scatter


def initialise(layout: Layout, breeding: Breeding, key: Key, density: NDArray[np.float64] | None = None) -> Population:
    """`density`, (islands, kinds, genes), takes the place of the breeding's."""
    size, start = breeding.population_size, layout.mask_start
    key, population = key.with_rows(size), np.empty((np.size(key.seed) * size, layout.n_words), np.uint32)
    limits = initial_limits(breeding.initial_density if density is None else density, layout)
    by_block = np.zeros((*limits.shape[:2], 8 * layout.n_words, 4), np.uint64)  # as a `Key` draws them
    by_bit = by_block.reshape(*limits.shape[:2], -1)
    by_bit[..., :start], by_bit[..., start : layout.n_bits] = threshold(0.5), limits
    guided, has_chance = np.arange(len(population)) % size < breeding.n_guided, (by_bit > 0).view(np.uint32) > 0
    for rows in _slices(np.flatnonzero(guided), 8 * layout.n_words):
        island, kind = rows // size % len(limits), rows % size % limits.shape[1]
        which, blocks = np.divmod(np.flatnonzero(has_chance[island, kind]), by_block.shape[2])
        draws = key.blocks(Stream.INITIALISE, rows[which], blocks[:, None])[:, 0]
        on = np.flatnonzero(draws < by_block[island[which], kind[which], blocks])
        drawn = np.zeros((len(rows), layout.n_words), np.uint32)
        _switch(np.bitwise_or, drawn, which[on // 4], 4 * blocks[on // 4] + on % 4)
        population[rows] = repair(drawn, rows, layout, key)
    for rows in _slices(np.flatnonzero(~guided), layout.n_words):
        drawn = layout.pack(key.draws(Stream.INITIALISE, rows, start) < threshold(0.5))
        population[rows] = repair(_scatter(drawn, rows, layout, key), rows, layout, key)
    return population


def _scatter(chromosomes: Population, rows: Rows, layout: Layout, key: Key) -> Population:
    """Switch a few genes on. By Floyd's method, every subset of the size is as likely, and a gene takes one draw."""
    n_genes = len(layout.genes)
    sizes = np.minimum(np.take(SCATTERED_SIZES, rows % key.island_rows, mode="wrap"), max(1, n_genes // 2))
    draws = key.draws(Stream.SCATTER, rows, sizes.max())
    genes = np.empty(draws.shape, np.intp)
    for turn in range(sizes.max()):
        last = n_genes - sizes + turn
        drawn = below(draws[:, turn], last + 1)
        genes[:, turn] = np.where((genes[:, :turn] == drawn[:, None]).any(axis=1), last, drawn)
    wanted = np.arange(sizes.max()) < sizes[:, None]
    return _switch(np.bitwise_or, chromosomes, np.nonzero(wanted)[0], layout.mask_start + genes[wanted])


def initial_limits(density: float | NDArray[np.float64], layout: Layout) -> NDArray[np.uint64]:
    """(islands or 1, kinds, genes): the `threshold` of each chance."""
    return np.rint(density * np.full((1, 1, len(layout.genes)), 2.0**32)).astype(np.int64).view(np.uint64)


def breed(
    population: Population, fitness: NDArray[np.float64], layout: Layout, breeding: Breeding, key: Key
) -> Population:
    """The next generation. Children 2p and 2p + 1 share their parents; the elites replace the first children."""
    size, n_islands = breeding.population_size, np.size(key.seed)
    fitness, select = fitness.reshape(n_islands, -1), tournament if breeding.tournament else roulette
    parents, key = select(fitness, size + size % 2, key).reshape(n_islands, -1), key.with_rows(size)
    children = np.empty((n_islands * size, layout.n_words), np.uint32)
    for rows in _slices(np.arange(len(children)), layout.n_words):
        own, other = (population[parents[rows // size, rows % size ^ flip]] for flip in (0, 1))
        crossed = cross(own, other, rows, layout, breeding, key)
        children[rows] = repair(mutate(crossed, rows, layout, breeding, key), rows, layout, key)
    elites = ranking(fitness)[:, : breeding.n_elites] + _first_rows(fitness)
    children.reshape(n_islands, size, -1)[:, : breeding.n_elites] = population[elites]
    return children


def ranking(fitness: NDArray[np.float64]) -> NDArray[np.intp]:
    """Positions from the fittest down, along the last axis; the earlier one wins a tie."""
    return np.argsort(-fitness, kind="stable")


def _first_rows(fitness: NDArray[np.float64]) -> NDArray[np.intp]:
    """(islands, 1): where each island begins."""
    return np.arange(0, fitness.size, fitness.shape[-1])[:, None]


def roulette(fitness: NDArray[np.float64], count: int, key: Key) -> NDArray[np.intp]:
    """Parents drawn in proportion to fitness. Whole tickets keep the sum the same in any order of addition."""
    shifted = np.atleast_2d(fitness - fitness.min(axis=-1, keepdims=True, initial=0.0))
    top = shifted.max(axis=1, keepdims=True)
    tickets = np.where(top > 0, shifted / np.where(top > 0, top, 1) * WHEEL_RESOLUTION, 1).astype(np.uint64)
    totals = tickets.sum(axis=1)
    low, high = key.with_rows(count).draws(Stream.SELECT, np.arange(len(totals) * count), 2).astype(np.uint64).T
    spins = ((high << 32) | low) % totals.repeat(count) + (totals.cumsum() - totals).repeat(count)
    return np.searchsorted(tickets.cumsum(), spins, side="right")


def tournament(fitness: NDArray[np.float64], count: int, key: Key) -> NDArray[np.intp]:
    """Each parent is the fittest of a few drawn at random; the first drawn wins a tie."""
    first_rows = _first_rows(fitness).repeat(count, axis=0)
    rows = np.arange(len(first_rows))
    entrants = first_rows + below(key.with_rows(count).draws(Stream.SELECT, rows, TOURNAMENT_SIZE), fitness.shape[-1])
    return entrants[rows, fitness.ravel()[entrants].argmax(axis=1)]


def cross(own: Population, other: Population, rows: Rows, layout: Layout, breeding: Breeding, key: Key) -> Population:
    """Each child takes after `own`, except in the bits that its pair swaps.

    A pair's draw 0 decides whether it crosses. Draw 1 is the cut, or draw 1 + w says which bits of word w swap.
    """
    pairs, children = rows - (rows % key.island_rows + 1) // 2, own.copy()
    draws, differences = key.draws(Stream.CROSS, pairs, 2), own ^ other
    differences[draws[:, 0] >= np.uint64(threshold(breeding.crossover_rate))] = 0
    which, words = np.divmod(np.flatnonzero(differences), layout.n_words)
    if breeding.uniform_crossover:
        swapped = key.draws_at(Stream.CROSS, pairs[which], 1 + words)
    else:
        n_kept = np.clip(below(draws[which, 1], layout.n_bits - 1) + 1 - 32 * words, 0, 32)
        swapped = (-1 << n_kept).astype(np.uint32)
    children[which, words] ^= swapped & differences[which, words]
    return children


def mutate(chromosomes: Population, rows: Rows, layout: Layout, breeding: Breeding, key: Key) -> Population:
    """In scaled mutation a gene that is on has its own draw, and a few tries pick the genes to add."""
    rate, start, n_genes = breeding.mask_mutation_rate, layout.mask_start, len(layout.genes)
    limits = np.full(start if rate is None else layout.n_bits, threshold(rate or 0.0), np.uint64)
    limits[:start] = threshold(breeding.parameter_mutation_rate)
    mutated = chromosomes ^ layout.pack(key.draws(Stream.MUTATE, rows, len(limits)) < limits)
    if rate is not None:
        return mutated
    which, genes = layout.genes_on(chromosomes)
    n_on = np.bincount(which, minlength=len(rows))
    drop = 2**31 // np.maximum(n_on, SCALED_MUTATION_FLOOR)
    add = 2**31 // ADDING_TRIES * n_genes // np.maximum(n_genes - n_on, SCALED_MUTATION_FLOOR)
    tries = key.draws(Stream.ADD, rows, 2 * ADDING_TRIES)
    adding, attempt = np.nonzero(tries[:, 1::2] < add[:, None])
    _switch(np.bitwise_or, mutated, adding, start + below(tries[adding, 2 * attempt], n_genes))
    dropped = key.draws_at(Stream.MUTATE, rows[which], start + genes) < drop[which]
    return _switch(np.bitwise_xor, mutated, which[dropped], start + genes[dropped])


def repair(chromosomes: Population, rows: Rows, layout: Layout, key: Key) -> Population:
    """Switch the required genes on, give an empty mask one gene, and trim a mask that is too large.

    Its optional genes line up by their draws, the lower first on a tie. Those before the first that does not fit stay.
    """
    genes, start, repaired = layout.genes, layout.mask_start, chromosomes | layout.required
    which, on = layout.genes_on(repaired)
    sizes = np.bincount(which, genes.sizes[on], len(rows))
    if len(empty := np.flatnonzero(sizes == 0)):
        drawn = below(key.draws(Stream.REPAIR, rows[empty], 1)[:, 0], len(genes))
        _switch(np.bitwise_or, repaired, empty, start + drawn)
    optional = (sizes > genes.max_size)[which] & ~genes.required[on]
    which, on = which[optional], on[optional]
    on = on[np.argsort(which.astype(np.uint64) << 32 | key.draws_at(Stream.REPAIR, rows[which], on), kind="stable")]
    filled = np.concatenate([[0], np.cumsum(genes.sizes[on])])
    beyond = filled[1:] - filled[np.searchsorted(which, which)] > genes.max_size - genes.sizes[genes.required].sum()
    return _switch(np.bitwise_xor, repaired, which[beyond], start + on[beyond])


def _switch(combine: np.ufunc, chromosomes: Population, which: Rows, bits: NDArray[np.intp]) -> Population:
    """In place, bit `bits[i]` of chromosome `which[i]`, for each i."""
    combine.at(chromosomes, (which, bits >> 5), (1 << (bits & 31)).astype(np.uint32))
    return chromosomes


def _slices(rows: Rows, words_each: int) -> list[Rows]:
    step = max(1, _WORDS_AT_ONCE // words_each)
    return [rows[start : start + step] for start in range(0, len(rows), step)]
