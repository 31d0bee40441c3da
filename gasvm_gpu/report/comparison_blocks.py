"""The GA beside the other methods: their figures, whether they differ, and how much luck moves each."""

from collections import defaultdict

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.evaluation.fold_results import Evaluation, spread
from gasvm_gpu.report import formats
from gasvm_gpu.report.content import Block, Column, Export, Paragraph, Record, RecordTable
from gasvm_gpu.report.formats import MISSING, joined, name, p_value
from gasvm_gpu.report.target_view import INTERVAL, TargetView, ends
from gasvm_gpu.wording import quoted

SIGNIFICANCE = 0.05
METHODS = {"ga": "GA", "grid": "Grid"}


def labels(result: Evaluation) -> dict[str, str]:
    return METHODS | {method: name(method, 40) for method in result.baselines}


def figure_blocks(result: Evaluation, view: TargetView) -> list[Block]:
    """Here and below, `view` is of the GA's pooled metrics."""
    several = len(result.folds) > 1

    def figures(key: str) -> Record:
        record: dict[str, object] = {}
        for method, summary in result.methods.items():
            over_folds = getattr(summary, key)
            record |= {f"{method}_mean": over_folds.mean, f"{method}_std": over_folds.std if several else None}
            record |= {
                f"{method}_pooled": getattr(summary.pooled, key),
                **ends(summary.pooled, key, f"{method}_pooled_"),
            }
        return record

    def column(method: str, label: str) -> Column:
        return Column(label, lambda row: formats.spread(row[f"{method}_mean"], row[f"{method}_std"], row["show"]))

    note = f"{'Mean ± deviation over the folds' if several else 'Held out'}: {result.split}."
    table = view.table_of(figures, [column(*each) for each in labels(result).items()], note)
    pooled = "; ".join(
        view.figure(key) for key in (*view.leading, view.second) if getattr(view.metrics, key) is not None
    )
    return [*table, Paragraph(f"Over all {'test' if result.caveat else 'held-out'} rows together, the GA's {pooled}.")]


def differences_in_words(result: Evaluation, view: TargetView) -> str:
    if len(result.folds) == 1:
        return "One fold gives no test of whether the methods differ."
    key, findings = view.leading[-1], defaultdict(list)
    for method, gaps in result.differences.items():
        gap, other = gaps[key], "the grid" if method == "grid" else quoted(method)
        if gap.p is None or gap.p >= SIGNIFICANCE:
            finding = "not clearly different from"
        else:
            finding = "better than" if (gap.mean or 0) > 0 else "worse than"
        findings[finding].append(f"{other} ({_signed(view, key, gap.mean)}; p is {p_value(gap.p)})")
    found = ", and ".join(f"{finding} {joined(others)}" for finding, others in findings.items())
    return f"By {view.word(key)}, the GA is {found}."


def difference_blocks(result: Evaluation, view: TargetView) -> list[Block]:
    if len(result.folds) == 1:
        return []
    records = [
        {"method": method, "measure": key, "difference": gap.mean, **picked(gap, "low high p")}
        for method, gaps in result.differences.items()
        for key, gap in gaps.items()
    ]

    def interval(row: Record) -> str:
        return (
            MISSING
            if row["low"] is None
            else " to ".join(_signed(view, row["measure"], row[x]) for x in ("low", "high"))
        )

    columns = [
        Column("Measure", lambda row: view.word(row["measure"]), numeric=False),
        Column("GA less", lambda row: labels(result)[row["method"]], numeric=False),
        Column("Difference", lambda row: _signed(view, row["measure"], row["difference"])),
        Column(INTERVAL, interval),
        Column.number("p", "p", p_value),
    ]
    note = (
        "Nadeau and Bengio's corrected t-test, which allows for the training rows that folds share. "
        + "No p is adjusted for the number of comparisons. " * bool(result.baselines)
        + f"Against the grid, Wilcoxon's p, which does not allow for them, is {p_value(result.wilcoxon_p)}"
        + (f" ({result.wilcoxon_note})." if result.wilcoxon_note else ".")
    )
    shown = [record for key in (*view.leading, view.second) for record in records if record["measure"] == key]
    return [RecordTable(shown, columns, note=note), Export("differences", records)]


def repeat_blocks(result: Evaluation, view: TargetView) -> list[Block]:
    n_repeats, key = result.folds[-1].repeat, view.leading[-1]
    if n_repeats == 1:
        return []
    records = []
    for method, label in labels(result).items():
        means = [mean for mean in result.by_repeat[method][key] if mean is not None]
        extremes = {"lowest": min(means, default=None), "highest": max(means, default=None)}
        records.append({"method": label, **vars(spread(means)), **extremes})
    headings = {"mean": "Mean", "std": "Deviation", "lowest": "Lowest", "highest": "Highest"}
    figures = (Column.number(heading, each, view.measures[key].show) for each, heading in headings.items())
    words = (
        f"The mean {view.word(key)} in each of {n_repeats} repeats, which have their own folds and seeds. They all use "
        "the same rows, so other rows would move it further."
    )
    lines = (
        {"method": method, "repeat": repeat + 1, **{measure: each[repeat] for measure, each in by_measure.items()}}
        for method, by_measure in result.by_repeat.items()
        for repeat in range(n_repeats)
    )
    return [
        Paragraph(words),
        RecordTable(records, [Column.text("Method", "method"), *figures]),
        Export("repeats", lines),
    ]


def _signed(view: TargetView, key: str, gap: float | None) -> str:
    text = view.shown(key, gap)
    return text if gap is None or text.startswith("-") else f"+{text}"
