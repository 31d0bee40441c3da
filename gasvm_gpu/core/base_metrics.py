"""What the metrics of every kind of target share. A figure that the rows cannot give is None, never NaN."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.intervals import Interval, Z
from gasvm_gpu.core.json_types import finite, picked

NO_BETTER, NOT_CLEARLY_BETTER = "no better than guessing", "not clearly better than guessing"


class Answers(ABC):
    """A model's answers for some rows, beside the truth. Each kind is a dataclass."""

    BY_ROW: ClassVar[tuple[str, ...]]  # the fields that are arrays over the rows, or None
    truth: NDArray[Any]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = {name: [getattr(part, name) for part in parts] for name in cls.BY_ROW}
        whole = {name: None if any(x is None for x in each) else np.concatenate(each) for name, each in columns.items()}
        return replace(parts[0], **whole)  # type: ignore[type-var]

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        given = {name: values[rows] for name in self.BY_ROW if (values := getattr(self, name)) is not None}
        return replace(self, **given)  # type: ignore[type-var]

    def score(self, scoring: Any) -> float | None:
        """None where the scorer has no answer, as for an AUC on rows of one class."""
        with warnings.catch_warnings(action="ignore"):
            try:
                return finite(self._score(scoring))
            except (ValueError, ZeroDivisionError):
                return None

    @abstractmethod
    def _score(self, scoring: Any) -> float: ...


class Flaw(NamedTuple):
    verdict: str | None  # the few words that lead a headline; None if the model is still of use
    reason: str


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseMetrics(ABC):
    task: ClassVar[str]
    FIGURES: ClassVar[tuple[str, ...]]  # the names of its own measures, the usual one first

    n_rows: int
    weighted: bool
    scoring: str
    score: float | None  # by `scoring`
    baseline: Any  # the figures of always giving one answer
    intervals: Mapping[str, Interval]  # of those figures, and the score, that have one
    interval_count: int  # the independent observations behind the intervals
    interval_unit: str  # "rows", "distinct rows" or "groups"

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

    def with_folds(self, folds: Sequence[Self]) -> Self:
        """These metrics of pooled folds, told how each fold did."""
        return self

    def errorless(self, measure: str) -> float | None:
        """For a measure of the errors' size, its value without any. Methods are compared by their errors' ratio."""
        return None

    def to_dict(self) -> dict[str, Any]:
        figures = (*self.FIGURES, "score")
        return {
            "rows": self.n_rows,
            **picked(self, f"weighted {' '.join(figures)}"),
            **{f"{name}_interval": list(self.intervals[name]) if name in self.intervals else None for name in figures},
            **picked(self, "interval_count interval_unit scoring baseline beats_baseline verdicts warning"),
        }


def validated_verdicts(score: float, error: float, scoring: object, n_classes: int) -> list[str]:
    """For a model without held-out rows, by its validated score against the least that guessing gets."""
    by_rate = dict.fromkeys(("accuracy", "balanced_accuracy", "recall_macro"), 1 / n_classes)
    guessing = (by_rate | {"roc_auc": 0.5, "matthews_corrcoef": 0, "r2": 0}).get(str(scoring), np.nan)
    return [NO_BETTER] if score <= guessing else [NOT_CLEARLY_BETTER] if score - Z * error <= guessing else []
