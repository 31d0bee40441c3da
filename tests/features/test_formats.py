from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from gasvm_gpu.cli.status import spelt
from gasvm_gpu.errors import InputError
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.table import as_table
from tests.features.test_reading import read, rows_of

PUBLIC = [
    ("breast-cancer-wisconsin.data", None, (699, 10), [458, 241], 16),
    ("german.data-numeric", None, (1000, 24), [700, 300], 0),
    ("horse-colic.data", 24, (300, 27), [191, 109], 1605),
    ("anneal.arff", None, (898, 38), [8, 99, 684, 67, 40], 22175),
    ("hypothyroid.arff", None, (3772, 29), [194, 3481, 95, 2], 6064),
    ("heart_scale", None, (270, 13), [150, 120], 0),
    ("vehicle.scale", None, (846, 18), [212, 217, 218, 199], 0),
    ("saheart.dat", None, (462, 9), [302, 160], 0),
    ("winequality-red.csv", None, (1599, 11), [10, 53, 681, 638, 199, 18], 0),
    ("penguins_raw.csv", "Species", (344, 16), [152, 68, 124], 336),
]


@pytest.mark.parametrize(("name", "target", "shape", "counts", "gaps"), PUBLIC)
def test_public_files_have_their_documented_rows_classes_and_gaps(data_dir, name, target, shape, counts, gaps):
    dataset = read(data_dir / "formats" / name, target=target)
    assert dataset.X.shape == shape
    assert np.unique(dataset.y, return_counts=True)[1].tolist() == counts
    assert sum(feature.missing for feature in fit_encoding(as_table(dataset.X)).features) == gaps


