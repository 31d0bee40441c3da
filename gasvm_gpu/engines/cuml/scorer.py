"""The `cuml` engine's scorer: one SVR or binary SVC per candidate, split and class pair, several at a time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines.cuda import vote
from gasvm_gpu.engines.cuda.device import DeviceArray, cupy, free_bytes
from gasvm_gpu.engines.cuda.program import Program, blocks_for
from gasvm_gpu.engines.cuda.transfer import DeviceScorer, to_host, upload
from gasvm_gpu.engines.cuml import library as cuml_library
from gasvm_gpu.engines.cuml.library import Real, require_cuml
from gasvm_gpu.engines.protocols import STEP_LIMIT, Poll, Task, ignore
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.errors import EngineUnavailableError
from gasvm_gpu.svm.reference import pulls
from gasvm_gpu.svm.vote import class_pairs

__all__ = ["PROGRAMS", "CumlScorer", "require_cuml"]

_COPIES: dict[Real, Program] = {
    np.float32: Program(("cuml_copies.cu",), (("REAL", "float"),)),
    np.float64: Program(("cuml_copies.cu",), (("REAL", "double"),)),
}
PROGRAMS = tuple(_COPIES.values())

_THREADS = 128
_PART_BYTES = 256 << 20  # of decision values waiting for the vote
_LARGEST_INT = 2**31 - 1  # cuML's max_iter is a C int
_SLACK = 3  # times `tol`: the gap that a finished fit may show, with its own rounding and that of the check


@dataclass(frozen=True, eq=False)
class _Pairing:
    """One class pair in one split. cuML's own multi-class fit goes through the host, and breaks ties differently."""

    pair: int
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
            if slots.start == slots.stop:  # cuML refuses to predict no rows
                continue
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
                stated = np.stack([dual.linear[sides, rows], *bounds])
                pairings.append(cls(pair, slots, held_out, *training, trainable, float(constant), stated))
        return pairings


@dataclass(frozen=True, eq=False)
class _DeviceFolds:
    folds: Folds
    slots: vote.Slots
    pairings: list[_Pairing]


@dataclass(frozen=True, eq=False)
class _Fit:
    C: float
    gamma: float
    epsilon: float | None
    largest_entry: float  # no kernel value is larger
    columns: DeviceArray  # (chosen columns,) int32
    pairing: _Pairing
    decisions: DeviceArray  # (the split's slots, pairs) float64, of which this fit writes one column


