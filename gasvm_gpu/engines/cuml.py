"""The `cuml` engine: one SVR or binary SVC per candidate, split and class pair. docs/cuml.md has the reasons."""

import importlib.util
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.cuda.device import HoldsDeviceMemory, OutOfDeviceMemory, cupy, n_that_fit, require_gpu
from gasvm_gpu.engines.large_c import score_by_precision
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, ignore
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.errors import EngineUnavailableError, InputError
from gasvm_gpu.svm.dual import pulls
from gasvm_gpu.svm.vote import class_pairs

Real: TypeAlias = type[np.float32] | type[np.float64]

OLDEST_RELEASE = (26, 10)
_INSTALL = 'run `pip install ".[cuml]"` in the checkout (".[cuml-cuda12]" if `nvidia-smi` shows CUDA 12)'

_MIB = 1 << 20
_POOL_KEEPS_BYTES = 2048 * _MIB  # what is freed beyond this goes back to the driver
_CACHE_BYTES = 1024 * _MIB  # cuML's default
_CACHE_SET_ROWS = 32  # cuML caches whole sets of rows, and with room for none it warns and caches nothing
_WORKING_SET_ROWS = 1024
_TILE_BYTES = 1024 * _MIB  # cuML's bound on the kernel values of a working set
_VECTORS = 32  # a generous count of the arrays with an entry per row: multipliers, gradient, sort keys
_HANDLE_BYTES = 64 * _MIB  # an allowance for the thread's cuBLAS workspace
_PART_BYTES = 256 << 20  # of decision values waiting for the vote
_LARGEST_INT = 2**31 - 1  # cuML's max_iter is a C int
_SLACK = 3  # times `tol`: the gap that a finished fit may show, with its own rounding and that of the check


