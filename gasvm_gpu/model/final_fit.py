"""From what a search found to a model: the fit on all rows, and what held-out decision values add to it.

Columns that were chosen among many fit the rows that chose them, in any fold. So each split behind probabilities, a
threshold and intervals gets columns of its own: an island's, or else those at the same places when a filter ranks the
columns without the held-out rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.folds import DEFAULT_FOLDS
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.core.validation import kernel_of
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.drift import profiled
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.rows import Training
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.model.examples import Examples, Parameters, Rows
from gasvm_gpu.model.fitted import Findings, FittedModel, UnseenSplit, support_of
from gasvm_gpu.model.low_rank import bytes_for_low_rank
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.model.training import QUICK_ROWS, Fit, fit_winners, is_low_rank
from gasvm_gpu.targets.target import HeldOutValues

_FEW_ROWS = 1000  # their final fit, with its folds, takes only a moment
_ROWS_AT_ONCE = 250_000  # in a batch of fits, each of which has a copy of its own
_OWN_SHARE = 0.6  # of the time left, where fits on folds follow
_MOST_HELD_OUT = 50_000  # of a table that is fitted by low rank; one split with so many calibrates as well as all
_STRETCHES = 0.5, 2.0  # a machine that has learnt nothing has a norm of almost 0
# The encoded matrix is held in float64 and, for the search or a fold's fit, once more and in float32.
_CELL_BYTES, _ROW_BYTES, _SPLIT_ROW_BYTES = 20, 200, 32
_SURELY_FREE = 64 << 20
# A choice among m subsets can fit noise by about log(m) / rows of the variance. Past this many rows for each unit of
# log(m), that moves a rate by less than a point, and the chosen columns themselves are the better guide.
_ROWS_PER_NAT = 30


def require_room(training: Training, settings: Settings) -> None:
    """Refuse, before a search, a table whose search and final fit would run out of memory."""
    n_rows, width = training.table.n_rows, int(training.encoding.widths.sum())
    n_splits = min(int(settings.cv), n_rows) if isinstance(settings.cv, Integral) else DEFAULT_FOLDS
    needed = n_rows * (_CELL_BYTES * width + _ROW_BYTES + _SPLIT_ROW_BYTES * n_splits)
    if needed < _SURELY_FREE:
        return
    from gasvm_gpu.engines.cpu.allocation import free_bytes

    if is_low_rank(settings, training.target.labels):
        needed += bytes_for_low_rank(thread_count(settings.n_jobs))
    if needed > (free := free_bytes()):
        raise InputError(
            f"{n_rows:,} rows by {width:,} encoded columns need about {needed / 2**30:,.2f} GiB for the search and the "
            f"final fit, and {free / 2**30:,.2f} GiB is free; use fewer rows or columns, or lower ",
            Setting("n_jobs"),
        )


def search_share(n_rows: int) -> float:
    """How much of max_time a search may take."""
    return 1.0 if n_rows <= _FEW_ROWS else 0.75 if n_rows <= QUICK_ROWS else 0.5


def fit_model(
    settings: Settings,
    found: Findings,
    training: Training,
    notices: Notices,
    clock: Clock | None = None,
    splits: Sequence[UnseenSplit] | None = None,
) -> FittedModel:
    """`splits` are for the calibration, and by default come from the settings' `cv`. No `clock` is no limit."""
    clock, target = clock or Clock(), training.target
    settings = target.settled(settings)
    notices.extend(target.warnings(training.row_name))
    if splits is None:
        splits = unseen_splits(settings, found, training) if target.needs_held_out(settings) else []
    winner = _Subset.of(settings, found, training, notices)
    own_clock = clock.part(_OWN_SHARE if splits else 1.0)
    (machine,) = _machines([(winner, np.arange(len(training)))], own_clock, notices, "final fit")
    encoding = profiled(training.encoding, training.table, found.support)
    model = FittedModel(settings, replace(found, islands=()), encoding, target.classes, machine, scaling=winner.scaling)
    if not splits:
        return model
    return replace(model, **target.calibrated(settings, _held_out_values(winner, machine, splits, clock), notices))


