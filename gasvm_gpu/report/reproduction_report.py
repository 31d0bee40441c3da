"""The report of the paper's experiments, beside the published figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.reproduction import Experiment, Reproduction
from gasvm_gpu.report import content
from gasvm_gpu.report.classes import roc_blocks
from gasvm_gpu.report.comparison_blocks import METHODS, SIGNIFICANCE
from gasvm_gpu.report.content import Axis, Block, Column, Export, Highlight, Paragraph, Record, RecordTable, Report
from gasvm_gpu.report.evaluation_report import fold_records, prediction_records
from gasvm_gpu.report.formats import Format, decimal, p_value, percent, tenths
from gasvm_gpu.report.run_blocks import settings_blocks
from gasvm_gpu.report.target_view import INTERVAL, ends
from gasvm_gpu.targets.class_metrics import OUTCOMES
from gasvm_gpu.wording import counted

_TITLES = {"paper": "The paper protocol (optimistic)", "nested": "The nested protocol: what holds on new rows"}


def reproduction_report(result: Reproduction) -> Report:
    sections = {_TITLES[protocol]: _tables(result.under(protocol)) for protocol in result.protocols}
    if fold := result.roc_fold:
        curves = roc_blocks({"GA": fold.ga.metrics, "Grid": fold.grid.metrics})
        sections["German's fold 4 under the paper protocol (optimistic)"] = curves
    sections["The weight study on German's fold 4 (optimistic)"] = _weight_study(result)
    runs = {experiment.name: experiment.evaluation.provenance for experiment in result.experiments}
    run = {f"hash_of_{name}": each.data_hash for name, each in runs.items()}
    run |= {"engine": ", ".join(sorted({each.engine for each in runs.values()})), "seconds": f"{result.seconds:.1f}"}
    sections["Settings and provenance"] = [*_exports(result), *settings_blocks(run, result.settings, result.versions)]
    subject = "Reproduction of Huang and Wang (2006)"
    return Report(subject, _headline(result), _answer(result), _highlights(result), sections, result.caveat)


def _lead(experiment: Experiment) -> int:
    """By Wilcoxon's test, as in the paper: 1 where the GA beats the grid, -1 where it loses, and otherwise 0."""
    result = experiment.evaluation
    ga, grid = result.ga.score.mean, result.grid.score.mean
    return 0 if ga is None or grid is None or result.wilcoxon_p >= SIGNIFICANCE else (ga > grid) - (ga < grid)


def _reached(experiment: Experiment) -> bool:
    """At the precision that the tables show."""
    return round(experiment.evaluation.ga.accuracy.mean or 0.0, 3) >= round(experiment.published.ga.accuracy, 3)


def _headline(result: Reproduction) -> str:
    if not result.experiments:
        return "No experiment was completed"
    protocol = "paper" if "paper" in result.protocols else "nested"
    experiments = result.under(protocol)
    share = f"{sum(map(_reached, experiments))} of {counted(len(experiments), 'data set')}"
    marked = " (optimistic)" if protocol == "paper" else ""
    return f"The published accuracy is reached on {share} under the {protocol} protocol{marked}"


def _answer(result: Reproduction) -> list[Paragraph]:
    answer = []
    for protocol in result.protocols:
        experiments = result.under(protocol)
        leads = list(map(_lead, experiments))
        missed = ", ".join(experiment.name for experiment in experiments if not _reached(experiment))
        text = (
            f"Under the {protocol} protocol, the genetic search (GA) is better than a grid search on {leads.count(1)} "
            f"of {counted(len(leads), 'data set')} and worse on {leads.count(-1)}, by Wilcoxon's test at "
            f"{SIGNIFICANCE:.0%}."
        )
        answer.append(Paragraph(f"{text} It falls short of the published accuracy on {missed}." if missed else text))
        answer += [
            Paragraph.warning(f"on {experiment.name} under the {protocol} protocol, {doubt}.")
            for experiment in experiments
            if (doubt := experiment.evaluation.ga.pooled.warning)
        ]
    settings = ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in result.settings.items())
    return [*answer, Paragraph(f"Settings: {settings}.")]


def _highlights(result: Reproduction) -> list[Highlight]:
    def mean(label: str, accuracies: Sequence[float | None]) -> Highlight:
        value = percent(sum(filter(None, accuracies)) / len(accuracies))
        return Highlight(value, label, f"the GA's mean accuracy over {counted(len(accuracies), 'data set')}")

    published = {experiment.name: experiment.published.ga.accuracy for experiment in result.experiments}
    labels = {"paper": "Paper protocol (optimistic)", "nested": "Nested protocol"}
    ours = [
        mean(labels[protocol], [experiment.evaluation.ga.accuracy.mean for experiment in result.under(protocol)])
        for protocol in result.protocols
    ]
    return [mean("Published (optimistic)", list(published.values())), *ours] if ours else []


