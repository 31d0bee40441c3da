"""A model's whole graph. docs/export.md lists its inputs and outputs."""

import json
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from gasvm_gpu import __version__
from gasvm_gpu.errors import InputError
from gasvm_gpu.export import answers, columns
from gasvm_gpu.export.graph import Graph, Value, check_size
from gasvm_gpu.model.fitted import FittedModel


def model_proto(model: FittedModel) -> onnx.ModelProto:
    names = [feature.name for feature in columns.input_features(model)]
    if "" in names:
        raise InputError("a selected column has an empty name, which an ONNX input cannot have; name it, and fit again")
    machine = model.machine
    check_size(2 * machine.intercepts.nbytes * machine.n_classes)  # the vote's two matrices, before they are built
    graph = Graph(names)
    decisions = answers.pair_decisions(columns.matrix(graph, model), machine)
    properties = {}
    if not model.kind.has_classes:
        graph.output("prediction", decisions.take(0), float)
    else:
        classes = _storable(model.classes)
        _classify(graph, decisions, model, classes)
        properties["classes"] = json.dumps(classes.tolist())
    proto = graph.model(producer_name="gasvm-gpu", producer_version=__version__)
    onnx.helper.set_model_props(proto, properties)
    return proto


def _classify(graph: Graph, decisions: Value, model: FittedModel, classes: NDArray[Any]) -> None:
    n_classes = len(classes)
    if n_classes == 2:
        values, widths = decisions.take(0), []
        position = (values >= (model.threshold or 0)).cast(np.int64)
    else:
        (position, values), widths = answers.vote(decisions, n_classes), [n_classes]
    graph.output("prediction", graph.apply("Gather", classes, position), classes.dtype)
    graph.output("decision", values, float, *widths)
    if model.calibration:
        graph.output("probabilities", answers.probabilities(decisions, model.calibration, n_classes), float, n_classes)


def _storable(classes: NDArray[Any]) -> NDArray[Any]:
    """ONNX has numbers, truth values and text."""
    return classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
