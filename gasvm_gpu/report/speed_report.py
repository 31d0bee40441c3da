"""The engines' timings, beside that of a loop of SVC."""

from gasvm_gpu.evaluation.speed import Comparison, Timing
from gasvm_gpu.report.content import Block, Column, Facts, Paragraph, Record, RecordTable
from gasvm_gpu.wording import counted

_FIGURES = [
    ("seconds", "seconds", "{:.3f}"),
    ("fits/s", "fits_per_second", "{:,.0f}"),
    ("over SVC", "over_svc", "{:.1f}x"),
    ("over cpu", "over_cpu", "{:.2f}x"),
    ("agreement", "agreement", "{:.2%}"),
    ("compiling", "compile_seconds", "{:.1f} s"),
]


def speed_blocks(source: str, result: Comparison) -> list[Block]:
    workload, n_timed, seconds = result.workload, len(result.svc), result.svc.seconds.sum()
    population = len(workload.candidates)
    svc = Timing("ok", "1 thread", seconds=seconds, fits_per_second=workload.first(n_timed).n_fits / seconds)
    timings = {"SVC loop": svc, **result.engines}
    records: list[Record] = [{"name": name, **vars(each)} for name, each in timings.items() if each.status == "ok"]
    part = f"the first {n_timed:,} of the {population:,} chromosomes"
    note = f"SVC took {part}. Agreement and 'over SVC' compare each engine with it on those." * (n_timed < population)
    return [
        Paragraph(f"{source}: {counted(population, 'chromosome')}, {workload.n_fits:,} fits of two classes"),
        Facts({name: _outcome(timing) for name, timing in timings.items()}),
        RecordTable(records, [Column.text("", "name"), *(_column(*figure) for figure in _FIGURES)], note=note),
    ]


def _column(heading: str, key: str, pattern: str) -> Column:
    return Column(heading, lambda record: "" if record[key] is None else pattern.format(record[key]))


def _outcome(timing: Timing) -> str:
    if timing.status == "disagrees":
        shares = f"{timing.agreement:.2%} of rows, and {timing.worst_agreement:.2%} for the worst chromosome"
        return f"not timed: its predictions equal SVC's on only {shares}"
    return f"on {timing.detail}" if timing.status == "ok" else f"unavailable: {timing.detail}"
