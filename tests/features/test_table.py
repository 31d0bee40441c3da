import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gasvm_gpu.errors import InputError
from gasvm_gpu.features.table import as_table


def test_a_numeric_array_is_not_copied():
    X = np.ones((4, 3), dtype=np.float32)
    assert np.shares_memory(as_table(X).values, X)


def test_only_a_frame_whose_names_are_all_text_has_names():
    assert as_table(pd.DataFrame({"a": [1], "b": [2]})).names == ("a", "b")
    assert as_table(pd.DataFrame({"a": [1], 0: [2]})).names is None
    assert as_table([[1, 2]]).names is None


def test_numbers_in_a_mixed_list_stay_numbers():
    assert as_table([[1.5, "a"], [2, "b"]]).is_numeric.tolist() == [True, False]


def test_masked_cells_are_gaps():
    table = as_table(np.ma.masked_equal([[1.0], [-999.0]], -999))
    np.testing.assert_array_equal(table.numbers(np.array([0])), [[1], [np.nan]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (np.ones((0, 3)), "0 sample"),
        (pd.DataFrame(index=range(3)), "0 feature"),
        (np.ones((2, 2)) * 1j, "Complex data not supported"),
        (pd.DataFrame({"z": [1j]}), "Complex data not supported.*'z'"),
        (pd.DataFrame({"a": [1.0, 2], "b": [1, -np.inf]}), "'b' contains infinity at row 1"),
        (sparse.csr_array([[0, 0, 1], [0, 0, np.inf]]), "'x2' contains infinity at row 1"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "b", "a"]), r"duplicate column names: 'a' \(columns 1 and 3\)"),
    ],
)
def test_bad_tables_are_refused_by_cause(X, message):
    with pytest.raises(InputError, match=message):
        as_table(X)


def test_a_column_is_found_by_name_or_position_and_a_near_miss_is_suggested():
    table = as_table(pd.DataFrame({"age": [1], "income": [2]}))
    assert table.position("income", "keep") == table.position(np.int64(1), "keep") == 1
    assert table.position("INCOME", "keep") == 1
    with pytest.raises(InputError, match=r"keep: no column 'Incme' in X; did you mean 'income'"):
        table.position("Incme", "keep")
    for column in (2, -1, True, 1.0):
        with pytest.raises(InputError, match="keep: "):
            table.position(column, "keep")
