"""Dealing whole searches out to a Dask cluster. Each worker drives its share as a local run would."""

import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import partial
from typing import Any

from distributed import get_worker

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.checkpoint import Checkpoint
from gasvm_gpu.driver.steps import State, Together
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.dask.cluster import Cluster
from gasvm_gpu.engines.dask.worker import EngineRequest, stop_if_abandoned
from gasvm_gpu.engines.threads import POLL_SECONDS, thread_count

_SECONDS_PER_COLLECTION = 2.0
_CHECKPOINTS: dict[Any, Checkpoint] = {}  # on a worker: of the shares under way, by their tasks' keys
_Outcomes = dict[str, Any]  # each search's result or error


def dealt_out(
    cluster: Cluster,
    run: Callable[..., _Outcomes],
    step: Together,
    settings: Settings,
    checkpoint: Checkpoint | None,
) -> Generator[tuple[str, Any], None, None]:
    """Each search's name and outcome, as its share ends. Dask gives a dead worker's share to another.

    `run` drives a share. `settings` name the engine that every worker must have.
    """
    client, workers, names = cluster.client, list(cluster.roll.threads), list(step.searches)
    held = checkpoint and Checkpoint(checkpoint.path, None, checkpoint.states)
    remotes, shares = [], set[Future[Any]]()
    try:
        for number, worker in enumerate(workers):
            share = Together({name: step.searches[name] for name in names[number :: len(workers)]}, step.cells)
            task = partial(_on_a_worker, run, share, replace(settings, scheduler=None, verbose=0), held)
            with cluster.answering():
                remotes.append(cluster.submit("searches", worker, task))
            shares.add(cluster.in_background(partial(client.gather, remotes[-1])))
        collect = partial(client.run, _collect, [remote.key for remote in remotes], on_error="ignore")
        collecting: Future[Any] | None = None
        due = 0.0
        while shares:
            ended, shares = wait(shares, POLL_SECONDS, FIRST_COMPLETED)
            with cluster.answering():
                cluster.keep_up()
                results = [share.result() for share in ended]
                states = []
                if collecting and collecting.done():
                    states, collecting = list(collecting.result().values()), None
            if checkpoint:
                for own in filter(None, [*states, *(last for _, last in results)]):
                    checkpoint.keep(own)
                # One that was begun before a share ended may bring older states, and is dropped.
                if ended or (time.monotonic() >= due and not collecting):
                    collecting, due = cluster.in_background(collect), time.monotonic() + _SECONDS_PER_COLLECTION
            for outcomes, _ in results:
                yield from outcomes.items()
    finally:
        for remote in remotes:
            remote.release()


def _on_a_worker(
    run: Callable[..., _Outcomes], share: Together, settings: Settings, checkpoint: Checkpoint | None
) -> tuple[_Outcomes, Mapping[str, State]]:
    worker, request = get_worker(), EngineRequest(choose_engine, settings.engine, settings.n_jobs)
    key = worker.get_current_task()
    if checkpoint:
        _CHECKPOINTS[key] = checkpoint
    try:
        settings = replace(settings, n_jobs=thread_count(settings.n_jobs, worker.state.nthreads))
        outcomes = run(share, settings, checkpoint, request.engine(worker), partial(stop_if_abandoned, worker, key))
        return outcomes, _collect([key])
    finally:
        _CHECKPOINTS.pop(key, None)


def _collect(keys: list[Any]) -> dict[str, State]:
    """The states that these shares have reached."""
    return {name: state for key in keys if (own := _CHECKPOINTS.get(key)) for name, state in own.new.copy().items()}