class CumlScorer(HoldsDeviceMemory):
    """Each fit is meant to fill the card, so jobs take their turns, and the population stays on the host."""

    def __init__(self, n_threads: int) -> None:
        super().__init__()
        self._n_threads, self._matrices = n_threads, WeakKeyDictionary[Problem, Any]()
        cuml()
        pool_memory()

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        if unknown := [job.problem.kernel.name for job in jobs if not job.problem.kernel.in_libsvm]:
            raise InputError(f'cuML has no {unknown[0]} kernel; use the engine "cuda" or "cpu"')
        if any(job.problem.censored is not None for job in jobs):
            raise InputError('cuML cannot fit censored times; use the engine "cuda" or "cpu"')
        return score_by_precision(lambda rest, _: [self._score(job, poll) for job in rest], jobs, poll, self._n_threads)

    def _score(self, job: Job, poll: Poll) -> Scores:
        if job.problem not in self._matrices:
            self._matrices[job.problem] = cupy().asarray(job.problem.matrix)
        size = max(1, _PART_BYTES // max(1, 8 * job.task.folds.n_slots * job.problem.n_pairs))
        parts = (job.part(slice(start, start + size)) for start in range(0, len(job.candidates), size))
        return Scores.joined([self._fit_all(part, poll) for part in parts] or [job.blank_scores()])

    def _fit_all(self, job: Job, poll: Poll) -> Scores:
        """The unit of work is a fit: one candidate's folds overlap, and Ctrl-C leaves only those in flight."""
        problem, folds, count, scores = job.problem, job.task.folds, len(job.candidates), job.blank_scores()
        matrix, device = self._matrices[problem], cupy().cuda.runtime.getDevice()
        decisions, shape = np.empty((count, folds.n_slots, problem.n_pairs)), (count, folds.n_splits, problem.n_pairs)
        converged, n_iter = np.zeros(shape, np.bool_), np.zeros(shape, np.int64)
        largest_values = np.abs(problem.matrix).max(axis=0).astype(np.float64)

        def work(number: int) -> None:
            at = index, split, pair = np.unravel_index(number, shape)
            fit = _Fit(job, matrix, *map(int, at))
            with on_thread_stream(device):
                converged[at], n_iter[at] = fit.solve(largest_values)
            decisions[index, folds.slots(int(split)), pair] = fit.decisions
            if scores.coefficients is not None and scores.biases is not None:
                scores.coefficients[index, split, fit.lines, fit.rows], scores.biases[at] = fit.b, fit.bias

        n_columns = job.candidates.masks[:, problem.column_gene].sum(axis=1).max()
        needed = fit_bytes(problem.largest_pair, int(np.diff(folds.first_slot).max()), int(n_columns))
        self._pool.free_all_blocks()  # cuML allocates outside it
        cupy().cuda.get_current_stream().synchronize()  # the workers' streams are not ordered after this one
        with on_thread_stream(device):
            in_flight = max(1, n_that_fit(needed, self._n_threads))
        try:
            for_each(converged.size, work, in_flight, poll)
        except MemoryError as error:
            raise OutOfDeviceMemory(
                f"the GPU ran out of memory with {in_flight} of cuML's fits in flight, of up to {needed >> 20:,} MiB "
                "each; free some of its memory, lower n_jobs, or search on fewer rows"
            ) from error
        scores.converged[:], scores.n_iter[:] = converged.all(axis=(1, 2)), n_iter.sum(axis=(1, 2))
        return job.scores_of(decisions, scores)


class _Fit:
    """One class pair in one split. cuML's own multi-class fit goes through the host, and breaks ties differently."""

    def __init__(self, job: Job, matrix: Any, index: int, split: int, pair: int) -> None:
        problem, folds = job.problem, job.task.folds
        self.problem, self.task, self.matrix = problem, job.task, matrix
        self.C, self.gamma, self.epsilon = (float(values[index]) for values in job.candidates.parameters)
        self.columns = np.flatnonzero(job.candidates.masks[index, problem.column_gene])
        first, second = class_pairs(max(2, problem.n_classes))[pair]
        self.rows = np.flatnonzero((folds.weights[split] > 0) & np.isin(problem.labels, (first, second)))
        self.held_out, self.weights = folds.slot_row[folds.slots(split)], folds.weights[split, self.rows]
        self.sides = (problem.labels[self.rows] == second).astype(np.intp)  # cuML's values favour side 1, as ours do
        self.lines = np.where(self.sides, first, second - 1)  # of `Scores.coefficients`
        if problem.targets is None:
            self.trainable, self.bias = 0 < self.sides.sum() < len(self.rows), 1.0 if self.sides.all() else -1.0
        else:
            self.trainable, self.bias = len(self.rows) > 1, problem.targets[self.rows].sum() / max(1, len(self.rows))
        self.b, self.decisions = np.zeros(len(self.rows)), np.full(len(self.held_out), self.bias)

    def solve(self, largest_values: np.ndarray) -> tuple[bool, int]:
        """Set `b`, `bias` and `decisions`, and return whether it converged and in how many steps."""
        if not self.trainable:
            return True, 0
        corner, budget, outcome = largest_values[None, self.columns], self.task.max_iter, (False, 0)
        largest_term = self.C * self.weights.max() * abs(self.problem.kernel.matrix(corner, corner, self.gamma).item())
        max_iter = min(STEP_LIMIT if budget is None else budget, _LARGEST_INT)
        for real in dict.fromkeys((precision(largest_term, len(self.rows), self.task.tol), np.float64)):
            try:
                outcome = converged, n_iter = self._solve_in(real, max_iter)
            except RuntimeError as error:
                if "SMO error" not in str(error):  # how cuML says that rounding has stalled its solver, when it does
                    raise
            else:
                if converged or (budget is not None and n_iter >= max_iter):
                    break
        return outcome

    def _solve_in(self, real: Real, max_iter: int) -> tuple[bool, int]:
        cp, svm, regression = cupy(), importlib.import_module("cuml.svm"), self.problem.targets is not None
        model = (svm.SVR if regression else svm.SVC)(
            **self.problem.kernel.keywords,
            **{"epsilon": self.epsilon} if regression else {},
            C=self.C,
            gamma=self.gamma,
            tol=self.task.tol,
            max_iter=max_iter,
            cache_size=cache_mib(len(self.rows), real),
            output_type="cupy",
        )
        training = self._gathered(self.rows, real)
        model.fit(training, cp.asarray(self.problem.truth[self.rows]), sample_weight=cp.asarray(self.weights))
        decide, n_iter = model.predict if regression else model.decision_function, int(np.sum(model.n_iter_))
        if len(self.held_out):  # cuML refuses to predict no rows
            self.decisions = decide(self._gathered(self.held_out, real)).get()
        self.b, self.bias = np.zeros(len(self.rows)), cp.asarray(model.intercept_).item()
        self.b[model.support_.get()] = model.dual_coef_.get().ravel()
        return n_iter < max_iter and self._gap(decide(training).get()) < _SLACK * self.task.tol, n_iter

    def _gathered(self, rows: np.ndarray, real: Real) -> Any:
        """These rows of the fit's columns, column-major: the one layout that cuML takes without a copy."""
        cp = cupy()
        return cp.ascontiguousarray(self.matrix[cp.asarray(rows), cp.asarray(self.columns[:, None])], real).T

    def _gap(self, values: np.ndarray) -> float:
        """LIBSVM's measure of how far a fit is from its end, from the decision values of its training rows.

        cuML's fit_status_ is always 0, and with more variables than its working set holds it gives up in silence.
        """
        dual, inward = self.problem.dual, 1 - 8 * float(np.finfo(values.dtype).eps)  # cuML rounds bounds to its type
        lower, upper = (inward * self.C * self.weights * ends for ends in dual.boxes(self.sides, self.rows))
        gradient = -dual.linear[self.sides, self.rows] - values
        rising, falling = pulls(self.b, gradient, lower, upper, 0.0 if self.problem.targets is None else self.epsilon)
        return float(rising.max() - falling.min())


def require_cuml() -> str:
    """cuML's release and the card that it works on."""
    if importlib.util.find_spec("cuml") is None:
        raise EngineUnavailableError(f'the engine "cuml" needs cuML, which is not installed; on Linux, {_INSTALL}')
    card = require_gpu()
    try:
        version = cuml().__version__
    except (ImportError, OSError, RuntimeError) as error:
        raise EngineUnavailableError(f"cuML does not load ({str(error).strip()}); {_INSTALL}") from error
    if tuple(map(int, version.split(".")[:2])) < OLDEST_RELEASE:
        oldest = "{}.{:02}".format(*OLDEST_RELEASE)
        raise EngineUnavailableError(f'the engine "cuml" needs cuML {oldest} or later, not {version}; {_INSTALL}')
    return f"cuML {version} on {card}"


def cuml() -> Any:
    """cuML. Its import hands CuPy an allocator with no pool, which would slow the `cuda` engine: that is undone."""
    cuda = cupy().cuda
    allocator = cuda.get_allocator()
    try:
        return importlib.import_module("cuml")
    finally:
        if cuda.get_allocator() is not allocator:
            cuda.set_allocator(allocator)


def pool_memory() -> None:
    """Give cuML a pool on this device, unless the user has chosen an allocator for it.

    By default each of a fit's buffers goes back through cudaFree, which waits for all the other fits. The pool is
    the driver's own, since only that one may be handed the buffers of models fitted before it.
    """
    resources = importlib.import_module("rmm.mr")
    if type(resources.get_current_device_resource()) is resources.CudaMemoryResource:
        with suppress(RuntimeError):  # a driver without pools: the fits are right, and overlap less
            pool = resources.CudaAsyncMemoryResource(release_threshold=_POOL_KEEPS_BYTES)
            resources.set_current_device_resource(pool)


@contextmanager
def on_thread_stream(device: int) -> Iterator[None]:
    """Put this thread's CuPy work on the device, stream and allocator that cuML uses here, and wait for it at the end.

    A new thread starts on device 0 and on the legacy stream, where each kernel waits for all the other fits.
    """
    cuda = cupy().cuda
    allocator = importlib.import_module("rmm.allocators.cupy").rmm_cupy_allocator
    with cuda.Device(device), cuda.Stream.ptds as stream, cuda.using_allocator(allocator):
        try:
            yield
        finally:
            stream.synchronize()


def precision(largest_term: float, n_rows: int, tol: float) -> Real:
    """float32 where its rounding stays below the tolerance, since cuML never checks a solution in float64.

    A gradient sums `n_rows` terms of either sign, each up to the largest bound times the largest kernel value.
    """
    rounding = largest_term * n_rows**0.5 * float(np.finfo(np.float32).eps)
    return np.float32 if rounding < tol else np.float64


def cache_mib(n_rows: int, real: Real) -> float:
    """Room for the kernel matrix and no more, since a fit allocates all of its `cache_size`.

    What is cached changes the order of cuML's steps, so this must not depend on the memory that happens to be free.
    """
    row_bytes = n_rows * np.dtype(real).itemsize
    n_sets = max(1, min(-(-n_rows // _CACHE_SET_ROWS), _CACHE_BYTES // (_CACHE_SET_ROWS * row_bytes)))
    return (n_sets * _CACHE_SET_ROWS + 1) * row_bytes / _MIB  # a row over: cuML rounds down, in float32


def fit_bytes(n_rows: int, n_slots: int, n_columns: int) -> int:
    """An upper estimate of the device memory that a fit and its decision values take, in float64."""
    row_copies = 2 * n_rows + 2 * n_slots + _WORKING_SET_ROWS  # with the support vectors and cuML's batches
    tile = min(_TILE_BYTES, 8 * n_rows * min(n_rows, _WORKING_SET_ROWS))
    cache = int(cache_mib(n_rows, np.float64) * _MIB)
    return 8 * (row_copies * n_columns + _VECTORS * n_rows) + tile + cache + _HANDLE_BYTES
