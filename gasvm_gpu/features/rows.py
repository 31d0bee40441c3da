"""Labelled rows: the one form that they have from the user's input to the fitted model."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gasvm_gpu.core.folds import DEFAULT_FOLDS
from gasvm_gpu.core.identity import digest
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Message, Setting, counted, listed, quoted
from gasvm_gpu.features.copies import blended_classes, copied_rows
from gasvm_gpu.features.dependence import OVERRULE, Dependence, column_of_groups, find_dependence
from gasvm_gpu.features.encoding import Encoding, fit_encoding
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.features.roles import read_order
from gasvm_gpu.features.table import Table, as_table, column_positions, consolidated
from gasvm_gpu.targets import Target, target_of

_DEFAULTS = Settings()
_BY_CHANCE = 0.01  # that some column sets rows apart which have nothing in common


@dataclass(frozen=True, eq=False)
class Rows:
    """`rows[indices]` is a part of them, which has only the classes that occur in it."""

    target: Target
    table: Table
    positions: NDArray[np.intp]  # (rows,): where each is in the table that the user gave
    groups: NDArray[Any] | None  # (rows,)
    times: NDArray[np.intp] | None  # (rows,): ranks, equal for rows of the same moment
    copies: NDArray[np.intp] | None  # (rows,): a code that copies of one row share
    dependence: Dependence | None  # what was found in the whole table, which `groups` or `times` may come from

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: NDArray[np.integer]) -> Self:
        columns = {name: getattr(self, name) for name in ("positions", "groups", "times", "copies")}
        taken: dict[str, Any] = {name: column[which] for name, column in columns.items() if column is not None}
        return replace(self, target=self.target[which], table=self.table.take(which), **taken)

    @property
    def y(self) -> NDArray[Any]:
        return self.target.y

    @property
    def ids(self) -> NDArray[Any]:
        values = self.table.values
        return values.index.to_numpy() if isinstance(values, pd.DataFrame) else self.positions

    @cached_property
    def units(self) -> NDArray[np.intp] | None:
        """Codes from 0 for the sets of rows that a split keeps whole, and that count once towards an interval."""
        return whole_units(*(None if each is None else pd.factorize(each)[0] for each in (self.groups, self.copies)))

    @property
    def given_groups(self) -> NDArray[Any] | None:
        """The user's own, which alone bind a splitter of the user's."""
        return None if self.dependence and self.dependence.groups is not None else self.groups

    @property
    def unit(self) -> str:
        return "groups" if self.groups is not None else "rows" if self.copies is None else "distinct rows"

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.table.column_names

    def names_of(self, support: NDArray[np.bool_]) -> tuple[str, ...]:
        return tuple(map(self.table.name, np.flatnonzero(support).tolist()))

    def content_hash(self) -> str:
        """Of the values, the labels and the column names."""
        values = self.table.values
        if isinstance(values, pd.DataFrame):
            cells = [pd.util.hash_pandas_object(values, index=False).to_numpy()]
        elif sparse.issparse(values):
            cells = [values.data, values.indices.astype(np.int64), values.indptr.astype(np.int64)]
        else:
            cells = [values]
        parts = self.target.keys.astype(str), self.feature_names
        words = [pd.util.hash_array(np.array(part, dtype=object)) for part in parts]
        return digest(*cells, *words, *[self.target.weights] * self.target.weighted)


@dataclass(frozen=True, eq=False)
class Training(Rows):
    """Labelled rows, and the scaling, imputation and encoding fitted on them."""

    encoding: Encoding

    def row_name(self, row: int) -> str:
        """As in the user's table, of which these rows may be a part."""
        return self.table.row_name(row if isinstance(self.table.values, pd.DataFrame) else int(self.positions[row]))


