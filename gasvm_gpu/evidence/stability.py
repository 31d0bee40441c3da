"""Q-values: how steadily each column is picked in halves of the rows, against decoys that are known to be noise.

In each half, a column is picked at every threshold below its z statistic. Its stability is the area under that path,
as in IPSS (Melikechi and Miller, 2024). False picks are counted by decoys, as in Stabl (Hédou et al., 2024). A set of
decoys is the whole table with its rows shuffled against the outcomes, so it has the columns' own categories and
correlations. Each set is searched apart from the others, in just the way that the real columns are.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control, rankdata

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Compute, Steps
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.evidence.repeats import repeated
from gasvm_gpu.evidence.shuffles import Codes, Shuffles, means_by, standardised
from gasvm_gpu.features.rows import Training
from gasvm_gpu.features.table import column_positions

FEWEST_FOR_Q = 20  # units, so that a half has ten
_DECOY_SETS, _HALVES = 100, 50
# Of the error rate, for columns alone and in pairs. The rest is a margin, since shuffles among like rows are inexact.
_SHARES = np.array([[0.65], [0.15]])
_PAIR_WORK = 5e8  # rows times columns squared, for which the most promising columns are tried in pairs


class Screen:
    """The columns and the outcomes, less what the covariates and the groups explain of each. A row is a unit."""

    def __init__(self, training: Training, settings: Settings) -> None:
        encoded = training.encoding.transform(training.table, notices=Notices.silent())
        self.shuffles = shuffles = Shuffles(training, settings, encoded)
        stratum, known = shuffles.stratum, shuffles.covariates
        ranks = standardised(rankdata(means_by(shuffles.unit, encoded[shuffles.rows]), axis=0))  # outliers weigh little
        basis = np.hstack([ranks[:, known], standardised(means_by(shuffles.unit, encoded[:, known][shuffles.rows]))])
        basis -= means_by(stratum, basis)[stratum]
        left, strengths, _ = np.linalg.svd(basis, full_matrices=False)
        basis = left[:, strengths > 1e-6]

        def residuals(values: Floats) -> Floats:
            values = values - means_by(stratum, values)[stratum]
            return np.round(values - basis @ (basis.T @ values), 9)  # what the covariates explain fully becomes 0

        columns, contrasts = residuals(ranks[:, ~known]), residuals(standardised(rankdata(shuffles.contrasts, axis=0)))
        contrasts *= means_by(shuffles.unit, training.target.weights[shuffles.rows, None])
        if shuffles.in_time:
            columns, contrasts = _without_drift(columns, contrasts, stratum)
        drawn = np.random.default_rng(shuffles.seed).random((_HALVES // 2, len(stratum))).argsort() % 2
        self.halves = np.vstack([drawn, 1 - drawn]).astype(np.float32)  # (halves, units): 1 for a unit that is in it
        self.columns, self.contrasts = (standardised(each).astype(np.float32) for each in (columns, contrasts))
        self.covariates = ranks[:, known].astype(np.float32)  # a column may matter only together with one
        # The input columns without covariates and those that carry nothing, and where each begins among `columns`.
        self.tested, self._starts = np.unique(training.encoding.owners[~known], return_index=True)

    def stability(self, decoys: int | None = None) -> Floats:
        """(2, tested columns): alone, and with the best partner. Of the real columns, or of this set of decoys."""
        contrasts = self.contrasts if decoys is None else self.contrasts[self.shuffles.donors(decoys)]
        best = np.zeros((2, self.columns.shape[1]), np.float32)
        for contrast in contrasts.T[:, :, None]:
            terms = self.columns * contrast
            alone = self._area(terms)
            best[0] = np.maximum(best[0], alone)
            pool = np.argsort(-alone, kind="stable")[: max(2, int(np.sqrt(_PAIR_WORK / contrasts.size)))]
            terms, partners = terms[:, pool], np.hstack([self.columns[:, pool], self.covariates])
            fits = np.square(terms.T @ partners)
            fits /= np.square(terms).T @ np.square(partners) + 1e-6
            best[1, pool] = np.maximum(best[1, pool], self._area(terms * partners[:, fits.argmax(axis=1)]))
        return np.maximum.reduceat(best, self._starts, axis=1).astype(np.float64)

    def _area(self, terms: NDArray[np.float32]) -> NDArray[np.float32]:
        """The mean z statistic of the halves. In one that has the other sign, the column is not picked."""
        z = self.halves @ terms / np.sqrt(self.halves @ np.square(terms) + 1e-6)
        return np.maximum(z * np.sign(z.sum(axis=0)), 0).mean(axis=0)


def _without_drift(columns: Floats, contrasts: Floats, stratum: Codes) -> tuple[Floats, Floats]:
    """Less what the row before predicts (Cochrane and Orcutt). Two series that wander are correlated by chance."""
    order = np.argsort(stratum, kind="stable")
    before = np.roll(order, 1)[np.argsort(order)]
    follows = ((stratum[before] == stratum) & (before < np.arange(len(order))))[:, None]
    memory = np.sum(contrasts * contrasts[before] * follows) / np.square(contrasts).sum().clip(1e-300)
    return (columns - memory * columns[before]) * follows, (contrasts - memory * contrasts[before]) * follows


def p_values(stability: Floats, decoys: Floats) -> Floats:
    """From the share of the (2, decoys), rising, that are as stable. They may exceed 1, and so keep their order."""
    beaten = np.array([np.searchsorted(*pair) for pair in zip(decoys, stability, strict=True)])
    return ((1 + decoys.shape[1] - beaten) / (1 + decoys.shape[1]) / _SHARES).min(axis=0)


def find_q_values(training: Training, settings: Settings, key: str) -> Steps[tuple[Floats, Floats]]:
    """One for each input column, NaN for a covariate and 1 for a column that carries nothing; and the decoys.

    `settings` have a seed, and `key` is the run's in the checkpoint.
    """
    screen = yield Compute(lambda clock: Screen(training, settings))
    screen.shuffles.require(FEWEST_FOR_Q, "q-values need")
    q = np.ones(training.table.n_columns)
    q[column_positions(training.table, settings.covariates, "covariates")] = np.nan
    if not len(screen.tested):
        raise InputError("q-values need a usable column besides the ", Setting("covariates"), "; add one")
    count = int(min(_DECOY_SETS, screen.shuffles.limit))
    sets = yield from repeated(partial(_decoy_set, screen), count, "decoy set", key, training, settings)
    decoys = np.sort(np.hstack(sets))
    q[screen.tested] = false_discovery_control(p_values(screen.stability(), decoys).clip(max=1))
    return q, decoys


def _decoy_set(screen: Screen, number: int) -> Steps[Floats]:
    return (yield Compute(lambda clock: screen.stability(number)))
