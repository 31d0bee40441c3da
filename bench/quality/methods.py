"""One method on one case: search on each split's training rows, and measure on its held-out rows."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from bench.quality.cases import CASES, Case, Rows
from bench.quality.peers import PEERS, Contest
from gasvm_gpu import GASVMClassifier
from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.errors import Notices
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.grid import grid_winner
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.training import training_rows

DEFAULTS, GENETIC, GRID = "defaults", "genetic", "grid"
_OURS: dict[str, dict[str, Any]] = {
    DEFAULTS: {},
    GENETIC: {"strategy": "genetic", "scaling": "minmax"},
    GRID: {"scaling": "minmax"},
}
_OPEN_ENDED = ("Optuna", "sklearn-genetic-opt")  # the others end by themselves
METHODS = (*_OURS, "SelectKBest", "RFECV", *(f"{peer} x{budget}" for peer in _OPEN_ENDED for budget in (10, 100)))
_GRID_SETTINGS = ("cv", "scoring", "class_weight")

# The mask, `predict`, and the validated score.
Fitted = tuple[NDArray[np.bool_], Callable[[NDArray[np.floating]], NDArray[np.integer]], float]


def seeds_for(name: str, method: str) -> range:
    """The defaults and the grid get every seed, and the slower methods the first, on the cases that compare peers."""
    case, budget = CASES[name], _peer(method)[1]
    if method in (DEFAULTS, GRID):
        return range(0 if method == GRID and (case.priced or "max_features" in case.settings) else case.n_seeds)
    return range(1 if case.budgets and budget in (None, *case.budgets) else 0)


def configuration(name: str, method: str) -> str:
    """A stored result counts only while this is the same."""
    if method not in _OURS:
        distribution = PEERS[_peer(method)[0]][0]
        return f"{distribution} {version(distribution)}"
    parameters = _model(CASES[name], method, 0).get_params()
    names = _GRID_SETTINGS if method == GRID else sorted(parameters)
    return ", ".join(f"{name}={parameters[name]}" for name in names if parameters[name] is not None)


def measure(name: str, method: str, seed: int, our_seconds: float) -> dict[str, float]:
    """Means over the splits. A peer's budget is a multiple of `our_seconds`."""
    case, budget = CASES[name], _peer(method)[1]
    rows, seconds = case.load(seed), budget * our_seconds if budget else np.inf
    fit = partial(_fit_ours, case) if method in _OURS else partial(_fit_peer, seconds)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if method in _OURS:  # so that loading the compiled solver is not timed
            GASVMClassifier(max_generations=1, engine="cpu", n_jobs=1).fit(np.eye(10), np.arange(10) % 2)
        folds = [_measure_split(partial(fit, rows, method, seed), rows, *split) for split in rows.splits]
    return {key: round(float(np.mean([fold[key] for fold in folds])), 5) for key in folds[0]}


def _peer(method: str) -> tuple[str, int | None]:
    name, _, budget = method.partition(" x")
    return name, int(budget) if budget else None


def _measure_split(
    fit: Callable[[NDArray[np.integer]], Fitted], rows: Rows, train: NDArray[np.integer], test: NDArray[np.integer]
) -> dict[str, float]:
    started = time.process_time()
    mask, predict, validated = fit(train)
    figures = {"cpu_seconds": time.process_time() - started, "features": mask.sum(), "columns": len(mask)}
    figures |= {} if np.isnan(validated) else {"validated": validated}
    predicted = np.concatenate([predict(rows.X[part]) for part in np.array_split(test, -(-len(test) // 200))])
    figures["accuracy"] = accuracy_score(rows.y[test], predicted)
    figures["balanced_accuracy"] = balanced_accuracy_score(rows.y[test], predicted)
    if rows.relevant:
        figures["relevant"] = mask[list(rows.relevant)].sum()
    if rows.costs is not None:
        figures["cost_share"] = rows.costs[mask].sum() / rows.costs.sum()
    return figures


def _model(case: Case, method: str, seed: int) -> GASVMClassifier:
    return GASVMClassifier(engine="cpu", n_jobs=1, random_state=seed, **_OURS[method], **case.settings)


def _fit_ours(case: Case, rows: Rows, method: str, seed: int, train: NDArray[np.integer]) -> Fitted:
    model = _model(case, method, seed).set_params(feature_costs=rows.costs if case.priced else None)
    X, y = rows.X[train], rows.y[train]
    if method == GRID:
        steps = grid_winner(settings_of(model), training_rows(labelled_rows(X, y)), None, Notices())
        model = estimator_of(drive(steps, settings_of(model), Controls()))
    else:
        model.fit(X, y)
    return model.support_, model.predict, model.validated_score_


def _fit_peer(seconds: float, rows: Rows, method: str, seed: int, train: NDArray[np.integer]) -> Fitted:
    scaling = make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler())
    X, y = scaling.fit_transform(rows.X[train].astype(np.float64)), rows.y[train]
    choice = PEERS[_peer(method)[0]][1](Contest(X, y, seed, time.process_time(), seconds))
    svc = SVC(C=choice.C, gamma=choice.gamma).fit(X[:, choice.mask], y)
    return choice.mask, lambda new: svc.predict(scaling.transform(new)[:, choice.mask]), np.nan
