"""The engines of this machine, and which of them `auto` takes."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache, partial

from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import ENGINE_NAMES
from gasvm_gpu.engines.agreement import trial
from gasvm_gpu.engines.cuda.device import has_driver
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.race import faster_rival, may_suit_cuml
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import EngineUnavailableError, InputError, Notices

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
    threads = f"{n_threads} thread{'s' * (n_threads > 1)}"
    match name:
        case "auto":
            name, reason = _fastest(n_jobs, problem, batch_size, notices or Notices())
            engine = local_engine(name, n_jobs, kernel_bytes=kernel_bytes)
            scorer = partial(engine.scorer, check=_require_sound) if engine.variants else engine.scorer
            return replace(engine, detail=f"{engine.detail}; chosen because {reason}", scorer=scorer)
        case "cuda":
            from gasvm_gpu.engines.cuda.device import require_gpu

            card = require_gpu()
            from gasvm_gpu.engines.cuda.scorer import CudaScorer, DevicePopulations
            from gasvm_gpu.engines.cuda.workspace import VARIANTS

            variants = {variant: partial(CudaScorer, variant=variant) for variant in VARIANTS}
            return Engine(name, card, partial(CudaScorer, n_threads=n_threads), DevicePopulations, variants)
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


def _fastest(n_jobs: int | None, problem: Problem | None, batch_size: int, notices: Notices) -> tuple[str, str]:
    """An engine's name, and why it was chosen."""
    obstacle = _gpu_obstacle("cuda")
    if obstacle == _NO_GPU:
        return "cpu", _NO_GPU
    with_cuml = problem is not None and may_suit_cuml(problem) and _gpu_obstacle("cuml") is None
    if problem is not None and not obstacle:
        obstacle = _obstacle_for(problem)
    if obstacle and with_cuml:
        notices.add(f"cuda is passed over for cuml: {obstacle}")
        return "cuml", "cuda could not be used"
    if obstacle:
        notices.add(f"the GPU is passed over for the CPU: {obstacle}")
        return "cpu", "the GPU could not be used"
    if problem is not None:
        cuda, rival = (local_engine(name, n_jobs) for name in ("cuda", "cuml" if with_cuml else "cpu"))
        if faster_rival(problem, batch_size, cuda, rival):
            return rival.name, "it was faster than cuda in a trial on a table of this size"
    return "cuda", "it passed a check against the CPU"


def _obstacle_for(problem: Problem) -> str | None:
    """Why `cuda` cannot take this problem: its size, or a fault in the solver that it needs."""
    try:
        return _gpu_obstacle("cuda", local_engine("cuda").scorer().prepare(problem).block.variant)  # type: ignore[attr-defined]
    except Exception as error:  # drivers and compilers fail in ways of their own
        return str(error)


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
            return _gpu_obstacle(name, next(iter(engine.variants)))
        return trial(engine, variant).fault
    except EngineUnavailableError as error:
        return str(error) if engine or has_driver() else _NO_GPU
    except Exception as error:  # drivers and compilers fail in ways of their own
        return f"{type(error).__name__}: {error}"
