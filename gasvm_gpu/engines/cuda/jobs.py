"""A `Job` as the kernels take it. Each class is the twin of a struct in kernels/jobs.cuh, which has the shapes.

An array is first a NumPy array or a `Blank`, which `to_device` replaces. None is a null pointer.
A number's type decides its bytes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core import problem as host
from gasvm_gpu.core.problem import Folds, Problem, Scores
from gasvm_gpu.engines.cuda.device import DeviceArray
from gasvm_gpu.engines.cuda.transfer import Blank
from gasvm_gpu.engines.protocols import Task
from gasvm_gpu.svm.kernels import KERNEL_NAMES
from gasvm_gpu.svm.vote import class_pairs

_ZERO = np.int64(0)


@dataclass(frozen=True, eq=False)
class Places:
    """Where each row is on the device: in a run for each class, or for up to two classes in one run."""

    of_row: NDArray[np.int64]  # (rows,)
    run_start: NDArray[np.int64]  # (runs + 1,), of two runs or more

    @classmethod
    def of(cls, problem: Problem) -> Self:
        runs = problem.labels if problem.n_classes > 2 else np.zeros_like(problem.labels)
        sizes = np.bincount(runs, minlength=max(2, problem.n_classes))
        padding, ranks = -sizes % 4, np.argsort(np.argsort(runs, kind="stable"))
        return cls(ranks + (np.cumsum(padding) - padding)[runs], np.cumsum([0, *(sizes + padding)]))

    @property
    def count(self) -> int:
        return int(self.run_start[-1])

    @property
    def largest_pair(self) -> int:
        return int(np.sort(np.diff(self.run_start))[-2:].sum())

    def spread(self, values: np.ndarray) -> np.ndarray:
        """(any, rows) to (any, places), with zeros for the padding."""
        spread = np.zeros((len(values), self.count), values.dtype)
        spread[:, self.of_row] = values
        return spread


@dataclass(frozen=True, eq=False)
class Rows:
    columns: DeviceArray
    column_gene: DeviceArray
    labels: DeviceArray
    run_start: DeviceArray
    pairs: DeviceArray
    linear: DeviceArray
    n_columns: int
    n_places: int
    n_classes: int
    n_pairs: int
    regression: bool
    first_lower: float
    second_lower: float
    first_upper: float
    second_upper: float
    kernel: int
    degree: int
    coef0: float

    @classmethod
    def of(cls, problem: Problem, places: Places) -> Self:
        dual, kernel, regression = problem.dual, problem.kernel, problem.targets is not None
        # A regression's row takes the side of its coefficient's sign, so each side has half of the box.
        boxes = (dual.lower[0], 0.0, 0.0, dual.upper[1]) if regression else (*dual.lower, *dual.upper)
        pairs = class_pairs(len(places.run_start) - 1)
        return cls(
            places.spread(problem.matrix.T),
            problem.column_gene.astype(np.int32),
            places.spread(problem.labels[None]).astype(np.int32),
            places.run_start.astype(np.int32),
            np.array(pairs, np.int32),
            places.spread(dual.linear),
            *(problem.matrix.shape[1], places.count, int(problem.n_classes), len(pairs), regression),
            *boxes,
            *(KERNEL_NAMES.index(kernel.name), int(kernel.degree), float(kernel.coef0)),
        )


@dataclass(frozen=True, eq=False)
class Splits:
    weights: DeviceArray
    slot_place: DeviceArray
    first_slot: DeviceArray
    slot_weight: DeviceArray
    n_splits: int
    n_slots: int

    @classmethod
    def of(cls, folds: Folds, places: Places) -> Self:
        weights, slot_place = places.spread(folds.weights), places.of_row[folds.slot_row].astype(np.int32)
        return cls(weights, slot_place, folds.first_slot, folds.score_weights, folds.n_splits, folds.n_slots)


@dataclass(frozen=True, eq=False)
class Candidates:
    C: DeviceArray
    gamma: DeviceArray
    epsilon: DeviceArray
    words: DeviceArray
    is_repeat: DeviceArray
    count: int
    n_words: int
    mask_start: int

    @classmethod
    def of(cls, candidates: host.Candidates) -> Self:
        packed = np.packbits(candidates.masks, axis=1, bitorder="little")
        words = np.zeros((len(packed), -(-packed.shape[1] // 4)), "<u4")
        words.view(np.uint8)[:, : packed.shape[1]] = packed
        C, gamma, epsilon = (np.asarray(values, np.float64) for values in candidates.parameters)
        return cls(C, gamma, epsilon, words, None, len(words), words.shape[1], 0)


@dataclass(frozen=True, eq=False)
class Results:
    decisions: DeviceArray
    unconverged: DeviceArray
    n_iter: DeviceArray
    confusion: DeviceArray
    predictions: DeviceArray
    weighted_confusion: DeviceArray
    errors: DeviceArray

    @classmethod
    def blank(cls, count: int, problem: Problem, task: Task) -> Self:
        folds, classes, regression = task.folds, (problem.n_classes,) * 2, problem.targets is not None
        predicts = task.keep_predictions and not regression
        return cls(
            Blank(np.float64, count, folds.n_slots, problem.n_pairs),
            Blank(np.bool_, count),
            Blank(np.uint64, count),
            Blank(np.int32, count, folds.n_splits, *classes),
            Blank(np.int32, count, folds.n_slots) if predicts else None,
            Blank(np.float64, count, *classes) if predicts and folds.slot_weight is not None else None,
            Blank(np.float64, count, folds.n_splits, 2) if regression else None,
        )

    def scores(self) -> Scores:
        """Once the arrays are on the host."""
        outcomes = self.confusion, ~self.unconverged, self.n_iter.astype(np.int64)
        return Scores(*outcomes, self.predictions, self.decisions, self.errors)


@dataclass(frozen=True)
class Cut:
    n_pieces: int
    n_pairs: int
    by_split: bool
    n_fillings: int = 0
    n_filled: int = 0
    origin: np.int64 = _ZERO


@dataclass(frozen=True, eq=False)
class Job:
    rows: Rows
    splits: Splits
    candidates: Candidates
    results: Results
    cut: Cut
    tol: float
    max_iter: int
    seeding: bool
    first_candidate: int


@dataclass(frozen=True)
class Tally:
    """On the device, an array of uint64 in this order."""

    fillings_queued: int = 0
    fillings_taken: int = 0
    fillings_finished: int = 0
    pieces_queued: int = 0
    pieces_taken: int = 0
    pieces_finished: int = 0
    fits: int = 0
    smo_steps: int = 0
    newton_steps: int = 0
    kernel_rows: int = 0


@dataclass(frozen=True, eq=False)
class Queue:
    fillings: DeviceArray
    fittings: DeviceArray
    tally: DeviceArray
    first_job: int
    end_job: int
