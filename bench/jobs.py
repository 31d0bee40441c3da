"""Work that other benchmarks run in a process of its own: `python -m bench.jobs NAME NUMBER...` prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.datasets import read_set, scaled_problem, synthetic
from gasvm_gpu import GASVMClassifier, cross_validate_batch

Result = dict[str, Any]
_LARGE_C, _LARGE_GAMMA = [1.0, 16.0], [2.0, 0.5]


def search(rows: int, columns: int, classes: int, population: int, generations: int) -> Result:
    X, y = synthetic(rows, columns, classes)
    model = GASVMClassifier(population_size=population, max_generations=generations, engine="cpu", random_state=0)
    _load_solver()
    started = time.perf_counter()
    model.fit(X, y)
    return {"seconds": time.perf_counter() - started}


def large_batch(rows: int) -> Result:
    X, y = synthetic(rows)
    _load_solver()
    started = time.perf_counter()
    scores = cross_validate_batch(X, y, _LARGE_C, _LARGE_GAMMA, engine="cpu", n_jobs=1, return_predictions=True)
    return _held_out(np.asarray(scores.predictions), y, started)


def large_svc(rows: int) -> Result:
    """The fits of `large_batch`, with as large a kernel cache."""
    from sklearn.model_selection import cross_val_predict
    from sklearn.svm import SVC

    X, y = synthetic(rows)
    matrix, started = scaled_problem(X, y).matrix, time.perf_counter()
    models = [SVC(C=C, gamma=gamma, cache_size=1024) for C, gamma in zip(_LARGE_C, _LARGE_GAMMA, strict=True)]
    return _held_out(np.array([cross_val_predict(model, matrix, y) for model in models]), y, started)


def large_population(population: int, generations: int) -> Result:
    """The first generation is left out, since it holds the search's set-up and no breeding."""
    from gasvm_gpu.engines.cpu.scorer import CpuScorer

    score, scoring, marks = CpuScorer.score, list[float](), list[tuple[float, float]]()

    def timed_score(*arguments: Any) -> Any:
        started = time.perf_counter()
        scores = score(*arguments)
        scoring.append(time.perf_counter() - started)
        return scores

    model = GASVMClassifier(population_size=population, max_generations=generations, engine="cpu", random_state=0)
    with patch.object(CpuScorer, "score", timed_score):
        model.fit(*read_set("heart"), callback=lambda row: marks.append((time.perf_counter(), sum(scoring))))
    in_all, in_scorer = np.subtract(marks[-1], marks[0])
    return {"seconds_per_generation": in_all / (len(marks) - 1), "share_outside_scorer": 1 - in_scorer / in_all}


def dask_search(n_workers: int, population: int, generations: int) -> Result:
    """On workers of one thread each. A size of 0 is the default."""
    from distributed import LocalCluster

    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=n_workers, threads_per_worker=1, silence_logs=50, **private) as cluster:
        return _german_search(population, generations, cluster.scheduler_address)


def _german_search(population: int, generations: int, scheduler: str) -> Result:
    X, y = read_set("german")
    model = GASVMClassifier(strategy="auto", population_size=2, max_generations=1, engine="cpu", n_jobs=1)
    model.set_params(scheduler=scheduler, random_state=0).fit(X[::5], y[::5])  # the workers import and load all
    model.set_params(population_size=population or "auto", max_generations=generations or "auto")
    started = time.perf_counter()
    model.fit(X, y)
    found = [model.C_, model.gamma_, model.support_.tolist(), model.history_["mean_fitness"].tolist()]
    return {"seconds": time.perf_counter() - started, "found": found}


def _load_solver() -> None:
    cross_validate_batch(*synthetic(50), C=1.0, gamma=1.0, engine="cpu")


def _held_out(predictions: np.ndarray, y: np.ndarray, started: float) -> Result:
    return {"seconds": time.perf_counter() - started, "predictions": predictions.tolist(), "labels": y.tolist()}


if __name__ == "__main__":
    jobs: list[Callable[..., Result]] = [search, large_batch, large_svc, large_population, dask_search]
    print(json.dumps({job.__name__: job for job in jobs}[sys.argv[1]](*map(int, sys.argv[2:]))))
