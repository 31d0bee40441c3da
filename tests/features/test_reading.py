import bz2
import csv
import gzip
import io
import json
import lzma
import os
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu.cli.status import spelt
from gasvm_gpu.errors import InputError, SearchWarning
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.reading import describe, example_dataset, read_dataset, read_table
from gasvm_gpu.features.roles import EVENT, GROUPS, ORDER_BY
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files import limits, source
from gasvm_gpu.files.columns import TARGET
from gasvm_gpu.files.source import ReadOptions
from gasvm_gpu.targets.target import WEIGHTS


def read(path, ignore=(), task="classification", **options):
    flags = {"groups": GROUPS, "order_by": ORDER_BY, "weights": WEIGHTS, "event": EVENT, "target": TARGET}
    given = {flag: options.pop(key, None) for key, flag in flags.items()}
    return read_dataset(path, ReadOptions(**options), given, ignore, task)


def rows_of(dataset):
    return dataset.X.assign(label=dataset.y).to_numpy().tolist()


def as_csv(frame, **settings):
    return frame.to_csv(index=False, lineterminator="\n", **settings)


def with_line(text, place, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:place], line + "\n", *lines[place:]])


SAVED = {
    "plain": as_csv,
    "semicolons and decimal commas": lambda f: as_csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: as_csv(f, decimal=","),
    "tabs": lambda f: as_csv(f, sep="\t"),
    "pipes": lambda f: as_csv(f, sep="|"),
    "spaces": lambda f: as_csv(f, sep=" ").replace("\n", "  \n "),
    "spaces and comments": lambda f: "# " + with_line(as_csv(f, sep=" "), 5, "# checked by me on Monday"),
    "spaces and decimal commas": lambda f: as_csv(f, sep=" ", decimal=","),
    "all quoted": lambda f: as_csv(f, quoting=1),
    "padded": lambda f: as_csv(f, sep=";").replace(";", " ; "),
    "old Mac line ends": lambda f: as_csv(f).replace("\n", "\r"),
    "blank lines": lambda f: as_csv(f).replace("\n", "\r\n  \r\n") + ",,,,\n",
    "trailing separators": lambda f: as_csv(f).replace("\n", ",,\n"),
    "trailing separator in the header only": lambda f: as_csv(f).replace("class", "class,"),
    "separator hint": lambda f: "sep=;\n" + as_csv(f, sep=";"),
    "title": lambda f: "Loans, by city and age, 2024\n\n" + as_csv(f),
    "padded title and details": lambda f: "Loans;;;;\nRows:;24;;;\n;;;;\n" + as_csv(f, sep=";"),
    "comments": lambda f: "# a, b; c\n" + with_line(as_csv(f), 5, "# checked"),
    "group names": lambda f: "Person,Person,Person,Bank,Bank\n" + as_csv(f),
    "units": lambda f: with_line(as_csv(f), 1, "years,EUR,,kEUR,"),
    "totals and source": lambda f: as_csv(f) + "Total,81234.5,,1.5,\n\nSource: the bank\n",
    "repeated header": lambda f: as_csv(f[:10]) + as_csv(f[10:]),
    "money": lambda f: as_csv(f.assign(income=f.income.map("${:,.2f}".format))),
    "thousands points": lambda f: re.sub(r";(\d)(\d{3},)", r";\1.\2", as_csv(f, sep=";", decimal=",")),
    "accountants' minus": lambda f: re.sub(r"-([\d.]+)", r"(\1)", as_csv(f)),
    "byte-order mark": lambda f: as_csv(f).encode("utf-8-sig"),
    "Unicode text": lambda f: as_csv(f, sep="\t").encode("utf-16"),
    "UTF-16 without a mark": lambda f: as_csv(f).encode("utf-16-le"),
    "Windows code page": lambda f: as_csv(f).encode("cp1252"),
    "gzip": lambda f: gzip.compress(as_csv(f).encode()),
    "xz": lambda f: lzma.compress(as_csv(f).encode()),
    "bzip2": lambda f: bz2.compress(as_csv(f).encode()),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(form, loans, write):
    dataset = read(write(SAVED[form](loans)))
    assert dataset.columns == tuple(loans.columns)
    assert rows_of(dataset) == loans.to_numpy().tolist()


@pytest.mark.parametrize("settings", [{}, {"sep": ";", "decimal": ","}, {"sep": " ", "decimal": ","}, {"sep": "\t"}])
@pytest.mark.parametrize("columns", [slice(None), ["income", "balance", "age"], ["city", "class"]])
def test_a_file_without_a_header_loses_no_row(loans, write, settings, columns):
    frame = loans.loc[:, columns]
    dataset = read(write(as_csv(frame, header=False, **settings)))
    assert rows_of(dataset) == frame.to_numpy().tolist()
    assert dataset.columns[0] == "column_1"


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["élevé", "très faible", "Größe", "señal"]),
        ("cp1252", ["£5 note", "€7 note", "°C", "µm"]),
        ("mac_roman", ["élevé", "très faible", "Größe", "señal"]),
    ],
)
def test_a_western_code_page_is_detected_and_named(write, encoding, words):
    dataset = read(write(as_csv(pd.DataFrame({"x": range(12), "class": words * 3})).encode(encoding)))
    assert dataset.y.tolist() == words * 3
    assert "--encoding" in spelt(dataset.notices[0])


