"""Sequential minimal optimisation with second-order selection (Fan, Chen and Lin, 2005), in float32.

A step raises row i, whose gradient is highest, and lowers by as much the row j that gains most with it.
"""

from typing import Any

import numpy as np

from gasvm_gpu.engines.cpu import simd
from gasvm_gpu.engines.cpu.compiling import compiled, inlined, is_set
from gasvm_gpu.engines.cpu.kernel_rows import kernel_row
from gasvm_gpu.engines.cpu.simd import BARRED, filled, largest, load, marked, maximum, store, tag_of
from gasvm_gpu.engines.cpu.state import BIG, DOUBLES, FLOATS, Fit, Kernel
from gasvm_gpu.engines.fast_solver import LEAST_CURVATURE, SNAP

DRIFT = 0.01  # of `tol`: the rounding that a gradient may take over from SMO, by a generous estimate of its deviation
_OVERSHOOT = 1.2  # as in successive over-relaxation; from 1.4 it costs more steps than it saves
_VARIANCE = 2.0**-48  # of a rounding to float32, relative to the square of the value; the true one is a third at most


@compiled
def smo_run(kernel: Kernel, fit: Fit, tol: float, budget: int) -> int:
    """Take up to `budget` steps, and at least one, from a fresh gradient. Returns how many.

    One pass applies the last step, finds j, and finds the next step's i, whose gradient is then a step old. That takes
    about a twentieth more steps, each of which waits for one reduction and not two.
    """
    length, tag_mask, centre = fit.length, fit.tag_mask, 0.5 * (fit.highest + fit.lowest)
    gradient, rise_marks, fall_marks = fit.rough_gradient, fit.rise_marks, fit.fall_marks
    for t in range(0, length, DOUBLES):
        store(gradient, t, load(fit.gradient, t) - centre)  # so that float32 keeps the digits in which rows differ
        store(rise_marks, t, simd.marks(load(fit.upper, t), load(fit.beta, t), t))
        store(fall_marks, t, simd.marks(load(fit.beta, t), load(fit.lower, t), t))
    rising = sizes = filled(gradient, -BIG)
    for t in range(0, length, FLOATS):
        value = load(gradient, t)
        sizes = maximum(maximum(value, -value), sizes)
        rising = maximum(marked(value, load(rise_marks, t), tag_mask), rising)

    row_i = row_j = gradient
    highest, step, squares, n_steps, idle = largest(rising), np.float32(0.0), 0.0, 0, False
    while n_steps < budget and highest > -0.5 * BIG and not is_set(fit.stop):
        i = tag_of(highest, tag_mask)
        entries, rise_marks[i] = kernel_row(kernel, i), i + BARRED
        # As a vector, so that it is rounded like the loop's: i and its copies must have no gap at all.
        level = filled(gradient, gradient[i]) - step * (filled(row_i, row_i[i]) - row_j[i])
        rising, best = filled(gradient, -BIG), filled(gradient, 0.0)
        for t in range(0, length, FLOATS):
            value = load(gradient, t) - step * (load(row_i, t) - load(row_j, t))
            store(gradient, t, value)
            rising = maximum(marked(value, load(rise_marks, t), tag_mask), rising)
            root_of_gain = (level - value) * simd.rough_inverse_root(load(entries, t))
            best = simd.positive_maximum(marked(root_of_gain, load(fall_marks, t), tag_mask), best)
        j, highest = tag_of(simd.positive_largest(best), tag_mask), largest(rising)
        gap_ij, step = gradient[i] - gradient[j], np.float32(0.0)
        top = max(highest, gradient[i])
        if top - gradient[j] < tol and n_steps > 0 and top - _lowest(fit) < (1.0 - 3 * DRIFT) * tol:
            break
        if not gap_ij > 0.0 or fall_marks[j] < 0:  # the last step has settled i
            if idle:
                break
            rise_marks[i], idle = i, True
            continue

        row_i, row_j = entries, kernel_row(kernel, j)
        curvature = max(row_i[j] * np.float32(-2.0 / _OVERSHOOT), np.float32(LEAST_CURVATURE))
        move, i_stops, j_stops = move_pair(fit, i, j, np.float64(gap_ij / curvature))
        rise_marks[i], fall_marks[i], fall_marks[j], rise_marks[j] = i + BARRED * i_stops, i, j + BARRED * j_stops, j
        step, squares, n_steps, idle = np.float32(move), squares + move * move, n_steps + 1, False

    reach = filled(gradient, 0.0)  # by the triangle inequality, one row's entries show how large any row's can be
    for t in range(0, length, FLOATS):
        value = load(gradient, t) - step * (load(row_i, t) - load(row_j, t))
        store(gradient, t, value)
        sizes, reach = maximum(maximum(value, -value), sizes), maximum(-load(row_i, t), reach)
    size, entry = np.float64(largest(sizes)), 2.0 * largest(reach)
    _hand_over(fit, centre, _VARIANCE * (squares * entry * entry + (n_steps + 1.0) * size * size))
    return max(1, n_steps)


@compiled
def _lowest(fit: Fit) -> Any:
    """SMO's gradient, among the rows that can fall."""
    falling = filled(fit.rough_gradient, -BIG)
    for t in range(0, fit.length, FLOATS):
        falling = maximum(marked(-load(fit.rough_gradient, t), load(fit.fall_marks, t), fit.tag_mask), falling)
    return -largest(falling)


@inlined
def move_pair(fit: Fit, i: int, j: int, wanted: float) -> tuple[float, bool, bool]:
    """Returns the step that the boxes allow, and whether each row has met its bound."""
    beta, upper, lower = fit.beta, fit.upper[i], fit.lower[j]
    room_i, room_j = upper - beta[i], beta[j] - lower
    step = min(wanted, min(room_i, room_j))
    i_stops, j_stops = room_i - step <= SNAP * (abs(beta[i]) + step), room_j - step <= SNAP * (abs(beta[j]) + step)
    beta[i], beta[j] = upper if i_stops else beta[i] + step, lower if j_stops else beta[j] - step
    return step, i_stops, j_stops


@inlined
def _hand_over(fit: Fit, centre: float, variance: float) -> None:
    """After a few small steps SMO's gradient is good enough to keep, which saves a second pass over their rows."""
    if variance < fit.spare_variance:
        fit.spare_variance -= variance
        for t in range(0, fit.length, DOUBLES):
            store(fit.gradient, t, simd.load_widened(fit.rough_gradient, t) + centre)
            store(fit.applied, t, load(fit.beta, t))
