import subprocess
import sys
from dataclasses import replace

import pytest

from bench.__main__ import benchmarks
from bench.checkouts import HERE
from bench.quality import cases, command, methods
from bench.quality.store import Store

METHODS = ["defaults", "grid", "lasso"]


def test_the_entry_point_lists_the_benchmarks_and_hands_its_flags_on():
    assert {"quality", "whole", "solver", "large", "gpu_check"} <= benchmarks().keys()
    for arguments, expected in ((["--help"], "  whole  "), (["large", "--help"], "--intricate")):
        assert expected in subprocess.check_output([sys.executable, "-m", "bench", *arguments], cwd=HERE, text=True)


def test_the_defaults_find_an_interaction_and_only_stale_results_are_measured_again(monkeypatch, tmp_path, capsys):
    def measured():
        command.main()
        return [line.split()[1] for line in capsys.readouterr().err.splitlines() if line.startswith("xor")]

    small = cases._generated(cases._exclusive_or, 120, 30, ("grid", "lasso"))
    monkeypatch.setitem(cases.CASES, "xor_500", replace(small, n_seeds=1))
    monkeypatch.setattr(command, "RESULTS", tmp_path)
    monkeypatch.setattr("sys.argv", ["quality", "--cases", "xor_500", "--methods", *METHODS])
    assert measured() == METHODS
    lines = Store(tmp_path / "quality.jsonl").lines()
    ours, grid, lasso = (lines["xor_500", method, 0]["figures"] for method in METHODS)
    assert (ours["features"], ours["found"], grid["features"]) == (2, 1, 30)
    assert ours["auc"] > 0.9 and grid["accuracy"] < 0.65 and lasso["auc"] < 0.65
    assert measured() == []
    monkeypatch.setattr(methods, "_source_digest", lambda checkout: "changed")
    assert measured() == ["defaults"]


def test_a_run_that_another_store_is_measuring_is_left_to_it(tmp_path):
    first, second, run = Store(tmp_path / "q.jsonl"), Store(tmp_path / "q.jsonl"), ("heart", "grid", 0)

    def measure():
        assert second.complete(run, "", lambda: pytest.fail("measured twice")) == {}
        return second.complete(("iris", "grid", 0), "", lambda: {"accuracy": 1.0})

    first.complete(run, "", measure)
    assert set(first.lines()) == {run, ("iris", "grid", 0)}
