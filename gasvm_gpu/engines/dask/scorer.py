"""The scorer that deals a batch out to the workers of a Dask cluster.

Dask runs the parts, moves them, and retries those of a worker that dies. Each part names an idle worker as its
preference, since Dask would otherwise queue them all where the table happens to be.
"""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import distributed
import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.dask.cluster import Cluster
from gasvm_gpu.engines.dask.worker import EngineRequest, Resident, describe_engine, mixed_engines
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.pair_fits import put
from gasvm_gpu.engines.protocols import Job, Poll, ignore
from gasvm_gpu.engines.threads import POLL_SECONDS, thread_count
from gasvm_gpu.errors import counted

_MOST_ROUNDS = 6  # parts for each worker: more balance better, and each costs a few milliseconds of messages
_LEAST_PER_THREAD = 4  # candidates in a part, so that the threads seldom wait for its longest fit
_LEAST_FOR_A_CARD = 2048  # likewise for the blocks of the `cuda` engine
_PART_SECONDS = 0.25  # a part is made at least about this long, so that its messages count for little
_SHORT_SECONDS = 1.0  # while parts are this short, a worker gets its next one early, which hides the round trip


@dataclass(frozen=True, eq=False)
class _Flight:
    """A part that Dask has been given."""

    part: int
    worker: str  # the one preferred
    keys: set[Any]  # of its task, and of those that it waits for
    started: float
    remote: distributed.Future  # releasing it ends `scores` too; cancelling that would leave Dask a task to log about
    scores: Future[list[Scores]]


def cluster_engine(scheduler: Any, request: EngineRequest) -> Engine:
    """Each worker runs an engine of its own, and the population stays here."""
    cluster = Cluster(scheduler)
    with cluster.answering():
        engines = cluster.client.run(describe_engine, request, workers=list(cluster.roll.threads))
    worker_with = {name: worker for worker, (name, _) in engines.items()}
    if len(worker_with) > 1:
        raise mixed_engines(", ".join(f"{name} at {worker}" for name, worker in worker_with.items()))
    (name,), kinds = worker_with, Counter(detail for _, detail in engines.values())
    detail = " and ".join(f"{counted(count, 'Dask worker')} with {kind}" for kind, count in kinds.items())
    return Engine(name, detail, partial(DaskScorer, cluster, replace(request, chosen=name)))


