"""Every command reads genes in rows, with their labels in another file, as it reads the clean table."""

from pathlib import Path

import pytest

from tests.cli.conftest import TINY
from tests.features.test_expression import IN_ROWS, LABELS, SAMPLES, X, Y, cls, gct

PUBLISHED = ["genes.csv", "--transpose", "--labels", "labels.csv"]


@pytest.fixture(autouse=True)
def files(gasvm):
    X.assign(cancer=Y).to_csv("clean.csv", index=False)
    IN_ROWS.to_csv("genes.csv")
    LABELS.to_csv("labels.csv", index=False)


def test_search_predict_and_refit(gasvm):
    clean = gasvm("search", "clean.csv", *TINY, "--out", "clean.gasvm", "--json").json
    found = gasvm("search", *PUBLISHED, *TINY, "--out", "m.gasvm", "--json").json
    assert [found[key] for key in ("C", "gamma", "selected")] == [clean[key] for key in ("C", "gamma", "selected")]
    expected = gasvm("predict", "clean.gasvm", "clean.csv", "--decision", "--json").json
    expected["output"]["sample"] = SAMPLES
    assert gasvm("predict", "m.gasvm", *PUBLISHED, "--decision", "--json").json == expected
    for flags in ([], ["--transpose"]):
        assert (
            gasvm("predict", "m.gasvm", "genes.csv", *flags, "--decision", "--json").json["output"]
            == expected["output"]
        )
    IN_ROWS.iloc[::-1, [4]].to_csv("one.csv")
    one = gasvm("predict", "m.gasvm", "one.csv", "--transpose", "--decision", "--json").json["output"]
    assert one == {name: pytest.approx(values[4:5]) for name, values in expected["output"].items()}
    refitted = gasvm("refit", "m.gasvm", *PUBLISHED, "--out", "r.gasvm", "--json").json
    assert refitted["columns"] == gasvm("inspect", "clean.gasvm", "--json").json["columns"]


def test_test_rows_need_a_cls_file_of_their_own(gasvm):
    Path("a.gct").write_text(gct())
    Path("a.cls").write_text(cls())
    Path("b.cls").write_text(cls("10"))
    command = ["search", "a.gct", "--labels", "a.cls", "--independent-rows", "--test", "a.gct", *TINY, "--json"]
    assert "--test-labels" in gasvm(*command).refusal
    right, swapped = (gasvm(*command, "--test-labels", name).json["holdout"]["accuracy"] for name in ("a.cls", "b.cls"))
    assert right > 0.5 and right + swapped == pytest.approx(1)


def test_the_label_file_is_never_overwritten(gasvm):
    for command in (["search"], ["refit", "m.gasvm"]):
        assert "would overwrite" in gasvm(*command, *PUBLISHED, "--out", "labels.csv").refusal


def test_ranges_choose_columns(gasvm):
    ranges = ["--ignore", "g5_at:g29_at", "--keep-features", "g3_at:cancer", "--max-features", "2"]
    found = gasvm("search", "clean.csv", *ranges, *TINY, "--json").json
    assert (len(found["data"]["columns"]), found["selected"]) == (5, ["g3_at", "g4_at"])
    assert "runs backwards" in gasvm("search", "clean.csv", "--feature-groups", "4:2").refusal
