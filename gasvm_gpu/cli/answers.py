"""New rows for a saved model, to predict or to refit on, and the writing of its answers."""

import io
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gasvm_gpu.cli.inputs import read_options, require_one_source
from gasvm_gpu.cli.options import ReadingFlags
from gasvm_gpu.cli.tallies import TALLIES
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.matching import LABEL_COLUMN, Matcher
from gasvm_gpu.features.places import GROUPS, ORDER_BY
from gasvm_gpu.features.reading import Dataset, example_dataset
from gasvm_gpu.features.roles import match_labels
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.table import as_table
from gasvm_gpu.features.training import Training, retraining_rows
from gasvm_gpu.files.atomic import replacing
from gasvm_gpu.files.csv_output import write_rows
from gasvm_gpu.model.file import read_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.formats import printable
from gasvm_gpu.targets.classes import known_labels

_Roles = Mapping[Setting, str | None]  # the columns that flags name
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def opened_model(path: Path, task: str | None, flags: Mapping[str, Any]) -> FittedModel:
    """`flags` has those that only some tasks take, with None for one that was left out."""
    model = read_model(path)
    own = model.settings.task
    if foreign := [flag for flag, value in flags.items() if value is not None and flag not in TALLIES[own].flags]:
        raise InputError(f"{foreign[0]} does not apply to this model, which is a {own}; leave it out")
    if task not in (None, own):
        raise InputError(f"--task {task} does not fit this model, which is a {own}; search anew")
    return replace(model, origin=replace(model.origin, event=flags["--event"] or model.origin.event))


def write_csv(tables: Iterable[pd.DataFrame], out: Path | None) -> None:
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


def chunks_to_predict(
    model: FittedModel, file: Path | None, example: str | None, reading: ReadingFlags, given: _Roles, notices: Notices
) -> Iterator[pd.DataFrame]:
    require_one_source(file, example)
    if file is None:
        dataset = _example(model, str(example), given)
        return iter([dataset.X.assign(**{LABEL_COLUMN: dataset.y})])
    matcher = Matcher(model.encoding, model.origin, model.found.support, not model.kind.has_classes, given)
    return matcher.chunks(file, read_options(reading), notices)


def rows_to_refit(
    model: FittedModel, file: Path | None, example: str | None, reading: ReadingFlags, given: _Roles, notices: Notices
) -> Training:
    require_one_source(file, example)
    if model.kind.needs_held_out(model.settings):
        given = {**given, ORDER_BY: given[ORDER_BY] or model.origin.order}
        if not (isinstance(model.settings.cv, int | None) or given[GROUPS] or given[ORDER_BY]):
            notices.add("the search had its own splits, and these are shuffled; consider --groups or --order-by")
    dataset = _example(model, str(example), given) if file is None else _file(model, file, reading, given)
    y = dataset.y.to_numpy()
    if model.kind.has_classes:
        codes = match_labels(dataset.y, model.classes)
        y = np.where(codes < 0, y.astype(object), model.classes.astype(object)[codes])
        y = model.classes[known_labels(y, model.classes, dataset.name)]
    rows = labelled_rows(dataset.X, y, model.settings, dataset.groups, dataset.order, dataset.weights)
    if model.kind.needs_held_out(model.settings):
        notices.extend(model.origin.unmet(grouped=rows.groups is not None, ordered=True))
    training = retraining_rows(rows, model.encoding, model.classes, model.found.support, dataset.name)
    notices.extend((*dataset.notices, *training.encoding.notices), f"{dataset.name}: ")
    return training


def _file(model: FittedModel, file: Path, reading: ReadingFlags, given: _Roles) -> Dataset:
    origin, support, options = replace(model.origin, groups=None), model.found.support, read_options(reading)
    matcher = Matcher(model.encoding, origin, support, not model.kind.has_classes, given)
    if model.kind.needs_held_out(model.settings):  # its folds may choose among all the columns again
        with suppress(InputError):
            return replace(matcher, selected=support | model.encoding.usable).dataset(file, options, model.classes)
    return matcher.dataset(file, options, model.classes)


def _example(model: FittedModel, name: str, given: _Roles) -> Dataset:
    if any(given.values()):
        raise InputError("an --example is used as it is; flags that name a column need a FILE")
    dataset = example_dataset(name)
    inputs = model.encoding.inputs(model.found.support)
    X = dataset.X.iloc[:, model.encoding.positions(as_table(dataset.X), inputs)]
    return replace(dataset, X=X.set_axis([each.name for each in compress(model.encoding.features, inputs)], axis=1))
