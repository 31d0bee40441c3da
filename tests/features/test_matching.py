import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.matching import Matcher
from gasvm_gpu.features.roles import ID, Origin
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files import blocks
from gasvm_gpu.files.columns import TARGET
from gasvm_gpu.files.source import ReadOptions
from tests.features.test_reading import SAVED, as_csv, read

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
ID_COLUMN, LABEL_COLUMN = "(id)", "(label)"


class Trained:
    def __init__(self, path, **options):
        self.dataset = read(path, **options)
        self.encoding = fit_encoding(as_table(self.dataset.X))
        self.matrix = self.encoding.transform(as_table(self.dataset.X))

    def chunks(self, path, selected=None, id_column=None, options=None, **unknown):
        matcher = Matcher(self.encoding, replace(self.dataset.origin, **unknown), selected, given={ID: id_column})
        for X, cells in matcher.chunks(path, options or ReadOptions(), Notices()):
            roles = {name: cells[flag] for name, flag in [(ID_COLUMN, ID), (LABEL_COLUMN, TARGET)] if flag in cells}
            yield pd.concat([X, pd.DataFrame(roles, X.index)], axis=1)

    def later(self, path, selected=None, **settings):
        rows = pd.concat(self.chunks(path, selected, **settings))
        return self.encoding.transform(as_table(rows), selected), rows


@pytest.fixture
def trained(loans, write):
    return Trained(write(as_csv(loans), "train.csv"))


@pytest.mark.parametrize("form", SAVED)
def test_a_later_file_gives_the_training_matrix_however_it_was_saved(trained, loans, write, form):
    matrix, rows = trained.later(write(SAVED[form](loans)))
    np.testing.assert_array_equal(matrix, trained.matrix)
    assert rows[LABEL_COLUMN].tolist() == loans["class"].tolist()


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("settings", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}])
@pytest.mark.parametrize("n_rows", [1, 2])
def test_a_file_of_one_or_two_rows_is_read(trained, loans, write, header, settings, n_rows):
    path = write(as_csv(loans.iloc[:n_rows, :-1], header=header, **settings))
    np.testing.assert_array_equal(trained.later(path)[0], trained.matrix[:n_rows])


def test_only_selected_columns_are_needed_whatever_their_order_and_case(trained, loans, write):
    path = write(as_csv(loans[["balance", "age"]].set_axis([" BALANCE", "Age "], axis=1).assign(other="inf")))
    matrix, rows = trained.later(path, np.array([True, False, False, True]))
    np.testing.assert_array_equal(matrix, trained.matrix[:, [0, 5]])
    assert LABEL_COLUMN not in rows
    with pytest.raises(InputError, match=r"table\.csv is missing the columns 'income', 'city'"):
        trained.later(path)


def test_a_feature_is_not_taken_for_a_role_by_its_name(write):
    trained = Trained(write("weight,label,y\n70,1,a\n80,2,b\n", "train.csv"))
    assert list(trained.later(write("weight,label\n75,1\n"), target=None)[1]) == ["weight", "label"]


def test_a_single_column_keeps_its_commas_and_its_gaps(trained, write):
    rows = trained.later(write('balance\n0,5\n""\n-1,5\n'), np.array([False, False, False, True]))[1]
    np.testing.assert_array_equal(rows["balance"], [0.5, np.nan, -1.5])


def test_a_blank_line_within_a_single_column_is_pointed_out(trained, write):
    only_age = np.array([True, False, False, False])
    with pytest.warns(SearchWarning, match="get no prediction; the first is line 3"):
        assert trained.later(write("age\n30\n\n40\n"), only_age)[1].index.tolist() == [2, 4]


def test_ids_and_labels_stay_the_text_that_they_were(trained, write):
    path = write("age;income;city;balance;class\n030;1,50;Zürich;0;+1\nNA;2;Zürich;0;\n")
    rows = trained.later(path, id_column="age")[1]
    assert (rows[ID_COLUMN].tolist(), rows[LABEL_COLUMN].tolist()) == (["030", "NA"], ["+1", ""])
    assert trained.later(path)[0][0, 0] == trained.encoding.transform(as_table([[30, 0, "x", 0]]))[0, 0]


