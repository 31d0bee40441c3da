"""One method on one case: fit on each split's training rows, and measure on its held-out rows."""

import time
import warnings
import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils import _safe_indexing

from bench import checkouts, timed_fit
from bench.quality.cases import CASES, PEER_SETS, Case, Rows
from bench.quality.peers import PEERS, Contest
from bench.timed_fit import Result
from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.errors import Notices
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.baselines import Rivals, grid_winner
from gasvm_gpu.features.rows import labelled_rows, training_rows
from gasvm_gpu.targets.survival import Risks

DEFAULTS, EARLIER, GRID = "defaults", "earlier", "grid"
BASELINES = (GRID, "linear", "lasso", "pls")
POPULATIONS = {f"population_{size}": size for case in CASES.values() for size in case.populations}
METHODS = (DEFAULTS, *POPULATIONS, EARLIER, *BASELINES, *PEERS)
PEER_SECONDS = 5.0  # of processor time, for a fit
Fit = Callable[..., Result]  # as `timed_fit.fit`


def seeds_for(name: str, method: str) -> range:
    """Empty if the method is not for this case."""
    case = CASES[name]
    if method in PEERS:
        return range(name in PEER_SETS)
    own = DEFAULTS, *case.baselines, *(f"population_{size}" for size in case.populations)
    return range(case.n_seeds * (method in own or (method == EARLIER and case.task != SURVIVAL)))


def configuration(method: str) -> str:
    """A stored result counts only while this is the same: a search's source, or a peer's version."""
    if method in PEERS:
        return version(PEERS[method][0])
    if method == EARLIER:
        assert checkouts.EARLIER
        return _source_digest(checkouts.EARLIER)
    return "" if method in BASELINES else _source_digest(checkouts.HERE)


@cache
def _source_digest(checkout: Path) -> str:
    return f"{zlib.crc32(b''.join(map(Path.read_bytes, sorted(checkout.glob('gasvm_gpu/**/*.py'))))):08x}"


def measure(name: str, method: str, seed: int, earlier: Fit | None) -> dict[str, float]:
    """Means over the splits."""
    case, rows = CASES[name], CASES[name].load(seed)
    if method in PEERS:
        fit = partial(_peer, method)
    elif method in BASELINES:
        fit = _grid if method == GRID else partial(_baseline, method)  # type: ignore[assignment]
    else:
        fit = partial(_search, method, earlier if method == EARLIER and earlier else _counting_fits)
    folds = []
    for split in rows.splits:
        with warnings.catch_warnings(action="ignore"):
            started, result = time.process_time(), fit(case, rows, seed, split)
            result = {"cpu_seconds": time.process_time() - started} | result
            folds.append(_figures(case, rows, rows.y[split[1]], result))
    return {key: round(float(np.mean([fold[key] for fold in folds])), 5) for key in folds[0]}


def _figures(case: Case, rows: Rows, truth: Any, result: Result) -> dict[str, float]:
    mask, predicted = result["mask"], result["predicted"]
    figures = {key: result[key] for key in ("cpu_seconds", "validated", "fits") if np.isfinite(result.get(key, np.nan))}
    figures |= {"features": mask.sum(), "columns": len(mask)}
    if case.task == CLASSIFICATION:
        figures["accuracy"] = metrics.accuracy_score(truth, predicted)
        figures["balanced_accuracy"] = metrics.balanced_accuracy_score(truth, predicted)
        if rows.y.max() == 1:
            figures["auc"] = metrics.roc_auc_score(truth, result["decision"])
            figures["sensitivity"] = metrics.recall_score(truth, predicted)
    elif case.task == REGRESSION:
        figures["r2"] = metrics.r2_score(truth, predicted)
    else:
        figures["concordance"] = Risks(truth, predicted).concordance()[0]
    if result.get("bounds") is not None:
        figures["coverage"] = np.mean((result["bounds"][:, 0] <= truth) & (truth <= result["bounds"][:, 1]))
    if rows.relevant:
        figures |= {"relevant": mask[list(rows.relevant)].sum(), "found": mask[list(rows.relevant)].all()}
    if rows.costs is not None:
        figures["cost_share"] = rows.costs[mask].sum() / rows.costs.sum()
    return figures


def _sides(rows: Rows, split: Split) -> tuple[Any, Any, Any]:
    return _safe_indexing(rows.X, split[0]), rows.y[split[0]], _safe_indexing(rows.X, split[1])


def _search(method: str, fit: Fit, case: Case, rows: Rows, seed: int, split: Split) -> Result:
    settings = {
        "population_size": POPULATIONS.get(method, "auto"),
        "feature_costs": rows.costs if case.priced else None,
    }
    return fit(case.task, settings | case.settings | {"random_state": seed}, *_sides(rows, split))


def _counting_fits(*arguments: Any) -> Result:
    score, counts = CpuScorer.score, []

    def counted(scorer: CpuScorer, jobs: Any, *more: Any) -> Any:
        counts.append(sum(job.n_fits for job in jobs))
        return score(scorer, jobs, *more)

    with patch.object(CpuScorer, "score", counted):
        return timed_fit.fit(*arguments) | {"fits": sum(counts)}


def _grid(case: Case, rows: Rows, seed: int, split: Split) -> Result:
    """LIBSVM's recipe, whatever the search's defaults: an RBF kernel on all columns in [0, 1], and plain accuracy."""
    recipe = {"kernel": "rbf", "scaling": "minmax", "random_state": seed}
    recipe |= {"scoring": "accuracy", "class_weight": None} if case.task == CLASSIFICATION else {}
    settings, (X, y, new) = settings_of(timed_fit.estimator(case.task, recipe)), _sides(rows, split)
    steps = grid_winner(settings, training_rows(labelled_rows(X, y, settings), settings), None, Notices.silent())
    model = estimator_of(drive(steps, settings, Controls()))
    decision = model.decision_function(new) if case.task == CLASSIFICATION else None
    return {"mask": model.support_, "predicted": model.predict(new), "decision": decision}


def _baseline(name: str, case: Case, rows: Rows, seed: int, split: Split) -> Result:
    """As `evaluate` tunes it."""
    settings = settings_of(timed_fit.estimator(case.task, {}))
    whole = labelled_rows(rows.X, rows.y, settings)
    settings = replace(whole.target.settled(settings), random_state=seed)
    train, test = (whole[side] for side in split)
    fitted = Rivals(settings, train, test, whole.target.scoring(settings), Notices.silent()).tuned(name)
    return vars(fitted.held_out.predictions) | {"mask": np.isin(whole.feature_names, fitted.selected)}


def _peer(name: str, case: Case, rows: Rows, seed: int, split: Split) -> Result:
    scaling, (X, y, new) = make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler()), _sides(rows, split)
    X, new = scaling.fit_transform(X), scaling.transform(new)
    choice = PEERS[name][1](Contest(X, y, seed, time.process_time(), PEER_SECONDS))
    svc, new = SVC(C=choice.C, gamma=choice.gamma).fit(X[:, choice.mask], y), new[:, choice.mask]
    return {"mask": choice.mask, "predicted": svc.predict(new), "decision": svc.decision_function(new)}
