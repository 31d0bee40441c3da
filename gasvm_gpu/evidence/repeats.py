"""The same work on many shuffles: side by side, with progress, and with each result kept in the checkpoint."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gasvm_gpu.core.identity import digest, steering
from gasvm_gpu.core.progress import status
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Keep, Recall, Steps, Together
from gasvm_gpu.features.training import Training

_LEAST_CELLS = 1 << 19  # so that only some dozens are under way at once, and results come steadily


def repeated(
    work: Callable[[int], Steps[Any]], count: int, noun: str, key: str, training: Training, settings: Settings
) -> Steps[list[Any]]:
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


def _kept(work: Callable[[int], Steps[Any]], number: int, n_jobs: int) -> Steps[Any]:
    if saved := (yield Recall("result")):
        return saved["result"]
    result = yield from work(number)
    yield Keep("result", lambda: {"result": result})
    return result