@dataclass(frozen=True, eq=False)
class _Subset:
    """Some columns of all the rows, ready to be fitted on any of the rows."""

    settings: Settings
    found: Findings
    training: Training
    scaling: Scaling
    examples: Examples

    @classmethod
    def of(cls, settings: Settings, found: Findings, training: Training, notices: Notices) -> Self:
        target, matrix = training.target, training.encoding.transform(training.table, found.support, notices)
        scaling = Scaling.fit(found.scaling, matrix)
        matrix = scaling.apply(matrix)
        matrix *= found.factors(training.encoding)
        examples = Examples(matrix, target, target.fit_weights(settings), target.scale)
        return cls(settings, found, training, scaling, examples)

    def on_columns(self, support: NDArray[np.bool_], weights: Floats | None) -> Self:
        """Gamma follows their variance, so that decision values keep the scale of the winner's."""
        if np.array_equal(support, self.found.support) and weights is None:
            return self
        own = replace(self.found, support=support, column_weights=weights)
        other = self.of(self.settings, own, self.training, Notices.silent())
        before, after = (float(each.examples.matrix.var(axis=0).sum()) for each in (self, other))
        gamma = self.found.gamma * (before / after if before and after else 1.0)
        return replace(other, found=replace(other.found, gamma=gamma))

    def fit_of(self, rows: Rows) -> Fit:
        found, target = self.found, self.training.target
        rows = rows[target.weights[rows] > 0]
        examples = self.examples if np.array_equal(rows, np.arange(len(self.examples))) else self.examples[rows]
        if not examples.matrix.shape[1]:  # an empty panel: every row gets the same answer
            examples = replace(examples, matrix=np.zeros((len(examples), 1)))
        epsilon = (found.epsilon or 0.0) / abs(target.scale.spread)
        return examples, Parameters(kernel_of(self.settings, found.kernel), found.C, found.gamma, epsilon)


