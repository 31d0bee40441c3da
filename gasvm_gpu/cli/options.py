"""The flags that several commands share. Each group is a dataclass, which a command inherits."""

# ruff: noqa: RUF009 - each call in a class body below declares a flag to Typer

from dataclasses import dataclass, make_dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import typer

from gasvm_gpu.core.settings import DECLARED, Declaration, Syntax

DATA, READING = "Data (a COLUMN is a name, or a number from 1)", "Reading the file (guessed unless given)"
Task = Literal["classification", "regression", "survival"]


def flag(usage: str, help: str, default: Any = None, section: str = "Options", **limits: Any) -> Any:
    """`usage` is the flag and what follows it, and `section` its heading in the help. A default of ... requires it."""
    name, _, metavar = usage.partition(" ")
    return typer.Option(default, name, metavar=metavar or None, help=help, rich_help_panel=section, **limits)


_reading, _data, _output = (partial(flag, section=each) for each in (READING, DATA, "Output"))
MODEL = typer.Argument(metavar="MODEL", help="A file that `gasvm search --out` wrote.")


@dataclass
class JsonFlag:
    json: bool = _output("--json", "Print the result as one JSON object.", False)


@dataclass
class OutputFlags(JsonFlag):
    report: Path | None = _output("--report FILE.html", "Write a self-contained page.")
    results: Path | None = _output("--results DIR", "Write CSV files, figures and a methods paragraph here.")
    quiet: bool = _output("--quiet", "Show no progress.", False)


@dataclass
class ReadingFlags(JsonFlag):
    """Each field of `ReadOptions`."""

    format: str | None = _reading(
        "--format NAME", "csv, xlsx, parquet, arff, keel, libsvm, spss, stata, sas, gct, geo or matlab."
    )
    separator: str | None = _reading("--separator CHAR", "Between cells: a character, 'tab' or 'space'.")
    decimal: str | None = _reading("--decimal CHAR", "The decimal mark: '.' or ','.")
    header: bool | None = _reading("--header/--no-header", "Whether the first row holds the names.")
    skip_rows: int | None = _reading("--skip-rows N", "Lines above the table.")
    encoding: str | None = _reading("--encoding NAME", "Such as utf-8, cp1252 or shift_jis.")
    sheet: str | None = _reading("--sheet SHEET", "A workbook's sheet, by name or number from 1.")
    transpose: bool = _reading("--transpose", "Features are in the rows, and samples in the columns.", False)
    labels: Path | None = _reading("--labels FILE", "The samples' names, then their class and groups; or CLS.")


@dataclass
class DataFlags(ReadingFlags):
    """A table to learn from."""

    file: Path | None = typer.Argument(None, metavar="FILE", help="A table: CSV, a workbook or another --format.")
    example: str | None = _data("--example NAME", "In place of FILE: breast_cancer, digits, iris or wine.")
    target: str | None = _data("--target COLUMN", "What to predict. By default, the last column.")
    event: str | None = _data("--event COLUMN", "For survival: 1 if the time, --target, ended in the event.")
    task: Task | None = _data("--task NAME", "classification, regression or survival. By default, the data decides.")
    ignore: list[str] | None = _data("--ignore COLUMNS", "Columns to leave out, as in id,notes or FIRST:LAST.")


@dataclass
class RoleFlags(DataFlags):
    """With the columns that say how its rows count, and are not features."""

    groups: str | None = _data("--groups COLUMN", "Rows that share a value stay on one side of every split.")
    order_by: str | None = _data("--order-by COLUMN", "Time order: every split tests on later rows.")
    weights: str | None = _data("--weights COLUMN", "Each row's weight, in the fits and in the scores.")


@dataclass
class ModelFlags(ReadingFlags):
    """A saved model, and a table for it."""

    model: Path = MODEL
    file: Path | None = typer.Argument(None, metavar="FILE", help="A table with the selected columns.")
    example: str | None = _data("--example NAME", "In place of FILE.")
    target: str | None = _data("--target COLUMN", "The true labels, if not named as before.")
    event: str | None = _data("--event COLUMN", "For survival, if not named as before.")
    task: Task | None = _data("--task NAME", "Refuse a model of another task.")
    threshold: float | None = flag("--threshold P", "Predict the positive class where its probability is at least P.")


_TYPES: dict[Syntax, Any] = {
    Syntax.SWITCH: bool,
    Syntax.FILE: Path,
    **dict.fromkeys((Syntax.WORDS, Syntax.COLUMNS, Syntax.COLUMN_GROUPS, Syntax.LABEL_WEIGHTS), list[str]),
}


def _field(name: str, setting: Declaration) -> tuple[str, Any, Any]:
    default = f"  [default: {setting.default}]" if isinstance(setting.default, int | float | str) else ""
    declared = flag(str(setting.usage), setting.help + default, section=setting.section)
    return name, _TYPES.get(setting.syntax, str) | None, declared


# A field for each setting that has a flag, as it was typed. None leaves the default.
SettingFlags: Any = make_dataclass("Flags", [_field(name, each) for name, each in DECLARED.items() if each.usage])


@dataclass
class SearchFlags(SettingFlags, OutputFlags, RoleFlags):
    test: Path | None = _data("--test FILE", "Your own test rows, which are never trained on.")
    test_labels: Path | None = _data("--test-labels FILE", "Their labels, if --labels lacks them.")
    preset: Literal["paper"] | None = flag("--preset paper", "Start from the paper's settings.", section="Search")
    checkpoint: Path | None = flag("--checkpoint FILE", "Keep the work here, or resume it.")
