"""Features in rows, label files, GCT with CLS, GEO and MATLAB: each must give the clean table."""

import gzip
import io
import struct

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

from gasvm_gpu import read_table
from gasvm_gpu.errors import InputError
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.source import ReadOptions
from tests.features.test_matching import ID_COLUMN, Trained
from tests.features.test_reading import read as read_with

SAMPLES = [f"S-{number:02}" for number in range(1, 13)]
X = pd.DataFrame(np.random.default_rng(0).normal(7, 2, (12, 30)).round(2), columns=[f"g{n}_at" for n in range(30)])
Y = list(np.array(["ALL", "AML"])[[0, 0, 1, 0, 1, 1, 0, 1, 0, 0, 1, 0]])
IN_ROWS = X.set_axis(SAMPLES).T.rename_axis("gene")
LABELS = pd.DataFrame({"sample": SAMPLES, "cancer": Y}).iloc[::-1]


def read(path, labels=None, transpose=True, header=None, **roles):
    return read_with(path, transpose=transpose, labels=labels, header=header, **roles)


def assert_clean(dataset, names=X.columns, labels=Y):
    pd.testing.assert_frame_equal(dataset.X.reset_index(drop=True), X.set_axis(names, axis=1))
    assert dataset.y.tolist() == labels


def with_calls():
    parts = [pd.DataFrame({sample: IN_ROWS[sample], "call": list("APM") * 10}) for sample in SAMPLES]
    table = pd.concat(parts, axis=1).reset_index()
    table.insert(0, "Description", ["kinase", "unknown protein"] * 15)
    return table.to_csv(index=False)


@pytest.fixture
def labels(write):
    return write(LABELS.to_csv(index=False), "labels.csv")


MATRICES = {
    "plain": IN_ROWS.to_csv(),
    "no corner": IN_ROWS.rename_axis(None).to_csv(),
    "R": IN_ROWS.to_csv(sep=" ", index_label=False),
    "R's names": IN_ROWS.rename(columns=lambda name: name.replace("-", ".")).to_csv(sep="\t"),
    "German": IN_ROWS.to_csv(sep=";", decimal=","),
    "title": "Study 7\n# normalised\n\n" + IN_ROWS.to_csv(),
    "spare separators": IN_ROWS.to_csv().replace("\n", ",\n"),
    "pandas' index": IN_ROWS.reset_index().to_csv(),
    "names last": IN_ROWS.reset_index()[[*SAMPLES, "gene"]].to_csv(index=False),
    "descriptions and calls": with_calls(),
    "Parquet": IN_ROWS.rename_axis(None).to_parquet(),
}


@pytest.mark.parametrize("name", MATRICES)
def test_genes_in_rows_with_a_label_file(write, labels, name):
    assert_clean(read(write(MATRICES[name]), labels))


def test_read_table_takes_both_and_a_workbook(tmp_path):
    IN_ROWS.to_excel(tmp_path / "genes.xlsx")
    LABELS.assign(age=range(12)).to_excel(tmp_path / "labels.xlsx", index=False)
    table, y = read_table(tmp_path / "genes.xlsx", transpose=True, labels=tmp_path / "labels.xlsx", target="cancer")
    pd.testing.assert_frame_equal(table, X)
    assert y.tolist() == Y


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize("names", [SAMPLES, range(12), None])
def test_the_labels_may_be_a_row(write, first, names):
    table = X.assign(cancer=Y)[["cancer", *X] if first else [*X, "cancer"]]
    text = table.set_axis(names or SAMPLES).T.to_csv(header=names is not None)
    assert_clean(read(write(text), target="cancer"))


def test_numbered_samples_are_no_feature_and_wavelengths_are_names(write):
    names = [f"{850.5 + step}" for step in range(30)]
    spectra = X.set_axis(names, axis=1).set_axis(range(1, 13)).T.rename_axis("nm").to_csv()
    labels = write("".join(f"{number},{label}\n" for number, label in enumerate(Y, 1)), "labels.csv")
    assert_clean(read(write(spectra), labels), names)


def test_a_matrix_without_names_keeps_its_first_sample(write, labels):
    assert_clean(read(write(IN_ROWS.to_csv(index=False)), labels), [f"column_{n}" for n in range(2, 32)])


