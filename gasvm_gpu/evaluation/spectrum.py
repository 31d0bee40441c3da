"""The mean spectrum of a run's rows, on which a report marks the chosen columns."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.preprocessing import Preprocessing, parse_steps
from gasvm_gpu.features.spectra import numbered_in_order, preprocessed
from gasvm_gpu.features.table import Table
from gasvm_gpu.features.training import encoding_for


@dataclass(frozen=True, eq=False)
class MeanSpectrum:
    names: tuple[str, ...]
    numbers: Floats | None  # those in the names, such as wavelengths, if they are in order
    raw: Floats
    steps: tuple[str, ...]
    preprocessed: Floats


def mean_spectrum(settings: Settings, table: Table) -> MeanSpectrum | None:
    """None unless the settings say that the columns are ordered. log2 alone does not."""
    if not settings.bands and settings.spectrum is None and set(parse_steps(settings.preprocess)[0]) <= {"log2"}:
        return None
    preprocessing = encoding_for(table, settings).preprocessing
    columns, every = np.array(preprocessing.columns, np.intp), np.arange(len(preprocessing.columns))
    names = tuple(map(table.name, preprocessing.columns))
    if not names:
        return None
    raw = preprocessed(table, columns, Preprocessing((), preprocessing.columns), every, Notices.silent())
    means = [pd.DataFrame(values).mean().to_numpy() for values in (raw, preprocessing.apply(raw, every))]
    places, numbers = numbered_in_order(names)
    return MeanSpectrum(names, numbers if len(places) == len(names) else None, means[0], preprocessing.steps, means[1])
