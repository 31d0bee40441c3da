import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.features.encoding import Encoding, fit_encoding
from gasvm_gpu.features.table import as_table


def fitted(X, categorical=()):
    return fit_encoding(as_table(X), Settings(categorical_features=categorical))


def encoded(encoding, X, selected=None):
    return encoding.transform(as_table(X), selected)


def column(values):
    return pd.DataFrame({"c": values})


def test_numbers_are_imputed_and_scaled_as_scikit_learn_does_and_not_clipped():
    rng = np.random.default_rng(0)
    train, new = rng.normal(size=(40, 6)), 3 * rng.normal(size=(20, 6))
    train[rng.random(train.shape) < 0.2] = new[0] = np.nan
    before = new.copy()
    imputer = SimpleImputer(strategy="median").fit(train)
    expected = MinMaxScaler().fit(train).transform(imputer.transform(new))
    np.testing.assert_allclose(encoded(fitted(train), new), expected, atol=1e-14)
    np.testing.assert_array_equal(new, before)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=6, unique=True))
def test_any_finite_column_spans_zero_to_one(values):
    X = np.array(values)[:, None]
    encoding = fitted(X)
    matrix = encoded(encoding, X)
    assert (matrix.min(), matrix.max()) == (0, 1)
    assert np.isfinite(encoded(encoding, [[1.7e308], [-1.7e308]]).astype(np.float32) ** 2).all()


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.coo_array, sparse.dok_array, pd.DataFrame, np.ndarray.tolist]
)
def test_every_container_gives_the_same_matrix(form):
    X = np.array([[0, 2.0, 0], [4, 0, 0], [1, 8, 0]])
    np.testing.assert_array_equal(encoded(fitted(form(X)), form(X)), [[0, 0.25], [1, 0], [0.25, 1]])


def test_a_sparse_matrix_too_large_to_make_dense_is_refused():
    with pytest.raises(InputError, match="limit is 500,000,000 cells"):
        fitted(sparse.csr_array((100_000, 100_000)))


def test_nullable_columns_are_numbers_with_gaps():
    X = pd.DataFrame({"n": pd.array([0, None, 4], "Int64"), "b": pd.array([True, False, None], "boolean")})
    np.testing.assert_array_equal(encoded(fitted(X), X), [[0, 1], [0.5, 0], [1, 0.5]])


def test_gaps_and_unseen_categories_are_equally_far_from_the_known_ones():
    encoding = fitted(pd.DataFrame({"three": list("bacab"), "two": list("yxxyx")}))
    new = pd.DataFrame({"three": ["c", "z", None], "two": ["y", "z", "?"]})
    np.testing.assert_array_equal(encoded(encoding, new), [[0, 0, 1, 1], [0, 0, 0, 0.5], [0, 0, 0, 0.5]])


@pytest.mark.parametrize(
    ("values", "kind", "width"),
    [
        ([7.0, np.nan] * 15, "constant", 0),
        (["a"] * 30, "constant", 0),
        ([np.nan] * 30, "empty", 0),
        (["?", "NA", ""] * 10, "empty", 0),
        ([f"P{row}" for row in range(30)], "id", 0),
        ([f"{row:05d}" for row in range(30)], "id", 0),
        ([f"the patient came on day {row}" for row in range(30)], "text", 0),
        (pd.date_range("2024-01-01", periods=30, tz="UTC"), "date", 0),
        (["31/01/2024", "1 Feb 2024", "2024-03-01 10:00"] * 10, "date", 0),
        ([True, False] * 15, "boolean", 1),
        (["TRUE", "false", None] * 10, "boolean", 1),
        (["1.5", "2", "?"] * 10, "numeric", 1),
        (["x", None] * 15, "categorical", 1),
        (["None", "Mild", "Severe"] * 10, "categorical", 3),
        (["01", "02", "10"] * 10, "categorical", 3),
        (["2", "3", "5more"] * 10, "categorical", 3),
        (pd.Categorical([1, 2, 3] * 10), "categorical", 3),
        ([["a"], {"b": 1}] * 15, "categorical", 1),
    ],
)
def test_each_kind_of_column_is_recognised(values, kind, width):
    encoding = fitted(column(values))
    assert (encoding.features[0].kind, encoding.features[0].width) == (kind, width)
    assert any("'c' is left out" in notice for notice in encoding.notices) == (width == 0)
    assert encoded(encoding, column(values)).shape == (30, width)


@pytest.mark.parametrize("n_strays", [1, 200])
def test_stray_words_are_reported_and_never_make_categories_of_numbers(n_strays):
    values = [str(row / 2) for row in range(300)]
    values[7 : 7 + n_strays] = ["<LOD"] * n_strays
    encoding = fitted(column(values))
    assert (encoding.features[0].kind, encoding.features[0].missing) == ("numeric", n_strays)
    assert "'<LOD' at row 7" in encoding.notices[0]


