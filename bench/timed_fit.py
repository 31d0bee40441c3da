"""A timed fit, which an earlier release can make too. As a script, it answers `checkouts.fitter`.

Whichever `gasvm_gpu` is on the path is measured, so this file imports nothing from `bench`.
"""

import pickle
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

import gasvm_gpu
from gasvm_gpu.engines.cpu import scorer

ESTIMATORS = {"classification": "GASVMClassifier", "regression": "GASVMRegressor", "survival": "GASVMSurvival"}
_ANSWERS = {"predicted": "predict", "decision": "decision_function", "bounds": "predict_interval"}
Result = dict[str, Any]


@contextmanager
def processor_time() -> Iterator[Result]:
    """Filled at the end with the seconds in all, and with those outside the compiled solver."""
    solve, solving, times = scorer.load_solver(), list[float](), Result()

    def timed_solve(*arguments: Any) -> None:
        started = time.thread_time()
        solve(*arguments)
        solving.append(time.thread_time() - started)

    with patch.object(scorer, "load_solver", lambda: timed_solve), warnings.catch_warnings(action="ignore"):
        started = time.process_time()
        yield times
        times["cpu_seconds"] = time.process_time() - started
    times["outside_seconds"] = times["cpu_seconds"] - sum(solving)


def estimator(task: str, settings: Result) -> Any:
    """On one core. With the setting `paper`, it starts from the paper's settings."""
    kind, settings = getattr(gasvm_gpu, ESTIMATORS[task]), {"engine": "cpu", "n_jobs": 1} | settings
    return (kind.paper if settings.pop("paper", False) else kind)(**settings)


def fit(task: str, settings: Result, X: Any, y: Any, new: Any) -> Result:
    """The time of a fit, and its answers for the rows `new`."""
    with processor_time() as times:
        model = estimator(task, settings).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        answers = {key: getattr(model, name)(new) for key, name in _ANSWERS.items() if hasattr(model, name)}
    return times | answers | {"mask": model.support_, "validated": model.validated_score_}


def warm_up() -> None:
    """So that no import, and no loading of the solver, is timed."""
    X = np.random.default_rng(0).random((40, 3))
    for task, y in (("classification", X[:, 0] > 0.5), ("regression", X[:, 0])):
        fit(task, {"max_generations": 1}, X, y, X)


def _serve() -> None:
    warm_up()
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        pickle.dump(fit(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
