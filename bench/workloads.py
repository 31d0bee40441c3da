"""The batches that the speed of a solver is measured on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.model_selection import KFold

from bench.datasets import PAPER_SETS, REGRESSION_SETS, read_set, scaled_problem
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.evaluation.speed import Workload
from gasvm_gpu.svm.kernels import Kernel

CHROMOSOMES = 60


def random_chromosomes(name: str) -> Workload:
    return Workload.standard(scaled_problem(*read_set(name)), CHROMOSOMES)


def late_population(name: str) -> Workload:
    """The twentieth generation of the default search of 5beb3cc with seed 0, and its folds, as they were recorded.

    It is in the order of breeding: the elite, then children in no order of fitness or cost.
    """
    with np.load(Path(__file__).with_name("late_population.npz")) as record:
        C, gamma, masks, fold = (record[f"{name}.{part}"] for part in ("C", "gamma", "masks", "fold"))
    held_out = fold == np.unique(fold)[:, None]
    folds = Folds.of(1.0 - held_out, list(map(np.flatnonzero, held_out)))
    return Workload(scaled_problem(*read_set(name)), folds, Candidates(C, gamma, masks))


def grid(name: str) -> Workload:
    """LIBSVM's usual grid on all columns, shuffled so that its first points stand for the whole."""
    standard, points = random_chromosomes(name), list(product(range(-5, 16, 2), range(-15, 4, 2)))
    C, gamma = 2.0 ** np.random.default_rng(0).permutation(points).T
    masks = np.ones((len(C), standard.candidates.masks.shape[1]), bool)
    return replace(standard, candidates=Candidates(C, gamma, masks), C_path=tuple(np.unique(C).tolist()))


def linear(name: str) -> Workload:
    standard = _up_to_1024(random_chromosomes(name))
    return replace(standard, problem=replace(standard.problem, kernel=Kernel("linear")))


def regression(name: str) -> Workload:
    """A standardised target, log2 epsilon uniform in [-6, 0], and five shuffled folds."""
    X, y = read_set(name)
    standard = _up_to_1024(Workload.standard(scaled_problem(X, np.arange(len(y)) % 2), CHROMOSOMES))
    problem = replace(
        standard.problem, labels=np.zeros(len(y), np.int32), n_classes=1, targets=(y - y.mean()) / y.std()
    )
    trains, tests = zip(*KFold(5, shuffle=True, random_state=0).split(X), strict=True)
    folds = Folds.of(np.array([np.bincount(train, minlength=len(y)) for train in trains]), tests)
    epsilon = 2 ** np.random.default_rng(1).uniform(-6, 0, CHROMOSOMES)
    return Workload(problem, folds, replace(standard.candidates, epsilon=epsilon))


def _up_to_1024(workload: Workload) -> Workload:
    """log2 C from uniform in [-5, 15] to uniform in [-5, 10]."""
    C = 2 ** (-5 + 0.75 * (np.log2(workload.candidates.C) + 5))
    return replace(workload, candidates=replace(workload.candidates, C=C))


@dataclass(frozen=True)
class Kind:
    workload: Callable[[str], Workload]
    sets: tuple[str, ...]
    loop_seconds: float  # scikit-learn begins no chromosome of a set after this
    has_peers: bool = False


KINDS = {
    "random": Kind(random_chromosomes, PAPER_SETS, math.inf, has_peers=True),
    "late": Kind(late_population, PAPER_SETS, math.inf, has_peers=True),
    "grid": Kind(grid, PAPER_SETS, 30.0),
    "linear": Kind(linear, PAPER_SETS, 2.0),
    "regression": Kind(regression, REGRESSION_SETS, 4.0),
}
