"""Times the CUDA solver with each size of its `Tuning` made smaller and larger, one at a time."""

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bench.datasets import scaled_problem, synthetic
from bench.record import Record, figure, median_seconds, print_table
from gasvm_gpu.core.problem import Scores
from gasvm_gpu.engines.agreement import LEAST_OVERALL, Agreement
from gasvm_gpu.engines.cuda.device import cupy, require_gpu
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.cuda.workspace import TUNING, Tier, Tuning
from gasvm_gpu.engines.protocols import Poll, ignore
from gasvm_gpu.evaluation.speed import Workload

Entry = dict[str, Any]
# Rows, classes and chromosomes: each tier, and many small pairs. Generated, so that no public set is tuned to.
TABLES = ((1000, 2, 4000), (300, 2, 10_000), (900, 6, 1000), (4000, 2, 400))
FEW = 100  # a population that leaves most of a card idle
DEFAULT = "as it is"
_TIER_FACTORS = {"threads": 2, "threads_per_multiprocessor": 2, "basis_capacity": 2, "panel": 2, "tile": 4}
_TUNING_FACTORS = {"newton_square_cost": 4, "newton_cube_cost": 4, "slice_cycles": 4, "pieces_per_block": 4}
_REPEATS = 3


def noisy_table(rows: int, classes: int) -> tuple[Any, Any]:
    """With a third of the labels shuffled, as many rows are support vectors as in a hard public set."""
    X, y = synthetic(rows, classes=classes)
    y[::3] = np.random.default_rng(0).permutation(y[::3])
    return X, y


def variants(tier: Tier) -> Iterator[tuple[str, Tuning]]:
    for name, value in _scaled(tier, _TIER_FACTORS):
        varied = replace(tier, **{name: value})
        if name == "threads":
            varied = replace(varied, threads_per_multiprocessor=max(value, tier.threads_per_multiprocessor))
        if 32 <= varied.threads <= varied.threads_per_multiprocessor:
            yield f"{name} = {value}", replace(TUNING, tiers=(varied,))
    for name, value in _scaled(TUNING, _TUNING_FACTORS):
        yield f"{name} = {value}", replace(TUNING, **{name: value})


def _scaled(sizes: Tier | Tuning, factors: dict[str, int]) -> Iterator[tuple[str, Any]]:
    for name, factor in factors.items():
        value = getattr(sizes, name)
        yield from ((name, type(value)(scaled)) for scaled in (value / factor, value * factor))


def tunings_for(workload: Workload) -> dict[str, Tuning]:
    return {DEFAULT: TUNING} | dict(variants(TUNING.tier(workload.problem.largest_pair)))


def compile_all(workloads: list[Workload]) -> None:
    """Side by side and beforehand, since it takes longer than the timing. An error comes again in the sweep."""
    programs = {
        tuning.tier(own.problem.largest_pair).program for own in workloads for tuning in tunings_for(own).values()
    }
    with ThreadPoolExecutor() as pool:
        wait([pool.submit(program.kernel, "solve") for program in programs])


def sweep(workload: Workload, seconds: float) -> Entry:
    """Each variant's times, or why it has none. All but the default stop after `seconds`, even within a fit."""
    deadline = time.monotonic() + seconds

    def in_time(n_fits: int) -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    expected, results = _predict(CudaScorer(), workload, ignore), Entry()
    for label, tuning in tunings_for(workload).items():
        try:
            results[label] = _measure(CudaScorer(tuning), workload, expected, ignore if label == DEFAULT else in_time)
        except TimeoutError:
            results[label] = {"fault": "not reached in the time given"}
        except RuntimeError as error:  # such as more shared memory than the card has
            cupy().cuda.Device().synchronize()  # raises again if a kernel crashed, after which nothing can run
            results[label] = {"fault": f"does not run: {error}"}
    return results


def _predict(scorer: CudaScorer, workload: Workload, poll: Poll) -> Scores:
    return scorer.score([workload.answered()], poll)[0]


def _measure(scorer: CudaScorer, workload: Workload, expected: Scores, poll: Poll) -> Entry:
    agreement = Agreement.between(_predict(scorer, workload, poll), expected).overall
    if agreement < LEAST_OVERALL:
        return {"fault": f"WRONG: only {agreement:.2%} of its predictions are the same"}
    jobs = {"seconds": workload, "few_seconds": workload.first(FEW)}
    return {key: median_seconds(partial(scorer.score, [job], poll), _REPEATS) for key, job in jobs.items()}


def print_sweep(title: str, results: Entry) -> None:
    def cells(result: Entry) -> list[str]:
        if "fault" in result:
            return [result["fault"], "", ""]
        gains = (f"{results[DEFAULT][key] / result[key]:.2f}" for key in ("seconds", "few_seconds"))
        return [figure(1000 * result["seconds"]), *gains]

    header = ["Size", "ms", "Gain", f"Gain for {FEW} chromosomes"]
    print_table(title, header, ([label, *cells(result)] for label, result in results.items()))


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench gpu_sweep", description=__doc__)
    parser.add_argument("--seconds", type=float, default=900, help="shared between the tables")
    deadline = time.monotonic() + parser.parse_args().seconds
    card, record, wrong = require_gpu(), Record("gpu_sweep"), False
    workloads = [Workload.standard(scaled_problem(*noisy_table(*shape)), count) for *shape, count in TABLES]
    compile_all(workloads)
    for done, ((rows, classes, count), workload) in enumerate(zip(TABLES, workloads, strict=True)):
        results = sweep(workload, (deadline - time.monotonic()) / (len(TABLES) - done))
        title = f"{card}: {rows:,} rows, {classes} classes, {count:,} chromosomes"
        record.add(title, results)
        print_sweep(title, results)
        wrong |= any(result.get("fault", "").startswith("WRONG") for result in results.values())
    if wrong:
        raise SystemExit("a size changed the predictions, which is a fault in the kernels")
