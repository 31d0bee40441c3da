"""The `cuml` engine: one SVR or binary SVC per candidate, split and class pair. docs/cuml.md has the reasons."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.cuda.device import HoldsDeviceMemory, OutOfDeviceMemory, cupy, n_that_fit, require_gpu
from gasvm_gpu.engines.pair_fits import PairFit, score_by_pairs, score_by_precision
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Poll, ignore
from gasvm_gpu.errors import EngineUnavailableError, InputError
from gasvm_gpu.svm.dual import pulls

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
        problem, device = job.problem, cupy().cuda.runtime.getDevice()
        if problem not in self._matrices:
            self._matrices[problem] = cupy().asarray(problem.matrix)
        matrix, largest_values = self._matrices[problem], np.abs(problem.matrix).max(axis=0).astype(np.float64)

        def solve(fits: list[PairFit], abandoned: Callable[[], bool]) -> None:
            """cuML's own multi-class fit goes through the host, and breaks ties differently."""
            with on_thread_stream(device):
                for fit in fits:
                    if not abandoned():
                        _solve(fit, matrix, largest_values)

        n_columns = job.candidates.masks[:, problem.column_gene].sum(axis=1).max(initial=0)
        needed = fit_bytes(problem.largest_pair, int(np.diff(job.task.folds.first_slot).max()), int(n_columns))
        self._pool.free_all_blocks()  # cuML allocates outside it
        cupy().cuda.get_current_stream().synchronize()  # the workers' streams are not ordered after this one
        with on_thread_stream(device):
            in_flight = max(1, n_that_fit(needed, self._n_threads))
        try:
            return score_by_pairs(solve, [job], poll, in_flight)[0]
        except MemoryError as error:
            raise OutOfDeviceMemory(
                f"the GPU ran out of memory with {in_flight} of cuML's fits in flight, of up to {needed >> 20:,} MiB "
                "each; free some of its memory, lower n_jobs, or search on fewer rows"
            ) from error


def _solve(fit: PairFit, matrix: Any, largest_values: np.ndarray) -> None:
    """A fit that rounding has stalled in float32 is made again in float64."""
    if len(fit.rows) == 1:  # of a regression, which cuML would refuse
        fit.bias = fit.decisions[:] = fit.problem.truth[fit.rows].item()
        return
    corner, largest_bound = largest_values[None, fit.columns], fit.C * fit.weights[fit.rows].max()
    largest_term = largest_bound * abs(fit.problem.kernel.matrix(corner, corner, fit.gamma).item())
    for real in dict.fromkeys((precision(largest_term, len(fit.rows), fit.task.tol), np.float64)):
        try:
            _solve_in(real, fit, matrix)
        except RuntimeError as error:
            if "SMO error" not in str(error):  # how cuML says that its solver has stalled, when it does
                raise
            fit.converged = False
        if fit.converged or fit.n_iter >= (fit.task.max_iter or np.inf):
            return


def _solve_in(real: Real, fit: PairFit, matrix: Any) -> None:
    def points(rows: np.ndarray) -> Any:
        """Column-major: the one layout that cuML takes without a copy."""
        return cp.ascontiguousarray(matrix[cp.asarray(rows), cp.asarray(fit.columns[:, None])], real).T

    cp, svm, regression = cupy(), importlib.import_module("cuml.svm"), fit.problem.targets is not None
    max_iter = min(fit.task.max_iter or STEP_LIMIT, _LARGEST_INT)
    settings = fit.problem.kernel.keywords | {"C": fit.C, "gamma": fit.gamma, "tol": fit.task.tol, "max_iter": max_iter}
    settings |= {"cache_size": cache_mib(len(fit.rows), real), "output_type": "cupy"}
    model = svm.SVR(epsilon=fit.epsilon, **settings) if regression else svm.SVC(**settings)
    training = points(fit.rows)
    model.fit(training, cp.asarray(fit.problem.truth[fit.rows]), sample_weight=cp.asarray(fit.weights[fit.rows]))
    decide = model.predict if regression else model.decision_function
    if len(fit.held_out):  # cuML refuses to predict no rows
        fit.decisions = decide(points(fit.held_out)).get()  # they favour the second class, as ours do
    fit.b, fit.bias = np.zeros(len(fit.rows)), cp.asarray(model.intercept_).item()
    fit.b[model.support_.get()], fit.n_iter = model.dual_coef_.get().ravel(), int(np.sum(model.n_iter_))
    # Its fit_status_ is always 0, and with more variables than its working set holds it gives up in silence.
    # So LIBSVM's stopping rule is checked here.
    inward = 1 - 8 * float(np.finfo(real).eps)  # cuML rounds bounds to its type
    rising, falling = pulls(fit.b, -fit.p - decide(training).get(), inward * fit.lower, inward * fit.upper, fit.epsilon)
    fit.converged = fit.n_iter < max_iter and rising.max() - falling.min() < _SLACK * fit.task.tol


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
