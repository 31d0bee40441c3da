"""A `Problem` and its jobs as the structs of kernels/jobs.cuh."""

from dataclasses import replace

import numpy as np

from gasvm_gpu.core.problem import Candidates, Problem, Scores
from gasvm_gpu.engines.cuda.transfer import Struct
from gasvm_gpu.engines.cuda.workspace import Block, Tuning
from gasvm_gpu.engines.fast_solver import LOOSE_STEPS, LOOSE_TOL, STEP_OVERHEAD
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Task
from gasvm_gpu.svm.kernels import KERNEL_NAMES
from gasvm_gpu.svm.vote import class_pairs

_MOST_STEPS = 2**30  # the kernel counts a fit's steps in an int


class DeviceProblem:
    """A row's place on the device is in a run for each class, or for up to two classes in one run."""

    def __init__(self, problem: Problem, tuning: Tuning) -> None:
        dual, regression, n_runs = problem.dual, problem.targets is not None, max(2, problem.n_classes)
        runs = problem.labels if problem.n_classes > 2 else np.zeros_like(problem.labels)
        sizes = np.bincount(runs, minlength=n_runs)
        padding, ranks = -sizes % 4, np.argsort(np.argsort(runs, kind="stable"))
        self.places, self.n_places = ranks + (np.cumsum(padding) - padding)[runs], int((sizes + padding).sum())
        self.largest_pair = int(np.sort(sizes + padding)[-2:].sum())
        self.block = Block(tuning, problem.matrix.shape[1], self.n_places, self.largest_pair)
        self.rows = Struct(
            "Rows",
            problem,
            columns=self._spread(problem.matrix.T),
            labels=self._spread(problem.labels[None]),
            run_start=np.cumsum([0, *(sizes + padding)]),
            pairs=np.array(class_pairs(n_runs)),
            linear=self._spread(dual.linear),
            censored=None if dual.censored is None else self._spread(dual.censored[None]),
            n_columns=problem.matrix.shape[1],
            n_places=self.n_places,
            regression=regression,
            # A regression's row takes the side of its coefficient's sign, so each side has half of the box.
            first_lower=dual.lower[0],
            second_lower=0.0 if regression else dual.lower[1],
            first_upper=0.0 if regression else dual.upper[0],
            second_upper=dual.upper[1],
            kernel=KERNEL_NAMES.index(problem.kernel.name),
            degree=problem.kernel.degree,
            coef0=problem.kernel.coef0,
        )

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """(any, rows) to (any, places), with zeros for the padding."""
        spread = np.zeros((len(values), self.n_places), values.dtype)
        spread[:, self.places] = values
        return spread

    def job(self, candidates: Struct, task: Task) -> Struct:
        """Its cut, and its place in the launch, are settled later."""
        rows, folds, count, classes = self.rows, task.folds, candidates.count, (self.rows.n_classes,) * 2
        predicts, weighted = task.keep_predictions and not rows.regression, folds.slot_weight is not None
        fitted, n_lines = task.keep_coefficients, max(1, rows.n_classes - 1)
        limit = LOOSE_STEPS * (self.largest_pair + STEP_OVERHEAD) if task.tol >= LOOSE_TOL else STEP_LIMIT
        weights, slot_place = self._spread(folds.weights), self.places[folds.slot_row]
        splits, slots = (count, folds.n_splits), (count, folds.n_slots)
        return Struct(
            "Job",
            rows=rows,
            splits=Struct("Splits", folds, weights=weights, slot_place=slot_place, slot_weight=folds.score_weights),
            candidates=candidates,
            results=Struct(
                "Results",
                decisions=(*slots, rows.n_pairs),
                unconverged=(count,),
                n_iter=(count,),
                confusion=(*splits, *classes),
                predictions=slots if predicts else None,
                weighted_confusion=(count, *classes) if predicts and weighted else None,
                errors=(*splits, 2) if rows.regression else None,
                coefficients=(*splits, n_lines, rows.n_places) if fitted else None,
                biases=(*splits, rows.n_pairs) if fitted else None,
            ),
            tol=task.tol,
            max_iter=min(limit if task.max_iter is None else task.max_iter, _MOST_STEPS),
            seeding=task.allows_seeding and not task.few_fits,
        )

    def in_rows(self, job: Job, scores: Scores) -> Scores:
        """Coefficients by row instead of by place, and biases for the kernel itself: see svm/dual.py."""
        problem, candidates = job.problem, job.candidates
        assert scores.coefficients is not None and scores.biases is not None
        coefficients, labels = scores.coefficients[..., self.places], problem.labels
        for index, biases in enumerate(scores.biases):
            matrix = problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(np.float64)
            blocks, gamma = np.array_split(matrix, len(matrix) // 32 + 1), candidates.gamma[index]
            diagonal = np.concatenate([problem.kernel.matrix(block, block, gamma).diagonal() for block in blocks])
            terms = 0.5 * coefficients[index] * diagonal
            for pair, (first, second) in enumerate(class_pairs(max(2, problem.n_classes))):
                of_first, of_second = terms[:, second - 1, labels == first], terms[:, first, labels == second]
                biases[:, pair] -= of_first.sum(axis=1) + of_second.sum(axis=1)
        return replace(scores, coefficients=coefficients)


def packed(candidates: Candidates) -> Struct:
    as_bytes = np.packbits(candidates.masks, axis=1, bitorder="little")
    words = np.ascontiguousarray(np.pad(as_bytes, [(0, 0), (0, -as_bytes.shape[1] % 4)])).view("<u4")
    count, n_words = words.shape
    return Struct("Candidates", candidates, words=words, is_repeat=None, count=count, n_words=n_words, mask_start=0)
