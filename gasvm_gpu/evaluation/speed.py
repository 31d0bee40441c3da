"""The timing of engines: on equal work beside a loop of scikit-learn's SVC or SVR, and on whole jobs."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from timeit import repeat, timeit
from typing import Any, Self

import numpy as np
from sklearn.svm import SVC, SVR

from gasvm_gpu.batch import table_problem
from gasvm_gpu.core.folds import DEFAULT_FOLDS, dealt_splits, weighted_folds
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Folds, Problem, Scores
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, Driver
from gasvm_gpu.driver.steps import Steps, Together
from gasvm_gpu.engines.agreement import Agreement
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Task
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import Notices
from gasvm_gpu.evaluation.protocols import evaluation_steps
from gasvm_gpu.evaluation.results import Design
from gasvm_gpu.features.rows import Rows, training_rows
from gasvm_gpu.features.splits import outer_splits
from gasvm_gpu.search.flow import fit
from gasvm_gpu.svm.kernels import Floats
from gasvm_gpu.svm.vote import count_votes, pair_numbers

# The size that each job is first tried at, and its whole size: in searches, chromosomes on an island, or folds.
JOBS = {"search": (1, 1), "population": (100, 10_000), "evaluation": (1, 10), "searches": (2, 200)}
_SAME_PREDICTION = 0.01  # of a standardised target


class Workload(Job):
    """Fits to be timed. They run to LIBSVM's stopping rule at the usual tolerance, with no weights."""

    @classmethod
    def standard(cls, problem: Problem, count: int, seed: int = 0) -> Self:
        """Five folds, log2 C uniform in [-5, 15], log2 gamma in [-15, 3], and each gene on with probability 1/2.

        A regression has log2 C up to 10, and log2 epsilon in [-6, 0]. A smaller count gives the start of a larger.
        """
        draws = np.random.default_rng(seed).random((count, 3 + problem.column_gene.max()))
        masks, measured = draws[:, 2:] < 0.5, problem.targets is not None
        masks[np.arange(count), draws[:, 2:].argmin(axis=1)] = True  # changes only a mask that would be empty
        C, gamma = 2 ** (-5 + (15 if measured else 20) * draws[:, 0]), 2 ** (-15 + 18 * draws[:, 1])
        epsilon = measured * 2 ** np.random.default_rng(seed + 1).uniform(-6, 0, count)
        folds = weighted_folds(dealt_splits(problem.labels, None, DEFAULT_FOLDS, Key(seed, 0)), np.ones(problem.n_rows))
        return cls(problem, Candidates(C, gamma, masks, epsilon), Task(folds))

    @classmethod
    def of_rows(cls, rows: Rows, count: int, notices: Notices) -> Self:
        problem = table_problem(rows.table, rows.target, notices=notices)
        return cls.standard(rows.target.problem(problem.matrix, problem.column_gene, problem.kernel), count)

    def first(self, count: int) -> Self:
        return replace(self, candidates=self.candidates[:count])

    def answered(self) -> Self:
        """Keeping what `check` reads."""
        measured = self.problem.targets is not None
        return replace(self, task=replace(self.task, keep_predictions=not measured, keep_decisions=measured))


def run_loop(work: Job, max_seconds: float = np.inf) -> tuple[Floats, float]:
    """scikit-learn's decision values on one core, and its seconds. No candidate is begun after `max_seconds`."""
    started, parts = time.perf_counter(), list[Floats]()
    while not parts or (len(parts) < len(work.candidates) and time.perf_counter() - started < max_seconds):
        parts.append(_decisions(work.problem, work.candidates[[len(parts)]], work.task.folds))
    return np.array(parts), time.perf_counter() - started


def _decisions(problem: Problem, one: Candidates, folds: Folds) -> Any:
    """The `sklearn` engine adds time of its own, so it only takes censored rows, or splits that lack a class."""
    if problem.censored is not None or np.bincount(problem.labels).min() < 2:
        return np.asarray(SklearnScorer(1).score([Job(problem, one, Task(folds, keep_decisions=True))])[0].decisions)[0]
    matrix, epsilon, parts = problem.matrix[:, one.masks[0, problem.column_gene]], one.epsilon[0], []
    model = SVR(epsilon=epsilon) if epsilon else SVC(decision_function_shape="ovo")
    model.set_params(kernel=problem.kernel.name, C=one.C[0], gamma=one.gamma[0], tol=Task.tol, max_iter=STEP_LIMIT)
    for train, test in zip(folds.weights > 0, np.split(matrix[folds.slot_row], folds.first_slot[1:-1]), strict=True):
        model.fit(matrix[train], problem.truth[train])
        parts.append(model.predict(test) if epsilon else model.decision_function(test))
    return np.concatenate(parts).reshape(folds.n_slots, -1) * (-1 if problem.n_pairs > 1 else 1)  # LIBSVM's sign


