"""The one place where reports and commands learn which kind of target they have."""

from typing import Any

from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION
from gasvm_gpu.report.classes import ClassView
from gasvm_gpu.report.measurements import MeasurementView
from gasvm_gpu.report.target_view import TargetView

VIEWS: dict[str, type[TargetView]] = {CLASSIFICATION: ClassView, REGRESSION: MeasurementView}


def view_of(metrics: Any) -> TargetView:
    return VIEWS[metrics.task](metrics)
