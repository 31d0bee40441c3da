"""Reading a later file, for prediction or as a test set, so that its columns mean what they meant in training."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.errors import InputError, Message, Notices, Setting
from gasvm_gpu.features.encoding import Encoding, category_codes, missing_columns_error
from gasvm_gpu.features.kinds import NUMBER_KINDS, Feature
from gasvm_gpu.features.places import GROUPS, ORDER_BY, find_role
from gasvm_gpu.features.reading import Dataset, refuse_infinity
from gasvm_gpu.features.roles import match_labels, read_survival, read_targets, read_weights
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.files.blocks import Block, joined
from gasvm_gpu.files.cells import read_numerals, words_of
from gasvm_gpu.files.columns import TARGET, Column, column_number, find_names, numbered_name, refuse_reordered
from gasvm_gpu.files.label_files import read_with_labels
from gasvm_gpu.files.source import LABELS, ReadOptions, Source
from gasvm_gpu.targets.target import WEIGHTS
from gasvm_gpu.wording import counted, listed, quoted

# With a control character, so that they clash with no feature, not even with the id's own column.
ID_COLUMN = "\x1fid"
LABEL_COLUMN = "\x1flabel"
GROUP_COLUMN = "\x1fgroup"
ORDER_COLUMN = "\x1forder"
WEIGHT_COLUMN = "\x1fweight"
EVENT_COLUMN = "\x1fevent"

_ID = Setting("id", "")
_FLAGS = {ID_COLUMN: _ID, LABEL_COLUMN: TARGET, GROUP_COLUMN: GROUPS, ORDER_COLUMN: ORDER_BY, WEIGHT_COLUMN: WEIGHTS}
_COMPARED_COLUMNS = 30
_COMPARED_ROWS = 200


def read_chunks(
    path: PathLike | Source,
    options: ReadOptions,
    encoding: Encoding,
    selected: NDArray[np.bool_] | None = None,
    *,
    target: str | None = None,
    columns: Sequence[str] | None = None,
    id_column: Column | None = None,
    label_column: Column | None = None,
    notices: Notices | None = None,
    groups: Column | None = None,
    order_by: Column | None = None,
    weights: Column | None = None,
    trained_weights: str | None = None,
    measured: bool = False,
    event: str | None = None,
    non_samples: Sequence[str] = (),
) -> Iterator[pd.DataFrame]:
    """The file's rows, a run at a time, indexed by line, with the selected features under their training names.

    `target`, `columns` and `non_samples` are the training Dataset's. They let the labels be found, and the file be laid
    out. `id_column`, or else the samples' names, come as ID_COLUMN, and `label_column`, or else `target` if the file
    has it, as LABEL_COLUMN: both as the text that they were. A chunk's `attrs["id_name"]` is the id's name in the file.
    `groups` and `order_by` come as GROUP_COLUMN and ORDER_COLUMN, and `weights`, else `trained_weights`, else any that
    the format declares, as WEIGHT_COLUMN. That and a `measured` target are read as features are, for `numbers_in`.
    The column `event`, if the file has it, comes as EVENT_COLUMN.
    """
    source, notices = path if isinstance(path, Source) else Source(path, options, streaming=True), notices or Notices()
    selected = np.array([feature.width > 0 for feature in encoding.features]) if selected is None else selected
    features = list(compress(encoding.features, encoding.inputs(selected)))
    roles = zip(_FLAGS, (id_column, label_column, groups, order_by, weights), strict=True)
    given = {role: column for role, column in roles if column is not None}
    source.features, source.needed = (tuple(each.name for each in some) for some in (encoding.features, features))
    source.ranges = {each.name: (each.low, each.high) for each in encoding.features if each.kind in NUMBER_KINDS}
    source.target, source.measured, source.non_samples = given.get(LABEL_COLUMN, target), measured, tuple(non_samples)
    contents = read_with_labels(source)
    blocks = contents.blocks if source.streaming else iter([joined(contents.blocks)])
    first, names = next(blocks), contents.names
    places = find_names([name.strip() for name in source.needed], names if any(contents.header) else [])
    has_real_names = encoding.named and None in map(column_number, source.features)
    if None in places and not (any(contents.header) and has_real_names):
        pointed = [role for role, column in given.items() if column in contents.header or str(column).isdecimal()]
        carried = [find_role(given[role], names, contents, source, _FLAGS[role]) for role in pointed if given[role]]
        layouts = _training_layouts(list(source.features), target := target or LABEL_COLUMN, columns)
        fit = _places_by_position(contents.header, first, encoding, layouts, carried, source.name)
        label = f", with column {fit[target] + 1} as the label" if target in fit else ""
        source.notices.add(f"the columns are matched to those of training by position{label}")
        names = list((dict(enumerate(contents.header)) | {place: name for name, place in fit.items()}).values())
        places = find_names(source.needed, names)
    if absent := [name for name, place in zip(source.needed, places, strict=True) if place is None]:
        known = {*source.features, target}
        raise missing_columns_error(source.name, absent, [name for name in names if name not in known])
    if contents.transposed:
        refuse_reordered(names, set(contents.namesakes), source.features, source.needed, source.name)
    positions = [place for place in places if place is not None]

    trained = target, trained_weights, event
    label_place, weight_place, event_place = (find_names([name], names)[0] if name else None for name in trained)
    label_place = contents.target if label_place is None else label_place
    kept = {
        ID_COLUMN: contents.samples,
        LABEL_COLUMN: label_place,
        WEIGHT_COLUMN: weight_place,
        EVENT_COLUMN: event_place,
    }
    for role, column in given.items():
        own = find_names([column], contents.header)[0] if isinstance(column, str) else None
        kept[role] = find_role(column, names, contents, source, _FLAGS[role]) if own is None else own
    spectrum = {encoding.features[place].name for place in encoding.preprocessing.columns}
    are_numbers = (feature.kind in NUMBER_KINDS or feature.name in spectrum for feature in features)
    as_text = {place for place, is_number in zip(positions, are_numbers, strict=True) if not is_number}
    decimal, numeric = contents.decimal_mark(source), (WEIGHT_COLUMN, measured and LABEL_COLUMN)
    for block in chain([first], blocks):
        chunk = block.typed(positions, as_text, decimal).set_axis(source.needed, axis=1)
        refuse_infinity(chunk, source.name)
        others = {WEIGHT_COLUMN: contents.weights_of(block)} if contents.weights else {}
        for role, place in kept.items():
            if place is not None:
                others[role] = block.typed([place], (), decimal)[place] if role in numeric else block.text(place)
        chunk = pd.concat([chunk, pd.DataFrame(others, block.index)], axis=1)
        if (id_place := kept[ID_COLUMN]) is not None:
            chunk.attrs["id_name"] = contents.header[id_place] or names[id_place] or "id"
        notices.extend(source.notices, f"{source.name}: ")
        yield chunk
    notices.extend(source.notices, f"{source.name}: ")


def read_test_set(
    path: PathLike,
    options: ReadOptions,
    encoding: Encoding,
    classes: NDArray[Any],
    selected: NDArray[np.bool_] | None = None,
    **matching: Any,
) -> Dataset:
    """A labelled file, whole, with its labels as they are in `classes`. The rest is as for `read_chunks`.

    With `selected` left out, X has every training column, those that the encoding leaves out as gaps if need be.
    One class stands for a regression.
    """
    source, target, measured = Source(path, options), matching.get("target"), len(classes) == 1
    chunks = read_chunks(source, options, encoding, selected, notices=Notices.silent(), measured=measured, **matching)
    X, label = pd.concat(chunks), target or "class"
    if LABEL_COLUMN not in X:
        raise source.error(f"has no label column {quoted(label)}; add it, as in training, or give ", LABELS)
    text = X.pop(LABEL_COLUMN)
    if measured:
        labels, labelled = read_targets(text, f"{source.name}: the target")
    else:
        codes = match_labels(text, classes)
        for line, word in text[codes == -2].items():
            cause = f"the label {quoted(word)} is not among the training classes, {listed(classes.tolist())}"
            raise InputError(f"{source.name}, {text.index.name} {line}: {cause}; correct it or delete those rows")
        labels, labelled = classes[codes[codes >= 0]], codes >= 0
    if not labelled.any():
        raise source.error(f"has no labels in column {quoted(label)}; fill them in")
    if n_unlabelled := int((~labelled).sum()):
        source.notices.add(f"dropped {counted(n_unlabelled, 'row')} with no label")
    X, row_weights = X.drop(columns=ID_COLUMN, errors="ignore")[labelled], None
    if WEIGHT_COLUMN in X:
        row_weights = read_weights(X.pop(WEIGHT_COLUMN), Message(f"{source.name}: ", WEIGHTS))
    elif trained_weights := matching.get("trained_weights"):
        source.notices.add(f"there is no column {quoted(trained_weights)}, so these rows count alike")
    y = pd.Series(labels, X.index, name=target)
    if event := matching.get("event"):
        if EVENT_COLUMN not in X:
            raise source.error(f"has no event column {quoted(event)}; add it, as in training")
        y = read_survival(y, X.pop(EVENT_COLUMN), source.name, event)
    X = X.reindex(columns=source.features) if selected is None else X
    columns = tuple(matching.get("columns") or X.columns)
    dataset = Dataset(source.name, X, y, label, columns, unlabelled=n_unlabelled, weights=row_weights)
    return replace(dataset, notices=tuple(source.notices), sha256=source.sha256())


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
        raise InputError(
            f"{file} has {counted(widths[-1], 'column')} and no header with the training names; give it one, "
            f"or give it the {len(layouts[0])} columns of the training file in their order, with or without the label"
        )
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
