import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import Notices
from gasvm_gpu.model import low_rank, training
from gasvm_gpu.model.examples import Parameters
from gasvm_gpu.svm.kernels import Kernel
from tests.model.examples import KERNELS, examples_from, examples_of, reference, voted

RBF = Parameters(Kernel(), 2.0, 0.2, 0.1)


@pytest.fixture(autouse=True)
def in_miniature(monkeypatch):
    for name, value in {"PAIR_LANDMARKS": 48, "ALL_LANDMARKS": 96, "FEWEST_CLASS_LANDMARKS": 8}.items():
        monkeypatch.setattr(low_rank, name, value)
    monkeypatch.setattr(low_rank, "_ROWS_PER_TASK", 256)
    monkeypatch.setattr(training, "EXACT_MOST_PAIR_ROWS", 500)


def fitted(examples, parameters=RBF, clock=None, **settings):
    heard = []
    fits, notices = [(examples, parameters)], Notices(heard.append)
    (machine,) = training.fit_winners(fits, Settings(**settings), clock or Clock(), notices, "final fit")
    return machine, " ".join(heard)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_a_low_rank_fit_has_few_vectors_that_answer_nearly_as_the_exact_fit_does(n_classes, kernel):
    examples, new = examples_of(1200, n_classes), examples_of(500, n_classes, seed=1)
    parameters = Parameters(kernel, 1.0, 0.1, 0.1)
    machine = fitted(examples, parameters, final_fit="low_rank")[0]
    expected = reference(examples, parameters).predict(new.matrix)
    assert len(machine.vectors) <= (48 if n_classes < 3 else 72)
    if n_classes == 1:
        assert np.abs(machine.decision_function(new.matrix) - expected).mean() < 0.05 * new.target.values.std()
    else:
        assert np.mean(voted(machine, new.matrix) == expected) > 0.97


@pytest.mark.parametrize(
    ("n_classes", "kernel"),
    # In miniature, this regression's curve is short of vectors under the RBF kernel.
    [(n_classes, kernel) for n_classes in (1, 2, 3) for kernel in KERNELS if (n_classes, kernel.name) != (1, "rbf")],
)
def test_the_default_keeps_a_low_rank_fit_that_has_vectors_enough(n_classes, kernel):
    examples, parameters = examples_of(1200, n_classes), Parameters(kernel, 1.0, 0.1, 0.1)
    (machine, notice), (plain, _) = (fitted(examples, parameters, final_fit=method) for method in ("auto", "low_rank"))
    assert_array_equal(machine.coefficients, plain.coefficients)
    assert f"of low rank, with {len(machine.vectors)} vectors" in notice


def test_a_large_table_with_a_plain_boundary_gets_a_low_rank_fit_alone(monkeypatch):
    monkeypatch.setattr(training, "exact_machines", None)
    machine, notice = fitted(examples_of(4000, 2), Parameters(Kernel(), 1.0, 0.1))
    assert f"is of low rank, with {len(machine.vectors)} vectors" in notice


def chequered(n_rows, n_classes, seed=0):
    """More squares than the landmarks can tell apart."""
    matrix = np.random.default_rng(seed).random((n_rows, 2))
    labels = (np.floor(6 * matrix).sum(axis=1) % n_classes).astype(np.int32)
    return examples_from(
        matrix, labels, np.ones(n_rows), np.sin(19 * matrix).prod(axis=1) * 2 if n_classes == 1 else None
    )


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_a_boundary_that_needs_more_vectors_is_fitted_as_well_as_by_svc_on_the_sample(n_classes, monkeypatch):
    monkeypatch.setattr(training, "EXACT_MOST_PAIR_ROWS", 1500)
    examples, new, narrow = chequered(4000, n_classes), chequered(4000, n_classes, 1), Parameters(Kernel(), 8, 150, 0.1)

    def loss(predicted):
        return np.mean(predicted != new.labels if n_classes > 1 else np.square(predicted - new.target.values))

    (machine, notice), (plain, _) = (fitted(examples, narrow, final_fit=method) for method in ("auto", "low_rank"))
    ours, low = (
        loss(voted(m, new.matrix) if n_classes > 1 else m.decision_function(new.matrix)) for m in (machine, plain)
    )
    assert ours <= loss(reference(examples[np.arange(1500)], narrow).predict(new.matrix)) + 0.01 < low
    assert "an exact one of" in notice and f"with {len(machine.vectors):,} vectors" in notice


def test_an_exact_fit_of_the_sample_that_runs_out_of_time_leaves_the_low_rank_one(monkeypatch):
    def too_slow(*arguments):
        raise OutOfTime

    monkeypatch.setattr(training, "exact_machines", too_slow)
    machine, notice = fitted(chequered(4000, 2), Parameters(Kernel(), 8, 150))
    assert len(machine.vectors) == 48 and "max_time cut the final fit short" in notice


@pytest.mark.parametrize("n_classes", [1, 2, 4])
def test_a_mixture_of_two_machines_has_the_mean_of_their_decision_values(n_classes):
    one, other = (fitted(examples_of(100, n_classes, seed=seed))[0] for seed in (0, 1))
    new = examples_of(50, n_classes, seed=2).matrix
    first, second, mixed = (next(each.pair_decisions(new)) for each in (one, other, one.mixed(other, 0.25)))
    np.testing.assert_allclose(mixed, 0.75 * first + 0.25 * second, atol=1e-12)


def test_the_threads_change_no_digit():
    one, three = (fitted(examples_of(1200, 2), n_jobs=n_jobs)[0] for n_jobs in (1, 3))
    assert_array_equal(one.coefficients, three.coefficients)


def test_a_rare_category_that_no_landmark_would_have_keeps_its_weight():
    rows, rare = examples_of(1200, 1), np.arange(1200) % 400 == 7
    examples = examples_from(
        np.column_stack([rows.matrix, rare]), rows.labels, rows.weights, rows.matrix[:, 0] + 0.3 * rare
    )
    machine = fitted(examples, Parameters(Kernel("linear"), 100.0, 1.0, 0.0))[0]
    np.testing.assert_allclose(machine.linear_weights(), [[1, 0, 0, 0.3]], atol=0.01)


def test_either_method_can_be_asked_for_at_any_size():
    examples = examples_of(600, 2)
    machine, notice = fitted(examples, final_fit="exact")
    assert (len(machine.vectors), notice) == (pytest.approx(len(reference(examples, RBF).support_), abs=3), "")
    machine, notice = fitted(examples_of(400, 2), final_fit="low_rank")
    assert (len(machine.vectors), notice) == (48, "")


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_with_no_time_left_there_is_still_a_model_and_a_notice(method, monkeypatch):
    monkeypatch.setattr(training, "QUICK_ROWS", 100)
    examples = examples_of(1200, 2)
    machine, notice = fitted(examples, clock=Clock(1e-9), final_fit=method)
    assert "max_time cut the final fit short, so it is of low rank, with 6 vectors from 300 of the 1,200" in notice
    assert np.mean(voted(machine, examples.matrix) == examples.labels) > 0.75


def test_a_long_fit_shows_its_progress(monkeypatch, capsys):
    ticks = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    fitted(examples_of(1200, 2), verbose=1)
    assert "final fit on 1,200 rows  low rank, at 1,200 rows" in capsys.readouterr().err
