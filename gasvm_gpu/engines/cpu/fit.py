"""One fit of the problem in svm/dual.py: where it starts, its float64 gradient, and the choice of method.

SMO is quickest on easy fits. Once it has spent what the Newton phase would cost, that takes over.
"""

import math

from gasvm_gpu.engines import fast_solver
from gasvm_gpu.engines.cpu import simd
from gasvm_gpu.engines.cpu.compiling import ZERO, compiled, inlined, is_set, offset, pasted
from gasvm_gpu.engines.cpu.kernel_rows import kernel_row, padded
from gasvm_gpu.engines.cpu.linear import apply_through_weights, sweep
from gasvm_gpu.engines.cpu.newton import add_to_basis, clear_basis, drop_from_basis, newton_round
from gasvm_gpu.engines.cpu.simd import filled, if_greater, largest, load, maximum, store, total
from gasvm_gpu.engines.cpu.smo import smo_run
from gasvm_gpu.engines.cpu.state import BIG, DOUBLES, Basis, Doubles, Fit, Floats, Kernel, Round, Selection, Table

_SETTLING = 0.3  # SMO steps for each support vector of the fold before; half or twice as many do nearly as well
_LEAST_RUN = 80  # SMO steps. Most small class pairs end within them, with no check on the way and no basis
_FIRST_RUN = 8  # of a regression, whose rows change sides only between runs: at first most of them want to
_ROWS_FOR_SWEEPS, _STOPS_FOR_SWEEPS = 700, 20  # with fewer rows, or fewer that meet a bound, SMO is as quick
_FIRST_C, _MOST_DOUBLINGS = 0.5, 16  # times the columns, which are scaled to about one
_SWEEPS_ON_THE_WAY, _LAST_SWEEPS = 7, 200


@compiled
def start_cold(selection: Selection, kernel: Kernel, fit: Fit, basis: Basis) -> None:
    """No row is trained on, and every coefficient is zero."""
    n_rows = kernel.n_first + kernel.n_second
    fit.n_rows, fit.length, fit.tag_mask = n_rows, padded(n_rows), 1
    while fit.tag_mask < fit.length - 1:
        fit.tag_mask += fit.tag_mask + 1
    _gather(kernel, selection.linear, 1.0, offset(selection.linear, selection.n_positions), 1.0, fit.linear)
    for t in range(0, fit.length, DOUBLES):
        linear = load(fit.linear, t) + fit.epsilon
        store(fit.linear, t, linear)
        store(fit.gradient, t, -linear)
        store(fit.side, t, 1.0)
        if fit.regression:  # whose rows are its positions
            store(fit.two_sided, t, load(selection.two_sided, t))
        for values in (fit.beta, fit.applied, fit.lower, fit.upper):
            store(values, t, 0.0)
    fit.n_free, fit.n_bound, fit.bias = 0, 0, 0.0
    clear_basis(basis)


@compiled
def _gather(kernel: Kernel, first: Doubles, a: float, second: Doubles, b: float, values: Doubles) -> None:
    """From positions to the pair's rows: a * first for its first class, b * second for its second, then zeros."""
    for t in range(0, kernel.n_first, DOUBLES):
        store(values, t, a * load(first, kernel.first_position + t))
    for t in range(0, kernel.n_second, DOUBLES):
        store(values, kernel.n_first + t, b * load(second, kernel.second_position + t))
    for t in (0, DOUBLES):
        store(values, kernel.n_first + kernel.n_second + t, 0.0)


