"""The active-set Newton phase, for the fits on which SMO crawls: a large C and a nearly singular kernel matrix.

The members of its basis are the rows that may move. The columns of the triangular matrix Z are directions on them that
sum to zero and are conjugate under K, so that the Newton step for a gradient g is Z Z' g. Column c reaches members 0 to
c, column 0 is zero, and the columns are stored in groups of eight that are padded with zeros to one length.
"""

import math
from typing import Any

import numpy as np

from gasvm_gpu.engines.cpu import simd
from gasvm_gpu.engines.cpu.compiling import ZERO, compiled, inlined, offset, pasted
from gasvm_gpu.engines.cpu.kernel_rows import kernel_row
from gasvm_gpu.engines.cpu.simd import filled, if_greater, lane_numbers, largest, load, load_widened, maximum, store
from gasvm_gpu.engines.cpu.state import BIG, DOUBLES, FLOATS, Basis, Doubles, Fit, Kernel, Round
from gasvm_gpu.engines.fast_solver import ENTRANTS, LEAST_PIVOT, ROUND_END, ROUND_TOL, SNAP, TINY_PIVOT, UNEVEN


@compiled
def newton_round(kernel: Kernel, fit: Fit, basis: Basis, state: Round, tol: float, budget: int) -> int:
    """From an exact gradient: optimise over the members, then bring in the worst of a few violators, and so on.

    Only the members' and the entrants' gradients are followed, so a step costs nothing per row of the problem.
    Returns the number of steps.
    """
    level, spread = _open_round(fit, basis, state)
    worst = _choose_entrants(fit, basis, state, level)
    for member in range(basis.size):
        _couple(kernel, state, basis.row[member], member, member)
    n_coupled, n_steps, threshold = basis.size, 0, max(ROUND_TOL * tol, ROUND_END * worst)

    pending = spread > UNEVEN * threshold
    if pending:
        apply_basis(basis, state.gradient, state.step)
    while n_steps < budget:
        while pending and basis.size > 1 and n_steps < budget:
            blocking = _take_step(basis, state)
            n_steps, pending = n_steps + 1, blocking >= 0
            if pending:
                _leave(kernel, fit, basis, state, blocking)
        _report_movement(state, ZERO, basis.size)
        entrant = _worst_entrant(state, threshold)
        if entrant < 0 or basis.size == basis.capacity:
            break
        _admit_entrant(kernel, fit, basis, state, entrant, n_coupled)
        n_coupled, pending = n_coupled + 1, True

    for member in range(basis.size):
        fit.beta[basis.row[member]] = state.beta[member]
    return n_steps


@inlined
def _open_round(fit: Fit, basis: Basis, state: Round) -> tuple[float, float]:
    """Returns the members' mean gradient, which the round's gradients are taken relative to, and their spread."""
    size, level, spread = basis.size, 0.0, 0.0
    for member in range(size):
        level += fit.gradient[basis.row[member]]
    level /= size
    _open_vector(state, size & -DOUBLES)
    for member in range(size):
        row = basis.row[member]
        _copy_member(fit, state, row, member, fit.gradient[row] - level)
        spread = max(spread, abs(state.gradient[member]))
    return level, spread


@inlined
def _open_vector(state: Round, t: int) -> None:
    """Lanes past the last member must hold zeros, which no step changes."""
    for values in (state.beta, state.lower, state.upper, state.gradient, state.unreported):
        store(values, t, 0.0)


@inlined
def _copy_member(fit: Fit, state: Round, row: int, member: int, gradient: float) -> None:
    state.beta[member], state.lower[member], state.upper[member] = fit.beta[row], fit.lower[row], fit.upper[row]
    state.gradient[member], state.unreported[member] = gradient, 0.0


@inlined
def _choose_entrants(fit: Fit, basis: Basis, state: Round, level: float) -> float:
    """Of the rows whose numbers are equal modulo ENTRANTS, the worst violator. Returns the worst violation."""
    tag_mask, worst = fit.tag_mask, 0.0
    for first in range(0, ENTRANTS, DOUBLES):
        best = filled(fit.beta, 0.0)
        for t in range(first, fit.n_rows, ENTRANTS):
            gradient, beta = load(fit.gradient, t) - level, load(fit.beta, t)
            rising = if_greater(load(fit.upper, t), beta, gradient, -1.0)
            falling = if_greater(beta, load(fit.lower, t), -gradient, -1.0)
            best = maximum(simd.tagged(maximum(rising, falling) - load(basis.is_member, t), t, tag_mask), best)
        store(state.entrant_gradient, first, best)
    for entrant in range(ENTRANTS):
        violation = state.entrant_gradient[entrant]
        row, worst = simd.tag_of(violation, tag_mask), max(worst, violation)
        state.entrant_row[entrant], state.entrant_gradient[entrant] = row, fit.gradient[row] - level
        state.may_rise[entrant] = (violation > 0.0) & (fit.beta[row] < fit.upper[row])
        state.may_fall[entrant] = (violation > 0.0) & (fit.beta[row] > fit.lower[row])
    return worst


@inlined
def _couple(kernel: Kernel, state: Round, row: int, member: int, coupling_row: int) -> None:
    entries, coupling = kernel_row(kernel, row), offset(state.coupling, coupling_row * ENTRANTS)
    state.coupling_row[member] = coupling_row
    for t in range(0, ENTRANTS, FLOATS):
        simd.copy_chosen(offset(coupling, t), entries, offset(state.entrant_row, t))


