"""The twins, on device arrays, of what core/ does to a population. None of them waits for the device."""

from dataclasses import replace

import numpy as np

from gasvm_gpu.core.fitness import CountMetric, ErrorMetric
from gasvm_gpu.core.problem import Candidates, Folds, Scores
from gasvm_gpu.engines.cuda import genetics
from gasvm_gpu.engines.cuda.device import DeviceArray, cupy
from gasvm_gpu.engines.cuda.genetics import Breeding, Key, Layout, launch_block, launch_threads, launch_warps


def initialise(layout: Layout, breeding: Breeding, key: Key) -> DeviceArray:
    population = cupy().empty((breeding.population_size, layout.n_words), np.uint32)
    launch_warps("initialise", len(population), layout, breeding, key, population)
    return population


def breed(population: DeviceArray, fitness: DeviceArray, layout: Layout, breeding: Breeding, key: Key) -> DeviceArray:
    size, wheel = len(fitness), None
    if not breeding.tournament:
        wheel = cupy().empty(size, np.uint64)
        launch_block("build_wheel", fitness, size, wheel)
    elites = ranking(fitness, breeding.n_elites) if breeding.n_elites else None
    children = cupy().empty((breeding.population_size, layout.n_words), np.uint32)
    launch_warps("breed", len(children), population, fitness, size, wheel, elites, layout, breeding, key, children)
    return children


def ranking(fitness: DeviceArray, n_wanted: int) -> DeviceArray:
    """The first `n_wanted` positions from the fittest down; the earlier one wins a tie."""
    size, runs, run = len(fitness), None, 1
    while runs is None or run < size:
        merged = cupy().empty(size, np.int32)
        launch_threads("ranking", size, fitness, size, n_wanted, runs, run, merged)
        runs, run = merged, run * genetics.RANKING_FAN
    return runs[:n_wanted]


def decode(population: DeviceArray, positions: DeviceArray, layout: Layout) -> Candidates:
    cp, count = cupy(), len(positions)
    masks = cp.empty((count, layout.genes.count), np.bool_)
    C, gamma, epsilon = (cp.empty(count, np.float64) for _ in range(3))
    candidates = Candidates(C, gamma, masks, epsilon)
    launch_warps("decode", count, population, positions, count, layout, candidates)
    return candidates


def of_counts(confusion: DeviceArray, metric: CountMetric) -> DeviceArray:
    """Counts or summed weights, (candidates, splits, true class, predicted class), to (candidates,)."""
    count, n_splits, n_classes, _ = confusion.shape
    score = cupy().empty(count, np.float64)
    metric = replace(metric, positive=int(metric.positive))
    arrays = (None, confusion) if confusion.dtype == np.float64 else (confusion, None)
    launch_threads("of_counts", count, *arrays, count, n_splits, n_classes, metric, score)
    return score


def of_errors(scores: Scores, folds: Folds, metric: ErrorMetric) -> DeviceArray:
    count = len(scores.converged)
    score, sizes = cupy().empty(count, np.float64), (count, folds.n_splits, float(folds.score_weights.sum()))
    launch_threads("of_errors", count, scores.errors, scores.spread, *sizes, int(metric.measure), score)
    return score
