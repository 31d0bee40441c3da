"""The two targets of the `cuda` engine: fits a second on equal work, and a generation's time outside the solver."""

import os
import time
from dataclasses import asdict
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.datasets import read_set, scaled_problem
from bench.gpu_sweep import noisy_table
from bench.record import Record, figure, print_table
from gasvm_gpu import GASVMClassifier
from gasvm_gpu.engines.cuda.device import cupy, require_gpu
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.evaluation.speed import TimedEngine, Workload, run_loop

Entry = dict[str, Any]
POPULATIONS = (100, 1000, 10_000)  # the targets are for the last
GENERATIONS = 6
_SVC_SECONDS = 15.0  # the check of agreement begins no chromosome after this
_REPEATS = 3


def equal_work(workload: Workload, populations: tuple[int, ...]) -> Entry:
    svc = run_loop(workload, max_seconds=_SVC_SECONDS)
    entry: Entry = {"checked": len(svc), "fits": {size: workload.first(size).n_fits for size in populations}}
    for name in ("cuda", "cpu"):
        engine = TimedEngine(name, None, workload, _REPEATS)
        agreement = engine.check(svc)
        if not agreement.holds:
            raise SystemExit(f"{name} predicts as SVC does on only {agreement.overall:.2%} of rows; it is not timed")
        entry[name] = {"agreement": asdict(agreement), "seconds": {size: engine.seconds(size) for size in populations}}
    return entry


def share_outside_solver(X: Any, y: Any, population: int, generations: int) -> float:
    """In a default search, less its first generation, which holds the set-up."""
    solve, solving, marks = CudaScorer._run, list[float](), list[tuple[float, float]]()

    def timed_solve(*arguments: Any) -> None:
        cupy().cuda.Device().synchronize()  # kernels still queued are not the solver's
        started = time.perf_counter()
        solve(*arguments)
        solving.append(time.perf_counter() - started)

    model = GASVMClassifier(population_size=population, max_generations=generations, engine="cuda", random_state=0)
    with patch.object(CudaScorer, "_run", timed_solve):
        model.fit(X, y, callback=lambda row: marks.append((time.perf_counter(), sum(solving))))
    in_all, in_solver = np.subtract(marks[-1], marks[0])
    return float(1 - in_solver / in_all)


def print_speed(title: str, entry: Entry) -> None:
    cuda, cpu = entry["cuda"]["seconds"], entry["cpu"]["seconds"]
    rows = (
        [f"{size:,}", *map(figure, (fits / cuda[size], fits / cpu[size], cpu[size] / cuda[size]))]
        for size, fits in entry["fits"].items()
    )
    note = f"{entry['share_outside_solver']:.1%} of a generation of the largest population is outside the solver."
    print_table(
        title, ["Population", "`cuda`, fits a second", f"`cpu` on {thread_count(None)} cores", "Ratio"], rows, note
    )


def main() -> None:
    card = require_gpu()
    if os.environ.get("GASVM_DATA_DIR"):
        name, (X, y) = "german", read_set("german")
    else:
        name, (X, y) = "a generated table (the targets are for german: set GASVM_DATA_DIR)", noisy_table(1000, 2)
    entry = equal_work(Workload.standard(scaled_problem(X, y), POPULATIONS[-1]), POPULATIONS)
    entry["share_outside_solver"] = share_outside_solver(X, y, POPULATIONS[-1], GENERATIONS)
    Record("gpu_speed", "full").add(f"{card}: {name}", entry)
    print_speed(f"{card}: {name}", entry)


if __name__ == "__main__":
    main()
