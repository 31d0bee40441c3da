import numpy as np
import pytest

from gasvm_gpu.driver.progress import Progress
from gasvm_gpu.evaluation import baselines
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.search import flow


@pytest.fixture(autouse=True)
def small_grid(monkeypatch):
    """For tests that are not about the grid's points."""
    monkeypatch.setattr(baselines, "GRID_C", np.array([1.0, 16.0]))
    monkeypatch.setattr(baselines, "GRID_GAMMA", np.array([0.5]))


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


@pytest.fixture
def generations(monkeypatch):
    """The generations that were run, in any search. Ctrl-C arrives after every `stop_every` of them."""

    class Seen(list):
        stop_every = 100_000

    def note(self, name, row, is_new, seconds_left):
        seen.extend([row.generation] * is_new)
        if is_new and len(seen) % seen.stop_every == 0:
            raise KeyboardInterrupt

    seen = Seen()
    monkeypatch.setattr(Progress, "generation", note)
    return seen


def timeless(result):
    return result.to_dict() | {"seconds": None, "settings": None}
