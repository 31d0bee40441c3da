"""The report of the GA against the grid and any baselines, over outer folds."""

import json
from collections.abc import Iterator
from itertools import cycle
from operator import itemgetter

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.evaluation import fold_results
from gasvm_gpu.evaluation.fold_results import Evaluation, FoldResult, FoldWinner, MethodSummary
from gasvm_gpu.report import comparison_blocks, content, feature_blocks, run_blocks
from gasvm_gpu.report.comparison_blocks import METHODS, labels
from gasvm_gpu.report.content import Axis, Block, Column, Export, Highlight, Paragraph, Record, RecordTable, Report
from gasvm_gpu.report.formats import MISSING, significant, spread, tenths, whole
from gasvm_gpu.report.front_blocks import levels_section, score_axis, winners_cost
from gasvm_gpu.report.target_view import TargetView, headline
from gasvm_gpu.report.targets import view_of
from gasvm_gpu.wording import counted


def evaluation_report(result: Evaluation) -> Report:
    view, run, folds = view_of(result.ga.pooled), result.provenance, result.folds
    cost = fold_results.spread(winners_cost(fold.front) for fold in folds).mean
    summary = {
        **picked(result, "protocol scoring split wilcoxon_p wilcoxon_note"),
        "folds": len(folds),
        **picked(result.ga.n_features, "mean std", "n_features_"),
        **{"cost_mean": cost, "stability": result.stability, "warning": view.metrics.warning},
    }
    histories = (record for fold in folds for record in run_blocks.history_records(fold.history, _where(fold)))
    comparison = "GA against the other methods" if result.baselines else "GA against grid search"
    sections = {
        comparison: [*comparison_blocks.figure_blocks(result, view), Export("summary", [summary])],
        "Differences": comparison_blocks.difference_blocks(result, view),
        "Spread over seeds": comparison_blocks.repeat_blocks(result, view),
        "Notices": run_blocks.notice_blocks(result.notices, view.metrics.warning),
        "The searches": [*run_blocks.convergence_plots([fold.history for fold in folds]), Export("history", histories)],
        "Chosen bands": feature_blocks.spectrum_blocks(run.spectrum, [fold.ga.selected for fold in folds]),
        "Chosen features": _features(result),
        **levels_section(result),
        "The GA's errors": _errors(result, view),
        "The GA's probabilities": view.probability_blocks(),
        "Fold by fold": _folds(result, view),
        "Settings and provenance": run_blocks.provenance_blocks(run),
    }
    ga, grid = (view.claim(method.mean_of) for method in (result.ga, result.grid))
    where, has = (f"Over {len(folds)} folds", "averages") if len(folds) > 1 else ("On the test rows", "has")
    both = f"{where}, the genetic search (GA) {has} {ga}, and a grid search with all features {grid}."
    answer = [
        Paragraph(f"{both} {view.against_guessing()}"),
        *view.warnings(),
        Paragraph(comparison_blocks.differences_in_words(result, view)),
        *run_blocks.cost_in_words(cost, run, " on average"),
    ]
    rows = "the rows that it was tuned on (optimistic)" if result.caveat else "held-out rows"
    claim = f"{ga} on {rows}, with {_mean_features(result)} of {counted(len(run.feature_names), 'feature')}"
    subject = f"{run_blocks.subject('Evaluation', run)}, {result.protocol} protocol"
    return Report(subject, headline(result.verdicts, claim), answer, _highlights(result, view), sections, result.caveat)


def fold_records(result: Evaluation) -> Iterator[dict[str, object]]:
    for fold in result.folds:
        record = {**_where(fold), "train_rows": fold.n_train, "test_rows": fold.ga.metrics.n_rows}
        record |= _winner_record(fold.ga, "ga_") | _winner_record(fold.grid, "grid_")
        for method, fit in fold.baselines.items():
            record |= picked(fit.metrics, " ".join((*fit.metrics.FIGURES, "score")), f"{method}_")
            record[f"{method}_tuned"] = json.dumps(fit.tuned)
        yield {**record, "seed": fold.seed, "generations": len(fold.history)}


def prediction_records(result: Evaluation) -> Iterator[dict[str, object]]:
    """A line for each held-out row and repeat, with the other methods' answers beside the GA's."""
    view = view_of(result.ga.pooled)
    for fold in result.folds:
        theirs = {
            f"{method}_{key}": column.tolist()
            for method, fit in list(fold.methods.items())[1:]
            for key, column in view.tally.answer_columns(fit.held_out.predictions).items()
        }
        for index, ours in enumerate(view.prediction_records(fold.ga.held_out)):
            yield {**_where(fold), **ours, **{key: values[index] for key, values in theirs.items()}}


def _where(fold: FoldResult) -> Record:
    return picked(fold, "repeat fold")


