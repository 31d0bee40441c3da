import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gasvm_gpu.report.reports import report_of
from tests.tables import measured, named, planted, quick, quick_regressor

pytestmark = pytest.mark.filterwarnings("ignore::gasvm_gpu.errors.SearchWarning")
SMALL = {"population_size": 2, "max_generations": 1, "C_range": (8, 16), "gamma_range": (0.2, 0.4)}


def test_the_leading_columns_get_the_models_own_answers_for_a_typical_row_in_the_users_units():
    X, y = measured(61, 6)
    X = named(1000 * X).assign(site=np.resize(["u", "v", "v", "v", "w"], 61))
    model = quick_regressor(keep_features=list(X), **SMALL).fit(X, y + 90 * (X["site"] == "w"))
    _, table, *plots = report_of(model).sections["What the columns do"]
    assert (table.title, {plot.title for plot in plots[:2]}, len(plots)) == ("site", {"a", "b"}, 3)
    typical, (curve,) = X.median(numeric_only=True).to_dict() | {"site": "v"}, plots[0].series
    assert_allclose(curve.x[[0, -1]], X[plots[0].title].agg(["min", "max"]))
    assert_allclose(curve.y, model.predict(pd.DataFrame(typical | {plots[0].title: curve.x})))
    assert_allclose([row["0"] for row in table.records], model.predict(pd.DataFrame(typical | {"site": list("uvw")})))


def test_many_classes_get_a_curve_each():
    model = quick(keep_features=[0], max_features=1, **SMALL).fit(*planted(n_columns=2, n_classes=3, shift=3))
    curves = report_of(model).plots["effect_1"].series
    assert [curve.label for curve in curves] == ["0", "1", "2"]
    assert np.argmax([curve.y for curve in curves], axis=0)[[0, -1]].tolist() == [0, 2]
