"""The chromosome: the bits of C, of gamma, and in a regression of epsilon; then the mask, with one bit per gene.

A gene is a feature, or a group of features that are chosen together. Bit i is bit i % 32 of word i // 32, the
first bit of a field is its least significant, and the unused bits of the last word are zero.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates

Population = NDArray[np.uint32]  # (chromosomes, words)
Bits = NDArray[np.bool_]  # (chromosomes, bits)


@dataclass(frozen=True)
class Field:
    """Bits read as the integer D stand for low + (high - low) * D / (2^L - 1), or for 2 to that power."""

    low: float
    high: float
    exponential: bool

    def decode(self, numbers: NDArray[np.uint64], n_bits: int) -> NDArray[np.float64]:
        values = self.low + (self.high - self.low) * numbers / float(2**n_bits - 1)
        return np.exp2(values) if self.exponential else values

    @cached_property
    def ends(self) -> NDArray[np.float64]:
        """The lowest and the highest value."""
        return self.decode(np.array([0, 1], np.uint64), 1)


@dataclass(frozen=True, eq=False)
class Genes:
    """Every array has the shape (genes,)."""

    costs: NDArray[np.float64]
    sizes: NDArray[np.int32]  # features in the gene
    required: NDArray[np.bool_]  # on in every mask
    variances: NDArray[np.float64]  # summed over the gene's matrix columns
    max_size: int  # features in a mask; the required genes and any one other fit in it
    surcharge: float = 0.0  # what the fitness adds to each feature's cost

    @cached_property
    def prices(self) -> NDArray[np.float64]:
        """The costs, as the fitness sees them."""
        return self.costs + self.surcharge * self.sizes

    def __len__(self) -> int:
        return len(self.costs)


@dataclass(frozen=True, eq=False)
class Layout:
    parameter_bits: int  # from 1 to 32
    C: Field
    gamma: Field
    relative_gamma: bool  # the field's value is divided by the selected genes' summed variance
    genes: Genes
    epsilon: Field | None = None

    @property
    def fields(self) -> tuple[Field, ...]:
        return (self.C, self.gamma) if self.epsilon is None else (self.C, self.gamma, self.epsilon)

    @property
    def mask_start(self) -> int:
        return len(self.fields) * self.parameter_bits

    @property
    def n_bits(self) -> int:
        return self.mask_start + len(self.genes)

    @property
    def n_words(self) -> int:
        return -(-self.n_bits // 32)

    @cached_property
    def required(self) -> Population:
        """(1, words): a chromosome with only the required genes on."""
        return self.pack(np.concatenate([np.zeros(self.mask_start, np.bool_), self.genes.required])[None])

    def pack(self, bits: Bits) -> Population:
        """Bits that are left out at the end are zeros."""
        packed, population = np.packbits(bits, axis=1, bitorder="little"), np.zeros((len(bits), self.n_words), "<u4")
        population.view(np.uint8)[:, : packed.shape[1]] = packed
        return population

    def unpack(self, population: Population) -> Bits:
        return _unpacked(population, self.n_bits)

    def masks(self, population: Population) -> Bits:
        return self.unpack(population)[:, self.mask_start :]

    def genes_on(self, population: Population) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The row and the gene of each that is on, row after row. Only words that have any are unpacked."""
        words = np.flatnonzero(population)
        bits = np.flatnonzero(_unpacked(population.reshape(-1, 1)[words], 32))
        rows, positions = np.divmod(32 * words[bits >> 5] + (bits & 31), 32 * self.n_words)
        in_mask = positions >= self.mask_start
        return rows[in_mask], positions[in_mask] - self.mask_start

    def decode(self, population: Population) -> Candidates:
        bits, length = self.unpack(population), self.parameter_bits
        masks, powers = bits[:, self.mask_start :], 2 ** np.arange(length, dtype=np.uint64)
        C, gamma, *epsilon = (
            field.decode(bits[:, start : start + length] @ powers, length)
            for field, start in zip(self.fields, range(0, self.mask_start, length), strict=True)
        )
        if self.relative_gamma:
            gamma = gamma / sum_selected(self.genes.variances, masks)
        return Candidates(C, gamma, masks, *epsilon)


def _unpacked(population: Population, n_bits: int) -> Bits:
    as_bytes = np.ascontiguousarray(population, "<u4").view(np.uint8)
    return np.unpackbits(as_bytes, axis=1, count=n_bits, bitorder="little").view(np.bool_)


def sum_selected(values: NDArray[np.float64], masks: Bits) -> NDArray[np.float64]:
    """Added gene after gene, as the kernels do: `sum` would pair the terms, and round otherwise."""
    rows, genes = np.divmod(np.flatnonzero(masks), masks.shape[1])  # `nonzero` is far slower in two dimensions
    return np.bincount(rows, values[genes], len(masks)).astype(np.float64)
