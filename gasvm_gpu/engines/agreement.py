"""Holding an engine against scikit-learn and the NumPy operators, and scikit-learn against the NumPy solver."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from gasvm_gpu.core import operators
from gasvm_gpu.core.chromosome import Field, Genes, Layout
from gasvm_gpu.core.fitness import CountMetric, Measure, Objective
from gasvm_gpu.core.folds import dealt_splits, weighted_folds
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Problem, Scores
from gasvm_gpu.engines.evaluator import Engine, bred
from gasvm_gpu.engines.pair_fits import score_densely
from gasvm_gpu.engines.protocols import Evolve, Job, Plan, Request, Task, or_raise
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.svm.kernels import Kernel

# Solvers stop within a tolerance of the optimum, so they may differ on rows that lie on the boundary.
LEAST_OVERALL, LEAST_FOR_ONE = 0.998, 0.97


@dataclass(frozen=True)
class Agreement:
    """The share of held-out rows on which two engines predict the same class."""

    overall: float
    worst: float  # for any one candidate

    @classmethod
    def between(cls, scores: Scores, reference: Scores) -> Self:
        assert scores.predictions is not None and reference.predictions is not None
        shares = (scores.predictions == reference.predictions).mean(axis=1)
        return cls(float(shares.mean()), float(shares.min()))

    @property
    def holds(self) -> bool:
        return self.overall >= LEAST_OVERALL and self.worst >= LEAST_FOR_ONE


@dataclass(frozen=True)
class Trial:
    agreement: Agreement
    reference: str
    fault: str | None


def trial(engine: Engine, only: Hashable = None) -> Trial:
    """The worst outcome among the variants of the engine's solver, or that of one."""
    variants = [only] if only else engine.variants
    outcomes = [_trial(replace(engine, scorer=partial(engine.scorer, variant=v)), f"with {v}, ") for v in variants]
    return min(outcomes or [_trial(engine)], key=lambda outcome: (not outcome.fault, outcome.agreement.overall))


def _trial(engine: Engine, prefix: str = "") -> Trial:
    """Two generations on a tiny problem with three overlapping classes, and a few regressions on its rows."""
    n_rows, n_genes, n_classes, key = 90, 4, 3, Key(0, 0)
    labels = (np.arange(n_rows) % n_classes).astype(np.int32)
    matrix = (0.6 * np.random.default_rng(0).random((n_rows, n_genes)) + 0.2 * labels[:, None]).astype(np.float32)
    problem = Problem(matrix, labels, n_classes, np.arange(n_genes, dtype=np.int32))
    folds = weighted_folds(dealt_splits(labels, None, 3, key), np.ones(len(labels)))
    genes = Genes(np.ones(n_genes), np.ones(n_genes, np.int32), np.zeros(n_genes, bool), np.ones(n_genes), n_genes)
    plan = Plan(
        Layout(8, Field(0, 10, True), Field(-1, 3, True), False, genes),
        operators.Breeding(12, 1, 0.7, False, False, 0.7, 0.02, 0.02),
        Objective(CountMetric(Measure.ACCURACY), 0.8, 0.2, True, 1.0),
        seed=0,
    )
    first = Evolve(problem, plan, [Task(folds)], 0)
    parents = _answer(engine, first)
    second = replace(first, number=1, parents=parents)
    ours = {first: parents.snapshot(), second: _answer(engine, second).snapshot()}
    same_children = all(np.array_equal(ours[request].population, own) for request, own in bred([first, second]).items())

    job = Job(problem, plan.layout.decode(ours[first].population[0]), Task(folds, keep_predictions=True))
    is_svc = engine.name == "sklearn"  # which cannot be its own check
    name, reference = ("the NumPy solver", score_densely) if is_svc else ("scikit-learn", SklearnScorer(1).score)
    (expected,) = reference([job])
    agreement = Agreement.between(_answer(engine, job), expected)
    score = plan.objective.metric.of(expected, problem, folds)
    fitness = plan.objective.fitness(score, job.candidates.masks.sum(axis=1))
    kernels = [each for each in (Kernel("poly", 2, 1.0), Kernel("laplace")) if each.in_libsvm or engine.name != "cuml"]
    if not agreement.holds:  # first, since an engine that is wrong already may take minutes over a regression
        fault = f"its predictions equal {name}'s on only {agreement.overall:.1%} of rows"
    elif not np.allclose(ours[first].fitness, fitness, rtol=0, atol=1 - LEAST_FOR_ONE):
        fault = f"its fitness differs from that of {name}'s predictions"
    elif wrong := [kernel.name for kernel in kernels if not _same_regression(engine, reference, job, kernel)]:
        fault = f"its regression with the {wrong[0]} kernel differs from {name}'s"
    else:
        fault = "" if same_children else "its genetic operators differ from NumPy's"
    return Trial(agreement, name, prefix + fault if fault else None)


def _same_regression(engine: Engine, reference: Callable[..., list[Scores]], job: Job, kernel: Kernel) -> bool:
    problem, targets = job.problem, np.sin(4.0 * job.problem.matrix.sum(axis=1, dtype=np.float64))
    problem = Problem(problem.matrix, np.zeros_like(problem.labels), 1, problem.column_gene, kernel, targets)
    masks = np.ones((2, len(problem.column_gene)), np.bool_)
    job = Job(problem, Candidates(np.array([1.0, 8.0]), np.ones(2), masks, np.array([0.2, 0.05])), Task(job.task.folds))
    ours, theirs = _answer(engine, job).errors, reference([job])[0].errors
    return ours is not None and theirs is not None and np.allclose(ours, theirs, rtol=0.01)


def _answer(engine: Engine, request: Request) -> Any:
    return or_raise(engine.answer([request]))[0]
