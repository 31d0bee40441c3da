import math
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from gasvm_gpu import cross_validate_batch
from gasvm_gpu.core.problem import Scores
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines import choice
from gasvm_gpu.engines.agreement import Agreement, trial
from gasvm_gpu.engines.choice import choose_engine, engine_for
from gasvm_gpu.engines.cuda import device
from gasvm_gpu.engines.evaluator import Evaluator
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import EngineUnavailableError, InputError, Notices, SearchWarning
from gasvm_gpu.svm.kernels import Kernel
from tests.engines.reference import Case
from tests.tables import planted, quick


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    """No card and no CuPy, whatever this machine has."""
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(device, "DRIVER_FILES", [tmp_path / path.name for path in device.DRIVER_FILES])
    monkeypatch.setattr(choice, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    choice._fault.cache_clear()
    yield
    choice._fault.cache_clear()


class Sound:
    """Takes the place of a GPU's scorer."""

    def __init__(self, *resources, n_threads=1, variant=None, check=lambda variant: None):
        self.variant, self.check = variant, check

    def prepare(self, problem):
        variant = self.variant or ("a large solver" if problem.n_rows > 100 else "a small solver")
        self.check(variant)
        return variant

    def score(self, jobs, poll=lambda n_fits: None):
        scores = [self.score_job(job) for job in jobs]
        poll(sum(job.n_fits for job in jobs))
        return scores

    def score_job(self, job, **changes):
        return SklearnScorer(1).score([replace(job, candidates=replace(job.candidates, **changes))])[0]


class WrongPredictions(Sound):
    def score_job(self, job):
        return super().score_job(job, gamma=job.candidates.gamma * 30)


class WrongCounts(Sound):
    def score_job(self, job):
        scores = super().score_job(job)
        return replace(scores, confusion=scores.confusion[..., ::-1])


class WrongTubes(Sound):
    def score_job(self, job):
        return super().score_job(job, epsilon=job.candidates.C)


class WrongLaplace(Sound):
    def score_job(self, job):
        kernel = Kernel() if job.problem.kernel.name == "laplace" else job.problem.kernel
        return super().score_job(replace(job, problem=replace(job.problem, kernel=kernel)))


class Crashing(Sound):
    def score_job(self, job):
        raise RuntimeError("illegal memory access")


class WrongChildren(Evaluator):
    def breed(self, requests):
        super().breed([replace(request, number=2 * request.number) for request in requests])
        self._generations = dict(zip(requests, self._generations.values(), strict=True))


class WrongWhenLarge(WrongPredictions):
    def score_job(self, job):
        return (WrongPredictions if self.variant == "a large solver" else Sound).score_job(self, job)


def install_gpu(monkeypatch, scorer, evaluator=Evaluator):
    monkeypatch.setattr("gasvm_gpu.engines.cuda.device.require_gpu", lambda: "Test card")
    monkeypatch.setattr("gasvm_gpu.driver.host.cupy", lambda: np)
    monkeypatch.setattr("gasvm_gpu.engines.cuda.scorer.CudaScorer", scorer)
    monkeypatch.setattr("gasvm_gpu.engines.cuda.islands.DeviceEvaluator", evaluator)
    monkeypatch.setattr("gasvm_gpu.engines.cuda.workspace.VARIANTS", ("a small solver", "a large solver"))


def test_without_a_gpu_auto_takes_the_cpu_and_says_why_without_a_warning(recwarn):
    engine = choose_engine("auto", 3)
    assert (engine.name, engine.detail) == ("cpu", "3 threads; chosen because no NVIDIA GPU was found")
    assert not recwarn


@pytest.mark.parametrize("sign", ["nvidiactl", "libcuda.so.1", "nvcuda.dll"], ids=["Linux", "WSL2", "Windows"])
def test_a_card_without_cupy_is_passed_over_with_the_install_command_each_time(tmp_path, sign):
    (tmp_path / sign).touch()
    for _ in range(2):
        with pytest.warns(SearchWarning, match=r"passed over.*pip install"):
            assert choose_engine("auto").name == "cpu"


@pytest.mark.parametrize("name", ["cuda", "cuml"])
def test_an_engine_asked_for_by_name_never_falls_back(name):
    with pytest.raises(EngineUnavailableError, match="pip install"):
        quick(engine=name).fit(*planted())
    with pytest.raises(EngineUnavailableError, match="pip install"):
        cross_validate_batch(*planted(), 1, 1, engine=name)


def test_auto_checks_a_gpu_once_and_then_trusts_it(monkeypatch):
    install_gpu(monkeypatch, Sound)
    assert choose_engine("auto").detail == "Test card; chosen because it passed a check against the CPU"
    monkeypatch.setattr(choice, "trial", lambda *_: pytest.fail("checked again"))
    assert choose_engine("auto").scorer().prepare(SMALL) == "a small solver"


def test_auto_checks_the_solver_that_a_table_needs_and_selfcheck_all(monkeypatch):
    install_gpu(monkeypatch, WrongWhenLarge)
    large, fault = Case.of(60, 60).problem, "with a large solver, its predictions equal"
    assert fault in trial(choose_engine("cuda")).fault
    with pytest.warns(SearchWarning, match=fault):
        assert choose_engine("auto", problem=large).name == "cpu"
    with pytest.raises(EngineUnavailableError, match=fault):
        choose_engine("auto").prepare(large)


@pytest.mark.parametrize(
    ("scorer", "evaluator", "cause"),
    [
        (WrongPredictions, Evaluator, "predictions equal scikit-learn's on only"),
        (WrongCounts, Evaluator, "fitness differs"),
        (WrongTubes, Evaluator, "regression with the poly kernel differs"),
        (WrongLaplace, Evaluator, "regression with the laplace kernel differs"),
        (Sound, WrongChildren, "operators differ"),
        (Crashing, Evaluator, "RuntimeError: illegal memory access"),
    ],
)
def test_auto_passes_over_a_faulty_gpu_with_the_cause(monkeypatch, scorer, evaluator, cause):
    install_gpu(monkeypatch, scorer, evaluator)
    with pytest.warns(SearchWarning, match=cause):
        assert choose_engine("auto").name == "cpu"


@pytest.fixture
def rivals(monkeypatch):
    """On a made-up clock, `cuda` takes half a second a batch, and the others a tenth for each candidate."""
    state = SimpleNamespace(now=0.0, cuda_seconds=0.5, batches=[])

    class Cuda(Sound):
        def score_job(self, job):
            state.now += state.cuda_seconds
            return super().score_job(job)

    class Rival(Sound):
        def score_job(self, job):
            state.now += 0.1 * len(job.candidates)
            state.batches.append(len(job.candidates))
            return super().score_job(job)

    install_gpu(monkeypatch, Cuda)
    monkeypatch.setattr("gasvm_gpu.engines.cuml.require_cuml", lambda: "Test cuML")
    monkeypatch.setattr("gasvm_gpu.engines.cuml.CumlScorer", Rival)
    monkeypatch.setattr("gasvm_gpu.engines.cpu.scorer.CpuScorer", Rival)
    monkeypatch.setattr(choice, "time", SimpleNamespace(perf_counter=lambda: state.now))
    monkeypatch.setattr(choice, "FEWEST_ROWS", 30)
    return state


LARGE, SMALL = Case.of(15, 15).problem, Case.of(14, 15, 14).problem


@pytest.mark.parametrize(("problem", "rival"), [(LARGE, "cuml"), (SMALL, "cpu")])
@pytest.mark.parametrize("batch_size", [4, 6, 12])
def test_auto_takes_the_cpu_or_for_a_large_table_cuml_where_it_is_faster(rivals, problem, rival, batch_size):
    engine = choose_engine("auto", 1, problem=problem, batch_size=batch_size)
    assert (engine.name, "was faster" in engine.detail) == ((rival, True) if batch_size < 5 else ("cuda", False))


def test_a_verdict_is_kept_whatever_a_later_timing_would_say_so_that_a_seed_repeats(rivals, monkeypatch, tmp_path):
    assert choose_engine("auto", 1, problem=SMALL).name == "cpu"
    rivals.cuda_seconds, rivals.batches = 0, []
    assert choose_engine("auto", 1, problem=SMALL).name == "cpu"
    rivals.cuda_seconds = 0.5
    monkeypatch.setattr(
        choice, "user_cache_path", lambda *_, **__: next((tmp_path / "cache").iterdir()) / "cannot be made"
    )
    assert choose_engine("auto", 1, problem=SMALL).name == "cuda"
    assert not rivals.batches


def test_a_search_and_a_batch_tell_auto_their_size(rivals):
    rivals.cuda_seconds = 3  # what the rival takes for five islands of six chromosomes
    assert quick(engine="auto", population_size=4).fit(*planted()).engine_ == "cuml"
    assert quick(engine="auto", population_size=8).fit(*planted()).engine_ == "cuda"
    cross_validate_batch(*planted(), C=[1, 2, 3], gamma=1)
    assert rivals.batches[-3:] == [3, 3, 3]


@pytest.mark.parametrize(
    ("kernel", "engine"),
    [("auto", "cuml"), (["rbf", "linear"], "cuml"), ("laplace", "cpu"), (["rbf", "laplace"], "cpu")],
)
def test_auto_never_takes_cuml_for_a_named_kernel_that_it_lacks(rivals, kernel, engine):
    assert engine_for(Settings(kernel=kernel, n_jobs=1), Notices(), LARGE).name == engine


def test_auto_takes_another_engine_for_a_table_that_cuda_cannot_hold(rivals, monkeypatch):
    class Cramped(Sound):
        def prepare(self, problem):
            if problem.n_rows in (LARGE.n_rows, SMALL.n_rows):
                raise InputError("this problem needs more")
            return super().prepare(problem)

    install_gpu(monkeypatch, Cramped)
    with pytest.warns(SearchWarning, match="this problem needs more"):
        assert [choose_engine("auto", 1, problem=problem).name for problem in (LARGE, SMALL)] == ["cuml", "cpu"]


@pytest.mark.parametrize("name", ["cuda", "cuml", "cpu"])
def test_each_engine_can_be_timed(cuml_on_path, name):
    assert 0 < choice._seconds(choose_engine(name, 1), choice._work(LARGE, 2, 2), math.inf) < math.inf


def test_an_unknown_engine_is_refused_with_the_choices():
    with pytest.raises(InputError, match="choose from auto, cuda, cuml, cpu, sklearn"):
        choose_engine("gpu")


@pytest.mark.parametrize(("wrong", "holds"), [([2] * 100, True), ([3] * 100, False), ([30], True), ([31], False)])
def test_agreement_has_a_floor_overall_and_one_for_each_candidate(wrong, holds):
    predictions = np.arange(1001) < np.pad(wrong, (0, 100 - len(wrong)))[:, None]
    ours, reference = (Scores(None, None, None, values) for values in (predictions, np.zeros_like(predictions)))
    assert Agreement.between(ours, reference).holds is holds
