"""What a launch of the solver is given, and what it reports. The classes are twins of those in kernels/state.cuh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import numpy as np

from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.cuda.device import DeviceArray, cupy
from gasvm_gpu.engines.cuda.operators import ranking
from gasvm_gpu.engines.cuda.program import Program, blocks_for
from gasvm_gpu.engines.cuda.transfer import upload
from gasvm_gpu.engines.cuda.workspace import Block, Tuning
from gasvm_gpu.engines.fast_solver import CUDA_SLOW_FLOAT64, Places
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job
from gasvm_gpu.svm.kernels import KERNEL_NAMES
from gasvm_gpu.svm.vote import class_pairs

EFFORT_PROGRAM = Program(("effort.cu",))
_THREADS = 128
_MOST_STEPS = 2**30  # the kernel counts a fit's steps in an int
_FEWEST_ROWS = 16  # of a kernel matrix in one job, which first finds the candidate's columns


@dataclass(frozen=True, eq=False)
class Rows:
    columns: DeviceArray  # (columns, places) float32
    column_gene: DeviceArray  # (columns,) int32
    class_start: DeviceArray  # (classes + 1,) int32
    pair_classes: DeviceArray  # (pairs, 2) int32
    linear: DeviceArray  # (sides, places) float64
    n_columns: int
    n_places: int
    n_pairs: int
    first_lower: float
    second_lower: float
    first_upper: float
    second_upper: float
    kernel: int
    degree: int
    coef0: float

    @classmethod
    def of(cls, problem: Problem, places: Places) -> Self:
        columns, dual, kernel, starts = (
            places.spread(problem.matrix.T),
            problem.dual,
            problem.kernel,
            places.class_start,
        )
        boxes = *dual.lower, *dual.upper
        if problem.targets is not None:  # a pair whose second class is empty, and a box for each sign
            starts, boxes = starts[[0, 1, 1]], (dual.lower[0], 0.0, 0.0, dual.upper[1])
        pairs = np.array(class_pairs(len(starts) - 1), np.int32)
        arrays = map(upload, (columns, problem.column_gene, starts.astype(np.int32), pairs, places.spread(dual.linear)))
        form = KERNEL_NAMES.index(kernel.name), int(kernel.degree), float(kernel.coef0)
        return cls(*arrays, len(columns), places.count, len(pairs), *boxes, *form)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class Splits:
    weights: DeviceArray  # (splits, places) float64
    slot_place: DeviceArray  # (slots,) int32
    first_slot: DeviceArray  # (splits + 1,) int32
    first_split: DeviceArray  # (tasks + 1,) int32

    @classmethod
    def of(cls, of_tasks: Sequence[Folds], places: Places) -> Self:
        weights = np.concatenate([places.spread(folds.weights) for folds in of_tasks])
        slot_place = places.of_row[np.concatenate([folds.slot_row for folds in of_tasks])].astype(np.int32)
        first_slot = _starts(np.concatenate([np.diff(folds.first_slot) for folds in of_tasks]), np.int32)
        first_split = _starts([folds.n_splits for folds in of_tasks], np.int32)
        return cls(*map(upload, (weights, slot_place, first_slot, first_split)))


class JobKind(IntEnum):
    PAIR_RUN = 0
    ONE_FIT = 1
    ROW_RUN = 2


@dataclass(frozen=True, eq=False)
class Batch:
    C: DeviceArray
    gamma: DeviceArray
    masks: DeviceArray
    epsilon: DeviceArray | None
    order: DeviceArray
    first_candidate: DeviceArray
    first_value: DeviceArray
    decisions: DeviceArray
    converged: DeviceArray
    n_iter: DeviceArray
    n_genes: int
    n_jobs: int
    jobs_per_candidate: int
    job_kind: JobKind
    job_size: int
    tol: float
    max_iter: int
    seeding: bool
    newton_square_cost: float
    newton_cube_cost: float
    slice_cycles: np.int64

    @classmethod
    def of(cls, jobs: Sequence[Job], tuning: Tuning, block: Block) -> Self:
        """A candidate is cut into jobs only to keep the card busy. The tasks differ only in their folds."""
        work, problem = [(job.candidates, job.task) for job in jobs], jobs[0].problem
        cp, task, n_pairs = cupy(), work[0][1], problem.n_pairs
        candidates = Candidates.joined([each for each, _ in work], cp.concatenate) if len(work) > 1 else work[0][0]
        count, first_value = len(candidates), _starts([len(each) * t.folds.n_slots * n_pairs for each, t in work])
        if task.few_fits:
            kind, size, jobs_each = JobKind.ONE_FIT, 1, n_pairs * max(t.folds.n_splits for _, t in work)
        else:
            kind, size = JobKind.PAIR_RUN, blocks_for(n_pairs, _jobs_wanted(count, tuning, block))
            jobs_each = blocks_for(n_pairs, size)
        float64_cost = CUDA_SLOW_FLOAT64 if block.limits.float64_slowdown >= tuning.slow_float64_ratio else 1.0
        return cls(
            C=candidates.C,
            gamma=candidates.gamma,
            masks=candidates.masks,
            epsilon=None if problem.targets is None else candidates.epsilon,
            order=likely_longest_first(candidates),
            first_candidate=upload(_starts([len(each) for each, _ in work], np.int32)),
            first_value=upload(first_value),
            decisions=cp.empty(int(first_value[-1]), np.float64),
            converged=cp.ones(count, np.bool_),
            n_iter=cp.zeros(count, np.uint64),
            n_genes=candidates.masks.shape[1],
            n_jobs=count * jobs_each,
            jobs_per_candidate=jobs_each,
            job_kind=kind,
            job_size=size,
            tol=float(task.tol),
            max_iter=STEP_LIMIT if task.max_iter is None else min(int(task.max_iter), _MOST_STEPS),
            seeding=task.max_iter is None,
            newton_square_cost=float64_cost * tuning.newton_square_cost,
            newton_cube_cost=float64_cost * tuning.newton_cube_cost,
            slice_cycles=np.int64(tuning.slice_cycles),
        )

    def of_kernel_rows(self, tuning: Tuning, block: Block) -> Self:
        """The jobs that fill each candidate's kernel matrix, four rows at a time."""
        count = len(self.C)
        size = max(_FEWEST_ROWS, 4 * blocks_for(block.n_places // 4, _jobs_wanted(count, tuning, block)))
        each = blocks_for(block.n_places, size)
        return replace(self, n_jobs=count * each, jobs_per_candidate=each, job_kind=JobKind.ROW_RUN, job_size=size)


def _jobs_wanted(count: int, tuning: Tuning, block: Block) -> int:
    """From each of `count` candidates."""
    return blocks_for(tuning.jobs_per_block * block.per_card, count)


def _starts(lengths: Sequence[int] | np.ndarray, dtype: type = np.int64) -> np.ndarray:
    return np.cumsum([0, *lengths]).astype(dtype)


def likely_longest_first(candidates: Candidates) -> DeviceArray:
    count, n_genes = candidates.masks.shape
    effort = cupy().empty(count, np.float64)
    arguments = candidates.C, candidates.gamma, candidates.masks, count, n_genes, effort
    EFFORT_PROGRAM.kernel("guess_effort").launch(blocks_for(count, _THREADS), _THREADS, *arguments)
    return ranking(effort, count)


@dataclass(frozen=True)
class Tally:
    """On the device, an array of uint64 in this order."""

    jobs_taken: int = 0  # and the times that a block found the queue empty
    jobs_finished: int = 0
    smo_steps: int = 0
    newton_steps: int = 0
    kernel_rows: int = 0
