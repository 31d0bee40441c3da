"""Equal work: the same chromosomes, folds and tolerance for `cpu`, a loop of scikit-learn, and other solvers."""

import argparse
import statistics
import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from bench.record import Record, figure, median_seconds, print_table
from bench.solver_peers import PEERS
from bench.workloads import KINDS
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.evaluation.speed import Workload, check, run_loop

Entry = dict[str, Any]
_TURNS = 3
_PEER_SECONDS = 1.0  # a peer takes as many of the first chromosomes as the loop ends in this time, and at least two


def compare(work: Workload, loop_seconds: float, with_peers: bool) -> Entry:
    """The loop runs in parts, in turns with `cpu`, so that a slow moment of the machine falls on both."""
    one, two, count = CpuScorer(1), CpuScorer(2), len(work.candidates)
    parts, spent, turns, done = list[Any](), 0.0, [], 0
    for scorer in (one, two):  # which maps their memory
        scorer.score([work])
    for end in np.linspace(0, count, _TURNS + 1)[1:].astype(int):
        if done < end and spent < loop_seconds:
            decisions, seconds = run_loop(replace(work, candidates=work.candidates[done:end]), loop_seconds / _TURNS)
            parts, spent, done = [*parts, decisions], spent + seconds, done + len(decisions)
        turns.append([median_seconds(partial(scorer.score, [work]), 1) for scorer in (one, two)])
    (seconds, on_two), svc, part = np.mean(turns, axis=0), np.concatenate(parts), work.first(done)
    agreement, holds = check(two.score([part.answered()])[0], svc)
    ratios = {"The loop": spent / (seconds if done == count else median_seconds(partial(one.score, [part]), _TURNS))}
    if with_peers:
        few = min(done, max(2, int(_PEER_SECONDS * done / spent)))
        ratios |= _peers(work.first(few), svc[:few], one)
    entry = {"ms": 1000 * seconds / count, "in_loop": f"{done} of {count}", "holds": holds, **asdict(agreement)}
    return entry | {"ratios": ratios | {"Two cores over one": seconds / on_two}}


def _peers(work: Workload, svc: Any, cpu: CpuScorer) -> dict[str, float]:
    """Those that are installed. A peer that disagrees with the loop is marked."""
    ratios, ours = {}, median_seconds(partial(cpu.score, [work]), _TURNS)
    for name, peer in PEERS.items():
        with suppress(ImportError):
            peer(work)  # imports, and starts its processes
            started = time.perf_counter()
            predictions, seconds = peer(work), time.perf_counter() - started
            _, holds = check(replace(work.blank_scores(), predictions=predictions), svc)
            ratios[name if holds else f"{name}, which disagrees"] = seconds / ours
    return ratios


def _print(title: str, entries: dict[str, Entry]) -> None:
    labels, rows = list(dict.fromkeys(label for entry in entries.values() for label in entry["ratios"])), []
    for name, entry in entries.items():
        ratios = (figure(entry["ratios"][label]) if label in entry["ratios"] else "" for label in labels)
        agreement = f"{entry['overall']:.2%}, {entry['worst']:.1%}" + ": **FAILS**" * (not entry["holds"])
        rows.append([name, figure(entry["ms"]), entry["in_loop"], *ratios, agreement])
    columns = [[entry["ratios"][label] for entry in entries.values() if label in entry["ratios"]] for label in labels]
    for label, summary in (
        ("Geometric mean", statistics.geometric_mean),
        ("Median", statistics.median),
        ("Worst", min),
    ):
        rows.append([f"**{label}**", "", "", *(figure(summary(own)) for own in columns), ""])  # type: ignore[operator]
    note = (
        "The time is for one chromosome's five folds on one core, and a ratio is another's time over that. Agreement "
        "is the share of predictions that equal the loop's, overall and for the worst chromosome."
    )
    print_table(f"Equal work: {title}", ["Set", "`cpu`, ms", "In the loop", *labels, "Agreement"], rows, note)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench solver", description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS, help="as bench/workloads.py has them")
    parser.add_argument("--sets", nargs="+", metavar="SET", help="in place of each kind's own")
    parser.add_argument("--chromosomes", type=int, default=1000, help="at most this many of a workload's")
    parser.add_argument("--peers", action="store_true", help="on late and random: those of bench/requirements.txt")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.kinds:
            kind, record = KINDS[name], Record(f"solver_{name}")
            for table in options.sets or kind.sets:
                work = kind.workload(table).first(options.chromosomes)
                record.add(table, compare(work, kind.loop_seconds, options.peers and name in ("late", "random")))
            _print(name, record.entries)
