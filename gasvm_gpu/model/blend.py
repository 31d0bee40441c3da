"""Where a boundary needs more vectors than a low-rank fit has, an exact fit of a sample is mixed into it.

The one has seen every row and the other has the detail, so a mean of their decision values often beats both.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.model.examples import Examples, Rows
from gasvm_gpu.model.low_rank import drawn, shuffled_members
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.svm.vote import count_votes

_CHECKED_ROWS, _CHECKED_SHARE = 10_000, 0.08
_SHORT_OF_VECTORS = 0.01  # what the landmarks gain over the first stage's few, in accuracy or R²
_WORTH_THE_VECTORS = 0.0005  # what the exact fit must gain, since it makes the model far larger
_EXACT_WEIGHTS = (0.0, 1 / 3, 2 / 3, 1.0)


class Blend:
    """`stages` are the machines of a whole low-rank fit. `share` of the rows may be fitted exactly."""

    def __init__(
        self, examples: Examples, stages: Sequence[SupportVectorMachine], share: float, poll: Callable[[], None]
    ) -> None:
        self._examples, self._stages, self._poll = examples, stages, poll
        self._members, self._share = shuffled_members(examples), min(share, 1 - _CHECKED_SHARE)
        checked = min(_CHECKED_SHARE, _CHECKED_ROWS / len(examples))
        # Samples take each class's first rows, so the last ones are new to them.
        self._checked: Rows = np.concatenate([rows[len(rows) - int(checked * len(rows)) :] for rows in self._members])

    def is_needed(self) -> bool:
        few, many = (self._loss(self._decisions(machine)) for machine in self._stages[:2])
        return few - many > _SHORT_OF_VECTORS

    def sample(self) -> Examples:
        members, factors = drawn(self._members, self._share)
        sample = self._examples[np.concatenate(members)]
        return replace(sample, weights=sample.weights * factors[sample.labels])

    def exact_weight(self, exact: SupportVectorMachine) -> float:
        """The last stage was trained on the checked rows, and the one before on too few. The truth lies between."""
        own, others = self._decisions(exact), [self._decisions(machine) for machine in self._stages[1:][-2:]]

        def cost(weight: float) -> float:
            losses = [self._loss(weight * own + (1 - weight) * other) for other in others]
            return float(np.mean(losses)) + _WORTH_THE_VECTORS * (weight > 0)

        return min(_EXACT_WEIGHTS, key=cost)

    def _decisions(self, machine: SupportVectorMachine) -> Floats:
        parts = []
        for part in machine.pair_decisions(self._examples.matrix[self._checked]):
            self._poll()
            parts.append(part)
        return np.concatenate(parts)

    def _loss(self, decisions: Floats) -> float:
        examples, rows = self._examples, self._checked
        if examples.targets is None:
            misses = count_votes(decisions, len(self._members)).argmax(axis=1) != examples.labels[rows]
        else:
            misses = np.square(decisions[:, 0] - examples.targets[rows])  # of standardised targets
        return float(np.average(misses, weights=examples.weights[rows]))
