"""From a table to the matrix that the SVM sees, in the same way for training and for prediction."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, listed, quoted, suggestion
from gasvm_gpu.features.kinds import KINDS, Feature, Profile, fit_features, left_out_notices, numbers_at
from gasvm_gpu.features.preprocessing import NO_PREPROCESSING, Preprocessing, fit_preprocessing
from gasvm_gpu.features.table import Table, as_slice, column_positions
from gasvm_gpu.files.cells import loose, read_numerals, words_of
from gasvm_gpu.files.columns import NAMESAKES, refuse_reordered
from gasvm_gpu.files.limits import check_shape

Mask = NDArray[np.bool_]  # (input columns,)

# Every RBF kernel value is 0 long before this, and its square still fits in a float32.
FARTHEST = 1e15
_DEFAULTS = Settings()
_DAMAGED = "the stored description of the columns is damaged"
_STORED_TYPES = {name: type(value) for name, value in vars(Feature("", "")).items()} | {"categories": list}


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]  # one for each input column
    notices: tuple[str, ...]
    named: bool  # the training table had column names
    preprocessing: Preprocessing = NO_PREPROCESSING  # it comes first, so `features` describe what it gives
    profiles: Mapping[str, Profile] | None = None  # by name, of the columns that a model reads; since format 3

    @cached_property
    def widths(self) -> NDArray[np.intp]:
        """Each feature's number of matrix columns."""
        return np.array([feature.width for feature in self.features], np.intp)

    @property
    def owners(self) -> NDArray[np.intp]:
        """(matrix columns,): the input column that each comes from."""
        return np.repeat(np.arange(len(self.features)), self.widths)

    @property
    def usable(self) -> Mask:
        """The columns that are not left out."""
        return self.widths > 0

    def transform(self, table: Table, selected: Mask | None = None, notices: Notices | None = None) -> Floats:
        """(rows, matrix columns of the selected features), in the order of the training columns."""
        chosen, notices = self._mask(selected) & self.usable, notices or Notices()
        if self.preprocessing.steps:
            table = self.selection(table, chosen, notices)
        positions = np.arange(table.n_columns) if self.preprocessing.steps else self.positions(table, chosen)
        features = list(compress(self.features, chosen))
        starts = np.append(0, self.widths[chosen].cumsum())
        check_shape(table.n_rows, int(starts[-1]), "the encoded table")
        matrix = np.zeros((table.n_rows, starts[-1]))
        is_number = np.array([not feature.categories for feature in features], bool)
        for block in table.blocks(np.flatnonzero(is_number)):
            some = [features[index] for index in block.tolist()]
            matrix[:, as_slice(starts[block])] = _scaled(numbers_at(table, positions[block], notices, some), some)
        for index in np.flatnonzero(~is_number):
            _write_categories(table.column(positions[index]), features[index], matrix[:, starts[index] :])
        return matrix

    def positions(self, table: Table, selected: Mask | None = None) -> NDArray[np.intp]:
        """Where the selected features are in `table`: by name when both sides have names, else by position."""
        if table.names is not None:
            needed, known = self._names(selected), set(trained := self._names())
            if (namesakes := getattr(table.values, "attrs", {}).get(NAMESAKES)) is not None:
                refuse_reordered(table.names, set(namesakes.split("\n")), trained, needed, "X")
            places = {name: place for place, name in enumerate(table.names)}
            absent = [name for name in needed if name not in places]
            # After training on an array, x0, x1.. are names too, unless this table counts them from 1.
            if not absent and (self.named or f"x{len(known)}" not in places):
                return np.array([places[name] for name in needed], dtype=np.intp)
            if self.named:
                raise missing_columns_error("X", absent, [name for name in table.names if name not in known])
        if table.n_columns != len(self.features):
            cause = f"X has {table.n_columns} features, but GASVM is expecting {len(self.features)} features as input"
            raise InputError(f"{cause}. Without column names, give every training column in its training order")
        return np.flatnonzero(self._mask(selected))

    def inputs(self, selected: Mask | None = None) -> Mask:
        """The columns that the selected features are made from: after snv, the whole spectrum."""
        inputs, columns = self._mask(selected), np.array(self.preprocessing.columns, np.intp)
        inputs[columns[self.preprocessing.needs(np.flatnonzero(inputs[columns]))[0]]] = True
        return inputs

    def selection(self, table: Table, selected: Mask | None = None, notices: Notices | None = None) -> Table:
        """The selected columns alone, under their training names: preprocessed, but otherwise as they came."""
        selected, inputs = self._mask(selected), self.inputs(selected)
        table = table.select(self.positions(table, inputs), self._names(inputs))
        if not self.preprocessing.steps:
            return table
        spectrum = np.isin(np.arange(len(self.features)), self.preprocessing.columns)
        raw = self.preprocessing.read(table, np.flatnonzero(spectrum[inputs]), notices or Notices.silent())
        numbers = self.preprocessing.apply(raw, np.flatnonzero(selected[spectrum]))
        return table.select(np.flatnonzero(selected[inputs])).with_numbers(np.flatnonzero(spectrum[selected]), numbers)

    def to_dict(self) -> dict[str, Any]:
        features = [vars(feature) | {"categories": list(feature.categories)} for feature in self.features]
        stored = {"features": features, "notices": list(map(str, self.notices)), "named": self.named}
        stored |= {"profiles": {name: list(each) for name, each in self.profiles.items()}} if self.profiles else {}
        return stored | ({"preprocessing": self.preprocessing.to_dict()} if self.preprocessing.columns else {})

    @classmethod
    def from_dict(cls, stored: Any) -> "Encoding":
        """An entry that is missing or of another type raises an error, which the archive reports as damage."""
        features = tuple(map(_stored_feature, stored["features"]))
        steps = Preprocessing.from_dict(stored.get("preprocessing", NO_PREPROCESSING.to_dict()), len(features))
        profiles = {name: Profile._make(numbers) for name, numbers in stored.get("profiles", {}).items()}
        are_distinct = 0 < len({feature.name for feature in features}) == len(features)
        if not (steps and are_distinct and type(stored["named"]) is bool and all(map(_is_sound, profiles.values()))):
            raise InputError(_DAMAGED)
        return cls(features, tuple(map(str, stored["notices"])), stored["named"], steps, profiles or None)

    def _mask(self, selected: Mask | None) -> Mask:
        return np.ones(len(self.features), bool) if selected is None else np.array(selected, bool)

    def _names(self, selected: Mask | None = None) -> list[str]:
        return [feature.name for feature in compress(self.features, self._mask(selected))]


