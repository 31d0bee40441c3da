"""The steps of a Pipeline that come before our estimator. They are fitted on each outer fold's training rows alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gasvm_gpu.errors import InputError, quoted
from gasvm_gpu.evaluation.holdout import Fold
from gasvm_gpu.features.copies import copied_rows
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.table import as_table

PipelineSteps = Sequence[tuple[str, Any]]


def split_pipeline(model: Any) -> tuple[PipelineSteps, Any]:
    """The steps before the last, and the last. Anything but a Pipeline has none before it."""
    if not (isinstance(model, Pipeline) and model.steps):
        return (), model
    inner, last = split_pipeline(model.steps[-1][1])
    return (*((name, step) for name, step in model.steps[:-1] if step not in (None, "passthrough")), *inner), last


def seeded(estimator: Any, seed: int) -> Any:
    """A fresh copy, in which whatever has no seed gets this one, so that a fold can be repeated."""
    copy = clone(estimator)
    unseeded = [
        key for key, value in copy.get_params().items() if key.split("__")[-1] == "random_state" and value is None
    ]
    return copy.set_params(**dict.fromkeys(unseeded, seed))


def transformed(steps: PipelineSteps, fold: Fold) -> Fold:
    if not steps:
        return fold
    train, test = fold.train, fold.test
    X, test_X, names = train.table.values, test.table.values, _names(train.feature_names)
    for name, given in steps:
        step = seeded(given, fold.settings.random_state)
        if hasattr(step, "fit_resample"):  # imbalanced-learn's, which act in training alone
            X, y = step.fit_resample(X, train.y)
            train = _resampled(train, np.asarray(y), getattr(step, "sample_indices_", None), name)
            continue
        X = step.fit_transform(X, train.y) if hasattr(step, "fit_transform") else step.fit(X, train.y).transform(X)
        test_X, earlier, names = step.transform(test_X), names, None
        with suppress(AttributeError, ValueError, TypeError):  # then the columns go by position
            names = _names(step.get_feature_names_out(earlier))
    train = _with_table(train, X, names)
    if train.copies is None and any(hasattr(step, "fit_resample") for _, step in steps):  # a sampler may have made some
        train = replace(train, copies=copied_rows(train.table, train.target.keys))
    return replace(fold, train=train, test=_with_table(test, test_X, names))


def _names(names: Any) -> list[str] | None:
    return list(map(str, names)) if len(set(names)) == len(names) else None


def _resampled(rows: Rows, y: np.ndarray, sources: Any, step: str) -> Rows:
    """The labels, groups and times of a sampler's rows. The table is put right afterwards."""
    if sources is not None and len(sources) == len(y) and np.max(sources) < len(rows):
        return rows[np.asarray(sources)]
    if rows.groups is not None or rows.times is not None or rows.target.weighted:
        raise InputError(
            f"the step {quoted(step)} makes rows that have no group, time or weight; use class_weight in its place"
        )
    return replace(rows, target=rows.target.of(y, len(y)), positions=np.arange(len(y)), copies=None)


def _with_table(rows: Rows, X: Any, names: list[str] | None) -> Rows:
    table = as_table(X)
    if table.names is None and names is not None and len(names) == table.n_columns:
        table = replace(table, names=tuple(names))
    if table.names is None and rows.dependence:  # an id's column can no longer be told
        rows = replace(rows, dependence=replace(rows.dependence, id_column=None))
    return replace(rows, table=table)