class CumlScorer(DeviceScorer):
    def __init__(self, problem: Problem, n_threads: int) -> None:
        super().__init__(problem)
        self._n_threads = n_threads
        svm = cuml_library.cuml().svm
        self._machine = svm.SVC if problem.targets is None else svm.SVR
        self._reach = np.abs(problem.matrix).max(axis=0).astype(np.float64)
        cuml_library.pool_memory()
        for program in PROGRAMS:
            program.kernel("gather")  # compiled once here, not by every worker
        vote.PROGRAM.kernel("vote")
        self._matrix = upload(problem.matrix)
        self._device_folds: _DeviceFolds | None = None

    def score_on_device(self, candidates: Candidates, task: Task, poll: Poll = ignore) -> Scores:
        cp, problem, folds, count = cupy(), self.problem, task.folds, len(candidates)
        if self._device_folds is None or self._device_folds.folds is not folds:
            self._device_folds = _DeviceFolds(folds, vote.Slots.of(problem, folds), _Pairing.all_of(problem, folds))
        slots, pairings = self._device_folds.slots, self._device_folds.pairings
        candidates = to_host(candidates)  # cuML takes C and gamma as Python numbers

        shape, scores = (folds.n_slots, problem.n_pairs), vote.blank_scores(count, problem, task)
        part_size = max(1, _PART_BYTES // max(1, 8 * folds.n_slots * problem.n_pairs))
        for start in range(0, count, part_size):
            which = slice(start, start + part_size)
            part = scores.part(which)
            decisions = (
                cp.empty((len(part.converged), *shape), np.float64) if part.decisions is None else part.decisions
            )
            part.converged[:], part.n_iter[:] = map(
                upload, self._fit_all(candidates[which], pairings, task, decisions, poll)
            )
            vote.judge(decisions, slots, part)
        return scores

    def _fit_all(
        self, candidates: Candidates, pairings: list[_Pairing], task: Task, decisions: DeviceArray, poll: Poll
    ) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
        """Fill `decisions`, and return each candidate's `converged` and `n_iter`.

        The fit, not the candidate, is the unit of work: one candidate's folds overlap, and Ctrl-C leaves only the
        fits in flight to run out.
        """
        cuda, masks = cupy().cuda, candidates.masks[:, self.problem.column_gene]
        columns = [upload(np.flatnonzero(mask).astype(np.int32)) for mask in masks]
        device = cuda.runtime.getDevice()
        converged = np.zeros((len(candidates), len(pairings)), np.bool_)
        n_iter = np.zeros(converged.shape, np.int64)

        def work(number: int) -> None:
            index, place = divmod(number, len(pairings))
            C, gamma, pairing = float(candidates.C[index]), float(candidates.gamma[index]), pairings[place]
            epsilon = None if self.problem.targets is None else float(candidates.epsilon[index])
            corner = self._reach[None, masks[index]]
            largest_entry = abs(self.problem.kernel.matrix(corner, corner, gamma).item())
            with cuml_library.on_thread_stream(device):
                fit = _Fit(C, gamma, epsilon, largest_entry, columns[index], pairing, decisions[index, pairing.slots])
                converged[index, place], n_iter[index, place] = self._fit(fit, task)

        n_columns = max(map(len, columns))
        needed = max(cuml_library.fit_bytes(max(1, len(p.rows)), len(p.held_out), n_columns) for p in pairings)
        self._pool.free_all_blocks()  # cuML allocates outside it
        in_flight = max(1, min(self._n_threads, free_bytes() // needed))
        cuda.get_current_stream().synchronize()  # the workers' streams are not ordered after this one
        try:
            for_each(converged.size, work, in_flight, poll)
        except MemoryError as error:
            raise EngineUnavailableError(
                f"the GPU ran out of memory with {in_flight} of cuML's fits in flight, of up to {needed >> 20:,} MiB "
                "each; free some of its memory, lower n_jobs, or search on fewer rows"
            ) from error
        return np.logical_and.reduce(converged, axis=1), n_iter.sum(axis=1)

    def _fit(self, fit: _Fit, task: Task) -> tuple[bool, int]:
        """Write the fit's decision values, and return whether it converged and in how many steps."""
        pairing, outcome = fit.pairing, (not fit.pairing.trainable, 0)
        _store(np.float64, None, fit)
        if not pairing.trainable:
            return outcome
        max_iter = min(STEP_LIMIT if task.max_iter is None else task.max_iter, _LARGEST_INT)
        first = cuml_library.precision(fit.C * pairing.largest_weight * fit.largest_entry, len(pairing.rows), task.tol)
        for real in dict.fromkeys((first, np.float64)):
            try:
                outcome = converged, n_iter = self._fit_in(real, fit, task.tol, max_iter)
            except RuntimeError as error:
                if "SMO error" not in str(error):  # how cuML says that rounding has stalled its solver, when it does
                    raise
            else:
                if converged or (task.max_iter is not None and n_iter >= max_iter):
                    break
        return outcome

    def _fit_in(self, real: Real, fit: _Fit, tol: float, max_iter: int) -> tuple[bool, int]:
        pairing, regression = fit.pairing, fit.epsilon is not None
        model = self._machine(
            **self.problem.kernel.keywords,
            **{"epsilon": fit.epsilon} if regression else {},
            C=fit.C,
            gamma=fit.gamma,
            tol=tol,
            max_iter=max_iter,
            cache_size=cuml_library.cache_mib(len(pairing.rows), real),
            output_type="cupy",
        )
        training = self._gather(real, pairing.rows, fit.columns)
        model.fit(training, pairing.y, sample_weight=pairing.weights)
        decide, n_iter = model.predict if regression else model.decision_function, int(np.sum(model.n_iter_))
        _store(real, decide(self._gather(real, pairing.held_out, fit.columns)), fit)
        return n_iter < max_iter and _gap(model, decide(training).get(), fit) < _SLACK * tol, n_iter

    def _gather(self, real: Real, rows: DeviceArray, columns: DeviceArray) -> DeviceArray:
        """(rows, columns) of the table, column-major."""
        gathered = cupy().empty((len(columns), len(rows)), real)
        arguments = self._matrix, self._matrix.shape[1], rows, len(rows), columns, len(columns), gathered
        _COPIES[real].kernel("gather").launch(blocks_for(len(rows), _THREADS), _THREADS, *arguments)
        return gathered.T


def _gap(model: Any, values: np.ndarray, fit: _Fit) -> float:
    """LIBSVM's measure of how far a fit is from its end, from the decision values of its training rows.

    cuML's fit_status_ is always 0, and with more variables than its working set holds it gives up in silence.
    """
    p, (lower, upper), b = fit.pairing.dual[0], fit.C * fit.pairing.dual[1:], np.zeros(len(values))
    b[model.support_.get()] = model.dual_coef_.get().ravel()
    inward = 1 - 8 * float(np.finfo(values.dtype).eps)  # cuML rounds the bounds to its own type
    rising, falling = pulls(b, -p - values, inward * lower, inward * upper, fit.epsilon or 0.0)
    return float(rising.max() - falling.min())


def _store(real: Real, values: DeviceArray | None, fit: _Fit) -> None:
    n_slots, n_pairs = fit.decisions.shape
    arguments = values, fit.pairing.constant, n_slots, fit.pairing.pair, n_pairs, fit.decisions
    _COPIES[real].kernel("store").launch(blocks_for(n_slots, _THREADS), _THREADS, *arguments)
