import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.signal import savgol_filter
from scipy.stats import zscore
from sklearn.preprocessing import minmax_scale

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.features.encoding import Encoding, fit_encoding
from gasvm_gpu.features.table import as_table

RAW = np.random.default_rng(0).uniform(0, 9, (15, 30)).round(1)
SPECTRA = pd.DataFrame(RAW, columns=[f"{850 + 2 * step} nm" for step in range(30)])
EXPECTED = {
    "log2": np.log2(RAW + 1),
    "snv": zscore(RAW, axis=1, ddof=1),
    "derivative": savgol_filter(RAW, 11, 2, deriv=1),
    "derivative:5,derivative": savgol_filter(savgol_filter(RAW, 5, 2, deriv=1), 5, 2, deriv=1),
    "log2, derivative, SNV": zscore(savgol_filter(np.log2(RAW + 1), 11, 2, deriv=1), axis=1, ddof=1),
}


def encoded(X, steps, given=()):
    return fit_encoding(as_table(X), Settings(preprocess=steps, spectrum=given))


@pytest.mark.parametrize("steps", EXPECTED)
@pytest.mark.parametrize("X", [SPECTRA, RAW, sparse.csr_array(RAW)], ids=["frame", "array", "sparse"])
def test_the_steps_come_before_the_scaling(steps, X):
    encoding = Encoding.from_dict(json.loads(json.dumps(encoded(X, steps).to_dict())))
    np.testing.assert_allclose(encoding.selection(as_table(X)).values, EXPECTED[steps], atol=1e-12)
    np.testing.assert_allclose(encoding.transform(as_table(X)), minmax_scale(EXPECTED[steps]), atol=1e-12)


@pytest.mark.parametrize(("steps", "n_inputs"), list(zip(EXPECTED, [2, 30, 22, 16, 30], strict=True)))
def test_one_later_row_needs_only_what_its_columns_are_made_from(steps, n_inputs):
    encoding, selected = encoded(SPECTRA, steps), np.isin(range(30), [1, 20])
    row = SPECTRA.loc[[3], encoding.inputs(selected)].iloc[:, ::-1]
    assert row.shape[1] == n_inputs
    np.testing.assert_array_equal(
        encoding.transform(as_table(row), selected), encoding.transform(as_table(SPECTRA), selected)[[3]]
    )
    with pytest.raises(InputError, match="missing the column"):
        encoding.transform(as_table(row.iloc[:, 1:]), selected)


def test_gaps_and_stray_words_stay_gaps():
    X, gappy = SPECTRA.astype(object), RAW.copy()
    X.iloc[0, 15], X.iloc[1, 15], X.iloc[2] = None, "saturated", 0.1
    gappy[:2, 15] = np.nan
    standardised = encoded(X, "snv").selection(as_table(X)).values.to_numpy()
    np.testing.assert_allclose(standardised[:2], zscore(gappy[:2], axis=1, ddof=1, nan_policy="omit"))
    assert np.isnan(standardised[2]).all()
    encoding = encoded(X, "derivative:5")
    slopes = encoding.selection(as_table(X)).values.to_numpy()
    assert np.flatnonzero(np.isnan(slopes[0])).tolist() == [13, 14, 15, 16, 17]
    with pytest.warns(SearchWarning, match="saturated"):
        assert not slopes[2].any() and np.isfinite(encoding.transform(as_table(X))).all()
    assert "'saturated' at row 1" in encoding.notices[0]


def test_columns_of_mixed_types_keep_their_order_and_rows_their_repeated_labels():
    kinds = np.random.default_rng(1).choice(["int64", "float32", "float64", "str"], 30)
    X = SPECTRA.round().astype(dict(zip(SPECTRA, kinds, strict=True))).assign(site="a").set_axis([0, 1, 2] * 5)
    prepared = encoded(X, "log2").selection(as_table(X)).values
    pd.testing.assert_frame_equal(prepared, np.log2(X.iloc[:, :30].astype(float) + 1).assign(site="a"))


def test_other_columns_are_no_part_of_the_spectrum():
    X = pd.concat([pd.DataFrame({"site": list("abc") * 5, "temperature": np.arange(15.0)}), SPECTRA], axis=1)
    encoding = encoded(X, "snv")
    prepared, expected = encoding.selection(as_table(X)).values, X.copy()
    expected.iloc[:, 2:] = EXPECTED["snv"]
    pd.testing.assert_frame_equal(prepared, expected)
    assert "from '850 nm' to '908 nm', without 'temperature'" in encoding.notices[0]
    assert [type(notice) for notice in encoding.to_dict()["notices"]] == [str]  # a pickle holds no class of ours
    assert encoded(X, "snv", range(1, 5)).preprocessing.columns == (1, 2, 3, 4)
    with pytest.raises(InputError, match="spectrum holds categories, 'site'"):
        encoded(X, "snv", range(5))


@pytest.mark.parametrize(
    ("steps", "X", "message"),
    [
        ("log2", SPECTRA.assign(**{"852 nm": -0.5}), "log2 cannot take 15 values below zero, .* '852 nm' at row 0"),
        ("svn", SPECTRA, "did you mean 'snv'"),
        (["snv", "log2"], SPECTRA, "log2 first"),
        ("derivative:4", SPECTRA, "an odd number"),
        ("derivative:31", SPECTRA, "needs 31 or more columns of numbers, and has 30"),
    ],
)
def test_bad_input_is_refused(steps, X, message):
    with pytest.raises(InputError, match=message):
        encoded(X, steps)


@pytest.mark.parametrize("damage", [{"steps": ["exp"]}, {"columns": [0, 30]}, {"columns": [1, 2]}, {"window": 4}])
def test_damage_is_found(damage):
    stored = encoded(SPECTRA, "derivative").to_dict()
    stored["preprocessing"] |= damage
    with pytest.raises(InputError, match="damaged"):
        Encoding.from_dict(stored)
