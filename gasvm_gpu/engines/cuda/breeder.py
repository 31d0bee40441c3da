"""A population that lives on the GPU, and its scoring there: the twins of `HostBreeder` and of the host's cache."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gasvm_gpu.core.fitness import CountMetric, ErrorMetric
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines.breeder import Breeder, Snapshot, Summary
from gasvm_gpu.engines.cuda import genetics, operators, vote
from gasvm_gpu.engines.cuda.cache import Cache, Index
from gasvm_gpu.engines.cuda.device import DeviceArray, HoldsDeviceMemory, cupy, free_bytes
from gasvm_gpu.engines.cuda.genetics import Outcomes, launch_block, launch_threads
from gasvm_gpu.engines.cuda.transfer import to_device, to_host, upload
from gasvm_gpu.engines.evaluator import CACHE_BYTES, Evaluator, Meter, Unscored
from gasvm_gpu.engines.protocols import ByProblem, Job, Plan, Poll, Request, Scorer, Task

PROGRAMS = (genetics.PROGRAM,)

_AMPLE_BYTES = 2 << 30  # with less free, the cache and the batches shrink in proportion, to leave the solver room
_SUMMARY = [("best_fitness", "f8"), ("best_score", "f8"), ("mean_fitness", "f8"), ("n_unconverged", "i8")]


class DeviceBreeder(HoldsDeviceMemory):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self._seed = np.uint64(plan.seed)
        self._rules = genetics.Layout.of(plan.layout), genetics.Breeding.of(plan.breeding, plan.layout)
        self._assessed: Snapshot  # of device arrays, which are never written again

    def generation(self, number: int) -> DeviceArray:
        key = genetics.Key(self._seed, np.uint32(number))
        if number:
            return operators.breed(self._assessed.population, self._assessed.fitness, *self._rules, key)
        return operators.initialise(*self._rules, key)

    def take(self, answer: tuple[Index, Outcomes]) -> Summary:
        index, outcomes = answer
        record = np.dtype([*_SUMMARY, ("best", np.uint32, (1, index.n_words))])
        fitness, report = cupy().empty(index.size, np.float64), cupy().empty(record.itemsize, np.uint8)
        launch_block("summarise", index, outcomes, fitness, report)
        summary = report.get().view(record)[0]
        self._assessed = Snapshot(index.population, fitness)
        return Summary(best=summary["best"], **{name: summary[name].item() for name, _ in _SUMMARY})

    def snapshot(self) -> Snapshot:
        return Snapshot(cupy().asnumpy(self._assessed.population), cupy().asnumpy(self._assessed.fitness))

    def restore(self, snapshot: Snapshot) -> None:
        self._assessed = Snapshot(upload(snapshot.population), upload(snapshot.fitness))


class DeviceEvaluator(Evaluator, HoldsDeviceMemory):
    """A population waits for the device twice: for the number of chromosomes to fit, and for the summary."""

    scorer: ByProblem

    def __init__(self, scorer: Scorer, problem: Problem, plan: Plan | None = None, meter: Meter | None = None) -> None:
        Evaluator.__init__(self, scorer, problem, plan, meter)
        HoldsDeviceMemory.__init__(self)
        self._memory_share = min(1.0, free_bytes() / _AMPLE_BYTES)
        genetics.PROGRAM.kernel("initialise")  # compiled now, before a time limit starts to run
        if plan:
            self.layout, self.objective = genetics.Layout.of(plan.layout), genetics.Objective.of(plan.objective)

    def breeder(self, plan: Plan) -> Breeder:
        return DeviceBreeder(plan)

    def batch_size(self, task: Task) -> int:
        return max(1, int(super().batch_size(task) * self._memory_share))

    def _score_jobs(self, jobs: Sequence[Job], poll: Poll) -> list[Scores]:
        """Each job's scores are where its candidates are."""
        on_host = [isinstance(job.candidates.C, np.ndarray) for job in jobs]
        if all(on_host):
            return self.scorer.score(jobs, poll)
        uploaded = [
            replace(job, candidates=to_device(job.candidates)) if host else job
            for job, host in zip(jobs, on_host, strict=True)
        ]
        scored = self.scorer.of(self.problem).score_alike_on_device(uploaded, poll)
        return [to_host(scores) if host else scores for scores, host in zip(scored, on_host, strict=True)]

    def _unscored(self, place: Hashable, request: Request, cache_share: float) -> Unscored:
        if not isinstance(request.candidates, cupy().ndarray):
            return super()._unscored(place, request, cache_share)
        new = partial(Cache, self.layout.n_words, int(CACHE_BYTES * cache_share * self._memory_share))
        cache = self._cache((place, Cache), request.folds, new)
        return _DeviceUnscored(self, request.candidates, request.folds, cache)


class _DeviceUnscored:
    def __init__(self, evaluator: DeviceEvaluator, population: DeviceArray, folds: Folds, cache: Cache) -> None:
        self._evaluator, self._folds, self._cache = evaluator, folds, cache
        self._index, self._outcomes = Index.of(population), Outcomes.empty(len(population))
        cache.recall(self._index, self._outcomes)
        self._positions = self._index.unscored()

    def __len__(self) -> int:
        return len(self._positions)

    def candidates(self, part: slice) -> Candidates:
        return operators.decode(self._index.population, self._positions[part], self._evaluator.layout)

    def record(self, part: slice, candidates: Candidates, scores: Scores) -> None:
        evaluator, positions = self._evaluator, self._positions[part]
        if isinstance(metric := evaluator.plan.objective.metric, CountMetric):
            confusion = scores.confusion
            if self._folds.slot_weight is not None:
                confusion = vote.weighted_confusion(scores.predictions, vote.Slots.of(evaluator.problem, self._folds))
            score = operators.of_counts(confusion, metric)
        elif isinstance(metric, ErrorMetric):
            score = operators.of_errors(scores, self._folds, metric)
        else:
            score = upload(evaluator.measured(to_host(scores), self._folds))
        scored = self._index.population, positions, len(positions), score, scores.converged
        launch_threads("fitness", len(positions), *scored, evaluator.layout, evaluator.objective, self._outcomes)
        self._cache.remember(self._index, self._outcomes, positions)

    def answer(self) -> tuple[Index, Outcomes]:
        return self._index, self._outcomes
