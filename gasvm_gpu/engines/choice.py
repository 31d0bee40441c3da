"""Which engine runs, here or on a Dask cluster: the one named, or the fastest of those that pass a check."""

import math
import os
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import joblib
import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from gasvm_gpu import __version__
from gasvm_gpu.core.folds import DEFAULT_FOLDS, dealt_splits, weighted_folds
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Problem
from gasvm_gpu.core.settings import ENGINE_NAMES, Settings
from gasvm_gpu.engines import cuml, sklearn
from gasvm_gpu.engines.agreement import trial
from gasvm_gpu.engines.cuda import device, islands, scorer, workspace
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Job, Task, has_few_fits, or_raise
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import EngineUnavailableError, InputError, Notices, counted
from gasvm_gpu.svm.kernels import Kernel

FEWEST_ROWS = 10_000  # of the largest pair of classes: by then `cuda` has run out of shared memory on any card
CPU_SECONDS = 1.0  # for each side. Work that neither ends in this time is no matter of a card's fixed costs
_MOST_CANDIDATES = 1024  # enough to fill a card
_CUML_CANDIDATES = 4  # each fills the card, so its time grows with their number


def engine_for(settings: Settings, notices: Notices, problem: Problem | None = None, batch_size: int = 1) -> Engine:
    """cuML has no Laplace kernel. If the user names it, even among others, the engine must suit that kernel."""
    if settings.kernel != "auto" and "laplace" in settings.kernel_names:
        if settings.engine == "cuml":
            raise InputError('cuML has no laplace kernel; use the engine "cuda" or "cpu"')
        problem = problem and replace(problem, kernel=Kernel("laplace"))
    return choose_engine(settings.engine, settings.n_jobs, settings.scheduler, problem, batch_size, notices)


def choose_engine(
    name: str,
    n_jobs: int | None = None,
    scheduler: Any = None,
    problem: Problem | None = None,
    batch_size: int = 1,
    notices: Notices | None = None,
    kernel_bytes: int | None = None,
) -> Engine:
    """An engine asked for by name never falls back. `auto` races them if it is told the problem and the batch's size.

    `kernel_bytes` bounds the kernel values that a scorer keeps on the host.
    """
    if scheduler is not None:
        if find_spec("distributed") is None:
            raise EngineUnavailableError('a scheduler needs Dask; run `pip install ".[dask]"` in the checkout')
        from gasvm_gpu.engines.dask.scorer import EngineRequest, cluster_engine

        return cluster_engine(scheduler, EngineRequest(choose_engine, name, n_jobs))
    n_threads = thread_count(n_jobs)
    threads = counted(n_threads, "thread")
    match name:
        case "auto":
            named = partial(choose_engine, n_jobs=n_jobs, kernel_bytes=kernel_bytes)
            engine, reason = _fastest(named, problem, batch_size, notices or Notices())
            return replace(engine, detail=f"{engine.detail}; chosen because {reason}")
        case "cuda":
            on_card = partial(scorer.CudaScorer, n_threads=n_threads)
            return Engine(name, device.require_gpu(), on_card, islands.DeviceEvaluator, workspace.VARIANTS)
        case "cuml":
            return Engine(name, cuml.require_cuml(), partial(cuml.CumlScorer, n_threads))
        case "cpu":
            from gasvm_gpu.engines.cpu.scorer import CpuScorer  # which loads Numba

            return Engine(name, threads, partial(CpuScorer, n_threads, kernel_bytes))
        case "sklearn":
            return Engine(name, threads, partial(sklearn.SklearnScorer, n_threads, kernel_bytes))
    raise InputError(f"there is no engine {name!r}; choose from auto, {', '.join(ENGINE_NAMES)}")


def _fastest(
    named: Callable[[str], Engine], problem: Problem | None, batch_size: int, notices: Notices
) -> tuple[Engine, str]:
    """An engine, and why it was chosen."""
    cuda, obstacle = None, None
    try:
        cuda = named("cuda")
        cuda = replace(cuda, scorer=partial(cuda.scorer, check=_require_sound))
        if problem:
            cuda.prepare(problem)
        else:
            _require_sound(cuda.variants[0])
    except Exception as error:  # the driver, the table's size, or a fault in the solver that the table needs
        if not cuda and not any(map(os.path.exists, device.DRIVER_FILES)):
            return named("cpu"), "no NVIDIA GPU was found"
        obstacle = error
    suits_cuml = (
        problem and problem.largest_pair >= FEWEST_ROWS and problem.kernel.in_libsvm and problem.censored is None
    )
    rival = named("cuml" if suits_cuml and not _fault("cuml") else "cpu")
    if not cuda or obstacle:
        notices.add(f"the engine cuda is passed over for {rival.name}: {obstacle}")
        return rival, "cuda could not be used"
    if problem and _faster_rival(problem, batch_size, cuda, rival):
        return rival, "it was faster than cuda in a trial on a table of this size"
    return cuda, "it passed a check against the CPU"


