import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.svm import SVC

from gasvm_gpu import GASVMClassifier, load, save
from gasvm_gpu.core.problem import Candidates
from gasvm_gpu.driver.checkpoint import OF_SEARCH, opened
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.search import preparation
from gasvm_gpu.search.stage import Islands
from tests.search.conftest import stage_of
from tests.tables import found_by, named, planted, result

X, Y = planted(100, 8)


def validated(**settings):
    return GASVMClassifier(**{"engine": "cpu", "n_jobs": 1, "random_state": 0} | settings)


def kept(path):
    with opened(path, OF_SEARCH) as checkpoint:
        return checkpoint.states["/search"]


def whole_result(model):
    return result(model), model.front_.to_dict("list"), model.selection_frequency_.tolist(), model.scaling_


def test_an_easy_table_ends_early_with_its_planted_columns_and_a_front_from_one_to_all():
    model = validated().fit(*planted(200, 8, shift=2))
    front = model.front_
    assert model.support_[:2].all() and model.support_.sum() <= 4
    assert model.selection_frequency_[:2].tolist() == [1, 1]
    assert model.selection_frequency_.sum() == pytest.approx(model.support_.sum())
    assert found_by(model).stop == "no_gain"
    assert front["n_features"].tolist() == list(range(1, 9)) and (front["validated_error"] > 0).all()
    assert front.loc[front["winner"], "validated_score"].item() == model.validated_score_
    assert model.validated_score_ == pytest.approx(model.score(*planted(2000, 8, seed=1, shift=2)), abs=0.04)


def test_on_noise_the_validated_score_is_at_chance_though_the_search_score_is_not():
    models = [validated(random_state=seed).fit(*planted(160, 12, seed=seed, shift=0)) for seed in range(5)]
    assert np.mean([model.validated_score_ for model in models]) < 0.55
    assert np.mean([model.search_score_ for model in models]) > 0.55


