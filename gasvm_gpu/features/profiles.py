"""What a column's values were like in training, and how later values can clearly differ from that."""

from typing import NamedTuple

import numpy as np

from gasvm_gpu.core.fitness import Floats

_UNLIKELY = 1e-6  # the chance of as many equal or empty cells among rows like the training rows
_HANDFUL, _MANY = 10, 30  # rows. The first few of a sorted file are often alike
_FAR = 5  # widths of the training range
_LEAST_FACTOR, _PLAIN_FACTOR = 1.7, 5  # pounds are 2.2 times kilograms


class Profile(NamedTuple):
    """Of a column as it comes, before any preprocessing. Categories count by their codes."""

    low: float
    median: float
    high: float
    gaps: float  # a share of the rows
    commonest: float  # the share of the commonest value
    small: float = 0.0  # the first, fifth and ninth deciles of the absolute values other than 0, if known
    usual: float = 0.0
    large: float = 0.0


def profiles_of(values: Floats) -> list[Profile]:
    """For each column of (rows, columns), in which a gap is NaN."""
    ordered, rows = np.sort(values, axis=0), np.arange(len(values))[:, None]
    sizes = np.sort(np.where(values == 0, np.nan, np.abs(values)), axis=0)
    run_starts = np.maximum.accumulate(np.where(ordered != np.roll(ordered, 1, axis=0), rows, 0))
    filled = np.count_nonzero(~np.isnan(values), axis=0)
    shares = 1 - filled / len(values), ((rows - run_starts).max(axis=0) + 1) / filled.clip(1)
    columns = np.vstack([_quantiles(ordered, [0, 0.5, 1]), *shares, _quantiles(sizes, [0.1, 0.5, 0.9])])
    return list(map(Profile._make, np.nan_to_num(columns).T.tolist()))


def _quantiles(ordered: Floats, shares: list[float]) -> Floats:
    last = (np.count_nonzero(~np.isnan(ordered), axis=0) - 1).clip(0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(np.intp), axis=0)


def change(was: Profile, now: Profile, values: Floats, is_number: bool) -> str | None:
    """How the column `values`, whose profile is `now`, is unlike that of training, in words."""
    n_filled = round(len(values) * (1 - now.gaps))
    if not n_filled:
        return "is empty" if was.gaps ** len(values) < _UNLIKELY else None
    if now.commonest == 1 and n_filled >= _MANY and was.commonest**n_filled < _UNLIKELY:
        return "has the same value in every row"
    if is_number and was.low < was.high and _in_another_unit(was, now, values, n_filled):
        return f"is about {now.median:.4g} and was {was.low:.4g} to {was.high:.4g}, about {was.median:.4g}"
    return None


def _in_another_unit(was: Profile, now: Profile, values: Floats, n_filled: int) -> bool:
    if max(was.low - now.median, now.median - was.high) > _FAR * (was.high - was.low):
        return True
    outside = np.count_nonzero((values < was.low) | (values > was.high)) / n_filled
    if n_filled >= _HANDFUL and outside > 0.75:
        return True
    medians = sorted([abs(was.median), abs(now.median)])
    if n_filled >= _MANY and outside > 0.1 and medians[1] > _PLAIN_FACTOR * medians[0] and was.low * was.high > 0:
        return True
    if not (was.usual and now.usual):
        return False
    # A unit moves all the deciles by one factor. A part of the rows, such as one class, moves them unequally.
    shifts = np.log(now[-3:]) - np.log(was[-3:])
    least, most = max(shifts.min(), -shifts.max()), np.abs(shifts).max()
    n_sizes = np.count_nonzero(np.abs(values) > 0)
    by_chance = 2 * (np.log(was.large) - np.log(was.small)) / n_sizes**0.5  # four standard errors
    if n_sizes < _HANDFUL or (n_sizes < _MANY and not outside):
        return bool(least > max(by_chance, np.log(100)) and (outside == 1 or n_sizes >= _HANDFUL))
    equally = least > np.log(_PLAIN_FACTOR) or most < 1.5 * least + by_chance / 2
    return bool(equally and least > by_chance and abs(shifts[1]) > np.log(_LEAST_FACTOR))
