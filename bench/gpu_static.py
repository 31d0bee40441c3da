"""The CUDA solver without a card: its work and its answers in the emulator, and its size from NVRTC."""

import argparse
from dataclasses import asdict, replace
from typing import Any
from unittest.mock import patch

from bench.datasets import PAPER_SETS, read_set, scaled_problem
from bench.record import Record, figure, print_table
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.cuda.workspace import TUNING, Block
from gasvm_gpu.evaluation.speed import Workload, check, run_loop
from tests.emulator import emulated
from tests.emulator.nvrtc import ARCHITECTURES, compile_for

Entry = dict[str, Any]
ROWS = (300, 1000, 4000, 20_000)  # a problem for each variant of the solver
# Of a multiprocessor: threads, and KiB of shared memory for one block and for all.
_MULTIPROCESSORS = {75: (1024, 64, 64), 80: (2048, 163, 164), 90: (2048, 227, 228), 120: (1536, 99, 100)}


def count_work(workload: Workload) -> Entry:
    """As in a large population, where one block takes all of a candidate's class pairs."""
    with emulated(multiprocessors=1, find_races=False) as card:
        scorer = CudaScorer(replace(TUNING, pieces_per_block=1))
        (scores,) = scorer.score([workload.answered()])
        threads = scorer.prepare(workload.problem).block.tier.threads
    assert scores.converged.all()
    agreement, holds = check(scores, run_loop(workload)[0])
    sizes = {"chromosomes": len(workload.candidates), "fits": workload.n_fits, "threads": threads}
    work = {name: int(scorer.tally[name]) for name in ("fits", "smo_steps", "newton_steps", "kernel_rows")}
    return sizes | work | asdict(card.counters) | {"agreement": asdict(agreement) | {"holds": holds}}


def compiled_size(n_rows: int, architecture: int) -> Entry:
    threads, block_kib, all_kib = _MULTIPROCESSORS[architecture]
    card = {"MaxSharedMemoryPerBlockOptin": block_kib << 10, "MaxSharedMemoryPerMultiprocessor": all_kib << 10}
    with patch("gasvm_gpu.engines.cuda.workspace.attributes", return_value=card | {"MultiProcessorCount": 1}):
        block = Block(TUNING, 20, n_rows, n_rows)
    usage = compile_for(block.tier.program.source(), architecture).kernels["solve"]
    return asdict(usage) | {
        "threads": block.tier.threads,
        "resident_in_shared": block.tier.in_shared,
        "blocks": block.per_multiprocessor,
        "occupancy": block.per_multiprocessor * block.tier.threads / threads,
    }


def print_work(entries: dict[str, Entry]) -> None:
    def row(name: str, entry: Entry) -> list[object]:
        steps, agreement = entry["smo_steps"] + entry["newton_steps"], entry["agreement"]
        per_fit = (entry[key] / entry["fits"] for key in ("smo_steps", "newton_steps"))
        moved = (entry[f"{space}_loaded_bytes"] + entry[f"{space}_stored_bytes"] for space in ("global", "shared"))
        per_step = entry["barriers"] / steps, *(count / steps / 1000 for count in moved)
        verdict = f"{agreement['overall']:.2%}, {agreement['worst']:.1%}{'' if agreement['holds'] else ': **FAILS**'}"
        return [name, entry["chromosomes"], entry["threads"], *map(figure, (*per_fit, *per_step)), verdict]

    header = ["Set", "Chromosomes", "Threads", "SMO steps", "Newton steps", "Barriers", "Global kB", "Shared kB"]
    note = "Steps are per fit of two classes. Barriers and bytes are per step, with all other work spread over them."
    print_table("Emulated", [*header, "Agreement"], (row(*item) for item in entries.items()), note)


def print_sizes(entries: dict[str, Entry]) -> None:
    def cell(size: Entry) -> str:
        mark = "" if size["resident_in_shared"] else " †"
        return f"{size['registers']}, {size['spill_bytes']}, {size['blocks']} ({size['occupancy']:.0%}){mark}"

    names = [f"sm_{architecture}" for architecture in ARCHITECTURES]
    rows = ([key, each[names[0]]["threads"], *(cell(each[name]) for name in names)] for key, each in entries.items())
    note = "Registers, spilled bytes, and blocks on a multiprocessor (occupancy). † keeps its rows in global memory."
    print_table("Compiled", ["Rows", "Threads", *names], rows, note)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench gpu_static", description=__doc__)
    parser.add_argument("--sets", type=lambda text: text.split(","), default=PAPER_SETS, help="as a,b")
    parser.add_argument("--chromosomes", type=int, default=60, help="the first of the standard workload")
    arguments = parser.parse_args()
    work, sizes = Record("gpu_emulated"), Record("gpu_compiled")
    for name in arguments.sets:
        work.add(name, count_work(Workload.standard(scaled_problem(*read_set(name)), arguments.chromosomes)))
    for n_rows in ROWS:
        sizes.add(f"{n_rows:,}", {f"sm_{each}": compiled_size(n_rows, each) for each in ARCHITECTURES})
    print_work(work.entries)
    print_sizes(sizes.entries)
    if not all(entry["agreement"]["holds"] for entry in work.entries.values()):
        raise SystemExit("the emulated solver does not agree with SVC")
