"""Plans and a cheap scorer for the tests of the device breeder."""

from dataclasses import replace

import numpy as np

from gasvm_gpu.core.chromosome import Field, Genes, Layout
from gasvm_gpu.core.fitness import CountMetric, Measure, Objective
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Folds, Problem, Scores
from gasvm_gpu.engines.cuda.transfer import DeviceScorer, to_device, to_host
from gasvm_gpu.engines.protocols import Plan

SEED = 0xFEDCBA9876543210
ACCURACY = Objective(CountMetric(Measure.ACCURACY), 0.8, 0.2, True, 1.0)


def layout_of(n_genes, parameter_bits=7, n_required=0, largest_gene=1, room=None, exponential=False):
    """`room` is the number of features that fit beside the required genes and the largest other one."""
    random = np.random.default_rng(n_genes)
    sizes = random.integers(1, largest_gene + 1, n_genes).astype(np.int32)
    required = random.permutation(n_genes) < n_required
    max_size = sizes.sum() if room is None else sizes[required].sum() + sizes[~required].max(initial=0) + room
    genes = Genes(random.uniform(0.1, 3, n_genes), sizes, required, random.uniform(0.01, 1, n_genes), max_size, 0.3)
    return Layout(parameter_bits, Field(1, 15, exponential), Field(0.003, 3.1, exponential), True, genes)


def breeding_of(population_size, **changes):
    return replace(Breeding(population_size, 2, 0.5, False, False, 0.7, 0.02, 0.02), **changes)


def plan_of(n_genes, population_size, parameter_bits=7, objective=ACCURACY, **changes):
    return Plan(layout_of(n_genes, parameter_bits), breeding_of(population_size, **changes), objective, SEED)


def folds_of(n_rows=6):
    held_out = [np.arange(0, n_rows, 2), np.arange(1, n_rows, 2)]
    return Folds.of(np.array([np.arange(n_rows) % 2, 1 - np.arange(n_rows) % 2]), held_out)


class MadeUpScorer:
    """Scores that depend on every part of a candidate and cost no fit. It keeps the batches that it was given."""

    def __init__(self, n_genes):
        labels = np.array([0, 0, 0, 1, 1, 1], np.int32)
        self.problem = Problem(np.zeros((6, n_genes), np.float32), labels, 2, np.arange(n_genes, dtype=np.int32))
        self.batches = []

    def score(self, jobs, poll):
        return [self.score_one(job.candidates, job.task, poll) for job in jobs]

    def score_one(self, candidates, task, poll):
        self.batches.append(candidates)
        code = candidates.masks @ np.arange(1, candidates.masks.shape[1] + 1) ** 2
        code += (1000 * candidates.C + 10000 * candidates.gamma).astype(np.int64)
        scores = Scores.blank(len(code), self.problem, task.folds, task.keep_predictions, task.keep_decisions)
        scores.confusion[:] = (code[:, None] % [11, 13, 17, 19, 23, 29, 31, 37]).reshape(-1, 2, 2, 2)
        scores.converged[:] = code % 5 > 0
        if task.keep_predictions:
            scores.predictions[:] = code[:, None] >> np.arange(6) & 1
        if task.keep_decisions:
            scores.decisions[:] = np.sin(code[:, None, None] * np.arange(6)[:, None])
        poll(len(code) * task.folds.n_splits)
        return scores


class Wrapped(DeviceScorer):
    def __init__(self, host):
        super().__init__(host.problem)
        self.host = host

    def score_on_device(self, candidates, task, poll):
        return to_device(self.host.score_one(to_host(candidates), task, poll))
