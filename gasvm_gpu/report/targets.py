"""What a report is about, and the one place where reports and commands learn which kind of target they have."""

from typing import Any

from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import Provenance, SearchResult
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.classes import ClassView
from gasvm_gpu.report.formats import name
from gasvm_gpu.report.measurements import MeasurementView
from gasvm_gpu.report.survival import SurvivalView
from gasvm_gpu.report.target_view import TargetView

VIEWS: dict[str, type[TargetView]] = {CLASSIFICATION: ClassView, REGRESSION: MeasurementView, SURVIVAL: SurvivalView}


def view_of(metrics: Any) -> TargetView:
    return VIEWS[metrics.task](metrics)


class Run:
    """A search, an evaluation or a fitted model alone, with None for each part that it lacks."""

    def __init__(self, result: SearchResult | Evaluation | FittedModel) -> None:
        self.search = result if isinstance(result, SearchResult) else None
        self.evaluation = result if isinstance(result, Evaluation) else None
        self.provenance: Provenance | None = getattr(result, "provenance", None)
        self.notices: tuple[str, ...] = getattr(result, "notices", ())
        self.model: FittedModel | None = None
        if isinstance(result, Evaluation):
            self.scoring, metrics = result.scoring, result.ga.pooled
        else:
            self.model = result.model if isinstance(result, SearchResult) else result
            self.scoring = name(getattr(self.model.settings.scoring, "__name__", self.model.settings.scoring))
            metrics = self.search and self.search.holdout and self.search.holdout.metrics
        self.view = view_of(metrics) if metrics else None  # of all the held-out rows
