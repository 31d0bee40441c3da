"""An `Evolve` as the kernels take it: twins of the structs in kernels/islands.cuh, chromosome.cu and fitness.cu.

They are made as those of jobs.py are. A caller may hold -5 for -5.0: hence the conversions.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gasvm_gpu.core import chromosome, fitness, operators
from gasvm_gpu.core.chromosome import Field
from gasvm_gpu.core.philox import threshold
from gasvm_gpu.engines.cuda.device import DeviceArray
from gasvm_gpu.engines.cuda.jobs import Results
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, Program
from gasvm_gpu.engines.cuda.transfer import Blank

PROGRAM = Program(
    (
        *("philox.cuh", "sums.cuh", "jobs.cuh", "chromosome.cu", "islands.cuh"),
        *("selection.cu", "operators.cu", "repeats.cu", "fitness.cu", "summary.cu"),
    ),
    (
        ("ADDING_TRIES", operators.ADDING_TRIES),
        ("BLOCK_THREADS", BLOCK_THREADS),
        *zip(("EVEN_SCATTERED_SIZE", "ODD_SCATTERED_SIZE"), operators.SCATTERED_SIZES, strict=True),
        ("SCALED_MUTATION_FLOOR", operators.SCALED_MUTATION_FLOOR),
        ("TOURNAMENT_SIZE", operators.TOURNAMENT_SIZE),
        ("WHEEL_RESOLUTION", repr(operators.WHEEL_RESOLUTION)),
        ("WORST_ERROR", repr(fitness.WORST_ERROR)),
    ),
)


@dataclass(frozen=True, eq=False)
class Genes:
    count: int
    prices: DeviceArray
    sizes: DeviceArray
    required: DeviceArray
    variances: DeviceArray
    max_size: int
    required_size: int


@dataclass(frozen=True, eq=False)
class Layout:
    parameter_bits: int
    C: Field
    gamma: Field
    epsilon: Field
    n_fields: int
    relative_gamma: bool
    genes: Genes

    @classmethod
    def of(cls, layout: chromosome.Layout) -> Self:
        genes = layout.genes
        twin = Genes(
            count=len(genes),
            prices=genes.prices.astype(np.float64),
            sizes=genes.sizes.astype(np.int32),
            required=layout.required,
            variances=genes.variances.astype(np.float64),
            max_size=int(min(genes.max_size, genes.sizes.sum())),
            required_size=int(genes.sizes[genes.required].sum()),
        )
        C, gamma, epsilon = (
            Field(float(field.low), float(field.high), bool(field.exponential))
            for field in (layout.C, layout.gamma, layout.epsilon or layout.C)
        )
        return cls(int(layout.parameter_bits), C, gamma, epsilon, len(layout.fields), bool(layout.relative_gamma), twin)


@dataclass(frozen=True)
class Breeding:
    n_elites: int
    n_guided: int
    tournament: bool
    uniform_crossover: bool
    crossover_limit: np.uint64
    parameter_mutation_limit: np.uint64
    scaled_mutation: bool
    mask_mutation_limit: np.uint64

    @classmethod
    def of(cls, breeding: operators.Breeding) -> Self:
        return cls(
            n_elites=int(breeding.n_elites),
            n_guided=int(min(breeding.n_guided, breeding.population_size)),
            tournament=bool(breeding.tournament),
            uniform_crossover=bool(breeding.uniform_crossover),
            crossover_limit=np.uint64(threshold(breeding.crossover_rate)),
            parameter_mutation_limit=np.uint64(threshold(breeding.parameter_mutation_rate)),
            scaled_mutation=breeding.mask_mutation_rate is None,
            mask_mutation_limit=np.uint64(threshold(breeding.mask_mutation_rate or 0.0)),
        )


@dataclass(frozen=True)
class Objective:
    accuracy_weight: float
    feature_weight: float
    reciprocal: bool
    cost_scale: float
    measure: int
    average: int
    positive: int

    @classmethod
    def of(cls, objective: fitness.Objective) -> Self:
        weights = float(objective.accuracy_weight), float(objective.feature_weight)
        metric = (int(getattr(objective.metric, name, 0)) for name in ("measure", "average", "positive"))
        return cls(*weights, bool(objective.reciprocal), float(objective.cost_scale), *metric)


@dataclass(frozen=True, eq=False)
class Generation:
    words: DeviceArray = None
    fitness: DeviceArray = None
    score: DeviceArray = None
    unconverged: DeviceArray = None
    size: int = 0

    @classmethod
    def blank(cls, n_islands: int, size: int, n_words: int) -> Self:
        fitness, score, unconverged = (Blank(dtype, n_islands, size) for dtype in (np.float64, np.float64, np.bool_))
        return cls(Blank(np.uint32, n_islands, size, n_words), fitness, score, unconverged, size)


@dataclass(frozen=True, eq=False)
class Scratch:
    wheels: DeviceArray
    slots: DeviceArray
    slot_of: DeviceArray
    is_repeat: DeviceArray
    C: DeviceArray
    gamma: DeviceArray
    epsilon: DeviceArray
    n_slots: int

    @classmethod
    def blank(cls, n_islands: int, size: int, n_parents: int) -> Self:
        n_slots = 2 * (size + n_parents)  # the hash table is at most half full
        wheels, slots = Blank(np.uint64, n_islands, n_parents), Blank(np.int32, n_islands, n_slots)
        slot_of, is_repeat = Blank(np.int32, n_islands, size), Blank(np.bool_, n_islands, size)
        C, gamma, epsilon = (Blank(np.float64, n_islands, size) for _ in range(3))
        return cls(wheels, slots, slot_of, is_repeat, C, gamma, epsilon, n_slots)


@dataclass(frozen=True, eq=False)
class Search:
    layout: Layout
    breeding: Breeding
    objective: Objective
    seeds: DeviceArray
    initial_limits: DeviceArray
    keeps_scores: DeviceArray
    parents: Generation
    children: Generation
    scratch: Scratch
    summary: DeviceArray
    number: int
    n_kinds: int
    n_islands: int
    first_island: int
    first_chromosome: int


@dataclass(frozen=True, eq=False)
class Solved:
    results: Results
    given_scores: DeviceArray
    search: int
    first_index: int
    first_candidate: int
    count: int
    n_splits: int
    n_classes: int
    total_weight: float
    spread: float
