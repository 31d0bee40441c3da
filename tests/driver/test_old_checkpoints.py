"""Checkpoints of format 2 that were stopped under the defaults of their time. Never write them again.

A name gives the table, the settings, and whether it is of a search or of an evaluation. Each stopped after generation 2
of its last search, which of several kernels is the first one's, or with "2" the second one's.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gasvm_gpu import GASVMClassifier, GASVMRegressor, evaluate, read_table
from gasvm_gpu.errors import InputError
from gasvm_gpu.search.preparation import Prepared
from tests.evaluation.fixtures import generations, small_grid  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"


class Hill:
    def __repr__(self):
        return "<__main__.Hill object>"

    def start(self, space):
        self.space, self.best = space, np.isin(np.arange(space.n_features), space.ranking[:2])

    def ask(self):
        size, width = self.space.population_size, self.space.n_features
        self.masks = self.best ^ (self.space.rng.random((size, width)) < 1 / width)
        return self.masks, 8.0, 0.7

    def tell(self, fitness):
        self.best = self.masks[fitness.argmax()]


SETTINGS = {
    "genetic": {"strategy": "genetic", "population_size": 10, "max_generations": 6},
    "own": {"strategy": Hill()},
    "kernels": {"kernel": ["linear", "rbf"]},
}


@pytest.fixture
def go_on(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_2" / "stopped", tmp_path / "copies")

    def go_on(name):
        table, settings, kind = name.split("-")
        if table == "reg":
            X = read_table(FIXTURES / "rows.csv", target="fruit")[0].dropna(subset="weight")
            model, y = GASVMRegressor(), X.pop("weight")
        else:
            random = np.random.default_rng(0)
            X = random.normal(size=(90, 6))
            model, y = GASVMClassifier(), X[:, 0] + random.normal(size=90) > 0.9
        model.set_params(engine="cpu", n_jobs=1, **SETTINGS[settings.removesuffix("2")])
        if kind == "s":
            return [model.fit(X, y, checkpoint=folder / name).history_]
        return [fold.history for fold in evaluate(model, X, y, 2, checkpoint=folder / name).folds]

    return go_on


@pytest.mark.parametrize("name", ["reg-genetic-s", "reg-own-s", "num-kernels2-s", "num-own-e", "reg-kernels-e"])
def test_the_same_call_goes_on_and_repeats_no_generation(name, go_on, generations):  # noqa: F811
    histories, n_finished = go_on(name), 3 if "2" in name else 2
    assert generations == list(range(n_finished + 1, len(histories[-1]) + 1)) and min(map(len, histories)) >= 3
    generations.clear()
    assert all(one.equals(other) for one, other in zip(histories, go_on(name), strict=True)) and not generations


def test_where_rows_are_now_encoded_otherwise_a_search_is_refused_and_a_fold_starts_anew(
    go_on,
    generations,  # noqa: F811
    monkeypatch,
):
    identity = Prepared.identity.func
    monkeypatch.setattr(Prepared, "identity", property(lambda self: identity(self) | {"data": "other"}))
    with pytest.raises(InputError, match=r"the data differs.*finish the run with that release"):
        go_on("reg-genetic-s")
    histories = go_on("num-own-e")
    assert generations == histories[1]["generation"].tolist()
