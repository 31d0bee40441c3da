"""Rivals of the defaults: other scalings, other kernels, and columns weighted by the decision function's slope.

The weights follow Radhakrishnan and others' recursive feature machines, with one weight for each gene. Each island
learns its own, so its fold can say whether they help.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.chromosome import Bits
from gasvm_gpu.core.clock import Clock
from gasvm_gpu.core.operators import ranking
from gasvm_gpu.core.problem import Floats, Scores
from gasvm_gpu.driver.steps import Batch, Compute, Steps
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.features.scaling import SCALINGS
from gasvm_gpu.search.curves import Curve, Order, Rule, leading, possible_sizes, validate
from gasvm_gpu.search.filters import alone
from gasvm_gpu.search.planning import NARROW
from gasvm_gpu.search.preparation import Prepared
from gasvm_gpu.search.stage import RANKING_TOL, USUAL, Hyperparameters, Islands, Stage
from gasvm_gpu.svm.kernels import Kernel
from gasvm_gpu.svm.vote import class_pairs

_ROUNDS = 2
_LEAST_WEIGHT = 0.01  # of the mean
_MOST_PAIRS, _MOST_PROBES = 30, 256  # of classes, and of each pair's vectors, at which slopes are taken


def choose_scaling(prepared: Prepared, first: Stage, islands: Islands) -> Steps[Stage]:
    """Each is tried with all the columns, or on a wide table with those that each island's filter ranks highest."""
    if prepared.settings.scaling != "auto" or first.is_spectrum:
        return first  # the others bend each column in its own way, which drowns a spectrum's small differences

    orders, size = [], possible_sizes(first.genes, [NARROW])
    for scaling in SCALINGS:
        stage = first if scaling == first.scaling else (yield Compute(_scaled, item=(prepared, scaling)))
        ranks = np.tile(np.arange(len(stage.genes), dtype=np.int32), (len(islands), 1))
        if size[0] < stage.genes.sizes.sum():
            (ranks,) = yield from prepared.ranks(stage, [alone], islands.rows)
        orders.append(Order(stage, ranks, size, stage.usual, tol=RANKING_TOL))
    curves = yield from validate(islands, orders)
    return curves[Rule(islands, by_doubling=True).choose(curves).curve].stage


def _scaled(items: list[tuple[Prepared, str]], clock: Clock, xp: Any) -> list[Stage]:
    stages = []
    for prepared, scaling in items:
        clock.poll()
        stages.append(prepared.stage(scaling, xp=xp))
    return stages


def other_kernels(chosen: Curve, size: int, kernels: list[Kernel]) -> list[Order]:
    """Near the chosen size. Columns that are nearly equal also get a C that can fit their small differences."""
    stage, collinear = chosen.stage, chosen.stage.collinearity > 1
    sizes = possible_sizes(stage.genes, [size, 2 * size, *([20, NARROW, stage.genes.max_size] if collinear else [])])
    others = (stage.with_kernel(kernel) for kernel in kernels)
    orders = [Order(own, chosen.ranks, sizes, own.usual) for own in others if own is not stage]
    if collinear and "gamma" in stage.problem.kernel.uses:
        choices = [Hyperparameters(64 * stage.collinearity, gamma, 0.03) for gamma in (0.25, 0.03)]
        orders.append(Order(stage, chosen.ranks, sizes, choices))
    return orders


def reweighted(islands: Islands, chosen: Curve, size: int, kernels: list[Kernel]) -> Steps[list[Order]]:
    """The order that the weights give, without them and with them. It is conditional on the other columns."""
    stage, genes = chosen.stage.with_kernel(Kernel("rbf")), chosen.stage.genes
    ranks, weights = chosen.ranks.copy(), np.ones(chosen.ranks.shape)
    # Among much noise, weights that start from all the columns find nothing. So the subset grows from the chosen one.
    sizes = (size, size + max(size // 2, 4)) if genes.sizes.sum() > NARROW else (NARROW,) * _ROUNDS
    for count in sizes:
        masks = leading(genes, ranks, possible_sizes(genes, [min(count, NARROW)]))
        views = [stage.weighted(own, mask[0]) for own, mask in zip(weights, masks, strict=True)]
        jobs = [
            Job(view.problem, view.candidates(mask, USUAL[:1]), Task(split, RANKING_TOL, keep_coefficients=True))
            for view, mask, split in zip(views, masks, islands.splits, strict=True)
        ]
        fits = yield Batch(jobs)
        ranks, weights = yield Compute(partial(_from_slopes, stage, jobs, fits))
    near = possible_sizes(genes, [min(each, NARROW) for each in (size // 2, 3 * size // 4, size, sizes[-1])])
    weighed = (stage.with_kernel(kernel) for kernel in kernels if "gamma" in kernel.uses)
    orders = [Order(own, ranks, near, own.usual, weights) for own in weighed]
    return [replace(chosen.order, ranks=ranks, sizes=near), *orders]


def _from_slopes(stage: Stage, jobs: list[Job], fits: list[Scores], clock: Clock) -> tuple[NDArray[np.int32], Floats]:
    """Each island's ranks and weights. The genes of its fit come first, and then those that would widen its margin."""
    genes, ranks, weights = stage.genes, [], []
    for job, fit in zip(jobs, fits, strict=True):
        clock.poll()
        inside = job.candidates.masks[0]
        slopes, gains = _slopes_and_gains(stage, job, fit, inside)
        own = slopes / genes.variances
        own = np.round(own / (np.average(own[inside], weights=genes.variances[inside]) or 1.0), 3).clip(_LEAST_WEIGHT)
        weights.append(np.where(inside, own, own[inside].min()))
        order = ranking(np.where(inside, slopes, gains / genes.variances) / genes.prices)
        ranks.append(np.argsort(np.r_[order[inside[order]], order[~inside[order]]]))
    return np.array(ranks, np.int32), np.array(weights)


def _slopes_and_gains(stage: Stage, job: Job, fit: Scores, inside: Bits) -> tuple[Floats, Floats]:
    """For each gene inside the fit, the root mean square of the decision function's slope along it, in its deviations.
    For each outside, how fast the dual objective would fall as the gene entered the distance."""
    assert fit.coefficients is not None
    view, table, gamma = job.problem, stage.problem, float(job.candidates.gamma[0])
    pairs = class_pairs(view.n_classes) or [(0, 1)]
    squares, gains = np.zeros(view.matrix.shape[1]), np.zeros(table.matrix.shape[1])
    for first, second in pairs[:: -(-len(pairs) // _MOST_PAIRS)]:
        own = fit.coefficients[0, 0]
        beta = own[second - 1] * (view.labels == first) + own[first] * (view.labels == second)
        vectors = np.flatnonzero(beta)
        probes = vectors[:: len(vectors) // _MOST_PROBES + 1]
        at, others = (np.asarray(view.matrix[rows], float) for rows in (probes, vectors))
        pulls = view.kernel.matrix(at, others, gamma) * beta[vectors]
        squares += np.square(pulls @ others - pulls.sum(axis=1)[:, None] * at).sum(axis=0) / max(len(probes), 1)
        if not inside.all():
            pulls, at, others = pulls * beta[probes, None], table.matrix[probes], table.matrix[vectors]
            gains += 2 * ((pulls @ others) * at).sum(axis=0) - pulls.sum(axis=1) @ at**2 - pulls.sum(axis=0) @ others**2
    slopes = np.sqrt(np.bincount(view.column_gene, squares * view.matrix.var(axis=0), len(inside)))
    return slopes, np.bincount(table.column_gene, gains, len(inside)).astype(np.float64)
