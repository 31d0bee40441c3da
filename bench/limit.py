"""How far a kernel row and an SMO step are from what one core of this machine could do.

For each row of the table, with d selected columns, and counting a fused multiply-add as two operations:

- A kernel row takes a difference and a multiply-add per column, and 18 operations for 2^x - 1. It reads 4 d bytes and
  writes 4.
- An SMO step takes 4 operations to update the gradient and choose i, 3 to choose j, and 4 on integers for a root and to
  tag positions. It reads or writes five vectors of its own or lately read, 20 bytes, and two kernel rows, 8 bytes.

The limit is the longer of the times that the operations and the bytes would take alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from bench.ceilings import bytes_per_second, float32_operations_per_second, least_seconds
from bench.datasets import read_set, scaled_problem
from bench.record import Record, figure, print_table
from gasvm_gpu.engines.cpu.allocation import Sizes, allocate_workspace, splits_of, table_of
from gasvm_gpu.engines.cpu.fit import refresh_gradient, seed_fold, start_cold
from gasvm_gpu.engines.cpu.kernel_rows import compute_entries, open_kernel, open_pair
from gasvm_gpu.engines.cpu.selection import select
from gasvm_gpu.engines.cpu.smo import smo_run
from gasvm_gpu.engines.cpu.state import Splits, Table, Workspace
from gasvm_gpu.engines.cpu.structs import Bytes, Struct
from gasvm_gpu.evaluation.speed import Workload

Entry = dict[str, Any]
SETS = {"quick": ("heart",), "full": ("heart", "german", "spambase")}
WORKING_SETS = {"16 KB": 16 << 10, "256 KB": 256 << 10, "8 MB": 8 << 20, "256 MB": 256 << 20}
_C, _GAMMA, _STEPS = 1024.0, 0.125, 3_000  # a fit that plain SMO is long over
_KERNEL_ROWS = 2_000


@dataclass(eq=False)
class _Mask(Struct):
    genes: Bytes


def run(size: str, sets: Sequence[str] | None) -> None:
    record, rate = Record("limit", size), float32_operations_per_second()
    bandwidths = {label: bytes_per_second(n_bytes) for label, n_bytes in WORKING_SETS.items()}
    record.add("ceilings", {"operations_per_second": rate, "bytes_per_second": bandwidths})
    rows = [["Arithmetic in float32", f"{figure(rate / 1e9)} G operations/s"]]
    rows += [[f"Reading {label}", f"{figure(bandwidth / 1e9)} GB/s"] for label, bandwidth in bandwidths.items()]
    print_table("Ceilings of one core", ["Work", "Measured"], rows)

    rows = []
    for name in sets or SETS[size]:
        for piece, entry in _measure(name, rate).items():
            record.add(f"{name}: {piece}", entry)
            counts = (f"{entry[key]:,}" for key in ("operations", "bytes"))
            times = (figure(1e9 * entry[key]) for key in ("seconds", "limit_seconds"))
            share = f"{entry['limit_seconds'] / entry['seconds']:.0%}"
            rows.append([f"{name}, {piece}", *counts, *times, entry["bound_by"], share])
    print_table(
        "Distance from the limit",
        ["Piece", "Operations", "Bytes", "Measured, ns", "Limit, ns", "Set by", "Share of the limit's speed"],
        rows,
        "Every second column is selected, and the step's kernel rows are cached. The limit is the longer of the times "
        "for the operations at the arithmetic ceiling and for the bytes at the rate of reading their working set.",
    )


def _measure(name: str, rate: float) -> dict[str, Entry]:
    problem = scaled_problem(*read_set(name))
    table, splits = table_of(problem), splits_of(Workload.standard(problem, 1).folds, problem)
    space = allocate_workspace(Sizes.of(table, splits, 1), 1 << 30, np.zeros(1, np.int64))
    mask = (np.arange(problem.column_gene.max() + 1) % 2 == 0).astype(np.uint8)
    _select(table, splits, space, _Mask(mask))
    n_rows, n_columns = int(space.selection.class_size[:2].sum()), int(mask[problem.column_gene].sum())

    row_seconds = least_seconds(lambda: _kernel_rows(space, n_rows)) / _KERNEL_ROWS
    row_bytes = 4 * (n_columns + 1) * n_rows
    n_steps, n_lines = _smo_steps(table, space, _STEPS)
    set_up = least_seconds(lambda: _smo_steps(table, space, 1))
    step_seconds = (least_seconds(lambda: _smo_steps(table, space, _STEPS)) - set_up) / (n_steps - 1)
    step_traffic = [(20 * n_rows, 16 * n_rows), (8 * n_rows, 4 * n_rows * n_lines)]
    return {
        "kernel row": _against_limit(row_seconds, (3 * n_columns + 18) * n_rows, [(row_bytes, row_bytes)], rate),
        "SMO step": _against_limit(step_seconds, 11 * n_rows, step_traffic, rate) | {"steps": n_steps},
    }


def _against_limit(seconds: float, operations: int, traffic: list[tuple[int, int]], rate: float) -> Entry:
    """`traffic` holds the bytes moved and the size of the working set that they come from."""
    limits = {
        "operations": operations / rate,
        "bytes": sum(moved / bytes_per_second(working_set) for moved, working_set in traffic),
    }
    counts = {"operations": operations, "bytes": sum(moved for moved, _ in traffic)}
    bound_by = max(limits, key=limits.__getitem__)
    return {**counts, "seconds": seconds, "limit_seconds": limits[bound_by], "bound_by": bound_by}


@njit
def _select(table: Table, splits: Splits, space: Workspace, mask: _Mask) -> None:
    select(table, splits, space.selection, mask.genes)
    open_kernel(space.kernel, table, space.selection, _GAMMA, False)
    open_pair(space.kernel, space.selection, 0, 1)


@njit
def _kernel_rows(space: Workspace, n_rows: int) -> None:
    for turn in range(_KERNEL_ROWS):
        compute_entries(space.kernel, turn & 31, 0, n_rows, space.fits.kernel_row)


@njit
def _smo_steps(table: Table, space: Workspace, budget: int) -> tuple[int, int]:
    """From nothing, on the first split. Returns the steps taken and the kernel rows in the cache."""
    kernel, fit = space.kernel, space.fit
    start_cold(space.selection, kernel, fit, space.basis)
    seed_fold(table, space.selection, kernel, fit, space.basis, _C, space.selection.weights)
    refresh_gradient(kernel, fit)
    return smo_run(kernel, fit, 1e-3, budget), kernel.hand
