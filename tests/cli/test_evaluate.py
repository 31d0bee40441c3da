import json

import numpy as np
import pandas as pd
import pytest

from gasvm_gpu import evaluate, read_table
from gasvm_gpu.cli import run
from gasvm_gpu.estimator import GASVMClassifier
from tests.evaluation.fixtures import searches, small_grid  # noqa: F401
from tests.tables import planted

NAMES = ["<script>", "[red]", "$x^$"]
SMALL = ["--population", "4", "--generations", "2", "--cv", "2", "--engine", "cpu"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    X, y = planted(60, 3, shift=1)
    frame = pd.DataFrame(X.round(3), columns=NAMES).assign(day=np.arange(60)[::-1] // 3, label=np.where(y, "b", "a"))
    monkeypatch.chdir(tmp_path)
    frame.to_csv("rows.csv", index=False)
    return frame


def evaluated(capsys, *flags):
    assert run(["evaluate", "rows.csv", *SMALL, "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_json_is_what_python_gives(capsys):
    shown = evaluated(capsys, "--folds", "2", "--repeats", "2", "--seed", "4", "--pos-label", "a")
    model = GASVMClassifier(population_size=4, max_generations=2, cv=2, engine="cpu", pos_label="a")
    expected = evaluate(model, *read_table("rows.csv"), cv=2, repeats=2, random_state=4).to_dict()
    for key in ("protocol", "wilcoxon_p", "folds", "ga", "grid", "features", "stability", "data_hash"):
        assert shown[key] == expected[key]
    assert (shown["data"]["rows"], shown["ga"]["pooled"]["positive"]) == (60, "a")


def test_order_by_makes_outer_and_inner_folds_look_forward(table, capsys, searches):  # noqa: F811
    shown = evaluated(capsys, "--folds", "3", "--order-by", "day")
    assert [fold["train_rows"] for fold in shown["folds"]] == [15, 30, 45]
    for parameters, values, _ in searches:
        days = table["day"].to_numpy()[values.index - 2]
        assert days.max() == len(values) // 3 - 1
        assert all(days[train].max() < days[test].min() for train, test in parameters["cv"])


def test_groups_are_what_the_interval_counts(capsys):
    assert evaluated(capsys, "--folds", "2", "--groups", "day")["ga"]["pooled"]["interval_count"] == 20


def test_a_test_file_is_the_one_fold_and_is_never_trained_on(table, capsys):
    table[:7].to_csv("test.csv", index=False)
    table[7:].to_csv("rows.csv", index=False)
    (fold,) = evaluated(capsys, "--test", "test.csv")["folds"]
    assert (fold["train_rows"], fold["test_rows"]) == (53, 7)


def test_a_test_file_that_shares_a_group_is_refused(table, capsys):
    table[:7].to_csv("test.csv", index=False)
    table[7:].to_csv("rows.csv", index=False)
    assert run(["evaluate", "rows.csv", *SMALL, "--test", "test.csv", "--groups", "day"]) == 2
    assert "holds out the group '17', which is trained on" in capsys.readouterr().err


def test_test_rows_that_were_trained_on_are_left_out_or_refused(table, capsys):
    flags = ["evaluate", "rows.csv", *SMALL, "--test", "test.csv"]
    table[:7].to_csv("test.csv", index=False)
    assert run(flags) == 2
    assert "all the test rows are copies of training rows" in capsys.readouterr().err
    table[:-5].to_csv("rows.csv", index=False)
    table[-12:].to_csv("test.csv", index=False)
    assert run([*flags, "--json"]) == 0
    output = capsys.readouterr()
    assert "leaves out 7 of the 12 test rows" in output.err
    assert json.loads(output.out)["ga"]["pooled"]["rows"] == 5


def test_a_test_file_without_the_groups_draws_a_warning(table, capsys):
    table[:7].drop(columns="day").to_csv("test.csv", index=False)
    assert run(["evaluate", "rows.csv", *SMALL, "--test", "test.csv", "--groups", "day", "--independent-rows"]) == 0
    assert "test.csv gives no column 'day'" in capsys.readouterr().err


def test_every_view_of_the_paper_protocol_says_that_it_is_optimistic_and_keeps_names_as_text(tmp_path, capsys):
    flags = ["--folds", "2", "--protocol", "paper", "--report", "page.html", "--results", "out"]
    assert run(["evaluate", "rows.csv", *SMALL, *flags, "--keep-features", "1,2,3"]) == 0
    terminal, page = capsys.readouterr().out, (tmp_path / "page.html").read_text(encoding="utf-8")
    tables = [path.read_text(encoding="utf-8") for path in (tmp_path / "out").iterdir() if path.suffix != ".png"]
    assert tables and all("optimistic" in view for view in (terminal, page, *tables))
    assert all(name in terminal for name in NAMES)
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_a_checkpoint_spares_the_second_run_its_searches(capsys, searches):  # noqa: F811
    first, second = (evaluated(capsys, "--folds", "2", "--checkpoint", "kept") for _ in range(2))
    assert first["folds"] == second["folds"] and len(searches) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--folds", "1"], "two or more"),
        (["--test", "rows.csv", "--folds", "3"], "cannot go with --folds"),
        (["--order-by", "day", "--repeats", "2"], "leave it at 1"),
        (["--report", "nowhere/page.html"], "cannot write nowhere/page.html"),
        (["--results", "rows.csv/out"], "is a file"),
        (["--checkpoint", "rows.csv"], "would overwrite"),
    ],
)
def test_bad_input_is_refused_before_any_search(flags, message, capsys, searches):  # noqa: F811
    assert run(["evaluate", "rows.csv", *SMALL, *flags]) == 2
    assert message in capsys.readouterr().err and not searches
