"""Which engine runs: the one named or the fastest that works, here or on a Dask cluster."""

from collections import Counter
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from gasvm_gpu.core.problem import Problem
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.local import local_engine
from gasvm_gpu.errors import EngineUnavailableError, InputError, Notices
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.wording import counted


def engine_for(settings: Settings, notices: Notices, problem: Problem | None = None, batch_size: int = 1) -> Engine:
    """cuML has no Laplace kernel. If the user names it, even among others, the engine must suit that kernel."""
    if settings.kernel != "auto" and "laplace" in settings.kernel_names:
        if settings.engine == "cuml":
            raise InputError('cuML has no laplace kernel; use the engine "cuda" or "cpu"')
        problem = problem and replace(problem, kernel=Kernel("laplace"))
    options = {"problem": problem, "batch_size": batch_size, "notices": notices}
    return choose_engine(settings.engine, settings.n_jobs, settings.scheduler, **options)


def choose_engine(name: str, n_jobs: int | None = None, scheduler: Any = None, **options: Any) -> Engine:
    """`local_engine` has the options. With a scheduler, each worker runs one, and the population stays here."""
    if scheduler is None:
        return local_engine(name, n_jobs, **options)
    if find_spec("distributed") is None:
        raise EngineUnavailableError('a scheduler needs Dask; run `pip install ".[dask]"` in the checkout')
    from gasvm_gpu.engines.dask.cluster import Cluster
    from gasvm_gpu.engines.dask.scorer import DaskScorer
    from gasvm_gpu.engines.dask.worker import EngineRequest, describe_engine, mixed_engines

    cluster, request = Cluster(scheduler), EngineRequest(name, n_jobs)
    with cluster.answering():
        engines = cluster.client.run(describe_engine, request, workers=list(cluster.roll.threads))
    worker_with = {engine_name: worker for worker, (engine_name, _) in engines.items()}
    if len(worker_with) > 1:
        raise mixed_engines(", ".join(f"{engine_name} at {worker}" for engine_name, worker in worker_with.items()))
    (engine_name,) = worker_with
    kinds = Counter(detail for _, detail in engines.values())
    detail = " and ".join(f"{counted(count, 'Dask worker')} with {kind}" for kind, count in kinds.items())
    return Engine(engine_name, detail, partial(DaskScorer, cluster, replace(request, chosen=engine_name)))
