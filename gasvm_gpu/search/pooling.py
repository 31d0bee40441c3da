"""Cutting folds and their scores apart by split, and joining them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Folds, Scores

_BY_SPLIT, _BY_SLOT = ("confusion", "errors"), ("predictions", "decisions")  # what the second axis of `Scores` is


def some_splits(folds: Folds, splits: Sequence[int]) -> Folds:
    """`splits` are rising."""
    return _keeping(folds, np.isin(_split_of_slot(folds), splits), folds.weights)


def within(folds: Folds, rows: NDArray[np.bool_]) -> Folds | None:
    """The same splits among only these rows, less those that are left with an empty side. None if all are."""
    weights = folds.weights * rows
    kept = rows[folds.slot_row] & (weights.max(axis=1) > 0)[_split_of_slot(folds)]
    return _keeping(folds, kept, weights) if kept.any() else None


def joined(parts: Sequence[Folds]) -> Folds:
    held_out = [part.slot_row[part.slots(split)] for part in parts for split in range(part.n_splits)]
    folds = Folds.of(np.concatenate([part.weights for part in parts]), held_out)
    weighted = parts[0].slot_weight is not None
    return replace(folds, slot_weight=np.concatenate([part.score_weights for part in parts])) if weighted else folds


def scores_on(scores: Scores, folds: Folds, splits: Sequence[int]) -> Scores:
    """From those on `folds` to those on `some_splits` of them."""
    kept = dict.fromkeys(_BY_SPLIT, splits) | dict.fromkeys(_BY_SLOT, np.isin(_split_of_slot(folds), splits))
    arrays = ((name, getattr(scores, name)) for name in kept)
    return replace(scores, **{name: array[:, kept[name]] for name, array in arrays if array is not None})


def side_by_side(parts: Sequence[Scores]) -> Scores:
    """From those on several folds to those on the `joined` folds."""
    names = (name for name in _BY_SPLIT + _BY_SLOT if getattr(parts[0], name) is not None)
    return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts], 1) for name in names})


def _split_of_slot(folds: Folds) -> NDArray[np.intp]:
    return np.repeat(np.arange(folds.n_splits), np.diff(folds.first_slot))


def _keeping(folds: Folds, slots: NDArray[np.bool_], weights: NDArray[np.float64]) -> Folds:
    counts = np.bincount(_split_of_slot(folds)[slots], minlength=folds.n_splits)
    first_slot = np.cumsum([0, *counts[counts > 0]], dtype=np.int32)
    slot_weight = None if folds.slot_weight is None else folds.slot_weight[slots]
    return Folds(weights[counts > 0], folds.slot_row[slots], first_slot, slot_weight)
