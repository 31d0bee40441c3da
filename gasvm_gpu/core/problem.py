"""What a scorer is given, and what it returns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.svm.dual import Dual
from gasvm_gpu.svm.kernels import Kernel

MARGIN = 2.0**-7  # in a search, closer predictions tie: solvers stop at 0.001, and that noise can lean to the truth
_MOST_CELLS = 2**17  # of a block of pairs, which then stays in the cache
Floats = NDArray[np.float64]

_BY_SPLIT, _BY_SLOT = ("confusion", "errors"), ("predictions", "decisions")  # what the second axis of `Scores` is


@dataclass(frozen=True, eq=False)
class Problem:
    """The table as the engines see it. Built once per search; the folds travel apart, since they may change."""

    matrix: NDArray[np.float32]  # (rows, columns), scaled, finite, C-contiguous
    labels: NDArray[np.int32]  # (rows,), from 0 to n_classes - 1
    n_classes: int
    column_gene: NDArray[np.int32]  # (columns,): the bit of a mask that switches each column on
    kernel: Kernel = field(default_factory=Kernel)
    targets: Floats | None = None  # (rows,), of a regression: it has one class, and one machine
    censored: NDArray[np.bool_] | None = None  # (rows,), of a regression: the truth is at least the target

    @property
    def n_rows(self) -> int:
        return len(self.labels)

    @property
    def truth(self) -> NDArray[Any]:
        return self.labels if self.targets is None else self.targets

    @property
    def n_pairs(self) -> int:
        return self.n_classes * (self.n_classes - 1) // 2 if self.targets is None else 1

    @property
    def largest_pair(self) -> int:
        """The rows of the two largest classes."""
        return int(np.sort(np.bincount(self.labels))[-2:].sum())

    @property
    def dual(self) -> Dual:
        return Dual.of_classes(self.n_rows) if self.targets is None else Dual.of_targets(self.targets, self.censored)


@dataclass(frozen=True, eq=False)
class Folds:
    """Each row's role in each split. A slot is one held-out row of one split, numbered split after split."""

    weights: Floats  # (splits, rows): the row's bound is C times this; 0 where it is not trained on
    slot_row: NDArray[np.int32]  # (slots,)
    first_slot: NDArray[np.int32]  # (splits + 1,): split s holds out slot_row[first_slot[s]:first_slot[s + 1]]
    slot_weight: Floats | None = None  # (slots,): how much each counts in a score; None is 1 for all

    @classmethod
    def of(cls, weights: Floats, held_out: Sequence[NDArray[np.integer]], row_weight: Floats | None = None) -> Self:
        """`row_weight`, (rows,), weighs the scores alone. To scale C as well, it must be a factor of `weights`."""
        first_slot = np.cumsum([0, *map(len, held_out)]).astype(np.int32)
        slot_row = np.concatenate(held_out).astype(np.int32)
        slot_weight = None if row_weight is None else np.asarray(row_weight, np.float64)[slot_row]
        return cls(np.ascontiguousarray(weights, np.float64), slot_row, first_slot, slot_weight)

    @property
    def score_weights(self) -> Floats:
        """(slots,)"""
        return np.ones(self.n_slots) if self.slot_weight is None else self.slot_weight

    @property
    def n_splits(self) -> int:
        return len(self.weights)

    @property
    def n_slots(self) -> int:
        return len(self.slot_row)

    @cached_property
    def slot_split(self) -> NDArray[np.intp]:
        return np.repeat(np.arange(self.n_splits), np.diff(self.first_slot))

    def slots(self, split: int) -> slice:
        return slice(int(self.first_slot[split]), int(self.first_slot[split + 1]))

    def slots_of(self, splits: Sequence[int]) -> NDArray[np.bool_]:
        return np.bincount(splits, minlength=self.n_splits)[self.slot_split] > 0

    def some_splits(self, splits: Sequence[int]) -> "Folds":
        """`splits` are rising."""
        return self.some_slots(self.slots_of(splits), self.weights)

    def within(self, rows: NDArray[np.bool_]) -> list["Folds | None"]:
        """For each set of rows, the same splits among only those, less any with an empty side. None if all have one."""
        weights = self.weights * rows[:, None]
        kept = rows[:, self.slot_row] & (weights.max(axis=2) > 0)[:, self.slot_split]
        return [self.some_slots(slots, own) if slots.any() else None for slots, own in zip(kept, weights, strict=True)]

    def some_slots(self, slots: NDArray[np.bool_], weights: Floats) -> "Folds":
        """With these `weights`, and without the splits that have none of the slots."""
        counts = np.bincount(self.slot_split[slots], minlength=self.n_splits)
        first_slot = np.array([0, *counts[counts > 0].cumsum()], np.int32)
        slot_weight = None if self.slot_weight is None else self.slot_weight[slots]
        return Folds(weights[counts > 0], self.slot_row[slots], first_slot, slot_weight)

    @classmethod
    def joined(cls, parts: Sequence["Folds"]) -> Self:
        held_out = [part.slot_row[part.slots(split)] for part in parts for split in range(part.n_splits)]
        slot_weight = None if parts[0].slot_weight is None else np.concatenate([part.score_weights for part in parts])
        return replace(cls.of(np.concatenate([part.weights for part in parts]), held_out), slot_weight=slot_weight)


