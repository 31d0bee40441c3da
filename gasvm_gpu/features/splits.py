"""Every split of rows. A unit is never on both sides, and a time is only predicted from earlier ones."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from gasvm_gpu.core.folds import DEFAULT_FOLDS, Schedule, Split, dealt_splits, given_splits
from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.core.problem import Folds
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, counted, quoted
from gasvm_gpu.features.copies import copies_among
from gasvm_gpu.features.dependence import OVERRULE
from gasvm_gpu.features.rows import Rows, Training, require_groups_apart
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.cells import words_of


def holdout_split(rows: Rows, share: float, seed: int) -> tuple[Split, str]:
    """The split, and what it is in words."""
    if rows.times is not None:
        (split,) = _forward(rows, [1 - share])
        return split, f"the last {counted(len(split[1]), 'row')} in time"
    unit = np.arange(len(rows)) if rows.units is None else rows.units
    counts = np.zeros((unit.max() + 1, rows.target.strata.max() + 1), np.int32)
    np.add.at(counts, (unit, rows.target.strata), 1)
    unit_class = counts.argmax(axis=1)
    order = np.lexsort((Key(seed, 0).draws(Stream.FOLDS, np.array([1]), len(counts))[0], unit_class))
    sizes = np.bincount(unit_class)
    # Rounding the running total keeps both the whole and each class at the share. The search keeps two of a class.
    quota = np.diff(np.ceil(np.cumsum(sizes) * share - 1e-9), prepend=0)
    quota = np.minimum(quota, sizes - 2)
    rank_in_class = np.argsort(order) - (np.cumsum(sizes) - sizes)[unit_class]
    held = (rank_in_class < quota[unit_class])[unit]
    if not held.any():
        lack = "no class has" if rows.target.has_classes else "there are not"
        raise InputError(f"{lack} three {rows.unit}, so none can be held out; add some, or use --holdout 0")
    words = f"{counted(int(held.sum()), 'row')} drawn at random" + ", stratified" * (len(sizes) > 1)
    return (np.flatnonzero(~held), np.flatnonzero(held)), words + _whole_groups(rows)


def unseen_test_rows(training: Training, test: Rows, notices: Notices) -> Rows:
    """Without the copies of training rows, and the rows of a subject that was found in training."""
    new, old = (training.encoding.transform(rows.table, notices=Notices.silent()) for rows in (test, training))
    seen = copies_among(as_table(new), test.target.keys, as_table(old), training.target.keys)
    what = "copies of training rows"
    if test.groups is not None and training.dependence and (name := training.dependence.id_column):
        subjects = words_of(training.table.column(training.feature_names.index(name))).distinct
        seen, what = seen | np.isin(test.groups, subjects), f"{what} or share a {quoted(name)} with one"
    if seen.all():
        raise InputError(f"all the test rows are {what}, so none can measure the model; give new rows", OVERRULE)
    if seen.any():
        notices.add(f"the score leaves out {seen.sum():,} of the {len(test):,} test rows, which are {what}", OVERRULE)
    return replace(test[np.flatnonzero(~seen)], positions=np.arange(np.count_nonzero(~seen)))


def outer_splits(rows: Rows, cv: Any, repeats: int, seed: int, notices: Notices) -> tuple[list[list[Split]], str]:
    """The splits of each repeat, and what they are in words."""
    if not isinstance(repeats, Integral) or repeats < 1:
        raise InputError(f"repeats is {repeats!r}; give a whole number from 1")
    if repeats > 1 and (rows.times is not None or not isinstance(cv, Integral)):
        cause = "repeats shuffles the folds anew, which a time order or a given split forbids; leave it at 1"
        raise InputError(cause, *([". Here, ", rows.dependence.notice] if rows.dependence else []))
    if not isinstance(cv, Integral):
        splits = _checked(rows, cv, "cv")
        note_dependence(rows, splits, notices)
        return [splits], counted(len(splits), "given split")
    if int(cv) < 2:
        raise InputError(f"cannot make {counted(int(cv), 'fold')}; ask for two or more")
    rounds = [folds_of(rows, int(cv), Key(seed, index)) for index in range(repeats)]
    kind = "forward" if rows.times is not None else "stratified" if rows.target.strata.any() else "shuffled"
    note_dependence(rows, rounds[0], notices)
    if len(rounds[0]) < int(cv):
        noun = "distinct times" if kind == "forward" else rows.unit
        notices.add(f"too few {noun} for {cv} outer folds, so there are {len(rounds[0])}")
    words = counted(len(rounds[0]), f"{kind} fold") + _whole_groups(rows)
    return rounds, words + (f", {repeats} times over" if repeats > 1 else "")


def inner_splits(rows: Rows, cv: Any, seed: int) -> list[Split]:
    """A search's first folds. A generator has been spent by the search, and stands for a number."""
    if hasattr(cv, "split") or isinstance(cv, Sequence):
        return given_splits(cv, rows.table.values, rows.y, rows.given_groups)
    return folds_of(rows, int(cv) if isinstance(cv, Integral) else DEFAULT_FOLDS, Key(seed, 0))


