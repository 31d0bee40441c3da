"""The report of the paper's experiments, beside the published figures."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.errors import counted
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.reproduction import Reproduction, published
from gasvm_gpu.report import content
from gasvm_gpu.report.content import Axis, Block, Column, Paragraph, Plot, Record, RecordTable, Report, Series, csv_only
from gasvm_gpu.report.error_blocks import roc_blocks
from gasvm_gpu.report.formats import Format, decimal, p_value, percent, tenths, whole
from gasvm_gpu.report.measures import ends
from gasvm_gpu.report.run_blocks import provenance_blocks
from gasvm_gpu.report.score_blocks import SIGNIFICANCE, fold_records, prediction_records
from gasvm_gpu.targets.class_metrics import OUTCOMES

_METHODS = {"ga": "GA", "grid": "Grid"}
_TITLES = {"paper": "The paper protocol (optimistic)", "nested": "The nested protocol: what holds on new rows"}


def reproduction_report(result: Reproduction) -> Report:
    records = [_record(*experiment) for experiment in result.experiments]
    by_protocol = {protocol: list(own) for protocol, own in groupby(records, itemgetter("protocol"))}
    sections = {_TITLES[protocol]: _tables(own) for protocol, own in by_protocol.items()}
    fold = result.roc_fold
    curves = roc_blocks({"GA": fold.ga.metrics, "Grid": fold.grid.metrics}) if fold else []
    sections["German's fold 4 under the paper protocol (optimistic)"] = [*curves, *_weight_study(result)]
    engines = ", ".join(sorted({each.provenance.engine for _, each in result.experiments}))
    ran = {f"hash_of_{row['data']}": row["data_hash"] for row in records} | {"engine": engines}
    ran["seconds"] = round(result.seconds, 1)
    provenance = provenance_blocks(f"{ran['seconds']} seconds on {engines}", ran, result.settings, result.versions)
    exports = [csv_only("experiments", records), *_exports(result)]
    sections["Settings"] = [content.facts(result.settings), *provenance, *exports]
    protocol, first = next(iter(by_protocol.items()))
    reached = sum(round(row["ga_accuracy"], 3) >= round(row["published_ga_accuracy"], 3) for row in first)
    headline = f"The published accuracy is reached on {reached} of {counted(len(first), 'data set')}"
    headline += f" under the {protocol} protocol{' (optimistic)' * bool(result.caveat)}"
    return Report("Reproduction of Huang and Wang (2006)", headline, list(_answer(result)), sections, result.caveat)


def _answer(result: Reproduction) -> Iterator[Paragraph]:
    for protocol, experiments in groupby(result.experiments, lambda experiment: experiment[1].protocol):
        own = dict(experiments)
        clear = [each for each in own.values() if each.wilcoxon_p < SIGNIFICANCE]
        better = sum((each.differences["grid"]["score"].mean or 0) > 0 for each in clear)
        yield Paragraph(
            f"Under the {protocol} protocol, the genetic search (GA) is better than a grid search on {better} of "
            f"{counted(len(own), 'data set')} and worse on {len(clear) - better}, by Wilcoxon's test at 5%."
        )
        doubts = ((name, each.ga.pooled.warning) for name, each in own.items())
        yield from (Paragraph.warning(f"on {name}, {doubt}.") for name, doubt in doubts if doubt)


def _record(name: str, ours: Evaluation) -> Record:
    theirs, pooled, positive = published(name), ours.ga.pooled, ours.ga.pooled.positive_class
    record = {"data": name, "protocol": ours.protocol, "columns": len(ours.features)}
    record |= {"n_features": ours.ga.n_features.mean, "n_features_std": ours.ga.n_features.std}
    record |= {f"published_n_features{end}": theirs[f"n_selected{end}"] for end in ("", "_std")}
    record |= picked(ours, "wilcoxon_p wilcoxon_note") | {"published_wilcoxon_p": theirs["wilcoxon_p"]}
    for method, summary in ours.methods.items():
        for key, value in theirs[method].items():
            record[f"{method}_{key}"] = summary.accuracy.std if key == "accuracy_std" else summary.mean_of(key)
            record[f"published_{method}_{key}"] = value
    record |= ends(pooled, "accuracy", "pooled_") | picked(pooled, "precision f1", "pooled_")
    record |= {f"pooled_{key}": positive and getattr(positive, key) for key in OUTCOMES}
    record |= {"largest_class_accuracy": pooled.baseline.accuracy, "positive_class": positive and positive.label}
    return record | picked(pooled, "average") | picked(ours.provenance, "data_hash")


def _tables(records: Sequence[Record]) -> list[Block]:
    """Each data set has a line of ours, and the published one below it."""
    rows: list[Record] = []
    for record in records:
        theirs = {key.removeprefix("published_"): value for key, value in record.items() if "published_" in key}
        rows += [record, theirs | {"data": "(published)"}]

    def both(label: str, key: str, show: Format) -> list[Column]:
        return [Column.number(f"{word} {label}", f"{method}_{key}", show) for method, word in _METHODS.items()]

    data = Column.text("Data", "data")
    main = [*both("accuracy", "accuracy", percent), Column.number("Columns chosen", "n_features", tenths)]
    rates = [*both("pos.", "sensitivity", percent), *both("neg.", "specificity", percent), *both("AUC", "auc", decimal)]
    notes = dict.fromkeys(f" Wilcoxon's p: {row['wilcoxon_note']}." for row in rows if row.get("wilcoxon_note"))
    note = f"Mean ± deviation over the folds. The published figures come from the paper protocol.{''.join(notes)}"
    hits = "Sensitivity (pos.) and specificity (neg.); with more than two classes, ours are macro averages."
    return [
        RecordTable(rows, [data, *main, Column.number("Wilcoxon's p", "wilcoxon_p", p_value)], note=note),
        RecordTable(rows, [data, *rates], "Hit rates and AUC", hits),
    ]


def _weight_study(result: Reproduction) -> Iterator[Block]:
    if not (records := [{"protocol": "paper", **point} for point in result.weight_study]):
        return
    figures = {"accuracy": ("Accuracy", percent), "n_features": ("Features", whole), "fitness": ("Fitness", decimal)}
    columns = [Column.number(label, key, show) for key, (label, show) in figures.items()]
    columns.insert(0, Column.number("WA", "accuracy_weight", tenths))
    note = "One search for each weight of the score (WA); the weight of the feature term is 1 - WA."
    yield RecordTable(records, columns, "The weight study", note, csv="weight_study", half=True)
    for key, (label, _) in figures.items():
        line = Series([row["accuracy_weight"] for row in records], [row[key] for row in records], style="joined")
        yield Plot(label, Axis("WA"), Axis(label), [line], name=f"{label.lower()}_by_wa", half=True)


def _exports(result: Reproduction) -> Iterator[Block]:
    """Each data set has its own classes, and so its own file of predictions."""

    def lines(records_of: Callable[[Evaluation], Iterable[Record]], only: str | None = None) -> Iterator[Record]:
        for name, each in result.experiments:
            if only in (None, name):
                yield from ({"data": name, "protocol": each.protocol, **record} for record in records_of(each))

    yield csv_only("folds", lines(fold_records))
    yield from (csv_only(f"predictions_{name}", lines(prediction_records, name)) for name in dict(result.experiments))