def _require_sound(variant: Hashable) -> None:
    """A later table may need a larger solver than the one for which the engine was chosen."""
    if fault := _fault("cuda", variant):
        raise EngineUnavailableError(f'the GPU failed its check: {fault}; use the engine "cpu"')


@cache
def _fault(name: str, variant: Hashable = None) -> str | None:
    try:
        return trial(choose_engine(name), variant).fault
    except Exception as error:  # drivers and compilers fail in ways of their own
        return f"{type(error).__name__}: {error}"


def _faster_rival(problem: Problem, batch_size: int, cuda: Engine, rival: Engine) -> bool:
    """Whether `rival` scores batches of this size sooner. The engines differ in their last digits, and a timing varies.

    So that a seed repeats, the first verdict for each machine and size is stored. Where none can be, `cuda` wins.
    """
    count = min(max(1, batch_size), _MOST_CANDIDATES)
    sizes = [int(size).bit_length() for size in (*problem.matrix.shape, count)]
    case = __version__, cuda.detail, rival.name, rival.detail, sizes, problem.n_classes, problem.kernel.name
    path = user_cache_path("gasvm-gpu", appauthor=False) / f"fastest-{joblib.hash(repr(case))}.txt"
    try:
        with FileLock(path.with_suffix(".lock")):  # two races at once would slow each other
            if not path.exists():
                path.write_text(rival.name if _wins_race(problem, count, cuda, rival) else cuda.name)
            return path.read_text() == rival.name
    except OSError:
        return False


def _wins_race(problem: Problem, count: int, cuda: Engine, rival: Engine) -> bool:
    if rival.name == "cpu":
        cuda_seconds = _seconds(cuda, job := _work(problem, count, DEFAULT_FOLDS), CPU_SECONDS)
        return _seconds(rival, job, min(CPU_SECONDS, cuda_seconds)) < cuda_seconds
    job = _work(problem, count, 1)
    few = job.part(slice(_CUML_CANDIDATES))
    cuml_seconds = _seconds(rival, few, math.inf) * count / len(few.candidates)
    return cuml_seconds < math.inf and cuml_seconds < _seconds(cuda, job, cuml_seconds)


def _work(problem: Problem, count: int, n_splits: int) -> Job:
    """Candidates such as a search ends with: a moderate C and gamma, and half of the genes."""
    random = np.random.default_rng(0)
    masks = random.random((count, problem.column_gene.max() + 1)) < 0.5
    masks[:, problem.column_gene[0]] = True
    gamma = np.exp2(random.uniform(-2, 2, count)) / (float(problem.matrix.var(axis=0).sum()) or 1.0)
    epsilon = np.full(count, 0.0 if problem.targets is None else 0.1 * problem.targets.std())
    splits = dealt_splits(problem.labels, None, DEFAULT_FOLDS, Key(0, 0))[:n_splits]
    folds = weighted_folds(splits, np.ones(problem.n_rows))
    candidates = Candidates(np.exp2(random.uniform(-1, 5, count)), gamma, masks, epsilon)
    return Job(problem, candidates, Task(folds, few_fits=has_few_fits(problem, count, [folds])))


def _seconds(engine: Engine, job: Job, allowed: float) -> float:
    """Infinite if it takes longer than allowed, or fails."""

    def poll(n_finished: int) -> None:
        if time.perf_counter() - started > allowed:
            raise TimeoutError

    try:
        engine.prepare(job.problem)
        for max_iter in 1, None:  # the first allocates
            started = time.perf_counter()
            or_raise(engine.answer([replace(job, task=replace(job.task, max_iter=max_iter))], poll))
    except (TimeoutError, RuntimeError, MemoryError, InputError):
        return math.inf
    return time.perf_counter() - started
