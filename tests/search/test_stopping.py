import time
from dataclasses import asdict

import numpy as np
import pytest
from sklearn.metrics import make_scorer

from gasvm_gpu.engines import sklearn
from gasvm_gpu.errors import SearchWarning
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

    model = quick(max_time=100, max_generations=9, resample_folds=resample).fit(X, y, callback=slow_down)
    assert 100 <= clock.now < 103
    assert (len(model.history_), found_by(model).stop) == (2, "max_time")
    last = model.history_.iloc[-1]
    assert (model.fitness_, model.C_, model.support_.sum()) == (last["best_fitness"], last["C"], last["n_features"])


@pytest.mark.parametrize(("max_time", "pace"), [(30, 1), (1e-9, 0.1)])
def test_max_time_within_the_first_generation_gives_the_best_scored_by_then(clock, max_time, pace):
    clock.pace = pace
    with pytest.warns(SearchWarning, match="the best of the chromosomes scored by then"):
        model = quick(max_time=max_time, population_size=500).fit(X, y)
    assert clock.now < max_time + 3
    assert model.history_.empty
    assert 0 < model.fitness_ < model.search_score_


def test_with_no_time_for_any_chromosome_the_model_is_said_to_be_untuned(clock):
    clock.pace = 1000
    with pytest.warns(SearchWarning, match="not tuned at all"):
        model = quick(max_time=5, max_features=3, keep_features=[4]).fit(X, y)
    assert clock.now < 8
    assert model.support_.tolist() == [True, True, False, False, True]
    assert model.score(X, y) > 0.7


def test_max_time_holds_when_the_users_scorer_is_what_is_slow(monkeypatch):
    calls = []
    monkeypatch.setattr(time, "monotonic", lambda: 0.0 if len(calls) < 20 else float(len(calls) - 20))
    scoring = make_scorer(lambda truth, guess: calls.append(1) or np.mean(truth == guess))
    model = quick(max_time=4, population_size=12, max_generations=9, scoring=scoring).fit(X, y)
    assert len(model.history_) == 1
    assert time.monotonic() <= 6


@pytest.mark.parametrize("finish", [False, True])
def test_ctrl_c_is_raised_again_unless_the_best_so_far_is_asked_for(batches, finish):
    def interrupt(row):
        if row.generation == 2:
            raise KeyboardInterrupt

    model = quick(max_generations=9)
    if finish:
        model = searched(model, X, y, callback=interrupt, finish_on_interrupt=True)
        assert found_by(model).stop == "interrupt"
        assert result(model) == result(quick(max_generations=2).fit(X, y))
    else:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y, callback=interrupt)
