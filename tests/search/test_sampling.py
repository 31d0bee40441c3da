import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_val_predict
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from gasvm_gpu.core.folds import weighted_folds
from gasvm_gpu.engines.cpu.scorer import CpuScorer
from gasvm_gpu.errors import SearchWarning
from gasvm_gpu.search import tuning
from gasvm_gpu.search.preparation import Sample, sample_sizes
from tests.tables import planted, quick, result

sampled = pytest.mark.filterwarnings("ignore:the generations are scored on a stratified sample")


@pytest.mark.parametrize(
    ("sample_size", "n_rows", "n_classes", "expected"),
    [
        ("auto", 3000, 2, [3000]),
        ("auto", 3001, 2, [2000, 3001]),
        ("auto", 16_000, 26, [3900, 16_000]),
        ("auto", 1_000_000, 2, [2000, 6000, 18_000, 50_000]),
        (None, 1_000_000, 2, [1_000_000]),
        (100, 1000, 2, [100, 300, 1000]),
        (1000, 1000, 2, [1000]),
    ],
)
def test_the_rows_grow_from_the_sample_to_the_last_final(sample_size, n_rows, n_classes, expected):
    assert sample_sizes(sample_size, n_rows, n_classes) == expected


def test_a_sample_keeps_the_shares_of_the_classes_and_lies_within_a_larger_one():
    labels = np.repeat(np.arange(3, dtype=np.int32), [5000, 3000, 2000])
    small, large = (Sample.draw(labels, size, seed=0) for size in (1000, 3000))
    assert np.bincount(labels[small.rows]).tolist() == [500, 300, 200]
    assert set(small.rows) < set(large.rows)
    assert set(small.rows) != set(Sample.draw(labels, 1000, seed=1).rows)


def test_a_rare_class_keeps_its_rows_and_its_weight():
    labels = np.repeat(np.arange(2, dtype=np.int32), [19_940, 60])
    sample = Sample.draw(labels, 2000, seed=0)
    assert labels[sample.rows].sum() == 60
    assert_allclose(np.average(labels[sample.rows], weights=sample.weights), labels.mean())
    folds = sample.folds(weighted_folds(list(StratifiedKFold(3).split(labels, labels)), np.ones(len(labels))))
    assert_allclose(np.average(labels[sample.rows][folds.slot_row], weights=folds.slot_weight), labels.mean())


def test_no_group_of_a_sample_is_on_both_sides_of_a_split():
    labels, groups = np.arange(600, dtype=np.int32) % 2, np.arange(600) // 20
    whole = weighted_folds(list(GroupKFold(3).split(labels, labels, groups)), np.ones(len(labels)))
    sample = Sample.draw(labels, 150, seed=0)
    folds, groups = sample.folds(whole), groups[sample.rows]
    assert_array_equal(np.sort(folds.slot_row), np.arange(150))
    for split in range(3):
        assert not set(groups[folds.weights[split] > 0]) & set(groups[folds.slot_row[folds.slots(split)]])


def test_the_user_is_told_and_the_winners_score_is_that_of_all_rows():
    (X, y), cv = planted(n_rows=400), StratifiedKFold(2)
    with pytest.warns(SearchWarning, match="sample of 100 of the 400 rows, and the finalists on all"):
        model = quick(sample_size=100, cv=cv, resample_folds=False).fit(X, y)
    predictions = cross_val_predict(SVC(C=model.C_, gamma=model.gamma_), minmax_scale(X)[:, model.support_], y, cv=cv)
    assert model.search_score_ == pytest.approx((predictions == y).mean())
    assert model.support_[:2].all()


@sampled
def test_the_finals_overturn_a_winner_that_only_the_sample_favours():
    X, y = planted(600, 2, shift=0)
    inside = np.isin(np.arange(600), Sample.draw(y.astype(np.int32), 60, seed=0).rows)
    X[:, 0] += np.where(inside, 8, 0) * y  # tells the classes apart in the sample alone
    X[:, 1] += 2 * y
    model = quick(sample_size=60, population_size=20, max_generations=4).fit(X, y)
    on_the_sample = model.history_.iloc[-1]
    assert (on_the_sample["n_features"], on_the_sample["best_score"]) == (1, 1.0)
    assert model.support_[1] and 0.75 < model.search_score_ < 0.9


@sampled
@pytest.mark.parametrize(("sample_size", "expected"), [(None, {400}), (100, {100, 400})])
def test_only_finalists_see_every_row_unless_sampling_is_off(batches, sample_size, expected):
    quick(sample_size=sample_size).fit(*planted(n_rows=400))
    rows = [task.folds.weights.shape[1] for _, task in batches]
    assert set(rows) == expected and rows[:3] == [min(expected)] * 3


@sampled
def test_finalists_obey_the_constraints(batches):
    model = quick(sample_size=100, max_features=3, keep_features=[7], C_range=(1, 8)).fit(*planted(400, 9))
    assert model.support_[7] and model.support_.sum() <= 3
    for candidates, _ in batches:
        assert candidates.masks[:, 7].all() and (candidates.masks.sum(axis=1) <= 3).all()
        assert ((candidates.C > 0.999) & (candidates.C < 8.001)).all()


@sampled
def test_a_resumed_search_on_a_sample_ends_as_an_unbroken_one(batches, tmp_path):
    X, y = planted(n_rows=400)
    quick(sample_size=100, max_generations=2).fit(X, y, checkpoint=tmp_path / "run")
    resumed = quick(sample_size=100, max_generations=5).fit(X, y, checkpoint=tmp_path / "run")
    assert result(resumed) == result(quick(sample_size=100, max_generations=5).fit(X, y))


@sampled
@pytest.mark.parametrize(("work", "expected"), [(1, 100), (1e12, 1000)])
def test_finals_that_would_take_too_much_work_are_left_out(monkeypatch, work, expected):
    rows, score = [], CpuScorer.score
    monkeypatch.setattr(tuning, "_MOST_WORK", work)
    monkeypatch.setattr(
        CpuScorer, "score", lambda self, jobs, poll: rows.append(jobs[0].problem.n_rows) or score(self, jobs, poll)
    )
    model = quick(sample_size=100, strategy="auto", engine="cpu").fit(*planted(n_rows=1000))
    assert max(rows[:-1]) == expected and model.support_[:2].all()  # the last is the final fit
