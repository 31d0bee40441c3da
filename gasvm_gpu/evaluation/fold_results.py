"""What the outer folds say, each and together. `to_dict` gives strict JSON, with no NaN."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata, wilcoxon
from scipy.stats import t as student

from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.identity import described
from gasvm_gpu.core.json_types import as_json, picked
from gasvm_gpu.core.problem import Floats
from gasvm_gpu.driver.steps import State
from gasvm_gpu.evaluation.holdout import Fold
from gasvm_gpu.evaluation.results import Design, FrontPoint, HeldOut, Importance, MethodFit, Provenance
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.model.fitted import within_cost
from gasvm_gpu.notebook import notebook_view
from gasvm_gpu.targets.scoring import CONFIDENCE, Scoring, Spread, spread

Place = tuple[int, int, Split]  # the repeat and the fold within it, both from 1, and its rows

_FEWEST_FOR_SIGNIFICANCE = 6  # five folds that all point one way give Wilcoxon's p = 0.0625
_MOST_ENUMERATED = 13  # gaps, of which every choice of signs is tried
_COST_LEVELS = 12
OPTIMISTIC = (
    "The paper protocol is optimistic: the search and the grid chose their winners on the test rows that these "
    "figures come from. For the accuracy to expect on new rows, use the nested protocol."
)


class FoldResult:
    """One outer fold, from its record. `trained` are its training rows after a Pipeline's steps."""

    def __init__(
        self, place: Place, given: Fold, trained: Rows, record: State, methods: dict[str, MethodFit], recalled: bool
    ) -> None:
        self.repeat, self.fold, _ = place
        self.seed, self.n_train, self.columns = given.settings.random_state, len(given.train), trained.feature_names
        self.methods, self.ga, self.grid = methods, methods["ga"], methods["grid"]
        self.baselines = {name: fit for name, fit in methods.items() if name not in ("ga", "grid")}
        self.fitness, self.history = record["fitness"], pd.DataFrame(record["history"])  # of the GA's search
        self.importance = tuple(Importance(**feature) for feature in record["importance"])  # largest first
        self.front = tuple(map(FrontPoint.of, record["front"]))  # empty under the paper protocol, and in a reproduction
        self.engine, self.notices, self.recalled = record["engine"], record["notices"], recalled

    def to_dict(self) -> dict[str, Any]:
        sizes = {"train_rows": self.n_train, "test_rows": self.ga.metrics.n_rows, "generations": len(self.history)}
        return picked(self, "repeat fold seed") | sizes | picked(self, "fitness ga grid baselines")


class MethodSummary(SimpleNamespace):
    """The GA, the grid or a baseline, over all outer folds.

    It has a `Spread` as `score`, as `n_features`, and under the name of each of the target's measures. `pooled` has
    the metrics of all folds' held-out rows together, with intervals and the baseline.
    """

    @classmethod
    def of(cls, fits: Sequence[MethodFit], tested: Rows, scoring: Scoring) -> Self:
        """`tested` is the table that the folds' test rows come from."""
        rows = tested[np.concatenate([fit.held_out.rows for fit in fits])]
        parts, metrics = [fit.held_out.predictions for fit in fits], [fit.metrics for fit in fits]
        pooled = HeldOut(rows, parts[0].pooled(parts), scoring).metrics
        figures = {name: spread(getattr(each, name) for each in metrics) for name in ("score", *pooled.FIGURES)}
        pooled.in_folds = figures
        return cls(**figures, n_features=spread(len(fit.selected) for fit in fits), pooled=pooled)

    def mean_of(self, measure: str) -> float | None:
        return getattr(self, measure).mean

    def to_dict(self) -> dict[str, Any]:
        return as_json(vars(self))


@dataclass(frozen=True)
class Difference:
    """Over the folds that have both figures. One fold, or gaps that never vary, give no interval."""

    mean: float | None
    low: float | None = None
    high: float | None = None
    p: float | None = None  # two-sided


@dataclass(frozen=True)
class FrontLevel:
    """A point of each fold's front: that of one size or, with costs, the dearest within a limit."""

    cost_limit: float | None
    n_features: float  # this, the cost and the optimistic score are means
    cost: float | None
    optimistic_score: float | None
    score: Spread  # on the folds' test rows, by `scoring`
    accuracy: Spread
    validated_score: float | None = None  # a mean


@dataclass(frozen=True)
class FeatureUse:
    name: str
    n_chosen: int  # folds
    share: float  # of the folds
    importance: float | None  # the mean over the folds that chose it


