"""The rows that candidates are scored on, and candidates that suit them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits, Genes, sum_selected
from gasvm_gpu.core.folds import Schedule
from gasvm_gpu.core.problem import Candidates, Floats, Folds, Problem, Scores
from gasvm_gpu.engines.protocols import Job, Plan, Task, has_few_fits
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.targets.target import Target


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
    is_smoothed: bool = False  # subsets are chosen by `smooth_scores`, and not by the user's score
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
