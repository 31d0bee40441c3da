"""From any result to its report."""

import re
from typing import TYPE_CHECKING, TypeAlias

from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.results import SearchResult
from gasvm_gpu.report.content import Plot, Report
from gasvm_gpu.report.search_report import search_report

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from gasvm_gpu.evaluation.fold_results import Evaluation
    from gasvm_gpu.evaluation.reproduction import Reproduction

Result: TypeAlias = "SearchResult | Evaluation | Reproduction | BaseEstimator"


def report_of(result: Result) -> Report:
    return search_report(result) if isinstance(result, SearchResult) else _other_report(result)


def _other_report(result: Result) -> Report:
    """Its imports would add a tenth to a short `gasvm search`."""
    from gasvm_gpu.base_estimator import GASVM, model_of
    from gasvm_gpu.evaluation.fold_results import Evaluation
    from gasvm_gpu.evaluation.pipelines import split_pipeline
    from gasvm_gpu.evaluation.reproduction import Reproduction
    from gasvm_gpu.report.evaluation_report import evaluation_report
    from gasvm_gpu.report.model_report import model_report
    from gasvm_gpu.report.reproduction_report import reproduction_report

    if isinstance(result, Evaluation):
        return evaluation_report(result)
    if isinstance(result, Reproduction):
        return reproduction_report(result)
    if not isinstance(model := split_pipeline(result)[1], GASVM):
        raise InputError(
            f"this is a {type(model).__name__}; give a fitted estimator of ours, or the result of evaluate"
        )
    return model_report(model_of(model))


def plots_of(report: Report) -> dict[str, Plot]:
    """By the stems of their files."""
    plots = (block for section in report.sections for block in section.blocks if isinstance(block, Plot))
    return {plot.name or re.sub(r"\W+", "_", f"{plot.y.label} by {plot.x.label}".lower()): plot for plot in plots}
