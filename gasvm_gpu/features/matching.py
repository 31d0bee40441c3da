"""Reading a later file, for prediction or as a test set, so that its columns mean what they meant in training."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError, Notices, Setting, counted, listed, quoted
from gasvm_gpu.features.encoding import Encoding, category_codes, missing_columns_error
from gasvm_gpu.features.kinds import NUMBER_KINDS, Feature
from gasvm_gpu.features.reading import Dataset, dataset_of, role_cells
from gasvm_gpu.features.roles import EVENT, GROUPS, ID, Cells, Given, Origin, find_role, match_labels, read_targets
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.files.blocks import Block, Contents, joined
from gasvm_gpu.files.cells import read_numerals, words_of
from gasvm_gpu.files.columns import TARGET, Column, column_number, find_names, numbered_name, refuse_reordered
from gasvm_gpu.files.source import LABELS, ReadOptions, Source
from gasvm_gpu.files.tables import read_with_labels
from gasvm_gpu.targets.target import WEIGHTS

_UNNAMED_LABEL = "\x1ftarget"  # with a control character, so that it clashes with no feature
_COMPARED_COLUMNS, _COMPARED_ROWS = 30, 200


@dataclass(frozen=True)
class Matcher:
    """What a model knows of its training file, and the columns that the user has `given` a role in this one."""

    encoding: Encoding
    origin: Origin
    selected: NDArray[np.bool_] | None = None  # None is all that the encoding uses
    measured: bool = False  # the target is a number
    given: Given = field(default_factory=dict)

    def chunks(self, path: PathLike, options: ReadOptions, notices: Notices) -> Iterator[tuple[pd.DataFrame, Cells]]:
        """Runs of rows, indexed by line: the selected features, and the id, the label and their like."""
        source = Source(path, options, streaming=True)
        for chunk in self._read(source, replace(self.origin, groups=None, weights=None)):
            notices.extend(source.notices, f"{source.name}: ")
            yield chunk
        notices.extend(source.notices, f"{source.name}: ")

    def dataset(self, path: PathLike, options: ReadOptions, classes: NDArray[Any]) -> Dataset:
        """The whole of a labelled file. Unless some are selected, X has every training column, as gaps if need be."""
        source, origin = Source(path, options), self.origin
        ((X, cells),) = self._read(source, origin)
        if TARGET not in cells:
            label = quoted(origin.target or "class")
            raise source.error(f"has no label column {label}; add it, as in training, or give ", LABELS)
        if origin.event and EVENT not in cells:
            raise source.error(f"has no event column {quoted(origin.event)}; add it, as in training")
        if origin.weights and WEIGHTS not in cells:
            source.notices.add(f"there is no column {quoted(origin.weights)}, so these rows count alike")
        text = cells[TARGET]
        y = read_targets(text, source.name) if self.measured else _known_labels(text, classes, source.name)
        return dataset_of(X.reindex(columns=source.features) if self.selected is None else X, y, cells, origin, source)

    def _read(self, source: Source, origin: Origin) -> Iterator[tuple[pd.DataFrame, Cells]]:
        """The needed features under their training names, and the roles: `origin`'s, unless given anew."""
        every, given = self.encoding.features, {flag: each for flag, each in self.given.items() if each is not None}
        needed = np.flatnonzero(self.encoding.inputs(self.encoding.usable if self.selected is None else self.selected))
        source.features, source.needed = tuple(each.name for each in every), tuple(every[at].name for at in needed)
        source.ranges = {each.name: (each.low, each.high) for each in every if each.kind in NUMBER_KINDS}
        source.target, source.measured = given.get(TARGET, origin.target), self.measured
        source.non_samples = origin.non_samples
        contents = read_with_labels(source)
        blocks = contents.blocks if source.streaming else iter([joined(contents.blocks)])
        first = next(blocks)
        names, positions, target = self._find_features(contents, first, given, source)

        trained = {TARGET: target, GROUPS: origin.groups, WEIGHTS: origin.weights, EVENT: origin.event}
        found = [(ID, contents.samples), (TARGET, contents.target)]
        found += [(flag, find_names([name], names)[0]) for flag, name in trained.items() if name]
        roles = {flag: place for flag, place in found if place is not None}
        for flag, column in given.items():
            own = find_names([column], contents.header)[0] if isinstance(column, str) else None
            roles[flag] = find_role(column, names, contents, source, flag) if own is None else own
        names = [own or name.lstrip("\x1f") or "id" for own, name in zip(contents.header, names, strict=True)]
        spectrum = set(self.encoding.preprocessing.columns)
        are_numbers = (every[place].kind in NUMBER_KINDS or place in spectrum for place in needed)
        as_text = {place for place, is_number in zip(positions, are_numbers, strict=True) if not is_number}
        for block in chain([first], blocks):
            X = block.typed(positions, as_text, source).set_axis(source.needed, axis=1)
            yield X, role_cells(roles, names, contents, block, source)

    def _find_features(
        self, contents: Contents, first: Block, given: Mapping[Setting, Column], source: Source
    ) -> tuple[list[str], list[int], str | None]:
        """The training names of the file's columns, where the needed ones are, and the name of the label."""
        header, names, target = contents.header, contents.names, self.origin.target
        places = find_names([name.strip() for name in source.needed], names if any(header) else [])
        has_real_names = self.encoding.named and None in map(column_number, source.features)
        if None in places and not (any(header) and has_real_names):
            pointed = {flag: each for flag, each in given.items() if each and (each in header or str(each).isdecimal())}
            carried = [find_role(column, names, contents, source, flag) for flag, column in pointed.items()]
            layouts = _training_layouts(list(source.features), target := target or _UNNAMED_LABEL, self.origin.columns)
            fit = _places_by_position(header, first, self.encoding, layouts, carried, source.name)
            label = f", with column {fit[target] + 1} as the label" if target in fit else ""
            source.notices.add(f"the columns are matched to those of training by position{label}")
            names = list((dict(enumerate(header)) | {place: name for name, place in fit.items()}).values())
            places = find_names(source.needed, names)
        if absent := [name for name, place in zip(source.needed, places, strict=True) if place is None]:
            known = {*source.features, target}
            raise missing_columns_error(source.name, absent, [name for name in names if name not in known])
        if contents.transposed:
            refuse_reordered(names, set(contents.namesakes), source.features, source.needed, source.name)
        return names, [place for place in places if place is not None], target