@pytest.mark.parametrize(("encoding", "words"), [("cp1251", ["Москва", "Казань"]), ("cp932", ["東京です", "おおさか"])])
def test_another_code_page_is_never_read_in_silence_and_can_be_named(write, encoding, words):
    path = write(as_csv(pd.DataFrame({"x": range(12), "class": words * 6})).encode(encoding))
    assert "--encoding" in spelt(read(path).notices[0])
    assert read(path, encoding=encoding).y.tolist() == words * 6


def test_the_first_accent_may_come_late(write, monkeypatch):
    monkeypatch.setattr(source, "_PIECE", 400)
    labels = ["plain"] * 200 + ["très élevé"]
    for encoding in ("utf-8", "cp1252"):
        assert read(write(as_csv(pd.DataFrame({"x": 1, "class": labels})).encode(encoding))).y.tolist() == labels


@pytest.mark.parametrize("piece", range(396, 402))
def test_the_only_accent_may_lie_across_two_pieces(write, monkeypatch, piece):
    monkeypatch.setattr(source, "_PIECE", piece)
    assert read(write("x,class\n" + "1,a\n" * 97 + "2,€\n")).y.iloc[-1] == "€"


def test_a_file_that_was_unpacked_but_not_renamed_is_read(write, loans):
    assert rows_of(read(write(as_csv(loans), "loans.csv.gz"))) == loans.to_numpy().tolist()


@pytest.mark.parametrize("labels", [[0.5, 1.5], ["x", "x"]])
def test_a_given_target_draws_no_advice_to_give_one(write, labels):
    path = write(as_csv(pd.DataFrame({"a": [1, 2], "b": labels})))
    for target in (None, "b"):
        try:
            said = read(path, target=target, task=None).notices[0]
        except InputError as error:
            said = str(error)
        assert ("chooses another" in said) == (target is None)


@pytest.mark.parametrize("word", ["\u22125 \u00a0x", "54 ℃, 16 µm, 64 ㎡, № 44", "é", "😀"])
def test_utf8_is_never_taken_for_a_code_page(write, word):
    dataset = read(write(as_csv(pd.DataFrame({"x": range(12), "class": [word, "b"] * 6}))))
    assert (dataset.y.iloc[0], dataset.notices) == (word.replace("\u00a0", " "), ())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("piece", [400, 404, 408])
