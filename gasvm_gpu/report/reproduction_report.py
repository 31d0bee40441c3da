"""The report of the paper's experiments, beside the published figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.reproduction import Experiment, Reproduction
from gasvm_gpu.report.classes import roc_blocks
from gasvm_gpu.report.content import (
    Axis,
    Block,
    Column,
    Paragraph,
    Plot,
    Record,
    RecordTable,
    Report,
    Series,
    csv_only,
    facts,
)
from gasvm_gpu.report.formats import Format, decimal, p_value, percent, tenths, whole
from gasvm_gpu.report.run_blocks import provenance_blocks
from gasvm_gpu.report.score_blocks import SIGNIFICANCE, fold_records, prediction_records
from gasvm_gpu.report.target_view import ends
from gasvm_gpu.targets.class_metrics import OUTCOMES
from gasvm_gpu.wording import counted

_METHODS = {"ga": "GA", "grid": "Grid"}
_TITLES = {"paper": "The paper protocol (optimistic)", "nested": "The nested protocol: what holds on new rows"}


def reproduction_report(result: Reproduction) -> Report:
    sections = {_TITLES[protocol]: _tables(result.under(protocol)) for protocol in result.protocols}
    fold = result.roc_fold
    curves = roc_blocks({"GA": fold.ga.metrics, "Grid": fold.grid.metrics}) if fold else []
    sections["German's fold 4 under the paper protocol (optimistic)"] = [*curves, *_weight_study(result)]
    runs = {experiment.name: experiment.evaluation.provenance for experiment in result.experiments}
    ran = {f"hash_of_{name}": each.data_hash for name, each in runs.items()}
    ran |= {"engine": ", ".join(sorted({each.engine for each in runs.values()})), "seconds": f"{result.seconds:.1f}"}
    provenance = provenance_blocks(
        f"{ran['seconds']} seconds on {ran['engine']}", ran, result.settings, result.versions
    )
    sections["Settings"] = [facts(result.settings), *provenance, *_exports(result)]
    protocol = "paper" if result.caveat else "nested"
    share = f"{sum(map(_reached, result.under(protocol)))} of {counted(len(result.under(protocol)), 'data set')}"
    headline = f"The published accuracy is reached on {share} under the {protocol} protocol"
    headline += " (optimistic)" * bool(result.caveat)
    return Report("Reproduction of Huang and Wang (2006)", headline, list(_answer(result)), sections, result.caveat)


def _lead(experiment: Experiment) -> int:
    """By Wilcoxon's test, as in the paper: 1 where the GA beats the grid, -1 where it loses, and otherwise 0."""
    result = experiment.evaluation
    ga, grid = result.ga.score.mean, result.grid.score.mean
    return 0 if ga is None or grid is None or result.wilcoxon_p >= SIGNIFICANCE else (ga > grid) - (ga < grid)


def _reached(experiment: Experiment) -> bool:
    """At the precision that the tables show."""
    return round(experiment.evaluation.ga.accuracy.mean or 0.0, 3) >= round(experiment.published.ga.accuracy, 3)


def _answer(result: Reproduction) -> Iterator[Paragraph]:
    for protocol in result.protocols:
        leads = list(map(_lead, result.under(protocol)))
        yield Paragraph(
            f"Under the {protocol} protocol, the genetic search (GA) is better than a grid search on {leads.count(1)} "
            f"of {counted(len(leads), 'data set')} and worse on {leads.count(-1)}, by Wilcoxon's test at 5%."
        )
        for experiment in result.under(protocol):
            if doubt := experiment.evaluation.ga.pooled.warning:
                yield Paragraph.warning(f"on {experiment.name} under the {protocol} protocol, {doubt}.")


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
    for method in _METHODS:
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


def _tables(experiments: Sequence[Experiment]) -> list[Block]:
    """Each data set has a line of ours, and the published one below it."""
    rows: list[Record] = []
    for record in map(_record, experiments):
        published = {key.removeprefix("published_"): value for key, value in record.items() if "published_" in key}
        rows += [record, published | {"data": "(published)"}]

    def both(label: str, key: str, show: Format) -> list[Column]:
        return [Column.spread(f"{word} {label}", f"{method}_{key}", show) for method, word in _METHODS.items()]

    data = Column.text("Data", "data")
    main = [*both("accuracy", "accuracy", percent), Column.spread("Columns chosen", "n_features", tenths)]
    rates = [*both("pos.", "sensitivity", percent), *both("neg.", "specificity", percent), *both("AUC", "auc", decimal)]
    notes = dict.fromkeys(f" Wilcoxon's p: {row['wilcoxon_note']}." for row in rows if row.get("wilcoxon_note"))
    note = f"Mean ± deviation over the folds. The published figures come from the paper protocol.{''.join(notes)}"
    hits = "Sensitivity (pos.) and specificity (neg.); with more than two classes, ours are macro averages."
    return [
        RecordTable(rows, [data, *main, Column.number("Wilcoxon's p", "wilcoxon_p", p_value)], note=note),
        RecordTable(rows, [data, *rates], "Hit rates and AUC", hits),
    ]


def _weight_study(result: Reproduction) -> Iterator[Block]:
    if not (records := [{"protocol": "paper", **asdict(point)} for point in result.weight_study]):
        return
    figures = {"accuracy": ("Accuracy", percent), "n_features": ("Features", whole), "fitness": ("Fitness", decimal)}
    columns = [Column.number(label, key, show) for key, (label, show) in figures.items()]
    columns.insert(0, Column.number("WA", "accuracy_weight", tenths))
    note = "One search for each weight of the score (WA); the weight of the feature term is 1 - WA."
    yield RecordTable(records, columns, "The weight study", note, csv="weight_study", half=True)
    for key, (label, _) in figures.items():
        line = Series([row["accuracy_weight"] for row in records], [row[key] for row in records], style="joined")
        yield Plot(label, Axis("WA"), Axis(label), [line], name=f"{label.lower()}_by_wa", half=True)


def _exports(result: Reproduction) -> list[Block]:
    """Each data set has its own classes, and so its own file of predictions."""

    def lines(records_of: Callable[[Evaluation], Iterable[Record]], name: str | None = None) -> Iterator[Record]:
        for each in result.experiments:
            if name in (None, each.name):
                where = {"data": each.name, "protocol": each.evaluation.protocol}
                yield from ({**where, **record} for record in records_of(each.evaluation))

    names = dict.fromkeys(experiment.name for experiment in result.experiments)
    predictions = (csv_only(f"predictions_{name}", lines(prediction_records, name)) for name in names)
    return [
        csv_only("experiments", map(_record, result.experiments)),
        csv_only("folds", lines(fold_records)),
        *predictions,
    ]
