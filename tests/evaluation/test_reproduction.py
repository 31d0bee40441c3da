"""OpenML is never contacted: a stand-in takes the place of scikit-learn's `fetch_openml`."""

from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from gasvm_gpu.errors import InputError, Notices, SearchWarning
from gasvm_gpu.evaluation.reproduction import PAPER_SETS, paper_set


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """From an id to what is served under it. Any other id is a network that is down."""
    served = {}

    def fetch_openml(*, data_id, as_frame, return_X_y, cache):
        assert as_frame and return_X_y
        if data_id not in served:
            raise URLError("no route to host")
        return served.pop(data_id)

    monkeypatch.setattr(datasets, "fetch_openml", fetch_openml)
    return served


def credit(n_rows=1000):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(n_rows, 19)).round(3)).add_prefix("a")
    X["purpose"] = pd.Categorical(np.resize(["new car", "radio/tv", "0<=X<200"], n_rows))
    return X, pd.Series(np.resize(["good", "good", "bad"], n_rows), dtype="category")


def test_a_download_is_kept_for_offline_use_and_says_where_it_differs_from_the_paper(openml, tmp_path):
    X, y = openml[31] = credit()
    for download in (True, True, False):
        with pytest.warns(SearchWarning, match="has 20 features, as OpenML's copy does, and the paper's has 24"):
            data = paper_set("german", tmp_path / "data", download, notices=Notices())
        assert data.rows.table.values.to_numpy().tolist() == X.to_numpy().tolist()
        assert (data.rows.y.tolist(), data.positive) == (y.tolist(), "good")


def test_a_download_of_another_shape_is_refused_and_not_kept(openml, tmp_path):
    openml[31] = credit(999)
    with pytest.raises(InputError, match=r"data set 31 has 999 rows.*german has 1,000"):
        paper_set("german", tmp_path, download=True, notices=Notices())
    assert not list(tmp_path.iterdir())


def test_a_failed_download_names_the_cause_and_the_way_out(tmp_path):
    with pytest.raises(InputError, match=r"no route to host.*put iris\.csv in"):
        paper_set("iris", tmp_path, download=True, notices=Notices())


def test_nothing_is_downloaded_unless_asked_for(openml, tmp_path):
    openml[31] = credit()
    with pytest.raises(InputError, match="--download"):
        paper_set("german", tmp_path, download=False, notices=Notices())
    assert 31 in openml


@pytest.mark.parametrize("name", PAPER_SETS)
def test_each_public_file_has_the_papers_shape_and_two_classes_have_a_positive_one(name, data_dir):
    data = paper_set(name, data_dir / "paper", download=False, notices=Notices())
    assert data.rows.table.n_columns == PAPER_SETS[name]["n_features"]
    assert (data.positive is None) == (PAPER_SETS[name]["ga_sensitivity"] is None)
