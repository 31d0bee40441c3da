"""An `Evolve` as the structs of kernels/islands.cuh and chromosome.cu, and the program that takes them.

A number's type decides its bytes, and a caller may hold -5 for -5.0: hence the conversions.
"""

import numpy as np

from gasvm_gpu.core import fitness, operators
from gasvm_gpu.core.chromosome import Layout
from gasvm_gpu.core.philox import threshold
from gasvm_gpu.engines.cuda.device import DeviceArray
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, Program
from gasvm_gpu.engines.cuda.transfer import Blank, Struct
from gasvm_gpu.engines.requests import Evolve

SUMMARY = np.dtype("f8, f8, f8, i4, i4")  # as in kernels/summary.cu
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


def search_of(request: Evolve, layout: Struct, parents: Struct, keeps_scores: list[bool]) -> Struct:
    """Its place in the launch is settled later."""
    plan, n_islands, size = request.plan, len(request.tasks), int(request.plan.breeding.population_size)
    limits = None if request.number else operators.initial_limits(request.densities, plan.layout)
    outcomes = (Blank(dtype, n_islands, size) for dtype in (np.float64, np.float64, np.bool_))
    n_slots = 2 * (size + parents.size)  # the hash table is at most half full
    return Struct(
        layout=layout,
        breeding=_breeding(plan.breeding),
        objective=_objective(plan.objective),
        seeds=request.seeds,
        initial_limits=limits,
        keeps_scores=np.array(keeps_scores, np.bool_),
        parents=parents,
        children=generation_of(Blank(np.uint32, n_islands, size, plan.layout.n_words), *outcomes),
        scratch=Struct(
            wheels=Blank(np.uint64, n_islands, parents.size),
            slots=Blank(np.int32, n_islands, n_slots),
            slot_of=Blank(np.int32, n_islands, size),
            is_repeat=Blank(np.bool_, n_islands, size),
            **{name: Blank(np.float64, n_islands, size) for name in ("C", "gamma", "epsilon")},
            n_slots=n_slots,
        ),
        summary=Blank(np.uint8, SUMMARY.itemsize + 4 * plan.layout.n_words),
        number=int(request.number),
        n_kinds=0 if limits is None else limits.shape[1],
        n_islands=n_islands,
        first_island=0,
        first_chromosome=0,
    )


def generation_of(
    words: DeviceArray = None, fitness: DeviceArray = None, score: DeviceArray = None, unconverged: DeviceArray = None
) -> Struct:
    size = 0 if words is None else words.shape[1]
    return Struct(words=words, fitness=fitness, score=score, unconverged=unconverged, size=size)


def layout_of(layout: Layout) -> Struct:
    genes, fields = layout.genes, {"C": layout.C, "gamma": layout.gamma, "epsilon": layout.epsilon or layout.C}
    return Struct(
        parameter_bits=int(layout.parameter_bits),
        **{
            name: Struct(low=float(field.low), high=float(field.high), exponential=bool(field.exponential))
            for name, field in fields.items()
        },
        n_fields=len(layout.fields),
        relative_gamma=bool(layout.relative_gamma),
        genes=Struct(
            count=len(genes),
            prices=genes.prices.astype(np.float64),
            sizes=genes.sizes.astype(np.int32),
            required=layout.required,
            variances=genes.variances.astype(np.float64),
            max_size=int(min(genes.max_size, genes.sizes.sum())),
            required_size=int(genes.sizes[genes.required].sum()),
        ),
    )


def _breeding(breeding: operators.Breeding) -> Struct:
    return Struct(
        n_elites=int(breeding.n_elites),
        n_guided=int(min(breeding.n_guided, breeding.population_size)),
        tournament=bool(breeding.tournament),
        uniform_crossover=bool(breeding.uniform_crossover),
        crossover_limit=np.uint64(threshold(breeding.crossover_rate)),
        parameter_mutation_limit=np.uint64(threshold(breeding.parameter_mutation_rate)),
        scaled_mutation=breeding.mask_mutation_rate is None,
        mask_mutation_limit=np.uint64(threshold(breeding.mask_mutation_rate or 0.0)),
    )


def _objective(objective: fitness.Objective) -> Struct:
    return Struct(
        accuracy_weight=float(objective.accuracy_weight),
        feature_weight=float(objective.feature_weight),
        reciprocal=bool(objective.reciprocal),
        cost_scale=float(objective.cost_scale),
        **{name: int(getattr(objective.metric, name, 0)) for name in ("measure", "average", "positive")},
    )
