import signal
import time
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.metrics import make_scorer

from gasvm_gpu import GASVMClassifier, evaluate
from gasvm_gpu.engines import sklearn
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.errors import SearchWarning
from tests.evaluation.fixtures import small_grid  # noqa: F401
from tests.tables import FormulaScorer, found_by, planted, quick, result, searched

X, y = planted()


@pytest.fixture
def clock(monkeypatch):
    """Time stands still, but for what a test adds to `clock.now`. A candidate takes `clock.pace` seconds."""

    class Clock:
        now, pace = 0.0, 1.0

    class Slow(FormulaScorer):
        def score_job(self, job, poll):
            for _ in range(round(10 * Clock.pace * len(job.candidates))):
                Clock.now += 0.1
                poll(0)
            return super().score_job(job, poll)

    monkeypatch.setattr(time, "monotonic", lambda: Clock.now)
    monkeypatch.setattr(sklearn, "SklearnScorer", Slow)
    return Clock


def test_patience_counts_the_generations_since_the_last_gain(batches):
    model = quick(resample_folds=False, max_generations=500, patience=7).fit(X, y)
    last_gain = model.history_["best_fitness"].idxmax() + 1
    assert last_gain > 1
    assert (len(model.history_), found_by(model).stop) == (last_gain + 7, "patience")


def test_a_callback_sees_each_row_of_the_history_and_can_stop_the_search(batches):
    rows = []
    model = quick(max_generations=9).fit(X, y, callback=lambda row: rows.append(asdict(row)) or row.generation == 4)
    assert rows == model.history_.to_dict("records")
    assert result(model) == result(quick(max_generations=4).fit(X, y))


def test_ample_time_changes_nothing(batches):
    assert result(quick(max_time=1e6).fit(X, y)) == result(quick().fit(X, y))


@pytest.mark.parametrize("resample", [False, True])
def test_max_time_abandons_a_slow_generation_and_keeps_those_before(clock, resample):
    def slow_down(row):
        clock.pace = 1000 if row.generation == 2 else 1

    model = quick(max_time=500, max_generations=9, resample_folds=resample).fit(X, y, callback=slow_down)
    assert 500 <= clock.now < 503
    assert (len(model.history_), found_by(model).stop) == (2, "max_time")
    last = model.history_.iloc[-1]
    assert (model.fitness_, model.C_, model.support_.sum()) == (last["best_fitness"], last["C"], last["n_features"])


def test_with_no_time_for_any_chromosome_the_model_is_said_to_be_untuned(clock):
    clock.pace = 1000
    with pytest.warns(SearchWarning, match="not tuned at all"):
        model = quick(max_time=5, max_features=3, keep_features=[4]).fit(X, y)
    assert clock.now < 8
    assert model.support_.tolist() == [True, True, False, False, True]
    assert model.score(X, y) > 0.7


def test_max_time_within_the_first_generation_gives_the_filters_choice(clock):
    with pytest.warns(SearchWarning, match="chosen by the filters alone"):
        model = quick(max_time=500, population_size=2000).fit(X, y)
    assert clock.now < 503 and model.history_.empty and np.isfinite(model.validated_score_)


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
@pytest.mark.parametrize("sample_size", [None, 100])
def test_max_time_holds_in_every_phase(clock, sample_size):
    def seconds(max_time):
        clock.now, clock.pace = 0.0, 0.1
        by_counts = {"scoring": "accuracy", "column_weights": None, "engine": "sklearn"}  # which the stand-in can give
        model = GASVMClassifier(max_time=max_time, sample_size=sample_size, n_jobs=1, random_state=0, **by_counts)
        assert model.fit(*planted(200)).front_["winner"].sum() == 1
        return clock.now

    for max_time in np.linspace(1e-9, 1.3 * seconds(None), 12):
        assert seconds(max_time) < max_time + 2.5


def test_max_time_holds_when_the_users_scorer_is_what_is_slow(monkeypatch):
    def slow(truth, guess):
        now[0] += 0.1 * bool(rows)
        return np.mean(truth == guess)

    rows, now = [], [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    model = quick(max_time=2, population_size=60, max_generations=9, scoring=make_scorer(slow))
    assert len(model.fit(X, y, callback=rows.append).history_) == 1
    assert now[0] <= 4


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_compiling_is_not_counted_for_any_kernel_or_fold(clock, monkeypatch):
    def prepare(self, problem):
        clock.now += 1e6 * (problem.kernel not in compiled)
        compiled.add(problem.kernel)

    compiled = set()
    monkeypatch.setattr(Engine, "prepare", prepare)
    folds = evaluate(quick(max_time=5, kernel=["rbf", "linear"], engine="cpu"), X, y, 2).folds
    assert clock.now == 2e6 and [len(fold.history) for fold in folds] == [3, 3]


@pytest.mark.parametrize("strategy", ["genetic", "auto"])
@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_ctrl_c_is_raised_unless_the_best_so_far_is_asked_for(batches, strategy):
    def interrupt(row):
        if row.generation == 2:
            signal.raise_signal(signal.SIGINT)

    model, before = quick(max_generations=9, strategy=strategy), signal.signal(2, signal.default_int_handler)
    try:
        finished = searched(model, X, y, callback=interrupt, finish_on_interrupt=True)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y, callback=interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (found_by(finished).stop, len(finished.history_)) == ("interrupt", 2)
    assert strategy == "auto" or result(finished) == result(quick(max_generations=2).fit(X, y))
