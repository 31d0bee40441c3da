"""What is particular to the `cuml` engine. Tests that take `cuml_library` also run on the real cuML."""

import importlib
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines import cuml as engine
from gasvm_gpu.engines import pair_fits
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.cuml import CumlScorer, require_cuml
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import EngineUnavailableError, InputError
from tests.engines.reference import Bound, assert_same

WAIT_SECONDS = 30  # reached only when a test fails

# The second gene has two columns. The last C is large enough to be fitted in float64.
CANDIDATES = Candidates(
    np.array([0.5, 8.0, 2.0**15]), np.array([0.5, 2.0, 8.0]), np.array([[1, 1, 1], [0, 1, 0], [1, 0, 1]], bool)
)


def make_problem(n_classes=3, n_rows=72):
    labels = (np.arange(n_rows) % n_classes).astype(np.int32)
    matrix = np.random.default_rng(0).random((n_rows, 4)) + 0.2 * labels[:, None]
    return Problem(matrix.astype(np.float32), labels, n_classes, np.array([0, 1, 1, 2], np.int32))


def scorer_of(problem, n_threads):
    return Bound(CumlScorer(n_threads), problem)


def make_task(problem, row_weights=1.0, n_splits=2, **settings):
    fold = np.arange(problem.n_rows) * n_splits // problem.n_rows
    held_out = fold == np.arange(n_splits)[:, None]
    folds = Folds.of(~held_out * row_weights, [np.flatnonzero(rows) for rows in held_out])
    return Task(folds, **{"keep_predictions": True, "keep_decisions": True, **settings})


def assert_like_scikit_learn(scores, problem, candidates, task):
    expected = Bound(SklearnScorer(1), problem).score(candidates, replace(task, tol=1e-6))
    assert scores.converged.all()
    np.testing.assert_allclose(scores.decisions, expected.decisions, rtol=0.01, atol=0.01, equal_nan=False)
    clear = (np.abs(expected.decisions) > 0.02).all(axis=2)
    np.testing.assert_array_equal(scores.predictions[clear], expected.predictions[clear])
    assert np.abs(scores.confusion - expected.confusion).sum() <= 2 * (~clear).sum()


@pytest.fixture
def before_fit(cuml_on_path, monkeypatch):
    """Takes a function of (svc, X), which is then called before each of the stand-in's fits."""
    svc_class = engine.cuml().svm.SVC
    fit = svc_class.fit

    def install(hook):
        def hooked(svc, X, y, sample_weight=None):
            hook(svc, X)
            return fit(svc, X, y, sample_weight)

        monkeypatch.setattr(svc_class, "fit", hooked)

    return install


@pytest.mark.parametrize("n_classes", [2, 4])
def test_weighted_pairs_have_scikit_learns_decision_values(cuml_library, n_classes):
    problem = make_problem(n_classes)
    task = make_task(problem, np.random.default_rng(1).choice([0, 0.25, 1, 3], problem.n_rows), tol=1e-4)
    assert_like_scikit_learn(scorer_of(problem, 3).score(CANDIDATES, task), problem, CANDIDATES, task)


def test_a_fit_that_uses_up_its_budget_has_not_converged(cuml_library):
    problem = make_problem()
    scorer = scorer_of(problem, 2)
    cut_short = scorer.score(CANDIDATES, make_task(problem, max_iter=3))
    assert not cut_short.converged.any()
    assert cut_short.n_iter.tolist() == [3 * 2 * problem.n_pairs] * 3
    assert scorer.score(CANDIDATES, make_task(problem, max_iter=2**40)).converged.all()


@pytest.mark.parametrize("keep_decisions", [True, False])
def test_scores_do_not_depend_on_threads(cuml_library, keep_decisions):
    problem = make_problem()
    task = make_task(problem, keep_decisions=keep_decisions)
    whole = scorer_of(problem, 1).score(CANDIDATES, task)
    assert_same(scorer_of(problem, 4).score(CANDIDATES, task), whole)


def test_the_table_is_uploaded_once(cuml_on_path):
    problem, uploaded = make_problem(), []
    scorer, task = scorer_of(problem, 1), make_task(problem)
    for _ in range(2):
        cuml_on_path.reset_counters()
        scorer.score(CANDIDATES, task)
        uploaded.append(cuml_on_path.counters.uploaded_bytes)
    assert uploaded[0] - uploaded[1] == problem.matrix.nbytes


