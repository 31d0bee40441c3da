"""Cells and columns that are usable, but would squeeze a scale, flatter the reported score, or mean nothing."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import Message, Setting, listed, quoted
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.kinds import number_blocks
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.cells import words_of
from gasvm_gpu.files.columns import LABEL_NAMES, column_number
from gasvm_gpu.files.source import TRANSPOSE
from gasvm_gpu.targets.measurements import usual_range

_FAR = 20  # the gap before an outlier, in spans of the other values
_FEW = 0.03  # of the rows, at either end
_SIEVED_ROWS = 5000
_TURN = Message("; if the samples are in the columns, give ", TRANSPOSE)
_FEWEST_ROWS = 30
_FEWEST_ROWS_FOR_RANGES = 100  # in fewer, an honest measurement often keeps the classes apart
_MANY_CATEGORIES = 20
_EXCEPTIONS = 0.01  # the share of a class that may break a rule which otherwise gives the label away
_COMPARED_COLUMNS = 200
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])((id|uid|mrn|index|key|row|serial|unnamed)($|[^a-z])|(no|nr|number)\.?$))|[a-z](Id|ID|No)$"
)
_TIME_NAME = re.compile(r"(?i)time|surv|follow|lenfol|duration|days|weeks?$|months|years|^(t|fu|os|[dpr]fs)([\W_]|$)")
_EVENT_NAME = re.compile(r"(?i)event|stat(us)?$|cens|dea(d|th)|died|alive|vital|relaps|recur|fail|outcome|churn|arrest")


def outliers(table: Table, encoding: Encoding) -> dict[int, str]:
    """By position, the farthest cell of each column that has a far one, in words. The farthest of all comes first."""
    found = []
    for positions, numbers in number_blocks(table, encoding.features):
        for place in _stretched(numbers):
            low, high = usual_range((column := numbers[:, place])[~np.isnan(column)], _FAR)
            row = int(np.nanargmax(np.abs(column / 2 - low / 4 - high / 4)))  # halved, so that nothing overflows
            if not low <= (value := float(column[row])) <= high:
                cell = f"{value:.10g} at {table.row_name(row)}, far from its other values ({low:.6g} to {high:.6g})"
                found.append((-abs(value - float(low)) / (float(high) - float(low)), int(positions[place]), cell))
    return {position: cell for _, position, cell in sorted(found)}


def outlier_notices(table: Table, encoding: Encoding) -> list[str]:
    """`encoding` was fitted on `table`."""
    if not (found := outliers(table, encoding)):
        return []
    first, *others = found
    way_out = "correct or empty it if it is an error or a code for a missing value"
    elsewhere = f". There are such cells in {listed(list(map(table.name, others)), 3)} too" if others else ""
    return [f"column {quoted(table.name(first))} has {found[first]}; {way_out}{elsewhere}"]


def _stretched(numbers: Floats) -> NDArray[np.intp]:
    """The columns whose span is many times that of their bulk: a quick sieve."""
    ordered = np.sort(numbers[:: len(numbers) // _SIEVED_ROWS + 1], axis=0)
    counts, columns = np.count_nonzero(~np.isnan(ordered), axis=0), np.arange(numbers.shape[1])
    spared = np.minimum(np.ceil(_FEW * counts).astype(np.intp), counts // 2)
    bulk = ordered[counts - 1 - spared, columns] / 2 - ordered[spared, columns] / 2
    span = np.fmax.reduce(numbers) / 2 - np.fmin.reduce(numbers) / 2
    return np.flatnonzero((bulk > 0) & (span / _FAR > bulk))


def suspect_columns(table: Table, encoding: Encoding, labels: NDArray[Any]) -> list[str]:
    """Warnings for the user. `encoding` was fitted on `table`, and `labels` are positions among the classes.

    Floats are a regression's targets, whose quarters stand for classes here.
    """
    if len(rows := table.sampled_rows()) < table.n_rows and len(np.unique(labels[rows])) > 1:
        table, labels = table.take(rows), labels[rows]
        labels = labels if labels.dtype.kind == "f" else np.unique(labels, return_inverse=True)[1]
    if measured := labels.dtype.kind == "f":
        labels = np.unique(np.searchsorted(np.quantile(labels, [0.25, 0.5, 0.75]), labels), return_inverse=True)[1]
    if (n_classes := int(labels.max()) + 1) > max(10, len(labels) / 2):
        return [f"the target has {n_classes:,} classes in {len(labels):,} rows, as an id has; choose another target"]
    if table.n_rows < _FEWEST_ROWS:
        return []
    ids, days, leaks = np.zeros((3, table.n_columns), bool)
    names = np.array(table.column_names, object)
    for block, numbers in number_blocks(table, encoding.features):
        ids[block] = _are_ids(numbers, names[block], block == 0)
        days[block], leaks[block] = _are_days(numbers), _separates_classes(numbers, labels)
    for place, feature in enumerate(encoding.features):
        if feature.categories:
            leaks[place] = _names_classes(words_of(table.column(place)).codes + 1, labels)
    leaks &= _beyond_chance(labels, table.n_columns)
    noun, how = ("target", "puts the rows in order") if measured else ("label", "tells the classes apart")
    findings = {
        "looks like dates saved as numbers; leave it out unless it is a measurement": days,
        "looks like an id: whole numbers that hardly repeat; leave it out unless it is a measurement": ids & ~days,
        f"gives the {noun} away: alone, it {how}; leave it out if new rows will not have it": leaks,
    }
    return [
        f"{'column' if found.sum() == 1 else 'each of the columns'} {listed(names[found].tolist())} {finding}"
        for finding, found in findings.items()
        if found.any()
    ]


def likelier_target(target: str, features: Iterable[str]) -> str | None:
    named = (name for name in (target, *features) if name.casefold() in LABEL_NAMES)
    return None if (first := next(named, target)) == target else first


def other_half_of_survival(X: Any, y: Any) -> list[Message]:
    """A notice if the target looks like a follow-up time and a feature like its event, or the reverse."""
    target = str(y.name) if isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) else ""
    for name in reversed(X.columns) if _TIME_NAME.search(target) or _EVENT_NAME.search(target) else ():
        for time, event in (y.name, name), (name, y.name):
            if _TIME_NAME.search(str(time)) and _EVENT_NAME.search(str(event)):
                times, events = (X[name] if each == name else y for each in (time, event))
                if times.dtype.kind in "iuf" and times.min() >= 0 and 2 <= events.nunique() <= 3 < times.nunique():
                    both = f"columns {quoted(time)} and {quoted(event)} look like a time and its event"
                    flags = Setting("target", quoted(time)), " and ", Setting("event", quoted(event))
                    return [Message(f"{both}. If so, neither may predict the other; read them with ", *flags)]
    return []


def doubt_of_target(X: pd.DataFrame, y: pd.Series, n_rows: int, measured: bool = False) -> str | None:
    """Why the last column may not be the label. `n_rows` counts those without one too."""
    name, n_values = str(y.name), y.nunique()
    if likelier := likelier_target(name, X.columns):
        return f"there is a column {quoted(likelier)}"
    if len(y) < n_rows / 2:
        return "most of it is empty"
    if measured and _are_ids(y.to_numpy()[:, None], np.array([name]), np.array([False])).any():
        return "it looks like an id"
    is_named = any(word in name.casefold() for word in LABEL_NAMES) and not name[-1].isdigit()
    if not is_named:  # in a table with genes in rows, it is the last of the samples
        alike = _columns_like(before := X.iloc[:, -_COMPARED_COLUMNS:], y, measured)
        series = [other for other in (before if measured else alike) if _stem(other) == _stem(name)]
        many = max(8, 0.7 * (before.shape[1] - 1)) if X.dtypes.iloc[0].kind not in "biuf" else np.inf
        if len(alike) >= (many if measured else 50) or (len(series) >= 3 and column_number(name) is None):
            alike = max(alike, series, key=len)
            return Message(f"it is like {len(alike)} of the columns before it, such as {quoted(alike[-1])}", _TURN)
    are_counts = y.dtype.kind == "i" and n_values > _MANY_CATEGORIES and not is_named
    if not measured and (n_values > max(10, len(y) / 2) or (are_counts and y.value_counts().min() == 1)):
        return Message(f"it has {n_values:,} values in {len(y):,} rows", _TURN if are_counts else "")
    return None


def _stem(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name)


def _columns_like(X: pd.DataFrame, y: pd.Series, measured: bool) -> list[str]:
    """The columns that are spread as `y` is, or that hold its classes about as often."""
    X, y = (each.iloc[:: max(1, len(y) // 500)] for each in (X, y))
    if measured:
        own, theirs = (each.astype(float).quantile([0.1, 0.5, 0.9]) for each in (y, X.select_dtypes("number")))
        return theirs.columns[(theirs.sub(own, axis=0).abs() < np.ptp(own) / 5).all()].tolist()
    codes, classes = pd.factorize(y.to_numpy(object))
    cells = pd.Index(X.to_numpy(object).ravel(), dtype=object)
    found = pd.Index(classes, dtype=object).get_indexer(cells).reshape(X.shape)
    shared = sum(np.minimum((found == code).sum(axis=0), count) for code, count in enumerate(np.bincount(codes)))
    return X.columns[(shared >= 0.75 * len(codes)) & ((found >= 0).mean(axis=0) >= 0.95)].tolist()


def _are_days(numbers: Floats) -> NDArray[np.bool_]:
    """(columns,): such as 20241231, or a spreadsheet's days from 2000 to 2039, unless they are round sums of money."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    serial, compact = (low >= 36526) & (high <= 51135), (low >= 1900_01_01) & (high <= 2099_12_31)
    days = np.nan_to_num(numbers[:, serial], nan=1)
    serial[serial] = (days % 1 == 0).all(axis=0) & ((days % 50 == 0).mean(axis=0) < 0.5)
    month, day = np.divmod(np.nan_to_num(numbers[:, compact], nan=101) % 10_000, 100)
    compact[compact] = (np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))).all(axis=0)
    return serial | compact


