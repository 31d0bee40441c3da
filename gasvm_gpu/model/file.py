"""A fitted model as a header and arrays, which its file and its pickle hold. docs/model-files.md has the format."""

import math
from dataclasses import replace
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.identity import Description, described
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.settings import Settings, declared_for
from gasvm_gpu.core.validation import checked
from gasvm_gpu.errors import InputError
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.files.archive import Format, from_json, to_json
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.files.limits import MAX_CLASSES
from gasvm_gpu.model.fitted import Findings, FittedModel, Origin
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.model.migrations import Arrays, upgraded_model
from gasvm_gpu.svm.kernels import KERNEL_NAMES, Kernel
from gasvm_gpu.targets import KINDS

FORMAT = Format("model", 3)

_ROLES = ("target", "groups", "order", "weights", "event")  # the columns that `Origin` names
_BY_COLUMN = ("frequency", "column_weights", "q_values")  # a missing q-value is stored as -1
_OF_THE_RUN = {"engine": str, "stop": str, "seed": int, "evaluations": int, "scaling": str}

Header = dict[str, Any]


def write_model(model: FittedModel, path: PathLike) -> None:
    settings = checked(model.settings)  # as reading will
    if isinstance(settings.random_state, np.random.RandomState):
        settings = replace(settings, random_state=model.found.seed)  # what was drawn, which gives the same search
    header, arrays = to_plain(model)
    parameters = {name: to_json(value, described) for name, value in settings.as_given().parameters().items()}
    FORMAT.write(path, {"parameters": parameters, **header}, arrays)


def read_model(path: PathLike) -> FittedModel:
    with FORMAT.reading(path) as content:
        try:
            header, arrays = upgraded_model(*content)
            # The scheduler is only on record: a file must not tell a later fit where to send its rows.
            names = declared_for(header["task"]).keys() & header["parameters"].keys() - {"scheduler"}
            stored = {name: from_json(header["parameters"][name], Description) for name in names}
            model = from_plain(Settings(**stored, task=header["task"]), header, arrays)
            checked(model.settings)
            return model
        except (ArithmeticError, AttributeError, InputError) as error:
            raise ValueError(error) from error  # to be reported as damage, with the file's name


def to_plain(model: FittedModel) -> tuple[Header, Arrays]:
    """All but the settings. An entry that is added later needs a default in migrations.py."""
    found, machine, figures = model.found, model.machine, model.found.front.drop(columns="features")
    header: Header = {
        "format": FORMAT.version,
        "task": model.settings.task,
        "auto": model.settings.meanings,
        "lowest": finite(machine.lowest),
        "non_samples": list(model.origin.non_samples),
        "kernel": vars(machine.kernel),
        "epsilon": found.epsilon,
        "encoding": model.encoding.to_dict(),
        **{name: getattr(model.origin, name) for name in _ROLES},
        "file_columns": model.origin.columns and list(model.origin.columns),
        "threshold": model.threshold,
        "C": found.C,
        "gamma": machine.gamma,
        "search_score": finite(found.score),
        "fitness": finite(found.fitness),
        **{name: getattr(found, name) for name in _OF_THE_RUN},
        "validated": list(map(finite, found.validated)),
        "history": list(found.history),
        "front": list(figures),
    }
    names = pd.Index([feature.name for feature in model.encoding.features])
    arrays: Arrays = {
        "support": found.support,
        **{name: getattr(machine, name) for name in ("vectors", "n_vectors", "coefficients", "intercepts")},
        **{f"history/{name}": rows.to_numpy() if len(rows) else np.empty(0) for name, rows in found.history.items()},
        **{f"front/{name}": column.to_numpy() for name, column in figures.items()},
        "front/support": np.array([names.isin(chosen) for chosen in found.front["features"]]),
    }
    if model.classes.dtype == object:  # NumPy would pickle them
        header["classes"] = model.classes.tolist()
    else:
        arrays["classes"] = model.classes
    by_column = {name: getattr(found, name) for name in _BY_COLUMN}
    arrays |= {name: np.nan_to_num(values, nan=-1) for name, values in by_column.items() if values is not None}
    if found.scaling != "minmax":
        arrays |= {"scaling/columns": model.scaling.columns, "scaling/parameters": model.scaling.parameters}
    for name, *rows in model.calibration.STORED if model.calibration else ():
        arrays[name] = np.array([getattr(model.calibration, row) for row in rows])
    if model.searched:
        header["searched"], own = to_plain(model.searched)
        arrays |= {f"searched/{name}": array for name, array in own.items()}
    return header, arrays


