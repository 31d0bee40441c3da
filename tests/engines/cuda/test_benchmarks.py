"""The logic of bench/gpu_*.py, on the emulator. Its times mean nothing."""

import os
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from bench import gpu_check, gpu_speed, gpu_static, gpu_sweep, lean_design
from bench.gpu_check import Stage
from bench.workloads import search_range
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.cuda.transfer import Struct
from gasvm_gpu.engines.cuda.workspace import TUNING
from gasvm_gpu.evaluation.speed import Workload
from tests.engines.reference import Case
from tests.tables import planted

WORKLOAD = Workload.standard(Case.of(14, 12).problem, 2)


def engines():
    return [choose_engine(name, 1) for name in ("cuda", "cpu")]


def python(code):
    return sys.executable, "-S", "-c", code


def test_the_static_count_finds_two_barriers_or_more_in_a_step(emulator, capsys):
    entry = gpu_static.count_work(WORKLOAD)
    assert entry["agreement"]["holds"] and entry["fits"] == 10
    assert entry["barriers"] > 2 * (entry["smo_steps"] + entry["newton_steps"]) > 0
    gpu_static.print_work({"tiny": entry})
    assert "| tiny | 2 | 32 |" in capsys.readouterr().out


@pytest.mark.parametrize("tier", TUNING.tiers, ids=lambda tier: str(tier.threads))
def test_the_sweep_tries_each_size_of_a_tier_and_only_blocks_that_can_launch(tier):
    tiers = [tuning.tier(tier.max_rows) for _, tuning in gpu_sweep.variants(tier)]
    assert all(
        len({getattr(each, name) for each in tiers}) > 1 for name in vars(tier).keys() - {"max_rows", "in_shared"}
    )
    assert all(each.threads in range(32, min(1024, each.threads_per_multiprocessor) + 1, 32) for each in tiers)


def test_the_sweep_times_only_what_is_right_and_keeps_to_its_time(emulator, monkeypatch, capsys):
    wrong = replace(TUNING, pieces_per_block=2)

    class Spoilt(CudaScorer):
        def score(self, jobs, poll):
            (scores,) = super().score(jobs, poll)
            return [replace(scores, predictions=1 - scores.predictions) if self._tuning is wrong else scores]

    tunings = {"right": replace(TUNING, newton_cube_cost=0.0), "wrong": wrong}
    monkeypatch.setattr(gpu_sweep, "variants", lambda tier: tunings.items())
    monkeypatch.setattr(gpu_sweep, "CudaScorer", Spoilt)
    results = gpu_sweep.sweep(WORKLOAD, 600)
    assert results["right"]["seconds"] > 0 and results["wrong"]["fault"].startswith("WRONG")
    gpu_sweep.print_sweep("tiny", results)
    assert "| 1.00 | 1.00 |" in capsys.readouterr().out
    assert "not reached" in gpu_sweep.sweep(WORKLOAD, 0)["right"]["fault"]


def test_the_sweep_goes_on_after_a_refused_launch_and_stops_after_a_crash(emulator, monkeypatch):
    def fail(*given):
        raise RuntimeError("CUDA error")

    monkeypatch.setattr(gpu_sweep, "variants", lambda tier: ())
    monkeypatch.setattr(gpu_sweep, "_measure", fail)
    assert "does not run" in gpu_sweep.sweep(WORKLOAD, 600)[gpu_sweep.DEFAULT]["fault"]
    device = cupy().cuda.Device()
    device.synchronize, cupy().cuda.Device = fail, lambda: device
    with pytest.raises(RuntimeError, match="CUDA error"):
        gpu_sweep.sweep(WORKLOAD, 600)


def test_the_benchmark_times_whole_jobs_on_both_engines(emulator, monkeypatch, capsys):
    monkeypatch.setattr(gpu_speed, "Settings", partial(Settings, population_size=2, max_generations=1, kernel="rbf"))
    timings = gpu_speed.whole_jobs(engines(), *planted(n_rows=20), ["search"], 600)
    assert [own["share"] for own in timings["search"].values()] == [1, 1] and emulator.counters.launches
    gpu_speed.print_jobs("tiny", timings)
    assert "| search (1) |" in capsys.readouterr().out


