"""The basis of the Newton phase.

Its members are the rows that may move. The columns of the triangular matrix Z are directions on them that sum to
zero and are conjugate under K, so that the Newton step for a gradient g is Z Z' g. Column c reaches members 0 to
c, column 0 is zero, and the columns are stored in groups of eight that are padded with zeros to one length.
"""

import math

from gasvm_gpu.engines.cpu.compiling import compiled, inlined, offset
from gasvm_gpu.engines.cpu.kernel_rows import kernel_row
from gasvm_gpu.engines.cpu.simd import filled, if_greater, lane_numbers, load, store, total, totals
from gasvm_gpu.engines.cpu.state import BIG, DOUBLES, Basis, Doubles, Kernel
from gasvm_gpu.engines.fast_solver import LEAST_PIVOT, TINY_PIVOT


@inlined
def column_length(column: int) -> int:
    return (column & -DOUBLES) + DOUBLES


@inlined
def direction(basis: Basis, column: int) -> Doubles:
    before = column & -DOUBLES
    return offset(basis.directions, (before // 2 + column - before) * (before + DOUBLES))


@compiled
def clear_basis(basis: Basis) -> None:
    for member in range(basis.size):
        basis.is_member[basis.row[member]] = 0.0
    basis.size = 0


@compiled
def apply_basis(basis: Basis, given: Doubles, product: Doubles) -> float:
    """product = Z Z' given, with zeros past the members. Returns the squared length of Z' given."""
    size, squared = basis.size, 0.0
    for t in range(0, size + 1, DOUBLES):
        store(product, t, 0.0)
    for column in range(0, size, 4):
        length, z_a = column_length(column), direction(basis, column)
        z_b, z_c, z_d = offset(z_a, length), offset(z_a, 2 * length), offset(z_a, 3 * length)
        sum_a = sum_b = sum_c = sum_d = filled(given, 0.0)
        for t in range(0, length, DOUBLES):
            x = load(given, t)
            sum_a, sum_b = sum_a + x * load(z_a, t), sum_b + x * load(z_b, t)
            sum_c, sum_d = sum_c + x * load(z_c, t), sum_d + x * load(z_d, t)
        a, b, c, d = totals(sum_a, sum_b, sum_c, sum_d)
        squared += a * a + b * b + c * c + d * d
        for t in range(0, length, DOUBLES):
            x = load(product, t) + a * load(z_a, t) + b * load(z_b, t)
            store(product, t, x + c * load(z_c, t) + d * load(z_d, t))
    return squared


@compiled
def add_to_basis(kernel: Kernel, basis: Basis, row: int, least_pivot: float) -> bool:
    """Make `row` the last member, unless its relative pivot is below `least_pivot`.

    The new direction is the move from member 0 to the row, less its part along the directions that exist.
    """
    size, entries, given, product = basis.size, kernel_row(kernel, row), basis.given, basis.product
    scale = ridge = anchor = 0.0
    if size > 0:
        store(given, (size - 1) & -DOUBLES, 0.0)
        for member in range(size):
            given[member] = entries[basis.row[member]] - basis.anchor[member]
        anchor = given[0]
        given[0] -= basis.ridge[0]
        pivot = basis.ridge[0] - 2.0 * anchor - apply_basis(basis, given, product)
        if pivot < least_pivot * -2.0 * anchor:
            return False
        floored = max(abs(pivot), LEAST_PIVOT * -2.0 * anchor, TINY_PIVOT)
        scale, ridge = 1.0 / math.sqrt(floored), floored - pivot

    length, z = column_length(size), direction(basis, size)
    sums = filled(z, 0.0)
    for t in range(0, length, DOUBLES):
        x = load(product, t) * -scale if size > 0 else filled(z, 0.0)
        sums = sums + x
        store(z, t, x)
    z[0] -= scale + total(sums)
    z[size] = scale
    if size % 4 == 0:  # `apply_basis` reads four columns at a time
        for t in range(length, 4 * length, DOUBLES):
            store(z, t, 0.0)
    if size % DOUBLES == 0:  # a fit that overflowed may have left infinities, which a zero step would not cancel
        store(basis.anchor, size, 0.0)
    basis.row[size], basis.ridge[size], basis.anchor[size], basis.is_member[row] = row, ridge, anchor, BIG
    basis.size = size + 1
    return True


@compiled
def drop_from_basis(kernel: Kernel, basis: Basis, member: int) -> float:
    """Remove a member, by Givens rotations that gather its row of Z into one column, which is then left out.

    Afterwards `basis.product` holds that member's column of the old Z Z', over the members that remain. Returns
    the column's diagonal entry. With the two, a step can be projected onto the smaller basis.
    """
    size, gathered = basis.size - 1, basis.product
    basis.size, basis.is_member[basis.row[member]] = size, 0.0
    for later in range(member, size):
        basis.row[later] = basis.row[later + 1]
    close_gap(basis.ridge, member, size)
    close_gap(basis.anchor, member, size)
    if size == 0:
        return 1.0
    if member == 0:
        entries = kernel_row(kernel, basis.row[0])
        for other in range(size):
            basis.anchor[other] = entries[basis.row[other]]

    first, gap_start = max(member, 1), member & -DOUBLES
    in_front = float(member - gap_start)
    z = direction(basis, first)
    weight = z[member]
    squared = weight * weight
    for t in range(0, size + 1, DOUBLES):
        store(gathered, t, weight * load(z, t) if t < gap_start else filled(z, 0.0))
    store(gathered, gap_start, weight * _without(z, gap_start, in_front, first - gap_start))

    rotation, following = basis.rotations, z
    for column in range(first, size):  # in a loop of their own, the roots and divisions overlap
        following = offset(following, column_length(column))
        weight, before = following[member], squared
        squared += weight * weight
        scale = 1.0 / math.sqrt(before * squared)
        rotation[0], rotation[1], rotation[2] = before * scale, weight * scale, weight
        rotation = offset(rotation, 3)

    from_gap, rotation = lane_numbers() - in_front, basis.rotations
    last = filled(z, float(first - member))
    for column in range(first, size):
        rotated, z = z, offset(z, column_length(column))
        keep, take, weight = filled(z, rotation[0]), filled(z, rotation[1]), filled(z, rotation[2])
        t, position = 0, from_gap
        while t < gap_start:
            _rotate(load(z, t), keep, take, weight, offset(rotated, t), offset(gathered, t))
            t += DOUBLES
        while t <= column:
            x = if_greater(0.0, position, load(z, t), if_greater(position, last, 0.0, load(z, t + 1)))
            _rotate(x, keep, take, weight, offset(rotated, t), offset(gathered, t))
            t, position = t + DOUBLES, position + float(DOUBLES)
        rotation, last = offset(rotation, 3), last + 1.0
    for t in range(0, size + 1, DOUBLES):
        store(z, t, 0.0)
    return squared


@inlined
def _rotate(x: Doubles, keep: Doubles, take: Doubles, weight: Doubles, rotated: Doubles, gathered: Doubles) -> None:
    so_far = load(gathered, 0)
    store(rotated, 0, keep * x - take * so_far)
    store(gathered, 0, so_far + weight * x)


@inlined
def _without(z: Doubles, t: int, in_front: float, count: int) -> Doubles:
    """The first `count` entries from `t`, with the one after the first `in_front` left out."""
    shifted = if_greater(float(count), lane_numbers(), load(z, t + 1), 0.0)
    return if_greater(in_front, lane_numbers(), load(z, t), shifted)


@inlined
def close_gap(values: Doubles, member: int, size: int) -> None:
    """Move the entries after `member` one down, and put zeros after the `size` that remain."""
    start = member & -DOUBLES
    for t in range(start, size + 1, DOUBLES):
        store(values, t, _without(values, t, float(member - t), size - t))
