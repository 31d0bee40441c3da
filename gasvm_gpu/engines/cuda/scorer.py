"""The `cuda` engine's scorer: it plans the card's memory, and launches kernels/solver.cu until a batch is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TypeVar

import numpy as np

from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.engines.cuda import genetics, vote
from gasvm_gpu.engines.cuda.device import DeviceArray, cupy, free_bytes, limits
from gasvm_gpu.engines.cuda.state import EFFORT_PROGRAM, Batch, JobKind, Rows, Splits, Tally
from gasvm_gpu.engines.cuda.transfer import DeviceScorer
from gasvm_gpu.engines.cuda.workspace import TUNING, VARIANTS, Block, Sizes, Tuning, Variant, Workspace
from gasvm_gpu.engines.fast_solver import Places
from gasvm_gpu.engines.protocols import Job, Poll, Task, ignore
from gasvm_gpu.errors import InputError

PROGRAMS = (*(variant.program for variant in VARIANTS), EFFORT_PROGRAM, vote.PROGRAM)

_RESULT_SHARE = 0.25  # of the budget, for the results of one part; the rest is for the workspace

Allocated = TypeVar("Allocated")


@dataclass(frozen=True, eq=False)
class _DeviceFolds:
    sources: list[Folds]
    splits: Splits
    slots: list[vote.Slots]


@dataclass(frozen=True, eq=False)
class _Part:
    """Up to `size` candidates of each task, with all the memory that they need."""

    size: int
    work: Sequence[Job]
    batch: Batch
    workspace: Workspace
    tally: DeviceArray


class CudaScorer(DeviceScorer):
    def __init__(self, problem: Problem, tuning: Tuning = TUNING, variant: Variant | None = None) -> None:
        """`variant` takes the place of the one that suits the problem, so that a small problem can check any."""
        super().__init__(problem)
        self._tuning = tuning = tuning.with_tier(variant.tier) if variant else tuning
        self._places = places = Places.of(problem.labels, problem.n_classes, lanes=4)
        largest_pair = int(np.sort(np.diff(places.class_start))[-2:].sum())
        self.block = Block.of(tuning, limits(), problem.matrix.shape[1], places.count, largest_pair)
        if variant and not variant.resident_in_shared:
            self.block = self.block.without_shared_memory()
        self.variant = variant or self.block.variant
        self.tally = Tally()  # of the last part scored
        self._folds: _DeviceFolds | None = None
        # Kept between batches: handed back, it would be cut up by CuPy's pool, and the next would take new memory.
        self._workspace: Workspace | None = None
        self._wanted = self._granted = Sizes(0, 0)

        self._least_bytes = 4 * self.block.n_columns * places.count + self.block.least_bytes
        if self._least_bytes > free_bytes():
            raise _too_large(self._least_bytes)
        self._rows = self._allocated(lambda budget: Rows.of(problem, places), self._least_bytes)
        # All are compiled now, before a time limit starts to run.
        self._kernel = self.block.variant.program.kernel("solve")
        for program, name in (EFFORT_PROGRAM, "guess_effort"), (genetics.PROGRAM, "ranking"), (vote.PROGRAM, "vote"):
            program.kernel(name)

    def score_alike(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        """Scores that are bound for the host need not fit on the card all at once."""
        each = sum(self._score_bytes(job.task) + 24 + job.candidates.masks.shape[1] for job in jobs)
        size = max(1, int(_RESULT_SHARE * self._budget()) // max(1, each))
        parts = (_cut(jobs, slice(start, start + size)) for start in range(0, _longest(jobs) or 1, size))
        scored = [DeviceScorer.score_alike(self, part, poll) for part in parts]
        return [Scores.joined(of_job) for of_job in zip(*scored, strict=True)]

    def score_on_device(self, candidates: Candidates, task: Task, poll: Poll = ignore) -> Scores:
        return self.score_alike_on_device([Job(self.problem, candidates, task)], poll)[0]

    def score_alike_on_device(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        """All jobs share each launch."""
        folds, needed = [job.task.folds for job in jobs], self._least_bytes + sum(map(self._job_bytes, jobs))
        if self._folds is None or self._folds.sources != folds:
            self._folds = None
            self._folds = self._allocated(lambda budget: self._upload(folds), needed)
        scores = self._allocated(
            lambda budget: [vote.blank_scores(len(j.candidates), self.problem, j.task) for j in jobs], needed
        )

        done = 0
        while done < _longest(jobs):
            part = self._allocated(partial(self._open_part, _cut(jobs, slice(done, None))), needed)
            if part.workspace.whole_matrices:
                self._solve(part, part.batch.of_kernel_rows(self._tuning, self.block), self._folds.splits, poll)
            self._solve(part, part.batch, self._folds.splits, poll)
            self._hand_out(part, self._folds.slots, [each.part(slice(done, done + part.size)) for each in scores])
            done += part.size
            del part  # its memory is for the next
        return scores

    def _solve(self, part: _Part, batch: Batch, splits: Splits, poll: Poll) -> None:
        workspace, block = part.workspace, self.block
        arguments = self._rows, splits, batch, workspace, part.tally
        n_blocks = min(workspace.n_blocks, batch.n_jobs)
        workspace.progress.fill(0)  # an abandoned batch may have left blocks in the middle of a fit
        part.tally[:2].fill(0)
        self.tally, unreported = Tally(), [len(job.candidates) for job in part.work]
        while self.tally.jobs_finished < batch.n_jobs:
            self._kernel.launch(n_blocks, block.tier.threads, *arguments, shared_bytes=block.shared_bytes)
            self.tally = Tally(*part.tally.tolist())
            finished = 0 if batch.job_kind == JobKind.ROW_RUN else self.tally.jobs_finished // batch.jobs_per_candidate
            for number, job in enumerate(part.work):  # the tally does not say whose they are
                news = min(unreported[number], finished + sum(unreported) - len(batch.C))
                unreported[number] -= news
                poll(news * job.fits_per_candidate)

    def _hand_out(self, part: _Part, slots: list[vote.Slots], scores: list[Scores]) -> None:
        batch, first, first_value = part.batch, 0, 0
        for of_task, own in zip(slots, scores, strict=True):
            count, n_pairs = len(own.converged), self.problem.n_pairs
            end, end_value = first + count, first_value + count * of_task.n_slots * n_pairs
            decisions = batch.decisions[first_value:end_value].reshape(count, of_task.n_slots, n_pairs)
            vote.judge(decisions, of_task, own)
            own.converged[:], own.n_iter[:] = batch.converged[first:end], batch.n_iter[first:end].view(np.int64)
            if own.decisions is not None:
                own.decisions[:] = decisions
            first, first_value = end, end_value

    def _open_part(self, jobs: Sequence[Job], budget: int) -> _Part:
        """The first candidates of each job, as many as the budget has room for."""
        result_budget = int(_RESULT_SHARE * budget)
        size = max(1, result_budget // max(1, sum(self._decision_bytes(j.task.folds) for j in jobs if j.n_fits)))
        work = _cut(jobs, slice(size))
        batch = Batch.of(work, self._tuning, self.block)
        wanted = self.block.wanted(batch.n_jobs, len(batch.C))
        if self._workspace is None or not self._wanted.covers(wanted):
            self._release_workspace()
            granted = self.block.plan(budget - result_budget, wanted, self._tuning.ample_cache_lines)
            self._workspace, self._wanted, self._granted = self.block.allocate(granted), wanted, granted
        return _Part(size, work, batch, self._workspace, cupy().zeros(len(fields(Tally)), np.uint64))

    def _allocated(self, allocate: Callable[[int], Allocated], needed: int) -> Allocated:
        """Calls `allocate(budget)` with less and less until it succeeds. `needed` is the size that a refusal names."""
        budget = self._budget()
        while True:
            last_try = budget == 0 and self._workspace is None
            try:
                return allocate(budget)
            except MemoryError:  # CuPy's own, or a plain one from the allocator that importing cuML gives it
                if last_try:
                    raise _too_large(needed) from None
            self._release_workspace()
            budget = budget // 2 if budget > self.block.least_bytes else 0

    def _budget(self) -> int:
        held = self.block.global_bytes(self._granted) if self._workspace else 0
        return int(self._tuning.memory_share * (free_bytes() + held))

    def _release_workspace(self) -> None:
        if self._workspace is not None:
            self._workspace = None
            self._pool.free_all_blocks()

    def _upload(self, of_tasks: list[Folds]) -> _DeviceFolds:
        slots = [vote.Slots.of(self.problem, folds) for folds in of_tasks]
        return _DeviceFolds(of_tasks, Splits.of(of_tasks, self._places), slots)

    def _job_bytes(self, job: Job) -> int:
        """Its folds, its scores, and the decision values of one candidate."""
        candidates, task = job.candidates, job.task
        of_folds = 8 * task.folds.n_splits * self._places.count + 28 * task.folds.n_slots
        return of_folds + len(candidates) * self._score_bytes(task) + self._decision_bytes(task.folds)

    def _score_bytes(self, task: Task) -> int:
        """Of one candidate."""
        counts = task.folds.n_splits * (4 * self.problem.n_classes**2 + 16 * (self.problem.targets is not None)) + 17
        predictions = 4 * task.folds.n_slots if task.keep_predictions else 0
        return counts + predictions + (self._decision_bytes(task.folds) if task.keep_decisions else 0)

    def _decision_bytes(self, folds: Folds) -> int:
        return 8 * folds.n_slots * self.problem.n_pairs


def _cut(jobs: Sequence[Job], which: slice) -> list[Job]:
    return [replace(job, candidates=job.candidates[which]) for job in jobs]


def _longest(jobs: Sequence[Job]) -> int:
    return max((len(job.candidates) for job in jobs), default=0)


def _too_large(needed: int) -> InputError:
    return InputError(
        f"this problem needs {needed / 2**20:,.1f} MiB on the GPU, which has {free_bytes() / 2**20:,.1f} MiB free; "
        'free some of its memory, use fewer rows or a smaller population, or use the engine "cpu"'
    )
