"""What a search is compared with in an outer fold: a grid search on all the columns, usual models and the user's own.

The usual ones are tuned inside the fold, on standardised columns. Of equal scores the first point of a grid wins, so
simpler models come first.
"""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import ensemble, linear_model
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.operators import ranking
from gasvm_gpu.core.problem import Candidates, Floats
from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.driver.steps import Batch, Steps, with_notices
from gasvm_gpu.errors import InputError, Notices, Setting, listed, quoted, suggestion
from gasvm_gpu.evaluation.holdout import Fold
from gasvm_gpu.evaluation.pipelines import seeded
from gasvm_gpu.evaluation.results import MethodFit
from gasvm_gpu.features.rows import Rows, Training
from gasvm_gpu.features.splits import check_inner_cv, inner_splits
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.search.preparation import prepare
from gasvm_gpu.search.rivals import choose_scaling
from gasvm_gpu.search.stage import Islands, Stage
from gasvm_gpu.targets import Classes, Measurements, Survival
from gasvm_gpu.targets.survival import Cox

# LIBSVM's customary grid.
GRID_C = 2.0 ** np.arange(-5, 16, 2)
GRID_GAMMA = 2.0 ** np.arange(-15, 4, 2)
GRID_EPSILON = np.array([0.1, 0.01, 0.03, 0.2, 0.4])  # of the deviation: the first, then each at the best point
_LARGEST_POLY_BASE = 8.0  # gamma x.x of a usual row; beyond it a polynomial fit is ill-conditioned and endless
_FINALISTS = 12
Points = list[dict[str, Any]]
# From points, X, y, the rows' weights or None, and a seed, to a fitted model for each point.
Fit = Callable[[Points, Any, NDArray[Any], Floats | None, int], Iterable[Any]]
Tuning = tuple[Fit, Points]

BASELINES = Setting("baselines")
_WIDE = 300  # columns; past this, a tree that tries a third of them at each split takes too long
_MOST_COMPONENTS, _MOST_LASSO_STEPS = 30, 1000


def grid_winner(
    settings: Settings, training: Training, scoring_rows: Rows | None, notices: Notices
) -> Steps[FittedModel]:
    """Tuned with the first folds and kernel, scoring, class weights and engine of these seeded settings, and fitted.

    Where the search goes from a sample to more rows, the best points do too. A tie goes to the smaller C, and then to
    the smaller gamma: the smoother model.
    """
    settings = replace(settings, probability=False, **UNCONSTRAINED)
    prepared = prepare(training, settings, notices, scoring_rows)
    stage = yield from choose_scaling(prepared, first := prepared.stage(), Islands.of(first))

    def scored(stage: Stage, points: Candidates, C_path: tuple[float, ...] = ()) -> Steps[Floats]:
        job = stage.job(points, stage.schedule.first)
        (scores,) = yield Batch([replace(job, task=replace(job.task, C_path=C_path))])
        if not scores.converged.all():
            notices.add("some points of the grid had a fit that reached the step limit")
        return stage.score(scores, stage.schedule.first)

    points, later = _svm_grid(stage), prepared.finals(stage)
    scores = yield from scored(stage, points, tuple(GRID_C.tolist()))
    if stage.plan.layout.epsilon:
        at_best = replace(points[[int(scores.argmax())] * len(GRID_EPSILON)], epsilon=GRID_EPSILON)
        epsilon = GRID_EPSILON[(yield from scored(stage, at_best)).argmax()]
        points, later = replace(points, epsilon=np.full(len(points), epsilon)), chain([stage], later)
    for final in later:
        points = points[np.sort(ranking(scores)[:_FINALISTS])]
        scores = yield from scored(final, points)
    unbounded = replace(
        prepared, settings=replace(settings, C_range=(0, np.inf), gamma_range="auto", epsilon_range="auto")
    )
    found = unbounded.findings(stage, points[[int(scores.argmax())]], scores.max(), scores.max())
    fit = partial(fit_model, settings, found, training)  # with no time limit, since max_time is the search's alone
    return (yield from with_notices(notices, lambda held, clock: fit(held, clock.lasting(None))))


def _svm_grid(stage: Stage) -> Candidates:
    problem = stage.problem
    gammas = GRID_GAMMA if "gamma" in problem.kernel.uses else GRID_GAMMA[:1]
    if "degree" in problem.kernel.uses:
        gammas = gammas[: max(1, (gammas * np.square(problem.matrix).sum(axis=1).mean() <= _LARGEST_POLY_BASE).sum())]
    Cs, gammas = (axis.ravel() for axis in np.meshgrid(GRID_C, gammas, indexing="ij"))
    epsilons = np.full(len(Cs), GRID_EPSILON[0] if stage.plan.layout.epsilon else 0.0)
    return Candidates(Cs, gammas, np.ones((len(Cs), len(stage.genes)), np.bool_), epsilons)


