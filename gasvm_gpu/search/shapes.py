"""C, gamma and epsilon in a form that suits any subset, and their tuning for one."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Field, sum_selected
from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.engines.evaluator import Evaluator
from gasvm_gpu.search.strategy import Point, assessed

_GRID_POINTS, _EPSILONS = 6, 5
_SMOOTHING = 0.6  # of the grid, in its steps
_CAUTION = 0.5  # standard errors by which a point must beat the validated shape
_SHARED_ERROR = 0.2  # a regression's is mostly from the same few hard rows for every point, so differences have less


class Shape(NamedTuple):
    C: float
    reach: float  # gamma times the subset's summed variance
    epsilon: float = 0.1  # in a regression, in deviations of the target


SOUND_SHAPE = Shape(8, 0.7)


def shaped(evaluator: Evaluator, masks: Bits, shapes: Sequence[Shape]) -> Candidates:
    """Each mask with each shape, mask after mask, within the search's ranges."""
    layout = evaluator.plan.layout
    spread = np.repeat(sum_selected(layout.genes.variances, masks), len(shapes)).clip(1e-30)
    C, reach, epsilon = np.tile(np.array(shapes), (len(masks), 1)).T
    if evaluator.problem.kernel.name == "linear":  # what the RBF kernel tends to as gamma falls
        C, reach = 2 * C * reach / spread, np.ones(len(C))
    gamma = _clip(layout.gamma, reach) / spread if layout.relative_gamma else _clip(layout.gamma, reach / spread)
    epsilons = _clip(layout.epsilon, epsilon) if layout.epsilon else np.zeros(len(C))
    return Candidates(_clip(layout.C, C), gamma, np.repeat(masks, len(shapes), axis=0), epsilons)


def tuned(evaluator: Evaluator, start: Point, folds: Folds, error: float) -> Point:
    """The best of a smoothed grid over the ranges, then of a finer one. Each move needs evidence: few rows mislead."""
    layout = evaluator.plan.layout
    error *= _SHARED_ERROR if layout.epsilon else 1
    unit = float(layout.genes.variances[start.mask].sum()) if layout.relative_gamma else 1.0
    gammas = _steps(layout.gamma, _GRID_POINTS) / unit
    linear = evaluator.problem.kernel.name == "linear"
    axes = _steps(layout.C, _GRID_POINTS), [start.gamma] if linear else gammas, [start.epsilon]
    best = _best_on_grid(evaluator, start, axes, folds, error)
    near = np.array([0.5, 1, 2])
    gammas = np.array([best.gamma]) if linear else np.unique(_clip(layout.gamma, best.gamma * unit * near) / unit)
    axes = np.unique(_clip(layout.C, best.C * near**1.5)), gammas, [best.epsilon]
    best = _best_on_grid(evaluator, best, axes, folds, error)
    if layout.epsilon:
        best = _best_on_grid(evaluator, best, ([best.C], [best.gamma], _steps(layout.epsilon, _EPSILONS)), folds, error)
    return best


def _best_on_grid(evaluator: Evaluator, start: Point, axes: Sequence, folds: Folds, error: float) -> Point:
    grid = [Point(C, gamma, start.mask, epsilon=epsilon) for C, gamma, epsilon in product(*axes)]
    start, *grid = assessed(evaluator, [start, *grid], folds)
    scores = np.array([point.score for point in grid])
    places = np.array(list(product(*(range(len(axis)) for axis in axes))))
    nearness = np.exp(-np.square(places[:, None] - places).sum(axis=2) / (2 * _SMOOTHING**2))
    # A cliff next to the best point must not count against it.
    floored = np.maximum(scores, scores.max() - 3 * error)
    best = grid[int(((nearness * floored).sum(axis=1) / nearness.sum(axis=1)).argmax())]
    return best if best.score > start.score + _CAUTION * error else start


def _clip(field: Field, values: NDArray[np.float64]) -> Floats:
    return np.clip(values, *field.ends)


def _steps(field: Field, count: int) -> Floats:
    low, high = field.ends
    return np.unique(np.geomspace(low, high, count))
