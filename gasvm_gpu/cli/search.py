"""The commands that search: `gasvm search`, `gasvm evaluate` and `gasvm reproduce`.

What a short search does not need is imported late.
"""

from dataclasses import replace
from typing import Any

from gasvm_gpu.cli.commands import FOLDS, HOLDOUT, PAPER_FOLDER, Evaluate, OutputFlags, Reproduce, Search
from gasvm_gpu.cli.inputs import Inputs, check_folder, check_outputs, in_range, read_inputs
from gasvm_gpu.cli.status import INTERRUPTED, print_json, tell, told
from gasvm_gpu.core.settings import PAPER, Settings
from gasvm_gpu.driver.loop import Controls
from gasvm_gpu.driver.steps import Stop
from gasvm_gpu.errors import InputError, quoted, suggestion
from gasvm_gpu.evaluation.holdout import search_with_holdout
from gasvm_gpu.evaluation.results import Design
from gasvm_gpu.evaluation.significance import require_enough, with_significance
from gasvm_gpu.model.file import write_model
from gasvm_gpu.model.fitted import FittedModel

_QUICK, _QUICK_SETS = {"population_size": 30, "max_generations": 3}, ("german", "heart", "iris")


def search(flags: Search) -> None:
    if flags.holdout is not None and (flags.test or not 0 <= flags.holdout < 1):
        cause = "cannot go with --test, which takes its place" if flags.test else "must be at least 0 and below 1"
        raise InputError(f"--holdout {flags.holdout:g} {cause}")
    inputs = read_inputs(flags, notices := told(), flags.out)
    rows, settings = inputs.rows, inputs.settings
    holdout = HOLDOUT if flags.holdout is None else flags.holdout
    require_enough(rows, settings, flags.permutations, flags.q_values)
    controls = Controls(notices, flags.checkpoint, finish_on_interrupt=True, clock=inputs.clock)
    result = search_with_holdout(settings, rows, controls, holdout, inputs.test)
    model = replace(result.model, settings=replace(result.model.settings, verbose=0), origin=inputs.dataset.origin)
    try:
        if result.found.stop != Stop.INTERRUPT:
            result = with_significance(result, rows, settings, flags.permutations, flags.q_values, flags.checkpoint)
    finally:  # Ctrl-C does not lose the search
        _deliver(result, flags, inputs, model)
    if result.found.stop == Stop.INTERRUPT:
        resume = "; the same command resumes the search" if flags.checkpoint else ""
        tell(f"interrupted after generation {len(result.found.history)}, so this is the best so far{resume}")
        raise SystemExit(INTERRUPTED)


def evaluate(flags: Evaluate) -> None:
    from gasvm_gpu.evaluation.baselines import named_baselines
    from gasvm_gpu.evaluation.protocols import run_evaluation

    if flags.test and (flags.folds is not None or flags.repeats != 1):
        raise InputError("--test is the one outer fold, so it cannot go with --folds or --repeats; leave one out")
    notices, rivals = told(), named_baselines(",".join(flags.baselines or ()))
    inputs = read_inputs(flags, notices)
    cv, seed = FOLDS if flags.folds is None else flags.folds, inputs.settings.random_state or 0
    design = Design(inputs.rows, cv, flags.repeats, flags.protocol, seed, inputs.test, baselines=rivals)
    _deliver(run_evaluation(inputs.settings, design, flags.checkpoint, notices), flags, inputs)


def reproduce(flags: Reproduce) -> None:
    from gasvm_gpu.evaluation import reproduction

    if flags.data is None:
        raise InputError("give --data DIR, the folder with the paper's data sets; with --download it is filled")
    if not 0 <= flags.accuracy_weight <= 1:
        raise InputError(f"--accuracy-weight must be from 0 to 1, not {flags.accuracy_weight}")
    given = {"population_size": flags.population, "max_generations": flags.generations, "n_jobs": flags.jobs}
    values: dict[str, Any] = PAPER | {"accuracy_weight": flags.accuracy_weight, "random_state": flags.seed}
    values |= (_QUICK if flags.quick else {}) | {name: each for name, each in given.items() if each is not None}
    settings = replace(in_range(Settings(**values)), engine=flags.engine, verbose=not flags.quiet)
    known = list(reproduction.PAPER_SETS)
    asked = [name.strip().lower().replace("-", "_") for text in flags.only or () for name in text.split(",")]
    for name in asked:
        if name not in known:
            raise InputError(f"--only: no data set {quoted(name)}; {suggestion(name, known, 'sets')}")
    names = [name for name in known if name in (asked or (_QUICK_SETS if flags.quick else known))]
    folder, notices = flags.checkpoint or (None if flags.quick else PAPER_FOLDER), told()
    check_outputs([flags.data / f"{name}.csv" for name in names], flags.results, report=flags.report)
    check_folder(folder)
    sets = [reproduction.paper_set(name, flags.data, flags.download, notices) for name in names]
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        if not flags.quiet:
            tell(f"finished folds are kept in {folder}")
    protocols, n_folds = [flags.protocol] if flags.protocol else ["paper", "nested"], 4 if flags.quick else 10
    _deliver(reproduction.reproduce(sets, protocols, settings, n_folds, folder, notices, flags.weight_study), flags)


def _deliver(result: Any, output: OutputFlags, inputs: Inputs | None = None, model: FittedModel | None = None) -> None:
    """Write and show a search with its `model`, an evaluation, or a reproduction, which has no `inputs`.

    The result is shown even if a write fails, and the files are written even if nobody is reading.
    """
    if inputs:
        result.provenance.source = inputs.dataset.name
    try:
        if model and isinstance(output, Search) and output.out:
            write_model(model, output.out)
        if output.results or output.report:
            from gasvm_gpu.report import files

            for path, write in ((output.results, files.write_results), (output.report, files.write_report)):
                if path:
                    write(result, path)
    finally:
        if output.json:
            print_json(({"data": inputs.description} if inputs else {}) | result.to_dict())
        else:
            from gasvm_gpu.report.terminal import print_result

            print_result(result)
