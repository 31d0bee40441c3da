"""Rows of the kernel matrix, in the form with a zero diagonal that svm/dual.py derives.

Every kernel is computed from minus the squared distances of a mask's points. Each sum takes the columns in their order,
so a distance has the same bits from a row alone or from the whole matrix.
"""

import math
from typing import Any

import numpy as np

from gasvm_gpu.engines.cpu import simd
from gasvm_gpu.engines.cpu.compiling import ZERO, compiled, exchange, fetch_and_add, inlined, is_set, offset
from gasvm_gpu.engines.cpu.simd import copy_chosen, filled, load, load_widened, maximum, store
from gasvm_gpu.engines.cpu.state import DOUBLES, FLOATS, Floats, Kernel, Selection, Table
from gasvm_gpu.svm.kernels import KERNEL_NAMES

_FARTHEST = 1e18  # a coordinate is cut off here, so that a difference is never infinity minus infinity
# The whole matrix is quicker from this many columns, and one more for so many positions: large fits need fewer rows.
_WIDE, _ROWS_PER_COLUMN = 32, 32
_NARROW = 3  # columns, whose distances are as quick to compute as to read
_BLOCK = 64  # columns that stay in the processor's cache while every pair of positions is visited
_RBF, _LINEAR, _POLY, _LAPLACE = map(KERNEL_NAMES.index, ("rbf", "linear", "poly", "laplace"))
_ROUNDER = 1.5 * 2**23 + 127  # adding it rounds a float32 to an integer, and leaves that as a biased exponent
_LEAST_EXPONENT = -40.0
_ROWS_PER_WEIGHT = 8  # with fewer, the linear kernel's rows are as cheap as its weights
_PIECE = 2400  # entries: a whole number of `_fill_row`'s vectors, and a few microseconds
# (2^z - 1) / z on [-1/2, 1/2], interpolated at the Chebyshev points: within a rounding of float32.
_P0, _P1, _P2, _P3, _P4, _P5 = 0.693147188, 0.240226508, 0.0555035711, 0.00961808256, 0.00133908634, 0.000154531629


@compiled
def select_points(kernel: Kernel, table: Table, selection: Selection, is_shared: bool) -> None:
    """Distances are kept if the mask `is_shared` by several gammas, or is wide."""
    n_selected, n_positions = selection.n_columns, selection.n_positions
    for column in range(n_selected):
        source = offset(table.columns, selection.columns[column] * table.column_length)
        for t in range(0, n_positions, FLOATS):
            copy_chosen(offset(kernel.points, column * n_positions + t), source, offset(selection.row_at, t))
    for t in range(0, n_selected * n_positions, FLOATS):
        store(kernel.points, t, maximum(-maximum(-load(kernel.points, t), -_FARTHEST), -_FARTHEST))
    kernel.n_positions, kernel.n_selected = n_positions, n_selected
    kernel.first_outsider = selection.class_start[selection.n_classes]
    wide = n_selected >= _WIDE + n_positions // _ROWS_PER_COLUMN
    kernel.has_distances = (wide | is_shared & (n_selected > _NARROW)) & (n_positions**2 <= kernel.distances_size)
    for t in range(0, n_positions, FLOATS):
        store(kernel.row_known, t, wide)
    if kernel.has_distances & wide:
        _fill_matrix(kernel)


@inlined
def _fill_matrix(kernel: Kernel) -> None:
    """From the diagonal down, four rows of a vector at a time. The rest is its mirror image."""
    size, distances = kernel.n_positions, kernel.distances
    for first in range(0, kernel.n_selected, _BLOCK):
        n_columns, block = min(_BLOCK, kernel.n_selected - first), offset(kernel.points, first * size)
        for t in range(0, 0 if is_set(kernel.stop) else size, FLOATS):
            for position in range(t, size, 4):
                sums, own, others = offset(distances, position * size + t), offset(block, position), offset(block, t)
                a = b = c = d = filled(sums, 0.0)
                if first > 0:
                    a, b, c, d = load(sums, 0), load(sums, size), load(sums, 2 * size), load(sums, 3 * size)
                for _ in range(n_columns):
                    x = load(others, 0)
                    gap_a, gap_b, gap_c, gap_d = x - own[0], x - own[1], x - own[2], x - own[3]
                    a, b, c, d = a - gap_a * gap_a, b - gap_b * gap_b, c - gap_c * gap_c, d - gap_d * gap_d
                    own, others = offset(own, size), offset(others, size)
                store(sums, 0, a)
                store(sums, size, b)
                store(sums, 2 * size, c)
                store(sums, 3 * size, d)
    for lane in range(FLOATS):
        kernel.below[lane] = lane * size
    for t in range(FLOATS, size, FLOATS):
        for position in range(t):
            copy_chosen(offset(distances, position * size + t), offset(distances, t * size + position), kernel.below)


