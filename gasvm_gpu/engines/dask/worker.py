"""What runs on a Dask worker."""

import asyncio
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import psutil
from distributed import Reschedule, get_worker

from gasvm_gpu.core.problem import Candidates, Problem, Scores
from gasvm_gpu.engines.cpu.allocation import kernel_budget
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.local import local_engine
from gasvm_gpu.engines.protocols import Job, Scorer, Task
from gasvm_gpu.errors import EngineUnavailableError

Jobs = Sequence[tuple[Candidates, Task]]
_USABLE_SHARE = 0.7  # of a worker's memory limit: there Dask moves results to disk, and at 0.8 it pauses the worker


@dataclass(frozen=True)
class EngineRequest:
    """The engine as the user asked for it."""

    name: str
    n_jobs: int | None

    def n_threads(self, worker_threads: int) -> int:
        """As `thread_count`, with the worker's threads in place of the machine's cores."""
        n_jobs = self.n_jobs or -1
        return n_jobs if n_jobs > 0 else max(1, worker_threads + 1 + n_jobs)

    def engine(self, worker: Any) -> Engine:
        try:
            return local_engine(self.name, self.n_threads(worker.state.nthreads), kernel_bytes=_kernel_bytes(worker))
        except EngineUnavailableError as error:
            raise EngineUnavailableError(f"on the Dask worker at {worker.address}, {error}") from error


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


def mixed_engines(found: str) -> EngineUnavailableError:
    return EngineUnavailableError(
        f"the Dask workers differ in their engines ({found}), so a seed would not give one result; "
        "name an engine that all of them have"
    )


class _Seat:
    """One worker's scorer for one problem. It takes one batch at a time, and uses all the worker's threads for it."""

    def __init__(self) -> None:
        self.scorer: Scorer | None = None
        self.problem: Problem
        self.turn = threading.Lock()


_SEATS: WeakValueDictionary[tuple[str, str], _Seat] = WeakValueDictionary()
_SEATING = threading.Lock()


@dataclass(eq=False)
class Resident:
    """It keeps a worker's scorer. It is a task's result, so Dask frees it when the client drops that task, or dies.

    Dask may copy it to another worker, which then shares the scorer that it has, or makes one.
    """

    problem: Problem
    request: EngineRequest
    engine_name: str
    token: str  # of the problem
    _seat: _Seat | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is short of memory also moves results to disk. The scorer is made anew after that."""
        return Resident, (self.problem, self.request, self.engine_name, self.token)

    def score(self, jobs: Jobs, key: str) -> list[Scores]:
        worker = get_worker()

        def stop_if_abandoned(n_finished: int) -> None:
            # Dask cannot stop a running task, and only marks it. It drops a marked task that asks to be rescheduled.
            state = worker.state.tasks.get(key)
            if state is None or state.state == "cancelled" or worker.status.name.startswith("clos"):
                raise Reschedule

        with _SEATING:
            self._seat = seat = _SEATS.setdefault((self.token, worker.address), _Seat())
        with seat.turn:
            stop_if_abandoned(0)
            if seat.scorer is None:
                seat.problem, seat.scorer = self.problem, self._new_scorer(worker)
            return seat.scorer.score([Job(seat.problem, *job) for job in jobs], stop_if_abandoned)

    def _new_scorer(self, worker: Any) -> Scorer:
        engine = self.request.engine(worker)
        if engine.name != self.engine_name:
            raise mixed_engines(f"{engine.name} at {worker.address}, {self.engine_name} elsewhere")
        return engine.evaluator(self.problem).scorer
