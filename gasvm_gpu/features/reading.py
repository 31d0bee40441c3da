"""What a search takes from files: a labelled table, or one of the examples, and the costs of its columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.settings import CLASSIFICATION, REGRESSION, SURVIVAL
from gasvm_gpu.errors import InputError, Message, Notices, Setting, counted, listed, quoted, suggestion
from gasvm_gpu.features import roles
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.roles import EVENT, GROUPS, ORDER_BY, Cells, Given, Origin, find_places
from gasvm_gpu.features.suspects import doubt_of_target, likelier_target, other_half_of_survival, suspect_columns
from gasvm_gpu.features.table import as_table
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.files.blocks import Block, Contents, joined
from gasvm_gpu.files.columns import NAMESAKES, TARGET, Column
from gasvm_gpu.files.source import DECIMAL, LABELS, TRANSPOSE, ReadOptions, Source
from gasvm_gpu.files.tables import read_contents, read_with_labels
from gasvm_gpu.targets import KINDS, target_of
from gasvm_gpu.targets.survival import checked_outcomes
from gasvm_gpu.targets.target import WEIGHTS

EXAMPLES = ("breast_cancer", "digits", "iris", "wine")
_CHOOSES_ANOTHER = Message(TARGET, " chooses another")
_PLAIN_FORM = "the plain form is UTF-8 CSV with the header feature,cost and rows such as age,1200.5"


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # the file or the example, for messages
    X: pd.DataFrame  # (rows, features), indexed by the line or row of the file, from 1
    y: Any  # a Series with the same index, or for survival a DataFrame of "event" and "time"
    origin: Origin
    groups: NDArray[Any] | None = None  # (rows,)
    order: NDArray[Any] | None = None  # (rows,): numbers or datetime64
    weights: NDArray[np.float64] | None = None  # (rows,)
    task: str = CLASSIFICATION
    unlabelled: int = 0  # rows dropped for having no label
    notices: tuple[str, ...] = ()

    @property
    def target(self) -> str:
        return self.origin.target or "class"

    @property
    def columns(self) -> tuple[str, ...]:
        return self.origin.columns or tuple(self.X.columns)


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
    task = task or (CLASSIFICATION if event is None else SURVIVAL)
    dataset = _read(Source(path, options), {EVENT: event, TARGET: target}, ignore, task)
    Notices().extend(dataset.notices, f"{dataset.name}: ")
    if dataset.weights is not None and not return_weights:
        Notices().add(f"{dataset.name} declares row weights; return_weights=True gives them, for sample_weight")
    y = dataset.y.reset_index(drop=True) if event is None else checked_outcomes(dataset.y, len(dataset.y))
    return dataset.X.reset_index(drop=True), y, *[dataset.weights] * return_weights


def read_dataset(
    path: PathLike, options: ReadOptions, given: Given, ignore: Sequence[Column] = (), task: str | None = CLASSIFICATION
) -> Dataset:
    """A file to train on. A column with a role is no feature. Without a `task`, the target decides it."""
    dataset, target = _read(Source(path, options), given, ignore, task), given.get(TARGET)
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
        raise InputError(where, ": ", error.message, hint) from error
    return dataset


def _read(source: Source, given: Given, ignore: Sequence[Column], task: str | None) -> Dataset:
    target, timed = given.get(TARGET), given.get(EVENT) is not None
    if task and timed != (task == SURVIVAL):
        raise InputError("survival, and no other task, takes a time as ", TARGET, " and its outcome as ", EVENT)
    source.target, source.measured = target, timed or task == REGRESSION  # a time is read as any measurement is
    contents, notices = read_with_labels(source), source.notices
    block, names = joined(contents.blocks), contents.names
    features, places, last = find_places(contents, block, source, ignore, given)
    X = block.typed(features, contents.nominal, source)
    X = X.astype(dict.fromkeys(contents.nominal.intersection(features), "category")) if contents.nominal else X
    X, totals = X.set_axis([names[place] for place in features], axis=1), _total_rows(X)
    for line in X.index[totals]:
        notices.add(f"skipped {X.index.name} {line}, whose numbers are the sums of the other rows")
    if contents.transposed:
        X.attrs[NAMESAKES] = "\n".join(contents.namesakes)  # one string, which pandas copies at no cost

    label, is_open = names[places[TARGET]], not (task or timed)
    if grounds := is_open and roles.why_measured(block.text(places[TARGET])[~totals]):
        source.measured, way_out = True, ("; ", _CHOOSES_ANOTHER) if target is None else ()
        notices.add(f"column {quoted(label)} is the target of a regression, since {grounds}", *way_out)
    cells = role_cells(places, names, contents, block, source)
    outcomes = cells[TARGET][~totals]
    y = roles.read_targets(outcomes, source.name) if source.measured else roles.read_labels(outcomes, notices)
    if hint := is_open and roles.hint_of_measurement(y):
        notices.add(hint)
    named = {flag: names[place] for flag, place in places.items()}
    groups, order, weights, event = map(named.get, (GROUPS, ORDER_BY, WEIGHTS, EVENT))
    origin = Origin(label, tuple(names[: last + 1]), groups, order, weights, contents.non_samples, event)
    dataset = dataset_of(X[~totals], y, cells, origin, source)

    is_guessed = target is None and contents.target is None and contents.targets is None
    if is_guessed and contents.transposed and y.dtype.kind in "if" and y.nunique() > min(10, len(y) / 2):
        notices.add(f"the last row, {quoted(label)}, is taken as the target; give another file's with ", LABELS)
    elif is_guessed and (doubt := doubt_of_target(dataset.X, y, len(outcomes), source.measured)):
        taken = f"the last column, {quoted(label)}, is taken as the target, although "
        notices.add(taken, doubt, "; ", _CHOOSES_ANOTHER)
    notices.extend(other_half_of_survival(dataset.X, y))
    if source.decimal.columns_with_commas and not source.decimal.given:
        with_commas = listed([names[place] for place in sorted(source.decimal.columns_with_commas)], 3)
        notices.add(f"commas are read as decimal marks in {with_commas}; ", DECIMAL, " overrides that")
    if event and "cens" in event.casefold():
        notices.add(f"column {quoted(event)} is read as 1 for an event, and 0 for a censored row")
    return replace(dataset, notices=tuple(notices))


def role_cells(places: dict[Setting, int], names: list[str], contents: Contents, block: Block, source: Source) -> Cells:
    """Weights, an order and a measured target are read as features are, and the others stay text."""
    cells = {}
    if contents.weights:  # a row that declares none has 1
        cells[WEIGHTS] = pd.Series([contents.weights.get(line, "1") for line in block.index], block.index, dtype=object)
    for flag, place in places.items():
        is_numeric = flag in (WEIGHTS, ORDER_BY) or (flag == TARGET and source.measured)
        cells[flag] = (block.numbers(place, source) if is_numeric else block.text(place)).rename(names[place])
    return cells


def dataset_of(X: pd.DataFrame, y: Any, cells: Cells, origin: Origin, source: Source) -> Dataset:
    """The rows of `X` that `y` has a label for."""
    if y.empty:
        raise InputError(f"{source.name}: column {quoted(y.name)} has no labels; fill them in, or check ", TARGET)
    if unlabelled := len(X) - len(y):
        dropped = f"dropped {counted(unlabelled, 'row')} with no label in column {quoted(y.name)}"
        source.notices.add(f"{dropped}, the first at {X.index.name} {X.index.difference(y.index)[0]}")
        X = X.loc[y.index]
    try:
        if X.shape[1]:  # an empty panel has none
            as_table(X)
    except InputError as error:  # such as infinity
        raise InputError(f"{source.name}: {error}") from error

    def read(flag: Setting, reader: Callable[[pd.Series, str], NDArray[Any]]) -> NDArray[Any] | None:
        if (column := cells.get(flag)) is None:
            return None
        what = (flag, f" column {quoted(column.name)}") if column.name else ("the weight",)
        return reader(column.loc[X.index], Message(f"{source.name}: ", *what))

    task = REGRESSION if source.measured else CLASSIFICATION
    if EVENT in cells:
        y, task = roles.read_survival(y, cells[EVENT].loc[X.index], source.name), SURVIVAL
    found = read(GROUPS, roles.read_groups), read(ORDER_BY, roles.read_order), read(WEIGHTS, roles.read_weights)
    return Dataset(source.name, X, y, origin, *found, task, unlabelled, tuple(source.notices))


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
    y = pd.Series(bunch.target_names[bunch.target], index, name="class")
    return Dataset(known, X, y, Origin("class", (*X, "class")))


def describe(dataset: Dataset, encoding: Encoding) -> dict[str, Any]:
    """What `gasvm inspect` shows, in JSON's types. `encoding` was fitted on the dataset's columns."""
    rows = target_of(dataset.y, len(dataset.X), dataset.weights, dataset.task)
    return {
        "rows": len(dataset.X),
        "target": dataset.target,
        "task": dataset.task,
        **dict.fromkeys(("classes", "values")) | rows.described(),
        "weights": None if dataset.weights is None else dataset.origin.weights or "those that the file declares",
        "columns": [{"name": each.name, "kind": each.kind, "missing": each.missing} for each in encoding.features],
        "unlabelled_rows": dataset.unlabelled,
        "notices": [*dataset.notices, *encoding.notices],
        "warnings": suspect_columns(as_table(dataset.X), encoding, rows.labels if rows.values is None else rows.values),
    }


def read_costs(path: PathLike, notices: Notices | None = None) -> dict[str, float]:
    """A row for each column: its name, then its cost. A table with more columns needs one named "cost"."""
    try:
        source = Source(path, ReadOptions())
        costs = _costs_in(source)
    except InputError as error:
        raise InputError(_without_settings(error.message)) from error.__cause__
    (notices or Notices()).extend(map(_without_settings, source.notices), f"{source.name}: ")
    return costs


def _without_settings(message: str) -> str:
    """The settings that guide reading are for the table, and would not help here."""
    lead = "".join(map(str, takewhile(lambda part: isinstance(part, str), Message(message).parts)))
    return message if lead == message else f"{lead.rpartition('; ')[0]}; {_PLAIN_FORM}"


def _costs_in(source: Source) -> dict[str, float]:
    contents = read_contents(source)
    block = joined(contents.blocks)
    filled = [place for place in range(len(contents.header)) if block.n_filled(place)]
    titled = [place for place in filled if "cost" in contents.header[place].casefold()] or filled[1:]
    if len(titled) != 1 or len(filled) < 2:
        raise source.error("is not a table of costs; give it two columns, a feature's name and its cost")
    cost_place, name_place = titled[0], min(set(filled) - set(titled))
    cells = block.numbers(cost_place, source)
    costs: dict[str, float] = {}
    for (line, name), cost in zip(block.text(name_place).items(), roles.numbers_in(cells)[0].tolist(), strict=True):
        where = f"{source.name}, {block.index.name} {line}"
        if not name or name in costs:
            cause = f"{quoted(name)} has a cost already" if name else "a cost has no name"
            raise InputError(f"{where}: {cause}; give each feature one row")
        if not cost > 0:  # as NaN is not
            typed = block.text(cost_place)[line]
            raise InputError(f"{where}: the cost of {quoted(name)} is {quoted(typed)}; give a positive number")
        costs[name] = cost
    return costs
