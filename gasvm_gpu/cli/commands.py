"""The commands. Each is a dataclass of its flags, whose docstring is its help. Shared flags are inherited.

A function of the same name runs it. Help must be quick, so that function's module is imported only then.
"""

# ruff: noqa: RUF009 - each call in a class body below declares a flag to Typer

import gc
from dataclasses import dataclass, make_dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import typer
from typer.core import TyperCommand

from gasvm_gpu import __version__
from gasvm_gpu.cli.status import reporting_plainly
from gasvm_gpu.core.settings import DECLARED, Declaration, Syntax

HOLDOUT, FOLDS, PAPER_FOLDER = 0.2, 10, Path("gasvm-reproduce")
_DATA, _READING = "Data (a COLUMN is a name, or a number from 1)", "Reading the file (guessed unless given)"
Task = Literal["classification", "regression", "survival"]


def _flag(usage: str, help: str, default: Any = None, section: str = "Options", **limits: Any) -> Any:
    """`usage` is the flag and what follows it, and `section` its heading in the help. A default of ... requires it."""
    name, _, metavar = usage.partition(" ")
    return typer.Option(default, name, metavar=metavar or None, help=help, rich_help_panel=section, **limits)


_reading, _data, _output = (partial(_flag, section=each) for each in (_READING, _DATA, "Output"))
_MODEL = typer.Argument(metavar="MODEL", help="A file that `gasvm search --out` wrote.")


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
    groups: str | None = _data("--groups COLUMN", "Rows that share a value stay on one side of every split.")
    order_by: str | None = _data("--order-by COLUMN", "Time order: every split tests on later rows.")
    weights: str | None = _data("--weights COLUMN", "Each row's weight, in the fits and in the scores.")


@dataclass
class ModelFlags(ReadingFlags):
    """A saved model, and a table for it."""

    model: Path = _MODEL
    file: Path | None = typer.Argument(None, metavar="FILE", help="A table with the selected columns.")
    example: str | None = _data("--example NAME", "In place of FILE.")
    target: str | None = _data("--target COLUMN", "The true labels, if not named as before.")
    event: str | None = _data("--event COLUMN", "For survival, if not named as before.")
    task: Task | None = _data("--task NAME", "Refuse a model of another task.")
    threshold: float | None = _flag("--threshold P", "Predict the positive class where its probability is at least P.")


_TYPES: dict[Syntax, Any] = {
    Syntax.SWITCH: bool,
    Syntax.FILE: Path,
    **dict.fromkeys((Syntax.WORDS, Syntax.COLUMNS, Syntax.COLUMN_GROUPS, Syntax.LABEL_WEIGHTS), list[str]),
}


def _field(name: str, setting: Declaration) -> tuple[str, Any, Any]:
    default = f"  [default: {setting.default}]" if isinstance(setting.default, int | float | str) else ""
    declared = _flag(str(setting.usage), setting.help + default, section=setting.section)
    return name, _TYPES.get(setting.syntax, str) | None, declared


# A field for each setting that has a flag, as it was typed. None leaves the default.
SettingFlags: Any = make_dataclass("Flags", [_field(name, each) for name, each in DECLARED.items() if each.usage])


@dataclass
class SearchFlags(SettingFlags, OutputFlags, DataFlags):
    test: Path | None = _data("--test FILE", "Your own test rows, which are never trained on.")
    test_labels: Path | None = _data("--test-labels FILE", "Their labels, if --labels lacks them.")
    preset: Literal["paper"] | None = _flag("--preset paper", "Start from the paper's settings.", section="Search")
    checkpoint: Path | None = _flag("--checkpoint FILE", "Keep the work here, or resume it.")


@dataclass
class Search(SearchFlags):
    """Find the columns, C and gamma for a table, and for a regression epsilon.

    The search sees 80% of the rows, and the other 20% measure its winner, which is then refitted on all. Ctrl-C ends
    the search early with the best so far; a second Ctrl-C leaves at once.
    """

    out: Path | None = _flag("--out MODEL", "Save the model here.")
    holdout: float | None = _flag("--holdout SHARE", f"Rows to measure the winner; {HOLDOUT} unless given, 0 for none.")
    permutations: int | None = _flag("--permutations N", "Search N shuffled targets, such as 200, for a p-value.")
    q_values: bool = _flag("--q-values", "Give each column its false discovery rate.", False)


