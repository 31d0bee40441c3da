"""Files of format 2, which every later release must read. Never write them again: add new ones.

They come from rows.csv with the estimators below. The search was stopped after generation 4, and the evaluation
after the first generation of its second fold.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from gasvm_gpu import GASVMClassifier, GASVMRegressor, evaluate, read_table
from tests.evaluation.fixtures import generations, small_grid  # noqa: F401
from tests.stored import check_stored

FIXTURES = Path(__file__).parent / "fixtures" / "format_2"
X, FRUIT = read_table(FIXTURES.parent / "rows.csv", target="fruit")
FRUIT = FRUIT.replace("quince", "pear")  # a threshold needs two classes
WEIGHED = X.dropna(subset="weight")
SHARED = {"population_size": 4, "cv": 2, "C_range": (0.5, 8.0), "engine": "cpu", "n_jobs": 1, "random_state": 7}

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")


def classifier(**changes):
    own = {"scaling": "rank", "max_generations": 5, "keep_features": ["size"], "probability": True}
    return GASVMClassifier(**SHARED | own | {"min_sensitivity": 0.8} | changes)


def regressor():
    own = {"scaling": "robust", "max_generations": 1, "kernel": "poly", "degree": 2, "coef0": 1.0}
    spectrum = {"preprocess": "snv", "spectrum": ["size", "noise", "square"], "keep_features": ["size"]}
    return GASVMRegressor(**SHARED | own | spectrum)


ROWS = {"classifier": X, "regressor": WEIGHED.drop(columns="weight").assign(square=WEIGHED["size"] ** 2 / 9)}


@pytest.fixture(scope="module")
def stored():
    return json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", ["classifier.gasvm", "regressor.gasvm", "regressor.pickle"])
def test_a_model_opens_whole_and_answers_as_it_did(stored, file):
    name = file.partition(".")[0]
    check_stored(FIXTURES / file, ROWS[name], stored[name])


def test_a_search_goes_on_from_its_checkpoint(stored, tmp_path):
    seen, path = [], shutil.copy(FIXTURES / "search.checkpoint", tmp_path)
    model = classifier().fit(X, FRUIT, checkpoint=path, callback=seen.append)
    assert [row.generation for row in seen] == [5] and np.isfinite(model.validated_score_)
    assert model.history_["best_fitness"][:4].tolist() == stored["classifier"]["exact"]["history_"]["best_fitness"][:4]


def test_an_evaluation_goes_on_from_its_checkpoint(stored, tmp_path, generations):  # noqa: F811
    path = shutil.copytree(FIXTURES, tmp_path / "copies") / "evaluate.checkpoint"
    result = evaluate(classifier(max_generations=2), X, FRUIT, cv=2, checkpoint=path, random_state=3)
    assert generations == [2]
    assert {key: result.to_dict()["folds"][0]["ga"][key] for key in stored["first_fold"]} == stored["first_fold"]
