"""The `cpu` engine's scorer. Each thread takes whole jobs while there are any, and then helps with the others'.

A job's queue is made of *paths*: one mask, gamma and epsilon, solved on some splits at one C after another, its
*points*. A candidate whose C is not in the task's `C_path` is a path of one point on all the splits.
"""

import threading
import time
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines import fast_solver
from gasvm_gpu.engines.cpu import allocation
from gasvm_gpu.engines.cpu.allocation import Memory, Sizes
from gasvm_gpu.engines.cpu.loading import load_solver
from gasvm_gpu.engines.cpu.state import Splits, Table, Work, Workspace
from gasvm_gpu.engines.pair_fits import score_by_precision
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, Task, ignore
from gasvm_gpu.engines.threads import Threads

_RUNS_PER_THREAD = 16  # at least, so that the threads end together
_MOST_IN_A_ROW = 32
_ROWS_FOR_HELP = 12_000  # in a class pair
_LEAST_KNOWN = 1e-6  # however small `tol` is, a gradient's sign is not trusted nearer to zero
_ON_REQUEST = "predictions", "decisions", "errors", "coefficients", "biases"
_MOST_POINTS = 32  # the vote keeps a fit for each
_WIDEST_RISE = 2.0**24  # raising C multiplies the gradient's rounding by as much

Numbers = NDArray[np.int64]