def from_plain(settings: Settings, header: Header, arrays: Arrays) -> FittedModel:
    encoding, kind = Encoding.from_dict(header["encoding"]), KINDS[settings.task]
    classes = arrays["classes"] if "classes" in arrays else np.array(header["classes"], dtype=object)
    plain = classes.dtype.kind in "biufSUMm" or (classes.dtype == object and _are_texts(classes))
    _require(plain and classes.ndim == 1 and (classes[:-1] < classes[1:]).all(), "classes")
    _require(len(classes) <= MAX_CLASSES and (len(classes) > 1) == kind.has_classes, "task or classes")
    found = _findings(header, arrays, [feature.name for feature in encoding.features], kind.parameter_names)
    width = int(encoding.widths[found.support].sum())
    machine = _machine(header, arrays, len(classes), width)
    found, calibration = replace(found, kernel=machine.kernel.name), _calibration(kind.calibration, arrays)
    _require(not calibration or calibration.is_sound(len(machine.intercepts)), kind.calibration.STORED[0][0])
    roles, columns, threshold = {name: header[name] for name in _ROLES}, header["file_columns"], header["threshold"]
    _require(all(isinstance(name, str | None) for name in roles.values()), "a column's name")
    _require(columns is None or (isinstance(columns, list) and _are_texts(columns)), "file_columns")
    _require(threshold is None or (len(classes) == 2 and math.isfinite(threshold)), "threshold")
    origin = Origin(columns=tuple(columns) if columns else None, non_samples=tuple(header["non_samples"]), **roles)
    _require(_are_texts(origin.non_samples), "non_samples")
    settings = settings.meaning(**header["auto"])
    stored = () if found.scaling == "minmax" else (arrays["scaling/columns"], arrays["scaling/parameters"])
    scaling = Scaling(found.scaling, *stored)
    _require(scaling.is_sound(width), "scaling")
    own = {name.removeprefix("searched/"): array for name, array in arrays.items() if name.startswith("searched/")}
    searched = from_plain(settings, header["searched"], own) if own else None
    return FittedModel(settings, found, encoding, classes, machine, calibration, origin, scaling, threshold, searched)


def _calibration(kind: Any, arrays: Arrays) -> Any:
    if kind.STORED[0][0] not in arrays:
        return None
    tables = (_array(arrays, name, np.float64, (len(rows), arrays[name].shape[1])) for name, *rows in kind.STORED)
    return kind(*chain.from_iterable(tables))


def _findings(header: Header, arrays: Arrays, names: list[str], more_parameters: tuple[str, ...]) -> Findings:
    history, front = (_frame(header, arrays, name) for name in ("history", "front"))
    supports = _array(arrays, "front/support", np.bool_, (len(front), len(names)))
    _require({"optimistic_score", "fitness"} < {*front} and front["winner"].sum() == 1, "front")
    _require(front["n_features"].tolist() == supports.sum(axis=1).tolist(), "front")
    front.insert(front.columns.get_loc("winner") + 1, "features", [tuple(compress(names, own)) for own in supports])
    own: dict[str, Any] = {name: float(header[name]) for name in ("C", "gamma", *more_parameters)}
    for name, value in own.items():
        _require(all(0 < each < math.inf or (name, each) == ("epsilon", 0) for each in (value, *front[name])), name)
    for name in arrays.keys() & _BY_COLUMN:
        values = _array(arrays, name, np.float64, (len(names),))
        _require(values.min() >= 0 or name == "q_values", name)
        own[name] = np.where(values < 0, np.nan, values)
    _require(_are_texts([header["engine"], header["stop"]]), "engine or stop")
    own |= {name: kind(header[name]) for name, kind in _OF_THE_RUN.items()}
    figures = header["search_score"], header["fitness"], *header["validated"]
    own["score"], own["fitness"], validated, error = (math.nan if each is None else float(each) for each in figures)
    support = _array(arrays, "support", np.bool_, (len(names),))
    return Findings(support=support, history=history, front=front, validated=(validated, error), **own)


def _machine(header: Header, arrays: Arrays, n_classes: int, width: int) -> SupportVectorMachine:
    kernel, lowest = Kernel(**header["kernel"]), header["lowest"]
    sound = type(kernel.degree) is int and 1 <= kernel.degree <= 100 and math.isfinite(kernel.coef0)
    _require(sound and kernel.name in KERNEL_NAMES, "kernel")
    _require(lowest is None or math.isfinite(lowest), "lowest")
    n_vectors = _array(arrays, "n_vectors", np.int64, (n_classes,))
    total = sum(n_vectors.tolist())
    _require(n_vectors.min() >= 0, "n_vectors")
    return SupportVectorMachine(
        float(header["gamma"]),
        _array(arrays, "vectors", np.float64, (total, width)),
        n_vectors,
        _array(arrays, "coefficients", np.float64, (max(1, n_classes - 1), total)),
        _array(arrays, "intercepts", np.float64, (max(1, math.comb(n_classes, 2)),)),
        kernel,
        -math.inf if lowest is None else float(lowest),
    )


def _frame(header: Header, arrays: Arrays, name: str) -> pd.DataFrame:
    frame = pd.DataFrame({column: arrays[f"{name}/{column}"] for column in header[name]})
    _require(all(dtype.kind in "biuf" for dtype in frame.dtypes), name)
    return frame


def _array(arrays: Arrays, name: str, dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    array: NDArray[Any] = arrays[name].astype(dtype, casting="equiv", copy=False)
    _require(array.shape == shape and np.isfinite(array).all(), name)
    return array


def _are_texts(values: Any) -> bool:
    return all(isinstance(value, str) for value in values)


def _require(condition: object, entry: str) -> None:
    if not condition:
        raise ValueError(f"impossible values in {entry}")
