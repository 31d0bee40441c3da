"""Islands: each has all the rows but one fold, and whatever it finds is validated on that fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import CountMetric, Measure
from gasvm_gpu.core.problem import Floats, Folds, Scores
from gasvm_gpu.search.stage import Stage

N_ISLANDS, MOST_ISLANDS = 5, 10
_SLOPES, _ONE = np.array([0.5, 1, 2, 4, 8], np.float32), np.float32(1)
_FIRST_DEAL = 1 << 31  # past any generation's
_FEW_ROWS = 200  # with fewer, and more columns than rows, the luck of one deal would decide the size


@dataclass(frozen=True, eq=False)
class Islands:
    folds: Folds  # a split for each: it trains on the island's rows, and holds out its fold
    n_evidence: int  # the held-out rows that a standard error can count on

    @classmethod
    def of(cls, stage: Stage) -> Self:
        """A user's own splits become the islands, so that whatever they keep apart stays apart."""
        problem, schedule = stage.problem, stage.schedule
        if schedule.given:
            folds = _from_given(schedule.first)
        else:
            counts = np.sort(np.bincount(problem.labels))
            n_folds = int(np.clip(counts[-2] if len(counts) > 1 else problem.n_rows // 2, 2, N_ISLANDS))
            folds = schedule.deal(_FIRST_DEAL, n_folds)
            if folds.n_splits == N_ISLANDS and problem.n_rows < min(_FEW_ROWS, problem.matrix.shape[1]):
                folds = Folds.joined([folds, schedule.deal(_FIRST_DEAL + 1, n_folds)])
        return cls(folds, min(len(np.unique(folds.slot_row)), stage.target[stage.rows].n_informative))

    def __len__(self) -> int:
        return self.folds.n_splits

    @cached_property
    def splits(self) -> list[Folds]:
        return [self.folds.some_splits([island]) for island in range(len(self))]

    @cached_property
    def rows(self) -> NDArray[np.bool_]:
        """(islands, rows): those that each has."""
        return self.folds.weights > 0

    @cached_property
    def apart(self) -> list[list[int]]:
        """For each island, those that hold out none of its fold, or if there are none, all but itself."""
        held = np.array([np.bincount(split.slot_row, minlength=self.rows.shape[1]) for split in self.splits], float)
        shared = held @ held.T
        return [np.flatnonzero(row == 0).tolist() or rest for row, (rest, _) in zip(shared, self._without, strict=True)]

    @cached_property
    def _without(self) -> list[tuple[list[int], Folds]]:
        """For each island, the others and their folds."""
        others = ([other for other in range(len(self)) if other != island] for island in range(len(self)))
        return [(own, self.folds.some_splits(own)) for own in others if own]

    def inner_folds(self, stage: Stage, generation: int) -> list[Folds]:
        """For each island, the generation's folds among its own rows."""
        own = stage.schedule.folds(generation).within(self.rows)
        others = own if all(own) else stage.schedule.deal(generation, N_ISLANDS).within(self.rows)
        return [own[island] or others[island] or _halves(split, stage) for island, split in enumerate(self.splits)]

    def scores(self, stage: Stage, scores: Scores) -> tuple[Floats, Floats]:
        """From scores on `folds` to the user's score, and the one that steers; each (islands, candidates).

        They are the jackknife's pseudo-values of the pooled score: their mean is that score and their spread gives its
        error, even where one fold has too few rows for an AUC.
        """
        own = _pseudo_values(stage.score(scores, self.folds), self._without_each(stage, scores))
        if not stage.is_smoothed:
            return own, own
        losses, weights = brier_losses(stage, scores, self.folds)
        pooled = (losses.sum(axis=0) / weights.sum()).min(axis=0)
        rest = (losses.sum(axis=0) - losses) / (weights.sum() - weights).clip(1e-300)[:, None, None]
        return own, 1 - 2 * _pseudo_values(pooled, rest.min(axis=1))

    def _without_each(self, stage: Stage, scores: Scores) -> Floats:
        metric = stage.plan.objective.metric
        if isinstance(metric, CountMetric) and self.folds.slot_weight is None:
            counts = scores.confusion.sum(axis=1) - scores.confusion.swapaxes(0, 1)
            return metric.of_counts(np.concatenate(counts)).reshape(len(self), -1)
        return np.array([stage.score(scores.on_splits(self.folds, others), folds) for others, folds in self._without])

    def error(self, scores: Floats, is_rate: bool = False) -> Floats:
        """The standard error of the mean of `scores`, or of differences between them.

        A few islands can agree by luck, so a rate's is at least the binomial one.
        """
        n_rows = self.n_evidence * len(scores) / len(self)  # they may be of only some islands
        rate = (scores.mean(axis=0).clip(0, 1) * n_rows + 1) / (n_rows + 2)
        binomial = np.sqrt(rate * (1 - rate) / n_rows)
        if len(scores) == 1:
            return binomial
        n_deals = self.folds.n_slots / np.count_nonzero(np.bincount(self.folds.slot_row))  # a second has no new rows
        return np.maximum(scores.std(axis=0, ddof=1) * np.sqrt(n_deals / len(scores)), binomial * is_rate)


def _pseudo_values(pooled: Floats, without_each: Floats) -> Floats:
    if len(without_each) < 2:
        return pooled[None]
    return pooled + (len(without_each) - 1) * (without_each.mean(axis=0) - without_each)


def brier_losses(stage: Stage, scores: Scores, folds: Folds) -> tuple[Floats, Floats]:
    """Each split's summed Brier loss, (splits, slopes, candidates), and its summed weight.

    A row's chance of being right is a sigmoid of its margin against the closest other class. Unlike accuracy, that sees
    a row move without crossing the boundary. The caller takes the slope that does best, so no scale is favoured.
    """
    assert scores.decisions is not None
    labels, weights, n_classes = stage.problem.labels[folds.slot_row], folds.score_weights, stage.problem.n_classes
    if getattr(stage.plan.objective.metric, "measure", None) == Measure.BALANCED_ACCURACY:
        weights = weights / np.bincount(labels, weights).clip(1e-300)[labels]
    others, own = np.arange(n_classes - 1)[:, None], np.arange(n_classes)
    first, second = np.minimum(others, own), np.maximum(others + 1, own)  # (opposing classes, own class)
    pairs = (first * (2 * n_classes - first - 3) // 2 + second - 1)[:, labels]
    values = scores.decisions.reshape(len(scores.decisions), -1).astype(np.float32)
    values = values.take(pairs + stage.problem.n_pairs * np.arange(len(labels)), axis=1)
    losses = np.tanh(_SLOPES[:, None, None] / 2 * (values * np.where(others < labels, _ONE, -_ONE)).min(axis=1))
    losses -= 1
    losses *= losses
    losses *= (weights / 4).astype(np.float32)
    starts = folds.first_slot[:-1]
    return np.add.reduceat(losses, starts, axis=2).astype(float).transpose(2, 0, 1), np.add.reduceat(weights, starts)


def _from_given(folds: Folds) -> Folds:
    """Many small splits, as of leave-one-out, are merged: in turn, or in runs where that keeps more rows."""
    numbers = list(range(folds.n_splits))
    if len(numbers) <= MOST_ISLANDS or len(np.unique(folds.slot_row)) < folds.n_slots:
        return folds.some_splits(numbers[:MOST_ISLANDS])
    in_turn = [numbers[island::N_ISLANDS] for island in range(N_ISLANDS)]
    in_runs = [run.tolist() for run in np.array_split(numbers, N_ISLANDS)]
    merged = ([_merged(folds, group) for group in way] for way in (in_turn, in_runs))
    best = max(merged, key=lambda islands: sum(np.count_nonzero(island.weights) for island in islands))
    usable = [island for island in best if island.weights.any()]
    return Folds.joined(usable) if usable else folds.some_splits(numbers[-MOST_ISLANDS:])


def _merged(folds: Folds, splits: Sequence[int]) -> Folds:
    part = folds.some_splits(splits)
    return replace(part, weights=part.weights.min(axis=0)[None], first_slot=part.first_slot[[0, -1]])


def _halves(split: Folds, stage: Stage) -> Folds:
    """For an island of one group. It only steers the island, whose fold is still another group."""
    rows, labels = np.flatnonzero(split.weights[0]), stage.problem.labels
    held_out = rows[np.argsort(labels[rows], kind="stable")][::2]
    return Folds.of(split.weights * ~np.isin(np.arange(len(labels)), held_out), [held_out])
