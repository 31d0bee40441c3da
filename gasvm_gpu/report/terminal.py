"""Results in the terminal: on standard output, unless a stream is given."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, TextIO

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from gasvm_gpu.report.content import Block, Facts, Paragraph, RecordTable, Report
from gasvm_gpu.report.formats import printable, whole
from gasvm_gpu.report.reports import report_of
from gasvm_gpu.report.target_view import headline
from gasvm_gpu.report.targets import view_of

_NARROWEST, _WIDEST = 80, 110  # tables are laid out for the first; past the second, a paragraph is hard to read
_GAP = 2
_NARROWEST_NAME = 12


def _safe_text(value: object, style: str = "") -> Text:
    """Users' text, in which neither markup nor control characters take effect."""
    return Text(printable(value), style, overflow="fold")


def print_result(result: Any) -> None:
    _write(_report(report_of(result)), None)


def print_metrics(answers: Any, metrics: Any, stream: TextIO | None = None) -> None:
    view = view_of(metrics)
    claim = view.claim(lambda key: getattr(metrics, key))
    verdict = [Paragraph(headline(metrics.verdicts, claim), "warning")] if metrics.verdicts else []
    errors = view.error_blocks(answers, {"Model": metrics})
    print_blocks([*verdict, *view.in_words(), *view.table(), *errors, *view.probability_blocks()], stream)


def print_blocks(blocks: Sequence[Block], stream: TextIO | None = None) -> None:
    _write(_blocks(blocks), stream)


def _write(parts: Iterable[RenderableType], stream: TextIO | None) -> None:
    """One plain write, so that a closed pipe is the caller's to handle, and no encoding can refuse a name."""
    stream = stream or sys.stdout
    console = Console(file=stream, force_jupyter=False)
    console.width = min(max(console.width, _NARROWEST), _WIDEST)
    with console.capture() as captured:
        for part in parts:
            console.print(part, crop=False)
            console.print()
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().rstrip().split("\n"))
    stream.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def _report(report: Report) -> Iterator[RenderableType]:
    yield Group(_safe_text(report.subject, "dim"), _safe_text(report.headline, "bold"))
    caveat = [Paragraph(report.caveat, "warning")] if report.caveat else []
    yield from _blocks([*caveat, *report.answer])
    for title, blocks in report.sections.items():
        if parts := list(_blocks(blocks)):
            yield Group(_safe_text(title, "bold"), _safe_text("-" * cell_len(title), "dim"), parts[0])
            yield from parts[1:]
    yield from _blocks(caveat)  # again, since the top has scrolled away


def _blocks(blocks: Sequence[Block]) -> Iterator[RenderableType]:
    for kind, run in groupby((block for block in blocks if block.terminal), type):
        if kind is Facts:
            yield _facts([pair for block in run if isinstance(block, Facts) for pair in block.values.items()])
            continue
        for block in run:
            if isinstance(block, Paragraph):
                yield _safe_text(block.text, "yellow" if block.tone == "warning" else "")
            elif isinstance(block, RecordTable) and block.records:
                yield _table(block)


def _facts(pairs: Sequence[tuple[str, str]]) -> RenderableType:
    grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, _GAP))
    for label, value in pairs:
        grid.add_row(_safe_text(label), _safe_text(value))
    return grid


def _table(table: RecordTable) -> RenderableType:
    columns, gap = [column for column in table.columns if column.terminal], 1 if table.dense else _GAP
    # Rich has no cell that spans columns. So a group's name stands over each of them, or over the first if it is alone.
    groups = [column.group for column in columns]
    if len(set(groups) - {""}) == 1:
        groups = [group if index == groups.index(group) else "" for index, group in enumerate(groups)]
    rows = [[printable(column.show(record)) for column in columns] for record in table.records[: table.limit]]
    grid, needed = Table(box=None, padding=(0, gap, 0, 0), pad_edge=False), -gap
    for column, group, *cells in zip(columns, groups, *rows, strict=True):
        heading = [*group.split(), printable(column.short or column.heading)]
        grid.add_column(Text("\n".join(heading)), justify="right" if column.numeric else "left", no_wrap=column.numeric)
        width = max(map(cell_len, heading + cells))
        needed += gap + (width if column.numeric else min(width, _NARROWEST_NAME))
    if needed > _NARROWEST:
        grid.width = needed  # past the edge, rather than cut a number short
    for row in rows:
        grid.add_row(*map(_safe_text, row))
    n_hidden = len(table.records) - table.limit
    hidden = f"... and {whole(n_hidden)} more, which --json lists" if n_hidden > 0 else ""
    title = [_safe_text(table.title, "bold")] if table.title else []
    return Group(*title, grid, *(_safe_text(text, "dim") for text in (hidden, table.note) if text))
