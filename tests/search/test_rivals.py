import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.metrics import brier_score_loss
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC, SVR

from gasvm_gpu import GASVMClassifier, GASVMRegressor, load, save, to_onnx
from gasvm_gpu.core.problem import Candidates
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.search.rivals import _slopes_and_gains
from gasvm_gpu.search.stage import Islands
from tests.search.test_validated import stage_of

QUICK = {"engine": "cpu", "n_jobs": 1, "random_state": 0, "scaling": "minmax"}
RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(size=(500, 5))
UNEQUAL = np.sin(9 * X[:, 0]) + 0.7 * X[:, 1:].sum(axis=1) + 0.02 * RANDOM.normal(size=500)  # one column winds


@pytest.fixture(scope="module")
def weighted():
    return GASVMRegressor(kernel="rbf", **QUICK).fit(X[:150], UNEQUAL[:150])


def test_a_column_along_which_the_target_winds_is_weighted_up_and_new_rows_gain(weighted):
    plain = GASVMRegressor(kernel="rbf", column_weights=None, **QUICK).fit(X[:150], UNEQUAL[:150])
    assert weighted.column_weights_[0] > 3 * weighted.column_weights_[1:].max()
    assert plain.column_weights_.tolist() == plain.support_.tolist()
    assert weighted.score(X[150:], UNEQUAL[150:]) > plain.score(X[150:], UNEQUAL[150:]) + 0.01


def test_a_weighted_model_is_an_svr_on_columns_times_the_root_of_their_weights(weighted):
    matrix, y = minmax_scale(X[:150]) * np.sqrt(weighted.column_weights_), UNEQUAL[:150]
    svr = SVR(C=weighted.C_, gamma=weighted.gamma_, epsilon=weighted.epsilon_ / y.std(), tol=1e-5)
    expected = svr.fit(matrix, (y - y.mean()) / y.std()).predict(matrix) * y.std() + y.mean()
    np.testing.assert_allclose(weighted.predict(X[:150]), expected, atol=0.01 * y.std())


def test_the_weights_stay_through_a_file_onnx_and_a_refit(weighted, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    save(weighted, tmp_path / "model")
    again, expected = load(tmp_path / "model"), weighted.predict(X[:150])
    assert again.column_weights_.tolist() == weighted.column_weights_.tolist()
    np.testing.assert_array_equal(again.predict(X[:150]), expected)
    session = onnxruntime.InferenceSession(to_onnx(again).SerializeToString())
    inputs = {each.name: X[:150, [int(each.name[1:])]] for each in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, inputs)[0].ravel(), expected, atol=1e-8)
    np.testing.assert_allclose(again.refit(X[:150], UNEQUAL[:150]).predict(X[:150]), expected, atol=1e-6)


def test_slopes_and_gains_are_the_derivatives_of_svcs_decision_function_and_norm():
    y = (X[:120, 0] + X[:120, 1] * X[:120, 2] > 0.75) * 1
    stage, inside = stage_of(X[:120], y, kernel="rbf"), np.arange(5) < 2
    split, matrix = Islands.of(stage).splits[0], stage.problem.matrix.astype(float)
    view, rows = stage.weighted(np.ones(5), inside), split.weights[0] > 0
    job = Job(
        view.problem,
        Candidates(np.array([4.0]), np.array([3.0]), inside[None]),
        Task(split, 1e-6, keep_coefficients=True),
    )
    slopes, gains = _slopes_and_gains(stage, job, choose_engine("cpu", 1).answer([job])[0], inside)
    svc, step = SVC(C=4, gamma=3, tol=1e-6).fit(matrix[rows, :2], y[rows]), 1e-5
    at, vectors, beta = svc.support_vectors_, matrix[rows][svc.support_], svc.dual_coef_[0]
    rises = [(svc.decision_function(at + step * unit) - svc.decision_function(at)) / step for unit in np.eye(2)]
    expected = np.sqrt(np.square(rises).mean(axis=1)) * matrix[:, :2].std(axis=0) / 6
    np.testing.assert_allclose(slopes[:2], expected, rtol=0.02)

    def norm(column, weight):
        distances = euclidean_distances(at, squared=True) + weight * np.subtract.outer(*[vectors[:, column]] * 2) ** 2
        return beta @ np.exp(-3 * distances) @ beta

    np.testing.assert_allclose(gains[2:], [(norm(c, step) - norm(c, 0)) / step / 3 for c in (2, 3, 4)], rtol=0.02)


