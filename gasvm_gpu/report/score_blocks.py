"""How sure we are: the figures on held-out rows, and the search against chance and against other methods."""

import json
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.errors import counted, quoted
from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.results import Gain, HeldOut
from gasvm_gpu.report import content
from gasvm_gpu.report.content import Axis, Block, Column, Paragraph, Plot, Record, RecordTable, Series, csv_only
from gasvm_gpu.report.error_blocks import answer_columns, error_blocks, truth_columns
from gasvm_gpu.report.formats import between, capitalised, decimal, joined, name, p_value, score_format, score_name
from gasvm_gpu.report.measures import INTERVAL, ends
from gasvm_gpu.report.run_blocks import Run

SIGNIFICANCE = 0.05
_USUAL_RATE, _FEWEST_SHOWN = 0.1, 5


def _labels(result: Evaluation) -> dict[str, str]:
    return {"ga": "GA", "grid": "Grid"} | {method: name(method, 40) for method in result.baselines}


def measures(run: Run) -> list[Block]:
    if not (run.view and (result := run.evaluation)):
        return run.view.table() if run.view else []
    figures: dict[str, dict[str, Any]] = {key: {} for key in run.view.measures}
    for key, record in figures.items():
        for method, summary in result.methods.items():
            over_folds, pooled = getattr(summary, key), summary.pooled
            record |= {f"{method}_mean": over_folds.mean, f"{method}_std": over_folds.std if result.folds[1:] else None}
            record |= {f"{method}_pooled": getattr(pooled, key), **ends(pooled, key, f"{method}_pooled_")}
    return run.view.table(figures, {f"{method}_mean": label for method, label in _labels(result).items()})


def covariates(run: Run) -> Iterator[Block]:
    gain, show = run.search.covariate_gain if run.search else None, score_format(run.scoring)
    if (result := run.evaluation) and "covariates" in result.baselines:
        lead = result.differences["covariates"]["score"]
        gain = Gain(result.ga.score.mean, result.baselines["covariates"].score.mean, lead.mean, lead.low, lead.high)
    if gain:
        adds = "add to" if (gain.low or 0) > 0 else "are not shown to add to"
        interval = between((gain.low, gain.high), show) or "unknown"
        yield Paragraph(
            f"The other columns {adds} the covariates. Held-out {score_name(run.scoring)} is {show(gain.covariates)} "
            f"with the covariates alone and {show(gain.full)} with the full model: a gain of {show(gain.gain)} "
            f"(95% interval {interval})."
        )
        yield csv_only("covariates", [vars(gain)])


def permutations(run: Run) -> Iterator[Block]:
    if not (run.search and (test := run.search.permutation_test)):
        return
    null, show = test.null_scores, score_format(run.scoring)
    kind = "validated" if test.validated else "optimistic"
    yield Paragraph(
        f"Against chance, p = {test.p_value:.2g}. On all rows the search's {kind} {score_name(run.scoring)} is "
        f"{show(test.score)}; in {len(null):,} searches where {test.shuffling}, the median is "
        f"{show(np.median(null))} and the best {show(null.max())}."
    )
    counts, edges = np.histogram(null[np.isfinite(null)], "sqrt")
    outline = Series(edges.repeat(2), np.r_[0, counts.repeat(2), 0], "Shuffled outcomes", "grey")
    real = Series([test.score] * 2, [0, counts.max()], "Real outcomes")
    title, y = f"The search's {kind} score, against chance", Axis("Searches", "count")
    yield Plot(title, Axis.of_score(run.scoring), y, [outline, real], name="permutations", half=True)
    yield csv_only("permutations", ({"null_score": score} for score in null.tolist()))


def q_values(run: Run) -> Iterator[Block]:
    if not (run.search and (values := run.search.q_values)):
        return
    limit = run.search.model.settings.max_fdr
    known = [feature for feature, q in values.items() if not np.isnan(q)]
    records = [{"feature": feature, "q_value": values[feature]} for feature in sorted(known, key=values.__getitem__)]
    count = sum(q <= (limit or _USUAL_RATE) for q in values.values())
    rows = "the search's rows" if limit else "all rows"
    yield Paragraph(
        f"On {rows}, {count:,} of {counted(len(records), 'column')} {'is' if count == 1 else 'are'} within a false "
        f"discovery rate of {limit or _USUAL_RATE:g}."
    )
    columns = [Column.text("Column", "feature"), Column.number("q-value", "q_value", decimal)]
    note = "A q-value is the estimated share of noise among the columns that are at least as stable."
    yield RecordTable(records[: max(count, _FEWEST_SHOWN)], columns, note=note, limit=15)
    yield csv_only("q_values", records)


