"""Noticing rows that are unlike those of training, for which a model's answers cannot be trusted."""

from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import Notices, quoted
from gasvm_gpu.features.encoding import Encoding, category_codes
from gasvm_gpu.features.kinds import MAX_CATEGORIES, Feature, Profile, numbers_at
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.cells import words_of

_SAMPLED_ROWS, _NAMED_COLUMNS = 2000, 5
_UNLIKELY = 1e-6  # the chance of as many equal or empty cells among rows like the training rows
_HANDFUL, _MANY = 10, 30  # rows. The first few of a sorted file are often alike
_FAR = 5  # widths of the training range
_LEAST_FACTOR, _PLAIN_FACTOR = 1.7, 5  # pounds are 2.2 times kilograms


class Drift:
    """Judges all the rows that were added, by an even sample. Only the columns that `selected` needs count."""

    def __init__(self, encoding: Encoding, selected: NDArray[np.bool_] | None = None) -> None:
        self._encoding = encoding
        self._inputs = encoding.inputs(encoding.usable & (True if selected is None else selected))
        self.features = list(compress(encoding.features, self._inputs))
        self.sample, self._step, self._n_rows = np.zeros((0, len(self.features))), 1, 0
        self._unseen: dict[str, str] = {}

    def add(self, table: Table) -> "Drift":
        while self._n_rows + table.n_rows > _SAMPLED_ROWS * self._step:
            self.sample, self._step = self.sample[::2], 2 * self._step
        rows = np.arange(-self._n_rows % self._step, table.n_rows, self._step)
        self._n_rows += table.n_rows
        positions, part = self._encoding.positions(table, self._inputs), table if self._step == 1 else table.take(rows)
        plain = np.array([not feature.categories for feature in self.features], bool)
        values = np.empty((len(rows), len(positions)))
        values[:, plain] = numbers_at(part, positions[plain], Notices.silent(), list(compress(self.features, plain)))
        for place in np.flatnonzero(~plain):
            values[:, place] = self._coded(table, int(positions[place]), self.features[place])[rows]
        self.sample = np.concatenate([self.sample, values])
        return self

    def _coded(self, table: Table, position: int, feature: Feature) -> Floats:
        words = words_of(table.column(position), feature.categories)
        codes = category_codes(words.distinct, feature.categories)
        if len(feature.categories) < MAX_CATEGORIES and (unseen := words.per_row(codes < 0, False)).any():
            example = f"{quoted(words.distinct[codes.argmin()])} at {table.row_name(int(unseen.argmax()))}"
            self._unseen.setdefault(feature.name, f"has categories not seen in training, such as {example}")
        return words.per_row(codes.astype(np.float64), np.nan)

    def notices(self) -> list[str]:
        """A notice that names the columns which are unlike those of training, if any are."""
        found = []
        for feature, now, values in zip(self.features, profiles_of(self.sample), self.sample.T, strict=True):
            was = (self._encoding.profiles or {}).get(feature.name) or self._guessed(feature)
            if how := self._unseen.get(feature.name) or _change(was, now, values, not feature.categories):
                found.append(f"{quoted(feature.name)} {how}")
        others = f"; and {len(found) - _NAMED_COLUMNS:,} more columns differ" * (len(found) > _NAMED_COLUMNS)
        named = "; ".join(found[:_NAMED_COLUMNS]) + others
        return [f"these rows are unlike the training rows: column {named}. Check the units and spellings"] * bool(found)

    def _guessed(self, feature: Feature) -> Profile:
        """For a model that has no profiles. After preprocessing, a feature does not describe the column as it came."""
        gaps = 0.9 * bool(feature.missing)
        if feature.categories or self._encoding.preprocessing.steps:
            return Profile(0, 0, 0, gaps, 1)
        commonest = 0.9 if feature.low < feature.fill < feature.high else 1
        return Profile(feature.low, feature.fill, feature.high, gaps, commonest)


def profiled(encoding: Encoding, table: Table, selected: NDArray[np.bool_] | None = None) -> Encoding:
    """With the profiles of the training `table`, for the columns that the `selected` features are made from."""
    seen, profiles = Drift(encoding, selected).add(table), {}
    for feature, profile in zip(seen.features, profiles_of(seen.sample), strict=True):
        if not encoding.preprocessing.steps:  # the sample may lack the extremes
            profile = profile._replace(low=feature.low, high=feature.high)
        profiles[feature.name] = profile
    return replace(encoding, profiles=profiles)


def profiles_of(values: Floats) -> list[Profile]:
    """For each column of (rows, columns), in which a gap is NaN."""
    ordered, rows = np.sort(values, axis=0), np.arange(len(values))[:, None]
    sizes = np.sort(np.where(values == 0, np.nan, np.abs(values)), axis=0)
    run_starts = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, axis=0), rows, 0))
    filled = np.count_nonzero(~np.isnan(values), axis=0)
    shares = 1 - filled / len(values), ((rows - run_starts).max(axis=0) + 1) / filled.clip(1)
    columns = np.vstack([_quantiles(ordered, [0, 0.5, 1]), *shares, _quantiles(sizes, [0.1, 0.5, 0.9])])
    return list(map(Profile._make, np.nan_to_num(columns).T.tolist()))


def _quantiles(ordered: Floats, shares: list[float]) -> Floats:
    last = (np.count_nonzero(~np.isnan(ordered), axis=0) - 1).clip(0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(np.intp), axis=0)


def _change(was: Profile, now: Profile, values: Floats, is_number: bool) -> str | None:
    """How the column `values`, whose profile is `now`, is unlike that of training, in words."""
    n_filled = round(len(values) * (1 - now.gaps))
    if not n_filled:
        return "is empty" if was.gaps ** len(values) < _UNLIKELY else None
    if now.commonest == 1 and n_filled >= _MANY and was.commonest**n_filled < _UNLIKELY:
        return "has the same value in every row"
    if is_number and was.low < was.high and _in_another_unit(was, now, values, n_filled):
        return f"is about {now.median:.4g} and was {was.low:.4g} to {was.high:.4g}, about {was.median:.4g}"
    return None


def _in_another_unit(was: Profile, now: Profile, values: Floats, n_filled: int) -> bool:
    if max(was.low - now.median, now.median - was.high) > _FAR * (was.high - was.low):
        return True
    outside = np.count_nonzero((values < was.low) | (values > was.high)) / n_filled
    if n_filled >= _HANDFUL and outside > 0.75:
        return True
    medians = sorted([abs(was.median), abs(now.median)])
    if n_filled >= _MANY and outside > 0.1 and medians[1] > _PLAIN_FACTOR * medians[0] and was.low * was.high > 0:
        return True
    if not (was.usual and now.usual):
        return False
    # A unit moves all the deciles by one factor. A part of the rows, such as one class, moves them unequally.
    shifts = np.log(now[-3:]) - np.log(was[-3:])
    least, most = max(shifts.min(), -shifts.max()), np.abs(shifts).max()
    n_sizes = np.count_nonzero(np.abs(values) > 0)
    by_chance = 2 * (np.log(was.large) - np.log(was.small)) / n_sizes**0.5  # four standard errors
    if n_sizes < _HANDFUL or (n_sizes < _MANY and not outside):
        return bool(least > max(by_chance, np.log(100)) and (outside == 1 or n_sizes >= _HANDFUL))
    equally = least > np.log(_PLAIN_FACTOR) or most < 1.5 * least + by_chance / 2
    return bool(equally and least > by_chance and abs(shifts[1]) > np.log(_LEAST_FACTOR))
