import re
from pathlib import Path

import numpy as np
import pytest

from gasvm_gpu import GASVMClassifier, GASVMRegressor, load, save
from gasvm_gpu.errors import InputError
from tests.tables import planted, result

X, y = planted(100, 8, shift=2)
PAGE = (Path(__file__).parents[2] / "docs" / "strategies.md").read_text(encoding="utf-8")
STRATEGY, OPTUNA = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
QUICK = {"engine": "cpu", "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def page():
    names = {"X": X, "y": y}
    exec(STRATEGY, names)
    return names


class Asking:
    def __init__(self, *asked):
        self.asked = asked

    def start(self, space):
        pass

    def ask(self):
        return self.asked

    def tell(self, fitness):
        assert fitness.shape == (len(self.asked[0]),)


def test_the_pages_strategy_is_validated_and_its_model_is_saved(page, tmp_path):
    model = page["model"]
    assert model.support_[:2].all() and model.validated_score_ > 0.85 and not hasattr(model.strategy, "space")
    save(model, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))


def test_the_ranking_names_the_most_promising_columns_first():
    class Noting(Asking):
        def start(self, space):
            firsts.append(set(space.ranking[:2]))

    firsts, strategy = [], Noting(np.ones((3, 8), bool), 3.0, 1.0)
    GASVMClassifier(strategy=strategy, max_generations=1, **QUICK).fit(np.roll(X, 3, axis=1), y)
    assert firsts == [{3, 4}] * 5


def test_a_checkpoint_brings_a_strategy_back_to_where_it_was(page, tmp_path):
    def fitted(generations, checkpoint=None):
        model = GASVMClassifier(strategy=page["HillClimb"](), max_generations=generations, **QUICK)
        return model.fit(X, y, checkpoint=checkpoint)

    fitted(2, tmp_path / "run")
    assert result(fitted(4, tmp_path / "run")) == result(fitted(4))


def test_what_is_asked_for_is_scored_within_the_constraints():
    strategy = Asking(np.ones((3, 8), bool), 3.0, 1e6)
    model = GASVMRegressor(strategy=strategy, max_features=2, gamma_range=(0.1, 2), **QUICK).fit(X, X[:, 0])
    assert (model.history_["n_features"] <= 2).all()
    np.testing.assert_allclose(model.history_[["C", "gamma"]], [[3, 2]] * len(model.history_), rtol=1e-4)


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ((np.ones((3, 7)), 1, 1), r"masks of the shape \(3, 7\).*\(candidates, 8\)"),
        ((np.ones(8), 1, 1), r"masks of the shape \(8,\)"),
        ((np.ones((3, 8)), [1, 2], 1), r"C of the shape \(2,\)"),
        ((np.ones((3, 8)), 1, -1), "gamma.*positive"),
        ((np.ones((3, 8)), "high", 1), "C that cannot be read"),
        ((np.ones((3, 8)),), r"must return \(masks, C, gamma\)"),
    ],
)
def test_a_wrong_proposal_is_refused_by_name(asked, cause):
    with pytest.raises(InputError, match=f"strategy.*{cause}"):
        GASVMClassifier(strategy=Asking(*asked), scaling="minmax", **QUICK).fit(X, y)


def test_the_pages_optuna_study_runs():
    pytest.importorskip("optuna")
    names = {"X": X, "y": y}
    exec(OPTUNA, names)
    assert len(names["study"].trials) == 30 and names["study"].best_value > 0.85
