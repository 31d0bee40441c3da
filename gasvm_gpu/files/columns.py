"""Naming a table's columns, and finding the ones that a user or a model asks for."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from gasvm_gpu.errors import InputError, Part, Setting, listed, quoted, suggestion
from gasvm_gpu.files.cells import folded, read_numerals

Column = str | int  # a name, or a number: from 1 in a file, and from 0 in Python
TARGET = Setting("target", "")
LABEL_NAMES = ("class", "label", "target", "outcome", "diagnosis")
NAMESAKES = "namesakes"  # in a turned table's `attrs`: the lines of this text are features whose rows had one name


def numbered_name(number: int) -> str:
    return f"column_{number}"


def column_number(name: str) -> int | None:
    found = re.fullmatch(r"column_(\d{1,7})", name)
    return int(found[1]) if found else None


def spare_name(name: str, taken: Collection[str]) -> str:
    return spare_name(name + "_", taken) if name in taken else name


def find_names(wanted: Sequence[str], names: Sequence[str], plain: Callable[[str], str] = folded) -> list[int | None]:
    """Each one's position. What `plain` takes away, such as case, counts only where it tells two names apart."""
    exact = {name: place for place, name in enumerate(names) if name}
    unmatched = set(wanted) - exact.keys()
    others = exact.keys() - set(wanted) if unmatched else set()
    spellings = {name: plain(name) for name in others}
    counts = Counter(spellings.values()), Counter(map(plain, unmatched))
    similar = {key: exact[name] for name, key in spellings.items() if counts[0][key] == counts[1][key] == 1}
    return [exact[name] if name in exact else similar.get(plain(name)) for name in wanted]


def find_samples(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """As `find_names`, allowing that R writes TCGA-01 as TCGA.01 and 7 as X7, and a spreadsheet 007 as 7."""
    return find_names(wanted, names, lambda name: re.sub(r"^x?0*(?=\d)", "", re.sub(r"[\W_]", ".", folded(name))))


def find_column(typed: Column, names: Sequence[str], flag: Part, what: str, base: int = 1, noun: str = "column") -> int:
    """Numbers count from `base`. A name wins over a number, for a header such as 2019, 2020."""
    if isinstance(typed, str) and typed in names:  # the usual case, and much quicker
        return names.index(typed)
    if not isinstance(typed, Integral) and (place := find_names([str(typed)], names)[0]) is not None:
        return place
    if not re.fullmatch(r"-?\d{1,9}", str(typed)):
        raise InputError(flag, f": no {noun} {quoted(typed)} in {what}; {suggestion(str(typed), names, f'{noun}s')}")
    if int(typed) not in (numbers := range(base, base + len(names))):
        raise InputError(flag, f": no {noun} {typed} in {what}; its {noun}s are numbered from {base} to {numbers[-1]}")
    return int(typed) - base


def find_columns(typed: Sequence[Any], names: Sequence[str], flag: Part, what: str, base: int = 1) -> list[list[int]]:
    """The columns of each name, number or range. Commas part them, unless the whole text is a name: Weight, kg."""
    found = []
    for text in typed:
        is_whole = not isinstance(text, str) or "," not in text or find_names([text], names) != [None]
        columns = [text] if is_whole else filter(None, map(str.strip, text.split(",")))
        found += [_find_range(column, names, flag, what, base) for column in columns]
    return found


def _find_range(text: Column, names: Sequence[str], flag: Part, what: str, base: int) -> list[int]:
    """The columns of FIRST:LAST, with both ends, or else the one column that `text` is."""
    if not isinstance(text, str) or ":" not in text or find_names([text], names) != [None]:
        return [find_column(text, names, flag, what, base)]
    splits = [(text[: colon.start()].strip(), text[colon.end() :].strip()) for colon in re.finditer(":", text)]
    ends = min(splits, key=lambda ends: find_names(ends, names).count(None))  # a name may hold colons: chr1:100
    if not all(ends):
        raise InputError(flag, f": the range {quoted(text)} needs both ends, as in FIRST:LAST")
    first, last = _by_value(ends, names, flag) or [find_column(end, names, flag, what, base) for end in ends]
    if first > last:
        raise InputError(flag, f": the range {quoted(text)} runs backwards; write {quoted(':'.join(ends[::-1]))}")
    return list(range(first, last + 1))


def _by_value(ends: Sequence[str], names: Sequence[str], flag: Part) -> list[int] | None:
    """Among columns that are named by wavelength, 900 is "900.0", and never silently the 900th."""
    values, wanted = (read_numerals(list(texts))[0] for texts in (names, ends))
    if np.isnan(values).mean() >= 0.5 or not ((np.nanmin(values) <= wanted) & (wanted <= np.nanmax(values))).all():
        return None
    places = [int(np.nanargmin(np.abs(values - value))) for value in wanted]
    if (values[places] != wanted).any():
        nearest = ":".join(names[place] for place in places)
        raise InputError(flag, f": no columns are named {listed(ends)}; did you mean {quoted(nearest)}?")
    return places


def refuse_duplicates(names: Sequence[str], what: str) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        places = " and ".join([str(place) for place, name in enumerate(names, 1) if name == repeated[0]][:2])
        raise InputError(f"{what} has duplicate column names: {listed(repeated)} (columns {places}); rename them")


def refuse_reordered(
    names: Sequence[str], namesakes: Collection[str], trained: Sequence[str], needed: Sequence[str], what: str
) -> None:
    """Rows of one name become TP53, TP53.1 by their order, so only a table in the training order can match them."""
    known, present = set(trained), set(names)
    unsure = [name for name in needed if name in namesakes or (f"{name}.1" in known and f"{name}.1" not in present)]
    if unsure and [name for name in names if name in known] != list(trained):
        cause = f"several rows share the name of {listed(unsure, 3)}, and only their order tells them apart"
        way_out = "give all the training rows in their order, or train on unique names"
        raise InputError(f"{what} cannot be matched to the model: {cause}; {way_out}")