def test_rows_of_one_name_are_told_apart(write, labels):
    names = ["TP53", "TP53", "TP53.1", "TP53", *X.columns[4:]]
    dataset = read(write(IN_ROWS.set_axis(names).to_csv()), labels)
    assert_clean(dataset, ["TP53", "TP53.2", "TP53.1", "TP53.3", *X.columns[4:]])
    assert "several rows are named 'TP53'" in dataset.notices[0]


@pytest.mark.parametrize(
    "text",
    [
        LABELS.to_csv(index=False, header=False, sep="\t"),
        "Diagnoses\n" + LABELS.to_csv(index=False),
        LABELS.set_index("sample").to_csv(index_label=False, sep=" "),
        "S-99,ALL\n" + LABELS.to_csv(index=False, header=False),
        LABELS.assign(sample=LABELS["sample"].str.lower(), site="Boston").to_csv(index=False),
    ],
)
def test_label_files_as_they_are_written(write, text):
    assert_clean(read(write(IN_ROWS.to_csv()), write(text, "labels.txt")))


def test_a_series_saved_by_pandas_keeps_its_name(write):
    labels = write(pd.Series(Y, SAMPLES, name="cancer").to_csv(), "labels.csv")
    assert_clean(read(write(IN_ROWS.to_csv()), labels, target="cancer"))


def test_a_label_file_gives_groups_and_no_feature(write):
    described = LABELS.assign(patient=[f"P{number // 2}" for number in range(12)], age=range(40, 52))
    labels, table = write(described.to_csv(index=False), "labels.csv"), write(IN_ROWS.to_csv())
    for roles in ({"target": "cancer", "groups": "patient"}, {"target": 2, "groups": "3"}):
        dataset = read(table, labels, order_by="age", **roles)
        assert_clean(dataset)
        assert (dataset.groups[:3].tolist(), dataset.order[:2].tolist()) == (["P5", "P5", "P4"], [51, 50])
    with pytest.raises(InputError, match="described by 'cancer', 'patient', 'age'; choose one with target="):
        read(table, labels)
    with pytest.raises(InputError, match=r"no column 'cancr' in .*labels.csv; did you mean 'cancer'"):
        read(table, labels, target="cancr")


def test_samples_in_rows_are_joined_too_and_their_own_labels_give_way(write, labels):
    table = X.assign(cancer=Y[::-1], sample=SAMPLES)
    assert_clean(read(write(table.to_csv(index=False)), labels, transpose=False))


def test_replicates_share_a_label_and_ask_for_groups(write, labels):
    twice = pd.concat([X.set_axis(SAMPLES)] * 2).rename_axis("vial")
    dataset = read(write(twice.to_csv()), labels, transpose=False)
    assert dataset.y.tolist() == Y * 2
    assert "several rows are of the sample 'S-01'; give groups" in dataset.notices[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (LABELS.iloc[2:], "lacks 2 samples of .*: 'S-11', 'S-12'; add them"),
        (LABELS.iloc[[0, 3, *range(12)]], "names 2 samples more than once: 'S-12', 'S-09'"),
        (LABELS[["cancer"]], "has one column"),
    ],
)
def test_a_label_file_that_does_not_fit_is_refused(write, rows, message):
    with pytest.raises(InputError, match=message):
        read(write(IN_ROWS.to_csv()), write(rows.to_csv(index=False), "labels.csv"))


def test_a_forgotten_flag_is_named(write, labels):
    path = write(IN_ROWS.to_csv())
    with pytest.raises(InputError, match="give transpose=True"):
        read(path, labels, transpose=False)
    with pytest.raises(InputError, match="give labels="):
        read(path)


def gct(version="1.2"):
    table = IN_ROWS.copy()
    if version == "1.3":
        table = pd.concat([pd.DataFrame([Y, range(12)], ["cancer", "age"], SAMPLES), table])
    table.insert(0, "Description", "na")
    return f"#{version}\n30\t12" + "\t1\t2" * (version == "1.3") + "\n" + table.to_csv(sep="\t", index_label="NAME")


def cls(symbols="01", names="ALL AML"):
    return f"12 2 1\n# {names}\n" + " ".join(symbols[label == "AML"] for label in Y) + "\n"


