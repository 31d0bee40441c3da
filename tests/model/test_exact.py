import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.model import machine as machines
from gasvm_gpu.model.examples import Parameters
from gasvm_gpu.model.training import exact_machines
from gasvm_gpu.svm.kernels import Kernel
from tests.model.examples import KERNELS, examples_of, reference, voted


def exact(examples, parameters, **settings):
    return exact_machines([(examples, parameters)], Settings(**settings), Clock(), bool)[0]


@pytest.mark.parametrize("engine", ["cpu", "sklearn"])
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_an_engine_gives_arrays_that_answer_as_scikit_learn_does(n_classes, kernel, engine, monkeypatch):
    monkeypatch.setattr(machines, "_VALUES_AT_ONCE", 1)  # several parts
    examples, new = examples_of(120, n_classes), examples_of(150, n_classes, seed=1).matrix
    parameters = Parameters(kernel, 2.0, 0.2, 0.1)
    machine = replace(exact(examples, parameters, engine=engine), n_jobs=2)
    expected = reference(examples, parameters, 1e-5 if engine == "cpu" else 1e-3)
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
    machine = exact(examples_of(48, 2), Parameters(Kernel(), 1.0, 1.0))
    assert machine.decision_function(np.full((1, 3), 1e15)).tolist() == machine.intercepts.tolist()


def test_a_tube_that_holds_every_row_leaves_no_vector():
    examples = examples_of(40, 1)
    machine = exact(examples, Parameters(Kernel(), 1.0, 1.0, 50.0))
    middle = (examples.target.values.min() + examples.target.values.max()) / 2
    assert_allclose(machine.decision_function(examples.matrix), middle)


@pytest.mark.parametrize("n_classes", [1, 3])
def test_the_gpu_fits_several_machines_at_once_as_the_cpu_does(n_classes, emulator):
    fits = [(examples_of(40, n_classes, seed), Parameters(Kernel(), 2.0, 0.2, 0.1)) for seed in (0, 1)]
    for fit, machine in zip(fits, exact_machines(fits, Settings(engine="cuda"), Clock(), bool), strict=True):
        ours, expected = (next(each.pair_decisions(fit[0].matrix)) for each in (machine, exact(*fit)))
        assert_allclose(ours, expected, atol=5e-3)
    assert emulator.counters.uploaded_bytes


def test_a_model_of_a_gpu_is_refitted_and_predicts_where_there_is_none(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(machines, "_VALUES_FOR_GPU", 1)
    fit = examples_of(40, 2), Parameters(Kernel(), 2.0, 0.2)
    ours = replace(exact(*fit, engine="cuda"), on_gpu=True).decision_function(fit[0].matrix)
    assert_array_equal(ours, exact(*fit).decision_function(fit[0].matrix))


@pytest.mark.parametrize("n_classes", [1, 2])
def test_threads_that_help_one_large_fit_change_no_digit(n_classes, monkeypatch):
    monkeypatch.setattr("gasvm_gpu.engines.cpu.scorer._ROWS_FOR_HELP", 1000)
    fit = examples_of(5200, n_classes), Parameters(Kernel(), 0.1, 0.2, 0.5)
    one, three = (exact(*fit, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(one.coefficients, three.coefficients)
    assert_allclose(one.intercepts, reference(*fit, 1e-3).intercept_, atol=0.01)


@pytest.mark.parametrize("kernel", [*KERNELS, Kernel("laplace")], ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("n_classes", [1, 3])
def test_the_gpu_predicts_as_the_host_does(n_classes, kernel, emulator, monkeypatch):
    monkeypatch.setattr(machines, "_VALUES_FOR_GPU", 1)
    new, machine = examples_of(150, n_classes, 1).matrix, exact(examples_of(40, n_classes), Parameters(kernel, 2, 0.2))
    assert_allclose(replace(machine, on_gpu=True).decision_function(new), machine.decision_function(new), atol=1e-12)
    assert emulator.counters.uploaded_bytes
