"""Numba's cache, on a tiny entry whose callee is in another file. Each run is a process of its own."""

import subprocess
import sys

import pytest

from gasvm_gpu.engines.cpu import loading
from gasvm_gpu.errors import EngineUnavailableError

ENTRY = """
from pathlib import Path
from callee import answer
from gasvm_gpu.engines.cpu.loading import cached_or_compiled

def entry():
    return answer()

compiled = cached_or_compiled(entry, (), (Path(__file__).with_name("callee.py"),))
print(compiled(), "cached" if compiled.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def run(answer, before=""):
        (tmp_path / "callee.py").write_text(f"import numba\nanswer = numba.njit(lambda: {answer})")
        (tmp_path / "entry.py").write_text(before + ENTRY)
        return subprocess.check_output([sys.executable, "-B", tmp_path / "entry.py"], text=True).strip()

    return run


def test_only_a_first_compilation_is_announced(run, capfd):
    run(1)
    assert "Compiling" in capfd.readouterr().err
    run(1)
    assert not capfd.readouterr().err


def test_code_is_cached_until_any_source_changes_or_its_file_is_cut_short(run, tmp_path):
    assert [run(1), run(2), run(1)] == ["1 compiled", "2 compiled", "1 cached"]
    for stored in tmp_path.rglob("*.nbc"):
        stored.write_bytes(stored.read_bytes()[:200])
    assert [run(1), run(1)] == ["1 compiled", "1 cached"]


@pytest.mark.skipif(sys.platform != "linux", reason="the folders and the limit are Linux's")
def test_a_full_disk_or_no_folder_only_costs_a_compilation(run, tmp_path):
    assert run(1, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))") == "1 compiled"
    (tmp_path / "__pycache__").rename(tmp_path / "gone")
    for name in "__pycache__", "home":
        (tmp_path / name).touch()  # which stops root too
    assert run(2) == "2 compiled"


def test_without_the_compiler_the_engine_says_so(monkeypatch):
    monkeypatch.setattr(loading.numba.config, "DISABLE_JIT", 1)
    with pytest.raises(EngineUnavailableError, match="NUMBA_DISABLE_JIT"):
        loading.load_solver()
