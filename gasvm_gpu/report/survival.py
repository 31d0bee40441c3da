"""All that reports do differently for times to an event."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from gasvm_gpu.report.content import Axis, Block, Colour, Column, Plot, Record, RecordTable, Series, csv_only
from gasvm_gpu.report.formats import decimal, in_units, whole
from gasvm_gpu.report.target_view import OWN_COLUMNS, Columns, Measure, TargetView
from gasvm_gpu.targets.survival import Risks, kaplan_meier

_GROUPS: dict[str, Colour] = {"Low risk": "blue", "Middle risk": "orange", "High risk": "red"}
_COUNTED_TIMES = 5


class SurvivalView(TargetView):
    MEASURES: ClassVar = {
        "concordance": Measure("concordance", decimal, "Harrell's: pairs of rows that are put in the right order"),
        "uno_concordance": Measure("Uno's concordance", decimal, "The same, corrected for censoring"),
    }
    guess_name, guess, folds = "same risk", "whatever the row", "event-stratified"
    machine = "support vector regression for censored times (Shivaswamy et al., 2007)"
    linear_baseline = "ridge Cox regression"

    @staticmethod
    def answer_columns(answers: Risks) -> Columns:
        return {"risk": answers.predicted}

    @staticmethod
    def truth_column(answers: Risks) -> Columns:
        return {"time": answers.truth["time"], "event": answers.truth["event"] * 1}

    @staticmethod
    def target_in_words(description: Record) -> str:
        low, high = (in_units(description["values"][key]) for key in ("min", "max"))
        return f"a time from {low} to {high}, which ends in the event in {whole(description['events'])} rows"

    @staticmethod
    def fit_sentences(settings: Record, classes: Sequence[Any]) -> Iterator[str]:
        yield "Each fit was to the standardised logarithm of time, and a censored row counted only if predicted early."
        yield f"Chances of being free of the event came from a Cox model of out-of-fold ranks. {OWN_COLUMNS}"

    def interval_sentence(self, pooled: str, counting: str) -> str:
        both = "Concordance (Harrell et al., 1982) and its form for heavy censoring (Uno et al., 2011)"
        return f"{both}{pooled} got 95% intervals from the rows' influences, on the logit scale{counting}."

    def error_blocks(self, answers: Risks, methods: Mapping[str, Any], note: str = "") -> Iterator[Block]:
        """Kaplan-Meier curves of the rows' thirds by risk, and the numbers at risk."""
        answers = answers[answers.weights > 0] if answers.weights.any() else answers
        third = np.searchsorted(np.quantile(answers.predicted, [1 / 3, 2 / 3]), answers.predicted)
        ends = np.linspace(0, answers.truth["time"].max(), _COUNTED_TIMES, endpoint=False)
        marks = {f"at_risk_{time:g}": time for time in (float(f"{end:.2g}") for end in ends)}
        series, counts, points = list[Series](), list[Record](), list[Record]()
        for index in np.unique(third):
            (label, colour), own = list(_GROUPS.items())[index], answers[third == index]
            times, shares = kaplan_meier(own.truth, own.weights)
            series.append(Series(np.r_[0, times.repeat(2)], np.r_[1, shares].repeat(2)[:-1], label, colour))
            points += ({"group": label, "time": x, "event_free": y} for x, y in zip(times, shares, strict=True))
            at_risk = {key: np.count_nonzero(own.truth["time"] >= time) for key, time in marks.items()}
            counts.append({"group": label, "events": np.count_nonzero(own.truth["event"]), **at_risk})
        axes, note = (Axis("Time"), Axis("Free of the event", "unit")), f"Thirds of the rows, by risk. {note}".strip()
        yield Plot("Kaplan-Meier curves", *axes, series, note, "survival", half=True)
        columns = [Column.text("Group", "group"), Column.number("Events", "events")]
        columns += [Column.number(f"At {time:g}", key) for key, time in marks.items()]
        yield RecordTable(counts, columns, "Numbers at risk", csv="at_risk", half=True)
        yield csv_only("survival", points)
