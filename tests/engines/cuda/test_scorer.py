"""What is particular to the `cuda` engine's scorer. Tests that take `gpu` run on a card where there is one."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu.core.problem import Folds
from gasvm_gpu.engines.cuda.device import cupy
from gasvm_gpu.engines.cuda.program import Program
from gasvm_gpu.engines.cuda.scorer import CudaScorer
from gasvm_gpu.engines.cuda.workspace import FEWEST_CACHE_LINES, TUNING, VARIANTS, Block
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.errors import InputError
from tests.emulator import Order, emulated
from tests.engines.reference import (
    CANDIDATES,
    KERNELS,
    MILD,
    Bound,
    Case,
    Regression,
    assert_same,
    candidates_of,
    with_epsilon,
)

SMALL, MIDDLE, LARGE = TUNING.tiers
TWO, THREE = Case.of(45, 38), Case.of(21, 18, 23)
HARD = CANDIDATES[2:]  # both reach the Newton phase
each_case = pytest.mark.parametrize("case", [TWO, THREE], ids=["two classes", "three classes"])


class Scoring(Bound):
    tally = property(lambda self: self.scorer.tally)
    block = property(lambda self: self.scorer.prepare(self.problem).block)


def scorer_of(case, tier=SMALL, in_shared=True, **changes):
    return Scoring(CudaScorer(replace(TUNING, **changes), variant=replace(tier, in_shared=in_shared)), case.problem)


@pytest.fixture
def launches(monkeypatch):
    """The name, blocks and arguments of each."""
    seen, launch = [], Program.launch

    def recorded(program, name, blocks, threads, *arguments, **settings):
        launch(program, name, blocks, threads, *arguments, **settings)
        seen.append((name, blocks, arguments))

    monkeypatch.setattr(Program, "launch", recorded)
    return seen


def blocks_of(kernel, launches):
    return [blocks for name, blocks, _ in launches if name == kernel]


def seeded(case, **settings):
    """A task whose decision values are kept, although its fits are seeded."""
    return Seeding(**vars(case.task(**settings)))


class Seeding(Task):
    allows_seeding = True


@pytest.mark.parametrize("tier", TUNING.tiers, ids=lambda tier: str(tier.threads))
def test_each_tier_gives_svcs_values_through_smo_and_newton(gpu, tier):
    case = Case.of(37, 30, 9, n_splits=2)
    scorer = scorer_of(case, tier)
    case.assert_like_svc(scorer.score(HARD, case.task()), HARD)
    assert scorer.tally["smo_steps"] > 0 and scorer.tally["newton_steps"] > 0


def test_several_warps_solve_a_problem_with_more_rows_and_free_rows_than_threads(gpu):
    case, candidates = Case.of(290, 270, shift=0.1), candidates_of((100, 12, [1, 1, 1]))
    case = replace(case, splits=case.splits[:2])
    scorer = scorer_of(case, MIDDLE, newton_cube_cost=0.0)
    case.assert_like_svc(scorer.score(candidates, case.task()), candidates)
    assert scorer.tally["newton_steps"] > 0


def test_rows_that_do_not_fit_in_shared_memory_give_the_same_bits(gpu):
    case = Case.of(23, 20, n_splits=2)
    outside = scorer_of(case, LARGE, in_shared=False, slice_cycles=2_000_000)
    assert not outside.block.tier.in_shared
    assert_same(outside.score(HARD, case.task()), scorer_of(case, LARGE).score(HARD, case.task()))


@pytest.mark.parametrize("shared_kib", [64, 99, 163, 227])  # Turing, consumer cards since, A100, H100
def test_every_size_of_problem_gets_a_checked_program_that_fits_the_card(emulator, shared_kib):
    emulator.shared_bytes_per_block = shared_kib << 10
    blocks = [Block(TUNING, 10, n, n) for n in [*range(8, 12_000, 4), 10**7]]
    assert {block.tier for block in blocks} <= set(VARIANTS)
    assert max(block.shared_bytes for block in blocks) < emulator.shared_bytes_per_block


def test_an_older_card_with_slow_float64_leans_on_smo(emulator):
    fast = scorer_of(TWO)
    fast.score(HARD, TWO.task())
    with emulated(compute_capability=75, shared_bytes_per_block=64 << 10, float64_slowdown=32):
        slow = scorer_of(TWO)
        TWO.assert_like_svc(slow.score(HARD, TWO.task()), HARD)
    assert slow.tally["smo_steps"] > 2 * fast.tally["smo_steps"]


def test_smo_finishes_a_fit_that_outgrows_the_basis(gpu):
    """The first fold has few rows and leaves a basis. In the second nearly all of 120 rows are free."""
    rows, candidates = np.arange(132), candidates_of((100, 30, [1, 1, 1]))
    case = replace(Case.of(70, 62, shift=0.05), splits=[(rows[:24], rows[120:]), (rows[:120], rows[120:])])
    tiers = (replace(SMALL, basis_capacity=size) for size in (256, 64))
    roomy, cramped = (scorer_of(case, tier, newton_square_cost=0.0, newton_cube_cost=0.0) for tier in tiers)
    for scorer in (roomy, cramped):
        case.assert_like_svc(scorer.score(candidates, seeded(case)), candidates)
    assert cramped.tally["newton_steps"] > 0 and cramped.tally["smo_steps"] > 2 * roomy.tally["smo_steps"]


@pytest.mark.parametrize("tier", TUNING.tiers[:2], ids=lambda tier: str(tier.threads))
def test_seeding_saves_steps_and_gives_svcs_values(gpu, tier):
    case = Case.of(45, 38, n_splits=5)
    warm, cold = (scorer_of(case, tier).score(HARD, task) for task in (seeded(case), case.task()))
    case.assert_like_svc(warm, HARD)
    assert (warm.n_iter < cold.n_iter).all()


@pytest.mark.parametrize("settings", [{"tol": 0.05}, {"max_iter": 10**6}, {"few_fits": True}], ids=str)
def test_a_loose_tolerance_a_budget_or_a_small_request_seeds_no_fit(gpu, settings):
    tasks = (TWO.task(keep_decisions=keep, **settings) for keep in (False, True))
    assert np.array_equal(*(scorer_of(TWO).score(HARD, task).n_iter for task in tasks))


def test_a_seeded_fit_whose_values_are_near_zero_is_made_again_from_nothing(gpu):
    """With so large a gamma a held-out row is like no other, and its value is the bias: zero, in equal classes."""
    case, candidates = Case.of(30, 30), candidates_of((8, 1e4, [1, 1, 1]))
    warm, cold = (scorer_of(case).score(candidates, task) for task in (seeded(case), case.task()))
    assert np.array_equal(warm.decisions, cold.decisions) and warm.n_iter > cold.n_iter


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_a_held_out_label_changes_no_bit_of_its_folds_values_and_equal_rows_get_equal_ones(gpu, variant):
    random, test = np.random.default_rng(0), np.arange(0, 40, 3)
    matrix, candidates = random.poisson(1, (40, 4)).astype(np.float32), with_epsilon(HARD[1:])
    matrix[test[1]], weights = matrix[test[0]], ~np.isin(np.arange(40), test)
    classes, measured = replace(TWO.problem, matrix=matrix), replace(Regression.of(40).problem, matrix=matrix)
    labels, targets = np.arange(40, dtype=np.int32) % 2, measured.targets
    problems = [replace(classes, labels=own) for own in (labels, labels * weights)]
    problems += [replace(measured, targets=own) for own in (targets, np.where(weights, targets, 1e3))]
    task = Task(Folds.of(weights[None], [test]), keep_decisions=True)
    values = [
        scores.decisions for scores in CudaScorer(variant=variant).score([Job(p, candidates, task) for p in problems])
    ]
    for ours, changed in values[:2], values[2:]:
        assert np.array_equal(ours, changed) and ours[0, 0] == ours[0, 1] != ours[0, 2]


def test_a_nan_is_not_taken_for_convergence(gpu):
    matrix = TWO.problem.matrix.copy()
    matrix[5, 0] = np.nan
    assert not scorer_of(TWO.with_matrix(matrix)).score(HARD, TWO.task(max_iter=500)).converged.any()


@each_case
def test_the_order_of_threads_changes_no_bit(emulator, case):
    results = [scorer_of(case, MIDDLE).score(HARD[:1], seeded(case)) for emulator.order in Order]
    for scores in results[1:]:
        assert_same(scores, results[0])


@each_case
def test_a_tiny_row_cache_gives_the_same_bits(gpu, case):
    ample, tiny = scorer_of(case), scorer_of(case, memory_share=0.0)
    for index in range(len(HARD)):
        assert_same(*(scorer.score(HARD[index : index + 1], seeded(case)) for scorer in (tiny, ample)))
    assert tiny.tally["kernel_rows"] > FEWEST_CACHE_LINES and tiny.tally["kernel_rows"] > ample.tally["kernel_rows"]


@each_case
@pytest.mark.parametrize("slice_cycles", [0, 60_000])
def test_bounded_launches_resume_to_the_same_bits(gpu, case, slice_cycles):
    polls, candidates = [], HARD[:1] if slice_cycles == 0 else CANDIDATES
    sliced = scorer_of(case, slice_cycles=slice_cycles).score(candidates, seeded(case), polls.append)
    assert_same(sliced, scorer_of(case).score(candidates, seeded(case)))
    assert len(polls) > (100 if slice_cycles == 0 else 1) and sum(polls) == len(candidates) * 3 * case.problem.n_pairs


def test_a_batch_abandoned_in_the_middle_of_a_fit_leaves_no_trace(gpu):
    def interrupt(n_finished):
        assert n_finished == 0
        raise KeyboardInterrupt

    scorer = scorer_of(TWO, slice_cycles=20_000)
    with pytest.raises(KeyboardInterrupt):
        scorer.score(HARD, TWO.task(), interrupt)
    assert_same(scorer.score(CANDIDATES[:2], TWO.task()), scorer_of(TWO).score(CANDIDATES[:2], TWO.task()))


def mixed_jobs():
    """They differ in their tables, kernels, candidates, splits and tasks. One is empty, and one leaves rows out."""
    (train, test), *others = TWO.splits
    sparse, poly = replace(TWO, splits=[(train[::2], test[:7])]), Regression.of(30, KERNELS[3])
    wide = replace(THREE.problem, matrix=np.tile(THREE.problem.matrix, 10), column_gene=np.arange(40, dtype=np.int32))
    return [
        Job(TWO.problem, CANDIDATES[:2], seeded(replace(TWO, splits=others[::-1]))),
        Job(wide, replace(MILD[:2], masks=np.arange(80).reshape(2, 40) % 7 == 0), seeded(THREE, tol=0.01)),
        Job(TWO.problem, CANDIDATES[:0], TWO.task()),
        Job(poly.problem, with_epsilon(MILD[:2]), poly.task()),
        Job(TWO.problem, CANDIDATES[1:], sparse.task(max_iter=30)),
        Job(THREE.problem, CANDIDATES[3:], THREE.task(keep_decisions=False, few_fits=True)),
    ]


@pytest.mark.parametrize("changes", [{}, {"pieces_per_block": 1}, {"slice_cycles": 50_000}], ids=str)
def test_jobs_of_any_problems_scored_together_get_the_bits_that_they_get_alone(gpu, changes):
    jobs, polls = mixed_jobs(), []
    together = CudaScorer(replace(TUNING, **changes)).score(jobs, polls.append)
    assert sum(polls) == sum(job.n_fits for job in jobs)
    for scores, job in zip(together, jobs, strict=True):
        assert_same(scores, *CudaScorer().score([job]))


def test_jobs_of_any_problems_share_the_solvers_launches(emulator, launches):
    CudaScorer().score(mixed_jobs())
    assert [name for name, _, _ in launches] == ["line_up", "solve", "solve", "judge"]  # the first fills the matrices


@each_case
def test_a_small_request_gives_each_fit_a_block_and_computes_each_kernel_row_once(gpu, case):
    scorer = scorer_of(case)
    scores = scorer.score(CANDIDATES, case.task(few_fits=True))
    case.assert_like_svc(scores, CANDIDATES)
    assert scorer.tally["fitting"]["finished"] == len(CANDIDATES) * len(case.splits) * case.problem.n_pairs
    assert scorer.tally["kernel_rows"] == len(CANDIDATES) * scorer.block.n_places
    assert_same(scores, scorer_of(case).score(CANDIDATES, case.task(max_iter=10**6)))  # every fit starts cold


@pytest.mark.parametrize("kernel", KERNELS[1:], ids=str)
def test_shared_matrices_and_a_tiny_cache_give_a_regression_the_same_bits_under_each_kernel(gpu, kernel):
    case, candidates = Regression.of(70, kernel, n_splits=2), with_epsilon(MILD[2:])
    shared, tiny = scorer_of(case, MIDDLE, slice_cycles=100_000), scorer_of(case, MIDDLE, memory_share=0.0)
    scores = shared.score(candidates, case.task(few_fits=True))
    case.assert_like_svr(scores, candidates)
    assert_same(tiny.score(candidates, case.task(few_fits=True)), scores)


def test_a_hard_regression_reaches_the_newton_phase(gpu):
    case, candidates = Regression.of(90, weighted=True), with_epsilon(HARD)
    scorer = scorer_of(case)
    case.assert_like_svr(scorer.score(candidates, case.task()), candidates)
    assert scorer.tally["newton_steps"] > 0


def test_candidates_with_a_large_c_gamma_and_mask_go_first(gpu, launches):
    one, all_three = [0, 1, 0], [1, 1, 1]
    candidates = candidates_of((1, 1, one), (1, 1, all_three), (4, 1, one), (1, 1e9, one), (1e3, 1, one))
    scorer_of(TWO).score(candidates, seeded(TWO, tol=0.5))
    assert launches[1][2][1].fittings.get()[:, 1].tolist() == [4, 3, 1, 2, 0]


def test_blocks_take_many_pieces_from_the_queue(emulator):
    emulator.multiprocessors, case = 1, Case.of(9, 8, 7, n_splits=2)
    candidates = CANDIDATES[np.arange(70) % 2]
    scorer = scorer_of(case, slice_cycles=300_000)
    scores = scorer.score(candidates, case.task())
    assert scorer.tally["fitting"]["finished"] == 70 > 4 * scorer.block.per_card
    case.assert_like_svc(scores.part(slice(2)), candidates[:2])
    assert_same(scores.part(slice(2, None)), scores.part(slice(-2)))


@pytest.mark.parametrize("keep_decisions", [False, True])
def test_scoring_in_parts_gives_the_same_scores(gpu, launches, keep_decisions):
    task = THREE.task(keep_decisions=keep_decisions)
    whole = scorer_of(THREE).score(CANDIDATES, task)
    assert_same(scorer_of(THREE, memory_share=0.0).score(CANDIDATES, task), whole)
    assert blocks_of("judge", launches) == [4, 1, 1, 1, 1]


def test_running_out_of_memory_shrinks_the_batch_and_loses_nothing(emulator, monkeypatch):
    """The card promises more than it gives, as when another process takes some after the plan is made."""
    case, candidates = Case.of(*[12] * 6, n_splits=2), CANDIDATES[np.arange(12) % 2]
    task = case.task(keep_decisions=False)
    expected, scorer = scorer_of(case).score(candidates, task), scorer_of(case)
    monkeypatch.setattr("gasvm_gpu.engines.cuda.scorer.free_bytes", lambda: 1 << 30)
    emulator.free_bytes = 100_000  # the decision values alone take 103,680
    assert_same(scorer.score(candidates, task), expected)


def test_an_allocator_that_raises_a_plain_memory_error_also_gets_a_smaller_plan(emulator, monkeypatch, launches):
    empty = cupy().empty

    def stingy(shape, dtype):
        if np.prod(shape) > 150_000:
            raise MemoryError("std::bad_alloc")
        return empty(shape, dtype)

    monkeypatch.setattr(cupy(), "empty", stingy)
    TWO.assert_like_svc(scorer_of(TWO).score(HARD, TWO.task()), HARD)
    assert blocks_of("solve", launches) == [1]


def test_a_problem_that_cannot_fit_is_refused_before_any_work_with_a_size_that_would_do(emulator):
    case = Case.of(4000, 4000, shift=2)
    emulator.free_bytes = 1 << 20
    with pytest.raises(InputError, match=r'needs [\d.]+ MiB on the GPU, which has 1\.0 MiB free.*"cpu"') as refusal:
        CudaScorer().prepare(case.problem)
    assert emulator.counters.uploaded_bytes == emulator.counters.launches == 0

    emulator.free_bytes = int(1.1 * float(re.search(r"needs ([\d.]+)", str(refusal.value))[1]) * 2**20)
    (scores,) = CudaScorer().score([Job(case.problem, CANDIDATES[:1], case.task(max_iter=1, keep_decisions=False))])
    assert scores.confusion.sum() == 8000


def test_memory_does_not_grow_over_generations(gpu):
    case, pool, used = Case.of(9, 8, 7), gpu.get_default_memory_pool(), []
    scorer = scorer_of(case)
    for count in [4, 2, 3, 1, 4, 3]:
        scorer.score(CANDIDATES[:count], case.task())  # with new folds each time
        used.append(pool.used_bytes())
    assert max(used) == used[0] > 0
