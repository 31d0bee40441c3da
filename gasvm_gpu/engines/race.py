"""Timing `cuda` against `cpu` or `cuml` on the problem in hand, once for each machine and size of problem.

The engines differ in their last digits, and a timing varies. So the first verdict is stored, and a seed repeats.
"""

import hashlib
import math
import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gasvm_gpu import __version__
from gasvm_gpu.core.folds import DEFAULT_FOLDS, dealt_splits
from gasvm_gpu.core.philox import Key
from gasvm_gpu.core.problem import Candidates, Folds, Problem
from gasvm_gpu.engines.evaluator import Engine
from gasvm_gpu.engines.protocols import Job, Task, has_few_fits, or_raise
from gasvm_gpu.errors import InputError
from gasvm_gpu.files.atomic import cache_folder

FEWEST_ROWS = 10_000  # of the largest pair of classes: by then `cuda` has run out of shared memory on any card
CPU_SECONDS = 1.0  # for each side. Work that neither ends in this time is no matter of a card's fixed costs
_MOST_CANDIDATES = 1024  # enough to fill a card
_CUML_CANDIDATES = 4  # each fills the card, so its time grows with their number


class _TooSlow(Exception):
    pass


def may_suit_cuml(problem: Problem) -> bool:
    return problem.largest_pair >= FEWEST_ROWS and problem.kernel.in_libsvm and problem.censored is None


def faster_rival(problem: Problem, batch_size: int, cuda: Engine, rival: Engine) -> bool:
    """Whether `rival` scores batches of this size sooner. Where no verdict can be stored, `cuda` always wins."""
    count = min(max(1, batch_size), _MOST_CANDIDATES)
    sizes = [int(size).bit_length() for size in (*problem.matrix.shape, count)]
    case = __version__, cuda.detail, rival.name, rival.detail, sizes, problem.n_classes, problem.kernel.name
    path = cache_folder() / f"fastest-{hashlib.sha256(repr(case).encode()).hexdigest()[:24]}.txt"
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=path.parent) as drafts:
                wins = (_cuml_wins if rival.name == "cuml" else _cpu_wins)(problem, count, cuda, rival)
                Path(drafts, path.name).write_text(rival.name if wins else cuda.name)
                os.link(Path(drafts, path.name), path)  # unlike a rename, it leaves another process's verdict alone
    except FileExistsError:
        pass
    except OSError:
        return False
    return path.is_file() and path.read_text() == rival.name


def _cpu_wins(problem: Problem, count: int, cuda: Engine, cpu: Engine) -> bool:
    work = _work(problem, count, DEFAULT_FOLDS)
    cuda_seconds = _seconds(cuda, problem, *work, CPU_SECONDS)
    return _seconds(cpu, problem, *work, min(CPU_SECONDS, cuda_seconds)) < cuda_seconds


def _cuml_wins(problem: Problem, count: int, cuda: Engine, cuml: Engine) -> bool:
    candidates, folds = _work(problem, count, 1)
    few = candidates[:_CUML_CANDIDATES]
    cuml_seconds = _seconds(cuml, problem, few, folds, math.inf) * count / len(few)
    return cuml_seconds < math.inf and cuml_seconds < _seconds(cuda, problem, candidates, folds, cuml_seconds)


def _work(problem: Problem, count: int, n_splits: int) -> tuple[Candidates, Folds]:
    """Candidates such as a search ends with: a moderate C and gamma, and half of the genes."""
    random, rows = np.random.default_rng(0), np.arange(problem.n_rows)
    masks = random.random((count, problem.column_gene.max() + 1)) < 0.5
    masks[:, problem.column_gene[0]] = True
    gamma = np.exp2(random.uniform(-2, 2, count)) / (float(problem.matrix.var(axis=0).sum()) or 1.0)
    epsilon = np.full(count, 0.0 if problem.targets is None else 0.1 * problem.targets.std())
    trains, tests = zip(*dealt_splits(problem.labels, None, DEFAULT_FOLDS, Key(0, 0))[:n_splits], strict=True)
    folds = Folds.of(np.array([np.isin(rows, train) for train in trains]), tests)
    return Candidates(np.exp2(random.uniform(-1, 5, count)), gamma, masks, epsilon), folds


def _seconds(engine: Engine, problem: Problem, candidates: Candidates, folds: Folds, allowed: float) -> float:
    """Infinite if it takes longer than allowed, or fails."""

    def poll(n_finished: int) -> None:
        if time.perf_counter() - started > allowed:
            raise _TooSlow

    few_fits = has_few_fits(problem, len(candidates), [folds])
    try:
        engine.prepare(problem)
        for max_iter in 1, None:  # the first allocates
            started = time.perf_counter()
            task = Task(folds, max_iter=max_iter, few_fits=few_fits)
            or_raise(engine.answer([Job(problem, candidates, task)], poll))
    except (_TooSlow, RuntimeError, MemoryError, InputError):
        return math.inf
    return time.perf_counter() - started
