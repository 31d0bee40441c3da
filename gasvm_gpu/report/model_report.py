"""A fitted model alone, which has no held-out rows: its report, and its summary for `gasvm inspect`."""

import math
from typing import Any

from gasvm_gpu.core.identity import described
from gasvm_gpu.core.json_types import as_json, picked
from gasvm_gpu.evaluation.measuring import front_points
from gasvm_gpu.evaluation.results import model_figures, model_verdicts, selection_frequencies, weight_records
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.content import Axis, Block, Column, Facts, Highlight, Paragraph, RecordTable, Report
from gasvm_gpu.report.data_blocks import values_in_words
from gasvm_gpu.report.feature_blocks import features_plot, weight_blocks
from gasvm_gpu.report.formats import name, percent, score_format, significant, spread, whole
from gasvm_gpu.report.front_blocks import front_section
from gasvm_gpu.report.run_blocks import convergence_plots
from gasvm_gpu.report.target_view import headline
from gasvm_gpu.report.targets import VIEWS
from gasvm_gpu.wording import counted


def model_report(model: FittedModel) -> Report:
    found, scoring = model.found, scoring_of(model)
    answer = "No rows were held out, so its score on new rows is unknown: evaluate gives that."
    if math.isfinite(found.validated[0]):
        score = spread(*found.validated, score_format(scoring))
        answer = f"Validated inside the search, its {scoring} is {score}. For a figure to publish, use evaluate."
    sections = {
        "Chosen features": _features(model),
        "Weights": weight_blocks(weight_records(model)),
        "The search": convergence_plots([found.history]),
        **front_section(front_points(model), scoring),
    }
    return Report("Fitted model", model_headline(model), [Paragraph(answer)], model_highlights(model), sections)


def model_headline(model: FittedModel) -> str:
    verdicts = [f"{verdict} in validation" for verdict in model_verdicts(model)]
    return headline(verdicts, f"{'the' if verdicts else 'The'} search chose {chosen_share(model)}")


def chosen_share(model: FittedModel) -> str:
    return f"{whole(len(model.selected))} of {counted(len(model.found.support), 'feature')}"


def scoring_of(model: FittedModel) -> str:
    return name(getattr(model.settings.scoring, "__name__", model.settings.scoring))


def model_highlights(model: FittedModel) -> list[Highlight]:
    features = Highlight(whole(len(model.selected)), "Features chosen", f"of {whole(len(model.found.support))}")
    return [features, *(Highlight(value, label) for label, value in _parameters(model).items())]


def model_facts(model: FittedModel) -> dict[str, str]:
    found, show = model.found, score_format(scoring_of(model))
    validated = {"Validated score": f"{spread(*found.validated, show)} (on rows kept from each island)"}
    score = f"{show(found.score)} (optimistic: it steered the search)" if math.isfinite(found.score) else "none"
    facts = {**_parameters(model), "Scaling": found.scaling, "Search score": score}
    return validated | facts if math.isfinite(sum(found.validated)) else facts


def model_summary(model: FittedModel) -> dict[str, Any]:
    """In JSON's types. A key that only another kind of target has is None."""
    return {
        "target": model.origin.target,
        "task": model.settings.task,
        **dict.fromkeys(("classes", "interval")) | VIEWS[model.settings.task].model_summary(model)[0],
        **model_figures(model),
        "verdicts": model_verdicts(model),
        "columns": [picked(each, "name kind") | {"values": values_in_words(each)} for each in model.selected],
        "input_columns": len(model.found.support),
        "probability": model.kind.has_classes and model.calibration is not None,
        "front": as_json(front_points(model)),
        "support_vectors": len(model.machine.vectors),
        **picked(model.found, "engine seed"),
        "settings": described(model.settings.parameters()),
    }


def summary_blocks(model: FittedModel) -> list[Block]:
    found, summary = model.found, model_summary(model)
    facts = {
        "Target": model.origin.target or "not recorded",
        **VIEWS[model.settings.task].model_summary(model)[1],
        **model_facts(model),
        "Features": f"{len(model.selected):,} of {len(found.support):,}",
        "Support vectors": whole(len(model.machine.vectors)),
        "Search": f"{counted(len(found.history), 'generation')} on {found.engine}, seed {found.seed}",
        "Ended by": found.stop,
    }
    columns = [Column.text("Selected column", "name"), Column.text("Kind", "kind"), Column.text("Values", "values")]
    return [
        *(Paragraph.warning(f"in validation the model is {verdict}.") for verdict in summary["verdicts"]),
        Facts(facts),
        RecordTable(summary["columns"], columns, limit=len(model.selected)),
        *weight_blocks(summary["weights"]),
        *(block for blocks in front_section(front_points(model), scoring_of(model)).values() for block in blocks),
        Facts({setting: name(value) for setting, value in summary["settings"].items() if value is not None}),
    ]


def _parameters(model: FittedModel) -> dict[str, str]:
    """The linear kernel has no gamma, and the usual kernel goes without saying."""
    found, kernel = model.found, model.machine.kernel
    shape = f", of degree {kernel.degree} with coef0 {kernel.coef0:g}" if kernel.name == "poly" else ""
    gamma = found.gamma if "gamma" in kernel.uses else None
    values = {"C": found.C, "gamma": gamma, "epsilon": found.epsilon, "Threshold": model.threshold}
    shown = {label: significant(value) for label, value in values.items() if value is not None}
    return shown if kernel.name == "rbf" else {"Kernel": kernel.name + shape} | shown


def _features(model: FittedModel) -> list[Block]:
    columns, shares = [Column.text("Feature", "feature"), Column.text("Kind", "kind")], selection_frequencies(model)
    ranked = sorted(model.selected, key=lambda feature: -(shares[feature.name] or 0))
    records = [{"feature": each.name, "kind": each.kind, "share": shares[each.name]} for each in ranked]
    if model.found.frequency is not None:
        columns.append(Column.number("Islands that chose it", "share", percent, bar=lambda row: row["share"]))
    plot = features_plot(records, "share", Axis("Islands that chose it", "rate"))
    return [RecordTable(records, columns, limit=15), *plot]
