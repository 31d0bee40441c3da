"""The `cuda` engine's scorer: it plans the card's memory, and launches kernels/solver.cu until a batch is done."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from gasvm_gpu.core.problem import MARGIN, Problem, Scores
from gasvm_gpu.engines.cuda import islands
from gasvm_gpu.engines.cuda.device import DeviceArray, HoldsDeviceMemory, cupy, free_bytes, n_that_fit, too_large
from gasvm_gpu.engines.cuda.jobs import DeviceProblem
from gasvm_gpu.engines.cuda.program import BLOCK_THREADS, THREADS, Program, blocks_for
from gasvm_gpu.engines.cuda.transfer import Struct, bytes_of, record, table, to_device, to_host
from gasvm_gpu.engines.cuda.workspace import TUNING, Block, Tier, Tuning
from gasvm_gpu.engines.protocols import Job, Poll, Task, ignore, or_raise

PROGRAM = Program(
    ("sums.cuh", "jobs.cuh", "queue.cu", "vote.cu"), (("BLOCK_THREADS", BLOCK_THREADS), ("TIE_MARGIN", repr(MARGIN)))
)

_FEWEST_FILLED = 16  # rows of a kernel matrix in one piece, which must first find the candidate's columns


class CudaScorer(HoldsDeviceMemory):
    def __init__(
        self,
        tuning: Tuning = TUNING,
        variant: Tier | None = None,  # in place of the tier that suits a problem, so that a small one can test any
        check: Callable[[Tier], None] = lambda tier: None,  # is shown the tier that a problem needs, before its use
        n_threads: int = 1,  # of the host, for the candidates that need float64
    ) -> None:
        super().__init__()
        self._tuning, self._check = replace(tuning, tiers=(variant,)) if variant else tuning, check
        self._prepared, self.n_threads = WeakKeyDictionary[Problem, DeviceProblem](), n_threads
        self._memory: DeviceArray = None  # the workspaces, kept between batches so that CuPy's pool cannot cut it up
        PROGRAM.kernel("judge")
        islands.PROGRAM.kernel("breed")

    def score(self, jobs: Sequence[Job], poll: Poll = ignore) -> list[Scores]:
        return or_raise(islands.DeviceEvaluator(self, poll).answer(jobs))

    def prepare(self, problem: Problem) -> DeviceProblem:
        """Upload the problem and compile its solver, unless that is done."""
        if problem not in self._prepared:
            own = DeviceProblem(problem, self._tuning)
            if not n_that_fit(needed := bytes_of([own.rows]) + own.block.least_bytes, 1):
                self._release()
                if not n_that_fit(needed, 1):
                    raise too_large(needed)
            self._check(own.block.tier)
            own.block.tier.program.kernel("solve")
            to_device([own.rows])
            self._prepared[problem] = own
        return self._prepared[problem]

    def budget(self) -> int:
        """The bytes that a batch may take."""
        return int(self._tuning.memory_share * (free_bytes() + (0 if self._memory is None else len(self._memory))))

    def solve(self, asked: Sequence[tuple[Problem, Struct, Task]], poll: Poll) -> list[Struct]:
        """From candidates to results, on the device. The jobs of one build of the solver form a queue."""
        jobs, members = [], dict[Tier, list[tuple[Block, Struct]]]()
        for problem, candidates, task in asked:
            own = self.prepare(problem)
            jobs.append(own.job(candidates, task))
            members.setdefault(own.block.tier, []).append((own.block, jobs[-1]))
        queued = {}
        for group in members.values():  # one block has room for all of a queue's problems
            sizes = np.max([block.sizes for block, _ in group], axis=0).tolist()
            queued[Block(self._tuning, *sizes)] = [job for _, job in group]
        needed = bytes_of(jobs) + sum(block.least_bytes for block in queued)
        try:
            to_device(jobs)
            self._run(queued, self._workspaces(queued, self.budget() // len(queued)), poll)
        except MemoryError:  # CuPy's own, or a plain one from the allocator that importing cuML gives it
            self._release()
            raise too_large(needed) from None
        return [job.results for job in jobs]

    def _workspaces(self, queued: dict[Block, list[Struct]], budget: int) -> list[Struct]:
        """Each queue has this budget. If the card gives less than it promised, the budget is halved."""
        workspaces = [self._plan(block, jobs, budget) for block, jobs in queued.items()]
        if self._memory is None or len(self._memory) < bytes_of(workspaces):
            self._memory = None
            self._pool.free_all_blocks()
            try:
                self._memory = cupy().empty(bytes_of(workspaces), np.uint8)
            except MemoryError:
                if budget <= min(block.least_bytes for block in queued):
                    raise
                return self._workspaces(queued, budget // 2)
        to_device(workspaces, self._memory)
        return workspaces

    def _plan(self, block: Block, jobs: list[Struct], budget: int) -> Struct:
        """Cut the jobs, and size their workspace. A candidate is cut into pieces only to keep the card busy. They share
        its whole kernel matrix, and where those do not fit, each computes its own rows: fewer are then cut."""
        count = sum(job.candidates.count for job in jobs)
        n_pieces, n_entries = _cut(jobs, blocks_for(self._tuning.pieces_per_block * block.per_card, count), True)
        if n_pieces > count and bytes_of([whole := block.workspace(n_pieces, block.n_places, n_entries)]) <= budget:
            return whole
        n_pieces, _ = _cut(jobs, blocks_for(block.per_card, count), False)
        return block.with_caches(budget, n_pieces, self._tuning.ample_cache_lines)

    def _run(self, queued: dict[Block, list[Struct]], workspaces: list[Struct], poll: Poll) -> None:
        jobs, queues, count = list[Struct](), [], 0
        for own, workspace in zip(queued.values(), workspaces, strict=True):
            workspace.progress.fill(0)  # an abandoned batch may have left blocks in the middle of a fit
            queues.append(_queue(own, len(jobs)))
            jobs += own
        for job in jobs:
            job.first_candidate, count = count, count + job.candidates.count
        to_device(queues)
        job_table, pace = table(jobs), self._tuning.pace()
        PROGRAM.launch("line_up", len(queues), BLOCK_THREADS, job_table, table(queues))

        n_fits, done = 0, False
        while not done:
            for block, queue, workspace in zip(queued, queues, workspaces, strict=True):
                solve = partial(block.tier.program.launch, "solve", len(workspace.progress), block.tier.threads)
                for filling in (True, False) if workspace.whole_matrices else (False,):
                    solve(job_table, queue, filling, pace, workspace, shared_bytes=block.shared_bytes)
            counts = np.sum(to_host([queue.tally for queue in queues]), axis=0)
            (self.tally,) = counts.view(record("Tally"))  # of the batch so far
            poll(int(self.tally["fits"]) - n_fits)
            n_fits, done = int(self.tally["fits"]), self.tally["fitting"]["finished"] == self.tally["fitting"]["queued"]
        threads = THREADS if all(job.rows.censored is None for job in jobs) else BLOCK_THREADS
        PROGRAM.launch("judge", count, threads, job_table, len(jobs))

    def _release(self) -> None:
        """Whatever is needed again will be made again."""
        self._memory = None
        self._prepared.clear()
        self._pool.free_all_blocks()


def _cut(jobs: Sequence[Struct], wanted: int, with_matrices: bool) -> tuple[int, int]:
    """Each candidate into about `wanted` pieces. Returns the count of pieces, and of all kernel matrices' entries."""
    n_pieces = n_entries = 0
    for job in jobs:
        n_pairs, n_places = job.rows.n_pairs, job.rows.n_places
        by_split = wanted > n_pairs and not job.seeding  # a seeded fit needs the split before
        size, n_filled = blocks_for(n_pairs, wanted), max(_FEWEST_FILLED, 4 * blocks_for(n_places // 4, wanted))
        job.cut = Struct(
            "Cut",
            n_pieces=n_pairs * job.splits.n_splits if by_split else blocks_for(n_pairs, size),
            n_pairs=size,
            by_split=by_split,
            n_fillings=blocks_for(n_places, n_filled) if with_matrices else 0,
            n_filled=n_filled,
            origin=n_entries,
        )
        n_pieces += job.candidates.count * job.cut.n_pieces
        n_entries += job.candidates.count * n_places**2
    return n_pieces, n_entries


def _queue(jobs: Sequence[Struct], first_job: int) -> Struct:
    return Struct(
        "Queue",
        fillings=(sum(job.candidates.count * job.cut.n_fillings for job in jobs), 3),
        fittings=(sum(job.candidates.count * job.cut.n_pieces for job in jobs), 3),
        tally=(record("Tally").itemsize // 8,),
        first_job=first_job,
        end_job=first_job + len(jobs),
    )
