"""From a table to the matrix that the SVM sees, in the same way for training and for prediction."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.kinds import (
    KINDS,
    NUMBER_KINDS,
    Feature,
    finite_numbers,
    fit_features,
    left_out_notices,
    stray_notice,
)
from gasvm_gpu.features.preprocessing import NO_PREPROCESSING, Preprocessing
from gasvm_gpu.features.profiles import Profile
from gasvm_gpu.features.spectra import preprocessed, spectrum_columns, with_values
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.cells import TRUTH, Words, loose, read_numerals, words_of
from gasvm_gpu.files.columns import NAMESAKES, refuse_reordered
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.wording import listed, quoted, suggestion

# Every RBF kernel value is 0 long before this, and its square still fits in a float32.
FARTHEST = 1e15


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]  # one for each input column
    notices: tuple[str, ...]
    named: bool  # the training table had column names
    preprocessing: Preprocessing = NO_PREPROCESSING  # it comes first, so `features` describe what it gives
    profiles: Mapping[str, Profile] | None = None  # by name, of the columns that a model reads; since format 3

    def transform(
        self, table: Table, selected: NDArray[np.bool_] | None = None, notices: Notices | None = None
    ) -> NDArray[np.float64]:
        """(rows, matrix columns of the selected features), in the order of the training columns."""
        chosen = [index for index in self._indices(selected) if self.features[index].width]
        features = [self.features[index] for index in chosen]
        table, positions = self._preprocessed(table, chosen, notices)
        starts = np.cumsum([0, *(feature.width for feature in features)])
        check_shape(table.n_rows, int(starts[-1]), "the encoded table")
        matrix = np.zeros((table.n_rows, starts[-1]))
        is_number = np.array([feature.kind in NUMBER_KINDS for feature in features], dtype=bool)
        plain = is_number & table.is_numeric[positions]
        for block in table.blocks(np.flatnonzero(plain)):
            columns = starts[block]
            adjacent = columns[-1] - columns[0] + 1 == len(columns)  # a slice is copied much faster
            scaled = _scaled(table.numbers(positions[block]), [features[index] for index in block])
            matrix[:, slice(columns[0], columns[-1] + 1) if adjacent else columns] = scaled
        for index in np.flatnonzero(~plain):
            feature, out = features[index], matrix[:, starts[index] : starts[index + 1]]
            if is_number[index]:
                numbers = _numbers_from_words(table, positions[index], feature, notices or Notices())
                out[:] = _scaled(numbers[:, None], [feature])
            else:
                _write_categories(words_of(table.column(positions[index]), feature.categories), feature, out)
        return matrix

    def positions(self, table: Table, selected: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
        """Where the selected features are in `table`: by name when both sides have names, else by position."""
        return self._locate(table, self._indices(selected))

    def inputs(self, selected: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        """The columns that the selected features are made from: after snv, the whole spectrum."""
        return np.isin(np.arange(len(self.features)), self._inputs(self._indices(selected)))

    def selection(self, table: Table, selected: NDArray[np.bool_] | None = None) -> Table:
        """The selected columns alone, under their training names: preprocessed, but otherwise as they came."""
        indices = self._indices(selected)
        table, positions = self._preprocessed(table, indices, Notices.silent())
        return table.select(positions, [self.features[index].name for index in indices])

    def to_dict(self) -> dict[str, Any]:
        features = [vars(feature) | {"categories": list(feature.categories)} for feature in self.features]
        stored = {"features": features, "notices": list(self.notices), "named": self.named}
        stored |= {"profiles": {name: list(each) for name, each in self.profiles.items()}} if self.profiles else {}
        return stored | ({"preprocessing": self.preprocessing.to_dict()} if self.preprocessing.columns else {})

    @classmethod
    def from_dict(cls, stored: Any) -> "Encoding":
        keys = isinstance(stored, dict) and set(stored) - {"preprocessing", "profiles"}
        _require(keys == {"features", "notices", "named"}, "it has the wrong keys")
        _require(isinstance(stored["named"], bool) and _is_text_list(stored["notices"]), "a value has the wrong type")
        _require(isinstance(stored["features"], list) and bool(stored["features"]), "it has no columns")
        features = tuple(_feature_from_dict(feature) for feature in stored["features"])
        _require(len({feature.name for feature in features}) == len(features), "two columns have the same name")
        preprocessing = Preprocessing.from_dict(stored.get("preprocessing", NO_PREPROCESSING.to_dict()), len(features))
        _require(preprocessing is not None, "the preprocessing has an impossible value")
        profiles = stored.get("profiles", {})
        _require(isinstance(profiles, dict) and all(map(_is_profile, profiles.values())), "a profile is impossible")
        profiles = {name: Profile(*numbers) for name, numbers in profiles.items()} or None
        return cls(features, tuple(stored["notices"]), stored["named"], preprocessing or NO_PREPROCESSING, profiles)

    def _inputs(self, indices: list[int]) -> NDArray[np.intp]:
        columns = np.array(self.preprocessing.columns, np.intp)
        needed = self.preprocessing.needs(np.flatnonzero(np.isin(columns, indices)))[0]
        return np.union1d(np.array(indices, np.intp), columns[needed])

    def _preprocessed(
        self, table: Table, indices: list[int], notices: Notices | None
    ) -> tuple[Table, NDArray[np.intp]]:
        """A table that has these features as `features` describes them, and where it has them."""
        if not self.preprocessing.steps:
            return table, self._locate(table, indices)
        inputs, columns = self._inputs(indices), np.array(self.preprocessing.columns, np.intp)
        positions = np.zeros(len(self.features), np.intp)
        positions[inputs] = self._locate(table, inputs.tolist())
        wanted = np.flatnonzero(np.isin(columns, indices))
        given = positions[columns[self.preprocessing.needs(wanted)[0]]]
        values = preprocessed(table, given, self.preprocessing, wanted, notices or Notices())
        selected = table.select(positions[indices], [self.features[index].name for index in indices])
        return with_values(selected, np.searchsorted(indices, columns[wanted]), values), np.arange(len(indices))

    def _indices(self, selected: NDArray[np.bool_] | None) -> list[int]:
        if selected is None:
            return list(range(len(self.features)))
        return np.arange(len(self.features))[np.asarray(selected, dtype=bool)].tolist()

    def _locate(self, table: Table, indices: list[int]) -> NDArray[np.intp]:
        if table.names is not None:
            if (namesakes := getattr(table.values, "attrs", {}).get(NAMESAKES)) is not None:
                trained = [feature.name for feature in self.features]
                refuse_reordered(table.names, set(namesakes.split("\n")), trained, [trained[i] for i in indices], "X")
            places = {name: place for place, name in enumerate(table.names)}
            needed = [self.features[index].name for index in indices]
            absent = [name for name in needed if name not in places]
            known = {feature.name for feature in self.features}
            spare = [name for name in table.names if name not in known]
            # After training on an array, x0, x1.. are names too, unless this table counts them from 1.
            if not absent and (self.named or f"x{len(known)}" not in spare):
                return np.array([places[name] for name in needed], dtype=np.intp)
            if self.named:
                raise missing_columns_error("X", absent, spare)
        if table.n_columns != len(self.features):
            raise InputError(
                f"X has {table.n_columns} features, but GASVM is expecting {len(self.features)} features "
                "as input. Without column names, give every training column in its training order"
            )
        return np.array(indices, dtype=np.intp)


def fit_encoding(table: Table, categorical: Sequence[int] = ()) -> Encoding:
    """`categorical` holds the positions of columns that are categories, whatever they look like."""
    check_shape(table.n_rows, table.n_columns, "X")
    features, notices = fit_features(table, categorical)
    return Encoding(tuple(features), tuple(notices), table.names is not None)


def with_spectrum(encoding: Encoding, table: Table, steps: Any, given: list[int]) -> Encoding:
    """`encoding` was fitted on `table` as it came. `steps` is the setting, and `given` the user's spectrum, if any."""
    notices, features = Notices.silent(), list(encoding.features)
    outdated = set(left_out_notices(features))
    notices.extend(notice for notice in encoding.notices if notice not in outdated)
    columns = spectrum_columns(table, features, given, notices)
    preprocessing = Preprocessing.of(steps, columns)
    if preprocessing.steps:
        values = preprocessed(table, np.array(columns), preprocessing, np.arange(len(columns)), notices)
        renewed = Table(values, tuple(features[place].name for place in columns), np.full(len(columns), "f"))
        for place, feature in zip(columns, fit_features(renewed, ())[0], strict=True):
            features[place] = feature
    return Encoding(tuple(features), (*left_out_notices(features), *notices), encoding.named, preprocessing)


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


