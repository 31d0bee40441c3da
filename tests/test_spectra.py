"""Bands and preprocessing, from the estimator and the commands to the saved model."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.signal import savgol_filter
from scipy.stats import zscore
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from gasvm_gpu import GASVMClassifier, evaluate, load, save
from gasvm_gpu.errors import InputError
from gasvm_gpu.plots import plot_spectrum
from tests.cli.conftest import TINY, gasvm  # noqa: F401
from tests.evaluation.fixtures import small_grid  # noqa: F401

NAMES = [str(850 + 2 * step) for step in range(40)]
SMALL = {"population_size": 8, "max_generations": 2, "cv": 2, "engine": "cpu", "n_jobs": 1, "random_state": 0}


def spectra(n_rows=60, seed=0):
    """The class has a peak in the third of four bands, which each row's own gain and offset hide."""
    rng, x = np.random.default_rng(seed), np.arange(40)
    y = np.arange(n_rows) % 2
    shapes = np.sin(x / 6) + 0.1 * y[:, None] * np.exp(-((x - 24.5) ** 2) / 4) + rng.normal(0, 0.01, (n_rows, 40))
    return pd.DataFrame(shapes * rng.uniform(1, 3, (n_rows, 1)) + rng.uniform(5, 9, (n_rows, 1)), columns=NAMES), y


def by_hand(X):
    return pd.DataFrame(savgol_filter(zscore(X, axis=1, ddof=1), 5, 2, deriv=1), columns=NAMES)


@pytest.fixture(scope="module")
def fitted():
    return GASVMClassifier(bands=4, preprocess=["snv", "derivative:5"], **SMALL).fit(*spectra())


def test_the_band_with_the_peak_is_chosen_whole(fitted):
    assert fitted.support_.tolist() == [False] * 20 + [True] * 10 + [False] * 10
    assert fitted.score(*spectra(seed=1)) > 0.95


def test_it_is_the_model_of_rows_that_were_preprocessed_by_hand(fitted):
    (X, y), later = spectra(), spectra(seed=1)[0]
    plain = GASVMClassifier(bands=4, **SMALL).fit(by_hand(X), y)
    stored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_allclose(stored.decision_function(later), plain.decision_function(by_hand(later)), atol=1e-6)
    refitted = stored.refit(later, y).decision_function(X), plain.refit(by_hand(later), y).decision_function(by_hand(X))
    np.testing.assert_allclose(*refitted, atol=1e-6)


def test_the_plot_shades_the_chosen_band_of_the_mean_spectrum(small_grid):  # noqa: F811
    X, y = spectra()
    model = GASVMClassifier(bands=4, preprocess="snv", keep_features=["900"], max_features=10, **SMALL)
    result = evaluate(model, X, y, cv=2)
    axes = plot_spectrum(result, Figure().add_subplot())
    np.testing.assert_allclose(axes.lines[0].get_xydata(), np.c_[850:930:2, X.mean()])
    assert axes.collections[0].get_paths()[0].get_extents().intervalx.tolist() == [889, 909]


def test_a_later_step_gets_the_preprocessed_columns():
    X, y = spectra()
    selector = GASVMClassifier(preprocess="snv,derivative:5", keep_features="x22:x25", max_features=4, **SMALL)
    pipeline = make_pipeline(selector, LogisticRegression(C=1e6)).fit(X.to_numpy(), y)
    np.testing.assert_allclose(pipeline[0].transform(X.to_numpy()), by_hand(X).iloc[:, 22:26], atol=1e-12)
    assert pipeline.score(spectra(seed=1)[0].to_numpy(), y) > 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bands": 41}, "bands=41 is more than the spectrum's 40 columns"),
        ({"bands": 4, "spectrum": "850:854"}, "the spectrum's 3 columns"),
        ({"feature_groups": [["860:850"]]}, "feature_groups: the range '860:850' runs backwards"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        GASVMClassifier(**SMALL, **settings).fit(*spectra())


def test_the_commands_keep_the_preprocessing(gasvm):  # noqa: F811
    (X, y), later = spectra(), spectra(seed=1)[0]
    X.assign(kind=y).to_csv("nir.csv", index=False)
    flags = ["--preprocess=snv", "--preprocess=derivative:5", "--bands=3", "--spectrum=870:928", "--max-features=10"]
    outputs = ["--out", "m.gasvm", "--results", "r", "--json"]
    found = gasvm("search", "nir.csv", "--ignore", "850:868", *flags, *TINY, *outputs).json
    assert found["selected"] == NAMES[20:30]
    assert pd.read_csv("r/bands.csv").to_numpy().tolist() == [[890, 908, 10]]
    assert "over 5 points (Savitzky" in Path("r/methods.txt").read_text() and Path("r/spectrum.svg").exists()
    later.iloc[:, ::-1].to_csv("later.csv", index=False, sep=";", decimal=",")
    result = gasvm("predict", "m.gasvm", "later.csv", "--decision", "--json")
    np.testing.assert_allclose(result.json["output"]["decision"], load("m.gasvm").decision_function(later))
    assert "far from" not in result.err
    assert gasvm("refit", "m.gasvm", "nir.csv", "--out", "r.gasvm").status == 0
    np.testing.assert_allclose(load("r.gasvm").decision_function(later), result.json["output"]["decision"], atol=1e-6)
    later[NAMES[20:30]].to_csv("band.csv", index=False)
    assert "is missing the columns '870'" in gasvm("predict", "m.gasvm", "band.csv").refusal


def test_msc_corrects_each_row_by_its_line_on_the_training_mean(gasvm, monkeypatch):  # noqa: F811
    (X, y), (later, later_y) = spectra(), spectra(20, seed=1)
    model = GASVMClassifier(bands=4, preprocess="msc", **SMALL).fit(X, y)
    later.iloc[0, 3], later.iloc[1], expected = np.nan, 5.0, later.copy()
    for number, row in later.iterrows():
        slope, offset = np.polyfit(X.mean()[row.notna()], row.dropna(), 1)
        expected.loc[number] = np.nan if number == 1 else (row - offset) / slope
    np.testing.assert_allclose(model.transform(later), expected.loc[:, model.support_])
    assert model.score(later[2:], later_y[2:]) > 0.9
    save(model, "m")
    later.to_csv("later.csv", index=False)
    monkeypatch.setattr("gasvm_gpu.files.blocks.BLOCK_CELLS", 200)
    chunked = gasvm("predict", "m", "later.csv", "--decision", "--json").json["output"]["decision"]
    np.testing.assert_allclose(chunked, model.decision_function(later), atol=1e-9)
    np.testing.assert_array_equal(load("m").refit(later, later_y).transform(later), model.transform(later))
    with pytest.raises(InputError, match="give msc once"):
        model.set_params(preprocess="msc,msc").fit(X, y)
