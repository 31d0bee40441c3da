"""Plans and a cheap scorer for the tests of the populations on the device."""

from dataclasses import replace

import numpy as np

from gasvm_gpu.core.chromosome import Field, Genes, Layout
from gasvm_gpu.core.fitness import CountMetric, Measure, Objective
from gasvm_gpu.core.operators import Breeding
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.cuda.islands import DeviceEvaluator
from gasvm_gpu.engines.cuda.transfer import Struct, to_device, to_host
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Evolve, Job, Plan, Task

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


def first_of(plan, n_islands=1):
    n_genes, labels = len(plan.layout.genes), np.array([0, 0, 0, 1, 1, 1], np.int32)
    problem = Problem(np.zeros((6, n_genes), np.float32), labels, 2, np.arange(n_genes, dtype=np.int32))
    return Evolve(problem, plan, [Task(folds_of()) for _ in range(n_islands)], 0)


class MadeUp:
    """Scores that depend on every part of a candidate and cost no fit, as a scorer and as the device's solver."""

    def __init__(self, budget=1 << 30):
        self.budget, self.batches = lambda: budget, []

    def scores(self, job):
        candidates, scores = job.candidates, job.blank_scores()
        code = candidates.masks @ np.arange(1, candidates.masks.shape[1] + 1) ** 2
        code += (1000 * candidates.C + 10000 * candidates.gamma).astype(np.int64)
        scores.confusion[:] = (code[:, None] % [11, 13, 17, 19, 23, 29, 31, 37]).reshape(-1, 2, 2, 2)
        scores.converged[:] = code % 5 > 0
        if scores.predictions is not None:
            scores.predictions[:] = code[:, None] >> np.arange(6) & 1
        if scores.decisions is not None:
            scores.decisions[:] = np.sin(code[:, None, None] * np.arange(6)[:, None])
        return scores

    def score(self, jobs, poll):
        self.batches.append(jobs)
        poll(0)
        return list(map(self.scores, jobs))

    def solve(self, asked, poll):
        jobs = [Job(problem, unpacked(own, problem), task) for problem, own, task in asked]
        results = [self.results(scores) for scores in self.score(jobs, poll)]
        to_device(results)
        return results

    def results(self, scores, **arrays):
        given = {"unconverged": ~scores.converged, "weighted_confusion": None}
        return Struct("Results", scores, **given | arrays)


def unpacked(candidates, problem):
    C, gamma, epsilon, words = to_host([candidates.C, candidates.gamma, candidates.epsilon, candidates.words])
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little") > 0
    return Candidates(C, gamma, bits[:, candidates.mask_start :][:, : problem.column_gene.max() + 1], epsilon)


def on_device(solver=None):
    solver = solver or MadeUp()
    return Engine("test", "", lambda: solver, DeviceEvaluator)


def on_host(scorer):
    return Engine("test", "", lambda: scorer)


def following(requests, answers):
    return [replace(each, number=each.number + 1, parents=own) for each, own in zip(requests, answers, strict=True)]


def assert_same_generation(device, host):
    np.testing.assert_array_equal(device.snapshot().population, host.snapshot().population, strict=True)
    assert device.snapshot().fitness.tobytes() == host.snapshot().fitness.tobytes()
    ours, theirs = device.summary, host.summary
    np.testing.assert_array_equal(ours.best, theirs.best, strict=True)
    assert (ours.best_fitness, ours.best_score) == (theirs.best_fitness, theirs.best_score)
    assert (ours.n_unconverged, device.n_fitted) == (theirs.n_unconverged, host.n_fitted)
    np.testing.assert_allclose(ours.mean_fitness, theirs.mean_fitness, rtol=1e-13)  # added in another order


def run_beside_host(requests, n_generations=1, device=None, host=None):
    """Checks that the populations on the device and on the host take one course."""
    device, host, ours, theirs = device or on_device(), host or on_host(MadeUp()), requests, requests
    for _ in range(n_generations):
        answers, expected = device.answer(ours), host.answer(theirs)
        for pair in zip(answers, expected, strict=True):
            assert_same_generation(*pair)
        ours, theirs = following(ours, answers), following(theirs, expected)
