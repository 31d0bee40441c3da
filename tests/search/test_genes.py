import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.engines import sklearn
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.features.table import as_table
from gasvm_gpu.search.planning import NO_GENE, map_genes
from tests.tables import named, planted, quick

X, y = planted(n_columns=9)
FRAME = named(X)
TABLE = as_table(FRAME[list("abcde")])


def gene_map(variances=(1, 1, 1, 1, 1), costs=None, keep=None, groups=None, cap=None):
    settings = Settings(feature_costs=costs, keep_features=keep, feature_groups=groups, max_features=cap)
    return map_genes(TABLE, np.array(variances, float), settings)


def test_a_group_is_one_gene_with_the_sum_of_its_costs_and_variances():
    mapped = gene_map((1, 2, 0, 4, 8), costs=[1, 10, 100, 1000, 5], groups=[["d", 1]], keep=["b"])
    assert mapped.feature_gene.tolist() == [0, 1, NO_GENE, 1, 2]
    assert mapped.genes.costs.tolist() == [1, 1010, 5]
    assert mapped.genes.variances.tolist() == [1, 6, 8]
    assert (mapped.genes.sizes.tolist(), mapped.genes.required.tolist()) == ([1, 2, 1], [False, True, False])


def test_a_group_that_can_never_fit_has_no_gene():
    assert gene_map(groups=[list("abc")], keep=["e"], cap=3).feature_gene.tolist() == [NO_GENE] * 3 + [0, 1]


def test_a_kept_constant_column_is_selected_and_takes_up_room():
    mapped = gene_map((0, 1, 1, 1, 1), keep=["a"], cap=2)
    assert mapped.genes.max_size == 1
    assert mapped.support(np.array([False, False, False, True])).tolist() == [True, False, False, False, True]


def test_costs_may_be_a_list_a_mapping_a_series_or_a_file(tmp_path):
    by_name = {"e": 5, "d": 4, "c": 3, "b": 2, "a": 1}
    path = tmp_path / "costs.csv"
    path.write_text("feature,cost\n" + "".join(f"{name},{cost}\n" for name, cost in by_name.items()))
    for costs in ([1, 2, 3, 4, 5], by_name, pd.Series(by_name), dict(enumerate(range(1, 6))), path, str(path)):
        assert gene_map(costs=costs).genes.costs.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("keep", [["b"], "b", [1], np.array([1]), {"b"}, np.arange(5) == 1])
def test_a_column_may_be_given_by_name_position_or_mask(keep):
    assert np.flatnonzero(gene_map(keep=keep).kept).tolist() == [1]


@pytest.mark.parametrize(
    "settings",
    [
        {"max_features": 1},
        {"max_features": 99},
        {"max_features": 2, "keep_features": ["h", "i"]},
        {"max_features": 4, "keep_features": ["i"], "feature_groups": [["a", "e"], ["b", "c", "d"]]},
        {"max_features": 5, "keep_features": ["c"], "feature_groups": {"panel": ["c", "h"]}},
    ],
)
@pytest.mark.parametrize("resample", [False, True])
def test_every_chromosome_scored_and_the_winner_obey_the_constraints(batches, monkeypatch, settings, resample):
    problems, score = [], sklearn.SklearnScorer.score
    monkeypatch.setattr(
        sklearn.SklearnScorer,
        "score",
        lambda self, jobs, poll: problems.append(jobs[0].problem) or score(self, jobs, poll),
    )
    model = quick(population_size=30, mutation_rate=0.3, resample_folds=resample, **settings).fit(FRAME, y)
    (problem,) = set(problems[:-1])  # the last is the final fit's
    names = np.array(list(FRAME))[np.corrcoef(problem.matrix.T, X.T)[:-9, -9:].argmax(axis=1)]
    subsets = [set(names[mask[problem.column_gene]]) for candidates, _ in batches[:-1] for mask in candidates.masks]
    assert len(subsets) > 80
    groups = settings.get("feature_groups", [])
    for subset in [*subsets, set(model.get_feature_names_out())]:
        assert 1 <= len(subset) <= settings["max_features"]
        assert subset >= set(settings.get("keep_features", []))
        for group in groups.values() if isinstance(groups, dict) else groups:
            assert subset >= set(group) or not subset & set(group)


def test_of_two_equal_columns_the_cheaper_is_chosen():
    twins = np.column_stack([X[:, 0] + 3 * y] * 2)
    supports = [quick(population_size=12, feature_costs=costs).fit(twins, y).support_ for costs in ([1, 9], [9, 1])]
    assert np.array_equal(supports, [[True, False], [False, True]])


def test_a_text_column_has_one_bit_and_a_useless_column_none(batches):
    frame = FRAME[["a"]].assign(colour=["red", "green", "blue"] * 16, same=1.0, nothing=np.nan)
    with pytest.warns(SearchWarning, match="left out"):
        model = quick(initial_density=1.0, mutation_rate=0.0).fit(frame, y)
    assert batches[0][0].masks.shape[1] == 2
    assert model.support_.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep": list("abc"), "cap": 2}, r"3 columns \('a', 'b', 'c'\), more than max_features=2"),
        ({"keep": ["a"], "groups": [list("abc")], "cap": 2}, "more than max_features=2"),
        ({"groups": [list("ab"), list("cde")], "cap": 1}, "max_features=1 leaves no room"),
        ({"keep": ["aa"]}, "keep_features: no column 'aa' in X; did you mean 'a'"),
        ({"keep": [5]}, "keep_features: no column 5 in X; its columns are numbered from 0 to 4"),
        ({"groups": [["a", "z"]]}, "feature_groups: no column 'z'"),
        ({"groups": [["a", "b"], [1, "c"]]}, "feature_groups overlap in 'b'"),
        ({"groups": ["a", "b"]}, "a list of lists"),
        ({"costs": dict.fromkeys("abde", 1)}, "no cost for 'c'"),
        ({"costs": dict.fromkeys("abcdez", 1)}, "feature_costs: no column 'z'"),
        ({"costs": [1, 2]}, "X has 5 columns"),
        *(({"costs": [1, cost, 1, 1, 1]}, "gives 'b' the cost") for cost in (0, -1, np.nan, np.inf, "dear", None)),
        ({"variances": [0] * 5}, "no column can be used"),
    ],
)
def test_a_bad_constraint_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        gene_map(**settings)
