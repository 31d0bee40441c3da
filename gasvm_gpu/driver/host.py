"""The host's share of the work: the `Compute` steps of different searches, side by side on threads."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.driver.steps import Compute, Stop, Stopped
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.threads import for_each, libraries


def computed(work: Sequence[tuple[Compute, Clock]], n_threads: int, poll: Callable[[], None], gpu: bool) -> list[Any]:
    """Each step's result or error. What `poll` raises, or Ctrl-C, leaves at once, and stops the clocks."""
    answers: dict[int, Any] = {}
    calls = defaultdict[Hashable, list[int]](list)  # on a card, each thread takes its share of like items at once
    for number, (step, _) in enumerate(work):
        calls[(step.function, number % n_threads) if gpu and step.item is not None else number].append(number)
    shared = [numbers for numbers in calls.values() if not work[numbers[0]][0].alone]

    def call(numbers: list[int]) -> None:
        (step, clock), items = work[numbers[0]], [work[number][0].item for number in numbers]
        answers.update(zip(numbers, _answers(step.function, items, clock, gpu), strict=True))

    def on_a_thread(turn: int) -> None:
        with libraries().limit(limits=1, user_api="openmp"):  # its limit is each thread's own
            call(shared[turn])

    if min(n_threads, len(shared)) > 1:
        # Python has one filter of warnings for all threads, so steps that silence their own would undo one another's.
        with warnings.catch_warnings(action="ignore"), libraries().limit(limits=1, user_api="blas"):
            try:
                for_each(len(shared), on_a_thread, n_threads, lambda n_ended: poll())
            except BaseException:
                for _, clock in work:
                    clock.is_stopped = lambda: True
                raise
    for numbers in calls.values():
        if numbers[0] not in answers:
            call(numbers)
            poll()
    return [answers[number] for number in range(len(work))]


def _answers(function: Callable[..., Any], items: list[Any], clock: Clock, gpu: bool) -> list[Any]:
    try:
        if items[0] is None:
            return [function(clock)]
        if gpu:
            with suppress(MemoryError, ImportError, RuntimeError):  # no room, or no cuBLAS
                return list(function(items, clock, cupy()))
        return [function([item], clock, np)[0] for item in items]  # on the host, more at once only miss the cache
    except OutOfTime:
        return [Stopped(Stop.TIME)] * len(items)
    except Exception as error:
        return [error] * len(items)
