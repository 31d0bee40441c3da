"""What a final fit is given, and how its pairs' solutions become one machine."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats, Problem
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
    def members(self) -> list[Rows]:
        """Each class's rows."""
        return np.split(np.argsort(self.labels, kind="stable"), np.cumsum(np.bincount(self.labels))[:-1])

    @property
    def pairs(self) -> Sequence[tuple[int, ...]]:
        """A machine is fitted for each. A sole class is its own pair."""
        return class_pairs(len(self.members)) or [(0,)]

    def machine(self, parameters: Parameters, solutions: Sequence[Solution]) -> SupportVectorMachine:
        """From a solution for each pair."""
        used = np.unique(np.concatenate([each.rows[each.coefficients != 0] for each in solutions]))
        coefficients = np.zeros((max(1, len(self.members) - 1), len(used)))
        for pair, solution in zip(self.pairs, solutions, strict=True):
            rows, values = solution.rows[solution.coefficients != 0], solution.coefficients[solution.coefficients != 0]
            others = np.where(self.labels[rows] == pair[0], pair[-1] - 1, pair[0])
            coefficients[others, used.searchsorted(rows)] = values
        order = np.argsort(self.labels[used], kind="stable")
        n_vectors = np.bincount(self.labels[used], minlength=len(self.members)).astype(np.int64)
        intercepts = np.array([each.intercept for each in solutions])
        arrays = self.matrix[used[order]], n_vectors, coefficients.take(order, axis=1), intercepts
        return SupportVectorMachine(parameters.gamma, *arrays, parameters.kernel)