@inlined
def _take_step(basis: Basis, state: Round) -> int:
    """Take the step, or as much of it as the first bound allows. Returns the member that met one, or -1."""
    size, step, tag_mask = basis.size, state.step, 2047
    sums = filled(step, 0.0)
    for t in range(0, size, DOUBLES):
        sums = sums + load(step, t)
    mean, fastest = simd.total(sums) / size, filled(step, 0.0)  # rounding must not leak into the sum of beta
    for t in range(0, size, DOUBLES):
        move, beta = if_greater(float(size - t), lane_numbers(), load(step, t) - mean, 0.0), load(state.beta, t)
        store(step, t, move)
        room = if_greater(move, 0.0, load(state.upper, t) - beta, beta - load(state.lower, t))
        fastest = maximum(simd.tagged(maximum(move, -move) / maximum(room, 1e-200), t, tag_mask), fastest)
    speed, blocking, share = largest(fastest), -1, 1.0
    if speed > 1.0:
        blocking = simd.tag_of(speed, tag_mask)
        bound = state.upper[blocking] if step[blocking] > 0.0 else state.lower[blocking]
        share = (bound - state.beta[blocking]) / step[blocking]

    pull = filled(step, 0.0)
    for t in range(0, size, DOUBLES):
        whole, beta = load(step, t), load(state.beta, t)
        move, bound = share * whole, if_greater(whole, 0.0, load(state.upper, t), load(state.lower, t))
        left, scale = bound - (beta + move), maximum(beta, -beta) + maximum(move, -move)
        store(state.beta, t, if_greater(if_greater(whole, 0.0, left, -left), SNAP * scale, beta + move, bound))
        store(state.unreported, t, load(state.unreported, t) + move)
        store(step, t, whole - move)
        pull = pull + move * load(basis.anchor, t)
    # A Newton step shrinks the differences between the members' gradients, and member 0's change is known.
    shift = share * state.gradient[0] - simd.total(pull)
    for t in range(0, size, DOUBLES):
        store(state.gradient, t, (1.0 - share) * load(state.gradient, t) + shift)
    return blocking


@pasted
def _leave(kernel: Kernel, fit: Fit, basis: Basis, state: Round, member: int) -> None:
    """Drop a member that has met its bound, and project the rest of the step onto those that remain."""
    fit.beta[basis.row[member]] = state.beta[member]
    _report_movement(state, member, member + 1)
    share = state.step[member] / drop_from_basis(kernel, basis, member)
    size = basis.size
    for values in (state.beta, state.lower, state.upper, state.gradient, state.step, state.unreported):
        close_gap(values, member, size)
    for later in range(member, size):
        state.coupling_row[later] = state.coupling_row[later + 1]
    for t in range(0, size, DOUBLES):
        store(state.step, t, load(state.step, t) - share * load(basis.product, t))


@inlined
def _report_movement(state: Round, start: int, end: int) -> None:
    """Bring the entrants' gradient up to date with these members."""
    for first in range(0, ENTRANTS, 4 * DOUBLES):
        gradient = offset(state.entrant_gradient, first)
        a, b = load(gradient, 0), load(gradient, DOUBLES)
        c, d = load(gradient, 2 * DOUBLES), load(gradient, 3 * DOUBLES)
        for member in range(start, end):
            move, coupling_row = state.unreported[member], state.coupling_row[member]
            coupling = offset(state.coupling, coupling_row * ENTRANTS + first)
            a, b = a - move * load_widened(coupling, 0), b - move * load_widened(coupling, DOUBLES)
            c, d = c - move * load_widened(coupling, 2 * DOUBLES), d - move * load_widened(coupling, 3 * DOUBLES)
        store(gradient, 0, a)
        store(gradient, DOUBLES, b)
        store(gradient, 2 * DOUBLES, c)
        store(gradient, 3 * DOUBLES, d)


@inlined
def _worst_entrant(state: Round, threshold: float) -> int:
    best = filled(state.step, 0.0)
    for t in range(0, ENTRANTS, DOUBLES):
        gap = load(state.entrant_gradient, t) - state.gradient[0]
        violation = maximum(gap * load(state.may_rise, t), -gap * load(state.may_fall, t))
        best = maximum(simd.tagged(violation, t, ENTRANTS - 1), best)
    worst = largest(best)
    return simd.tag_of(worst, ENTRANTS - 1) if worst > threshold else -1


@pasted
def _admit_entrant(kernel: Kernel, fit: Fit, basis: Basis, state: Round, entrant: int, coupling_row: int) -> None:
    """The other members are at their optimum, so the whole Newton step lies along the new direction."""
    row: Any = np.int64(state.entrant_row[entrant])  # as wide as other callers' rows, or its callees compile twice
    member = basis.size
    state.may_rise[entrant] = state.may_fall[entrant] = 0.0
    add_to_basis(kernel, basis, row, -BIG)
    _couple(kernel, state, row, member, coupling_row)
    if member % DOUBLES == 0:
        _open_vector(state, member)
    _copy_member(fit, state, row, member, state.entrant_gradient[entrant])
    z = direction(basis, member)
    distance = z[member] * (state.gradient[member] - state.gradient[0])
    for t in range(0, member + 1, DOUBLES):
        store(state.step, t, distance * load(z, t))
        store(state.unreported, t, 0.0)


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
        a, b, c, d = simd.totals(sum_a, sum_b, sum_c, sum_d)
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
    z[0] -= scale + simd.total(sums)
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
