import numpy as np
import pytest
from sklearn.datasets import load_diabetes

from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.features.reading import read_dataset, read_table
from gasvm_gpu.files.source import ReadOptions
from gasvm_gpu.targets.target import WEIGHTS, row_weights

VALUES = np.arange(40) * 37.25 + 1000.5


@pytest.fixture
def read(write):
    def read(targets, task=None, weights=None, separator=","):
        lines = [["a", "w", "y"]]
        lines += [[row % 7, weights[row] if weights else 1, f'"{target}"'] for row, target in enumerate(targets)]
        path = write("".join(separator.join(map(str, line)) + "\n" for line in lines))
        return read_dataset(path, ReadOptions(), {WEIGHTS: weights and "w"}, task=task)

    return read


@pytest.mark.parametrize("spelling", ["{}", "${:,.2f}", "{:.5e}", " {} "])
def test_fractions_are_a_regression_however_they_are_written(read, spelling):
    dataset = read(map(spelling.format, VALUES))
    assert (dataset.task, dataset.y.tolist()) == ("regression", VALUES.tolist())
    assert "is the target of a regression" in dataset.notices[0]


def test_decimal_commas_and_thousands_are_told_apart_in_a_target(read):
    assert read([str(value).replace(".", ",") for value in VALUES], separator=";").y.tolist() == VALUES.tolist()
    prices = [*range(1001, 1300), 1_234_567]
    assert read(map("{:,}".format, prices)).y.tolist() == prices


@pytest.mark.parametrize(
    ("targets", "task", "hinted"),
    [
        (range(1000, 1000 + 3 * 257, 3), "regression", False),
        (np.repeat([3, 4, 5, 6, 7, 8], [2, 10, 60, 50, 20, 3]), "classification", True),
        (np.arange(60) * 7 % 45, "classification", True),
        (load_diabetes().target.astype(int), "regression", False),
        (np.arange(1000) % 200, "classification", False),
        (np.arange(260) % 26, "classification", False),
        (["5%", "10%", "2.5%"] * 9, "classification", False),
    ],
)
def test_whole_numbers_stay_classes_unless_they_are_too_many_or_too_rare(read, targets, task, hinted):
    dataset = read(targets)
    assert (dataset.task, any("looks like a measurement" in each for each in dataset.notices)) == (task, hinted)


def test_a_given_task_is_kept_and_rows_without_a_target_are_counted(read):
    dataset = read([1, 2, "", 3, "NA", 1], "regression")
    assert (dataset.y.tolist(), dataset.unlabelled, dataset.task) == ([1, 2, 3, 1], 2, "regression")
    assert ["dropped 2 rows" in notice for notice in dataset.notices] == [True]


@pytest.mark.parametrize(
    ("targets", "task", "message"),
    [
        (["low", "high"] * 4, "regression", "column 'y', holds text in 8 rows, such as 'low' at line 2"),
        ([*VALUES, "<0.5"], None, "text in 1 row, such as '<0.5' at line 42"),
        ([*VALUES, "inf"], None, "'inf' at line 42"),
        ([2.5] * 8, None, "constant at 2.5"),
        (VALUES, "classification", "a classifier needs classes"),
    ],
)
def test_a_target_that_does_not_suit_the_task_is_refused(read, targets, task, message):
    with pytest.raises(InputError, match=message):
        read(targets, task)


def test_weights_are_no_feature_and_follow_the_rows_that_are_kept(read):
    dataset = read(["u", "", "v", "u"], weights=[2, "", 0, 0.5])
    assert (dataset.weights.tolist(), list(dataset.X)) == ([2, 0, 0.5], ["a"])


@pytest.mark.parametrize(
    ("weights", "in_a_file", "in_python"),
    [
        ([1, -2, 1, 1], "'w' is negative in 1 row, such as '-2' at line 3", "negative at position 1"),
        ([0, 0, 0, 0], "zero in every row", "zero for every row"),
        ([1, 1, "heavy", 1], "no number in 1 row, such as 'heavy' at line 4", "must be numbers"),
        ([1, 1, np.nan, 1], "no number in 1 row, the first at line 4", "missing at position 2"),
    ],
)
def test_bad_weights_are_refused_by_name(read, weights, in_a_file, in_python):
    with pytest.raises(InputError, match=f"sample_weight .*{in_a_file}"):
        read("uvuv", weights=weights)
    with pytest.raises(InputError, match=f"sample_weight .*{in_python}"):
        row_weights(weights, 4)


def test_python_gets_a_dressed_target_and_declared_weights_on_request(write):
    assert read_table(write("a,y\n1,$5\n2,$7.50\n"), task="regression")[1].tolist() == [5, 7.5]
    path = write("@relation r\n@attribute x real\n@attribute c {a,b}\n@data\n1,a,{3}\n2,b\n")
    assert read_table(path, return_weights=True)[2].tolist() == [3, 1]
    with pytest.warns(SearchWarning, match="declares row weights"):
        assert len(read_table(path)) == 2


def test_arff_rows_carry_their_weights(write):
    head = "@relation r\n@attribute x real\n@attribute c {a,b}\n@data\n% 0,a,{9}\n"
    weighted = read_dataset(write(head + "1,a,{2.5}\n\n2,b\n{0 3, 1 b}, { 4 } % late\n4,?,{7}\n"), ReadOptions(), {})
    assert (weighted.weights.tolist(), weighted.X["x"].tolist()) == ([2.5, 1, 4], [1, 2, 3])
    assert read_dataset(write(head + "1,a\n2,b\n"), ReadOptions(), {}).weights is None
