import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
    check_cv,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, minmax_scale
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from gasvm_gpu import GASVMClassifier
from gasvm_gpu.errors import InputError, SearchWarning
from tests.tables import UNEQUAL_TO_REPEATS, named, planted, quick, result

X, y = planted()
FRAME, WORDS = named(X), np.array(["ill", "well"])[y]
SPLITS = list(KFold(2, shuffle=True, random_state=0).split(X))


@pytest.fixture(scope="module")
def fitted():
    return quick(max_features=2, keep_features=["b"]).fit(FRAME, WORDS)


def held_out_answers(model, labels, splits, method="predict"):
    """The pooled labels, and what SVC with the winner's settings answers for them."""
    matrix = minmax_scale(X)[:, model.support_]
    svc = SVC(C=model.C_, gamma=model.gamma_, class_weight=model.class_weight)
    answers = [getattr(svc.fit(matrix[train], labels[train]), method)(matrix[test]) for train, test in splits]
    return np.concatenate([labels[test] for _, test in splits]), np.concatenate(answers)


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
@parametrize_with_checks(
    [quick(population_size=2, max_generations=1, initial_density=1.0, resample_folds=False)],
    expected_failed_checks=lambda estimator: UNEQUAL_TO_REPEATS,
)
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_every_parameter_is_constrained_and_documented():
    parameters = GASVMClassifier().get_params()
    assert set(parameters) == set(GASVMClassifier._parameter_constraints)
    assert [name for name in parameters if name not in GASVMClassifier.__doc__] == []


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 4}])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_model_is_svc_on_the_scaled_selected_columns(n_classes, class_weight):
    rows, labels = planted(51, n_classes=n_classes)
    new = 2 * planted(40, n_classes=n_classes, seed=1)[0]
    model = quick(class_weight=class_weight, max_generations=1).fit(rows, labels)
    svc = SVC(C=model.C_, gamma=model.gamma_, class_weight=class_weight)
    reference = make_pipeline(MinMaxScaler(), svc).fit(rows[:, model.support_], labels)
    assert np.array_equal(model.predict(new), reference.predict(new[:, model.support_]))
    ours, theirs = model.decision_function(new), reference.decision_function(new[:, model.support_])
    if n_classes > 2:  # where votes tie, ours trade places so that the largest is the prediction
        untied = theirs.argmax(axis=1) == model.predict(new)
        np.testing.assert_allclose(np.sort(ours), np.sort(theirs), atol=5e-3)
        ours, theirs = ours[untied], theirs[untied]
    np.testing.assert_allclose(ours, theirs, atol=5e-3)  # scaling rounds otherwise, and the solver stops at 1e-3