class CpuScorer:
    def __init__(self, n_threads: int, kernel_bytes: int | None = None) -> None:
        self._n_threads, self._threads = n_threads, Threads()
        self._kernel_bytes = kernel_bytes or allocation.kernel_budget()
        self._idle: list[Memory] = []  # kept, so that their pages are not mapped anew for every batch
        self._known = WeakKeyDictionary[Problem, tuple[Table, WeakKeyDictionary[Folds, Splits]]]()
        self._solve = load_solver()  # now, before a time limit starts to run

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        return score_by_precision(self._score, jobs, poll, self._n_threads)

    def _score(self, jobs: Sequence[Job], poll: Poll) -> list[Scores]:
        n_threads = min(self._n_threads, sum(len(job.candidates) for job in jobs))
        least_runs = max(1, _RUNS_PER_THREAD * n_threads // len(jobs)) if n_threads > 1 else 1
        # In large fits, threads that have none of their own compute kernel entries, and need no memory.
        is_large = max(2 * job.problem.n_rows // max(2, job.problem.n_classes) for job in jobs) >= _ROWS_FOR_HELP
        n_sharing = n_threads if is_large else self._n_threads
        # Threads that are stopped may run on for a moment, so their memory is only taken back if they all end.
        memories, self._idle = [memory for memory in self._idle if memory.n_threads == n_sharing], []
        memories += [Memory(self._kernel_bytes, n_sharing) for _ in range(n_threads - len(memories))]
        n_finished, n_reported = np.zeros(1, np.int64), 0
        # A thread lays out its own jobs while the others solve, and several in a row, since a fit empties the cache.
        locks, laid_out = [threading.Lock() for _ in jobs], dict[int, tuple[Work, Sizes, Scores]]()
        numbers, in_a_row = range(len(jobs)), min(_MOST_IN_A_ROW, len(jobs) // self._n_threads**2 + 1)
        untaken = iter([numbers[start : start + in_a_row] for start in numbers[::in_a_row]])
        working = dict[Memory, tuple[Work, Workspace] | None].fromkeys(memories[:n_threads])

        def lay_out(number: int) -> tuple[Work, Sizes, Scores]:
            with locks[number]:
                if number not in laid_out:
                    laid_out[number] = self._lay_out(jobs[number], least_runs, n_finished)
            return laid_out[number]

        def work(number: int) -> None:
            if number < n_threads:
                try:
                    solve(memories[number])
                finally:
                    del working[memories[number]]
            while is_large and (others := list(working.values())):
                if other := others[number % len(others)]:
                    self._solve(other[0], other[1], True)
                time.sleep(0)

        def solve(memory: Memory) -> None:
            taken = chain.from_iterable(list(map(lay_out, some)) for some in untaken)
            for job, sizes, _ in chain(taken, map(lay_out, reversed(numbers))):
                if memory.stop[0]:
                    return
                if job.n_taken[0] < job.n_runs:
                    working[memory] = own = job, memory.with_room_for(sizes)
                    self._solve(*own, False)

        def report() -> None:
            nonlocal n_reported
            before, n_reported = n_reported, int(n_finished[0])
            poll(n_reported - before)

        try:
            self._threads.run([partial(work, n) for n in range(self._n_threads if is_large else n_threads)], report)
        except BaseException:
            for memory in memories:
                memory.stop[0] = 1
            raise
        self._idle = memories
        scores = [lay_out(number)[2] for number in numbers]
        return [
            own if job.problem.censored is None or own.decisions is None else job.scores_of(own.decisions, own)
            for job, own in zip(jobs, scores, strict=True)
        ]

    def _lay_out(self, job: Job, least_runs: int, n_finished: NDArray[np.int64]) -> tuple[Work, Sizes, Scores]:
        problem, candidates, task, scores = job.problem, job.candidates, job.task, job.blank_scores()
        if problem.censored is not None:  # its score is counted afterwards, from the decision values
            scores = replace(scores, decisions=np.empty((len(candidates), task.folds.n_slots, 1)))
        if problem not in self._known:
            self._known[problem] = allocation.table_of(problem), WeakKeyDictionary()
        table, known = self._known[problem]
        splits = known.get(task.folds) or known.setdefault(task.folds, allocation.splits_of(task.folds, problem))
        gamma = candidates.gamma if "gamma" in problem.kernel.uses else np.ones(len(candidates))
        n_points, queue = max(map(len, segments_of(task)), default=1), queue_of(candidates, task, least_runs)
        at_once, loose = allocation.splits_at_once(table, splits, n_points), task.tol >= fast_solver.LOOSE_TOL
        limit = fast_solver.LOOSE_STEPS * (table.pair_rows + fast_solver.STEP_OVERHEAD) if loose else STEP_LIMIT
        work = Work(
            *(table, splits, *queue, len(queue.first_of_run) - 1, np.zeros(1, np.int64), n_finished),
            gamma=np.array(gamma, np.float64),
            epsilon=np.array(candidates.epsilon, np.float64) * table.regression,
            n_genes=candidates.masks.shape[1],
            masks=np.array(candidates.masks, np.uint8, order="C"),
            tol=task.tol,
            seeded_tol=min(task.tol, Task.tol),
            max_iter=int(limit) if task.max_iter is None else task.max_iter,
            may_seed=replace(task, tol=0.0).allows_seeding,
            least_known=np.inf if task.keep_decisions else max(0.1 * task.tol, _LEAST_KNOWN),
            splits_at_once=at_once,
            confusion=scores.confusion,
            converged=scores.converged.view(np.uint8),
            n_iter=scores.n_iter,
            keep_predictions=scores.predictions is not None,
            keep_decisions=scores.decisions is not None,
            keep_coefficients=scores.coefficients is not None,
            **{name: getattr(scores, name) for name in _ON_REQUEST},
        )
        return work, Sizes.of(table, splits, n_points * at_once), scores


class Queue(NamedTuple):
    """Equal masks are together, and among them equal gammas."""

    point_C: NDArray[np.float64]
    point_candidate: Numbers  # -1 where a path only passes; never at its end
    paths: Numbers  # (paths, 6): first and end point, first and end split, whether on `C_path`, and the mask's number
    first_of_run: Numbers  # (runs + 1,): a thread takes a run of paths at a time


def queue_of(candidates: Candidates, task: Task, least_runs: int) -> Queue:
    """A run shares its mask's set-up. It is cut short only so that there are `least_runs` to deal to the threads."""
    (order, masks), n_splits = _by_mask(candidates, least_runs > 1), task.folds.n_splits
    if segments := segments_of(task):
        # A path's splits start cold, so they can go to different threads.
        point_C, point_candidate, paths = _paths(candidates, order, masks, segments, n_splits, least_runs > 1)
    else:
        point_C, point_candidate = candidates.C[order], order
        paths, points = np.zeros((len(order), 6), np.int64), np.arange(len(order) + 1)
        paths[:, 0], paths[:, 1], paths[:, 3], paths[:, 5] = points[:-1], points[1:], n_splits, masks
    among_equals = np.arange(len(paths)) - paths[:, 5].searchsorted(paths[:, 5])
    first_of_run = np.concatenate([(among_equals % max(1, len(paths) // least_runs) == 0).nonzero()[0], [len(paths)]])
    return Queue(np.asarray(point_C, np.float64), point_candidate, paths, first_of_run)


def segments_of(task: Task) -> list[list[float]]:
    """The task's `C_path`, cut where a fit must start anew."""
    segments: list[list[float]] = []
    for C in task.C_path if task.max_iter is None else ():
        if not segments or len(segments[-1]) == _MOST_POINTS or _WIDEST_RISE * segments[-1][0] < C:
            segments.append([])
        segments[-1].append(C)
    return segments


def _by_mask(candidates: Candidates, is_shared: bool) -> tuple[Numbers, Numbers]:
    """The order, and the masks' numbers in it. If threads share the job, masks come by their likely longest fit."""
    order, numbers = candidates.longest_first() if is_shared else np.arange(len(candidates)), dict[bytes, int]()
    packed = np.ascontiguousarray(np.packbits(candidates.masks, axis=1)[order])
    keys = packed.view(f"V{packed.shape[1]}").ravel().tolist()
    masks = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    grouped = np.lexsort((-candidates.gamma[order], masks))
    return order[grouped], masks[grouped]


def _paths(
    candidates: Candidates, order: Numbers, masks: Numbers, segments: Sequence[list[float]], n_splits: int, apart: bool
) -> tuple[NDArray[np.float64], Numbers, Numbers]:
    located = {C: (number, point) for number, segment in enumerate(segments) for point, C in enumerate(segment)}
    parameters, copies = np.column_stack(candidates.parameters).tolist(), Counter[Hashable]()
    groups: dict[Hashable, tuple[int, list[float], dict[int, int]]] = {}
    for candidate, mask in zip(order.tolist(), masks.tolist(), strict=True):
        C, *others = parameters[candidate]
        number, point = located.get(C, (-1, 0))
        key = mask, *others, number
        copies[key, point] += 1  # a point has one candidate
        segment = segments[number] if C in located else [C]
        groups.setdefault((key, copies[key, point]), (mask, segment, {}))[2][point] = candidate
    point_C, point_candidate, paths = list[float](), list[int](), list[tuple[int, ...]]()
    for mask, segment, at_point in groups.values():
        first, count, on_path = len(point_C), max(at_point) + 1, segment[0] in located
        point_C += segment[:count]
        point_candidate += [at_point.get(point, -1) for point in range(count)]
        step = 1 if apart and on_path else n_splits
        paths += [(first, first + count, split, split + step, on_path, mask) for split in range(0, n_splits, step)]
    return np.array(point_C), np.array(point_candidate, np.int64), np.array(paths, np.int64).reshape(-1, 6)
