"""What a thread runs: it takes a climb from the queue, and solves each class pair on each split and rung."""

from gasvm_gpu.engines.cpu.compiling import compiled, fetch_and_add, inlined, is_set, offset
from gasvm_gpu.engines.cpu.fit import bias_with_no_free_row, raise_C, seed_fold, solve_fold, start_cold
from gasvm_gpu.engines.cpu.kernel_rows import open_kernel, open_pair
from gasvm_gpu.engines.cpu.selection import kept_weights, select, sum_of_bounds
from gasvm_gpu.engines.cpu.smo import DRIFT
from gasvm_gpu.engines.cpu.state import RBF, Batch, PairFits, Rows, Splits, Workspace
from gasvm_gpu.engines.cpu.vote import record_errors, record_fit, vote


@compiled
def work(rows: Rows, splits: Splits, space: Workspace, batch: Batch) -> None:
    queue, fit, fits, mask_number = batch.queue, space.fit, space.fits, -1
    fit.regression, fit.shortcuts = rows.regression, batch.shortcuts
    while True:
        run = fetch_and_add(queue.n_taken, 1)
        if run >= queue.n_runs:
            return
        for climb in range(queue.first_of_run[run], queue.first_of_run[run + 1]):
            if is_set(fit.stop):
                return
            top = queue.rung_candidate[queue.end_rung[climb] - 1]
            same_mask, mask_number = queue.mask_number[climb] == mask_number, queue.mask_number[climb]
            if not same_mask:  # held-out labels decide which rows merge, and a fit with a budget must not feel them
                mask = offset(batch.masks, top * batch.n_genes)
                select(rows, splits, space.selection, mask, batch.shortcuts & batch.seeding)
            open_kernel(space.kernel, space.selection, batch.gamma[top], same_mask, batch.shortcuts)
            fit.epsilon, fits.seeded = batch.epsilon[top], queue.seeded[climb]
            fits.first_rung, fits.end_rung = queue.first_rung[climb], queue.end_rung[climb]
            for start in range(queue.first_split[climb], queue.end_split[climb], fits.n_splits):
                fits.first_split, fits.end_split = start, min(start + fits.n_splits, queue.end_split[climb])
                for first in range(rows.n_classes):
                    for second in range(first + 1 - rows.regression, rows.n_classes):
                        _solve_pair(rows, splits, space, batch, first, second)
                _finish(splits, space, batch)


@inlined
def _solve_pair(rows: Rows, splits: Splits, space: Workspace, batch: Batch, first: int, second: int) -> None:
    kernel, fit, basis, selection, queue = space.kernel, space.fit, space.basis, space.selection, batch.queue
    kept, fits, converged = selection.rows, space.fits, False
    open_pair(kernel, kept, first, second)
    for split in range(fits.first_split, fits.end_split):
        # A fit that stops short would still show the held-out labels that its seed was trained on.
        if not (batch.seeding and fits.seeded and converged):
            start_cold(kept, kernel, fit, basis)
            # Raising C would multiply the rounding, and only the RBF kernel's entries are bounded.
            fit.spare_variance = DRIFT * batch.tol * DRIFT * batch.tol * fits.seeded * (kernel.kind == RBF)
        weights = offset(splits.weights, split * rows.n_places)
        own_weights = kept_weights(rows, selection, weights, first, second)
        trained = seed_fold(kept, kernel, fit, basis, queue.rung_C[fits.first_rung], own_weights)
        for rung in range(fits.first_rung, fits.end_rung):
            C, candidate, n_steps = queue.rung_C[rung], queue.rung_candidate[rung], 0
            if trained:
                if rung > fits.first_rung:
                    raise_C(fit, C / queue.rung_C[rung - 1])
                n_steps = solve_fold(kernel, fit, basis, space.round, batch.tol, batch.max_iter)
                converged = fit.highest - fit.lowest < batch.tol
                if fit.n_free == 0:
                    excess = sum_of_bounds(rows, selection, fit, C, weights, first, second)
                    fit.bias = bias_with_no_free_row(fit, excess)
            if candidate < 0:
                continue
            fetch_and_add(offset(batch.n_iter, candidate), n_steps)
            if trained and not converged:
                batch.converged[candidate] = 0
            if rows.regression:
                record_errors(kept, splits, space, batch, candidate, split)
            else:
                record_fit(kept, splits, space, split, _shelf(fits, rung, split), first, second)


@inlined
def _finish(splits: Splits, space: Workspace, batch: Batch) -> None:
    queue, kept, fits = batch.queue, space.selection.rows, space.fits
    for rung in range(fits.first_rung, fits.end_rung):
        candidate = queue.rung_candidate[rung]
        if candidate >= 0:
            if not kept.regression:
                for split in range(fits.first_split, fits.end_split):
                    vote(kept, splits, space, batch, candidate, split, _shelf(fits, rung, split))
            fetch_and_add(queue.n_finished, fits.end_split - fits.first_split)


@inlined
def _shelf(fits: PairFits, rung: int, split: int) -> int:
    return (rung - fits.first_rung) * fits.n_splits + split - fits.first_split
