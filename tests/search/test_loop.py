import numpy as np
import pytest
from sklearn.model_selection import KFold
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from gasvm_gpu import GASVMClassifier
from gasvm_gpu.errors import SearchWarning
from tests.tables import found_by, planted, quick, result, searched

X, y = planted()
WIDE = planted(n_columns=300, shift=3)


def held_out(task):
    return task.folds.slot_row.tolist()


def test_the_search_finds_planted_features():
    rows = np.random.default_rng(0).random((160, 10))
    labels = (rows[:, 3] > 0.5) ^ (rows[:, 7] > 0.5)  # neither column says anything alone
    model = quick(population_size=30, max_generations=10, feature_weight=0.1).fit(rows[:100], labels[:100])
    assert np.flatnonzero(model.support_).tolist() == [3, 7]
    assert model.score(rows[100:], labels[100:]) > 0.85


def test_the_first_masks_favour_promising_columns_unless_a_density_is_given(batches):
    for density in ("auto", 0.1):
        quick(population_size=200, max_generations=1, initial_density=density, resample_folds=False).fit(*WIDE)
    guided, even = (candidates.masks.mean(axis=0) for candidates, _ in batches if len(candidates) == 200)
    assert guided[:2].min() > 0.6 and np.median(guided) < 0.05
    assert even.max() < 0.2


@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_a_seed_gives_one_result_on_any_number_of_threads(seed):
    one, three = (result(quick(random_state=seed, n_jobs=n_jobs).fit(X, y)) for n_jobs in (1, 3))
    assert one == three


def test_other_seeds_and_no_seed_give_other_searches(batches):
    seeds = [0, 1, None, None, np.random.RandomState(0), np.random.RandomState(1)]
    assert len({quick(random_state=seed).fit(X, y).C_ for seed in seeds}) == len(seeds)


def test_a_seeded_search_leaves_numpys_global_generator_alone():
    before = np.random.get_state()  # noqa: NPY002
    quick().fit(X, y)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_the_papers_fitness_is_that_of_the_winners_cross_validation():
    costs, splits = np.array([1, 2, 4, 8, 16]), list(KFold(3, shuffle=True, random_state=0).split(X))
    settings = {"population_size": 8, "max_generations": 3, "engine": "cpu", "random_state": 0}
    model = GASVMClassifier.paper(cv=splits, feature_costs=costs, **settings).fit(X, y)
    matrix, guess = minmax_scale(X)[:, model.support_], np.empty_like(y)
    for train, test in splits:
        guess[test] = SVC(C=model.C_, gamma=model.gamma_).fit(matrix[train], y[train]).predict(matrix[test])
    score = np.mean(guess[y == 1] == 1) * np.mean(guess[y == 0] == 0)
    assert model.search_score_ == pytest.approx(score)
    assert model.fitness_ == pytest.approx(0.8 * score + 0.2 / costs[model.support_].sum())


def test_with_an_elite_and_fixed_folds_the_best_never_falls(batches):
    model = quick(resample_folds=False, max_generations=30, mutation_rate=0.3).fit(X, y)
    assert model.history_["generation"].tolist() == list(range(1, 31))
    assert model.history_["best_fitness"].is_monotonic_increasing
    assert model.history_["best_fitness"].nunique() > 1


def test_without_an_elite_the_best_of_all_generations_still_wins(batches):
    model = quick(resample_folds=False, max_generations=30, mutation_rate=0.5, n_elites=0).fit(X, y)
    best = model.history_.loc[model.history_["best_fitness"].idxmax()]
    assert best["generation"] < 30
    assert (model.fitness_, model.C_, model.support_.sum()) == (best["best_fitness"], best["C"], best["n_features"])


@pytest.mark.parametrize(
    ("settings", "n_deals"),
    [({}, 4), ({"cv": None}, 4), ({"resample_folds": False}, 1), ({"cv": KFold(2, shuffle=True)}, 1)],
)
def test_only_a_number_of_folds_is_dealt_anew(batches, settings, n_deals):
    quick(max_generations=4, **settings).fit(X, y)
    assert len({tuple(held_out(task)) for _, task in batches}) == n_deals


@pytest.mark.parametrize("cv", [3, None])
def test_groups_stay_whole_in_every_generation(batches, cv):
    groups = np.array(list("abcdefgh")).repeat(6)
    quick(cv=cv).fit(X, y, groups=groups)
    assert len(batches) >= 3
    for _, task in batches:
        for split, weights in enumerate(task.folds.weights):
            assert not set(groups[weights > 0]) & set(groups[task.folds.slot_row[task.folds.slots(split)]])


def test_four_columns_with_a_population_of_500_end_cleanly():
    """There are only 60 different chromosomes, so the cache does nearly all the work."""
    model = GASVMClassifier.paper(parameter_bits=1, cv=2, C_range=(1, 8), engine="sklearn", random_state=0)
    model.fit(*planted(30, 4))
    assert len(model.history_) == 101
    assert np.isfinite(model.history_).all(axis=None)


@pytest.mark.filterwarnings("ignore:the class 'True' has under a third")
@pytest.mark.parametrize("selection", ["roulette", "tournament"])
@pytest.mark.parametrize("scoring", ["precision", "matthews_corrcoef", "sensitivity_specificity"])
def test_fitness_is_a_number_when_no_row_is_called_positive(scoring, selection):
    rare = np.arange(48) < 4
    model = quick(scoring=scoring, selection=selection, C_range=(1e-6, 1e-6), feature_weight=0).fit(X, rare)
    assert (model.history_[["best_fitness", "mean_fitness"]] == 0).all(axis=None)
    assert model.fitness_ == 0


def test_fits_that_reach_the_step_limit_are_counted_and_reported(monkeypatch):
    monkeypatch.setattr("gasvm_gpu.engines.sklearn.STEP_LIMIT", 1)
    with pytest.warns(SearchWarning, match="18 chromosomes had a fit that reached the step limit"):
        assert quick().fit(X, y).history_["n_unconverged"].tolist() == [6, 6, 6]


def test_scoring_rows_supply_the_fitness_and_nothing_else():
    new, truth = planted(31, seed=1)
    new, truth[0] = 1.5 * new, 7  # a class that training lacks
    model = searched(quick(), X, y, (new, truth))
    assert model.search_score_ == pytest.approx(model.score(new[1:], truth[1:]))
    with pytest.raises(ValueError, match="label both in the same way"):
        searched(quick(), X, y, (new[:1], truth[:1]))


def test_evaluations_counts_the_chromosomes_of_all_generations(batches):
    assert found_by(quick(population_size=40, max_generations=6).fit(X, y)).evaluations == 40 * 6
