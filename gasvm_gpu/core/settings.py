"""Every parameter of a search, declared once. The estimator, the flags, the help and the docs are made from this.

It imports nothing heavy, since `gasvm --help` reads it.
"""

# ruff: noqa: RUF009 - each call in the class body below returns a dataclass field

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, Self

GPU_ENGINES = ("cuda", "cuml")
ENGINE_NAMES = (*GPU_ENGINES, "cpu", "sklearn")
CLASSIFICATION, REGRESSION, SURVIVAL = "classification", "regression", "survival"
KERNELS, _AUTO_KERNELS = ("rbf", "laplace", "poly", "linear"), ("rbf", "laplace", "linear")
AUTO_GENERATIONS, GENETIC_POPULATION = 25, 100
UNCONSTRAINED: dict[str, Any] = dict.fromkeys(
    ("feature_costs", "keep_features", "covariates", "feature_groups", "max_features", "max_fdr", "bands")
)
_SAME = object()


class Span(NamedTuple):
    """The numbers between two ends, of which None is no end."""

    low: float | None
    high: float | None = None
    whole: bool = True
    open: bool = False  # without the ends themselves


class WithMethod(NamedTuple):
    name: str


# How a value is typed on the command line. PLAIN is a number, a word, or "none".
Syntax = Enum("Syntax", "PLAIN TEXT SWITCH FILE RANGE WORDS COLUMNS COLUMN_GROUPS LABEL LABEL_WEIGHTS")


@dataclass(frozen=True)
class Declaration:
    section: str
    default: Any
    allowed: list[Any]  # each a Span, a set of words, a WithMethod, or a constraint as scikit-learn writes them
    usage: str | None  # the flag and what follows it
    help: str
    python: str = ""  # what only a Python caller needs to know
    syntax: Syntax = Syntax.PLAIN
    typed: str = ""  # the values that can be typed, where `allowed` does not say it plainly
    paper: Any = _SAME  # in `paper()`
    steers: bool = True  # a resumed search must have the same value
    task: str | None = None  # the one that it applies to, if not both

    @property
    def flag(self) -> str:
        return (self.usage or "").split()[0].split("/")[0]


def _setting(section: str, default: Any, *arguments: Any, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(section, default, *arguments, **more)})


_search, _chromosome, _fitness, _features, _model, _running = (
    partial(_setting, section) for section in ("Search", "Chromosome", "Fitness", "Features", "Model", "Running")
)
_COUNT, _RATE, _WEIGHT, _AUTO = Span(1), Span(0, 1, whole=False), Span(0, 1e6, whole=False), {"auto"}
_COLUMNS = ["array-like", str, None]


