"""A file's table, with any labels that are kept apart: in a table, joined by name, or in CLS, joined by order."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from itertools import islice

from gasvm_gpu.errors import InputError, Message, counted, listed, quoted
from gasvm_gpu.files.blocks import Block, Contents, joined
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.columns import find_names, find_samples, refuse_duplicates, spare_name
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import LABELS, NO_HEADER, TRANSPOSE, ReadOptions, Source
from gasvm_gpu.files.transposing import transposed_contents

# Each format has a module with a function `read`, imported only when needed. These are not named after their format.
_MODULES = {"csv": "delimited", "xlsx": "workbook", "keel": "arff", "gct": "expression", "geo": "expression"}
_MODULES |= dict.fromkeys(("spss", "stata", "sas"), "stat_packages")
_CLS_START = re.compile(r'(\d+[ \t]+\d+[ \t]+1\s*\n\s*"?#|#\s*numeric\s*\n)', re.IGNORECASE)
_HEADING = re.compile(r"(?i)(sample)?[ _.]?(id|name|no|number)?")
_MOST_LISTED = 20


def read_contents(source: Source) -> Contents:
    """With at least one block, and within the limits."""
    contents: Contents = import_module(f"{__package__}.{_MODULES.get(source.format, source.format)}").read(source)
    if source.options.transpose and not contents.transposed:
        contents = transposed_contents(replace(contents, blocks=_checked_blocks(contents, source)), source)
    refuse_duplicates(contents.names, source.name)
    return replace(contents, blocks=_checked_blocks(contents, source))


def _checked_blocks(contents: Contents, source: Source) -> Iterator[Block]:
    n_rows = 0
    for block in contents.blocks:
        n_rows += len(block.index)
        check_shape(1 if source.streaming else n_rows, len(contents.header), source.name)
        if n_rows:
            yield block
    if not n_rows:
        raise source.error("has a header but no rows of data; export it again, or give ", NO_HEADER, " if that is data")


def read_with_labels(source: Source) -> Contents:
    """The file's contents, followed by the columns of its label file, if it has one."""
    if source.options.labels is None:
        return read_contents(source)
    file = Source(source.options.labels, ReadOptions())
    file.is_label_file, table = True, None
    if not is_cls(file):
        (corner, *_), table = _label_table(file, ())
        doubtful = [] if _HEADING.fullmatch(corner) else [corner]  # only the table can show that it is a sample
        source.samples = (*doubtful, *table.text(0).map(text_of))
    contents = read_contents(source)
    block = joined(contents.blocks)
    contents = replace(contents, blocks=iter([block]))
    if table is None:
        columns = _cls_columns(file, len(block.index), source)
    else:
        contents, columns = _by_name(contents, block, file, source)
    # A copy of the labels in the table would give them away.
    replaced = [place for place in find_names(list(columns), contents.header) if place is not None]
    header = list(contents.header)
    for place in replaced:
        source.notices.add(f"column {quoted(header[place])} is taken from {file.name}")
        header[place] = spare_name(header[place] + "_", header)
    annotations = tuple(sorted({*contents.annotations, *replaced}))
    contents = replace(contents, header=tuple(header), annotations=annotations).annotated(columns)
    targets = contents.annotations[-len(columns) :]
    return replace(contents, targets=targets, target=targets[0] if len(targets) == 1 else None)


def is_cls(file: Source) -> bool:
    return file.format == "csv" and bool(_CLS_START.match("".join(islice(file.lines(), 5)).lstrip()))


def _cls_columns(file: Source, n_samples: int, source: Source) -> dict[str, list[str]]:
    first, *lines = (text_of(line).replace('"', "") for line in file.lines() if line.strip())
    if first.startswith("#"):  # measurements, each below its name
        columns = {name.lstrip("# "): values.split() for name, values in zip(lines[::2], lines[1::2], strict=False)}
    else:
        columns = {"class": _cls_classes(lines[0].lstrip("#").split(), " ".join(lines[1:]).split(), file)}
    for labels in list(columns.values()) or [[]]:
        if len(labels) != n_samples:
            cause = f"has {counted(len(labels), 'label')} and {source.name} has {counted(n_samples, 'sample')}"
            raise InputError(LABELS, f": {file.name} {cause}; give the CLS file that belongs to it")
    source.notices.extend(file.notices, f"{file.name}: ")
    return columns