@pytest.mark.parametrize(
    ("cv", "n_islands"),
    [(5, 5), (GroupKFold(3), 3), (LeaveOneOut(), 5), (ShuffleSplit(12, random_state=0), 10), (ShuffleSplit(1), 1)],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_an_island_never_trains_or_scores_on_its_fold(cv, n_islands):
    groups = np.arange(100) // 4
    islands = Islands.of(stage := stage_of(X, Y, groups, cv=cv))
    assert len(islands) == n_islands
    for split, inner in zip(islands.splits, islands.inner_folds(stage, 1), strict=True):
        seen = np.union1d(np.flatnonzero(inner.weights.any(axis=0) | (split.weights[0] > 0)), inner.slot_row)
        assert not np.isin(split.slot_row, seen).any()
        if cv == 5 or isinstance(cv, GroupKFold):
            assert not np.isin(groups[split.slot_row], groups[seen]).any()


@pytest.mark.parametrize("n_splits", [4, 20])
def test_in_time_order_every_island_is_validated_on_later_rows(n_splits):
    for split in Islands.of(stage_of(X, Y, cv=TimeSeriesSplit(n_splits))).splits:
        assert np.flatnonzero(split.weights[0]).max() < split.slot_row.min()


@pytest.mark.parametrize(("n_rows", "groups"), [(4, None), (40, np.arange(40) // 20), (40, np.arange(40) > 0)])
@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_too_few_rows_or_groups_give_fewer_islands_and_a_notice(n_rows, groups):
    with pytest.warns(SearchWarning, match="the search has 2 islands"):
        model = validated().fit(X[:n_rows], Y[:n_rows], groups)
    assert np.isfinite(model.validated_score_)


def test_a_given_population_and_number_of_generations_are_obeyed(tmp_path):
    rows = []
    model = validated(population_size=7, max_generations=8).fit(X, Y, checkpoint=tmp_path / "run", callback=rows.append)
    assert kept(tmp_path / "run")["populations"]["fitness"].shape == (5, 7)
    assert [row.generation for row in rows] == model.history_["generation"].tolist() == list(range(1, 9))


def test_every_subset_of_the_front_obeys_the_constraints():
    constraints = {"max_features": 5, "keep_features": ["h"], "feature_groups": [["a", "c", "d"]]}
    model = validated(**constraints, C_range=(100, 200), gamma_range=(0.01, 0.02)).fit(named(X), Y)
    front = model.front_
    for features in map(set, front["features"]):
        assert "h" in features and len(features) <= 5 and len(features & set("acd")) in (0, 3)
    assert front["n_features"].is_unique and front["C"].between(100, 200).all()
    assert front["gamma"].between(0.01, 0.02).all()


def test_with_costs_the_cheap_one_of_two_equal_columns_is_taken():
    table = np.column_stack([X[:, 0], X[:, 0], X[:, 2:5]])
    model = validated(feature_costs=[50, 1, 1, 1, 1]).fit(table, Y)
    assert model.support_[:2].tolist() == [False, True] and model.front_["cost"].is_monotonic_increasing


@pytest.mark.parametrize("stop_at", [2, 3, 4])
def test_a_resumed_search_ends_as_an_unbroken_one(tmp_path, stop_at):
    path = tmp_path / "run"
    validated(max_generations=stop_at).fit(X, Y, checkpoint=path)
    resumed = validated(max_generations=5, n_jobs=2).fit(X, Y, checkpoint=path)
    assert whole_result(resumed) == whole_result(validated(max_generations=5).fit(X, Y))


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_a_sample_is_validated_and_more_rows_choose_among_its_sizes():
    model = validated(sample_size=100).fit(*planted(600, 6))
    winner = model.front_[model.front_["winner"]].iloc[0]
    assert (winner["C"], winner["n_features"]) == (model.C_, model.support_.sum()) and model.support_[:2].all()


def test_with_no_time_at_all_there_is_still_a_model():
    with pytest.warns(SearchWarning, match="ran out within the first generation"):
        assert validated(max_time=1e-6).fit(X, Y).score(X, Y) > 0.75


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_heavy_tails_get_another_scaling_which_the_file_keeps(tmp_path):
    wine, kind = load_wine(return_X_y=True)
    tailed = np.exp(3 * (wine - wine.mean(axis=0)) / wine.std(axis=0))
    model = validated().fit(tailed[::2], kind[::2])
    assert model.scaling_ != "minmax" and model.score(tailed[1::2], kind[1::2]) > 0.92
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert whole_result(loaded) == whole_result(model) and loaded.validated_score_ == model.validated_score_
    np.testing.assert_array_equal(loaded.decision_function(tailed), model.decision_function(tailed))


def test_an_unknown_scaling_is_refused_by_name():
    with pytest.raises(InputError, match=r"scaling.*'zscore'"):
        validated(scaling="zscore").fit(X, Y)


def test_refit_on_a_users_own_columns_tunes_for_them_and_claims_no_validation():
    rings = np.random.default_rng(0).normal(size=(300, 2))
    table, y = named(np.column_stack([planted(300, 3)[0], rings])), (np.square(rings).sum(axis=1) > 1.4).astype(int)
    model = validated(max_features=1, scaling="minmax").fit(table[:200], y[:200])
    model.refit(table[["d", "e"]][:200], y[:200], features=["e", "d"])
    assert model.get_feature_names_out().tolist() == ["d", "e"] and np.isnan(model.validated_score_)
    assert model.score(table[200:], y[200:]) > 0.9
    for features, cause in (["d", "nope"], "features: no column 'nope'"), ([], "features is empty"):
        with pytest.raises(InputError, match=cause):
            model.refit(table, y, features=features)


def test_nothing_on_an_island_depends_on_the_fold_that_it_holds_out(tmp_path, monkeypatch):
    def spoilt_stage(*arguments):
        stage = usual(*arguments)
        held_out = Islands.of(stage).splits[0].slot_row
        stage.problem.matrix[held_out] = stage.problem.matrix[held_out[::-1]] * 0.5
        return stage

    model, usual = validated(scaling="minmax", kernel="rbf", max_generations=4), preparation.Prepared.stage
    model.fit(X, Y, checkpoint=tmp_path / "clean")
    monkeypatch.setattr(preparation.Prepared, "stage", spoilt_stage)
    model.fit(X, Y, checkpoint=tmp_path / "spoilt")
    clean, spoilt = kept(tmp_path / "clean"), kept(tmp_path / "spoilt")
    for name in ("population", "fitness"):
        np.testing.assert_array_equal(clean["populations"][name][0], spoilt["populations"][name][0])
    assert clean["votes"][0][0].tolist() == spoilt["votes"][0][0].tolist()
    assert (clean["populations"]["fitness"][1] != spoilt["populations"]["fitness"][1]).any()


def test_the_islands_scores_are_those_of_svc_pooled_over_their_folds():
    stage, values = stage_of(X, Y, scoring="roc_auc", kernel="rbf"), np.zeros(len(Y))
    islands, matrix = Islands.of(stage), stage.problem.matrix[:, :3]
    for split, rows in zip(islands.splits, islands.rows, strict=True):
        svc = SVC(C=2, gamma=0.5).fit(matrix[rows], Y[rows])
        values[split.slot_row] = svc.decision_function(matrix[split.slot_row])
    asked = Candidates(np.array([2.0]), np.array([0.5]), np.arange(8)[None] < 3)
    (scores,) = choose_engine("cpu", 1).answer([stage.job(asked, islands.folds)])
    assert islands.scores(stage, scores)[0].mean() == pytest.approx(roc_auc_score(Y, values), abs=2e-3)


def test_a_checkpoint_records_what_each_auto_stood_for(tmp_path):
    model = validated().fit(X, Y, checkpoint=tmp_path / "run")
    assert {"population_size", "scoring", "class_weight"} <= kept(tmp_path / "run")["auto"].keys()
    assert whole_result(validated().fit(X, Y, checkpoint=tmp_path / "run")) == whole_result(model)


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_class_of_one_row_which_some_island_lacks_does_not_disturb_the_choice(n_classes):
    table, labels = planted(90, n_classes=n_classes, shift=3)
    labels[0] = n_classes
    assert GASVMClassifier(random_state=0, scoring="accuracy").fit(table, labels).support_[:2].any()