@pytest.mark.parametrize("text", [cls(), cls("12"), cls("ab"), cls(["ALL", "AML"], "AML ALL"), cls("10", "AML ALL")])
def test_gct_with_cls(write, text):
    dataset = read(write(gct().replace("\n", "\t\r\n"), "x.gct"), write(text, "x.cls"), transpose=False)
    assert_clean(dataset)
    assert any("GSEA" in notice for notice in dataset.notices) == (text == cls("10", "AML ALL"))


def test_gct_may_describe_its_samples(write):
    assert_clean(read(write(gct("1.3")), target="cancer"))


def geo(rows=IN_ROWS, **more):
    first = [f"disease state: {label}" if place == 3 else "sex: F" for place, label in enumerate(Y)]
    second = ["" if place == 3 else f"disease state: {label}" for place, label in enumerate(Y)]
    fields = [("title", SAMPLES), ("characteristics_ch1", first), ("characteristics_ch1", second)]
    fields = [(name, cells) for name, lines in more.items() for cells in lines] or fields
    lines = ["\t".join([f"!Sample_{name}", *(f'"{cell}"' for cell in cells)]) + "\n" for name, cells in fields]
    table = rows.set_axis([f"GSM{n}" for n in range(12)], axis=1).to_csv(sep="\t", index_label="ID_REF", quoting=2)
    series = '!Series_title\t"A 5" study"\n\n'
    return series + "".join(lines) + f"!series_matrix_table_begin\n{table}!series_matrix_table_end\n"


def test_a_series_matrix_has_its_target_among_the_characteristics(write, labels):
    path = write(gzip.compress(geo().encode()))
    assert_clean(read(path, transpose=False))
    assert_clean(read(path, target="Disease state", groups="title"))
    assert_clean(read(path, labels))  # joined by the titles


def mat(format="5", **variables):
    savemat(stream := io.BytesIO(), variables, format=format, do_compression=True)
    return stream.getvalue()


CODES = [1 + (label == "AML") for label in Y]
NUMBERED = [f"column_{number}" for number in range(1, 31)]


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X.to_numpy(), "Y": np.c_[CODES].astype(float), "fold": np.arange(12)},
        {"X": X.to_numpy().T, "y": CODES},
        {"X": X.to_numpy(), "Y": np.c_[CODES], "format": "4"},
        {"Xtest": np.ones((40, 30)), "Ytest": np.ones(40), "Xtrain": X.to_numpy(), "Ytrain": CODES},
        {"test_data": np.ones((12, 30)), "test_labels": range(12), "train_data": X.to_numpy(), "train_labels": CODES},
        {"fea": sparse.csc_array(X.to_numpy()), "gnd": np.c_[CODES]},
        {"data": {"X": X.to_numpy(), "Y": np.eye(2)[np.array(CODES) - 1]}},
    ],
)
def test_matlab(write, variables):
    assert_clean(read(write(mat(**variables)), transpose=False), NUMBERED, CODES)


@pytest.mark.parametrize("kind", [object, str])
def test_matlab_with_words(write, kind):
    content = mat(X=X.to_numpy().T, Y=np.array(Y, kind), genes=X.columns.to_numpy(kind))
    assert_clean(read(write(content)))


