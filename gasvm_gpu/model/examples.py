"""What a final fit is given, and how its pairs' solutions become one machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.problem import Problem
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import class_pairs
from gasvm_gpu.targets.target import Target, TargetScale

Rows = NDArray[np.integer]


@dataclass(frozen=True)
class Parameters:
    kernel: Kernel
    C: float
    gamma: float
    epsilon: float = 0.0  # of a regression, in the units of its targets


@dataclass(frozen=True, eq=False)
class Solution:
    """Of one pair: its decision value is the intercept, plus each coefficient times the kernel with its row."""

    rows: Rows
    coefficients: Floats
    intercept: float


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows to be trained on. Every class has one."""

    matrix: Floats  # (rows, columns)
    target: Target
    weights: Floats  # (rows,): each row's factor on C, which for a fit is above 0
    scale: TargetScale  # of the whole table, so that machines of different parts of it can be mixed

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: Rows) -> Self:
        """The classes that these rows have are numbered anew."""
        return replace(self, matrix=self.matrix[rows], target=self.target[rows], weights=self.weights[rows])

    @property
    def labels(self) -> NDArray[np.int32]:
        return self.target.labels

    def problem(self, kernel: Kernel) -> Problem:
        """With one gene for all columns."""
        return self.target.problem(self.matrix, np.zeros(self.matrix.shape[1], np.int32), kernel, self.scale)

    @cached_property
    def targets(self) -> Floats | None:
        return self.problem(Kernel()).targets

    @cached_property
    def members(self) -> list[Rows]:
        """Each class's rows."""
        return np.split(np.argsort(self.labels, kind="stable"), np.cumsum(np.bincount(self.labels))[:-1])

    @property
    def pairs(self) -> Sequence[tuple[int, ...]]:
        """A machine is fitted for each. A sole class is its own pair."""
        return class_pairs(len(self.members)) or [(0,)]

    def machine(self, parameters: Parameters, solutions: Sequence[Solution]) -> SupportVectorMachine:
        """From a solution for each pair."""
        used = np.zeros(len(self), np.bool_)
        for solution in solutions:
            used[solution.rows[solution.coefficients != 0]] = True
        support = [rows[used[rows]] for rows in self.members]
        vectors, place = np.concatenate(support), np.zeros(len(self), np.intp)
        place[vectors] = np.arange(len(vectors))
        coefficients = np.zeros((max(1, len(support) - 1), len(vectors)))
        for pair, solution in zip(self.pairs, solutions, strict=True):
            rows, values = solution.rows[used[solution.rows]], solution.coefficients[used[solution.rows]]
            coefficients[np.where(self.labels[rows] == pair[0], pair[-1] - 1, pair[0]), place[rows]] = values
        n_vectors = np.array(list(map(len, support)), np.int64)
        intercepts = np.array([solution.intercept for solution in solutions])
        return SupportVectorMachine(
            parameters.gamma, self.matrix[vectors], n_vectors, coefficients, intercepts, parameters.kernel
        )
