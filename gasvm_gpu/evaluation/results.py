"""What a run is given, and what one search hands to its views. `to_dict` gives strict JSON, with no NaN."""

import platform
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from importlib.metadata import version
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu import __version__
from gasvm_gpu.core.identity import described
from gasvm_gpu.core.json_types import as_json, finite, picked
from gasvm_gpu.core.settings import Settings, declared_for
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.encoding import fit_encoding
from gasvm_gpu.features.preprocessing import Preprocessing, numbered_in_order, parse_steps
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.table import Table
from gasvm_gpu.model.fitted import Findings, FittedModel
from gasvm_gpu.svm.vote import class_pairs
from gasvm_gpu.targets.scoring import Scoring, validated_verdicts

_LIBRARIES = ("numba", "numpy", "pandas", "scikit-learn", "scipy")


class MeanSpectrum:
    """Of a run's rows. A report marks the chosen columns on it."""

    def __init__(self, table: Table, preprocessing: Preprocessing) -> None:
        self.names, self.steps = tuple(map(table.name, preprocessing.columns)), preprocessing.steps
        places, numbers = numbered_in_order(self.names)
        self.numbers = numbers if len(places) == len(self.names) else None  # those in the names, such as wavelengths
        raw = preprocessing.read(table, preprocessing.columns, Notices.silent())
        self.raw, self.preprocessed = (pd.DataFrame(each).mean().to_numpy() for each in (raw, preprocessing.apply(raw)))


@dataclass(frozen=True, eq=False)
class Design:
    """What is evaluated, on which folds, and how."""

    rows: Rows
    cv: Any
    repeats: int
    protocol: str
    random_state: Any
    test: Rows | None = None  # the user's own: one fold, in place of `cv`
    with_fronts: bool = True  # the paper protocol never has them, since no rows are left to measure them on
    baselines: Mapping[str, Any] = field(default_factory=dict)  # from `named_baselines`
    steps: Sequence[tuple[str, Any]] = ()  # of a Pipeline, before the search


class Provenance:
    """What it takes to run it again. `started` is a reading of `time.monotonic`."""

    def __init__(self, settings: Settings, rows: Rows, seed: int, engine: str, started: float) -> None:
        parameters = settings.with_strategy().parameters() | {"population_size": settings.as_given().population_size}
        self.settings: dict[str, Any] = described(parameters)  # the estimator's, in JSON's types
        self.changed, self.task, self.seed = changed_settings(settings), settings.task, seed
        self.source: str | None = None  # a command puts the name of its file here
        self.n_rows = len(rows)  # without those of a test file
        self.feature_names, self.data_hash = rows.feature_names, rows.content_hash()
        self.weighted, self.spectrum = rows.target.weighted, mean_spectrum(settings, rows.table)
        # What the folds kept to.
        self.grouped, self.ordered, self.copied = (each is not None for each in (rows.groups, rows.times, rows.copies))
        self.engine, self.versions, self.seconds = engine, versions(), time.monotonic() - started

    def to_dict(self) -> dict[str, Any]:
        return picked(self, "task source data_hash settings seed engine versions seconds")


@dataclass(frozen=True)
class Importance:
    """How far the score by `scoring` falls when a feature is shuffled among the held-out rows."""

    name: str
    mean: float | None  # None where the score is undefined
    std: float | None  # over the shuffles


class HeldOut:
    """A model's answers for rows that it was not trained on."""

    def __init__(self, rows: Rows, predictions: Any, scoring: Scoring) -> None:
        self.rows = rows.positions  # from 0 in X, or in the user's test rows
        self.row_ids = rows.ids  # a DataFrame's index, which for a file is the line; else the positions
        self.predictions = predictions
        # A row that is held out in several repeats, or the rows of one group, count once towards the interval.
        self.metrics = scoring.measure(predictions, rows.positions if rows.units is None else rows.units, rows.unit)


@dataclass(frozen=True, eq=False)
class MethodFit:
    """The winner of the GA or of the grid in one outer fold, or a baseline, and how it did there."""

    selected: tuple[str, ...]  # a baseline has all the columns, unless it is a lasso
    held_out: HeldOut
    threshold: float | None = None  # checkpoints of format 1 lack this, the kernel and epsilon
    tuned: Mapping[str, Any] = field(default_factory=dict)  # what a usual baseline chose. The rest is a winner's
    C: float | None = None
    gamma: float | None = None
    kernel: str = "rbf"
    epsilon: float | None = None
    search_score: float | None = None  # what it was chosen by
    metrics = property(attrgetter("held_out.metrics"))

    def to_dict(self) -> dict[str, Any]:
        own = "tuned" if self.C is None else "C gamma selected kernel epsilon search_score"
        return picked(self, f"{own} threshold") | {"n_features": len(self.selected)} | self.metrics.to_dict()


@dataclass(frozen=True)
class FrontPoint:
    """A row of `front_`, and how it did on held-out rows when trained on the search's."""

    features: tuple[str, ...]
    cost: float | None  # None unless costs were given
    C: float
    gamma: float
    winner: bool
    optimistic_score: float | None
    score: float | None = None  # by `scoring`; None without held-out rows, as is the accuracy
    accuracy: float | None = None
    validated_score: float | None = None  # on the islands' held-out folds; None if the search had no islands
    validated_error: float | None = None
    epsilon: float | None = None  # of a regression, which has no accuracy

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Self:
        return cls(tuple(record["features"]), *(as_json(record.get(each.name)) for each in fields(cls)[1:]))

    @classmethod
    def all_of(cls, model: FittedModel) -> tuple[Self, ...]:
        return tuple(map(cls.of, model.found.front.to_dict("records")))

    @property
    def n_features(self) -> int:
        return len(self.features)

    def to_dict(self) -> dict[str, Any]:
        return as_json({"n_features": self.n_features, **vars(self)})


