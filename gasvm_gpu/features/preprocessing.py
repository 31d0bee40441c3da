"""A table's spectrum: its ordered columns, their bands, and the steps that work on each row before any scaling.

log2        log2(x + 1), so that a count of 0 stays 0
snv         (x - mean) / deviation, over the row's values that are not gaps, with n - 1 degrees of freedom
msc         (x - a) / b, where a + b r is the row's least-squares line on r, the mean of the training rows
derivative  Savitzky and Golay's: the slope of a parabola through a window of neighbours, per column

A gap stays a gap, and makes one of every derivative whose window holds it. So does a flat row under snv or msc.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, Setting, counted, listed, quoted, suggestion
from gasvm_gpu.features.kinds import Feature, numbers_at
from gasvm_gpu.features.table import Table, column_positions
from gasvm_gpu.files.cells import are_in_order
from gasvm_gpu.files.limits import check_shape

Places = NDArray[np.intp]  # among `Preprocessing.columns`, ascending

PREPROCESS, SPECTRUM = Setting("preprocess"), Setting("spectrum")
STEPS = ("log2", "snv", "msc", "derivative")
_OF_WHOLE_ROWS = {"snv", "msc"}
FLAT = 1e-12  # a deviation up to this share of the mean is rounding
_WINDOW, _WINDOWS, _MOST_STEPS = 11, range(3, 200, 2), 5
_NUMBERED = re.compile(r"(\D*?)((?<!\w)-?\d+(?:[.,]\d+)?|\d+(?:[.,]\d+)?)(.*)", re.DOTALL)


@dataclass(frozen=True)
class Preprocessing:
    steps: tuple[str, ...] = ()  # of STEPS, in order
    columns: tuple[int, ...] = ()  # the spectrum: the input columns that the steps and the bands apply to, ascending
    window: int = _WINDOW  # columns, an odd number
    reference: tuple[float, ...] = ()  # msc's r, for each of `columns`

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

    def read(self, table: Table, positions: Sequence[int] | Places, notices: Notices) -> Floats:
        """(rows, positions), as they come, for `apply`."""
        check_shape(table.n_rows, len(positions), "X")
        values = numbers_at(table, np.asarray(positions), notices)
        if "log2" in self.steps and (negative := values < 0).any():
            row, place = divmod(int(negative.argmax()), len(positions))
            cause = f"log2 cannot take {counted(int(negative.sum()), 'value')} below zero"
            cell = f"{values[row, place]:g} in column {quoted(table.name(positions[place]))} at {table.row_name(row)}"
            way_out = "raise them to a floor first, or leave log2 out if they are logarithms already"
            raise InputError(PREPROCESS, f": {cause}, such as {cell}; {way_out}")
        return values

    def apply(self, values: Floats, wanted: Places | None = None) -> Floats:
        """From (rows, the first of `needs`) to (rows, wanted). By default the whole spectrum is wanted."""
        wanted = np.arange(len(self.columns)) if wanted is None else wanted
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
        steps, window = tuple(stored["steps"]), int(stored["window"])
        columns, reference = tuple(map(int, stored["columns"])), tuple(map(float, stored.get("reference", ())))
        has_steps = len(steps) <= _MOST_STEPS and set(steps) <= set(STEPS)
        has_columns = all(low < high for low, high in pairwise([-1, *columns, n_features]))
        has_window = window in _WINDOWS and ("derivative" not in steps or window <= len(columns))
        has_reference = len(reference) == len(columns) * ("msc" in steps) and np.isfinite(reference).all()
        is_sound = has_steps and has_columns and has_window and has_reference
        return cls(steps, columns, window, reference) if is_sound else None


NO_PREPROCESSING = Preprocessing()


def fit_preprocessing(table: Table, features: Sequence[Feature], settings: Settings, notices: Notices) -> Preprocessing:
    """`features` describe the table as it came."""
    steps, window = parse_steps(settings.preprocess)
    given = column_positions(table, settings.spectrum, "spectrum")
    if not (steps or given or settings.bands):
        return NO_PREPROCESSING
    if worded := [features[place].name for place in given if features[place].categories]:
        raise InputError(SPECTRUM, f" holds categories, {listed(worded)}; give it only columns of numbers")
    kinds = np.array([feature.kind for feature in features])
    numeric = np.flatnonzero((kinds == "numeric") | ((kinds == "constant") & table.is_numeric))
    if given:
        columns = np.intersect1d(numeric, given)
    else:
        columns = _likely_spectrum(table, numeric, column_positions(table, settings.covariates, "covariates"), notices)
    fewest = (window or 3) if "derivative" in steps else 3 if _OF_WHOLE_ROWS & set(steps) else len(steps)
    if len(columns) < fewest:
        cause = f" needs {fewest} or more columns of numbers, and has {len(columns)}; check "
        raise InputError(PREPROCESS, cause, SPECTRUM, " or leave it out")
    fitted = Preprocessing(steps, tuple(columns.tolist()), window or default_window(len(columns)))
    if "msc" not in steps:
        return fitted
    before_msc = replace(fitted, steps=steps[: steps.index("msc")]).apply(fitted.read(table, columns, notices))
    return replace(fitted, reference=tuple(np.ma.masked_invalid(before_msc).mean(0).filled(0).tolist()))


def _likely_spectrum(table: Table, numeric: Places, covariates: list[int], notices: Notices) -> Places:
    """All the columns of numbers but covariates, or only those that are named in order, if they are most."""
    numeric = numeric[~np.isin(numeric, covariates)]
    ordered = numeric[numbered_in_order(list(map(table.name, numeric)))[0]]
    if not 0.75 * len(numeric) <= len(ordered) < len(numeric):
        return numeric
    span = f"{quoted(table.name(ordered[0]))} to {quoted(table.name(ordered[-1]))}"
    others = listed(list(map(table.name, np.setdiff1d(numeric, ordered))))
    notices.add(f"the spectrum is taken to run from {span}, without {others}; ", SPECTRUM, " sets its columns")
    return ordered


def numbered_in_order(names: Sequence[str]) -> tuple[list[int], Floats]:
    """The places of the names of the commonest form, such as 850 nm, and their numbers, if those only rise or fall."""
    parts = [_NUMBERED.fullmatch(name) for name in names]
    forms = [found and (found[1], found[3]) for found in parts]
    usual = next((form for form, _ in Counter(filter(None, forms)).most_common(1)), None)
    numbered = {place: found[2] for place, found in enumerate(parts) if found and forms[place] == usual}
    numbers = np.array([float(number.replace(",", ".")) for number in numbered.values()])
    return (list(numbered), numbers) if are_in_order(numbers) else ([], numbers[:0])


def bands_of(columns: Sequence[int], n_bands: int | None) -> list[list[int]]:
    """Runs of neighbours whose widths differ by one at most."""
    if n_bands is None:
        return []
    if n_bands > len(columns):
        cause = f" is more than the spectrum's {counted(len(columns), 'column')}; give fewer"
        raise InputError(Setting("bands", n_bands), cause)
    return [band.tolist() for band in np.array_split(np.array(columns), n_bands)]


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
    """(window, window): the weights that give the slope at each place in the window."""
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
