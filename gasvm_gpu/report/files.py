"""A result as files: one page with no script and no request, or a folder of CSV files, figures and the methods."""

import io
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gasvm_gpu.files.atomic import PathLike, replacing
from gasvm_gpu.files.delimited import write_rows
from gasvm_gpu.report import figures
from gasvm_gpu.report.content import Block, Plot, Record, RecordTable
from gasvm_gpu.report.formats import printable
from gasvm_gpu.report.methods import methods_text
from gasvm_gpu.report.reports import report_of

_OPTIMISTIC = "optimistic: the paper protocol tunes on the test rows"


def write_report(result: Any, path: PathLike) -> None:
    _write(path, rendered("report", result).encode())


def rendered(template: str, result: Any) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(shown=_shown, image=_image)
    environment.globals.update(colours=figures.PALETTE)
    return environment.get_template(f"{template}.html").render(report=report_of(result))


def _shown(blocks: Sequence[Block]) -> list[tuple[str, Block]]:
    """Each with the name of the macro that draws it."""
    return [(type(block).__name__.lower(), block) for block in blocks if block.page and getattr(block, "records", True)]


def _image(plot: Plot, half: bool) -> str:
    return "data:image/svg+xml;base64," + b64encode(figures.files(replace(plot, half=half), bare=True)["svg"]).decode()


def write_results(result: Any, folder: PathLike) -> None:
    """Makes the folder if need be, and replaces files of the same names in it."""
    report = report_of(result)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for block in report.blocks:
        if isinstance(block, RecordTable) and block.csv:
            _write_csv(Path(folder, f"{block.csv}.csv"), map(_marked if report.caveat else dict, block.records))
    for stem, plot in report.plots.items():
        for ending, content in figures.files(plot, report.caveat and _OPTIMISTIC).items():
            _write(Path(folder, f"{stem}.{ending}"), content)
    if hasattr(result, "provenance"):
        _write(Path(folder, "methods.txt"), methods_text(result).encode())


def _write(path: PathLike, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def _marked(record: Record) -> Record:
    """On every line, so that the mark survives sorting and pasting, and the file is still a plain table."""
    return {**record, "caveat": None if record.get("protocol") == "nested" else _OPTIMISTIC}


def _write_csv(path: Path, records: Iterator[Record]) -> None:
    if (first := next(records, None)) is None:
        return
    lines = ([record.get(key) for key in first] for record in chain([first], records))
    text = io.StringIO()
    write_rows(text, chain([first], lines))
    _write(path, text.getvalue().encode(errors="backslashreplace"))