def test_the_folds_of_one_candidate_are_in_flight_together_on_the_callers_device(before_fit):
    together, devices = threading.Barrier(3, timeout=WAIT_SECONDS), []
    before_fit(lambda svc, X: (together.wait(), devices.append(cupy().cuda.runtime.getDevice())))
    problem = make_problem(2)
    with cupy().cuda.Device(1):
        scorer_of(problem, 3).score(CANDIDATES[:1], make_task(problem, n_splits=3))
    assert devices == [1, 1, 1]


def test_each_stream_is_waited_for_before_another_reads_its_work(before_fit, monkeypatch):
    events = []

    def record(event):
        events.append((threading.current_thread(), event))

    before_fit(lambda svc, X: record("fit"))
    monkeypatch.setattr(cupy().cuda.Stream, "synchronize", lambda stream: record("wait"))
    problem = make_problem()
    scorer_of(problem, 2).score(CANDIDATES, make_task(problem))
    caller = threading.current_thread()
    assert events[0] == (caller, "wait")
    assert set(dict(events[1:]).values()) == {"wait"}  # each worker's last event


def test_fewer_fits_are_in_flight_when_memory_is_short(cuml_on_path, monkeypatch):
    counts, for_each = [], pair_fits.for_each
    monkeypatch.setattr(pair_fits, "for_each", lambda *given: (counts.append(given[2]), for_each(*given)))
    problem = make_problem(2)
    scorer, task = scorer_of(problem, 4), make_task(problem)
    plenty = scorer.score(CANDIDATES, task)
    for room in (2.5, 0.5):
        cuml_on_path.free_bytes = int(room * engine.fit_bytes(36, 36, 4))
        assert_same(scorer.score(CANDIDATES, task), plenty)
    assert counts == [4, 2, 1]


def test_fits_overlap_in_a_pool_that_the_driver_counts_as_taken(cuml_on_path, monkeypatch):
    counts, for_each = [], pair_fits.for_each
    monkeypatch.setattr(pair_fits, "for_each", lambda *given: (counts.append(given[2]), for_each(*given)))
    monkeypatch.setattr(cupy().cuda.runtime, "memGetInfo", lambda: (10 << 20, cuml_on_path.memory_bytes))
    problem = make_problem(2)
    scorer_of(problem, 3).score(CANDIDATES, make_task(problem))
    assert counts == [3]


def test_running_out_of_memory_is_explained(cuml_on_path):
    problem = make_problem(2, n_rows=1000)
    scorer = scorer_of(problem, 2)
    cuml_on_path.free_bytes = 300_000  # enough for our arrays, and not for cuML's cache
    with pytest.raises(InputError, match=r"ran out of memory.*fewer rows"):
        scorer.score(CANDIDATES, make_task(problem))


def test_an_abandoned_batch_starts_no_more_fits_and_leaves_the_scorer_usable(before_fit):
    started, release, workers = threading.Event(), threading.Event(), []
    before_fit(lambda svc, X: (workers.append(threading.current_thread()), started.set(), release.wait(WAIT_SECONDS)))

    def interrupt(n_finished):
        if started.is_set():
            raise KeyboardInterrupt

    problem = make_problem()
    scorer, task = scorer_of(problem, 1), make_task(problem, tol=1e-4)
    with pytest.raises(KeyboardInterrupt):
        scorer.score(CANDIDATES, task, interrupt)
    release.set()
    workers[0].join(WAIT_SECONDS)
    assert len(workers) == 1
    assert_like_scikit_learn(scorer.score(CANDIDATES, task), problem, CANDIDATES, task)


@pytest.mark.parametrize(
    ("weight", "types"), [(1, ["float32", "float32", "float64"]), (1000, ["float32", "float64", "float64"])]
)
def test_large_bounds_are_fitted_in_float64(before_fit, weight, types):
    seen = []
    before_fit(lambda svc, X: seen.append(X.dtype.name))
    problem = make_problem(2)
    scorer_of(problem, 1).score(CANDIDATES, make_task(problem, weight))
    assert seen[::2] == types


@pytest.mark.parametrize("working_set", [1024, 16], ids=["with an error", "in silence"])
def test_a_fit_that_stalls_in_float32_is_redone_in_float64(before_fit, monkeypatch, working_set):
    seen = []
    monkeypatch.setattr(engine.cuml().svm, "WORKING_SET", working_set)
    before_fit(lambda svc, X: seen.append(X.dtype.name))
    monkeypatch.setattr(engine, "precision", lambda *given: np.float32)
    problem = make_problem(2)
    candidates = Candidates(np.array([2.0**15]), np.array([2.0**-7]), np.ones((1, 3), bool))
    scores = scorer_of(problem, 1).score(candidates, make_task(problem))
    assert seen == ["float32", "float64"] * 2
    assert scores.converged.all()


