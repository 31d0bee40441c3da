import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gasvm_gpu.model import machine as machines
from gasvm_gpu.model.exact import fit_by_libsvm, fit_by_our_solver
from gasvm_gpu.model.examples import Parameters
from gasvm_gpu.svm.kernels import Kernel
from tests.model.examples import KERNELS, examples_of, reference, voted


@pytest.mark.parametrize("ours", [False, True])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_either_solver_gives_arrays_that_answer_as_scikit_learn_does(n_classes, kernel, ours, monkeypatch):
    monkeypatch.setattr(machines, "_VALUES_AT_ONCE", 1)  # several parts
    examples, new = examples_of(120, n_classes), examples_of(150, n_classes, seed=1).matrix
    parameters = Parameters(kernel, 2.0, 0.2, 0.1)
    machine = fit_by_our_solver(examples, parameters, 2, bool) if ours else fit_by_libsvm(examples, parameters)
    expected = reference(examples, parameters, 1e-5 if ours else 1e-3)
    pairs = np.concatenate([*machine.pair_decisions(new)])
    sign = -1 if n_classes > 2 else 1
    if kernel.name == "linear":
        assert_allclose(sign * machine.linear_weights(), expected.coef_, atol=5e-3)
    if n_classes == 1:
        assert_allclose(machine.decision_function(new), expected.predict(new), atol=0.01)
        return
    assert_array_equal(voted(machine, new), expected.predict(new))
    theirs = expected.set_params(decision_function_shape="ovo").decision_function(new)
    assert_allclose(sign * pairs, theirs.reshape(pairs.shape), atol=0.02)
    if n_classes > 2:  # also where votes tie, unlike SVC's own
        assert_array_equal(machine.decision_function(new).argmax(axis=1), expected.predict(new))


def test_a_row_far_from_all_vectors_gets_the_intercept():
    machine = fit_by_libsvm(examples_of(48, 2), Parameters(Kernel(), 1.0, 1.0))
    assert machine.decision_function(np.full((1, 3), 1e15)).tolist() == machine.intercepts.tolist()


def test_a_tube_that_holds_every_row_leaves_no_vector():
    examples = examples_of(40, 1)
    machine = fit_by_libsvm(examples, Parameters(Kernel(), 1.0, 1.0, 50.0))
    middle = (examples.target.values.min() + examples.target.values.max()) / 2
    assert_allclose(machine.decision_function(examples.matrix), middle)
