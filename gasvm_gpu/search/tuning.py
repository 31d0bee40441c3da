"""The tuner: it moves C, gamma and epsilon for one subset, as long as a move gains more than its standard error."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import compress, product

import numpy as np

from gasvm_gpu.core.chromosome import Bits
from gasvm_gpu.core.operators import ranking
from gasvm_gpu.core.problem import Candidates, Floats
from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import Batch, Steps
from gasvm_gpu.engines.protocols import Job
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.rows import Training
from gasvm_gpu.model.fitted import Findings
from gasvm_gpu.search.preparation import prepare
from gasvm_gpu.search.stage import Islands, Stage

# Factors for C, gamma and epsilon. Good values lie along a ridge, on which C rises as gamma falls.
_MOVES = np.array([*((*pair, 1) for pair in product((1, 1 / 4, 4), (1, 1 / 2.5, 2.5))), (1, 1, 1 / 4), (1, 1, 3)])
_MOST_MOVES = 5
_SURVIVORS = 3  # subsets that go on to the next sample
# On a noisy table the finals would outlast all the rest. Their bound is in solver steps times a fit's rows, so that a
# seed repeats: one or two minutes on two cores.
_MOST_WORK, _USUAL_FIRST_FINAL = 6e10, 6000


@dataclass(eq=False)
class Tuner:
    """`best` is kept up to date, so that a search whose time runs out has the latest."""

    best: Candidates  # one
    score: float = math.nan
    fitness: float = math.nan
    _work_left: float = math.inf
    _steps_per_row: float = 0.0  # of a candidate in the latest batch; steps grow about as the rows do

    def tune(self, stage: Stage, islands: Islands) -> Steps[None]:
        moves = _MOVES if "gamma" in stage.problem.kernel.uses else _MOVES[_MOVES[:, 1] == 1]
        known: dict[str, Floats] = {}
        for _ in range(_MOST_MOVES):
            C, gamma, epsilon = (moves * np.column_stack(self.best.parameters)).T
            around = stage.within_ranges(Candidates(C, gamma, self.best.masks.repeat(len(C), axis=0), epsilon))
            keys = [" ".join(f"{value:.6g}" for value in row) for row in np.column_stack(around.parameters)]
            if fresh := {key: number for number, key in enumerate(keys) if key not in known}:
                if not self._affords(stage, len(fresh)):
                    return
                scores = yield from self._scores(stage, islands, around[list(fresh.values())])
                known |= zip(fresh, np.moveaxis(scores, 2, 0), strict=True)
            scores = np.stack([known[key] for key in keys], axis=2)
            gains = scores[1] - scores[1, :, :1]
            move = int((gains.mean(axis=0) - islands.error(gains)).argmax())
            self._adopt(stage, around, scores, move)
            if not move:
                return

    def hold_finals(self, stages: Iterable[Stage], masks: Bits) -> Steps[None]:
        """On ever more rows: take the fittest of these subsets, tune it, and keep the best few for the next round."""
        for number, stage in enumerate(stages):
            if not number:  # a user who asks for a larger sample has accepted its cost
                self._work_left = _MOST_WORK * max(1.0, stage.problem.n_rows / _USUAL_FIRST_FINAL) ** 2
            if not self._affords(stage, len(masks)):
                return
            islands, rivals = Islands.of(stage), stage.with_masks(self.best, masks)
            scores = yield from self._scores(stage, islands, rivals)
            ranked = ranking(stage.fitness(scores[1].mean(axis=0), masks))
            self._adopt(stage, rivals, scores, int(ranked[0]))
            masks = masks[ranked[:_SURVIVORS]]
            yield from self.tune(stage, islands)

    def _adopt(self, stage: Stage, candidates: Candidates, scores: Floats, number: int) -> None:
        self.best, score = candidates[[number]], scores[0][:, [number]].mean(axis=0)
        self.score, self.fitness = float(score[0]), float(stage.fitness(score, self.best.masks)[0])

    def _scores(self, stage: Stage, islands: Islands, candidates: Candidates) -> Steps[Floats]:
        """(2, islands, candidates), as `Islands.scores` gives them."""
        (scores,) = yield Batch([Job(stage.problem, candidates, *stage.validating(len(candidates), [islands.folds]))])
        self._steps_per_row = scores.n_iter.mean() / stage.problem.n_rows
        self._work_left -= self._work(stage, len(candidates))
        return np.array(islands.scores(stage, scores))

    def _affords(self, stage: Stage, n_candidates: int) -> bool:
        return self._work(stage, n_candidates) <= self._work_left

    def _work(self, stage: Stage, n_candidates: int) -> float:
        problem = stage.problem
        return n_candidates * self._steps_per_row * problem.n_rows**2 * min(1.0, 2 / problem.n_classes)


def retuned(settings: Settings, found: Findings, training: Training, notices: Notices) -> Findings:
    """`found` has the columns, and keeps its kernel and scaling. A large table is tuned on a sample."""
    encoding = Encoding(tuple(compress(training.encoding.features, found.support)), (), named=True)
    training = replace(training, table=training.encoding.selection(training.table, found.support), encoding=encoding)
    settings = replace(settings, random_state=found.seed, kernel=found.kernel, scaling=found.scaling, **UNCONSTRAINED)
    prepared = prepare(training, settings, notices)
    stage = prepared.stage()
    tuner = Tuner(stage.candidates(np.ones((1, len(stage.genes)), np.bool_), stage.usual[:1]))
    drive(tuner.tune(stage, Islands.of(stage)), settings, Controls(notices))
    tuned = prepared.findings(stage, tuner.best, tuner.score, tuner.fitness)
    changed = "C", "gamma", "epsilon", "score", "fitness", "column_weights"
    return replace(found, **{name: getattr(tuned, name) for name in changed})