@dataclass(frozen=True, eq=False)
class PermutationTest:
    p_value: float
    score: float  # of the search on the real outcomes
    null_scores: NDArray[np.float64]  # (permutations,)
    scoring: str
    validated: bool  # else the scores steered their searches, and are all optimistic
    shuffling: str  # in words


@dataclass(frozen=True)
class Gain:
    """Scores on the held-out rows, with the other columns and with the covariates alone."""

    full: float | None
    covariates: float | None
    gain: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, eq=False)
class SearchResult:
    model: FittedModel  # refitted on all rows, except those of a test file
    split: str  # in words, which rows were held out
    n_search_rows: int
    holdout: HeldOut | None  # of the winner as fitted on the search's rows alone
    importance: tuple[Importance, ...]  # of the selected features, largest first; empty without a hold-out
    front: tuple[FrontPoint, ...]
    notices: tuple[str, ...]  # already given as warnings
    provenance: Provenance
    refitted: bool = False  # `model` is not the one behind `holdout`
    covariate_gain: Gain | None = None
    permutation_test: PermutationTest | None = None  # on all rows
    q_values: dict[str, float] | None = None  # by column. With max_fdr on the search's rows, and otherwise on all

    @property
    def found(self) -> Findings:
        return self.model.found

    @property
    def selected(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.model.selected)

    def to_dict(self) -> dict[str, Any]:
        return {
            **model_figures(self.model),
            "verdicts": self.holdout.metrics.verdicts if self.holdout else model_verdicts(self.model),
            **picked(self, "split importance front notices covariate_gain permutation_test q_values"),
            "selection_frequency": selection_frequencies(self.model),
            "evaluations": self.found.evaluations,
            "search_rows": self.n_search_rows,
            "holdout": self.holdout and self.holdout.metrics.to_dict(),
            "history": as_json(self.found.history.to_dict("records")),
            **self.provenance.to_dict(),
        }


def model_figures(model: FittedModel) -> dict[str, Any]:
    found, kernel = model.found, model.machine.kernel
    return {
        **picked(found, "C gamma epsilon"),
        "kernel": kernel.name,
        **(picked(kernel, "degree coef0") if kernel.name == "poly" else {}),
        "weights": weight_records(model),
        "selected": [feature.name for feature in model.selected],
        "column_weights": None if found.column_weights is None else found.column_weights[found.support].tolist(),
        "threshold": model.threshold,
        "validated_score": finite(found.validated[0]),
        "validated_error": finite(found.validated[1]),
        "search_score": finite(found.score),
        "generations": len(found.history),
        **picked(found, "scaling fitness stop"),
    }


def model_verdicts(model: FittedModel) -> list[str]:
    return validated_verdicts(*model.found.validated, model.settings.scoring, len(model.classes))


def selection_frequencies(model: FittedModel) -> dict[str, float | None]:
    """For each selected feature, the share of the islands that chose it."""
    names, found = [feature.name for feature in model.selected], model.found
    if found.frequency is None:
        return dict.fromkeys(names)
    return dict(zip(names, found.frequency[found.support].tolist(), strict=True))


def weight_records(model: FittedModel) -> list[dict[str, Any]] | None:
    """Of a linear model: one for each encoded column and pair of classes. A weight above 0 speaks for `for_class`."""
    if model.machine.kernel.name != "linear":
        return None
    names = [
        f"{feature.name} = {category}" if feature.categories else feature.name
        for feature in model.selected
        for category in (feature.categories or [""])[-feature.width :][: feature.width]
    ]
    classes = described(model.classes)
    sides = [{"for_class": classes[b], "against_class": classes[a]} for a, b in class_pairs(len(classes))] or [{}]
    return [
        {"column": name, **side, "weight": weight}
        for side, weights in zip(sides, model.machine.linear_weights().tolist(), strict=True)
        for name, weight in zip(names, weights, strict=True)
    ]


def changed_settings(settings: Settings) -> dict[str, Any]:
    """Those that the user moved from their defaults, but for the seed and the progress. In JSON's types."""
    given, declared = described(settings.as_given().parameters()), declared_for(settings.task)
    changed = {name: value for name, value in given.items() if value != described(declared[name].default)}
    return {name: value for name, value in changed.items() if name not in ("random_state", "verbose")}


def versions() -> dict[str, str]:
    return {"gasvm-gpu": __version__, "python": platform.python_version(), **{lib: version(lib) for lib in _LIBRARIES}}


def mean_spectrum(settings: Settings, table: Table) -> MeanSpectrum | None:
    """None unless the settings say that the columns are ordered. log2 alone does not."""
    if not settings.bands and settings.spectrum is None and set(parse_steps(settings.preprocess)[0]) <= {"log2"}:
        return None
    preprocessing = fit_encoding(table, settings).preprocessing
    return MeanSpectrum(table, preprocessing) if preprocessing.columns else None
