"""The estimators, and the file that keeps one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from gasvm_gpu.base_estimator import GASVM, documented, model_of
from gasvm_gpu.core.folds import ClassWeight
from gasvm_gpu.core.settings import CLASSIFICATION, PAPER, REGRESSION, SURVIVAL
from gasvm_gpu.errors import InputError
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.model.file import read_model, write_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.targets.survival import Concordance, Survival


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GASVMClassifier(ClassifierMixin, GASVM):
    """A support vector machine whose columns, C and gamma are found together by a genetic algorithm.

    It scales, imputes and encodes the table itself, and is a feature selector as well as a classifier.

    Attributes
    ----------
    C_, gamma_ : float
        What `SVC` takes on the scaled, selected columns.
    threshold_ : float or None
        From `min_sensitivity`, `min_specificity` or `threshold`: the decision value at which `predict` turns to
        `classes_[1]`.
    classes_ : ndarray
    """

    scoring: str | Callable[..., float] = "auto"
    class_weight: ClassWeight = "auto"
    pos_label: object = None
    probability: bool = False
    min_sensitivity: float | None = None
    min_specificity: float | None = None
    threshold: float | None = None

    _task = CLASSIFICATION
    _model_fields = ("classes", "threshold")

    @classmethod
    def paper(cls, **overrides: Any) -> Self:
        """The settings of Huang and Wang (2006), with all that goes beyond them turned off."""
        return cls(**(PAPER | overrides))

    def predict(self, X: Any) -> NDArray[Any]:
        """A DataFrame is matched by column name and needs only the selected columns. An array needs all."""
        model = replace(self._fitted(), threshold=self.threshold_)
        return self.classes_[model.predicted(self._decisions(X))]

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Positive for `classes_[1]`; with more than two classes, a column for each, whose argmax is `predict`."""
        return self._decisions(X)

    @available_if(lambda model: model.probability or model.threshold)
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`. As with `SVC`, the likeliest class need not be the one of `predict`."""
        model = self._fitted()
        if model.calibration is None:
            raise NotFittedError("the model was fitted with probability=False; call refit or fit to calibrate it")
        return model.probabilities(model.matrix(X))


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GASVMRegressor(RegressorMixin, GASVM):
    """Support vector regression whose columns, C, gamma and epsilon are found together by a genetic algorithm.

    It scales, imputes and encodes the table and standardises the target itself, and answers in the target's units.

    Attributes
    ----------
    C_, gamma_ : float
        What `SVR` takes on the scaled, selected columns and the standardised target.
    epsilon_ : float
        In the target's units.
    """

    scoring: str | Callable[..., float] = "r2"
    epsilon_range: tuple[float, float] | str = "auto"

    _task = REGRESSION

    def predict(self, X: Any) -> NDArray[np.float64]:
        """A DataFrame is matched by column name and needs only the selected columns. An array needs all."""
        return self._decisions(X)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> NDArray[np.float64]:
        """(rows, 2): a low and a high end, between which this share of new rows have their target.

        They are as wide as held-out errors were at that prediction, and hold for rows like the training rows.
        """
        return self._fitted().intervals(self.predict(X), coverage)


@documented
@dataclass(kw_only=True, repr=False, eq=False)
class GASVMSurvival(GASVM):
    """Support vector regression of censored times to an event, whose columns and parameters a genetic algorithm finds.

    `y` is a structured array of the event, true if it was seen, and the time; or a DataFrame of those two columns.

    Attributes
    ----------
    C_, gamma_ : float
        On the scaled, selected columns and the standardised logarithm of time.
    epsilon_ : float
        In units of that logarithm.
    """

    scoring: str = "concordance"
    epsilon_range: tuple[float, float] | str = "auto"

    _task = SURVIVAL

    def predict(self, X: Any) -> NDArray[np.float64]:
        """A risk, which is higher for an earlier event."""
        return self._decisions(X)

    def predict_survival(self, X: Any, horizon: ArrayLike) -> NDArray[np.float64]:
        """The chance of being free of the event at this time, or a column of them for each of several times."""
        return self._fitted().calibrated.event_free(self.predict(X), horizon)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Harrell's concordance: 0.5 for a guess and 1 for the right order. NaN if no two rows can be compared."""
        risks, scoring = self.predict(X), Concordance()
        return scoring.of(scoring.answers(Survival.of(y, len(risks), sample_weight), risks))


def save(model: GASVM, path: PathLike) -> None:
    """Write a fitted model. A failed write leaves an earlier file at `path` whole."""
    if not isinstance(model, GASVM):
        given = type(model).__name__
        raise InputError(f"save takes a fitted GASVMClassifier or GASVMRegressor, then a path; it was given a {given}")
    write_model(model_of(model), path)


def load(path: PathLike) -> Any:
    """The estimator that `save` or `gasvm search --out` wrote. Nothing in the file is run."""
    return estimator_of(read_model(path))


def estimator_of(model: FittedModel) -> Any:
    estimator = {each._task: each for each in (GASVMClassifier, GASVMRegressor, GASVMSurvival)}[model.settings.task]
    return estimator(**model.settings.as_given().parameters())._adopt(model)