@dataclass(frozen=True, eq=False)
class Linear:
    """A fitted model, with one output for a measurement and one for each class."""

    coefficients: Floats  # (columns, outputs)
    intercepts: Floats  # (outputs,)
    classes: NDArray[Any] | None = None

    def decision_function(self, X: Floats) -> Floats:
        values = X @ self.coefficients + self.intercepts
        return values[:, 1] - values[:, 0] if values.shape[1] == 2 else values

    def predict(self, X: Floats) -> NDArray[Any]:
        values = X @ self.coefficients + self.intercepts
        return values[:, 0] if self.classes is None else self.classes[values.argmax(axis=1)]


def one_by_one(make: Callable[..., Any]) -> Fit:
    """`make` gives a scikit-learn estimator for a point."""

    def fit(points: Points, X: Any, y: NDArray[Any], weights: Floats | None, seed: int) -> Iterator[Any]:
        for point in points:
            model = seeded(make(**point), seed)
            model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
            yield model

    return fit


def _grid(make: Callable[..., Any], **axes: list[Any]) -> Tuning:
    return one_by_one(make), list(ParameterGrid(axes))


def _logistic(C: float, lasso: bool = False) -> Any:
    """scikit-learn 1.8 has l1_ratio in place of penalty. 1.10 has alpha in place of C, and chooses the solver."""
    known = inspect.signature(linear_model.LogisticRegression).parameters
    keywords: dict[str, Any] = {"alpha": 1 / C} if "alpha" in known else {"C": C}
    if lasso:
        keywords |= {"penalty": "l1"} if known["l1_ratio"].default is None else {"l1_ratio": 1.0}
    if lasso and known["solver"].default != "auto":  # LIBLINEAR penalises the intercept, but less if that is scaled up
        keywords |= {"solver": "liblinear", "intercept_scaling": 10.0, "tol": 1e-3}
    return linear_model.LogisticRegression(max_iter=100 if lasso else 1000, **keywords)


def _forest(X: Floats, y: NDArray[Any], make: Any, shares: list[Any], fewest_columns: int = 1) -> Tuning:
    tried = shares if fewest_columns <= X.shape[1] <= _WIDE else ["sqrt"]
    return _grid(make, max_features=tried, min_samples_leaf=[5, 1])


