import errno
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold

from gasvm_gpu.driver import checkpoint
from gasvm_gpu.engines import sklearn
from gasvm_gpu.engines.threads import for_each
from gasvm_gpu.errors import InputError
from tests.driver.checkpoints import generations_in
from tests.tables import found_by, named, planted, quick, result

X, y = planted()
forks = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def stop_at(generation):
    return lambda row: row.generation == generation


def forked(work):
    """A process that has the imports and the patches of this one, so it starts at once."""
    process = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    process.start()
    return process


@pytest.mark.parametrize("resample", [False, True])
def test_a_search_resumed_on_other_threads_with_a_higher_limit_equals_an_unbroken_one(path, resample):
    quick(resample_folds=resample, max_generations=2).fit(X, y, checkpoint=path)
    rows = []
    resumed = quick(resample_folds=resample, max_generations=4, n_jobs=3, max_time=1e6)
    resumed.fit(X, y, checkpoint=path, callback=rows.append)
    unbroken = quick(resample_folds=resample, max_generations=4).fit(X, y)
    assert [row.generation for row in rows] == [3, 4]
    assert result(resumed) == result(unbroken)
    assert np.array_equal(resumed.decision_function(X), unbroken.decision_function(X))


@pytest.mark.parametrize("settings", [{}, {"selection": "roulette", "n_elites": 0, "resample_folds": False}])
def test_a_search_stopped_after_every_generation_keeps_its_patience_and_its_champion(batches, path, settings):
    model = quick(max_generations=200, patience=4, **settings)
    unbroken = result(model.fit(X, y))
    for _ in range(len(model.history_) + 2):
        model.fit(X, y, checkpoint=path, callback=lambda row: True)
    assert result(model) == unbroken
    assert len(model.history_) < 200


def test_without_a_seed_the_checkpoint_supplies_its_own(batches, path):
    first = quick(random_state=None, max_generations=8).fit(X, y, checkpoint=path, callback=stop_at(3))
    resumed = quick(random_state=None, max_generations=8).fit(X, y, checkpoint=path)
    assert result(resumed) == result(quick(random_state=found_by(first).seed, max_generations=8).fit(X, y))


def test_the_same_settings_in_another_spelling_are_the_same_run(batches, path, tmp_path):
    quick(C_range=(1, 8), feature_costs=[1, 2, 3, 4, 5], cv=2).fit(named(X), y, checkpoint=path)
    costs = dict(zip("abcde", range(1, 6), strict=True))
    model = quick(C_range=np.array([1.0, 8.0]), feature_costs=costs, cv=np.int64(2), max_generations=4)
    model.fit(named(X), y, checkpoint=path, callback=lambda row: row.generation == 4 or pytest.fail("started anew"))
    assert generations_in(path) == 4


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"population_size": 8}, {}, "population_size was 6 and is now 8"),
        ({"random_state": 1, "scoring": "f1"}, {}, "random_state was 0 and is now 1; scoring was 'accuracy'"),
        ({"class_weight": "balanced"}, {}, "class_weight was None and is now 'balanced'"),
        ({"cv": 3}, {}, "cv was 2 and is now 3"),
        ({"cv": KFold(2)}, {}, "the folds differ"),
        ({"feature_costs": [1, 1, 1, 1, 2]}, {}, "feature_costs differs"),
        ({"max_generations": 2}, {}, "at generation 3, past max_generations=2"),
        ({}, {"groups": np.arange(48) // 4}, "the folds differ"),
        ({}, {"X": X[:40], "y": y[:40]}, "the number of rows was 48 and is now 40"),
        ({}, {"X": X[:, :4]}, "the number of columns was 5 and is now 4"),
        ({}, {"X": X + 0.01 * (np.arange(48) == 7)[:, None]}, "the data differs"),
        ({}, {"X": 2 * X}, "the data differs"),
        ({}, {"X": named(X)}, "the data differs"),
        ({}, {"y": 1 - y}, "the data differs"),
    ],
)
def test_another_runs_checkpoint_is_refused_with_the_difference_and_left_whole(batches, path, settings, data, message):
    quick().fit(X, y, checkpoint=path)
    content = path.read_bytes()
    batches.clear()
    with pytest.raises(InputError, match=message):
        quick(**settings).fit(**({"X": X, "y": y} | data), checkpoint=path)
    assert (path.read_bytes(), batches) == (content, [])


