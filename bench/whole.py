"""Whole jobs beside the release in GASVM_EARLIER, in turns: fits, many searches, two cores, Dask and start-up."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from bench import timed_fit
from bench.checkouts import EARLIER, HERE, fitter, run_python
from bench.datasets import REGRESSION_SETS, data_file, read_set
from bench.record import Record, figure, median_seconds, print_table
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.errors import Notices
from gasvm_gpu.evaluation.speed import job_steps
from gasvm_gpu.features.rows import labelled_rows

TABLES = {
    "narrow": ("heart", "german", "australian", "sonar", "vehicle"),
    "gene": ("golub", "khan", "colon", "sorlie"),
    "regression": ("concrete", "auto_mpg", "yacht", "tecator"),
}
_PLAIN, _PAPER = {"kernel": "rbf", "column_weights": None}, {"paper": True, "max_generations": 20}
_PAPER_TABLES = ("heart", "sonar", "iris")
_ONE_CORE = Settings(engine="cpu", n_jobs=1)
Fit = Callable[..., timed_fit.Result]
Line = tuple[str, float | None, float]  # what was timed, the seconds that it is held against, and its own


class Parts:
    """Each method measures one part, and yields its lines of the last table."""

    def __init__(self, options: argparse.Namespace, ours: Fit, earlier: Fit | None) -> None:
        self._options, self._ours, self._earlier = options, ours, earlier
        self.record = Record("whole")

    def _in_turns(self, name: str, variants: dict[str, Any], theirs: Any, n_seeds: int) -> dict[str, dict[str, float]]:
        """Each variant's means over the seeds. A fit has four fifths of the rows, and is scored on the others."""
        task, score = (REGRESSION, r2_score) if name in REGRESSION_SETS else (CLASSIFICATION, accuracy_score)
        fits = {label: (self._ours, settings) for label, settings in variants.items()}
        fits |= {"earlier": (self._earlier, theirs)} if self._earlier else {}
        (all_X, all_y), runs = read_set(name), dict[str, list[Any]]()
        for seed in range(n_seeds):
            strata = all_y if task == CLASSIFICATION else None
            X, new, y, truth = train_test_split(all_X, all_y, test_size=0.2, random_state=seed, stratify=strata)
            for label, (fit, settings) in fits.items():
                result = fit(task, settings | {"random_state": seed}, X, y, new)
                times = result["cpu_seconds"], result["outside_seconds"]
                runs.setdefault(label, []).append([*times, score(truth, result["predicted"])])
        keys = "seconds", "outside", "score"
        return {label: dict(zip(keys, np.mean(own, axis=0).tolist(), strict=True)) for label, own in runs.items()}

    def fits(self) -> Iterator[Line]:
        groups = {"all": self._options.sets} if self._options.sets else TABLES
        results = {
            name: self._in_turns(name, {"RBF, no weights": _PLAIN, "all defaults": {}}, {}, self._options.seeds)
            for names in groups.values()
            for name in names
        }
        labels = list(next(iter(results.values())))
        rows = [
            [name, *(f"{figure(own[label]['seconds'])} s, {own[label]['score']:.3f}" for label in labels)]
            for name, own in results.items()
        ]
        means = (statistics.fmean(own[label]["score"] for own in results.values()) for label in labels)
        rows.append(["**Mean score**", *(f"{mean:.3f}" for mean in means)])
        print_table("A default fit: CPU time, and held-out accuracy or R²", ["Table", *labels], rows)
        self.record.add("tables", results)
        for label in labels[:2]:
            for group, names in (groups | {"all": list(results)}).items():
                yield from _summaries(f"A fit, {label}, {group} tables", [results[name] for name in names], label)
        for name in filter(results.__contains__, ("german", "golub")):
            earlier, ours = results[name].get("earlier", {}), results[name][labels[0]]
            yield f"Outside the solver, {name}", earlier.get("outside"), ours["outside"]

    def batch(self) -> Iterator[Line]:
        (X, y), count = read_set("heart"), self._options.searches
        seeds = range(min(count, 10) if self._earlier else 0)
        alone = [self._earlier(CLASSIFICATION, {"random_state": seed}, X, y, X) for seed in seeds]  # type: ignore[misc]
        with timed_fit.processor_time() as times:
            _job("searches", count, "heart", replace(_ONE_CORE, **_PLAIN))  # type: ignore[arg-type]
        earlier = statistics.fmean(each["outside_seconds"] for each in alone) if alone else None
        yield (
            f"Outside the solver, each of {count} searches in a batch, heart",
            earlier,
            times["outside_seconds"] / count,
        )

    def paper(self) -> Iterator[Line]:
        results = [self._in_turns(name, {"ours": _PAPER}, _PAPER, 1) for name in self._options.sets or _PAPER_TABLES]
        yield from _summaries("`paper()` for 20 generations", results, "ours")

    def cores(self) -> Iterator[Line]:
        name = (self._options.sets or ["german"])[0]
        jobs = (partial(_job, "evaluation", 10, name, replace(_ONE_CORE, n_jobs=count)) for count in (1, 2))
        one, two = (median_seconds(job, 1) for job in jobs)
        yield f"A ten-fold `evaluate` of {name} on two cores, against one ({one / two:.2f} times)", one, two

    def workers(self) -> Iterator[Line]:
        from distributed import LocalCluster

        count, seconds, results = self._options.searches, [], []
        private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
        for n_workers in (1, 2):
            with LocalCluster(n_workers=n_workers, threads_per_worker=1, silence_logs=50, **private) as cluster:
                job = partial(_job, "searches", table="heart", settings=_ONE_CORE, scheduler=cluster.scheduler_address)
                job(n_workers)  # the workers import and load all
                seconds.append(median_seconds(lambda job=job: results.append(job(count)), 1))  # type: ignore[misc]
        if results[0] != results[1]:
            raise SystemExit("one worker and two gave different results")
        one, two = seconds
        yield f"{count} searches of heart on two Dask workers, against one ({one / two:.2f} times)", one, two

    def startup(self) -> Iterator[Line]:
        search = "-m", "gasvm_gpu", "search", data_file("heart"), "--seed", 0, "--quiet"
        with tempfile.TemporaryDirectory() as cache:
            run = partial(run_python, *search, NUMBA_CACHE_DIR=cache)
            turns = [[run(checkout=each).seconds for each in (HERE, EARLIER) if each] for _ in range(4)]
        for label, own in (("The first", turns[0]), ("A later", np.median(turns[1:], axis=0).tolist())):
            yield f"{label} `gasvm search heart.csv`, from start to exit", own[1] if EARLIER else None, own[0]


