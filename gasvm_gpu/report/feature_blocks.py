"""The chosen columns, their stretches of a spectrum, a linear model's weights, and the subsets of other sizes."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from gasvm_gpu.core.json_types import picked
from gasvm_gpu.errors import counted, listed
from gasvm_gpu.evaluation.holdout import MOST_ROWS
from gasvm_gpu.evaluation.results import selection_frequencies, weight_records
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.model.explain import TypicalRow
from gasvm_gpu.report import content, formats
from gasvm_gpu.report.content import Axis, Block, Column, Paragraph, Plot, Record, RecordTable, Series, csv_only
from gasvm_gpu.report.formats import amount, in_units, name, score_format, score_name, whole
from gasvm_gpu.report.run_blocks import Run
from gasvm_gpu.targets.scoring import spread

_MOST_BARS, _MOST_WEIGHTS, _MOST_NAMES = 25, 200, 6
_NOTABLE_IMPORTANCE = 0.05  # the least that fills a bar, so that the largest of some trifles does not look large
_FRONT_COSTS = {"cost_limit": "Cost limit", "cost": "Cost"}
_FRONT_SCORES: dict[str, tuple[str, Any]] = {"validated_score": ("Validated", "green"), "score": ("Held out", "blue")}
_FRONT_SCORES["optimistic_score"] = "Search score (optimistic)", "grey"
_MOST_CURVES, _POINTS, _RANKING_ROWS = 4, 41, 30


def chosen(run: Run) -> Iterator[Block]:
    records, key = _feature_records(run), "share" if run.evaluation else "selection_frequency"
    yield Paragraph(_how_many(run))
    lines = [record | {"share": record[key]} for record in records if record.get("folds_chosen", 1)]
    rows, columns = _as_ranges(lines, run), [Column.text("Column", "feature")]
    notes = ["A range has the means of its columns."] * (len(rows) < len(lines))
    has = {key for line in lines for key, value in line.items() if value is not None}
    if "values" in has:
        columns += [Column.text("Kind", "kind"), Column.text("Values", "values", page=False)]
    if "column_weight" in has:
        columns.append(Column.number("Weight", "column_weight", "{:.2f}".format))
        notes.append("Weight: a factor on the column's part in the distance between rows.")
    barred = "importance" if run.search and "importance" in has else "share"  # in the table and in the plot
    if "share" in has:
        bar = itemgetter("share") if barred == "share" else None
        columns.append(Column.number("Chosen by", "share", "{:.0%}".format, bar=bar))
        notes.append(f"Chosen by: the share of the {'folds' if run.evaluation else 'separate populations'}.")
    if "importance" in has:
        full = max(_NOTABLE_IMPORTANCE, *(row["importance"] or 0 for row in rows))
        length = None if barred == "share" else lambda row: max(row["importance"] or 0, 0) / full
        columns.append(Column.number("Importance", "importance", score_format(run.scoring), bar=length))
        notes.append(f"Importance: the fall in held-out {score_name(run.scoring)} when the column is shuffled.")
    yield RecordTable(rows, columns, note=" ".join(notes), limit=15 if run.provenance else 100)
    yield csv_only("features", records)
    if bars := [row for row in rows if row[barred] is not None][:_MOST_BARS]:
        x = Axis("Chosen by", "rate") if barred == "share" else Axis("Fall in held-out score when shuffled")
        y, sizes = Axis("", names=[row["feature"] for row in bars]), [row[barred] for row in bars]
        title = "Chosen columns" + f", the first {_MOST_BARS}" * (len(rows) > _MOST_BARS)
        yield Plot(title, x, y, [Series(sizes, range(len(bars)), style="bars")], "", "features", page=False, half=True)


def _feature_records(run: Run) -> list[dict[str, Any]]:
    """The most telling first."""
    if run.evaluation:
        uses = run.evaluation.features
        return [{"feature": use.name, "folds_chosen": use.n_chosen, **picked(use, "share importance")} for use in uses]
    assert run.model
    found, shares = run.model.found, selection_frequencies(run.model)
    records: dict[str, dict[str, Any]] = {each: {"feature": each} for each in shares}
    for fall in run.search.importance if run.search else ():
        records[fall.name] |= {"importance": fall.mean, "importance_std": fall.std}
    for feature, place in zip(run.model.selected, np.flatnonzero(found.support), strict=True):
        record = records[feature.name]
        record["selection_frequency"] = shares[feature.name]
        if found.column_weights is not None:
            record["column_weight"] = found.column_weights[place]
        if not run.search:
            record |= {"kind": feature.kind, "values": values_in_words(feature)}
    return sorted(records.values(), key=lambda row: (-(row.get("importance") or 0), -(row["selection_frequency"] or 0)))


def values_in_words(feature: Feature) -> str:
    if not feature.width:
        return ""
    return listed(feature.categories) if feature.categories else f"{feature.low:.10g} to {feature.high:.10g}"


def _how_many(run: Run) -> str:
    if result := run.evaluation:
        sizes, stability = result.ga.n_features, result.stability
        size = formats.spread(sizes.mean, sizes.std, formats.tenths) if stability is not None else whole(sizes.mean)
        text = f"A fold's search chose {size} of {counted(len(result.features), 'column')}."
        if stability is not None:
            text += f" Their stability is {stability:z.2f}: 1 if all folds choose alike, and about 0 at random."
    elif run.model:
        support = run.model.found.support
        text = f"The search chose {whole(support.sum())} of {counted(len(support), 'column')}."
    if run.cost is None:
        return text
    costs = run.provenance and run.provenance.settings["feature_costs"]
    of_all = f", against {amount(sum(costs.values()))} for all" if isinstance(costs, dict) else ""
    return f"{text} They cost {amount(run.cost)}{' on average' * bool(result)}{of_all}."


def _spectrum_places(run: Run) -> dict[str, int]:
    if run.model and run.model.settings.bands:
        names = [run.model.encoding.features[column].name for column in run.model.encoding.preprocessing.columns]
    else:
        names = list(run.provenance.spectrum.names) if run.provenance and run.provenance.spectrum else []
    return {each: place for place, each in enumerate(names)}


def _stretches(names: Sequence[str], places: dict[str, int]) -> list[list[str]]:
    """The names, with neighbours in the spectrum together."""
    ordered = enumerate(sorted((each for each in names if each in places), key=places.__getitem__))
    runs = groupby(ordered, lambda pair: places[pair[1]] - pair[0])
    return [[each for _, each in run] for _, run in runs] + [[each] for each in names if each not in places]


def _range(stretch: Sequence[str]) -> str:
    return name(stretch[0]) + f" to {name(stretch[-1])}" * (len(stretch) > 1)


def _as_ranges(records: Sequence[Record], run: Run) -> Sequence[Record]:
    """Neighbours in a spectrum that are chosen equally often share a line."""
    if not (places := _spectrum_places(run)):
        return records
    by_name, rows = {record["feature"]: record for record in records}, []
    for stretch in _stretches(list(by_name), places):
        for _, same in groupby(stretch, lambda each: by_name[each]["share"]):
            members = [by_name[each] for each in same]
            means = {key: spread(row.get(key) for row in members).mean for key in ("importance", "column_weight")}
            joined = {"feature": _range([row["feature"] for row in members]), "importance_std": None, "values": ""}
            rows.append({**members[0], **(means | joined if len(members) > 1 else {})})
    return sorted(rows, key=lambda row: (-row["share"] if run.evaluation else 0, -(row.get("importance") or 0)))


def spectrum(run: Run) -> Iterator[Block]:
    if not (run.provenance and (mean := run.provenance.spectrum)):
        return
    names = {row["feature"] for row in _feature_records(run) if row.get("share", 1) >= 0.5}.intersection(mean.names)
    label = "Chosen" + " in at least half of the folds" * bool(run.evaluation)
    x = np.arange(1.0, len(mean.names) + 1) if mean.numbers is None else mean.numbers
    axes = Axis("Column of the spectrum" if mean.numbers is None else "Position in the spectrum"), Axis("Mean")
    shading = Series(x, [1 if each in names else None for each in mean.names], label, "orange", "spans")
    yield Plot("Mean spectrum", *axes, [Series(x, mean.raw, "All rows"), shading], name="spectrum")
    if mean.steps:
        series = [Series(x, mean.preprocessed, "All rows"), shading]
        yield Plot(f"After {', '.join(mean.steps)}", *axes, series, name="spectrum_preprocessed")
    stretches = _stretches(list(names), _spectrum_places(run))
    yield csv_only("bands", ({"first": each[0], "last": each[-1], "n_columns": len(each)} for each in stretches))


def weights(run: Run) -> Iterator[Block]:
    if not (records := run.model and weight_records(run.model)):
        return
    ranked = sorted(records, key=lambda record: -abs(record["weight"]))[:_MOST_WEIGHTS]
    sides = [Column.text(side, key) for side in ("For", "Against") if (key := f"{side.lower()}_class") in ranked[0]]
    largest = abs(ranked[0]["weight"]) or 1.0
    weight = Column.number("Weight", "weight", in_units, bar=lambda record: abs(record["weight"]) / largest)
    note = f"What a scaled column adds to the {'decision value' if sides else 'prediction'} as it rises by 1."
    yield RecordTable(ranked, [Column.text("Column", "column"), *sides, weight], "Linear weights", note, limit=15)
    yield csv_only("weights", records)


def front(run: Run) -> Iterator[Block]:
    """The best subset of each size or cost. The score that steered the search is shown only if there is no other."""
    if len(lines := _front_records(run)) < 2:
        return
    has = {key for line in lines for key, value in line.items() if value is not None}
    key = "cost" if "cost" in has else "n_features"
    scores = sorted(has & {"validated_score", "score"}, reverse=True) or ["optimistic_score"]
    rows: list[dict[str, Any]] = [line | {"validated_score_std": line.get("validated_error")} for line in lines]
    winner = next((index for index, row in enumerate(rows) if row.get("winner")), -1)
    x = [row[key] for row in rows]
    series = [Series(x, [row[score] for row in rows], *_FRONT_SCORES[score], "joined") for score in scores]
    columns = [Column.number(label, each, amount) for each, label in _FRONT_COSTS.items() if each in has]
    columns.append(Column("Columns", lambda row: "* " * row.get("winner", 0) + f"{round(row['n_features'], 1):,g}"))
    columns += [Column.number(_FRONT_SCORES[score][0], score, score_format(run.scoring)) for score in scores]
    note = "Small gaps between lines are noise, and the best line is partly luck."
    if run.model:
        places = _spectrum_places(run)
        for before, row, line in zip([{"features": []}, *rows], rows, lines, strict=False):
            row["change"] = _change(before["features"], row["features"], places)
            line["features"] = "; ".join(row["features"])
        columns.append(Column("Subset, or its change", itemgetter("change"), numeric=False))
        series[:0] = [Series([x[winner]], [rows[winner][scores[0]]], "The winner", "orange", "rings")] * (winner >= 0)
        note = f"* The winner. {note} gasvm refit {'--cost' if key == 'cost' else '--size'} makes a model of any line."
    if run.provenance and run.provenance.n_rows > MOST_ROWS:
        note += f" Each subset was trained on, and measured on, at most {whole(MOST_ROWS)} rows."
    axis = Axis("Cost") if key == "cost" else Axis("Columns", "ratio" if x[-1] > 50 * x[0] else "count")
    title = "The best subset at each cost" if key == "cost" else "The best subset of each size"
    yield Plot(title, axis, Axis.of_score(run.scoring), series, name="front", half=not run.model)
    yield RecordTable(rows, columns, note=note, half=not run.model, limit=max(12, winner + 2) if run.search else 50)
    yield csv_only("front", lines)


def _front_records(run: Run) -> list[dict[str, Any]]:
    if not (result := run.evaluation):
        return [point.to_dict() for point in run.fronts[0]]
    records = [dict(vars(level)) for level in result.front]
    for record in records:
        for key in ("score", "accuracy"):
            record |= {key: record[key].mean, f"{key}_std": record[key].std if len(result.folds) > 1 else None}
    return records


def _change(before: Sequence[str], now: Sequence[str], places: dict[str, int]) -> str:
    """The subset itself, if that is shorter than its difference from the one before."""

    def words(sign: str, names: Sequence[str], others: set[str]) -> list[str]:
        return [sign + _range(each) for each in _stretches([each for each in names if each not in others], places)]

    changes, subset = words("+", now, set(before)) + words("-", before, set(now)), words("", now, set())
    shortest = changes if before and len(changes) <= len(subset) else subset
    more = len(shortest) - _MOST_NAMES
    return ", ".join(shortest[:_MOST_NAMES]) + f" and {whole(more)} more" * (more > 0)


def effects(run: Run) -> Iterator[Block]:
    if not run.model or not (vectors := run.model.machine.vectors).size:
        return
    model, typical = run.model, TypicalRow(run.model)
    sample = vectors[:: -(-len(vectors) // _RANKING_ROWS)]

    def decisions(matrix: np.ndarray) -> np.ndarray:
        return model.machine.decision_function(matrix).reshape(len(matrix), -1)

    def sway(place: int) -> float:
        """Over the column's values in real rows, so that an outlier's end of the curve does not decide."""
        return decisions(np.where(typical.owners == place, sample, typical.encoded)).std(axis=0).sum()

    features, classes = model.selected, model.classes.tolist()
    labels = [name(each) for each in classes[: len(content.COLOURS)]] if len(classes) > 2 else [None]
    y = Axis(f"Decision value, above 0 for {name(classes[1])}" if len(classes) == 2 else "Decision value")
    y = Axis("Prediction") if len(classes) == 1 else y
    some = f", for the first {len(labels)} classes" * (len(classes) > len(content.COLOURS))
    yield Paragraph(f"Each leading column is varied in an otherwise typical row{some}.", terminal=False)
    for rank, place in enumerate(sorted(np.unique(typical.owners), key=sway, reverse=True)[:_MOST_CURVES], 1):
        feature = features[place]
        values = feature.categories or np.linspace(feature.low, feature.high, _POINTS)
        curves = decisions(typical.matrix({feature.name: values}))[:, : len(labels)]
        if feature.categories:
            keys = [str(number) for number in range(len(labels))]
            records = pd.DataFrame(curves, columns=keys).assign(category=values).to_dict("records")
            columns = [Column.number(label or y.label, key, in_units) for key, label in zip(keys, labels, strict=True)]
            table = [Column.text("Category", "category"), *columns]
            yield RecordTable(records, table, name(feature.name), limit=8, terminal=False, half=True)
        else:
            series = [Series(values, *each) for each in zip(curves.T, labels, content.COLOURS, strict=False)]
            x = Axis("Value, after any preprocessing" if model.encoding.preprocessing.steps else "Value")
            yield Plot(name(feature.name), x, y, series, name=f"effect_{rank}", half=True)
