"""The linear kernel on few columns. Its machine is one weight for each, so most of a fit needs no kernel row."""

from gasvm_gpu.engines.cpu.compiling import ZERO, compiled, inlined, offset
from gasvm_gpu.engines.cpu.kernel_rows import position_of
from gasvm_gpu.engines.cpu.simd import filled, if_greater, load, load_widened, store, total
from gasvm_gpu.engines.cpu.smo import move_pair
from gasvm_gpu.engines.cpu.state import DOUBLES, Fit, Kernel
from gasvm_gpu.engines.fast_solver import LEAST_CURVATURE


@compiled
def apply_through_weights(kernel: Kernel, fit: Fit) -> None:
    """Bring the gradient up to date with beta. The classes' padding is all zeros, so a vector may reach into it."""
    movement, gradient, n_first = fit.next_lower, fit.gradient, kernel.n_first
    for t in range(0, fit.n_rows, DOUBLES):
        store(movement, t, load(fit.beta, t) - load(fit.applied, t))
        store(fit.applied, t, load(fit.beta, t))
    store(movement, fit.n_rows, 0.0)
    shift = filled(gradient, 0.0)  # which the form with a zero diagonal brings
    for column in range(kernel.n_selected):
        first = offset(kernel.points, column * kernel.n_positions + kernel.first_position)
        second, sums = offset(first, kernel.second_position - kernel.first_position - n_first), filled(gradient, 0.0)
        for t in range(0, n_first, DOUBLES):
            term = load(movement, t) * load_widened(first, t)
            sums, shift = sums + term, shift + term * load_widened(first, t)
        for t in range(n_first, fit.n_rows, DOUBLES):
            term = load(movement, t) * load_widened(second, t)
            sums, shift = sums + term, shift + term * load_widened(second, t)
        weight = total(sums)
        for t in range(0, n_first, DOUBLES):
            store(gradient, t, load(gradient, t) - weight * load_widened(first, t))
        for t in range(n_first, fit.n_rows, DOUBLES):
            store(gradient, t, load(gradient, t) - weight * load_widened(second, t))
    for t in range(0, fit.n_rows, DOUBLES):
        store(gradient, t, load(gradient, t) + 0.5 * total(shift))


@compiled
def sweep(kernel: Kernel, fit: Fit, turn: int) -> int:
    """From a fresh gradient, pair off all rows that want to move. Returns how many steps ended at a bound.

    Each pair takes SMO's step, with its gap corrected by the weights' change since the sweep began.
    """
    rising, falling, n_rising, n_falling, level = fit.rise_marks, fit.fall_marks, 0, 0, _level(fit)
    for row in range(fit.n_rows):
        rising[n_rising] = falling[n_falling] = row
        n_rising += (fit.beta[row] < fit.upper[row]) & (fit.gradient[row] > level)
        n_falling += (fit.beta[row] > fit.lower[row]) & (fit.gradient[row] < level)
    weights, differences, size, n_stopped = fit.next_lower, fit.next_upper, kernel.n_positions, 0
    for column in range(kernel.n_selected):
        weights[column] = 0.0
    up, down = 0, 7 * turn % max(n_falling, 1)  # so that each sweep makes other pairs
    for _ in range(max(n_rising, n_falling) if min(n_rising, n_falling) else 0):
        i, j = ZERO + rising[up], ZERO + falling[down]  # as wide as SMO's rows, or their callees compile twice
        up, down = (up + 1) * (up + 1 < n_rising), (down + 1) * (down + 1 < n_falling)
        x, z = offset(kernel.points, position_of(kernel, i)), offset(kernel.points, position_of(kernel, j))
        gap, curvature = fit.gradient[i] - fit.gradient[j], LEAST_CURVATURE
        for column in range(kernel.n_selected):
            differences[column] = difference = float(x[column * size] - z[column * size])
            gap, curvature = gap - weights[column] * difference, curvature + difference * difference
        if gap > 0.0:
            move, i_stops, j_stops = move_pair(fit, i, j, gap / curvature)
            n_stopped += (i_stops | j_stops) & (move > 0.0)
            for column in range(kernel.n_selected):
                weights[column] += move * differences[column]
    return n_stopped


@inlined
def _level(fit: Fit) -> float:
    """A stand-in for the bias. About as many rows that can rise lie above it as rows that can fall lie below."""
    low, high = fit.lowest, fit.highest
    for _ in range(8):
        level, excess = 0.5 * (low + high), filled(fit.beta, 0.0)
        for t in range(0, fit.n_rows, DOUBLES):
            beta, gap = load(fit.beta, t), load(fit.gradient, t) - level
            up = if_greater(load(fit.upper, t), beta, 1.0, 0.0)
            down = if_greater(beta, load(fit.lower, t), -1.0, 0.0)
            excess = excess + if_greater(gap, 0.0, up, down)
        low, high = (level, high) if total(excess) > 0.0 else (low, level)
    return level
