"""Answering the requests of any number of searches at once, in batches of bounded memory.

On the host, many searches' islands are bred together, and only new chromosomes are fitted.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core import operators
from gasvm_gpu.core.chromosome import Bits, Population, sum_selected
from gasvm_gpu.core.fitness import RowMetric
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Floats, Problem, Scores
from gasvm_gpu.engines import protocols
from gasvm_gpu.engines.protocols import Answer, Evolve, Evolved, Job, Poll, Request, Scorer, Snapshot, Task, ignore

BATCH_BYTES = 128 << 20
_BETWEEN_POLLS = 16  # candidates for a user's scorer, which may be slower than the fits
_OUTCOME = np.dtype([("fitness", np.float64), ("score", np.float64), ("converged", np.bool_)])


@dataclass(frozen=True, eq=False)
class Part:
    """A run of the candidates of a `Job`, or of those that one island of an `Evolve` has to fit."""

    request: Any  # a `Request`
    task: Task
    island: int
    which: slice

    def __len__(self) -> int:
        return self.which.stop - self.which.start

    def cut(self, count: int) -> list["Part"]:
        """The first `count`, and the rest."""
        ends = self.which.start, self.which.start + min(count, len(self)), self.which.stop
        return [Part(self.request, self.task, self.island, slice(*own)) for own in pairwise(ends)]

    def job(self) -> Job:
        return self.request.part(self.which)


def score_bytes(problem: Problem, task: Task) -> int:
    """An upper estimate of what one candidate and its `Scores` take."""
    folds = task.folds
    of_slots = folds.n_slots * (4 * task.keep_predictions + 8 * problem.n_pairs * task.keep_decisions)
    of_split = 4 * problem.n_classes**2 + 16 + task.keep_coefficients * 8 * problem.n_classes * problem.n_rows
    return of_slots + folds.n_splits * of_split + 4 * len(problem.column_gene)


class Evaluator:
    """One call of `Engine.answer`: the only caller of a scorer in a search.

    Here the populations are on the host. The `cuda` engine overrides the methods from `breed` to `evolved`.
    """

    def __init__(self, scorer: Any, poll: Poll) -> None:
        self.scorer, self._callers_poll, self.batch_bytes = scorer, poll, BATCH_BYTES
        self.scores = defaultdict[Request, list[Scores]](list)  # of each part of a `Job`
        self._failures: dict[Request, Exception] = {}
        self._stopped = False

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """An answer is the same to the bit whatever else is asked. One request's exception takes its answer's place."""
        distinct = list(dict.fromkeys(requests))
        evolving = [request for request in distinct if isinstance(request, Evolve)]
        try:
            self.breed(evolving)
        except MemoryError as error:
            if len(requests) == 1:
                return [error]
            return [type(self)(self.scorer, self._callers_poll).answer([request])[0] for request in requests]
        for batch in self._batches(distinct):
            self._score_or_halve(batch)

        answers: dict[Request, Answer] = dict(self._failures)
        if evolving := [request for request in evolving if request not in answers]:
            answers.update(zip(evolving, self.evolved(evolving), strict=True))
        for request in distinct:
            if isinstance(request, Job) and request not in answers:
                scores = self.scores[request] or [request.blank_scores()]
                answers[request] = scores[0] if len(scores) == 1 else Scores.joined(scores)
        return [answers[request] for request in requests]

    def breed(self, requests: Sequence[Evolve]) -> None:
        self._generations = {request: Generation(request, children) for request, children in bred(requests).items()}

    def n_to_score(self, request: Evolve, island: int) -> int:
        return len(self._generations[request].unscored[island])

    def bytes_each(self, part: Part) -> int:
        return score_bytes(part.request.problem, part.task)

    def score(self, parts: Sequence[Part]) -> None:
        """One batch. Nothing is kept until the scorer has returned, since a batch that fails is scored again."""
        jobs, numbers = [], {}
        for part in parts:
            if generation := self._generations.get(part.request):
                numbers[part] = generation.unscored[part.island][part.which]
                candidates = part.request.plan.layout.decode(generation.chromosomes[numbers[part]])
                jobs.append(Job(part.request.problem, candidates, part.task))
            else:
                jobs.append(part.job())
        for part, job, scores in zip(parts, jobs, self.scorer.score(jobs, self.poll), strict=True):
            if generation := self._generations.get(part.request):
                generation.record(numbers[part], job.candidates.masks, self.measure(part, scores), scores.converged)
            else:
                self.scores[part.request].append(scores)

    def evolved(self, requests: Sequence[Evolve]) -> list[Evolved]:
        return [self._generations[request].evolved() for request in requests]

    def poll(self, n_fits: int) -> None:
        self._stopped = True  # stays so if the caller raises, which is no request's fault
        self._callers_poll(n_fits)
        self._stopped = False

    def measure(self, part: Part, scores: Scores) -> Floats:
        """Each candidate's score by its search's metric. A user's scorer that raises fails that search alone."""
        request, count = part.request, len(scores.converged)
        metric, folds, score = request.plan.objective.metric, part.task.folds, np.zeros(count)
        if not isinstance(metric, RowMetric):
            return metric.of(scores, request.problem, folds)
        for start in range(0, count, _BETWEEN_POLLS):
            if request in self._failures:
                break
            which = slice(start, start + _BETWEEN_POLLS)
            try:
                score[which] = metric.of(scores.part(which), request.problem, folds)
            except Exception as error:
                self._failures[request] = error
            self.poll(0)
        return score

    def _parts(self, request: Request) -> list[Part]:
        if isinstance(request, Job):
            return [Part(request, request.task, 0, slice(0, len(request.candidates)))]
        tasks = enumerate(task.for_metric(request.plan.objective.metric) for task in request.tasks)
        return [Part(request, task, island, slice(0, self.n_to_score(request, island))) for island, task in tasks]

    def _batches(self, requests: Sequence[Request]) -> Iterator[list[Part]]:
        """The parts in order, cut so that each batch takes at most `batch_bytes` or is one candidate."""
        batch, room = list[Part](), self.batch_bytes
        for rest in (part for request in requests for part in self._parts(request)):
            each = self.bytes_each(rest)
            while len(rest):
                if batch and room < each:
                    yield batch
                    batch, room = [], self.batch_bytes
                part, rest = rest.cut(max(1, room // each))
                batch.append(part)
                room -= len(part) * each
        yield batch

    def _score_or_halve(self, parts: Sequence[Part]) -> None:
        """If the scorer refuses a batch, each half is tried alone, until it fits or the candidate at fault is known."""
        parts = [part for part in parts if part.request not in self._failures]
        try:
            return self.score(parts) if parts else None
        except (ValueError, MemoryError) as error:  # an `InputError` too, but not the failure of a card or a cluster
            if self._stopped:
                raise
            if len(parts) == len(parts[0]) == 1:
                self._failures[parts[0].request] = error
                return
        if len(parts) == 1:
            parts = parts[0].cut(len(parts[0]) // 2)
        self._score_or_halve(parts[: len(parts) // 2])
        self._score_or_halve(parts[len(parts) // 2 :])


@dataclass(frozen=True)
class Engine:
    name: str
    detail: str  # what it runs on, and why it was chosen
    scorer: Callable[..., Scorer]  # makes one
    evaluator: type[Evaluator] = Evaluator
    # Its solvers, if it picks one by the problem's size. `scorer(variant=...)` lets any of them solve a small problem.
    variants: Sequence[Hashable] = ()

    @cached_property
    def _scorer(self) -> Scorer:
        return self.scorer()

    def prepare(self, problem: Problem) -> None:
        """Compile what the problem needs, so that no time limit counts it. `answer` would do so too."""
        if hasattr(self._scorer, "prepare"):
            self._scorer.prepare(problem)

    def answer(self, requests: Sequence[Request], poll: Poll = ignore) -> list[Answer]:
        return self.evaluator(self._scorer, poll).answer(requests)


def bred(requests: Sequence[Evolve]) -> dict[Evolve, Population]:
    """Each request's chromosomes, (islands, size, words). Searches under the same rules share NumPy's calls."""
    alike = defaultdict(list)
    for request in requests:
        alike[_rules(request)].append(request)
    return {request: own for group in alike.values() for request, own in zip(group, _bred_together(group), strict=True)}


def _rules(request: Evolve) -> Hashable:
    """All that breeding depends on, but for the seed, the generation's number and the values in its arrays."""
    layout, genes = request.plan.layout, request.plan.layout.genes
    breeding = tuple(vars(replace(request.plan.breeding, initial_density=0.0)).values())
    source = _parents(request).fitness.shape if request.number else request.densities.shape
    return source, breeding, layout.mask_start, genes.max_size, genes.sizes.tobytes(), genes.required.tobytes()


def _bred_together(requests: Sequence[Evolve]) -> Population:
    first, layout, breeding = requests[0], requests[0].plan.layout, requests[0].plan.breeding
    numbers = np.array([request.number for request in requests], np.uint64)
    key = Key(np.concatenate([request.seeds for request in requests]), numbers.repeat(len(first.tasks)))
    if first.number:
        parents = [_parents(request) for request in requests]
        population = parents[0].population if len(parents) == 1 else np.concatenate([p.population for p in parents])
        population = population.reshape(-1, layout.n_words)
        children = operators.breed(population, np.stack([each.fitness for each in parents]), layout, breeding, key)
    else:
        children = operators.initialise(layout, breeding, key, np.concatenate([r.densities for r in requests]))
    return children.reshape(len(requests), len(first.tasks), -1, layout.n_words)


def _parents(request: Evolve) -> Snapshot:
    assert request.parents is not None
    return request.parents if isinstance(request.parents, Snapshot) else request.parents.snapshot()


class Generation:
    """One search's chromosomes while they are scored. They are numbered island after island, and then the parents."""

    def __init__(self, request: Evolve, population: Population) -> None:
        self.request, self._population = request, population
        n_islands, size, n_words = population.shape
        self.chromosomes = population.reshape(-1, n_words)
        keys, self._outcomes = _keys(population, range(n_islands)), np.zeros(n_islands * size, _OUTCOME)
        if isinstance(request.parents, Evolved):
            (parents, outcomes), kept = request.parents.chromosomes, np.flatnonzero(request.keeps_scores)
            keys += _keys(parents, kept.tolist())
            self._outcomes = np.concatenate([self._outcomes, outcomes[kept].ravel()])
        last_equal = dict(zip(keys, range(len(keys)), strict=True))
        self._source = np.array([last_equal[key] for key in keys[: n_islands * size]])
        is_new = (self._source == np.arange(n_islands * size)).reshape(n_islands, size)
        # For each island, the numbers of the chromosomes that need a fit.
        self.unscored = [np.flatnonzero(own) + island * size for island, own in enumerate(is_new)]

    def record(self, numbers: NDArray[np.intp], masks: Bits, score: Floats, converged: NDArray[np.bool_]) -> None:
        plan, outcomes = self.request.plan, self._outcomes
        outcomes["fitness"][numbers] = plan.objective.fitness(score, sum_selected(plan.layout.genes.prices, masks))
        outcomes["score"][numbers], outcomes["converged"][numbers] = score, converged

    def evolved(self) -> Evolved:
        """Once every unscored chromosome is recorded."""
        outcomes, population = self._outcomes[self._source], self._population
        best = int(outcomes["fitness"].argmax())
        summary = protocols.Summary(
            best=self.chromosomes[[best]],
            best_fitness=float(outcomes["fitness"][best]),
            best_score=float(outcomes["score"][best]),
            mean_fitness=float(outcomes["fitness"].mean()),
            n_unconverged=int(np.count_nonzero(~outcomes["converged"])),
        )
        outcomes, n_fitted = outcomes.reshape(population.shape[:2]), sum(map(len, self.unscored))
        snapshot = Snapshot(population, outcomes["fitness"].copy())
        return Evolved(summary, n_fitted, tuple(self.request.tasks), (population, outcomes), lambda: snapshot)


def _keys(population: Population, islands: Iterable[int]) -> list[tuple[int, bytes]]:
    """Equal for equal chromosomes of one island. A digest is far smaller than a wide chromosome, and as sure."""
    return [(island, blake2b(words, digest_size=16).digest()) for island in islands for words in population[island]]