def _winner_record(winner: FoldWinner, prefix: str) -> dict[str, object]:
    return {
        **picked(winner.metrics, " ".join(("score", *winner.metrics.FIGURES)), prefix),
        f"{prefix}n_features": len(winner.selected),
        **picked(winner, "C gamma", prefix),
        f"{prefix}optimistic_search_score": winner.search_score,
        **picked(winner, "threshold kernel epsilon", prefix),
    }


def _mean_features(result: Evaluation) -> str:
    return tenths(result.ga.n_features.mean).removesuffix(".0")


def _highlights(result: Evaluation, view: TargetView) -> list[Highlight]:
    def highlight(method: MethodSummary, key: str, label: str, detail: str = "") -> Highlight:
        marked = f"{label} (optimistic)" if result.caveat else label
        return Highlight(view.shown(key, method.mean_of(key)), marked, f"mean {view.word(key)}{detail}")

    return [
        *(highlight(result.ga, key, "GA") for key in view.leading),
        highlight(result.grid, view.leading[-1], "Grid search", ", all features"),
        *view.guessing_highlights(),
        Highlight(_mean_features(result), "Features chosen", f"of {whole(len(result.features))}, on average"),
    ]


def _features(result: Evaluation) -> list[Block]:
    records = [
        {"feature": each.name, "folds_chosen": each.n_chosen, **picked(each, "share importance")}
        for each in result.features
    ]
    chosen = [record for record in records if record["folds_chosen"]]
    folds = Column("Chosen in", lambda row: f"{row['folds_chosen']} of {len(result.folds)}", bar=itemgetter("share"))
    columns = [Column.text("Feature", "feature"), folds, feature_blocks.importance_column(chosen, result.scoring)]
    note = (
        f"Importance is how far {result.scoring} falls when the feature is shuffled among a fold's test rows, "
        f"averaged over the folds that chose it. Never chosen: {counted(len(records) - len(chosen), 'feature')}."
    )
    blocks = [RecordTable(chosen, columns, note=note, limit=15), Export("features", records)]
    if result.stability is not None:
        size = spread(result.ga.n_features.mean, result.ga.n_features.std, tenths)
        stability = (
            f"A fold's search chose {size} features. Their stability is {result.stability:z.2f} by Nogueira's index, "
            "which is 1 if every fold chooses the same and about 0 if they choose at random."
        )
        blocks.insert(0, Paragraph(stability))
    return [*blocks, *feature_blocks.features_plot(chosen, "share", Axis("Folds that chose it", "rate"))]


def _errors(result: Evaluation, view: TargetView) -> list[Block]:
    repeats, parts = result.folds[-1].repeat, [fold.ga.held_out.predictions for fold in result.folds]
    note = "All folds together" + (f"; a row counts once in each of {repeats} repeats." if repeats > 1 else ".")
    methods = {label: result.methods[method].pooled for method, label in labels(result).items()}
    return [
        *view.error_blocks(parts[0].joined(parts), methods, note),
        Export("predictions", prediction_records(result)),
    ]


def _folds(result: Evaluation, view: TargetView) -> list[Block]:
    records, repeated = list(fold_records(result)), result.folds[-1].repeat > 1
    has_score = "score" in view.measures and view.word("score") != view.word(view.second)
    keys = dict.fromkeys([view.metrics.FIGURES[0], *["score"] * has_score, view.second])
    columns = [Column.number("Repeat", "repeat", short="Rep.")] if repeated else []
    columns += [Column.number("Fold", "fold"), Column.number("Test rows", "test_rows", terminal=False)]
    for method, group in METHODS.items():
        for key in keys:
            heading = "Score" if key == "score" else view.measures[key].label
            columns.append(Column.number(heading, f"{method}_{key}", view.measures[key].show, group=group))
        if method == "ga":
            columns.append(Column.number("Features", "ga_n_features", group=group))
        columns += [Column.number(x, f"{method}_{x}", significant, group=group, terminal=False) for x in ("C", "gamma")]
    notes = [f"The score is {result.scoring}."] if has_score else []
    if any(record[f"ga_{key}"] is None for record in records for key in keys if key != "score"):
        notes.append(f"{MISSING}: the fold's test rows {view.no_figure}.")
    table = RecordTable(records, columns, note=" ".join(notes), csv="folds", dense=len(columns) > 13)
    return [_fold_plot(result, repeated), table] if len(records) > 1 else [table]


def _fold_plot(result: Evaluation, repeated: bool) -> content.Plot:
    numbers = range(1, len(result.folds) + 1)
    series = [
        content.Series(numbers, result.figures(method, "score"), label, colour, "points" if method == "ga" else "rings")
        for (method, label), colour in zip(labels(result).items(), cycle(content.COLOURS), strict=False)
    ]
    x = Axis("Fold, repeat after repeat" if repeated else "Fold", "count")
    return content.Plot(f"Each fold's {result.scoring}", x, score_axis(result.scoring), series[::-1], name="folds")
