"""The splits behind probabilities, a threshold and intervals. Their held-out rows had no part in choosing the columns.

Columns that were chosen among many fit the rows that chose them, in any fold. So each split gets columns of its own:
an island's, or else those at the same places when a filter ranks the columns without the held-out rows.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.rows import Training
from gasvm_gpu.features.splits import inner_splits
from gasvm_gpu.model.fitted import Findings, UnseenSplit, support_of

# A choice among m subsets can fit noise by about log(m) / rows of the variance. Past this many rows for each unit of
# log(m), that moves a rate by less than a point, and the chosen columns themselves are the better guide.
_ROWS_PER_NAT = 30


class LackingColumnsError(InputError):
    pass


def _usable_and_kept(settings: Settings, found: Findings, encoding: Encoding) -> tuple[NDArray[np.bool_], ...]:
    kept = support_of(encoding, settings.keep_features, "keep_features")
    kept |= support_of(encoding, settings.covariates, "covariates")
    return np.array([feature.width > 0 for feature in encoding.features]), kept & found.support


def rows_to_outweigh_choice(settings: Settings, found: Findings, encoding: Encoding) -> float:
    """With this many rows, it no longer matters that they chose the columns."""
    usable, kept = _usable_and_kept(settings, found, encoding)
    n_offered, n_chosen = (int(np.count_nonzero(each & ~kept)) for each in (usable, usable & found.support))
    return _ROWS_PER_NAT * math.log(math.comb(n_offered, n_chosen))


def unseen_splits(settings: Settings, found: Findings, training: Training) -> list[UnseenSplit]:
    usable, kept = _usable_and_kept(settings, found, training.encoding)
    n_rows = min(training.target.n_informative, len(training) if training.units is None else training.units.max() + 1)
    few_choices = n_rows >= rows_to_outweigh_choice(settings, found, training.encoding)
    if found.islands and not few_choices:
        own = partial(_among, training)
        return [replace(each, train=own(each.train), held_out=own(each.held_out)) for each in found.islands]

    splits = inner_splits(training, settings.cv, found.seed)
    if few_choices:
        return [UnseenSplit(train, test) for train, test in splits]
    try:
        matrix = training.encoding.transform(training.table, usable, Notices.silent())
    except InputError:
        raise LackingColumnsError(
            "these rows lack columns that the search chose among, and probabilities, a threshold or intervals from "
            "the chosen ones alone would be too confident; give all the columns"
        ) from None

    def order(rows: NDArray[np.integer]) -> NDArray[np.intp]:
        return np.lexsort((-_relevance(training, matrix, rows), ~usable, ~kept))

    places, columns = found.support[order(np.arange(len(training)))], np.arange(len(usable))
    return [UnseenSplit(train, test, np.isin(columns, order(train)[places])) for train, test in splits]


def _among(training: Training, positions: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.flatnonzero(np.isin(training.positions, positions))


def _relevance(training: Training, matrix: Floats, rows: NDArray[np.integer]) -> Floats:
    """(input columns,): in proportion to the largest correlation, on these rows, with a contrast of the target."""
    rows = rows[training.target.weights[rows] > 0]
    contrasts, columns = (each[rows] - each[rows].mean(axis=0) for each in (training.target.contrasts, matrix))
    contrasts /= np.linalg.norm(contrasts, axis=0).clip(1e-300)
    by_column = np.abs(contrasts.T @ columns).max(axis=0) / np.linalg.norm(columns, axis=0).clip(1e-12)
    widths = [feature.width for feature in training.encoding.features]
    relevance = np.zeros(len(widths))
    np.maximum.at(relevance, np.repeat(np.arange(len(widths)), widths), by_column)
    return relevance
