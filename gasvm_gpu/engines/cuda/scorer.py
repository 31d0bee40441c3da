"""The `cuda` engine. The islands of all searches are bred, scored and summed up on the device, in shared launches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gasvm_gpu.core.fitness import Floats, RowMetric
from gasvm_gpu.core.operators import initial_limits
from gasvm_gpu.core.problem import Problem, Scores, target_spread
from gasvm_gpu.engines.cuda.islands import PROGRAM, Breeding, Generation, Layout, Objective, Scratch, Search, Solved
from gasvm_gpu.engines.cuda.jobs import Candidates, Results
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, THREADS, blocks_for, table
from gasvm_gpu.engines.cuda.solver import Prepared, Solver, too_large
from gasvm_gpu.engines.cuda.transfer import Blank, bytes_of, to_device, to_host
from gasvm_gpu.engines.evaluator import Call, Evaluator, Part
from gasvm_gpu.engines.protocols import Job, Poll, Task, ignore
from gasvm_gpu.engines.requests import Evolve, Request, Snapshot, Summary, or_raise

_RESULT_SHARE = 0.25  # of the solver's budget, for a batch's results
_MOST_RESULT_BYTES = 1 << 30  # since they may all go to the host
_WARP_LANES = 32
_SUMMARY = np.dtype("f8, f8, f8, i4, i4")  # as in kernels/summary.cu


class CudaScorer(Solver):
    def prepare(self, problem: Problem) -> Prepared:
        PROGRAM.kernel("breed")
        return super().prepare(problem)

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        return or_raise(Evaluator(self, DevicePopulations).answer(jobs, poll))


@dataclass(frozen=True, eq=False)
class DeviceEvolved:
    summary: Summary
    n_fitted: int
    request: Evolve  # without its parents
    layout: Layout
    generation: Generation

    def snapshot(self) -> Snapshot:
        return Snapshot(*to_host([self.generation.words, self.generation.fitness]))


class DevicePopulations:
    """The twin of `HostPopulations`. A generation waits for the device once for each slice of the solver's work, once
    for the summaries, and once more if any scores or decision values are bound for the host."""

    def __init__(self, solver: Solver, requests: Sequence[Evolve]) -> None:
        self._solver, self._numbers = solver, dict[Request, int](zip(requests, range(len(requests)), strict=True))
        self.batch_bytes = min(_MOST_RESULT_BYTES, int(_RESULT_SHARE * solver.budget()))
        if not requests:
            return
        self._searches = searches = _searches(requests)
        self._table, last = table(searches), searches[-1]
        count, arguments = last.first_chromosome + last.n_islands * last.children.size, (self._table, len(searches))
        if any(search.number and not search.breeding.tournament for search in searches):
            PROGRAM.kernel("build_wheels").launch(last.first_island + last.n_islands, BLOCK_THREADS, *arguments)
        PROGRAM.kernel("breed").launch(blocks_for(_WARP_LANES * count, THREADS), THREADS, *arguments)
        PROGRAM.kernel("decode").launch(blocks_for(count, THREADS), THREADS, *arguments)

    def bytes_each(self, problem: Problem, task: Task) -> int:
        folds = task.folds
        of_slots = folds.n_slots * (8 * problem.n_pairs + 4)
        return of_slots + (folds.n_splits + 2) * (4 * problem.n_classes**2 + 16) + len(problem.column_gene) // 8

    def count(self, request: Evolve, island: int) -> int:
        """Repeats count too, since only the device knows them."""
        return request.plan.breeding.population_size

    def score(self, parts: Sequence[Part], call: Call) -> None:
        asked = [(part.request.problem, self._candidates(part), part.task) for part in parts]
        results = dict(zip(parts, self._solver.solve(asked, call.poll), strict=True))
        for_host = {
            part: (own if part.task.keep_decisions else replace(own, decisions=None), candidates.is_repeat)
            for (part, own), (_, candidates, _) in zip(results.items(), asked, strict=True)
            if isinstance(part.request, Job) or isinstance(part.request.plan.objective.metric, RowMetric)
        }
        given: dict[Part, Floats] = {}
        of_jobs = []
        for part, (own, is_repeat) in zip(for_host, to_host([*for_host.values()]), strict=True):
            scores = own.scores()
            if isinstance(part.request, Job):
                of_jobs.append((part.request, scores))
            else:
                given[part] = np.zeros(len(is_repeat))
                given[part][~is_repeat] = call.measure(part, scores.part(~is_repeat))
        self._assess({part: own for part, own in results.items() if isinstance(part.request, Evolve)}, given)
        for request, scores in of_jobs:  # last, since a batch that fails is scored again
            call.scores[request].append(scores)

    def evolved(self, requests: Sequence[Evolve]) -> list[DeviceEvolved]:
        if not requests:
            return []
        PROGRAM.kernel("summarise").launch(len(self._searches), BLOCK_THREADS, self._table)
        searches, evolved = [self._searches[self._numbers[request]] for request in requests], []
        for request, search, data in zip(requests, searches, to_host([s.summary for s in searches]), strict=True):
            *figures, n_fitted = data[: _SUMMARY.itemsize].view(_SUMMARY).item()
            summary = Summary(data[_SUMMARY.itemsize :].view(np.uint32)[None], *figures)
            asked = replace(request, tasks=tuple(request.tasks), parents=None, density=None)
            evolved.append(DeviceEvolved(summary, n_fitted, asked, search.layout, search.children))
        return evolved

    def _candidates(self, part: Part) -> Candidates:
        if isinstance(part.request, Job):
            return Candidates.of(part.job().candidates)
        search, layout = self._searches[self._numbers[part.request]], part.request.plan.layout
        scratch = search.scratch
        arrays = scratch.C, scratch.gamma, scratch.epsilon, search.children.words, scratch.is_repeat
        C, gamma, epsilon, words, is_repeat = (array[part.island, part.which] for array in arrays)
        return Candidates(C, gamma, epsilon, words, is_repeat, len(C), layout.n_words, int(layout.mask_start))

    def _assess(self, results: dict[Part, Results], given: dict[Part, Floats]) -> None:
        runs, count = [], 0
        for part, own in results.items():
            number, problem, folds = self._numbers[part.request], part.request.problem, part.task.folds
            first = part.island * self._searches[number].children.size + part.start
            sizes = part.end - part.start, folds.n_splits, int(problem.n_classes), float(folds.score_weights.sum())
            spread = 0.0 if problem.targets is None else target_spread(problem.targets, folds)
            runs.append(Solved(own, given.get(part), number, first, count, *sizes, spread))
            count += part.end - part.start
        if runs := to_device(runs):
            PROGRAM.kernel("assess").launch(blocks_for(count, THREADS), THREADS, self._table, table(runs), len(runs))


def _searches(requests: Sequence[Evolve]) -> list[Search]:
    """On the device. What the next generation needs is allocated apart from what it does not."""
    searches, n_islands, n_chromosomes = [], 0, 0
    for request in requests:
        searches.append(search := _search(request, n_islands, n_chromosomes))
        n_islands, n_chromosomes = n_islands + search.n_islands, n_chromosomes + search.n_islands * search.children.size
    try:
        lasting = zip(searches, to_device([(search.layout, search.children) for search in searches]), strict=True)
        return to_device([replace(search, layout=layout, children=children) for search, (layout, children) in lasting])
    except MemoryError:
        raise too_large(bytes_of(searches)) from None


def _search(request: Evolve, first_island: int, first_chromosome: int) -> Search:
    plan, earlier, n_islands = request.plan, request.parents, len(request.tasks)
    layout, parents, keeps_scores = None, Generation(), np.zeros(n_islands, np.bool_)
    if isinstance(earlier, DeviceEvolved):
        layout, parents = earlier.layout if earlier.request.plan.layout is plan.layout else None, earlier.generation
        keeps_scores[:] = [now is before for now, before in zip(request.tasks, earlier.request.tasks, strict=True)]
    elif isinstance(earlier, Snapshot):
        parents = Generation(earlier.population, earlier.fitness, size=earlier.fitness.shape[1])
    size, n_words = int(plan.breeding.population_size), plan.layout.n_words
    limits = None if request.number else initial_limits(request.densities, plan.layout)
    return Search(
        layout=layout or Layout.of(plan.layout),
        breeding=Breeding.of(plan.breeding),
        objective=Objective.of(plan.objective),
        seeds=request.seeds,
        initial_limits=limits,
        keeps_scores=keeps_scores,
        parents=parents,
        children=Generation.blank(n_islands, size, n_words),
        scratch=Scratch.blank(n_islands, size, parents.size),
        summary=Blank(np.uint8, _SUMMARY.itemsize + 4 * n_words),
        number=int(request.number),
        n_kinds=0 if limits is None else limits.shape[1],
        n_islands=n_islands,
        first_island=first_island,
        first_chromosome=first_chromosome,
    )
