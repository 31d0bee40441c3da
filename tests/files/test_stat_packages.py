from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from gasvm_gpu import read_table
from gasvm_gpu.errors import InputError
from tests.features.test_matching import Trained
from tests.features.test_reading import read

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(params=["sav", "dta"])
def save(request, tmp_path):
    def save(values, labels, name="t"):
        frame = pd.DataFrame({"x": np.array(values, float), "y": np.arange(len(values)) % 2})
        getattr(pyreadstat, f"write_{request.param}")(frame, str(tmp_path / name), variable_value_labels={"x": labels})
        return tmp_path / name

    return save


def test_rows_deleted_in_sas_stay_deleted_and_a_renamed_column_is_read():
    deleted, renamed = read(SAMPLES / "deleted-rows.sas7bdat"), read(SAMPLES / "renamed-column.sas7bdat")
    assert (len(deleted.y), deleted.X["bmi"].max()) == (36, 34)
    assert (len(renamed.y), renamed.columns) == (40, ("age", "bmi", "outcome"))


def test_an_encoding_is_asked_for_and_obeyed():
    assert read(SAMPLES / "cp1250.sav", encoding="cp1250").X["town"].iloc[0] == "Tržič"
    assert read(SAMPLES / "cp1251.dta", encoding="cp1251").X["town"].iloc[0] == "Томск"
    assert "encoding=" in read(SAMPLES / "cp1251.dta").notices[0]
    with pytest.raises(InputError, match="name its encoding"):
        read(SAMPLES / "cp1250.sav")


def test_codes_that_share_a_label_are_one_category():
    assert read(SAMPLES / "repeated-labels.dta").X["region"].cat.categories.tolist() == ["North", "Other", "South"]


@pytest.mark.parametrize(
    ("values", "labels", "gaps"),
    [
        (range(11), {0: "No pain", 10: "Worst pain"}, []),
        (range(11), {0: "None", 10: "Worst", **{n: str(n) for n in range(1, 10)}}, []),
        ([0, 1, 2, 3, 10], {0: "No teeth missing", 10: "All"}, []),
        ([-3, 0, 1, 2, 3], {-3: "Declined sharply", 3: "Rose sharply"}, []),
        ([0, *range(10, 30)], {0: "Does not smoke"}, []),
        ([*range(18, 80), 89], {89: "89 or older"}, []),
        (range(-3, 4), {-3: "Left", 0: "Centre", 3: "Right"}, []),
        ([*range(11), 77, 88], {0: "None", 10: "All", 77: "Verweigert", 88: "Weiss nicht"}, [77, 88]),
        ([*range(1, 9)], {1: "Never", 7: "Always", 8: "Don't know"}, [8]),
        ([*range(18, 90), 99, 999, -1], {99: "Keine Angabe", 999: "Refused", -1: "Filter"}, [99, 999, -1]),
        ([0, *range(150, 200)], {0: "Nicht gemessen"}, [0]),
    ],
)
def test_a_labelled_number_stays_a_number_unless_it_is_outside_the_scale(save, values, labels, gaps):
    expected = [np.nan if value in gaps else value for value in values]
    np.testing.assert_array_equal(read(save(values, labels)).X["x"], expected)


def test_among_categories_only_a_code_for_no_answer_is_a_gap(save):
    labels = {1: "Yes", 2: "No", 3: "Unknown", 99: "Refused"}
    assert read(save([1, 2, 3, 99], labels)).X["x"].isna().tolist() == [False, False, False, True]
    assert read(save([1, 2, 99], labels | {99: "Other"})).X["x"].tolist() == ["Yes", "No", "Other"]


def test_a_labelled_scale_can_be_a_regressions_target(save):
    path = save([1, 2, 3, 9], {1: "Low", 2: "Fair", 3: "High", 9: "Refused"})
    assert read_table(path, "x", task="regression")[1].tolist() == [1, 2, 3]


def test_a_later_file_of_few_rows_follows_the_model(save):
    labels = {0: "No pain", 10: "Worst pain", 999: "Keine Angabe"}
    trained = Trained(save(range(11), labels, "train"))
    assert trained.later(save([0, 10, 999], labels))[0].ravel().tolist() == [0, 1, 0.5]
    labels = {1: "North", 2: "South"}
    trained = Trained(save([1, 2, 2, 1], labels, "train"))
    assert trained.later(save([2, 7], labels))[0].ravel().tolist() == [1, 0.5]


def test_a_declared_missing_code_is_a_gap(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"x": [1, 2, 3.0], "y": [0, 1, 0]}), str(tmp_path / "t"), missing_ranges={"x": [2]}
    )
    np.testing.assert_array_equal(read(tmp_path / "t").X["x"], [1, np.nan, 3])


@pytest.mark.parametrize(
    ("kind", "written", "number"),
    [("xport", "DATE9.", 22006), ("xport", "MONYY7.", 22006), ("dta", "%tdnn/dd/CCYY", 22006), ("dta", "%tq", 241)],
)
def test_a_date_is_no_number(tmp_path, kind, written, number):
    frame = pd.DataFrame({"x": [number, np.nan], "y": [0, 1]})
    getattr(pyreadstat, f"write_{kind}")(frame, str(tmp_path / "t"), variable_format={"x": written})
    assert read(tmp_path / "t").X["x"].tolist() == [pd.Timestamp("2020-04-01"), pd.NaT]


def test_a_portable_file_of_spss_is_read(tmp_path):
    pyreadstat.write_por(pd.DataFrame({"X": [1.5, 2.5], "Y": ["a", "b"]}), str(tmp_path / "t"))
    dataset = read(tmp_path / "t")
    assert (dataset.X["X"].tolist(), dataset.y.tolist()) == ([1.5, 2.5], ["a", "b"])
