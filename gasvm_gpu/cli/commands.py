"""The commands. Each is a dataclass of its flags, whose docstring is its help, and a function of the same name.

Help must be quick, so that function's module, which needs NumPy and pandas, is imported only to run it.
"""

# ruff: noqa: RUF009 - each call in a class body below declares a flag to Typer

import gc
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import typer
from typer.core import TyperCommand

from gasvm_gpu import __version__
from gasvm_gpu.cli import options
from gasvm_gpu.cli.options import flag
from gasvm_gpu.cli.status import reporting_plainly

HOLDOUT, FOLDS, PAPER_FOLDER = 0.2, 10, Path("gasvm-reproduce")


@dataclass
class Search(options.SearchFlags):
    """Find the columns, C and gamma for a table, and for a regression epsilon.

    The search sees 80% of the rows, and the other 20% measure its winner, which is then refitted on all. Ctrl-C ends
    the search early with the best so far; a second Ctrl-C leaves at once.
    """

    out: Path | None = flag("--out MODEL", "Save the model here.")
    holdout: float | None = flag("--holdout SHARE", f"Rows to measure the winner; {HOLDOUT} unless given, 0 for none.")
    permutations: int | None = flag("--permutations N", "Search N shuffled targets too, such as 200, for a p-value.")
    q_values: bool = flag("--q-values", "Give each column its false discovery rate.", False)


@dataclass
class Evaluate(options.SearchFlags):
    """Measure the search against a grid search, on rows that neither has seen.

    Each outer fold has its own search, and its own grid with all features. --seed deals the folds too, and is 0
    unless given.
    """

    folds: int | None = flag("--folds N", f"Outer folds; {FOLDS} unless given.")
    repeats: int = flag("--repeats N", "Deal the outer folds anew this many times.", 1)
    baselines: list[str] | None = flag(
        "--baselines NAMES", "Any of linear,lasso,pls,cox,forest,boosting: run on the same folds, tuned inside each."
    )
    protocol: Literal["nested", "paper"] = flag(
        "--protocol", "nested keeps the test rows from the search. paper lets it see them, and is optimistic.", "nested"
    )


@dataclass
class Predict(options.ModelFlags):
    """Predict the class, the target or the risk of each row of a table, as CSV.

    Columns are matched by name, and only the selected ones are needed. A model searched with --probability gives each
    class's probability too. If the table has labels, the metrics go to standard error.
    """

    out: Path | None = flag("--out FILE.csv", "Write here, not to standard output.")
    id: str | None = flag("--id COLUMN", "Copy it to the output.")
    decision: bool | None = flag("--decision", "Add the decision values.")
    pos_label: str | None = flag("--pos-label LABEL", "For --threshold and the metrics.")
    groups: str | None = flag("--groups COLUMN", "Rows that count once in intervals.")
    weights: str | None = flag("--weights COLUMN", "The rows' weights in the metrics.")
    interval: float | None = flag("--interval SHARE", "Regression: add bounds for this share of new rows, such as 0.9.")
    horizon: list[float] | None = flag("--horizon T", "Survival: add the chance of no event by T. May be repeated.")
    reasons: int | None = flag("--reasons N", "Add the N columns that move each decision most, and how far.", min=1)


@dataclass
class Refit(options.ModelFlags):
    """Train a model again with no search: another subset of its front, or the same one on new labelled rows.

    Without --size, --cost or --features it keeps its columns, C and gamma. Scaling, imputation and categories are
    learnt from the file. `gasvm inspect MODEL` shows the front.
    """

    out: Path = flag("--out MODEL", "Where to save the new model.", ...)
    size: int | None = flag("--size K", "Take the front's subset of K features.")
    cost: float | None = flag("--cost LIMIT", "Take its dearest subset within LIMIT.")
    features: list[str] | None = flag("--features COLUMNS", "Take these, and tune anew.")
    groups: str | None = flag("--groups COLUMN", "For the folds behind probabilities, a threshold and intervals.")
    order_by: str | None = flag("--order-by COLUMN", "Likewise; by default, the search's.")
    weights: str | None = flag("--weights COLUMN", "By default, the search's column.")
    independent_rows: bool = flag("--independent-rows", "As for search.", False)


