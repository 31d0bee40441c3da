"""Real processes, signals and pipes. A process that hangs fails its test by the timeout."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from gasvm_gpu import load
from tests.cli.conftest import TINY, loans_frame
from tests.driver.checkpoints import generations_in
from tests.tables import planted, quick

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
PATIENCE = 60
STALLABLE = [*TINY, "--engine", "sklearn", "--strategy", "genetic", "--scaling", "minmax"]

# Holds a thread in C code that no signal interrupts, as a large fit does: in generation 3, or in the final fit.
STALLING = """
import hashlib, signal, sys
from sklearn.svm import SVC
from gasvm_gpu.cli import main
from gasvm_gpu.model import training
from gasvm_gpu.search.populations import Populations

signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background inherits SIG_IGN
places, due, breed, pair, fit = sys.argv.pop(1).split(), [], Populations.advance, training._pair, SVC.fit

def noting_breed(self, generation):
    due.extend([True] * (generation == 2 and "worker" in places))
    return breed(self, generation)

def noting_pair(*arguments):
    due.extend([True] * ("refit" in places))
    return pair(*arguments)

def stalling_fit(*arguments, **keywords):
    if due and due.pop():
        print("stalled", file=sys.stderr, flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 4096)
    return fit(*arguments, **keywords)

Populations.advance, training._pair, SVC.fit = noting_breed, noting_pair, stalling_fit
main()
"""


@contextmanager
def running(*arguments):
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def signal_when_stalled(process, number):
    assert "stalled\n" in iter(process.stderr.readline, "")
    process.send_signal(number)


@pytest.fixture
def search(loans, tmp_path):
    outputs = ["--checkpoint", tmp_path / "checkpoint", "--out", tmp_path / "model", "--json"]
    return ["search", loans, *STALLABLE, "--generations", "4", *outputs]


def test_ctrl_c_reports_the_best_so_far_and_the_search_resumes(gasvm, search, loans, tmp_path):
    with running("-c", STALLING, "worker", *search) as process:
        signal_when_stalled(process, signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE)
    result = json.loads(out)
    assert (process.returncode, result["stop"], result["generations"]) == (130, "interrupt", 2)
    assert result["C"] == load(tmp_path / "model").C_
    assert "Traceback" not in err

    resumed, unbroken = gasvm(*search).json, gasvm("search", loans, *STALLABLE, "--generations", "4", "--json").json
    assert resumed | {"seconds": 0} == unbroken | {"seconds": 0}


def test_a_second_ctrl_c_leaves_the_final_fit(search, tmp_path):
    with running("-c", STALLING, "worker refit", *search) as process:
        signal_when_stalled(process, signal.SIGINT)
        signal_when_stalled(process, signal.SIGINT)
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out, "Traceback" in err) == (130, "", False)
    assert generations_in(tmp_path / "checkpoint") == 2


@pytest.mark.parametrize(("place", "generations"), [("worker", 2), ("refit", 4)])
def test_sigterm_keeps_the_checkpoint_and_exits(search, tmp_path, place, generations):
    with running("-c", STALLING, place, *search) as process:
        signal_when_stalled(process, signal.SIGTERM)
        out, err = process.communicate(timeout=PATIENCE)
    assert (process.returncode, out, "Traceback" in err) == (143, "", False)
    assert generations_in(tmp_path / "checkpoint") == generations
    assert not (tmp_path / "model").exists()


def test_predict_ends_quietly_when_its_reader_leaves(model, tmp_path):
    loans_frame(20_000).to_csv(tmp_path / "many.csv", index=False)
    with running("-m", "gasvm_gpu", "predict", model, tmp_path / "many.csv", "--decision") as process:
        assert process.stdout.readline() == "prediction,decision\n"
        process.stdout.close()
        assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")


INTERRUPTED_IMPORT = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
module = sys.argv.pop(1)
sys.addaudithook(lambda event, about: event == "import" and about[0] == module and os.kill(os.getpid(), signal.SIGINT))
from gasvm_gpu.cli import main
main()
"""


@pytest.mark.parametrize("module", ["gasvm_gpu.errors", "typer", "numpy._core._multiarray_umath"])
def test_ctrl_c_during_start_up_ends_without_a_traceback(search, module):
    with running("-c", INTERRUPTED_IMPORT, module, *search) as process:
        assert (process.communicate(timeout=PATIENCE), process.returncode) == (("", ""), 130)


@pytest.mark.parametrize("command", ["search", "evaluate"])
def test_a_checkpoint_in_use_is_refused_by_any_of_its_names(gasvm, loans, tmp_path, command):
    (tmp_path / "link").symlink_to(tmp_path / "kept")
    refusals = []

    def second_run(generation):
        refusals.append(gasvm(command, loans, *TINY, "--checkpoint", "link").refusal)

    quick(max_generations=1).fit(*planted(), checkpoint=tmp_path / "kept", callback=second_run)
    assert "another run is using the checkpoint link" in refusals[0]
    quick(max_generations=2).fit(*planted(), checkpoint=tmp_path / "link")
