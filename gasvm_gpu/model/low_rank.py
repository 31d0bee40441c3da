"""The final fit of a large table, in time and memory that are linear in its rows.

Only some rows, the landmarks, may be vectors. That leaves few unknowns, so the primal problem

    minimise    a'Ka / 2 + C * sum(weight * loss(f))    where f = k(row, landmarks) . a + intercept

is solved by Newton's method. The loss is the SVM's, with its corner rounded so that it has a
curvature. Minus its slope is the dual's b over C, which svm/dual.py boxes.

The fit goes in stages, each with more rows, and starts from the last one's machine. Each stage leaves a model.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import iadd

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.linalg.lapack import dpstrf
from scipy.optimize import brentq

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.engines.threads import libraries
from gasvm_gpu.model.examples import Examples, Parameters, Rows, Solution
from gasvm_gpu.model.machine import SupportVectorMachine

PAIR_LANDMARKS, ALL_LANDMARKS, FEWEST_CLASS_LANDMARKS = 2000, 4000, 100
_PILOT_SHARE = 8  # the first stage has an eighth of the landmarks
_ROWS_PER_LANDMARK, _GROWTH = 8, 4
_ROUNDING, _LEAST_ROUNDING = 0.5, 0.002  # of the margin, or of a regression's mean error in the stage before
_DEPENDENT = 1e-8  # a landmark is dropped if the others leave this share of its squared length
_DAMPING = 1e-14  # of the Hessian's trace, which covers the rounding in its sums
_TOLERANCE = 1e-3  # a step that gains less than this share of the objective is the last
_MOST_STEPS = (8, 20, 2)  # of the first stage, the second and each later one, which starts near its end
_SLACK, _SENTINELS = 0.4, 8  # of the rows that are this far from having a loss, late stages keep one in so many
_VALUES_IN_CACHE, _ROWS_PER_TASK = 1 << 18, 2048

Poll = Callable[[int], None]  # told the rows of the stage under way several times a second; what it raises abandons it
Blocks = Callable[[Callable[[Rows], Floats], Rows], Iterator[Floats]]  # applies work to some rows at a time, in order


def class_landmarks(n_classes: int) -> int:
    """The most vectors that a class can have."""
    return max(FEWEST_CLASS_LANDMARKS, min(PAIR_LANDMARKS // min(n_classes, 2), ALL_LANDMARKS // n_classes))


def bytes_for_low_rank(n_threads: int) -> int:
    """Besides what grows with the rows: a few square matrices of landmarks, and as many for each thread."""
    return 8 * PAIR_LANDMARKS**2 * (8 + 3 * n_threads)


def shuffled_members(examples: Examples) -> list[Rows]:
    random = np.random.default_rng(0)
    return [random.permutation(rows) for rows in examples.members]


def drawn(members: list[Rows], share: float) -> tuple[list[Rows], Floats]:
    """The first rows of each class. A rare one gets more than its share, and a factor on its weights to undo that."""
    counts = np.array(list(map(len, members)))
    taken = np.minimum(counts, np.maximum(np.ceil(share * counts).astype(np.intp), class_landmarks(len(members))))
    return [rows[:count] for rows, count in zip(members, taken, strict=True)], share * counts / taken


@dataclass(frozen=True, eq=False)
class Stage:
    machine: SupportVectorMachine
    n_rows: int  # that it was trained on


def low_rank_stages(examples: Examples, parameters: Parameters, n_threads: int, poll: Poll) -> Iterator[Stage]:
    """The first takes a moment, and the last has all the rows. The number of threads changes no result."""
    members, most, shares = shuffled_members(examples), class_landmarks(len(examples.members)), [1.0]
    while shares[0] * len(examples) > 2 * len(members) * most * _ROWS_PER_LANDMARK:
        shares.insert(0, shares[0] / _GROWTH)
    landmarks = [rows[: most // _PILOT_SHARE] for rows in members]
    dual, rounding = examples.problem(parameters.kernel).dual, _ROUNDING
    solutions = [Solution(np.zeros(0, np.intp), np.zeros(0), 0.0)] * len(examples.pairs)

    def blocks(work: Callable[[Rows], Floats], rows: Rows) -> Iterator[Floats]:
        parts = [rows[start : start + _ROWS_PER_TASK] for start in range(0, len(rows), _ROWS_PER_TASK)]
        for start in range(0, len(parts), n_threads):  # a round at a time, which bounds the memory and the wait
            poll(n_seen)
            yield from (pool.map if len(parts) > 1 else map)(work, parts[start : start + n_threads])

    with ThreadPoolExecutor(n_threads, thread_name_prefix="gasvm") as pool, libraries().limit(limits=1):
        for stage, share in enumerate([shares[0], *shares]):
            seen, factors = drawn(members, share)
            n_seen, pulling = sum(map(len, seen)), np.zeros(len(examples), np.bool_)
            for index, pair in enumerate(examples.pairs):
                rows, own = (np.concatenate([each[label] for label in pair]) for each in (seen, landmarks))
                side = (examples.labels[rows] == pair[-1]).astype(np.intp)
                costs = parameters.C * examples.weights[rows] * factors[examples.labels[rows]]
                lower, upper = dual.boxes(side, rows)
                loss = _Loss(rows, -dual.linear[side, rows], parameters.epsilon, lower, upper, costs, rounding)
                newton = _Newton(examples.matrix, parameters, own, loss, solutions[index], blocks)
                if stage > 1 and loss.is_hinge:
                    newton.shrink()
                solutions[index] = newton.solve(_MOST_STEPS[min(stage, 2)])
                pulling[newton.loss.rows] |= newton.pulls != 0
            if not loss.is_hinge:
                mean_error = np.average(np.abs(loss.aims - newton.f), weights=loss.costs)
                rounding = max(_ROUNDING * mean_error, _LEAST_ROUNDING)
            yield Stage(examples.machine(parameters, solutions), n_seen)
            if not stage:
                landmarks = [_landmarks(examples.matrix, rows, pulling, most) for rows in members]


def _landmarks(matrix: Floats, rows: Rows, pulling: NDArray[np.bool_], count: int) -> Rows:
    """Rows that would be support vectors come first, after one for each rare category that those would miss."""
    chosen = rows[np.argsort(~pulling[rows], kind="stable")[:count]]
    missed = np.flatnonzero(np.ptp(matrix[chosen], axis=0) == 0)[: count // 2]
    unusual = [rows[np.abs(matrix[rows, column] - matrix[chosen[0], column]).argmax()] for column in missed]
    return np.array([*dict.fromkeys([*unusual, *chosen])][:count], np.intp)


@dataclass(frozen=True, eq=False)
class _Loss:
    """Each array has an entry for each of a pair's rows."""

    rows: Rows  # of the table
    aims: Floats  # the target, or -1 and +1
    epsilon: float
    lower: Floats
    upper: Floats
    costs: Floats  # C times the weight
    rounding: float

    @property
    def is_hinge(self) -> bool:
        """Every row pulls one way only, and has no loss beyond the margin."""
        return not (self.lower * self.upper).any()

    def shares(self, f: Floats) -> Floats:
        """Each row's b, as a share of its cost."""
        misses = self.aims - f
        return np.clip((misses - misses.clip(-self.epsilon, self.epsilon)) / self.rounding, self.lower, self.upper)

    def curvatures(self, shares: Floats) -> Floats:
        return np.where((shares != 0) & (np.abs(shares) < 1), self.costs / self.rounding, 0.0)

    def value(self, f: Floats) -> float:
        shares = self.shares(f)
        losses = shares * (self.aims - f - self.rounding / 2 * shares) - self.epsilon * np.abs(shares)
        return float(self.costs @ losses)


