"""The shape of a solver block and its tunable sizes, the memory that it works in, and how many a budget pays for."""

from dataclasses import dataclass, replace
from math import inf

from gasvm_gpu.engines.cuda.device import attributes
from gasvm_gpu.engines.cuda.program import Program
from gasvm_gpu.engines.cuda.transfer import Struct, bytes_of
from gasvm_gpu.engines.fast_solver import CUDA_HEADROOM, CUDA_SLOW_FLOAT64, DEFINES, ENTRANTS, NEWTON_COST, SQUARE

# As in kernels/state.cuh.
_PROGRESS_BYTES = 128
_SCRATCH_VECTORS = 4

FEWEST_CACHE_LINES = ENTRANTS  # a Newton round needs the rows of all its entrants at once
_RESERVED_SHARED_BYTES = 1024  # what the driver keeps for each block
_SLOW_FLOAT64_RATIO = 16  # of float32's rate to float64's, from which CUDA_SLOW_FLOAT64 applies

_FILES = (
    *("team.cuh", "jobs.cuh", "state.cuh", "kernel_rows.cuh"),
    *("smo.cuh", "basis.cuh", "newton.cuh", "fit.cuh", "solver.cu"),
)


@dataclass(frozen=True)
class Tier:
    """One build of the solver. A problem gets it by the number of rows in its largest pair of classes."""

    max_rows: float
    threads: int  # a multiple of 32
    threads_per_multiprocessor: int  # sets the compiler's limit on registers: 65,536 over this
    basis_capacity: int  # SMO alone solves a fit with more free rows than this; a multiple of 4
    panel: int  # entries of the Newton factor that a thread loads at once: fewer waits, more registers
    tile: int  # columns of that factor that are read twice in a row: fewer misses of the cache, more barriers
    in_shared: bool = True  # where `Resident` of kernels/state.cuh is

    @property
    def program(self) -> Program:
        sizes = {"THREADS": self.threads, "THREADS_PER_MULTIPROCESSOR": self.threads_per_multiprocessor}
        sizes |= {"PANEL": self.panel, "TILE": self.tile, "RESIDENT_IN_SHARED": int(self.in_shared)}
        return Program(_FILES, (*DEFINES, *sizes.items()))

    @property
    def static_shared_bytes(self) -> int:
        """No less than the program declares: a test holds the compiler's figure against it."""
        return 8 * self.threads + 512

    def __str__(self) -> str:
        return f"its solver of {self.threads} threads{'' if self.in_shared else ' in global memory'}"


@dataclass(frozen=True)
class Tuning:
    """These come from static counts, not from a card: bench/gpu_sweep.py tries others on one."""

    # These change the order of roundings, and so a score within the tolerance. None may depend on the batch.
    tiers: tuple[Tier, ...] = (
        Tier(max_rows=320, threads=32, threads_per_multiprocessor=512, basis_capacity=256, panel=12, tile=16),
        Tier(max_rows=1536, threads=128, threads_per_multiprocessor=512, basis_capacity=512, panel=12, tile=16),
        Tier(max_rows=inf, threads=512, threads_per_multiprocessor=512, basis_capacity=1024, panel=8, tile=64),
    )
    newton_square_cost: float = NEWTON_COST * SQUARE
    newton_cube_cost: float = NEWTON_COST

    # These change no score.
    slice_cycles: int = 80_000_000  # the length of a launch: about 50 ms
    pieces_per_block: int = 4  # with fewer candidates for each block, a candidate's fits are spread over blocks
    memory_share: float = 0.7  # of what is free, for the blocks' workspaces
    ample_cache_lines: int = 1024  # where memory is short, blocks are given up before their caches fall below this

    def tier(self, n_rows: int) -> Tier:
        """The first that is meant for so many, or else the last."""
        return next((tier for tier in self.tiers if n_rows <= tier.max_rows), self.tiers[-1])

    def pace(self) -> Struct:
        factor = CUDA_SLOW_FLOAT64 if attributes()["SingleToDoublePrecisionPerfRatio"] >= _SLOW_FLOAT64_RATIO else 1.0
        square, cube = factor * self.newton_square_cost, factor * self.newton_cube_cost
        return Struct("Pace", self, newton_square_cost=square, newton_cube_cost=cube)


