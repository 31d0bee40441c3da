"""The same work on many shuffles: side by side, with progress, and with each result kept in the checkpoint."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from multiprocessing import current_process
from typing import Any

import numpy as np
from joblib.externals.loky import ProcessPoolExecutor

from gasvm_gpu.core.identity import digest, steering
from gasvm_gpu.core.progress import status
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import Compute, Keep, Recall, Steps, Together
from gasvm_gpu.engines.threads import thread_count
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.rows import Training

Work = Callable[[int], Steps[Any]]  # from the number of a shuffle

_SEARCHES_PER_PROCESS = 25  # at least: a process takes about as long to start
_LEAST_CELLS = 1 << 19  # so that only some dozens are under way at once, and results come steadily


def repeated(work: Work, count: int, noun: str, key: str, training: Training, settings: Settings) -> Steps[list[Any]]:
    """`work` for each number below `count`. A later run with the same checkpoint may ask for more."""

    @cache
    def identity() -> dict[str, Any]:
        folds = digest(np.array([each for each in (training.units, training.times) if each is not None]))
        own = {"max_generations": settings.max_generations, "data": training.content_hash(), "folds": folds}
        return steering(settings, settings.random_state) | own

    yield Recall(key, identity)
    yield Keep(key, lambda: {"identity": identity(), "auto": settings.meanings}, is_new=False)
    jobs, ended = {f"{noun} {number + 1}": partial(_kept, work, number) for number in range(count)}, set[str]()
    with status(settings, count) as show:

        def report(name: str, result: Any) -> None:
            ended.add(name)
            show(f"{noun} {len(ended)}/{count}", len(ended))

        return (yield Together(jobs, max(len(training) * training.table.n_columns, _LEAST_CELLS), report))


@contextmanager
def in_processes(work: Work, count: int, cells: int, settings: Settings) -> Iterator[Work]:
    """The search of a small table is mostly Python, which threads cannot share. `settings` name the engine."""
    n_processes = min(thread_count(settings.n_jobs), count // _SEARCHES_PER_PROCESS)
    is_local = settings.engine == "cpu" and settings.scheduler is None and not current_process().daemon
    if n_processes < 2 or cells > _LEAST_CELLS or not is_local:
        yield work
        return
    pool = ProcessPoolExecutor(n_processes, env=dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    alone = partial(_driven, work, replace(settings, n_jobs=1, verbose=0))

    def elsewhere(number: int) -> Steps[Any]:
        return (yield Compute(lambda clock: pool.submit(alone, number).result()))

    try:
        yield elsewhere
    finally:
        pool.shutdown(kill_workers=True)


def _driven(work: Work, settings: Settings, number: int) -> Any:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # at Ctrl-C the main process ends this one
    return drive(work(number), settings, Controls(Notices.silent()))


def _kept(work: Work, number: int, n_jobs: int) -> Steps[Any]:
    if saved := (yield Recall("result")):
        return saved["result"]
    result = yield from work(number)
    yield Keep("result", lambda: {"result": result})
    return result
