"""Answering the requests of any number of searches at once, in batches of bounded memory."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from gasvm_gpu.core.fitness import Floats, RowMetric
from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.generation import Generation, bred
from gasvm_gpu.engines.protocols import Job, Poll, Scorer, Task, ignore
from gasvm_gpu.engines.requests import Answer, Evolve, Evolved, Request

BATCH_BYTES = 128 << 20
_BETWEEN_POLLS = 16  # candidates for a user's scorer, which may be slower than the fits


@dataclass(frozen=True, eq=False)
class Part:
    """A run of the candidates of a `Job`, or of those that one island of an `Evolve` has to fit."""

    request: Request
    task: Task
    start: int
    end: int
    island: int = 0

    @property
    def which(self) -> slice:
        return slice(self.start, self.end)

    def job(self) -> Job:
        assert isinstance(self.request, Job)
        return replace(self.request, candidates=self.request.candidates[self.which])


def score_bytes(problem: Problem, task: Task) -> int:
    """An upper estimate of what one candidate and its `Scores` take."""
    folds = task.folds
    of_slots = folds.n_slots * (4 * task.keep_predictions + 8 * problem.n_pairs * task.keep_decisions)
    of_split = 4 * problem.n_classes**2 + 16 + task.keep_coefficients * 8 * problem.n_classes * problem.n_rows
    return of_slots + folds.n_splits * of_split + 4 * len(problem.column_gene)


def _batches(parts: Iterable[Part], bytes_each: Callable[[Problem, Task], int], limit: int) -> Iterator[list[Part]]:
    """The parts in order, cut so that each batch takes at most `limit` bytes or is one candidate."""
    batch, room = list[Part](), limit
    for part in parts:
        each, start = bytes_each(part.request.problem, part.task), part.start
        while start < part.end:
            if batch and room < each:
                yield batch
                batch, room = [], limit
            end = min(part.end, start + max(1, room // each))
            batch.append(replace(part, start=start, end=end))
            room, start = room - (end - start) * each, end
    if batch:
        yield batch


@dataclass
class Call:
    """What one call of `answer` has gathered so far."""

    callers_poll: Poll
    scores: dict[Request, list[Scores]] = field(default_factory=lambda: defaultdict(list))  # of each part of a `Job`
    failures: dict[Request, Exception] = field(default_factory=dict)
    _stop: Exception | None = None

    def poll(self, n_fits: int) -> None:
        try:
            self.callers_poll(n_fits)
        except Exception as error:
            self._stop = error
            raise

    def raise_if_stopped(self) -> None:
        """What the caller's `poll` raised is no request's fault."""
        if self._stop is not None:
            raise self._stop

    def measure(self, part: Part, scores: Scores) -> Floats:
        """Each candidate's score by its search's metric. A user's scorer that raises fails that search alone."""
        request, count = part.request, len(scores.converged)
        assert isinstance(request, Evolve)
        metric, folds, score = request.plan.objective.metric, part.task.folds, np.zeros(count)
        if not isinstance(metric, RowMetric):
            return metric.of(scores, request.problem, folds)
        for start in range(0, count, _BETWEEN_POLLS):
            if request in self.failures:
                break
            which = slice(start, start + _BETWEEN_POLLS)
            try:
                score[which] = metric.of(scores.part(which), request.problem, folds)
            except Exception as error:
                self.failures[request] = error
            self.poll(0)
        return score


class Populations(Protocol):
    """The generations that one call asks for, bred and kept where a scorer works on them."""

    batch_bytes: int

    def bytes_each(self, problem: Problem, task: Task) -> int: ...

    def count(self, request: Evolve, island: int) -> int:
        """The island's candidates."""

    def score(self, parts: Sequence[Part], call: Call) -> None:
        """One batch. The scores of a `Job` go to the call."""

    def evolved(self, requests: Sequence[Evolve]) -> Sequence[Evolved]: ...


