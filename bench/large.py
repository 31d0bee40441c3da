"""`gasvm search` and `gasvm predict` on a large generated table, from start to exit: time, memory and accuracy."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.checkouts import run_python
from bench.datasets import synthetic
from bench.record import Record, figure, print_table

_MOST_NEW_ROWS = 50_000
# Eight clusters that overlap, and a tenth of the labels random: two rows in five are support vectors.
_INTRICATE = {"n_informative": 10, "n_redundant": 2, "n_clusters_per_class": 4, "class_sep": 0.8, "flip_y": 0.1}
_GASVM = "-m", "gasvm_gpu"


def write_tables(n_rows: int, n_columns: int, intricate: bool, folder: str) -> None:
    import pandas as pd
    from sklearn.datasets import make_classification

    shape = n_rows + min(n_rows, _MOST_NEW_ROWS), n_columns
    X, y = make_classification(*shape, **_INTRICATE, random_state=1) if intricate else synthetic(*shape)
    table = pd.DataFrame(X.round(4)).add_prefix("x").assign(label=y)
    table[:n_rows].to_csv(Path(folder, "rows.csv"), index=False)
    table[n_rows:].to_csv(Path(folder, "new.csv"), index=False)


def print_accuracy(folder: str) -> None:
    from gasvm_gpu import load, read_table

    print(load(Path(folder, "model.gasvm")).score(*read_table(Path(folder, "new.csv"))))


def measure(n_rows: int, n_columns: int, intricate: bool, max_time: float | None, folder: str) -> dict[str, Any]:
    """Each step is a process of its own, since a child's peak memory starts at its parent's."""

    def call(name: str, *arguments: object) -> bytes:
        return run_python("-c", f"import bench.large; bench.large.{name}(*{arguments!r})").output

    call("write_tables", n_rows, n_columns, intricate, folder)
    rows, model, limit = (
        Path(folder, "rows.csv"),
        Path(folder, "model.gasvm"),
        ("--max-time", max_time) * bool(max_time),
    )
    search = run_python(*_GASVM, "search", rows, "--seed", 0, "--json", "--quiet", "--out", model, *limit)
    predict = run_python(*_GASVM, "predict", model, rows, "--out", Path(folder, "predicted.csv"), "--json")
    return {
        "Search, s": search.seconds,
        "Its peak, MB": search.peak_mb,
        "Features": len(json.loads(search.output)["selected"]),
        "Accuracy on new rows, %": 100 * float(call("print_accuracy", folder)),
        "Predicting all rows, s": predict.seconds,
        "Its own peak, MB": predict.peak_mb,
    }


def _shape(text: str) -> tuple[int, int]:
    rows, columns = map(int, text.split("x"))
    return rows, columns


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench large", description=__doc__)
    parser.add_argument("shapes", nargs="+", type=_shape, metavar="ROWSxCOLUMNS", help="as 1000000x20 or 200x50000")
    parser.add_argument("--max-time", type=float)
    parser.add_argument("--intricate", action="store_true", help="a noisy table with a winding boundary")
    options, record = parser.parse_args(), Record("large")
    run_python(*_GASVM, "search", "--example", "iris", "--generations", 1, "--quiet")  # so that nothing timed compiles
    for n_rows, n_columns in options.shapes:
        name = f"{n_rows:,} by {n_columns:,}" + ", intricate" * options.intricate
        name += f", --max-time {options.max_time:g}" if options.max_time else ""
        with TemporaryDirectory() as folder:
            record.add(name, {"figures": measure(n_rows, n_columns, options.intricate, options.max_time, folder)})
    rows = ([name, *map(figure, entry["figures"].values())] for name, entry in record.entries.items())
    print_table("Large tables", ["Table", *record.entries[name]["figures"]], rows)
