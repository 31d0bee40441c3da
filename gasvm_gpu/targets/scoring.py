"""How answers are scored and measured, whatever the target. A figure that the rows cannot give is None, never NaN."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import norm
from sklearn.base import BaseEstimator, RegressorMixin

from gasvm_gpu.core.fitness import Metric
from gasvm_gpu.core.json_types import as_json, finite, picked
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import InputError, Setting

Interval = tuple[float, float]

CONFIDENCE = 0.95
Z = float(norm.ppf(0.5 + CONFIDENCE / 2))
NO_BETTER, NOT_CLEARLY_BETTER = "no better than guessing", "not clearly better than guessing"
_LARGEST_SCORE = 1e100  # fitness stays finite under any weights


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's answers for some rows, beside the truth."""

    BY_ROW: ClassVar[tuple[str, ...]] = ("truth", "predicted", "weights")  # arrays over the rows, or None
    truth: NDArray[Any]
    predicted: NDArray[Any]
    weights: Floats = None  # type: ignore[assignment]  # if left out, ones

    def __post_init__(self) -> None:
        if self.weights is None:
            object.__setattr__(self, "weights", np.ones(len(self.truth)))

    @property
    def weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def accuracy(self) -> float | None:
        return None

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = {name: [getattr(part, name) for part in parts] for name in cls.BY_ROW}
        whole = {name: None if any(x is None for x in each) else np.concatenate(each) for name, each in columns.items()}
        return replace(parts[0], **whole)  # type: ignore[arg-type]

    @classmethod
    def pooled(cls, folds: Sequence[Self]) -> Self:
        """Joined from the answers of different models."""
        return cls.joined(folds)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        given = {name: values[rows] for name in self.BY_ROW if (values := getattr(self, name)) is not None}
        return replace(self, **given)


class Scoring(ABC):
    """The user's `scoring`, larger for better. `rows` is a `Target`, and `model` a `FittedModel`."""

    answers_type: ClassVar[Any]
    metrics_type: ClassVar[type["BaseMetrics"]]
    name: str
    unit = 1.0  # a search's score times this is the user's
    operating_point: Any = None  # of two classes: what a model's threshold is set for

    @abstractmethod
    def metric(self, truth: Any) -> Metric:
        """The form that a search uses, on a problem with this `Problem.truth`."""

    @abstractmethod
    def trial(self, truth: Any) -> float:
        """The score of made-up answers. It shows a faulty scorer before any fit, and tells two lambdas apart."""

    def answers(self, rows: Any, predicted: NDArray[Any]) -> Any:
        """With no more than these predictions say."""
        return self.answers_type(rows.y, predicted, rows.weights)

    def answered(self, rows: Any, model: Any, decision: Floats, matrix: Floats | None = None) -> Any:
        """From what a machine's `decision_function` gives. With the rows' `matrix`, the calibrated answers too."""
        return self.answers(rows, decision)

    def answered_by(self, rows: Any, estimator: Any, X: Any, trained: NDArray[Any]) -> Any:
        """From another library's estimator, which was fitted to the outcomes `trained`."""
        return self.answers(rows, np.asarray_chkfinite(estimator.predict(X), np.float64).ravel())

    @abstractmethod
    def of(self, answers: Any) -> float: ...

    def score(self, answers: Any) -> float | None:
        """None where the scorer has no answer, as for an AUC on rows of one class."""
        with warnings.catch_warnings(action="ignore"):
            try:
                return finite(self.of(answers))
            except (ValueError, ZeroDivisionError):
                return None

    def measure(self, answers: Any, units: NDArray[Any] | None = None, unit: str = "rows") -> Any:
        """All its metrics. `units` names each answer's row or group, where they are not all independent."""
        codes = np.arange(len(answers.truth)) if units is None else pd.factorize(units)[0]
        return self.metrics_type(self, answers, codes, unit)

    def _finite(self, value: float) -> float:
        if not abs(value) <= _LARGEST_SCORE:
            cause = f" returned {value}; it must always give a finite number, for any predictions"
            raise InputError(Setting("scoring", self.name), cause)
        return value

    def _failure(self, error: Exception) -> InputError:
        named = Setting("scoring", self.name)
        if isinstance(error, AttributeError) and "predict_proba" in str(error):
            return InputError(named, " needs probabilities, which a search does not have")
        if isinstance(error, TypeError) and "sample_weight" in str(error):
            return InputError(named, " takes no sample_weight, and the rows have weights; add it")
        hint = "; wrap a metric in make_scorer" * isinstance(error, TypeError | LookupError)
        return InputError(named, f" failed: {type(error).__name__}: {error}{hint}")


