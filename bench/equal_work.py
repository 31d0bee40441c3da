"""Equal work: the same chromosomes, folds and tolerance for `cpu`, scikit-learn's loop, each peer and a release."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR

from bench.earlier import earlier_solver
from bench.record import Record, figure, print_table
from bench.solver_peers import JOBLIB, PEERS
from bench.workloads import KINDS, Kind
from gasvm_gpu.engines.agreement import LEAST_OVERALL
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.engines.protocols import STEP_LIMIT, Task
from gasvm_gpu.errors import EngineUnavailableError
from gasvm_gpu.evaluation.speed import Check, Loop, TimedEngine, Workload, check, fits_of

Entry = dict[str, Any]
_QUICK_CHROMOSOMES = 10
_PEER_SECONDS = 1.0  # a peer takes as many of the first chromosomes as the loop ended in this time, and at least two
_LOOP_SHARE, _LEAST_TURNS = 3, 3  # between turns, the loop runs for so many times as long as a turn
_SAME_PREDICTION = 0.01  # of a standardised target


def run(name: str, size: str, sets: Sequence[str] | None) -> None:
    kind, record = KINDS[name], Record(name, size)
    with earlier_solver() as earlier:
        try:
            for table in sets or (kind.sets if size == "full" else kind.sets[-1:]):
                workload = kind.workload(table)
                workload = workload if size == "full" else workload.first(_QUICK_CHROMOSOMES)
                record.add(table, _compare(workload, kind, earlier))
        finally:
            _print(name, record.entries)


def _compare(workload: Workload, kind: Kind, earlier: Callable[[Workload], float] | None) -> Entry:
    """A ratio to a loop is for the first chromosomes, which it had time for. The other ratios are for all."""
    problem, everything = workload.problem, len(workload.candidates)
    one, two = (TimedEngine("cpu", n_threads, workload, _LEAST_TURNS) for n_threads in (1, 2))
    timers = {"cpu_seconds": partial(one.time_once, everything), "two_core_seconds": partial(two.time_once, everything)}
    if earlier and problem.targets is None and problem.kernel.name == "rbf":
        timers["earlier_seconds"] = partial(earlier, workload)
    if workload.C_path:
        pathless = TimedEngine("cpu", 1, replace(workload, C_path=()), _LEAST_TURNS)
        timers["pathless_seconds"] = partial(pathless.time_once, everything)

    def take_turn() -> list[float]:
        return [timer() for timer in timers.values()]

    # In turns among the loop's chromosomes, so that a slow moment of the machine falls on all.
    pause = _LOOP_SHARE * sum(take_turn())  # this one maps their memory, and does not count
    turns, parts, spent = list[list[float]](), list[Loop](), 0.0
    while len(parts) < everything and spent < kind.loop_seconds:
        parts.append(_loop(replace(workload, candidates=workload.candidates[len(parts) : len(parts) + 1])))
        if (spent := spent + float(parts[-1].seconds[0])) > pause * len(turns):
            turns.append(take_turn())
    turns += [take_turn() for _ in range(len(turns), _LEAST_TURNS)]
    loop = Loop(np.concatenate([part.predictions for part in parts]), np.concatenate([part.seconds for part in parts]))

    entry: Entry = dict(zip(timers, np.mean(turns, axis=0).tolist(), strict=True))
    entry["cpu_seconds_as_loop"] = entry["cpu_seconds"] if len(loop) == everything else one.seconds(len(loop))
    entry |= {"population": everything, "repeats": len(turns), "agreement": asdict(_agreement(workload, loop))}
    entry |= {"loop_chromosomes": len(loop), "loop_seconds": spent}
    return entry | {"peers": _peers(workload, loop, one) if kind.has_peers else {}}


def _loop(workload: Workload) -> Loop:
    """Of a workload with one chromosome."""
    problem, epsilon, started, parts = workload.problem, workload.candidates.epsilon, time.perf_counter(), []
    settings = {"kernel": problem.kernel.name, "tol": Task.tol, "max_iter": STEP_LIMIT}
    machine = SVC if problem.targets is None else partial(SVR, epsilon=epsilon[0])
    for (C, gamma, train, _, test), (rows, _) in zip(fits_of(workload, 0), workload.splits, strict=True):
        parts.append(machine(C=C, gamma=gamma, **settings).fit(train, problem.truth[rows]).predict(test))
    return Loop(np.concatenate(parts)[None], np.array([time.perf_counter() - started]))


def _agreement(workload: Workload, loop: Loop) -> Check:
    task = replace(workload.task, keep_predictions=True, keep_decisions=workload.problem.targets is not None)
    scores = CpuScorer(2).score([replace(workload.first(len(loop)).job, task=task)])[0]
    if scores.predictions is not None:
        return check(workload, scores.predictions, loop)
    assert scores.decisions is not None
    shares = (np.abs(scores.decisions[..., 0] - loop.predictions) <= _SAME_PREDICTION).mean(axis=1)
    return Check(float(shares.mean()), float(shares.min()), bool(shares.mean() >= LEAST_OVERALL))


def _peers(workload: Workload, svc: Loop, cpu: TimedEngine) -> Entry:
    def timed(count: int, seconds: float, agreement: Check) -> Entry:
        return {"chromosomes": count, "seconds": seconds, "cpu_seconds": cpu.seconds(count), **asdict(agreement)}

    part, peers = workload.first(min(len(svc), max(2, int((svc.seconds.cumsum() <= _PEER_SECONDS).sum())))), {}
    for name, peer in PEERS.items():
        try:
            loop = peer(part, 1.5 * _PEER_SECONDS)
            peers[name] = timed(len(loop), float(loop.seconds.sum()), check(part, loop.predictions, svc))
        except ImportError as error:
            peers[name] = {"unavailable": str(error)}
    try:  # through the `cuml` engine, which keeps the data on the card and several fits in flight
        cuml = TimedEngine("cuml", None, workload, repeats=1)
        peers["cuML"] = timed(len(svc), cuml.seconds(len(svc)), cuml.check(svc))
    except EngineUnavailableError as error:
        peers["cuML"] = {"unavailable": str(error)}
    return peers


def _ratios(entry: Entry) -> dict[str, float]:
    loop = entry["loop_seconds"] / entry["cpu_seconds_as_loop"]
    peers = {name: peer["seconds"] / peer["cpu_seconds"] for name, peer in entry["peers"].items() if "seconds" in peer}
    ratios = {"Loop": loop, **peers} | ({"Fastest of those": min(loop, *peers.values())} if peers else {})
    if "earlier_seconds" in entry:
        ratios["Earlier release"] = entry["earlier_seconds"] / entry["cpu_seconds"]
    if "pathless_seconds" in entry:
        ratios["Without `C_path`"] = entry["pathless_seconds"] / entry["cpu_seconds"]
    return ratios | {"Two cores over one": entry["cpu_seconds"] / entry["two_core_seconds"]}


def _print(title: str, entries: dict[str, Entry]) -> None:
    ratios, rows = {name: _ratios(entry) for name, entry in entries.items()}, []
    labels = [label for label in next(iter(ratios.values()), {}) if all(label in own for own in ratios.values())]
    for name, entry in entries.items():
        agreement = f"{entry['agreement']['overall']:.2%}, {entry['agreement']['worst']:.1%}"
        agreement += "" if entry["agreement"]["holds"] else ": **FAILS, so the ratios do not count**"
        counts, each = (
            f"{entry['loop_chromosomes']} of {entry['population']}",
            entry["cpu_seconds"] / entry["population"],
        )
        rows.append([name, figure(1000 * each), counts, *(figure(ratios[name][label]) for label in labels), agreement])
    means = (statistics.geometric_mean(own[label] for own in ratios.values()) for label in labels)
    print_table(
        f"Equal work: {title}",
        ["Set", "`cpu`, ms", "In the loop", *labels, "Agreement"],
        [*rows, ["Geometric mean", "", "", *(f"**{figure(mean)}**" for mean in means), ""]],
        "The time is for one chromosome's five folds on one core, and a ratio is another's time over that. The loop, "
        f"of SVC or SVR, and the peers may take only the first chromosomes. '{JOBLIB}' has all cores. Agreement is the "
        "share of predictions that equal the loop's, overall and for the worst chromosome. It must be 99.8% and 97% "
        "without the rows that SVC puts within the tolerance of the boundary. In a regression, equal means within 1% "
        "of the target's deviation, and 99.8% must be.",
    )
