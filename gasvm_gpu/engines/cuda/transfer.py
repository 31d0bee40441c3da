"""Scorers that work on the device, and the copies to it and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np

from gasvm_gpu.core.problem import Candidates, Problem, Scores
from gasvm_gpu.engines.cuda.device import DeviceArray, HoldsDeviceMemory, cupy
from gasvm_gpu.engines.protocols import Job, Poll, Task, ignore

Arrays = TypeVar("Arrays", Candidates, Scores)


class DeviceScorer(HoldsDeviceMemory, ABC):
    """One problem's part of a `ByProblem` scorer. A breeder on the device can call it without a copy."""

    def __init__(self, problem: Problem) -> None:
        super().__init__()
        self.problem = problem  # on the host

    @abstractmethod
    def score_on_device(self, candidates: Candidates, task: Task, poll: Poll = ignore) -> Scores:
        """As `score`, but every array of the candidates and the scores is a contiguous CuPy array.

        The task stays on the host. Kernels queued on the current stream after the return see the finished scores.
        """

    def score_alike_on_device(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        return [self.score_on_device(job.candidates, job.task, poll) for job in jobs]

    def score_alike(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        uploaded = [replace(job, candidates=to_device(job.candidates)) for job in jobs]
        return [to_host(scores) for scores in self.score_alike_on_device(uploaded, poll)]

    def score(self, candidates: Candidates, task: Task, poll: Poll = ignore) -> Scores:
        return self.score_alike([Job(self.problem, candidates, task)], poll)[0]


def upload(array: np.ndarray) -> DeviceArray:
    return cupy().asarray(np.ascontiguousarray(array))


def to_device(arrays: Arrays) -> Arrays:
    return _converted(arrays, upload)


def to_host(arrays: Arrays) -> Arrays:
    return _converted(arrays, lambda array: array.get())


def _converted(arrays: Arrays, convert: Callable[[Any], Any]) -> Arrays:
    values = (getattr(arrays, field.name) for field in fields(arrays))
    converted: list[Any] = [None if value is None else convert(value) for value in values]
    return type(arrays)(*converted)
