import csv
import io

import pandas as pd
import pytest

from gasvm_gpu.files.delimited import safe_cell, write_rows


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+A1", "@SUM(A1)", " =1", "\t1", "\uff1d1"])
def test_a_formula_is_defused(text):
    assert safe_cell(text) == "'" + text


@pytest.mark.parametrize("value", ["-1", "+1", "-0.5", "-1e-07", "-", "+", "007", "a=b", "<=50K", -1, -0.5])
def test_numbers_and_plain_text_stay_as_they_are(value):
    assert safe_cell(value) == str(value)


def test_a_line_break_cannot_start_a_new_row_and_gaps_are_empty():
    stream = io.StringIO(newline="")
    write_rows(stream, [["=id", "a,b"], ["x\r=1", None], [float("nan"), pd.NA]])
    assert list(csv.reader(io.StringIO(stream.getvalue(), newline=None))) == [["'=id", "a,b"], ["x\n=1", ""], ["", ""]]