@pytest.fixture
def workbook(tmp_path):
    def workbook(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return workbook


def test_a_table_is_found_behind_notes_below_a_title_and_off_the_corner(workbook, loans):
    table = [[None, *row] for row in [list(loans), *loans.to_numpy().tolist()]]
    path = workbook(notes=[["Read me"], ["by", "me"]], data=[[], [None, "Loans"], [], *table])
    for options in ({}, {"sheet": "data"}, {"sheet": "2", "skip_rows": 3}):
        dataset = read(path, **options)
        assert rows_of(dataset) == loans.to_numpy().tolist()
        assert dataset.X.index[0] == 5
    assert "--sheet" in spelt(read(path).notices[0])
    with pytest.raises(InputError, match="did you mean 'data'"):
        read(path, sheet="Dta")


def test_a_stored_number_is_not_taken_for_thousands_beside_typed_decimal_commas(workbook):
    assert read(workbook(data=[["x", "class"], [1.234, "a"], ["2,5", "b"], ["3,5", "b"]])).X["x"].tolist() == [
        1.234,
        2.5,
        3.5,
    ]


def test_an_empty_a_cut_off_and_a_vast_workbook_are_refused(workbook, write):
    path = workbook(data=[])
    with pytest.raises(InputError, match="is empty"):
        read(path)
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        read(write(path.read_bytes()[:500]))
    with pytest.raises(InputError, match="limit"):
        read(workbook(data=[[1], *[[]] * 40_000, {"XFD": 1}]))


def test_parquet_keeps_types_and_the_index_is_not_the_label(loans, tmp_path):
    frame = loans.assign(age=(loans.age // 25).astype(str).astype("category"))
    for index, extra in (
        (pd.Index(np.arange(24) ** 2), []),
        (pd.Index([f"p{n}" for n in range(24)], name="id"), ["id"]),
    ):
        frame.set_axis(index).to_parquet(tmp_path / "t")
        dataset = read(tmp_path / "t", ignore=extra)
        assert rows_of(dataset) == frame.to_numpy().tolist()
        assert fit_encoding(as_table(dataset.X)).features[0].kind == "categorical"


ARFF = """% a comment
@RELATION 'a b'
@attribute 'the size' INTEGER
@attribute day date "yyyy-MM-dd"
@attribute code {1, 2, 'x, y'}
@attribute class {no,yes}
@DATA
2.5, 2024-01-01, 'x, y', yes, {2}
% another
?,?,2,no
{3 yes}
"""


def test_arff_has_quotes_dates_gaps_weights_and_sparse_rows(write):
    dataset = read(write(ARFF))
    np.testing.assert_array_equal(dataset.X["the size"], [2.5, np.nan, 0])
    assert dataset.X["code"].tolist() == ["x, y", "2", "1"]
    assert (dataset.y.tolist(), dataset.X.index.tolist()) == (["yes", "no", "yes"], [8, 10, 11])
    for line in ("1,?,3,no", "1,?"):
        with pytest.raises(InputError, match="line 12"):
            read(write(ARFF + line))


@pytest.mark.parametrize(
    ("declared", "rows", "second"),
    [
        ("{n,p}", "1\tn\n2\tp\n", "p"),
        ("{n p}", "1 n\n2 , p\n", "p"),
        ("{n,p} % as in {1}", "1,n % it's so\n2,p% note\n", "p"),
        ("{n,well differentiated}", "1,n\n2,well differentiated\n", "well differentiated"),
        ("{n,'p, 5 %'}", "1\tn\n2\t'p, 5 %'\n", "p, 5 %"),
        ("{n,'it\\'s'}", '1,n\n2,"it\'s"\n', "it's"),
        ("{n,>50%}", "1,n\n2,>50%\n", ">50%"),
        ("{n,'p q'}", "{0 1}\n{0 2,1 'p q'} {3}\n", "p q"),
    ],
)
def test_arff_values_are_parted_by_commas_or_blanks(write, declared, rows, second):
    path = write(f"@relation r\n@attribute a numeric % cm\n@attribute y {declared}\n@data\n{rows}")
    assert rows_of(read(path)) == [[1, "n"], [2, second]]


def test_a_parquet_column_of_lists_is_left_out(tmp_path):
    pd.DataFrame({"x": [1, 2], "l": [[1], [1]], "y": ["a", "b"], "s": [{"k": 1}] * 2}).to_parquet(tmp_path / "t")
    dataset = read(tmp_path / "t")
    assert rows_of(dataset) == [[1, "a"], [2, "b"]]
    assert "'l', 's': they hold lists" in dataset.notices[0]


def test_keel_names_its_label_column(write):
    head = "@relation r\n@attribute c{a,b}\n@attribute x real[0.0,9.0]\n@inputs x\n@outputs c\n@data\n"
    dataset = read(write(head + "a, 1.5\nb, <null>\n"))
    assert dataset.y.tolist() == ["a", "b"]
    np.testing.assert_array_equal(dataset.X["x"], [1.5, np.nan])


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_counts_from_zero_or_one(tmp_path, zero_based):
    X, path = [[0, 0, 0], [1.5, 0, 2], [0, -3, 0]], str(tmp_path / "t")
    dump_svmlight_file(X, [1, -1, 1], path, zero_based=zero_based, comment="made by a test")
    assert rows_of(read(path)) == [[0, 0, 0, 1], [1.5, 0, 2, -1], [0, -3, 0, 1]]


def test_a_time_of_day_does_not_make_a_file_libsvm(write):
    assert rows_of(read(write("1 10:30 5 a\n2 11:30 6 b\n"))) == [[1, "10:30", 5, "a"], [2, "11:30", 6, "b"]]


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, partial(pd.DataFrame.to_stata, write_index=False)])
def test_numbers_that_a_typed_file_stores_as_text_are_numbers(tmp_path, loans, save):
    loans = loans.drop(columns="city").rename(columns={"class": "outcome"})
    save(loans.assign(income=loans["income"].map("USD {:,.2f}".format)), tmp_path / "t")
    np.testing.assert_array_equal(read(tmp_path / "t").X, loans.iloc[:, :-1])
