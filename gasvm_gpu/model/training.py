"""Which method fits a winner, and how the fit keeps to the time that is left."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from itertools import islice

import numpy as np

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.problem import Candidates, Floats, Folds, Problem
from gasvm_gpu.core.progress import status
from gasvm_gpu.core.settings import GPU_ENGINES, Settings
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job, Task, or_raise
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import EngineUnavailableError, Notices, Setting
from gasvm_gpu.model.examples import Examples, Parameters, Rows, Solution
from gasvm_gpu.model.low_rank import Stage, drawn, low_rank_stages, shuffled_members
from gasvm_gpu.model.machine import SupportVectorMachine

EXACT_MOST_PAIR_ROWS, EXACT_MOST_ROWS = 50_000, 200_000  # past either, "auto" is "low_rank"
QUICK_ROWS, _QUICK_SECONDS = 4000, 1.0  # an exact fit of so few rows gets this long, whatever time is left
_EXACT_SHARE = 0.7  # of the time; if it is not done by then, the rest goes to a low-rank fit
_SECONDS_PER_LINE = 5
_CHECKED_ROWS, _CHECKED_SHARE = 10_000, 0.08
_SHORT_OF_VECTORS = 0.01  # what the landmarks gain over the first stage's few, in accuracy or R²
_WORTH_THE_VECTORS = 0.0005  # what the exact fit must gain, since it makes the model far larger
_EXACT_WEIGHTS = (0.0, 1 / 3, 2 / 3, 1.0)
_PAIRS_PER_THREAD = 8  # in a batch: each holds a copy of its rows
_CARD = threading.Lock()  # a scorer counts on most of its free memory

Fit = tuple[Examples, Parameters]


def is_low_rank(settings: Settings, labels: np.ndarray) -> bool:
    return settings.final_fit == "low_rank" or (settings.final_fit == "auto" and _exact_share(labels) < 1)


def _exact_share(labels: np.ndarray) -> float:
    """Of these rows, that "auto" would fit exactly."""
    return float(min(EXACT_MOST_ROWS / len(labels), EXACT_MOST_PAIR_ROWS / np.sort(np.bincount(labels))[-2:].sum()))


def fit_winners(
    fits: Sequence[Fit], settings: Settings, clock: Clock, notices: Notices, title: str
) -> Iterator[SupportVectorMachine]:
    """Each has a machine however little time `clock` has left. `title` heads the lines of progress."""
    started, n_rows = time.monotonic(), max(len(examples) for examples, _ in fits)
    with ExitStack() as stack:
        shown = cache(lambda: stack.enter_context(status(settings, None)))

        def poll(limit: Clock | None, doing: str) -> None:
            if (seconds := round(time.monotonic() - started)) >= _SECONDS_PER_LINE:
                line = f"{title} on {n_rows:,} rows  {doing}  {timedelta(seconds=seconds)}"
                shown()(line, seconds // _SECONDS_PER_LINE)
            if limit:
                limit.poll()

        def exactly(own: Sequence[Fit], doing: str) -> list[SupportVectorMachine]:
            limit = clock.part(_EXACT_SHARE, least=_QUICK_SECONDS * len(own) * (n_rows <= QUICK_ROWS))
            return exact_machines(own, settings, limit, partial(poll, limit, doing))

        if not any(is_low_rank(settings, examples.labels) for examples, _ in fits):
            with suppress(OutOfTime):
                yield from exactly(fits, "exact")
                return
        for examples, parameters in fits:
            yield _of_low_rank(examples, parameters, settings, clock, notices, poll, exactly)


def _of_low_rank(
    examples: Examples,
    parameters: Parameters,
    settings: Settings,
    clock: Clock,
    notices: Notices,
    poll: Callable[[Clock | None, str], None],
    exactly: Callable[[Sequence[Fit], str], list[SupportVectorMachine]],
) -> SupportVectorMachine:
    def between_blocks(n_rows: int) -> None:
        poll(clock if stages else None, f"low rank, at {n_rows:,} rows")

    stages = list[Stage]()
    with suppress(OutOfTime):
        for stage in low_rank_stages(examples, parameters, thread_count(settings.n_jobs), between_blocks):
            stages.append(stage)
        machine, method = stage.machine, "of low rank"
        if settings.final_fit == "low_rank":
            return machine
        if (share := _exact_share(examples.labels)) < 1 and settings.final_fit == "auto":
            blend = Blend(examples, [stage.machine for stage in stages], share, partial(poll, clock, "checking"))
            if blend.is_needed():
                sample = blend.sample()
                (exact,) = exactly([(sample, parameters)], f"exact, on {len(sample):,} of them")
                weight, of_sample = blend.exact_weight(exact), f"an exact one of {len(sample):,} rows"
                if weight == 1:
                    machine, method = exact, of_sample
                elif weight > 0:
                    machine, method = machine.mixed(exact, weight), f"a mean of a low-rank one and {of_sample}"
            notices.add(
                f"the table is large, so the final fit is {method}, with {len(machine.vectors):,} vectors; ",
                *(Setting("final_fit", '"exact"'), " takes a time that grows with the square of the rows"),
            )
            return machine
    notices.add(
        Setting("max_time"),
        f" cut the final fit short, so it is of low rank, with {len(stages[-1].machine.vectors):,} vectors from "
        f"{stages[-1].n_rows:,} of the {len(examples):,} rows; a refit has no time limit",
    )
    return stages[-1].machine


class Blend:
    """Where a boundary needs more vectors than a low-rank fit has, an exact fit of a sample is mixed into it.

    The one has seen every row and the other has the detail, so a mean of their decision values often beats both.
    `stages` are the machines of a whole low-rank fit. `share` of the rows may be fitted exactly.
    """

    def __init__(
        self, examples: Examples, stages: Sequence[SupportVectorMachine], share: float, poll: Callable[[], None]
    ) -> None:
        self._examples, self._stages, self._poll = examples, stages, poll
        self._members, self._share = shuffled_members(examples), min(share, 1 - _CHECKED_SHARE)
        checked = min(_CHECKED_SHARE, _CHECKED_ROWS / len(examples))
        # Samples take each class's first rows, so the last ones are new to them.
        self._checked: Rows = np.concatenate([rows[len(rows) - int(checked * len(rows)) :] for rows in self._members])

    def is_needed(self) -> bool:
        few, many = (self._loss(self._decisions(machine)) for machine in self._stages[:2])
        return few - many > _SHORT_OF_VECTORS

    def sample(self) -> Examples:
        members, factors = drawn(self._members, self._share)
        sample = self._examples[np.concatenate(members)]
        return replace(sample, weights=sample.weights * factors[sample.labels])

    def exact_weight(self, exact: SupportVectorMachine) -> float:
        """The last stage was trained on the checked rows, and the one before on too few. The truth lies between."""
        own, others = self._decisions(exact), [self._decisions(machine) for machine in self._stages[1:][-2:]]

        def cost(weight: float) -> float:
            losses = [self._loss(weight * own + (1 - weight) * other) for other in others]
            return float(np.mean(losses)) + _WORTH_THE_VECTORS * (weight > 0)

        return min(_EXACT_WEIGHTS, key=cost)

    def _decisions(self, machine: SupportVectorMachine) -> Floats:
        parts = []
        for part in machine.pair_decisions(self._examples.matrix[self._checked]):
            self._poll()
            parts.append(part)
        return np.concatenate(parts)

    def _loss(self, decisions: Floats) -> float:
        examples, rows = self._examples, self._checked
        misses = examples.target.losses(examples.scale.restored(decisions), rows)
        return float(np.average(misses, weights=examples.weights[rows]))


def exact_machines(
    fits: Sequence[Fit], settings: Settings, clock: Clock, poll: Callable[[], None]
) -> list[SupportVectorMachine]:
    """Fits to convergence. Each class pair is a job, so that they spread over the engine's cores.

    What `poll` raises abandons them. The CPU serves if this machine lacks the engine's GPU, or that lacks memory.
    """
    if settings.engine in GPU_ENGINES:
        with suppress(EngineUnavailableError, MemoryError), _CARD:
            return _fitted(fits, settings.engine, settings.n_jobs, clock, poll)
    return _fitted(fits, "sklearn" if settings.engine == "sklearn" else "cpu", settings.n_jobs, clock, poll)


def _fitted(
    fits: Sequence[Fit], name: str, n_jobs: int | None, clock: Clock, poll: Callable[[], None]
) -> list[SupportVectorMachine]:
    with clock.paused():
        engine = choose_engine(name, n_jobs)
    wholes = [(examples, parameters, examples.problem(parameters.kernel)) for examples, parameters in fits]
    pairs, solutions = (_pair(*whole, pair) for whole in wholes for pair in whole[0].pairs), []
    while batch := list(islice(pairs, _PAIRS_PER_THREAD * thread_count(n_jobs))):
        with clock.paused():
            for _, job in batch:
                engine.prepare(job.problem)
        answers = or_raise(engine.answer([job for _, job in batch], lambda n_fits: poll()))
        for (rows, _), scores in zip(batch, answers, strict=True):
            solutions.append(Solution(rows, scores.coefficients.ravel(), scores.biases.item()))
    solved = iter(solutions)
    return [examples.machine(parameters, [*islice(solved, len(examples.pairs))]) for examples, parameters in fits]


def _pair(examples: Examples, parameters: Parameters, whole: Problem, pair: tuple[int, ...]) -> tuple[Rows, Job]:
    """The rows stay in float64, as the model keeps them: huge coefficients would multiply any rounding."""
    rows = np.concatenate([examples.members[label] for label in pair])
    sides = (whole.labels[rows] != pair[0]).astype(np.int32)
    problem = replace(whole, matrix=whole.matrix[rows], labels=sides, n_classes=len(pair))
    C, gamma, epsilon = np.array([[parameters.C], [parameters.gamma], [parameters.epsilon]], np.float64)
    task = Task(Folds.of(examples.weights[None, rows], [np.zeros(0, np.int32)]), keep_coefficients=True)
    return rows, Job(problem, Candidates(C, gamma, np.ones((1, 1), np.bool_), epsilon), task)
