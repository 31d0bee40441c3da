import pytest

from gasvm_gpu import GASVMClassifier
from gasvm_gpu.base_estimator import settings_of
from gasvm_gpu.engines import sklearn
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.rows import labelled_rows, training_rows
from gasvm_gpu.search.preparation import prepare
from tests.tables import FormulaScorer


@pytest.fixture
def batches(monkeypatch):
    """Puts the formula in the place of the `sklearn` engine's SVMs, and lists each (candidates, task) scored."""
    seen = []

    class Recording(FormulaScorer):
        def score_job(self, job, poll):
            seen.append((job.candidates, job.task))
            return super().score_job(job, poll)

    monkeypatch.setattr(sklearn, "SklearnScorer", Recording)
    return seen


def stage_of(X, y, groups=None, **parameters):
    settings = settings_of(GASVMClassifier(**parameters).set_params(random_state=0))
    return prepare(training_rows(labelled_rows(X, y, settings, groups), settings), settings, Notices()).stage()