@dataclass
class Evaluate(SearchFlags):
    """Measure the search against a grid search, on rows that neither has seen.

    Each outer fold has its own search, and its own grid with all features. --seed deals the folds too, and is 0
    unless given.
    """

    folds: int | None = _flag("--folds N", f"Outer folds; {FOLDS} unless given.")
    repeats: int = _flag("--repeats N", "Deal the outer folds anew this many times.", 1)
    baselines: list[str] | None = _flag(
        "--baselines NAMES", "Any of linear,lasso,pls,cox,forest,boosting: run on the same folds, tuned inside each."
    )
    protocol: Literal["nested", "paper"] = _flag(
        "--protocol", "nested keeps the test rows from the search. paper lets it see them, and is optimistic.", "nested"
    )


@dataclass
class Predict(ModelFlags):
    """Predict the class, the target or the risk of each row of a table, as CSV.

    Columns are matched by name, and only the selected ones are needed. A model searched with --probability gives each
    class's probability too. If the table has labels, the metrics go to standard error.
    """

    out: Path | None = _flag("--out FILE.csv", "Write here, not to standard output.")
    id: str | None = _flag("--id COLUMN", "Copy it to the output.")
    decision: bool | None = _flag("--decision", "Add the decision values.")
    pos_label: str | None = _flag("--pos-label LABEL", "For --threshold and the metrics.")
    groups: str | None = _flag("--groups COLUMN", "Rows that count once in intervals.")
    weights: str | None = _flag("--weights COLUMN", "The rows' weights in the metrics.")
    interval: float | None = _flag("--interval SHARE", "Regression: add bounds that hold this share of new rows.")
    horizon: list[float] | None = _flag("--horizon T", "Survival: add the chance of no event by T. May be repeated.")
    reasons: int | None = _flag("--reasons N", "Add the N columns that move each decision most, and how far.", min=1)


@dataclass
class Refit(ModelFlags):
    """Train a model again with no search: another subset of its front, or the same one on new labelled rows.

    Without --size, --cost or --features it keeps its columns, C and gamma. Scaling, imputation and categories are
    learnt from the file. `gasvm inspect MODEL` shows the front.
    """

    out: Path = _flag("--out MODEL", "Where to save the new model.", ...)
    size: int | None = _flag("--size K", "Take the front's subset of K features.")
    cost: float | None = _flag("--cost LIMIT", "Take its dearest subset within LIMIT.")
    features: list[str] | None = _flag("--features COLUMNS", "Take these, and tune anew.")
    groups: str | None = _flag("--groups COLUMN", "For the folds behind probabilities, a threshold and intervals.")
    order_by: str | None = _flag("--order-by COLUMN", "Likewise; by default, the search's.")
    weights: str | None = _flag("--weights COLUMN", "By default, the search's column.")
    independent_rows: bool = _flag("--independent-rows", "As for search.", False)


@dataclass
class Export:
    """Write a model as an ONNX graph, which predicts without this package.

    The graph takes each selected column under its name, as it is in your table: it imputes, encodes and scales.
    """

    model: Path = _MODEL
    onnx: Path = _flag("--onnx FILE", "Where to write it.", ...)


@dataclass
class Inspect(DataFlags):
    """Show how a table is read, or what a model holds."""

    categorical_features: list[str] | None = _flag("--categorical-features COLUMNS", "Categories coded as numbers.")


