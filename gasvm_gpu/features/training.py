"""Labelled rows with their encoding: for a search, or for a model that keeps its columns."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.features.encoding import Encoding, fit_encoding, with_spectrum
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.features.preprocessing import parse_steps
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.spectra import spectrum_columns
from gasvm_gpu.features.table import Table
from gasvm_gpu.files.columns import find_range
from gasvm_gpu.wording import quoted

_DEFAULTS = Settings()


@dataclass(frozen=True, eq=False)
class Training(Rows):
    """Labelled rows, and the scaling, imputation and encoding fitted on them."""

    encoding: Encoding

    def row_name(self, row: int) -> str:
        """As in the user's table, of which these rows may be a part."""
        return self.table.row_name(row if isinstance(self.table.values, pd.DataFrame) else int(self.positions[row]))


def training_rows(rows: Rows, settings: Settings = _DEFAULTS) -> Training:
    rows.target.require_variety()
    encoding = encoding_for(rows.table, settings)
    if name := rows.dependence and rows.dependence.id_column:
        required = column_positions(rows.table, settings.keep_features, "keep_features")
        required += column_positions(rows.table, settings.covariates, "covariates")
        if name not in map(rows.table.name, required):
            features = (Feature(name, "id", each.missing) if each.name == name else each for each in encoding.features)
            notices = (each for each in encoding.notices if not each.startswith(f"column {quoted(name)}"))
            encoding = replace(encoding, features=tuple(features), notices=tuple(notices))
    return _encoded(rows, encoding)


def _encoded(rows: Rows, encoding: Encoding) -> Training:
    return Training(**{each.name: getattr(rows, each.name) for each in fields(Rows)}, encoding=encoding)


def encoding_for(table: Table, settings: Settings) -> Encoding:
    encoding = fit_encoding(table, column_positions(table, settings.categorical_features, "categorical_features"))
    spectrum = column_positions(table, settings.spectrum, "spectrum")
    if spectrum or settings.bands or parse_steps(settings.preprocess)[0]:
        if not spectrum and (covariates := column_positions(table, settings.covariates, "covariates")):
            usual = spectrum_columns(table, encoding.features, [], Notices.silent())
            spectrum = sorted(set(usual) - set(covariates)) if set(usual) & set(covariates) else []
        return with_spectrum(encoding, table, settings.preprocess, spectrum)
    return encoding


def column_positions(table: Table, columns: Any, setting: str) -> list[int]:
    """Columns given by name, by position, as a range "FIRST:LAST" of either, or as a mask of truth values."""
    if columns is None:
        return []
    columns = [columns] if np.isscalar(columns) else list(columns)
    if len(columns) == table.n_columns and all(isinstance(column, bool | np.bool_) for column in columns):
        return np.flatnonzero(columns).tolist()
    names = table.column_names

    def end(text: str) -> int:
        return table.position(int(text) if text.isdecimal() and text not in names else text, setting)

    positions = []
    for column in columns:
        positions += find_range(column, names, end, Setting(setting)) or [table.position(column, setting)]
    return positions


def retraining_rows(
    rows: Rows, encoding: Encoding, classes: NDArray[Any], support: NDArray[np.bool_], name: str = "X"
) -> Training:
    """The selected columns are encoded anew. The others keep their description, and the rows may lack them."""
    rows = replace(rows, target=rows.target.of_model(classes, name))
    features, places = list(encoding.features), np.flatnonzero(support).tolist()
    selected = encoding.selection(rows.table, support)
    declared = [number for number, place in enumerate(places) if features[place].kind == "categorical"]
    renewed = fit_encoding(selected, declared)
    for place, new in zip(places, renewed.features, strict=True):
        old, features[place] = features[place], new
        if old.width and new.kind in ("categorical", "id", "date", "text") and new.kind != old.kind:
            raise InputError(
                f"{name}: column {quoted(new.name)} was {old.kind} in training and now holds words; "
                "correct it, or run a new search"
            )
    if not any(feature.width for feature in renewed.features):
        raise InputError(f"{name}: every selected column is constant or empty; run a new search")
    return _encoded(rows, replace(encoding, features=tuple(features), notices=renewed.notices))
