"""Runs a workload on the prototype of a leaner CUDA solver: plain SMO, with the gradient in registers.

The prototype is no part of this project. It is looked for in prototype/, beside the folder GASVM_DATA_DIR.
"""

import os
import runpy
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gasvm_gpu.core.problem import Problem, Scores
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.protocols import Job

ROWS_PER_THREAD = (8, 16, 32)
_MATRIX_BYTES = 4 << 30  # of one launch


def launcher() -> Path | None:
    path = Path(os.environ.get("GASVM_DATA_DIR", "data")).resolve().parent / "prototype" / "lean_solver.py"
    return path if path.is_file() else None


def variants(problem: Problem) -> Iterator[tuple[str, "Lean"]]:
    """For a table of two classes. There are none without the prototype, or on a card that lacks its reductions."""
    if not (path := launcher()) or int(cupy().cuda.Device().compute_capability) < 80:
        print("The leaner solver is not timed: it needs its prototype, and a card of sm_80 or later.")
        return
    kind = runpy.run_path(str(path))["LeanSolver"]
    for per_thread, narrow in product(ROWS_PER_THREAD, (False, True)):
        threads = 32 * -(-problem.n_rows // (32 * per_thread))
        name = f"prototype, {threads} threads of {per_thread} rows, {16 if narrow else 32} bits"
        yield name, Lean(kind(problem.matrix, threads, per_thread, narrow))


class Lean:
    def __init__(self, solver: Any) -> None:
        self._solver = solver

    def solve(self, job: Job) -> list[Any]:
        """For each launch, the (fits, padded rows) decision values on the card."""
        cp, solver, folds, parts = cupy(), self._solver, job.task.folds, []
        sides = solver.padded((folds.weights > 0) * (2.0 * job.problem.labels - 1))
        at_once = max(1, _MATRIX_BYTES // (4 * solver.size**2))
        for start in range(0, len(job.candidates), at_once):
            own = job.candidates[start : start + at_once]
            weights = np.ascontiguousarray(own.gamma[:, None] * own.masks[:, job.problem.column_gene], np.float32)
            matrix_of, split_of = np.divmod(np.arange(len(own) * folds.n_splits, dtype=np.int32), folds.n_splits)
            fits = map(cp.asarray, (matrix_of, split_of, own.C[matrix_of].astype(np.float32)))
            parts.append(solver.solve(solver.fill(cp.asarray(weights)), *fits, sides, sides, job.task.tol)[0])
        cp.cuda.Device().synchronize()
        return parts

    def scores(self, job: Job) -> Scores:
        folds = job.task.folds
        values = np.concatenate([part.get() for part in self.solve(job)]).reshape(
            len(job.candidates), folds.n_splits, -1
        )
        held_out = values[:, np.repeat(range(folds.n_splits), np.diff(folds.first_slot)), folds.slot_row, None]
        return replace(job, task=replace(job.task, keep_predictions=True)).scores_of(held_out)