@inlined
def distances_from(kernel: Kernel, position: int, start: int, count: int, scratch: Floats) -> Floats:
    """To the `count` positions from `start`, rounded up to whole vectors: in the matrix, or put in `scratch`."""
    if not kernel.has_distances:
        _fill_row(kernel, position, start, count, scratch)
        return scratch
    row = offset(kernel.distances, position * kernel.n_positions)
    if not kernel.row_known[position]:
        _fill_row(kernel, position, ZERO, kernel.first_outsider, row)
        kernel.row_known[position] = 1
    return offset(row, start)


@compiled
def _fill_row(kernel: Kernel, position: int, start: int, count: int, row: Floats) -> None:
    """Three sums at once hide the latency of each, even if some are repeats. Four would not fit AVX2's registers."""
    points, n_columns, size = kernel.points, kernel.n_selected, kernel.n_positions
    for t in range(0, count, 3 * FLOATS):
        last = (count - 1 - t) & -FLOATS
        at_b, at_c = min(FLOATS, last), min(2 * FLOATS, last)
        a = b = c = filled(points, 0.0)
        own, others = offset(points, position), offset(points, start + t)
        for _ in range(n_columns):
            gap_a, gap_b, gap_c = load(others, 0) - own[0], load(others, at_b) - own[0], load(others, at_c) - own[0]
            a, b, c = a - gap_a * gap_a, b - gap_b * gap_b, c - gap_c * gap_c
            own, others = offset(own, size), offset(others, size)
        store(row, t, a)
        store(row, t + at_b, b)
        store(row, t + at_c, c)


@compiled
def open_kernel(kernel: Kernel, table: Table, selection: Selection, gamma: float) -> None:
    """Begin a gamma, on the points that are selected."""
    kernel.kind, kernel.degree, kernel.coef0 = table.kernel_kind, table.degree, table.coef0
    kernel.gamma, kernel.rate, kernel.pair = gamma, min(max(gamma / math.log(2.0), 1e-37), 1e38), -1
    if kernel.kind == _LINEAR or kernel.kind == _POLY:
        _compute_norms(kernel)
    end, room = 0, kernel.blocks_size if selection.n_classes > 2 else 0
    for label in range(selection.n_classes):
        start, width = selection.class_start[label], selection.class_start[label + 1] - selection.class_start[label]
        for position in range(start, start + width):
            kernel.block_start[position], kernel.block_known[position] = end if end + width <= room else -1, 0
            end += width


@inlined
def _compute_norms(kernel: Kernel) -> None:
    for t in range(0, kernel.n_positions, DOUBLES):
        squares = filled(kernel.norms, 0.0)
        for column in range(kernel.n_selected):
            values = load_widened(kernel.points, column * kernel.n_positions + t)
            squares = squares + values * values
        store(kernel.norms, t, kernel.gamma * squares + kernel.coef0)