class Evaluation:
    """What `evaluate` gives: the GA, the grid and any baselines, over the outer folds."""

    def __init__(
        self, design: Design, folds: Sequence[FoldResult], scoring: Scoring, split: str, provenance: Provenance
    ) -> None:
        self.protocol, self.scoring, self.provenance = design.protocol, scoring.name, provenance
        self.folds, self.split = tuple(folds), split  # `split` says in words what they are
        fits = {name: [fold.methods[name] for fold in folds] for name in folds[0].methods}
        tested = design.test or design.rows
        self.methods = {name: MethodSummary.of(each, tested, scoring) for name, each in fits.items()}
        self.ga, self.grid = self.methods["ga"], self.methods["grid"]
        self.baselines = {name: self.methods[name] for name in folds[0].baselines}
        self.baseline_models: dict[str, str] = described(design.baselines)  # a usual one's name, or the user's repr
        self.steps = tuple(described(step) for _, step in design.steps)  # of a Pipeline, before the search
        self.wilcoxon_p, self.wilcoxon_note = compare(folds)
        self.features, self.front = feature_use(folds), front_levels([fold.front for fold in folds])
        # A column that no search could choose, such as a constant one, would count as steadily left out.
        usable = pd.Index([name for fold in folds for name in fold.grid.selected]).unique()
        self.stability = stability(np.array([usable.isin(fold.ga.selected) for fold in folds]))
        self.caveat = OPTIMISTIC if self.protocol == "paper" else None  # every view shows this
        self.verdicts: list[str] = self.ga.pooled.verdicts  # why the GA's models are of no use, if they are not
        self._measures = "score", *self.ga.pooled.FIGURES
        self.notices: tuple[str, ...] = ()  # already given as warnings

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """The GA's figure less each other method's, by method and then by measure."""
        overlap = float(np.mean([fold.ga.metrics.n_rows / fold.n_train for fold in self.folds]))

        def lead(method: str, key: str) -> Difference:
            if method == "covariates" and all(f.ga.selected == f.baselines[method].selected for f in self.folds):
                return Difference(0.0, 0.0, 0.0, 1.0)  # no column was added, so none has gained anything
            ours, theirs = self.figures("ga", key), self.figures(method, key)
            return difference(ours, theirs, overlap, self.ga.pooled.errorless(key))

        return {method: {key: lead(method, key) for key in self._measures} for method in list(self.methods)[1:]}

    @cached_property
    def by_repeat(self) -> dict[str, dict[str, list[float | None]]]:
        """Each repeat's mean, by method and then by measure. A repeat has its own folds and its own seeds."""
        repeats = range(1, self.folds[-1].repeat + 1)
        return {
            method: {key: [spread(self.figures(method, key, each)).mean for each in repeats] for key in self._measures}
            for method in self.methods
        }

    def figures(self, method: str, measure: str, repeat: int | None = None) -> list[float | None]:
        return [getattr(fold.methods[method].metrics, measure) for fold in self.folds if repeat in (None, fold.repeat)]

    def to_dict(self) -> dict[str, Any]:
        return {
            "optimistic": self.caveat is not None,
            **picked(self, "protocol caveat verdicts scoring split ga grid baselines differences by_repeat"),
            **picked(self, "wilcoxon_p wilcoxon_note stability features front folds notices"),
            **self.provenance.to_dict(),
        }

    _repr_html_ = notebook_view

    def __repr__(self) -> str:
        key = self.ga.pooled.FIGURES[0]
        figures = (f"{name} {key} {np.float64(each.mean_of(key)):.3f}" for name, each in self.methods.items())
        protocol = self.protocol + " (optimistic)" * bool(self.caveat)
        return f"<Evaluation, {protocol}, {self.split}: {', '.join([*self.verdicts, *figures])}>"


def difference(
    ours: Sequence[float | None], theirs: Sequence[float | None], overlap: float, errorless: float | None = None
) -> Difference:
    """The corrected t-test of Nadeau and Bengio (2003). `overlap` is a fold's test rows over its training rows.

    Folds share training rows, so the variance of their mean does not fall to 0 with more folds or repeats.
    A measure with an `errorless` value is tested by the logarithm of the ratio of the two mean errors: an error varies
    in proportion to its size, so on their own scale the worse a method is, the less clearly it would lose.
    """
    pairs = np.array([pair for pair in zip(ours, theirs, strict=True) if None not in pair]).reshape(-1, 2)
    gaps = pairs[:, 0] - pairs[:, 1]
    if len(gaps) < 2:
        return Difference(spread(gaps).mean)
    mean, freedom = float(gaps.mean()), len(gaps) - 1
    errors = np.abs(pairs - (errorless or 0))
    if by_ratio := errorless is not None and errors.any(axis=0).all():
        sizes = errors.mean(axis=0)
        terms = (errors / sizes) @ (1, -1)  # the delta method
        centre = np.sign(mean) * abs(np.log(sizes[0] / sizes[1]))
    else:
        terms, centre = gaps, mean
    if np.ptp(terms) <= 1e-12 * (1 if by_ratio else np.abs(pairs).max()):
        return Difference(mean, p=None if gaps.any() else 1.0)
    error = terms.std(ddof=1) * np.sqrt(1 / len(gaps) + overlap)
    ends = np.array(student.interval(CONFIDENCE, freedom, centre, error))
    if by_ratio:  # the gap between two errors with that ratio, and with the geometric mean of these two
        ends = 2 * np.sqrt(sizes[0]) * np.sqrt(sizes[1]) * np.sinh(ends / 2)
    return Difference(mean, float(ends[0]), float(ends[1]), float(2 * student.sf(abs(centre) / error, freedom)))


