"""The order in which the threads take a batch's work.

A *climb* is a piece of it: one mask, gamma and epsilon, solved at one C after another, its *rungs*, on some splits.
A candidate that is on no path of C is a climb of one rung on all the splits.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates
from gasvm_gpu.engines.cpu.state import Queue
from gasvm_gpu.engines.protocols import Task

Numbers = NDArray[np.int64]

_MOST_RUNGS = 32  # the vote keeps a fit for each
_WIDEST_RISE = 2.0**24  # raising C multiplies the gradient's rounding by as much
_RUNS_PER_THREAD = 16  # at least, so that the threads end together


def queue_of(candidates: Candidates, task: Task, n_threads: int, n_jobs: int) -> Queue:
    """For one of so many jobs that are scored together."""
    order, masks = _by_mask(candidates)
    if ladders := ladders_of(task):
        # A climb's splits start cold, so they can go to different threads.
        rung_C, rung_candidate, climbs = _climbs(candidates, order, masks, ladders, task.folds.n_splits, n_threads > 1)
    else:
        rung_C, rung_candidate, climbs = candidates.C[order], order, np.empty((6, len(order)), np.int64)
        climbs[0] = np.arange(len(order))
        climbs[1], climbs[2], climbs[3], climbs[4], climbs[5] = climbs[0] + 1, 0, task.folds.n_splits, True, masks
    masks, first_of_run = climbs[5], np.arange(climbs.shape[1] + 1)
    if (longest_run := len(masks) * n_jobs // (_RUNS_PER_THREAD * max(n_threads, 1))) > 1:
        among_equals = first_of_run - np.searchsorted(masks, np.append(masks, len(order)))
        first_of_run = first_of_run[among_equals % longest_run == 0]
    runs = len(first_of_run) - 1, first_of_run, *np.zeros((2, 8), np.int64)
    return Queue(np.asarray(rung_C, np.float64), rung_candidate, *climbs, *runs)


def ladders_of(task: Task) -> list[list[float]]:
    """The task's path, cut where a climb must start anew."""
    ladders: list[list[float]] = []
    for C in task.C_path if task.max_iter is None else ():
        if not ladders or len(ladders[-1]) == _MOST_RUNGS or _WIDEST_RISE * ladders[-1][0] < C:
            ladders.append([])
        ladders[-1].append(C)
    return ladders


def _by_mask(candidates: Candidates) -> tuple[Numbers, Numbers]:
    """The order, and the masks' numbers in it. A mask's candidates all come at the turn of its likely longest."""
    order, numbers = candidates.longest_first(), dict[bytes, int]()
    packed = np.packbits(candidates.masks[order], axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel().tolist()
    masks = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    grouped = np.lexsort((-candidates.gamma[order], masks))
    return order[grouped], masks[grouped]


def _climbs(
    candidates: Candidates, order: Numbers, masks: Numbers, ladders: Sequence[list[float]], n_splits: int, apart: bool
) -> tuple[NDArray[np.float64], Numbers, Numbers]:
    """Each rung's C and candidate, and the six numbers that a `Queue` has of each climb."""
    place = {C: (number, rung) for number, ladder in enumerate(ladders) for rung, C in enumerate(ladder)}
    parameters, copies = np.column_stack(candidates.parameters).tolist(), Counter[Hashable]()
    groups: dict[Hashable, tuple[int, list[float], dict[int, int]]] = {}
    for candidate, mask in zip(order.tolist(), masks.tolist(), strict=True):
        C, *others = parameters[candidate]
        number, rung = place.get(C, (-1, 0))
        key = mask, *others, number
        copies[key, rung] += 1  # a rung has one candidate
        ladder = ladders[number] if C in place else [C]
        groups.setdefault((key, copies[key, rung]), (mask, ladder, {}))[2][rung] = candidate
    rung_C, rung_candidate, climbs = list[float](), list[int](), list[tuple[int, ...]]()
    for mask, ladder, on_rung in groups.values():
        first, count, seeded = len(rung_C), max(on_rung) + 1, ladder[0] not in place
        rung_C += ladder[:count]
        rung_candidate += [on_rung.get(rung, -1) for rung in range(count)]
        step = 1 if apart and not seeded else n_splits
        climbs += [(first, first + count, split, split + step, seeded, mask) for split in range(0, n_splits, step)]
    return np.array(rung_C), np.array(rung_candidate, np.int64), np.array(climbs, np.int64).reshape(-1, 6).T.copy()
