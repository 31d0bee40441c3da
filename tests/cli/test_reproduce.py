import json

import pandas as pd
import pytest

from gasvm_gpu.cli import run
from tests.evaluation.fixtures import searches, small_grid  # noqa: F401
from tests.tables import named, planted

SMALL = ["--quick", "--population", "3", "--generations", "1", "--engine", "cpu"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Made-up tables with the shapes of German and iris, in the working directory."""
    for name, shape in {"german": (1000, 24, 2), "iris": (150, 4, 3)}.items():
        X, y = planted(*shape, shift=3)
        named(X.round(2)).assign(label=y + 1).to_csv(tmp_path / f"{name}.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def reproduced(capsys, *flags):
    assert run(["reproduce", "--data", ".", "--json", *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_weight_study_and_the_curves_are_those_of_germans_fourth_fold(folder, capsys):
    shown = reproduced(capsys, *SMALL, "--only", "german", "--protocol", "paper")
    (german,) = shown["experiments"]
    fold, study = german["folds"][3], shown["weight_study"]
    assert (german["published"]["ga"]["accuracy"], fold["ga"]["positive"]) == (0.856, 1)
    assert [point["accuracy_weight"] for point in study] == [1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1]
    assert (study[2]["accuracy"], study[2]["fitness"]) == (fold["ga"]["accuracy"], fold["fitness"])
    assert fold["fitness"] == pytest.approx(0.8 * fold["ga"]["search_score"] + 0.2 / fold["ga"]["n_features"])
    assert shown["roc"]["grid"]["auc"] == fold["grid"]["auc"] and "optimistic" in shown["caveat"]


def test_kept_folds_are_not_searched_again_and_more_generations_extend_them(folder, capsys, searches):  # noqa: F811
    def folds(*flags):
        shown = reproduced(capsys, *SMALL, "--only", "iris", *flags)
        return {experiment["protocol"]: experiment["folds"] for experiment in shown["experiments"]}

    first = folds("--checkpoint", "kept")
    assert list(first) == ["paper", "nested"]
    assert folds("--checkpoint", "kept") == first and len(searches) == 8
    assert folds("--checkpoint", "kept", "--generations", "2") == folds("--generations", "2")
    assert folds("--checkpoint", "kept", "--accuracy-weight", "1", "--protocol", "paper")["paper"] != first["paper"]


def test_a_full_run_has_ten_folds_keeps_them_unasked_and_shows_the_published_figures(folder, capsys):
    flags = [*SMALL[1:], "--only", "iris", "--protocol", "paper", "--results", "out"]
    assert run(["reproduce", "--data", ".", *flags]) == 0
    shown = capsys.readouterr()
    assert "optimistic" in shown.out and "97.4" in shown.out and "fold 10/10" in shown.err
    assert len(list((folder / "gasvm-reproduce").iterdir())) == 1
    assert any(len(pd.read_csv(path)) for path in (folder / "out").glob("*.csv"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "germen"], "did you mean 'german'?"),
        (["--only", "german,heart"], "there is no heart.csv"),
        (["--population", "1"], "--population must be a whole number"),
        (["--generations", "0"], "--generations must be a whole number"),
        (["--accuracy-weight", "nan"], "--accuracy-weight must be from 0 to 1"),
        (["--only", "iris", "--engine", "abacus"], "no engine 'abacus'"),
        (["--report", "nowhere/page.html"], "cannot write nowhere/page.html"),
        (["--report", "iris.csv"], "would overwrite"),
        (["--checkpoint", "iris.csv"], "is a file"),
    ],
)
def test_bad_input_is_refused_before_any_search(flags, message, folder, capsys, searches):  # noqa: F811
    assert run(["reproduce", "--data", ".", *flags]) == 2
    assert message in capsys.readouterr().err and not searches
