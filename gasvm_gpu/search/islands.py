"""Islands: each has the rows but for one fold, on which alone whatever it finds is validated."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Schedule
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines.evaluator import Evaluator
from gasvm_gpu.engines.protocols import Request

N_ISLANDS, MOST_ISLANDS = 5, 10
_FIRST_DEAL = 1 << 31  # past any generation's
SCANT_ROWS = 200  # with fewer, and more columns than rows, one deal's luck would decide the size


@dataclass(frozen=True, eq=False)
class Islands:
    splits: list[Folds]  # one split each: it trains on the island's rows, and holds out its fold
    schedule: Schedule
    problem: Problem

    @classmethod
    def of(cls, problem: Problem, schedule: Schedule) -> Self:
        """A user's own splits become the islands, so that whatever they keep apart stays apart."""
        if schedule.given:
            return cls(_from_given(schedule.first), schedule, problem)
        counts = np.sort(np.bincount(problem.labels))
        n_folds = int(np.clip(counts[-2] if len(counts) > 1 else problem.n_rows // 2, 2, N_ISLANDS))
        splits = _each_split(schedule.deal(_FIRST_DEAL, n_folds))
        if len(splits) == N_ISLANDS and is_scant(problem):
            splits += _each_split(schedule.deal(_FIRST_DEAL + 1, n_folds))
        return cls(splits, schedule, problem)

    def __len__(self) -> int:
        return len(self.splits)

    @cached_property
    def n_validated(self) -> int:
        """The rows that some island holds out."""
        return len(np.unique(np.concatenate([split.slot_row for split in self.splits])))

    def others(self, island: int) -> list[int]:
        """Those that hold out none of its fold, or if there are none, all but itself."""
        fold, rest = self.splits[island].slot_row, [other for other in range(len(self)) if other != island]
        return [other for other in rest if not np.isin(self.splits[other].slot_row, fold).any()] or rest

    def inner_folds(self, generation: int) -> list[Folds]:
        """For each island, the generation's folds among its own rows."""
        folds, inner = self.schedule.folds(generation), []
        for split in self.splits:
            rows = split.weights[0] > 0
            own = _within(folds, rows) or _within(self.schedule.deal(generation, N_ISLANDS), rows)
            inner.append(own or _halves(split, self.problem.labels))
        return inner

    def validate(self, evaluator: Evaluator, candidates: Sequence[Candidates]) -> Floats:
        """(islands, candidates), from as many candidates for each island, fitted on its rows and scored on its fold.

        They are the jackknife's pseudo-values of the pooled score: their mean is that score, and their spread its
        error, even where one fold alone has too few rows for a score such as AUC.
        """
        batches = evaluator.scores_together(list(map(Request, candidates, self.splits)))
        return np.hstack([self._pseudo_values(evaluator, parts) for parts in batches])

    def _pseudo_values(self, evaluator: Evaluator, parts: Sequence[Scores]) -> Floats:
        def pooled(islands: Sequence[int]) -> Floats:
            folds = _joined([self.splits[island] for island in islands])
            scores = _side_by_side([parts[island] for island in islands], self.problem, folds)
            return evaluator.measured(scores, folds)

        everyone = range(len(self))
        if len(self) == 1:
            return pooled(everyone)[None]
        without = np.array([pooled([other for other in everyone if other != island]) for island in everyone])
        return pooled(everyone) + (len(self) - 1) * (without.mean(axis=0) - without)

    def error(self, scores: Floats) -> Floats:
        """The standard error of the mean of `validate`'s scores. A few islands can agree by luck, so a rate's is at
        least the binomial one."""
        n_rows, error = self.n_validated, np.zeros(scores.shape[1:])
        if len(scores) > 1:
            n_deals = sum(split.n_slots for split in self.splits) / n_rows  # a second one brings no new rows
            error = scores.std(axis=0, ddof=1) * np.sqrt(n_deals / len(scores))
        floored = self.problem.targets is None or len(scores) == 1
        return np.maximum(error, binomial_error(scores.mean(axis=0), n_rows)) if floored else error


def binomial_error(score: Floats, n_rows: int) -> Floats:
    rate = (np.clip(score, 0, 1) * n_rows + 1) / (n_rows + 2)  # so that a perfect score has an error too
    return np.sqrt(rate * (1 - rate) / n_rows)


def is_scant(problem: Problem) -> bool:
    return problem.n_rows < min(SCANT_ROWS, problem.matrix.shape[1])


def _from_given(folds: Folds) -> list[Folds]:
    """Many small splits, as of leave-one-out, are merged: in turn, or in runs where that keeps more rows."""
    splits = _each_split(folds)
    if len(splits) <= MOST_ISLANDS or len(np.unique(folds.slot_row)) < folds.n_slots:
        return splits[:MOST_ISLANDS]
    numbers = np.arange(len(splits))
    ways = [numbers[island::N_ISLANDS] for island in range(N_ISLANDS)], np.array_split(numbers, N_ISLANDS)
    merged = ([_merged([splits[number] for number in group]) for group in way] for way in ways)
    best = max(merged, key=lambda islands: sum(np.count_nonzero(island.weights) for island in islands))
    return [island for island in best if island.weights.any()] or splits[-MOST_ISLANDS:]


def _merged(splits: Sequence[Folds]) -> Folds:
    joined = _joined(splits)
    return replace(joined, weights=joined.weights.min(axis=0)[None], first_slot=joined.first_slot[[0, -1]])


def _each_split(folds: Folds) -> list[Folds]:
    return [_split(folds, split, folds.weights[split], slice(None)) for split in range(folds.n_splits)]


def _split(folds: Folds, split: int, weights: Floats, kept: slice | NDArray[np.bool_]) -> Folds:
    slots = folds.slots(split)
    slot_weight = None if folds.slot_weight is None else folds.slot_weight[slots][kept]
    return replace(Folds.of(weights[None], [folds.slot_row[slots][kept]]), slot_weight=slot_weight)


def _within(folds: Folds, rows: NDArray[np.bool_]) -> Folds | None:
    splits = (
        _split(folds, split, folds.weights[split] * rows, rows[folds.slot_row[folds.slots(split)]])
        for split in range(folds.n_splits)
    )
    usable = [split for split in splits if split.n_slots and split.weights.any()]
    return _joined(usable) if usable else None


def _halves(split: Folds, labels: NDArray[np.int32]) -> Folds:
    """For an island of one group. It only steers the island, whose fold is still another group."""
    rows = np.flatnonzero(split.weights[0])
    held_out = rows[np.argsort(labels[rows], kind="stable")][::2]
    return Folds.of(split.weights * ~np.isin(np.arange(len(labels)), held_out), [held_out])


def _joined(splits: Sequence[Folds]) -> Folds:
    folds = Folds.of(np.concatenate([split.weights for split in splits]), [split.slot_row for split in splits])
    weighted = splits[0].slot_weight is not None
    return replace(folds, slot_weight=np.concatenate([split.score_weights for split in splits])) if weighted else folds


def _side_by_side(parts: Sequence[Scores], problem: Problem, folds: Folds) -> Scores:
    """The scores of single splits, as if of one candidate on all of `folds`."""
    by_split = {
        name: np.concatenate([getattr(part, name) for part in parts], axis=1)
        for name in ("confusion", "predictions", "decisions", "errors")
        if getattr(parts[0], name) is not None
    }
    return replace(parts[0], **by_split)
