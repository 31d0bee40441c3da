"""`gasvm inspect`: what a table or a model holds, as JSON and for people."""

from collections import Counter
from pathlib import Path
from typing import Any

from gasvm_gpu.cli.commands import Inspect
from gasvm_gpu.cli.inputs import feature_names, read_data
from gasvm_gpu.cli.status import print_json, spelt
from gasvm_gpu.core.identity import described
from gasvm_gpu.core.json_types import as_json, picked
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.results import FrontPoint, model_figures, model_verdicts
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.kinds import LEFT_OUT
from gasvm_gpu.features.reading import describe
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.table import as_table
from gasvm_gpu.model.file import read_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.content import Block, Column, Paragraph, Record, RecordTable, facts
from gasvm_gpu.report.feature_blocks import values_in_words
from gasvm_gpu.report.formats import in_units, name, percent, whole
from gasvm_gpu.report.run_blocks import half_interval
from gasvm_gpu.report.terminal import print_blocks, print_result

_FIRST_MEMBER = slice(30, 41)  # of a ZIP file: its name, which for a workbook is another
_MOST_COLUMNS = 100


def inspect(flags: Inspect) -> None:
    if flags.file and flags.file.is_file() and _is_model(flags.file):
        model = read_model(flags.file)
        return print_json(model_summary(model)) if flags.json else print_result(model)
    dataset = read_data(flags)
    categorical = feature_names(dataset, flags.categorical_features or [], "--categorical-features")
    encoding = fit_encoding(as_table(dataset.X), Settings(categorical_features=categorical))
    summary = describe(dataset, encoding)
    summary["groups"] = None if dataset.groups is None else len(set(dataset.groups))
    numbers = {column: number for number, column in enumerate(dataset.columns, 1)}
    for column, feature in zip(summary["columns"], encoding.features, strict=True):
        column.update(number=numbers[feature.name], values=values_in_words(feature))  # a misreading shows in these
    try:
        rows = labelled_rows(dataset.X, dataset.y, Settings(task=dataset.task), dataset.groups, dataset.order)
        dependence = [rows.dependence.notice] if rows.dependence else []
    except InputError as refusal:
        dependence = [refusal.message]
    summary["warnings"] = list(map(spelt, [*summary["warnings"], *dependence]))
    return print_json(summary) if flags.json else print_blocks(_table_blocks(summary))


def _is_model(path: Path) -> bool:
    """Told by its start, so that a model that is cut off is still reported as a model."""
    with path.open("rb") as stream:
        start = stream.read(_FIRST_MEMBER.stop)
    return path.suffix == ".gasvm" or (start.startswith(b"PK") and start[_FIRST_MEMBER] == b"header.json")


def _table_blocks(summary: Record) -> list[Block]:
    n_rows, records, unlabelled = summary["rows"], summary["columns"], summary["unlabelled_rows"]
    kinds = Counter(record["kind"] for record in records)
    values = {
        "Groups": summary["groups"] and whole(summary["groups"]),
        "Rows": whole(n_rows) + (f", after dropping {whole(unlabelled)} with no label" if unlabelled else ""),
        "Target": f"{name(summary['target'])}, {_target_in_words(summary)}",
        "Weights": summary["weights"] and name(summary["weights"]),
        "Features": f"{whole(len(records))} ({', '.join(f'{whole(n)} {kind}' for kind, n in kinds.most_common())})",
    }
    counts = [{"class": label, "rows": count} for label, count in (summary["classes"] or {}).items()]
    share = Column.number("Share", "rows", lambda count: percent(count / n_rows))
    if len(records) > _MOST_COLUMNS:  # those worth a look come first, so that the cut does not hide them
        records = sorted(records, key=lambda record: (record["kind"] == "numeric", not record["missing"]))
    kind = Column("Kind", lambda row: row["kind"] + (" (left out)" if row["kind"] in LEFT_OUT else ""), numeric=False)
    columns = [Column.number("No.", "number", str), Column.text("Column", "name"), kind]
    columns += [Column.number("Missing", "missing"), Column.text("Values", "values")]
    return [
        facts(values),
        RecordTable(counts, [Column.text("Class", "class"), Column.number("Rows", "rows"), share]),
        RecordTable(records, columns, limit=_MOST_COLUMNS),
        *(Paragraph(f"Notice: {text}") for text in summary["notices"]),
        *map(Paragraph.warning, summary["warnings"]),
    ]


def _target_in_words(summary: Record) -> str:
    if summary["classes"]:
        return f"with {whole(len(summary['classes']))} classes"
    low, high, mean, std = (in_units(summary["values"][key]) for key in ("min", "max", "mean", "std"))
    if "events" in summary:
        return f"a time from {low} to {high}, which ends in the event in {whole(summary['events'])} rows"
    return f"a measurement from {low} to {high}, with mean {mean} and deviation {std}"


def model_summary(model: FittedModel) -> dict[str, Any]:
    """In JSON's types. A key that only another kind of target has is None."""
    return {
        "target": model.origin.target,
        "task": model.settings.task,
        "classes": described(model.classes) if model.kind.has_classes else None,
        "interval": half_interval(model),
        **model_figures(model),
        "verdicts": model_verdicts(model),
        "columns": [picked(each, "name kind") | {"values": values_in_words(each)} for each in model.selected],
        "input_columns": len(model.found.support),
        "probability": model.kind.has_classes and model.calibration is not None,
        "front": as_json(FrontPoint.all_of(model)),
        "support_vectors": len(model.machine.vectors),
        **picked(model.found, "engine seed"),
        "settings": described(model.settings.as_given().parameters()),
    }