def labelled_rows(
    X: Any,
    y: Any,
    settings: Settings = _DEFAULTS,
    groups: ArrayLike | None = None,
    order: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Rows:
    """Checked. `order` gives each row's time: numbers, dates, or dates as text.

    Without groups, an order or a splitter as the settings' `cv`, rows that depend on each other are looked for.
    """
    table = as_table(consolidated(X) if isinstance(X, pd.DataFrame) else X)
    target = _screened(target_of(y, table.n_rows, weights, settings.task), table)
    groups = None if groups is None else checked_groups(groups, table.n_rows)
    times = None if order is None else _ranks(order, table.n_rows)
    rows = Rows(target, table, np.arange(table.n_rows), groups, times, None, None)
    if settings.independent_rows:
        return rows
    rows, blends = replace(rows, copies=copied_rows(table, target.keys)), _blends_notice(rows)
    if groups is not None or times is not None or not isinstance(settings.cv, Integral | None):
        found = None if groups is None else column_of_groups(table, groups)
        return replace(rows, dependence=found or (Dependence(blends) if blends else None))
    if blends:
        raise InputError(blends, OVERRULE)
    found = find_dependence(table, target.labels, target.values)
    return replace(rows, groups=found.groups, times=found.times, dependence=found) if found else rows


def _screened(target: Target, table: Table) -> Target:
    """With no weight on outlying targets, unless they vary and a column sets their rows apart as a real kind."""
    result = target.screened()
    odd = result.weights != target.weights
    if len(np.unique(target.y[odd])) < 3:
        return result
    for position in range(table.n_columns):
        ranks = pd.factorize(table.column(position), sort=True)[0]
        share, count = np.mean((ranks >= ranks[odd].min()) & (ranks <= ranks[odd].max())), int(odd.sum())
        if share <= 2 * odd.mean() and table.n_columns * count * share ** (count - 1) < _BY_CHANCE:
            return target
    return result


def _blends_notice(rows: Rows) -> Message | None:
    if not (blended := blended_classes(rows.table, rows.target.labels)):
        return None
    cause = f"many rows of the class {listed(rows.target.classes[blended].tolist())} lie between two others"
    effect = "as those from SMOTE do. No split keeps them from their sources, so any score on them is too good"
    return Message(f"{cause}, {effect}; give the real rows alone, with ", Setting("class_weight", '"balanced"'))


def training_rows(rows: Rows, settings: Settings = _DEFAULTS) -> Training:
    rows.target.require_variety()
    encoding = fit_encoding(rows.table, settings)
    if name := rows.dependence and rows.dependence.id_column:
        required = column_positions(rows.table, settings.keep_features, "keep_features")
        required += column_positions(rows.table, settings.covariates, "covariates")
        if name not in map(rows.table.name, required):
            features = (Feature(name, "id", each.missing) if each.name == name else each for each in encoding.features)
            notices = (each for each in encoding.notices if not each.startswith(f"column {quoted(name)}"))
            encoding = replace(encoding, features=tuple(features), notices=tuple(notices))
    return _encoded(rows, encoding)


def _encoded(rows: Rows, encoding: Encoding) -> Training:
    return Training(**{each.name: getattr(rows, each.name) for each in fields(Rows)}, encoding=encoding)


def retraining_rows(
    rows: Rows, encoding: Encoding, classes: NDArray[Any], support: NDArray[np.bool_], name: str = "X"
) -> Training:
    """The selected columns are encoded anew. The others keep their description, and the rows may lack them."""
    rows = replace(rows, target=rows.target.of_model(classes, name))
    features, places = list(encoding.features), np.flatnonzero(support).tolist()
    selected = encoding.selection(rows.table, support)
    declared = [number for number, place in enumerate(places) if features[place].kind == "categorical"]
    renewed = fit_encoding(selected, Settings(categorical_features=declared))
    for place, new in zip(places, renewed.features, strict=True):
        old, features[place] = features[place], new
        if old.width and new.kind in ("categorical", "id", "date", "text") and new.kind != old.kind:
            cause = f"column {quoted(new.name)} was {old.kind} in training and now holds words"
            raise InputError(f"{name}: {cause}; correct it, or run a new search")
    if not renewed.usable.any():
        raise InputError(f"{name}: every selected column is constant or empty; run a new search")
    return _encoded(rows, replace(encoding, features=tuple(features), notices=renewed.notices))


def users_test_rows(
    training: Rows, X: Any, y: Any, groups: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Rows:
    """Rows that are only ever predicted, so they may all have one class."""
    table = as_table(X)
    if len(y) != table.n_rows or pd.DataFrame(y).isna().any(axis=None):
        raise InputError(f"the test data has {counted(table.n_rows, 'row')}, and each needs one label")
    target = training.target.of(y, len(y), weights)
    target.require_comparable(training.target)
    groups = None if groups is None else np.asarray(groups)
    require_groups_apart(training.given_groups, groups, "the test data", "remove its rows from one of the two")
    return Rows(target, table, np.arange(table.n_rows), groups, None, None, None)


def require_groups_apart(train: NDArray[Any] | None, test: NDArray[Any] | None, what: str, way_out: str) -> None:
    if train is not None and test is not None and (shared := pd.Index(test).isin(train)).any():
        raise InputError(f"{what} holds out the group {quoted(test[shared.argmax()])}, which is trained on; {way_out}")


def _ranks(order: ArrayLike, n_rows: int) -> NDArray[np.intp]:
    times = pd.Series(np.asarray(order)).infer_objects().rename_axis("row")
    if len(times) != n_rows:
        raise InputError(f"there are {counted(n_rows, 'row')} and {counted(len(times), 'time')} to order them by")
    return pd.factorize(read_order(times, "the column to order by"), sort=True)[0]


def checked_groups(groups: ArrayLike, n_rows: int) -> NDArray[Any]:
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise InputError(f"groups has the shape {values.shape}, but X has {n_rows} rows; give one group per row")
    codes, names = pd.factorize(values)
    if (codes < 0).any():
        raise InputError(f"groups has no value at position {int(codes.argmin())}; give every row a group")
    if len(names) < 2:
        raise InputError("every row is in the same group, so none can be held out; give two groups or more")
    return values


def whole_units(groups: NDArray[np.intp] | None, copies: NDArray[np.intp] | None) -> NDArray[np.intp] | None:
    """A code for each set of rows that stays on one side of a split: groups, joined where they share a copy.

    If that leaves too few for the folds, the copies are common to the groups, as they will be to new ones.
    """
    if groups is None or copies is None:
        return copies if groups is None else groups
    n_nodes = groups.max() + copies.max() + 2  # each row links its group to its set of copies
    links = sparse.csr_array((np.ones(len(groups)), (groups, groups.max() + 1 + copies)), shape=(n_nodes, n_nodes))
    n_units, unit = connected_components(links, directed=False)
    units = pd.factorize(unit[groups])[0]
    return units if n_units >= DEFAULT_FOLDS and np.bincount(units).max() <= len(units) / 2 else groups
