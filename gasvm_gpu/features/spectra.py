"""The ordered columns of a table: which they are, their bands, and their values after preprocessing."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.kinds import Feature, numbers_at
from gasvm_gpu.features.preprocessing import PREPROCESS, Preprocessing
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.wording import counted, listed, quoted

SPECTRUM = Setting("spectrum")
_NUMBERED = re.compile(r"(\D*?)((?<!\w)-?\d+(?:[.,]\d+)?|\d+(?:[.,]\d+)?)(.*)", re.DOTALL)


def spectrum_columns(table: Table, features: Sequence[Feature], given: list[int], notices: Notices) -> list[int]:
    """The columns of numbers among those `given`. If none are, all; or only those named in order, if they are most."""
    usable = [
        feature.kind == "numeric" or (feature.kind == "constant" and is_numeric)
        for feature, is_numeric in zip(features, table.is_numeric.tolist(), strict=True)
    ]
    if given:
        if worded := [features[place].name for place in given if features[place].categories]:
            raise InputError(SPECTRUM, f" holds categories, {listed(worded)}; give it only columns of numbers")
        return sorted({place for place in given if usable[place]})
    numeric = np.flatnonzero(usable).tolist()
    ordered, _ = numbered_in_order([features[place].name for place in numeric])
    if not 0.75 * len(numeric) <= len(ordered) < len(numeric):
        return numeric
    columns = [numeric[place] for place in ordered]
    span = " to ".join(quoted(features[place].name) for place in (columns[0], columns[-1]))
    others = listed([features[place].name for place in sorted(set(numeric) - set(columns))])
    notices.add(f"the spectrum is taken to run from {span}, without {others}; ", SPECTRUM, " sets its columns")
    return columns


def numbered_in_order(names: Sequence[str]) -> tuple[list[int], Floats]:
    """The places of the names of the commonest form, such as 850 nm, and their numbers, if those only rise or fall."""
    parts = [_NUMBERED.fullmatch(name) for name in names]
    forms = [found and (found[1], found[3]) for found in parts]
    usual = next((form for form, _ in Counter(filter(None, forms)).most_common(1)), None)
    numbered = {place: found[2] for place, found in enumerate(parts) if found and forms[place] == usual}
    numbers = np.array([float(number.replace(",", ".")) for number in numbered.values()])
    steps = np.diff(numbers)
    return (list(numbered), numbers) if (steps > 0).all() or (steps < 0).all() else ([], numbers[:0])


def bands_of(columns: Sequence[int], n_bands: int | None) -> list[list[int]]:
    """Runs of neighbours whose widths differ by one at most."""
    if n_bands is None:
        return []
    if n_bands > len(columns):
        cause = f" is more than the spectrum's {counted(len(columns), 'column')}; give fewer"
        raise InputError(Setting("bands", n_bands), cause)
    return [band.tolist() for band in np.array_split(np.array(columns), n_bands)]


def preprocessed(
    table: Table, positions: NDArray[np.intp], preprocessing: Preprocessing, wanted: NDArray[np.intp], notices: Notices
) -> Floats:
    """(rows, wanted). `positions` are where the table has the columns that `wanted` needs."""
    check_shape(table.n_rows, len(positions), "X")
    values = numbers_at(table, positions, notices)
    if "log2" in preprocessing.steps and (negative := values < 0).any():
        row, place = np.unravel_index(negative.argmax(), negative.shape)
        raise InputError(
            PREPROCESS,
            f": log2 cannot take {counted(int(negative.sum()), 'value')} below zero, such as {values[row, place]:g} in "
            f"column {quoted(table.name(positions[place]))} at {table.row_name(int(row))}; raise them to a floor "
            "first, or leave log2 out if they are logarithms already",
        )
    return preprocessing.apply(values, wanted)


def with_values(table: Table, positions: NDArray[np.intp], values: Floats) -> Table:
    """With `values` in place of the columns at `positions`."""
    if not isinstance(table.values, pd.DataFrame):
        whole = table.numbers(np.arange(table.n_columns))
        whole[:, positions] = values
        return Table(whole, table.names, np.full(table.n_columns, "f"))
    others = np.setdiff1d(np.arange(table.n_columns), positions)
    kinds = table.dtype_kinds.copy()
    kinds[positions] = "f"
    parts = [pd.DataFrame(values, copy=False), table.values.iloc[:, others].reset_index(drop=True)]
    frame = pd.concat(parts, axis=1).iloc[:, np.argsort(np.concatenate([positions, others]))]
    return Table(frame.set_axis(table.values.columns, axis=1).set_axis(table.values.index), table.names, kinds)
