"""Results in the terminal: on standard output, unless a stream is given."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from rich.cells import cell_len
from rich.console import Console, Group
from rich.table import Table
from rich.text import Text

from gasvm_gpu.errors import counted
from gasvm_gpu.report.content import Block, Paragraph, RecordTable
from gasvm_gpu.report.error_blocks import error_blocks, probability_blocks
from gasvm_gpu.report.formats import printable, whole
from gasvm_gpu.report.measures import MetricsView
from gasvm_gpu.report.reports import report_of

_NARROWEST, _WIDEST = 80, 110  # tables are laid out for the first; past the second, a paragraph is hard to read
_GAP, _NARROWEST_NAME = 2, 12
_STYLES = {"plain": "", "warning": "yellow", "note": "dim"}


def _safe_text(value: object, style: str = "") -> Text:
    """Users' text, in which neither markup nor control characters take effect."""
    return Text(printable(value), style, overflow="fold")


def print_result(result: Any) -> None:
    report = report_of(result)
    caveat = [Paragraph(report.caveat, "warning")] if report.caveat else []
    parts = [Group(_safe_text(report.subject, "dim"), _safe_text(report.headline, "bold"))]
    parts += _shown([*caveat, *report.answer])
    for title, blocks in report.sections.items():
        if shown := _shown(blocks):
            parts += [Group(_safe_text(title, "bold"), _safe_text("-" * len(title), "dim"), shown[0]), *shown[1:]]
    _write(parts + _shown(caveat), None)  # the caveat again, since the top has scrolled away


def print_metrics(answers: Any, metrics: Any, stream: TextIO | None = None) -> None:
    view = MetricsView(metrics)
    answer = [Paragraph(view.headline("this file")), *view.answer(counted(metrics.n_rows, "row")), *view.table()]
    print_blocks([*answer, *error_blocks(answers, {"Model": metrics}), *probability_blocks(metrics)], stream)


def print_blocks(blocks: Sequence[Block], stream: TextIO | None = None) -> None:
    _write(_shown(blocks), stream)


def _write(parts: Iterable[Group], stream: TextIO | None) -> None:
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


def _shown(blocks: Sequence[Block]) -> list[Group]:
    return [
        _table(block) if isinstance(block, RecordTable) else Group(_safe_text(block.text, _STYLES[block.tone]))
        for block in blocks
        if block.terminal and (isinstance(block, Paragraph) or (isinstance(block, RecordTable) and block.records))
    ]


def _table(table: RecordTable) -> Group:
    columns, records = [column for column in table.columns if column.terminal], list(table.records)
    rows = [[printable(column.show(record)) for column in columns] for record in records[: table.limit]]
    headed, needed = any(column.heading for column in columns), -_GAP
    grid = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, show_header=headed)
    for column, *cells in zip(columns, *rows, strict=True):
        heading = printable(column.heading)
        width = max(map(cell_len, [*heading.split(), *cells]))
        heading = textwrap.fill(heading, width) if column.numeric else heading
        grid.add_column(Text(heading), justify="right" if column.numeric else "left", no_wrap=column.numeric)
        needed += _GAP + (width if column.numeric else min(width, _NARROWEST_NAME))
    if needed > _NARROWEST:
        grid.width = needed  # past the edge, rather than cut a number short
    for row in rows:
        grid.add_row(*map(_safe_text, row))
    n_hidden = len(records) - table.limit
    hidden = f"... and {whole(n_hidden)} more, which --json lists" if n_hidden > 0 else ""
    title = [_safe_text(table.title, "bold")] if table.title else []
    return Group(*title, grid, *(_safe_text(text, "dim") for text in (hidden, table.note) if text))