def test_a_character_cut_by_the_end_of_the_sample_does_not_change_the_encoding(write, monkeypatch, encoding, piece):
    monkeypatch.setattr(source, "_PIECE", piece)
    labels = ["上野のおおきなこうえん", "名古屋です"] * 40
    assert read(write(as_csv(pd.DataFrame({"x": 1, "class": labels})).encode(encoding))).y.tolist() == labels


@pytest.mark.parametrize(
    ("content", "notice"),
    [
        ('a,note,class\n1,"x,p\n2,y,q\n3,"z,p\n4,y,q\n', "lines 2 to 4 are read as one row"),
        ("class,a,b\nx,1,0\ny,2,1\n", "'b', is taken as the target, although there is a column 'class'"),
        ("a,key\n" + "".join(f"1,k{row}\n" for row in range(20)), "although it has 20 values in 20 rows"),
        ("400,402,404,kind\n1,9,3,0\n2,8,1,1\n", "line 1 is read as column names"),
        ("shop,2019,2020,state\n" + "".join(f"s{n},{n % 3},{n},{'ab'[n % 2]}\n" for n in range(9)), "as column names"),
        ("a,class\n" + "1,0\n2,1\n" * 10 + "3,tbd\n", "but for 1 row, such as 'tbd' at line 22"),
    ],
    ids=["stray quotes", "label first", "id last", "numbers as names", "years as names", "a word among labels"],
)
def test_a_doubtful_reading_is_pointed_out(write, content, notice):
    (said,) = read(write(content)).notices
    assert notice in said


def test_a_last_column_of_rare_remarks_is_a_doubtful_target(write):
    assert "although most of it is empty" in read(write("a,b,note\n1,x,late\n2,y,lost\n" + "3,x,\n" * 3)).notices[1]


def test_a_note_with_a_line_break_and_a_named_target_draw_no_notice(write):
    assert read(write('class,note,b\nx,"one, two\nthree",0\ny,z,1\n'), target="b").notices == ()


@pytest.mark.parametrize("header", ["400,402,404,kind", "0,1,2,3", "2020,2019,5,class", "a,b,c,spam", "# a,b,c,d"])
def test_an_unusual_header_is_recognised(write, header):
    body = "".join(f"{row % 5}.5,9.5,0.{row},{'spam' if row % 2 else 'ham'}\n" for row in range(20))
    assert read(write(f"{header}\n{body}")).columns == tuple(header.removeprefix("# ").split(","))


def test_rs_row_names_get_a_column(write):
    dataset = read(write('"a" "class"\n"1" 5.5 "x"\n"2" 6.5 "y"\n'))
    assert (dataset.columns, dataset.X["a"].tolist()) == (("column_1", "a", "class"), [5.5, 6.5])


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234", "5,5"], {}, [1.234, 5.5]),
        (["1,234", "5.5"], {}, [1234, 5.5]),
        (["1.234", "5,5"], {}, [1234, 5.5]),
        (["1.234", "1.234.567"], {}, [1234, 1234567]),
        (["1,234", "12"], {"decimal": "."}, [1234, 12]),
        (["1,234", "12"], {"decimal": ","}, [1.234, 12]),
        (["1.234", "12"], {"decimal": ","}, [1234, 12]),
        (["1\u00a0234,5", "\u22122,5 €"], {}, [1234.5, -2.5]),
        (["12.5%", "1'000"], {}, [0.125, 1000]),
        (["1,23,456", "1e-3"], {}, [123456, 0.001]),
        (["007", "10"], {}, ["007", "10"]),
    ],
)
def test_numbers_are_read_as_they_were_meant(write, cells, options, expected):
    assert read(write(f"x;class\n{cells[0]};a\n{cells[1]};b\n"), **options).X["x"].tolist() == expected


def test_other_columns_settle_the_decimal_mark(write):
    assert read(write("x;y;class\n1.234;0,5;a\n987;1,5;b\n")).X["x"].tolist() == [1234, 987]
    assert "--decimal" in spelt(read(write("x;class\n1.234;a\n2.345;b\n")).notices[0])