def _are_ids(numbers: Floats, names: NDArray[np.object_], is_first: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """(columns,): whole numbers that hardly repeat. So do prices, so a name, an order or a size has to speak too."""
    found = ((numbers == np.floor(numbers)) & (numbers >= 0)).all(axis=0)
    ordered = np.sort(numbers := numbers[:, found], axis=0)
    distinct = 1 - (np.diff(ordered, axis=0) == 0).sum(axis=0) / len(ordered)
    least, low, middle, high, most = ordered[np.linspace(0, len(ordered) - 1, 5).round().astype(np.intp)]
    named = np.array([bool(_ID_NAME.search(name)) for name in names[found]], np.bool_)
    counts_rows = (most - least < 1.5 * len(ordered)) & ((distinct == 1) | (len(ordered) >= _FEWEST_ROWS_FOR_RANGES))
    leading = is_first[found] & ((np.diff(numbers, axis=0) > 0).all(axis=0) | (least >= 10_000) & (middle >= 500_000))
    huddled = (middle >= 200_000) & (high - low < 0.02 * middle)
    many_digits = (distinct == 1) & (least >= np.maximum(1e8, most / 10))
    found[found] = (distinct >= 0.85) & (named | counts_rows | leading | huddled | many_digits)
    return found


def _separates_classes(numbers: Floats, labels: NDArray[np.int32]) -> NDArray[np.bool_]:
    """(columns,): each class keeps to a range of its own. A class may instead own the gaps."""
    lows, highs = [], []
    for label in np.unique(labels):
        ordered = np.sort(numbers[labels == label], axis=0)  # gaps go last, and `fmin` makes them infinite
        spared = int(_EXCEPTIONS * len(ordered))
        lows.append(np.fmin(ordered[spared], np.inf))
        highs.append(np.fmin(ordered[-1 - spared], np.inf))
    apart = (np.sort(highs, axis=0)[:-1] < np.sort(lows, axis=0)[1:]).all(axis=0)
    one_value = np.equal(lows, highs).any(axis=0)  # for a whole class, as a copy of the label has
    return np.asarray(apart & (one_value | (len(labels) >= _FEWEST_ROWS_FOR_RANGES)))


def _names_classes(codes: NDArray[np.intp], labels: NDArray[np.int32]) -> bool:
    """Nearly every row has the usual class of its category, and the categories are too large for that to be luck."""
    n_codes, n_classes = int(codes.max()) + 1, int(labels.max()) + 1
    if n_codes - 1 > len(labels) / (2 if n_codes - 1 > _MANY_CATEGORIES else 5):
        return False
    counts = np.bincount(codes * n_classes + labels, minlength=n_codes * n_classes).reshape(n_codes, n_classes)
    errors = len(labels) - counts.max(axis=1).sum()
    return bool(errors <= 2 * _EXCEPTIONS * (len(labels) - counts.sum(axis=0).max()))


def _beyond_chance(labels: NDArray[np.int32], n_columns: int) -> bool:
    """Whether the rows are enough that no column of noise is likely to sort the classes by chance."""
    counts = np.bincount(labels)
    log_orders = gammaln(len(labels) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    return bool(log_orders > np.log(1e4 * n_columns))
