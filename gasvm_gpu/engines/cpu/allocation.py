"""Laying a problem out for the solver, and the memory that a thread needs for it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

from gasvm_gpu.core.problem import Folds, Problem
from gasvm_gpu.engines.cpu.state import Basis, Fit, Kernel, PairFits, Round, Rows, Selection, Splits, Workspace
from gasvm_gpu.engines.cpu.structs import DOUBLES, FLOATS, Struct
from gasvm_gpu.engines.fast_solver import ENTRANTS, Places
from gasvm_gpu.errors import InputError
from gasvm_gpu.svm import kernels

MAX_BASIS = 1024
MOST_KERNEL_BYTES = 1 << 30
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_LEAST_LINES = 16  # the solver holds four rows at a time, and the cache protects half its lines
_FITS_BYTES = 64 << 20

AnyStruct = TypeVar("AnyStruct", bound=Struct)


class Shelves(NamedTuple):
    """The sizes of a `PairFits`."""

    n_rungs: int
    n_splits: int
    most_turns: int


def free_bytes() -> int:
    free = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):  # no container, or one whose limit is "max"
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def kernel_budget() -> int:
    """The bytes for all threads' kernel rows."""
    return min(MOST_KERNEL_BYTES, free_bytes() // 2)


def require_room(rows: Rows, n_threads: int) -> None:
    """Refuse a problem whose threads would not fit even with the smallest cache."""
    per_place = 4 * (rows.n_columns + _LEAST_LINES) + 8 * (len(Fit.array_types()) + rows.n_classes)
    needed, free = n_threads * rows.n_places * per_place, free_bytes()
    if needed > free:
        raise InputError(
            f"this problem needs {needed / 2**20:,.1f} MiB on {n_threads} threads, and {free / 2**20:,.1f} MiB is "
            "free; use fewer jobs, rows or columns"
        )


def sorted_rows(problem: Problem) -> tuple[Rows, Places]:
    places, dual = Places.of(problem.labels, problem.n_classes, FLOATS), problem.dual
    columns = np.zeros((problem.matrix.shape[1], _padded(problem.n_rows + 1)), np.float32)
    columns[:, : problem.n_rows] = problem.matrix.T
    place_row = np.full(places.count, problem.n_rows, np.int32)
    place_row[places.of_row] = np.arange(problem.n_rows)
    layout = int(problem.n_classes), places.count, len(columns), columns.shape[1], places.class_start, places.class_size
    arrays = columns, place_row, problem.column_gene.astype(np.int32), places.spread(dual.linear)
    return Rows(*layout, *arrays, *dual.lower, *dual.upper, problem.targets is not None), places


def sorted_splits(folds: Folds, problem: Problem, rows: Rows, places: Places) -> Splits:
    slot_split = np.repeat(np.arange(folds.n_splits), np.diff(folds.first_slot))
    section = slot_split * rows.n_classes + problem.labels[folds.slot_row]
    turn_slot = np.argsort(section, kind="stable").astype(np.int64)
    first_turn = np.searchsorted(section[turn_slot], np.arange(folds.n_splits * rows.n_classes + 1)).astype(np.int64)
    turn_place, weights = places.of_row[folds.slot_row[turn_slot]], places.spread(folds.weights)
    used = np.array(weights.any(axis=0), np.uint8)
    used[turn_place] = 1
    turns = first_turn, turn_place, turn_slot, folds.score_weights[turn_slot]
    return Splits(folds.n_splits, folds.n_slots, weights, used, *turns)


def allocate_workspace(rows: Rows, form: kernels.Kernel, shelves: Shelves, kernel_bytes: int) -> Workspace:
    """`kernel_bytes` bounds the kernel values and distances that are kept. It never changes a result."""
    n_rows = int(np.sort(rows.class_size)[-2:].sum())
    length, capacity = _padded(n_rows), min(MAX_BASIS, n_rows + 3 * ENTRANTS)
    sizes = {"directions": (capacity + 2 * DOUBLES) ** 2 // 2, "is_member": length, "rotations": 3 * capacity}
    basis, fit = _allocated(Basis, capacity, sizes, capacity=capacity), _allocated(Fit, length, {})
    state = _allocated(Round, capacity, {"coupling": (capacity + ENTRANTS) * ENTRANTS})
    kernel = replace(_kernel(rows, form, n_rows, kernel_bytes // 4), stop=fit.stop)
    return Workspace(_selection(rows), kernel, fit, basis, state, _pair_fits(rows, shelves))


def _selection(rows: Rows) -> Selection:
    own = {name: getattr(rows, name).copy() for name in ("class_start", "class_size", "place_row")}
    kept = replace(rows, linear=_zeros(2 * rows.n_places, np.float64), **own)
    n_buckets = 2 << rows.n_places.bit_length()
    sizes = {"columns": rows.n_columns, "hashes": rows.column_length, "buckets": n_buckets}
    return _allocated(Selection, rows.n_places, sizes, rows=kept, bucket_mask=n_buckets - 1)


def _kernel(rows: Rows, form: kernels.Kernel, n_rows: int, n_values: int) -> Kernel:
    """The cache has the first claim on the values, then each class's own block, then the distances."""
    stride, widths = _padded(n_rows) + FLOATS, np.diff(rows.class_start)
    cache_size = stride * min(n_rows, max(_LEAST_LINES, n_values // stride))
    left = max(0, n_values - cache_size)
    own_size = min(left, int(widths @ widths)) if rows.n_classes > 2 else 0  # or the pair's rows are all there is
    distances_size = min(left - own_size, rows.n_places**2)
    sizes = {"cache": cache_size, "own_blocks": own_size, "distances": distances_size}
    numbers = {"kind": kernels.KERNEL_NAMES.index(form.name), "degree": form.degree, "coef0": form.coef0}
    numbers |= {"cache_size": cache_size, "own_size": own_size, "distances_size": distances_size}
    return _allocated(Kernel, rows.n_places, sizes | {"points": rows.n_columns * rows.n_places}, **numbers)


def shelves_for(rows: Rows, jobs: Sequence[Folds], n_rungs: int) -> Shelves:
    """With room for any of the jobs."""
    at_a_time = max(1, _FITS_BYTES // max(1, 8 * _beta_per_shelf(rows) * n_rungs))
    most_turns = max(end - start for folds in jobs for start, end in pairwise(folds.first_slot.tolist()))
    return Shelves(n_rungs, min(at_a_time, max(folds.n_splits for folds in jobs)), most_turns)


def with_shelves(space: Workspace, rows: Rows, wanted: Shelves) -> Workspace:
    fits = space.fits
    if (fits.n_rungs, fits.n_splits) == wanted[:2] and fits.most_turns >= wanted.most_turns:
        return space
    return replace(space, fits=_pair_fits(rows, wanted))


def _pair_fits(rows: Rows, shelves: Shelves) -> PairFits:
    n_classes, count = rows.n_classes, shelves.n_rungs * shelves.n_splits
    each = {"beta": _beta_per_shelf(rows), "bias": n_classes**2, "own_decisions": shelves.most_turns * n_classes}
    return _allocated(PairFits, rows.n_places, {name: count * size for name, size in each.items()}, **shelves._asdict())


def _beta_per_shelf(rows: Rows) -> int:
    return rows.n_classes * rows.n_places if rows.n_classes > 2 else 0


def _allocated(cls: type[AnyStruct], usual_size: int, sizes: dict[str, int], **others: Any) -> AnyStruct:
    """A struct of zeroed arrays, of the usual size unless named."""
    arrays = {name: _zeros(sizes.get(name, usual_size), dtype) for name, dtype in cls.array_types().items()}
    return cls(**arrays, **others)


def _padded(count: Any) -> Any:
    return -(-count // FLOATS) * FLOATS


def _zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """On a cache line's boundary, with room for a vector to reach past the end. Pages cost nothing until used."""
    size = count * np.dtype(dtype).itemsize + 128
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype)