@compiled
def seed_fold(
    table: Table, selection: Selection, kernel: Kernel, fit: Fit, basis: Basis, C: float, weights: Doubles
) -> bool:
    """Move to a split's boxes, keeping what the fit before found, which shared most of its rows.

    A row that was at its bound follows it. So does a new row inside the old margin, if most such rows did. Returns
    whether there is a fit to make. Without training rows of each class, it is left with a constant decision value.
    """
    _gather(kernel, weights, C * table.first_lower, weights, C * table.second_lower, fit.next_lower)
    _gather(kernel, weights, C * table.first_upper, weights, C * table.second_upper, fit.next_upper)
    for member in range(basis.size - 1, -1, -1):
        if fit.next_lower[basis.row[member]] == fit.next_upper[basis.row[member]]:
            drop_from_basis(kernel, basis, member)

    bias, margin = fit.bias, 0.0 if fit.n_bound > fit.n_free else BIG
    negative = positive = excess = scale = filled(weights, 0.0)
    for t in range(0, fit.n_rows, DOUBLES):
        beta, old_lower, old_upper = load(fit.beta, t), load(fit.lower, t), load(fit.upper, t)
        lower, upper, pull = load(fit.next_lower, t), load(fit.next_upper, t), load(fit.gradient, t) - bias
        if fit.regression:
            lower = lower * load(fit.two_sided, t)
        negative, positive = maximum(-lower, negative), maximum(upper, positive)
        if fit.regression:
            side = load(fit.side, t)
            lower, upper = if_greater(side, 0.0, 0.0, lower), if_greater(side, 0.0, upper, 0.0)
        newcomer = if_greater(pull, margin, upper, if_greater(-pull, margin, lower, 0.0))
        above = if_greater(old_upper, beta, if_greater(beta, upper, upper, beta), upper)
        below = if_greater(beta, old_lower, maximum(beta, lower), lower)
        stayer = if_greater(beta, 0.0, above, if_greater(0.0, beta, below, 0.0))
        beta = if_greater(old_upper, old_lower, stayer, newcomer)
        store(fit.beta, t, beta)
        store(fit.lower, t, lower)
        store(fit.upper, t, upper)
        excess, scale = excess + beta, maximum(maximum(beta, -beta), scale)
    if not (largest(negative) > 0.0 and largest(positive) > 0.0):
        start_cold(selection, kernel, fit, basis)
        fit.bias = 0.0 if fit.regression else -1.0 if largest(negative) > 0.0 else 1.0
        return False
    _restore_sum(fit, total(excess), fast_solver.SNAP * largest(scale))
    return True


@inlined
def _restore_sum(fit: Fit, excess: float, negligible: float) -> None:
    """Bring the sum of beta back to zero, on the rows whose gradient most favours that."""
    sign, bounds = (1.0, fit.upper) if excess < 0.0 else (-1.0, fit.lower)
    missing, tag_mask = abs(excess), fit.tag_mask
    for _ in range(fit.n_rows):
        if missing <= negligible:
            break
        best = filled(bounds, -2.0 * BIG)
        for t in range(0, fit.n_rows, DOUBLES):
            room = sign * (load(bounds, t) - load(fit.beta, t))
            best = maximum(simd.tagged(if_greater(room, 0.0, sign * load(fit.gradient, t), -BIG), t, tag_mask), best)
        row = simd.tag_of(largest(best), tag_mask)
        row_room = sign * (bounds[row] - fit.beta[row])
        fit.beta[row] = bounds[row] if row_room <= missing + negligible else fit.beta[row] + sign * missing
        missing -= row_room


@compiled
def scale_boxes(fit: Fit, factor: float, growth: float) -> None:
    """Multiply C by `factor`, and beta by `growth`, which needs no kernel row."""
    for t in range(0, fit.n_rows, DOUBLES):
        store(fit.lower, t, factor * load(fit.lower, t))
        store(fit.upper, t, factor * load(fit.upper, t))
        store(fit.beta, t, growth * load(fit.beta, t))
        store(fit.applied, t, growth * load(fit.applied, t))
        store(fit.gradient, t, growth * load(fit.gradient, t) + (growth - 1.0) * load(fit.linear, t))


