"""The `cuda` engine. The islands of all searches are bred, scored and summed up on the device, in shared launches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from gasvm_gpu.core.fitness import Floats, RowMetric
from gasvm_gpu.core.problem import Problem, Scores, target_spread
from gasvm_gpu.engines.cuda.device import DeviceArray, too_large
from gasvm_gpu.engines.cuda.islands import PROGRAM, SUMMARY, generation_of, layout_of, search_of
from gasvm_gpu.engines.cuda.jobs import candidates_of, in_rows, packed
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, THREADS, blocks_for, table
from gasvm_gpu.engines.cuda.solver import Prepared, Solver
from gasvm_gpu.engines.cuda.transfer import Struct, bytes_of, to_device, to_host
from gasvm_gpu.engines.cuda.workspace import TUNING, Tuning
from gasvm_gpu.engines.evaluator import Call, Evaluator, Part
from gasvm_gpu.engines.large_c import needs_float64, score_by_precision
from gasvm_gpu.engines.protocols import Job, Poll, Task, ignore
from gasvm_gpu.engines.requests import Evolve, Request, Snapshot, Summary, or_raise

_RESULT_SHARE = 0.25  # of the solver's budget, for a batch's results
_MOST_RESULT_BYTES = 1 << 30  # since they may all go to the host
_WARP_LANES = 32


class CudaScorer(Solver):
    def __init__(self, tuning: Tuning = TUNING, *, n_threads: int = 1, **settings: Any) -> None:
        super().__init__(tuning, **settings)
        self.n_threads = n_threads  # of the host, for the candidates that need float64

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
    layout: Struct
    generation: Struct

    def snapshot(self) -> Snapshot:
        return Snapshot(*to_host([self.generation.words, self.generation.fitness]))


class DevicePopulations:
    """The twin of `HostPopulations`. A generation waits for the device once for each slice of the solver's work, once
    for the summaries, and once more if any scores or decision values are bound for the host."""

    def __init__(self, solver: CudaScorer, requests: Sequence[Evolve]) -> None:
        self._solver, self._numbers = solver, dict[Request, int](zip(requests, range(len(requests)), strict=True))
        self.batch_bytes = min(_MOST_RESULT_BYTES, int(_RESULT_SHARE * solver.budget()))
        if not requests:
            return
        self._searches = searches = list(map(_search, requests))
        n_islands = count = 0
        for search in searches:
            search.first_island, n_islands = n_islands, n_islands + search.n_islands
            search.first_chromosome, count = count, count + search.n_islands * search.children.size
        needed = bytes_of(searches)
        try:  # what the next generation needs is allocated apart from what it does not
            to_device([lasting for search in searches for lasting in (search.layout, search.children)])
            to_device(searches)
        except MemoryError:
            raise too_large(needed) from None
        self._table = table(searches)
        arguments = self._table, len(searches)
        if any(search.number and not search.breeding.tournament for search in searches):
            PROGRAM.kernel("build_wheels").launch(n_islands, BLOCK_THREADS, *arguments)
        PROGRAM.kernel("breed").launch(blocks_for(_WARP_LANES * count, THREADS), THREADS, *arguments)
        PROGRAM.kernel("decode").launch(blocks_for(count, THREADS), THREADS, *arguments)

    def bytes_each(self, problem: Problem, task: Task) -> int:
        folds = task.folds
        of_slots = folds.n_slots * (8 * problem.n_pairs + 4)
        of_slots += task.keep_coefficients * 8 * folds.n_splits * problem.n_classes * problem.n_rows
        return of_slots + (folds.n_splits + 2) * (4 * problem.n_classes**2 + 16) + len(problem.column_gene) // 8

    def count(self, request: Evolve, island: int) -> int:
        """Repeats count too, since only the device knows them."""
        return request.plan.breeding.population_size

    def score(self, parts: Sequence[Part], call: Call) -> None:
        """A job with a C too large for float32 takes launches of its own, without those candidates."""
        apart = {
            part: job for part in parts if isinstance(part.request, Job) and needs_float64(job := part.job()).any()
        }
        solver, scores = self._solver, {}
        if apart:
            scored = score_by_precision(solver.score, [*apart.values()], call.poll, solver.n_threads)
            scores = dict(zip(apart, scored, strict=True))
        if shared := [part for part in parts if part not in apart]:
            scores |= self._scores(shared, call)
        for part, own in scores.items():  # last, since a batch that fails is scored again
            call.scores[part.request].append(own)

    def _scores(self, parts: Sequence[Part], call: Call) -> dict[Part, Scores]:
        """Those of the jobs. The generations keep theirs."""
        asked = [(part.request.problem, self._candidates(part), part.task) for part in parts]
        results = dict(zip(parts, self._solver.solve(asked, call.poll), strict=True))
        for_host = {
            part: _wanted(results[part], part.task, candidates)
            for part, (_, candidates, _) in zip(parts, asked, strict=True)
            if isinstance(part.request, Job) or isinstance(part.request.plan.objective.metric, RowMetric)
        }
        arrays = iter(to_host([array for wanted in for_host.values() for array in wanted]))
        given, of_jobs = dict[Part, Floats](), {}
        for part, wanted in for_host.items():
            is_repeat, confusion, unconverged, n_iter, *kept = islice(arrays, len(wanted))
            scores = Scores(confusion, ~unconverged, n_iter.astype(np.int64), *kept)
            if isinstance(part.request, Job):
                of_jobs[part] = in_rows(part.job(), scores)
            else:
                given[part] = np.zeros(len(is_repeat))
                given[part][~is_repeat] = call.measure(part, scores.part(~is_repeat))
        self._assess({part: own for part, own in results.items() if isinstance(part.request, Evolve)}, given)
        return of_jobs

    def evolved(self, requests: Sequence[Evolve]) -> list[DeviceEvolved]:
        if not requests:
            return []
        PROGRAM.kernel("summarise").launch(len(self._searches), BLOCK_THREADS, self._table)
        searches, evolved = [self._searches[self._numbers[request]] for request in requests], []
        for request, search, data in zip(requests, searches, to_host([s.summary for s in searches]), strict=True):
            *figures, n_fitted = data[: SUMMARY.itemsize].view(SUMMARY).item()
            summary = Summary(data[SUMMARY.itemsize :].view(np.uint32)[None], *figures)
            asked = replace(request, tasks=tuple(request.tasks), parents=None, density=None)
            evolved.append(DeviceEvolved(summary, n_fitted, asked, search.layout, search.children))
        return evolved

    def _candidates(self, part: Part) -> Struct:
        if isinstance(part.request, Job):
            return packed(part.job().candidates)
        search, layout = self._searches[self._numbers[part.request]], part.request.plan.layout
        scratch = search.scratch
        arrays = scratch.C, scratch.gamma, scratch.epsilon, search.children.words, scratch.is_repeat
        C, gamma, epsilon, words, is_repeat = (array[part.island, part.which] for array in arrays)
        return candidates_of(C, gamma, epsilon, words, is_repeat, int(layout.mask_start))

    def _assess(self, results: dict[Part, Struct], given: dict[Part, Floats]) -> None:
        runs, count = [], 0
        for part, own in results.items():
            number, problem, folds = self._numbers[part.request], part.request.problem, part.task.folds
            solved = Struct(  # as in kernels/fitness.cu
                results=own,
                given_scores=given.get(part),
                search=number,
                first_index=part.island * self._searches[number].children.size + part.start,
                first_candidate=count,
                count=part.end - part.start,
                n_splits=folds.n_splits,
                n_classes=int(problem.n_classes),
                total_weight=float(folds.score_weights.sum()),
                spread=0.0 if problem.targets is None else target_spread(problem.targets, folds),
            )
            runs.append(solved)
            count += solved.count
        if runs:
            to_device(runs)
            PROGRAM.kernel("assess").launch(blocks_for(count, THREADS), THREADS, self._table, table(runs), len(runs))


def _wanted(results: Struct, task: Task, candidates: Struct) -> list[DeviceArray]:
    """Which candidates were passed over, and then the arrays of `Scores`."""
    kept = results.predictions, results.decisions if task.keep_decisions else None, results.errors
    fitted = results.coefficients, results.biases
    return [candidates.is_repeat, results.confusion, results.unconverged, results.n_iter, *kept, *fitted]


def _search(request: Evolve) -> Struct:
    earlier, layout = request.parents, request.plan.layout
    if isinstance(earlier, DeviceEvolved):
        keeps_scores = [now is before for now, before in zip(request.tasks, earlier.request.tasks, strict=True)]
        twin = earlier.layout if earlier.request.plan.layout is layout else layout_of(layout)
        return search_of(request, twin, earlier.generation, keeps_scores)
    parents = generation_of(earlier.population, earlier.fitness) if isinstance(earlier, Snapshot) else generation_of()
    return search_of(request, layout_of(layout), parents, [False] * len(request.tasks))
