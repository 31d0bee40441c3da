"""The order in which the threads take a job's work.

A *path* is a piece of it: one mask, gamma and epsilon, solved on some splits at one C after another, its *points*.
A candidate whose C is not in the task's `C_path` is a path of one point on all the splits.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates
from gasvm_gpu.engines.protocols import Task

Numbers = NDArray[np.int64]

_MOST_POINTS = 32  # the vote keeps a fit for each
_WIDEST_RISE = 2.0**24  # raising C multiplies the gradient's rounding by as much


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
