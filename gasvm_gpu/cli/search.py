"""`gasvm search` and `gasvm evaluate`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from gasvm_gpu.cli.commands import FOLDS, HOLDOUT, Evaluate, Search
from gasvm_gpu.cli.inputs import read_inputs
from gasvm_gpu.cli.options import SearchFlags
from gasvm_gpu.cli.outputs import check_outputs, deliver
from gasvm_gpu.cli.status import INTERRUPTED, tell, told
from gasvm_gpu.driver.loop import Controls
from gasvm_gpu.driver.steps import Stop
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation.holdout import search_with_holdout
from gasvm_gpu.evaluation.results import Design
from gasvm_gpu.evaluation.significance import require_enough, with_significance
from gasvm_gpu.model.file import write_model


def search(flags: Search) -> None:
    if flags.holdout is not None and (flags.test or not 0 <= flags.holdout < 1):
        cause = "cannot go with --test, which takes its place" if flags.test else "must be at least 0 and below 1"
        raise InputError(f"--holdout {flags.holdout:g} {cause}")
    _check_outputs(flags, flags.out)
    inputs = read_inputs(flags, notices := told())
    rows, settings, source = inputs.rows, inputs.settings, inputs.dataset.name
    holdout = HOLDOUT if flags.holdout is None else flags.holdout
    require_enough(rows, settings, flags.permutations, flags.q_values)
    controls = Controls(notices, flags.checkpoint, finish_on_interrupt=True, clock=inputs.clock)
    result = search_with_holdout(settings, rows, controls=controls, holdout=holdout, test=inputs.test, source=source)
    model = replace(result.model, settings=replace(result.model.settings, verbose=0), origin=inputs.dataset.origin)
    keep = partial(write_model, model, flags.out) if flags.out else None
    try:
        if result.found.stop != Stop.INTERRUPT:
            result = with_significance(result, rows, settings, flags.permutations, flags.q_values, flags.checkpoint)
    finally:  # Ctrl-C does not lose the search
        deliver(result, flags, keep, data=inputs.description)
    if result.found.stop == Stop.INTERRUPT:
        resume = "; the same command resumes the search" if flags.checkpoint else ""
        tell(f"interrupted after generation {len(result.found.history)}, so this is the best so far{resume}")
        raise SystemExit(INTERRUPTED)


def evaluate(flags: Evaluate) -> None:
    from gasvm_gpu.evaluation.baselines import named_baselines  # these two would slow a short search
    from gasvm_gpu.evaluation.protocols import run_evaluation

    if flags.test and (flags.folds is not None or flags.repeats != 1):
        raise InputError("--test is the one outer fold, so it cannot go with --folds or --repeats; leave one out")
    _check_outputs(flags)
    notices, rivals = told(), named_baselines(",".join(flags.baselines or ()))
    inputs = read_inputs(flags, notices)
    cv = FOLDS if flags.folds is None else flags.folds
    seed, source = inputs.settings.random_state or 0, inputs.dataset.name
    design = Design(inputs.rows, cv, flags.repeats, flags.protocol, seed, inputs.test, source, baselines=rivals)
    deliver(run_evaluation(inputs.settings, design, flags.checkpoint, notices), flags, data=inputs.description)


def _check_outputs(flags: SearchFlags, model: Path | None = None) -> None:
    inputs = [flags.file, flags.labels, flags.test, flags.test_labels, flags.feature_costs]
    check_outputs(inputs, flags.results, out=model, checkpoint=flags.checkpoint, report=flags.report)
