import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import minmax_scale
from sklearn.svm import SVC

from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.errors import Notices
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.baselines import grid_winner
from gasvm_gpu.features.rows import labelled_rows, training_rows
from tests.tables import planted, quick


def test_the_grid_is_libsvms_with_all_features_and_the_models_folds_scoring_and_weights():
    X, y = planted(60, n_classes=3, shift=1)
    y = (y == 2).astype(int)
    folds, weights = StratifiedKFold(2), {0: 1, 1: 3}
    model = quick(cv=folds, scoring="f1", class_weight=weights, max_features=1)
    steps = grid_winner(settings_of(model), training_rows(labelled_rows(X, y)), None, Notices())
    winner = estimator_of(drive(steps, settings_of(model), Controls()))

    scaled = minmax_scale(X).astype(np.float32)
    scores = {
        (C, gamma): f1_score(y, cross_val_predict(SVC(C=C, gamma=gamma, class_weight=weights), scaled, y, cv=folds))
        for C in (2.0**power for power in range(-5, 17, 2))
        for gamma in (2.0**power for power in range(-15, 5, 2))
    }
    assert (winner.C_, winner.gamma_) == max(scores, key=scores.get)
    assert winner.search_score_ == pytest.approx(max(scores.values()))
    assert winner.support_.all()