@pytest.mark.parametrize(
    "cv",
    [GroupKFold(3), ShuffleSplit(3, test_size=0.4, random_state=0), TimeSeriesSplit(2), [([0, 1, 1, 2, 5], [7, 8, 9])]],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_splitter_or_a_list_is_used_as_it_is(cv):
    groups = np.arange(48) // 4
    model = quick(cv=cv, class_weight={1: 2}, max_generations=1).fit(X, y, groups=groups)
    truth, guess = held_out_answers(model, y, list(check_cv(cv).split(X, y, groups)))
    assert model.search_score_ == pytest.approx(np.mean(truth == guess))


@pytest.mark.parametrize("pos_label", [None, "ill"])
@pytest.mark.parametrize("scoring", ["recall", "jaccard", "average_precision"])
def test_the_search_score_is_that_of_the_pooled_rows_for_the_positive_class(scoring, pos_label):
    model = quick(scoring=scoring, pos_label=pos_label, cv=SPLITS, max_generations=1).fit(X, WORDS)
    positive = pos_label or "well"
    truth, guess = held_out_answers(model, WORDS, SPLITS)
    answer = guess == positive
    if scoring == "average_precision":
        answer = held_out_answers(model, WORDS, SPLITS, "decision_function")[1] * (-1 if pos_label else 1)
    assert model.search_score_ == pytest.approx(getattr(metrics, f"{scoring}_score")(truth == positive, answer))
    assert np.array_equal(model.decision_function(X) > 0, model.predict(X) == "well")


@pytest.mark.parametrize(("engine", "n_jobs"), [("sklearn", 1), ("sklearn", -1), ("cpu", 3)])
def test_a_lambda_scorer_steers_the_search_as_its_named_twin_does(engine, n_jobs):
    hit_rate = metrics.make_scorer(lambda truth, guess: np.mean(truth == guess))
    ours, twin = quick(scoring=hit_rate, engine=engine, n_jobs=n_jobs).fit(X, WORDS), quick(engine=engine).fit(X, WORDS)
    assert result(ours) == result(twin)
    assert ours.front_.equals(twin.front_)


def test_a_loss_is_minimised_on_the_wheel():
    errors = metrics.make_scorer(lambda truth, guess: np.sum(truth != guess), greater_is_better=False)
    model = quick(scoring=errors, selection="roulette", cv=SPLITS).fit(X, y)
    truth, guess = held_out_answers(model, y, SPLITS)
    assert model.search_score_ == -np.sum(truth != guess)
    assert (model.history_["best_fitness"] >= model.history_["mean_fitness"]).all()


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e308])
def test_a_scorer_that_gives_no_usable_number_stops_the_search(value):
    with pytest.raises(InputError, match=r"scoring=make_scorer\(<lambda>.* returned (nan|-inf|1e\+308)"):
        quick(scoring=metrics.make_scorer(lambda truth, guess: value)).fit(X, y)


def test_a_scorer_that_fails_midway_stops_the_search_with_its_own_error():
    supply = [0.5] * 9
    with pytest.raises(IndexError, match="pop from empty list"):
        quick(scoring=metrics.make_scorer(lambda truth, guess: supply.pop()), n_jobs=2).fit(X, y)


def test_a_class_of_one_row_draws_a_warning_and_is_in_the_model():
    labels = np.where(np.arange(48) == 0, "a rarity", WORDS)
    with pytest.warns(SearchWarning, match=r"'a rarity' \(1\)"):
        model = quick(class_weight="balanced", scoring="f1_macro").fit(X, labels)
    assert model.classes_.tolist() == ["a rarity", "ill", "well"]
    assert model.decision_function(X).shape == (48, 3)
    assert np.isfinite(model.history_).all(axis=None)


def test_a_client_is_shared_by_clones_and_pickled_as_its_address():
    client = SimpleNamespace(scheduler=SimpleNamespace(address="tcp://cluster:8786"), connection=threading.Lock())
    model = quick(scheduler=client).set_output(transform="pandas")
    assert clone(model).scheduler is client
    assert clone(model)._sklearn_output_config == {"transform": "pandas"}
    assert (pickle.loads(pickle.dumps(model)).scheduler, model.scheduler) == ("tcp://cluster:8786", client)


def test_four_rows_are_enough():
    with pytest.warns(SearchWarning, match="fewer than 5 rows"):
        assert np.isfinite(quick(cv=5).fit(X[:4], y[:4]).fitness_)


def test_it_is_a_selector_in_a_pipeline():
    pipeline = make_pipeline(quick(max_features=2), LogisticRegression()).fit(FRAME, y)
    chosen = FRAME.loc[:, pipeline[0].support_]
    assert pipeline[:-1].get_feature_names_out().tolist() == list(chosen)
    assert np.array_equal(pipeline.predict(FRAME), LogisticRegression().fit(chosen, y).predict(chosen))


def test_it_is_a_classifier_in_a_pipeline_in_a_grid_search():
    pipeline = make_pipeline(StandardScaler(), quick(max_generations=1))
    grid = GridSearchCV(pipeline, {"gasvmclassifier__keep_features": [[0], [4]]}, cv=2, scoring="roc_auc")
    grid.set_params(estimator__gasvmclassifier__max_features=1, error_score="raise").fit(X, y)
    assert grid.best_params_ == {"gasvmclassifier__keep_features": [0]}