def test_codes_stay_codes_when_a_later_file_has_only_plain_numbers(write):
    trained = Trained(write("zip,class\n01,a\n1,b\n10,a\n01,b\n1,a\n", "train.csv"))
    assert trained.later(write("zip\n10\n1\n"))[0].tolist() == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("knows_columns", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("labelled", [True, False])
def test_a_file_without_a_header_is_laid_out_as_in_training(loans, write, header, labelled, knows_columns):
    frame = loans[["class", "age", "income", "city", "balance"]]
    trained = Trained(write(as_csv(frame, header=header), "train.csv"), target=1)
    path = write(as_csv(frame if labelled else frame.iloc[:, 1:], header=False))
    matrix, rows = trained.later(path, **({} if knows_columns else {"columns": None, "target": None}))
    np.testing.assert_array_equal(matrix, trained.matrix)
    assert (LABEL_COLUMN in rows) == labelled


def test_an_id_in_place_of_the_label_does_not_shift_the_columns(trained, loans, write):
    matrix, rows = trained.later(write(loans.iloc[:, :-1].to_csv(header=False)), id_column=1)
    np.testing.assert_array_equal(matrix, trained.matrix)
    assert rows[ID_COLUMN].tolist() == [str(row) for row in range(24)]


def test_a_file_without_a_header_and_with_too_few_columns_is_refused(trained, write):
    with pytest.raises(InputError, match="2 columns and no header"):
        trained.later(write("1,2\n3,4\n"))


def test_a_model_trained_on_an_array_reads_a_file_by_position(loans, write):
    X = loans[["age", "income"]].to_numpy()
    encoding = fit_encoding(as_table(X))
    ((rows, _),) = Matcher(encoding, Origin()).chunks(
        write(as_csv(loans[["age", "income", "class"]])), ReadOptions(), Notices()
    )
    np.testing.assert_array_equal(encoding.transform(as_table(rows)), encoding.transform(as_table(X)))


def test_libsvm_rows_may_omit_columns_and_labels_or_add_columns(write):
    trained = Trained(write("+1 1:1 3:4\n-1 2:2\n", "train"))
    matrix, rows = trained.later(write("+1 1:1\n2:1 9:5\n"))
    assert (matrix.tolist(), rows[LABEL_COLUMN].tolist()) == ([[1, 0, 0], [0, 0.5, 0]], ["+1", ""])


def test_a_libsvm_file_that_counts_from_zero_fits_a_model_trained_on_csv(write):
    trained = Trained(write("a,b,class\n0,0,x\n2,4,y\n", "train.csv"))
    assert trained.later(write("1 0:1 1:1\n"))[0].tolist() == [[0.5, 0.25]]


def test_the_first_index_0_of_a_libsvm_file_may_come_in_a_later_chunk(write, monkeypatch):
    trained = Trained(write("a,b,class\n0,0,x\n2,4,y\n", "train.csv"))
    monkeypatch.setattr("gasvm_gpu.files.libsvm.BLOCK_CELLS", 2)
    assert trained.later(write("1 1:2\n1 0:1 1:1\n"))[0].tolist() == [[0, 0.5], [0.5, 0.25]]


def test_a_later_file_with_the_features_in_its_rows_is_turned_unasked(trained, loans, write):
    turned = loans.drop(columns="class").rename("p{}".format).T.to_csv()
    np.testing.assert_array_equal(trained.later(write(turned))[0], trained.matrix)


def test_a_long_file_comes_in_bounded_chunks_and_each_notice_comes_once(trained, loans, write, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 500)
    path = write("Loans\n" + as_csv(pd.concat([loans] * 20)) + "1,2\n")
    sizes = []
    with warnings.catch_warnings(record=True) as caught, pytest.raises(InputError, match="line 483"):
        warnings.simplefilter("always", SearchWarning)
        sizes.extend(len(chunk) for chunk in trained.chunks(path))
    assert sizes == [100] * 4
    assert ["skipped 1 line" in str(warning.message) for warning in caught] == [True]


def test_a_test_file_gets_the_training_classes(trained, write):
    head, classes = "class,balance,city,income,age\n", np.array(["bad", "good"])

    def test_set(text):
        return Matcher(trained.encoding, trained.dataset.origin).dataset(write(text), ReadOptions(), classes)

    dataset = test_set(head + "GOOD.,1,Zürich,2,3\n,1,Zürich,2,3\nbad,4,Zürich,5,6\n")
    assert (dataset.y.tolist(), dataset.unlabelled) == (["good", "bad"], 1)
    assert dataset.X.to_numpy().tolist() == [[3, 2, "Zürich", 1], [6, 5, "Zürich", 4]]
    with pytest.raises(InputError, match="line 2: the label 'fair' is not among"):
        test_set(head + "fair,1,Zürich,2,3\n")
    with pytest.raises(InputError, match="no label column 'class'"):
        test_set("balance,city,income,age\n1,Zürich,2,3\n")
