import pytest

from gasvm_gpu.engines import sklearn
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
