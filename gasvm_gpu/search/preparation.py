"""From labelled rows and the settings to what a search works on. Bad input is refused here, before any fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import CountMetric
from gasvm_gpu.core.folds import Schedule, weighted_folds
from gasvm_gpu.core.identity import digest, steering
from gasvm_gpu.core.philox import Key, Stream
from gasvm_gpu.core.problem import Candidates, Floats, Folds
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.core.validation import kernel_of
from gasvm_gpu.driver.steps import Compute, Steps
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.preprocessing import bands_of
from gasvm_gpu.features.rows import Rows, Training
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.splits import schedule_folds
from gasvm_gpu.features.suspects import outlier_notices, suspect_columns
from gasvm_gpu.model.final_fit import require_room
from gasvm_gpu.model.fitted import Findings
from gasvm_gpu.search.planning import MANY_DECISIONS, NO_GENE, GeneMap, collinearity_of, make_plan, map_genes, settled
from gasvm_gpu.search.ranking import Ranking, library_for, rank_genes
from gasvm_gpu.search.stage import Stage
from gasvm_gpu.targets.scoring import Scoring
from gasvm_gpu.targets.target import WEIGHTS, Target

AUTO_ROWS, AUTO_ROWS_PER_CLASS = 2000, 150  # a fit sees two classes, so many classes can afford more rows
MOST_ROWS = 50_000  # here a score's standard error is at most 0.23 points, and more rows would not pay
_GROWTH = 3
_WORTH_SAMPLING = 1.5  # a sample is drawn only from this many times its rows
_RARE_CLASS_ROWS = 100
_ROUNDING = 0.02  # the classes' weights in a sample differ by up to this because their counts are whole
_LEAST_VARIANCE = 1e-6  # of a column that is constant within a sample


def sample_sizes(sample_size: int | str | None, n_rows: int, n_classes: int) -> list[int]:
    """The rows that the generations are scored on, then those of each final. One entry means no sampling."""
    if isinstance(sample_size, str):
        size = max(AUTO_ROWS, AUTO_ROWS_PER_CLASS * n_classes)
        if n_rows <= _WORTH_SAMPLING * size:
            return [n_rows]
    elif sample_size is None or sample_size >= n_rows:
        return [n_rows]
    else:
        size = int(sample_size)
    sizes, last = [size], n_rows if n_rows <= _WORTH_SAMPLING * max(size, MOST_ROWS) else max(size, MOST_ROWS)
    while _GROWTH * sizes[-1] * _WORTH_SAMPLING < last:
        sizes.append(_GROWTH * sizes[-1])
    return [*sizes, last]


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a problem's rows. Each keeps its role in every split, so groups and time order still hold."""

    rows: NDArray[np.intp]  # (sampled rows,), rising
    weights: NDArray[np.float64]  # (sampled rows,): they undo a rare class's larger share, in fits and in scores

    @classmethod
    def draw(cls, labels: NDArray[np.int32], size: int, seed: int) -> Self:
        """A larger size gives a sample that holds the smaller one."""
        counts = np.bincount(labels)
        floor = min(_RARE_CLASS_ROWS, max(2, size // (4 * len(counts))))
        taken = np.minimum(counts, np.maximum(np.rint(counts * size / len(labels)).astype(np.intp), floor))
        draws = Key(seed, 0).draws(Stream.FOLDS, np.array([1]), len(labels))[0]  # row 0 deals the folds
        by_class = np.split(np.lexsort((draws, labels)), np.cumsum(counts)[:-1])
        rows = np.sort(np.concatenate([line[:count] for line, count in zip(by_class, taken, strict=True)]))
        return cls(rows, (counts / np.maximum(taken, 1) * len(rows) / len(labels))[labels[rows]])

    def stage(self, whole: Stage) -> Stage:
        problem, schedule, rows = whole.problem, whole.schedule, self.rows
        by_row = {name: getattr(problem, name) for name in ("matrix", "labels", "targets", "censored")}
        problem = replace(problem, **{name: array[rows] for name, array in by_row.items() if array is not None})
        own = replace(schedule, first=self.folds(schedule.first), deal=lambda *deal: self.folds(schedule.deal(*deal)))
        return replace(whole, problem=problem, schedule=own, rows=rows)

    def folds(self, whole: Folds) -> Folds:
        """A split whose held-out rows all lie outside the sample is left out."""
        kept = whole.some_slots(np.isin(whole.slot_row, self.rows), whole.weights[:, self.rows] * self.weights)
        slot_row = np.searchsorted(self.rows, kept.slot_row).astype(np.int32)
        is_even = whole.slot_weight is None and np.ptp(self.weights) < _ROUNDING  # engines count faster without weights
        slot_weight = None if is_even else kept.score_weights * self.weights[slot_row]
        return Folds(np.ascontiguousarray(kept.weights), slot_row, kept.first_slot, slot_weight)


def samples_for(whole: Stage, sample_size: int | str | None, notices: Notices) -> list[Sample]:
    """That of the generations, then those of the finals. A table that needs none has none."""
    problem = whole.problem
    sizes = sample_sizes(sample_size, problem.n_rows, problem.n_classes)
    if len(sizes) == 1:
        return []
    samples = [Sample.draw(whole.target.strata, size, whole.plan.seed) for size in sizes]
    if np.isin(whole.schedule.first.slot_row, samples[0].rows).sum() < len(samples[0].rows) // 20:
        return []  # the splits hold out so few rows that the sample has only a handful of them
    most = len(samples[-1].rows)
    finalists = f"up to {most:,}" if len(samples) > 2 else "all" if most == problem.n_rows else f"{most:,}"
    notices.add(
        f"the generations are scored on a {'stratified' if whole.target.strata.any() else 'random'} sample of "
        f"{len(samples[0].rows):,} of the {problem.n_rows:,} rows, and the finalists on {finalists}; "
        "a sample size of None turns that off"
    )
    return samples


@dataclass(frozen=True, eq=False)
class Prepared:
    settings: Settings  # seeded, and settled
    training: Training
    gene_map: GeneMap
    scoring: Scoring
    encoded: Floats  # (rows, columns), min-max scaled. Float32 would lose what an outlier has squeezed
    used: NDArray[np.bool_]  # (columns,): those that have a gene
    whole: Stage  # its problem has no matrix
    samples: list[Sample]  # that of the generations, then those of the finals; none if the table is small
    _known_ranks: dict[Any, NDArray[np.int32]] = field(default_factory=dict)

    def stage(self, scaling: str | None = None, level: int = 0, xp: Any = np) -> Stage:
        """By default that of the generations, with the settings' scaling or else min-max."""
        scaling = scaling or ("minmax" if self.settings.scaling == "auto" else self.settings.scaling)
        sample, n_searched = self.samples[level] if self.samples else None, len(self.training)
        stage = sample.stage(self.whole) if sample else self.whole
        rows: Any = self.encoded[stage.rows]  # a copy, since a scaling works in place
        xp = library_for(rows.size, xp)
        rows = Scaling.fit(scaling, self.encoded[:n_searched], xp).apply(xp.asarray(rows), xp)
        matrix = (rows if xp is np else rows.get()).compress(self.used, axis=1)
        column_gene = stage.problem.column_gene
        variances = np.bincount(column_gene, matrix[:n_searched].var(axis=0).clip(_LEAST_VARIANCE))
        stage = stage.with_matrix(matrix, column_gene, variances.astype(np.float64))
        objective = replace(stage.plan.objective, metric=self.scoring.metric(stage.problem.truth))
        return replace(stage, plan=replace(stage.plan, objective=objective), scaling=scaling)

    def ranks(self, stage: Stage, filters: Sequence[Any], islands: NDArray[np.bool_]) -> Steps[NDArray[np.int32]]:
        """Each filter's order on each island's rows, conditional on the covariates."""
        keys = {each: (each, stage.scaling, islands.tobytes()) for each in filters}
        if unknown := tuple(each for each in filters if keys[each] not in self._known_ranks):
            found = yield Compute(rank_genes, item=Ranking(stage, unknown, islands, self.gene_map.covariates))
            self._known_ranks.update(zip(map(keys.get, unknown), found, strict=True))
        return np.array([self._known_ranks[key] for key in keys.values()])

    def finals(self, first: Stage) -> Iterator[Stage]:
        """Each is made when it is needed, since it has its own copy of the rows."""
        for level in range(1, len(self.samples)):
            yield self.stage(first.scaling, level).with_kernel(first.problem.kernel).weighted(first.weights)

    def parameters_of(self, candidates: Candidates) -> dict[str, Floats]:
        """In the user's units, and within the user's ranges, which 2 ** log2(bound) may just miss."""
        settings, values = self.settings, {"C": candidates.C, "gamma": candidates.gamma}
        if not self.training.target.has_classes:
            values["epsilon"] = candidates.epsilon * abs(self.training.target.scale.spread)
        ranges = {name: getattr(settings, f"{name}_range") for name in values}
        return {name: own if isinstance(ranges[name], str) else own.clip(*ranges[name]) for name, own in values.items()}

    def findings(self, stage: Stage, winner: Candidates, score: float, fitness: float) -> Findings:
        """All that a final fit needs."""
        parameters: dict[str, Any] = {name: float(values[0]) for name, values in self.parameters_of(winner).items()}
        return Findings(
            **parameters,
            support=self.gene_map.support(winner.masks[0]),
            score=float(score * self.scoring.unit),
            fitness=float(fitness),
            history=pd.DataFrame(),
            front=pd.DataFrame(),
            engine="",
            stop="",
            seed=stage.plan.seed,
            scaling=stage.scaling,
            kernel=stage.problem.kernel.name,
            column_weights=None if stage.weights is None else self.gene_map.of_features(stage.weights),
        )

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What a resumed search must share with the one that wrote the checkpoint."""
        training, whole = self.training, self.whole
        folds, features = whole.schedule.first, training.encoding.features
        names = np.array([*(feature.name for feature in features), *map(str, training.target.classes)])
        scales = np.array([(feature.low, feature.high) for feature in features])
        censored = [] if whole.problem.censored is None else [whole.problem.censored]
        data = self.encoded.astype(np.float32), whole.problem.truth, names.view(np.uint32), scales, *censored
        return steering(self.settings, whole.plan.seed) | {
            "the number of rows": len(training),
            "the number of columns": training.table.n_columns,
            "data": digest(*data),
            "folds": digest(folds.weights, folds.slot_row, folds.first_slot),
            "costs": digest(whole.genes.costs),
            "scorer": f"{self.scoring.trial(training.target.labels):.9g}",
        }


def prepare(
    training: Training,
    settings: Settings,
    notices: Notices,
    scoring_rows: Rows | None = None,
    encoded: Floats | None = None,
) -> Prepared:
    """`settings` have a seed. `encoded` is that of an earlier search of this table, which has checked it."""
    table, encoding, target = training.table, training.encoding, training.target
    if is_new := encoded is None:
        require_room(training, settings)
    encoded = encoding.transform(table, notices=notices) if encoded is None else encoded
    variances = np.bincount(encoding.owners, encoded.var(axis=0), table.n_columns).astype(np.float64)
    gene_map = map_genes(table, variances, settings, bands_of(encoding.preprocessing.columns, settings.bands))
    settings = settled(target.settled(settings), gene_map.genes, scoring_rows is not None)

    collinearity, both = collinearity_of(encoded, settings), target
    if scoring_rows is None:
        schedule = schedule_folds(training, settings, settings.random_state, notices)
    else:
        encoded, both, schedule = _with_scoring_rows(training, encoded, scoring_rows, settings, notices)
    column_gene, scoring, n_rows = gene_map.feature_gene[encoding.owners], target.scoring(settings), len(encoded)
    used, kernel = column_gene != NO_GENE, kernel_of(settings, settings.kernel_names[0])
    problem = both.problem(np.zeros((n_rows, 0), np.float32), column_gene[used], kernel, target.scale)
    metric = scoring.metric(problem.truth)
    plan = make_plan(settings, gene_map.genes, metric, target, collinearity)
    is_smoothed = "scoring" in settings.automatic and isinstance(metric, CountMetric)
    is_smoothed &= min(n_rows, AUTO_ROWS) * problem.n_pairs <= MANY_DECISIONS
    whole = Stage(problem, plan, schedule, np.arange(n_rows), both, "", collinearity, is_smoothed)

    if is_new:
        notices.extend([*encoding.notices, *outlier_notices(table, encoding)])
        notices.extend(suspect_columns(table, encoding, problem.truth[: len(training)]))
    if not 0.1 <= (mean := target.weights[target.weights > 0].mean()) <= 10:
        cause = f" averages {mean:.3g}, and multiplies C; divide it by that, or move "
        notices.add(WEIGHTS, cause, Setting("C_range"), " to suit")
    samples = samples_for(whole, settings.sample_size, notices)
    return Prepared(settings, training, gene_map, scoring, encoded, used, whole, samples)


def _with_scoring_rows(
    training: Training, encoded: Floats, rows: Rows, settings: Settings, notices: Notices
) -> tuple[Floats, Target, Schedule]:
    """The matrix and outcomes of the training rows followed by these, which the one split holds out.

    A row of a class that training lacks is wrong for every chromosome, so it is left out.
    """
    target, own = training.target, rows.target
    if not (known := np.isin(own.classes, target.classes)[own.labels]).any():
        raise InputError("the held-out rows share no class with the training rows, so they cannot score a search")
    y, weights = np.concatenate([target.y, own.y[known]]), np.r_[target.weights, own.weights[known]]
    both, split = target.of(y, len(y), weights), (np.arange(len(training)), np.arange(len(training), len(y)))
    factors = np.pad(target.fit_weights(settings), (0, known.sum()))
    folds = weighted_folds([split], factors, weights if target.weighted else None)
    encoded = np.concatenate([encoded, training.encoding.transform(rows.table, notices=notices)[known]])
    return encoded, both, Schedule(folds, lambda number, n_folds: folds)
