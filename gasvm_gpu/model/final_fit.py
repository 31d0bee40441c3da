"""From what a search found to a model: the fit on all rows, and what out-of-fold decision values add to it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import ClassWeight, Split, class_weights
from gasvm_gpu.core.operating_point import OperatingPoint
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.core.validation import kernel_of
from gasvm_gpu.engines.evaluator import Meter
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.features.training import Training
from gasvm_gpu.model.calibration import Calibration
from gasvm_gpu.model.conformal import Conformal
from gasvm_gpu.model.exact import LIBSVM_MOST_ROWS
from gasvm_gpu.model.examples import Examples, Parameters, Rows
from gasvm_gpu.model.fitted import Findings, FittedModel
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.model.training import fit_winner, is_low_rank

_FEW_ROWS = 1000  # their final fit, with its folds, takes only a moment
_OWN_SHARE = 0.6  # of the time left, where fits on folds follow
_MOST_HELD_OUT = 50_000  # of a table that is fitted by low rank; one split with so many calibrates as well as all


def search_share(n_rows: int) -> float:
    """How much of max_time a search may take."""
    return 1.0 if n_rows <= _FEW_ROWS else 0.75 if n_rows <= LIBSVM_MOST_ROWS else 0.5


def fit_model(
    settings: Settings,
    found: Findings,
    training: Training,
    notices: Notices,
    clock: Meter | None = None,
) -> FittedModel:
    """The settings' `cv` is for probabilities, a threshold and intervals. No `clock` is no limit."""
    clock, point, scale = clock or Meter(), OperatingPoint.of(settings, training.classes), training.scale
    splits = inner_splits(training, settings.cv, found.seed) if settings.fits_in_folds else []
    matrix = training.encoding.transform(training.table, found.support, notices)
    scaling = Scaling.fit(found.scaling, matrix)
    weights = np.ones(len(matrix)) if training.weights is None else training.weights
    rows = Examples(scaling.apply(matrix), training.labels, weights, training.standardised)
    epsilon = (found.epsilon or 0.0) / scale.spread
    parameters = Parameters(kernel_of(settings, found.kernel), found.C, found.gamma, epsilon)

    def fit(train: Rows, class_weight: ClassWeight, clock: Meter, notices: Notices, title: str) -> SupportVectorMachine:
        by_class = class_weights(class_weight, training.classes, rows.labels[train])
        examples, train = replace(rows, weights=weights * by_class[rows.labels]), train[weights[train] > 0]
        examples = examples if np.array_equal(train, np.arange(len(rows))) else examples[train]
        return fit_winner(examples, parameters, settings, clock, notices, title).rescaled(scale.centre, scale.spread)

    own = clock.part(_OWN_SHARE if splits else 1.0)
    machine = fit(np.arange(len(rows)), settings.class_weight, own, notices, "final fit")
    model = FittedModel(settings, found, training.encoding, training.classes, machine, scaling=scaling)
    if not splits:
        return model

    def fit_fold(train: Rows, clock: Meter) -> SupportVectorMachine:
        return fit(train, training.class_weight(settings), clock, Notices.silent(), "calibrating")

    if is_low_rank(settings, rows.labels) and len(rows) > _MOST_HELD_OUT:
        train, test = splits[-1]  # in time order, the latest
        splits = [(train, test[:: -(-len(test) // _MOST_HELD_OUT)])]
    decisions, held_out = _out_of_fold(fit_fold, rows, splits, clock)
    labels, own_weights = rows.labels[held_out], weights[held_out]
    if training.targets is not None:
        residuals = decisions[:, 0] - training.targets[held_out]
        return replace(model, conformal=Conformal.fit(residuals, own_weights, len(np.unique(held_out))))
    if settings.probability:
        model = replace(model, calibration=Calibration.fit(decisions, labels, len(training.classes), own_weights))
    return replace(model, threshold=point.threshold(decisions[:, 0], labels, notices, own_weights)) if point else model


def _out_of_fold(
    fit: Callable[[Rows, Meter], SupportVectorMachine], rows: Examples, splits: Sequence[Split], clock: Meter
) -> tuple[Floats, Rows]:
    """(held-out rows, pairs), with NaN where a fold lacks a class of the pair, and which rows those are.

    If time runs out on a large table, the splits that are done must do.
    """
    decisions, held_out, large = list[Floats](), list[Rows](), len(rows) > _FEW_ROWS
    for train, test in splits:
        if large and decisions and clock.seconds_left <= 0:
            break
        present, test = np.unique(rows.labels[train[rows.weights[train] > 0]]), test[rows.weights[test] > 0]
        known = np.isin(rows.pairs, present).all(axis=1)
        if known.any() and len(test):
            values = np.full((len(test), len(rows.pairs)), np.nan)
            values[:, known] = np.concatenate([*fit(train, clock.part(1.0)).pair_decisions(rows.matrix[test])])
            decisions.append(values)
            held_out.append(test)
    if not decisions:
        raise InputError(Setting("cv"), " has no split that can be both trained on and measured; choose other folds")
    return np.concatenate(decisions), np.concatenate(held_out)
