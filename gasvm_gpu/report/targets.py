"""The one place where reports and commands learn which kind of target they have."""

from typing import Any

from gasvm_gpu.report.classes import ClassView
from gasvm_gpu.report.measurements import MeasurementView
from gasvm_gpu.report.target_view import TargetView
from gasvm_gpu.targets import Classes, Measurements

VIEWS: dict[str, type[TargetView]] = {Classes.task: ClassView, Measurements.task: MeasurementView}


def view_of(metrics: Any) -> TargetView:
    return VIEWS[metrics.task](metrics)