def differences(run: Run) -> Iterator[Block]:
    if not ((result := run.evaluation) and run.view):
        return
    records = [
        {"method": method, "measure": key, "difference": gap.mean, **picked(gap, "low high p")}
        for method, gaps in result.differences.items()
        for key, gap in gaps.items()
    ]
    word, show, _ = run.view.measures[key := run.view.leading[-1]]
    means = {method: {x: each.mean_of(x) for x in (key, "n_features")} for method, each in result.methods.items()}
    rows: list[Record] = [row | means[row["method"]] for row in records if row["measure"] == key]
    findings: dict[str, list[str]] = {}
    for row in rows:
        clear = row["p"] is not None and row["p"] < SIGNIFICANCE
        finding = ("better than" if row["difference"] > 0 else "worse than") if clear else "not clearly different from"
        other = "a grid search" if row["method"] == "grid" else quoted(row["method"])
        findings.setdefault(finding, []).append(other)
    found = ", and ".join(f"{finding} {joined(others)}" for finding, others in findings.items())

    def signed(gap: float | None) -> str:
        return "+" * (gap is not None and not show(gap).startswith("-")) + show(gap)

    columns = [
        Column("Method", lambda row: _labels(result)[row["method"]], numeric=False),
        Column.number("Columns", "n_features"),
        run.view.measures[key].column(key),
        Column.number("GA's lead", "difference", signed),
    ]
    if len(result.folds) == 1:
        yield RecordTable(rows, columns, note="One fold gives no test of whether the methods differ.")
        return
    columns.append(Column(INTERVAL, lambda row: between((row["low"], row["high"]), signed)))
    note = (
        "Nadeau and Bengio's corrected t-test, not adjusted for the number of methods. Against the grid, Wilcoxon's p "
        f"is {p_value(result.wilcoxon_p)}{f' ({result.wilcoxon_note})' * bool(result.wilcoxon_note)}."
    )
    yield Paragraph(f"By {word}, the genetic search (GA) is {found}.")
    yield RecordTable(rows, [*columns, Column.number("p", "p", p_value)], note=note)
    yield csv_only("differences", records)


def repeats(run: Run) -> Iterator[Block]:
    if not ((result := run.evaluation) and run.view and (count := result.folds[-1].repeat) > 1):
        return
    word, show, _ = run.view.measures[key := run.view.leading[-1]]
    means = [mean for mean in result.by_repeat["ga"][key] if mean is not None]
    extremes = between(means and [min(means), max(means)], show)
    yield Paragraph(f"Over {count} repeats on the same rows, with new folds and seeds, the GA's {word} is {extremes}.")
    lines = (
        {"method": method, "repeat": repeat + 1, **{measure: each[repeat] for measure, each in by_measure.items()}}
        for method, by_measure in result.by_repeat.items()
        for repeat in range(count)
    )
    yield csv_only("repeats", lines)


def folds(run: Run) -> Iterator[Block]:
    if not (result := run.evaluation):
        return
    yield csv_only("folds", fold_records(result))
    numbers = range(1, len(result.folds) + 1)
    series = [
        Series(numbers, result.figures(method, "score"), label, colour, "points" if method == "ga" else "rings")
        for (method, label), colour in zip(_labels(result).items(), cycle(content.COLOURS), strict=False)
    ]
    if len(numbers) > 1:
        title = f"{capitalised(score_name(run.scoring))} in each fold"
        yield Plot(title, Axis("Fold", "count"), Axis.of_score(run.scoring), series[::-1], name="folds")


def errors(run: Run) -> Iterator[Block]:
    if result := run.evaluation:
        count, parts = result.folds[-1].repeat, [fold.ga.held_out.predictions for fold in result.folds]
        note = "The GA, in all folds together" + f"; a row counts once in each of {count} repeats" * (count > 1)
        methods = {label: result.methods[method].pooled for method, label in _labels(result).items()}
        yield from error_blocks(parts[0].joined(parts), methods, f"{note}.")
        yield csv_only("predictions", prediction_records(result))
    elif run.search and (held := run.search.holdout):
        yield from error_blocks(held.predictions, {"Model": held.metrics})
        yield csv_only("predictions", _answers({"fold": 1}, held, {}))


def fold_records(result: Evaluation) -> Iterator[Record]:
    for fold in result.folds:
        record = picked(fold, "repeat fold") | {"train_rows": fold.n_train, "test_rows": fold.ga.metrics.n_rows}
        for method, fit in fold.methods.items():
            record |= picked(fit.metrics, " ".join(("score", *fit.metrics.FIGURES)), f"{method}_")
        for method, winner in (("ga", fold.ga), ("grid", fold.grid)):
            record |= picked(winner, "C gamma threshold kernel epsilon", f"{method}_")
            record[f"{method}_n_features"] = len(winner.selected)
            record[f"{method}_optimistic_search_score"] = winner.search_score
        record |= {f"{method}_tuned": json.dumps(fit.tuned) for method, fit in fold.baselines.items()}
        yield record | {"seed": fold.seed, "generations": len(fold.history)}


def prediction_records(result: Evaluation) -> Iterator[Record]:
    for fold in result.folds:
        others = {method: fit.held_out for method, fit in fold.methods.items() if method != "ga"}
        yield from _answers(picked(fold, "repeat fold"), fold.ga.held_out, others)


def _answers(where: dict[str, int], ours: HeldOut, others: dict[str, HeldOut]) -> Iterator[Record]:
    """A line for each held-out row, with the other methods' answers beside ours."""
    columns = {"row": ours.row_ids, **truth_columns(ours.predictions), **answer_columns(ours.predictions)}
    for method, theirs in others.items():
        columns |= {f"{method}_{key}": values for key, values in answer_columns(theirs.predictions).items()}
    return content.records_of(**where, **columns)
