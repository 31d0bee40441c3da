"""The list of commands.

Help must be quick, so a command's module imports NumPy, pandas and all that needs them inside the command.
"""

from collections.abc import Callable
from typing import Annotated

import typer

from gasvm_gpu import __version__
from gasvm_gpu.cli.bench import bench, selfcheck
from gasvm_gpu.cli.inspect import inspect
from gasvm_gpu.cli.options import SectionedCommand, with_groups_spread
from gasvm_gpu.cli.predict import export, predict, refit
from gasvm_gpu.cli.reproduce import reproduce
from gasvm_gpu.cli.search import evaluate, search
from gasvm_gpu.cli.status import reporting_plainly

# In the order of `gasvm --help`. A function's name is the command's, and its docstring is the help.
COMMANDS: list[Callable[..., None]] = [search, evaluate, predict, refit, export, inspect, reproduce, selfcheck, bench]

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich takes longer to import than all the rest
)
for command in COMMANDS:
    app.command(cls=SectionedCommand)(with_groups_spread(reporting_plainly()(command)))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gasvm-gpu {__version__}")
        raise typer.Exit


@app.callback()
def _gasvm(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find the columns, C and gamma of a support vector machine with a genetic algorithm.

    To try it: gasvm search --example breast_cancer
    """
