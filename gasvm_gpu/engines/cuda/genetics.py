"""The breeder's program, the three ways to launch its kernels, and a `Plan` as the structs that they take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gasvm_gpu.core import chromosome, fitness, operators
from gasvm_gpu.core.philox import threshold
from gasvm_gpu.engines.cuda.device import DeviceArray, cupy
from gasvm_gpu.engines.cuda.program import Program, blocks_for
from gasvm_gpu.engines.cuda.transfer import upload

RANKING_FAN = 32  # runs merged by one launch
_THREADS = 128
_LONE_THREADS = 512
_WARP_LANES = 32

PROGRAM = Program(
    ("philox.cuh", "sums.cuh", "chromosome.cu", "selection.cu", "operators.cu", "fitness.cu", "cache.cu", "summary.cu"),
    (
        ("ADDING_TRIES", operators.ADDING_TRIES),
        ("LONE_THREADS", _LONE_THREADS),
        ("HASH_BITS", 32),
        ("RANKING_FAN", RANKING_FAN),
        ("SCALED_MUTATION_FLOOR", operators.SCALED_MUTATION_FLOOR),
        ("TOURNAMENT_SIZE", operators.TOURNAMENT_SIZE),
        ("WHEEL_RESOLUTION", repr(operators.WHEEL_RESOLUTION)),
        ("WORST_ERROR", repr(fitness.WORST_ERROR)),
    ),
)


def launch_threads(kernel: str, count: int, *arguments: object) -> None:
    PROGRAM.kernel(kernel).launch(blocks_for(count, _THREADS), _THREADS, *arguments)


def launch_warps(kernel: str, count: int, *arguments: object) -> None:
    launch_threads(kernel, count * _WARP_LANES, *arguments)


def launch_block(kernel: str, *arguments: object) -> None:
    PROGRAM.kernel(kernel).launch(1, _LONE_THREADS, *arguments)


# A value's type decides its bytes, and a caller may hold -5 for -5.0: hence the conversions below.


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
    C: chromosome.Field
    gamma: chromosome.Field
    relative_gamma: bool
    genes: Genes
    epsilon: chromosome.Field
    n_fields: int

    @property
    def n_words(self) -> int:
        return self.genes.required.size

    @classmethod
    def of(cls, layout: chromosome.Layout) -> Self:
        genes = layout.genes
        required = np.concatenate([np.zeros(layout.mask_start, np.bool_), genes.required])
        on_device = Genes(
            count=len(genes),
            prices=upload(genes.prices.astype(np.float64)),
            sizes=upload(genes.sizes.astype(np.int32)),
            required=upload(layout.pack(required[None])),
            variances=upload(genes.variances.astype(np.float64)),
            max_size=int(min(genes.max_size, genes.sizes.sum())),
            required_size=int(genes.sizes[genes.required].sum()),
        )
        C, gamma, epsilon = (
            chromosome.Field(float(field.low), float(field.high), bool(field.exponential))
            for field in (layout.C, layout.gamma, layout.epsilon or layout.C)
        )
        return cls(
            int(layout.parameter_bits), C, gamma, bool(layout.relative_gamma), on_device, epsilon, len(layout.fields)
        )


@dataclass(frozen=True, eq=False)
class Breeding:
    population_size: int
    n_elites: int
    initial_limits: DeviceArray
    n_kinds: int
    tournament: bool
    uniform_crossover: bool
    crossover_limit: np.uint64
    parameter_mutation_limit: np.uint64
    scaled_mutation: bool
    mask_mutation_limit: np.uint64

    @classmethod
    def of(cls, breeding: operators.Breeding, layout: chromosome.Layout) -> Self:
        limits = operators.initial_limits(breeding.initial_density, layout)[0]
        return cls(
            population_size=int(breeding.population_size),
            n_elites=int(breeding.n_elites),
            initial_limits=upload(limits),
            n_kinds=len(limits),
            tournament=bool(breeding.tournament),
            uniform_crossover=bool(breeding.uniform_crossover),
            crossover_limit=np.uint64(threshold(breeding.crossover_rate)),
            parameter_mutation_limit=np.uint64(threshold(breeding.parameter_mutation_rate)),
            scaled_mutation=breeding.mask_mutation_rate is None,
            mask_mutation_limit=np.uint64(threshold(breeding.mask_mutation_rate or 0.0)),
        )


@dataclass(frozen=True)
class Key:
    seed: np.uint64
    generation: np.uint32


@dataclass(frozen=True)
class Objective:
    accuracy_weight: float
    feature_weight: float
    reciprocal: bool
    cost_scale: float

    @classmethod
    def of(cls, objective: fitness.Objective) -> Self:
        weights = float(objective.accuracy_weight), float(objective.feature_weight)
        return cls(*weights, bool(objective.reciprocal), float(objective.cost_scale))


@dataclass(frozen=True, eq=False)
class Outcomes:
    """What is known of scored chromosomes. Each array has one entry for each."""

    fitness: DeviceArray
    score: DeviceArray
    converged: DeviceArray

    @classmethod
    def empty(cls, count: int) -> Self:
        return cls(*(cupy().empty(count, dtype) for dtype in (np.float64, np.float64, np.bool_)))
