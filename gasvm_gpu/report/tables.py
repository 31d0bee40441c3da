"""A result as a folder: CSV files, figures, and a paragraph on the methods."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import SearchResult
from gasvm_gpu.files.atomic import PathLike, replacing
from gasvm_gpu.files.csv_output import write_rows
from gasvm_gpu.report import figures
from gasvm_gpu.report.content import Record, RecordTable
from gasvm_gpu.report.methods import methods_text
from gasvm_gpu.report.reports import report_of

_OPTIMISTIC = "optimistic: the paper protocol tunes on the test rows"


def write_results(result: Any, folder: PathLike) -> None:
    """Makes the folder if need be, and replaces files of the same names in it."""
    report = report_of(result)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for block in report.blocks:
        if isinstance(block, RecordTable) and block.csv:
            records = map(_marked, block.records) if report.caveat else iter(block.records)
            _write_csv(Path(folder, f"{block.csv}.csv"), records)
    others = {
        f"{stem}.{ending}": content
        for stem, plot in report.plots.items()
        for ending, content in figures.files(plot, report.caveat and _OPTIMISTIC).items()
    }
    if isinstance(result, SearchResult | Evaluation):
        others["methods.txt"] = methods_text(result).encode()
    for file, content in others.items():
        with replacing(Path(folder, file)) as stream:
            stream.write(content)


def _marked(record: Record) -> Record:
    """On every line, so that the mark survives sorting and pasting, and the file is still a plain table."""
    return {**record, "caveat": None if record.get("protocol") == "nested" else _OPTIMISTIC}


def _write_csv(path: Path, records: Iterator[Record]) -> None:
    if (first := next(records, None)) is None:
        return
    lines = ([record[key] for key in first] for record in chain([first], records))
    with replacing(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
        write_rows(text, chain([first], lines))
        text.detach()
