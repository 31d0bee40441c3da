"""The one place where candidates are scored: it removes repeats, caches, cuts batches, counts, and polls the clock."""

import math
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, Protocol

import numpy as np

from gasvm_gpu.core.chromosome import sum_selected
from gasvm_gpu.core.fitness import Floats, RowMetric
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines import answering
from gasvm_gpu.engines import requests as asking
from gasvm_gpu.engines.breeder import Breeder, HostBreeder
from gasvm_gpu.engines.protocols import FEW_FITS, Assessed, Job, Plan, Poll, Request, Scorer, Task, ignore

CACHE_BYTES = 64 << 20
_ENTRY_BYTES = 200  # what Python spends on a cache entry besides the chromosome
_BATCH_BYTES = 128 << 20


class OutOfTime(Exception):
    """Abandons the batch under way."""


@dataclass
class Meter:
    """The work done, and the time allowed for it. The evaluators of one search share one."""

    max_time: float | None = None
    started: float = field(default_factory=lambda: time.monotonic())
    n_candidates: int = 0  # that were fitted: repeats and those found in the cache do not count
    n_fits: int = 0
    n_steps: int = 0  # of the solver, for candidates that were assessed on the host
    on_poll: Callable[[], None] = lambda: None
    _share: float = 1.0
    _grace: float = 0.0
    _whole: "Meter | None" = None

    def part(self, share: float, least: float = 0.0) -> "Meter":
        """For a piece of work that may take this share of the time that is left, or else `least` seconds."""
        return Meter(None if self.max_time is None else max(share * self.seconds_left, least), _whole=self)

    @property
    def seconds_left(self) -> float:
        allowed = math.inf if self.max_time is None else self._share * self.max_time + self._grace
        return self.started + allowed - time.monotonic()

    def poll(self) -> None:
        self.on_poll()
        if self.seconds_left <= 0:
            raise OutOfTime

    @contextmanager
    def allowing(self, share: float | None = None, grace: float = 0.0) -> Iterator[None]:
        """Within the block, time runs out `grace` seconds after this share of max_time."""
        before = self._share, self._grace
        self._share, self._grace = share or self._share, grace
        try:
            yield
        finally:
            self._share, self._grace = before

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For compilation, which max_time does not count."""
        since = time.monotonic()
        with self._whole.paused() if self._whole else nullcontext():
            yield
        self.started += time.monotonic() - since


class Unscored(Protocol):
    """The distinct candidates of a request that the cache lacks."""

    def __len__(self) -> int: ...

    def candidates(self, part: slice) -> Candidates: ...

    def record(self, part: slice, candidates: Candidates, scores: Scores) -> None: ...

    def answer(self) -> Any:
        """For the whole request, once every part is recorded."""


class Evaluator:
    """`plan` gives the fitness and the layout of packed chromosomes. Without one there are only `scores`."""

    def __init__(self, scorer: Scorer, problem: Problem, plan: Plan | None = None, meter: Meter | None = None) -> None:
        self.scorer, self.problem, self.meter, self._plan = scorer, problem, meter or Meter(), plan
        self._caches: dict[Hashable, tuple[Folds, Any]] = {}  # of the latest folds at each place among requests

    @property
    def plan(self) -> Plan:
        assert self._plan is not None
        return self._plan

    def breeder(self, plan: Plan) -> Breeder:
        """One whose population lives where this evaluator scores it."""
        return HostBreeder(plan)

    def scores(self, candidates: Candidates, task: Task) -> Iterator[Scores]:
        """All that the scorer has to say, a batch at a time."""
        step, task = self.batch_size(task), self._planned(task, self._few_fits([Request(candidates, task.folds)]))
        for start in range(0, len(candidates) or 1, step):
            yield self._score([(candidates[start : start + step], task)])[0]

    def scores_together(self, requests: Sequence[Request]) -> Iterator[list[Scores]]:
        """What the plan's metric reads, for requests of equally many `Candidates`: the same batch of each at a time."""
        tasks = [self._planned(self.task(request.folds), self._few_fits(requests)) for request in requests]
        step = max(1, min(map(self.batch_size, tasks)) // len(requests))
        for start in range(0, len(requests[0].candidates), step):
            parts = (request.candidates[start : start + step] for request in requests)
            yield self._score(list(zip(parts, tasks, strict=True)))

    def with_plan(self, plan: Plan) -> "Evaluator":
        return type(self)(self.scorer, self.problem, plan, self.meter)

    def assess(self, candidates: Candidates, folds: Folds) -> Assessed:
        return self.answer([Request(candidates, folds)])[0]

    def answer(self, requests: Sequence[Request]) -> list[Any]:
        """For each request an `Assessed`, or for a population on the device what its breeder takes."""
        few = self._few_fits(requests)
        waiting = [self._unscored((place, few), request, 1 / len(requests)) for place, request in enumerate(requests)]
        tasks = [self._planned(self.task(request.folds), few) for request in requests]
        step = max(1, min(map(self.batch_size, tasks)) // len(requests))
        for start in range(0, max(map(len, waiting)), step):
            part = slice(start, start + step)
            jobs = {w: (w.candidates(part), task) for w, task in zip(waiting, tasks, strict=True) if start < len(w)}
            for (each, (candidates, _)), scores in zip(jobs.items(), self._score([*jobs.values()]), strict=True):
                each.record(part, candidates, scores)
        return [each.answer() for each in waiting]

    def task(self, folds: Folds) -> Task:
        """It asks for whatever the plan's metric reads."""
        return Task(folds).for_metric(self.plan.objective.metric)

    def batch_size(self, task: Task) -> int:
        """How many candidates to score at once, so that their masks and `Scores` take a bounded amount of memory."""
        problem, folds = self.problem, task.folds
        size = 4 * folds.n_splits * problem.n_classes**2 + 16 * len(problem.column_gene)
        size += folds.n_slots * (4 * task.keep_predictions + 8 * problem.n_pairs * task.keep_decisions)
        size += 16 * folds.n_splits * (problem.targets is not None)
        return max(1, _BATCH_BYTES // size)

    def measured(self, scores: Scores, folds: Folds) -> Floats:
        """Each candidate's score by the plan's metric."""
        metric = self.plan.objective.metric
        if not isinstance(metric, RowMetric):
            return metric.of(scores, self.problem, folds)
        score = np.empty(len(scores.converged))
        for index in range(len(score)):  # the user's scorer may be slower than the fits
            score[index] = metric.of(scores.part(slice(index, index + 1)), self.problem, folds)[0]
            self.meter.poll()
        return score

    def _score(self, parts: Sequence[tuple[Candidates, Task]]) -> list[Scores]:
        jobs = [Job(self.problem, *part) for part in parts]
        return self._score_jobs(jobs, self._metering(jobs))

    def _score_jobs(self, jobs: Sequence[Job], poll: Poll) -> list[Scores]:
        return self.scorer.score(jobs, poll)

    def _few_fits(self, requests: Sequence[Request]) -> bool:
        return self.problem.n_pairs * sum(len(r.candidates) * r.folds.n_splits for r in requests) <= FEW_FITS

    def _unscored(self, place: Hashable, request: Request, cache_share: float) -> Unscored:
        return _HostUnscored(self, request, self._cache(place, request.folds, dict), cache_share)

    def _cache(self, place: Hashable, folds: Folds, new: Callable[[], Any]) -> Any:
        """It is emptied when the folds are another object than the last time."""
        known, cache = self._caches.get(place) or (folds, new())
        if known is not folds:
            cache.clear()
        self._caches[place] = folds, cache
        return cache

    def _planned(self, task: Task, few_fits: bool) -> Task:
        return replace(task, few_fits=few_fits, C_path=(self._plan or task).C_path)

    def _metering(self, jobs: Sequence[Job]) -> Poll:
        meter, n_candidates, n_fits = self.meter, sum(len(j.candidates) for j in jobs), sum(j.n_fits for j in jobs)
        fits_before, candidates_before = meter.n_fits, meter.n_candidates

        def poll(n_finished: int) -> None:
            meter.n_fits += n_finished
            meter.n_candidates = candidates_before + n_candidates * (meter.n_fits - fits_before) // max(1, n_fits)
            meter.poll()

        return poll


class _HostUnscored:
    def __init__(
        self, evaluator: Evaluator, request: Request, cache: dict[Hashable, tuple[float, ...]], cache_share: float
    ) -> None:
        self._evaluator, self._request, self._cache = evaluator, request, cache  # the oldest entry first
        packed = request.candidates
        if isinstance(packed, Candidates):
            parameters = np.column_stack(packed.parameters).view(np.uint8)
            packed = np.hstack([parameters, np.packbits(packed.masks, axis=1)])
        self._width = packed.shape[1] * packed.itemsize
        self._capacity = int(CACHE_BYTES * cache_share) // (_ENTRY_BYTES + self._width)
        self._keys = np.ascontiguousarray(packed).view(f"V{self._width}").ravel().tolist()
        self._positions = list({key: position for position, key in enumerate(self._keys) if key not in cache}.values())

    def __len__(self) -> int:
        return len(self._positions)

    def candidates(self, part: slice) -> Candidates:
        chosen = self._request.candidates[self._positions[part]]
        return chosen if isinstance(chosen, Candidates) else self._evaluator.plan.layout.decode(chosen)

    def record(self, part: slice, candidates: Candidates, scores: Scores) -> None:
        plan, score = self._evaluator.plan, self._evaluator.measured(scores, self._request.folds)
        self._evaluator.meter.n_steps += int(scores.n_iter.sum())
        fitness = plan.objective.fitness(score, sum_selected(plan.layout.genes.prices, candidates.masks))
        entries = zip(fitness.tolist(), score.tolist(), scores.converged.tolist(), strict=True)
        self._cache.update(zip((self._keys[position] for position in self._positions[part]), entries, strict=True))

    def answer(self) -> Assessed:
        fitness, score, converged = np.array([self._cache[key] for key in self._keys]).reshape(-1, 3).T.copy()
        for key in list(islice(self._cache, max(0, len(self._cache) - self._capacity))):
            del self._cache[key]
        return Assessed(fitness, score, converged > 0)


@dataclass(frozen=True)
class Engine:
    name: str
    detail: str  # what it runs on, and why it was chosen
    scorer: Callable[..., Scorer]  # makes one
    populations: Callable[..., answering.Populations] = answering.HostPopulations
    # The scorer of each solver that it has, if it picks one by the problem's size. Any can solve a small problem.
    variants: Mapping[Any, Callable[[], Scorer]] = field(default_factory=dict)

    @cached_property
    def _answering(self) -> answering.Evaluator:
        return answering.Evaluator(self.scorer(), self.populations)

    def prepare(self, problem: Problem) -> None:
        """Compile what the problem needs, so that no time limit counts it. `answer` would do so too."""
        scorer = self._answering.scorer
        if hasattr(scorer, "prepare"):
            scorer.prepare(problem)

    def answer(self, requests: Sequence[asking.Request], poll: Poll = ignore) -> list[asking.Answer]:
        return self._answering.answer(requests, poll)

    def evaluator(self, problem: Problem, plan: Plan | None = None, meter: Meter | None = None) -> Evaluator:
        meter = meter or Meter()
        with meter.paused():  # a scorer compiles what it needs when it is made
            scorer = self.scorer()
            if hasattr(scorer, "prepare"):
                scorer.prepare(problem)
            return Evaluator(scorer, problem, plan, meter)
