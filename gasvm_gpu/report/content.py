"""What a report is made of. The terminal, the page and the CSV files are three views of these blocks.

All text here is plain and may hold users' names: each view makes it safe in its own way.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import ArrayLike

from gasvm_gpu.report.formats import capitalised, name, percent, score_format, score_name, spread, whole

Record = Mapping[str, Any]  # a line of a CSV file: unrounded values, with None for a missing one
Colour = Literal["blue", "orange", "green", "purple", "red", "teal", "grey"]
COLOURS: tuple[Colour, ...] = ("blue", "orange", "green", "purple", "teal", "red")  # for methods, ours first


@dataclass(frozen=True, kw_only=True, eq=False)
class Block:
    terminal: bool = True  # whether the terminal shows it
    page: bool = True
    half: bool = False  # on the page, it leaves room for a neighbour


@dataclass(frozen=True, eq=False)
class Paragraph(Block):
    text: str
    tone: Literal["plain", "warning", "note"] = "plain"

    @classmethod
    def warning(cls, text: str, **options: Any) -> Self:
        return cls(f"Warning: {text}", "warning", **options)


@dataclass(frozen=True)
class Column:
    """How people see a part of each record."""

    heading: str
    show: Callable[[Record], str]
    numeric: bool = True
    terminal: bool = True  # if not, a narrow screen leaves it out too
    page: bool = True
    bar: Callable[[Record], float] | None = None  # its length beside the text, up to 1
    shade: Callable[[Record], float] | None = None  # from 1 (good) through 0 (none) to -1 (bad)

    @classmethod
    def text(cls, heading: str, key: str, **options: Any) -> Self:
        return cls(heading, lambda record: name(record[key]), numeric=False, **options)

    @classmethod
    def number(cls, heading: str, key: str, show: Callable[[Any], str] = whole, **options: Any) -> Self:
        """With the deviation, where the record has one under the key with "_std"."""
        return cls(heading, lambda record: spread(record[key], record.get(f"{key}_std"), show), **options)


@dataclass(frozen=True, eq=False)
class RecordTable(Block):
    records: Iterable[Record]  # a generator only if no view but CSV has the table
    columns: Sequence[Column]
    title: str = ""
    note: str = ""
    csv: str | None = None  # the stem of the file that the records go to
    limit: int = 30  # the terminal leaves out further rows, and the page folds them away


def csv_only(stem: str, records: Iterable[Record]) -> RecordTable:
    return RecordTable(records, (), csv=stem, terminal=False, page=False)


def records_of(**columns: Any) -> Iterator[Record]:
    """From arrays of one length, and single values that every line has."""
    listed = (each.tolist() if hasattr(each, "tolist") else repeat(each) for each in columns.values())
    return (dict(zip(columns, values, strict=True)) for values in zip(*listed, strict=False))


def facts(values: Mapping[str, object], **options: Any) -> RecordTable:
    """A line for each label whose value is not None."""
    records = [{"label": label, "value": value} for label, value in values.items() if value is not None]
    columns = [Column.text("", "label"), Column("", lambda row: name(row["value"], 600), numeric=False)]
    return RecordTable(records, columns, limit=len(records), **options)


@dataclass(frozen=True, eq=False)
class Series:
    x: ArrayLike
    y: ArrayLike | Sequence[float | None]  # None leaves a gap
    label: str | None = None  # in the legend
    colour: Colour = "blue"
    style: Literal["line", "faint", "dashed", "points", "dots", "rings", "joined", "bars", "spans", "band"] = "line"
    low: ArrayLike = 0  # a band reaches from here up to y
    detail: str = ""  # follows the label, except on the page, where a table has it


class Axis(NamedTuple):
    label: str
    # A rate is in percent, "unit" shows all of 0 to 1, and "ratio" is logarithmic.
    scale: Literal["number", "count", "rate", "unit", "ratio"] = "number"
    names: Sequence[str] = ()  # in place of the positions from 0; only for a plot that is not on the page

    @classmethod
    def of_score(cls, scoring: str) -> Self:
        return cls(capitalised(score_name(scoring)), "rate" if score_format(scoring) is percent else "number")


@dataclass(frozen=True, eq=False)
class Plot(Block):
    """For the page, and for a file of its own."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""
    name: str = ""  # the stem of its file


@dataclass(frozen=True, eq=False)
class Report:
    subject: str  # what was run, and on what
    headline: str
    answer: Sequence[Paragraph]
    sections: Mapping[str, Sequence[Block]]  # by their titles
    caveat: str | None = None  # of the paper protocol: every view, and every file, carries it

    @property
    def blocks(self) -> list[Block]:
        return [block for blocks in self.sections.values() for block in blocks]

    @property
    def plots(self) -> dict[str, Plot]:
        """By the stems of their files."""
        return {block.name: block for block in self.blocks if isinstance(block, Plot)}
