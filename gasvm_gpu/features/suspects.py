"""Columns that are usable but would make the reported accuracy too good to hold on new data, or mean nothing."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaln

from gasvm_gpu.errors import Message
from gasvm_gpu.features.encoding import Encoding, number_blocks
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.cells import words_of
from gasvm_gpu.files.columns import LABEL_NAMES, column_number
from gasvm_gpu.files.source import TRANSPOSE
from gasvm_gpu.wording import listed, quoted

_TURN = Message("; if the samples are in the columns, give ", TRANSPOSE)
_FEWEST_ROWS = 30
_FEWEST_ROWS_FOR_RANGES = 100  # in fewer, an honest measurement often keeps the classes apart
_MANY_CATEGORIES = 20
_EXCEPTIONS = 0.01  # the share of a class that may break a rule which otherwise gives the label away
_COMPARED_COLUMNS = 200
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])((id|uid|mrn|index|key|row|serial|unnamed)($|[^a-z])|(no|nr|number)\.?$))|[a-z](Id|ID|No)$"
)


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
    ids: list[int] = []
    leaks: list[int] = []
    days: list[int] = []
    for block, numbers in number_blocks(table, encoding):
        days += block[_are_serial_days(numbers) | _are_compact_dates(numbers)].tolist()
        ids += [block[i] for i in _distinct_integers(numbers) if _is_id(numbers[:, i], table, block[i])]
        leaks += block[_separates_classes(numbers, labels)].tolist()
    for position, feature in enumerate(encoding.features):
        if feature.kind == "categorical" and _names_classes(words_of(table.column(position)).codes + 1, labels):
            leaks.append(position)
    if not _beyond_chance(labels, table.n_columns):
        leaks = []
    findings = (
        (days, "looks like dates saved as numbers", "unless it is a measurement"),
        (
            [position for position in ids if position not in days],
            "looks like an id: whole numbers that hardly repeat",
            "unless it is a measurement",
        ),
        (
            sorted(leaks),
            "gives the target away: alone, it puts the rows in order"
            if measured
            else "gives the label away: alone, it tells the classes apart",
            "if new rows will not have it",
        ),
    )
    return [
        f"{'column' if len(found) == 1 else 'each of the columns'} {listed([table.name(i) for i in found])} {finding}; "
        f"leave it out {condition}"
        for found, finding, condition in findings
        if found
    ]


def likelier_target(target: str, features: Iterable[str]) -> str | None:
    named = (name for name in (target, *features) if name.casefold() in LABEL_NAMES)
    return None if (first := next(named, target)) == target else first


def doubt_of_target(X: pd.DataFrame, y: pd.Series, n_rows: int, measured: bool = False) -> str | None:
    """Why the last column may not be the label. `n_rows` counts those without one too."""
    name, n_classes = str(y.name), y.nunique()
    if likelier := likelier_target(name, X.columns):
        return f"there is a column {quoted(likelier)}"
    if len(y) < n_rows / 2:
        return "most of it is empty"
    if measured:
        return _doubt_of_measurement(X, y)
    is_named = any(word in name.casefold() for word in LABEL_NAMES) and not name[-1].isdigit()
    if not is_named and (alike := _columns_like(X.iloc[:, -_COMPARED_COLUMNS:], y)):
        n_named = sum(re.sub(r"[\W\d_]", "", other) == re.sub(r"[\W\d_]", "", name) for other in alike)
        if len(alike) >= 50 or (n_named >= 3 and column_number(name) is None):
            return Message(f"it is like {len(alike)} of the columns before it, such as {quoted(alike[-1])}", _TURN)
    is_measured = y.dtype.kind == "i" and n_classes > _MANY_CATEGORIES and not is_named
    if n_classes > max(10, len(y) / 2) or (is_measured and y.value_counts().min() == 1):
        return Message(f"it has {n_classes:,} values in {len(y):,} rows", _TURN if is_measured else "")
    return None


def _doubt_of_measurement(X: pd.DataFrame, y: pd.Series) -> str | None:
    name, values = str(y.name), y.to_numpy()
    if len(_distinct_integers(values[:, None])) and (_ID_NAME.search(name) or (np.diff(values) == 1).all()):
        return "it looks like an id"
    alike = [other for other in X.columns if re.sub(r"[\W\d_]", "", other) == re.sub(r"[\W\d_]", "", name)]
    if len(alike) >= 3 and column_number(name) is None:
        return Message(f"it is named like {len(alike)} of the columns before it, such as {quoted(alike[-1])}", _TURN)
    others = X.iloc[:: max(1, len(y) // 500), -_COMPARED_COLUMNS:].select_dtypes("number").astype(np.float64)
    own, theirs = y.quantile([0.1, 0.5, 0.9]).to_numpy(), others.quantile([0.1, 0.5, 0.9]).to_numpy()
    n_alike = int((np.abs(theirs.T - own) < np.ptp(own) / 5).all(axis=1).sum())
    if X.dtypes.iloc[0].kind not in "biuf" and n_alike >= max(8, 0.7 * others.shape[1]):
        return Message(f"its values are spread like those of {n_alike} of the columns before it", _TURN)
    return None


def _columns_like(X: pd.DataFrame, y: pd.Series) -> list[str]:
    """Those that hold the same values, about as often."""
    step = max(1, len(y) // 500)
    codes, classes = pd.factorize(y.to_numpy(object)[::step])
    cells = X.iloc[::step].to_numpy(object)
    found = pd.Index(classes, dtype=object).get_indexer(pd.Index(cells.ravel(), dtype=object)).reshape(cells.shape)
    shared = sum(np.minimum((found == code).sum(axis=0), count) for code, count in enumerate(np.bincount(codes)))
    return X.columns[(shared >= 0.75 * len(codes)) & ((found >= 0).mean(axis=0) >= 0.95)].tolist()


def _are_serial_days(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """(columns,): whole numbers, not round sums of money, that are all days from 2000 to 2039."""
    narrow = (np.fmin.reduce(numbers) >= 36526) & (np.fmax.reduce(numbers) <= 51135)
    filled = np.nan_to_num(numbers[:, narrow], nan=1)
    narrow[narrow] = (filled % 1 == 0).all(axis=0) & ((filled % 50 == 0).mean(axis=0) < 0.5)
    return narrow


def _are_compact_dates(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """(columns,): such as 20241231."""
    narrow = (np.fmin.reduce(numbers) >= 1900_01_01) & (np.fmax.reduce(numbers) <= 2099_12_31)
    month, day = np.divmod(np.nan_to_num(numbers[:, narrow], nan=101) % 10_000, 100)
    narrow[narrow] = (np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))).all(axis=0)
    return narrow


def _distinct_integers(numbers: NDArray[np.float64]) -> NDArray[np.intp]:
    whole = np.flatnonzero(((numbers == np.floor(numbers)) & (numbers >= 0)).all(axis=0))
    steps = np.diff(np.sort(numbers[:, whole], axis=0), axis=0)
    return whole[(steps > 0).mean(axis=0) >= 0.85]


def _is_id(values: NDArray[np.float64], table: Table, position: int) -> bool:
    """Prices and counts hardly repeat either, so a name, an order or a place has to speak for it too."""
    if _ID_NAME.search(table.name(position)):
        return True
    never_repeats = len(np.unique(values)) == len(values)
    counts_rows = np.ptp(values) < 1.5 * len(values) and (never_repeats or len(values) >= _FEWEST_ROWS_FOR_RANGES)
    rises = position == 0 and (np.diff(values) > 0).all()
    long_and_first = position == 0 and values.min() >= 10_000 and np.median(values) >= 500_000
    low, middle, high = np.percentile(values, [25, 50, 75])
    huddled = middle >= 200_000 and high - low < 0.02 * middle
    many_digits = never_repeats and values.min() >= max(1e8, values.max() / 10)
    return bool(counts_rows or huddled or long_and_first or rises or many_digits)


def _separates_classes(numbers: NDArray[np.float64], labels: NDArray[np.int32]) -> NDArray[np.bool_]:
    """(columns,): each class keeps to a range of its own. A class may instead own the gaps."""
    lows, highs = [], []
    for label in np.unique(labels):
        ordered = np.sort(np.nan_to_num(numbers[labels == label], nan=np.inf), axis=0)
        spared = int(_EXCEPTIONS * len(ordered))
        lows.append(ordered[spared])
        highs.append(ordered[-1 - spared])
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
    """With few rows in a class and many columns, some column of noise will sort the classes."""
    counts = np.bincount(labels)
    log_orders = gammaln(len(labels) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    return bool(log_orders > np.log(1e4 * n_columns))