class _Newton:
    """For one pair. The unknowns are the landmarks' coefficients, and last the intercept.

    The gradient and the Hessian are sums over rows, and a step updates only the terms that it changes. A row
    costs the Hessian the square of the landmarks, so that has only a sample, which slows convergence but
    leaves the solution as it is.
    """

    def __init__(
        self, matrix: Floats, parameters: Parameters, landmarks: Rows, loss: _Loss, start: Solution, blocks: Blocks
    ) -> None:
        self._matrix, self.loss, self._blocks = matrix, loss, blocks
        self._kernel = partial(parameters.kernel.matrix, gamma=parameters.gamma)
        gram = self._kernel(matrix[landmarks], matrix[landmarks])
        factor, order, rank, _ = dpstrf(gram, _DEPENDENT * gram.diagonal().max())
        kept = order[:rank] - 1
        self._landmarks, self._vectors = landmarks[kept], matrix[landmarks[kept]]
        self._gram = np.pad(gram[np.ix_(kept, kept)], (0, 1))
        values = self._kernel(self._vectors, matrix[start.rows]) @ start.coefficients
        self._unknowns = np.append(cho_solve((factor[:rank, :rank], False), values), start.intercept)
        self.pulls, self.f = np.zeros(len(loss.rows)), self._decisions(self._unknowns)  # of each row: b, and f

    def shrink(self) -> None:
        """Drop most of the rows that the start already has well beyond the margin."""
        kept = (self.loss.shares(self.f - _SLACK * self.loss.aims) != 0) | (np.arange(len(self.f)) % _SENTINELS == 0)
        by_row = {name: getattr(self.loss, name)[kept] for name in ("rows", "aims", "lower", "upper", "costs")}
        self.loss, self.f, self.pulls = replace(self.loss, **by_row), self.f[kept], self.pulls[kept]

    def solve(self, most_steps: int) -> Solution:
        loss, gram, unknowns = self.loss, self._gram, self._unknowns
        f, curvatures = self.f, np.zeros(len(self.f))
        pull, hessian = np.zeros(len(gram)), gram.copy()
        n_curved = np.count_nonzero(loss.curvatures(loss.shares(f)))
        stride = max(1, round(n_curved / (_ROWS_PER_LANDMARK * PAIR_LANDMARKS)))
        sampled = stride * (np.random.default_rng(0).integers(stride, size=len(f)) == 0)
        for _ in range(most_steps):
            shares = loss.shares(f)
            pulls_before, self.pulls = self.pulls, loss.costs * shares
            curvatures_before, curvatures = curvatures, sampled * loss.curvatures(shares)
            pull += self._first_moment(self.pulls - pulls_before)
            hessian += self._second_moment(curvatures - curvatures_before)
            hessian -= self._second_moment(curvatures_before - curvatures)
            direction = _solved(hessian, pull - gram @ unknowns, loss.costs.mean())
            change = self._decisions(direction)
            objective = unknowns @ gram @ unknowns / 2 + loss.value(f)
            length = _best_length(loss, f, change, direction @ gram @ unknowns, direction @ gram @ direction)
            unknowns, f = unknowns + length * direction, f + length * change
            if unknowns @ gram @ unknowns / 2 + loss.value(f) >= (1 - _TOLERANCE) * objective and not 0 < length < 0.5:
                break
        self.f = f
        return Solution(self._landmarks, unknowns[:-1], float(unknowns[-1]))

    def _values(self, places: Rows) -> Floats:
        return self._kernel(self._matrix[self.loss.rows[places]], self._vectors)

    def _in_cache(self, places: Rows) -> list[Rows]:
        return np.array_split(places, 1 + len(places) * len(self._vectors) // _VALUES_IN_CACHE)

    def _decisions(self, unknowns: Floats) -> Floats:
        def work(places: Rows) -> Floats:
            return np.concatenate([self._values(part) @ unknowns[:-1] for part in self._in_cache(places)])

        return np.concatenate([*self._blocks(work, np.arange(len(self.loss.rows)))]) + unknowns[-1]

    def _first_moment(self, factors: Floats) -> Floats:
        def work(places: Rows) -> Floats:
            terms = [factors[part] @ self._values(part) for part in self._in_cache(places)]
            return np.append(np.sum(terms, axis=0), factors[places].sum())

        return sum(self._blocks(work, np.flatnonzero(factors)), np.zeros(len(self._gram)))

    def _second_moment(self, factors: Floats) -> Floats:
        """Of the rows whose factor is above 0."""

        def work(places: Rows) -> Floats:
            terms = np.ones((len(places), len(self._gram)))
            terms[:, :-1] = self._values(places)
            terms *= np.sqrt(factors[places])[:, None]
            return terms.T @ terms

        return reduce(iadd, self._blocks(work, np.flatnonzero(factors > 0)), np.zeros_like(self._gram))


def _solved(hessian: Floats, downhill: Floats, typical_cost: float) -> Floats:
    """The intercept has no curvature while no row has any, so it is given a little."""
    damping = np.full(len(hessian), _DAMPING * np.abs(hessian.diagonal()).sum())
    damping[-1] += typical_cost
    while True:
        try:
            return cho_solve(cho_factor(hessian + np.diag(damping), overwrite_a=True), downhill)
        except LinAlgError:  # terms that were taken out again have left their rounding
            damping = 100 * damping + np.finfo(float).tiny


def _best_length(loss: _Loss, f: Floats, change: Floats, slope: float, curvature: float) -> float:
    """Along a direction that adds `change` to f. `slope` and `curvature` are those of a'Ka / 2."""

    def rise(length: float) -> float:
        return slope + length * curvature - float((loss.costs * loss.shares(f + length * change)) @ change)

    if rise(0.0) >= 0:
        return 0.0
    return 2.0 if rise(2.0) <= 0 else float(brentq(rise, 0.0, 2.0, rtol=0.01))
