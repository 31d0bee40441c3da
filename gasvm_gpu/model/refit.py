"""Training a model again on more or other rows, and holding the new one against the one that was measured."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.rows import Training
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.features.suspects import outlier_notices, outliers
from gasvm_gpu.model.final_fit import LackingColumnsError, fit_model, rows_to_outweigh_choice
from gasvm_gpu.model.fitted import Findings, FittedModel, UnseenSplit
from gasvm_gpu.targets import KINDS
from gasvm_gpu.targets.class_calibration import THRESHOLD_RULES

_COMPARED_ROWS = 2000
_CALIBRATED = ("probability", *THRESHOLD_RULES)
_SAME_ROW = 1e-3  # of each scaled column, which allows for a file that was saved with fewer digits
_HARDLY_ANY, _NEARLY_ALL = 0.05, 0.9  # of a model's vectors, that are found among some rows
_SAME_ANSWERS = 0.25  # of their deviation
_TOLERATED = 0.02  # of balanced accuracy or of a target's deviation, beyond two standard errors
_SQUEEZED = 5  # times a column's spread may shrink under a new scale, before the old gamma no longer suits it


def for_refit(settings: Settings, features: object) -> Settings:
    """A refit that makes no folds need not know how its rows depend on each other."""
    makes_folds = features is not None or KINDS[settings.task].needs_held_out(settings)
    return settings if makes_folds else replace(settings, independent_rows=True)


def refit_model(
    earlier: FittedModel,
    settings: Settings,
    found: Findings,
    training: Training,
    notices: Notices,
    may_keep: bool = False,
    clock: Clock | None = None,
) -> FittedModel:
    """Scaling is learnt anew, unless that undoes what C and gamma were chosen for.

    A model that is still clearly worse than `earlier` draws a warning, or with `may_keep` gives way to it.
    """
    comparable, searched = np.array_equal(earlier.found.support, found.support), _searched(earlier, training)

    def worse(model: FittedModel) -> bool:
        return comparable and _clearly_worse(model, earlier, training)

    if not _squeezed_by_outliers(earlier, found, training, notices):
        model = _fit(earlier, settings, found, training, notices, clock)
        if not worse(model):
            return replace(model, searched=searched)
    model = _fit(earlier, settings, found, _with_earlier_scales(training, earlier), notices, clock)
    if not (still_worse := worse(model)) or not may_keep:
        notices.add("the refitted model keeps the earlier scaling, since scaling these rows anew would spoil it")
    if still_worse:
        outcome = "the model that was measured is kept" if may_keep else "check these rows, or run a new search"
        notices.add(f"trained again, the model does clearly worse on these rows than it did before; {outcome}")
    return earlier if still_worse and may_keep else replace(model, searched=searched)


def _searched(earlier: FittedModel, training: Training) -> FittedModel | None:
    """The model by whose vectors a later refit will know the searched rows, unless these rows include them."""
    searched = earlier.searched or earlier
    n_vectors = len(searched.machine.vectors)
    if n_vectors >= rows_to_outweigh_choice(searched.settings, searched.found, searched.encoding):
        return None
    return None if _shared_vectors(searched, training, n_vectors) > _NEARLY_ALL else searched


def _fit(
    earlier: FittedModel, settings: Settings, found: Findings, training: Training, notices: Notices, clock: Clock | None
) -> FittedModel:
    """With only the chosen columns, no fold can be kept apart from their choice, unless the rows are new."""
    try:
        return fit_model(settings, found, training, notices, clock)
    except LackingColumnsError as error:
        lacking = error
    if _shared_vectors(earlier.searched or earlier, training, len(training)) < _HARDLY_ANY:
        notices.add("the calibration takes these rows as new to the search; if some are not, give all its columns")
        splits = [UnseenSplit(*split) for split in inner_splits(training, settings.cv, found.seed)]
        return fit_model(settings, found, training, notices, clock, splits)
    model = fit_model(settings, found, training, notices, clock, splits=())
    if _shared_vectors(earlier, training, len(training)) > _NEARLY_ALL and _answers_alike(model, earlier, training):
        return replace(model, calibration=earlier.calibration, threshold=earlier.threshold)
    if any(getattr(settings, name) for name in _CALIBRATED):
        raise lacking
    notices.add(f"the refitted model only predicts: {lacking}")
    return model


def _shared_vectors(model: FittedModel, training: Training, most: int) -> float:
    """The share of the model's vectors, or of `most` if that is fewer, that are among these rows. NaN if unknown."""
    try:
        matrix, vectors = model.matrix(training.table, Notices.silent()), model.machine.vectors
    except InputError:
        return np.nan
    if not vectors.size:
        return np.nan
    distances = KDTree(matrix).query(vectors, p=np.inf, distance_upper_bound=_SAME_ROW)[0]
    return np.isfinite(distances).sum() / min(len(vectors), most)


def _answers_alike(model: FittedModel, earlier: FittedModel, training: Training) -> bool:
    """Then what held-out values said of the earlier machine holds for this one."""
    table = training.table.take(np.arange(len(training))[:_COMPARED_ROWS])
    new, old = (each.machine.decision_function(each.matrix(table, Notices.silent())) for each in (model, earlier))
    asked_alike = all(getattr(model.settings, name) == getattr(earlier.settings, name) for name in _CALIBRATED)
    alike = np.array_equal(model.found.support, earlier.found.support) and len(training) >= len(earlier.machine.vectors)
    return asked_alike and alike and np.square(new - old).mean() <= _SAME_ANSWERS**2 * old.var()


def _squeezed_by_outliers(earlier: FittedModel, found: Findings, training: Training, notices: Notices) -> bool:
    """Other units change the scale too, and should. So only a column with an outlier counts."""
    encoding, table = training.encoding, training.table
    chosen = np.flatnonzero(found.support)
    selected = replace(encoding, features=tuple(encoding.features[place] for place in chosen))
    columns = encoding.selection(table, found.support)
    notices.extend(outlier_notices(columns, selected))
    for position in outliers(columns, selected) if found.scaling == "minmax" else ():
        alone = np.arange(len(found.support)) == chosen[position]
        if earlier.encoding.features[chosen[position]].kind == "numeric":
            scaled = (each.transform(table, alone, notices) for each in (earlier.encoding, encoding))
            before, now = (np.ptp(np.quantile(column, [0.04, 0.96])) for column in scaled)
            if before > _SQUEEZED * now:
                return True
    return False


def _with_earlier_scales(training: Training, earlier: FittedModel) -> Training:
    pairs = zip(earlier.encoding.features, training.encoding.features, strict=True)
    features = tuple(old if old.kind == new.kind == "numeric" else new for old, new in pairs)
    return replace(training, encoding=replace(training.encoding, features=features))


def _clearly_worse(model: FittedModel, earlier: FittedModel, training: Training) -> bool:
    """The new model was trained on all of these rows, so it has no excuse."""
    rows = np.random.default_rng(0).permutation(len(training))[:_COMPARED_ROWS]
    target, table = training.target, training.table.take(rows)
    labels, weights = target.labels[rows], target.weights[rows]
    weights = weights * len(rows) / (len(np.unique(labels)) * np.bincount(labels, weights).clip(1e-300)[labels])
    decisions = (each.machine.pair_decisions(each.matrix(table, Notices.silent())) for each in (model, earlier))
    new, old = (np.sqrt(target.losses(np.concatenate([*parts]), rows)) for parts in decisions)
    gaps = (new - old) * weights
    return bool(gaps.mean() > _TOLERATED + 2 * gaps.std() / np.sqrt(len(gaps)))
