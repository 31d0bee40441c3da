"""Files that release 0.1.0 wrote, which every later release must read. Never write them again: add new ones.

They come from the synthetic rows.csv with SETTINGS. The search was stopped after generation 2. The evaluation was
stopped after the first generation of its second fold.
"""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu import GASVMClassifier, evaluate, load, read_table, save
from gasvm_gpu.cli import run
from gasvm_gpu.model.file import Description
from tests.evaluation.fixtures import generations, small_grid  # noqa: F401

FIXTURES = Path(__file__).parent / "fixtures"
SETTINGS = {  # all of them, since defaults may change
    "population_size": 8,
    "max_generations": 3,
    "patience": None,
    "max_time": None,
    "selection": "tournament",
    "crossover": "uniform",
    "crossover_rate": 0.7,
    "mutation_rate": "auto",
    "n_elites": 1,
    "initial_density": "auto",
    "C_range": (0.5, 64.0),
    "gamma_range": "auto",
    "parameter_bits": 20,
    "parameter_scale": "log",
    "scoring": "balanced_accuracy",
    "accuracy_weight": 1.0,
    "feature_weight": 0.03,
    "feature_penalty": "linear",
    "feature_costs": {"size": 4.0, "weight": 2.5, "colour": 1.0, "ripe": 0.5, "noise": 3.0},
    "cv": 2,
    "resample_folds": True,
    "sample_size": None,
    "class_weight": "balanced",
    "pos_label": None,
    "max_features": None,
    "keep_features": ["weight", "colour", "ripe"],
    "feature_groups": None,
    "categorical_features": None,
    "probability": True,
    "engine": "sklearn",
    "n_jobs": 1,
    "scheduler": None,
    "random_state": 7,
    "verbose": 0,
}


@pytest.fixture(scope="module")
def stored():
    return json.loads((FIXTURES / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def rows():
    return read_table(FIXTURES / "rows.csv", target="fruit")


@pytest.fixture
def copies(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "fixtures")


def test_the_model_opens_whole(stored):
    model = load(FIXTURES / "model.gasvm")
    assert {name: model.get_params()[name] for name in SETTINGS} == SETTINGS
    for name, expected in stored["attributes"].items():
        assert np.asarray(getattr(model, name)).tolist() == expected, name
    front = model.front_.assign(features=model.front_["features"].map(list))
    for table, expected in ((model.history_, stored["history"]), (front, stored["front"])):
        assert table[list(expected)].to_dict("list") == expected


def test_the_model_predicts_what_it_did(stored, rows):
    model, X = load(FIXTURES / "model.gasvm"), rows[0][:12]
    assert model.predict(X).tolist() == stored["predictions"]
    np.testing.assert_allclose(model.decision_function(X), stored["decisions"], atol=1e-9)
    np.testing.assert_allclose(model.predict_proba(X), stored["probabilities"], atol=1e-9)


@pytest.mark.skipif(pd.__version__ < "3", reason="the pickles hold DataFrames of pandas 3")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["fitted", "loaded"])
def test_the_releases_pickles_open_whole_and_go_on_working(name, stored, rows, tmp_path):
    model = pickle.loads((FIXTURES / f"{name}.pickle").read_bytes())
    save(model, tmp_path / "again.gasvm")
    for each in (model, pickle.loads(pickle.dumps(model)), load(tmp_path / "again.gasvm")):
        assert {name: each.get_params()[name] for name in SETTINGS} == SETTINGS
        assert {name: np.asarray(getattr(each, name)).tolist() for name in stored["attributes"]} == stored["attributes"]
        assert each.history_["best_fitness"].tolist() == stored["history"]["best_fitness"]
        np.testing.assert_allclose(each.predict_proba(rows[0][:12]), stored["probabilities"], atol=1e-9)
    cheapest = model.refit(*rows, cost=stored["front"]["cost"][0]).get_feature_names_out()
    assert cheapest.tolist() == stored["front"]["features"][0]


def test_a_pickle_names_no_class_but_the_estimators_and_numpys(rows):
    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module.partition(".")[0] if module.startswith("numpy") else f"{module}.{name}")
            return super().find_class(module, name)

    named, model = set(), GASVMClassifier(**SETTINGS).fit(*rows)
    Noting(io.BytesIO(pickle.dumps(model.set_params(cv=Description("KFold()"))))).load()
    assert named == {"numpy", "gasvm_gpu.estimator.GASVMClassifier"}


def test_the_commands_read_the_model_and_refit_its_front(stored, tmp_path, capsys):
    files = [str(FIXTURES / name) for name in ("model.gasvm", "rows.csv")]
    assert run(["predict", *files, "--out", str(tmp_path / "out.csv")]) == 0
    assert pd.read_csv(tmp_path / "out.csv")["prediction"][:12].tolist() == stored["predictions"]
    cheapest = str(stored["front"]["cost"][0])
    assert run(["refit", *files, "--cost", cheapest, "--out", str(tmp_path / "cheap.gasvm"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["selected"] == stored["front"]["features"][0]


def test_a_search_goes_on_from_its_checkpoint(stored, rows, copies):
    seen = []
    model = GASVMClassifier(**SETTINGS).fit(*rows, checkpoint=copies / "search.checkpoint", callback=seen.append)
    assert [row.generation for row in seen] == [3]
    assert model.history_["best_fitness"][:2].tolist() == stored["history"]["best_fitness"][:2]


def test_an_evaluation_goes_on_from_its_checkpoint(stored, rows, copies, generations):  # noqa: F811
    model = GASVMClassifier(**SETTINGS)
    result = evaluate(model, *rows, cv=2, protocol="nested", checkpoint=copies / "evaluate.checkpoint", random_state=3)
    assert generations == [2, 3]
    first = result.to_dict()["folds"][0]
    for method, expected in stored["first_fold"].items():
        assert {key: first[method][key] for key in expected} == expected
    assert result.front and result.ga.pooled.calibration
