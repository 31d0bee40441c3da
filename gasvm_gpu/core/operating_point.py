"""A threshold on the decision value that gives a required sensitivity or specificity."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.scoring import RESOLUTION, positive_class
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.wording import counted


@dataclass(frozen=True)
class OperatingPoint:
    measure: str  # "sensitivity" or "specificity"
    minimum: float
    guarded: int  # the class whose rows must be got right that often: 0 or 1

    @classmethod
    def of(cls, settings: Settings, classes: NDArray[Any]) -> Self | None:
        asked = {"sensitivity": settings.min_sensitivity, "specificity": settings.min_specificity}
        given = [(measure, minimum) for measure, minimum in asked.items() if minimum is not None]
        if not given:
            return None
        (measure, minimum), *others = given
        if others:
            both = Setting("min_sensitivity"), " and ", Setting("min_specificity")
            raise InputError(*both, " each set the one threshold; give one of them, and the report shows the other")
        if len(classes) != 2:
            raise InputError(
                Setting(f"min_{measure}"),
                f" sets a threshold between two classes, and there are {len(classes)}; merge classes, or leave it out",
            )
        positive = positive_class(classes, settings.pos_label)
        return cls(measure, float(minimum), positive if measure == "sensitivity" else 1 - positive)

    def threshold(
        self,
        values: Floats,
        labels: NDArray[np.integer],
        notices: Notices,
        weights: Floats | None = None,
        repeats: float = 1,
        caution: float = 0,
    ) -> float:
        """From held-out decision values, NaN where there is none. The second class is predicted from it upwards.

        A new row falls below the k-th lowest of n with the chance k / (n + 1); each row is here `repeats` times. From
        the highest value that the minimum allows, the threshold moves on for as long as that costs no row of the other
        class. It stays clear of that value by more than a solver's error, since many rows may share it, as on the
        margin, and the next fit would put them on either side. `caution` raises the minimum by so many standard errors.
        """
        sign, known = 2 * self.guarded - 1, ~np.isnan(values)
        guarded = np.flatnonzero(known & (labels == self.guarded))
        guarded = guarded[np.argsort(sign * values[guarded])]
        own, others = sign * values[guarded], sign * values[known & (labels != self.guarded)]
        setting, n_rows = Setting(f"min_{self.measure}", self.minimum), round(len(own) / repeats)
        if not (len(own) and len(others)):
            raise InputError(setting, " needs held-out rows of both classes, and the folds give none; add rows")
        counts = np.ones(len(own)) if weights is None else weights[guarded]
        missed = 1 - self.minimum - caution * np.sqrt(self.minimum * (1 - self.minimum) / max(n_rows, 1))
        rank = int((np.cumsum(counts) / counts.mean() <= (len(own) + 1) * missed + 1e-9).sum())
        if (n_rows + 1) * (1 - self.minimum) + 1e-9 < 1:
            reach = f"{counted(n_rows, 'row')} of the class can promise only {n_rows / (n_rows + 1):.1%}"
            notices.add(setting, f" may not hold on new rows: {reach}")
        highest = own[np.clip(rank, 1, len(own)) - 1]
        below = others[others < highest - RESOLUTION]
        halfway = (below.max() + own[own > below.max()][0]) / 2 if len(below) else highest
        return float(sign * min(halfway, highest - RESOLUTION))
