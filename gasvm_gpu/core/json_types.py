"""Results in JSON's types. JSON has no NaN, so a number that is missing is None."""

import math
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def as_json(value: Any) -> Any:
    """An object gives its `to_dict` if it has one, and any other dataclass all its fields."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if is_dataclass(value):
        return as_json(vars(value))
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if hasattr(value, "tolist"):
        return as_json(value.tolist())
    return finite(value) if isinstance(value, float) else value


def picked(source: object, names: str, prefix: str = "") -> dict[str, Any]:
    """The attributes that `names` lists, with spaces between."""
    return {prefix + name: as_json(getattr(source, name)) for name in names.split()}
