"""A card against all the cores: whole jobs, fits a second, and the prototype of a leaner solver."""

import argparse
import os
from dataclasses import replace
from functools import partial
from typing import Any

from bench import lean_design
from bench.datasets import read_set, scaled_problem
from bench.gpu_sweep import noisy_table
from bench.record import Record, figure, median_seconds, print_table
from bench.workloads import search_range
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.cuda.device import require_gpu
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.evaluation.speed import JOBS, Workload, check, run_loop, time_job
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.search.stage import RANKING_TOL

Entry = dict[str, Any]
POPULATIONS = (100, 10_000)
TOLERANCES = (Task.tol, RANKING_TOL)
_SVC_SECONDS, _REPEATS = 5.0, 3  # the check of agreement begins no chromosome after the first


def fits_a_second(engines: list[Engine], work: Workload, populations: tuple[int, ...]) -> dict[str, Entry]:
    """By solver, and then by population and tolerance. A solver that disagrees with SVC is not timed."""
    svc, rates = run_loop(work, _SVC_SECONDS)[0], dict[str, Entry]()
    batches = {
        f"{size:,} at {tol:g}": replace(work.first(size), task=replace(work.task, tol=tol))
        for size in populations
        for tol in TOLERANCES
    }
    for engine in engines:
        agreement, holds = check((scorer := engine.scorer()).score([work.first(len(svc)).answered()])[0], svc)
        if not holds:
            raise SystemExit(f"{engine.name} predicts as SVC does on only {agreement.overall:.2%} of rows")
        timed = {label: median_seconds(partial(scorer.score, [own]), _REPEATS) for label, own in batches.items()}
        rates[engine.name] = {"agreement": agreement.overall} | {k: own.n_fits / timed[k] for k, own in batches.items()}
    for name, solver in lean_design.variants(work.problem):
        agreement, holds = check(solver.scores(work.first(len(svc))), svc)
        rates[name] = {"agreement": agreement.overall}
        for label, own in batches.items() if holds else ():
            rates[name][label] = own.n_fits / median_seconds(partial(solver.solve, own), _REPEATS)
    return rates


def print_rates(title: str, rates: dict[str, Entry]) -> None:
    labels = list(rates["cuda"])[1:]
    rows = (
        [name, f"{own['agreement']:.2%}", *(figure(own[each]) if each in own else "not timed" for each in labels)]
        for name, own in rates.items()
    )
    note = "By population and tolerance, in the default search's range. The prototype leaves its values on the card."
    print_table(f"{title}: fits a second", ["Solver", "Agreement", *labels], rows, note)


def whole_jobs(engines: list[Engine], X: Any, y: Any, jobs: list[str], seconds: float) -> dict[str, Entry]:
    rows = labelled_rows(X, y)
    return {job: {each.name: time_job(job, each, rows, Settings(), seconds) for each in engines} for job in jobs}


def print_jobs(title: str, timings: dict[str, Entry]) -> None:
    def row(job: str, own: Entry) -> list[str]:
        cuda, cpu = own["cuda"]["seconds"], own["cpu"]["seconds"]
        cells = (
            f"{figure(each['seconds'])} s" + f", from {each['share']:.0%}" * (each["share"] < 1)
            if each["share"]
            else "too long"
            for each in (own["cuda"], own["cpu"])
        )
        return [f"{job} ({JOBS[job][1]:,})", *cells, figure(cpu / cuda) if cpu and cuda else ""]

    header = ["Job, and its size", "`cuda`", f"`cpu` on {thread_count(None)} cores", "Ratio"]
    note = "A job that does not end in its time is scaled up from the share of it that did."
    print_table(f"{title}: whole jobs", header, (row(*item) for item in timings.items()), note)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench gpu_speed", description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="at most, for each of the ten whole jobs")
    seconds, card, record = parser.parse_args().seconds, require_gpu(), Record("gpu_speed")
    engines = [choose_engine(name) for name in ("cuda", "cpu")]
    public = "GASVM_DATA_DIR" in os.environ
    name, (X, y) = ("german", read_set("german")) if public else ("a generated table", noisy_table(1000, 2))
    for engine in engines:  # so that compiling takes none of a job's time
        time_job("search", engine, labelled_rows(X, y), Settings(max_generations=1), 40)
    tables = {name: (X, y, list(JOBS))} | ({"golub": (*read_set("golub"), ["searches"])} if public else {})
    for title, table in tables.items():
        record.add(f"{card}: {title}, whole jobs", timings := whole_jobs(engines, *table, seconds))
        print_jobs(f"{card}, {title}", timings)
    rates = fits_a_second(engines, search_range(scaled_problem(X, y), POPULATIONS[-1]), POPULATIONS)
    record.add(f"{card}: {name}, fits a second", rates)
    print_rates(f"{card}, {name}", rates)