def test_overrides_win_over_guesses(write):
    path = write("notes,about,this\nx:y:z\n1:ä:a\n2:ö:b\n".encode("cp850"))
    dataset = read(path, skip_rows=1, separator=":", header=False, encoding="cp850")
    assert rows_of(dataset) == [["x", "y", "z"], ["1", "ä", "a"], ["2", "ö", "b"]]
    assert read(write("7,3,5\n1,2,0\n3,4,1\n"), header=True).columns == ("7", "3", "5")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        ("a,class\n1,x\n", {"skip_rows": 5}, "--skip-rows"),
        ("a,b,class\n", {}, "header but no rows"),
        ("a,b,class\n1,2,x\n3,y\n5,6,x\n", {}, "line 3: 2 fields where the table has 3"),
        ("a,b,class\n1,2,x\n\n3,4,5,y\n5,6,x\n", {}, "line 4: 4 fields"),
        ("a,b,class\n1,2,x\n3,4,y\n5", {}, "line 4: 1 field "),
        ("a,b,class\n1,5,2,x\n3,5,4,y\n5,5,6,x\n", {}, "line 1: 3 names above rows of 4 fields.*quote values"),
        ("1,x\n1,2,x\n3,4,y\n5,6,x\n", {}, "line 1: 2 fields"),
        ("id,a,class\n#1,2,x\n#2,3,4,y\n#3,5,x\n", {}, "line 3: 4 fields"),
        ("a,class\n1,2,x\n3,4,y\n5,6,x\n", {}, "line 1: 2 names above rows of 3 fields.*--target 1.*--header"),
        ('a,class\n1,x\n2,"y\n3,x\n', {}, "line 3: a quote is never closed"),
        ("a,b,a\n1,2,x\n", {}, "duplicate column names: 'a'"),
        ("a,class\n1,x\n", {"target": "clas"}, "did you mean 'class'"),
        ("a,class\n1,x\n", {"ignore": [3]}, "--ignore: no column 3.*from 1 to 2"),
        ("a,class\n1,x\n", {"ignore": ["a"]}, "no feature columns left"),
        ("a,b,class\n1,2,x\n", {"target": 3, "groups": 3}, "is the target"),
        ("a\n1\n2\n", {}, "only one column.*--separator"),
        ("a,class\n1,\n2,?\n", {}, "has no labels"),
        ("a,b\n1,0.5\n2,0.7\n", {}, "'b'.*--target.*continuous"),
        ("Class,a\nx,0.5\ny,0.7\n", {}, "did you mean --target 'Class'"),
        ("a,t,class\n1,2024-01-02,x\n2,13/02/2024,y\n", {"order_by": "t"}, "day from month"),
        ("a,class\n1,x\ninf,y\n", {}, "'a' contains infinity at line 3"),
        ('a,class\n"1,234",x\n12,y\n', {}, "line 2, column 1.*'1,234'.*--decimal"),
        ("a;class\n1.234;x\n987;y\n", {}, "--decimal"),
        ("5,dose,3,1\n1,2,3,0\n9,2,3,1\n4,2,3,0\n", {}, "--header or --no-header"),
        (bytes(range(256)) * 9, {}, "binary file"),
        (b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(3000), {}, "binary file"),
        ("^DATABASE = Geo\n^DATASET = GDS0\n!dataset_title = x\n", {}, "SOFT format"),
        (b"\x89HDF\r\n\x1a\n" + bytes(99), {}, "HDF5"),
        (gzip.compress(b"RDX3\nX\n" + bytes(99), mtime=0), {}, "one of R's own files"),
        ("@relation r\n@attribute bag relational\n@data\n", {}, "line 2.*a plain type"),
        ("1 1:2\n2 1:3\n1,2 1:4\n", {}, "line 3: '1,2'.*multi-label"),
        ("1,3 1:2 3:1\n1,2 1:3\n", {}, "line 1: '1,3'.*multi-label"),
        ('[{"a": 1, "class": "x"}]', {}, "JSON"),
        ("a,class\n1,é\n".encode("cp1252"), {"encoding": "utf-8"}, "not utf-8 text"),
        (gzip.compress(b"a,class\n" + b"1,x\n" * 999, mtime=0)[:-9], {}, "cut off"),
        (b"PAR1\x15 and no more", {}, "cut off"),
        ("a,class\n1,x\n", {"format": "arff"}, "--format"),
        ("1 1:2\n0 2:1\n1 2:1 1:3\n", {}, "line 3.*rising"),
        ("1 1:2\n0 2000000000:1\n", {}, "the limit is 1,000,000"),
        ("a,g,class\n1,,x\n2,p,y\n", {"groups": "g"}, "'g' has no value in 1 row, the first at line 2"),
        ("a,t,class\n1,01/02/2024,x\n2,03/02/2024,y\n", {"order_by": "t"}, "day from month"),
        ("a,t,class\n1,2024-01-02,x\n2,today,y\n", {"order_by": "t"}, "line 3: 'today' cannot be put in order"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_the_file_and_the_cause(write, content, options, message):
    with pytest.raises(InputError) as refusal:
        read(write(content), **options)
    assert re.search(message, spelt(refusal.value.message))
    assert "table.csv" in str(refusal.value)


def test_a_missing_file_a_folder_and_an_archive_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("a.csv", "a,class\n1,x\n")
    with pytest.raises(InputError, match="No such file"):
        read(tmp_path / "none.csv")
    with pytest.raises(InputError, match="folder"):
        read(tmp_path)
    with pytest.raises(InputError, match="unpack it"):
        read(tmp_path / "data.zip")


@pytest.mark.parametrize(
    "option", [{"format": "cvs"}, {"separator": "::"}, {"decimal": ";"}, {"skip_rows": -1}, {"encoding": "zip"}]
)
def test_a_bad_option_is_refused_by_its_flag(option):
    (keyword,) = option
    with pytest.raises(InputError, match=f"^{keyword}=") as refusal:
        ReadOptions(**option)
    assert spelt(refusal.value.message).startswith("--" + keyword.replace("_", "-"))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("MAX_BYTES", gzip.compress(b"1,x\n" * 1000, mtime=0)),
        ("MAX_ROWS", b"1,x\n" * 1000),
        ("MAX_COLUMNS", b"1," * 1000 + b"x\n"),
        ("MAX_CELLS", b"1,2,3,4,x\n" * 50),
        ("MAX_LINE_BYTES", b"1" * 1000),
    ],
    ids=lambda value: str(value)[:14],
)
def test_input_past_a_limit_is_refused(write, monkeypatch, limit, content):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(InputError, match="limit"):
        read(write(content))


