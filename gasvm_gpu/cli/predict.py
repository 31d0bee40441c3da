"""The commands that take a saved model: `gasvm predict`, `gasvm refit` and `gasvm export`."""

import io
import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path

import pandas as pd

from gasvm_gpu.cli.answers import TALLIES
from gasvm_gpu.cli.commands import Export, Predict, Refit
from gasvm_gpu.cli.inputs import read_options
from gasvm_gpu.cli.inspect import model_summary
from gasvm_gpu.cli.outputs import check_outputs, print_json
from gasvm_gpu.cli.status import tell, told
from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.core.validation import checked
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.features.matching import Matcher
from gasvm_gpu.features.reading import Dataset, example_dataset
from gasvm_gpu.features.roles import GROUPS, ID, ORDER_BY, Given
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.atomic import replacing
from gasvm_gpu.files.columns import TARGET, find_columns
from gasvm_gpu.files.delimited import write_rows
from gasvm_gpu.model.file import read_model, write_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.model.refit import for_refit
from gasvm_gpu.report.formats import printable
from gasvm_gpu.report.terminal import print_metrics, print_result
from gasvm_gpu.targets.classes import known_labels
from gasvm_gpu.targets.target import WEIGHTS
from gasvm_gpu.wording import counted, listed

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ONLY_FOR = {"decision": CLASSIFICATION, "threshold": CLASSIFICATION, "pos_label": CLASSIFICATION}
_ONLY_FOR |= {"interval": REGRESSION, "horizon": SURVIVAL, "event": SURVIVAL}


def predict(flags: Predict) -> None:
    model, options, notices = _opened_model(flags), read_options(flags), told()
    tally = TALLIES[model.settings.task](model, flags, notices)
    roles = {ID: flags.id, TARGET: flags.target, GROUPS: flags.groups, WEIGHTS: flags.weights}
    if flags.file:
        matcher = Matcher(model.encoding, model.origin, model.found.support, not model.kind.has_classes, roles)
        tables = tally.tables(matcher.chunks(flags.file, options, notices))
    else:
        dataset = _example(model, str(flags.example), roles)
        tables = tally.tables([(dataset.X, {TARGET: dataset.y})])
    if flags.json:
        if flags.out:
            _write_csv(tables, flags.out)
        output = None if flags.out else pd.concat(tables).to_dict("list")
        return print_json({**tally.to_dict(), "output": output})
    with suppress(BrokenPipeError):  # as with `| head`: the reader has all that it wants
        _write_csv(tables, flags.out)
        labelled, metrics = tally.finish()
        if metrics:
            print_metrics(labelled, metrics, sys.stderr)


def _write_csv(tables: Iterable[pd.DataFrame], out: Path | None) -> None:
    """In UTF-8, to `out` once all rows have been read, or else to standard output as they come.

    Standard output may reach a terminal, even through a pipe, so there control characters are shown as escapes.
    """
    with replacing(out) if out else nullcontext(sys.stdout.buffer) as stream:
        for number, table in enumerate(tables):
            text = io.StringIO()
            if number == 0:
                write_rows(text, [table.columns])
            write_rows(text, zip(*(column.tolist() for _, column in table.items()), strict=True))
            shown = text.getvalue()
            if not out or stream.isatty():
                shown = _CONTROLS.sub(lambda found: printable(found[0]), shown)
            unwritten = memoryview(shown.encode())
            while unwritten:  # standard output may be unbuffered, and then takes only what fits
                unwritten = unwritten[stream.write(unwritten) :]
            stream.flush()


