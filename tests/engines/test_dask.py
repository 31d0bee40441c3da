"""On real clusters on loopback. One has processes, which can be killed; the others live in this process."""

import gc
import logging
import os
import signal
import socket
import sys
import time
from contextlib import contextmanager
from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from gasvm_gpu.batch import table_problem
from gasvm_gpu.core.problem import Candidates, Scores
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import EngineUnavailableError, InputError
from gasvm_gpu.evaluation.speed import Workload
from gasvm_gpu.features.table import as_table
from gasvm_gpu.targets import Classes
from tests.engines.reference import KERNELS, MILD, Bound, Regression, assert_same, with_epsilon
from tests.tables import planted, quick, result

distributed = pytest.importorskip("distributed")

from gasvm_gpu.engines.dask import cluster as dask_cluster  # noqa: E402
from gasvm_gpu.engines.dask import worker as dask_worker  # noqa: E402
from gasvm_gpu.engines.dask.scorer import deal  # noqa: E402

ENGINE_OF_REQUEST = dask_worker.EngineRequest.engine


@contextmanager
def local_client(n_workers, processes=False, threads=1, **settings):
    with (
        distributed.LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads,
            processes=processes,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            **settings,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def processes():
    with local_client(2, processes=True) as client:
        yield client


@pytest.fixture
def client():
    with local_client(2, threads=2) as client:
        yield client


@pytest.fixture(scope="module")
def work():
    X, y = planted(n_classes=3)
    return Workload.standard(table_problem(as_table(X), Classes.of(y, len(y))), 24)


def scorer_on(scheduler, work, name="sklearn"):
    return Bound(choose_engine(name, 1, scheduler).scorer(), work.problem)


def assert_as_local(scores, work, task, name="sklearn"):
    local = Bound(choose_engine(name, 1).scorer(), work.problem).score(work.candidates, task)
    for field in fields(Scores):
        np.testing.assert_array_equal(getattr(scores, field.name), getattr(local, field.name), strict=True)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def change_engines(monkeypatch, change):
    """For workers in this process."""

    def changed(name, n_jobs, **options):
        return change(choose_engine("sklearn", n_jobs))

    def engine(request, worker):
        return ENGINE_OF_REQUEST(replace(request, choose=changed), worker)

    monkeypatch.setattr(dask_worker.EngineRequest, "engine", engine)


@pytest.mark.parametrize("name", ["sklearn", "cpu"])
def test_scores_equal_the_local_ones_bit_for_bit(processes, work, name):
    counts = []
    task = Task(work.task.folds, tol=1e-2, keep_predictions=True, keep_decisions=True)
    Bound(choose_engine(name, 1).scorer(), work.problem).score(
        work.candidates[:1], task
    )  # so that only one process compiles
    scores = scorer_on(processes, work, name).score(work.candidates, task, counts.append)
    assert_as_local(scores, work, task, name)
    assert sum(counts) == work.n_fits


@pytest.mark.parametrize("weighted", [False, True])
def test_jobs_of_different_tables_go_out_as_one_batch_and_score_as_they_do_alone(client, monkeypatch, weighted):
    case, other, polls = Regression.of(30, KERNELS[3], weighted=weighted), Regression.of(21, n_splits=2), []
    jobs = [Job(each.problem, with_epsilon(part), each.task()) for each, part in [(case, MILD), (case, MILD[:0])]]
    jobs.append(Job(other.problem, with_epsilon(MILD[1:]), other.task(keep_decisions=False)))
    scorer, launched = scorer_on(client, case).scorer, []
    launch = scorer._launch
    monkeypatch.setattr(scorer, "_launch", lambda part, *rest: launched.append(part) or launch(part, *rest))
    together = scorer.score(jobs, polls.append)
    assert launched == [0, 1] and sum(polls) == 4 * 3 + 3 * 2
    for scores, job in zip(together, jobs, strict=True):
        assert_same(scores, *SklearnScorer(1).score([job]))


def pause(worker):
    worker.memory_manager.memory_pause_fraction = False  # or Dask would soon let it go on
    worker.loop.add_callback(setattr, worker, "status", distributed.Status.paused)
    eventually(lambda: worker.status.name == "paused")


def test_a_paused_workers_parts_go_to_another_and_with_all_paused_the_cause_is_named(client, work, monkeypatch):
    monkeypatch.setattr(dask_cluster, "OUTAGE_SECONDS", 1)
    scorer, task, (first, second) = scorer_on(client, work), Task(work.task.folds), client.cluster.workers.values()
    send = client.submit

    def submit_and_pause(*call, **placement):
        """The worker pauses as its part arrives, before the scheduler hears of it."""
        if first.status.name == "running" and placement["workers"] == [first.address]:
            first.state.running = False
            future = send(*call, **placement)
            eventually(lambda: future.key in first.state.tasks)
            pause(first)
            return future
        return send(*call, **placement)

    monkeypatch.setattr(client, "submit", submit_and_pause)
    assert_as_local(scorer.score(work.candidates, task), work, task)
    assert first.status.name == "paused"
    pause(second)
    eventually(lambda: not client.cluster.scheduler.running)
    with pytest.raises(EngineUnavailableError, match="paused for lack of memory"):
        scorer.score(work.candidates, task)


def test_the_kernel_cache_keeps_to_the_workers_memory_limit(work):
    room = 200 << 20
    with local_client(1, memory_limit=int((psutil.Process().memory_info().rss + room) / 0.7)) as client:
        scorer = scorer_on(client, work)
        (resident,) = (each for (token, _), each in dask_worker._RESIDENTS.items() if token == scorer.scorer._token)
        assert 50 < resident._scorer._cache_mib < 150


@pytest.mark.parametrize(("name", "n_jobs", "expected"), [("cpu", None, 1), ("cuml", None, None), ("cuml", 3, 3)])
def test_cumls_fits_overlap_on_a_worker_of_one_thread(name, n_jobs, expected):
    worker = SimpleNamespace(state=SimpleNamespace(nthreads=1), memory_manager=SimpleNamespace(memory_limit=None))
    assert dask_worker.EngineRequest(lambda name, n_jobs, **_: n_jobs, name, n_jobs).engine(worker) == expected


def test_a_search_on_islands_gives_the_local_result(processes):
    X, y = planted(n_columns=3)
    on_cluster, local = (quick(strategy="auto", scheduler=each) for each in (processes.scheduler.address, None))
    assert result(on_cluster.fit(X, y)) == result(local.fit(X, y))


def test_another_version_on_a_worker_or_the_scheduler_is_refused(processes, monkeypatch):
    def set_version(version):
        import gasvm_gpu

        gasvm_gpu.__version__ = version

    worker, ours = next(iter(processes.nthreads())), dask_cluster.__version__
    processes.run(set_version, "0.0.1", workers=[worker])
    try:
        with pytest.raises(EngineUnavailableError, match=f"worker at {worker} has gasvm-gpu 0.0.1; install {ours}"):
            choose_engine("sklearn", 1, processes)
    finally:
        processes.run(set_version, ours)
    monkeypatch.setattr("gasvm_gpu.__version__", "0.0.2")  # the scheduler is in this process
    with pytest.raises(EngineUnavailableError, match=r"scheduler at .* has gasvm-gpu 0\.0\.2"):
        choose_engine("sklearn", 1, processes)


def test_a_worker_killed_in_a_batch_changes_nothing(processes, work):
    scorer, pids, killed = scorer_on(processes, work), processes.run(os.getpid), []

    def kill_the_first_holder_of_the_table(n_finished):
        if n_finished and not killed:
            original = scorer.scorer._problems[work.problem][None]
            killed.append(processes.who_has(original)[original.key][0])
            os.kill(pids[killed[0]], signal.SIGKILL)

    task = Task(work.task.folds, keep_decisions=True)
    assert_as_local(scorer.score(work.candidates, task, kill_the_first_holder_of_the_table), work, task)
    assert_as_local(scorer.score(work.candidates, task), work, task)
    assert killed[0] not in processes.nthreads()


def test_a_worker_gets_the_table_once_whatever_the_folds(client, work, monkeypatch):
    made = []
    change_engines(monkeypatch, lambda engine: made.append(engine.detail) or engine)
    engine = choose_engine("sklearn", None, client)
    made.clear()
    scorer = Bound(engine.scorer(), work.problem)
    assert len(made) == 2  # before any batch, and so outside a time limit
    for seed in range(3):
        task = Task(Workload.standard(work.problem, 1, seed).task.folds, keep_predictions=True)
        assert_as_local(scorer.score(work.candidates[:4], task), work.first(4), task)
        client.amm.run_once()  # Dask's sweep for spare copies
    assert made == ["2 threads"] * 2
    fetched = [
        key for worker in client.cluster.workers.values() for log in worker.transfer_incoming_log for key in log["keys"]
    ]
    assert fetched.count(scorer.scorer._problems[work.problem][None].key) == 1
    assert len(scorer.score(work.candidates[:0], task).confusion) == 0


def test_quick_fits_go_out_in_fewer_parts_and_score_the_same(client, work, monkeypatch):
    scorer, task, launched = scorer_on(client, work), Task(work.task.folds, keep_predictions=True), []
    launch = scorer.scorer._launch
    monkeypatch.setattr(scorer.scorer, "_launch", lambda part, *rest: launched.append(part) or launch(part, *rest))
    monkeypatch.setattr("gasvm_gpu.engines.dask.scorer._PART_SECONDS", 1e6)
    for _ in range(2):
        assert_as_local(scorer.score(work.candidates, task), work, task)
    assert launched == [*range(6), *range(2)]  # the first batch has no rate to go by


def test_abandoned_work_stops_on_the_workers_and_the_scorer_goes_on(client, work, monkeypatch, caplog):
    running = []

    class Endless(SklearnScorer):
        def score(self, jobs, poll):
            running.append(self)
            try:
                while jobs[0].task.max_iter == 1:
                    poll(0)
                    time.sleep(0.01)
                return super().score(jobs, poll)
            finally:
                running.remove(self)

    def interrupt(n_finished):
        if len(running) == 2:
            raise KeyboardInterrupt

    change_engines(monkeypatch, lambda engine: replace(engine, scorer=lambda: Endless(1)))
    scorer, task = scorer_on(client, work), Task(work.task.folds)
    with pytest.raises(KeyboardInterrupt):
        scorer.score(work.candidates, replace(task, max_iter=1), interrupt)
    eventually(lambda: not running)
    assert_as_local(scorer.score(work.candidates[:4], task), work.first(4), task)
    gc.collect()
    assert "never retrieved" not in caplog.text


@pytest.mark.parametrize("by_address", [True, False])
def test_dropping_the_scorer_frees_the_workers_and_closes_only_our_connection(client, work, by_address):
    scheduler, workers = client.cluster.scheduler, client.cluster.workers.values()
    before = set(scheduler.clients)
    scorer = scorer_on(scheduler.address if by_address else client, work)
    scorer.score(work.candidates[:4], Task(work.task.folds))
    assert all(worker.data for worker in workers)
    assert len(scheduler.clients) == len(before) + by_address
    gc.disable()  # it must not take a collection, which may be long in coming
    try:
        del scorer
        eventually(lambda: not any(worker.data for worker in workers) and set(scheduler.clients) == before)
    finally:
        gc.enable()
    assert client.submit(abs, -1).result() == 1


def test_workers_with_different_engines_are_refused_also_later(client, work, monkeypatch):
    chosen, names = choose_engine("sklearn", 1, client), iter(["cuda", "cpu", "cuda", "cuda"])
    change_engines(monkeypatch, lambda engine: replace(engine, name=next(names)))
    with pytest.raises(EngineUnavailableError, match="differ in their engines"):
        choose_engine("auto", 1, client)
    with pytest.raises(EngineUnavailableError, match=r"cuda at .*, sklearn elsewhere"):
        Bound(chosen.scorer(), work.problem)


def test_an_engine_that_a_worker_lacks_is_refused(client, monkeypatch):
    def lack(engine):
        raise EngineUnavailableError("install CuPy")

    change_engines(monkeypatch, lack)
    with pytest.raises(EngineUnavailableError, match=r"on the Dask worker at .*, install CuPy"):
        choose_engine("cuda", 1, client)


def test_a_cluster_with_no_workers_is_refused_at_the_start_and_later(client, work, monkeypatch):
    monkeypatch.setattr(dask_cluster, "OUTAGE_SECONDS", 1)
    scorer = scorer_on(client, work)
    client.cluster.scale(0)
    eventually(lambda: not client.nthreads())
    with pytest.raises(EngineUnavailableError, match="has no workers; start one"):
        choose_engine("sklearn", 1, client)
    with pytest.raises(EngineUnavailableError, match="no workers left"):
        scorer.score(work.candidates, Task(work.task.folds))


def test_a_cluster_that_ends_in_a_batch_is_reported(client, work):
    scorer, cluster = scorer_on(client.scheduler.address, work), client.cluster
    with pytest.raises(EngineUnavailableError, match="stopped working"):
        scorer.score(work.candidates, Task(work.task.folds), lambda n_finished: cluster.close())


def test_a_silent_scheduler_is_reported(monkeypatch):
    monkeypatch.setattr(dask_cluster, "FIRST_ANSWER_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(EngineUnavailableError, match=f"no Dask scheduler answers at '{address}'"):
            choose_engine("sklearn", 1, address)


def test_the_address_of_a_worker_is_refused(client):
    with pytest.raises(InputError, match="a Worker answers there"):
        choose_engine("sklearn", 1, next(iter(client.nthreads())))


@pytest.mark.parametrize("scheduler", ["", 8786, "nonsense://", "tcp://127.0.0.1:port"])
def test_what_is_no_address_is_refused(scheduler):
    with pytest.raises(InputError, match="give a running scheduler's address"):
        choose_engine("sklearn", 1, scheduler)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(EngineUnavailableError, match=r'pip install ".\[dask\]"'):
        choose_engine("sklearn", 1, "")


@pytest.mark.parametrize(("count", "n_parts"), [(1, 1), (5, 3), (30, 6), (1000, 18)])
def test_each_candidate_is_dealt_once_and_the_longest_go_first_to_different_workers(count, n_parts):
    candidates = Candidates(np.arange(1.0, count + 1), np.ones(count), np.ones((count, 1), bool))
    parts = [part[0] for part in deal([Job(None, candidates, None)], 3, 4)]
    assert (len(parts), sorted(np.concatenate(parts))) == (n_parts, list(range(count)))
    assert [part[0] for part in parts[:3]] == list(range(count)[::-1][:3])
