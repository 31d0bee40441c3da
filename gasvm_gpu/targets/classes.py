"""Outcomes that are classes: a machine for each pair, with probabilities and a threshold from held-out values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.folds import Split, class_weights
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import CLASSIFICATION, Settings
from gasvm_gpu.errors import InputError, Notices, listed, quoted
from gasvm_gpu.files.limits import MAX_CLASSES
from gasvm_gpu.svm.vote import count_votes
from gasvm_gpu.targets.class_calibration import THRESHOLD_RULES, Calibration, OperatingPoint, positive_class
from gasvm_gpu.targets.class_scoring import ClassScoring
from gasvm_gpu.targets.target import WEIGHTS, HeldOutValues, Target, as_vector, row_weights

_UNEQUAL = 3  # classes are unequal if the largest has over this many times the rows of the smallest
_CAUTION = 0.5  # standard errors by which a rate on the folds that steered a search exceeds that on new rows
_ACCURACY_LIKE = ("accuracy", "_micro", "_weighted")  # scores in which every row counts alike, whatever its class


@dataclass(frozen=True, eq=False)
class Classes(Target):
    task = CLASSIFICATION
    has_classes, parameter_names = True, ()
    calibration = Calibration

    @classmethod
    def of(cls, y: Any, n_rows: int, sample_weight: Any = None) -> Self:
        classes, labels = encode_labels(y, n_rows)
        return cls(classes[labels], classes, labels, row_weights(sample_weight, n_rows), sample_weight is not None)

    def require_variety(self) -> None:
        if len(self.classes) < 2:
            only = listed(self.classes.tolist())
            raise InputError(f"the target has only one class, {only}; a classifier needs at least two")
        if idle := self.classes[np.bincount(self.labels, self.weights) == 0].tolist():
            cause = f" is zero for every row of the class {listed(idle)}; drop those rows, or weigh them"
            raise InputError(WEIGHTS, cause)

    def check_folds(self, splits: Sequence[Split], n_folds: int, notices: Notices) -> None:
        counts = np.bincount(self.labels)
        if np.count_nonzero(counts >= 2) < 2:
            raise InputError("cross-validation needs at least two classes with two rows each; add rows")
        if small := [f"{label!r} ({n})" for label, n in zip(self.classes.tolist(), counts, strict=True) if n < n_folds]:
            rough = f"some classes have fewer than {n_folds} rows, too few for every fold, so their scores are rough"
            notices.add(f"{rough}: {', '.join(small)}")

    def of_model(self, classes: NDArray[Any], name: str = "X") -> Self:
        labels = known_labels(self.y, classes, name)
        return replace(self, y=classes[labels], classes=classes, labels=labels)

    def require_comparable(self, training: Self) -> None:
        if not set(found := self.classes.tolist()) & set(known := training.classes.tolist()):
            raise InputError(
                f"the test rows have the classes {listed(found)} and the training rows {listed(known)}; "
                "label both in the same way"
            )

    @property
    def contrasts(self) -> Floats:
        """Each class against the rest. Two classes need only one."""
        return np.eye(len(self.classes))[self.labels, int(len(self.classes) == 2) :]

    @property
    def n_informative(self) -> int:
        """More rows of a class that is the majority already add little."""
        counts = np.bincount(self.labels[self.weights > 0])
        return int(min(counts.sum(), 2 * (counts.sum() - counts.max())))

    def described(self) -> dict[str, Any]:
        return {"classes": dict(zip(map(str, self.classes.tolist()), np.bincount(self.labels).tolist(), strict=True))}

    def settled(self, settings: Settings) -> Settings:
        """Under plain accuracy and equal weights, never predicting a rare class is hard to beat."""
        totals = np.bincount(self.labels, self.weights)
        unequal = totals.max() > _UNEQUAL * totals.min()
        if OperatingPoint.of(settings, self.classes):  # the threshold will move, so only the order of the rows matters
            settings = settings.meaning(scoring="roc_auc")
        settings = settings.meaning(scoring="balanced_accuracy" if unequal else "accuracy")
        name = str(settings.scoring)
        by_row = name.endswith(_ACCURACY_LIKE) and name != "balanced_accuracy"
        return settings.meaning(class_weight="balanced" if unequal and not by_row else None)

    def fit_weights(self, settings: Settings) -> Floats:
        return self.weights * class_weights(self.settled(settings).class_weight, self.classes, self.labels)[self.labels]

    def scoring(self, settings: Settings, *others: Target) -> ClassScoring:
        classes = np.unique(np.concatenate([each.classes for each in (self, *others)]))
        point, positive = OperatingPoint.of(settings, classes), positive_class(classes, settings.pos_label)
        return ClassScoring(self.settled(settings).scoring, classes, positive, point, self.weighted)

    def score_of_guessing(self, settings: Settings) -> float:
        scoring = self.scoring(settings)
        return scoring.score(scoring.answers(self, self.labels).guessed()) or 0.0

    def losses(self, decisions: Floats, rows: NDArray[np.integer]) -> Floats:
        """Without a threshold, which trades one kind of error for the other on purpose."""
        return (count_votes(decisions, len(self.classes)).argmax(axis=1) != self.labels[rows]).astype(np.float64)

    @staticmethod
    def needs_held_out(settings: Settings) -> bool:
        return bool(settings.probability) or any(getattr(settings, name) is not None for name in THRESHOLD_RULES)

    def calibrated(self, settings: Settings, held_out: HeldOutValues, notices: Notices) -> dict[str, Any]:
        """By the rows' own weights and not the classes', so that probabilities are at the classes' true shares."""
        values, labels, weights = held_out.values, self.labels[held_out.rows], self.weights[held_out.rows]
        repeats, point = len(labels) / len(np.unique(held_out.rows)), OperatingPoint.of(settings, self.classes)
        wanted = settings.probability or settings.threshold
        sigmoids = wanted and Calibration.fit(values, labels, len(self.classes), weights, repeats)
        caution = _CAUTION * held_out.steered
        threshold = point and point.threshold(values[:, 0], labels, notices, weights, repeats, caution)
        return {"calibration": sigmoids or None, "threshold": threshold}


