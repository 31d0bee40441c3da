"""A file of what each column costs to measure."""

from itertools import takewhile

import pandas as pd

from gasvm_gpu.errors import InputError, Message, Notices
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.files.blocks import joined
from gasvm_gpu.files.formats import read_contents
from gasvm_gpu.files.source import ReadOptions, Source
from gasvm_gpu.wording import quoted

_PLAIN_FORM = "the plain form is UTF-8 CSV with the header feature,cost and rows such as age,1200.5"


def read_costs(path: PathLike, notices: Notices | None = None) -> dict[str, float]:
    """A row for each column: its name, then its cost. A table with more columns needs one named "cost"."""
    try:
        source = Source(path, ReadOptions())
        costs = _costs_in(source)
    except InputError as error:
        raise InputError(_without_settings(error.message)) from error.__cause__
    (notices or Notices()).extend(map(_without_settings, source.notices), f"{source.name}: ")
    return costs


def _without_settings(message: str) -> str:
    """The settings that guide reading are for the table, and would not help here."""
    lead = "".join(map(str, takewhile(lambda part: isinstance(part, str), Message(message).parts)))
    return message if lead == message else f"{lead.rpartition('; ')[0]}; {_PLAIN_FORM}"


def _costs_in(source: Source) -> dict[str, float]:
    contents = read_contents(source)
    block = joined(contents.blocks)
    filled = [place for place in range(len(contents.header)) if block.n_filled(place)]
    titled = [place for place in filled if "cost" in contents.header[place].casefold()] or filled[1:]
    if len(titled) != 1 or len(filled) < 2:
        raise source.error("is not a table of costs; give it two columns, a feature's name and its cost")
    cost_place, name_place = titled[0], min(set(filled) - set(titled))
    cells = block.numbers(cost_place, source)
    costs: dict[str, float] = {}
    for (line, name), cost in zip(block.text(name_place).items(), pd.to_numeric(cells, errors="coerce"), strict=True):
        where = f"{source.name}, {block.index.name} {line}"
        if not name or name in costs:
            cause = f"{quoted(name)} has a cost already" if name else "a cost has no name"
            raise InputError(f"{where}: {cause}; give each feature one row")
        if pd.isna(cost) or not 0 < cost < float("inf"):
            typed = block.text(cost_place)[line]
            raise InputError(f"{where}: the cost of {quoted(name)} is {quoted(typed)}; give a positive number")
        costs[name] = float(cost)
    return costs
