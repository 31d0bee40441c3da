import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC

from gasvm_gpu.svm.kernels import Kernel
from tests.engines.reference import CANDIDATES, KERNELS, MILD, Bound, Case, NumpyScorer, Regression, with_epsilon
from tests.svm.reference import solve
from tests.tables import planted


def test_two_rows_worked_by_hand():
    """b = (-t, t) costs t^2 (1 - k) - 2 t, which is least at t = 1 / (1 - k) unless the box ends first."""
    points = np.array([[0.0], [2.0]])
    K, p = Kernel().matrix(points, points, np.log(2) / 4), np.array([1.0, -1.0])
    assert_allclose(K, [[1, 0.5], [0.5, 1]])
    for C, t in [(10.0, 2.0), (0.5, 0.5)]:
        b, bias = solve(K, p, np.array([-C, 0]), np.array([0, C]), 1e-9)
        assert_allclose([*b, bias], [-t, t, 0], atol=1e-12)


@pytest.mark.parametrize("class_sizes", [(45, 38), (21, 18, 23)], ids=str)
def test_predictions_and_decision_values_are_svcs(class_sizes):
    case = Case.of(*class_sizes)
    case.assert_like_svc(Bound(NumpyScorer(), case.problem).score(CANDIDATES, case.task()), CANDIDATES)


def test_a_regression_on_two_rows_worked_by_hand():
    """With targets 1 and 4, b = (-t, t) costs t^2 / 2 - 3 t + 2 epsilon t. A tube that holds both leaves it at zero."""
    K, p, box = np.array([[1, 0.5], [0.5, 1]]), np.array([-1.0, -4.0]), np.full(2, 10.0)
    for epsilon, t in [(0.25, 2.5), (2.0, 0.0)]:
        b, bias = solve(K, p, -box, box, 1e-9, epsilon)
        assert_allclose([*b, bias], [-t, t, 2.5], atol=1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_each_kernel_gives_the_values_of_svc_and_svr(kernel):
    case, regression = Case.of(21, 18, 23).with_kernel(kernel), Regression.of(40, kernel)
    case.assert_like_svc(Bound(NumpyScorer(), case.problem).score(MILD, case.task()), MILD)
    candidates = with_epsilon(MILD)
    regression.assert_like_svr(
        Bound(NumpyScorer(), regression.problem).score(candidates, regression.task()), candidates
    )


def test_the_form_with_a_zero_diagonal_stands_for_any_kernel():
    X, labels = planted(60, shift=0.6)
    K, y = (X @ X.T / 5 + 1) ** 2, 2.0 * labels - 1
    diagonal = K.diagonal()
    b, bias = solve(K - (diagonal + diagonal[:, None]) / 2, -y, np.minimum(y, 0), np.maximum(y, 0), 1e-7)
    expected = SVC(kernel="poly", degree=2, gamma=0.2, coef0=1, tol=1e-7).fit(X, labels).decision_function(X)
    assert_allclose(K @ b + bias - b @ diagonal / 2, expected, atol=1e-3)