def compare(folds: Sequence[FoldResult]) -> tuple[float, str | None]:
    """Wilcoxon's two-sided p for the GA's scores against the grid's, and what to know when reading it.

    Repeats use the same rows again, so pooling them would make any gap significant in the end.
    """
    repeats = [_gaps(members) for _, members in groupby(folds, lambda fold: fold.repeat)]
    p = float(np.median([signed_rank_p(gaps[gaps != 0]) for gaps in repeats]))
    notes = ["the median over the repeats"] if len(repeats) > 1 else []
    if not any(len(gaps) for gaps in repeats):
        notes = ["no fold has a score, so p is given as 1"]
    elif not any(gaps.any() for gaps in repeats):
        notes = ["the GA and the grid tie in every fold, so p is given as 1"]
    elif max(map(np.count_nonzero, repeats)) < _FEWEST_FOR_SIGNIFICANCE:
        notes.append(f"they differ in fewer than {_FEWEST_FOR_SIGNIFICANCE} folds, too few to show a difference")
    tested = np.concatenate([fold.ga.held_out.rows for fold in folds if fold.repeat == folds[0].repeat])
    if p < 1 and len(np.unique(tested)) < len(tested):
        notes.append("the folds share test rows, which makes p too small")
    return p, "; ".join(notes) or None


def signed_rank_p(gaps: Floats) -> float:
    """Of gaps that are not zero. Where few have ties, SciPy takes seconds to try every choice of signs."""
    if len(gaps) > _MOST_ENUMERATED:
        return float(wilcoxon(gaps).pvalue)
    ranks, signs = rankdata(np.abs(gaps)), np.array(list(product((1, -1), repeat=len(gaps))))
    return float(np.mean(np.abs(signs @ ranks) >= abs(np.sign(gaps) @ ranks)))


def feature_use(folds: Sequence[FoldResult]) -> tuple[FeatureUse, ...]:
    """Every input column, the most often chosen first."""
    falls: dict[str, list[float | None]] = {name: [] for fold in folds for name in fold.columns}
    for fold in folds:
        for feature in fold.importance:
            falls[feature.name].append(feature.mean)
    uses = (FeatureUse(name, len(own), len(own) / len(folds), spread(own).mean) for name, own in falls.items())
    return tuple(sorted(uses, key=lambda use: (-use.n_chosen, -(use.importance or 0))))


def stability(chosen: NDArray[np.bool_]) -> float | None:
    """The index of Nogueira, Sechidis and Brown (2018), for (folds, features that could be chosen)."""
    if len(chosen) < 2:
        return None
    by_chance = chosen.mean() * (1 - chosen.mean())
    return float(1 - chosen.var(axis=0, ddof=1).mean() / by_chance) if by_chance else 1.0


def _gaps(folds: Iterable[FoldResult]) -> Floats:
    """Rounded, so that gaps which are equal but for floating point share a rank."""
    pairs = [(fold.ga.metrics.score, fold.grid.metrics.score) for fold in folds]
    scores = np.array([pair for pair in pairs if None not in pair]).reshape(-1, 2)
    size = np.abs(scores).max(initial=0)  # a regression's may be in any unit
    return np.round((scores[:, 0] - scores[:, 1]) / (1.0 if 1e-3 < size <= 1 else size or 1.0), 12)


def front_levels(fronts: Sequence[Sequence[FrontPoint]]) -> tuple[FrontLevel, ...]:
    """Over the folds' fronts. Only levels that every fold reaches are given, since folds differ more than levels do."""
    if not all(fronts):
        return ()
    if fronts[0][0].cost is None:
        by_size = [{point.n_features: point for point in front} for front in fronts]
        sizes = sorted(set(by_size[0]).intersection(*by_size))
        return tuple(_level(None, [points[size] for points in by_size]) for size in sizes)
    costs = [np.array([point.cost for point in front]) for front in fronts]
    reached = np.unique(np.concatenate(costs))
    reached = reached[reached >= max(each[0] for each in costs)]
    limits = np.unique(np.quantile(reached, np.linspace(0, 1, _COST_LEVELS), method="nearest")).tolist()
    return tuple(
        _level(limit, [front[within_cost(each, limit).sum() - 1] for front, each in zip(fronts, costs, strict=True)])
        for limit in limits
    )


def _level(cost_limit: float | None, points: Sequence[FrontPoint]) -> FrontLevel:
    names = ("n_features", "cost", "optimistic_score", "validated_score")
    means = {name: spread(getattr(point, name) for point in points).mean for name in names}
    scores = {name: spread(getattr(point, name) for point in points) for name in ("score", "accuracy")}
    return FrontLevel(cost_limit, **means, **scores)  # type: ignore[arg-type]
