"""One table, as other programs and people lay it out and spell it."""

import gzip
import re

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from gasvm_gpu.cli.status import spelt
from gasvm_gpu.errors import InputError
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.roles import match_labels
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files import limits
from tests.features.test_matching import LABEL_COLUMN, Trained
from tests.features.test_reading import as_csv, read, rows_of, with_line

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "age": RNG.integers(30, 70, 40),
        "dose": RNG.uniform(3, 8, 40).round(2),
        "score": np.append(0, RNG.uniform(10, 25, 39).round(1)),
        "class": RNG.permutation(["no", "yes"] * 20),
    }
)
PLAIN, ROWS = as_csv(CLEAN), as_csv(CLEAN, header=False)
SUMS = ",".join(f"{total:g}" for total in CLEAN.iloc[:, :3].sum())
ARFF = (
    "@relation r\n@attribute age real\n@attribute dose real\n@attribute score real\n@attribute class {no,yes}\n@data\n"
)


def labelled(*forms, **settings):
    return as_csv(
        CLEAN.assign(**{"class": [forms[n % len(forms)](y) for n, y in enumerate(CLEAN["class"])]}), **settings
    )


def beside(*notes, pad=True):
    lines = PLAIN.splitlines()
    return "".join(
        f"{line},,{notes[n]}\n" if n < len(notes) else line + ",," * pad + "\n" for n, line in enumerate(lines)
    )


def priced(form):
    return as_csv(CLEAN.assign(score=CLEAN.score.map(form)))


def without_first_name(index, **settings):
    return CLEAN.set_axis(index).to_csv(index_label=False, **settings)


# The file, and a part of the notice that it must draw
LAYOUTS = {
    "gaps in the labels": (
        PLAIN + "".join(f"1,2,3,{gap}\n" for gap in (".", "#NULL!", "\\N", "#REF!", "'?'")),
        "5 rows",
    ),
    "letter case": (labelled(str, str, str.upper, str.title), "read as one"),
    "a final period": (labelled(str, str, str, "{}.".format), "read as one"),
    "quotes": (labelled(str, "'{}'".format), "20 labels in quotes"),
    "bytes": (labelled("b'{}'".format), "40 labels in quotes"),
    "C4.5": (labelled("{}.|1037".format, "{}. | 9".format), "record's number"),
    "Total as the label": (f"{PLAIN}{SUMS},Total\n", "line 42"),
    "Total among the numbers": (f"{PLAIN},Grand total:,786.0,\n", "line 42"),
    "a sum and a mean": (f"{PLAIN}{SUMS},Sum\n49.5,5.5,17.2,Mean\n", "line 43"),
    "sums in another language": (f"{PLAIN}{SUMS},Итого\n", "sums of the other rows"),
    "sums on top": (with_line(PLAIN, 1, f"{SUMS},All"), "line 2, whose"),
    "pandas' index": (CLEAN.to_csv(), "an index"),
    "a shuffled index": (CLEAN.set_axis(RNG.permutation(400)[:40]).to_csv(), "an index"),
    "an index saved twice": (CLEAN.reset_index(names="Unnamed: 0").to_csv(), "2 columns"),
    "R's X": (CLEAN.set_axis(range(1, 41)).to_csv(index_label="X"), "an index"),
    "R's row numbers": (without_first_name(range(1, 41), sep=" ", quoting=2), "an index"),
    "R's rows after a filter": (without_first_name(range(7, 127, 3), sep="\t"), "an index"),
    "R's row names": (without_first_name([f"p{n}" for n in range(40)]), "an index"),
    "Orange": (with_line(as_csv(CLEAN, sep="\t"), 1, "continuous\tc\tc\tno yes\n\t\t\tclass"), "2 lines of"),
    "Qualtrics": (
        with_line(PLAIN, 1, "Age?,Dose?,Score?,Back?\n" + ",".join(['"{""ImportId"":""Q""}"'] * 4)),
        "2 lines",
    ),
    "questions, units and types": (with_line(PLAIN, 1, "Age?,Dose?,Score?,Back?\ny,mg,,\nint,num,num,str"), "3 lines"),
    "a dash for no unit": (with_line(PLAIN, 1, ",-,,"), "1 line of"),
    "merged cells": ("age,Measured,,class\n,dose,score,\n" + ROWS, "1 line of"),
    "merged cells, filled in": ("age,Measured,Measured,class\nage,dose,score,class\n" + ROWS, "1 line"),
    "merged cells at the left": ("Measured,,,class\nage,dose,score,\n" + ROWS, "1 line"),
    "notes at the side": (beside("", "Notes", "dose is in mg"), "notes beside"),
    "notes with a heading": (beside("Notes", "see also", "3"), "notes beside"),
    "notes on longer lines": (beside("Notes", "dose is in mg", pad=False), "notes beside"),
    "notes below a shorter header": (
        beside("", "dose is in mg", pad=False).replace(",,\n", "\n"),
        "notes to the right",
    ),
    "a remark without a name": (PLAIN.replace("\n", ",\n").replace("no,\n", "no,late\n", 2), "notes beside"),
    "ARFF with trailing commas": (ARFF + ROWS.replace("\n", ",\n"), ""),
    "a currency's code first": (priced("USD {:,.2f}".format), ""),
    "a currency's code last": (priced("{:.2f} EUR".format), ""),
    "a currency's code joined on": (priced("CHF{:.2f}".format), ""),
    "two currencies": (priced("A${:.2f}".format).replace("A$", "GBP ", 3), "mixes 'A$', 'GBP'"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_clean_table_and_says_what_it_left_out(write, layout):
    content, notice = LAYOUTS[layout]
    dataset = read(write(content))
    assert [*dataset.X, dataset.target] == list(CLEAN)
    assert rows_of(dataset) == CLEAN.to_numpy().tolist()
    assert notice in " ".join(dataset.notices) if notice else not dataset.notices


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if not re.match("gaps|sums", name)])
def test_a_later_file_in_that_layout_gives_the_training_matrix_and_labels(write, layout):
    trained = Trained(write(PLAIN, "train.csv"))
    matrix, rows = trained.later(write(LAYOUTS[layout][0]))
    np.testing.assert_array_equal(matrix, trained.matrix)
    assert match_labels(rows[LABEL_COLUMN], np.array(["no", "yes"])).tolist() == (CLEAN["class"] == "yes").tolist()


