import re
from dataclasses import replace

import numpy as np
import pytest

from gasvm_gpu import GASVMClassifier
from gasvm_gpu.errors import SearchWarning
from gasvm_gpu.search import flow

QUICK = {"engine": "cpu", "n_jobs": 1, "random_state": 0, "scaling": "minmax", "cv": 3}
X = np.random.default_rng(0).normal(size=(1300, 30))
JOINT = (X[:, [4, 17, 23]].prod(axis=1) > 0) * 1


@pytest.fixture
def blind_filters(monkeypatch):
    """They rank the columns as they stand."""

    def ranks(self, stage, filters, islands):
        yield from ()
        return np.tile(np.arange(len(stage.genes), dtype=np.int32), (len(filters), len(islands), 1))

    monkeypatch.setattr(flow.Prepared, "ranks", ranks)


def test_a_large_population_finds_three_columns_that_matter_only_together(blind_filters, tmp_path):
    model = GASVMClassifier(population_size=600, **QUICK)
    assert np.flatnonzero(model.fit(X[:300], JOINT[:300]).support_).tolist() == [4, 17, 23]
    assert 0.75 < model.validated_score_ < model.score(X[300:], JOINT[300:])  # the islands have fewer rows
    unbroken = model.front_
    model.fit(X[:300], JOINT[:300], checkpoint=tmp_path / "run", callback=lambda row: True)
    assert model.fit(X[:300], JOINT[:300], checkpoint=tmp_path / "run").front_.equals(unbroken)


def test_a_set_that_one_island_found_wins_and_is_validated_on_that_islands_fold_alone(blind_filters, monkeypatch):
    def vote(self):
        yield from ()
        ranks = np.tile(np.arange(30, dtype=np.int32), (5, 1))
        ranks[2] = np.argsort(np.r_[[4, 17, 23], np.delete(np.arange(30), [4, 17, 23])])
        return ranks

    found, fit_model = [], flow.fit_model
    monkeypatch.setattr(flow.Populations, "vote", vote)
    monkeypatch.setattr(flow, "fit_model", lambda *given: found.append(replace(given[1])) or fit_model(*given))
    model = GASVMClassifier(**QUICK).fit(X[:600], JOINT[:600])
    assert np.flatnonzero(model.support_).tolist() == [4, 17, 23]
    assert len(found[0].islands) == 1
    assert model.front_.query("winner")["validated_error"].item() > np.sqrt(0.9 * 0.1 / 600) * 1.5


def test_on_noise_a_large_population_stays_at_chance_and_says_what_it_covered():
    shares, validated = [], []
    for size in (16, 400):
        with pytest.warns(SearchWarning, match="ended at chance.*population_size=") as heard:
            model = GASVMClassifier(population_size=size, **QUICK).fit(X[:200], np.arange(200) % 2)
        shares.append(max(int(found[1]) for each in heard if (found := re.search(r"(\d+)% of all", str(each.message)))))
        validated.append(model.validated_score_)
    assert shares[0] < shares[1] == 100 and max(validated) < 0.56
