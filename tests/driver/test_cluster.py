"""Whole searches on Dask's workers."""

import os
import signal
import threading
import time
from dataclasses import replace
from functools import partial

import pytest

from gasvm_gpu import evaluate
from gasvm_gpu.driver import checkpoint
from gasvm_gpu.driver.steps import Compute, Keep
from gasvm_gpu.errors import InputError, SearchWarning
from tests.driver.checkpoints import states_in
from tests.driver.test_together import SETTINGS, together
from tests.evaluation.fixtures import generations, small_grid, timeless  # noqa: F401
from tests.tables import named, planted, quick

distributed = pytest.importorskip("distributed")

from tests.engines.test_dask import local_client  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
X, y = planted()


@pytest.fixture
def client():
    with local_client(2) as client:
        yield client


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def whereabouts(n_jobs):
    yield from ()
    try:
        return distributed.get_worker().address
    except ValueError:
        return "here"


def endless(n_jobs):
    yield Keep("begun", dict)
    while True:
        yield Compute(lambda clock: time.sleep(0.01))


def on_any_worker_but(address, n_jobs):
    yield Keep("begun", dict)
    while distributed.get_worker().address == address:
        yield Compute(lambda clock: time.sleep(0.01))
    return distributed.get_worker().address


def test_searches_are_dealt_out_whole_if_each_worker_can_have_one(client):
    settings = replace(SETTINGS, scheduler=client)
    assert set(together(dict.fromkeys("abc", whereabouts), settings=settings)) == set(client.nthreads())
    assert together({"a": whereabouts}, settings=settings) == ["here"]


def test_an_evaluation_equals_a_local_one_is_heard_and_reaches_the_checkpoint(client, tmp_path, generations):  # noqa: F811
    def run(**settings):
        model = quick(engine="cpu", **settings)
        return timeless(evaluate(model, named(X).assign(same=1.0), y, 3, checkpoint=path, baselines=["linear"]))

    path = tmp_path / "run"
    with pytest.warns(SearchWarning, match="left out"):
        remote = run(scheduler=client)
    generations.clear()
    assert remote == run() == run(scheduler=client.scheduler.address) and not generations
    path = None
    assert remote == run()


def test_a_refusal_on_the_workers_keeps_its_words(client):
    with pytest.raises(InputError, match=r"^keep_features: no column 'z'"):
        evaluate(quick(keep_features=["z"], scheduler=client), named(X), y, 2)


def test_ctrl_c_stops_the_workers_and_keeps_what_they_had_reached(client, tmp_path, monkeypatch):
    def interrupt():
        wait_until(lambda: len(states_in(tmp_path / "run")) == 2)
        os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            together(dict.fromkeys("ab", endless), tmp_path / "run", replace(SETTINGS, scheduler=client))
    finally:
        signal.signal(signal.SIGINT, before)
    wait_until(lambda: not any(worker.active_keys for worker in client.cluster.workers.values()))


def test_the_searches_of_a_worker_that_is_lost_go_to_another(client, tmp_path, monkeypatch):
    def close():
        wait_until(lambda: len(states_in(tmp_path / "run")) == 2)
        client.sync(lost.close, executor_wait=False)

    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)
    lost, other = client.cluster.workers.values()
    searches = dict.fromkeys("ab", partial(on_any_worker_but, lost.address))
    threading.Thread(target=close).start()
    assert together(searches, tmp_path / "run", replace(SETTINGS, scheduler=client)) == [other.address] * 2
