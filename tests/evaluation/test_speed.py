import numpy as np
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

from gasvm_gpu.core.folds import weighted_folds
from gasvm_gpu.core.problem import Candidates, Problem
from gasvm_gpu.evaluation.speed import Workload, check, draw_candidates, run_loop


def test_a_smaller_draw_is_the_start_of_a_larger_one_and_no_mask_is_empty():
    few, many = draw_candidates(5, 2, 0), draw_candidates(200, 2, 0)
    assert (few.C.tolist(), few.masks.tolist()) == (many.C[:5].tolist(), many.masks[:5].tolist())
    assert many.masks.any(axis=1).all()


def test_the_loop_is_scikit_learns_cross_validation_on_the_selected_columns():
    matrix = np.random.default_rng(0).random((40, 4), np.float32)
    labels = (3 * matrix[:, 1]).astype(np.int32)
    work = Workload.standard(Problem(matrix, labels, 3, np.arange(4, dtype=np.int32)), 3)
    loop, candidates = run_loop(work), work.candidates
    for C, gamma, mask, predictions in zip(
        candidates.C, candidates.gamma, candidates.masks, loop.predictions, strict=True
    ):
        expected = cross_val_predict(SVC(C=C, gamma=gamma), matrix[:, mask], labels, cv=work.splits)
        assert predictions.tolist() == expected[work.folds.slot_row].tolist()


def test_only_a_row_on_the_boundary_may_differ():
    """Trained on 0 and 1, the boundary is at 0.5. The held-out rows are 0.5 and 0.9."""
    matrix, labels = np.array([[0], [1], [0.5], [0.9]], np.float32), np.array([0, 1, 0, 1], np.int32)
    folds = weighted_folds([(np.array([0, 1]), np.array([2, 3]))], np.ones(len(labels)))
    candidate = Candidates(np.ones(1), np.ones(1), np.ones((1, 1), bool))
    work = Workload(Problem(matrix, labels, 2, np.zeros(1, np.int32)), folds, candidate)
    svc = run_loop(work)
    on_the_boundary, elsewhere = (check(work, svc.predictions ^ flipped, svc) for flipped in ([1, 0], [0, 1]))
    assert (on_the_boundary.overall, on_the_boundary.holds) == (0.5, True)
    assert (elsewhere.overall, elsewhere.holds) == (0.5, False)