def fit_encoding(table: Table, settings: Settings = _DEFAULTS) -> Encoding:
    check_shape(table.n_rows, table.n_columns, "X")
    notices = Notices.silent()
    categorical = column_positions(table, settings.categorical_features, "categorical_features")
    features = fit_features(table, categorical, notices)
    preprocessing = fit_preprocessing(table, features, settings, notices)
    if preprocessing.steps:
        values = preprocessing.apply(preprocessing.read(table, preprocessing.columns, notices))
        spectrum = Table.of_numbers(values, tuple(map(table.name, preprocessing.columns)))
        for place, feature in zip(preprocessing.columns, fit_features(spectrum, (), notices), strict=True):
            features[place] = feature
    return Encoding(tuple(features), (*left_out_notices(features), *notices), table.names is not None, preprocessing)


def missing_columns_error(what: str, absent: Sequence[str], spare: Sequence[str]) -> InputError:
    hint = suggestion(absent[0], spare) if spare else ""
    way_out = hint if hint.endswith("?") else "add or rename " + ("it" if len(absent) == 1 else "them")
    noun = "column" if len(absent) == 1 else "columns"
    return InputError(f"{what} is missing the {noun} {listed(absent)}, which the model needs; {way_out}")


def category_codes(words: Sequence[str], categories: Sequence[str]) -> NDArray[np.intp]:
    """Each word's position in `categories`, or -1. An exact spelling wins over a loose one."""
    exact = {category: code for code, category in enumerate(categories)}
    similar: dict[str | float, int] = {}
    for category, code in exact.items():
        similar[loose(category)] = -1 if loose(category) in similar else code
    codes = np.array([exact.get(word, similar.get(loose(word), -1)) for word in words], dtype=np.intp)
    unknown = np.flatnonzero(codes < 0)
    if len(unknown):  # the reader of the training file may have turned "10%" or "1,5" into a number
        numbers = read_numerals([words[code] for code in unknown.tolist()])[0]
        codes[unknown] = [similar.get(number, -1) for number in numbers.tolist()]
    return codes


def _scaled(numbers: Floats, features: list[Feature]) -> Floats:
    """Fills the gaps of `numbers`, (rows, features), and scales them by the training range, in place."""
    low, high, fill = (np.fromiter(map(attrgetter(field), features), float) for field in ("low", "high", "fill"))
    np.copyto(numbers, fill, where=np.isnan(numbers))
    with np.errstate(over="ignore"):
        shrink = np.where(np.isinf(high - low), 0.5, 1.0)
        numbers *= shrink
        numbers -= low * shrink
        numbers /= high * shrink - low * shrink
    return np.clip(numbers, -FARTHEST, FARTHEST, out=numbers)


def _write_categories(column: pd.Series, feature: Feature, out: Floats) -> None:
    """One-hot, or 0 and 1 for two categories. A gap or an unseen category is equally far from every known one."""
    words = words_of(column, feature.categories)
    codes = words.per_row(category_codes(words.distinct, feature.categories), -1)
    if len(feature.categories) == 2:
        out[:, 0] = np.where(codes < 0, 0.5, codes)
    else:
        rows = np.flatnonzero(codes >= 0)
        out[rows, codes[rows]] = 1.0


def _stored_feature(stored: dict[str, Any]) -> Feature:
    types = {name: type(value) for name, value in stored.items()}
    if types == _STORED_TYPES and all(isinstance(word, str) for word in stored["categories"]):
        feature = replace(Feature(**stored), categories=(words := tuple(stored["categories"])))
        has_scale = -math.inf < feature.low <= feature.fill <= feature.high < math.inf and feature.low < feature.high
        has_words = len(set(words)) == len(words) and bool(words) == (feature.kind == "categorical")
        if feature.kind in KINDS and has_scale and has_words and min(feature.missing, feature.strays) >= 0:
            return feature
    raise InputError(f"{_DAMAGED}: column {quoted(stored.get('name'))} has an impossible value")


def _is_sound(profile: Profile) -> bool:
    are_shares = 0 <= profile.gaps <= 1 and 0 <= profile.commonest <= 1
    return all(map(math.isfinite, profile)) and are_shares and min(profile.small, profile.usual, profile.large) >= 0