class DaskScorer:
    def __init__(self, cluster: Cluster, request: EngineRequest) -> None:
        self._cluster, self._request, self._token = cluster, request, uuid4().hex
        # By worker, each under its own key: Dask deletes the spare copies of a result that several workers hold.
        self._residents: dict[str, distributed.Future] = {}
        self._problems = WeakKeyDictionary[Problem, dict[str | None, distributed.Future]]()  # None has the original
        self._parts_at_once = 1
        self._rate = 0.0  # candidates a second on one worker, in the last batch
        self._score_parts([[] for _ in cluster.roll.threads], ignore)  # they compile, before a time limit

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        """The candidates of all jobs are dealt out as one batch, so a part has a share of several jobs."""
        n_workers, started = max(1, len(self._cluster.roll.threads)), time.perf_counter()
        shares = deal(jobs, n_workers, self._least_in_a_part())
        parts = [[jobs[at].part(own) for at, own in share.items()] for share in shares]
        scores = [job.blank_scores() for job in jobs]
        for share, scored in zip(shares, self._score_parts(parts, poll), strict=True):
            for (at, own), piece in zip(share.items(), scored, strict=True):
                put(scores[at], own, piece)
        self._rate = sum(len(job.candidates) for job in jobs) / n_workers / (time.perf_counter() - started)
        return scores

    def _least_in_a_part(self) -> int:
        threads = thread_count(self._request.n_jobs, max(self._cluster.roll.threads.values(), default=1))
        least = _LEAST_FOR_A_CARD if self._request.chosen == "cuda" else _LEAST_PER_THREAD * threads
        return max(least, int(_PART_SECONDS * self._rate))

    def _score_parts(self, parts: Sequence[Sequence[Job]], poll: Poll) -> list[list[Scores]]:
        cluster, flights = self._cluster, list[_Flight]()
        scored: dict[int, list[Scores]] = {}
        try:
            while len(scored) < len(parts):
                with cluster.answering():
                    cluster.keep_up()
                    moving = self._moving(flights)
                    waiting = sorted(set(range(len(parts))) - scored.keys() - {flight.part for flight in moving})
                    for part, worker in zip(waiting, self._vacancies(moving), strict=False):
                        flights.append(self._launch(part, parts[part], worker))
                    landed = self._land(flights)
                scored |= landed
                poll(sum(job.n_fits for part in landed for job in parts[part]))
        finally:
            for flight in flights:
                flight.remote.release()
        return [scored[part] for part in range(len(parts))]

    def _moving(self, flights: list[_Flight]) -> list[_Flight]:
        """Those that no paused worker holds up. The others' parts are sent again, and the first answer counts."""
        roll = self._cluster.roll
        for problem, copies in list(self._problems.items()):
            if any(each.key in roll.stalled for each in copies.values()):
                del self._problems[problem]
        # Dropping a paused worker's scorer frees its kernel cache, which may let it go on.
        self._residents = {worker: resident for worker, resident in self._residents.items() if worker in roll.threads}
        return [each for each in flights if each.worker not in roll.paused and not each.keys & roll.stalled]

    def _vacancies(self, flights: list[_Flight]) -> list[str]:
        """A worker for each part that may be sent now, the idle ones first."""
        load, workers = Counter(flight.worker for flight in flights), self._cluster.roll.threads
        return [worker for depth in range(self._parts_at_once) for worker in workers if load[worker] <= depth]

    def _launch(self, part: int, jobs: Sequence[Job], worker: str) -> _Flight:
        cluster = self._cluster
        if worker not in self._residents:
            self._residents[worker] = cluster.submit("scorer", worker, Resident, self._request, self._token)
        resident, problems = self._residents[worker], [self._sent(job.problem, worker) for job in jobs]
        rest = [(job.candidates, job.task) for job in jobs]
        remote = cluster.submit("score", worker, Resident.score, resident, problems, rest)
        tasks = remote, resident, *problems, *(self._problems[job.problem][None] for job in jobs)
        scores = cluster.in_background(lambda: cluster.client.gather(remote))
        return _Flight(part, worker, {task.key for task in tasks}, time.monotonic(), remote, scores)

    def _land(self, flights: list[_Flight]) -> dict[int, list[Scores]]:
        """Wait a moment for parts to end."""
        if not flights:
            time.sleep(POLL_SECONDS)
        ended, _ = wait([flight.scores for flight in flights], POLL_SECONDS, FIRST_COMPLETED)
        landed = {}
        for flight in [flight for flight in flights if flight.scores in ended]:
            landed[flight.part] = flight.scores.result()
            self._parts_at_once = 2 if landed[flight.part] and time.monotonic() - flight.started < _SHORT_SECONDS else 1
        for flight in [flight for flight in flights if flight.part in landed]:
            flights.remove(flight)
            flight.remote.release()
        return landed

    def _sent(self, problem: Problem, worker: str) -> distributed.Future:
        """As a task, which the scheduler can run again. Scattered data would be lost with the worker that holds it."""
        copies = self._problems.setdefault(problem, {})
        if not copies:  # a copy, since Dask must not keep the key of `_problems` alive
            copies[None] = self._cluster.submit("data", worker, copy, copy(problem))
        if worker not in copies:
            copies[worker] = self._cluster.submit("copy", worker, copy, copies[None])
        return copies[worker]


def deal(jobs: Sequence[Job], n_workers: int, least: int) -> list[dict[int, NDArray[np.int64]]]:
    """Each part's candidates, by job. There are rounds of one part for each worker, with `least` in a part if possible.

    The fits that are likely to be long come in the first round, spread evenly, and the short ones fill the gaps.
    """
    ranked = sorted(
        (rank / len(job.candidates), at, candidate)
        for at, job in enumerate(jobs)
        for rank, candidate in enumerate(job.candidates.longest_first().tolist())
    )
    order = np.array([each[1:] for each in ranked], np.int64).reshape(-1, 2)
    rounds = np.array_split(order, np.clip(len(order) // (n_workers * least), 1, _MOST_ROUNDS))
    parts = (chosen[worker::n_workers].T for chosen in rounds for worker in range(min(n_workers, len(chosen))))
    return [{at: candidates[owners == at] for at in np.unique(owners).tolist()} for owners, candidates in parts]
