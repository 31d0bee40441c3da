"""What fewer or cheaper features cost in score."""

from collections.abc import Sequence
from itertools import pairwise, product

from gasvm_gpu.evaluation.fold_results import Evaluation
from gasvm_gpu.evaluation.measuring import MOST_ROWS
from gasvm_gpu.evaluation.results import FrontPoint
from gasvm_gpu.report.content import Axis, Block, Column, Export, Plot, Record, RecordTable, Series
from gasvm_gpu.report.formats import amount, headline_format, name, percent, score_name, tenths, whole
from gasvm_gpu.wording import counted

_MOST_NAMES = 6
_TITLES = {False: "The best subset of each size", True: "The best subset at each cost"}  # by whether there are costs
_VALIDATED = "The validated score (± its standard error) is from searched rows that were kept from each island."
_OPTIMISTIC = "The search score is from the rows that chose the subsets, so it is optimistic."


def front_section(
    points: Sequence[FrontPoint], scoring: str, n_rows: int = 0, n_held_out: int = 0
) -> dict[str, list[Block]]:
    """Of one search, which saw `n_rows` rows."""
    if len(points) < 2:
        return {}
    by_cost, show = points[0].cost is not None, headline_format(scoring)
    validated = any(point.validated_score is not None for point in points)
    records = [
        {**point.to_dict(), "validated_score_std": point.validated_error, "change": _change(before, point)}
        for before, point in pairwise([None, *points])
        if point
    ]
    columns = [
        *[Column.number("Cost", "cost", amount)] * by_cost,
        Column("Features", lambda row: "* " * row["winner"] + whole(row["n_features"]), short="Size"),
        *[Column.spread("Validated score", "validated_score", show, short="Validated")] * validated,
        *[_held_out_column(scoring)] * (n_held_out > 0),
        Column.number("Search score (optimistic)", "optimistic_score", show, short="Optimistic"),
        Column("Subset (+ and - change the line above)", lambda row: row["change"], numeric=False, short="Subset"),
    ]
    notes = [f"* The search's winner.{_why_it_won(points)}", *[_VALIDATED] * validated, _OPTIMISTIC]
    if n_held_out:
        notes.append(
            f"The held-out {name(scoring)} is from {counted(min(n_held_out, MOST_ROWS), 'row')}: small gaps between "
            f"lines are noise, and the best line is partly luck.{_sampled(n_rows, n_held_out)}"
        )
    notes.append(f"gasvm refit {'--cost' if by_cost else '--size'} makes a model of any line.")
    lines = ({**point.to_dict(), "features": "; ".join(point.features)} for point in points)
    table = RecordTable(records, columns, note=" ".join(notes))
    return {_TITLES[by_cost]: [_plot(records, by_cost, scoring), table, Export("front", lines)]}


def levels_section(result: Evaluation) -> dict[str, list[Block]]:
    """Over the outer folds."""
    if len(result.front) < 2:
        return {}
    by_cost, show, several = result.front[0].cost is not None, headline_format(result.scoring), len(result.folds) > 1
    records = [dict(vars(level)) for level in result.front]
    for record, key in product(records, ("score", "accuracy")):
        record |= {key: record[key].mean, f"{key}_std": record[key].std if several else None}
    costs = [Column.number("Cost limit", "cost_limit", amount), Column.number("Mean cost", "cost", tenths)]
    columns = [
        *(costs if by_cost else []),
        Column.number("Features", "n_features", tenths if by_cost else whole),
        _held_out_column(result.scoring),
        *[Column.number("Validated", "validated_score", show)] * (result.front[0].validated_score is not None),
        Column.number("Search score (optimistic)", "optimistic_score", show, short="Optimistic"),
    ]
    sampled = _sampled(max(fold.n_train for fold in result.folds), max(f.ga.metrics.n_rows for f in result.folds))
    note = (
        f"Each fold finds its own best subset {'within each limit' if by_cost else 'of each size'}, and its test rows "
        f"give the {name(result.scoring)}{' (mean ± deviation)' * several}. {_OPTIMISTIC}{sampled}"
    )
    plot = _plot(records, by_cost, result.scoring, half=True)
    return {_TITLES[by_cost]: [plot, RecordTable(records, columns, note=note, csv="front", half=True)]}


def score_axis(scoring: str) -> Axis:
    if headline_format(scoring) is percent:
        return Axis(score_name(scoring).capitalize(), "rate")
    return Axis(score_name(scoring) if scoring in ("r2", "roc_auc") else "Score")  # a scorer's own name is users' text


def _why_it_won(points: Sequence[FrontPoint]) -> str:
    """Said only if a line above it looks as good or better."""
    at = next(number for number, point in enumerate(points) if point.winner)

    def beaten(score: str) -> bool:
        own, others = getattr(points[at], score), (getattr(point, score) for point in points[:at])
        return own is not None and any(other is not None and other >= own for other in others)

    if beaten("validated_score"):
        return (
            " It won though a line above validates as well, since one line may be luck: on a wide table few features"
            " need clear evidence, and after a sample more rows decide."
        )
    if not (beaten("score") or beaten("optimistic_score")):
        return ""
    if points[at].validated_score is not None:
        return " It won on the validated score, which no line above reaches; the other scores had no say."
    return " It won in the generations; the lines above were found afterwards, and the best of many is partly luck."


def winners_cost(points: Sequence[FrontPoint]) -> float | None:
    return next((point.cost for point in points if point.winner), None)


def _plot(records: Sequence[Record], by_cost: bool, scoring: str, half: bool = False) -> Plot:
    key = "cost" if by_cost else "n_features"

    def series(rows: Sequence[Record], score: str, *look: str) -> Series:
        return Series([row[key] for row in rows], [row[score] for row in rows], *look)  # type: ignore[arg-type]

    looks = {
        "validated_score": ("Validated", "green"),
        "score": ("Held-out rows", "blue"),
        "optimistic_score": ("Search score (optimistic)", "grey"),
    }
    shown = [score for score in looks if any(record.get(score) is not None for record in records)]
    lines = [series(records, score, *looks[score], "joined") for score in shown]
    if shown and (winners := [record for record in records if record.get("winner")]):
        lines.insert(0, series(winners, shown[0], "The winner", "orange", "rings"))
    wide = records[-1][key] > 50 * records[0][key]
    x = Axis("Cost") if by_cost else Axis("Features", "ratio" if wide else "count")
    y = score_axis(scoring)
    return Plot(f"{y.label} against {x.label.lower()}", x, y, lines, name="front", half=half)


def _change(before: FrontPoint | None, point: FrontPoint) -> str:
    """The subset itself, unless its difference from the one before is shorter."""
    now, earlier = dict.fromkeys(point.features), dict.fromkeys(before.features if before else ())
    changes = [f"+{name(each)}" for each in now if each not in earlier]
    changes += [f"-{name(each)}" for each in earlier if each not in now]
    words = changes if len(changes) < len(now) else list(map(name, now))
    more = f" and {whole(len(words) - _MOST_NAMES)} more" if len(words) > _MOST_NAMES else ""
    return ", ".join(words[:_MOST_NAMES]) + more


def _sampled(n_trained: int, n_tested: int) -> str:
    limit = f" Each subset was trained on, and measured on, at most {whole(MOST_ROWS)} rows."
    return limit if max(n_trained, n_tested) > MOST_ROWS else ""


def _held_out_column(scoring: str) -> Column:
    label = score_axis(scoring).label
    heading = f"Held-out {label if label.isupper() else label.lower()}"
    return Column.spread(heading, "score", headline_format(scoring), short="Held out")