@dataclass(frozen=True, eq=False)
class Candidates:
    """Decoded chromosomes. Every mask has at least one bit on."""

    C: Floats  # (candidates,)
    gamma: Floats  # (candidates,)
    masks: NDArray[np.bool_]  # (candidates, genes)
    epsilon: Floats = None  # type: ignore[assignment]  # (candidates,); if left out, zeros, as for classes

    def __post_init__(self) -> None:
        if self.epsilon is None:
            object.__setattr__(self, "epsilon", np.zeros(len(self.C)))

    def __len__(self) -> int:
        return len(self.C)

    def __getitem__(self, which: slice | list[int] | NDArray[np.integer]) -> "Candidates":
        return Candidates(self.C[which], self.gamma[which], self.masks[which], self.epsilon[which])

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def parameters(self) -> list[Floats]:
        return [self.C, self.gamma, self.epsilon]

    def longest_first(self) -> NDArray[np.int64]:
        """So that no worker ends alone with a long fit. Free rows make a fit long, and C and gamma make them."""
        n_genes = np.bitwise_count(np.packbits(self.masks, axis=1)).sum(axis=1)  # far quicker than a sum of the masks
        sharpness = np.minimum(self.gamma * n_genes, 16.0)  # beyond this K is near the identity
        return np.argsort(-self.C * sharpness**2, kind="stable").astype(np.int64)


@dataclass(frozen=True, eq=False)
class Scores:
    """How each candidate did on the held-out rows.

    A pair (a, b), a < b, votes for a where its decision value is below zero, and for b otherwise. A pair that
    lacks training rows of class a has the value +1, and one that lacks only those of b has -1.

    In a regression the one decision value is the predicted target, or 0 where the split trains on no row. There are no
    `predictions`, and `confusion` is all zeros.
    """

    confusion: NDArray[np.int32]  # (candidates, splits, true class, predicted class): slots, whatever their weight
    converged: NDArray[np.bool_]  # (candidates,): all of its fits met the tolerance
    n_iter: NDArray[np.int64]  # (candidates,): solver steps, summed over splits and class pairs
    predictions: NDArray[np.int32] | None = None  # (candidates, slots), on request
    decisions: Floats | None = None  # (candidates, slots, pairs), on request
    errors: Floats | None = None  # (candidates, splits, 2), see `summed_errors` and `counted_pairs`
    # On request, the fitted machines: a decision value is sum(b * K(x, row)) + bias, with b as in svm/dual.py. As in
    # LIBSVM, a row of class c has its b for the pair with class o at the index o - (o > c).
    coefficients: Floats | None = None  # (candidates, splits, max(1, classes - 1), rows)
    biases: Floats | None = None  # (candidates, splits, pairs)

    def part(self, which: slice | NDArray[np.bool_]) -> Self:
        return replace(self, **{name: array[which] for name, array in vars(self).items() if array is not None})

    def on_splits(self, folds: Folds, splits: Sequence[int]) -> Self:
        """From those on `folds` to those on `folds.some_splits(splits)`."""
        kept = dict.fromkeys(_BY_SPLIT, splits) | dict.fromkeys(_BY_SLOT, folds.slots_of(splits).nonzero()[0])
        arrays = ((name, getattr(self, name)) for name in kept)
        return replace(self, **{name: array.take(kept[name], axis=1) for name, array in arrays if array is not None})

    @staticmethod
    def joined(parts: Iterable["Scores"], by_split: bool = False) -> "Scores":
        """Of several runs of candidates, or `by_split` of the same candidates on the parts of `Folds.joined`."""
        parts = list(parts)
        names = _BY_SPLIT + _BY_SLOT if by_split else vars(parts[0])
        given = {name: [getattr(part, name) for part in parts] for name in names if getattr(parts[0], name) is not None}
        return replace(parts[0], **{name: np.concatenate(arrays, int(by_split)) for name, arrays in given.items()})


