"""Two Dask workers of one thread against one, on the same search."""

import statistics
from typing import Any

from bench.fresh import fill_compiler_cache, run_module
from bench.record import Record, figure, print_table

# The population of an island, and the generations; 0 is the default. The first takes one worker about a minute.
SEARCHES = {"dask": ("10 generations of 900 on each island", 900, 10), "dask-default": ("a default search", 0, 0)}
TURNS = 3


def compare(work: str, population: int, generations: int) -> dict[str, Any]:
    runs = [run_module("bench.jobs", "dask_search", n_workers, population, generations) for n_workers in (1, 2) * TURNS]
    seconds = [run.output["seconds"] for run in runs]
    one, two = statistics.median(seconds[::2]), statistics.median(seconds[1::2])
    same = all(run.output["found"] == runs[0].output["found"] for run in runs)
    result = (
        f"{work} on german: two workers {figure(two)} s, one {figure(one)} s ({one / two:.2f} times); "
        f"{'the same result' if same else 'THE RESULTS DIFFER'}"
    )
    process = {"seconds": runs[-1].seconds, "peak_mb": runs[-1].peak_mb}
    return process | {
        "result": result,
        "search_seconds": {"one": seconds[::2], "two": seconds[1::2]},
        "same_result": same,
    }


def main() -> None:
    record = Record("workers", "full")
    fill_compiler_cache()
    for name, search in SEARCHES.items():
        record.add(name, compare(*search))
    print_table(
        "Dask",
        ["Result"],
        ([entry["result"]] for entry in record.entries.values()),
        f"Medians of {TURNS} runs, in turns.",
    )


if __name__ == "__main__":
    main()
