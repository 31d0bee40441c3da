"""MATLAB files: a matrix X, and vectors such as Y with an entry for each sample."""

import re
import warnings
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io.matlab import MatlabOpaque, loadmat

from gasvm_gpu.errors import listed, quoted
from gasvm_gpu.files.blocks import Block, Contents
from gasvm_gpu.files.cells import text_of
from gasvm_gpu.files.columns import numbered_name
from gasvm_gpu.files.limits import check_shape
from gasvm_gpu.files.source import TRANSPOSE, Source

_OBJECTS = "a string, categorical, table or datetime cannot be read: convert it with cellstr, double or table2array"


def read(source: Source) -> Contents:
    variables, has_objects = _variables(source)
    name = _features_name(variables, source, has_objects)
    matrix, part = variables.pop(name), _part(name)
    labels = next((key for key in variables if _is_named(key, "y") and _part(key) == part), None)
    # Without the labels of another part, though they may be as many
    vectors = {key: _vectors(key, value) for key, value in variables.items() if _part(key) in ("", part) or not part}
    lengths = {len(cells) for cells in vectors[labels].values()} if labels else set()
    if source.options.transpose:
        matrix = matrix.T
    elif labels and len(matrix) not in lengths and matrix.shape[1] in lengths:
        source.notices.add(f"{labels} has an entry for each column of {name}, so it is read as with ", TRANSPOSE)
        matrix = matrix.T
    n_samples, n_features = matrix.shape
    if labels and n_samples not in lengths:
        cause = f"{labels} has the shape {variables[labels].shape} and {name} has {n_samples:,} samples"
        raise source.error(f"does not match: {cause}; give one label for each")
    found = {key: cells for each in vectors.values() for key, cells in each.items()}
    worded = (cells for key, cells in found.items() if key != labels and variables.get(key, matrix).dtype.kind in "OU")
    numbered = [numbered_name(number) for number in range(1, n_features + 1)]
    header = next((cells for cells in worded if n_samples != len(cells) == len(set(cells)) == n_features), numbered)
    columns = {key: cells for key, cells in found.items() if len(cells) == n_samples}
    if has_objects and not (columns or source.options.labels or source.features):
        raise source.error(f"has no labels that are numbers or a cell array; {_OBJECTS}")
    if has_objects:
        source.notices.add(f"some variables are left out, since {_OBJECTS}")
    blocks = iter([Block.of_frame(pd.DataFrame(matrix))])
    contents = Contents(tuple(header), blocks, transposed=True).annotated(columns)
    target = n_features + list(columns).index(labels) if labels in columns else None
    return replace(contents, targets=contents.annotations, target=target)


def _features_name(variables: dict[str, Any], source: Source, has_objects: bool) -> str:
    """Of the matrix that goes with the target: Xtest with Ytest, and otherwise the one to train on."""
    matrices = {name: value for name, value in variables.items() if value.dtype.kind in "biuf" and value.ndim == 2}
    if not matrices:
        way_out = _OBJECTS if has_objects else f"save X and Y in place of {listed(list(variables))}"
        raise source.error(f"holds no matrix of real numbers; {way_out}")
    target = next((key for key in variables if key.lower() == str(source.target).lower()), "")
    parts = [_part(target)] if target else ["", "train", "tr"]

    def merit(name: str) -> tuple[bool, ...]:
        is_table, shape = min(matrices[name].shape) > 1 and not _is_named(name, "y"), matrices[name].shape
        fits = not target or max(variables[target].shape) in shape
        return is_table, fits, _is_named(name, "x"), _part(name) in parts

    name = max(matrices, key=lambda name: (merit(name), prod(matrices[name].shape)))
    if name.lower() != "x" and len(matrices) > 2:
        source.notices.add(f"of several matrices, {quoted(name)} is taken for the features")
    return name


def _is_named(name: str, letter: str) -> bool:
    """Such as Y, Ytrain, y_test, train_y, trainY and Y2, but not "year"."""
    return re.sub(r"tr(ain(ing)?)?|t(e?st|e)|val(id(ation)?)?|[\d_]", "", name.lower()) == letter


def _part(name: str) -> str:
    """What ties Ytrain to Xtrain, test_labels to test_data, and Y2 to X2."""
    if found := re.search("train|test|valid", name.lower()):
        return found[0]
    return re.sub("[xy_]", "", name.lower()) if _is_named(name, "x") or _is_named(name, "y") else ""


def _variables(source: Source) -> tuple[dict[str, Any], bool]:
    """The arrays, and whether there are also objects, which only MATLAB can read."""
    with source.parsing("MATLAB data") as stream, warnings.catch_warnings(action="ignore"):  # of objects named "None"
        stored = {name: value for name, value in loadmat(stream).items() if not name.startswith("__")}
    objects = [stored.pop(name) for name, value in list(stored.items()) if isinstance(value, MatlabOpaque)]
    if len(stored) == 1 and (only := next(iter(stored.values()))).dtype.names and only.size == 1:  # a struct
        stored = {field: value for field in only.dtype.names if hasattr(value := only[field].item(), "dtype")}
    for name, value in stored.items():
        check_shape(value.shape[0], prod(value.shape[1:]), f"{quoted(name)} in {source.name}")
    return {name: value.toarray() if sparse.issparse(value) else value for name, value in stored.items()}, bool(objects)


def _vectors(name: str, value: Any) -> dict[str, list[str]]:
    """As text. A Y with a 0/1 column for each class gives that column's number, and any other gives Y_1, Y_2..."""
    if value.dtype.kind not in "biufUO" or not value.size:
        return {}
    if value.size == max(value.shape):
        entries = (np.ravel(entry) for entry in value.ravel())  # those of a cell array are arrays
        return {name: [text_of(entry[0]) if entry.size else "" for entry in entries]}
    are_targets = _is_named(name, "y") or re.search("(?i)target|label|output|resp|prop", name)
    if value.ndim != 2 or value.dtype.kind not in "biuf" or not are_targets:
        return {}
    rows = value if value.shape[0] >= value.shape[1] else value.T
    for each in (value, value.T):
        if np.isin(each, (0, 1)).all() and (each.sum(axis=1) == 1).all():
            return {name: list(map(str, each.argmax(axis=1) + 1))}
    return {f"{name}_{number}": list(map(text_of, column)) for number, column in enumerate(rows.T, 1)}