# fmt: off
@dataclass(frozen=True, eq=False)
class Settings:
    strategy: Any = _search(
        "auto", [{"auto", "genetic"}, WithMethod("ask")], "--strategy NAME",
        "auto evolves on islands, and validates on rows that they have not seen. genetic evolves on all rows.",
        "Or a `Strategy` of your own.", paper="genetic")
    population_size: int | str = _search(
        "auto", [Span(2), _AUTO], "--population N|auto",
        "Chromosomes in a generation, on each island. auto is 16 to 30, and for genetic 100.", paper=500)
    max_generations: int | str = _search(
        "auto", [_COUNT, _AUTO], "--generations N|auto",
        "auto stops once the validated score gains no more, and at 25 at the latest.", paper=600, steers=False)
    patience: int | None = _search(
        None, [_COUNT, None], "--patience N|none", "Stop after this many generations without a gain.", paper=100)
    max_time: float | None = _search(
        None, [Span(0, whole=False, open=True), None], "--max-time SECONDS",
        "For the search and the final fit together. Reading and compilation come on top.", steers=False)
    selection: str = _search(
        "tournament", [{"tournament", "roulette"}], "--selection NAME", "tournament or roulette.", paper="roulette")
    crossover: str = _search(
        "uniform", [{"uniform", "one_point"}], "--crossover NAME", "uniform or one_point.", paper="one_point")
    crossover_rate: float = _search(
        0.7, [_RATE], "--crossover-rate RATE", "The chance that two parents cross.", paper=0.7)
    mutation_rate: float | str = _search(
        "auto", [_RATE, _AUTO], "--mutation-rate RATE|auto",
        "The chance that a bit flips. auto drops and adds half a feature on average.", paper=0.02)
    n_elites: int = _search(
        1, [Span(0)], "--n-elites N", "The fittest, which pass on unchanged.", paper=1)
    initial_density: float | str = _search(
        "auto", [_RATE, _AUTO], "--initial-density RATE|auto",
        "The chance that a feature starts on. auto favours those that filters rank high.", paper=0.5)

    C_range: tuple[float, float] | str = _chromosome(
        "auto", ["array-like", _AUTO], "--C-range LOW,HIGH|auto",
        "Such as 0.1,100 or 2^-5,2^15. auto is 2^-5 to 2^10, and higher where the columns are nearly equal.",
        syntax=Syntax.RANGE, paper=(2.0**-5, 2.0**15))
    gamma_range: tuple[float, float] | str = _chromosome(
        "auto", ["array-like", _AUTO], "--gamma-range LOW,HIGH|auto",
        "auto is relative to the summed variance of a chromosome's columns.",
        syntax=Syntax.RANGE, paper=(2.0**-15, 2.0**3))
    epsilon_range: tuple[float, float] | str = _chromosome(
        "auto", ["array-like", _AUTO], "--epsilon-range LOW,HIGH|auto",
        "Regression: errors up to epsilon cost nothing. In the target's units; auto is 0.004 to 1 of its deviation.",
        syntax=Syntax.RANGE, task=REGRESSION)
    parameter_bits: int = _chromosome(
        20, [Span(1, 32)], "--parameter-bits N", "Bits for each of C, gamma and epsilon.", paper=20)
    parameter_scale: str = _chromosome(
        "log", [{"log", "linear"}], "--parameter-scale NAME", "log or linear.", paper="log")

    scoring: Any = _fitness(
        "auto", [str, callable], "--scoring NAME",
        "Of the pooled held-out rows: accuracy, balanced_accuracy, sensitivity_specificity, f1, roc_auc, ... "
        "auto is accuracy, balanced_accuracy for unequal classes, or roc_auc if a threshold is asked for. "
        "For a regression r2, which is its default, neg_mean_absolute_error, ...",
        "Or a `make_scorer` object that needs no probabilities.", typed="a name", paper="sensitivity_specificity")
    accuracy_weight: float = _fitness(
        1.0, [_WEIGHT], "--accuracy-weight W", "The weight of the score.", paper=0.8)
    feature_weight: float | str = _fitness(
        "auto", [_WEIGHT, _AUTO], "--feature-weight W|auto",
        "The weight of the feature term. auto is 0.03, or 0.003 in a narrow regression; with costs, 0.06 for the cost "
        "and 0.06 for the size.", paper=0.2)
    feature_penalty: str = _fitness(
        "linear", [{"linear", "reciprocal"}], "--feature-penalty NAME",
        "linear subtracts the subset's share of the cost; reciprocal adds 1 / cost.", paper="reciprocal")
    feature_costs: Any = _fitness(
        None, [Mapping, "array-like", str, os.PathLike, None], "--feature-costs FILE", "A table of name and cost.",
        "Or a mapping, or an array.", Syntax.FILE)
    cv: Any = _fitness(
        5, ["cv_object"], "--cv N", "Stratified, shuffled folds that score a chromosome.",
        "Or a splitter, or a list of splits.", typed="a whole number in the range [2, inf) or None", paper=5)
    resample_folds: bool = _fitness(
        True, ["boolean"], "--resample-folds/--no-resample-folds", "New folds in each generation.",
        syntax=Syntax.SWITCH, paper=False)
    independent_rows: bool = _fitness(
        False, ["boolean"], "--independent-rows/--no-independent-rows",
        "Split at random, without looking for copies, a subject's rows or a series in time.",
        syntax=Syntax.SWITCH, paper=True)
    sample_size: int | str | None = _fitness(
        "auto", [Span(50), _AUTO, None], "--sample-size N|auto|none",
        "Rows that score the generations on a large table.", paper=None)
    class_weight: Any = _fitness(
        "auto", [Mapping, {"auto", "balanced"}, None], "--class-weight WEIGHTS",
        "balanced, none, or as in bad=5,good=1. auto is balanced if a class has under a third of the rows of the "
        "largest, unless the score is accuracy.", "As for `SVC`.", Syntax.LABEL_WEIGHTS, paper=None,
        task=CLASSIFICATION)
    pos_label: Any = _fitness(
        None, [Hashable], "--pos-label LABEL", "The positive class; else the second in order.",
        syntax=Syntax.LABEL, task=CLASSIFICATION)

    max_features: int | None = _features(
        None, [_COUNT, None], "--max-features N", "Select at most this many columns.")
    keep_features: Any = _features(
        None, _COLUMNS, "--keep-features COLUMNS", "Always selected.", "Names, or positions from 0.", Syntax.COLUMNS)
    covariates: Any = _features(
        None, _COLUMNS, "--covariates COLUMNS", "Always selected, and the other columns must add to them.",
        syntax=Syntax.COLUMNS)
    max_fdr: float | None = _features(
        None, [Span(0, 1, whole=False, open=True), None], "--max-fdr RATE",
        "Select the columns within this false discovery rate, such as 0.1. There may be none.")
    feature_groups: Any = _features(
        None, ["array-like", Mapping, None], "--feature-groups COLUMNS",
        "Selected together or not at all. Repeat for each group.", "A list of lists.", Syntax.COLUMN_GROUPS)
    categorical_features: Any = _features(
        None, _COLUMNS, "--categorical-features COLUMNS", "Categories that are coded as numbers.",
        syntax=Syntax.COLUMNS)
    bands: int | None = _features(
        None, [_COUNT, None], "--bands N", "Cut the spectrum into N bands of neighbours, each selected whole.")
    preprocess: Any = _features(
        None, _COLUMNS, "--preprocess STEPS", "In order, of log2, snv, msc and derivative, as in snv,derivative.",
        "Or a list.", Syntax.WORDS)
    spectrum: Any = _features(
        None, _COLUMNS, "--spectrum COLUMNS", "What bands and preprocessing apply to. By default, the numbers.",
        syntax=Syntax.COLUMNS)

    kernel: Any = _model(
        "auto", [{"auto", *KERNELS}, list, tuple], "--kernel NAMES",
        "rbf, laplace, poly or linear. Of several, the first in that order stays unless another validates clearly "
        "better. auto is all but poly.", syntax=Syntax.WORDS, paper="rbf",
        typed="auto, rbf, laplace, poly or linear, or several with commas between")
    column_weights: str | None = _model(
        "auto", [_AUTO, None], "--column-weights auto|none",
        "auto weighs the columns by how much the model uses them, where that validates clearly better.", paper=None)
    degree: int = _model(
        3, [Span(1, 10)], "--degree N", "The poly kernel is (gamma x.z + coef0)^degree.")
    coef0: float = _model(
        0.0, [Span(0, 100, whole=False)], "--coef0 NUMBER", "Above 0, poly has the lower powers too.")
    final_fit: str = _model(
        "auto", [{"auto", "exact", "low_rank"}], "--final-fit NAME",
        "exact, or low_rank, whose time is linear in the rows. auto is exact up to 50,000 rows in two classes.",
        paper="exact", steers=False)
    scaling: str = _model(
        "auto", [{"auto", "minmax", "robust", "rank"}], "--scaling NAME",
        "minmax, robust or rank. auto keeps minmax unless another validates clearly better.", paper="minmax")
    probability: bool = _model(
        False, ["boolean"], "--probability/--no-probability", "Calibrate, so that predict gives chances.",
        syntax=Syntax.SWITCH, steers=False, task=CLASSIFICATION)
    min_sensitivity: float | None = _model(
        None, [_RATE, None], "--min-sensitivity RATE",
        "Set the threshold so that this share of positive rows is found, such as 0.9.", steers=False,
        task=CLASSIFICATION)
    min_specificity: float | None = _model(
        None, [_RATE, None], "--min-specificity RATE",
        "Set the threshold so that this share of negative rows is cleared.", steers=False, task=CLASSIFICATION)
    threshold: float | None = _model(
        None, [Span(0, 1, whole=False, open=True), None], "--threshold P",
        "Calibrate, and predict the positive class from this probability up.", steers=False, task=CLASSIFICATION)

    engine: str = _running(
        "auto", [{"auto", *ENGINE_NAMES}], "--engine NAME", "auto, cuda, cuml, cpu or sklearn.", steers=False)
    n_jobs: int | None = _running(
        None, [_COUNT, Span(None, -1), None], "--jobs N", "Threads. By default, every core that may be used.",
        steers=False)
    scheduler: Any = _running(
        None, [str, WithMethod("scheduler_info"), None], "--scheduler ADDRESS",
        "Score on this Dask scheduler's workers.", "Or a `distributed.Client`.", Syntax.TEXT, steers=False)
    random_state: Any = _running(
        None, ["random_state"], "--seed N", "Makes the run repeatable.",
        typed="a whole number in the range [0, 4294967295] or None")
    verbose: int = _running(
        0, ["verbose"], None, "Show the engine and the progress on standard error.", steers=False)
    # fmt: on
    task: str = CLASSIFICATION  # no parameter: the estimator's class or the command decides it
    automatic: tuple[str, ...] = ()  # nor is this: the settings that were "auto" until the outcomes settled them

    @property
    def kernel_names(self) -> tuple[str, ...]:
        """The most flexible first, since the columns are searched with it."""
        given = [self.kernel] if isinstance(self.kernel, str) else self.kernel
        given = _AUTO_KERNELS if is_auto(self.kernel) else given
        return tuple(name for name in KERNELS if name in given)

    @property
    def generation_limit(self) -> int:
        return AUTO_GENERATIONS if isinstance(self.max_generations, str) else self.max_generations

    def meaning(self, **values: Any) -> Self:
        """With these values for those of them that are still "auto"."""
        changes = {name: value for name, value in values.items() if is_auto(getattr(self, name))}
        return replace(self, **changes, automatic=(*self.automatic, *changes))

    def with_strategy(self, on_given_rows: bool = False) -> Self:
        """Rows that are given to supply the fitness leave none to validate on, and without those no kernel can win."""
        own = self.meaning(strategy="genetic") if on_given_rows else self
        return own.meaning(kernel="rbf") if own.strategy == "genetic" else own

    def as_given(self) -> Self:
        undone: dict[str, Any] = dict.fromkeys(self.automatic, "auto")
        return replace(self, **undone, automatic=())

    @property
    def meanings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.automatic}

    def parameters(self) -> dict[str, Any]:
        """In the order of scikit-learn's `get_params`."""
        return {name: getattr(self, name) for name in sorted(declared_for(self.task))}


DECLARED: dict[str, Declaration] = {f.name: f.metadata["declaration"] for f in fields(Settings) if f.metadata}
PAPER = {name: each.paper for name, each in DECLARED.items() if each.paper is not _SAME}


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def declared_for(task: str) -> dict[str, Declaration]:
    """Survival is fitted as a regression, and has its settings."""
    tasks = None, REGRESSION if task == SURVIVAL else task
    score = {REGRESSION: "r2", SURVIVAL: "concordance"}.get(task)
    own = {name: each for name, each in DECLARED.items() if each.task in tasks}
    return own | {"scoring": replace(own["scoring"], default=score, paper=score)} if score else own
