"""A labelled table, ready for a search: from a file, or one of the examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError, Message, Notices, Setting
from gasvm_gpu.features import roles
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.places import EVENT, GROUPS, ORDER_BY, find_places
from gasvm_gpu.features.suspects import doubt_of_target, likelier_target, other_half_of_survival, suspect_columns
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.files.blocks import joined
from gasvm_gpu.files.columns import NAMESAKES, TARGET, Column
from gasvm_gpu.files.label_files import read_with_labels
from gasvm_gpu.files.source import DECIMAL, LABELS, TRANSPOSE, ReadOptions, Source
from gasvm_gpu.targets import KINDS, target_of
from gasvm_gpu.targets.survival import checked_outcomes
from gasvm_gpu.targets.target import WEIGHTS
from gasvm_gpu.wording import counted, listed, quoted, suggestion

EXAMPLES = ("breast_cancer", "digits", "iris", "wine")
_CHOOSES_ANOTHER = Message(TARGET, " chooses another")


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # the file or the example, for messages
    X: pd.DataFrame  # (rows, features), indexed by the line or row of the file, from 1
    y: Any  # a Series with the same index, or for survival a DataFrame of "event" and "time"
    target: str
    columns: tuple[str, ...]  # all of the file's, in order: how a later file without a header is laid out
    groups: NDArray[Any] | None = None  # (rows,)
    order: NDArray[Any] | None = None  # (rows,): numbers or datetime64
    unlabelled: int = 0  # rows dropped for having no label
    notices: tuple[str, ...] = ()
    sha256: str | None = None  # of the file as stored
    task: str = "classification"
    weights: NDArray[np.float64] | None = None  # (rows,)
    weights_name: str | None = None  # their column, unless the format itself gives them
    groups_name: str | None = None
    event: str | None = None  # the column that says whether the target, a time, ended in the event
    non_samples: tuple[str, ...] = ()  # columns of numbers that were left out when the table was turned

    @property
    def source_rows(self) -> NDArray[np.int64]:
        return self.X.index.to_numpy()


def read_table(
    path: PathLike,
    target: Column | None = None,
    *,
    event: Column | None = None,
    ignore: Column | Sequence[Column] = (),
    format: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    transpose: bool = False,
    labels: PathLike | None = None,
    task: str | None = None,
    return_weights: bool = False,
) -> tuple[Any, ...]:
    """Read features and labels from a text table, a workbook, or a file of one of the formats below.

    Rows without a label are dropped. That, and each guess worth checking, is reported as a `SearchWarning`.

    Parameters
    ----------
    path : str or path
    target : str or int, optional
        The label column: a name, or a number from 1. By default the last column.
    event : str or int, optional
        For survival: the column that says whether the event was seen. `target` is then the time.
    ignore : str, int or a list of them
        Columns to leave out. "FIRST:LAST" is a range.
    format : {"csv", "xlsx", "parquet", "arff", "keel", "libsvm", "spss", "stata", "sas", "gct", "geo", "matlab"}
        This and the rest are worked out from the file unless given.
    separator : str, optional
        One character, "tab", or "space" for any run of blanks.
    decimal : {".", ","}, optional
    header : bool, optional
        Whether the table starts with column names. Without them the columns are column_1, column_2 and so on.
    skip_rows : int, optional
        The number of lines above the table.
    encoding : str, optional
    sheet : str or int, optional
        A workbook's sheet: a name, or a number from 1.
    transpose : bool
        The features are in the rows, and the samples in the columns.
    labels : str or path, optional
        A table whose first column names the samples, and of which `target` is another column; or a CLS file.
    task : {"classification", "regression"}, optional
        Under "regression" the target is read as a column of features is, with currencies and percentages.
    return_weights : bool
        Also return the row weights that an ARFF file declares, or None.

    Returns
    -------
    X : DataFrame
    y : Series, or with `event` a structured array
    """
    options = ReadOptions(format, separator, decimal, header, skip_rows, encoding, sheet, transpose, labels)
    if task not in (None, *KINDS):
        raise InputError(f"task is {task!r}; give one of {listed(list(KINDS))}")
    ignore = [ignore] if isinstance(ignore, str | int) else ignore
    dataset = _read(
        Source(path, options), target, ignore, {EVENT: event}, task or ("classification" if event is None else None)
    )
    Notices().extend(dataset.notices, f"{dataset.name}: ")
    if dataset.weights is not None and not return_weights:
        Notices().add(f"{dataset.name} declares row weights; return_weights=True gives them, for sample_weight")
    y = dataset.y.reset_index(drop=True) if event is None else checked_outcomes(dataset.y, len(dataset.y))
    return dataset.X.reset_index(drop=True), y, *[dataset.weights] * return_weights


def read_dataset(
    path: PathLike,
    options: ReadOptions,
    target: Column | None = None,
    ignore: Sequence[Column] = (),
    groups: Column | None = None,
    order_by: Column | None = None,
    weights: Column | None = None,
    task: str | None = "classification",
    event: Column | None = None,
) -> Dataset:
    """A file to train on. The columns of `groups`, `order_by` and `weights` are not features.

    Without a `task`, the target decides it.
    """
    given = {GROUPS: groups, ORDER_BY: order_by, WEIGHTS: weights, EVENT: event}
    dataset = _read(Source(path, options), target, ignore, given, task)
    try:
        target_of(dataset.y, len(dataset.X), None, dataset.task)
    except InputError as error:
        where, hint = Message(f"{dataset.name}, column {quoted(dataset.target)}"), Message()
        if likelier := likelier_target(dataset.target, dataset.X.columns):
            where = Message(where, " (did you mean ", TARGET, f" {quoted(likelier)}?)")
        elif target is None:
            where = Message(where, " (", _CHOOSES_ANOTHER, ")")
        # Nothing but measurements, besides a column or two of names
        if target is None and not options.labels and all(dtype.kind in "iuf" for dtype in dataset.X.dtypes.iloc[2:]):
            turned = () if options.transpose else (", and if the samples are in the columns, ", TRANSPOSE)
            hint = Message(". If the labels are in another file, give ", LABELS, *turned)
        raise InputError(where, f": {error}", hint) from error
    return dataset


def _read(
    source: Source, target: Column | None, ignore: Sequence[Column], given: Mapping[Setting, Any], task: str | None
) -> Dataset:
    """`given` has the columns of the groups, the order, the weights and the event."""
    if (timed := given[EVENT] is not None) != (task == "survival") and task:
        raise InputError(
            "survival takes the time as ",
            TARGET,
            " and whether it ended in the event as ",
            EVENT,
            ", and no other task takes that",
        )
    task = "regression" if timed else task  # a time is read as any measurement is
    source.target, source.measured = target, task == "regression"
    file, notices, contents = source.name, source.notices, read_with_labels(source)
    block, names, decimal = joined(contents.blocks), contents.names, contents.decimal_mark(source)
    places = find_places(contents, block, source, ignore, given)
    label, noun = names[places.label], block.index.name

    def numbers(place: int) -> pd.Series:
        return block.typed([place], (), decimal)[place]

    X = block.typed(places.features, contents.nominal, decimal)
    totals = _total_rows(X)
    for line in X.index[totals]:
        notices.add(f"skipped {noun} {line}, whose numbers are the sums of the other rows")
    text = block.text(places.label).mask(totals, "")
    if grounds := None if task else roles.why_measured(text):
        way_out = ("; ", _CHOOSES_ANOTHER) if target is None else ()
        notices.add(f"column {quoted(label)} is the target of a regression, since {grounds}", *way_out)
    if measured := bool(grounds) or task == "regression":
        what = f"{file}: the target, column {quoted(label)},"
        labels, labelled = roles.read_targets(numbers(places.label).mask(totals), what)
    else:
        labels, labelled = roles.read_labels(text, label, notices)
        if hint := None if task else roles.hint_of_measurement(labels, label):
            notices.add(hint)
    if not labelled.any():
        raise InputError(f"{file}: column {quoted(label)} has no labels; choose another with ", TARGET)
    if n_unlabelled := int((unlabelled := ~labelled & ~totals).sum()):
        first = f"the first at {noun} {block.index[unlabelled.argmax()]}"
        notices.add(f"dropped {counted(n_unlabelled, 'row')} with no label in column {quoted(label)}, {first}")
    X = X.astype(dict.fromkeys(contents.nominal.intersection(places.features), "category")) if contents.nominal else X
    X = X.set_axis([names[place] for place in places.features], axis=1)[labelled]
    refuse_infinity(X, file)
    y = pd.Series(labels, X.index, name=label)
    if places.is_guessed and contents.transposed and y.dtype.kind in "if" and y.nunique() > min(10, len(y) / 2):
        notices.add(f"the last row, {quoted(label)}, is taken as the target; give another file's with ", LABELS)
    elif places.is_guessed and (doubt := doubt_of_target(X, y, len(labelled), measured)):
        taken = f"the last column, {quoted(label)}, is taken as the target, although "
        notices.add(taken, doubt, "; ", _CHOOSES_ANOTHER)
    if not timed and (pair := other_half_of_survival(X, y)):
        both = "columns {} and {} look like a time and whether it ended in an event".format(*map(quoted, pair))
        flags = Setting("target", quoted(pair[0])), " and ", Setting("event", quoted(pair[1]))
        notices.add(f"{both}. If so, a score for predicting one from the other means nothing; give ", *flags)
    if decimal.columns_with_commas and not decimal.given:
        with_commas = listed([names[place] for place in sorted(decimal.columns_with_commas)], 3)
        notices.add(f"commas are read as decimal marks in {with_commas}; ", DECIMAL, " overrides that")
    if contents.transposed:
        X.attrs[NAMESAKES] = "\n".join(contents.namesakes)  # one string, which pandas copies at no cost

    found: dict[str, Any] = {"task": "regression" if measured else "classification", "unlabelled": n_unlabelled}
    if contents.weights:
        found["weights"] = roles.read_weights(contents.weights_of(block)[labelled], f"{file}: the weight")
    for flag, place in places.roles.items():
        what, text = Message(f"{file}: ", flag, f" column {quoted(names[place])}"), block.text(place)[labelled]
        if flag == GROUPS:
            found |= {"groups": roles.read_groups(text, what), "groups_name": names[place]}
        elif flag == EVENT:
            y = roles.read_survival(y, text, file, names[place])
            found |= {"event": names[place], "task": "survival"}
            if "cens" in names[place].casefold():
                notices.add(f"column {quoted(names[place])} is read as 1 for an event, and 0 for a censored row")
        elif flag == WEIGHTS:
            found |= {"weights": roles.read_weights(numbers(place)[labelled], what), "weights_name": names[place]}
        else:
            order = pd.to_numeric(numbers(place)[labelled].astype(object), errors="coerce")
            found["order"] = order.to_numpy() if order.notna().all() else roles.read_dates(text, what)
    found |= {"notices": tuple(notices), "sha256": source.sha256(), "non_samples": contents.non_samples}
    return Dataset(file, X, y, label, tuple(names[: places.n_columns]), **found)


def _total_rows(X: pd.DataFrame) -> NDArray[np.bool_]:
    """(rows,): it holds the sums of the other rows, whatever it is called."""
    numbers = X.iloc[:, :20].select_dtypes("number").to_numpy(np.float64, na_value=np.nan)
    with np.errstate(all="ignore"):
        halves = np.nansum(numbers, axis=0) / 2
        telling = (np.abs(np.nan_to_num(numbers)) > 0).sum(axis=0) > 5
        are_sums = (np.abs(numbers - halves) < 1e-4 * np.abs(halves)) & telling
    # Where a column has both signs, its sum may be as small as any of its values.
    are_sums &= np.abs(numbers) >= np.fmax.reduce(np.abs(numbers))
    return are_sums.sum(axis=1) >= max(2, telling.sum() / 3)


def example_dataset(name: str) -> Dataset:
    """One of the classification sets that ship with scikit-learn."""
    from sklearn import datasets

    known = name.lower().replace("-", "_")
    if known not in EXAMPLES:
        raise InputError(Setting("example"), f": no example {quoted(name)}; {suggestion(name, EXAMPLES, 'examples')}")
    bunch = getattr(datasets, f"load_{known}")()
    index = pd.RangeIndex(1, len(bunch.data) + 1, name="row")
    X = pd.DataFrame(bunch.data, index, [str(feature) for feature in bunch.feature_names])
    return Dataset(known, X, pd.Series(bunch.target_names[bunch.target], index, name="class"), "class", (*X, "class"))


def describe(dataset: Dataset, encoding: Encoding) -> dict[str, Any]:
    """What `gasvm inspect` shows, in JSON's types. `encoding` was fitted on the dataset's columns."""
    rows = target_of(dataset.y, len(dataset.X), dataset.weights, dataset.task)
    return {
        "rows": len(dataset.X),
        "target": dataset.target,
        "task": dataset.task,
        **dict.fromkeys(("classes", "values")) | rows.described(),
        "weights": None if dataset.weights is None else dataset.weights_name or "those that the file declares",
        "columns": [{"name": each.name, "kind": each.kind, "missing": each.missing} for each in encoding.features],
        "unlabelled_rows": dataset.unlabelled,
        "notices": [*dataset.notices, *encoding.notices],
        "warnings": suspect_columns(as_table(dataset.X), encoding, rows.labels if rows.values is None else rows.values),
    }


def refuse_infinity(X: pd.DataFrame, file: str) -> None:
    try:
        as_table(X)
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