@pytest.mark.parametrize("target", [1, 4])
@pytest.mark.parametrize("labels", [CLEAN["class"], (CLEAN["class"] == "yes") * 1], ids=["words", "numbers"])
def test_a_label_without_a_name_is_refused_until_it_is_pointed_out(write, labels, target):
    frame = CLEAN.iloc[:, :3].copy()
    frame.insert(target - 1, "y", labels)
    path = write("age,dose,score\n" + as_csv(frame, header=False))
    with pytest.raises(InputError) as refusal:
        read(path)
    assert f"--target {target}" in spelt(refusal.value.message)
    trained = Trained(path, target=target)
    assert (trained.dataset.X.to_dict("list"), trained.dataset.y.tolist()) == (
        CLEAN.iloc[:, :3].to_dict("list"),
        list(labels),
    )
    np.testing.assert_array_equal(trained.later(path)[0], trained.matrix)


def test_the_number_of_the_label_does_not_shift_the_names_beside_rs_row_numbers(write):
    assert read(write(LAYOUTS["R's row numbers"][0]), target=5).target == "class"


def test_oranges_roles_and_types_hold(write):
    dataset = read(write("y\tward\tname\tx\nd\td\ts\tc\nclass\t\tmeta\t\n" + "a\t1\tAl\t2.5\nb\t2\tBo\t3.5\n"))
    assert (dataset.target, dataset.X.dtypes.astype(str).to_dict()) == ("y", {"ward": "category", "x": "float64"})


def test_questions_are_skipped_above_answers_that_are_all_words(write):
    assert len(read(write("Q1,Q2\nDo you smoke?,Were you ill?\n" + "yes,no\nno,yes\n" * 10)).y) == 20