def test_groups_reach_it_through_cross_validation():
    model = quick(cv=GroupKFold(2), max_generations=1)
    scores = cross_val_score(model, X, y, cv=2, params={"groups": np.arange(48) // 4}, error_score="raise")
    assert scores.mean() > 0.6


def test_a_pickle_and_a_refitted_clone_equal_the_original(fitted):
    for copy in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(FRAME, WORDS)):
        assert result(copy) == result(fitted)
        assert np.array_equal(copy.decision_function(FRAME), fitted.decision_function(FRAME))


def test_keywords_override_the_papers_settings_and_survive_cloning():
    model = clone(GASVMClassifier.paper(population_size=7))
    assert (model.population_size, model.selection) == (7, "roulette")


@pytest.mark.parametrize("convert", [np.asarray, np.float32, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist])
def test_transform_returns_the_columns_as_they_came(fitted, convert):
    columns = fitted.transform(convert(X))
    assert sparse.issparse(columns) == sparse.issparse(convert(X))
    expected = (np.float32(X) if convert is np.float32 else X)[:, fitted.support_]
    assert np.array_equal(columns.toarray() if sparse.issparse(columns) else columns, expected)


def test_set_output_gives_named_columns_with_their_types_and_index():
    frame = FRAME.assign(colour=pd.Categorical(["red", "blue", None] * 16)).set_index(np.arange(48) * 2)
    model = quick(keep_features=["colour", "a"], max_features=2).set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.fit_transform(frame, y), frame[["a", "colour"]])
    assert list(model.set_params(keep_features=[3, 0]).fit_transform(X, y)) == ["x0", "x3"]


def test_polars_output_keeps_the_columns_types():
    polars = pytest.importorskip("polars")
    colours, counts = polars.Series(["red", "blue", None] * 16), polars.Series([1, None, 2, 7] * 12, dtype=polars.Int16)
    frame, kept = polars.from_pandas(FRAME).with_columns(colour=colours, count=counts), ["a", "colour", "count"]
    model = quick(keep_features=kept, max_features=3).set_output(transform="polars")
    assert (chosen := model.fit_transform(frame, y)).equals(frame[kept]) and chosen.schema == frame[kept].schema
    assert model.transform(frame.to_pandas()).dtypes == [polars.Float64, polars.String, polars.Float64]
    assert model.set_output(transform="pandas").transform(frame).equals(frame[kept].to_pandas())
    assert isinstance(model.set_output(transform="default").transform(frame), np.ndarray)


def test_a_frame_needs_only_the_selected_columns_in_any_order(fitted):
    few = FRAME[fitted.get_feature_names_out()[::-1]].assign(extra="unseen")
    assert np.array_equal(fitted.decision_function(few), fitted.decision_function(X))
    with pytest.raises(InputError, match="missing the column 'b'"):
        fitted.predict(FRAME.drop(columns="b"))


def test_sparse_and_dense_tables_give_one_result():
    holed = np.where(np.abs(X) < 0.5, 0, X)
    assert result(quick().fit(sparse.csr_array(holed), y)) == result(quick().fit(holed, y))


def test_declared_categories_are_searched_as_text_is():
    codes = np.array([3, 1, 2, 2] * 12)
    as_numbers = quick(categorical_features=["code"], keep_features=["code"]).fit(FRAME.assign(code=codes), y)
    as_text = quick(keep_features=["code"]).fit(FRAME.assign(code=[f"kind {code}" for code in codes]), y)
    assert result(as_numbers) == result(as_text)


