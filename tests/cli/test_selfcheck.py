import json
from dataclasses import replace

import pytest
from sklearn.svm import SVC

from gasvm_gpu.engines import choice, sklearn
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import EngineUnavailableError


class Wrong(SklearnScorer):
    def score(self, jobs, *poll):
        spoilt = [replace(job, candidates=replace(job.candidates, gamma=job.candidates.gamma * 1000)) for job in jobs]
        return super().score(spoilt, *poll)


def crash():
    raise RuntimeError("no kernel image")


@pytest.fixture
def engines(monkeypatch):
    """The scorer of each engine that the machine is to have."""
    reference, scorers = choice.choose_engine("sklearn", 1), {"sklearn": lambda: SklearnScorer(1)}

    def choose(name, notices=None):
        if name not in scorers:
            raise EngineUnavailableError(f"install {name}")
        return replace(reference, name=name, scorer=scorers[name])

    monkeypatch.setattr("gasvm_gpu.cli.bench.choose_engine", choose)
    return scorers


def test_an_absent_engine_is_explained_and_is_no_failure(gasvm, engines):
    result = gasvm("selfcheck")
    lines = {line.split()[0]: " ".join(line.split()[1:]) for line in result.out.splitlines()}
    assert (result.status, lines["cuda"]) == (0, "unavailable install cuda")
    assert lines["sklearn"].startswith("ok")


def test_an_absent_engine_asked_for_by_name_is_an_error(gasvm, engines):
    assert gasvm("selfcheck", "--engine", "cuda").refusal == "error: install cuda"


@pytest.mark.parametrize(("scorer", "cause"), [(lambda: Wrong(1), "on only"), (crash, "no kernel")])
def test_an_engine_that_is_wrong_or_crashes_fails_the_check(gasvm, engines, scorer, cause):
    engines["cuda"] = scorer
    result = gasvm("selfcheck", "--engine", "cuda", "--json")
    verdict = json.loads(result.out)["engines"]["cuda"]
    assert (result.status, verdict["status"]) == (1, "failed")
    assert cause in verdict["detail"]


def test_a_faulty_scikit_learn_is_caught_by_the_numpy_solver(gasvm, monkeypatch):
    assert "equal the NumPy solver's on" in gasvm("selfcheck", "--engine", "sklearn").out
    monkeypatch.setattr(sklearn, "SVC", lambda gamma, **settings: SVC(gamma=1000 * gamma, **settings))
    result = gasvm("selfcheck", "--engine", "sklearn")
    assert result.status == 1 and "equal the NumPy solver's on only" in result.out