@compiled
def refresh_gradient(kernel: Kernel, fit: Fit) -> None:
    """Apply every coefficient that has moved, and find `fit.highest` and `fit.lowest`. A fit stops only on these."""
    n_rows, gradient, n_moved = fit.n_rows, fit.gradient, 0
    for t in range(0, n_rows, DOUBLES):
        lanes = simd.differing(load(fit.beta, t), load(fit.applied, t))
        while lanes:
            fit.moved[n_moved] = t + simd.lowest_bit(lanes)
            n_moved, lanes = n_moved + 1, lanes & (lanes - 1)
    if kernel.has_weights and n_moved > 0:
        apply_through_weights(kernel, fit)
        n_moved = 0

    for first in range(0, n_moved, 4):
        if is_set(fit.stop):
            break
        # Past the end the last row is taken again, and by then has nothing left to apply.
        a, row_a = _take_movement(kernel, fit, fit.moved[first])
        b, row_b = _take_movement(kernel, fit, fit.moved[min(first + 1, n_moved - 1)])
        c, row_c = _take_movement(kernel, fit, fit.moved[min(first + 2, n_moved - 1)])
        d, row_d = _take_movement(kernel, fit, fit.moved[min(first + 3, n_moved - 1)])
        for t in range(0, n_rows, DOUBLES):
            value = load(gradient, t) - a * simd.load_widened(row_a, t) - b * simd.load_widened(row_b, t)
            store(gradient, t, value - c * simd.load_widened(row_c, t) - d * simd.load_widened(row_d, t))

    if fit.regression:
        choose_sides(fit)
        return
    rising = falling = filled(gradient, -BIG)
    for t in range(0, n_rows, DOUBLES):
        beta, value = load(fit.beta, t), load(gradient, t)
        rising = maximum(if_greater(load(fit.upper, t), beta, value, -BIG), rising)
        falling = maximum(if_greater(beta, load(fit.lower, t), -value, -BIG), falling)
    fit.highest, fit.lowest = largest(rising), -largest(falling)


@compiled
def choose_sides(fit: Fit) -> None:
    """Find a regression's `highest` and `lowest`, where a row at zero counts on both sides. Then turn each such row
    to the side that it is pulled to, so that the two rows that make the gap are free to close it.
    """
    epsilon, rising = fit.epsilon, filled(fit.beta, -BIG)
    falling = rising
    for t in range(0, fit.n_rows, DOUBLES):
        beta, value, side = load(fit.beta, t), load(fit.gradient, t), load(fit.side, t)
        size = load(fit.upper, t) - load(fit.lower, t)
        up = if_greater(0.0, beta, value, value + (side - 1.0) * epsilon)
        down = if_greater(beta, 0.0, value, value + (side + 1.0) * epsilon)
        rising = maximum(if_greater(size, beta, up, -BIG), rising)
        falling = maximum(if_greater(beta, -size * load(fit.two_sided, t), -down, -BIG), falling)
    fit.highest, fit.lowest = largest(rising), -largest(falling)

    middle = 0.5 * (fit.highest + fit.lowest)
    for t in range(0, fit.n_rows, DOUBLES):
        beta, value, side = load(fit.beta, t), load(fit.gradient, t), load(fit.side, t)
        size = load(fit.upper, t) - load(fit.lower, t)
        pulled = if_greater(value + side * epsilon, middle, 1.0, 1.0 - 2.0 * load(fit.two_sided, t))
        turned = if_greater(maximum(beta, -beta), 0.0, side, pulled)
        store(fit.side, t, turned)
        store(fit.gradient, t, value + (side - turned) * epsilon)
        store(fit.linear, t, load(fit.linear, t) - (side - turned) * epsilon)
        store(fit.lower, t, if_greater(turned, 0.0, 0.0, -size))
        store(fit.upper, t, if_greater(turned, 0.0, size, 0.0))


@inlined
def _take_movement(kernel: Kernel, fit: Fit, row: int) -> tuple[float, Floats]:
    movement = fit.beta[row] - fit.applied[row]
    fit.applied[row] = fit.beta[row]
    return movement, kernel_row(kernel, row)