def encode_labels(y: Any, n_rows: int) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """The sorted classes, in y's own type, and each row's position among them."""
    values = as_vector(y, n_rows)
    if values.dtype == object:
        values = _of_one_type(values)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError("Input y contains infinity or a value too large for a label; drop those rows")
    if values.dtype.kind == "f" and len(fractions := values[values != np.floor(values)]):
        raise InputError(
            f"Unknown label type: continuous. The target holds measurements such as {quoted(fractions[0])}, "
            "and a classifier needs classes; choose another target, or fit a regression"
        )
    labels, classes = pd.factorize(values, sort=True)
    classes = classes.astype(values.dtype)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"the target has {len(classes):,} classes and the limit is {MAX_CLASSES}; "
            "if it is an id or a measurement, choose another target"
        )
    return classes, labels.astype(np.int32)


def known_labels(y: NDArray[Any], classes: NDArray[Any], name: str = "X") -> NDArray[np.int32]:
    """Positions in a fitted model's `classes`, of which `y` must have each and no other."""
    labels = pd.Index(classes).get_indexer(y)
    if (labels < 0).any():
        raise InputError(f"{quoted(y[labels.argmin()])} is not among the model's classes, {listed(classes.tolist())}")
    if absent := np.delete(classes, labels).tolist():
        raise InputError(f"{name} has no row of the class {listed(absent)}; add some, or run a new search")
    return labels.astype(np.int32)


def _of_one_type(values: NDArray[Any]) -> NDArray[Any]:
    kind = pd.api.types.infer_dtype(values)
    if kind == "string":
        return values
    if kind in ("integer", "floating", "mixed-integer-float", "boolean"):
        return np.array(values.tolist())
    types = sorted({type(value).__name__ for value in values})
    raise InputError(f"Unknown label type: y holds {' and '.join(types)} values; make them all text or all numbers")