def target_spread(targets: Floats, folds: Folds) -> float:
    """The weighted squared error of guessing, for every slot, the weighted mean of all slots."""
    held_out, weights = targets[folds.slot_row], folds.score_weights
    if not weights.any() or not np.ptp(held_out[weights > 0]):
        return 0.0
    return float((weights * np.square(held_out - (weights * held_out).sum() / weights.sum())).sum())


def summed_errors(predicted: Floats, targets: Floats, folds: Folds) -> Floats:
    """From (..., slots) to each split's weighted squared and absolute error, (..., splits, 2). `targets` is by row."""
    sizes = np.abs(predicted - targets[folds.slot_row])
    terms = np.stack([sizes * sizes, sizes], axis=-2) * folds.score_weights
    return np.stack([terms[..., folds.slots(split)].sum(axis=-1) for split in range(folds.n_splits)], axis=-2)


def counted_pairs(predicted: Floats, targets: Floats, censored: NDArray[np.bool_], folds: Folds) -> Floats:
    """From (candidates, slots) to each split's weight of concordant and of comparable pairs, (candidates, splits, 2).

    Their ratio is Harrell's concordance. Rows of different splits are not compared, since each split's machine has a
    bias of its own.
    """
    sums = np.zeros((len(predicted), folds.n_splits, 2))
    for split in range(folds.n_splits):
        slots = folds.slots(split)
        rows, weights = folds.slot_row[slots], folds.score_weights[slots]
        for first, later in _pairs(targets[rows], censored[rows]):
            pair_weights, step = weights[first] * weights[later], max(1, _MOST_CELLS // max(1, len(first)))
            sums[:, split, 1] += pair_weights.sum()
            for start in range(0, len(predicted), step):
                values = predicted[start : start + step, slots]
                gaps = values.take(later, axis=1) - values.take(first, axis=1)
                credits = np.add(gaps > MARGIN, gaps >= -MARGIN, dtype=np.float64) / 2  # a half for a tie
                sums[start : start + step, split, 0] += (credits * pair_weights).sum(axis=1)
    return sums


def _pairs(times: Floats, censored: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Each row that had the event, beside each row that is known to have outlasted it, a block at a time."""
    events, step = np.flatnonzero(~censored), max(1, _MOST_CELLS // max(1, len(times)))
    for start in range(0, len(events), step):
        own = times[events[start : start + step], None]
        first, later = np.nonzero((times > own) | ((times == own) & censored))
        yield events[start + first], later


def weighted_confusion(predictions: NDArray[np.int32], problem: Problem, folds: Folds) -> Floats:
    """From (candidates, slots) to (candidates, true class, predicted class): weights, added slot after slot."""
    n_classes, weights = problem.n_classes, folds.score_weights
    cells = problem.labels[folds.slot_row] * n_classes + predictions
    sums = np.array([np.bincount(own, weights, n_classes**2) for own in cells], np.float64)
    return sums.reshape(-1, n_classes, n_classes)