def test_fitting_on_other_data_leaves_nothing_of_the_first():
    rows, labels = planted(36, 3, n_classes=3)
    model, fresh = quick().fit(FRAME, WORDS).fit(rows, labels), quick().fit(rows, labels)
    assert result(model) == result(fresh)
    assert set(vars(model)) == set(vars(fresh))
    assert np.array_equal(model.decision_function(rows), fresh.decision_function(rows))


def test_a_refused_or_interrupted_fit_keeps_the_model(monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    model = quick().fit(X, y)
    before = model.decision_function(X)
    with pytest.raises(InputError):
        model.fit(X[:, :3], y, groups=[1, 2])
    assert np.array_equal(model.decision_function(X), before)
    monkeypatch.setattr("gasvm_gpu.model.training.exact_machines", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :3], y)
    assert np.array_equal(model.decision_function(X), before)


def test_predicting_from_several_threads_gives_each_its_own_answer(fitted):
    frames = [named(planted(200, seed=seed)[0]) for seed in range(16)]
    expected, state = [fitted.predict(frame) for frame in frames], pickle.dumps(fitted)
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(fitted.predict, frames)), expected)
    assert pickle.dumps(fitted) == state


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr("gasvm_gpu.driver.loop.engine_for", lambda *_: pytest.fail("the search began"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.zeros(48)}, "only one class"),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": y[:-1]}, "48 rows and y has 47 labels"),
        ({"y": np.where(y, np.nan, 1)}, "missing labels"),
        ({"y": np.arange(48) == 0}, "two classes with two rows"),
        ({"X": np.where(X > 3, np.inf, X)}, "column 'x0' contains infinity"),
        ({"X": np.ones((48, 3))}, "no column can be used"),
        ({"groups": [1, 2]}, "one group per row"),
        ({"callback": "print"}, "callback is 'print'"),
        ({"checkpoint": True}, "checkpoint is True"),
        ({"checkpoint": "no such folder/run"}, "cannot write no such folder/run"),
    ],
)
def test_bad_data_is_refused_with_its_cause_before_any_work(no_work, arguments, message):
    with pytest.raises(InputError, match=message):
        quick().fit(**({"X": X, "y": y} | arguments))


BAD_SETTINGS = {
    "population_size": [1, 2.5, 10**9],
    "max_generations": [0],
    "patience": [0],
    "max_time": [0, np.nan],
    "selection": ["wheel"],
    "crossover_rate": [-0.1, 1.1, np.nan],
    "mutation_rate": [1.1, "high"],
    "n_elites": [-1, 6],
    "C_range": [(0, 1), (-5, 15), (8, 1), (1, np.inf), (1, np.nan), (1,), ("1", "2"), {1, 2}, 4.0, "wide"],
    "gamma_range": [(-15, 3), (1, 2, 3), "scale"],
    "parameter_bits": [0, 33],
    "scoring": ["acuracy", "roc_auc_ovr", None],
    "accuracy_weight": [-1, np.inf],
    "feature_weight": [np.nan],
    "feature_costs": [[1, 1, 0, 1, 1], [1, 1], [[1], [1, 2], 1, 1, 1]],
    "cv": [1, "five", KFold(49)],
    "class_weight": ["even", {2: 1}, {0: -1}],
    "pos_label": [2, "1", [0, 1], np.arange(2)],
    "max_features": [0],
    "keep_features": [["age"], [-1]],
    "feature_groups": [[[0, 1], [1, 2]], [0, 1]],
    "categorical_features": [[9]],
    "probability": ["yes"],
    "sample_size": [49, "all"],
    "scheduler": [8786],
    "engine": ["gpu"],
    "n_jobs": [0],
    "random_state": [-1],
}


@pytest.mark.parametrize(("name", "value"), [(name, value) for name in BAD_SETTINGS for value in BAD_SETTINGS[name]])
def test_a_bad_setting_is_refused_by_name_before_any_work(no_work, name, value):
    with pytest.raises(ValueError, match=name):
        quick(**{name: value}).fit(X, y)
