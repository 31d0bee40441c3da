"""The genetic operators, as pure functions. The kernels of the same names give the same bits.

Each works on all the islands of its `Key` at once. Their chromosomes follow each other, island after island.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Genes, Layout, Population, genes_on
from gasvm_gpu.core.philox import Key, Stream, below, threshold

TOURNAMENT_SIZE = 3
WHEEL_RESOLUTION = 2.0**32  # the tickets of the fittest chromosome
# Scaled mutation drops half a gene and adds half a gene on average, but treats fewer genes than this as this many.
SCALED_MUTATION_FLOOR = 4
ADDING_TRIES = 4  # enough for that average unless over 7/8 of more than 32 genes are on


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


def initialise(layout: Layout, breeding: Breeding, key: Key, density: NDArray[np.float64] | None = None) -> Population:
    """`density`, (islands, kinds, genes), takes the place of the breeding's."""
    size, n_islands, start = breeding.population_size, np.size(key.seed), layout.mask_start
    key, limits = key.with_rows(size), initial_limits(breeding.initial_density if density is None else density, layout)
    draws = key.draws(Stream.INITIALISE, np.arange(n_islands * size), layout.n_bits).reshape(n_islands, size, -1)
    bits, n_kinds = draws < threshold(0.5), limits.shape[1]
    for kind in range(n_kinds):
        bits[:, kind::n_kinds, start:] = draws[:, kind::n_kinds, start:] < limits[:, kind, None]
    return layout.pack(repair(bits.reshape(-1, layout.n_bits), layout, key))


def initial_limits(density: float | NDArray[np.float64], layout: Layout) -> NDArray[np.uint64]:
    """(islands or 1, kinds, genes): the `threshold` of each chance."""
    return np.rint(density * np.full((1, 1, len(layout.genes)), 2.0**32)).astype(np.uint64)


def breed(
    population: Population, fitness: NDArray[np.float64], layout: Layout, breeding: Breeding, key: Key
) -> Population:
    """The next generation. Children 2p and 2p + 1 share their parents; the elites replace the first children."""
    size, n_islands = breeding.population_size, np.size(key.seed)
    fitness, n_parents = fitness.reshape(n_islands, -1), size + size % 2
    select = tournament if breeding.tournament else roulette
    parents = layout.unpack(population[select(fitness, n_parents, key)])
    crossed = cross(parents, breeding, key.with_rows(n_parents // 2))
    mutated = mutate(crossed, layout, breeding, key.with_rows(n_parents))
    children = layout.pack(repair(mutated, layout, key.with_rows(n_parents))).reshape(n_islands, n_parents, -1)
    children[:, : breeding.n_elites] = population[ranking(fitness)[:, : breeding.n_elites] + _first_rows(fitness)]
    return children[:, :size].reshape(n_islands * size, -1)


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


def cross(parents: Bits, breeding: Breeding, key: Key) -> Bits:
    """A pair's draw 0 decides whether it crosses. Draw 1 is the cut, or draw 1 + w says which bits of word w swap."""
    first, second = parents[0::2], parents[1::2]
    n_pairs, n_bits = first.shape
    draws = key.draws(Stream.CROSS, np.arange(n_pairs), 1 + -(-n_bits // 32))
    if breeding.uniform_crossover:
        words = np.ascontiguousarray(draws[:, 1:], "<u4")
        swapped = np.unpackbits(words.view(np.uint8), axis=1, count=n_bits, bitorder="little").view(np.bool_)
    else:
        swapped = np.arange(n_bits) > below(draws[:, 1:2], n_bits - 1)
    swapped = swapped & (draws[:, :1] < np.uint64(threshold(breeding.crossover_rate)))
    return parents ^ np.repeat(swapped & (first ^ second), 2, axis=0)


def mutate(bits: Bits, layout: Layout, breeding: Breeding, key: Key) -> Bits:
    rate, start = breeding.mask_mutation_rate, layout.mask_start
    draws = key.draws(Stream.MUTATE, np.arange(len(bits)), start if rate is None else layout.n_bits)
    flipped = np.zeros_like(bits)
    flipped[:, :start] = draws[:, :start] < np.uint64(threshold(breeding.parameter_mutation_rate))
    if rate is None:
        flipped[:, start:] = _scaled_flips(bits[:, start:], start, key)
    else:
        flipped[:, start:] = draws[:, start:] < np.uint64(threshold(rate))
    return bits ^ flipped


def _scaled_flips(masks: Bits, start: int, key: Key) -> Bits:
    """A gene that is on has its own draw. A few tries pick genes to add, so a wide mask needs no draw for the rest."""
    (size, n_genes), (rows, genes) = masks.shape, genes_on(masks)
    n_on = np.bincount(rows, minlength=size)
    drop = 2**31 // np.maximum(n_on, SCALED_MUTATION_FLOOR)
    add = 2**31 // ADDING_TRIES * n_genes // np.maximum(n_genes - n_on, SCALED_MUTATION_FLOOR)
    flipped = np.zeros_like(masks)
    tries = key.draws(Stream.ADD, np.arange(size), 2 * ADDING_TRIES)
    adding, attempt = np.nonzero(tries[:, 1::2] < add[:, None])
    flipped[adding, below(tries[adding, 2 * attempt], n_genes)] = True
    flipped[rows, genes] = key.draws_at(Stream.MUTATE, rows, start + genes) < drop[rows]
    return flipped


def repair(bits: Bits, layout: Layout, key: Key) -> Bits:
    """Switch the required genes on, give an empty mask one gene, and trim a mask that is too large."""
    genes, bits = layout.genes, bits.copy()
    masks = bits[:, layout.mask_start :]
    masks |= genes.required
    empty = np.flatnonzero(~masks.any(axis=1))
    masks[empty, below(key.draws(Stream.REPAIR, empty, 1)[:, 0], len(genes))] = True
    if genes.max_size < genes.sizes.sum():
        masks[_excess(masks, genes, key)] = False
    return bits


def _excess(masks: Bits, genes: Genes, key: Key) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows and genes to switch off.

    A mask's optional genes line up by their draws, the lower gene first on a tie, and those before the first that
    does not fit stay.
    """
    rows, optional = genes_on(masks & ~genes.required)
    line = np.argsort(rows.astype(np.uint64) << 32 | key.draws_at(Stream.REPAIR, rows, optional), kind="stable")
    optional = optional[line]
    filled = np.concatenate([[0], np.cumsum(genes.sizes[optional])])
    beyond = filled[1:] - filled[np.searchsorted(rows, rows)] > genes.max_size - genes.sizes[genes.required].sum()
    return rows[beyond], optional[beyond]