def _cls_classes(names: list[str], labels: list[str], file: Source) -> list[str]:
    """A label is a class's name, or its number from 0 or 1. Other symbols take the names in order of appearance."""
    symbols = list(dict.fromkeys(labels))
    if set(symbols) <= set(names) or not names:
        return labels
    numberings = [[str(number) for number in range(first, first + len(names))] for first in (0, 1)]
    keys = next((numbers for numbers in numberings if set(symbols) <= set(numbers)), symbols)
    if len(keys) != len(names):
        raise file.error(f"names the classes {listed(names)} but has the labels {listed(symbols)}; mend it")
    if symbols != keys[: len(symbols)]:
        reading = f"label {symbols[0]} is read as {quoted(names[keys.index(symbols[0])])}, by its number"
        file.notices.add(f"{reading}; GSEA would name the classes in order of appearance, so check which is meant")
    return [names[keys.index(label)] for label in labels]


def _by_name(contents: Contents, block: Block, file: Source, source: Source) -> tuple[Contents, dict[str, list[str]]]:
    header, table = _label_table(file, block.text(contents.samples or 0).tolist())
    known = table.text(0).map(text_of).tolist()
    if repeated := [name for name, count in Counter(known).items() if name and count > 1]:
        cause = f"names {counted(len(repeated), 'sample')} more than once: {listed(repeated, _MOST_LISTED)}"
        raise InputError(LABELS, f": {file.name} {cause}; its first column must name each sample once")
    # Wherever the table has the names: in a column that is called as in the label file, or first, or among its notes.
    likely = [contents.samples, *find_names(header[:1], contents.header), 0, *contents.annotations]
    names = {place: block.text(place).map(text_of).tolist() for place in likely if place is not None}
    found = {place: find_samples(samples, known) for place, samples in names.items()}
    key = min(found, key=lambda place: found[place].count(None))
    if missing := list(dict.fromkeys(name for name, row in zip(names[key], found[key], strict=True) if row is None)):
        way_out = Message("add them to its first column, with an empty label for any that is to be left out")
        if not contents.transposed and len(set(known) & set(contents.header)) > len(known) / 2:
            way_out = Message("the columns are named as its samples, so give ", TRANSPOSE)
        cause = f"{file.name} lacks {counted(len(missing), 'sample')} of {source.name}"
        raise InputError(LABELS, f": {cause}: {listed(missing, _MOST_LISTED)}; ", way_out)
    rows = [row for row in found[key] if row is not None]
    if respelt := [(name, known[row]) for name, row in zip(names[key], rows, strict=True) if name != known[row]]:
        example = " for ".join(map(quoted, respelt[0]))
        source.notices.add(f"{counted(len(respelt), 'sample')} matched a name spelt otherwise, such as {example}")
    if spare := [known[row] for row in sorted(set(range(len(known))) - set(rows)) if known[row]]:
        source.notices.add(f"{file.name} also has {counted(len(spare), 'sample')} not in this file, {listed(spare, 3)}")
    columns = {name: table.text(place).iloc[rows].tolist() for place, name in enumerate(header) if place}
    other_names = () if contents.samples in (None, key) else (contents.samples or 0,)
    return replace(contents, samples=key, annotations=(*other_names, *contents.annotations)), columns


def _label_table(file: Source, samples: Sequence[str]) -> tuple[list[str], Block]:
    """Its header and its rows. The first row is a header if it names none of `samples` and is not all labels."""

    def read(has_header: bool) -> tuple[list[str], Block]:
        file.options = ReadOptions(header=has_header)
        contents = read_contents(file)
        return list(contents.header), joined(contents.blocks)

    has_header = False
    with suppress(InputError):  # the other reading says what is wrong
        header, table = read(True)
        are_labels = all(name in set(table.text(place)) for place, name in enumerate(header) if place)
        has_header = not are_labels and find_samples(header[:1], samples) == [None]
    if not has_header:
        header, table = read(False)
    while len(header) > 1 and not header[-1] and not table.n_filled(len(header) - 1):
        header.pop()
    if len(header) < 2:
        raise InputError(LABELS, f": {file.name} has one column; give it the samples' names, and then their labels")
    spare = ["", "class"] if len(header) == 2 else [f"label_{number + 1}" for number in range(len(header))]
    return [header[0], *(name or made for name, made in zip(header[1:], spare[1:], strict=True))], table
