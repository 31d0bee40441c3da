"""The `cpu` engine's scorer. Its threads lay out each job of a batch, and then solve it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines.cpu import allocation
from gasvm_gpu.engines.cpu.loading import load_solver
from gasvm_gpu.engines.cpu.queue import ladders_of, queue_of
from gasvm_gpu.engines.cpu.state import Batch, Queue, Splits, Workspace
from gasvm_gpu.engines.protocols import STEP_LIMIT, ByProblem, Job, Poll, Task, ignore
from gasvm_gpu.engines.threads import Threads


class CpuScorer(ByProblem):
    def __init__(self, n_threads: int, kernel_bytes: int | None = None) -> None:
        super().__init__(lambda problem: _ProblemScorer(problem, n_threads, kernel_bytes))

    def coefficients(self, job: Job, poll: Poll = ignore) -> tuple[NDArray[np.float64], float]:
        return self.of(job.problem).coefficients(job, poll)


class _ProblemScorer:
    def __init__(self, problem: Problem, n_threads: int, kernel_bytes: int | None = None) -> None:
        self.problem, self._n_threads, self._threads = problem, n_threads, Threads()
        self._kernel_bytes = kernel_bytes or allocation.kernel_budget()
        self._rows, self._places = allocation.sorted_rows(problem)
        self._spaces: list[Workspace] = []  # kept, so that their pages are not mapped anew in every generation
        self._known_splits = WeakKeyDictionary[Folds, Splits]()
        allocation.require_room(self._rows, n_threads)
        self._solver = load_solver()  # now, before a time limit starts to run

    def score_alike(self, alike: Sequence[Job], report: Poll, shortcuts: bool = True) -> list[Scores]:
        measured = self.problem.targets is not None
        jobs = [(replace(job.candidates, epsilon=job.candidates.epsilon * measured), job.task) for job in alike]
        scores = [
            Scores.blank(len(candidates), self.problem, task.folds, task.keep_predictions, task.keep_decisions)
            for candidates, task in jobs
        ]
        n_threads = min(self._n_threads, sum(len(candidates) for candidates, _ in jobs))
        n_rungs = max(map(len, ladders_of(jobs[0][1])), default=1)
        shelves = allocation.shelves_for(self._rows, [task.folds for _, task in jobs], n_rungs)
        # Threads that are stopped may run on for a moment, so their memory is only taken back if they all end.
        idle, self._spaces = self._spaces, []
        spaces = [self._workspace(shelves, idle) for _ in range(n_threads)]
        laid_out: dict[int, tuple[Splits, Batch]] = {}
        turns, reported = [threading.Lock() for _ in jobs], [0] * len(jobs)

        def lay_out(job: int) -> tuple[Splits, Batch]:
            candidates, task = jobs[job]
            with turns[job]:
                if job not in laid_out:
                    batch = _batch(
                        candidates, task, scores[job], queue_of(candidates, task, n_threads, len(jobs)), shortcuts
                    )
                    laid_out[job] = self._splits(task.folds), batch
            return laid_out[job]

        def work(thread: int) -> None:
            for job in range(thread, thread + len(jobs)):
                splits, batch = lay_out(job % len(jobs))
                self._solver(self._rows, splits, spaces[thread], batch)

        def poll() -> None:
            for job, (_, task) in enumerate(jobs):
                n_finished = int(laid_out[job][1].queue.n_finished[0]) // task.folds.n_splits if job in laid_out else 0
                before, reported[job] = reported[job], n_finished
                report((n_finished - before) * alike[job].fits_per_candidate)

        def stop() -> None:
            for space in spaces:
                space.fit.stop[0] = 1

        lay_out(0)  # here, where the processor's cache is warm
        self._threads.run([partial(work, thread) for thread in range(n_threads)], poll, stop)
        self._spaces = idle + spaces
        return scores

    def coefficients(self, job: Job, poll: Poll) -> tuple[NDArray[np.float64], float]:
        """Beta and the bias of one fit: one candidate, one split, and a regression or two classes in order."""
        candidate = job.candidates
        self.score_alike([job], poll, shortcuts=False)  # so that every row has its place
        problem, space = self.problem, self._spaces[-1]
        beta, bias = space.fit.beta[: problem.n_rows].copy(), float(space.fits.bias[problem.n_classes - 1])
        if problem.kernel.name != "rbf":  # from the form with a zero diagonal back to the kernel itself
            vectors = problem.matrix[np.ix_(beta != 0, candidate.masks[0, problem.column_gene])].astype(np.float64)
            diagonal = [problem.kernel.matrix(row, row, candidate.gamma[0])[0, 0] for row in vectors[:, None]]
            bias -= 0.5 * float(beta[beta != 0] @ diagonal)
        return beta, bias

    def _splits(self, folds: Folds) -> Splits:
        if folds not in self._known_splits:
            self._known_splits[folds] = allocation.sorted_splits(folds, self.problem, self._rows, self._places)
        return self._known_splits[folds]

    def _workspace(self, shelves: allocation.Shelves, idle: list[Workspace]) -> Workspace:
        if not idle:
            kernel_bytes = self._kernel_bytes // self._n_threads
            return allocation.allocate_workspace(self._rows, self.problem.kernel, shelves, kernel_bytes)
        space = idle.pop()
        space.fit.stop[0] = 0
        return allocation.with_shelves(space, self._rows, shelves)


def _batch(candidates: Candidates, task: Task, scores: Scores, queue: Queue, shortcuts: bool) -> Batch:
    return Batch(
        queue=queue,
        gamma=np.array(candidates.gamma, np.float64),
        epsilon=np.array(candidates.epsilon, np.float64),
        n_genes=candidates.masks.shape[1],
        masks=np.array(candidates.masks, np.uint8, order="C"),
        tol=float(task.tol),
        max_iter=STEP_LIMIT if task.max_iter is None else int(task.max_iter),
        seeding=task.max_iter is None,
        shortcuts=shortcuts,
        confusion=scores.confusion,
        converged=scores.converged.view(np.uint8),
        n_iter=scores.n_iter,
        keep_predictions=scores.predictions is not None,
        predictions=np.zeros((0, 0), np.int32) if scores.predictions is None else scores.predictions,
        keep_decisions=scores.decisions is not None,
        decisions=np.zeros((0, 0, 0)) if scores.decisions is None else scores.decisions,
        errors=np.zeros(0) if scores.errors is None else scores.errors,
    )
