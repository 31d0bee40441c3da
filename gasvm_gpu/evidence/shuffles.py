"""Shuffles that part the outcomes from the columns, and keep what groups, time order and covariates say of them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError
from gasvm_gpu.features.rows import Training
from gasvm_gpu.features.table import column_positions

Codes = NDArray[np.intp]

_WITHIN = 0.25  # of the outcomes' variance. With less inside the groups, a shuffle there would change next to nothing
_STRATUM = 10  # units at least, of those whose covariates are alike but not equal
_CELL = 4  # units on average with equal covariates, from which only equal ones exchange outcomes


class Shuffles:
    """Units exchange their outcomes within a stratum. They are groups if the outcome is the group's, or else rows."""

    def __init__(self, training: Training, settings: Settings, encoded: Floats) -> None:
        target, times = training.target, training.times
        self.seed, self.in_time, self.n_informative = settings.random_state, times is not None, target.n_informative
        rows = np.flatnonzero(target.weights > 0)
        self.rows = rows = rows if times is None else rows[np.argsort(times[rows], kind="stable")]
        unit = pd.factorize(rows if training.units is None else training.units[rows])[0]  # (rows,), numbered in order
        contrasts = target.contrasts[rows]
        inside = contrasts - means_by(unit, contrasts)[unit]
        self.within_groups = bool(inside.var() > _WITHIN * contrasts.var(axis=0).mean())
        self.unit: Codes = np.arange(len(rows)) if self.within_groups else unit
        self.noun = "rows" if self.within_groups else training.unit
        group = unit if self.within_groups else np.zeros(unit.max() + 1, np.intp)  # (units,)
        self.contrasts = means_by(self.unit, contrasts)  # (units, contrasts)
        given = column_positions(training.table, settings.covariates, "covariates")
        self.covariates = np.isin(training.encoding.owners, given)  # (encoded columns,)
        covariates = means_by(self.unit, encoded[:, self.covariates][rows])
        self.stratum = _strata(group, covariates, self.contrasts, self.in_time)  # (units,)

    def require(self, fewest: int, claim: str) -> None:
        """A unit that can only be given its own outcome again adds nothing, so a rare class sets the limit."""
        outcome = np.unique(self.contrasts.round(12), axis=0, return_inverse=True)[1].ravel()
        counts = pd.Series(outcome).groupby(self.stratum).value_counts().groupby(level=0)
        count = min(np.minimum(counts.sum(), 2 * (counts.sum() - counts.max())).sum(), self.n_informative)
        if count < fewest:
            raise InputError(
                f"{claim} at least {fewest} {self.noun} that can be paired with one of another outcome, such as "
                f"{fewest // 2} of each class. Here {count} can ({self.description}); add {self.noun}"
            )

    @property
    def description(self) -> str:
        among = ["within their group"] * self.within_groups + ["among like covariates"] * bool(self.covariates.any())
        how = "shifted in time" if self.in_time else "shuffled"
        return " ".join([f"the outcomes of {self.noun} are {how}", " and ".join(among)]).strip()

    @property
    def limit(self) -> float:
        """Of distinct shuffles."""
        return int(np.bincount(self.stratum).max()) - 1 if self.in_time and not self.within_groups else np.inf

    def donors(self, number: int) -> Codes:
        """(units,): whose outcome each gets. A shift in time goes round, so that runs of like outcomes stay whole."""
        places, random = np.argsort(self.stratum, kind="stable"), np.random.default_rng([self.seed, number])
        if not self.in_time:
            return np.lexsort((random.random(len(places)), self.stratum))[np.argsort(places)]
        sizes, stratum = np.bincount(self.stratum), self.stratum[places]
        shifts = random.integers(sizes) if self.within_groups else self._shifts[number] * sizes // sizes.max()
        starts = np.searchsorted(stratum, stratum)
        turns: Any = (np.arange(len(places)) - starts + shifts[stratum]) % sizes[stratum]
        return places[starts + turns][np.argsort(places)]

    def sources(self, number: int, n_rows: int) -> Codes:
        """The same for each row of the table. A group takes its donor's rows in turn, as often as it needs."""
        sources, sizes, donor = np.arange(n_rows), np.bincount(self.unit), self.donors(number)[self.unit]
        turn = pd.Series(self.unit).groupby(self.unit).cumcount().to_numpy() % sizes[donor]
        sources[self.rows] = self.rows[np.argsort(self.unit, kind="stable")][(sizes.cumsum() - sizes)[donor] + turn]
        return sources

    @cached_property
    def _shifts(self) -> Codes:
        return 1 + np.random.default_rng(self.seed).permutation(int(self.limit))


def means_by(codes: Codes, values: Floats) -> Floats:
    return pd.DataFrame(values).groupby(codes).mean().to_numpy(np.float64)


def standardised(values: Floats) -> Floats:
    """A column that varies only by rounding stays near 0."""
    return (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-9)


def _strata(group: Codes, covariates: Floats, contrasts: Floats, in_time: bool) -> Codes:
    """Cells of equal covariates. If those are too small, neighbours, above all in what the covariates predict."""
    cells = np.unique(np.column_stack([group, covariates]), axis=0, return_inverse=True)[1].ravel()
    if not covariates.size or cells.max() < len(cells) / _CELL:
        return cells
    if in_time:  # small strata would cut the runs of like outcomes apart
        return group
    from sklearn.tree import DecisionTreeRegressor  # which a plain search need not wait for

    covariates = standardised(covariates)
    predicted = standardised(covariates @ np.linalg.lstsq(covariates, contrasts)[0])
    places = np.hstack([covariates, predicted * np.sqrt(covariates.shape[1])])
    tree = DecisionTreeRegressor(min_samples_leaf=_STRATUM, random_state=0)
    for own in pd.Series(group).groupby(group).indices.values():
        cells[own] = tree.fit(places[own], places[own]).apply(places[own])
    return np.unique(np.column_stack([group, cells]), axis=0, return_inverse=True)[1].ravel()
