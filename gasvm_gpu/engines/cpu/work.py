"""What a thread runs: it takes paths from a job's queue, and solves each class pair on each split and at each C."""

from gasvm_gpu.engines.cpu.compiling import fetch_and_add, is_set, offset, pasted
from gasvm_gpu.engines.cpu.fit import scale_boxes, seed_fold, solve_fold, start_by_sweeps, start_cold
from gasvm_gpu.engines.cpu.kernel_rows import help_with_entries, open_kernel, open_pair, select_points
from gasvm_gpu.engines.cpu.selection import bias_with_no_free_row, select
from gasvm_gpu.engines.cpu.smo import DRIFT
from gasvm_gpu.engines.cpu.state import Longs, Work, Workspace
from gasvm_gpu.engines.cpu.vote import record_coefficients, record_errors, record_pair, vote

_POLLS = 1 << 17  # of a helper, before it lets other threads run


def solve_queue(work: Work, space: Workspace, as_helper: bool) -> None:
    """The solver's entry, which loading.py compiles. A helper computes kernel entries for the owner of `space`."""
    if as_helper:
        for _ in range(_POLLS):
            help_with_entries(space.kernel)
        return
    table, fit, mask_number = work.table, space.fit, -1
    fit.regression = table.regression
    while True:
        run = fetch_and_add(work.n_taken, 1)
        if run >= work.n_runs:
            return
        for number in range(work.first_of_run[run], work.first_of_run[run + 1]):
            if is_set(fit.stop):
                return
            path = offset(work.paths, 6 * number)
            first_point, end_point, first_split, end_split = path[0], path[1], path[2], path[3]
            same_mask, mask_number = path[5] == mask_number, path[5]
            candidate = work.point_candidate[end_point - 1]
            if not same_mask:
                select(table, work.splits, space.selection, offset(work.masks, candidate * work.n_genes))
                is_shared = number + 1 < work.first_of_run[run + 1] and path[6 + 5] == mask_number
                select_points(space.kernel, table, space.selection, is_shared)
            if not same_mask or work.gamma[candidate] != space.kernel.gamma:
                open_kernel(space.kernel, table, space.selection, work.gamma[candidate])
            fit.epsilon, space.basis.capacity = work.epsilon[candidate], table.basis_capacity
            for start in range(first_split, end_split, work.splits_at_once):
                end = min(start + work.splits_at_once, end_split)
                for first in range(table.n_classes):
                    for second in range(first + 1 - table.regression, table.n_classes):
                        _solve_pair(work, space, path, start, end, first, second)
                for point in range(first_point, end_point):
                    if work.point_candidate[point] >= 0:
                        for split in range(start, start if table.regression else end):
                            saved = (point - first_point) * work.splits_at_once + split - start
                            vote(work, space, work.point_candidate[point], split, saved)
                        fetch_and_add(work.n_finished, (end - start) * table.n_pairs)


@pasted
def _solve_pair(work: Work, space: Workspace, path: Longs, start: int, end: int, first: int, second: int) -> None:
    """On the splits from `start` to `end`."""
    first_point, end_point, on_C_path = path[0], path[1], path[4]
    table, kernel, fit, basis, selection = work.table, space.kernel, space.fit, space.basis, space.selection
    open_pair(kernel, selection, first, second)
    split, may_seed, converged = start, work.may_seed & (on_C_path ^ 1), False
    seeding = work.tol <= work.seeded_tol
    while split < end:
        # A seeded fit remembers the held-out labels, which the fold before trained on, by as much as it misses the
        # optimum. So it must converge, and it is made again from cold if misses that small could change its counts.
        seeded, too_close = may_seed & seeding & converged, False
        tol = work.seeded_tol if seeded else work.tol
        if not seeded:
            start_cold(selection, kernel, fit, basis)
            fit.spare_variance = 0.0 if on_C_path else DRIFT * tol * DRIFT * tol  # raising C would multiply it
        weights = offset(selection.weights, split * selection.n_positions)
        trained = seed_fold(table, selection, kernel, fit, basis, work.point_C[first_point], weights)
        if trained and not seeded:
            start_by_sweeps(kernel, fit, work.point_C[first_point], work.max_iter)
        for point in range(first_point, end_point):
            C, candidate, n_steps = work.point_C[point], work.point_candidate[point], 0
            if trained:
                if point > first_point:
                    rise = C / work.point_C[point - 1]
                    scale_boxes(fit, rise, rise if fit.n_bound > 0 else 1.0)  # if any row is at its bound, all follow
                n_steps = solve_fold(kernel, fit, basis, space.round, tol, work.max_iter)
                converged = fit.highest - fit.lowest < tol
                if fit.n_free == 0:
                    fit.bias = bias_with_no_free_row(table, work.splits, selection, fit, C, split, first, second)
            if candidate < 0:
                continue
            fetch_and_add(offset(work.n_iter, candidate), n_steps)
            if trained and not converged:
                work.converged[candidate] = 0
            if work.keep_coefficients:
                record_coefficients(work, space, candidate, split, first, second)
            if table.regression:
                record_errors(work, space, candidate, split)
            else:
                saved = (point - first_point) * work.splits_at_once + split - start
                too_close = record_pair(work, space, split, saved, first, second)
        # A loose fit that needed Newton's method was long. The next folds are quicker seeded, though they converge.
        if not (seeded or seeding) and basis.size > 0 and fit.n_bound > fit.n_free:
            seeding, fit.spare_variance = True, 0.0
        if seeded and too_close:
            may_seed = 0
        else:
            split += 1
