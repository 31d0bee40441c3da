"""The `cuml` engine's scorer: one SVR or binary SVC per candidate, split and class pair, several at a time."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.problem import Folds, Problem, Scores
from gasvm_gpu.engines.cuda.device import DeviceArray, HoldsDeviceMemory, OutOfDeviceMemory, cupy, n_that_fit
from gasvm_gpu.engines.cuda.program import THREADS, Program, blocks_for
from gasvm_gpu.engines.cuda.transfer import upload
from gasvm_gpu.engines.cuml import library as cuml_library
from gasvm_gpu.engines.cuml.library import Real
from gasvm_gpu.engines.large_c import score_by_precision, with_decisions
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, Task, ignore
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.errors import InputError
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.reference import pulls
from gasvm_gpu.svm.vote import class_pairs

PROGRAMS: dict[Real, Program] = {
    np.float32: Program(("cuml_gather.cu",), (("REAL", "float"),)),
    np.float64: Program(("cuml_gather.cu",), (("REAL", "double"),)),
}

_PART_BYTES = 256 << 20  # of decision values waiting for the vote
_LARGEST_INT = 2**31 - 1  # cuML's max_iter is a C int
_SLACK = 3  # times `tol`: the gap that a finished fit may show, with its own rounding and that of the check


@dataclass(frozen=True, eq=False)
class _Pairing:
    """One class pair in one split. cuML's own multi-class fit goes through the host, and breaks ties differently."""

    split: int
    pair: int
    own_rows: tuple[NDArray[np.intp], NDArray[np.int32]]  # where its coefficients go in a split's `Scores.coefficients`
    slots: slice
    held_out: DeviceArray  # (the split's slots,) int32: rows of the table
    rows: DeviceArray  # (training rows,) int32
    y: DeviceArray  # (training rows,): targets, or labels. cuML's decision values favour the larger label, as ours do
    weights: DeviceArray  # (training rows,) float64
    largest_weight: float
    trainable: bool  # both classes have training rows, or a regression has two
    constant: float  # the decision value where there is no model
    dual: NDArray[np.float64]  # (3, training rows), on the host: p, and the lower and upper bounds at a C of 1

    @classmethod
    def all_of(cls, problem: Problem, folds: Folds) -> list[Self]:
        pairings, dual, targets = [], problem.dual, problem.targets
        for split, weights in enumerate(folds.weights):
            slots = folds.slots(split)
            held_out = upload(folds.slot_row[slots])
            for pair, classes in enumerate(class_pairs(max(2, problem.n_classes))):
                rows = np.flatnonzero((weights > 0) & np.isin(problem.labels, classes)).astype(np.int32)
                present, sides = np.isin(classes, problem.labels[rows]), (problem.labels[rows] == classes[1]) * 1
                y: np.ndarray
                if targets is None:
                    y, trainable, constant = problem.labels[rows], bool(present.all()), -1.0 if present[0] else 1.0
                else:
                    y, trainable, constant = targets[rows], len(rows) > 1, targets[rows].sum() / max(1, len(rows))
                bounds = (weights[rows] * np.take(ends, sides) for ends in (dual.lower, dual.upper))
                training = upload(rows), upload(y), upload(weights[rows]), weights[rows].max(initial=0)
                lines = np.where(sides, classes[0], classes[1] - 1)
                stated = np.stack([dual.linear[sides, rows], *bounds])
                pairings.append(
                    cls(split, pair, (lines, rows), slots, held_out, *training, trainable, float(constant), stated)
                )
        return pairings


@dataclass(frozen=True, eq=False)
class _Fit:
    matrix: DeviceArray
    kernel: Kernel
    C: float
    gamma: float
    epsilon: float | None  # None for classes
    largest_entry: float  # no kernel value is larger
    columns: DeviceArray  # (chosen columns,) int32
    pairing: _Pairing
    decisions: Floats  # (the split's slots,), on the host: this fit writes them
    machine: Floats  # and these: a coefficient for each training row, and then the bias