def _record(experiment: Experiment) -> Record:
    ours, published = experiment.evaluation, experiment.published
    pooled = ours.ga.pooled
    positive = pooled.positive_class
    record = {
        "data": experiment.name,
        "protocol": ours.protocol,
        "columns": len(ours.features),
        "n_features": ours.ga.n_features.mean,
        "n_features_std": ours.ga.n_features.std,
        "published_n_features": published.n_selected,
        "published_n_features_std": published.n_selected_std,
        "wilcoxon_p": ours.wilcoxon_p,
        "published_wilcoxon_p": published.wilcoxon_p,
        "wilcoxon_note": ours.wilcoxon_note,
    }
    for method in METHODS:
        summary = getattr(ours, method)
        for key, value in asdict(getattr(published, method)).items():
            record[f"{method}_{key}"] = summary.accuracy.std if key == "accuracy_std" else getattr(summary, key).mean
            record[f"published_{method}_{key}"] = value
    return {
        **record,
        **ends(pooled, "accuracy", "pooled_"),
        **{f"pooled_{key}": positive and getattr(positive, key) for key in OUTCOMES},
        **picked(pooled, "precision f1", "pooled_"),
        "largest_class_accuracy": pooled.baseline.accuracy,
        "positive_class": positive and positive.label,
        "average": pooled.average,
        "data_hash": ours.provenance.data_hash,
    }


def _beside_published(group: str, key: str, show: Format) -> list[Column]:
    published = Column.spread("Published", f"published_{key}", show, group=group, short="Publ.")
    return [Column.spread("Here", key, show, group=group), published]


def _for_both_methods(heading: str, key: str, show: Format) -> list[Column]:
    ga, grid = (_beside_published(f"{METHODS[each]} {heading}".strip(), f"{each}_{key}", show) for each in METHODS)
    return ga + grid


def _tables(experiments: Sequence[Experiment]) -> list[Block]:
    records = [_record(experiment) for experiment in experiments]
    two_class = [record for record in records if record["average"] is None]
    data = Column.text("Data", "data")
    guessing = Column.number("Guessing the largest class", "largest_class_accuracy", percent, short="Guess")
    features = [
        Column.number("Columns", "columns"),
        *_beside_published("Features chosen", "n_features", tenths),
        *_beside_published("Wilcoxon p", "wilcoxon_p", p_value),
    ]
    hit_rates = [*_for_both_methods("pos.", "sensitivity", percent), *_for_both_methods("neg.", "specificity", percent)]
    pooled = [
        Column(INTERVAL, lambda row: f"{percent(row['pooled_low'])} to {percent(row['pooled_high'])}"),
        *(Column.number(key.upper(), f"pooled_{key}") for key in OUTCOMES),
        Column.number("Precision", "pooled_precision", percent),
        Column.number("F1", "pooled_f1", decimal),
    ]
    accuracy_note = "Mean ± deviation over the folds. The published figures come from the paper protocol."
    test_note = " ".join(f"On {row['data']}, {row['wilcoxon_note']}." for row in records if row["wilcoxon_note"])
    if len({row["wilcoxon_note"] for row in records}) == 1 and test_note:
        test_note = f"On each set, {records[0]['wilcoxon_note']}."
    positive_note = "Positive classes: " + ", ".join(f"{row['data']} {row['positive_class']!r}" for row in two_class)
    average = next(filter(None, (record["average"] for record in records)), None)
    average_note = f"With more than two classes, ours are averages ({average})." if average else ""
    return [
        RecordTable(records, [data, *_for_both_methods("", "accuracy", percent), guessing], "Accuracy", accuracy_note),
        RecordTable(records, [data, *features], "Features, and the test of GA against grid", test_note),
        RecordTable(two_class, [data, *hit_rates], "Hit rates (sensitivity and specificity)", f"{positive_note}."),
        RecordTable(records, [data, *_for_both_methods("", "auc", decimal)], "AUC", average_note),
        RecordTable(records, [data, *pooled], "The GA's accuracy and errors, all folds together", average_note),
    ]


def _weight_study(result: Reproduction) -> list[Block]:
    records = [{"protocol": "paper", **asdict(point)} for point in result.weight_study]
    if not records:
        return []
    weights = [record["accuracy_weight"] for record in records]
    columns = [
        Column.number("WA", "accuracy_weight", tenths),
        Column.number("WF", "accuracy_weight", lambda weight: tenths(1 - weight)),
        Column.number("Accuracy", "accuracy", percent),
        Column.number("Features", "n_features"),
        Column.number("Fitness", "fitness", decimal),
    ]
    axes = {"accuracy": Axis("Accuracy", "rate"), "n_features": Axis("Features", "count"), "fitness": Axis("Fitness")}
    plots = []
    for key, y in axes.items():
        line = content.Series(weights, [record[key] for record in records], style="joined")
        plots.append(content.Plot(y.label, Axis("WA"), y, [line], name=f"{y.label.lower()}_by_wa", half=True))
    note = "One search for each weight of the score (WA); the weight of the feature term is WF = 1 - WA."
    return [RecordTable(records, columns, note=note, csv="weight_study", half=True), *plots]


def _exports(result: Reproduction) -> list[Block]:
    """Each data set has its own classes, and so its own file of predictions."""

    def lines(records_of: Callable[[Evaluation], Iterable[Record]], name: str | None = None) -> Iterator[Record]:
        for each in result.experiments:
            if name in (None, each.name):
                where = {"data": each.name, "protocol": each.evaluation.protocol}
                yield from ({**where, **record} for record in records_of(each.evaluation))

    names = dict.fromkeys(experiment.name for experiment in result.experiments)
    predictions = (Export(f"predictions_{name}", lines(prediction_records, name)) for name in names)
    return [Export("experiments", map(_record, result.experiments)), Export("folds", lines(fold_records)), *predictions]
