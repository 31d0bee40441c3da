"""The host's side of kernels/solver.cu: it plans the card's memory, and launches until a batch is done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from gasvm_gpu.core.problem import Problem
from gasvm_gpu.engines.cuda.device import (
    DeviceArray,
    HoldsDeviceMemory,
    OutOfDeviceMemory,
    cupy,
    free_bytes,
    limits,
    n_that_fit,
)
from gasvm_gpu.engines.cuda.jobs import Candidates, Cut, Job, Places, Queue, Results, Rows, Splits, Tally
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, THREADS, Program, blocks_for, table
from gasvm_gpu.engines.cuda.transfer import Blank, bytes_of, carved, to_device, to_host
from gasvm_gpu.engines.cuda.workspace import TUNING, Block, Pace, Tuning, Variant, Workspace
from gasvm_gpu.engines.fast_solver import LOOSE_STEPS, LOOSE_TOL, STEP_OVERHEAD
from gasvm_gpu.engines.protocols import STEP_LIMIT, Poll, Task

PROGRAM = Program(("sums.cuh", "jobs.cuh", "queue.cu", "vote.cu"), (("BLOCK_THREADS", BLOCK_THREADS),))

_MOST_STEPS = 2**30  # the kernel counts a fit's steps in an int
_FEWEST_FILLED = 16  # rows of a kernel matrix in one piece, which must first find the candidate's columns

Asked = tuple[Problem, Candidates, Task]


@dataclass(frozen=True, eq=False)
class Prepared:
    """A problem on the device."""

    rows: Rows
    places: Places
    block: Block


@dataclass(frozen=True, eq=False)
class _Group:
    """The jobs that one build of the solver takes."""

    block: Block
    jobs: list[Job]
    workspace: Workspace


class Solver(HoldsDeviceMemory):
    def __init__(
        self, tuning: Tuning = TUNING, variant: Variant | None = None, check: Callable[[Variant], None] | None = None
    ) -> None:
        """`variant` takes the place of the build that suits a problem, so that a small problem can test any.

        `check` is shown the build that each problem needs, before it is used.
        """
        super().__init__()
        self._tuning, self._check, self._limits = tuning.with_tier(variant.tier) if variant else tuning, check, limits()
        if variant and not variant.resident_in_shared:
            self._limits = replace(self._limits, shared_bytes_per_block=0)
        self._prepared = WeakKeyDictionary[Problem, Prepared]()
        # The workspaces, kept between batches: handed back, the memory would be cut up by CuPy's pool.
        self._memory: DeviceArray | None = None
        self.tally = Tally()  # of the last batch
        PROGRAM.kernel("judge")

    def prepare(self, problem: Problem) -> Prepared:
        """Upload the problem and compile its solver, unless that is done."""
        if problem not in self._prepared:
            places = Places.of(problem)
            block = Block.of(self._tuning, self._limits, problem.matrix.shape[1], places.count, places.largest_pair)
            needed = (4 * block.n_columns + 20) * places.count + block.least_bytes
            if not n_that_fit(needed, 1):
                self._release()
                if not n_that_fit(needed, 1):
                    raise too_large(needed)
            if self._check:
                self._check(block.variant)
            block.variant.program.kernel("solve")
            self._prepared[problem] = Prepared(to_device(Rows.of(problem, places)), places, block)
        return self._prepared[problem]

    def budget(self) -> int:
        """The bytes that a batch may take."""
        return int(self._tuning.memory_share * (free_bytes() + (0 if self._memory is None else len(self._memory))))

    def solve(self, asked: Sequence[Asked], poll: Poll) -> list[Results]:
        """The results stay on the device. Whatever their problems, the jobs of one build share each of its launches."""
        prepared = [self.prepare(problem) for problem, _, _ in asked]
        jobs = [_job(own, *each) for own, each in zip(prepared, asked, strict=True)]
        members: dict[Variant, list[int]] = {}
        for number, own in enumerate(prepared):
            members.setdefault(own.block.variant, []).append(number)
        blocks = [Block.holding([prepared[number].block for number in group]) for group in members.values()]
        try:
            jobs = to_device(jobs)
            self._run(self._allocated(blocks, [[jobs[number] for number in group] for group in members.values()]), poll)
        except MemoryError:  # CuPy's own, or a plain one from the allocator that importing cuML gives it
            self._release()
            raise too_large(bytes_of(jobs) + sum(block.least_bytes for block in blocks)) from None
        return [job.results for job in jobs]

    def _allocated(self, blocks: Sequence[Block], members: Sequence[list[Job]]) -> list[_Group]:
        """The groups share the budget equally. If the card gives less than it promised, the budget is halved."""
        budget = self.budget() // len(blocks)
        while True:
            groups = [self._planned(block, jobs, budget) for block, jobs in zip(blocks, members, strict=True)]
            workspaces = [group.workspace for group in groups]
            try:
                if self._memory is None or len(self._memory) < bytes_of(workspaces):
                    self._memory = None
                    self._pool.free_all_blocks()
                    self._memory = cupy().empty(bytes_of(workspaces), np.uint8)
            except MemoryError:
                if not budget:
                    raise
                budget = budget // 2 if budget > min(block.least_bytes for block in blocks) else 0
            else:
                workspaces = carved(workspaces, self._memory)
                return [replace(group, workspace=own) for group, own in zip(groups, workspaces, strict=True)]

    def _planned(self, block: Block, jobs: list[Job], budget: int) -> _Group:
        """A candidate is cut into pieces only to keep the card busy. They share its kernel matrix, if that fits."""
        count = sum(job.candidates.count for job in jobs)
        wanted = blocks_for(self._tuning.pieces_per_block * block.per_card, count)
        jobs = [replace(job, cut=_cut(job, wanted)) for job in jobs]
        n_pieces = sum(job.candidates.count * job.cut.n_pieces for job in jobs)
        origins = list(accumulate((job.candidates.count * job.rows.n_places**2 for job in jobs), initial=0))
        workspace = block.plan(budget, n_pieces, origins[-1] if n_pieces > count else 0, self._tuning.ample_cache_lines)
        if workspace.whole_matrices:
            jobs = [_with_matrices(job, wanted, origin) for job, origin in zip(jobs, origins, strict=False)]
        return _Group(block, jobs, workspace)

    def _run(self, groups: Sequence[_Group], poll: Poll) -> None:
        jobs, queues, count = list[Job](), list[Queue](), 0
        for group in groups:
            queues.append(_queue(group.jobs, len(jobs)))
            group.workspace.progress.fill(0)  # an abandoned batch may have left blocks in the middle of a fit
            for job in group.jobs:
                jobs.append(replace(job, first_candidate=count))
                count += job.candidates.count
        queues, job_table, pace = to_device(queues), table(jobs), Pace.of(self._tuning, self._limits)
        PROGRAM.kernel("line_up").launch(len(queues), BLOCK_THREADS, job_table, table(queues))

        self.tally = Tally()
        filling, fitting = [group.workspace.whole_matrices for group in groups], [True] * len(groups)
        while any(fitting):
            for group, queue, fills, fits in zip(groups, queues, filling, fitting, strict=True):
                block, kernel = group.block, group.block.variant.program.kernel("solve")
                for stage in [True] * fills + [False] * fits:
                    shape, arguments = (group.workspace.n_blocks, block.tier.threads), (stage, pace, group.workspace)
                    kernel.launch(*shape, job_table, queue, *arguments, shared_bytes=block.shared_bytes)
            counts = np.array(to_host([queue.tally for queue in queues]))
            tallies = [Tally(*own) for own in counts.tolist()]
            filling = [tally.fillings_finished < tally.fillings_queued for tally in tallies]
            fitting = [tally.pieces_finished < tally.pieces_queued for tally in tallies]
            before, self.tally = self.tally, Tally(*counts.sum(axis=0).tolist())
            poll(self.tally.fits - before.fits)
        PROGRAM.kernel("judge").launch(count, THREADS, job_table, len(jobs))

    def _release(self) -> None:
        """Whatever is needed again will be made again."""
        self._memory = None
        self._prepared.clear()
        self._pool.free_all_blocks()


def _job(prepared: Prepared, problem: Problem, candidates: Candidates, task: Task) -> Job:
    """Its cut, and its place in the launch, are settled later."""
    loose = task.tol >= LOOSE_TOL
    limit = LOOSE_STEPS * (prepared.block.max_rows + STEP_OVERHEAD) if loose else STEP_LIMIT
    return Job(
        rows=prepared.rows,
        splits=Splits.of(task.folds, prepared.places),
        candidates=candidates,
        results=Results.blank(candidates.count, problem, task),
        cut=Cut(1, prepared.rows.n_pairs, by_split=False),
        tol=float(task.tol),
        max_iter=int(min(limit if task.max_iter is None else task.max_iter, _MOST_STEPS)),
        seeding=task.allows_seeding and not task.few_fits,
        first_candidate=0,
    )


def _cut(job: Job, wanted: int) -> Cut:
    """Into about that many pieces. A seeded fit needs the split before, so its splits stay together."""
    n_pairs = job.rows.n_pairs
    if wanted > n_pairs and not job.seeding:
        return Cut(n_pairs * job.splits.n_splits, 1, by_split=True)
    size = blocks_for(n_pairs, wanted)
    return Cut(blocks_for(n_pairs, size), size, by_split=False)


def _with_matrices(job: Job, wanted: int, origin: int) -> Job:
    size = max(_FEWEST_FILLED, 4 * blocks_for(job.rows.n_places // 4, wanted))
    cut = replace(job.cut, n_fillings=blocks_for(job.rows.n_places, size), n_filled=size, origin=np.int64(origin))
    return replace(job, cut=cut)


def _queue(jobs: Sequence[Job], first_job: int) -> Queue:
    fillings = Blank(np.int32, sum(job.candidates.count * job.cut.n_fillings for job in jobs), 3)
    fittings = Blank(np.int32, sum(job.candidates.count * job.cut.n_pieces for job in jobs), 3)
    return Queue(fillings, fittings, Blank(np.uint64, len(fields(Tally))), first_job, first_job + len(jobs))


def too_large(needed: int) -> OutOfDeviceMemory:
    return OutOfDeviceMemory(
        f"this problem needs {needed / 2**20:,.1f} MiB on the GPU, which has {free_bytes() / 2**20:,.1f} MiB free; "
        'free some of its memory, use fewer rows or a smaller population, or use the engine "cpu"'
    )