def test_a_fit_that_gives_up_in_silence_in_float64_too_is_unconverged(before_fit):
    before_fit(lambda svc, X: setattr(svc, "max_iter", 3))
    problem = make_problem()
    assert not scorer_of(problem, 2).score(CANDIDATES, make_task(problem)).converged.any()


def failing_with(message):
    def fail(svc, X):
        raise RuntimeError(message)

    return fail


def test_a_fit_that_stalls_in_float64_too_is_unconverged_and_the_search_can_go_on(before_fit):
    before_fit(failing_with("exception occurred! SMO error: NaN found during fitting."))
    problem = make_problem()
    scores = scorer_of(problem, 2).score(CANDIDATES, make_task(problem))
    assert not scores.converged.any()
    assert (scores.decisions == -1).all() and not scores.predictions.any()


def test_other_errors_of_cuml_are_not_swallowed(before_fit):
    before_fit(failing_with("CUDA error: an illegal memory access"))
    problem = make_problem()
    with pytest.raises(RuntimeError, match="illegal memory access"):
        scorer_of(problem, 1).score(CANDIDATES, make_task(problem))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_the_cache_holds_whole_sets_of_rows_and_no_more_than_the_kernel_matrix_or_a_gibibyte(real):
    for n_rows in [*range(2, 200), *np.geomspace(200, 2e7, 300).astype(int).tolist()]:
        row_bytes = n_rows * np.dtype(real).itemsize
        held = int(np.float32(engine.cache_mib(n_rows, real)) * 2**20 / np.float32(row_bytes)) // 32 * 32
        assert 32 <= held < n_rows + 32
        assert held == 32 or held * row_bytes <= 2**30
        assert held >= n_rows or (held + 32) * row_bytes > 2**30


def test_loading_cuml_leaves_cupys_allocator_alone(cuml_on_path):
    allocator = cupy().cuda.get_allocator()
    assert require_cuml() == "cuML 26.10.00 on Emulated GPU"
    assert cupy().cuda.get_allocator() is allocator
    importlib.reload(sys.modules["cuml"])
    assert cupy().cuda.get_allocator() is not allocator  # so there was something to undo


def test_cuml_gets_a_pool_unless_the_user_chose_an_allocator(cuml_on_path):
    resources = importlib.import_module("rmm.mr")
    CumlScorer(1)
    assert isinstance(resources.get_current_device_resource(), resources.CudaAsyncMemoryResource)
    resources.set_current_device_resource(chosen := resources.ManagedMemoryResource())
    CumlScorer(1)
    assert resources.get_current_device_resource() is chosen


def test_a_driver_without_pools_still_scores(cuml_on_path):
    importlib.import_module("rmm.mr").POOLS_SUPPORTED = False
    problem = make_problem()
    assert scorer_of(problem, 2).score(CANDIDATES, make_task(problem)).converged.all()


def test_without_cuml_the_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuml", None)
    with pytest.raises(EngineUnavailableError, match=r'not installed.*pip install "\.\[cuml\]"'):
        require_cuml()


@pytest.mark.parametrize(
    ("source", "cause"),
    [("raise OSError('no libcublas.so.13')", "does not load.*libcublas"), ("__version__ = '25.12.00'", "not 25.12")],
)
def test_a_broken_or_old_cuml_is_refused_with_the_cause(cuml_on_path, monkeypatch, tmp_path, source, cause):
    (tmp_path / "cuml.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(EngineUnavailableError, match=f"{cause}.*pip install"):
        require_cuml()


@pytest.mark.parametrize(
    ("function", "careless", "complaint"),
    [
        ("cache_mib", lambda *given: 1024.0, "all of it is allocated"),
        ("cache_mib", lambda *given: 1e-3, "no room for one set"),
        ("pool_memory", lambda: None, "no pool"),
        ("on_thread_stream", lambda device: cupy().cuda.Device(device), "per-thread stream"),
    ],
)
def test_the_stand_in_objects_to_careless_use(cuml_on_path, monkeypatch, function, careless, complaint):
    monkeypatch.setattr(engine, function, careless)
    problem = make_problem()
    with pytest.raises(AssertionError, match=complaint):
        scorer_of(problem, 1).score(CANDIDATES, make_task(problem))
