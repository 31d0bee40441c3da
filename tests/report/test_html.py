from base64 import b64decode
from xml.etree import ElementTree

import pytest

from gasvm_gpu.report.files import write_report
from tests.report.conftest import LABELS, NAMES, Page


@pytest.fixture(scope="module")
def page(searched, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "page.html"
    write_report(searched.result, path)
    return Page(path)


def test_the_answer_comes_first_and_the_provenance_last(page, searched):
    result = searched.result
    headline = f"{result.holdout.metrics.score:.1%} balanced accuracy on held-out rows, against 50.0% for guessing"
    parts = [headline, "Chosen columns", "How sure we are", "Confusion matrix", "ROC curve", "Calibration"]
    parts += ["Parameters", "Settings", "Fitness (optimistic)"]
    places = [page.pieces.index(part) for part in parts]
    assert places == sorted(places) and result.provenance.data_hash in page.pieces[-2]


def test_the_auc_stands_once_and_only_changed_settings_are_listed(page, searched):
    assert " ".join(page.pieces).count(f"{searched.result.holdout.metrics.auc:.3f}") == 1
    assert "population_size" in page.pieces and not {"crossover", "n_elites", "verbose"} & {*page.pieces}
    assert [piece for piece in page.pieces if "optimistic" in piece] == ["Fitness (optimistic)"]


def test_it_needs_no_other_file_and_runs_nothing(page):
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe", "object", "a"}
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == 10
    for source in sources:
        kind, _, content = source.partition(",")
        assert kind == "data:image/svg+xml;base64"
        assert ElementTree.fromstring(b64decode(content)).tag.endswith("svg")


def test_names_and_labels_stay_text(page, searched):
    assert NAMES[0] in searched.result.selected
    assert {*NAMES[:1], *NAMES[2:4], "幅\\x1b[2J", f"{LABELS[0]} (negative)"} <= set(page.pieces)


def test_many_classes_get_a_whole_matrix_and_name_their_average(twelve_classes, tmp_path):
    write_report(twelve_classes, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert sum(tag == "td" and attributes.get("class") == "count" for tag, attributes in page.tags) == 12 * 12
    assert {"Commonest errors", "Each class against the rest"} <= {*page.pieces}
    assert "macro, each class against the rest" in " ".join(page.pieces)
