"""Large tables: the generations are scored on a stratified sample, and the finalists on ever larger ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.core.problem import Folds
from gasvm_gpu.errors import Notices
from gasvm_gpu.search.stage import Stage

AUTO_ROWS, AUTO_ROWS_PER_CLASS = 2000, 150  # a fit sees two classes, so many classes can afford more rows
MOST_ROWS = 50_000  # here a score's standard error is at most 0.23 points, and more rows would not pay
_GROWTH = 3
_WORTH_SAMPLING = 1.5  # a sample is drawn only from this many times its rows
_RARE_CLASS_ROWS = 100
_ROUNDING = 0.02  # the classes' weights in a sample differ by up to this because their counts are whole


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

    def stage(self, whole: Stage) -> Stage:
        problem, schedule, rows = whole.problem, whole.schedule, self.rows
        by_row = {name: getattr(problem, name) for name in ("matrix", "labels", "targets", "censored")}
        problem = replace(problem, **{name: array[rows] for name, array in by_row.items() if array is not None})
        own = replace(schedule, first=self.folds(schedule.first), deal=lambda *deal: self.folds(schedule.deal(*deal)))
        return replace(whole, problem=problem, schedule=own, rows=rows)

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

    def can_score(self, whole: Folds) -> bool:
        """Not if the splits hold out so few rows that the sample has only a handful of them."""
        return bool(np.isin(whole.slot_row, self.rows).sum() >= len(self.rows) // 20)


def samples_for(whole: Stage, sample_size: int | str | None, notices: Notices) -> list[Sample]:
    """That of the generations, then those of the finals. A table that needs none has none."""
    problem = whole.problem
    sizes = sample_sizes(sample_size, problem.n_rows, problem.n_classes)
    samples = [Sample.draw(whole.target.strata, size, whole.plan.seed) for size in sizes] if len(sizes) > 1 else []
    if not (samples and samples[0].can_score(whole.schedule.first)):
        return []
    most = len(samples[-1].rows)
    finalists = f"up to {most:,}" if len(samples) > 2 else "all" if most == problem.n_rows else f"{most:,}"
    notices.add(
        f"the generations are scored on a {'stratified' if problem.strata.any() else 'random'} sample of "
        f"{len(samples[0].rows):,} of the {problem.n_rows:,} rows, and the finalists on {finalists}; "
        "a sample size of None turns that off"
    )
    return samples
