"""Other models on the same outer folds: the usual ones, tuned inside each fold, and the user's own."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.evaluation.fold import OuterFold
from gasvm_gpu.evaluation.fold_results import BaselineFit
from gasvm_gpu.evaluation.measuring import HeldOutScoring
from gasvm_gpu.evaluation.pipelines import seeded
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.splits import check_inner_cv, inner_splits
from gasvm_gpu.features.training import Training, training_rows
from gasvm_gpu.wording import quoted, suggestion

Grid = Mapping[str, Sequence[Any]]  # of equal scores the first wins, so simpler models come first

_BASELINES = Setting("baselines")
_WIDE = 300  # columns; past this, a tree that tries a third of them at each split takes too long
USUAL = ("linear", "forest", "boosting")


def _usual(name: str, n_rows: int, n_columns: int, classifies: bool) -> tuple[Callable[..., Any], Grid]:
    """What makes the model from a point of its grid, and the grid."""
    from sklearn import ensemble, linear_model

    def logistic(C: float) -> Any:
        model = linear_model.LogisticRegression(max_iter=1000)
        return model.set_params(**{"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C})  # scikit-learn 1.10's name

    if name == "linear" and classifies:
        return logistic, {"C": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]}
    if name == "linear":
        return linear_model.Ridge, {"alpha": [1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01, 0.001]}
    if name == "forest":
        shares = ["sqrt", 0.33] if classifies else [0.33, 1.0]
        tried = ["sqrt"] if n_columns > _WIDE or (classifies and n_columns <= 9) else shares
        forest = ensemble.RandomForestClassifier if classifies else ensemble.RandomForestRegressor
        return forest, {"max_features": tried, "min_samples_leaf": [5, 1]}
    boosting = partial(
        ensemble.HistGradientBoostingClassifier if classifies else ensemble.HistGradientBoostingRegressor,
        min_samples_leaf=int(np.clip(n_rows // 20, 2, 20)),
        max_features=min(1.0, _WIDE / n_columns),
        early_stopping=False,  # its own split would part groups
    )
    return boosting, {"learning_rate": [0.03, 0.1], "max_depth": [2, 6]}


def named_baselines(given: Any) -> dict[str, Any]:
    """By their names, each an estimator or the name of a usual one."""
    if isinstance(given, str):
        given = [word.strip().lower() for word in given.split(",") if word.strip()]
    if given is not None and not isinstance(given, Mapping):
        if hasattr(given, "fit") or not isinstance(given, Iterable) or not all(isinstance(x, str) for x in given):
            raise InputError(_BASELINES, " needs a name for each estimator, as in {'tree': DecisionTreeClassifier()}")
        given = {name: name for name in given}
    for name, baseline in (given or {}).items():
        if not isinstance(name, str) or name.casefold() in ("", "ga", "grid"):
            raise InputError(_BASELINES, f" cannot call one {name!r}; give it a name other than 'ga' and 'grid'")
        if isinstance(baseline, str):
            if baseline not in USUAL:
                raise InputError(_BASELINES, f": no {quoted(baseline)}; {suggestion(baseline, USUAL, 'usual ones')}")
        elif isinstance(baseline, type) or not {"fit", "predict", "get_params"} <= set(dir(baseline)):
            raise InputError(_BASELINES, f": {quoted(name)} is no estimator; give an instance with fit and predict")
    return dict(given or {})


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
        train, notices = self.fold.train, self.measuring.notices
        weights = train.target.weights if train.target.weighted else None
        if weights is not None and not has_fit_parameter(baseline, "sample_weight"):
            notices.add(f"the baseline {quoted(name)} takes no weights, so only its scores do")
            weights = None
        try:
            return self._fitted(baseline, train.table.values, self.fold.test.table.values, weights)
        except (ValueError, TypeError):
            if train.table.is_numeric.all() and not any(each.missing for each in self._training.encoding.features):
                raise
        fitted = self._fitted(baseline, *self._encoded, weights)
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
        n_rows, n_columns = self._encoded[0].shape
        make, grid = _usual(name, n_rows, n_columns, self.fold.train.target.has_classes)
        points, weights = list(ParameterGrid(grid)), self._training.target.fit_weights(self.settings)
        rivals = [make(**point) for point in points]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            answers = [self._out_of_fold(rival, self._encoded[0], weights) for rival in rivals]
            scores = [self.measuring.scoring.score(each) for each in answers]
            best = int(np.argmax([-np.inf if score is None else score for score in scores]))
            return replace(self._fitted(rivals[best], *self._encoded, weights), tuned=points[best])

    def _fitted(self, estimator: Any, X: Any, test_X: Any, weights: Floats | None = None) -> BaselineFit:
        train, test, measuring = self.fold.train, self.fold.test, self.measuring
        answers = self._answers(estimator, X, train.y, weights, test_X, test)
        out_of_fold = partial(self._out_of_fold, estimator, X, weights)
        answers, threshold = measuring.scoring.calibrated_like(answers, out_of_fold, measuring.notices)
        return BaselineFit(train.feature_names, measuring.held_out(test, answers), {}, threshold)

    def _out_of_fold(self, estimator: Any, X: Any, weights: Floats | None) -> Any:
        rows, parts = self.fold.train, []
        for train, test in self._splits:
            own = None if weights is None else weights[train]
            train_X, test_X = _safe_indexing(X, train), _safe_indexing(X, test)
            parts.append(self._answers(estimator, train_X, rows.y[train], own, test_X, rows[test]))
        return parts[0].joined(parts)

    def _answers(
        self, estimator: Any, X: Any, y: NDArray[Any], weights: Floats | None, test_X: Any, tested: Rows
    ) -> Any:
        model = seeded(estimator, self.fold.seed)
        model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
        return self.measuring.scoring.answered_by(tested.target, model, test_X, y)