class HostPopulations:
    def __init__(self, scorer: Scorer, requests: Sequence[Evolve]) -> None:
        self._scorer, self.batch_bytes = scorer, BATCH_BYTES
        self._of: dict[Request, Generation] = {each: Generation(each, drawn) for each, drawn in bred(requests).items()}

    def bytes_each(self, problem: Problem, task: Task) -> int:
        return score_bytes(problem, task)

    def count(self, request: Evolve, island: int) -> int:
        return len(self._of[request].unscored[island])

    def score(self, parts: Sequence[Part], call: Call) -> None:
        """The islands of one search are decoded and recorded together."""
        jobs, decoded = {part: part.job() for part in parts if isinstance(part.request, Job)}, []
        for request, group in groupby((part for part in parts if part not in jobs), lambda part: part.request):
            generation, own = self._of[request], list(group)
            numbers = np.concatenate([generation.unscored[part.island][part.which] for part in own])
            candidates, end = generation.candidates(numbers), 0
            decoded.append((generation, own, numbers))
            for part in own:
                start, end = end, end + part.end - part.start
                jobs[part] = Job(request.problem, candidates[start:end], part.task)
        scores = dict(zip(jobs, self._scorer.score([*jobs.values()], call.poll), strict=True))
        for generation, own, numbers in decoded:
            score = np.concatenate([call.measure(part, scores[part]) for part in own])
            generation.record(numbers, score, np.concatenate([scores[part].converged for part in own]))
        for part in parts:
            if isinstance(part.request, Job):
                call.scores[part.request].append(scores[part])

    def evolved(self, requests: Sequence[Evolve]) -> Sequence[Evolved]:
        return [self._of[request].evolved() for request in requests]


@dataclass(frozen=True)
class Evaluator:
    """The only caller of a scorer in a search."""

    scorer: Scorer
    populations: Callable[..., Populations] = HostPopulations  # of the scorer and the `Evolve` requests

    def answer(self, requests: Sequence[Request], poll: Poll = ignore) -> list[Answer]:
        """An answer is the same to the bit whatever else is asked. One request's exception takes its answer's place."""
        call, distinct = Call(poll), dict.fromkeys(requests)
        evolving = [request for request in distinct if isinstance(request, Evolve)]
        try:
            populations = self.populations(self.scorer, evolving)
        except MemoryError as error:
            if len(requests) > 1:
                return [answer for request in requests for answer in self.answer([request], poll)]
            return [error]
        parts = (part for request in distinct for part in _parts(request, populations))
        for batch in _batches(parts, populations.bytes_each, populations.batch_bytes):
            _score(batch, populations, call)

        answers: dict[Request, Answer] = dict(call.failures)
        evolving = [request for request in evolving if request not in answers]
        answers.update(zip(evolving, populations.evolved(evolving), strict=True))
        for request in distinct:
            if isinstance(request, Job) and request not in answers:
                scores = call.scores[request] or [request.blank_scores()]
                answers[request] = scores[0] if len(scores) == 1 else Scores.joined(scores)
        return [answers[request] for request in requests]


@dataclass(frozen=True)
class Engine:
    name: str
    detail: str  # what it runs on, and why it was chosen
    scorer: Callable[..., Scorer]  # makes one
    populations: Callable[..., Populations] = HostPopulations
    # The scorer of each solver that it has, if it picks one by the problem's size. Any can solve a small problem.
    variants: Mapping[Any, Callable[[], Scorer]] = field(default_factory=dict)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.scorer(), self.populations)

    def prepare(self, problem: Problem) -> None:
        """Compile what the problem needs, so that no time limit counts it. `answer` would do so too."""
        scorer = self._evaluator.scorer
        if hasattr(scorer, "prepare"):
            scorer.prepare(problem)

    def answer(self, requests: Sequence[Request], poll: Poll = ignore) -> list[Answer]:
        return self._evaluator.answer(requests, poll)


def _parts(request: Request, populations: Populations) -> list[Part]:
    if isinstance(request, Job):
        return [Part(request, request.task, 0, len(request.candidates))]
    tasks = (task.for_metric(request.plan.objective.metric) for task in request.tasks)
    return [Part(request, task, 0, populations.count(request, island), island) for island, task in enumerate(tasks)]


def _score(parts: Sequence[Part], populations: Populations, call: Call) -> None:
    """If the scorer refuses a batch, each half is tried alone, until it fits or the candidate at fault is known."""
    parts = [part for part in parts if part.request not in call.failures]
    if not parts:
        return
    try:
        return populations.score(parts, call)
    except (ValueError, MemoryError) as error:  # an `InputError` too, but not the failure of a card or a cluster
        call.raise_if_stopped()
        first = parts[0]
        if len(parts) == first.end - first.start == 1:
            call.failures[first.request] = error
            return
    if len(parts) == 1:
        middle = (first.start + first.end) // 2
        parts = [replace(first, end=middle), replace(first, start=middle)]
    _score(parts[: len(parts) // 2], populations, call)
    _score(parts[len(parts) // 2 :], populations, call)