def schedule_folds(rows: Rows, settings: Settings, seed: int, notices: Notices) -> Schedule:
    """The folds of each generation. A splitter, a list of splits and folds in time order are never dealt anew."""
    cv = DEFAULT_FOLDS if settings.cv is None else settings.cv

    def deal(number: int, n_folds: int) -> Folds:
        return rows.target.folds(folds_of(rows, n_folds, Key(seed, number)), settings)

    is_count = isinstance(cv, Integral)
    first = inner_splits(rows, cv, seed) if is_count else given_splits(cv, rows.table.values, rows.y, rows.given_groups)
    # Repeats and leave-one-out need only two rows of a class.
    rows.target.check_folds(first, int(cv) if is_count else 2, notices)
    note_dependence(rows, first, notices)
    if not is_count or rows.times is not None:
        return Schedule(rows.target.folds(first, settings), deal)
    if rows.units is not None and not rows.units.any():
        notices.add("a search has the rows of only one group, so its own folds divide that group")
    return Schedule(rows.target.folds(first, settings), deal, False, settings.resample_folds, int(cv))


def check_inner_cv(part: Rows, cv: Any) -> None:
    """Refuse an estimator's `cv` that cannot serve a search on this part of a table."""
    if cv is None or isinstance(cv, Integral):
        return
    if not hasattr(cv, "split"):
        raise InputError("the model's cv lists rows of the whole table, but a search sees only part; give a splitter")
    if part.given_groups is not None:
        _checked(part, cv, "the model's cv")


def folds_of(rows: Rows, n_folds: int, key: Key) -> list[Split]:
    """With times, n + 1 stretches, of which each but the first is predicted from all before it."""
    if rows.times is not None:
        n_folds = min(n_folds, len(rows))
        return _forward(rows, [index / (n_folds + 1) for index in range(1, n_folds + 1)])
    # Of two groups, an outer fold trains on one.
    return dealt_splits(rows.target.strata, rows.units if np.any(rows.units) else None, n_folds, key)


def note_dependence(rows: Rows, splits: Iterable[Split], notices: Notices) -> None:
    if rows.dependence:
        notices.add(rows.dependence.notice)
    if (copies := rows.copies) is None:
        return
    count = f"the rows hold copies of one another, {len(copies) - len(np.unique(copies)):,} in {len(copies):,}"
    if any(np.isin(copies[test], copies[train]).any() for train, test in splits):
        outcome = "some are on both sides of a split, so the score is too good"
    else:
        outcome = "equal rows are kept on one side of every split"
    notices.add(f"{count}; {outcome}. If they come from oversampling, remove them")


def _forward(rows: Rows, shares: list[float]) -> list[Split]:
    """Cut where these shares of the rows have passed, or nearest to that between two moments."""
    assert rows.times is not None
    times = rows.times
    moments, starts = np.unique(np.sort(times), return_index=True)
    if len(moments) < 2:
        raise InputError("the rows all have the same time, so none comes later; order by another column")
    cuts = np.unique([moments[1 + np.abs(starts[1:] - share * len(rows)).argmin()] for share in shares])
    splits: list[Split] = []
    for start, end in pairwise([*cuts, moments[-1] + 1]):
        train, test = times < start, (start <= times) & (times < end)
        if (groups := rows.units) is not None:
            train &= ~np.isin(groups, groups[test])
        if not train.any():
            cause = "every group with earlier rows has later ones too, so a fold in time order has nothing to train on"
            raise InputError(f"{cause}; use either the groups or the order")
        splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    return splits


def _checked(rows: Rows, cv: Any, what: str) -> list[Split]:
    splits = given_splits(cv, rows.table.values, rows.y, rows.given_groups)
    for train, test in splits:
        if len(both := np.intersect1d(train, test)):
            raise InputError(f"{what} trains on row {both[0]} and holds it out as well; keep the two sides apart")
        if rows.groups is not None:
            require_groups_apart(rows.groups[train], rows.groups[test], what, "give a number or a group splitter")
    return splits


def _whole_groups(rows: Rows) -> str:
    return ", with groups kept whole" * (rows.groups is not None) + ", with copies together" * (rows.copies is not None)