def refit(flags: Refit) -> None:
    from gasvm_gpu.base_estimator import retrained  # the search's code, which would slow `predict`

    earlier, notices = _opened_model(flags), told()
    origin, settings, features = earlier.origin, earlier.settings, None
    if flags.features:
        names = origin.columns or [feature.name for feature in earlier.encoding.features]
        places = find_columns(flags.features, names, "--features", str(flags.model))
        features = [names[place] for each in places for place in each]
    found = earlier.findings_at(flags.size, flags.cost, features)
    if flags.threshold is not None:  # in place of any earlier rule
        settings = checked(replace(settings, threshold=flags.threshold, min_sensitivity=None, min_specificity=None))

    calibrates = earlier.kind.needs_held_out(settings)
    order = flags.order_by or (origin.order if calibrates or features else None)
    if calibrates and not (isinstance(settings.cv, int | None) or flags.groups or order):
        notices.add("the search had its own splits, and these are shuffled; consider --groups or --order-by")
    roles = {TARGET: flags.target, GROUPS: flags.groups, ORDER_BY: order, WEIGHTS: flags.weights}
    dataset = _to_refit_on(replace(earlier, found=found, settings=settings), flags, roles)
    notices.extend(dataset.notices, f"{dataset.name}: ")
    if earlier.kind.has_classes:  # before rows of one class are refused as unfit for a search
        known_labels(dataset.y.to_numpy(), earlier.classes, dataset.name)
    reading = replace(settings, independent_rows=True) if flags.independent_rows else for_refit(settings, features)
    rows = labelled_rows(dataset.X, dataset.y, reading, dataset.groups, dataset.order, dataset.weights)

    cv = settings.cv if isinstance(settings.cv, int) else None  # a model file holds no splitter
    model = retrained(earlier, replace(settings, cv=cv), found, rows, notices, bool(features), dataset.name)
    weights = (flags.weights or origin.weights) if rows.target.weighted else None
    origin = replace(origin, groups=origin.groups or flags.groups, order=origin.order or order, weights=weights)
    write_model(model := replace(model, settings=settings, origin=origin), flags.out)
    if flags.json:
        return print_json({"rows": len(rows), **model_summary(model)})
    print(f"Refitted on {len(rows):,} rows. None was held out, so there is no new estimate of accuracy.\n")
    print_result(model)


def _to_refit_on(model: FittedModel, flags: Refit, roles: Given) -> Dataset:
    origin, support, options = replace(model.origin, groups=None), model.found.support, read_options(flags)
    if flags.file is None:
        return _example(model, str(flags.example), roles)
    matcher = Matcher(model.encoding, origin, support, not model.kind.has_classes, roles)
    if model.kind.needs_held_out(model.settings):  # its folds may choose among all the columns again
        with suppress(InputError):
            wider = replace(matcher, selected=support | model.encoding.usable)
            return wider.dataset(flags.file, options, model.classes)
    return matcher.dataset(flags.file, options, model.classes)


def export(flags: Export) -> None:
    from gasvm_gpu import load, to_onnx

    check_outputs([flags.model], onnx=flags.onnx)
    proto = to_onnx(load(flags.model))
    with replacing(flags.onnx) as stream:
        stream.write(proto.SerializeToString())
    inputs, outputs = ([value.name for value in values] for values in (proto.graph.input, proto.graph.output))
    tell(f"wrote {flags.onnx}, with {counted(len(inputs), 'input')} ({listed(inputs)}) and outputs {listed(outputs)}")


def _opened_model(flags: Predict | Refit) -> FittedModel:
    check_outputs([flags.model, flags.file, flags.labels], out=flags.out)
    model = read_model(flags.model)
    own = model.settings.task
    for name, task in _ONLY_FOR.items():
        if task != own and getattr(flags, name, None) is not None:
            raise InputError(Setting(name), f" does not apply to this {own} model; leave it out")
    if flags.task not in (None, own):
        raise InputError(f"--task {flags.task} does not fit this model, whose task is {own}; search anew")
    return replace(model, origin=replace(model.origin, event=flags.event or model.origin.event))


def _example(model: FittedModel, name: str, roles: Given) -> Dataset:
    if any(roles.values()):
        raise InputError("an --example is used as it is; flags that name a column need a FILE")
    dataset = example_dataset(name)
    inputs = model.encoding.inputs(model.found.support)
    X = dataset.X.iloc[:, model.encoding.positions(as_table(dataset.X), inputs)]
    return replace(dataset, X=X.set_axis([each.name for each in compress(model.encoding.features, inputs)], axis=1))