def _job(name: str, size: int, table: str, settings: Settings, scheduler: str | None = None) -> Any:
    steps = job_steps(name, size, labelled_rows(*read_set(table)), settings)
    return drive(steps, replace(settings, scheduler=scheduler), Controls(Notices.silent()))


def _summaries(title: str, results: list[dict[str, dict[str, float]]], label: str) -> Iterator[Line]:
    """The geometric mean, and the table whose ratio is the median."""
    pairs = [(own["earlier"]["seconds"] if "earlier" in own else 0.0, own[label]["seconds"]) for own in results]
    earlier, ours = zip(*pairs, strict=True)
    yield (
        f"{title}: mean",
        statistics.geometric_mean(earlier) if all(earlier) else None,
        statistics.geometric_mean(ours),
    )
    pairs.sort(key=lambda pair: pair[1] / (pair[0] or 1.0))
    middle = np.prod([pairs[(len(pairs) - 1) // 2], pairs[len(pairs) // 2]], axis=0) ** 0.5
    yield f"{title}: median", float(middle[0]) or None, float(middle[1])


def main() -> None:
    names = "fits", "batch", "paper", "cores", "workers", "startup"
    parser = argparse.ArgumentParser("python -m bench whole", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=names, default=names)
    parser.add_argument("--sets", nargs="+", metavar="SET", help="in place of those of fits, paper and cores")
    parser.add_argument("--seeds", type=int, default=2, help="for each table of fits")
    parser.add_argument("--searches", type=int, default=100, help="in a batch, and on Dask")
    options, rows = parser.parse_args(), []
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        timed_fit.warm_up()
        parts = Parts(options, timed_fit.fit, stack.enter_context(fitter(EARLIER)) if EARLIER else None)
        for name in options.parts:
            lines = list(getattr(parts, name)())
            parts.record.add(name, {label: {"against": other, "seconds": own} for label, other, own in lines})
            for label, other, own in lines:
                rows.append([label, figure(other) if other else "", figure(own), f"{own / other:.2f}" if other else ""])
    note = "Fits and the batch are in CPU time on one core, and the rest in wall time. Means are geometric."
    print_table("Whole jobs", ["Job", "The release, or one core", "Seconds", "Ratio"], rows, note)