def _machines(
    parts: Sequence[tuple[_Subset, Rows]], clock: Clock, notices: Notices, title: str
) -> Iterator[SupportVectorMachine]:
    """Those of a table that is not large share a batch."""
    first, target = parts[0][0], parts[0][0].training.target
    settings, engine = first.settings, first.found.engine_with(first.settings)
    if (settings.engine, engine) == ("auto", "cuda") and len(first.examples) > QUICK_ROWS:
        engine = "cpu"  # whose cores share a long fit, where cuda gives it one block
    settings = replace(settings, engine=engine)
    at_once = max(1, _ROWS_AT_ONCE // len(first.examples))
    for start in range(0, len(parts), at_once):
        some = parts[start : start + at_once]
        machines = fit_winners([own.fit_of(rows) for own, rows in some], settings, clock, notices, title)
        for machine, (own, _) in zip(machines, some, strict=True):
            machine = replace(machine, vectors=machine.vectors[:, : own.examples.matrix.shape[1]])
            yield machine.rescaled(target.scale.centre, target.scale.spread, target.lowest)


def _held_out_values(
    winner: _Subset, final: SupportVectorMachine, splits: Sequence[UnseenSplit], clock: Clock
) -> HeldOutValues:
    """If time runs out on a large table, the splits that are done must do.

    With many columns for the rows, the spread of new rows' values grows with the norm of a classifier, and so with
    its rows. A threshold from smaller machines would cut off too many, so their values are stretched to match.
    """
    examples, values, held_out, stretches = winner.examples, list[Floats](), list[Rows](), list[float]()
    norm = final.norm() if final.n_classes == 2 and splits[0].support is not None else 0.0
    if is_low_rank(winner.settings, examples.labels) and len(examples) > _MOST_HELD_OUT:
        test = splits[-1].held_out  # in time order, the latest
        splits = [replace(splits[-1], held_out=test[:: -(-len(test) // _MOST_HELD_OUT)])]
    parts, tests = [], []
    for split in splits:
        train, test = (rows[examples.weights[rows] > 0] for rows in (split.train, split.held_out))
        known = np.isin(examples.pairs, examples.labels[train]).all(axis=1)
        if known.any() and len(test):
            own = winner if split.support is None else winner.on_columns(split.support, split.column_weights)
            parts.append((own, train))
            tests.append((own, test, known))
    if not parts:
        raise InputError(Setting("cv"), " has no split that can be both trained on and measured; choose other folds")
    machines = _machines(parts, clock, Notices.silent(), "calibrating")
    for machine, (own, test, known) in zip(machines, tests, strict=True):
        values.append(np.full((len(test), len(examples.pairs)), np.nan))
        values[-1][:, known] = np.concatenate([*machine.pair_decisions(own.examples.matrix[test])])
        held_out.append(test)
        stretches += [norm / (machine.norm() or norm) if norm else 1.0] * len(test)
        if len(examples) > _FEW_ROWS and clock.seconds_left <= 0:
            break
    pooled = np.concatenate(values)
    if norm:
        pooled = pooled.mean() + (pooled - pooled.mean()) * np.clip(stretches, *_STRETCHES)[:, None]
    return HeldOutValues(pooled, np.concatenate(held_out), splits[0].is_island)


class LackingColumnsError(InputError):
    pass


def _kept(settings: Settings, found: Findings, encoding: Encoding) -> NDArray[np.bool_]:
    kept = support_of(encoding, settings.keep_features, "keep_features")
    kept |= support_of(encoding, settings.covariates, "covariates")
    return kept & found.support


def rows_to_outweigh_choice(settings: Settings, found: Findings, encoding: Encoding) -> float:
    """With this many rows, it no longer matters that they chose the columns."""
    usable, kept = encoding.usable, _kept(settings, found, encoding)
    n_offered, n_chosen = (int(np.count_nonzero(each & ~kept)) for each in (usable, usable & found.support))
    return _ROWS_PER_NAT * math.log(math.comb(n_offered, n_chosen))


def unseen_splits(settings: Settings, found: Findings, training: Training) -> list[UnseenSplit]:
    usable, kept = training.encoding.usable, _kept(settings, found, training.encoding)
    n_rows = min(training.target.n_informative, len(training) if training.units is None else training.units.max() + 1)
    few_choices = n_rows >= rows_to_outweigh_choice(settings, found, training.encoding)
    if found.islands and not few_choices:
        own = partial(_among, training)
        return [replace(each, train=own(each.train), held_out=own(each.held_out)) for each in found.islands]

    splits = inner_splits(training, settings.cv, found.seed)
    if few_choices:
        return [UnseenSplit(train, test) for train, test in splits]
    try:
        matrix = training.encoding.transform(training.table, usable, Notices.silent())
    except InputError:
        raise LackingColumnsError(
            "these rows lack columns that the search chose among, and probabilities, a threshold or intervals from "
            "the chosen ones alone would be too confident; give all the columns"
        ) from None

    def order(rows: NDArray[np.integer]) -> NDArray[np.intp]:
        return np.lexsort((-_relevance(training, matrix, rows), ~usable, ~kept))

    places, columns = found.support[order(np.arange(len(training)))], np.arange(len(usable))
    return [UnseenSplit(train, test, np.isin(columns, order(train)[places])) for train, test in splits]


def _among(training: Training, positions: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.flatnonzero(np.isin(training.positions, positions))


def _relevance(training: Training, matrix: Floats, rows: NDArray[np.integer]) -> Floats:
    """(input columns,): in proportion to the largest correlation, on these rows, with a contrast of the target."""
    rows = rows[training.target.weights[rows] > 0]
    contrasts, columns = (each[rows] - each[rows].mean(axis=0) for each in (training.target.contrasts, matrix))
    contrasts /= np.linalg.norm(contrasts, axis=0).clip(1e-300)
    by_column = np.abs(contrasts.T @ columns).max(axis=0) / np.linalg.norm(columns, axis=0).clip(1e-12)
    relevance = np.zeros(len(training.encoding.features))
    np.maximum.at(relevance, training.encoding.owners, by_column)
    return relevance