@dataclass
class Reproduce(OutputFlags):
    """Run the experiments of Huang and Wang (2006), beside their figures.

    The same command goes on with a stopped run. With more --generations, every search goes on from where it ended.
    """

    data: Path | None = _flag("--data DIR", "The folder with german.csv, heart.csv and the rest.")
    download: bool = _flag("--download", "Fetch the sets that it lacks from OpenML, and keep them.", False)
    only: list[str] | None = _flag("--only NAMES", "These sets alone, separated by commas.")
    protocol: Literal["paper", "nested"] | None = _flag("--protocol NAME", "paper or nested; both unless given.")
    quick: bool = _flag("--quick", "Three sets, four folds and small searches, to see that it works.", False)
    population: int | None = _flag("--population N", "500 unless given.")
    generations: int | None = _flag("--generations N", "At most; 600 unless given.")
    accuracy_weight: float = _flag("--accuracy-weight WA", "WF is 1 - WA.", 0.8)
    weight_study: bool = _flag("--weight-study/--no-weight-study", "WA from 1.0 to 0.1 on German.", True)
    seed: int = _flag("--seed N", "Of the folds and the searches.", 0)
    checkpoint: Path | None = _flag("--checkpoint DIR", f"Keeps the folds; {PAPER_FOLDER}, or none for --quick.")
    engine: str = _flag("--engine NAME", "auto, cuda, cuml, cpu or sklearn.", "auto")
    jobs: int | None = _flag("--jobs N", "Threads. By default, every core that may be used.")


@dataclass
class Selfcheck(JsonFlag):
    """Check this machine's engines against scikit-learn, and that against a plain NumPy solver.

    The exit status is 1 if an engine is here but gives wrong answers.
    """

    engine: str | None = _flag("--engine NAME", "Only this; it must be here.")


@dataclass
class Bench(DataFlags):
    """Time this machine's engines against a loop of SVC or SVR, and on whole jobs.

    An engine whose predictions differ from the loop's is not timed, and makes the exit status 1.
    """

    engines: str | None = _flag("--engines NAMES", "As in cpu,cuda. By default, those of cpu, cuda and cuml that work.")
    population: int = _flag("--population N", "Chromosomes to score.", 60, min=1, max=1_000_000)
    repeats: int = _flag("--repeats N", "Timings of an engine; the median counts.", 3, min=1)
    jobs: int | None = _flag("--jobs N", "An engine's threads; all by default.", min=1)
    seconds: float = _flag("--seconds N", "For each whole job; 0 leaves them out.", 15, min=0)


# In the order of `gasvm --help`, each with the module that runs it.
COMMANDS = {Search: "search", Evaluate: "search", Predict: "predict", Refit: "predict", Export: "predict"}
COMMANDS |= {Inspect: "inspect", Reproduce: "search", Selfcheck: "bench", Bench: "bench"}
_MOST_USED = (
    *("--target", "--ignore", "--groups", "--order-by", "--test", "--out", "--folds", "--baselines", "--report"),
    *("--max-features", "--scoring", "--probability", "--max-time", "--seed"),
)


class _Command(TyperCommand):
    def invoke(self, ctx: Any) -> None:
        flags = super().invoke(ctx)
        gc.disable()  # imports make many objects and no garbage, so the collector need not see them now or later
        module = import_module(f"gasvm_gpu.cli.{COMMANDS[type(flags)]}")
        gc.freeze()
        gc.enable()
        with reporting_plainly():
            getattr(module, str(self.name))(flags)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Plain help with the flags under their sections, which Typer offers only through Rich."""
        first = _MOST_USED if self.name in ("search", "evaluate") else ()
        sections: dict[str, list[tuple[str, str]]] = {
            heading: [] for heading in ("Arguments", "Most used", "Options", _DATA, _READING)
        }
        for parameter in sorted(self.get_params(ctx), key=lambda each: [*first, each.opts[0]].index(each.opts[0])):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                own = getattr(parameter, "rich_help_panel", None) or usual
                sections.setdefault("Most used" if parameter.opts[0] in first else own, []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich takes longer to import than all the rest
)
for command in COMMANDS:
    app.command(cls=_Command)(command)


@app.callback(invoke_without_command=True)
def _gasvm(version: bool = _flag("--version", "Show the version.", False)) -> None:
    """Find the columns, C and gamma of a support vector machine with a genetic algorithm.

    To try it: gasvm search --example breast_cancer
    """
    if version:
        print(f"gasvm-gpu {__version__}")
        raise typer.Exit
