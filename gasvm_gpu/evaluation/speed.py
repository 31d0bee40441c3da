"""The standard workload, and the timing of engines and of a plain loop of scikit-learn's SVC on it."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.svm import SVC

from gasvm_gpu.batch import table_problem
from gasvm_gpu.core.folds import DEFAULT_FOLDS, Split, dealt_splits, weighted_folds
from gasvm_gpu.core.json_types import as_json
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.agreement import Agreement
from gasvm_gpu.engines.choice import choose_engine
from gasvm_gpu.engines.protocols import STEP_LIMIT, Job, Task
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import EngineUnavailableError, Notices
from gasvm_gpu.features.table import as_table
from gasvm_gpu.svm.vote import class_pairs
from gasvm_gpu.targets import Classes

Matrix = NDArray[np.float64]
Labels = NDArray[np.int32]
FitAndPredict = Callable[[float, float, Matrix, Labels, Matrix], Labels]  # C, gamma, training rows, labels, new rows


@dataclass(frozen=True, eq=False)
class Workload:
    """Fits to be timed. They run to LIBSVM's stopping rule at the usual tolerance, with no class weights."""

    problem: Problem
    folds: Folds
    candidates: Candidates
    C_path: tuple[float, ...] = ()

    @classmethod
    def standard(cls, problem: Problem, count: int, seed: int = 0) -> Self:
        """Drawn candidates, on five stratified and shuffled folds."""
        folds = weighted_folds(dealt_splits(problem.labels, None, DEFAULT_FOLDS, Key(seed, 0)), np.ones(problem.n_rows))
        return cls(problem, folds, draw_candidates(count, int(problem.column_gene.max()) + 1, seed))

    @classmethod
    def of_table(cls, X: Any, y: ArrayLike, count: int, notices: Notices) -> Self:
        target = Classes.of(y, len(X))
        target.check_folds((), DEFAULT_FOLDS, notices)
        return cls.standard(table_problem(as_table(X), target, notices=notices), count)

    def first(self, count: int) -> Self:
        return replace(self, candidates=self.candidates[:count])

    @property
    def task(self) -> Task:
        return Task(self.folds, C_path=self.C_path)

    @property
    def job(self) -> Job:
        return Job(self.problem, self.candidates, self.task)

    @property
    def n_fits(self) -> int:
        """Of two classes each."""
        return len(self.candidates) * self.folds.n_splits * self.problem.n_pairs

    @property
    def splits(self) -> list[Split]:
        folds = self.folds
        return [(np.flatnonzero(row), folds.slot_row[folds.slots(split)]) for split, row in enumerate(folds.weights)]


def draw_candidates(count: int, n_genes: int, seed: int) -> Candidates:
    """log2 C uniform in [-5, 15], log2 gamma uniform in [-15, 3], and each gene on with probability 1/2.

    A smaller count gives the first candidates of a larger one.
    """
    draws = np.random.default_rng(seed).random((count, 2 + n_genes))
    masks = draws[:, 2:] < 0.5
    masks[np.arange(count), draws[:, 2:].argmin(axis=1)] = True  # changes only a mask that would be empty
    return Candidates(2 ** (-5 + 20 * draws[:, 0]), 2 ** (-15 + 18 * draws[:, 1]), masks)


@dataclass(frozen=True, eq=False)
class Loop:
    """A run through the first candidates of a workload, one fit at a time."""

    predictions: Labels  # (candidates, slots)
    seconds: NDArray[np.float64]  # (candidates,)

    def __len__(self) -> int:
        return len(self.seconds)


@dataclass(frozen=True)
class Check:
    """Predictions held against SVC's."""

    overall: float  # the share that are equal
    worst: float  # for any one candidate
    holds: bool  # without the rows that SVC itself has on the boundary


def check(workload: Workload, predictions: Labels, svc: Loop) -> Check:
    """`predictions` are for the first candidates of SVC's loop.

    Equal rows with different labels lie on the boundary, where rounding picks the class. Small tables with few columns
    selected have many, so a row is excused if SVC's decision value between the two answers is within the tolerance.
    """
    expected = svc.predictions[: len(predictions)]
    equal = predictions == expected
    plain = _agreement(equal)
    if not plain.holds:
        scorer, n_classes = SklearnScorer(1), workload.problem.n_classes
        pair_of = {frozenset(pair): position for position, pair in enumerate(class_pairs(n_classes))}
        for index in np.flatnonzero(~equal.all(axis=1)):
            task = Task(workload.folds, keep_decisions=True)
            (scores,) = scorer.score([Job(workload.problem, workload.candidates[index : index + 1], task)])
            assert scores.decisions is not None
            for slot in np.flatnonzero(~equal[index]):
                pair = pair_of.get(frozenset((predictions[index, slot], expected[index, slot])))
                equal[index, slot] = pair is not None and abs(scores.decisions[0, slot, pair]) < Task.tol
    return Check(plain.overall, plain.worst, _agreement(equal).holds)


def _agreement(equal: NDArray[np.bool_]) -> Agreement:
    shares = equal.mean(axis=1)
    return Agreement(float(shares.mean()), float(shares.min()))


def svc_predictions(C: float, gamma: float, train: Matrix, labels: Labels, test: Matrix) -> Labels:
    return SVC(C=C, gamma=gamma, tol=Task.tol, max_iter=STEP_LIMIT).fit(train, labels).predict(test)