@compiled
def open_pair(kernel: Kernel, selection: Selection, first: int, second: int) -> None:
    """Begin a class pair, with no other's rows in the cache."""
    if kernel.pair == first * selection.n_classes + second:
        return
    kernel.pair = first * selection.n_classes + second
    kernel.first_position, kernel.n_first = selection.class_start[first], selection.class_size[first]
    kernel.second_position = selection.class_start[second]
    kernel.n_second = selection.class_size[second] * (first != second)
    n_rows = kernel.n_first + kernel.n_second
    kernel.stride = padded(n_rows) + FLOATS  # the second class's last vector may reach past the padding
    kernel.n_lines = min(n_rows, kernel.cache_size // kernel.stride - 1)
    kernel.hand, kernel.has_weights = 0, (kernel.kind == _LINEAR) & (_ROWS_PER_WEIGHT * kernel.n_selected < n_rows)
    for row in range(n_rows):
        kernel.row_line[row] = -1


@inlined
def padded(count: int) -> int:
    return (count + FLOATS - 1) & -FLOATS


@inlined
def kernel_row(kernel: Kernel, row: int) -> Floats:
    """The pair's row. It stays valid until half as many rows have been asked for as the cache has lines."""
    line = np.int64(kernel.row_line[row])
    if line < 0:
        line = _fill_line(kernel, row)
    kernel.clock += 1
    kernel.line_used[line] = kernel.clock
    return offset(kernel.cache, (line + 1) * kernel.stride)


@compiled
def _fill_line(kernel: Kernel, row: int) -> Any:
    line, n_lines = kernel.hand, kernel.n_lines
    if line >= n_lines:
        while kernel.clock - kernel.line_used[kernel.hand % n_lines] < n_lines // 2:
            kernel.hand += 1
        line = kernel.hand % n_lines
        kernel.row_line[kernel.line_row[line]] = -1
    kernel.hand += 1
    kernel.row_line[row], kernel.line_row[line] = line, row

    fill_pair(kernel, position_of(kernel, row), (line + 1) * kernel.stride)
    return line


@inlined
def position_of(kernel: Kernel, row: int) -> int:
    return kernel.first_position + row if row < kernel.n_first else kernel.second_position + row - kernel.n_first


@compiled
def fill_pair(kernel: Kernel, position: int, place: int) -> None:
    """Put the entries between `position` and the pair's rows at this place in the cache."""
    store(kernel.cache, place + max(0, kernel.stride - 2 * FLOATS), 0.0)  # the padding must not keep older values
    _fill_block(kernel, position, kernel.first_position, kernel.n_first, place)
    _fill_block(kernel, position, kernel.second_position, kernel.n_second, place + kernel.n_first)


@inlined
def _fill_block(kernel: Kernel, position: int, start: int, count: int, place: int) -> None:
    entries, order = offset(kernel.cache, place), kernel.order
    if count > _PIECE and not kernel.has_distances:
        n_pieces = (count + _PIECE - 1) // _PIECE
        order[1], order[2], order[3], order[4], order[5] = 0, position, start, count, place
        exchange(order, n_pieces)
        while fetch_and_add(offset(order, 1), 0) < n_pieces:
            help_with_entries(kernel)
        return
    if not start <= position < start + count or kernel.block_start[position] < 0:
        compute_entries(kernel, position, start, count, entries)
        return
    kept = offset(kernel.class_blocks, kernel.block_start[position])
    if not kernel.block_known[position]:
        compute_entries(kernel, position, start, count, kept)
        kernel.block_known[position] = 1
    for t in range(0, count, FLOATS):
        store(entries, t, load(kept, t))


@compiled
def help_with_entries(kernel: Kernel) -> None:
    """Take pieces of the order while there are any. Any thread may: the order stays until every piece is done."""
    order = kernel.order
    while is_set(order):
        skipped = _PIECE * (fetch_and_add(order, -1) - 1)
        if skipped >= 0:
            entries = offset(kernel.cache, order[5] + skipped)
            compute_entries(kernel, order[2], order[3] + skipped, min(_PIECE, order[4] - skipped), entries)
            fetch_and_add(offset(order, 1), 1)


@compiled
def compute_entries(kernel: Kernel, position: int, start: int, count: int, entries: Floats) -> None:
    """The entries between `position` and the `count` positions from `start`, rounded up to whole vectors.

    Only this and `diagonal_entry` know one kernel from another.
    """
    distances, rate = distances_from(kernel, position, start, count, entries), kernel.rate
    if kernel.kind == _RBF:  # apart from the sums, or its constants would crowd them out of AVX2's registers
        for t in range(0, count, FLOATS):
            store(entries, t, _exp2_minus_one(rate * load(distances, t)))
    elif kernel.kind == _LAPLACE:
        for t in range(0, count, FLOATS):
            store(entries, t, _exp2_minus_one(-simd.square_root(rate * load(distances, t) * (-1.0 / math.log(2.0)))))
    else:
        for t in range(0, count, FLOATS):
            store(entries, t, 0.5 * load(distances, t))
    if kernel.kind == _POLY:
        _raise_entries(kernel, position, start, count, entries)


@inlined
def diagonal_entry(kernel: Kernel, position: int) -> float:
    """What the form with a zero diagonal has lost, up to a constant. The linear kernel's gamma is 1."""
    value = 1.0
    for _ in range(kernel.degree if kernel.kind == _POLY else kernel.kind == _LINEAR):
        value *= kernel.norms[position]
    return value


@inlined
def _raise_entries(kernel: Kernel, position: int, start: int, count: int, entries: Floats) -> None:
    """From the linear kernel's: gamma x . z + coef0 is the mean of the two norms plus gamma times that entry.

    The powers nearly cancel, so they are taken in float64.
    """
    own = filled(kernel.norms, kernel.norms[position])
    for t in range(0, padded(count), DOUBLES):
        other = load(kernel.norms, start + t)
        between = 0.5 * (own + other) + kernel.gamma * load_widened(entries, t)
        power = own_power = other_power = filled(kernel.norms, 1.0)
        for _ in range(kernel.degree):
            power, own_power, other_power = power * between, own_power * own, other_power * other
        store(entries, t, power - 0.5 * (own_power + other_power))


@inlined
def _exp2_minus_one(x: Any) -> Any:
    """2^x - 1 for x up to 0, accurate relative to the result."""
    x = maximum(x, _LEAST_EXPONENT)
    rounded = x + _ROUNDER
    z, power = x - (rounded - _ROUNDER), simd.low_bits_as_exponent(rounded)
    return (((((_P5 * z + _P4) * z + _P3) * z + _P2) * z + _P1) * z + _P0) * (z * power) + (power - 1.0)
