"""`gasvm reproduce`."""

from dataclasses import replace
from typing import Any

from gasvm_gpu.cli.commands import PAPER_FOLDER, Reproduce
from gasvm_gpu.cli.inputs import in_range
from gasvm_gpu.cli.outputs import check_folder, check_outputs, deliver
from gasvm_gpu.cli.status import tell, told
from gasvm_gpu.core.settings import PAPER, Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.evaluation import reproduction
from gasvm_gpu.wording import quoted, suggestion

_QUICK, _QUICK_SETS = {"population_size": 30, "max_generations": 3}, ("german", "heart", "iris")


def reproduce(flags: Reproduce) -> None:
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
    deliver(reproduction.reproduce(sets, protocols, settings, n_folds, folder, notices, flags.weight_study), flags)
