"""What a report is made of. The terminal, the page and the CSV files are three views of these blocks.

All text here is plain and may hold users' names: each view makes it safe in its own way.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from numpy.typing import ArrayLike

from gasvm_gpu.report.formats import Format, name, spread, whole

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
    tone: Literal["plain", "warning"] = "plain"

    @classmethod
    def warning(cls, text: str) -> Self:
        return cls(f"Warning: {text}", "warning")


@dataclass(frozen=True, eq=False)
class Facts(Block):
    values: Mapping[str, str]  # by their labels


@dataclass(frozen=True)
class Column:
    """How people see a part of each record."""

    heading: str
    show: Callable[[Record], str]
    numeric: bool = True
    group: str = ""  # a heading that neighbours share
    short: str | None = None  # the heading in the terminal, where the full one is too wide
    terminal: bool = True
    bar: Callable[[Record], float] | None = None  # its length beside the text, up to 1
    shade: Callable[[Record], float] | None = None  # from 1 (good) through 0 (none) to -1 (bad)

    @classmethod
    def text(cls, heading: str, key: str, **options: Any) -> Self:
        return cls(heading, lambda record: name(record[key]), numeric=False, **options)

    @classmethod
    def number(cls, heading: str, key: str, show: Callable[[Any], str] = whole, **options: Any) -> Self:
        return cls(heading, lambda record: show(record[key]), **options)

    @classmethod
    def spread(cls, heading: str, key: str, show: Format, **options: Any) -> Self:
        """With the deviation, where the record has one under the key with "_std"."""
        return cls(heading, lambda record: spread(record[key], record.get(f"{key}_std"), show), **options)


@dataclass(frozen=True, eq=False)
class RecordTable(Block):
    records: Sequence[Record]
    columns: Sequence[Column]
    title: str = ""
    note: str = ""
    csv: str | None = None  # the stem of the file that the records go to
    limit: int = 30  # the terminal leaves out further rows, and the page folds them away
    dense: bool = False


@dataclass(frozen=True, eq=False)
class Export(Block):
    """Records for a CSV file alone. A generator costs the other views nothing."""

    csv: str
    records: Iterable[Record]


@dataclass(frozen=True, eq=False)
class Series:
    x: ArrayLike
    y: ArrayLike | Sequence[float | None]  # None leaves a gap
    label: str | None = None  # in the legend
    colour: Colour = "blue"
    style: Literal["line", "faint", "dashed", "points", "dots", "rings", "joined", "bars", "spans"] = "line"


class Axis(NamedTuple):
    label: str  # never users' text, which belongs in a plot's title, legend or note
    # A rate is in percent, "unit" shows all of 0 to 1, and "ratio" is logarithmic.
    scale: Literal["number", "count", "rate", "unit", "ratio"] = "number"
    names: Sequence[str] = ()  # in place of the positions from 0; only for a plot that is not on the page


@dataclass(frozen=True, eq=False)
class Plot(Block):
    """For the page, and for a file of its own."""

    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    note: str = ""
    name: str = ""  # the stem of its file


class Highlight(NamedTuple):
    """One of the large figures under the page's headline."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Report:
    subject: str  # what was run, and on what
    headline: str
    answer: Sequence[Paragraph]
    highlights: Sequence[Highlight]
    sections: Mapping[str, Sequence[Block]]  # by their titles
    caveat: str | None = None  # of the paper protocol: every view, and every file, carries it

    @property
    def blocks(self) -> list[Block]:
        return [block for blocks in self.sections.values() for block in blocks]

    @property
    def plots(self) -> dict[str, Plot]:
        """By the stems of their files."""
        return {block.name: block for block in self.blocks if isinstance(block, Plot)}