@dataclass
class Export:
    """Write a model as an ONNX graph, which predicts without this package.

    The graph takes each selected column under its name, as it is in your table: it imputes, encodes and scales.
    """

    model: Path = options.MODEL
    onnx: Path = flag("--onnx FILE", "Where to write it.", ...)


@dataclass
class Inspect(options.RoleFlags):
    """Show how a table is read, or what a model holds."""

    categorical_features: list[str] | None = flag("--categorical-features COLUMNS", "Categories coded as numbers.")


@dataclass
class Reproduce(options.OutputFlags):
    """Run the experiments of Huang and Wang (2006), beside their figures.

    The same command goes on with a stopped run. With more --generations, every search goes on from where it ended.
    """

    data: Path | None = flag("--data DIR", "The folder with german.csv, heart.csv and the rest.")
    download: bool = flag("--download", "Fetch the sets that it lacks from OpenML, and keep them.", False)
    only: list[str] | None = flag("--only NAMES", "These sets alone, separated by commas.")
    protocol: Literal["paper", "nested"] | None = flag("--protocol NAME", "paper or nested; both unless given.")
    quick: bool = flag("--quick", "Three sets, four folds and small searches, to see that it works.", False)
    population: int | None = flag("--population N", "500 unless given.")
    generations: int | None = flag("--generations N", "At most; 600 unless given.")
    accuracy_weight: float = flag("--accuracy-weight WA", "WF is 1 - WA.", 0.8)
    weight_study: bool = flag("--weight-study/--no-weight-study", "WA from 1.0 to 0.1 on German.", True)
    seed: int = flag("--seed N", "Of the folds and the searches.", 0)
    checkpoint: Path | None = flag("--checkpoint DIR", f"Keeps the folds; {PAPER_FOLDER}, or none for --quick.")
    engine: str = flag("--engine NAME", "auto, cuda, cuml, cpu or sklearn.", "auto")
    jobs: int | None = flag("--jobs N", "Threads. By default, every core that may be used.")


@dataclass
class Selfcheck(options.JsonFlag):
    """Check this machine's engines against scikit-learn, and that against a plain NumPy solver.

    The exit status is 1 if an engine is here but gives wrong answers.
    """

    engine: str | None = flag("--engine NAME", "Only this; it must be here.")


@dataclass
class Bench(options.DataFlags):
    """Time this machine's engines against a loop of SVC or SVR, and on whole jobs.

    An engine whose predictions differ from the loop's is not timed, and makes the exit status 1.
    """

    engines: str | None = flag("--engines NAMES", "As in cpu,cuda. By default, those of cpu, cuda and cuml that work.")
    population: int = flag("--population N", "Chromosomes to score.", 60, min=1, max=1_000_000)
    repeats: int = flag("--repeats N", "Timings of an engine; the median counts.", 3, min=1)
    jobs: int | None = flag("--jobs N", "An engine's threads; all by default.", min=1)
    seconds: float = flag("--seconds N", "For each whole job; 0 leaves them out.", 15, min=0)


# In the order of `gasvm --help`, each with the module that runs it.
COMMANDS = {Search: "search", Evaluate: "search", Predict: "predict", Refit: "predict", Export: "predict"}
COMMANDS |= {Inspect: "inspect", Reproduce: "reproduce", Selfcheck: "bench", Bench: "bench"}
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
            heading: [] for heading in ("Arguments", "Most used", "Options", options.DATA, options.READING)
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
def _gasvm(version: bool = flag("--version", "Show the version.", False)) -> None:
    """Find the columns, C and gamma of a support vector machine with a genetic algorithm.

    To try it: gasvm search --example breast_cancer
    """
    if version:
        print(f"gasvm-gpu {__version__}")
        raise typer.Exit
