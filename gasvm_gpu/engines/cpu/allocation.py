"""Laying a problem out for the solver, and the memory that a thread needs for it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from gasvm_gpu.core.problem import Folds, Problem
from gasvm_gpu.engines.cpu import state
from gasvm_gpu.engines.cpu.state import DOUBLES, FLOATS, Splits, Struct, Table, Workspace
from gasvm_gpu.engines.fast_solver import ENTRANTS
from gasvm_gpu.errors import InputError
from gasvm_gpu.svm.kernels import KERNEL_NAMES

MAX_BASIS = 1024
MOST_KERNEL_BYTES = 1 << 30
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_LEAST_LINES = 17  # the solver holds four rows at a time, and the cache protects half its lines, less an outsider's
_FITS_BYTES = 64 << 20


def free_bytes() -> int:
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no container, or one whose limit is "max"
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def kernel_budget() -> int:
    """The bytes for all threads' kernel rows."""
    return min(MOST_KERNEL_BYTES, free_bytes() // 2)


def table_of(problem: Problem) -> Table:
    (n_rows, n_columns), dual, kernel = problem.matrix.shape, problem.dual, problem.kernel
    columns = np.zeros((n_columns, _padded(n_rows + 1)), np.float32)
    columns[:, :n_rows] = problem.matrix.T
    sizes, pair_rows = np.bincount(problem.labels, minlength=problem.n_classes).tolist(), problem.largest_pair
    fields: list[Any] = [n_rows, n_columns, problem.n_classes, problem.n_pairs, problem.targets is not None]
    fields += _padded(n_rows) + FLOATS * (problem.n_classes + 1), pair_rows, min(MAX_BASIS, pair_rows + 3 * ENTRANTS)
    fields += columns.shape[1], columns, problem.column_gene.astype(np.int32), problem.labels.astype(np.int32)
    fields += np.argsort(problem.labels, kind="stable"), np.cumsum([0, *sizes])
    two_sided = np.ones(n_rows) if dual.censored is None else 1.0 - dual.censored
    fields += np.ascontiguousarray(dual.linear, np.float64), two_sided, *dual.lower, *dual.upper
    fields += KERNEL_NAMES.index(kernel.name), kernel.degree, kernel.coef0
    return Table(*fields)


def splits_of(folds: Folds, problem: Problem) -> Splits:
    is_trained, is_held = folds.weights.max(axis=0) > 0, np.bincount(folds.slot_row, minlength=problem.n_rows) > 0
    trained, outsiders = is_trained.nonzero()[0], (is_held & ~is_trained).nonzero()[0]
    section = folds.slot_split * problem.n_classes + problem.labels[folds.slot_row]
    slots, rows = section.argsort(kind="stable"), np.concatenate([trained, outsiders])
    first_held = section[slots].searchsorted(np.arange(folds.n_splits * problem.n_classes + 1))
    held = first_held, folds.slot_row[slots].astype(np.int64), slots, folds.score_weights[slots]
    weights, bucket_mask = np.ascontiguousarray(folds.weights, np.float64), (2 << len(rows).bit_length()) - 1
    used = len(trained), len(rows), rows, bucket_mask
    return Splits(folds.n_splits, folds.n_slots, np.diff(folds.first_slot).max(), weights, *used, *held)


def splits_at_once(table: Table, splits: Splits, n_points: int) -> int:
    """How many splits' fits are saved before their vote."""
    return min(splits.n_splits, max(1, _FITS_BYTES // max(1, 8 * _saved_beta(table) * n_points)))


def _saved_beta(table: Table) -> int:
    return table.n_classes * table.most_positions if table.n_classes > 2 else 0


class Sizes(NamedTuple):
    """The room that a job needs. A workspace with more gives the same results."""

    positions: int
    columns: int
    pair_rows: int
    basis: int
    points: int
    weights: int
    class_blocks: int
    saved_beta: int
    saved_bias: int
    saved_known: int

    @classmethod
    def of(cls, table: Table, splits: Splits, n_saved: int) -> "Sizes":
        positions, n_classes = table.most_positions, table.n_classes
        return cls(
            *(max(positions, table.column_length, n_classes), table.n_columns, table.pair_rows, table.basis_capacity),
            *(positions * table.n_columns, positions * splits.n_splits),
            positions * _padded(table.pair_rows) if n_classes > 2 else 0,  # or the pair's rows are all there is
            *(n_saved * each for each in (_saved_beta(table), n_classes**2, splits.most_held * n_classes)),
        )


class Memory:
    """One thread's workspace, which grows to the largest job that it has met."""

    def __init__(self, kernel_bytes: int, n_threads: int) -> None:
        self._kernel_bytes, self.n_threads = kernel_bytes // n_threads, n_threads
        self.stop, self._sizes = np.zeros(1, np.int64), Sizes(*[0] * len(Sizes._fields))
        self._parts: dict[type[Struct], tuple[Any, Any]] = {}  # the sizes of each, and itself

    def with_room_for(self, needed: Sizes) -> Workspace:
        if (sizes := Sizes(*map(max, self._sizes, needed))) != self._sizes:
            self._require_room(needed)
            self.space, self._sizes = self._allocated(sizes), sizes
        return self.space

    def _require_room(self, sizes: Sizes) -> None:
        """Refuse a job whose threads would not fit even with the smallest cache."""
        of_positions = sizes.positions * (4 * _LEAST_LINES + 8 * len(state.Fit.array_types()))
        needed = self.n_threads * (of_positions + 4 * sizes.points + 8 * (sizes.weights + sizes.saved_beta))
        if needed > (free := free_bytes()):
            raise InputError(
                f"this problem needs {needed / 2**20:,.1f} MiB on {self.n_threads} threads, and {free / 2**20:,.1f} "
                "MiB is free; use fewer jobs, rows or columns"
            )

    def _allocated(self, sizes: Sizes) -> Workspace:
        """Kernel values are kept as far as there is room: first the cache, then class blocks, then distances."""
        length, capacity, size, room = _padded(sizes.pair_rows), sizes.basis, sizes.positions, self._kernel_bytes // 4
        cache = (length + FLOATS) * min(sizes.pair_rows + 1, max(_LEAST_LINES, room // (length + FLOATS)))
        blocks = min(max(0, room - cache), sizes.class_blocks)
        distances = min(max(0, room - cache - blocks), size**2)
        of_selection = {"columns": sizes.columns, "weights": sizes.weights, "linear": 2 * size, "buckets": 4 * size}
        of_kernel = {"cache": cache, "class_blocks": blocks, "distances": distances, "points": sizes.points}
        of_basis = {"directions": (capacity + 2 * DOUBLES) ** 2 // 2, "is_member": length, "rotations": 3 * capacity}
        return Workspace(
            self._part(state.Selection, size, **of_selection),
            self._part(state.Kernel, size, **of_kernel, cache_size=cache, blocks_size=blocks, distances_size=distances),
            self._part(state.Fit, length),
            self._part(state.Basis, capacity, **of_basis),
            self._part(state.Round, capacity, coupling=(capacity + ENTRANTS) * ENTRANTS),
            self._part(state.SavedFits, size, beta=sizes.saved_beta, bias=sizes.saved_bias, known=sizes.saved_known),
        )

    def _part(self, cls: type[Struct], usual_size: int, **sizes: int) -> Any:
        """A struct of zeroed arrays, of the usual size unless named. One whose sizes are as before keeps its pages."""
        if self._parts.get(cls, [None])[0] != (usual_size, sizes):
            arrays = {name: _zeros(sizes.get(name, usual_size), dtype) for name, dtype in cls.array_types().items()}
            arrays |= {"stop": self.stop} if "stop" in arrays else {}
            self._parts[cls] = (usual_size, sizes), cls(**sizes | arrays)
        return self._parts[cls][1]


def _padded(count: int) -> int:
    return -(-count // FLOATS) * FLOATS


def _zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """On a cache line's boundary, with room for a vector to reach past the end. A huge one is mapped as it is used."""
    size = count * np.dtype(dtype).itemsize + 128
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)
