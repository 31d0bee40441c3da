"""Brings model files, pickles and checkpoints of earlier formats up to today's. No other module knows of them."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.identity import Description
from gasvm_gpu.core.settings import CLASSIFICATION, GENETIC_POPULATION, Settings, declared_for, is_auto
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.model.fitted import Findings, FittedModel, Origin
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.targets.classes import Calibration

# What format 1 did where there are settings now.
_FORMAT_1_SETTINGS: dict[str, Any] = {
    "strategy": "genetic",
    "scaling": "minmax",
    "kernel": "rbf",
    "final_fit": "exact",
    **dict.fromkeys(("min_sensitivity", "min_specificity", "spectrum", "bands", "preprocess")),
}
# What a header means by lacking an entry.
_LATER_ENTRIES: dict[str, Any] = {
    "task": CLASSIFICATION,
    "kernel": {},
    "scaling": "minmax",
    "evaluations": 0,
    "validated": [None, None],
    "auto": {},
    "non_samples": [],
    **dict.fromkeys(("epsilon", "groups", "order", "weights", "threshold", "lowest")),
}


def upgraded_model(
    header: dict[str, Any], arrays: dict[str, NDArray[Any]]
) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
    """Of a file or of a pickle, which named no format before the third."""
    header, version = _LATER_ENTRIES | header, header.get("format", 2)
    if version == 1:
        header["parameters"] = _FORMAT_1_SETTINGS | header["parameters"]
    if version <= 2 and "conformal" in arrays:  # intervals had one width
        arrays = arrays | {"conformal/errors": np.array([[0.0], [1.0]])}
    return header, arrays


def upgraded_identity(identity: Mapping[str, Any]) -> dict[str, Any]:
    """What a checkpoint records of its run."""
    return _FORMAT_1_SETTINGS | {"task": CLASSIFICATION, "the pipeline": []} | dict(identity)


def stored_bounds(answers: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]], prefix: str) -> NDArray[Any] | None:
    """A fold's prediction intervals in the checkpoint of an evaluation, which once kept one half-width for all."""
    if answers.get("reach") is None:
        return arrays.get(f"{prefix}-bounds")
    return arrays[f"{prefix}-predicted"][:, None] + np.array([-1, 1]) * answers["reach"]


def as_begun(settings: Settings, checkpoint: Any) -> Settings:
    """Where "auto" is newer than a checkpoint, which has a `format` and an `identity`, it goes on as it began."""
    if checkpoint is None:
        return settings
    if checkpoint.format == 1:
        then = _FORMAT_1_SETTINGS | {"population_size": GENETIC_POPULATION}
        settings = replace(settings, **{name: then[name] for name in then if is_auto(getattr(settings, name))})
    defaults = {"scoring": "accuracy", "class_weight": None}
    return settings.meaning(**{name: old for name, old in defaults.items() if checkpoint.identity.get(name, "") == old})


# A pickle of format 1 names these classes by their homes of that time. It names the estimator's module first, which
# imports this one.
_OLD_HOMES: dict[str, list[type]] = {
    "core.calibration": [Calibration],
    "core.svm": [SupportVectorMachine],
    "data.encoding": [Encoding],
    "data.features": [Feature],
    "model_file": [Description, Origin],
}
for _module, _classes in _OLD_HOMES.items():
    _alias = sys.modules[f"gasvm_gpu.{_module}"] = ModuleType(f"gasvm_gpu.{_module}")
    vars(_alias).update({each.__name__: each for each in _classes})


def take_old_model(state: dict[str, Any], task: str) -> FittedModel | None:
    """Add the parameters that a pickled estimator lacks, and take out its model if that is of format 1."""
    defaults = {name: _FORMAT_1_SETTINGS.get(name, each.default) for name, each in declared_for(task).items()}
    state |= {name: value for name, value in defaults.items() if name not in state}
    if "_svm" not in state:
        return None
    names = "C_", "gamma_", "support_", "search_score_", "fitness_", "history_", "front_", "engine_", "_stop", "_seed"
    settings = Settings(**{name: state[name] for name in defaults})
    fitted_on, origin = state.pop("_origin", (None, None))
    origin = origin if fitted_on is state["_encoding"] else Origin()
    parts = map(state.pop, ("_encoding", "classes_", "_svm", "_calibration"))
    return FittedModel(settings, Findings(*map(state.pop, names)), *parts, origin)  # type: ignore[call-arg]
