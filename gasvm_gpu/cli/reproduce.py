"""`gasvm reproduce`."""

# ruff: noqa: RUF009 - each call in the class body below returns a dataclass field

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from gasvm_gpu.cli.options import OutputFlags, option
from gasvm_gpu.cli.outputs import check_outputs, deliver
from gasvm_gpu.cli.status import tell, told
from gasvm_gpu.core.settings import PAPER, Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.wording import quoted, suggestion

_FOLDER = Path("gasvm-reproduce")
_FULL, _QUICK = (500, 600, 10), (30, 3, 4)  # the population, the generations and the folds
_QUICK_SETS = ("german", "heart", "iris")

_data = partial(option, "Data")
_runs = partial(option, "Experiments")
_running = partial(option, "Running")


@dataclass(frozen=True)
class ExperimentFlags:
    data: Path | None = _data("--data", "DIR", "The folder with german.csv, heart.csv and the rest.")
    download: bool = _data("--download", None, "Fetch the sets that it lacks from OpenML, and keep them.", False)
    only: list[str] | None = _data("--only", "NAMES", "These sets alone, separated by commas.")

    protocol: Literal["paper", "nested"] | None = _runs("--protocol", "NAME", "paper or nested; both unless given.")
    quick: bool = _runs("--quick", None, "Three sets, four folds and small searches, to see that it works.", False)
    population: int | None = _runs("--population", "N", f"{_FULL[0]} unless given.")
    generations: int | None = _runs("--generations", "N", f"At most; {_FULL[1]} unless given.")
    accuracy_weight: float = _runs("--accuracy-weight", "WA", "0.8 unless given. WF is 1 - WA.", 0.8)
    weight_study: bool = _runs("--weight-study/--no-weight-study", None, "WA from 1.0 to 0.1 on German.", True)
    seed: int = _runs("--seed", "N", "0 unless given.", 0)

    checkpoint: Path | None = _running("--checkpoint", "DIR", f"Keeps the folds; {_FOLDER}, or none for --quick.")
    engine: str = _running("--engine", "NAME", "auto, cuda, cuml, cpu or sklearn.", "auto")
    jobs: int | None = _running("--jobs", "N", "Threads. By default, every core that may be used.")


def reproduce(flags: ExperimentFlags, output: OutputFlags) -> None:
    """Run the experiments of Huang and Wang (2006), beside their figures.

    The same command goes on with a stopped run. With more --generations, every search goes on from where it ended.
    """
    from gasvm_gpu.cli.inputs import in_range
    from gasvm_gpu.evaluation import reproduction

    if flags.data is None:
        raise InputError("give --data DIR, the folder with the paper's data sets; with --download it is filled")
    if not 0 <= flags.accuracy_weight <= 1:
        raise InputError(f"--accuracy-weight must be from 0 to 1, not {flags.accuracy_weight}")
    known, (population, generations, n_folds) = list(reproduction.PAPER_SETS), _QUICK if flags.quick else _FULL
    given: dict[str, Any] = {
        "population_size": population if flags.population is None else flags.population,
        "max_generations": generations if flags.generations is None else flags.generations,
        **{"accuracy_weight": flags.accuracy_weight, "random_state": flags.seed, "n_jobs": flags.jobs},
    }
    settings = replace(in_range(Settings(**PAPER | given)), engine=flags.engine, verbose=not output.quiet)
    asked = [name.strip().lower().replace("-", "_") for text in flags.only or () for name in text.split(",")]
    for name in asked:
        if name not in known:
            raise InputError(f"--only: no data set {quoted(name)}; {suggestion(name, known, 'sets')}")
    names = [name for name in known if name in (asked or (_QUICK_SETS if flags.quick else known))]
    folder, notices = flags.checkpoint or (None if flags.quick else _FOLDER), told()
    inputs = [flags.data / f"{name}.csv" for name in names]
    check_outputs(inputs, {"--report": output.report}, {"--results": output.results})
    check_outputs([], {}, {"--checkpoint": folder})
    sets = [reproduction.paper_set(name, flags.data, flags.download, notices) for name in names]
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        if not output.quiet:
            tell(f"finished folds are kept in {folder}")
    protocols = [flags.protocol] if flags.protocol else ["paper", "nested"]
    result = reproduction.reproduce(sets, protocols, settings, n_folds, folder, notices, flags.weight_study)
    deliver(result, output, {})
