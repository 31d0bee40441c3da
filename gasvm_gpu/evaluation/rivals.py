"""Other models in one outer fold: the usual baselines, tuned inside it, and the user's own."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.settings import REGRESSION, Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.baselines import USUAL, Fit, Linear, Points, one_by_one
from gasvm_gpu.evaluation.fold import OuterFold
from gasvm_gpu.evaluation.fold_results import BaselineFit
from gasvm_gpu.evaluation.measuring import HeldOutScoring
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.splits import check_inner_cv, inner_splits
from gasvm_gpu.features.training import Training, training_rows
from gasvm_gpu.targets.class_metrics import Predictions
from gasvm_gpu.targets.measurement_metrics import Estimates
from gasvm_gpu.wording import quoted


@dataclass(frozen=True, eq=False)
class Rivals:
    """Fits baselines in one outer fold."""

    settings: Settings
    fold: OuterFold
    measuring: HeldOutScoring

    def fit(self, name: str, baseline: Any) -> BaselineFit:
        try:
            return self._tuned(baseline) if isinstance(baseline, str) else self._as_given(name, baseline)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            where = f"the baseline {quoted(name)} failed in fold {self.fold.number}"
            raise InputError(f"{where}: {type(error).__name__}: {error}") from error

    def _as_given(self, name: str, baseline: Any) -> BaselineFit:
        train, weights, notices = self.fold.train, self.fold.train.weights, self.measuring.notices
        fit = one_by_one(lambda: baseline)
        if weights is not None and not has_fit_parameter(baseline, "sample_weight"):
            notices.add(f"the baseline {quoted(name)} takes no weights, so only its scores do")
            weights = None
        try:
            return self._fitted(fit, {}, train.table.values, self.fold.test.table.values, weights)
        except (ValueError, TypeError):
            if train.table.is_numeric.all() and not any(each.missing for each in self._training.encoding.features):
                raise
        fitted = self._fitted(fit, {}, *self._encoded, weights)
        notices.add(
            f"the baseline {quoted(name)} fails on the table's text or gaps, so it gets the columns imputed, encoded "
            "and standardised"
        )
        return fitted

    @cached_property
    def _training(self) -> Training:
        return training_rows(self.fold.train, self.settings)

    @cached_property
    def _encoded(self) -> tuple[Floats, Floats]:
        train, test = (
            self._training.encoding.transform(rows.table, notices=self.measuring.notices)
            for rows in (self.fold.train, self.fold.test)
        )
        scaler = StandardScaler().fit(train)
        return scaler.transform(train), scaler.transform(test)

    @cached_property
    def _splits(self) -> list[Split]:
        """The search's first folds."""
        rows = self.fold.train
        check_inner_cv(rows, self.settings.cv)
        splits = inner_splits(rows, self.settings.cv, self.fold.seed)
        return [(train, test) for train, test in splits if len(pd.unique(rows.y[train])) > 1] or splits

    def _tuned(self, name: str) -> BaselineFit:
        """With the search's score and weights."""
        (X, test_X), weights = self._encoded, self._training.target.fit_weights(self.settings)
        fit, points = USUAL[self.settings.task][name](X, self.fold.train.y)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "[yY] residual is constant")  # PLS has no more to fit
            scores = [each.score(self.measuring.scoring) for each in self._out_of_fold(fit, points, X, weights)]
            best = int(np.argmax([-np.inf if score is None else score for score in scores]))
            return self._fitted(fit, points[best], X, test_X, weights)

    def _fitted(self, fit: Fit, point: dict[str, Any], X: Any, test_X: Any, weights: Floats | None) -> BaselineFit:
        train, test, measuring, threshold = self.fold.train, self.fold.test, self.measuring, None
        (model,) = fit([point], X, train.y, weights, self.fold.seed)
        answers, names = self._answers(model, train.y, test_X, test), train.feature_names
        if rule := measuring.operating_point:
            (inner,) = self._out_of_fold(fit, [point], X, weights)
            threshold = rule.threshold(inner.decision, inner.truth, measuring.notices, inner.weights)
            answers = replace(answers, predicted=(answers.decision >= threshold).astype(np.intp))
        if isinstance(model, Linear):
            owners = np.repeat(np.arange(len(names)), [each.width for each in self._training.encoding.features])
            names = tuple(names[place] for place in np.unique(owners[model.coefficients.any(axis=1)]))
        return BaselineFit(names, measuring.held_out(test, answers), point, threshold)

    def _out_of_fold(self, fit: Fit, points: Points, X: Any, weights: Floats | None) -> list[Any]:
        """The answers of each point."""
        rows, by_fold = self.fold.train, []
        for train, test in self._splits:
            y, test_X, tested = rows.y[train], _safe_indexing(X, test), rows[test]
            models = fit(
                points, _safe_indexing(X, train), y, None if weights is None else weights[train], self.fold.seed
            )
            by_fold.append([self._answers(model, y, test_X, tested) for model in models])
        return [parts[0].joined(parts) for parts in zip(*by_fold, strict=True)]

    def _answers(self, model: Any, y: NDArray[Any], test_X: Any, tested: Rows) -> Any:
        """`y` is what the model was fitted to."""
        if self.settings.task == REGRESSION:
            return Estimates(tested.y, np.asarray_chkfinite(model.predict(test_X), np.float64).ravel(), tested.weights)
        known = np.unique(y)
        predicted = pd.Index(known).get_indexer(np.ravel(model.predict(test_X)))
        if (predicted < 0).any():
            raise ValueError("it predicts values that are not among the classes; give a classifier")
        decision = _decision(model, test_X, predicted, len(known))
        answers = Predictions.of(self.measuring.classes, self.measuring.truth(tested), known, decision, predicted)
        return replace(answers, weights=tested.weights, from_svm=False)


def _decision(model: Any, X: Any, predicted: NDArray[np.intp], n_classes: int) -> Floats:
    """In the shape of our `decision_function`, from the best that the model has."""
    if n_classes == 2 and hasattr(model, "decision_function"):
        return np.asarray(model.decision_function(X), np.float64).ravel()
    if hasattr(model, "predict_proba"):
        values = np.asarray(model.predict_proba(X), np.float64)
    elif hasattr(model, "decision_function") and getattr(model, "decision_function_shape", "ovr") == "ovr":
        values = np.asarray(model.decision_function(X), np.float64)
    else:
        values = np.eye(n_classes)[predicted]
    return values[:, 1] - 0.5 if n_classes == 2 else values
