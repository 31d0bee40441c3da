"""Steps that work on each row by itself, before any scaling.

log2        log2(x + 1), so that a count of 0 stays 0
snv         (x - mean) / deviation, over the row's values that are not gaps, with n - 1 degrees of freedom
msc         (x - a) / b, where a + b r is the row's least-squares line on r, the mean of the training rows
derivative  Savitzky and Golay's: the slope of a parabola through a window of neighbours, per column

A gap stays a gap, and makes one of every derivative whose window holds it. So does a flat row under snv or msc.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.errors import InputError, Setting
from gasvm_gpu.wording import quoted, suggestion

Places = NDArray[np.intp]  # among `Preprocessing.columns`, ascending

PREPROCESS = Setting("preprocess")
STEPS = ("log2", "snv", "msc", "derivative")
_OF_WHOLE_ROWS = {"snv", "msc"}
FLAT = 1e-12  # a deviation up to this share of the mean is rounding
_WINDOW, _WINDOWS, _MOST_STEPS = 11, range(3, 200, 2), 5


@dataclass(frozen=True)
class Preprocessing:
    steps: tuple[str, ...] = ()  # of STEPS, in order
    columns: tuple[int, ...] = ()  # the spectrum: the input columns that the steps and the bands apply to, ascending
    window: int = _WINDOW  # columns, an odd number
    reference: tuple[float, ...] = ()  # msc's r, for each of `columns`

    @classmethod
    def of(cls, setting: Any, columns: list[int]) -> "Preprocessing":
        steps, window = parse_steps(setting)
        fewest = (window or 3) if "derivative" in steps else 3 if _OF_WHOLE_ROWS & set(steps) else len(steps)
        if len(columns) < fewest:
            cause = f" needs {fewest} or more columns of numbers, and has {len(columns)}; check "
            raise InputError(PREPROCESS, cause, Setting("spectrum"), " or leave it out")
        return cls(steps, tuple(columns), window or default_window(len(columns)))

    def needs(self, wanted: Places) -> list[Places]:
        """The columns that go into each step, and last those that come out, which are `wanted`."""
        places = [wanted]
        for step in reversed(self.steps):
            later = places[0]
            if step == "derivative":
                later = np.unique(self.windows(later)[0])
            places.insert(0, np.arange(len(self.columns)) if step in _OF_WHOLE_ROWS and len(later) else later)
        return places

    def windows(self, places: Places) -> tuple[Places, Floats]:
        """Both (places, window): each derivative's columns and their weights. At an end, the window stays inside."""
        starts = np.clip(places - self.window // 2, 0, len(self.columns) - self.window)
        return starts[:, None] + np.arange(self.window), _slope_weights(self.window)[places - starts]

    def apply(self, values: Floats, wanted: Places) -> Floats:
        """From (rows, the first of `needs`) to (rows, wanted)."""
        if not len(wanted):
            return values
        places = self.needs(wanted)
        for step, given, kept in zip(self.steps, places, places[1:], strict=False):
            if step == "log2":
                values = np.log2(values + 1)
            elif step in _OF_WHOLE_ROWS:
                values = _without_scatter(values, self.reference if step == "msc" else ())[:, kept]
            else:
                columns, weights = self.windows(kept)
                slopes, columns = np.zeros((len(values), len(kept))), np.searchsorted(given, columns)
                # From the differences, so that a level stretch has no slope of rounding errors to be scaled up.
                for column, weight in zip(columns.T[1:], weights.T[1:], strict=True):
                    slopes += (values[:, column] - values[:, columns[:, 0]]) * weight
                values = slopes
        return values

    def to_dict(self) -> dict[str, Any]:
        stored = {"steps": list(self.steps), "columns": list(self.columns), "window": self.window}
        return stored | ({"reference": list(self.reference)} if self.reference else {})

    @classmethod
    def from_dict(cls, stored: Any, n_features: int) -> "Preprocessing | None":
        """None if it is damaged."""
        match stored:
            case {"steps": [*steps], "columns": [*columns], "window": int(window)} if len(steps) <= _MOST_STEPS:
                known = all(step in STEPS for step in steps) and all(type(column) is int for column in columns)
                fits = window in _WINDOWS and ("derivative" not in steps or window <= len(columns))
                reference = tuple(stored.get("reference", ()))
                known &= all(type(each) is float and np.isfinite(each) for each in reference)
                fits &= len(reference) == len(columns) * ("msc" in steps)
                if known and fits and all(low < high for low, high in pairwise([-1, *columns, n_features])):
                    return cls(tuple(steps), tuple(columns), window, reference)
        return None


NO_PREPROCESSING = Preprocessing()


def default_window(n_columns: int) -> int:
    return max(3, min(_WINDOW, (n_columns - 1) | 1))


def parse_steps(setting: Any) -> tuple[tuple[str, ...], int | None]:
    """Of "snv,derivative:15" or a list of steps: their names, and the window if it is given."""
    typed = ",".join(map(str, [] if setting is None else [setting] if isinstance(setting, str) else setting))
    steps, windows = [], set()
    for text in filter(None, map(str.strip, typed.lower().split(","))):
        if found := re.fullmatch(r"derivative:(\d{1,9})", text):
            text = "derivative"
            windows.add(int(found[1]))
        if text not in STEPS:
            raise InputError(PREPROCESS, f": no step {quoted(text)}; {suggestion(text, STEPS, 'steps')}")
        steps.append(text)
    if "log2" in steps[1:] or len(steps) > _MOST_STEPS:
        raise InputError(PREPROCESS, ": give at most five steps, and log2 first, since the others make values below 0")
    if steps.count("msc") > 1:
        raise InputError(PREPROCESS, ": a model keeps one reference spectrum; give msc once")
    if len(windows) > 1 or not windows <= set(_WINDOWS):
        raise InputError(PREPROCESS, ": give the derivative one window, an odd number from 3 to 199: derivative:15")
    return tuple(steps), min(windows, default=None)


@cache
def _slope_weights(window: int) -> Floats:
    """A row for each place in the window."""
    from scipy.signal import savgol_coeffs

    return np.array([savgol_coeffs(window, 2, deriv=1, pos=place, use="dot") for place in range(window)])


def _without_scatter(values: Floats, reference: tuple[float, ...]) -> Floats:
    """msc, or with no reference snv."""
    values = np.ascontiguousarray(values)  # a row's sums must not depend on how many others there are
    counts = np.count_nonzero(~np.isnan(values), axis=1, keepdims=True)

    def mean(terms: Floats, freedom: int = 0) -> Floats:
        return np.nansum(terms, axis=1, keepdims=True) / (counts - freedom)

    with np.errstate(all="ignore"):
        centred = values - (means := mean(values))
        deviations = np.sqrt(mean(centred**2, 1))
        deviations[deviations <= FLAT * np.abs(means)] = np.nan
        if not reference:
            return centred / deviations
        known = np.where(np.isnan(values), np.nan, reference)
        shape = known - (level := mean(known))
        slopes = mean(centred * shape) / mean(shape**2)
        return level + centred / np.where((deviations > 0) & (slopes != 0), slopes, np.nan)