def test_the_benchmark_times_the_prototype_where_it_is_found(emulator, monkeypatch, capsys):
    monkeypatch.setattr(lean_design, "ROWS_PER_THREAD", (8,))
    monkeypatch.setattr(gpu_speed, "_REPEATS", 1)
    rates = gpu_speed.fits_a_second(engines(), search_range(WORKLOAD.problem, 2), (2,))
    assert len(rates) == (4 if lean_design.launcher() else 2)
    assert all(own["agreement"] > 0.97 and own["2 at 0.001"] > 0 for own in rates.values())
    gpu_speed.print_rates("tiny", rates)
    assert "| 2 at 0.001 | 2 at 0.1 |" in capsys.readouterr().out


def test_the_benchmark_does_not_time_wrong_answers(emulator, monkeypatch):
    def spoilt(self, asked, poll):
        return solve(
            self, [(problem, Struct("Candidates", own, C=own.C / 1e9), task) for problem, own, task in asked], poll
        )

    solve = CudaScorer.solve
    monkeypatch.setattr(CudaScorer, "solve", spoilt)
    with pytest.raises(SystemExit, match="cuda predicts as SVC does on only"):
        gpu_speed.fits_a_second(engines(), WORKLOAD, (2,))


def test_the_check_goes_on_after_a_failure_and_tells_it_from_a_tool_that_cannot_run():
    passes, fails = python("pass"), python("raise SystemExit(3)")
    outcomes = gpu_check.run_stages(
        [
            Stage("hangs", python("import time; time.sleep(600)"), 0.1),
            Stage("fails", fails, 60, probe=passes),
            Stage("absent", fails, 60, probe=["no-such-sanitizer"]),
            Stage("broken", fails, 60, probe=fails),
            Stage("passes", passes, 60),
        ]
    )
    assert [outcome.split(":")[0] for outcome in outcomes.values()] == [*["FAILED"] * 2, *["not run"] * 2, "passed"]


def test_a_stage_that_is_out_of_time_may_report_and_is_killed_if_it_stays(monkeypatch, capfd):
    def wait(process, timeout=None):
        """The stage is out of time as soon as it has begun."""
        nonlocal printed
        while not printed:
            printed = capfd.readouterr().out
        return really_wait(process, timeout)

    printed, really_wait = "", subprocess.Popen.wait
    monkeypatch.setattr(subprocess.Popen, "wait", wait)
    monkeypatch.setattr(gpu_check, "_SECONDS_TO_REPORT", 1)
    code = "from signal import *; signal(SIGINT, lambda *_: print('report', flush=True)); print(flush=True)\n"
    assert gpu_check._run(python(code + "while True: pause()"), 0) == "FAILED: out of time"
    assert "report" in capfd.readouterr().out


def test_the_check_fits_in_ten_minutes_and_names_tests_that_exist(tmp_path):
    assert sum(stage.seconds for stage in gpu_check.stages(tmp_path)) <= 560  # the rest is for starting
    for path, name in (test.split("::") for test in gpu_check.SANITIZED_TESTS):
        assert f"def {name.split('[')[0]}(" in (gpu_check.ROOT / path).read_text()


def test_the_checks_search_needs_none_of_the_packages_that_a_gpu_machine_may_lack(tmp_path):
    absent = ["arff", "cuml", "distributed", "openpyxl", "pyreadstat", "python_calamine"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); from gasvm_gpu.cli import main; main()"
    arguments = *gpu_check.search_command(tmp_path, "sklearn")[3:], "--population", "4", "--generations", "1"
    run = subprocess.run((sys.executable, "-c", code, *arguments), cwd=gpu_check.ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_checks_tests_fail_rather_than_pass_on_the_emulator():
    command = (*gpu_check._PYTEST, "tests/engines/cuda/test_device.py", "-k", "structs or free_memory")
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run(command, cwd=gpu_check.ROOT, env=hidden, capture_output=True, text=True)
    assert "EngineUnavailableError" in run.stdout and "deselected, 1 error" in run.stdout


def test_without_a_gpu_the_check_fails_at_once_with_the_cause(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(sys, "argv", ["bench"])
    monkeypatch.setattr(gpu_check, "run_stages", lambda stages: pytest.fail("it began"))
    with pytest.raises(SystemExit, match=r"needs a GPU.*CuPy.*pip install"):
        gpu_check.main()
