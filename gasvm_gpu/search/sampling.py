"""Large tables: the generations are scored on a stratified sample, and the finalists on ever larger ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Layout, sum_selected
from gasvm_gpu.core.folds import Schedule
from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.core.problem import Folds, Problem
from gasvm_gpu.engines.evaluator import Engine, Evaluator, Meter
from gasvm_gpu.engines.protocols import Plan
from gasvm_gpu.search.strategy import Point, assessed

AUTO_ROWS, AUTO_ROWS_PER_CLASS = 2000, 150  # a fit sees two classes, so many classes can afford more rows
MOST_ROWS = 50_000  # here a score's standard error is at most 0.23 points, and more rows would not pay
_GROWTH = 3
_WORTH_SAMPLING = 1.5  # a sample is drawn only from this many times its rows
_RARE_CLASS_ROWS = 100
_ROUNDING = 0.02  # the classes' weights in a sample differ by up to this because their counts are whole
_SURVIVORS = 3
# Factors for C and gamma. The good values lie along a ridge, on which one rises as the other falls.
_STEPS = ((4.0, 1.0), (0.25, 1.0), (1.0, 2.0), (1.0, 0.5), (0.25, 2.0), (4.0, 0.5))
_MOST_MOVES = 3
_MOST_WORK = 6e10  # solver steps times a fit's rows: one or two minutes on two cores


@dataclass(frozen=True, eq=False)
class Stage:
    """The rows that candidates are scored on, which are all or a sample, and how."""

    problem: Problem
    plan: Plan
    schedule: Schedule


def sample_sizes(sample_size: int | str | None, n_rows: int, n_classes: int) -> list[int]:
    """The rows that the generations are scored on, then those of each final. One entry means no sampling."""
    if isinstance(sample_size, str):
        size = max(AUTO_ROWS, AUTO_ROWS_PER_CLASS * n_classes)
        if n_rows <= _WORTH_SAMPLING * size:
            return [n_rows]
    elif sample_size is None or sample_size >= n_rows:
        return [n_rows]
    else:
        size = int(sample_size)
    sizes, last = [size], n_rows if n_rows <= _WORTH_SAMPLING * max(size, MOST_ROWS) else max(size, MOST_ROWS)
    while _GROWTH * sizes[-1] * _WORTH_SAMPLING < last:
        sizes.append(_GROWTH * sizes[-1])
    return [*sizes, last]


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a problem's rows. Each keeps its role in every split, so groups and time order still hold."""

    rows: NDArray[np.intp]  # (sampled rows,), rising
    weights: NDArray[np.float64]  # (sampled rows,): they undo a rare class's larger share, in fits and in scores

    @classmethod
    def draw(cls, labels: NDArray[np.int32], size: int, seed: int) -> Self:
        """A larger size gives a sample that holds the smaller one."""
        counts = np.bincount(labels)
        floor = min(_RARE_CLASS_ROWS, max(2, size // (4 * len(counts))))
        taken = np.minimum(counts, np.maximum(np.rint(counts * size / len(labels)).astype(np.intp), floor))
        draws = Key(seed, 0).draws(Stream.FOLDS, np.array([1]), len(labels))[0]  # row 0 deals the folds
        by_class = np.split(np.lexsort((draws, labels)), np.cumsum(counts)[:-1])
        rows = np.sort(np.concatenate([line[:count] for line, count in zip(by_class, taken, strict=True)]))
        return cls(rows, (counts / np.maximum(taken, 1) * len(rows) / len(labels))[labels[rows]])

    def problem(self, whole: Problem) -> Problem:
        targets = None if whole.targets is None else whole.targets[self.rows]
        return replace(whole, matrix=whole.matrix[self.rows], labels=whole.labels[self.rows], targets=targets)

    def folds(self, whole: Folds) -> Folds:
        """A split whose held-out rows all lie outside the sample is left out."""
        position = np.full(whole.weights.shape[1], -1)
        position[self.rows] = np.arange(len(self.rows))
        held_out = [position[whole.slot_row[whole.slots(split)]] for split in range(whole.n_splits)]
        kept = [split for split, rows in enumerate(held_out) if (rows >= 0).any()]
        weights = whole.weights[:, self.rows][kept] * self.weights
        folds = Folds.of(weights, [held_out[split][held_out[split] >= 0] for split in kept])
        if whole.slot_weight is None and np.ptp(self.weights) < _ROUNDING:  # engines count faster without weights
            return folds
        own = whole.score_weights[position[whole.slot_row] >= 0]
        return replace(folds, slot_weight=own * self.weights[folds.slot_row])

    def schedule(self, whole: Schedule) -> Schedule:
        return replace(whole, first=self.folds(whole.first), deal=lambda *deal: self.folds(whole.deal(*deal)))

    def can_score(self, whole: Folds) -> bool:
        """Not if the splits hold out so few rows that the sample has only a handful of them."""
        return bool(np.isin(whole.slot_row, self.rows).sum() >= len(self.rows) // 20)


def leaders(
    finals: Sequence[Callable[[], Stage]], engine: Engine, meter: Meter, winner: Point, masks: Bits
) -> Iterator[Point]:
    """The leader after each batch, so that a caller who runs out of time has the latest."""
    allowance: _Allowance | None = None
    for make in finals:
        stage = make()
        layout, allowance = stage.plan.layout, allowance or _Allowance.starting_with(stage)
        if not allowance.covers(stage, len(masks)):
            return
        evaluator = engine.evaluator(stage.problem, stage.plan, meter)
        ranked = allowance.ranked(evaluator, stage, [_with_mask(layout, winner, mask) for mask in masks])
        winner, masks = ranked[0], np.array([entrant.mask for entrant in ranked[:_SURVIVORS]])
        yield winner
        tried = {winner.key}
        for _ in range(_MOST_MOVES):
            around = {point.key: point for point in (_moved(layout, winner, *step) for step in _STEPS)}
            fresh = [point for key, point in around.items() if key not in tried]
            tried.update(around)
            if not (fresh and allowance.covers(stage, len(fresh))):
                break
            if (best := allowance.ranked(evaluator, stage, fresh)[0]).fitness <= winner.fitness:
                break
            winner = best
            yield winner


@dataclass
class _Allowance:
    """Bounds the finals, which on a noisy table would outlast all the rest. It counts work, so that a seed repeats."""

    work_left: float
    steps_per_row: float = 0.0  # of an entrant in the latest batch; steps grow about as the rows do

    @classmethod
    def starting_with(cls, first: Stage) -> Self:
        """A user who asks for a larger sample has accepted its cost."""
        growth = max(1.0, first.problem.n_rows / (_GROWTH * AUTO_ROWS))
        return cls(_MOST_WORK * growth**2)

    def covers(self, stage: Stage, n_entrants: int) -> bool:
        return n_entrants * self.steps_per_row * stage.problem.n_rows * _fit_rows(stage.problem) <= self.work_left

    def ranked(self, evaluator: Evaluator, stage: Stage, entrants: Sequence[Point]) -> list[Point]:
        before = evaluator.meter.n_steps
        points = assessed(evaluator, entrants, stage.schedule.first)
        steps = evaluator.meter.n_steps - before
        self.work_left -= steps * _fit_rows(stage.problem)
        self.steps_per_row = steps / (len(entrants) * stage.problem.n_rows)
        return sorted(points, key=lambda entrant: -entrant.fitness)


def _fit_rows(problem: Problem) -> float:
    return problem.n_rows * min(1.0, 2 / problem.n_classes)


def _with_mask(layout: Layout, winner: Point, mask: NDArray[np.bool_]) -> Point:
    return replace(winner, mask=mask, gamma=winner.gamma * (_spread(layout, winner.mask) / _spread(layout, mask)))


def _moved(layout: Layout, winner: Point, C_factor: float, gamma_factor: float) -> Point:
    spread = _spread(layout, winner.mask)
    gamma = layout.gamma.clip(winner.gamma * gamma_factor * spread) / spread
    return replace(winner, C=layout.C.clip(winner.C * C_factor), gamma=gamma)


def _spread(layout: Layout, mask: NDArray[np.bool_]) -> float:
    return float(sum_selected(layout.genes.variances, mask[None])[0]) if layout.relative_gamma else 1.0
