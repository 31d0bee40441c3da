"""The rows that candidates are scored on, and candidates that suit them.

They are dealt to islands: each has all the rows but one fold, and whatever it finds is validated on that fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Genes, sum_selected
from gasvm_gpu.core.fitness import CountMetric, Measure
from gasvm_gpu.core.folds import Schedule
from gasvm_gpu.core.problem import Candidates, Floats, Folds, Problem, Scores
from gasvm_gpu.engines.protocols import Job, Plan, Task, has_few_fits
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import pair_numbers
from gasvm_gpu.targets.target import Target

N_ISLANDS, MOST_ISLANDS = 5, 10
_SLOPES, _ONE = np.array([0.5, 1, 2, 4, 8], np.float32), np.float32(1)
_FIRST_DEAL = 1 << 31  # past any generation's
_FEW_ROWS = 200  # with fewer, and more columns than rows, the luck of one deal would decide the size


class Hyperparameters(NamedTuple):
    """In a form that suits any subset."""

    C: float
    relative_gamma: float  # gamma times the subset's summed variance
    epsilon: float = 0.1  # in deviations of the target


# Every subset is validated with each of these. The first is used unless another scores clearly better.
USUAL = (Hyperparameters(8, 0.7), Hyperparameters(8, 0.03), Hyperparameters(64, 0.25), Hyperparameters(8, 2.5))
_USUAL_OF = {"laplace": (Hyperparameters(32, 0.1, 0.03), Hyperparameters(2, 0.3))}
_SPECTRUM = 10
RANKING_TOL = 0.1  # of the solver, for fits that only rank


@dataclass(frozen=True, eq=False)
class Stage:
    """All of a search's rows or a sample of them, under one scaling and one kernel."""

    problem: Problem
    plan: Plan
    schedule: Schedule
    rows: NDArray[np.intp]  # of the problem, as positions in `target`
    target: Target
    scaling: str
    collinearity: float = 1.0  # about how many times a usual C the small differences between its columns need
    is_smoothed: bool = False  # subsets are chosen by `brier_losses`, and not by the user's score
    weights: Floats | None = None  # (genes,): the matrix has each gene's columns times the root of this

    @property
    def genes(self) -> Genes:
        return self.plan.layout.genes

    @property
    def is_rate(self) -> bool:
        """Whether a score is a share of the rows, as those of classes are."""
        return self.target.has_classes

    @property
    def is_spectrum(self) -> bool:
        """Its signal is spread over the small differences between all its columns."""
        return self.collinearity >= _SPECTRUM

    @property
    def usual(self) -> Sequence[Hyperparameters]:
        """For its kernel. The C of a kernel without gamma is times the subset's summed variance."""
        larger = [Hyperparameters(30 * self.collinearity**power, 1, 0.03) for power in (1, 2) if self.collinearity > 1]
        kernel, linear = self.problem.kernel, (Hyperparameters(10, 1), Hyperparameters(0.5, 1), *larger)
        usual = _USUAL_OF.get(kernel.name, USUAL) if "gamma" in kernel.uses else linear
        return [each._replace(C=each.C * self.target.C_factor) for each in usual]

    def weighted(self, weights: Floats | None, needed: Bits | None = None) -> "Stage":
        """With only the `needed` genes' columns, if those are given."""
        if weights is None:
            return self
        columns = slice(None) if needed is None else needed[self.problem.column_gene]
        column_gene = self.problem.column_gene[columns]
        matrix = self.problem.matrix[:, columns] * np.sqrt(weights[column_gene])
        return replace(self.with_matrix(matrix, column_gene, self.genes.variances * weights), weights=weights)

    def with_matrix(self, matrix: np.ndarray, column_gene: NDArray[np.int32], variances: Floats) -> "Stage":
        problem = replace(self.problem, matrix=np.ascontiguousarray(matrix, np.float32), column_gene=column_gene)
        layout = replace(self.plan.layout, genes=replace(self.genes, variances=variances))
        return replace(self, problem=problem, plan=replace(self.plan, layout=layout))

    def with_kernel(self, kernel: Kernel) -> "Stage":
        return self if kernel == self.problem.kernel else replace(self, problem=replace(self.problem, kernel=kernel))

    def candidates(self, masks: Bits, choices: Sequence[Hyperparameters]) -> Candidates:
        """Each mask with each choice, mask after mask."""
        variance = self._variance(masks).repeat(len(choices))
        C, gamma, epsilon = np.array(choices)[np.arange(len(variance)) % len(choices)].T
        C = C if "gamma" in self.problem.kernel.uses else C / variance
        masks = masks.repeat(len(choices), axis=0)
        return self.within_ranges(Candidates(C, gamma / variance, masks, epsilon), variance)

    def with_masks(self, one: Candidates, masks: Bits) -> Candidates:
        """The same C, relative gamma and epsilon on other subsets."""
        copies = replace(one[[0] * len(masks)], masks=masks)
        gamma = copies.gamma * (self._variance(one.masks) / self._variance(masks))
        return self.within_ranges(replace(copies, gamma=gamma))

    def within_ranges(self, candidates: Candidates, variance: Floats | None = None) -> Candidates:
        layout, variance = self.plan.layout, self._variance(candidates.masks) if variance is None else variance
        unit = variance if layout.relative_gamma else 1.0
        gamma = candidates.gamma.clip(*(end / unit for end in layout.gamma.ends))
        epsilon = candidates.epsilon.clip(*layout.epsilon.ends) if layout.epsilon else np.zeros(len(candidates))
        return Candidates(candidates.C.clip(*layout.C.ends), gamma, candidates.masks, epsilon)

    def tasks(self, n_candidates: int, folds: Sequence[Folds], tol: float = Task.tol) -> list[Task]:
        """For so many candidates on each of these folds, asked for at once."""
        few_fits = has_few_fits(self.problem, n_candidates, folds)
        return [Task(each, tol, few_fits=few_fits).for_metric(self.plan.objective.metric) for each in folds]

    def job(self, candidates: Candidates, folds: Folds) -> Job:
        return Job(self.problem, candidates, self.tasks(len(candidates), [folds])[0])

    def validating(self, n_candidates: int, folds: Sequence[Folds], tol: float = Task.tol) -> list[Task]:
        """Those whose scores `Islands.scores` takes."""
        tasks = self.tasks(n_candidates, folds, tol)
        return [replace(task, keep_decisions=True) for task in tasks] if self.is_smoothed else tasks

    def score(self, scores: Scores, folds: Folds) -> Floats:
        return self.plan.objective.metric.of(scores, self.problem, folds)

    def fitness(self, score: Floats, masks: Bits) -> Floats:
        return self.plan.objective.fitness(score, sum_selected(self.genes.prices, masks))

    def _variance(self, masks: Bits) -> Floats:
        return sum_selected(self.genes.variances, masks)


