"""The host's share of the work: the `Compute` steps of different searches, side by side on threads."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.driver.steps import Compute, Stop, Stopped
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.threads import for_each, libraries


def computed(work: Sequence[tuple[Compute, Clock]], n_threads: int, poll: Callable[[], None], gpu: bool) -> list[Any]:
    """Each step's result or error. What `poll` raises, or Ctrl-C, leaves at once, and stops the clocks."""
    answers: dict[int, Any] = {}
    shared = [number for number, (step, _) in enumerate(work) if not step.alone]

    def on_a_thread(turn: int) -> None:
        with libraries().limit(limits=1, user_api="openmp"):  # its limit is each thread's own
            answers[shared[turn]] = _answer(*work[shared[turn]], gpu)

    if min(n_threads, len(shared)) > 1:
        # Python has one filter of warnings for all threads, so steps that silence their own would undo one another's.
        with warnings.catch_warnings(action="ignore"), libraries().limit(limits=1, user_api="blas"):
            try:
                for_each(len(shared), on_a_thread, n_threads, lambda n_ended: poll())
            except BaseException:
                for _, clock in work:
                    clock.is_stopped = lambda: True
                raise
    for number in sorted(set(range(len(work))) - answers.keys()):
        answers[number] = _answer(*work[number], gpu)
        poll()
    return [answers[number] for number in range(len(work))]


def _answer(step: Compute, clock: Clock, gpu: bool) -> Any:
    try:
        if step.on_device and gpu:
            with suppress(MemoryError):  # the host gives the same answer
                return step.function(clock, cupy())
        return step.function(clock)
    except OutOfTime:
        return Stopped(Stop.TIME)
    except Exception as error:
        return error