def check(scores: Scores, svc: Floats) -> tuple[Agreement, bool]:
    """How many predictions equal those of SVC's decision values, and whether that is enough.

    Equal rows with different labels lie on the boundary, where rounding picks the class. So a row is excused if SVC's
    decision value between the two answers is within the tolerance.
    """
    if scores.predictions is None:
        equal = excused = np.abs(np.asarray(scores.decisions) - svc)[..., 0] <= _SAME_PREDICTION
    else:
        expected = count_votes(svc, n_classes := scores.confusion.shape[2]).argmax(axis=2)
        margins = np.take_along_axis(svc, pair_numbers(n_classes)[scores.predictions, expected, None], axis=2)[..., 0]
        equal = scores.predictions == expected
        excused = equal | (np.abs(margins) < Task.tol)
    plain, lenient = (Agreement(float(each.mean()), float(each.mean(axis=1).min())) for each in (equal, excused))
    return plain, lenient.holds


def time_fits(engine: Engine, work: Workload, svc: Floats, repeats: int) -> dict[str, Any]:
    """With the keys of `gasvm bench`. An engine that disagrees with SVC is not timed."""
    started, one_step = time.perf_counter(), replace(work.first(1), task=replace(work.task, max_iter=1))
    (scorer := engine.scorer()).score([one_step])
    compiling = max(0.0, time.perf_counter() - started - timeit(partial(scorer.score, [one_step]), number=1))
    agreement, holds = check(scorer.score([work.first(len(svc)).answered()])[0], svc)
    timing = {"status": "ok" if holds else "disagrees", "detail": engine.detail, "compile_seconds": compiling}
    timing |= {"agreement": agreement.overall, "worst_agreement": agreement.worst}
    if not holds:
        return timing
    runs = {count: partial(scorer.score, [work.first(count)]) for count in (len(svc), len(work.candidates))}
    seconds = {count: float(np.median(repeat(run, repeat=repeats, number=1))) for count, run in runs.items()}
    return timing | {"seconds": seconds[len(work.candidates)], "equal_work_seconds": seconds[len(svc)]}


def job_steps(name: str, size: int, rows: Rows, settings: Settings) -> Steps[Any]:
    """One of `JOBS`, at this size."""
    if name == "evaluation":
        folds = outer_splits(rows, JOBS[name][1], 1, 0, quiet := Notices.silent())[0][0][:size]
        return (yield from evaluation_steps(settings, Design(rows, folds, 1, "nested", 0), quiet, quiet, ""))
    each = replace(settings, population_size=size) if name == "population" else settings

    def search(seed: int, n_jobs: int) -> Steps[float]:
        own = replace(each, random_state=seed, n_jobs=n_jobs)
        return (yield from fit(training_rows(rows, own), own, Notices.silent())).found.score

    searches = {f"seed {seed}": partial(search, seed) for seed in range(size if name == "searches" else 1)}
    return (yield Together(searches, len(rows) * rows.table.n_columns))


def time_job(name: str, engine: Engine, rows: Rows, settings: Settings, limit: float) -> dict[str, Any]:
    """Its `seconds`, scaled up from the largest `share` of it that ended within `limit`. Both are None if none did."""
    (size, whole), deadline, timing = JOBS[name], time.perf_counter() + limit, dict.fromkeys(("seconds", "share"))

    def poll() -> None:
        if time.perf_counter() > deadline:
            raise TimeoutError

    with suppress(TimeoutError):
        for turn in range(whole + 1):  # the first may compile, so it is repeated if there is time
            driver = Driver(settings, Controls(Notices.silent()), None, engine, poll)
            seconds = timeit(partial(driver.run, job_steps(name, size, rows, settings)), number=1)
            timing, done = {"seconds": seconds * whole / size, "share": size / whole}, size
            size = int(min(whole, 10 * size, 0.7 * size * (deadline - time.perf_counter()) / seconds))
            if size < done + bool(turn):
                break
    return timing
