"""Noticing rows that are unlike those of training, for which a model's answers cannot be trusted."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.features.encoding import Encoding, category_codes, numbers_of
from gasvm_gpu.features.kinds import MAX_CATEGORIES, Feature
from gasvm_gpu.features.profiles import Profile, change, profiles_of
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.cells import words_of
from gasvm_gpu.wording import quoted

_SAMPLED_ROWS, _NAMED_COLUMNS = 2000, 5


class Drift:
    """Judges all the rows that were added, by an even sample. Only the columns that `selected` needs count."""

    def __init__(self, encoding: Encoding, selected: NDArray[np.bool_] | None = None) -> None:
        usable = np.array([feature.width > 0 for feature in encoding.features])
        self._encoding, self._inputs = encoding, encoding.inputs(usable if selected is None else usable & selected)
        self.features = [encoding.features[index] for index in np.flatnonzero(self._inputs)]
        self.sample, self._step, self._n_rows = np.zeros((0, len(self.features))), 1, 0
        self._unseen: dict[str, str] = {}

    def add(self, table: Table) -> "Drift":
        while self._n_rows + table.n_rows > _SAMPLED_ROWS * self._step:
            self.sample, self._step = self.sample[::2], 2 * self._step
        rows = np.arange(-self._n_rows % self._step, table.n_rows, self._step)
        self._n_rows += table.n_rows
        positions, part = self._encoding.positions(table, self._inputs), table if self._step == 1 else table.take(rows)
        plain = table.is_numeric[positions] & np.array([not feature.categories for feature in self.features], bool)
        values = np.empty((len(rows), len(positions)))
        values[:, plain] = part.numbers(positions[plain])
        for place in np.flatnonzero(~plain):
            values[:, place] = self._coded(table, int(positions[place]), self.features[place])[rows]
        self.sample = np.concatenate([self.sample, values])
        return self

    def _coded(self, table: Table, position: int, feature: Feature) -> Floats:
        words = words_of(table.column(position), feature.categories)
        if not feature.categories:
            return words.per_row(numbers_of(words, feature), np.nan)
        codes = category_codes(words.distinct, feature.categories)
        if len(feature.categories) < MAX_CATEGORIES and (unseen := words.per_row(codes < 0, False)).any():
            example = f"{quoted(words.distinct[codes.argmin()])} at {table.row_name(int(unseen.argmax()))}"
            self._unseen.setdefault(feature.name, f"has categories not seen in training, such as {example}")
        return words.per_row(codes.astype(np.float64), np.nan)

    def notices(self) -> list[str]:
        """One at most."""
        found = []
        for feature, now, values in zip(self.features, profiles_of(self.sample), self.sample.T, strict=True):
            was = (self._encoding.profiles or {}).get(feature.name) or self._guessed(feature)
            if how := self._unseen.get(feature.name) or change(was, now, values, not feature.categories):
                found.append(f"{quoted(feature.name)} {how}")
        others = f"; and {len(found) - _NAMED_COLUMNS:,} more columns differ" * (len(found) > _NAMED_COLUMNS)
        named = "; ".join(found[:_NAMED_COLUMNS]) + others
        return [f"these rows are unlike the training rows: column {named}. Check the units and spellings"] * bool(found)

    def _guessed(self, feature: Feature) -> Profile:
        """For a model that has no profiles. After preprocessing, a feature does not describe the column as it came."""
        gaps = 0.9 * bool(feature.missing)
        if feature.categories or self._encoding.preprocessing.steps:
            return Profile(0, 0, 0, gaps, 1)
        return Profile(
            feature.low, feature.fill, feature.high, gaps, 0.9 if feature.low < feature.fill < feature.high else 1
        )


def profiled(encoding: Encoding, table: Table, selected: NDArray[np.bool_] | None = None) -> Encoding:
    """With the profiles of the training `table`, for the columns that the `selected` features are made from."""
    seen, profiles = Drift(encoding, selected).add(table), {}
    for feature, profile in zip(seen.features, profiles_of(seen.sample), strict=True):
        if not encoding.preprocessing.steps:  # the sample may lack the extremes
            profile = profile._replace(low=feature.low, high=feature.high)
        profiles[feature.name] = profile
    return replace(encoding, profiles=profiles)
