"""Fits that start from those of a smaller C."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gasvm_gpu.core.problem import Scores
from gasvm_gpu.engines.cpu import allocation
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.engines.protocols import Job, ignore
from tests.engines.reference import KERNELS, Case, Regression, assert_same, candidates_of

PATH = (0.0625, 0.5, 3.0, 20.0, 60.0)
GRID = candidates_of(*product(PATH, (0.1, 1.5), ([1, 1, 1], [1, 1, 0])))
SHAPES = pytest.mark.parametrize("class_sizes", [(60, 51), (38, 33, 22, 17)], ids=str)


def on_path(case, candidates=GRID, n_threads=1, path=PATH, poll=ignore, **settings):
    return CpuScorer(n_threads).score([Job(case.problem, candidates, case.task(C_path=path, **settings))], poll)[0]


@SHAPES
@pytest.mark.parametrize("kernel", KERNELS[:2], ids=str)
def test_every_point_gives_svcs_values(class_sizes, kernel):
    case = replace(Case.of(*class_sizes), class_weight={0: 2.5}).with_kernel(kernel)
    case.assert_like_svc(on_path(case), GRID)


def test_every_point_gives_svrs_values():
    case, candidates = Regression.of(90), replace(GRID, epsilon=np.resize([0.1, 0.0], len(GRID)))
    case.assert_like_svr(on_path(case, candidates), candidates)


def test_a_path_saves_steps():
    case, path = Case.of(150, 131), tuple(2.0 ** np.arange(-5, 16))
    grid = candidates_of(*product(path, [2.0], [[1, 1, 1]]))
    assert on_path(case, grid, path=path).n_iter.sum() < 0.5 * on_path(case, grid, path=()).n_iter.sum()


@SHAPES
def test_a_score_is_the_same_alone_twice_in_a_batch_and_on_any_threads(class_sizes):
    case, off_path = Case.of(*class_sizes), replace(GRID[:2], C=np.array([7.0, 900.0]))
    candidates = GRID.joined([GRID[::-1], off_path, GRID[5:9]])
    alone = Scores.joined(on_path(case, candidates[at : at + 1]) for at in range(len(candidates)))
    for n_threads in (1, 3):
        finished = []
        assert_same(on_path(case, candidates, n_threads, poll=finished.append), alone)
        assert sum(finished) == len(candidates) * 3 * case.problem.n_pairs
    assert_same(alone.part(slice(len(GRID), len(GRID) + 2)), on_path(case, off_path, path=()))


@SHAPES
def test_a_split_owes_nothing_to_the_others_which_train_on_its_held_out_rows(class_sizes, monkeypatch):
    case = Case.of(*class_sizes)
    together = on_path(case)
    backwards = on_path(replace(case, splits=case.splits[::-1])).decisions
    by_split = np.split(backwards, np.cumsum([len(test) for _, test in case.splits[:0:-1]]), axis=1)
    assert_array_equal(together.decisions, np.concatenate(by_split[::-1], axis=1))
    monkeypatch.setattr(allocation, "_FITS_BYTES", 1)
    assert_same(on_path(case), together)


@pytest.mark.parametrize("path", [np.geomspace(0.1, 60, 70), [1e-30, 1e-15, 0.5, 8]], ids=["long", "wide"])
def test_a_path_that_is_too_long_or_wide_for_one_run_gives_svcs_values(path):
    case, candidates = Case.of(40, 33, 22), candidates_of(*product(path, [1.5], [[1, 1, 1]]))
    scores = on_path(case, candidates, path=tuple(path))
    case.assert_like_svc(scores.part(slice(-2, None)), candidates[-2:])


def test_a_split_without_a_class_has_a_constant_answer_on_every_point():
    case = Case.of(30, 25, 20)
    (train, test), *others = case.splits
    case = replace(case, splits=[(train[case.problem.labels[train] != 1], test), *others])
    case.assert_like_svc(on_path(case), GRID)


def test_a_budget_of_steps_turns_the_path_off():
    case = Case.of(60, 51)
    assert_same(on_path(case, max_iter=20), on_path(case, path=(), max_iter=20))
