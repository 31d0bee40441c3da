"""Which of a file's columns are the target, the groups, the order and the weights, and reading those."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.errors import InputError, Message, Notices, Setting, counted, listed, quoted, suggestion
from gasvm_gpu.features.encoding import category_codes
from gasvm_gpu.features.kinds import usual_spellings
from gasvm_gpu.files.blocks import Block, Contents
from gasvm_gpu.files.cells import DATE, GAPS, ZERO_PADDED, Form, Words, bare, read_numerals, words_of
from gasvm_gpu.files.columns import LABEL_NAMES, TARGET, Column, find_column, find_columns, find_names
from gasvm_gpu.files.limits import MAX_CLASSES
from gasvm_gpu.files.source import LABELS, SEPARATOR, Source

CLASSIFY, REGRESS = (Setting("task", repr(task), f"--task {task}") for task in ("classification", "regression"))
_EVENTS = dict.fromkeys(("1", "true", "t", "yes", "y", "event", "dead", "died", "deceased"), 1.0)
_EVENTS |= dict.fromkeys(("0", "false", "f", "no", "n", "censored", "alive", "living"), 0.0)
_MANY_VALUES, _MANY_RARE_VALUES = 20, 50
_FEWEST_NUMBERS = 0.9  # of the filled cells, in a measurement with some stray words
_WHOLE_WITH_POINT = re.compile(r"^(-?(?:0|[1-9]\d*))\.0+$")
_HARDLY_A_CLASS = (
    r"(?i)^([-\x{2013}\x{2014}_*?. ]+|\(?(missing|unknown|undefined|blank|nil)\)?|n\.?[ad]\.?|(sub)?total)$"
)
_FORMULA_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
_SAS_TIME = re.compile(r"(?i)^(\d\d?[a-z]{3}\d+):")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.]\d{2,4}")
ID, IGNORE, GROUPS, ORDER_BY, EVENT = (Setting(name, "") for name in ("id", "ignore", "groups", "order_by", "event"))
Given = Mapping[Setting, Column | None]  # the column that the user names for each role, if any
Cells = dict[Setting, pd.Series]  # of the columns that have a role, under their names in the file
_NO_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?|\.\.\.\d+")  # as pandas and R fill one in
_INDEX_NAME = re.compile(r"X(\.\d+)?|index|level_0")  # likewise, but a measurement may have it


def read_labels(text: pd.Series, notices: Notices) -> pd.Series:
    """The labels of the rows that have one, as numbers if all are."""
    words, name = words_of(text), str(text.name)
    if wrapped := [word for word in words.distinct if bare(word) != word]:
        example = f"such as {quoted(wrapped[0])}, read as {quoted(bare(wrapped[0]))}"
        n_rows = counted(words.counts[pd.Index(words.distinct).isin(wrapped)].sum(), "label")
        notices.add(f"column {quoted(name)} has {n_rows} in quotes or with a record's number, {example}")
    if (respelt := list(map(_label_in, words.distinct))) != words.distinct:
        words = words_of(pd.Series(words.per_row(np.array(respelt, dtype=object), None)))
    labelled = words.codes >= 0
    numbers, forms = read_numerals(words.distinct)
    plain = ~np.isnan(words.numbers()) | (forms == Form.COMMA)
    if plain.all() and not words.matching(ZERO_PADDED).any() and (np.abs(numbers) < 2**53).all():
        classes = numbers.astype(np.int64) if (numbers == numbers.round()).all() else numbers
    else:
        classes = np.array(_in_one_case(words, usual_spellings(words, notices, name)), dtype=object)
        strays, way_out = words.per_row(np.isnan(words.numbers()), False), "empty those cells if they mean no label"
        if 0 < strays.sum() <= labelled.sum() / 20:
            found = f"the labels in column {quoted(name)} are numbers, but for {_first_of(strays, text)}"
            notices.add(f"{found}; each word is a class, so {way_out}")
        elif (odd := words.matching(_HARDLY_A_CLASS)).any() and (~odd).sum() > 1 and not words.matching(r"\+").any():
            word, n_rows = quoted(words.distinct[odd.argmax()]), counted(words.counts[odd.argmax()], "row")
            notices.add(f"in column {quoted(name)}, {word} is read as a class of {n_rows}; {way_out}")
    return pd.Series(classes[words.codes[labelled]], text.index[labelled], name=name)


def _label_in(word: str) -> str:
    """1.0 is 1, even beside a word, and a formula's error is no label."""
    return "" if word in _FORMULA_ERRORS else _WHOLE_WITH_POINT.sub(r"\1", bare(word))


def _in_one_case(words: Words, usual: list[str]) -> list[str]:
    """Of a class's spellings, one in the case that most classes have: "True" would sort before "false"."""
    cases = [(not word.endswith("."), word.islower(), word.istitle()) for word in words.distinct]
    n_classes = Counter(case for case, _ in set(zip(cases, usual, strict=True)))
    n_rows = {case: words.counts[[case == each for each in cases]].sum() for case in set(cases)}
    ranks = [(n_classes[case], n_rows[case], case, count) for case, count in zip(cases, words.counts, strict=True)]
    best = {each: word for _, each, word in sorted(zip(ranks, usual, words.distinct, strict=True))}
    return [best[each] for each in usual]


