"""The model that is saved is as good as the one that was measured."""

import numpy as np
import pytest

from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.driver.loop import Controls
from gasvm_gpu.errors import Notices, SearchWarning
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.holdout import search_with_holdout
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.suspects import outlier_notices
from gasvm_gpu.features.table import as_table
from gasvm_gpu.model import refit
from tests.tables import named, planted, quick

X, Y = planted(150, 2, shift=3)
NEW = planted(400, 2, seed=1, shift=3)
MODEL = quick(max_generations=1, max_features=1, C_range=(1, 1), gamma_range=(0.3, 0.3))


def search(X):
    return search_with_holdout(settings_of(MODEL), labelled_rows(X, Y), controls=Controls(Notices([].append)))


@pytest.mark.parametrize(("value", "is_named"), [(999999, True), (-9999, True), (120, False)])
def test_a_far_cell_among_the_held_out_rows_does_not_spoil_the_saved_model(value, is_named):
    clean, dirty = search(X), X.copy()
    row, column = clean.holdout.rows[0], clean.found.support.argmax()
    dirty[row, column] = value
    result = search(dirty)
    assert min(result.holdout.metrics.accuracy, estimator_of(result.model).score(*NEW)) > 0.85
    assert sum(f"'x{column}' has {value} at row {row}," in notice for notice in result.notices) == is_named
    assert "keeps the earlier scaling" in result.notices[-1] and not clean.notices


def test_a_refit_that_is_worse_for_any_other_cause_gives_way_to_the_measured_model(monkeypatch):
    fit_model = refit.fit_model

    def upside_down(*arguments):
        model = fit_model(*arguments)
        model.machine.intercepts[:] = 1e3
        return model

    monkeypatch.setattr(refit, "fit_model", upside_down)
    result = search(X)
    assert estimator_of(result.model).score(*NEW) > 0.85
    assert "the model that was measured is kept" in result.notices[-1]


def test_refit_on_rows_with_a_far_cell_keeps_its_scale_and_names_the_cell():
    model, dirty = quick(max_generations=1, keep_features=[0, 1]).fit(named(X), Y), named(X).copy()
    dirty.loc[7] = 999999
    with pytest.warns(SearchWarning) as caught:
        assert model.refit(dirty, Y).score(named(NEW[0]), NEW[1]) > 0.9
    assert "has 999999 at row 7" in str(caught[0].message)


def test_long_tails_rare_flags_and_gaps_are_no_outliers():
    random = np.random.default_rng(0)
    rare, gaps = np.arange(500) < 3, np.where(random.random(500) < 0.9, np.nan, random.random(500))
    table = as_table(np.column_stack([random.lognormal(0, 1.5, (500, 20)), rare, rare * 1e6, gaps]))
    assert outlier_notices(table, fit_encoding(table)) == []