TUNING = Tuning()
# The smaller tiers fit in the shared memory of every card, so only the last needs its other variant.
VARIANTS = (*TUNING.tiers, replace(TUNING.tiers[-1], in_shared=False))


class Block:
    """Its tier follows from the problem and the card, never from the batch or from free memory."""

    def __init__(self, tuning: Tuning, n_columns: int, n_places: int, largest_pair: int) -> None:
        self.sizes, tier, card = (n_columns, n_places, largest_pair), tuning.tier(largest_pair), attributes()
        self.n_columns, self.n_places, self.max_rows = n_columns, n_places, largest_pair + -largest_pair % 16
        self.basis_capacity = min(tier.basis_capacity, self.max_rows + CUDA_HEADROOM)
        self.scratch_length = max(tier.threads, self.basis_capacity + ENTRANTS)
        # The arrays of `Resident` in kernels/state.cuh.
        self.resident_bytes = (8 + 8 + 4 + 4 + 1 + 1 + 1) * self.max_rows + (4 + 4) * (self.basis_capacity + ENTRANTS)

        static_bytes, scratch_bytes = tier.static_shared_bytes, 8 * _SCRATCH_VECTORS * self.scratch_length
        fits = static_bytes + scratch_bytes + self.resident_bytes <= card["MaxSharedMemoryPerBlockOptin"]
        self.tier = replace(tier, in_shared=tier.in_shared and fits)
        self.shared_bytes = scratch_bytes + self.tier.in_shared * self.resident_bytes  # dynamic
        all_shared_bytes = self.shared_bytes + static_bytes + _RESERVED_SHARED_BYTES
        by_memory = card["MaxSharedMemoryPerMultiprocessor"] // all_shared_bytes
        self.per_multiprocessor = max(1, min(tier.threads_per_multiprocessor // tier.threads, by_memory))
        self.per_card = self.per_multiprocessor * card["MultiProcessorCount"]
        self.least_bytes = bytes_of([self.workspace(1, FEWEST_CACHE_LINES)])

    def with_caches(self, budget: int, n_pieces: int, ample_cache_lines: int) -> Struct:
        """The workspace with the largest caches that fit in `budget` bytes, or else the smallest."""
        fixed_bytes, line_bytes = bytes_of([self.workspace(1, 0)]), 4 * (self.n_places + 1)
        ample = max(FEWEST_CACHE_LINES, min(self.max_rows, ample_cache_lines))
        n_blocks = max(1, min(n_pieces, self.per_card, budget // (fixed_bytes + ample * line_bytes)))
        cache_lines = (budget // n_blocks - fixed_bytes) // line_bytes
        return self.workspace(n_blocks, max(FEWEST_CACHE_LINES, min(self.n_places, cache_lines)))

    def workspace(self, n_pieces: int, cache_lines: int, matrix_entries: int = 0) -> Struct:
        """None of its sizes changes a score."""
        n_blocks, capacity, cached = min(n_pieces, self.per_card), self.basis_capacity, not matrix_entries
        return Struct(
            "Workspace",
            self,
            progress=(n_blocks, _PROGRESS_BYTES),
            resident=(n_blocks, self.resident_bytes),
            gradient=(n_blocks, self.max_rows),
            applied=(n_blocks, self.max_rows),
            listed=(n_blocks, self.max_rows),
            selected=(n_blocks, self.n_columns),
            norms=(n_blocks, self.n_places),
            cache=(matrix_entries or n_blocks * cache_lines * self.n_places,),
            line_place=(n_blocks, cached * cache_lines),
            place_line=(n_blocks, cached * self.n_places),
            directions=(n_blocks, capacity * (capacity + 1) // 2),
            ridge=(n_blocks, capacity),
            coupling=(n_blocks, (capacity + ENTRANTS) * ENTRANTS),
            max_columns=self.n_columns,
            max_places=self.n_places,
            cache_lines=cache_lines,
            whole_matrices=not cached,
        )