def test_the_steering_score_is_one_less_twice_the_brier_score_of_svcs_sigmoid():
    y = (X[:150, 0] + 0.3 * RANDOM.normal(size=150) > 0.5) * 1
    stage, values = stage_of(X[:150], y, kernel="rbf"), np.zeros(150)
    islands = Islands.of(stage)
    for split, rows in zip(islands.splits, islands.rows, strict=True):
        svc = SVC(C=2, gamma=0.5).fit(stage.problem.matrix[rows], y[rows])
        values[split.slot_row] = svc.decision_function(stage.problem.matrix[split.slot_row])
    asked = Candidates(np.array([2.0]), np.array([0.5]), np.ones((1, 5), bool))
    (scores,) = choose_engine("cpu", 1).answer([Job(stage.problem, asked, *stage.validating(1, [islands.folds]))])
    best = min(brier_score_loss(y, 1 / (1 + np.exp(-slope * values))) for slope in (0.5, 1, 2, 4, 8))
    reported, steering = islands.scores(stage, scores)
    assert (reported.mean(), steering.mean()) == pytest.approx([np.mean((values > 0) == y), 1 - 2 * best], abs=1e-3)
    assert not stage_of(X[:150], y, scoring="accuracy").is_smoothed


def test_the_small_differences_between_nearly_equal_columns_are_fitted_as_ridge_fits_them():
    random, wavelengths = np.random.default_rng(1), np.linspace(0, 1, 120)
    amounts = random.normal(size=(260, 12))
    peaks = np.exp(-np.square((wavelengths - np.linspace(0.05, 0.95, 12)[:, None]) / 0.08))
    spectra = 5 * random.normal(size=(260, 1)) + amounts * np.geomspace(1, 0.01, 12) @ peaks
    spectra, y = spectra + 1e-4 * random.normal(size=spectra.shape), amounts[:, -1] + amounts[:, -3]
    ridge = RidgeCV(np.logspace(-9, 0, 10)).fit(spectra[:60], y[:60]).score(spectra[60:], y[60:])
    model = GASVMRegressor(engine="cpu", n_jobs=1, random_state=0).fit(spectra[:60], y[:60])
    assert ridge > 0.98 and model.score(spectra[60:], y[60:]) > ridge - 0.02
    assert model.validated_score_ == pytest.approx(model.score(spectra[60:], y[60:]), abs=0.01)
    assert GASVMRegressor(C_range=(1, 8), **QUICK).fit(spectra[:60], y[:60]).C_ <= 8


def test_auto_keeps_rbf_for_a_smooth_boundary_and_takes_laplace_for_steps():
    assert GASVMClassifier(**QUICK).fit(X[:200], np.square(X[:200, :2] - 0.5).sum(axis=1) > 0.15).kernel_ == "rbf"
    steps = np.floor(X[:, 0] * 12) * 5 % 7
    assert GASVMRegressor(**QUICK).fit(X[:, :1], steps).kernel_ == "laplace"
    assert GASVMClassifier.paper().get_params().items() >= {"kernel": "rbf", "column_weights": None}.items()


def test_a_column_that_says_nothing_alone_joins_once_the_others_are_in():
    random = np.random.default_rng(2)
    table, y = random.normal(size=(200, 600)), random.normal(size=200)
    table[:, 0] = y + 0.6 * table[:, 1]  # the second column is the first one's error
    chosen = [
        GASVMRegressor(column_weights=each, **QUICK).fit(table, y).support_[:2].tolist() for each in ("auto", None)
    ]
    assert chosen == [[True, True], [True, False]]
