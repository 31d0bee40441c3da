"""The report of one search."""

from functools import partial
from typing import Any

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.driver.steps import Stop
from gasvm_gpu.evaluation.results import SearchResult, model_figures, selection_frequencies, weight_records
from gasvm_gpu.report import feature_blocks, model_report, run_blocks
from gasvm_gpu.report.content import Axis, Block, Column, Export, Facts, Highlight, Paragraph, RecordTable, Report
from gasvm_gpu.report.formats import duration, significant, whole
from gasvm_gpu.report.front_blocks import front_section, winners_cost
from gasvm_gpu.report.target_view import TargetView, headline
from gasvm_gpu.report.targets import view_of
from gasvm_gpu.wording import counted

_ENDINGS = {
    Stop.GENERATIONS: "the limit",
    Stop.PATIENCE: "then fitness had stopped rising",
    Stop.NO_GAIN: "then the validated score had stopped rising",
    Stop.TIME: "then time ran out",
    Stop.CALLBACK: "then the callback stopped it",
    Stop.INTERRUPT: "then it was interrupted",
}


def search_report(result: SearchResult) -> Report:
    model, held, run = result.model, result.holdout, result.provenance
    title = f"{model_report.model_headline(model)}; its accuracy on new rows is not measured"
    answer = [Paragraph("No rows were held out. To measure the accuracy, hold some out or run gasvm evaluate.")]
    highlights, results = model_report.model_highlights(model), {}
    if held:
        view = view_of(held.metrics)
        claim = view.claim(partial(getattr, held.metrics))
        title = headline(result.verdicts, f"{claim} on held-out rows, with {model_report.chosen_share(model)}")
        answer, highlights = view.in_words(" that the search never saw"), [*_highlights(view), highlights[0]]
        errors = view.error_blocks(held.predictions, {"Model": held.metrics})
        predictions = Export("predictions", ({"fold": 1} | record for record in view.prediction_records(held)))
        results["Results on held-out rows"] = [*view.table(), *errors, predictions]
        results["Probabilities"] = view.probability_blocks()
    answer += [*run_blocks.cost_in_words(winners_cost(result.front), run), *_early_end(result)]
    n_held_out = held.metrics.n_rows if held else 0
    sections = {
        "Notices": run_blocks.notice_blocks(result.notices, held.metrics.warning if held else None),
        "The search": _course(result),
        "Chosen bands": feature_blocks.spectrum_blocks(run.spectrum, [result.selected]),
        "Chosen features": _features(result),
        "Weights": feature_blocks.weight_blocks(weight_records(model)),
        **results,
        **front_section(result.front, model_report.scoring_of(model), result.n_search_rows, n_held_out),
        "Settings and provenance": run_blocks.provenance_blocks(run),
    }
    return Report(run_blocks.subject("Search", run), title, answer, highlights, sections)


def _early_end(result: SearchResult) -> list[Paragraph]:
    if not len(result.found.history):
        return [Paragraph.warning("the search ended within its first generation, so the model is barely tuned.")]
    if result.found.stop == Stop.INTERRUPT:
        after = counted(len(result.found.history), "generation")
        return [Paragraph.warning(f"the search was interrupted after {after}; this is its best so far.")]
    return []


def _highlights(view: TargetView) -> list[Highlight]:
    def highlight(key: str, label: str = "") -> Highlight:
        detail = (key == "auc" and view.metrics.average) or view.interval(key)
        return Highlight(view.shown(key, getattr(view.metrics, key)), label + view.word(key), detail)

    return [*(highlight(key, "Held-out ") for key in view.leading), *view.guessing_highlights(), highlight(view.second)]


def _course(result: SearchResult) -> list[Block]:
    found, run, winner = result.found, result.provenance, model_report.model_facts(result.model)
    if result.model.threshold is not None:
        winner["Threshold"] += ", on the decision value"
        if result.measured_threshold != result.model.threshold:
            winner["Threshold"] += f"; {significant(result.measured_threshold)} before the refit"
    effort = {
        "Rows searched": whole(result.n_search_rows),
        "Generations": f"{whole(len(found.history))} ({_ENDINGS[Stop(found.stop)]})",
        "Chromosomes": whole(found.evaluations),
    }
    figures = model_figures(result.model)
    summary = {
        **picked(found, "C gamma"),
        "n_features": len(result.selected),
        "cost": winners_cost(result.front),
        "optimistic_search_score": figures["search_score"],
        **{key: figures[key] for key in ("fitness", "generations")},
        **picked(found, "evaluations stop"),
        "search_rows": result.n_search_rows,
        "split": result.split,
        "warning": result.holdout and result.holdout.metrics.warning,
        **{
            key: figures[key]
            for key in ("threshold", "validated_score", "validated_error", "scaling", "kernel", "epsilon")
        },
    }
    return [
        Facts({**winner, "Held out": result.split}, half=True),
        Facts(effort, half=True),
        Facts({"Run": f"{duration(run.seconds)} on the {run.engine} engine, seed {run.seed}"}, page=False),
        *run_blocks.convergence_plots([found.history]),
        Export("summary", [summary]),
        Export("history", run_blocks.history_records(found.history, {})),
    ]


def _features(result: SearchResult) -> list[Block]:
    columns, shares = [Column.text("Feature", "feature")], selection_frequencies(result.model)
    if result.found.frequency is not None:
        columns.append(Column.number("Islands that chose it", "selection_frequency", "{:.0%}".format, short="Islands"))
    falls = {each.name: {"importance": each.mean, "importance_std": each.std} for each in result.importance}
    records: list[dict[str, Any]] = [
        {"feature": name, **falls.get(name, {}), "selection_frequency": shares[name]} for name in falls or shares
    ]
    note = "Importance needs held-out rows."
    if falls:
        scoring = model_report.scoring_of(result.model)
        columns.append(feature_blocks.importance_column(records, scoring))
        note = (
            f"Importance is how far {scoring} falls when the feature is shuffled among the held-out rows "
            "(mean ± deviation). Features that stand in for each other can each look unimportant."
        )
    plot = feature_blocks.features_plot(records, "importance", Axis("Fall in held-out score when shuffled"))
    return [RecordTable(records, columns, note=note, csv="features"), *plot]
