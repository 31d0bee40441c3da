"""Whole jobs as a user runs them, each in a fresh process: wall time, peak memory and the held-out result."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from operator import eq
from typing import Any

from bench.datasets import data_file
from bench.fresh import Finished, fill_compiler_cache, run_module
from bench.record import Record, figure, print_table

Entry = dict[str, Any]
_SMALL = ("--population", 4, "--generations", 1, "--cv", 2)


def _search(name: str, *flags: object, full: bool) -> Entry:
    run = _gasvm("search", name, *flags, *(() if full else _SMALL))
    found = {key: run.output[key] for key in ("engine", "generations", "stop", "selected", "C", "gamma")}
    accuracy = run.output["holdout"]["accuracy"]
    result = f"{accuracy:.1%} held out, {len(found['selected'])} features, {found['generations']} generations"
    return _entry(run, result, accuracy=accuracy, **found)


def _evaluate(full: bool) -> Entry:
    run = _gasvm("evaluate", "heart", *(() if full else (*_SMALL, "--folds", 2)))
    ga, grid = (run.output[method]["accuracy"]["mean"] for method in ("ga", "grid"))
    return _entry(run, f"held out: {ga:.1%}, and {grid:.1%} for the grid", ga=ga, grid=grid)


def _large_batch(full: bool) -> Entry:
    rows = 30_000 if full else 500
    run, svc = (run_module("bench.jobs", job, rows) for job in ("large_batch", "large_svc"))
    ours, theirs = run.output, svc.output
    pairs = zip(ours["predictions"], theirs["predictions"], strict=True)
    agreement = min(statistics.fmean(map(eq, *pair)) for pair in pairs)
    accuracies = [statistics.fmean(map(eq, predictions, ours["labels"])) for predictions in ours["predictions"]]
    result = (
        f"{rows:,} rows, {len(accuracies)} candidates, one core: {figure(theirs['seconds'] / ours['seconds'])} times "
        f"SVC's speed ({figure(theirs['seconds'])} s), {agreement:.2%} of predictions equal"
    )
    times = {"batch_seconds": ours["seconds"], "svc_seconds": theirs["seconds"], "svc_peak_mb": svc.peak_mb}
    return _entry(run, result, agreement=agreement, accuracies=accuracies, **times)


def _large_population(full: bool) -> Entry:
    population = 100_000 if full else 200
    run = run_module("bench.jobs", "large_population", population, 3)
    seconds, share = run.output["seconds_per_generation"], run.output["share_outside_scorer"]
    result = (
        f"{population:,} on each island, heart: {figure(seconds)} s a generation, {share:.1%} of it outside the scorer"
    )
    return _entry(run, result, **run.output)


def _gasvm(command: str, name: str, *flags: object) -> Finished:
    return run_module("gasvm_gpu", command, data_file(name), "--seed", 0, "--json", "--quiet", *flags)


def _entry(run: Finished, result: str, **details: Any) -> Entry:
    return {"seconds": run.seconds, "peak_mb": run.peak_mb, "result": result, **details}


CASES: dict[str, Callable[..., Entry]] = {
    "german": partial(_search, "german"),
    "vehicle": partial(_search, "vehicle"),
    "evaluate": _evaluate,
    "population": _large_population,
    "batch": _large_batch,
    "spambase": partial(_search, "spambase", "--max-time", 600),
    "letter": partial(_search, "letter", "--max-time", 600),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"{', '.join(CASES)}; by default all")
    parser.add_argument("--size", choices=("quick", "full"), default="full", help="quick only shows that a case runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()!r}; choose from {', '.join(CASES)}")
    record = Record("targets", arguments.size)
    fill_compiler_cache()
    try:
        for case in arguments.cases or CASES:
            record.add(case, CASES[case](full=arguments.size == "full"))
    finally:
        entries = record.entries.items()
        rows = ([case, figure(each["seconds"]), f"{each['peak_mb']:,.0f}", each["result"]] for case, each in entries)
        note = "Each is one run in a fresh process, with seed 0 and the solver compiled."
        print_table("Whole jobs", ["Case", "Seconds", "Peak MB", "Result"], rows, note)


if __name__ == "__main__":
    main()
