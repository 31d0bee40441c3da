"""From any result to its report."""

from typing import Any

from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import SearchResult
from gasvm_gpu.report.content import Report
from gasvm_gpu.report.evaluation_report import evaluation_report
from gasvm_gpu.report.model_report import model_report
from gasvm_gpu.report.search_report import search_report


def report_of(result: Any) -> Report:
    """Of a search, an evaluation, a reproduction, or a fitted estimator."""
    if isinstance(result, SearchResult):
        return search_report(result)
    if isinstance(result, Evaluation):
        return evaluation_report(result)
    # These imports would add a tenth to a short `gasvm search`.
    from gasvm_gpu.base_estimator import GASVM, model_of
    from gasvm_gpu.evaluation.pipelines import split_pipeline
    from gasvm_gpu.report.reproduction_report import Reproduction, reproduction_report

    if isinstance(result, Reproduction):
        return reproduction_report(result)
    if not isinstance(model := split_pipeline(result)[1], GASVM):
        raise InputError(
            f"this is a {type(model).__name__}; give a fitted estimator of ours, or the result of evaluate"
        )
    return model_report(model_of(model))