def _boosting(X: Floats, y: NDArray[Any], make: Any) -> Tuning:
    """With no early stopping, whose own split would part groups."""
    sizes = {"min_samples_leaf": int(np.clip(len(X) // 20, 2, 20)), "max_features": min(1.0, _WIDE / X.shape[1])}
    return _grid(partial(make, early_stopping=False, **sizes), learning_rate=[0.03, 0.1], max_depth=[2, 6])


def _logistic_lasso(X: Floats, y: NDArray[Any]) -> Tuning:
    """Each class against the rest. Up to a C of 2 / rows, no column is in the model."""

    def fit(points: Points, X: Floats, y: NDArray[Any], weights: Floats | None, seed: int) -> Iterator[Linear]:
        classes, binary = np.unique(y), one_by_one(partial(_logistic, lasso=True))
        paths = (binary(points, X, y == each, weights, seed) for each in classes[int(len(classes) == 2) :])
        for models in zip(*paths, strict=True):
            terms = np.array([[*model.coef_[0], *model.intercept_] for model in models]).T
            terms = np.column_stack([0 * terms, terms]) if len(classes) == 2 else terms
            yield Linear(terms[:-1], terms[-1], classes)

    largest = 500 if X.shape[1] > len(X) else 5000  # a wide table is separated early
    return fit, [{"C": C / len(X)} for C in np.geomspace(5, largest, 7).tolist()]


def _least_squares(path: Callable[[Points, Floats, Floats], Iterable[Floats]], of_classes: bool = False) -> Fit:
    """`path` gives each point's (columns, outputs) coefficients, from centred rows that carry their weights."""

    def fit(points: Points, X: Floats, y: NDArray[Any], weights: Floats | None, seed: int) -> Iterator[Linear]:
        classes = np.unique(y) if of_classes else None
        Y = (y[:, None] if classes is None else y[:, None] == classes).astype(np.float64)
        x_mean, y_mean = (np.average(each, 0, weights) for each in (X, Y))
        roots = 1.0 if weights is None else np.sqrt(weights / weights.mean())[:, None]
        for coefficients in path(points, (X - x_mean) * roots, (Y - y_mean) * roots):
            yield Linear(coefficients, y_mean - x_mean @ coefficients, classes)

    return fit


def _lasso_path(points: Points, X: Floats, Y: Floats) -> Iterator[Floats]:
    """By least angle regression, since coordinate descent crawls on a spectrum. It is linear between its knots."""
    unit = Y.std() or 1.0  # its tolerances are absolute
    X = X + np.random.default_rng(0).normal(0, 1e-7, X.shape)  # it stops early where columns are exactly dependent
    alphas = np.array([point["alpha"] for point in points]) / unit
    options = {"method": "lasso", "Gram": "auto", "alpha_min": alphas.min(), "max_iter": _MOST_LASSO_STEPS}
    knots, _, path = linear_model.lars_path(X, Y[:, 0] / unit, **options)
    places = np.arange(len(knots))
    for place in np.interp(-alphas, -knots, places):
        yield unit * path @ np.maximum(1 - np.abs(places - place), 0)[:, None]


def _lasso(X: Floats, y: NDArray[Any]) -> Tuning:
    return _least_squares(_lasso_path), [{"alpha": each} for each in (y.std() * np.geomspace(1, 1e-6, 31)).tolist()]


def _pls_path(points: Points, X: Floats, Y: Floats) -> Iterator[Floats]:
    """One fit has every smaller model. With their mirror images, weighted rows are not centred a second time."""
    counts, unit = [point["n_components"] for point in points], Y.std() or 1.0
    model = PLSRegression(max(1, min(max(counts), int(np.linalg.matrix_rank(X)))), scale=False)
    model.fit(np.vstack([X, -X]), np.vstack([Y, -Y]) / unit)
    return (unit * model.x_rotations_[:, :count] @ model.y_loadings_[:, :count].T for count in counts)


def _pls(X: Floats, y: NDArray[Any], of_classes: bool = False) -> Tuning:
    counts = range(1, min(_MOST_COMPONENTS, *X.shape) + 1)
    return _least_squares(_pls_path, of_classes), [{"n_components": count} for count in counts]


# By the task and the name: from the training rows to the way of fitting, and the points to try.
USUAL: dict[str, dict[str, Callable[[Floats, NDArray[Any]], Tuning]]] = {
    Classes.task: {
        "linear": lambda X, y: _grid(_logistic, C=[0.001, 0.01, 0.1, 1.0, 10.0, 100.0]),
        "lasso": _logistic_lasso,
        "pls": partial(_pls, of_classes=True),
        "forest": partial(_forest, make=ensemble.RandomForestClassifier, shares=["sqrt", 0.33], fewest_columns=10),
        "boosting": partial(_boosting, make=ensemble.HistGradientBoostingClassifier),
    },
    Measurements.task: {
        "linear": lambda X, y: _grid(linear_model.Ridge, alpha=[1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01, 0.001]),
        "lasso": _lasso,
        "pls": _pls,
        "forest": partial(_forest, make=ensemble.RandomForestRegressor, shares=[0.33, 1.0]),
        "boosting": partial(_boosting, make=ensemble.HistGradientBoostingRegressor),
    },
    Survival.task: dict.fromkeys(
        ("cox", "linear"), lambda X, y: _grid(Cox, alpha=[1e4, 1e3, 300.0, 100.0, 30.0, 10.0, 1.0, 0.1])
    ),
}


def named_baselines(given: Any) -> dict[str, Any]:
    """By their names, each an estimator or the name of a usual one."""
    if isinstance(given, str):
        given = [word.strip().lower() for word in given.split(",") if word.strip()]
    if given is not None and not isinstance(given, Mapping):
        if hasattr(given, "fit") or not isinstance(given, Iterable) or not all(isinstance(x, str) for x in given):
            raise InputError(BASELINES, " needs a name for each estimator, as in {'tree': DecisionTreeClassifier()}")
        given = {name: name for name in given}
    for name, baseline in (given or {}).items():
        if not isinstance(name, str) or name.casefold() in ("", "ga", "grid", "covariates"):
            raise InputError(
                BASELINES, f" cannot call one {name!r}; give a name other than 'ga' and 'grid', or 'covariates'"
            )
        if isinstance(baseline, str):
            if baseline not in (usual := [*USUAL[Classes.task], "cox"]):
                raise InputError(BASELINES, f": no {quoted(baseline)}; {suggestion(baseline, usual, 'usual ones')}")
        elif isinstance(baseline, type) or not {"fit", "predict", "get_params"} <= set(dir(baseline)):
            raise InputError(BASELINES, f": {quoted(name)} is no estimator; give an instance with fit and predict")
    return dict(given or {})


def fit_baselines(
    baselines: Mapping[str, Any], fold: Fold, number: int, notices: Notices, clock: Clock
) -> dict[str, MethodFit]:
    """In the outer fold of this `number`."""
    rivals, fits = Rivals(fold.settings, fold.train, fold.test, fold.scoring, notices), {}
    for name, baseline in baselines.items():
        try:
            with clock.paused():  # max_time is the search's alone
                fits[name] = rivals.tuned(baseline) if isinstance(baseline, str) else rivals.as_given(name, baseline)
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            where = f"the baseline {quoted(name)} failed in fold {number}"
            raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    return fits


class Rivals(Fold):
    """A fold that fits baselines."""

    def as_given(self, name: str, baseline: Any) -> MethodFit:
        train, named = self.train, f"the baseline {quoted(name)}"
        fit, weights = one_by_one(lambda: baseline), train.target.weights if train.target.weighted else None
        if weights is not None and not has_fit_parameter(baseline, "sample_weight"):
            self.notices.add(f"{named} takes no weights, so only its scores do")
            weights = None
        try:
            return self._fitted(fit, {}, train.table.values, self.test.table.values, weights)
        except (ValueError, TypeError):
            if train.table.is_numeric.all() and not any(each.missing for each in self.training.encoding.features):
                raise
        fitted = self._fitted(fit, {}, *self._encoded, weights)
        outcome = "so it gets the columns imputed, encoded and standardised"
        self.notices.add(f"{named} fails on the table's text or gaps, {outcome}")
        return fitted

    def tuned(self, name: str) -> MethodFit:
        """With the search's score and weights."""
        (X, test_X), weights = self._encoded, self.train.target.fit_weights(self.settings)
        if name not in (usual := USUAL[self.settings.task]):
            raise InputError(BASELINES, f": {quoted(name)} is not for {self.settings.task}; give {listed(list(usual))}")
        fit, points = usual[name](X, self.train.y)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "[yY] residual is constant")  # PLS has no more to fit
            scores = [self.scoring.score(each) for each in self._out_of_fold(fit, points, X, weights)]
            best = int(np.argmax([-np.inf if score is None else score for score in scores]))
            return self._fitted(fit, points[best], X, test_X, weights)

    @cached_property
    def _encoded(self) -> tuple[Floats, Floats]:
        sides = [self.training.encoding.transform(rows.table, notices=self.notices) for rows in (self.train, self.test)]
        scaler = StandardScaler().fit(sides[0])
        return scaler.transform(sides[0]), scaler.transform(sides[1])

    @cached_property
    def _splits(self) -> list[Split]:
        """The search's first folds."""
        check_inner_cv(self.train, self.settings.cv)
        splits, keys = inner_splits(self.train, self.settings.cv, self.settings.random_state), self.train.target.keys
        return [(train, test) for train, test in splits if len(pd.unique(keys[train])) > 1] or splits

    def _fitted(self, fit: Fit, point: dict[str, Any], X: Any, test_X: Any, weights: Floats | None) -> MethodFit:
        (model,) = fit([point], X, self.train.y, weights, self.settings.random_state)
        answers = self.scoring.answered_by(self.test.target, model, test_X, self.train.y)
        names, threshold = self.train.feature_names, None
        if operating_point := self.scoring.operating_point:  # set as our own model sets it
            (inner,) = self._out_of_fold(fit, [point], X, weights)
            threshold = operating_point.threshold(inner.decision, inner.truth, self.notices, inner.weights)
            answers = replace(answers, predicted=(answers.decision >= threshold).astype(np.intp))
        if isinstance(model, Linear):
            used = self.training.encoding.owners[model.coefficients.any(axis=1)]
            names = tuple(names[place] for place in np.unique(used))
        return MethodFit(names, self.held_out(answers), threshold, point)

    def _out_of_fold(self, fit: Fit, points: Points, X: Any, weights: Floats | None) -> list[Any]:
        """The answers of each point."""
        by_fold, seed = [], self.settings.random_state
        for train, test in self._splits:
            y, test_X, tested = self.train.y[train], _safe_indexing(X, test), self.train.target[test]
            models = fit(points, _safe_indexing(X, train), y, None if weights is None else weights[train], seed)
            by_fold.append([self.scoring.answered_by(tested, model, test_X, y) for model in models])
        return [parts[0].pooled(parts) for parts in zip(*by_fold, strict=True)]
