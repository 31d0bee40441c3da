"""Options that several commands share, declared once as the fields of a dataclass.

A command takes a group by naming the dataclass as a parameter's type. Groups may hold groups.
"""

# ruff: noqa: RUF009 - each call in a class body below returns a dataclass field

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, is_dataclass, make_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from gasvm_gpu.core.settings import DECLARED, Declaration, Syntax

_MOST_USED = (
    *("--target", "--ignore", "--groups", "--order-by", "--test", "--out", "--folds", "--baselines", "--report"),
    *("--max-features", "--scoring", "--probability", "--max-time", "--seed"),
)


def option(section: str, name: str, metavar: str | None, help: str, default: Any = None) -> Any:
    """A field of a group. `section` is its heading in the help."""
    declaration = typer.Option(name, metavar=metavar or None, help=help, rich_help_panel=section, show_default=False)
    return field(default=default, metadata={"declaration": declaration})


def with_groups_spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer must see it: with a parameter for each field of each group."""
    declared = inspect.signature(command).parameters.values()

    def spread(**values: Any) -> None:
        command(**{parameter.name: _gather(parameter.name, parameter.annotation, values) for parameter in declared})

    parameters = [leaf for parameter in declared for leaf in _leaves(parameter)]
    spread.__name__, spread.__doc__ = command.__name__, command.__doc__
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return spread


def _leaves(parameter: inspect.Parameter) -> Iterator[inspect.Parameter]:
    if not is_dataclass(parameter.annotation):
        yield parameter.replace(kind=parameter.KEYWORD_ONLY)
        return
    for member in fields(parameter.annotation):
        hint = member.type if is_dataclass(member.type) else Annotated[member.type, member.metadata["declaration"]]
        yield from _leaves(parameter.replace(name=member.name, default=member.default, annotation=hint))


def _gather(name: str, hint: Any, values: dict[str, Any]) -> Any:
    if not (is_dataclass(hint) and isinstance(hint, type)):
        return values[name]
    return hint(**{member.name: _gather(member.name, member.type, values) for member in fields(hint)})


class SectionedCommand(TyperCommand):
    """Plain help with the options under their sections, which Typer offers only through Rich."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        first = _MOST_USED if self.name in ("search", "evaluate") else ()
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Most used": [], "Options": []}
        for parameter in sorted(self.get_params(ctx), key=lambda each: [*first, each.opts[0]].index(each.opts[0])):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                own = getattr(parameter, "rich_help_panel", None) or usual
                sections.setdefault("Most used" if parameter.opts[0] in first else own, []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


_reading = partial(option, "Reading the file (guessed unless given)")
_data = partial(option, "Data (a COLUMN is a name, or a number from 1)")
_output = partial(option, "Output")

_FILE = typer.Argument(metavar="FILE", help="A table: CSV, TSV, a workbook, or any other --format.", show_default=False)
_FORMATS = "csv, xlsx, parquet, arff, keel, libsvm, spss, stata, sas, gct, geo or matlab."
Task = Literal["classification", "regression", "survival"]

_JSON_HELP = "Print the result as one JSON object."
JsonFlag = Annotated[bool, typer.Option("--json", help=_JSON_HELP)]  # for a command with no other `OutputFlags`
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `gasvm search --out` wrote.")]


@dataclass(frozen=True)
class ReadingFlags:
    format: str | None = _reading("--format", "NAME", _FORMATS)
    separator: str | None = _reading("--separator", "CHAR", "Between cells: a character, 'tab' or 'space'.")
    decimal: str | None = _reading("--decimal", "CHAR", "The decimal mark: '.' or ','.")
    header: bool | None = _reading("--header/--no-header", None, "Whether the first row holds the names.")
    skip_rows: int | None = _reading("--skip-rows", "N", "Lines above the table.")
    encoding: str | None = _reading("--encoding", "NAME", "Such as utf-8, cp1252 or shift_jis.")
    sheet: str | None = _reading("--sheet", "SHEET", "A workbook's sheet, by name or number from 1.")
    transpose: bool = _reading("--transpose", None, "Features are in the rows, and samples in the columns.", False)
    labels: Path | None = _reading("--labels", "FILE", "The samples' names, then their class and groups; or CLS.")


@dataclass(frozen=True)
class DataFlags:
    file: Path | None = field(default=None, metadata={"declaration": _FILE})
    example: str | None = _data("--example", "NAME", "In place of FILE: breast_cancer, digits, iris or wine.")
    target: str | None = _data("--target", "COLUMN", "What to predict. By default, the last column.")
    event: str | None = _data("--event", "COLUMN", "For survival: 1 if the time, --target, ended in the event.")
    task: Task | None = _data("--task", "NAME", "classification, regression or survival. By default, the data decides.")
    ignore: list[str] | None = _data("--ignore", "COLUMNS", "Columns to leave out, as in id,notes or FIRST:LAST.")
    reading: ReadingFlags = ReadingFlags()


@dataclass(frozen=True)
class SplitFlags:
    groups: str | None = _data("--groups", "COLUMN", "Rows that share a value stay on one side of every split.")
    order_by: str | None = _data("--order-by", "COLUMN", "Time order: every split tests on later rows.")
    test: Path | None = _data("--test", "FILE", "Your own test rows, which are never trained on.")
    test_labels: Path | None = _data("--test-labels", "FILE", "Their labels, if --labels lacks them.")
    weights: str | None = _data("--weights", "COLUMN", "Each row's weight, in the fits and in the scores.")


@dataclass(frozen=True)
class OutputFlags:
    json: bool = _output("--json", None, _JSON_HELP, default=False)
    report: Path | None = _output("--report", "FILE.html", "Write a self-contained page.")
    results: Path | None = _output("--results", "DIR", "Write CSV files, figures and a methods paragraph here.")
    quiet: bool = _output("--quiet", None, "Show no progress.", default=False)


_TYPES: dict[Syntax, Any] = {
    Syntax.SWITCH: bool,
    Syntax.FILE: Path,
    **dict.fromkeys((Syntax.WORDS, Syntax.COLUMNS, Syntax.COLUMN_GROUPS, Syntax.LABEL_WEIGHTS), list[str]),
}


def _flag(name: str, setting: Declaration) -> tuple[str, Any, Any]:
    flag, _, metavar = str(setting.usage).partition(" ")
    default = f"  [default: {setting.default}]" if isinstance(setting.default, int | float | str) else ""
    return name, _TYPES.get(setting.syntax, str) | None, option(setting.section, flag, metavar, setting.help + default)


# A field for each setting that has a flag, as it was typed. None leaves the default.
SearchFlags: Any = make_dataclass(
    "SearchFlags",
    [
        ("preset", Literal["paper"] | None, option("Search", "--preset", "paper", "Start from the paper's settings.")),
        *(_flag(name, setting) for name, setting in DECLARED.items() if setting.usage),
    ],
    frozen=True,
)
