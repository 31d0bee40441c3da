"""A whole fit with the default method: rival kernels, fitted coefficients and each island's weighted columns."""

import numpy as np
import pytest

from gasvm_gpu import GASVMClassifier
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Evolve, Job
from gasvm_gpu.errors import InputError
from tests.tables import planted

X, Y = planted(n_rows=24, n_columns=3)


def fitted(engine, **settings):
    return GASVMClassifier(
        engine=engine, n_jobs=1, population_size=4, max_generations=2, random_state=0, **settings
    ).fit(X, Y)


@pytest.fixture
def calls(emulator, monkeypatch):
    """The requests, launches and waits of each call of the engine."""
    seen, answer, emulator.find_races = [], Engine.answer, False

    def counted(engine, requests, *poll):
        emulator.reset_counters()
        answers = answer(engine, requests, *poll)
        seen.append((requests, emulator.counters.launches, emulator.counters.synchronisations))
        return answers

    monkeypatch.setattr(Engine, "answer", counted)
    return seen


@pytest.mark.parametrize(("engine", "kernels"), [("cuda", {"rbf", "linear", "laplace"}), ("cuml", {"rbf", "linear"})])
def test_a_default_fit_gives_the_model_that_the_cpu_gives(cuml_on_path, calls, engine, kernels):
    model = fitted(engine)
    jobs = [request for requests, _, _ in calls for request in requests if isinstance(request, Job)]
    assert {job.problem.kernel.name for job in jobs} == kernels
    assert any(job.task.keep_coefficients for job in jobs)
    if engine == "cuda":
        generations = [counts for requests, *counts in calls if isinstance(requests[0], Evolve)]
        assert len(generations) == 2 and (np.array(generations) <= (15, 3)).all(), generations

    expected = fitted("cpu", kernel=sorted(kernels))
    assert model.support_.tolist() == expected.support_.tolist()
    assert np.array_equal(model.predict(X), expected.predict(X))


@pytest.mark.parametrize("kernel", ["laplace", ["rbf", "laplace"]], ids=str)
def test_cuml_refuses_a_named_laplace_kernel_before_any_fit(cuml_on_path, calls, kernel):
    with pytest.raises(InputError, match="cuML has no laplace kernel"):
        fitted("cuml", kernel=kernel)
    assert not calls
