"""What `gasvm inspect` says of a table or a model, in JSON's types and for people."""

from collections import Counter
from typing import Any

from gasvm_gpu.core.identity import described
from gasvm_gpu.core.json_types import as_json, picked
from gasvm_gpu.evaluation.results import front_points, model_figures, model_verdicts
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.kinds import LEFT_OUT, Feature
from gasvm_gpu.features.reading import Dataset, describe
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.content import Block, Column, Paragraph, Record, RecordTable, facts
from gasvm_gpu.report.formats import name, percent, whole
from gasvm_gpu.report.targets import VIEWS
from gasvm_gpu.targets.measurement_metrics import COVERAGE
from gasvm_gpu.targets.measurements import Conformal
from gasvm_gpu.wording import listed

_MOST_COLUMNS = 100


def table_summary(dataset: Dataset, encoding: Encoding) -> dict[str, Any]:
    """In JSON's types. With each column's number, for typing, and its values, in which a misreading shows."""
    summary = describe(dataset, encoding)
    numbers = {column: number for number, column in enumerate(dataset.columns, 1)}
    for column, feature in zip(summary["columns"], encoding.features, strict=True):
        column.update(number=numbers[feature.name], values=values_in_words(feature))
    return summary | {"groups": None if dataset.groups is None else len(set(dataset.groups))}


def table_blocks(summary: Record) -> list[Block]:
    n_rows, records, unlabelled = summary["rows"], summary["columns"], summary["unlabelled_rows"]
    kinds = Counter(record["kind"] for record in records)
    values = {
        "Groups": summary["groups"] and whole(summary["groups"]),
        "Rows": whole(n_rows) + (f", after dropping {whole(unlabelled)} with no label" if unlabelled else ""),
        "Target": f"{name(summary['target'])}, {VIEWS[summary['task']].target_in_words(summary)}",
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


def values_in_words(feature: Feature) -> str:
    if not feature.width:
        return ""
    return listed(feature.categories) if feature.categories else f"{feature.low:.10g} to {feature.high:.10g}"


def half_interval(model: FittedModel) -> float | None:
    """Half the width of a regression's prediction interval, at a middling prediction."""
    calibration = model.calibration
    return calibration.usual_reach(COVERAGE, model.machine.lowest) if isinstance(calibration, Conformal) else None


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
        "front": as_json(front_points(model)),
        "support_vectors": len(model.machine.vectors),
        **picked(model.found, "engine seed"),
        "settings": described(model.settings.as_given().parameters()),
    }