def test_too_many_cells_are_refused_before_the_rows_are_parsed(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 2000)
    with pytest.raises(InputError, match="limit is 2,000 cells"):
        read(write("a,b,class\n" + "1,2,x\n" * 500 + "ragged,row\n" + "1,2,y\n" * 500))


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")  # noqa: PTH112
def test_a_pipe_is_read(loans):
    reading, writing = os.pipe()
    os.write(writing, as_csv(loans).encode())
    os.close(writing)
    assert rows_of(read(f"/dev/fd/{reading}")) == loans.to_numpy().tolist()
    os.close(reading)


def test_roles_rows_and_notices_are_reported(write):
    path = write(
        'when,who,Class,x,note\n13/01/2024,007,+1,1,"a\nb"\n\n02/02/2024,7,?,2,\n01/02/2024,7,-1,n.d.,\n1/3/2024,8,1.0,4,\n'
    )
    dataset = read(path, target="class", ignore=["5"], groups=2, order_by="when")
    assert dataset.y.tolist() == [1, -1, 1]
    assert dataset.X.index.tolist() == [2, 6, 7]
    assert dataset.groups.tolist() == ["007", "7", "8"]
    assert dataset.order.astype("datetime64[D]").astype(str).tolist() == ["2024-01-13", "2024-02-01", "2024-03-01"]
    facts = json.loads(json.dumps(describe(dataset, fit_encoding(as_table(dataset.X)))))
    assert (facts["rows"], facts["target"], facts["classes"]) == (3, "Class", {"-1": 1, "1": 2})
    assert facts["columns"] == [{"name": "x", "kind": "numeric", "missing": 1}]
    assert "dropped 1 row with no label" in facts["notices"][0]
    assert "'n.d.' at line 6" in facts["notices"][1]


