"""The commands about this machine's engines: `gasvm bench` and `gasvm selfcheck`."""

from typing import Annotated, Any

import typer

from gasvm_gpu.cli.options import DataFlags, JsonFlag, SplitFlags
from gasvm_gpu.cli.outputs import print_json
from gasvm_gpu.cli.status import FAILED_CHECK, tell, told
from gasvm_gpu.core.settings import CLASSIFICATION, ENGINE_NAMES
from gasvm_gpu.errors import EngineUnavailableError, InputError
from gasvm_gpu.wording import counted

SVC_SECONDS = 60.0  # the loop begins no chromosome after this
_USUAL_ENGINES = ("cpu", "cuda", "cuml")
_ENGINES_HELP = f"Separated by commas. By default, those of {', '.join(_USUAL_ENGINES)} that work here."
_FIGURES = [
    ("seconds", "seconds", "{:.3f}"),
    ("fits/s", "fits_per_second", "{:,.0f}"),
    ("over SVC", "over_svc", "{:.1f}x"),
    ("over cpu", "over_cpu", "{:.2f}x"),
    ("agreement", "agreement", "{:.2%}"),
    ("compiling", "compile_seconds", "{:.1f} s"),
]


def bench(
    data: DataFlags,
    engines: Annotated[str | None, typer.Option(metavar="NAMES", help=_ENGINES_HELP)] = None,
    population: Annotated[int, typer.Option(metavar="N", min=1, max=1_000_000, help="Chromosomes to score.")] = 60,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Timings of an engine; the median counts.")] = 3,
    jobs: Annotated[int | None, typer.Option(metavar="N", min=1, help="An engine's threads; all by default.")] = None,
    json: JsonFlag = False,
) -> None:
    """Time this machine's engines against a loop of SVC.

    All get the same random chromosomes, five folds and tolerance. SVC runs once, on one core, and takes only the first
    chromosomes if it needs more than a minute. An engine whose predictions differ from SVC's is not timed, and makes
    the exit status 1.
    """
    from gasvm_gpu.cli.inputs import read_data
    from gasvm_gpu.evaluation.speed import Workload, compare_engines

    names = _USUAL_ENGINES if engines is None else engines.replace(",", " ").split()
    if not names:
        raise InputError("--engines names none; give some, as in --engines cpu,cuda")
    dataset = read_data(data, SplitFlags())
    if dataset.task != CLASSIFICATION:
        raise InputError(f"bench times classifiers, and the target of {dataset.name} is a measurement; choose another")
    notices = told()
    notices.extend(dataset.notices, f"{dataset.name}: ")
    workload = Workload.of_table(dataset.X, dataset.y, population, notices)
    result = compare_engines(workload, names, engines is not None, jobs, repeats, SVC_SECONDS, tell)
    if json:
        print_json({"source": dataset.name, **result.to_dict()})
    else:
        _print_timings(dataset.name, result)
    if any(timing.status == "disagrees" for timing in result.engines.values()):
        raise typer.Exit(FAILED_CHECK)


def _print_timings(source: str, result: Any) -> None:
    from gasvm_gpu.report.content import Column, Paragraph, RecordTable, facts
    from gasvm_gpu.report.terminal import print_blocks

    workload, n_timed, seconds = result.workload, len(result.svc), result.svc.seconds.sum()
    svc = {"name": "SVC loop", "seconds": seconds, "fits_per_second": workload.first(n_timed).n_fits / seconds}
    records = [svc, *({"name": name, **vars(each)} for name, each in result.engines.items() if each.status == "ok")]

    def column(heading: str, key: str, pattern: str) -> Column:
        return Column(heading, lambda record: "" if record.get(key) is None else pattern.format(record[key]))

    def outcome(timing: Any) -> str:
        if timing.status == "disagrees":
            return (
                f"not timed: equals SVC on only {timing.agreement:.2%} of rows, {timing.worst_agreement:.2%} at worst"
            )
        return f"on {timing.detail}" if timing.status == "ok" else f"unavailable: {timing.detail}"

    size = len(workload.candidates)
    note = f"SVC took the first {n_timed:,} of the {size:,} chromosomes, and is compared on those." * (n_timed < size)
    print_blocks([
        Paragraph(f"{source}: {counted(size, 'chromosome')}, {workload.n_fits:,} fits of two classes"),
        facts({name: outcome(timing) for name, timing in result.engines.items()}),
        RecordTable(records, [Column.text("", "name"), *(column(*figure) for figure in _FIGURES)], note=note),
    ])  # fmt: skip


def selfcheck(
    only: Annotated[str | None, typer.Option("--engine", metavar="NAME", help="Only this; it must be here.")] = None,
    json: JsonFlag = False,
) -> None:
    """Check this machine's engines against scikit-learn, and that against a plain NumPy solver.

    The exit status is 1 if an engine is here but gives wrong answers.
    """
    from gasvm_gpu.engines.choice import choose_engine

    verdicts = {}
    for name in [choose_engine(only, notices=told()).name] if only else ENGINE_NAMES:
        status, detail, agreement = _check(name)
        verdicts[name] = {"status": status, "detail": detail, "agreement": agreement}
        if not json:
            print(f"{name:<8} {status:<12} {detail}", flush=True)
    if json:
        print_json({"engines": verdicts})
    if any(verdict["status"] == "failed" for verdict in verdicts.values()):
        raise typer.Exit(FAILED_CHECK)


def _check(name: str) -> tuple[str, str, float | None]:
    """The status, the reason, and the share of predictions that equal the reference's."""
    from gasvm_gpu.engines.agreement import trial
    from gasvm_gpu.engines.choice import choose_engine

    try:
        engine = choose_engine(name)
        outcome = trial(engine)
    except EngineUnavailableError as error:
        return "unavailable", str(error), None
    except Exception as error:  # drivers and compilers fail in ways of their own
        return "failed", f"{type(error).__name__}: {error}", None
    share = outcome.agreement.overall
    finding = outcome.fault or f"its predictions equal {outcome.reference}'s on {share:.1%} of rows"
    return "failed" if outcome.fault else "ok", f"{engine.detail}; {finding}", share
