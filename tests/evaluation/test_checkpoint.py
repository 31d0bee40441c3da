# ruff: noqa: F811
from functools import partial

import numpy as np
import pytest

from gasvm_gpu import evaluate
from gasvm_gpu.errors import InputError
from tests.evaluation.fixtures import generations, small_grid, timeless  # noqa: F401
from tests.tables import named, planted
from tests.tables import quick as quick_search

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
X, y = planted(n_classes=3)
quick = partial(quick_search, population_size=3)


@pytest.mark.parametrize("protocol", ["nested", "paper"])
def test_a_run_stopped_again_and_again_repeats_nothing_and_ends_with_the_unbroken_result(
    protocol, generations, tmp_path
):
    unbroken = evaluate(quick(), named(X), y, 3, protocol)
    generations.clear()
    generations.stop_every = 2
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            evaluate(quick(), named(X), y, 3, protocol, checkpoint=tmp_path / "run")
    resumed = evaluate(quick(n_jobs=2), named(X), y, 3, protocol, checkpoint=tmp_path / "run")
    assert sorted(generations) == sorted([1, 2, 3] * 3)
    assert timeless(resumed) == timeless(unbroken)
    for one, other in zip(resumed.folds, unbroken.folds, strict=True):
        assert one.history.equals(other.history) and one.importance == other.importance
        assert np.array_equal(one.ga.held_out.predictions.decision, other.ga.held_out.predictions.decision)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_higher_limit_extends_every_finished_search_and_the_lower_one_stays_at_hand(generations, tmp_path):
    short = evaluate(quick(max_generations=2), X, y, 2, checkpoint=tmp_path / "run")
    long = evaluate(quick(max_generations=4), X, y, 2, checkpoint=tmp_path / "run")
    assert timeless(evaluate(quick(max_generations=2), X, y, 2, checkpoint=tmp_path / "run")) == timeless(short)
    assert generations == [1, 1, 2, 2, 3, 3, 4, 4]
    assert timeless(long) == timeless(evaluate(quick(max_generations=4), X, y, 2))
    with pytest.raises(InputError, match="at generation 4, past max_generations=3"):
        evaluate(quick(max_generations=3), X, y, 2, checkpoint=tmp_path / "run")


def test_a_run_with_no_seed_at_all_resumes_with_the_one_that_it_drew(tmp_path):
    runs = [evaluate(quick(random_state=None), X, y, 2, checkpoint=tmp_path / "run", random_state=None) for _ in "ab"]
    assert timeless(runs[0]) == timeless(runs[1])


def test_other_data_or_settings_are_refused_with_the_difference_named(tmp_path):
    arguments = {"model": quick(), "X": X, "y": y, "cv": 2, "checkpoint": tmp_path / "run"}
    evaluate(**arguments)
    written = (tmp_path / "run").read_bytes()
    for change, message in [
        ({"model": quick(population_size=8)}, "population_size was 3 and is now 8"),
        ({"model": quick(feature_costs=[1, 2, 3, 4, 5])}, "feature_costs differs"),
        ({"X": X + np.eye(48, 5)}, "the data differs"),
        ({"y": np.roll(y, 1)}, "the data differs"),
        ({"protocol": "paper"}, "protocol was 'nested' and is now 'paper'"),
        ({"cv": 3}, "outer folds was 2 and is now 3"),
        ({"random_state": 1}, "seed of the outer folds was 0 and is now 1"),
        ({"groups": np.arange(48) // 2}, "the folds differ"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(**arguments | change)
    assert (tmp_path / "run").read_bytes() == written

    (tmp_path / "run").write_bytes(written[:-40])
    with pytest.raises(InputError, match="cut off"):
        evaluate(**arguments)


def test_a_searchs_checkpoint_is_refused_and_left_whole(tmp_path):
    quick().fit(X, y, checkpoint=tmp_path / "run")
    written = (tmp_path / "run").read_bytes()
    with pytest.raises(InputError, match="not a checkpoint of an evaluation"):
        evaluate(quick(), X, y, 2, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == written


@pytest.mark.parametrize("wrong", [{"keep_features": ["z"]}, {"n_elites": 3}, {"engine": "abacus"}])
def test_a_run_that_is_refused_writes_nothing(tmp_path, wrong):
    with pytest.raises(InputError):
        evaluate(quick(**wrong), named(X), y, 2, checkpoint=tmp_path / "run")
    with pytest.raises(InputError):
        quick(**wrong).fit(named(X), y, checkpoint=tmp_path / "run")
    assert not list(tmp_path.iterdir())