def test_numbers_give_the_order_as_numbers(write):
    assert read(write("t;x;class\n10;1;a\n9,5;2;b\n"), order_by="t").order.tolist() == [10, 9.5]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["None", "Mild"], ["Mild", "None"]),
        (["01", "1"], ["01", "1"]),
        (["yes"] * 5 + ["no", "Yes"], ["no", "yes"]),
        (["Y", "N"] * 5 + ["y"], ["N", "Y"]),
        (["A"] * 5 + ["a"], ["A", "a"]),
        (["1", "1.0", "0.0", "other"], ["0", "1", "other"]),
    ],
)
def test_labels_keep_their_meaning(write, labels, classes):
    assert sorted(set(read(write(as_csv(pd.DataFrame({"x": 1, "class": labels})))).y)) == classes


def test_read_table_gives_a_frame_and_a_series_and_warns_of_its_guesses(loans, write):
    with pytest.warns(SearchWarning, match="skipped 1 line above the table.*; skip_rows= sets"):
        X, y = read_table(write("Loans\n" + as_csv(loans)), ignore="age")
    pd.testing.assert_frame_equal(X, loans[["income", "city", "balance"]])
    pd.testing.assert_series_equal(y, loans["class"])


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,class\n1,x\n", {"target": "x --y"}, "target=: no column 'x --y' in"),
        ("a;class\n1.234;x\n987;y\n", {}, "with decimal=',' or decimal='.'"),
        ("5,dose,3,1\n1,2,3,0\n9,2,3,1\n4,2,3,0\n", {}, "with header=True or header=False"),
    ],
)
def test_read_table_names_its_keywords_and_not_the_flags(write, content, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_table(write(content), **options)


def test_an_unknown_example_suggests_the_nearest():
    assert example_dataset("breast-cancer").X.shape == (569, 30)
    with pytest.raises(InputError, match="did you mean 'iris'"):
        example_dataset("irsi")


def test_lines_with_and_without_quotes_are_split_as_the_csv_module_splits_them(write):
    numbers = ", ".join(f"{number}.25" for number in range(100))
    header = ",".join(["name", *(f"wave{number}" for number in range(100)), "class"])
    names = ["plain", '"quoted"', '"a,b"', '"a ""b"""', f'"two\n{numbers}\nlines"', '5" pipe', "", '""']
    rows = [f"{name},{numbers},{'ab'[row % 2]}" for row, name in enumerate(names * 2)]
    path = write("\n".join([header, *rows[:9], header, "," * 500, *rows[9:], rows[0] + ",,"]))
    quoted = io.StringIO()
    csv.writer(quoted, quoting=csv.QUOTE_ALL).writerows(csv.reader(io.StringIO(path.read_text())))
    quick, slow = read(path), read(write(quoted.getvalue(), "quoted.csv"))
    pd.testing.assert_frame_equal(quick.X, slow.X)
    assert (quick.y.tolist(), quick.notices) == (slow.y.tolist(), slow.notices) == (list("ab" * 8 + "a"), slow.notices)


def test_a_control_character_in_a_cell_does_not_split_it(write):
    assert rows_of(read(write("x,class\n1,a\x1fb\n2,c\n"), encoding="utf-8")) == [[1, "a b"], [2, "c"]]
    parted = write("x\x1fclass\n1\x1fa\n2\x1fc\n")
    assert rows_of(read(parted, encoding="utf-8", separator="\x1f")) == [[1, "a"], [2, "c"]]
