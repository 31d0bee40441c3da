import numpy as np
import pytest

from gasvm_gpu.evaluation import grid
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.search import flow


@pytest.fixture(autouse=True)
def small_grid(monkeypatch):
    """For tests that are not about the grid's points."""
    monkeypatch.setattr(grid, "GRID_C", np.array([1.0, 16.0]))
    monkeypatch.setattr(grid, "GRID_GAMMA", np.array([0.5]))


@pytest.fixture
def searches(monkeypatch):
    """Each search as it begins: the model, its training rows and their groups."""
    seen, prepare = [], flow.prepare

    def watched(training, settings, *more):
        folds = inner_splits(training, settings.cv, settings.random_state)
        seen.append(
            (
                settings.parameters() | ({} if training.times is None else {"cv": folds}),
                training.table.values,
                training.groups,
            )
        )
        return prepare(training, settings, *more)

    monkeypatch.setattr(flow, "prepare", watched)
    return seen


def timeless(result):
    return result.to_dict() | {"seconds": None, "settings": None}
