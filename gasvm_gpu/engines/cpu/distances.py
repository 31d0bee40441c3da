"""A mask's points, and minus their squared distances, which every kernel is computed from.

Each sum takes the columns in their order, so a distance has the same bits from a row alone or from the whole matrix.
"""

from gasvm_gpu.engines.cpu.compiling import ZERO, compiled, inlined, is_set, offset
from gasvm_gpu.engines.cpu.simd import copy_chosen, filled, load, maximum, store
from gasvm_gpu.engines.cpu.state import Kernel, Selection, Table
from gasvm_gpu.engines.cpu.structs import FLOATS, Floats

_FARTHEST = 1e18  # a coordinate is cut off here, so that a difference is never infinity minus infinity
# The whole matrix is quicker from this many columns, and one more for so many positions: large fits need fewer rows.
_WIDE, _ROWS_PER_COLUMN = 32, 32
_NARROW = 3  # columns, whose distances are as quick to compute as to read
_BLOCK = 64  # columns that stay in the processor's cache while every pair of positions is visited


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
