"""`gasvm search` and `gasvm evaluate`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from gasvm_gpu.cli.options import DataFlags, OutputFlags, SearchFlags, SplitFlags
from gasvm_gpu.cli.outputs import check_outputs, deliver
from gasvm_gpu.cli.status import INTERRUPTED, tell, told
from gasvm_gpu.errors import InputError

_HOLDOUT = 0.2
_HOLDOUT_HELP = f"The share of rows that measure the winner; {_HOLDOUT} unless given, and 0 for none."
_PERMUTATIONS_HELP = "Search again on this many shuffled targets, such as 200, for a p-value."


def search(
    data: DataFlags,
    split: SplitFlags,
    output: OutputFlags,
    settings: SearchFlags,
    out: Annotated[Path | None, typer.Option(metavar="MODEL", help="Save the model here.")] = None,
    holdout: Annotated[float | None, typer.Option(metavar="SHARE", help=_HOLDOUT_HELP)] = None,
    checkpoint: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the search here, or resume it.")] = None,
    permutations: Annotated[int | None, typer.Option(metavar="N", help=_PERMUTATIONS_HELP)] = None,
    q_values: Annotated[bool, typer.Option("--q-values", help="Give each column its false discovery rate.")] = False,
) -> None:
    """Find the columns, C and gamma for a table, and for a regression epsilon.

    The search sees 80% of the rows, and the other 20% measure its winner, which is then refitted on all. Ctrl-C ends
    the search early with the best so far; a second Ctrl-C leaves at once.
    """
    if holdout is not None and (split.test or not 0 <= holdout < 1):
        cause = "cannot go with --test, which takes its place" if split.test else "must be at least 0 and below 1"
        raise InputError(f"--holdout {holdout:g} {cause}")
    files = {"--out": out, "--checkpoint": checkpoint, "--report": output.report}
    check_outputs(_inputs(data, split, settings), files, {"--results": output.results})

    with _importing():
        from gasvm_gpu.cli.inputs import read_inputs
        from gasvm_gpu.driver.loop import Controls
        from gasvm_gpu.driver.steps import Stop
        from gasvm_gpu.evaluation.holdout import search_with_holdout
        from gasvm_gpu.evaluation.significance import require_enough, with_significance
        from gasvm_gpu.model.file import write_model

    controls = Controls(told(), checkpoint, finish_on_interrupt=True)
    inputs = read_inputs(data, split, settings, not output.quiet, controls.notices)
    require_enough(inputs.rows, inputs.settings, permutations, q_values)
    result = search_with_holdout(
        inputs.settings,
        inputs.rows,
        holdout=_HOLDOUT if holdout is None else holdout,
        test=inputs.test,
        controls=replace(controls, clock=inputs.clock),
        source=inputs.dataset.name,
    )
    model = replace(result.model, settings=replace(result.model.settings, verbose=0), origin=inputs.dataset.origin)
    try:
        if result.found.stop != Stop.INTERRUPT:
            result = with_significance(result, inputs.rows, inputs.settings, permutations, q_values, checkpoint)
    finally:  # Ctrl-C does not lose the search
        deliver(result, output, {"data": inputs.description}, partial(write_model, model, out) if out else None)
    if result.found.stop == Stop.INTERRUPT:
        resume = "; the same command resumes the search" if checkpoint else ""
        tell(f"interrupted after generation {len(result.found.history)}, so this is the best so far{resume}")
        raise typer.Exit(INTERRUPTED)


_FOLDS = 10
_BASELINES_HELP = "Any of linear,lasso,pls,cox,forest,boosting: other models on the same folds, tuned inside each."
_PROTOCOL_HELP = "nested keeps the test rows from the search. paper lets it see them, and is optimistic."


def evaluate(
    data: DataFlags,
    split: SplitFlags,
    output: OutputFlags,
    settings: SearchFlags,
    folds: Annotated[int | None, typer.Option(metavar="N", help=f"Outer folds; {_FOLDS} unless given.")] = None,
    repeats: Annotated[int, typer.Option(metavar="N", help="Deal the outer folds anew this many times.")] = 1,
    baselines: Annotated[list[str] | None, typer.Option(metavar="NAMES", help=_BASELINES_HELP)] = None,
    protocol: Annotated[Literal["nested", "paper"], typer.Option(help=_PROTOCOL_HELP)] = "nested",
    checkpoint: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the work here, or resume it.")] = None,
) -> None:
    """Measure the search against a grid search, on rows that neither has seen.

    Each outer fold has its own search, and its own grid with all features. --seed deals the folds too, and is 0
    unless given.
    """
    if split.test and (folds is not None or repeats != 1):
        raise InputError("--test is the one outer fold, so it cannot go with --folds or --repeats; leave one out")
    files = {"--checkpoint": checkpoint, "--report": output.report}
    check_outputs(_inputs(data, split, settings), files, {"--results": output.results})

    with _importing():
        from gasvm_gpu.cli.inputs import read_inputs
        from gasvm_gpu.evaluation.baselines import named_baselines
        from gasvm_gpu.evaluation.fold import Design
        from gasvm_gpu.evaluation.protocols import run_evaluation

    notices, rivals = told(), named_baselines(",".join(baselines or ()))
    inputs = read_inputs(data, split, settings, not output.quiet, notices)
    cv, seed = _FOLDS if folds is None else folds, inputs.settings.random_state or 0
    design = Design(inputs.rows, cv, repeats, protocol, seed, inputs.test, inputs.dataset.name, baselines=rivals)
    result = run_evaluation(inputs.settings, design, checkpoint, notices)
    deliver(result, output, {"data": inputs.description})


def _inputs(data: DataFlags, split: SplitFlags, settings: SearchFlags) -> list[Path | None]:
    return [data.file, data.reading.labels, split.test, split.test_labels, settings.feature_costs]


@contextmanager
def _importing() -> Iterator[None]:
    """Imports make many objects and no garbage, so the collector need not go through them now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