BROKEN = {
    "states 30 rows by 12 samples, but has 29 by 12": gct().rsplit("g29", 1)[0],
    "has no labels; give a table of them, or a CLS file": gct(),
    "is cut off": geo().rsplit("g29", 1)[0].rstrip('"'),
    "holds no measurements": geo(IN_ROWS.iloc[:0]),
    "Y has the shape": mat(X=X.to_numpy(), Y=CODES[1:]),
    "cannot be read as MATLAB data": mat(X=X.to_numpy(), Y=CODES)[:400],
    "version 7.3": b"MATLAB 7.3 MAT-file" + bytes(600),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_is_refused(write, message):
    with pytest.raises(InputError, match=message):
        read(write(BROKEN[message]), transpose=False)


def test_cls_of_another_table_is_refused(write):
    with pytest.raises(InputError, match=r"has 13 labels and .* has 12 samples"):
        read(write(gct()), write(cls().rstrip() + " 1", "x.cls"))


def test_golubs_genes_in_rows_are_the_clean_table(data_dir, write):
    clean, y = read_table(data_dir / "genes/golub.csv.gz")
    labels = write(y.rename(lambda row: f"p{row}").iloc[::-1].to_csv(), "labels.csv")
    table, found = read_table(write(clean.rename(lambda row: f"p{row}").T.to_csv()), transpose=True, labels=labels)
    pd.testing.assert_frame_equal(table, clean)
    pd.testing.assert_series_equal(found, y)


def test_a_sample_or_a_gene_that_becomes_a_regressions_target_is_pointed_out(write):
    barcodes = [f"TCGA-{letter}" for letter in "ABCDEFGHIJKL"]
    path = write(
        pd.DataFrame(np.random.default_rng(0).normal(7, 2, (300, 12)), None, barcodes)
        .rename("g{}".format)
        .to_csv(index_label="gene")
    )
    assert "give transpose=True" in read(path, transpose=False, task=None).notices[-1]
    assert "the last row, 'g299', is taken as the target" in read(path, task=None).notices[-1]


def later(trained, path, labels=None, **settings):
    return pd.concat(trained.chunks(path, options=ReadOptions(transpose=True, labels=labels), **settings))


BESIDE_SAMPLES = {
    "featureCounts": pd.DataFrame(
        {"Chr": "chr1", "Start": range(30), "End": 99, "Strand": "+", "Length": 7}, X.columns
    ),
    "MaxQuant": pd.DataFrame(
        {"Peptides": 3, "Score": 1.5, "iBAQ S-01": 2e6, "Reverse": "", "id": range(30)}, X.columns
    ),
}


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("kind", BESIDE_SAMPLES)
def test_the_label_file_says_which_columns_are_samples_and_the_model_remembers(write, labels, kind, step):
    path = write(pd.concat([BESIDE_SAMPLES[kind], IN_ROWS][::step], axis=1).to_csv(sep="\t", index_label="Geneid"))
    trained = Trained(path, transpose=True, labels=labels)
    assert_clean(trained.dataset)
    assert later(trained, path, labels)[ID_COLUMN].tolist() == later(trained, path)[ID_COLUMN].tolist() == SAMPLES


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
@pytest.mark.parametrize("index", [{}, {"index_label": "No."}, {"index": False}])
def test_wavelengths_after_an_index_name_the_features(write, labels, index):
    names = [f"{900.5 + 4 * step}" for step in range(30)]
    path = write(IN_ROWS.set_axis(names).reset_index(names="Wavelength (nm)").to_csv(**index))
    trained = Trained(path, transpose=True, labels=labels)
    assert_clean(trained.dataset, names)
    assert later(trained, path)[ID_COLUMN].tolist() == SAMPLES


def test_numbers_name_the_genes_of_a_count_table_and_a_column_id_is_no_sample(write):
    names = [str(7157 + 3 * number) for number in range(30)]
    about = pd.DataFrame({"Chr": "1;1", "Start": [f"{name};9" for name in names], "id": range(30)}, names)
    path = write(pd.concat([about, IN_ROWS.set_axis(names)], axis=1).to_csv(sep="\t", index_label="Geneid"))
    assert_clean(read(path, write(LABELS.rename(columns={"sample": "id"}).to_csv(index=False), "labels.csv")), names)


def test_a_second_row_of_wavelengths_is_no_sample(write):
    axis = np.arange(10_000, 7000, -100)
    top = pd.DataFrame([1e7 / axis], ["Wavelength"], axis)
    text = pd.concat([top, X.set_axis(Y).set_axis(axis, axis=1)]).to_csv(index_label="Wavenumber")
    assert_clean(read(write(text), transpose=False, target=1), list(map(str, axis)))


@pytest.mark.parametrize("end", [",\n", "\n"])
def test_the_last_sample_of_a_label_file_may_have_a_space_and_no_label(write, end):
    labels = write(LABELS.to_csv(index=False) + "pooled control" + end, "labels.csv")
    dataset = read(write(IN_ROWS.assign(**{"pooled control": 1.5}).to_csv()), labels)
    assert_clean(dataset)
    assert dataset.unlabelled == 1


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_rows_of_one_name_are_matched_only_in_the_training_order(write, labels):
    rows = IN_ROWS.rename({"g0_at": "TP53", "g9_at": "TP53"})
    trained = Trained(write(rows.to_csv(), "train.csv"), transpose=True, labels=labels)
    assert later(trained, write(rows.to_csv()))["TP53.1"].tolist() == X["g9_at"].tolist()
    for other in (rows.iloc[::-1], rows.iloc[1:]):
        with pytest.raises(InputError, match="several rows share the name of 'TP53'"):
            later(trained, write(other.to_csv()), selected=np.arange(30) < 1)
    assert later(trained, write(rows.iloc[::-1].to_csv()), selected=np.arange(30) == 1)["g1_at"].iloc[0] == X.iloc[0, 1]


def test_the_null_of_gct_is_a_gap(write):
    dataset = read(write(gct("1.3").replace("\tALL\tALL", "\t-666\tALL", 1)), target="cancer")
    assert (dataset.y.tolist(), dataset.unlabelled) == (Y[1:], 1)


SEXES = ["F", "M"] * 6
CHARACTERISTICS = {
    "no keys": ("characteristics.1", [SEXES, Y]),
    "packed": ("status", [[f"sex: {sex}; status: {label}; age: 40" for sex, label in zip(SEXES, Y, strict=True)]]),
    "packed with commas": ("status", [[f"status: {label}, age (y): 40" for label in Y]]),
    "equals signs": ("status", [[f"age=40;status={label}" for label in Y]]),
    "case": ("status", [[f"{key}: {label}" for key, label in zip(["Status", "status"] * 6, Y, strict=True)]]),
    "quote marks": ("status", [["height: 5'2\""] * 12, [f"status: {label}" for label in Y]]),
    "carriage returns": ("status", [["kit: v2\r"] * 12, [f"status: {label}\r" for label in Y]]),
}


@pytest.mark.parametrize("kind", CHARACTERISTICS)
def test_characteristics_as_they_are_written(write, kind):
    target, lines = CHARACTERISTICS[kind]
    assert_clean(read(write(geo(characteristics_ch1=lines)), target=target))


def test_a_colon_within_a_value_starts_no_characteristic(write):
    lines = ["Tg(fli1:EGFP); Tg(gata1:dsRed)", "wild type"] * 6
    assert read(write(geo(characteristics_ch1=[[f"line: {line}" for line in lines]]))).y.tolist() == lines


def test_a_column_of_matlabs_y_can_be_the_target(write):
    path = write(mat(X=X.to_numpy(), Y=np.c_[np.arange(12) / 7, CODES]))
    assert_clean(read(path, transpose=False, target="Y_2"), NUMBERED, CODES)
    with pytest.raises(InputError, match="described by 'Y_1', 'Y_2'; choose one with target="):
        read(path, transpose=False)


def test_the_target_chooses_matlabs_matrix(write):
    path = write(mat(Xtrain=np.ones((12, 30)), Ytrain=range(12), Xtest=X.to_numpy(), Ytest=CODES))
    assert_clean(read(path, transpose=False, target="Ytest"), NUMBERED, CODES)


def matlab_object(name):
    """A string, as MATLAB stores one: an opaque array with three names and a matrix that points into the workspace."""

    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def flags(kind):
        return element(6, struct.pack("<II", kind, 0))

    pointer = flags(13) + element(5, struct.pack("<ii", 6, 1)) + element(1, b"") + element(6, bytes(24))
    names = b"".join(element(1, word) for word in (name, b"MCOS", b"string"))
    return element(14, flags(17) + names + element(14, pointer))


def test_matlabs_objects_are_left_out_or_named_as_the_cause(write):
    content = mat(X=X.to_numpy(), Y=CODES) + matlab_object(b"names") + matlab_object(b"when")
    assert_clean(read(write(content), transpose=False), NUMBERED, CODES)
    with pytest.raises(InputError, match="convert it with cellstr"):
        read(write(mat(X=X.to_numpy()) + matlab_object(b"Y")), transpose=False)


@pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
def test_python_refuses_rows_of_one_name_in_another_order(write, labels):
    rows = IN_ROWS.rename({"g0_at": "TP53", "g9_at": "TP53"})
    trained = Trained(write(rows.to_csv(), "train.csv"), transpose=True, labels=labels)
    same, other = (read_table(write(each.to_csv()), transpose=True, labels=labels)[0] for each in (rows, rows[::-1]))
    np.testing.assert_array_equal(trained.encoding.transform(as_table(same)), trained.matrix)
    with pytest.raises(InputError, match="several rows share the name of 'TP53'"):
        trained.encoding.transform(as_table(other))
