"""`make gpu-check`: a search, the engine tests, gpu_speed, compute-sanitizer and gpu_sweep, on a card."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from bench.gpu_sweep import noisy_table
from gasvm_gpu.engines.cuda.device import require_gpu
from gasvm_gpu.errors import EngineUnavailableError

ROOT = Path(__file__).parents[1]
PASSED, NOT_RUN = "passed", "not run"
_PYTEST = (sys.executable, "-m", "pytest", "-q", "--tb=short", "-pno:cacheprovider", "-p", "tests.engines.card_only")
_BENCH = (sys.executable, "-m", "bench")
_TESTS = ("tests/engines/test_every_engine.py", "tests/engines/test_cuml.py", "tests/engines/cuda")
# Small problems that between them run each variant of the solver and the breeder's kernels.
SANITIZED_TESTS = (
    "tests/engines/cuda/test_scorer.py::test_each_tier_gives_svcs_values_through_smo_and_newton",
    "tests/engines/cuda/test_scorer.py::test_rows_that_do_not_fit_in_shared_memory_give_the_same_bits",
    "tests/engines/test_every_engine.py::test_the_trial_that_auto_relies_on_passes[cuda]",
)
_SANITIZER_TOOLS = ("memcheck", "synccheck", "racecheck")
_SECONDS_TO_REPORT = 5  # for a stage that is out of time


@dataclass(frozen=True)
class Stage:
    name: str
    command: Sequence[str]
    seconds: float  # what an earlier stage leaves over is added
    probe: Sequence[str] = ()  # where this fails, the machine cannot run the stage


def search_command(folder: Path, engine: str) -> tuple[str, ...]:
    """As a user runs it, on a CSV file that is written here. So it notices a package that the machine lacks."""
    path, (X, y) = folder / "table.csv", noisy_table(400, 2)
    header = ",".join([*(f"x{column}" for column in range(X.shape[1])), "class"])
    np.savetxt(path, np.column_stack([X, y]), "%.6g", ",", header=header, comments="")
    return sys.executable, "-m", "gasvm_gpu", "search", str(path), "--engine", engine, "--seed", "0"


def stages(folder: Path) -> list[Stage]:
    """The sweep comes last but one, and takes a fixed time; racecheck is the slowest tool, and takes what is left.

    Together they leave 40 s of the ten minutes for what comes before them: pip, and imports from a cold disk.
    """
    workers = ("--numprocesses", "auto", "--maxprocesses", "6") if find_spec("xdist") else ()
    tests = (*_PYTEST, *_TESTS, "--ignore", "tests/engines/cuda/test_compile.py", *workers)
    memcheck, synccheck, racecheck = map(_sanitizer_stage, _SANITIZER_TOOLS)
    return [
        Stage("search", search_command(folder, "cuda"), 60),
        Stage("tests", tests, 140),
        Stage("benchmark", (*_BENCH, "gpu_speed"), 200),
        memcheck,
        synccheck,
        Stage("sweep", (*_BENCH, "gpu_sweep", "--seconds", "50"), 70),
        racecheck,
    ]


def _sanitizer_stage(tool: str) -> Stage:
    # CuPy asks the driver for attributes that it may not have, and that is no fault of a kernel's.
    sanitizer = ("compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no")
    probe = (*sanitizer, sys.executable, "-c", "import cupy; cupy.zeros(1).get()")
    return Stage(tool, (*sanitizer, *_PYTEST, *SANITIZED_TESTS), 30, probe)


def run_stages(stages: Sequence[Stage]) -> dict[str, str]:
    """Each stage's outcome. One that fails does not stop the rest."""
    outcomes, deadline = {}, time.monotonic()
    for stage in stages:
        print(f"\n## {stage.name}", flush=True)
        deadline += stage.seconds
        if stage.probe and not shutil.which(stage.probe[0]):
            outcomes[stage.name] = f"{NOT_RUN}: {stage.probe[0]} is not on the PATH"
        elif stage.probe and _run(stage.probe, deadline) != PASSED:
            outcomes[stage.name] = f"{NOT_RUN}: {stage.probe[0]} does not work on this machine"
        else:
            outcomes[stage.name] = _run(stage.command, deadline)
    return outcomes


def _run(command: Sequence[str], deadline: float) -> str:
    process = subprocess.Popen(command, cwd=ROOT, process_group=0, stdin=subprocess.DEVNULL)
    try:
        status = process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return "FAILED: out of time"
    finally:
        if process.returncode is None:
            _stop(process)
    return f"FAILED: exit status {status}" if status else PASSED


def _stop(process: subprocess.Popen[bytes]) -> None:
    """By Ctrl-C first, at which pytest tells what has failed so far, and Python where it was."""
    os.killpg(process.pid, signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_REPORT)
    with suppress(ProcessLookupError):  # its workers too, or they would slow what is timed next
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def main() -> None:
    argparse.ArgumentParser("python -m bench gpu_check", description=__doc__).parse_args()
    try:
        card = require_gpu()
    except EngineUnavailableError as error:
        raise SystemExit(f"gpu-check needs a GPU: {error}") from None
    if not find_spec("pytest"):
        raise SystemExit('gpu-check needs pytest; run `pip install ".[dev]"` in the checkout')
    with tempfile.TemporaryDirectory() as folder:
        outcomes = run_stages(stages(Path(folder)))
    print(f"\n## {card}", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    if not all(outcome.startswith((PASSED, NOT_RUN)) for outcome in outcomes.values()):
        raise SystemExit(1)
