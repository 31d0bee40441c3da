"""Which of a training file's columns are the features, the target, the groups and so on."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd

from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.files.blocks import Block, Contents
from gasvm_gpu.files.cells import words_of
from gasvm_gpu.files.columns import LABEL_NAMES, TARGET, Column, find_column, find_columns, find_names
from gasvm_gpu.files.source import LABELS, SEPARATOR, Source
from gasvm_gpu.wording import counted, listed, quoted, suggestion

ID, IGNORE, GROUPS, ORDER_BY, EVENT = (Setting(name, "") for name in ("id", "ignore", "groups", "order_by", "event"))
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # as pandas and R fill one in
_INDEX_NAME = re.compile(r"X(\.\d+)?|index|level_0")  # likewise, but a measurement may have it


@dataclass(frozen=True)
class Origin:
    """The file that a model was trained on, as far as reading a later one needs it."""

    target: str | None = None
    columns: tuple[str, ...] | None = None  # all of them, in order
    groups: str | None = None  # the column that kept rows together
    order: str | None = None  # the column that put them in time order
    weights: str | None = None  # the column that weighed them
    non_samples: tuple[str, ...] = ()  # columns of a turned table that its label file did not list, such as Length
    event: str | None = None  # the column that said whether the target, a time, ended in the event

    def unmet(self, grouped: bool, ordered: bool) -> list[str]:
        """Warnings for a refit whose folds would lack what those of the search had."""
        lacking = [(self.groups, "kept groups whole", grouped), (self.order, "looked forward in time", ordered)]
        return [
            f"the search's folds {how}, by column {quoted(column)}, and these do not, so probabilities, a threshold "
            "or intervals may be too confident"
            for column, how, met in lacking
            if column and not met
        ]


@dataclass(frozen=True)
class Places:
    features: list[int]
    label: int
    roles: dict[Setting, int]  # groups and the like, where they are given
    is_guessed: bool  # the label is merely the last column
    n_columns: int  # without the empty ones at the end


def find_places(
    contents: Contents, block: Block, source: Source, ignore: Sequence[Column], roles: Mapping[Setting, Column | None]
) -> Places:
    file, header, names = source.name, contents.header, contents.names
    # Spare separators leave columns with neither a name nor values.
    present = [place for place, name in enumerate(header) if name or block.n_filled(place)]
    present = present if any(header) else list(range(max(present, default=-1) + 1))
    if len(present) < 2:
        raise InputError(f"{file} has only one column, and needs features and a label; check ", SEPARATOR)
    ignored = {place for places in find_columns(ignore, names, IGNORE, file) for place in places}
    given = {flag: column for flag, column in {**roles, TARGET: source.target}.items() if column is not None}
    found = {flag: find_role(column, names, contents, source, flag) for flag, column in given.items()}
    label = found.pop(TARGET, contents.target)
    taken = {place: flag for flag, place in found.items()} | dict.fromkeys(ignored, IGNORE)
    if label is None and contents.targets is not None:
        label = _default_annotation([place for place in contents.targets if place not in taken], names, block, file)
    others = set(present).difference(taken, [contents.samples], contents.annotations)
    index = takewhile(lambda place: _is_index(header[place], block, place), present if any(header) else [])
    margins = {"an index, which only numbers or names the rows": list(index)}
    margins["notes beside the table"] = [*_notes(header, block, 1), *_notes(header, block, -1)]
    for reason, places in (margins | contents.ignored).items():
        if places := [place for place in places if place in others and place != label]:
            left_out = f"{counted(len(places), 'column')}, {listed([names[place] for place in places])}"
            source.notices.add(f"left out {left_out}: {reason}")
            others -= set(places)
    is_guessed, label = label is None, max(others or present) if label is None else label
    if label in taken and label in present:
        raise InputError(f"{file}: column {quoted(names[label])} is the target; do not also give it to ", taken[label])
    if not others - {label}:
        raise InputError(f"{file} has no feature columns left; give fewer to ", IGNORE)
    if contents.samples is not None and GROUPS not in found:
        samples, flag = block.text(contents.samples), f"--groups {shlex.quote(names[contents.samples])}"
        for repeated in samples[samples.duplicated()].iloc[:1]:
            cause = f"several rows are of the sample {quoted(repeated)}; give "
            source.notices.add(cause, Setting("groups", "", flag), ", or the score will be too good for new samples")
    return Places(sorted(others - {label}), label, found, is_guessed, present[-1] + 1)


def find_role(column: Column, names: Sequence[str], contents: Contents, source: Source, flag: Setting) -> int:
    """With a label file, a number counts its columns. Thousands of genes are no help to one who mistypes a name."""
    if contents.annotations and (isinstance(column, int) or find_names([column], names) == [None]):
        if source.options.labels and str(column).isdecimal():
            own = [contents.samples or 0, *(contents.targets or ())]
            return own[find_column(column, [names[place] for place in own], flag, str(source.options.labels))]
        if not str(column).isdecimal():
            way_out = suggestion(str(column), [names[place] for place in contents.annotations], "samples' columns")
            raise InputError(flag, f": no column {quoted(column)} in {source.options.labels or source.name}; {way_out}")
    return find_column(column, names, flag, source.name)


def _default_annotation(places: list[int], names: list[str], block: Block, file: str) -> int:
    """The only one that could be a class, or the only one that is named like one."""
    if not places:
        cause = f"{file} has no labels; give a table of them, or a CLS file, with "
        raise InputError(cause, LABELS, ", or name a column with ", TARGET)
    varied = [place for place in places if len(words_of(block.text(place)).distinct) > 1] or places
    named = [place for place in varied if names[place].casefold() in LABEL_NAMES]
    if len(named or varied) > 1:
        described = listed([names[place] for place in varied], 20)
        raise InputError(f"the samples of {file} are described by {described}; choose one with ", TARGET)
    return (named or varied)[0]


def _is_index(name: str, block: Block, place: int) -> bool:
    """Whether a column only numbers or names the rows, as pandas and R save one."""
    if _INDEX_NAME.fullmatch(name):
        numbers = pd.to_numeric(block.text(place), errors="coerce")
        return len(numbers) > 10 and numbers.iloc[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
    names = block.text(place).unique() if _NO_NAME.fullmatch(name) else ()
    return len(names) > len(block.index) / 2 or (len(names) > 10 and all(map(str.isdecimal, names)))


def _notes(header: Sequence[str], block: Block, step: int) -> list[int]:
    """From one edge: mostly empty columns, as far as they lack a name or an empty column parts them from the rest."""
    notes: list[int] = []
    passed: list[int] = []
    for place in range(len(header))[::step]:
        n_filled = block.n_filled(place)
        if n_filled > len(block.index) / 2:
            break
        passed.append(place)
        if not header[place] and (not n_filled or (any(header) and len(passed) == len(notes) + 1)):
            notes = list(passed)
    return notes
