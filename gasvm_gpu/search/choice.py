"""The rule that chooses an order, a size and hyperparameters from the islands' curves.

1. A point's merit is its mean score on the held-out folds, less the price of its size.
2. On a narrow table that price is the fitness's. On a wide one it is the same for each doubling.
3. The defaults are the first curve, the first hyperparameters and, on a wide table, 100 features, or all of a spectrum.
4. Leaving a default costs half a standard error, and for the size most of a row for each doubling or halving.
5. The highest merit wins.
6. The score that is reported is this whole rule's, with each fold in turn left out of the choice.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.search.curves import Curve
from gasvm_gpu.search.islands import Islands
from gasvm_gpu.search.planning import NARROW
from gasvm_gpu.search.stage import Stage

_PRICE_OF_DOUBLING = 0.004
_CAUTION, _GAIN = 0.5, 0.25  # in standard errors
_ROWS_PER_DOUBLING = 0.7  # few rows favour some small subset by luck, and it does worse on new ones


class Choice(NamedTuple):
    curve: int
    size: int  # the positions of each
    hyperparameters: int
    merit: float


@dataclass(frozen=True, eq=False)
class Rule:
    islands: Islands
    by_doubling: bool  # on a wide table, a price for each feature would forbid the hundreds that may be needed

    @classmethod
    def of(cls, settings: Settings, stage: Stage, islands: Islands) -> Self:
        unpriced = settings.feature_weight == "auto" and settings.feature_costs is None
        return cls(islands, unpriced and stage.genes.sizes.sum() > NARROW and not stage.plan.objective.reciprocal)

    def choose(self, curves: Sequence[Curve]) -> Choice:
        error, choices = self.error(curves), []
        for number, curve in enumerate(curves):
            merits = self.merits(curve, error, is_default=number == 0)
            size, hyperparameters = np.unravel_index(merits.argmax(), merits.shape)
            choices.append(Choice(number, int(size), int(hyperparameters), float(merits.max())))
        return max(choices, key=lambda choice: choice.merit)

    def merits(self, curve: Curve, error: float, is_default: bool = True) -> Floats:
        """(sizes, hyperparameters)"""
        scores, objective = curve.steering.mean(axis=0), curve.stage.plan.objective
        scores = scores - _CAUTION * error * ((np.arange(scores.shape[1]) > 0) * 1 + (not is_default))
        if not self.by_doubling:
            return objective.fitness(scores, curve.prices[:, None])
        usual = curve.stage.genes.max_size if curve.stage.is_spectrum else NARROW
        doublings = np.log2(curve.sizes / usual)[:, None]
        scores = scores - _ROWS_PER_DOUBLING / self.islands.n_evidence * np.abs(doublings)
        return objective.accuracy_weight * scores - _PRICE_OF_DOUBLING * doublings

    def error(self, curves: Sequence[Curve]) -> float:
        """The standard error at the highest point."""
        scores = np.hstack([curve.steering.reshape(len(curve.steering), -1) for curve in curves])
        return float(self.islands.error(scores[:, scores.mean(axis=0).argmax()], curves[0].stage.is_rate))

    def has_stalled(self, curves: Sequence[Curve]) -> bool:
        """Whether the last curve, of the latest vote, brought no gain."""
        return self.choose(curves).merit <= self.choose(curves[:-1]).merit + _GAIN * self.error(curves)

    def selection_bias(self, curves: Sequence[Curve]) -> float:
        """By how much the choice scores better than one that is made without the fold that then scores it."""

        def scores_at(choice: Choice) -> Floats:
            return curves[choice.curve].scores[:, choice.size, choice.hyperparameters]

        if len(self.islands) == 1:
            return 0.0
        unseen = [
            scores_at(self.choose([replace(curve, steering=curve.steering[others]) for curve in curves]))[island]
            for island, others in enumerate(self.islands.apart)
        ]
        return float(max(0.0, scores_at(self.choose(curves)).mean() - np.mean(unseen)))