class CumlScorer(HoldsDeviceMemory):
    """Each fit is meant to fill the card, so jobs take their turns, and the population stays on the host."""

    def __init__(self, n_threads: int) -> None:
        super().__init__()
        self._n_threads, self._matrices = n_threads, WeakKeyDictionary[Problem, DeviceArray]()
        cuml_library.cuml()
        cuml_library.pool_memory()
        for program in PROGRAMS.values():
            program.kernel("gather")  # compiled once here, not by every worker

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        if unknown := [job.problem.kernel.name for job in jobs if not job.problem.kernel.in_libsvm]:
            raise InputError(f'cuML has no {unknown[0]} kernel; use the engine "cuda" or "cpu"')
        if any(job.problem.censored is not None for job in jobs):
            raise InputError('cuML cannot fit censored times; use the engine "cuda" or "cpu"')
        return score_by_precision(lambda rest, _: [self._score(job, poll) for job in rest], jobs, poll, self._n_threads)

    def _score(self, job: Job, poll: Poll) -> Scores:
        problem, folds = job.problem, job.task.folds
        if problem not in self._matrices:
            self._matrices[problem] = upload(problem.matrix)
        pairings, size = (
            _Pairing.all_of(problem, folds),
            max(1, _PART_BYTES // max(1, 8 * folds.n_slots * problem.n_pairs)),
        )
        parts = (replace(job, candidates=job.candidates[k : k + size]) for k in range(0, len(job.candidates), size))
        return Scores.joined([self._fit_all(part, pairings, poll) for part in parts] or [job.blank_scores()])

    def _fit_all(self, job: Job, pairings: list[_Pairing], poll: Poll) -> Scores:
        """The unit of work is a fit: one candidate's folds overlap, and Ctrl-C leaves only those in flight."""
        cuda, problem, candidates = cupy().cuda, job.problem, job.candidates
        masks, largest_values = candidates.masks[:, problem.column_gene], np.abs(problem.matrix).max(axis=0)
        columns = [upload(np.flatnonzero(mask).astype(np.int32)) for mask in masks]
        table, device = (self._matrices[problem], problem.kernel), cuda.runtime.getDevice()
        decisions = np.empty((len(candidates), job.task.folds.n_slots, problem.n_pairs))
        converged = np.zeros((len(candidates), len(pairings)), np.bool_)
        n_iter, fitted = np.zeros(converged.shape, np.int64), job.blank_scores()

        def work(number: int) -> None:
            index, position = divmod(number, len(pairings))
            C, gamma, pairing = float(candidates.C[index]), float(candidates.gamma[index]), pairings[position]
            epsilon = None if problem.targets is None else float(candidates.epsilon[index])
            corner = largest_values[None, masks[index]].astype(np.float64)
            largest_entry = abs(problem.kernel.matrix(corner, corner, gamma).item())
            own = decisions[index, pairing.slots, pairing.pair], np.zeros(len(pairing.rows) + 1)
            with cuml_library.on_thread_stream(device):
                fit = _Fit(*table, C, gamma, epsilon, largest_entry, columns[index], pairing, *own)
                converged[index, position], n_iter[index, position] = _solve(fit, job.task)
            if fitted.coefficients is not None and fitted.biases is not None:
                fitted.coefficients[index, pairing.split][pairing.own_rows] = fit.machine[:-1]
                fitted.biases[index, pairing.split, pairing.pair] = fit.machine[-1]

        n_columns = max(map(len, columns))
        needed = max(cuml_library.fit_bytes(max(1, len(p.rows)), len(p.held_out), n_columns) for p in pairings)
        self._pool.free_all_blocks()  # cuML allocates outside it
        cuda.get_current_stream().synchronize()  # the workers' streams are not ordered after this one
        with cuml_library.on_thread_stream(device):
            in_flight = max(1, n_that_fit(needed, self._n_threads))
        try:
            for_each(converged.size, work, in_flight, poll)
        except MemoryError as error:
            raise OutOfDeviceMemory(
                f"the GPU ran out of memory with {in_flight} of cuML's fits in flight, of up to {needed >> 20:,} MiB "
                "each; free some of its memory, lower n_jobs, or search on fewer rows"
            ) from error
        fitted.converged[:], fitted.n_iter[:] = converged.all(axis=1), n_iter.sum(axis=1)
        return with_decisions(job, fitted, decisions)


def _solve(fit: _Fit, task: Task) -> tuple[bool, int]:
    """Write the fit's decision values, and return whether it converged and in how many steps."""
    pairing, outcome = fit.pairing, (not fit.pairing.trainable, 0)
    fit.decisions[:] = fit.machine[-1] = pairing.constant
    if not pairing.trainable:
        return outcome
    max_iter = min(STEP_LIMIT if task.max_iter is None else task.max_iter, _LARGEST_INT)
    first = cuml_library.precision(fit.C * pairing.largest_weight * fit.largest_entry, len(pairing.rows), task.tol)
    for real in dict.fromkeys((first, np.float64)):
        try:
            outcome = converged, n_iter = _solve_in(real, fit, task.tol, max_iter)
        except RuntimeError as error:
            if "SMO error" not in str(error):  # how cuML says that rounding has stalled its solver, when it does
                raise
        else:
            if converged or (task.max_iter is not None and n_iter >= max_iter):
                break
    return outcome


def _solve_in(real: Real, fit: _Fit, tol: float, max_iter: int) -> tuple[bool, int]:
    pairing, regression, svm = fit.pairing, fit.epsilon is not None, importlib.import_module("cuml.svm")
    model = (svm.SVR if regression else svm.SVC)(
        **fit.kernel.keywords,
        **{"epsilon": fit.epsilon} if regression else {},
        C=fit.C,
        gamma=fit.gamma,
        tol=tol,
        max_iter=max_iter,
        cache_size=cuml_library.cache_mib(len(pairing.rows), real),
        output_type="cupy",
    )
    training = _gather(real, fit, pairing.rows)
    model.fit(training, pairing.y, sample_weight=pairing.weights)
    decide, n_iter = model.predict if regression else model.decision_function, int(np.sum(model.n_iter_))
    if len(pairing.held_out):  # cuML refuses to predict no rows
        fit.decisions[:] = decide(_gather(real, fit, pairing.held_out)).get()
    fit.machine[:] = 0
    fit.machine[model.support_.get()] = model.dual_coef_.get().ravel()
    fit.machine[-1] = cupy().asarray(model.intercept_).item()
    return n_iter < max_iter and _gap(decide(training).get(), fit) < _SLACK * tol, n_iter


def _gather(real: Real, fit: _Fit, rows: DeviceArray) -> DeviceArray:
    """These rows of the fit's columns, column-major."""
    gathered = cupy().empty((len(fit.columns), len(rows)), real)
    arguments = fit.matrix, fit.matrix.shape[1], rows, len(rows), fit.columns, len(fit.columns), gathered
    PROGRAMS[real].kernel("gather").launch(blocks_for(len(rows), THREADS), THREADS, *arguments)
    return gathered.T


def _gap(values: np.ndarray, fit: _Fit) -> float:
    """LIBSVM's measure of how far a fit is from its end, from the decision values of its training rows.

    cuML's fit_status_ is always 0, and with more variables than its working set holds it gives up in silence.
    """
    p, (lower, upper), b = fit.pairing.dual[0], fit.C * fit.pairing.dual[1:], fit.machine[:-1]
    inward = 1 - 8 * float(np.finfo(values.dtype).eps)  # cuML rounds the bounds to its own type
    rising, falling = pulls(b, -p - values, inward * lower, inward * upper, fit.epsilon or 0.0)
    return float(rising.max() - falling.min())