class _UnreadRows:
    """A scorer's X. The answers are already given, for rows that may be a sample, so it can only be passed on."""

    def __init__(self, n_rows: int) -> None:
        self.shape = (n_rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise LookupError("a scorer may only pass X on to predict or decision_function, since a search keeps no X")

    __getattr__ = __getitem__ = __array__ = __iter__ = _refuse


class Replay(RegressorMixin, BaseEstimator):
    """Hands a scorer the answers that an engine has already given, since a scorer asks an estimator for them."""

    def __init__(self, predicted: NDArray[Any]) -> None:
        self.predicted = predicted

    def predict(self, X: object) -> NDArray[Any]:
        return self.predicted

    def scored(self, scorer: Callable[..., float], truth: NDArray[Any], weights: Floats | None) -> float:
        weighing = {} if weights is None else {"sample_weight": weights}
        return float(scorer(self, _UnreadRows(len(truth)), truth, **weighing))


@dataclass(frozen=True)
class Spread:
    """Over the folds that have the figure."""

    mean: float | None  # None when no fold has it
    std: float | None  # the sample deviation; 0 for one fold


def spread(values: Iterable[float | None]) -> Spread:
    known = [value for value in values if value is not None]
    if not known:
        return Spread(None, None)
    return Spread(float(np.mean(known)), float(np.std(known, ddof=1)) if len(known) > 1 else 0.0)


class Flaw(NamedTuple):
    verdict: str | None  # the few words that lead a headline; None if the model is still of use
    reason: str

    @classmethod
    def of_luck(cls, figures: str) -> Self:
        return cls(NOT_CLEARLY_BETTER, f"the model's lead over guessing may be luck: {figures}")


class BaseMetrics(ABC):
    FIGURES: ClassVar[tuple[str, ...]]  # the names of its own measures, the usual one first
    baseline: SimpleNamespace  # the figures of always giving one answer

    def __init__(self, scoring: Any, answers: Any, units: NDArray[np.intp], unit: str) -> None:
        """`units` numbers the independent observation that each answer belongs to."""
        self.n_rows, self.weighted = len(units), answers.weighted
        self.scoring, self.score = scoring.name, scoring.score(answers)
        self.intervals: dict[str, Interval] = {}  # of those figures, and the score, that have one
        self.interval_count, self.interval_unit = int(units.max()) + 1, unit  # "rows", "distinct rows" or "groups"
        self.in_folds: dict[str, Spread] = {}  # of pooled folds: how each figure was in the folds

    @property
    @abstractmethod
    def flaws(self) -> list[Flaw]:
        """The ways in which the model does no better than an answer that needs no model."""

    @property
    def beats_baseline(self) -> bool | None:
        return None if self.score is None or self.baseline.score is None else self.score > self.baseline.score

    @property
    def verdicts(self) -> list[str]:
        return [flaw.verdict for flaw in self.flaws if flaw.verdict]

    @property
    def warning(self) -> str | None:
        return "; ".join(flaw.reason for flaw in self.flaws) or None

    def errorless(self, measure: str) -> float | None:
        """For a measure of the errors' size, its value without any. Methods are compared by their errors' ratio."""
        return None

    def to_dict(self) -> dict[str, Any]:
        figures = (*self.FIGURES, "score")
        return {
            "rows": self.n_rows,
            **picked(self, f"weighted {' '.join(figures)}"),
            **{f"{name}_interval": list(self.intervals[name]) if name in self.intervals else None for name in figures},
            **picked(self, "interval_count interval_unit scoring"),
            "baseline": as_json(vars(self.baseline)),
            **picked(self, "beats_baseline verdicts warning"),
        }


def validated_verdicts(score: float, error: float, scoring: object, n_classes: int) -> list[str]:
    """For a model without held-out rows, by its validated score against the least that guessing gets."""
    by_rate = dict.fromkeys(("accuracy", "balanced_accuracy", "recall_macro"), 1 / n_classes)
    by_name = by_rate | {"roc_auc": 0.5, "concordance": 0.5, "matthews_corrcoef": 0, "r2": 0}
    guessing = by_name.get(str(scoring), np.nan)
    return [NO_BETTER] if score <= guessing else [NOT_CLEARLY_BETTER] if score - Z * error <= guessing else []