def _known_labels(text: pd.Series, classes: NDArray[Any], file: str) -> pd.Series:
    codes = match_labels(text, classes)
    for line, word in text[codes == -2].items():
        cause = f"the label {quoted(word)} is not among the training classes, {listed(classes.tolist())}"
        raise InputError(f"{file}, {text.index.name} {line}: {cause}; correct it or delete those rows")
    return pd.Series(classes[codes], text.index, name=text.name)[codes >= 0]


def _places_by_position(
    header: Sequence[str], block: Block, encoding: Encoding, layouts: list[list[str]], carried: list[int], file: str
) -> dict[str, int]:
    """The place of each training column. Those `carried`, as an id or a label, need not have been among them."""
    widths = [len(header)]
    while widths[-1] > 1 and not header[widths[-1] - 1] and not block.n_filled(widths[-1] - 1):
        widths.append(widths[-1] - 1)  # spare separators at the ends of the lines
    spans = [places for width in widths for places in (range(width), sorted(set(range(width)) - set(carried)))]
    fits = [dict(zip(layout, span, strict=True)) for span in spans for layout in layouts if len(layout) == len(span)]
    if not fits:
        cause = f"{file} has {counted(widths[-1], 'column')} and no header with the training names"
        columns = f"the {len(layouts[0])} columns of the training file in their order, with or without the label"
        raise InputError(f"{cause}; give it one, or give it {columns}")
    compared = [feature for feature in encoding.features if feature.width][:_COMPARED_COLUMNS]
    strangeness = cache(lambda place, feature: _strangeness(block.text(place), feature))
    return min(fits, key=lambda fit: sum(strangeness(fit[feature.name], feature) for feature in compared))


def _training_layouts(features: list[str], target: str, columns: Sequence[str] | None) -> list[list[str]]:
    """The ways in which the training columns could be laid out, the likeliest first."""
    numbers = [column_number(name) or 0 for name in features]
    if columns and target in columns:
        whole = [list(columns)]
    elif all(numbers):
        spare = sorted(set(range(1, max(numbers) + 2)) - set(numbers))
        labels = [number] if (number := column_number(target)) else spare[:8]
        ends = {label: max(*numbers, label) + 1 for label in labels}
        whole = [[target if n == label else numbered_name(n) for n in range(1, end)] for label, end in ends.items()]
    else:
        whole = [[*features, target], [target, *features]]
    return [*whole, *([name for name in layout if name != target] for layout in whole), features]


def _strangeness(text: pd.Series, feature: Feature) -> float:
    """The share of a column's values that are unlike the feature's in training."""
    words = words_of(text.iloc[:_COMPARED_ROWS])
    if feature.categories:
        usual = category_codes(words.distinct, feature.categories) >= 0
    else:
        values = read_numerals(words.distinct)[0]
        usual = (feature.low <= values) & (values <= feature.high)
    return float(np.mean(~words.per_row(usual, feature.missing > 0)))
