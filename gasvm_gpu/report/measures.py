"""How good a model's answers are, in words and as a table. A measure is known by its attribute in the metrics."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from gasvm_gpu.errors import quoted
from gasvm_gpu.report import formats
from gasvm_gpu.report.content import Block, Column, Paragraph, Record, RecordTable, csv_only
from gasvm_gpu.report.formats import MISSING, between, capitalised, decimal, in_units, percent, spread, whole
from gasvm_gpu.targets.class_metrics import Metrics
from gasvm_gpu.targets.measurements import RegressionMetrics
from gasvm_gpu.targets.scoring import CONFIDENCE


class Measure(NamedTuple):
    word: str
    show: formats.Format
    meaning: str

    def column(self, key: str) -> Column:
        return Column.number(capitalised(self.word), key, self.show)


INTERVAL = f"{CONFIDENCE:.0%} interval"
MEASURES = {
    "auc": Measure("AUC", decimal, "Area under the ROC curve: 0.5 is chance, 1 is perfect"),
    "accuracy": Measure("accuracy", percent, "Rows predicted correctly"),
    "sensitivity": Measure("sensitivity", percent, "Of the positive rows, those predicted so"),
    "specificity": Measure("specificity", percent, "Of the negative rows, those predicted so"),
    "precision": Measure("precision", percent, "Of the rows predicted positive, those that are"),
    "f1": Measure("F1", decimal, "Harmonic mean of precision and sensitivity"),
    "r2": Measure("R²", decimal, "The share of the target's variance that is explained"),
    "rmse": Measure("RMSE", in_units, "Root mean squared error, in the target's units"),
    "mae": Measure("MAE", in_units, "Mean absolute error, in the target's units"),
    "concordance": Measure("concordance", decimal, "Harrell's: pairs of rows that are put in the right order"),
    "uno_concordance": Measure("Uno's concordance", decimal, "The same, corrected for censoring"),
}


class MetricsView:
    def __init__(self, metrics: Any) -> None:
        self.metrics, self._point = metrics, getattr(metrics, "operating_point", None)
        self._guess, self._guess_value, self._note, self._context = _own_to_task(metrics)
        self.measures = {key: measure for key, measure in MEASURES.items() if key in metrics.FIGURES}
        # The measures that the user asked for, which make the headline. Methods are compared by the last.
        self.leading = [metrics.FIGURES[0]]
        if (scoring := metrics.scoring) != metrics.FIGURES[0]:
            own = Measure(formats.score_name(scoring), formats.score_format(scoring), "What the search went by")
            self.measures["score"] = own
            self.leading = self.leading if metrics.score is None else ["score"]
        if point := self._point:  # the rate that was set, and then the one that was left free
            self.leading = sorted(["sensitivity", "specificity"], key=lambda key: key != point.measure)

    def _guessing(self) -> tuple[float | None, str]:
        """What a guess gets by the last leading measure, and a sentence on how it guesses."""
        if not (point := self._point):
            guessed = getattr(self.metrics.baseline, self.leading[-1])
            return guessed, f"Guessing always answers the {self._guess}, {self._guess_value}."
        if point.measure == "probability":
            found, rule = self.metrics.sensitivity, f"A row is positive from a probability of {100 * point.minimum:g}%"
            return None if found is None else 1 - found, f"{rule}; the guess has the same sensitivity, at random."
        aim = f"a {point.measure} of at least {100 * point.minimum:g}%"
        return 1 - point.minimum, f"The threshold was set on training rows for {aim}; the guess meets that at random."

    def headline(self, rows: str, values: Mapping[str, float | None] | None = None) -> str:
        """`values` take the place of the metrics' own."""
        leading = {key: self.measures[key] for key in self.leading}
        values = values or {key: getattr(self.metrics, key) for key in leading}
        claim = " and ".join(f"{each.show(values[key])} {each.word}" for key, each in leading.items())
        last = leading[self.leading[-1]]
        guessed = last.show(self._guessing()[0]) + f" {last.word}" * (len(leading) > 1)
        return with_verdicts(self.metrics.verdicts, f"{claim} on {rows}, against {guessed} for guessing")

    def answer(self, rows: str) -> list[Paragraph]:
        """What follows the headline: its interval, the guess, and any reason to distrust the model."""
        metrics, several = self.metrics, len(self.leading) > 1
        intervals = " and ".join(
            between(metrics.intervals[key], self.measures[key].show) + f" for {self.measures[key].word}" * several
            for key in self.leading
            if key in metrics.intervals
        )
        counting = f", counting {whole(metrics.interval_count)} {metrics.interval_unit}"
        sure = f" The {INTERVAL} is {intervals}{counting * (metrics.interval_unit != 'rows')}." * bool(intervals)
        warnings = (Paragraph.warning(f"{flaw.reason}.") for flaw in metrics.flaws)
        return [Paragraph(f"Measured on {rows}.{sure} {self._guessing()[1]}"), *warnings]

    def table(self, figures: Mapping[str, Record] | None = None, headings: Record | None = None) -> list[Block]:
        """The measures that the headline lacks; metrics.csv has all.

        An evaluation gives its own `figures` for each measure, and `headings` for those of their keys that are shown.
        """
        metrics, guessed = self.metrics, f"{self._guess.replace(' ', '_')}_value"
        figures = figures or {key: {"value": getattr(metrics, key), **ends(metrics, key)} for key in self.measures}
        records, lines = [], {}
        for key, measure in self.measures.items():
            record = {"measure": f"score ({metrics.scoring})" if key == "score" else key, **figures[key]}
            record |= {guessed: getattr(metrics.baseline, key, None), **self._context}
            if isinstance(metrics, Metrics):
                record["average"] = None if key in ("accuracy", "score") else metrics.average
            records.append(record)
            lines[measure.word] = record | measure._asdict() | {"ends": metrics.intervals.get(key)}
        leading = [self.measures[key].word for key in self.leading]
        shown = [line for word, line in lines.items() if word not in leading]

        def column(key: str, heading: str) -> Column:
            ours = key == "ga_mean"
            return Column(heading, lambda row: spread(row[key], row["ga_std"] if ours else None, row["show"]))

        results = [column(*each) for each in (headings or {"value": "Result"}).items()]
        columns = [Column("Measure", lambda row: capitalised(row["word"]), numeric=False), *results]
        columns.insert(2, Column(INTERVAL, lambda row: between(row["ends"], row["show"])))
        if any(line[guessed] is not None for line in shown):
            columns.append(Column("Guessing", lambda row: "" if row[guessed] is None else row["show"](row[guessed])))
        if not headings:
            columns.append(Column.text("Meaning", "meaning", terminal=False))
        notes = [
            self._note,
            "Means over the folds; the genetic search's (GA) have a deviation and an interval." * bool(headings),
            f"{MISSING}: these rows cannot give it." * any(getattr(metrics, key) is None for key in self.measures),
            "Each figure weighs the rows; counts of rows do not." * metrics.weighted,
        ]
        return [RecordTable(shown, columns, note=" ".join(filter(None, notes))), csv_only("metrics", records)]


def _own_to_task(metrics: Any) -> tuple[str, str, str, Record]:
    """What a guess always answers; its value; a note on the figures; and what their lines in metrics.csv need."""
    if isinstance(metrics, RegressionMetrics):
        return "mean", in_units(metrics.baseline.mean), "", {"mean": metrics.baseline.mean}
    if not isinstance(metrics, Metrics):
        return "same risk", "whatever the row", "", {}
    largest, positive = metrics.baseline.label, metrics.positive_class and metrics.positive_class.label
    averages = f"All but accuracy are averages ({metrics.average})."
    note = averages if metrics.average else f"The positive class is {quoted(positive)}."
    return "largest class", quoted(largest), note, {"largest_class": largest, "positive_class": positive}


def ends(metrics: Any, key: str, prefix: str = "") -> dict[str, float | None]:
    """Of a measure's interval."""
    low, high = metrics.intervals.get(key, (None, None))
    return {f"{prefix}low": low, f"{prefix}high": high}


def with_verdicts(verdicts: Sequence[str], claim: str) -> str:
    """A figure must not stand alone where an answer without a model does as well."""
    return capitalised(f"{'; '.join(verdicts)}: {claim}" if verdicts else claim)
