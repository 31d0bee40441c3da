"""What runs on a Dask worker."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import psutil
from distributed import Reschedule, get_worker

from gasvm_gpu.core.problem import Candidates, Problem, Scores
from gasvm_gpu.engines.cpu.allocation import kernel_budget
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Job, Scorer, Task
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import EngineUnavailableError

_USABLE_SHARE = 0.7  # of a worker's memory limit: there Dask moves results to disk, and at 0.8 it pauses the worker


@dataclass(frozen=True)
class EngineRequest:
    choose: Callable[..., Engine]  # `choose_engine`, which the worker calls for its own machine
    name: str  # as the user gave it
    n_jobs: int | None
    chosen: str | None = None  # the engine that the first workers took for that name

    def engine(self, worker: Any) -> Engine:
        # cuML's threads only wait for the card. With a dask-cuda worker's one thread, no fits would overlap.
        n_jobs = self.n_jobs if self.name == "cuml" else thread_count(self.n_jobs, worker.state.nthreads)
        try:
            engine = self.choose(self.name, n_jobs, kernel_bytes=_kernel_bytes(worker))
        except EngineUnavailableError as error:
            raise EngineUnavailableError(f"on the Dask worker at {worker.address}, {error}") from error
        if self.chosen and engine.name != self.chosen:
            raise mixed_engines(f"{engine.name} at {worker.address}, {self.chosen} elsewhere")
        return engine


def _kernel_bytes(worker: Any) -> int | None:
    """Half of the room that the worker has before Dask acts on its memory. A scorer has other needs, too."""
    if not (limit := worker.memory_manager.memory_limit):
        return None
    room = _USABLE_SHARE * limit - psutil.Process().memory_info().rss
    return max(1, min(kernel_budget(), int(room / 2)))


async def describe_engine(request: EngineRequest, dask_worker: Any) -> tuple[str, str]:
    """Its name and detail. Checking a GPU takes too long for the worker's event loop."""
    engine = await asyncio.to_thread(request.engine, dask_worker)
    return engine.name, engine.detail


def stop_if_abandoned(worker: Any, key: object) -> None:
    """Dask cannot stop a running task, and only marks it. It drops a marked task that asks to be rescheduled."""
    state = worker.state.tasks.get(key)
    if state is None or state.state == "cancelled" or worker.status.name.startswith("clos"):
        raise Reschedule


def mixed_engines(found: str) -> EngineUnavailableError:
    return EngineUnavailableError(
        f"the Dask workers differ in their engines ({found}), so a seed would not give one result; "
        "name an engine that all of them have"
    )


_RESIDENTS: WeakValueDictionary[tuple[str, str], "Resident"] = WeakValueDictionary()
_ARRIVING = threading.Lock()


@dataclass(eq=False)
class Resident:
    """It keeps a worker's scorer. It is a task's result, so Dask frees it when the client drops that task, or dies."""

    request: EngineRequest
    token: str  # of the client's scorer
    _scorer: Scorer | None = None
    _busy: threading.Lock = field(default_factory=threading.Lock)  # a batch takes all the worker's threads

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask may move it to disk or to another worker. The scorer is made anew after that, if there is none."""
        return Resident, (self.request, self.token)

    def score(self, problems: Sequence[Problem], rest: Sequence[tuple[Candidates, Task]]) -> list[Scores]:
        worker = get_worker()
        key = worker.get_current_task()
        with _ARRIVING:
            first = _RESIDENTS.setdefault((self.token, worker.address), self)
        with first._busy:
            stop_if_abandoned(worker, key)
            first._scorer = first._scorer or self.request.engine(worker).scorer()
            jobs = [Job(problem, *others) for problem, others in zip(problems, rest, strict=True)]
            return first._scorer.score(jobs, lambda n_fits: stop_if_abandoned(worker, key)) if jobs else []