def number_blocks(table: Table, encoding: Encoding) -> Iterator[tuple[NDArray[np.intp], NDArray[np.float64]]]:
    """The features that are numbers, some at a time: their positions and values. `encoding` was fitted on `table`."""
    used = np.array([feature.kind in NUMBER_KINDS for feature in encoding.features])
    for block in table.blocks(np.flatnonzero(used & table.is_numeric)):
        yield block, table.numbers(block)
    for position in np.flatnonzero(used & ~table.is_numeric).tolist():
        words = words_of(table.column(position))
        yield np.array([position]), words.per_row(numbers_of(words, encoding.features[position]), np.nan)[:, None]


def _scaled(numbers: NDArray[np.float64], features: list[Feature]) -> NDArray[np.float64]:
    """Works in place on `numbers`, (rows, features)."""
    low, high, fill = np.array([(feature.low, feature.high, feature.fill) for feature in features]).T
    np.copyto(numbers, fill, where=np.isnan(numbers))
    with np.errstate(over="ignore"):
        shrink = np.where(np.isinf(high - low), 0.5, 1.0)
        numbers *= shrink
        numbers -= low * shrink
        numbers /= high * shrink - low * shrink
    return np.clip(numbers, -FARTHEST, FARTHEST, out=numbers)


def numbers_of(words: Words, feature: Feature) -> NDArray[np.float64]:
    """(distinct words,): yes and no are numbers too, where the feature ran from 0 to 1."""
    numbers = words.numbers()
    if (feature.low, feature.high) == (0, 1) and not feature.strays:
        for code in np.flatnonzero(np.isnan(numbers)):
            numbers[code] = TRUTH.get(words.distinct[code].casefold(), np.nan)
    return numbers


