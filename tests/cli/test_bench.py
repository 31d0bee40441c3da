import json
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import EngineUnavailableError
from gasvm_gpu.evaluation import speed as benchmark

SMALL = ["bench", "--example", "iris", "--population", "3", "--repeats", "1", "--jobs", "1", "--seconds", "0"]


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that was timed, by engine. Here `cpu` is right, `cuda` is wrong and `cuml` is absent."""
    sizes = {"cpu": [], "cuda": []}

    def choose(name, n_jobs):
        class Recording(SklearnScorer):
            def score(self, jobs):
                candidates, task = jobs[0].candidates, jobs[0].task
                if task.max_iter is None and not task.keep_predictions:
                    sizes[name].append(len(candidates))
                gamma = candidates.gamma * (1e6 if name == "cuda" else 1)
                return super().score([replace(jobs[0], candidates=replace(candidates, gamma=gamma))])

        if name not in sizes:
            raise EngineUnavailableError(f"install {name}")
        return replace(choose_engine("sklearn", 1), name=name, scorer=lambda: Recording(1))

    monkeypatch.setattr("gasvm_gpu.cli.bench.choose_engine", choose)
    return sizes


def test_an_engine_is_compared_with_svc_on_all_chromosomes(gasvm):
    result = gasvm(*SMALL, "--engines", "sklearn", "--json").json
    timing = result["engines"]["sklearn"]
    assert (result["fits"], result["svc"]["chromosomes"], timing["agreement"]) == (3 * 5 * 3, 3, 1)
    assert timing["over_svc"] == pytest.approx(result["svc"]["seconds"] / timing["seconds"])


@pytest.fixture
def small_jobs(monkeypatch):
    monkeypatch.setattr(
        benchmark, "JOBS", benchmark.JOBS | {"population": (4, 8), "evaluation": (2, 2), "searches": (2, 2)}
    )


def test_a_file_with_text_columns_gives_a_table(gasvm, loans, small_jobs):
    result = gasvm("bench", loans, "--ignore", "id", "--population", "2", "--engines", "cpu", "--jobs", "1")
    assert result.status == 0
    assert "loans.csv: 2 chromosomes, 10 fits" in " ".join(result.out.split())
    assert "agreement 100.00%" in " ".join(result.out.split()) and "a ten-fold evaluation" in result.out


@pytest.mark.parametrize("flags", [("--ignore", "event"), ("--event", "event")], ids=["regression", "survival"])
def test_a_measurement_or_a_time_is_timed_too(gasvm, tmp_path, small_jobs, flags):
    table = pd.DataFrame(np.random.default_rng(0).random((60, 3))).add_prefix("x")
    table.assign(event=(np.arange(60) % 3 > 0) * 1, time=np.exp(table.sum(axis=1))).to_csv(
        tmp_path / "t.csv", index=False
    )
    result = gasvm(
        "bench", tmp_path / "t.csv", *flags, "--population", "4", "--engines", "cpu", "--seconds", "600", "--json"
    )
    timing = result.json["engines"]["cpu"]
    assert (timing["status"], timing["agreement"], result.json["fits"]) == ("ok", 1, 20)
    assert {job: own["share"] for job, own in timing["jobs"].items()} == dict.fromkeys(benchmark.JOBS, 1)


def test_where_svc_takes_a_part_the_ratio_is_on_that_part(gasvm, batches, monkeypatch):
    monkeypatch.setattr(import_module("gasvm_gpu.cli.bench"), "SVC_SECONDS", 0)
    result = gasvm(*SMALL, "--engines", "cpu", "--json").json
    timing = result["engines"]["cpu"]
    assert (result["svc"]["chromosomes"], sorted(batches["cpu"])) == (1, [1, 3])
    assert timing["over_svc"] == pytest.approx(result["svc"]["seconds"] / timing["equal_work_seconds"])
    assert "s for the first 1" in gasvm(*SMALL, "--engines", "cpu").out


def test_an_engine_that_disagrees_is_not_timed_and_fails_the_command(gasvm, batches):
    result = gasvm(*SMALL, "--json")
    engines = json.loads(result.out)["engines"]
    assert {name: timing["status"] for name, timing in engines.items()} == {
        "cpu": "ok",
        "cuda": "disagrees",
        "cuml": "unavailable",
    }
    assert (result.status, batches["cuda"], engines["cuda"]["seconds"]) == (1, [], None)
    assert "cuda disagrees" in " ".join(gasvm(*SMALL).out.split())


def test_an_absent_engine_asked_for_by_name_is_an_error(gasvm, batches):
    assert gasvm(*SMALL, "--engines", "cpu,cuml").refusal == "error: install cuml"


@pytest.mark.parametrize(("names", "cause"), [("gpu", "no engine 'gpu'"), (",", "names none")])
def test_a_bad_list_of_engines_is_refused(gasvm, names, cause):
    assert cause in gasvm(*SMALL, "--engines", names).refusal