def match_labels(text: pd.Series, classes: NDArray[Any]) -> NDArray[np.intp]:
    """Each row's position in `classes`: -1 for a row with no label, -2 for a label that is not among them."""
    known = [str(label).strip() for label in classes.tolist()]
    words = words_of(text, known)
    codes = category_codes(words.distinct, known)
    unknown = [-1 if _label_in(word) in GAPS else -2 for word in words.distinct]
    return words.per_row(np.where(codes < 0, unknown, codes).astype(np.intp), -1)


def read_groups(text: pd.Series, what: str) -> NDArray[np.object_]:
    words = _complete(text, what)
    return np.array(words.distinct, dtype=object)[words.codes]


def read_order(cells: pd.Series, what: str) -> NDArray[Any]:
    """Numbers or dates, which sort as the rows' times do."""
    times = cells if cells.dtype.kind in "biufmM" else pd.to_numeric(cells.astype(object), errors="coerce")
    return np.asarray(times.values) if times.notna().all() else read_dates(cells, what)


def read_dates(text: pd.Series, what: str) -> NDArray[np.datetime64]:
    """In UTC where they have a zone. Day and month are never guessed."""
    standard = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if standard.notna().all() and not text.isin(("today", "now")).any():  # which pandas takes for dates
        return standard.dt.tz_localize(None).to_numpy()
    words = _complete(text, what)
    pairs = [found for found in map(_DAY_AND_MONTH.match, words.distinct) if found]
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in pairs)
    month_first = any(int(found[3]) > 12 for found in pairs)
    # Told that days come first, pandas would also read 2024-01-02 as February.
    if pairs and (day_first == month_first or (day_first and words.matching(r"^\d{4}").any())):
        doubtful = _first_of(words.per_row(words.matching(f"^{_DAY_AND_MONTH.pattern}"), False), text)
        raise InputError(what, f": cannot tell day from month in {doubtful}; write dates as 2024-12-31")
    spelt = pd.Series([_SAS_TIME.sub(r"\1 ", word) for word in words.distinct])
    dates = pd.to_datetime(spelt, format="mixed", dayfirst=day_first, utc=True, errors="coerce")
    unread = (dates.isna() | ~words.matching(DATE)).to_numpy()[words.codes]
    for line, cell in text[unread].items():
        cause = f"{text.index.name} {line}: {quoted(cell)} cannot be put in order"
        raise InputError(what, f", {cause}; make the column all numbers or all dates such as 2024-12-31")
    return dates.dt.tz_localize(None).to_numpy()[words.codes]


def _complete(text: pd.Series, what: str) -> Words:
    words = words_of(text)
    if (gaps := words.codes < 0).any():
        raise InputError(what, f" has no value in {_first_of(gaps, text.mask(gaps))}; fill in or delete those rows")
    return words


def why_measured(text: pd.Series) -> str | None:
    """What shows that a target is no set of classes, if anything does."""
    codes, distinct = pd.factorize(text)
    values, forms = read_numerals(list(distinct))
    counts, numeric = np.bincount(codes), forms > Form.PADDED
    if counts[numeric].sum() < _FEWEST_NUMBERS * counts[forms != Form.GAP].sum():
        return None
    n_values, fractions = len(np.unique(values[numeric])), numeric & (values != values.round())
    # A few values such as 5% and 10%, or 0.5 beside "none", name classes.
    plain = n_values > _MANY_VALUES or pd.Series(distinct[forms != Form.GAP]).str.fullmatch(r"[\d.,eE+-]+").all()
    if plain and (fractions & ((forms != Form.COMMA_OR_THOUSANDS) | (n_values > _MANY_VALUES))).any():
        return f"it holds measurements such as {quoted(distinct[fractions.argmax()])}"
    are_rare = n_values > _MANY_RARE_VALUES and np.median(counts[numeric]) < 3  # too rare to be learnt as classes
    return f"it holds {n_values:,} different numbers" if n_values > MAX_CLASSES or are_rare else None


def hint_of_measurement(labels: pd.Series) -> Message | None:
    """A notice if the classes are many whole numbers that thin out towards an end, as counts and scores do."""
    if labels.dtype.kind != "i" or len(counts := np.unique(labels, return_counts=True)[1]) < 6:
        return None
    thin_ends = max(counts[0], counts[-1]) < counts.max() / 10 and np.count_nonzero(np.diff(np.diff(counts) > 0)) == 1
    if not thin_ends and not (len(counts) > _MANY_VALUES / 2 and counts.min() < max(4, counts.max() / 10)):
        return None
    found = f"column {quoted(labels.name)} is read as {len(counts)} classes, but looks like a measurement"
    return Message(f"{found}; if it is, give ", REGRESS)


