"""The batches that the speed of a solver is measured on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from bench.datasets import PAPER_SETS, REGRESSION_SETS, read_set, scaled_problem
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.evaluation.speed import Workload
from gasvm_gpu.svm.kernels import Kernel

CHROMOSOMES = 60


def random_chromosomes(name: str) -> Workload:
    return Workload.standard(scaled_problem(*read_set(name)), CHROMOSOMES)


def late_population(name: str) -> Workload:
    """The twentieth generation of a plain genetic search, and its folds, as they were recorded.

    It is in the order of breeding: the elite, then children in no order of fitness or cost.
    """
    with np.load(Path(__file__).with_name("late_population.npz")) as record:
        C, gamma, masks, fold = (record[f"{name}.{part}"] for part in ("C", "gamma", "masks", "fold"))
    held_out = fold == np.unique(fold)[:, None]
    folds = Folds.of(1.0 - held_out, list(map(np.flatnonzero, held_out)))
    return Workload(scaled_problem(*read_set(name)), Candidates(C, gamma, masks), Task(folds))


def grid(name: str) -> Workload:
    """LIBSVM's usual grid on all columns, shuffled so that its first points stand for the whole."""
    standard, points = random_chromosomes(name), list(product(range(-5, 16, 2), range(-15, 4, 2)))
    C, gamma = 2.0 ** np.random.default_rng(0).permutation(points).T
    masks = np.ones((len(C), standard.candidates.masks.shape[1]), bool)
    task = replace(standard.task, C_path=tuple(np.unique(C).tolist()))
    return Workload(standard.problem, Candidates(C, gamma, masks), task)


def search_range(problem: Problem, count: int) -> Workload:
    """Where a default search works: log2 C in [0, 5], and gamma times the mask's summed variance in [0.18, 2.8]."""
    standard, (first, second) = Workload.standard(problem, count), np.random.default_rng(2).random((count, 2)).T
    masks = standard.candidates.masks
    variances = (masks[:, problem.column_gene] @ problem.matrix.var(axis=0)).clip(1e-6)
    return replace(standard, candidates=Candidates(32**first, 0.18 * (2.8 / 0.18) ** second / variances, masks))


def linear(name: str) -> Workload:
    """log2 C is uniform in [-5, 10]."""
    standard = random_chromosomes(name)
    candidates = replace(standard.candidates, C=2 ** (-5 + 0.75 * (np.log2(standard.candidates.C) + 5)))
    return Workload(replace(standard.problem, kernel=Kernel("linear")), candidates, standard.task)


def regression(name: str) -> Workload:
    return Workload.standard(scaled_problem(*read_set(name), "regression"), CHROMOSOMES)


@dataclass(frozen=True)
class Kind:
    workload: Callable[[str], Workload]
    sets: tuple[str, ...]
    loop_seconds: float  # scikit-learn begins no chromosome of a set after this


KINDS = {
    "random": Kind(random_chromosomes, PAPER_SETS, math.inf),
    "late": Kind(late_population, PAPER_SETS, math.inf),
    "range": Kind(lambda name: search_range(scaled_problem(*read_set(name)), CHROMOSOMES), PAPER_SETS, math.inf),
    "grid": Kind(grid, PAPER_SETS, 30.0),
    "linear": Kind(linear, PAPER_SETS, 2.0),
    "regression": Kind(regression, REGRESSION_SETS, 4.0),
}
