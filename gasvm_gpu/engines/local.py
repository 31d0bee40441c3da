"""The engines of this machine, and which of them `auto` takes."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial

from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import ENGINE_NAMES
from gasvm_gpu.engines.agreement import trial
from gasvm_gpu.engines.cuda import device
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.race import faster_rival, may_suit_cuml
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import EngineUnavailableError, InputError, Notices
from gasvm_gpu.wording import counted

_NO_GPU = "no NVIDIA GPU was found"


def local_engine(
    name: str,
    n_jobs: int | None = None,
    problem: Problem | None = None,
    batch_size: int = 1,
    notices: Notices | None = None,
    kernel_bytes: int | None = None,
) -> Engine:
    """`kernel_bytes` bounds the kernel values that a scorer keeps on the host."""
    n_threads = thread_count(n_jobs)
    threads = counted(n_threads, "thread")
    match name:
        case "auto":
            named = partial(local_engine, n_jobs=n_jobs, kernel_bytes=kernel_bytes)
            engine, reason = _fastest(named, problem, batch_size, notices or Notices())
            return replace(engine, detail=f"{engine.detail}; chosen because {reason}")
        case "cuda":
            from gasvm_gpu.engines.cuda.islands import DeviceEvaluator
            from gasvm_gpu.engines.cuda.scorer import CudaScorer
            from gasvm_gpu.engines.cuda.workspace import VARIANTS

            return Engine(
                name, device.require_gpu(), partial(CudaScorer, n_threads=n_threads), DeviceEvaluator, VARIANTS
            )
        case "cuml":
            from gasvm_gpu.engines.cuml.library import require_cuml
            from gasvm_gpu.engines.cuml.scorer import CumlScorer

            return Engine(name, require_cuml(), partial(CumlScorer, n_threads))
        case "cpu":
            from gasvm_gpu.engines.cpu.scorer import CpuScorer

            return Engine(name, threads, lambda: CpuScorer(n_threads, kernel_bytes))
        case "sklearn":
            from gasvm_gpu.engines.sklearn import SklearnScorer

            return Engine(name, threads, lambda: SklearnScorer(n_threads, kernel_bytes))
    raise InputError(f"there is no engine {name!r}; choose from auto, {', '.join(ENGINE_NAMES)}")


def _fastest(
    named: Callable[[str], Engine], problem: Problem | None, batch_size: int, notices: Notices
) -> tuple[Engine, str]:
    """An engine, and why it was chosen."""
    obstacle = _gpu_obstacle("cuda")
    if obstacle == _NO_GPU:
        return named("cpu"), _NO_GPU
    rival = "cuml" if problem and may_suit_cuml(problem) and not _gpu_obstacle("cuml") else "cpu"
    if not obstacle:
        cuda = named("cuda")
        cuda = replace(cuda, scorer=partial(cuda.scorer, check=_require_sound))
        try:
            if problem:
                cuda.prepare(problem)
        except Exception as error:  # the table's size, or a fault in the solver that it needs
            obstacle = str(error)
    if obstacle:
        notices.add(f"the engine cuda is passed over for {rival}: {obstacle}")
        return named(rival), "cuda could not be used"
    if problem and faster_rival(problem, batch_size, cuda, named(rival)):
        return named(rival), "it was faster than cuda in a trial on a table of this size"
    return cuda, "it passed a check against the CPU"


def _require_sound(variant: Hashable) -> None:
    """A later table may need a larger solver than the one for which the engine was chosen."""
    if fault := _gpu_obstacle("cuda", variant):
        raise EngineUnavailableError(f'the GPU failed its check: {fault}; use the engine "cpu"')


@cache
def _gpu_obstacle(name: str, variant: Hashable = None) -> str | None:
    """Why `auto` cannot use an engine for GPUs, if it cannot. Without a variant, its smallest solver is tried."""
    engine = None
    try:
        engine = local_engine(name)
        if variant is None and engine.variants:
            return _gpu_obstacle(name, engine.variants[0])
        return trial(engine, variant).fault
    except EngineUnavailableError as error:
        return str(error) if engine or device.has_driver() else _NO_GPU
    except Exception as error:  # drivers and compilers fail in ways of their own
        return f"{type(error).__name__}: {error}"
