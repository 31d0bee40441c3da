"""Plain descriptions of data and settings, which tell one run from another and can be stored as JSON."""

import hashlib
import os
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from gasvm_gpu.core.settings import DECLARED, Settings
from gasvm_gpu.errors import InputError, Message, Part, Setting

_DIGESTS = {
    "data": Message("the data differs"),
    "folds": Message("the folds differ (cv, groups or weights)"),
    "costs": Message(Setting("feature_costs"), " differs"),
    "scorer": Message("scoring gives other scores"),
}


@dataclass(frozen=True, repr=False)
class Description:
    """Stands in a loaded model for a splitter, a scorer or a strategy, and refuses to be used as one."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise InputError(
            f"a model file keeps only a description of {self.text}; give the object again with set_params before fit"
        )

    split = get_n_splits = start = ask = tell = __call__


def digest(*arrays: NDArray[Any]) -> str:
    hashed = hashlib.sha256()
    for array in arrays:
        hashed.update(repr(array.shape).encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()


def described(value: object) -> Any:
    """A setting in JSON's types. An object, such as a splitter or a scorer, becomes its text."""
    if isinstance(value, np.generic | np.ndarray | pd.Index):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping | pd.Series):
        return {str(key): described(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [described(item) for item in value]
    if isinstance(value, set | frozenset):  # their order differs from one process to the next
        return sorted(map(described, value), key=repr)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return re.sub(r" at 0x[0-9A-Fa-f]+", "", " ".join(repr(value).split()))


def steering(settings: Settings, seed: int) -> dict[str, Any]:
    """The settings that a resumed run must share. Costs and a list of folds are told apart by their digests."""
    given = settings.parameters() | {"random_state": seed, "feature_costs": None}
    kept = {"task": settings.task} | {name: value for name, value in given.items() if DECLARED[name].steers}
    return {name: described(value) for name, value in kept.items() if name != "cv" or isinstance(value, Integral)}


def require_same(stored: Mapping[str, Any], current: Mapping[str, Any], path: object) -> None:
    """Refuse to resume another run's checkpoint."""
    differing = [name for name in current if name in stored and stored[name] != current[name]]
    if not differing:
        return
    changes: list[Part] = []
    for name in (name for name in differing if name not in _DIGESTS):
        change = f" was {reprlib.repr(stored[name])} and is now {reprlib.repr(current[name])}"
        changes += ["; ", Setting(name) if name in DECLARED else name, change]
    cause = Message(*changes[1:]) or _DIGESTS[differing[0]]
    raise InputError(f"the checkpoint {path} belongs to another run: ", cause, ". Restore that, or choose another path")


def choose_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))
