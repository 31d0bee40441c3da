"""How good a model's answers are, in words and tables. Each kind of target has a subclass in a module of its own."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from numpy.typing import NDArray

from gasvm_gpu.report.content import Block, Column, Paragraph, Record, RecordTable, csv_only
from gasvm_gpu.report.formats import MISSING, Format, between, capitalised, score_format, score_name, spread, whole
from gasvm_gpu.targets.scoring import CONFIDENCE

INTERVAL = f"{CONFIDENCE:.0%} interval"
OWN_COLUMNS = "For this, where the columns were many for the rows, each fold used columns that were chosen without it."

Columns = dict[str, NDArray[Any]]


class Measure(NamedTuple):
    word: str
    show: Format
    meaning: str


class TargetView(ABC):
    """An instance shows one set of metrics. A measure is known by its attribute in them, such as "auc" or "score"."""

    MEASURES: ClassVar[Mapping[str, Measure]]
    guess_name: ClassVar[str]  # what the baseline always answers
    machine: ClassVar[str]  # this and the next two are phrases for the methods
    folds: ClassVar[str]
    linear_baseline: ClassVar[str]

    def __init__(self, metrics: Any) -> None:
        self.metrics, self.measures = metrics, dict(self.MEASURES)
        if (scoring := metrics.scoring) != metrics.FIGURES[0]:
            self.measures["score"] = Measure(score_name(scoring), score_format(scoring), "What the search went by")

    @staticmethod
    @abstractmethod
    def answer_columns(answers: Any) -> Columns: ...

    @staticmethod
    @abstractmethod
    def truth_column(answers: Any) -> Columns: ...

    @staticmethod
    @abstractmethod
    def target_in_words(description: Record) -> str:
        """From what `describe` says of a table."""

    @staticmethod
    @abstractmethod
    def fit_sentences(settings: Record, classes: Sequence[Any]) -> Iterable[str]:
        """For the methods: how the final model was fitted."""

    @abstractmethod
    def interval_sentence(self, pooled: str, counting: str) -> str:
        """For the methods. Both arguments are clauses, and may be empty."""

    @property
    @abstractmethod
    def guess(self) -> str:
        """The baseline's answer."""

    @property
    def basis(self) -> str:
        """A note under the table of measures."""
        return ""

    def context(self, key: str) -> Record:
        """What a measure's line in metrics.csv needs to be understood alone."""
        return {}

    @abstractmethod
    def error_blocks(self, answers: Any, methods: Mapping[str, Any], note: str = "") -> Iterable[Block]:
        """`methods` has the metrics to plot together, by their labels."""

    def probability_blocks(self) -> Iterable[Block]:
        return []

    @property
    def leading(self) -> list[str]:
        """The measures that the user asked for, which make the headline. Methods are compared by the last."""
        return ["score" if "score" in self.measures and self.metrics.score is not None else self.metrics.FIGURES[0]]

    def guessing(self) -> tuple[float | None, str]:
        """What a guess gets by the last leading measure, and a sentence on how it guesses."""
        guessed = getattr(self.metrics.baseline, self.leading[-1])
        return guessed, f"Guessing always answers the {self.guess_name}, {self.guess}."

    def headline(self, rows: str, values: Mapping[str, float | None] | None = None) -> str:
        """`values` take the place of the metrics' own."""
        leading = {key: self.measures[key] for key in self.leading}
        values = values or {key: getattr(self.metrics, key) for key in leading}
        claim = " and ".join(f"{each.show(values[key])} {each.word}" for key, each in leading.items())
        last = leading[self.leading[-1]]
        guessed = last.show(self.guessing()[0]) + f" {last.word}" * (len(leading) > 1)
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
        return [Paragraph(f"Measured on {rows}.{sure} {self.guessing()[1]}"), *warnings]

    def column(self, key: str) -> Column:
        return Column.number(capitalised(self.measures[key].word), key, self.measures[key].show)

    def table(self, figures: Mapping[str, Record] | None = None, headings: Record | None = None) -> list[Block]:
        """The measures that the headline lacks; metrics.csv has all.

        An evaluation gives its own `figures` for each measure, and `headings` for those of their keys that are shown.
        """
        metrics, guessed = self.metrics, f"{self.guess_name.replace(' ', '_')}_value"
        figures = figures or {key: {"value": getattr(metrics, key), **ends(metrics, key)} for key in self.measures}
        records = {
            key: {"measure": f"score ({metrics.scoring})" if key == "score" else key, **figures[key]}
            | {guessed: getattr(metrics.baseline, key, None), **self.context(key)}
            for key in self.measures
        }
        own, leading = self.measures.items(), [self.measures[key].word for key in self.leading]
        lines = {each.word: records[key] | each._asdict() | {"ends": metrics.intervals.get(key)} for key, each in own}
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
            self.basis,
            "Means over the folds; the genetic search's (GA) have a deviation and an interval." * bool(headings),
            f"{MISSING}: these rows cannot give it." * any(getattr(metrics, key) is None for key in self.measures),
            "Each figure weighs the rows; counts of rows do not." * metrics.weighted,
        ]
        return [RecordTable(shown, columns, note=" ".join(filter(None, notes))), csv_only("metrics", records.values())]


def ends(metrics: Any, key: str, prefix: str = "") -> dict[str, float | None]:
    """Of a measure's interval."""
    low, high = metrics.intervals.get(key, (None, None))
    return {f"{prefix}low": low, f"{prefix}high": high}


def with_verdicts(verdicts: Sequence[str], claim: str) -> str:
    """A figure must not stand alone where an answer without a model does as well."""
    return capitalised(f"{'; '.join(verdicts)}: {claim}" if verdicts else claim)
