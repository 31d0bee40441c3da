"""The commands that take a saved model: `gasvm predict`, `gasvm refit` and `gasvm export`."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gasvm_gpu.cli.options import JsonFlag, ModelArgument, ReadingFlags, Task
from gasvm_gpu.cli.outputs import check_outputs, print_json
from gasvm_gpu.cli.status import tell, told

_FOLDS_HELP = "As for search, for the folds behind probabilities, a threshold and intervals."
_INTERVAL_HELP = "For a regression: add low and high, which hold this share of new rows, such as 0.9."
_HORIZON_HELP = "For survival: add the chance of being free of the event at T. May be repeated."
EventFlag = Annotated[str | None, typer.Option(metavar="COLUMN", help="For survival, if not named as before.")]
TaskFlag = Annotated[Task | None, typer.Option("--task", metavar="NAME", help="Refuse a model of another task.")]
_REASONS_HELP = "Add the N columns that move each row's decision most, with their values and signed shares."
_THRESHOLD_HELP = "Predict the positive class where its probability is at least P."


def predict(
    model: ModelArgument,
    reading: ReadingFlags,
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A table with the selected columns.")] = None,
    example: Annotated[str | None, typer.Option(metavar="NAME", help="In place of FILE.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write here, not to standard output.")] = None,
    id_column: Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="Copy it to the output.")] = None,
    decision: Annotated[bool, typer.Option("--decision", help="Add the decision values.")] = False,
    threshold: Annotated[float | None, typer.Option(metavar="P", help=_THRESHOLD_HELP)] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="True labels, if not named as before.")] = None,
    pos_label: Annotated[str | None, typer.Option(metavar="LABEL", help="For --threshold and the metrics.")] = None,
    groups: Annotated[str | None, typer.Option(metavar="COLUMN", help="Rows that count once in intervals.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="The rows' weights in the metrics.")] = None,
    interval: Annotated[float | None, typer.Option(metavar="SHARE", help=_INTERVAL_HELP)] = None,
    horizon: Annotated[list[float] | None, typer.Option(metavar="T", help=_HORIZON_HELP)] = None,
    reasons: Annotated[int | None, typer.Option(metavar="N", min=1, help=_REASONS_HELP)] = None,
    event: EventFlag = None,
    task: TaskFlag = None,
    json: JsonFlag = False,
) -> None:
    """Predict the class, the target or the risk of each row of a table, as CSV.

    Columns are matched by name, and only the selected ones are needed. A model searched with --probability gives each
    class's probability too. If the table has labels, the metrics go to standard error.
    """
    check_outputs([model, file, reading.labels], {"--out": out})

    import pandas as pd

    from gasvm_gpu.cli import answers
    from gasvm_gpu.cli.inputs import label_from
    from gasvm_gpu.features.roles import GROUPS, ID
    from gasvm_gpu.files.columns import TARGET
    from gasvm_gpu.targets.target import WEIGHTS

    given: dict[str, object] = {"--decision": decision or None, "--threshold": threshold, "--pos-label": pos_label}
    given |= {"--interval": interval, "--horizon": horizon or None, "--event": event}
    fitted, notices = answers.opened_model(model, task, given), told()
    if pos_label is not None:
        given["--pos-label"] = label_from(pos_label, fitted.classes.tolist(), "--pos-label")
    tally = answers.TALLIES[fitted.settings.task](fitted, notices, given)
    roles = {ID: id_column, TARGET: target, GROUPS: groups, WEIGHTS: weights}
    tables = tally.tables(answers.chunks_to_predict(fitted, file, example, reading, roles, notices), reasons)
    if json:
        if out:
            answers.write_csv(tables, out)
        output = None if out else pd.concat(tables).to_dict("list")
        print_json({**tally.to_dict(), "output": output})
        return
    with suppress(BrokenPipeError):  # as with `| head`: the reader has all that it wants
        answers.write_csv(tables, out)
        labelled, metrics = tally.finish()
        if metrics:
            from gasvm_gpu.report.terminal import print_metrics

            print_metrics(labelled, metrics, sys.stderr)


def refit(
    model: ModelArgument,
    reading: ReadingFlags,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="Where to save the new model.")],
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="The selected columns, and labels.")] = None,
    example: Annotated[str | None, typer.Option(metavar="NAME", help="In place of FILE.")] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The labels, if not named as before.")] = None,
    size: Annotated[int | None, typer.Option(metavar="K", help="Take the front's subset of K features.")] = None,
    cost: Annotated[float | None, typer.Option(metavar="LIMIT", help="Take its dearest subset within LIMIT.")] = None,
    features: Annotated[list[str] | None, typer.Option(metavar="COLUMNS", help="Take these, and tune anew.")] = None,
    groups: Annotated[str | None, typer.Option(metavar="COLUMN", help=_FOLDS_HELP)] = None,
    order_by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Likewise; by default, the search's.")] = None,
    weights: Annotated[str | None, typer.Option(metavar="COLUMN", help="By default, the search's column.")] = None,
    independent_rows: Annotated[bool, typer.Option("--independent-rows", help="As for search.")] = False,
    event: EventFlag = None,
    threshold: Annotated[float | None, typer.Option(metavar="P", help=_THRESHOLD_HELP)] = None,
    task: TaskFlag = None,
    json: JsonFlag = False,
) -> None:
    """Train a model again with no search: another subset of its front, or the same one on new rows.

    Without --size, --cost or --features it keeps its columns, C and gamma. Scaling, imputation and categories are
    learnt from the file. `gasvm inspect MODEL` shows the front.
    """
    check_outputs([model, file, reading.labels], {"--out": out})

    from gasvm_gpu.cli.answers import opened_model, rows_to_refit
    from gasvm_gpu.core.validation import checked
    from gasvm_gpu.features.roles import GROUPS, ORDER_BY
    from gasvm_gpu.files.columns import TARGET, find_columns
    from gasvm_gpu.model.file import write_model
    from gasvm_gpu.model.refit import for_refit, refit_model
    from gasvm_gpu.report.summaries import model_summary
    from gasvm_gpu.report.terminal import print_result
    from gasvm_gpu.search.tuning import retuned
    from gasvm_gpu.targets.target import WEIGHTS

    earlier, notices = opened_model(model, task, {"--event": event, "--threshold": threshold}), told()
    names = earlier.origin.columns or [feature.name for feature in earlier.encoding.features]
    listed = [names[place] for each in find_columns(features or (), names, "--features", str(model)) for place in each]
    stored = replace(earlier, found=earlier.findings_at(size, cost, listed if features else None))
    if threshold is not None:  # in place of any earlier rule
        asked = replace(stored.settings, threshold=threshold, min_sensitivity=None, min_specificity=None)
        stored = replace(stored, settings=checked(asked))
    order_by = order_by or (stored.origin.order if features else None)
    given = replace(stored.settings, independent_rows=independent_rows or stored.settings.independent_rows)
    roles = {TARGET: target, GROUPS: groups, ORDER_BY: order_by, WEIGHTS: weights}
    refitted = replace(stored, settings=for_refit(given, features or None))
    training = rows_to_refit(refitted, file, example, reading, roles, notices)
    settings = stored.settings if isinstance(stored.settings.cv, int) else replace(stored.settings, cv=None)
    found = retuned(settings, stored.found, training, notices) if features else stored.found
    fitted = refit_model(earlier, settings, found, training, notices)
    origin = replace(stored.origin, groups=stored.origin.groups or groups, order=stored.origin.order or order_by)
    origin = replace(origin, weights=(weights or origin.weights) if training.target.weighted else None)
    fitted = replace(fitted, settings=stored.settings, origin=origin)
    write_model(fitted, out)
    if json:
        print_json({"rows": len(training), **model_summary(fitted)})
    else:
        print(f"Refitted on {len(training):,} rows. None was held out, so there is no new estimate of accuracy.\n")
        print_result(fitted)


def export(
    model: ModelArgument, onnx: Annotated[Path, typer.Option(metavar="FILE", help="Where to write it.")]
) -> None:
    """Write a model as an ONNX graph, which predicts without this package.

    The graph takes each selected column under its name, as it is in your table: it imputes, encodes and scales.
    """
    check_outputs([model], {"--onnx": onnx})

    from gasvm_gpu.estimator import load
    from gasvm_gpu.export import to_onnx
    from gasvm_gpu.files.atomic import replacing
    from gasvm_gpu.wording import counted, listed

    proto = to_onnx(load(model))
    with replacing(onnx) as stream:
        stream.write(proto.SerializeToString())
    inputs, outputs = ([value.name for value in values] for values in (proto.graph.input, proto.graph.output))
    tell(f"wrote {onnx}, with {counted(len(inputs), 'input')} ({listed(inputs)}) and the outputs {listed(outputs)}")
