"""New rows for a saved model, to predict or to refit on, and the writing of its answers."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.cli.inputs import read_options, require_one_source
from gasvm_gpu.cli.options import ReadingFlags
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.drift import Drift
from gasvm_gpu.features.matching import GROUP_COLUMN, LABEL_COLUMN, ORDER_COLUMN, read_chunks, read_test_set
from gasvm_gpu.features.reading import Dataset, example_dataset
from gasvm_gpu.features.roles import match_labels, read_dates, read_groups
from gasvm_gpu.features.rows import labelled_rows
from gasvm_gpu.features.table import as_table
from gasvm_gpu.features.training import Training, retraining_rows
from gasvm_gpu.files.atomic import replacing
from gasvm_gpu.files.cells import read_numerals
from gasvm_gpu.files.csv_output import write_rows
from gasvm_gpu.model.explain import explain
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.formats import printable
from gasvm_gpu.targets import Survival
from gasvm_gpu.targets.classes import known_labels

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def check_task(model: FittedModel, task: str | None, foreign: Mapping[str, object]) -> None:
    """`foreign` has the flags that only the other task takes."""
    for flag in (flag for flag, value in foreign.items() if value is not None):
        raise InputError(f"{flag} does not apply to this model, which is a {model.settings.task}; leave it out")
    if task not in (None, model.settings.task):
        raise InputError(f"--task {task} does not fit this model, which is a {model.settings.task}; search anew")


def with_event(model: FittedModel, event: str | None) -> FittedModel:
    """With the name that this file gives to the event column."""
    check_task(model, None, {} if model.kind is Survival else {"--event": event})
    return replace(model, origin=replace(model.origin, event=event or model.origin.event))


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


def as_lists(tables: Iterable[pd.DataFrame]) -> dict[str, Any]:
    return pd.concat(tables).to_dict("list")


def chunks_to_predict(
    model: FittedModel,
    file: Path | None,
    example: str | None,
    reading: ReadingFlags,
    id_column: str | None,
    label_column: str | None,
    notices: Notices,
    groups: str | None = None,
    order_by: str | None = None,
    weights: str | None = None,
) -> Iterator[pd.DataFrame]:
    """As `read_chunks` gives them."""
    require_one_source(file, example)
    if file is None:
        dataset = _example(model, str(example), id_column or label_column or groups or order_by or weights)
        return iter([dataset.X.assign(**{LABEL_COLUMN: dataset.y})])
    origin = model.origin
    return read_chunks(
        file,
        read_options(reading),
        model.encoding,
        model.found.support,
        target=origin.target,
        columns=origin.columns,
        event=origin.event,
        non_samples=origin.non_samples,
        id_column=id_column,
        notices=notices,
        label_column=label_column,
        groups=groups,
        order_by=order_by,
        weights=weights,
        measured=not model.kind.has_classes,
    )


def answered(
    chunks: Iterable[pd.DataFrame],
    model: FittedModel,
    answer: Callable[[pd.DataFrame], pd.DataFrame],
    n_reasons: int | None,
    notices: Notices,
) -> Iterator[pd.DataFrame]:
    """The output for each chunk. After the last, a notice if the rows were unlike those of training."""
    model = replace(model, settings=replace(model.settings, verbose=1))
    drift, n_rows = Drift(replace(model.encoding, named=True), model.found.support), 0
    inputs = [feature.name for feature in compress(model.encoding.features, model.encoding.inputs(model.found.support))]
    for chunk in chunks:
        rows, table = chunk[inputs], answer(chunk)
        drift.add(as_table(rows))
        if n_reasons:
            reasons = _leading_reasons(explain(model, rows, notices, n_rows), rows, n_reasons)
            table = table.rename(columns={name: f"{name}_id" for name in reasons}).join(reasons)
        n_rows += len(chunk)
        yield table
    notices.extend(drift.notices())


def _leading_reasons(explained: pd.DataFrame, rows: pd.DataFrame, n_reasons: int) -> pd.DataFrame:
    names, shares = explained.columns[:-1], explained.to_numpy()[:, :-1]
    order = np.argsort(-np.abs(shares), axis=1, kind="stable")
    values, shares = (np.take_along_axis(each, order, 1) for each in (rows[names].to_numpy(object), shares))
    parts = {"reason": names.to_numpy()[order], "value": np.where(pd.isna(values), "", values), "share": shares}
    columns = {f"{key}_{rank + 1}": parts[key][:, rank] for rank in range(min(n_reasons, len(names))) for key in parts}
    rest = {"other_shares": shares[:, n_reasons:].sum(axis=1), "baseline": explained.to_numpy()[:, -1]}
    return pd.DataFrame(columns | rest)


def rows_to_refit(
    model: FittedModel,
    file: Path | None,
    example: str | None,
    reading: ReadingFlags,
    label_column: str | None,
    notices: Notices,
    groups: str | None,
    order_by: str | None,
    weights: str | None,
) -> Training:
    require_one_source(file, example)
    if file is None:
        dataset = _example(model, str(example), label_column or weights)
    else:
        dataset = _file(model, file, reading, label_column, weights)
    y = dataset.y.to_numpy()
    if model.kind.has_classes:
        codes = match_labels(dataset.y, model.classes)
        y = np.where(codes < 0, y.astype(object), model.classes.astype(object)[codes])
        y = model.classes[known_labels(y, model.classes, dataset.name)]
    if model.kind.needs_held_out(model.settings):
        order_by = order_by or model.origin.order
        if not (isinstance(model.settings.cv, int | None) or groups or order_by):
            notices.add("the search had its own splits, and these are shuffled; consider --groups or --order-by")
    row_groups = times = None
    if groups or order_by:
        chunks = chunks_to_predict(model, file, example, reading, None, label_column, notices, groups, order_by)
        text = pd.concat(chunk.filter([GROUP_COLUMN, ORDER_COLUMN]) for chunk in chunks).loc[dataset.X.index]
        row_groups = read_groups(text[GROUP_COLUMN], f"{file}: --groups") if groups else None
        times = _times(text[ORDER_COLUMN], f"{file}: --order-by") if order_by else None
    rows = labelled_rows(dataset.X, y, model.settings, row_groups, times, dataset.weights)
    if model.kind.needs_held_out(model.settings):
        notices.extend(model.origin.unmet(grouped=rows.groups is not None, ordered=True))
    training = retraining_rows(rows, model.encoding, model.classes, model.found.support, dataset.name)
    notices.extend((*dataset.notices, *training.encoding.notices), f"{dataset.name}: ")
    return training


def _times(text: pd.Series, what: str) -> NDArray[Any]:
    numbers = read_numerals(read_groups(text, what).tolist())[0]
    return read_dates(text, what) if np.isnan(numbers).any() else numbers


def _file(
    model: FittedModel, file: Path, reading: ReadingFlags, label_column: str | None, weights: str | None
) -> Dataset:
    origin = model.origin
    # New categories are learnt here, so the reader is given none to hold them against.
    features = tuple(replace(feature, categories=()) for feature in model.encoding.features)
    read = partial(
        read_test_set,
        file,
        read_options(reading),
        replace(model.encoding, features=features),
        model.classes,
        target=origin.target,
        columns=origin.columns,
        event=origin.event,
        label_column=label_column,
        weights=weights,
        trained_weights=origin.weights,
    )
    if model.kind.needs_held_out(model.settings):  # its folds may choose among all the columns again
        with suppress(InputError):
            return read(model.found.support | [feature.width > 0 for feature in features])
    return read(model.found.support)


def _example(model: FittedModel, name: str, column: str | None) -> Dataset:
    if column is not None:
        raise InputError("an --example is used as it is; flags that name a column need a FILE")
    dataset = example_dataset(name)
    inputs = model.encoding.inputs(model.found.support)
    X = dataset.X.iloc[:, model.encoding.positions(as_table(dataset.X), inputs)]
    return replace(dataset, X=X.set_axis([each.name for each in compress(model.encoding.features, inputs)], axis=1))
