"""Generations on the device. The islands of all searches are bred, scored and summed up in shared launches."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from gasvm_gpu.core import fitness, operators
from gasvm_gpu.core.chromosome import Layout
from gasvm_gpu.core.fitness import RowMetric
from gasvm_gpu.core.philox import threshold
from gasvm_gpu.core.problem import Floats, Scores, target_spread
from gasvm_gpu.engines.cuda.device import DeviceArray, too_large
from gasvm_gpu.engines.cuda.jobs import packed
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, THREADS, Program, blocks_for
from gasvm_gpu.engines.cuda.transfer import Struct, bytes_of, record, table, to_device, to_host
from gasvm_gpu.engines.evaluator import Evaluator, Part, score_bytes
from gasvm_gpu.engines.pair_fits import needs_float64, score_by_precision
from gasvm_gpu.engines.protocols import Evolve, Evolved, Job, Snapshot, Summary, Task

PROGRAM = Program(
    (
        *("philox.cuh", "sums.cuh", "jobs.cuh", "chromosome.cu", "islands.cuh"),
        *("selection.cu", "operators.cu", "repeats.cu", "fitness.cu", "summary.cu"),
    ),
    (
        ("ADDING_TRIES", operators.ADDING_TRIES),
        ("BLOCK_THREADS", BLOCK_THREADS),
        *zip(("EVEN_SCATTERED_SIZE", "ODD_SCATTERED_SIZE"), operators.SCATTERED_SIZES, strict=True),
        ("SCALED_MUTATION_FLOOR", operators.SCALED_MUTATION_FLOOR),
        ("TOURNAMENT_SIZE", operators.TOURNAMENT_SIZE),
        ("WHEEL_RESOLUTION", repr(operators.WHEEL_RESOLUTION)),
        ("WORST_ERROR", repr(fitness.WORST_ERROR)),
    ),
)

_RESULT_SHARE = 0.25  # of the solver's budget, for a batch's results
_MOST_RESULT_BYTES = 1 << 30  # since they may all go to the host
_WARP_LANES = 32


class DeviceEvaluator(Evaluator):
    """Its scorer is a `CudaScorer`. A generation waits for the device once for each slice of the solver's work, once
    for the summaries, and once more if any scores or decision values are bound for the host."""

    def breed(self, requests: Sequence[Evolve]) -> None:
        self.batch_bytes = min(_MOST_RESULT_BYTES, int(_RESULT_SHARE * self.scorer.budget()))
        self._numbers = {request: number for number, request in enumerate(requests)}
        self._searches = searches = list(map(_search, requests))
        if not searches:
            return
        n_islands = count = 0
        for search in searches:
            search.first_island, n_islands = n_islands, n_islands + search.n_islands
            search.first_chromosome, count = count, count + search.n_islands * search.children.size
        needed = bytes_of(searches)
        try:
            to_device([search.children for search in searches])  # apart, since they outlive the rest
            to_device(searches)
        except MemoryError:
            raise too_large(needed) from None
        self._table = table(searches)
        arguments = self._table, len(searches)
        if any(search.number and not search.breeding.tournament for search in searches):
            PROGRAM.launch("build_wheels", n_islands, BLOCK_THREADS, *arguments)
        PROGRAM.launch("breed", blocks_for(_WARP_LANES * count, THREADS), THREADS, *arguments)
        PROGRAM.launch("decode", blocks_for(count, THREADS), THREADS, *arguments)

    def n_to_score(self, request: Evolve, island: int) -> int:
        """Repeats count too, since only the device knows them."""
        return request.plan.breeding.population_size

    def bytes_each(self, part: Part) -> int:
        """The device always has the decision values."""
        return score_bytes(part.request.problem, replace(part.task, keep_decisions=True))

    def score(self, parts: Sequence[Part]) -> None:
        """A job with a C too large for float32 takes launches of its own, without those candidates."""
        apart = [part for part in parts if isinstance(part.request, Job) and needs_float64(part.job()).any()]
        scorer, scores = self.scorer, {}
        if apart:
            scored = score_by_precision(scorer.score, [part.job() for part in apart], self.poll, scorer.n_threads)
            scores = dict(zip(apart, scored, strict=True))
        if shared := [part for part in parts if part not in scores]:
            scores |= self._scores(shared)
        for part, own in scores.items():
            self.scores[part.request].append(own)

    def evolved(self, requests: Sequence[Evolve]) -> list[Evolved]:
        PROGRAM.launch("summarise", len(self._searches), BLOCK_THREADS, self._table)
        searches, evolved = [self._searches[self._numbers[request]] for request in requests], []
        for request, search, data in zip(requests, searches, to_host([s.summary for s in searches]), strict=True):
            figures, best = np.split(data, [record("Summary").itemsize])
            *values, n_fitted = figures.view(record("Summary")).item()
            summary, children = Summary(best.view(np.uint32)[None], *values), search.children
            evolved.append(Evolved(summary, n_fitted, tuple(request.tasks), children, partial(_snapshot, children)))
        return evolved

    def _scores(self, parts: Sequence[Part]) -> dict[Part, Scores]:
        """Those of the jobs. The generations keep theirs."""
        asked = [(part.request.problem, self._candidates(part), part.task) for part in parts]
        results = dict(zip(parts, self.scorer.solve(asked, self.poll), strict=True))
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
                if part.task.keep_coefficients:
                    scores = self.scorer.prepare(part.request.problem).in_rows(part.job(), scores)
                of_jobs[part] = scores
            else:
                given[part] = np.zeros(len(is_repeat))
                given[part][~is_repeat] = self.measure(part, scores.part(~is_repeat))
        self._assess({part: own for part, own in results.items() if part not in of_jobs}, given)
        return of_jobs

    def _candidates(self, part: Part) -> Struct:
        if isinstance(part.request, Job):
            return packed(part.job().candidates)
        search, layout = self._searches[self._numbers[part.request]], part.request.plan.layout
        arrays = {name: getattr(search.scratch, name) for name in ("C", "gamma", "epsilon", "is_repeat")}
        own = {name: array[part.island, part.which] for name, array in arrays.items()}
        words = search.children.words[part.island, part.which]
        return Struct("Candidates", layout, words=words, count=len(part), **own)

    def _assess(self, results: dict[Part, Struct], given: dict[Part, Floats]) -> None:
        runs, count = [], 0
        for part, own in results.items():
            problem, folds = part.request.problem, part.task.folds
            solved = Struct(
                "Solved",
                results=own,
                given_scores=given.get(part),
                search=self._numbers[part.request],
                first_index=part.island * part.request.plan.breeding.population_size + part.which.start,
                first_candidate=count,
                count=len(part),
                n_splits=folds.n_splits,
                n_classes=problem.n_classes,
                total_weight=folds.score_weights.sum(),
                spread=0.0 if problem.targets is None else target_spread(problem.targets, folds),
            )
            runs.append(solved)
            count += len(part)
        if runs:
            to_device(runs)
            PROGRAM.launch("assess", blocks_for(count, THREADS), THREADS, self._table, table(runs), len(runs))


def _wanted(results: Struct, task: Task, candidates: Struct) -> list[DeviceArray]:
    """Which candidates were passed over, and then the arrays of `Scores`."""
    kept = results.predictions, results.decisions if task.keep_decisions else None, results.errors
    fitted = results.coefficients, results.biases
    return [candidates.is_repeat, results.confusion, results.unconverged, results.n_iter, *kept, *fitted]


def _snapshot(generation: Struct) -> Snapshot:
    return Snapshot(*to_host([generation.words, generation.fitness]))


def _search(request: Evolve) -> Struct:
    """Its place in the launch is settled later."""
    plan, earlier, n_words = request.plan, request.parents, request.plan.layout.n_words
    each = n_islands, size = len(request.tasks), int(plan.breeding.population_size)
    parents = earlier.chromosomes if isinstance(earlier, Evolved) else Struct("Generation", size=0)
    if isinstance(earlier, Snapshot):
        parents = Struct("Generation", words=earlier.population, fitness=earlier.fitness, size=earlier.fitness.shape[1])
    limits = None if request.number else operators.initial_limits(request.densities, plan.layout)
    n_slots = 2 * (size + parents.size)  # the hash table is at most half full
    scratch = dict.fromkeys(("slot_of", "is_repeat", "C", "gamma", "epsilon"), each)
    metric = {name: getattr(plan.objective.metric, name, 0) for name in ("measure", "average", "positive")}
    return Struct(
        "Search",
        layout=_layout(plan.layout),
        breeding=_breeding(plan.breeding),
        objective=Struct("Objective", plan.objective, **metric),
        seeds=request.seeds,
        initial_limits=limits,
        keeps_scores=request.keeps_scores,
        parents=parents,
        children=Struct("Generation", words=(*each, n_words), fitness=each, score=each, unconverged=each, size=size),
        scratch=Struct(
            "Scratch", wheels=(n_islands, parents.size), slots=(n_islands, n_slots), n_slots=n_slots, **scratch
        ),
        summary=(record("Summary").itemsize + 4 * n_words,),
        number=request.number,
        n_kinds=0 if limits is None else limits.shape[1],
        n_islands=n_islands,
    )


def _layout(layout: Layout) -> Struct:
    own = layout.genes
    sizes = {"max_size": min(own.max_size, own.sizes.sum()), "required_size": own.sizes[own.required].sum()}
    genes = Struct("Genes", own, count=len(own), required=layout.required, **sizes)
    return Struct("Layout", layout, n_fields=len(layout.fields), genes=genes)


def _breeding(breeding: operators.Breeding) -> Struct:
    return Struct(
        "Breeding",
        breeding,
        n_guided=min(breeding.n_guided, breeding.population_size),
        crossover_limit=threshold(breeding.crossover_rate),
        parameter_mutation_limit=threshold(breeding.parameter_mutation_rate),
        scaled_mutation=breeding.mask_mutation_rate is None,
        mask_mutation_limit=threshold(breeding.mask_mutation_rate or 0.0),
    )
