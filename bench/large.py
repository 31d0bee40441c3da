"""`gasvm search` on a large generated table, from start to exit: `python -m bench.large 100000 1000000`.

The saved model is held against the exact fit of the same columns, C and gamma on 50,000 of the rows: run it
again with --accuracy, which times nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from bench.datasets import synthetic
from bench.record import Record, figure, print_table

NEW_ROWS, EXACT_ROWS = 50_000, 50_000
# Eight clusters that overlap, and a tenth of the labels random: two rows in five are support vectors.
_INTRICATE = {"n_informative": 10, "n_redundant": 2, "n_clusters_per_class": 4, "class_sep": 0.8, "flip_y": 0.1}
_READ = "import sys, gasvm_gpu; gasvm_gpu.read_table(sys.argv[1])"


def write_tables(n_rows: int, intricate: bool, folder: Path) -> None:
    import pandas as pd
    from sklearn.datasets import make_classification

    n_all = n_rows + NEW_ROWS
    X, y = make_classification(n_all, 20, **_INTRICATE, random_state=1) if intricate else synthetic(n_all)
    table = pd.DataFrame(X.round(4)).add_prefix("x").assign(label=y)
    folder.mkdir(parents=True, exist_ok=True)
    table[:n_rows].to_csv(folder / "rows.csv", index=False)
    table[n_rows:].to_csv(folder / "new.csv", index=False)


def timed(*arguments: object) -> tuple[float, float, str]:
    """A Python process's seconds, its peak memory in GB, and its output."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, output


def accuracies(folder: Path, max_time: float | None) -> dict[str, Any]:
    from gasvm_gpu import load, read_table

    model, new, (X, y) = (
        load(folder / f"{max_time}.gasvm"),
        read_table(folder / "new.csv"),
        read_table(folder / "rows.csv"),
    )
    accuracy = model.score(*new)
    exact = model.set_params(final_fit="exact").refit(X[:EXACT_ROWS], y[:EXACT_ROWS])
    return {"accuracy": accuracy, "exact_accuracy": exact.score(*new)}


def measure(n_rows: int, intricate: bool, max_time: float | None, folder: Path) -> dict[str, Any]:
    """Each step is a process of its own, since a child's peak memory starts at its parent's."""
    if not (folder / "new.csv").exists():
        timed("-c", f"from bench.large import *; write_tables({n_rows}, {intricate}, Path({str(folder)!r}))")
    limit = () if max_time is None else ("--max-time", max_time)
    command = "search", folder / "rows.csv", "--seed", 0, "--json", "--out", folder / f"{max_time}.gasvm", *limit
    seconds, memory, output = timed("-m", "gasvm_gpu", *command)
    result = json.loads(output)
    entry = {"seconds": seconds, "memory_gb": memory, "features": len(result["selected"]), "notices": result["notices"]}
    return entry | ({"reading_seconds": timed("-c", _READ, folder / "rows.csv")[0]} if limit else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="+", type=int)
    parser.add_argument("--max-time", type=float)
    parser.add_argument("--intricate", action="store_true", help="a noisy table with a winding boundary")
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--folder", type=Path, default=Path(gettempdir(), "gasvm-large"), help="keeps the tables")
    arguments, record = parser.parse_args(), Record("large", "full")
    for n_rows in arguments.rows:
        limit = "" if arguments.max_time is None else f", --max-time {arguments.max_time:g}"
        kind, max_time = "intricate" if arguments.intricate else "plain", arguments.max_time
        name, folder = f"{n_rows:,} rows, {kind}{limit}", arguments.folder / f"{kind}-{n_rows}"
        if arguments.accuracy:
            record.add(name, record.entries[name] | accuracies(folder, max_time))
        else:
            record.add(name, measure(n_rows, arguments.intricate, max_time, folder))
    rows = [
        [name, *(figure(entry[key]) if key in entry else "" for key in ("seconds", "reading_seconds", "memory_gb"))]
        + [f"{entry[key]:.2%}" if key in entry else "" for key in ("accuracy", "exact_accuracy")]
        for name, entry in record.entries.items()
    ]
    header = ["Table", "Seconds", "Of them to start and read", "GB", "Accuracy", f"Exact on {EXACT_ROWS:,} rows"]
    print_table("A large table, 20 columns", header, rows)


if __name__ == "__main__":
    main()