@compiled
def solve_fold(kernel: Kernel, fit: Fit, basis: Basis, state: Round, tol: float, max_iter: int) -> int:
    """Solve from the present beta, and from the basis if the fold before left one. Returns the number of steps."""
    n_rows, n_steps, newton_steps, had_basis = fit.n_rows, ZERO, 0, basis.size > 0
    gap_before, taken = 0.0, ZERO
    while True:
        refresh_gradient(kernel, fit)
        if not fit.highest - fit.lowest >= tol or n_steps >= max_iter or is_set(fit.stop):
            break
        if n_steps == 0 and had_basis:
            n_steps = _settle_bounds(kernel, fit, basis, tol)
            continue
        if newton_steps == 0 and (had_basis or _newton_pays(fit, basis, n_steps, tol, gap_before, taken)):
            _fill_basis(kernel, fit, basis)
        if basis.size > 0:
            taken = max(1, newton_round(kernel, fit, basis, state, tol, max_iter - n_steps))
            newton_steps += taken
            if newton_steps > fast_solver.STALL * n_rows or basis.size == basis.capacity:
                clear_basis(basis)
        else:
            run = n_rows // 2 + _LEAST_RUN if newton_steps == 0 else fast_solver.LONG_RUN * n_rows
            if fit.regression and newton_steps == 0:
                run = min(run, _FIRST_RUN + n_steps // 4)
            gap_before = fit.highest - fit.lowest
            taken = smo_run(kernel, fit, tol, min(run, max_iter - n_steps))
        n_steps += taken
    _take_stock(fit)
    return n_steps


@pasted
def start_by_sweeps(kernel: Kernel, fit: Fit, C: float, max_iter: int) -> None:
    """Put most rows at their bounds. A sweep does so only at a small C, so C is lowered, and doubled step by step."""
    if not (kernel.has_weights and _ROWS_FOR_SWEEPS <= fit.n_rows <= max_iter):
        return
    n_doublings = int(min(max(0.0, math.log2(C * kernel.n_selected / _FIRST_C) + 1.0), _MOST_DOUBLINGS))
    scale_boxes(fit, 0.5**n_doublings, 1.0)
    for left in range(n_doublings, -1, -1):
        for turn in range(_SWEEPS_ON_THE_WAY if left else _LAST_SWEEPS):
            refresh_gradient(kernel, fit)
            if is_set(fit.stop) or sweep(kernel, fit, turn + _SWEEPS_ON_THE_WAY * left) < _STOPS_FOR_SWEEPS:
                break
        if left:
            scale_boxes(fit, 2.0, 2.0)


@pasted
def _settle_bounds(kernel: Kernel, fit: Fit, basis: Basis, tol: float) -> int:
    """A short run of SMO. It takes a row from one bound to the other in a step, and the basis would need three."""
    n_steps = smo_run(kernel, fit, tol, int(_SETTLING * (fit.n_free + fit.n_bound)) + 1)
    for member in range(basis.size - 1, -1, -1):
        row = basis.row[member]
        if fit.beta[row] == fit.lower[row] or fit.beta[row] == fit.upper[row]:
            drop_from_basis(kernel, basis, member)
    return n_steps


@inlined
def _newton_pays(fit: Fit, basis: Basis, smo_steps: int, tol: float, gap_before: float, last_run: int) -> bool:
    if smo_steps == 0:
        return False
    _take_stock(fit)
    n_rows, n_free = float(fit.n_rows), float(fit.n_free)
    if n_free + fast_solver.CPU_HEADROOM > basis.capacity:
        return False
    cube, gap, step_cost = n_free * n_free * n_free, fit.highest - fit.lowest, n_rows + fast_solver.STEP_OVERHEAD
    # Not if SMO, narrowing the gap at the rate of its last run, would end before the basis was built.
    if last_run * step_cost * math.log(gap / tol) < cube * math.log(gap_before / gap):
        return False
    newton_cost = fast_solver.NEWTON_COST * (fast_solver.SQUARE * n_rows * n_rows + fast_solver.CPU_CUBE * cube)
    return smo_steps * step_cost > newton_cost


@pasted
def _fill_basis(kernel: Kernel, fit: Fit, basis: Basis) -> None:
    """The worst violator among the rows that can rise is added too, so that the basis is never empty."""
    for row in range(fit.n_rows):
        can_rise = fit.beta[row] < fit.upper[row]
        wanted = can_rise & ((fit.beta[row] > fit.lower[row]) | (fit.gradient[row] == fit.highest))
        if wanted and basis.is_member[row] == 0.0 and basis.size < basis.capacity:
            add_to_basis(kernel, basis, row, fast_solver.BULK_PIVOT)


@compiled
def _take_stock(fit: Fit) -> None:
    """Count the free and the bound rows, and take the bias as LIBSVM does."""
    free = support = gradient = filled(fit.beta, 0.0)
    for t in range(0, fit.n_rows, DOUBLES):
        beta = load(fit.beta, t)
        is_free = if_greater(load(fit.upper, t), beta, if_greater(beta, load(fit.lower, t), 1.0, 0.0), 0.0)
        free, gradient = free + is_free, gradient + is_free * load(fit.gradient, t)
        support = support + if_greater(maximum(beta, -beta), 0.0, 1.0, 0.0)
    fit.n_free, fit.n_bound = int(total(free)), int(total(support - free))
    fit.bias = total(gradient) / max(fit.n_free, 1)