def _numbers_from_words(table: Table, position: int, feature: Feature, notices: Notices) -> NDArray[np.float64]:
    words = words_of(table.column(position))
    column = finite_numbers(table, position, words, numbers_of(words, feature))
    strays = np.flatnonzero(np.isnan(column) & (words.codes >= 0))
    if len(strays) and not feature.strays:  # otherwise the training notices have said so already
        notices.add(stray_notice(table, position, words, strays))
    return column


def _write_categories(words: Words, feature: Feature, out: NDArray[np.float64]) -> None:
    """A gap or an unseen category is equally far from every known category."""
    codes = words.per_row(category_codes(words.distinct, feature.categories), -1)
    if len(feature.categories) == 2:
        out[:, 0] = np.where(codes < 0, 0.5, codes)
    else:
        rows = np.flatnonzero(codes >= 0)
        out[rows, codes[rows]] = 1.0


_FEATURE_KEYS = {each.name for each in fields(Feature)}


def _feature_from_dict(stored: Any) -> Feature:
    _require(isinstance(stored, dict) and set(stored) == _FEATURE_KEYS, "a column has the wrong keys")
    counts, scale = (stored["missing"], stored["strays"]), (stored["low"], stored["fill"], stored["high"])
    categories = stored["categories"]
    valid = (
        isinstance(stored["name"], str)
        and stored["kind"] in KINDS
        and all(type(count) is int and count >= 0 for count in counts)
        and all(type(value) is float and math.isfinite(value) for value in scale)
        and scale[0] <= scale[1] <= scale[2]
        and scale[0] < scale[2]
        and _is_text_list(categories)
        and len(set(categories)) == len(categories)
        and bool(categories) == (stored["kind"] == "categorical")
    )
    _require(valid, f"column {quoted(stored['name'])} has an impossible value")
    return Feature(**stored | {"categories": tuple(categories)})


def _is_profile(value: Any) -> bool:
    numbers = isinstance(value, list) and all(type(each) is float and math.isfinite(each) for each in value)
    return numbers and len(value) == len(Profile._fields) and min(value[3:]) >= 0 and max(value[3:5]) <= 1


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _require(condition: bool, cause: str) -> None:
    if not condition:
        raise InputError(f"the stored description of the columns is damaged: {cause}")
