"""Brings model files, pickles and checkpoints of earlier formats up to today's. No other module knows of them."""

import sys
import zlib
from itertools import count, takewhile
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.identity import Description
from gasvm_gpu.core.settings import CLASSIFICATION, Settings, declared_for, is_auto
from gasvm_gpu.errors import Message, Setting
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.files.archive import Format
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.model.fitted import Findings, FittedModel, Origin
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.targets.class_calibration import Calibration

Arrays = dict[str, NDArray[Any]]

# What format 1 did where there are settings now.
_FORMAT_1_SETTINGS: dict[str, Any] = {
    "strategy": "genetic",
    "scaling": "minmax",
    "kernel": "rbf",
    "column_weights": None,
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
    **dict.fromkeys(("epsilon", "groups", "order", "weights", "event", "threshold", "lowest")),
}
_OF_A_FOLD = "random_state", "data", "folds"
_ADVICE = Message(
    ". If nothing has changed, the earlier release that wrote it read or split these rows in another way; try ",
    Setting("independent_rows", True, "--independent-rows"),
    ", or finish the run with that release",
)


def upgraded_model(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Of a file or of a pickle, which named no format before the third."""
    header, version = _LATER_ENTRIES | header, header.get("format", 2)
    if version <= 2 and "parameters" in header:
        header["parameters"] = _FORMAT_1_SETTINGS | header["parameters"]
    if version <= 2 and "conformal" in arrays:  # intervals had one width
        arrays = arrays | {"conformal/errors": np.array([[0.0], [1.0]])}
    return header, arrays


def checkpoint_states(header: dict[str, Any], arrays: Arrays, path: PathLike) -> dict[str, dict[str, Any]]:
    """The states of a checkpoint of format 1 or 2, by today's keys. An evaluation's held its searches' whole files,
    and that of the search under way lay beside it."""
    if "folds" not in header:
        return {"/search": _search_state(header, arrays)}
    states, identity = {"/evaluation": _begun(header)}, header["identity"]
    n_folds = identity["the number of outer folds"] * identity["the number of repeats"]
    for key, record in header["folds"].items():
        index, limit = key.split("-")
        answers = {method: _answers(record[method], arrays, f"{key}-{method}-") for method in ("ga", "grid")}
        states[f"fold {int(index) + 1}/{n_folds}/record {limit}"] = {"front": []} | record | answers
    with TemporaryDirectory() as folder:
        for number in range(1, n_folds + 1):
            file = Path(f"{path}.fold{number}")
            if not file.exists() and (packed := arrays.get(f"search{number - 1}")) is not None:
                (file := Path(folder, "search")).write_bytes(zlib.decompress(packed.tobytes()))
            if file.exists():
                with Format("checkpoint", 2).reading(file) as content:
                    state = _search_state(*content)
                # The evaluation vouches for the rest. Where today's encoding or folds differ, this search starts anew.
                own = {name: value for name, value in state["identity"].items() if name in _OF_A_FOLD}
                states[f"fold {number}/{n_folds}/search"] = state | {"identity": own, "dispensable": True}
    return states


def _begun(header: dict[str, Any]) -> dict[str, Any]:
    """The identity of the run, and what it had for the settings that are "auto" by default now."""
    identity = _FORMAT_1_SETTINGS | {"task": CLASSIFICATION, "the pipeline": []} | header["identity"]
    then = ["scoring", "class_weight", "kernel", "population_size", "column_weights", "C_range"]
    if header["format"] == 1:
        then += ["strategy", "scaling"]
        if "seed" in header:  # a search weighted its folds in another way
            del identity["folds"]
    if "auto" in header:
        identity["population_size"] = header["auto"]["population_size"]
    auto = {name: identity[name] for name in then if not isinstance(identity.get(name, {}), dict)}
    auto = {name: value for name, value in auto.items() if not is_auto(value)}
    return {"identity": identity, "auto": auto, "advice": _ADVICE}


def _search_state(header: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    """Of several kernels, that of the first goes on."""

    def each(pattern: str, first: int = 0) -> list[NDArray[Any]]:
        return [arrays[name] for name in takewhile(arrays.__contains__, map(pattern.format, count(first)))]

    history = header["history"]
    populations: dict[str, Any] = {"told": each("island{}/told")}  # of a user's own strategy
    champion = None
    if not populations["told"]:
        population, fitness = (
            np.array(each("island{}/" + name) or [arrays[name]]) for name in ("population", "fitness")
        )
        populations = {"population": population, "fitness": fitness, "n_scored": header.get("evaluations", 0)}
        champion = population[0, [fitness[0].argmax()]], len(history)
    if "champion" in arrays and not header["identity"]["resample_folds"]:
        champion = arrays["champion"], max(history, key=lambda row: row["best_fitness"])["generation"]
    votes = each("curve{}/places", 2)  # after those of the two filters
    return _begun(header) | {"history": history, "votes": votes, "champion": champion, "populations": populations}


def _answers(scalars: dict[str, Any], arrays: Arrays, prefix: str) -> dict[str, Any]:
    """A fold's intervals had one half-width for all rows."""
    own = {name: arrays.get(prefix + name) for name in ("support", "predicted", "decision", "probabilities")}
    if (reach := scalars.pop("reach", None)) is not None:
        own["bounds"] = arrays[f"{prefix}predicted"][:, None] + np.array([-reach, reach])
    return scalars | own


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
