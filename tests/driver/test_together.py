"""Many searches in one driver."""

import multiprocessing
import os
import signal
import threading
import warnings
from functools import partial

import numpy as np
import pytest
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold

from gasvm_gpu import evaluate
from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver import checkpoint, loop
from gasvm_gpu.driver.host import computed
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import Compute, Together, with_notices
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Job
from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.features.rows import labelled_rows, training_rows
from gasvm_gpu.search.flow import fit
from tests.evaluation.fixtures import generations, small_grid, timeless  # noqa: F401
from tests.tables import measured, named, planted, quick, quick_regressor, result

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
X, y = planted()
SETTINGS = Settings(engine="cpu", n_jobs=2)


def case(number):
    """Tables of several shapes, tasks and strategies."""
    own = {"engine": "cpu", "random_state": number, "max_generations": 4, "population_size": 4}
    own["strategy"] = "genetic" if number % 5 else "auto"
    if number % 3 == 0:
        return quick_regressor(**own), *measured(24, 3, seed=number)
    return quick(**own), *planted(24 + number % 7, 3 + number % 4, n_classes=2 + number % 2, seed=number)


def searching(number, n_jobs):
    model, X, y = case(number)
    settings = settings_of(model)
    fitted = yield from fit(training_rows(labelled_rows(X, y, settings), settings), settings, Notices.silent())
    return found(estimator_of(fitted), X)


def found(model, X):
    return result(model), model.front_.to_dict("list"), model.predict(X).tolist()


def together(searches, path=None, settings=SETTINGS):
    def steps():
        return (yield Together(searches, 100))

    return drive(steps(), settings, Controls(checkpoint=path))


def many(count, path=None):
    return together({f"search {number}": partial(searching, number) for number in range(count)}, path)


@pytest.fixture
def calls(monkeypatch):
    """The number of requests in each call of the engine, but for the final fits, which hold out no row."""

    def counted(self, asked, poll):
        if not isinstance(asked[0], Job) or len(asked[0].task.folds.slot_row):
            seen.append(len(asked))
        return answer(self, asked, poll)

    seen, answer = [], Engine.answer
    monkeypatch.setattr(Engine, "answer", counted)
    return seen


def test_a_search_gives_the_same_result_alone_and_among_a_hundred_others(calls):
    among = many(101)
    assert max(calls) > 100 and len(calls) < 40
    for number in (0, 1, 2, 3, 50, 55, 100):
        model, X, y = case(number)
        assert among[number] == found(model.fit(X, y), X)


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_searches_that_are_killed_go_on_to_the_same_results(tmp_path, monkeypatch, generations):  # noqa: F811
    def keep_then_die(self, states):
        keep(self, states)
        if len(generations) == 14:
            os.kill(os.getpid(), signal.SIGKILL)

    unbroken, keep = many(6), checkpoint.Checkpoint.keep
    generations.clear()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
        patch.setattr(checkpoint.Checkpoint, "keep", keep_then_die)
        process = multiprocessing.get_context("fork").Process(target=many, args=(6, tmp_path / "run"), daemon=True)
        process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert many(6, tmp_path / "run") == unbroken and len(generations) == 6 * 4 - 15


def test_answers_that_would_not_fit_in_memory_are_left_to_the_next_call(calls, monkeypatch):
    whole, n_calls = many(4), len(calls)
    monkeypatch.setattr(loop, "_MOST_ANSWER_BYTES", 1)
    assert many(4) == whole and len(calls) > 2 * n_calls


def test_a_fold_that_fails_is_named_and_loses_none_of_the_others_work(tmp_path, generations):  # noqa: F811
    def accuracy(truth, guess):
        if broken and generations and len(truth) == 34:  # the training rows of the third fold
            raise ZeroDivisionError
        return np.mean(truth == guess)

    rows, broken = planted(50), True
    run = partial(evaluate, quick(scoring=make_scorer(accuracy), n_jobs=2), *rows, KFold(3))
    with pytest.raises(InputError, match=r"^fold 3/3: scoring=.*ZeroDivisionError") as caught:
        run(checkpoint=tmp_path / "run")
    broken = False
    generations.clear()
    resumed = run(checkpoint=tmp_path / "run")
    assert generations == [1, 2, 3] and timeless(resumed) == timeless(run())
    finished = {name: fold.ga.C for name, fold in caught.value.finished.items()}
    assert finished == {"fold 1/3": resumed.folds[0].ga.C, "fold 2/3": resumed.folds[1].ga.C}


def test_the_hosts_work_runs_side_by_side_on_no_more_threads_than_allowed():
    def work(held, clock):
        with warnings.catch_warnings(action="ignore"):
            held.add(f"from {meeting.wait(60)}")
        return threading.get_ident()

    def steps(n_jobs):
        return n_jobs, (yield from with_notices(notices, work))

    meeting, notices = threading.Barrier(2), Notices()
    with pytest.warns(SearchWarning) as caught:
        n_jobs, threads = zip(*together(dict.fromkeys("abcdef", steps)), strict=True)
    assert (set(n_jobs), len(set(threads)), len(caught)) == ({1}, 2, 2)


def test_ctrl_c_does_not_wait_for_the_hosts_work_and_stops_its_clocks():
    def work(clock):
        clocks.append(clock.part(0.5))
        if meeting.wait(60):
            os.kill(os.getpid(), signal.SIGINT)
        released.wait(60)

    def steps(n_jobs):
        yield Compute(work)

    meeting, released, clocks = threading.Barrier(2), threading.Event(), []
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            together(dict.fromkeys("abc", steps))
        assert [clock.seconds_left for clock in clocks] == [0, 0]
    finally:
        released.set()
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("gpu", "fault", "calls"),
    [(False, None, [1] * 4), (True, None, [2, 2]), (True, ImportError, [1] * 4), (True, MemoryError, [1] * 4)],
)
def test_array_work_is_shared_on_a_card_and_falls_back_to_the_host(gpu, fault, calls, emulator):
    def doubled(items, clock, xp):
        if fault and xp is not np:
            raise fault
        sizes.append(len(items))
        return (2 * xp.asarray(items)).tolist()

    sizes, work = [], [(Compute(doubled, item=number), Clock()) for number in range(4)]
    work.append((Compute(lambda clock: "plain"), Clock()))
    assert computed(work, 2, bool, gpu) == [0, 2, 4, 6, "plain"] and sizes == calls


def test_an_evaluation_is_the_same_on_any_number_of_threads():
    runs = [
        evaluate(quick(engine="cpu", probability=True, n_jobs=n_jobs), named(X), y, 3, baselines=["linear"])
        for n_jobs in (1, 3)
    ]
    assert timeless(runs[0]) == timeless(runs[1])


def test_an_unforeseen_error_keeps_its_type_and_gets_a_note():
    def steps(divisor, n_jobs):
        return (yield Compute(lambda clock: 6 // divisor))

    with pytest.raises(ZeroDivisionError, match="in by 0") as caught:
        together({f"by {divisor}": partial(steps, divisor) for divisor in (2, 0, 3)})
    assert caught.value.finished == {"by 2": 3, "by 3": 2}
