"""Final fits to convergence, by an engine. Each class pair is a job, so that they spread over its cores."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.core.settings import GPU_ENGINES, Settings
from gasvm_gpu.engines.local import local_engine
from gasvm_gpu.engines.protocols import Job, Task, or_raise
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import EngineUnavailableError
from gasvm_gpu.model.examples import Examples, Parameters, Rows, Solution
from gasvm_gpu.model.machine import SupportVectorMachine

Fit = tuple[Examples, Parameters]

_PAIRS_PER_THREAD = 8  # in a batch: each holds a copy of its rows
_CARD = threading.Lock()  # a scorer counts on most of its free memory


def exact_machines(
    fits: Sequence[Fit], settings: Settings, clock: Clock, poll: Callable[[], None]
) -> list[SupportVectorMachine]:
    """What `poll` raises abandons them. The CPU serves if this machine lacks the engine's GPU, or that lacks memory."""
    if settings.engine in GPU_ENGINES:
        with suppress(EngineUnavailableError, MemoryError), _CARD:
            return _fitted(fits, settings.engine, settings.n_jobs, clock, poll)
    return _fitted(fits, "sklearn" if settings.engine == "sklearn" else "cpu", settings.n_jobs, clock, poll)


def _fitted(
    fits: Sequence[Fit], name: str, n_jobs: int | None, clock: Clock, poll: Callable[[], None]
) -> list[SupportVectorMachine]:
    with clock.paused():
        engine = local_engine(name, n_jobs)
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
