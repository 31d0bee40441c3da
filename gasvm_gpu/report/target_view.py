"""How good a model's answers are, in words and tables. Each kind of target has a subclass in a module of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from gasvm_gpu.evaluation.results import HeldOut
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.report.content import Block, Column, Export, Highlight, Paragraph, Record, RecordTable
from gasvm_gpu.report.formats import Format, headline_format, name, score_name, whole
from gasvm_gpu.report.tally import Tally
from gasvm_gpu.targets.scoring import CONFIDENCE
from gasvm_gpu.wording import counted

INTERVAL = f"{CONFIDENCE:.0%} interval"
OWN_COLUMNS = "For this, where the columns were many for the rows, each fold used columns that were chosen without it."


class Measure(NamedTuple):
    label: str  # in a table
    word: str  # in a sentence
    show: Format
    meaning: str


class TargetView(ABC):
    """An instance shows one set of metrics. A measure is known by its attribute in them, such as "auc" or "score"."""

    tally: ClassVar[type[Tally]]
    second: str  # the measure that is shown after the leading ones
    guess_name: ClassVar[str]  # what the baseline always answers
    no_figure: ClassVar[str]  # completes "the rows ...", where they cannot give a figure
    machine: ClassVar[str]  # this and the next two are phrases for the methods
    folds: ClassVar[str]
    linear_baseline: ClassVar[str]

    def __init__(self, metrics: Any) -> None:
        self.metrics, self.measures, scoring = metrics, self._measures(metrics), metrics.scoring
        if scoring != metrics.FIGURES[0]:
            meaning = "The measure that the search went by"
            score = Measure(f"Score ({name(scoring)})", score_name(scoring), headline_format(scoring), meaning)
            self.measures = {**self.measures, "score": score}
            if self.leading == ["score"] and score.word == self.word(self.second):
                self.second = metrics.FIGURES[0]

    @staticmethod
    @abstractmethod
    def _measures(metrics: Any) -> Mapping[str, Measure]: ...

    @staticmethod
    @abstractmethod
    def target_in_words(description: Record) -> str:
        """From what `describe` says of a table."""

    @staticmethod
    @abstractmethod
    def model_summary(model: FittedModel) -> tuple[dict[str, Any], dict[str, str]]:
        """What only this kind of model has: for JSON, and as facts for people."""

    @staticmethod
    @abstractmethod
    def fit_sentences(settings: Record, classes: Sequence[Any], whose: str) -> Iterator[str]:
        """For the methods: how the final model was fitted."""

    @abstractmethod
    def interval_sentence(self, pooled: str, counting: str) -> str:
        """For the methods. Both arguments are clauses, and may be empty."""

    @property
    @abstractmethod
    def guess(self) -> str:
        """The baseline's answer."""

    @property
    @abstractmethod
    def basis(self) -> str:
        """A note under the table of measures."""

    @abstractmethod
    def _context(self, key: str) -> Record:
        """What a measure's line in metrics.csv needs to be understood alone."""

    @abstractmethod
    def error_blocks(self, answers: Any, methods: Mapping[str, Any], note: str = "") -> list[Block]:
        """How the model errs. `methods` has the metrics to plot together, by their labels."""

    def probability_blocks(self) -> list[Block]:
        return []

    @property
    def leading(self) -> list[str]:
        """The measures that the user asked for, which lead the report. Methods are compared by the last."""
        return ["score" if "score" in self.measures and self.metrics.score is not None else self.metrics.FIGURES[0]]

    def word(self, key: str) -> str:
        return self.measures[key].word

    def shown(self, key: str, value: float | None) -> str:
        return self.measures[key].show(value)

    def interval(self, key: str) -> str:
        """Empty for a measure that has none."""
        if not (ends := self.metrics.intervals.get(key)):
            return ""
        count, unit = self.metrics.interval_count, self.metrics.interval_unit
        counting = "" if unit == "rows" else f", counting {whole(count)} {unit}"
        return f"{INTERVAL} {self.shown(key, ends[0])} to {self.shown(key, ends[1])}{counting}"

    def figure(self, key: str) -> str:
        value, interval = self.shown(key, getattr(self.metrics, key)), self.interval(key)
        return f"{self.word(key)} is {value}" + (f" ({interval})" if interval else "")

    def claim(self, value_of: Callable[[str], float | None]) -> str:
        return " and ".join(f"{self.shown(key, value_of(key))} {self.word(key)}" for key in self.leading)

    def against_guessing(self) -> str:
        return f"Always guessing the {self.guess_name}, {self.guess}, gives {self.guessing_highlights()[0].value}."

    def guessing_highlights(self) -> list[Highlight]:
        (key,) = self.leading
        return [Highlight(self.shown(key, getattr(self.metrics.baseline, key)), "Guessing", f"always {self.guess}")]

    def in_words(self, which_rows: str = "", also: Sequence[str] = ()) -> list[Paragraph]:
        keys, usual = [*self.leading, *also], self.metrics.FIGURES[0]
        text = f"On {counted(self.metrics.n_rows, 'row')}{which_rows}, {' and '.join(map(self.figure, keys))}. "
        text += self.against_guessing() + ("" if usual in keys else f" Its {self.figure(usual)}.")
        return [Paragraph(text), *self.warnings()]

    def warnings(self) -> list[Paragraph]:
        return [Paragraph.warning(f"{flaw.reason}.") for flaw in self.metrics.flaws]

    def table(self) -> list[Block]:
        def interval(row: Record) -> str:
            return "" if row["low"] is None else f"{row['show'](row['low'])} to {row['show'](row['high'])}"

        columns = [Column("Result", lambda row: row["show"](row["value"])), Column(INTERVAL, interval)]
        return self.table_of(lambda key: {"value": getattr(self.metrics, key), **ends(self.metrics, key)}, columns)

    def table_of(self, figures: Callable[[str], Record], columns: list[Column], note: str = "") -> list[Block]:
        """`figures` gives a measure's values. `columns` find them in a record, and the format under "show"."""
        metrics, guessed, narrow = self.metrics, f"{self.guess_name.replace(' ', '_')}_value", len(columns) < 4
        records = [
            {"measure": f"score ({metrics.scoring})" if key == "score" else key}
            | {**figures(key), guessed: getattr(metrics.baseline, key, None), **self._context(key)}
            for key in self.measures
        ]
        lines = [record | each._asdict() for record, each in zip(records, self.measures.values(), strict=True)]

        def baseline(row: Record) -> str:
            return "" if row[guessed] is None else row["show"](row[guessed])

        guessing = Column(
            f"Guessing the {self.guess_name}", baseline, short=self.guess_name.capitalize(), terminal=narrow
        )
        meaning = [Column.text("Meaning", "meaning", terminal=False)] if narrow else []
        notes = [note, self.basis, "Each figure weighs the rows; counts of rows do not." if metrics.weighted else ""]
        columns = [Column.text("Measure", "label"), *columns, guessing, *meaning]
        return [RecordTable(lines, columns, note=" ".join(filter(None, notes))), Export("metrics", records)]

    def prediction_records(self, held_out: HeldOut) -> Iterator[dict[str, Any]]:
        answers = held_out.predictions
        columns = {"row": held_out.row_ids, **self.tally.truth_column(answers), **self.tally.answer_columns(answers)}
        for values in zip(*(column.tolist() for column in columns.values()), strict=True):
            yield dict(zip(columns, values, strict=True))


def ends(metrics: Any, key: str, prefix: str = "") -> Record:
    """Of a measure's interval."""
    low, high = metrics.intervals.get(key, (None, None))
    return {f"{prefix}low": low, f"{prefix}high": high}


def headline(verdicts: Sequence[str], claim: str) -> str:
    """A figure must not stand alone where an answer without a model does as well."""
    return f"{'; '.join(verdicts).capitalize()}: {claim}" if verdicts else claim
