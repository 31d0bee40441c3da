"""From any result to its report: the answer, then each of `SECTIONS` that has something to show."""

import math
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import Any

from gasvm_gpu.errors import InputError, counted
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import SearchResult, model_verdicts
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report import feature_blocks, run_blocks, score_blocks
from gasvm_gpu.report.content import Block, Paragraph, Report
from gasvm_gpu.report.error_blocks import probability_blocks
from gasvm_gpu.report.formats import score_format, score_name, spread
from gasvm_gpu.report.measures import with_verdicts
from gasvm_gpu.report.run_blocks import Run

SECTIONS: dict[str, list[Callable[[Run], Iterable[Block]]]] = {
    "Chosen columns": [feature_blocks.chosen, feature_blocks.spectrum, feature_blocks.weights],
    "How sure we are": [run_blocks.notices, score_blocks.measures],
    "Against chance": [score_blocks.covariates, score_blocks.permutations, score_blocks.q_values],
    "Against other methods": [score_blocks.differences, score_blocks.repeats, score_blocks.folds],
    "What the columns do": [feature_blocks.effects],
    "Errors": [score_blocks.errors],
    "Probabilities": [lambda run: probability_blocks(run.view and run.view.metrics)],
    "Other subsets": [feature_blocks.front],
    "The search": [run_blocks.parameters, run_blocks.convergence, run_blocks.provenance, run_blocks.summary],
}


def report_of(result: Any) -> Report:
    """Of a search, an evaluation, a reproduction, or a fitted model or estimator."""
    if not isinstance(result, SearchResult | Evaluation | FittedModel):
        # These imports would add a tenth to a short `gasvm search`.
        from gasvm_gpu.base_estimator import GASVM, model_of
        from gasvm_gpu.evaluation.pipelines import split_pipeline
        from gasvm_gpu.report.reproduction_report import Reproduction, reproduction_report

        if isinstance(result, Reproduction):
            return reproduction_report(result)
        if not isinstance(last := split_pipeline(result)[1], GASVM):
            raise InputError(f"this is a {type(last).__name__}; give a fitted estimator, or the result of evaluate")
        result = model_of(last)
    run = Run(result)
    subject = "Search" if run.search else "Evaluation" if run.evaluation else "Fitted model"
    if run.provenance and run.provenance.source:
        subject += f" on {PurePath(run.provenance.source).name}"
    headline, answer = _answer(run)
    sections = {title: [block for part in parts for block in part(run)] for title, parts in SECTIONS.items()}
    caveat = run.evaluation.caveat if run.evaluation else None
    return Report(subject, headline, [*answer, *run_blocks.early_end(run)], sections, caveat)


def _answer(run: Run) -> tuple[str, list[Paragraph]]:
    if run.evaluation and run.view:
        result, means = run.evaluation, {key: run.evaluation.ga.mean_of(key) for key in run.view.leading}
        rows = "the rows that it was tuned on (optimistic)" if result.caveat else "held-out rows"
        averaged = "; the score is their mean" * (len(result.folds) > 1)
        return run.view.headline(rows, means), run.view.answer(result.split + averaged)
    if run.search and run.view:
        return run.view.headline("held-out rows"), run.view.answer(f"{run.search.split}, which the search never saw")
    assert run.model
    found, verdicts = run.model.found, [f"{verdict} in validation" for verdict in model_verdicts(run.model)]
    text = "No rows were held out. To measure it, use evaluate."
    if math.isfinite(found.validated[0]):
        score = spread(*found.validated, score_format(run.scoring))
        text = f"Inside the search its {score_name(run.scoring)} was validated at {score}. To publish, use evaluate."
    claim = f"a model of {counted(len(run.model.selected), 'column')}, whose score on new rows is not measured"
    return with_verdicts(verdicts, claim), [Paragraph(text)]