@dataclass(frozen=True, eq=False)
class Islands:
    folds: Folds  # a split for each: it trains on the island's rows, and holds out its fold
    n_evidence: int  # the held-out rows that a standard error can count on

    @classmethod
    def of(cls, stage: Stage) -> Self:
        """A user's own splits become the islands, so that whatever they keep apart stays apart."""
        problem, schedule = stage.problem, stage.schedule
        if schedule.given:
            folds = _from_given(schedule.first)
        else:
            counts = np.sort(np.bincount(problem.labels))
            n_folds = int(np.clip(counts[-2] if len(counts) > 1 else problem.n_rows // 2, 2, N_ISLANDS))
            folds = schedule.deal(_FIRST_DEAL, n_folds)
            if folds.n_splits == N_ISLANDS and problem.n_rows < min(_FEW_ROWS, problem.matrix.shape[1]):
                folds = Folds.joined([folds, schedule.deal(_FIRST_DEAL + 1, n_folds)])
        return cls(folds, min(len(np.unique(folds.slot_row)), stage.target[stage.rows].n_informative))

    def __len__(self) -> int:
        return self.folds.n_splits

    @cached_property
    def splits(self) -> list[Folds]:
        return [self.folds.some_splits([island]) for island in range(len(self))]

    @cached_property
    def rows(self) -> NDArray[np.bool_]:
        """(islands, rows): those that each has."""
        return self.folds.weights > 0

    @cached_property
    def apart(self) -> list[list[int]]:
        """For each island, those that hold out none of its fold, or if there are none, all but itself."""
        held = np.array([np.bincount(split.slot_row, minlength=self.rows.shape[1]) for split in self.splits], float)
        shared = held @ held.T
        return [np.flatnonzero(row == 0).tolist() or rest for row, (rest, _) in zip(shared, self._without, strict=True)]

    @cached_property
    def _without(self) -> list[tuple[list[int], Folds]]:
        """For each island, the others and their folds."""
        others = ([other for other in range(len(self)) if other != island] for island in range(len(self)))
        return [(own, self.folds.some_splits(own)) for own in others if own]

    def inner_folds(self, stage: Stage, generation: int) -> list[Folds]:
        """For each island, the generation's folds among its own rows."""
        own = stage.schedule.folds(generation).within(self.rows)
        others = own if all(own) else stage.schedule.deal(generation, N_ISLANDS).within(self.rows)
        return [own[island] or others[island] or _halves(split, stage) for island, split in enumerate(self.splits)]

    def scores(self, stage: Stage, scores: Scores) -> tuple[Floats, Floats]:
        """From scores on `folds` to the user's score, and the one that steers; each (islands, candidates).

        They are the jackknife's pseudo-values of the pooled score: their mean is that score and their spread gives its
        error, even where one fold has too few rows for an AUC.
        """
        own = _pseudo_values(stage.score(scores, self.folds), self._without_each(stage, scores))
        if not stage.is_smoothed:
            return own, own
        losses, weights = brier_losses(stage, scores, self.folds)
        pooled = (losses.sum(axis=0) / weights.sum()).min(axis=0)
        rest = (losses.sum(axis=0) - losses) / (weights.sum() - weights).clip(1e-300)[:, None, None]
        return own, 1 - 2 * _pseudo_values(pooled, rest.min(axis=1))

    def _without_each(self, stage: Stage, scores: Scores) -> Floats:
        metric = stage.plan.objective.metric
        if isinstance(metric, CountMetric) and self.folds.slot_weight is None:
            counts = scores.confusion.sum(axis=1) - scores.confusion.swapaxes(0, 1)
            return metric.of_counts(np.concatenate(counts)).reshape(len(self), -1)
        return np.array([stage.score(scores.on_splits(self.folds, others), folds) for others, folds in self._without])

    def error(self, scores: Floats, is_rate: bool = False) -> Floats:
        """The standard error of the mean of `scores`, or of differences between them.

        A few islands can agree by luck, so a rate's is at least the binomial one.
        """
        n_rows = self.n_evidence * len(scores) / len(self)  # they may be of only some islands
        rate = (scores.mean(axis=0).clip(0, 1) * n_rows + 1) / (n_rows + 2)
        binomial = np.sqrt(rate * (1 - rate) / n_rows)
        if len(scores) == 1:
            return binomial
        n_deals = self.folds.n_slots / np.count_nonzero(np.bincount(self.folds.slot_row))  # a second has no new rows
        return np.maximum(scores.std(axis=0, ddof=1) * np.sqrt(n_deals / len(scores)), binomial * is_rate)


def _pseudo_values(pooled: Floats, without_each: Floats) -> Floats:
    if len(without_each) < 2:
        return pooled[None]
    return pooled + (len(without_each) - 1) * (without_each.mean(axis=0) - without_each)


def brier_losses(stage: Stage, scores: Scores, folds: Folds) -> tuple[Floats, Floats]:
    """Each split's summed Brier loss, (splits, slopes, candidates), and its summed weight.

    A row's chance of being right is a sigmoid of its margin against the closest other class. Unlike accuracy, that sees
    a row move without crossing the boundary. The caller takes the slope that does best, so no scale is favoured.
    """
    assert scores.decisions is not None
    labels, weights, n_classes = stage.problem.labels[folds.slot_row], folds.score_weights, stage.problem.n_classes
    if getattr(stage.plan.objective.metric, "measure", None) == Measure.BALANCED_ACCURACY:
        weights = weights / np.bincount(labels, weights).clip(1e-300)[labels]
    others = np.arange(n_classes - 1)[:, None]  # each row's opposing classes, once its own is passed over
    pairs = pair_numbers(n_classes)[others + (others >= labels), labels]
    values = scores.decisions.reshape(len(scores.decisions), -1).astype(np.float32)
    values = values.take(pairs + stage.problem.n_pairs * np.arange(len(labels)), axis=1)
    losses = np.tanh(_SLOPES[:, None, None] / 2 * (values * np.where(others < labels, _ONE, -_ONE)).min(axis=1))
    losses -= 1
    losses *= losses
    losses *= (weights / 4).astype(np.float32)
    starts = folds.first_slot[:-1]
    return np.add.reduceat(losses, starts, axis=2).astype(float).transpose(2, 0, 1), np.add.reduceat(weights, starts)


def _from_given(folds: Folds) -> Folds:
    """Many small splits, as of leave-one-out, are merged: in turn, or in runs where that keeps more rows."""
    numbers = list(range(folds.n_splits))
    if len(numbers) <= MOST_ISLANDS or len(np.unique(folds.slot_row)) < folds.n_slots:
        return folds.some_splits(numbers[:MOST_ISLANDS])
    in_turn = [numbers[island::N_ISLANDS] for island in range(N_ISLANDS)]
    in_runs = [run.tolist() for run in np.array_split(numbers, N_ISLANDS)]
    merged = ([_merged(folds, group) for group in way] for way in (in_turn, in_runs))
    best = max(merged, key=lambda islands: sum(np.count_nonzero(island.weights) for island in islands))
    usable = [island for island in best if island.weights.any()]
    return Folds.joined(usable) if usable else folds.some_splits(numbers[-MOST_ISLANDS:])


def _merged(folds: Folds, splits: Sequence[int]) -> Folds:
    part = folds.some_splits(splits)
    return replace(part, weights=part.weights.min(axis=0)[None], first_slot=part.first_slot[[0, -1]])


def _halves(split: Folds, stage: Stage) -> Folds:
    """For an island of one group. It only steers the island, whose fold is still another group."""
    rows, labels = np.flatnonzero(split.weights[0]), stage.problem.labels
    held_out = rows[np.argsort(labels[rows], kind="stable")][::2]
    return Folds.of(split.weights * ~np.isin(np.arange(len(labels)), held_out), [held_out])
