"""How long a user waits for a small search, beside the imports that no such program can do without."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench import earlier
from bench.datasets import data_file
from bench.record import Record, figure, print_table

REPEATS = {"quick": 1, "full": 3}
_ROOT = Path(__file__).parents[1]


def run(size: str, sets: Sequence[str] | None) -> None:
    """Only the full size compiles from nothing, which takes long."""
    record, runs = Record("startup", size), dict[str, list[float]]()
    search = "-m", "gasvm_gpu", "search", str(data_file(sets[0] if sets else "heart")), "--seed", "0"
    checkouts = {"": _ROOT} | ({", earlier release": Path(earlier.FOLDER)} if earlier.FOLDER else {})

    def measure(name: str, arguments: Sequence[str], checkout: Path = _ROOT) -> None:
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], cwd=checkout, env=environment, capture_output=True, check=True)
        runs.setdefault(name, []).append(time.perf_counter() - started)

    for _ in range(REPEATS[size]):
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if size == "full" else {})
            for label, checkout in checkouts.items():
                measure(f"The first `gasvm search`{label}", search, checkout)
            measure("`gasvm --help`", ("-m", "gasvm_gpu", "--help"))
            measure("Importing pandas and `sklearn.svm`", ("-c", "import pandas, sklearn.svm"))
            for label, checkout in checkouts.items():
                measure(f"A later `gasvm search`{label}", search, checkout)
    for name, seconds in runs.items():
        record.add(name, {"seconds": statistics.median(seconds), "runs": seconds})
    rows = ([name, figure(statistics.median(seconds)), len(seconds)] for name, seconds in runs.items())
    note = "Each is a whole process, with the default settings. Python must be able to keep its bytecode."
    print_table("Start-up", ["Wait", "Median seconds", "Runs"], rows, note)