def test_names_that_repeat_below_merged_cells_take_their_groups(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Day 1", None, "Day 2", None, "class"], ["hr", "bp", "hr", "bp"], *[[1, 2, 3, 4, y] for y in "abab"]]:
        book.active.append(row)
    for cells in ("A1:B1", "C1:D1", "E1:E2"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx").columns == ("Day 1 hr", "Day 1 bp", "Day 2 hr", "Day 2 bp", "class")


def test_what_only_resembles_a_margin_stays(write):
    assert read(write(PLAIN + "50,5.5,15.5,average\n")).y.iloc[-1] == "average"
    assert list(read(write(PLAIN.replace("age,", "X,", 1))).X) == ["X", "dose", "score"]
    assert list(read(write(re.sub(r"(?m)^(\w+),", r"\1,,", PLAIN))).X) == ["age", "dose", "score"]
    assert read(write("id,class\nCAD12,a\nCAD13,b\n")).X["id"].tolist() == ["CAD12", "CAD13"]


@pytest.mark.parametrize(
    ("labels", "n_classes"),
    [(["TRUE", "True", "true", "FALSE", "false"], 2), (["Y", "y", "N", "n"], 2), (["AABB", "Aabb", "aabb"], 3)],
)
def test_letter_case_parts_only_genotypes(write, labels, n_classes):
    assert read(write(as_csv(pd.DataFrame({"x": 1, "class": labels * 4})))).y.nunique() == n_classes


def test_classes_of_several_spellings_are_named_in_one_case(write):
    labels = ["True"] * 5 + ["true", "False"] + ["false"] * 5
    assert set(read(write(as_csv(pd.DataFrame({"x": 1, "class": labels})))).y) == {"false", "true"}
    labels = ["Bad", "Good"] * 5 + ["bad", "good", "\uff22\uff41\uff44"]
    assert set(read(write(as_csv(pd.DataFrame({"x": 1, "class": labels})))).y) == {"Bad", "Good"}


def test_a_placeholder_among_the_labels_is_pointed_out(write):
    assert "'--' is read as a class of 1 row" in read(write(PLAIN + "1,2,3,--\n")).notices[0]
    assert read(write("x,class\n1,-\n2,1+\n3,2+\n")).notices == ()


def test_a_model_that_holds_an_index_or_a_period_still_finds_them(write):
    trained = Trained(write("column_1,mark,class\n0,a,x\n1,b,y\n2,c,x\n2,c,y\n", "train.csv"))
    index, mark = trained.encoding.features
    object.__setattr__(mark, "categories", (".", "b", "c"))
    assert trained.later(write(",mark,class\n0,.,x\n1,b,y\n"))[0].tolist() == [[0, 1, 0, 0], [0.5, 0, 1, 0]]
    assert (index.name, match_labels(pd.Series([".", "x"]), np.array([".", "x"])).tolist()) == ("column_1", [0, 1])


@pytest.mark.parametrize("form", ["%d%b%Y", "%d%b%y", "%d%b%Y:%H:%M:%S", "%d%b%Y %H:%M", "%Y-%b-%d", "%Y%m%dT%H%M%S"])
def test_dates_of_sas_and_stata_are_dates_and_give_the_order(write, form):
    days = pd.date_range("2021-01-05", periods=40, freq="9D")
    path = write(as_csv(CLEAN.assign(age=days.strftime(form).str.upper())))
    assert fit_encoding(as_table(read(path).X)).features[0].kind == "date"
    np.testing.assert_array_equal(read(path, order_by="age").order, days)


CODED = CLEAN.assign(**{"class": (CLEAN["class"] == "yes") * 1.0})
PACKAGES = {
    "sav": lambda path: pyreadstat.write_sav(CODED, path, variable_value_labels={"class": {0: "no", 1: "yes"}}),
    "zsav": lambda path: pyreadstat.write_sav(CLEAN, path, compress=True),
    "dta 114": lambda path: CLEAN.astype({"class": "category"}).to_stata(path, version=114),
    "dta 118": lambda path: CLEAN.to_stata(path, version=118, write_index=False),
    "xpt 5": lambda path: pyreadstat.write_xport(CLEAN, path, file_format_version=5),
    "xpt 8": lambda path: pyreadstat.write_xport(CLEAN, path, file_format_version=8),
}


@pytest.mark.filterwarnings("ignore::pandas.errors.InvalidColumnName")
@pytest.mark.parametrize("package", PACKAGES)
def test_a_file_of_spss_stata_or_sas_is_read_and_a_damaged_one_refused(tmp_path, write, package):
    PACKAGES[package](str(tmp_path / "t"))
    content = (tmp_path / "t").read_bytes()
    for path in (tmp_path / "t", write(gzip.compress(content))):
        assert rows_of(read(path)) == CLEAN.to_numpy().tolist()
    for size in (100, len(content) - 211):
        with pytest.raises(InputError, match="export it again"):
            read(write(content[:size]))


@pytest.mark.parametrize("parts", [1, 8])
def test_a_vast_gzip_is_refused_and_one_within_the_limit_is_read(write, monkeypatch, parts):
    content = (
        gzip.compress(as_csv(pd.DataFrame(RNG.integers(0, 9, (24_000 // parts, 50))), header=False).encode()) * parts
    )
    monkeypatch.setattr(limits, "MAX_BYTES", 1_500_000)
    with pytest.raises(InputError, match="once decompressed"):
        read(write(content))
    monkeypatch.setattr(limits, "MAX_BYTES", 2_500_000)
    assert len(read(write(content)).y) == 24_000


GENES = {
    "calls": {
        f"{kind}{n}": RNG.choice(list(values), 300)
        for n in range(12)
        for kind, values in (("s", "123456789"), ("call", "APM"))
    },
    "counts": {name: RNG.poisson(RNG.uniform(5, 60, 300)) for name in ("liver", "lung", "skin", "gut")},
    "genotypes": {f"{'abcdefgh'[n % 8] * (1 + n // 8)}": RNG.integers(0, 3, 300) for n in range(80)},
}


@pytest.mark.parametrize("kind", GENES)
def test_a_sample_that_is_taken_for_the_target_is_pointed_out(write, kind):
    path = write(as_csv(pd.DataFrame({"gene": [f"g{n}" for n in range(300)], **GENES[kind]})))
    assert "give transpose=True" in read(path).notices[0]
    assert read(path, target=list(GENES[kind])[-1]).notices == ()
