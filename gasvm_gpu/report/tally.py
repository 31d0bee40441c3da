"""A saved model's answers for a file. Only what the metrics need is kept from one chunk of rows to the next."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.errors import Message, Notices
from gasvm_gpu.features.matching import GROUP_COLUMN, ID_COLUMN, LABEL_COLUMN, WEIGHT_COLUMN
from gasvm_gpu.features.roles import read_groups, read_weights
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.targets.target import WEIGHTS
from gasvm_gpu.wording import counted, quoted

Columns = dict[str, NDArray[Any]]
Mask = NDArray[np.bool_]


class Tally(ABC):
    flags: ClassVar[tuple[str, ...]]  # those of `gasvm predict` that only this kind of target takes
    unusable: ClassVar[str]  # completes "rows whose ...", of a label that cannot be scored

    def __init__(self, model: FittedModel, notices: Notices, given: Mapping[str, Any]) -> None:
        """`given` has the values of `flags`, with None for one that was left out."""
        self._model, self._notices, self._given = model, notices, given
        self._labelled: list[Any] = []
        self._groups: list[NDArray[Any]] = []  # of the labelled rows, as are the weights
        self._weights: list[pd.Series] = []
        self._n_rows, self._n_unknown, self._first_unknown = 0, 0, ""

    @staticmethod
    @abstractmethod
    def answer_columns(answers: Any) -> Columns: ...

    @staticmethod
    @abstractmethod
    def truth_column(answers: Any) -> Columns: ...

    @abstractmethod
    def _answers(self, matrix: Floats) -> tuple[Any, Columns]:
        """The answers, whose truth is yet to be filled in, and those of their columns that were asked for."""

    @abstractmethod
    def _truth(self, labels: pd.Series) -> tuple[NDArray[Any], Mask, Mask]:
        """Each row's truth, whether it has one, and whether its label is of no use."""

    @abstractmethod
    def _measure(self, answers: Any, groups: NDArray[Any] | None, unit: str) -> Any: ...

    def answer(self, chunk: pd.DataFrame) -> pd.DataFrame:
        """The output's columns for these rows."""
        features = chunk.drop(columns=[ID_COLUMN, LABEL_COLUMN, GROUP_COLUMN, WEIGHT_COLUMN], errors="ignore")
        answers, columns = self._answers(self._model.matrix(features, self._notices))
        self._n_rows += len(chunk)
        if LABEL_COLUMN in chunk:
            self._keep(answers, chunk)
        if ID_COLUMN in chunk:
            name = chunk.attrs["id_name"]
            columns = {f"{name}_id" if name in columns else name: chunk[ID_COLUMN].to_numpy()} | columns
        return pd.DataFrame(columns)

    def finish(self) -> tuple[Any, Any]:
        """The labelled rows' answers and their metrics, or None for both. It lets go of the rows."""
        origin, add = self._model.origin, self._notices.add
        if self._n_unknown:
            rows = counted(self._n_unknown, "row")
            add(f"the metrics leave out {rows} whose {self.unusable}, such as {self._first_unknown}")
        if not self._labelled:
            return None, None
        answers, self._labelled = self._labelled[0].joined(self._labelled), []
        if self._weights:
            answers = replace(answers, weights=read_weights(pd.concat(self._weights), Message(WEIGHTS)))
        elif origin.weights:
            add(f"the metrics count all rows alike; to weigh them by {quoted(origin.weights)}, give --weights")
        groups, unit = (np.concatenate(self._groups), "groups") if self._groups else (None, "rows")
        if groups is None and origin.groups:
            add(f"the intervals take each row as independent; if some share a {quoted(origin.groups)}, give --groups")
        return answers, self._measure(answers, groups, unit)

    def to_dict(self) -> dict[str, Any]:
        _, metrics = self.finish()
        if metrics and metrics.warning:
            self._notices.add(metrics.warning)
        counts = {"rows": self._n_rows, "unknown_labels": self._n_unknown}
        return {"task": self._model.settings.task, **counts, "metrics": metrics and metrics.to_dict()}

    def _keep(self, answers: Any, chunk: pd.DataFrame) -> None:
        truth, known, unknown = self._truth(chunk[LABEL_COLUMN])
        if len(strays := chunk[LABEL_COLUMN][unknown]) and not self._n_unknown:
            self._first_unknown = f"{quoted(strays.iloc[0])} at {strays.index.name} {strays.index[0]}"
        self._n_unknown += len(strays)
        if known.any():
            self._labelled.append(replace(answers, truth=truth)[known])
            if WEIGHT_COLUMN in chunk:
                self._weights.append(chunk[WEIGHT_COLUMN][known])
            if GROUP_COLUMN in chunk:
                self._groups.append(read_groups(chunk[GROUP_COLUMN][known], "--groups"))
