"""Other models in one outer fold: the usual baselines, tuned inside it, and the user's own."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.baselines import BASELINES, USUAL, Fit, Linear, Points, one_by_one
from gasvm_gpu.evaluation.fold import OuterFold
from gasvm_gpu.evaluation.fold_results import BaselineFit
from gasvm_gpu.evaluation.measuring import HeldOutScoring
from gasvm_gpu.features.splits import check_inner_cv, inner_splits
from gasvm_gpu.features.training import Training, training_rows
from gasvm_gpu.wording import listed, quoted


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
        fit, weights = one_by_one(lambda: baseline), train.target.weights if train.target.weighted else None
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
        return [(train, test) for train, test in splits if len(pd.unique(rows.target.keys[train])) > 1] or splits

    def _tuned(self, name: str) -> BaselineFit:
        """With the search's score and weights."""
        (X, test_X), weights = self._encoded, self._training.target.fit_weights(self.settings)
        if name not in (usual := USUAL[self.settings.task]):
            raise InputError(BASELINES, f": {quoted(name)} is not for {self.settings.task}; give {listed(list(usual))}")
        fit, points = usual[name](X, self.fold.train.y)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "[yY] residual is constant")  # PLS has no more to fit
            scores = [self.measuring.scoring.score(each) for each in self._out_of_fold(fit, points, X, weights)]
            best = int(np.argmax([-np.inf if score is None else score for score in scores]))
            return self._fitted(fit, points[best], X, test_X, weights)

    def _fitted(self, fit: Fit, point: dict[str, Any], X: Any, test_X: Any, weights: Floats | None) -> BaselineFit:
        train, test, measuring = self.fold.train, self.fold.test, self.measuring
        (model,) = fit([point], X, train.y, weights, self.fold.seed)
        answers, names = measuring.scoring.answered_by(test.target, model, test_X, train.y), train.feature_names
        answers, threshold = measuring.scoring.calibrated_like(
            answers, lambda: self._out_of_fold(fit, [point], X, weights)[0], measuring.notices
        )
        if isinstance(model, Linear):
            owners = np.repeat(np.arange(len(names)), [each.width for each in self._training.encoding.features])
            names = tuple(names[place] for place in np.unique(owners[model.coefficients.any(axis=1)]))
        return BaselineFit(names, measuring.held_out(test, answers), point, threshold)

    def _out_of_fold(self, fit: Fit, points: Points, X: Any, weights: Floats | None) -> list[Any]:
        """The answers of each point."""
        rows, by_fold = self.fold.train, []
        for train, test in self._splits:
            y, test_X, tested = rows.y[train], _safe_indexing(X, test), rows.target[test]
            models = fit(
                points, _safe_indexing(X, train), y, None if weights is None else weights[train], self.fold.seed
            )
            by_fold.append([self.measuring.scoring.answered_by(tested, model, test_X, y) for model in models])
        return [parts[0].pooled(parts) for parts in zip(*by_fold, strict=True)]