def fits_of(workload: Workload, index: int) -> Iterator[tuple[float, float, Matrix, Labels, Matrix]]:
    """The arguments of a `FitAndPredict` for each split of one candidate."""
    problem, candidates = workload.problem, workload.candidates
    matrix = problem.matrix[:, candidates.masks[index, problem.column_gene]].astype(np.float64)
    C, gamma = float(candidates.C[index]), float(candidates.gamma[index])
    return ((C, gamma, matrix[train], problem.labels[train], matrix[test]) for train, test in workload.splits)


def run_loop(workload: Workload, fit: FitAndPredict = svc_predictions, max_seconds: float = math.inf) -> Loop:
    """No candidate is begun after `max_seconds`."""
    predictions, seconds, spent = [], [], 0.0
    for index in range(len(workload.candidates)):
        started = time.perf_counter()
        predictions.append(np.concatenate([fit(*arguments) for arguments in fits_of(workload, index)]))
        seconds.append(time.perf_counter() - started)
        if (spent := spent + seconds[-1]) >= max_seconds:
            break
    return Loop(np.array(predictions, np.int32), np.array(seconds))


def _seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    return statistics.median(_seconds_of(work) for _ in range(repeats))


class TimedEngine:
    """An engine that has been made ready for a workload, so that compilation is in none of its timings."""

    def __init__(self, name: str, n_jobs: int | None, workload: Workload, repeats: int) -> None:
        started = time.perf_counter()
        self.engine = choose_engine(name, n_jobs)
        self._scorer, self._workload, self._repeats = self.engine.scorer(), workload, repeats
        easy = Candidates(np.ones(1), np.ones(1), workload.candidates.masks[:1])
        one_step = partial(self._scorer.score, [Job(workload.problem, easy, Task(workload.folds, max_iter=1))])
        one_step()
        first_use = time.perf_counter() - started
        self.compile_seconds = max(0.0, first_use - _seconds_of(one_step))  # or loading, if it is cached
        self._seconds: dict[int, float] = {}

    def check(self, svc: Loop) -> Check:
        task = replace(self._workload.task, keep_predictions=True)
        predictions = self._scorer.score([replace(self._workload.first(len(svc)).job, task=task)])[0].predictions
        assert predictions is not None
        return check(self._workload, predictions, svc)

    def seconds(self, count: int) -> float:
        """The median time for the workload's first `count` candidates."""
        if count not in self._seconds:
            self._seconds[count] = median_seconds(self._scoring(count), self._repeats)
        return self._seconds[count]

    def time_once(self, count: int) -> float:
        return _seconds_of(self._scoring(count))

    def _scoring(self, count: int) -> Callable[[], object]:
        return partial(self._scorer.score, [self._workload.first(count).job])


@dataclass(frozen=True)
class Timing:
    status: Literal["ok", "disagrees", "unavailable"]
    detail: str
    agreement: float | None = None  # the share of predictions that equal SVC's
    worst_agreement: float | None = None  # for any one chromosome
    compile_seconds: float | None = None
    seconds: float | None = None  # for the whole population
    fits_per_second: float | None = None
    equal_work_seconds: float | None = None  # for the chromosomes that SVC took
    over_svc: float | None = None  # on those
    over_cpu: float | None = None  # on the whole population


@dataclass(frozen=True, eq=False)
class Comparison:
    workload: Workload
    svc: Loop
    engines: dict[str, Timing]

    def to_dict(self) -> dict[str, Any]:
        problem, population = self.workload.problem, len(self.workload.candidates)
        sizes = {"rows": problem.n_rows, "classes": problem.n_classes, "population": population}
        svc = {"chromosomes": len(self.svc), "seconds": float(self.svc.seconds.sum())}
        return {**sizes, "fits": self.workload.n_fits, "svc": svc, "engines": as_json(self.engines)}


def compare_engines(
    workload: Workload,
    names: Sequence[str],
    required: bool,
    n_jobs: int | None,
    repeats: int,
    svc_seconds: float,
    tell: Callable[[str], None],
) -> Comparison:
    """An engine that cannot run here is an error if `required`. `tell` hears of each step as it begins."""
    ready, absent, timings = {}, {}, {}
    for name in dict.fromkeys(names):
        try:
            timed = TimedEngine(name, n_jobs, workload, repeats)
            ready[timed.engine.name] = timed
        except EngineUnavailableError as error:
            if required:
                raise
            absent[name] = Timing("unavailable", str(error))
    tell("timing the SVC loop")
    svc = run_loop(workload, max_seconds=svc_seconds)
    for name, timed in ready.items():
        tell(f"checking and timing {name}")
        timings[name] = _timing(timed, workload, svc)
    if "cpu" in timings and (cpu := timings["cpu"].seconds):
        timings = {name: replace(each, over_cpu=each.seconds and cpu / each.seconds) for name, each in timings.items()}
    return Comparison(workload, svc, timings | absent)


def _timing(timed: TimedEngine, workload: Workload, svc: Loop) -> Timing:
    agreement = timed.check(svc)
    checked = timed.engine.detail, agreement.overall, agreement.worst, timed.compile_seconds
    if not agreement.holds:
        return Timing("disagrees", *checked)
    seconds, equal_work = timed.seconds(len(workload.candidates)), timed.seconds(len(svc))
    return Timing("ok", *checked, seconds, workload.n_fits / seconds, equal_work, float(svc.seconds.sum()) / equal_work)
