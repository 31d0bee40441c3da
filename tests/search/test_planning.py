import numpy as np
import pytest

from gasvm_gpu import GASVMClassifier
from gasvm_gpu.search import planning
from tests.search.conftest import stage_of
from tests.tables import planted, quick

X, y = planted()


def plan_of(model, rows=X):
    return stage_of(rows, y, **model.get_params()).plan


def test_paper_is_the_papers_method_with_nothing_added():
    model = GASVMClassifier.paper()
    plan = plan_of(model)
    breeding, layout, objective = plan.breeding, plan.layout, plan.objective
    assert (breeding.population_size, breeding.n_elites, breeding.initial_density) == (500, 1, 0.5)
    assert (breeding.tournament, breeding.uniform_crossover, breeding.crossover_rate) == (False, False, 0.7)
    assert breeding.parameter_mutation_rate == breeding.mask_mutation_rate == 0.02
    assert (layout.C.low, layout.C.high, layout.gamma.low, layout.gamma.high) == (-5, 15, -15, 3)
    assert (layout.parameter_bits, layout.relative_gamma) == (20, False)
    assert (objective.accuracy_weight, objective.feature_weight, objective.reciprocal) == (0.8, 0.2, True)
    assert (model.max_generations, model.patience, model.cv, model.resample_folds) == (600, 100, 5, False)


@pytest.mark.parametrize(("scale", "middle"), [("log", 10), ("linear", 50.5)])
def test_the_ranges_are_absolute_on_either_scale(batches, scale, middle):
    quick(population_size=600, C_range=(1, 100), gamma_range=(1, 100), parameter_scale=scale).fit(X, y)
    for values in (batches[0][0].C, batches[0][0].gamma):
        assert 1 <= values.min() < values.max() <= 100
        assert np.mean(values < middle) == pytest.approx(0.5, abs=0.07)


def test_a_range_of_one_value_gives_exactly_that_value(batches):
    model = quick(C_range=(10, 10), gamma_range=np.array([0.3, 0.3])).fit(X, y)
    assert (model.C_, model.gamma_) == (10, 0.3)


def test_a_wide_table_starts_sparse_and_each_feature_keeps_its_price():
    plan = plan_of(quick(feature_costs=np.full(2000, 3.0)), planted(n_columns=2000)[0])
    assert plan.breeding.initial_density * 2000 == pytest.approx(planning.UNGUIDED_GENES)
    assert plan.objective.cost_scale == 3 * planning.NARROW


def test_on_a_narrow_table_all_features_together_cost_the_feature_weight():
    objective = plan_of(quick(feature_costs=[1, 2, 3, 4, 5], feature_weight=0.25)).objective
    assert objective.fitness(np.zeros(1), np.array([15.0])).tolist() == [-0.25]


@pytest.mark.parametrize(
    ("costs", "weight", "penalty"),
    [(None, "auto", 0.03 * 2 / 5), ([1, 2, 3, 4, 5], "auto", 0.06 * (3 / 15 + 2 / 5)), ([1, 2, 3, 4, 5], 0.5, 0.1)],
)
def test_with_costs_the_automatic_weight_charges_for_cost_and_size_alike(costs, weight, penalty):
    model = quick(feature_costs=costs, feature_weight=weight, keep_features=[0, 1], initial_density=0, mutation_rate=0)
    model.fit(X, y)
    assert model.support_.sum() == 2
    assert model.search_score_ - model.fitness_ == pytest.approx(penalty)


def test_the_reciprocal_term_takes_the_costs_as_they_are():
    plan = plan_of(GASVMClassifier(feature_costs=[1, 2, 3, 4, 5], feature_penalty="reciprocal"))
    assert plan.layout.genes.prices.tolist() == [1, 2, 3, 4, 5]
