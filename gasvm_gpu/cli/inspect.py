"""`gasvm inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from gasvm_gpu.cli.options import DataFlags, JsonFlag, SplitFlags
from gasvm_gpu.cli.outputs import print_json
from gasvm_gpu.cli.status import spelt
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError

_FIRST_MEMBER = slice(30, 41)  # of a ZIP file: its name, which for a workbook is another


def inspect(
    data: DataFlags,
    groups: Annotated[str | None, typer.Option(metavar="COLUMN", help="The groups; not a feature.")] = None,
    order_by: Annotated[str | None, typer.Option(metavar="COLUMN", help="The time order; not a feature.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="The rows' weights; not a feature.")] = None,
    categorical_features: Annotated[
        list[str] | None, typer.Option(metavar="COLUMNS", help="Categories that are coded as numbers.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Show how a table is read, or what a model holds."""
    from gasvm_gpu.cli.inputs import feature_names, read_data
    from gasvm_gpu.features.rows import labelled_rows
    from gasvm_gpu.features.table import as_table
    from gasvm_gpu.features.training import encoding_for
    from gasvm_gpu.model.file import read_model
    from gasvm_gpu.report.summaries import model_summary, table_blocks, table_summary
    from gasvm_gpu.report.terminal import print_blocks, print_result

    if data.file and _is_model(data.file):
        model = read_model(data.file)
        return print_json(model_summary(model)) if json else print_result(model)
    dataset = read_data(data, SplitFlags(groups, order_by, weights=weights))
    categorical = feature_names(dataset, categorical_features or [], "--categorical-features")
    encoding = encoding_for(as_table(dataset.X), Settings(categorical_features=categorical))
    summary = table_summary(dataset, encoding)
    try:
        rows = labelled_rows(dataset.X, dataset.y, Settings(task=dataset.task), dataset.groups, dataset.order)
        dependence = [rows.dependence.notice] if rows.dependence else []
    except InputError as refusal:
        dependence = [refusal.message]
    summary["warnings"] = list(map(spelt, [*summary["warnings"], *dependence]))
    return print_json(summary) if json else print_blocks(table_blocks(summary))


def _is_model(path: Path) -> bool:
    """Told by its start, so that a model that is cut off is still reported as a model."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        start = stream.read(_FIRST_MEMBER.stop)
    return path.suffix == ".gasvm" or (start.startswith(b"PK") and start[_FIRST_MEMBER] == b"header.json")
