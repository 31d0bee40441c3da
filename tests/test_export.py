"""Graphs are run by ONNX Runtime, and held against the estimator that they came from."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.svm import SVC

from gasvm_gpu import GASVMRegressor, save, to_onnx
from gasvm_gpu.cli import run
from gasvm_gpu.errors import InputError
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.features.scaling import SCALINGS
from gasvm_gpu.svm.kernels import KERNEL_NAMES
from tests.engines.test_large_c import spectra
from tests.tables import QUICK, planted, quick, quick_regressor

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")

KEPT = [
    "colour",
    "prediction",
    "smoker",
    "größe",
    "flag",
    "skewed",
]  # the second is also an output's name


def table(n_rows, n_classes, seed=0):
    (X, y), random = planted(n_rows, 4, n_classes, seed, shift=0.6), np.random.default_rng(seed)
    X[random.random(X.shape) < 0.1] = np.nan
    columns = [random.choice(["red", "green", "blue", None], n_rows), X[:, 0], random.choice(["no", "yes"], n_rows)]
    columns += [X[:, 1], random.random(n_rows) < 0.5, np.exp(2 * X[:, 2]).round(), X[:, 3]]
    return pd.DataFrame(dict(zip([*KEPT, "spare"], columns, strict=True))), y


def new_rows():
    """With gaps, unseen and respelt categories, and values far from those of training."""
    X, _ = table(400, 5, seed=1)
    X.loc[:39, "colour"], X.loc[20:59, "smoker"] = ["mauve", "RED"] * 20, ["maybe", None, "Yes", "True"] * 10
    X.loc[60:61, "skewed"] = 1e4, -50
    return X


def answers(proto, X):
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    columns = ((each, X[[each.name]]) for each in session.get_inputs())
    feed = {
        each.name: column.fillna("").to_numpy(object) if each.type == "tensor(string)" else column.to_numpy(float)
        for each, column in columns
    }
    return session.run(None, feed)


def assert_close(values, expected):
    assert values.shape == expected.shape
    assert_allclose(values, expected, rtol=1e-7, atol=1e-7, equal_nan=False)


def check_classifier(model, X):
    predicted, decision, *probabilities = answers(to_onnx(model), X)
    assert_array_equal(predicted, model.predict(X))
    assert_close(decision, model.decision_function(X))
    assert len(probabilities) == model.probability and len(set(predicted)) > 1
    for values in probabilities:
        assert_close(values, model.predict_proba(X))


def small(**settings):
    return {"population_size": 2, "max_generations": 1, "keep_features": KEPT, "C_range": (2, 8)} | settings


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("n_classes", [1, 2, 6], ids=["regression", "two classes", "six classes"])
def test_the_graph_answers_as_the_model_does(n_classes, kernel):
    scaling = SCALINGS[(n_classes + KERNEL_NAMES.index(kernel)) % 3]  # each meets every task and every kernel
    (X, y), settings = table(60, max(2, n_classes)), small(kernel=kernel, scaling=scaling, coef0=0.5)
    if n_classes > 1:
        check_classifier(quick(probability=True, **settings).fit(X, y), new_rows())
    else:
        model = GASVMRegressor(**QUICK | settings | {"scoring": "r2", "strategy": "genetic"})
        model.fit(X, 100 + 7 * X["größe"].fillna(0) + y)
        (predicted,) = answers(to_onnx(model), new_rows())
        assert_close(predicted, model.predict(new_rows()))


@pytest.mark.parametrize(
    "steps", ["log2", "snv", "derivative:5", "log2,derivative:3,snv", "msc", "log2,msc,derivative:3"]
)
def test_preprocessing_is_in_the_graph_which_takes_the_columns_that_it_needs(steps):
    (X, y), (new, _) = planted(40, 12), planted(200, 12, seed=1)
    new[np.random.default_rng(0).random(new.shape) < 0.02], new[0], new[1] = np.nan, 3, np.nan  # gaps, and a flat row
    X, new = (pd.DataFrame(np.exp(each / 2)).add_prefix("nm") for each in (X, new))
    kept, spectrum = ["nm0", "nm1", "nm6", "nm11"], list(X)[1:]
    model = quick(preprocess=steps, spectrum=spectrum, **small(keep_features=kept, max_features=5)).fit(X, y)
    check_classifier(model, new)
    n_inputs = len(to_onnx(model).graph.input)
    assert (
        n_inputs == 12 if "snv" in steps or "msc" in steps else (n_inputs == model.support_.sum()) == (steps == "log2")
    )


@pytest.mark.parametrize("rule", [{"min_sensitivity": 0.95}, {"threshold": 0.3, "pos_label": 0, "probability": True}])
def test_the_threshold_is_in_the_graph(rule):
    model, X = quick(**small(**rule)).fit(*table(80, 2)), new_rows()
    assert ((model.decision_function(X) > 0) != model.predict(X)).any()
    check_classifier(model, X)


@pytest.mark.parametrize("classes", [["négatif", "positif"], [False, True], [-1.0, 3.0]], ids=str)
def test_labels_keep_their_type_and_an_arrays_columns_are_x0_and_so_on(classes):
    X, y = planted(n_columns=3)
    model = quick(max_generations=1).fit(X, np.array(classes)[y])
    proto = to_onnx(model)
    assert [each.name for each in proto.graph.input] == [f"x{column}" for column in model.get_support(indices=True)]
    assert json.loads(proto.metadata_props[0].value) == classes
    predicted = answers(proto, pd.DataFrame(X).add_prefix("x"))[0].tolist()
    assert repr(predicted) == repr(model.predict(X).tolist())


def test_the_commands_file_runs_where_this_package_cannot_be_imported(tmp_path):
    X, y = planted(n_columns=2)
    save(model := quick(max_generations=1).fit(X, y), tmp_path / "m.gasvm")
    assert run(["export", str(tmp_path / "m.gasvm"), "--onnx", str(tmp_path / "m.onnx")]) == 0
    program = (
        "import sys; sys.modules['gasvm_gpu'] = None; import numpy, onnxruntime;"
        f"X, session = numpy.array({X.tolist()}), onnxruntime.InferenceSession('m.onnx');"
        "print(session.run(None, {each.name: X[:, [int(each.name[1:])]] for each in session.get_inputs()})[0].tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert json.loads(printed) == model.predict(X).tolist()
    assert run(["export", str(tmp_path / "m.gasvm"), "--onnx", str(tmp_path / "m.gasvm")]) != 0


def test_what_cannot_be_exported_is_refused_with_the_way_out(monkeypatch):
    with pytest.raises(InputError, match="not a SVC"):
        to_onnx(SVC())
    with pytest.raises(NotFittedError):
        to_onnx(quick())
    X, y = planted(n_columns=2)
    with pytest.raises(InputError, match="empty name"):
        to_onnx(quick(**small(keep_features=[0])).fit(pd.DataFrame(X, columns=["", "b"]), y))
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        to_onnx(quick())


def test_a_model_over_two_gigabytes_is_refused_before_anything_is_copied():
    model = quick().fit(*planted(n_columns=2))._model
    vectors = np.broadcast_to(0.0, (10**9, model.machine.vectors.shape[1]))  # takes no memory
    with pytest.raises(InputError, match="an ONNX file holds 2 GB; fit it on fewer"):
        to_onnx(estimator_of(replace(model, machine=replace(model.machine, vectors=vectors))))


@pytest.mark.parametrize("regression", [False, True])
def test_skops_which_mlflow_saves_with_needs_to_trust_only_the_estimator(regression):
    skops, (X, y) = pytest.importorskip("skops.io"), table(40, 2)
    if regression:
        model = GASVMRegressor(**small(engine="cpu", cv=2, random_state=0)).fit(X, y + X["spare"].fillna(0))
    else:
        model = quick(**small(probability=True, strategy="auto")).fit(X, np.array(["no", "yes"], object)[y])
    stored, name = skops.dumps(model), f"{type(model).__module__}.{type(model).__name__}"
    assert skops.get_untrusted_types(data=stored) == [name]
    loaded = skops.loads(stored, trusted=[name])
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.front_.equals(model.front_) and loaded.get_params() == model.get_params()


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
def test_the_huge_coefficients_of_a_huge_c_cancel_in_the_graph_as_in_the_model(kernel):
    X, y = spectra(120)
    X = pd.DataFrame(X).add_prefix("nm")
    wide = {"keep_features": list(X), "C_range": (1e8, 2e8), "gamma_range": (1e-3, 2e-3), "coef0": 1.0}
    model = quick_regressor(kernel=kernel, **small(**wide)).fit(X[:80], y[:80])
    assert kernel == "laplace" or np.abs(model._model.machine.coefficients).max() > 1e7
    assert_allclose(answers(to_onnx(model), X)[0], model.predict(X), atol=1e-4 * y.std())
