"""A `Job` as the structs of kernels/jobs.cuh."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates, Problem, Scores
from gasvm_gpu.engines.cuda.device import DeviceArray
from gasvm_gpu.engines.cuda.transfer import Blank, Struct
from gasvm_gpu.engines.fast_solver import LOOSE_STEPS, LOOSE_TOL, STEP_OVERHEAD
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Task
from gasvm_gpu.svm.kernels import KERNEL_NAMES
from gasvm_gpu.svm.vote import class_pairs

_MOST_STEPS = 2**30  # the kernel counts a fit's steps in an int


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


def rows_of(problem: Problem, places: Places) -> Struct:
    dual, kernel, regression = problem.dual, problem.kernel, problem.targets is not None
    pairs = class_pairs(len(places.run_start) - 1)
    return Struct(
        columns=places.spread(problem.matrix.T),
        column_gene=problem.column_gene.astype(np.int32),
        labels=places.spread(problem.labels[None]).astype(np.int32),
        run_start=places.run_start.astype(np.int32),
        pairs=np.array(pairs, np.int32),
        linear=places.spread(dual.linear),
        censored=None if dual.censored is None else places.spread(dual.censored[None]),
        n_columns=problem.matrix.shape[1],
        n_places=places.count,
        n_classes=int(problem.n_classes),
        n_pairs=len(pairs),
        regression=regression,
        # A regression's row takes the side of its coefficient's sign, so each side has half of the box.
        first_lower=dual.lower[0],
        second_lower=0.0 if regression else dual.lower[1],
        first_upper=0.0 if regression else dual.upper[0],
        second_upper=dual.upper[1],
        kernel=KERNEL_NAMES.index(kernel.name),
        degree=int(kernel.degree),
        coef0=float(kernel.coef0),
    )


def candidates_of(
    C: DeviceArray, gamma: DeviceArray, epsilon: DeviceArray, words: DeviceArray, is_repeat: DeviceArray, start: int
) -> Struct:
    sizes = {"count": len(words), "n_words": words.shape[1], "mask_start": start}
    return Struct(C=C, gamma=gamma, epsilon=epsilon, words=words, is_repeat=is_repeat, **sizes)


def packed(candidates: Candidates) -> Struct:
    as_bytes = np.packbits(candidates.masks, axis=1, bitorder="little")
    words = np.ascontiguousarray(np.pad(as_bytes, [(0, 0), (0, -as_bytes.shape[1] % 4)])).view("<u4")
    C, gamma, epsilon = (np.asarray(values, np.float64) for values in candidates.parameters)
    return candidates_of(C, gamma, epsilon, words, None, 0)


def job_of(rows: Struct, places: Places, candidates: Struct, task: Task) -> Struct:
    """Its cut, and its place in the launch, are settled later."""
    folds, count, classes = task.folds, candidates.count, (rows.n_classes, rows.n_classes)
    predicts, weighted = task.keep_predictions and not rows.regression, folds.slot_weight is not None
    fitted, n_lines = task.keep_coefficients, max(1, rows.n_classes - 1)
    limit = LOOSE_STEPS * (places.largest_pair + STEP_OVERHEAD) if task.tol >= LOOSE_TOL else STEP_LIMIT
    return Struct(
        rows=rows,
        splits=Struct(
            weights=places.spread(folds.weights),
            slot_place=places.of_row[folds.slot_row].astype(np.int32),
            first_slot=folds.first_slot,
            slot_weight=folds.score_weights,
            n_splits=folds.n_splits,
            n_slots=folds.n_slots,
        ),
        candidates=candidates,
        results=Struct(
            decisions=Blank(np.float64, count, folds.n_slots, rows.n_pairs),
            unconverged=Blank(np.bool_, count),
            n_iter=Blank(np.uint64, count),
            confusion=Blank(np.int32, count, folds.n_splits, *classes),
            predictions=Blank(np.int32, count, folds.n_slots) if predicts else None,
            weighted_confusion=Blank(np.float64, count, *classes) if predicts and weighted else None,
            errors=Blank(np.float64, count, folds.n_splits, 2) if rows.regression else None,
            coefficients=Blank(np.float64, count, folds.n_splits, n_lines, rows.n_places) if fitted else None,
            biases=Blank(np.float64, count, folds.n_splits, rows.n_pairs) if fitted else None,
        ),
        cut=None,
        tol=float(task.tol),
        max_iter=int(min(limit if task.max_iter is None else task.max_iter, _MOST_STEPS)),
        seeding=task.allows_seeding and not task.few_fits,
        first_candidate=0,
    )


def in_rows(job: Job, scores: Scores) -> Scores:
    """Coefficients by row instead of by place, and biases for the kernel itself: see svm/dual.py."""
    problem, candidates = job.problem, job.candidates
    if scores.coefficients is None or scores.biases is None:
        return scores
    coefficients, labels = scores.coefficients[..., Places.of(problem).of_row], problem.labels
    for index, biases in enumerate(scores.biases):
        matrix = problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(np.float64)
        blocks, gamma = np.array_split(matrix, len(matrix) // 32 + 1), candidates.gamma[index]
        diagonal = np.concatenate([problem.kernel.matrix(block, block, gamma).diagonal() for block in blocks])
        terms = 0.5 * coefficients[index] * diagonal
        for pair, (first, second) in enumerate(class_pairs(max(2, problem.n_classes))):
            biases[:, pair] -= terms[:, second - 1, labels == first].sum(1) + terms[:, first, labels == second].sum(1)
    return replace(scores, coefficients=coefficients)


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