def test_a_stray_word_in_new_rows_draws_a_warning():
    with pytest.warns(SearchWarning, match="'ten' at row 1"):
        assert encoded(fitted(column([0, 2, 10])), column(["5", "ten"])).tolist() == [[0.5], [0.2]]


def test_numbers_left_as_formatted_text_are_pointed_out():
    assert "numbers written as text" in fitted(column([f"{row},5" for row in range(30)])).notices[1]
    assert "such as '0 kg'" in fitted(column([f"{row % 12} kg" for row in range(60)])).notices[0]
    assert fitted(column([f"{row % 12}A" for row in range(60)])).notices == ()


def test_many_codes_with_leading_zeros_are_pointed_out():
    (notice,) = fitted(column([f"{value % 30:03}" for value in range(300)])).notices
    assert "read as 30 codes" in notice


@pytest.mark.parametrize("form", ["Friday, March {}, 2024", "{}. März 2024", "{} de enero de 2024", "2024年3月{}日"])
def test_dates_in_words_are_left_out(form):
    assert fitted(column([form.format(day % 9 + 1) for day in range(90)])).features[0].kind == "date"


def test_only_the_most_frequent_of_many_categories_are_kept():
    encoding = fitted(column([f"k{code}" for code in range(100)] * 3 + ["k99"]))
    assert encoding.features[0].width == 64
    assert "k99" in encoding.features[0].categories
    assert "100 categories" in encoding.notices[0]


def test_a_rare_spelling_joins_the_usual_one_but_genotypes_stay_apart():
    X = column(["male"] * 9 + ["female"] * 9 + ["Male"])
    assert encoded(fitted(X), X)[[0, 9, 18], 0].tolist() == [1, 0, 1]
    assert fitted(column(["AA"] * 20 + ["Aa"] * 4 + ["aa"] * 2)).features[0].categories == ("AA", "Aa", "aa")


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (["01", "02", "03"], [1, 2, 3]),
        ([1, 2, 3], ["1.0", " 02", 3.0]),
        ([1.0, 2.5, 3.0], ["1", "2,5", "3"]),
        ([0.1, 0.2, 0.3], ["10%", "20%", "30%"]),
        (["1", "01", "001"], ["1", "01", "001"]),
        ([False, True], ["FALSE", "true"]),
        (["false", "true"], [False, True]),
        (["Zürich", "Bern", "Genf"], ["Zu\u0308rich", "BERN", "Genf\u00a0"]),
    ],
)
def test_a_category_is_recognised_however_it_is_spelt_later(trained, later):
    encoding = fitted(column(trained), [0])
    expected = encoded(encoding, column(trained))
    assert len(np.unique(expected, axis=0)) == len(trained)
    np.testing.assert_array_equal(encoded(encoding, column(later)), expected)


def test_truth_values_are_read_from_text():
    assert encoded(fitted(column([True, False])), column(["true", "FALSE", "1"])).ravel().tolist() == [1, 0, 1]


def test_a_named_table_needs_only_the_selected_columns_in_any_order(loans):
    encoding, selected = fitted(loans), np.array([False, True, True, False, False])
    np.testing.assert_array_equal(
        encoded(encoding, loans[["city", "income"]], selected), encoded(encoding, loans)[:, 1:5]
    )
    with pytest.raises(InputError, match=r"missing the column 'income'.*did you mean 'Income'"):
        encoded(encoding, loans.rename(columns={"income": "Income"}), selected)
    with pytest.raises(InputError, match="X has 2 features, but GASVM is expecting 5"):
        encoded(encoding, loans[["income", "city"]].to_numpy(), selected)


def test_after_training_on_an_array_a_frame_that_counts_from_one_is_matched_by_position():
    X = np.array([[0, 1.0], [1, 0]])
    frame = pd.DataFrame(X, columns=["x1", "x2"])
    assert encoded(fitted(X), frame, np.array([False, True])).tolist() == [[1], [0]]


def test_an_encoding_survives_json_and_pickle_and_serves_many_threads(loans):
    encoding = fitted(loans)
    assert Encoding.from_dict(json.loads(json.dumps(encoding.to_dict(), allow_nan=False))) == encoding
    assert pickle.loads(pickle.dumps(encoding)) == encoding
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda row: encoded(encoding, loans.iloc[[row]]), range(len(loans))))
    np.testing.assert_array_equal(np.vstack(rows), encoded(encoding, loans))


@pytest.mark.parametrize(
    "change",
    [{"kind": "other"}, {"low": float("nan")}, {"high": -1.0}, {"name": "income"}, {"categories": ["a"]}, {"extra": 1}],
)
def test_a_damaged_encoding_is_refused(loans, change):
    stored = fitted(loans).to_dict()
    stored["features"][0] |= change
    with pytest.raises(InputError, match="damaged"):
        Encoding.from_dict(stored)