def numbers_in(cells: pd.Series) -> tuple[Floats, NDArray[np.bool_]]:
    """Of a column as `Block.typed` gives it: the numbers, with NaN for a gap or a word, and which rows hold a word."""
    if cells.dtype.kind in "biuf":
        numbers, is_filled = cells.to_numpy(np.float64, na_value=np.nan), cells.notna().to_numpy()
    else:
        words = words_of(cells)
        numbers, is_filled = words.per_row(words.numbers(), np.nan), words.codes >= 0
    return np.where(np.isinf(numbers), np.nan, numbers), is_filled & ~np.isfinite(numbers)


def read_targets(cells: pd.Series, file: str) -> pd.Series:
    """A regression's targets, of the rows that have one."""
    numbers, strays = numbers_in(cells)
    if strays.any():
        cause = f"{file}: the target, column {quoted(cells.name)}, holds text in {_first_of(strays, cells)}"
        raise InputError(f"{cause}, and a regression needs numbers; correct or empty those cells, or give ", CLASSIFY)
    return pd.Series(numbers, cells.index, name=cells.name).dropna()


def events_in(text: pd.Series) -> Floats:
    """1 where the event was seen, 0 where the row is censored, and NaN for any other cell."""
    words = words_of(text)
    return words.per_row(np.array([_EVENTS.get(_label_in(word).casefold(), np.nan) for word in words.distinct]), np.nan)


def read_survival(times: pd.Series, text: pd.Series, file: str) -> pd.DataFrame:
    if (strays := np.isnan(events := events_in(text))).any():
        cause = f"{file}: the event column {quoted(text.name)} is not yes or no in {_first_of(strays, text)}"
        raise InputError(f"{cause}; write 1 where the event was seen, and 0 where the row is censored")
    if (negative := times.to_numpy() < 0).any():
        raise InputError(f"{file}: the time is negative in {_first_of(negative, times)}; correct or delete those rows")
    return pd.DataFrame({"event": events == 1, "time": times})


def read_weights(cells: pd.Series, what: str) -> Floats:
    numbers = numbers_in(cells)[0]
    for fault, rows in (("has no number", np.isnan(numbers)), ("is negative", numbers < 0)):
        if rows.any():
            raise InputError(what, f" {fault} in {_first_of(rows, cells)}; give every row a weight of 0 or more")
    if not numbers.any():
        raise InputError(what, " is zero in every row; give at least some rows a weight")
    return numbers


def _first_of(rows: NDArray[np.bool_], cells: pd.Series) -> str:
    example = "the first" if pd.isna(cell := cells[rows].iloc[0]) else f"such as {quoted(cell)}"
    return f"{counted(int(rows.sum()), 'row')}, {example} at {cells.index.name} {cells.index[rows.argmax()]}"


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


def find_places(
    contents: Contents, block: Block, source: Source, ignore: Sequence[Column], given: Given
) -> tuple[list[int], dict[Setting, int], int]:
    """The places of the features, of the target and the other roles, and of the last column that is not spare."""
    file, header, names = source.name, contents.header, contents.names
    # Spare separators leave columns with neither a name nor values.
    present = [place for place, name in enumerate(header) if name or block.n_filled(place)]
    present = present if any(header) else list(range(max(present, default=-1) + 1))
    if len(present) < 2:
        raise InputError(f"{file} has only one column, and needs features and a label; check ", SEPARATOR)
    ignored = {place for places in find_columns(ignore, names, IGNORE, file) for place in places}
    found = {flag: find_role(each, names, contents, source, flag) for flag, each in given.items() if each is not None}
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
    label = max(others or present) if label is None else label
    if label in taken and label in present:
        raise InputError(f"{file}: column {quoted(names[label])} is the target; do not also give it to ", taken[label])
    if not others - {label}:
        raise InputError(f"{file} has no feature columns left; give fewer to ", IGNORE)
    if contents.samples is not None and GROUPS not in found:
        samples, flag = block.text(contents.samples), f"--groups {shlex.quote(names[contents.samples])}"
        for repeated in samples[samples.duplicated()].iloc[:1]:
            cause = f"several rows are of the sample {quoted(repeated)}; give "
            source.notices.add(cause, Setting("groups", "", flag), ", or the score will be too good for new samples")
    return sorted(others - {label}), found | {TARGET: label}, present[-1]


def find_role(column: Column, names: Sequence[str], contents: Contents, source: Source, flag: Setting) -> int:
    """A role's column. A number counts those of a label file, and a mistyped name is offered no gene's name."""
    if contents.annotations and (isinstance(column, int) or find_names([column], names) == [None]):
        if source.options.labels and str(column).isdecimal():
            own = [contents.samples or 0, *(contents.targets or ())]
            return own[find_column(column, [names[place] for place in own], flag, str(source.options.labels))]
        if not str(column).isdecimal():
            way_out = suggestion(str(column), [names[place] for place in contents.annotations], "samples' columns")
            raise InputError(flag, f": no column {quoted(column)} in {source.options.labels or source.name}; {way_out}")
    return find_column(column, names, flag, source.name)


def _default_annotation(places: list[int], names: list[str], block: Block, file: str) -> int:
    """Of the columns that describe the samples, the only one that varies, or the only one named like a label."""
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
