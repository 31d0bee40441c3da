"""Files of format 3, which every later release must read. Never write them again: add new ones.

They come from the generated rows beside them, with the estimators below. The search was stopped after generation 2,
and the evaluation after three generations of its two folds together. The refitted model was searched on the first
50 rows of `WIDE`, with probabilities, and refitted on the others.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu import GASVMClassifier, GASVMRegressor, GASVMSurvival, evaluate, load
from tests.evaluation.fixtures import generations, small_grid  # noqa: F401
from tests.stored import check_stored

FIXTURES = Path(__file__).parent / "fixtures" / "format_3"
ROWS = pd.read_csv(FIXTURES / "rows.csv")
X = ROWS.drop(columns=["ill", "level", "time", "event"])
WIDE = pd.DataFrame(np.outer(range(1, 151), range(1, 121)) ** 2 % 1009).add_prefix("w").assign(a=X["a"], b=X["b"])
SHARED = {"population_size": 10, "max_generations": 3, "cv": 3, "engine": "cpu", "n_jobs": 1, "random_state": 7}

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")


def classifier():
    return GASVMClassifier(**SHARED, kernel="laplace", threshold=0.3, covariates=["site"])


MODELS = {
    "classifier": (classifier(), ROWS["ill"]),
    "panel": (GASVMClassifier(**SHARED, max_fdr=0.1), ROWS["ill"]),
    "regressor": (GASVMRegressor(**SHARED), ROWS["level"]),
    "spectrum": (GASVMRegressor(**SHARED, preprocess="msc", spectrum=list("abcde")), ROWS["level"]),
    "survival": (GASVMSurvival(**SHARED), ROWS[["event", "time"]].to_records(index=False)),
}


@pytest.fixture(scope="module")
def stored():
    return json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", ["gasvm", "pickle"])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_whole_and_answers_as_it_did(stored, name, kind):
    check_stored(FIXTURES / f"{name}.{kind}", X, stored[name])


def test_the_files_hold_what_is_new_in_the_format():
    assert load(FIXTURES / "classifier.gasvm").column_weights_.max() > 1
    assert load(FIXTURES / "panel.gasvm").q_values_.min() <= 0.1


def test_a_refitted_model_still_knows_the_searched_rows(stored):
    check_stored(FIXTURES / "refitted.gasvm", WIDE, stored["refitted"])
    model = load(FIXTURES / "refitted.gasvm")
    with pytest.raises(ValueError, match="lack columns that the search chose among"):
        model.refit(WIDE.loc[:49, model.support_], ROWS["ill"][:50])


def test_a_search_goes_on_from_its_checkpoint(stored, tmp_path):
    seen, path = [], shutil.copy(FIXTURES / "search.checkpoint", tmp_path)
    model = classifier().fit(X, ROWS["ill"], checkpoint=path, callback=seen.append)
    assert [row.generation for row in seen] == [3] and np.isfinite(model.validated_score_)
    assert model.history_["best_fitness"][:2].tolist() == stored["classifier"]["exact"]["history_"]["best_fitness"][:2]


def test_an_evaluation_goes_on_from_its_checkpoint(tmp_path, generations):  # noqa: F811
    path = shutil.copy(FIXTURES / "evaluate.checkpoint", tmp_path)
    result = evaluate(GASVMClassifier(**SHARED), X, ROWS["ill"], cv=2, checkpoint=path, random_state=3)
    assert sorted(generations) == [2, 3, 3] and len(result.to_dict()["folds"]) == 2