def test_two_lambdas_are_told_apart_by_their_scores(path):
    def model(price):
        scoring = make_scorer(lambda truth, guess: -np.sum((truth != guess) * np.where(truth, price, 6 - price)))
        return quick(scoring=scoring, max_generations=1)

    assert result(model(5).fit(X, y, checkpoint=path)) == result(model(5).fit(X, y, checkpoint=path))
    with pytest.raises(InputError, match="scoring gives other scores"):
        model(1).fit(X, y, checkpoint=path)


def test_a_file_that_is_no_checkpoint_is_never_overwritten(batches, path):
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="not a gasvm checkpoint"):
        quick().fit(X, y, checkpoint=path)
    assert path.read_text() == "a,b\n1,2\n"


def test_an_empty_file_starts_a_new_search(batches, path):
    path.touch()
    quick().fit(X, y, checkpoint=path)
    assert generations_in(path) == 3


def test_a_full_disk_leaves_the_earlier_checkpoint_whole(batches, path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    model = quick(max_generations=8).fit(X, y, checkpoint=path, callback=stop_at(3))
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match=r"cannot write .*run\.checkpoint: No space left"):
            model.fit(X, y, checkpoint=path)
    assert (generations_in(path), list(path.parent.iterdir())) == (3, [path])
    assert result(model.fit(X, y, checkpoint=path)) == result(quick(max_generations=8).fit(X, y))


def test_an_error_in_a_callback_loses_no_generation(batches, path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 1e12)
    with pytest.raises(ZeroDivisionError):
        quick(max_generations=8).fit(X, y, checkpoint=path, callback=lambda row: 0 / (row.generation - 5))
    assert generations_in(path) == 5


def test_the_handler_of_sigterm_is_put_back_and_a_programs_own_is_left_alone(batches, path):
    during = []

    def search():
        path.unlink(missing_ok=True)
        quick(max_generations=1).fit(X, y, checkpoint=path, callback=lambda _: during.append(signal.getsignal(15)))

    before = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        search()
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        with ThreadPoolExecutor(1) as pool:
            pool.submit(search).result()
        signal.signal(signal.SIGTERM, print)
        search()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert callable(during[0])
    assert during[1:] == [signal.SIG_DFL, print]


@forks
def test_a_search_killed_twenty_times_ends_with_the_unbroken_result(batches, path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)  # many of the kills then land within a write
    model, done = quick(max_generations=200), [0]
    for delay in np.random.default_rng(0).uniform(0, 0.015, 20):
        receiver, sender = multiprocessing.Pipe(duplex=False)

        def report(row, sender=sender, start=done[-1]):
            sender.send(row.generation)
            if row.generation == start + 9:  # however late the kill comes, the search is not over
                signal.pause()

        process = forked(lambda report=report: model.fit(X, y, checkpoint=path, callback=report))
        assert receiver.poll(60)
        assert receiver.recv() == done[-1] + 1
        time.sleep(delay)
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        done.append(generations_in(path))
    assert (np.diff(done) > 0).all()
    assert result(model.fit(X, y, checkpoint=path)) == result(quick(max_generations=200).fit(X, y))


@forks
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_within_an_endless_fit_writes_the_checkpoint_and_ends_the_search(
    batches, path, monkeypatch, number, status
):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 1e12)  # only generation 1 is written on the way
    receiver, sender = multiprocessing.Pipe(duplex=False)
    released = threading.Event()

    class Stuck(sklearn.SklearnScorer):
        def score(self, jobs, poll):
            if len(batches) == 4:
                for_each(1, lambda _: sender.send("stuck") or released.wait(), 1, poll)
            return super().score(jobs, poll)

    def search():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        sklearn.SklearnScorer = Stuck
        try:
            quick(max_generations=8).fit(X, y, checkpoint=path)
        except KeyboardInterrupt:
            sys.exit(130)
        finally:
            released.set()

    process = forked(search)
    assert receiver.poll(60)
    os.kill(process.pid, number)
    process.join(60)
    assert (process.exitcode, generations_in(path)) == (status, 4)
    assert result(quick(max_generations=8).fit(X, y, checkpoint=path)) == result(quick(max_generations=8).fit(X, y))
