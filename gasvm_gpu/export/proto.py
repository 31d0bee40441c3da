"""A model's whole graph, from the matrix on: the twin of its machine, vote and calibration. See docs/export.md."""

import json
from itertools import pairwise

import numpy as np
import onnx

from gasvm_gpu import __version__
from gasvm_gpu.errors import InputError
from gasvm_gpu.export import columns
from gasvm_gpu.export.graph import Graph, Value, beside, check_size
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.svm.vote import class_pairs
from gasvm_gpu.targets.class_calibration import SUREST, Calibration


def model_proto(model: FittedModel) -> onnx.ModelProto:
    names, machine, properties = [feature.name for feature in columns.input_features(model)], model.machine, {}
    if not names:
        raise InputError("the model has no column, and gives every row the same answer; there is nothing to export")
    if "" in names:
        raise InputError("a selected column has an empty name, which an ONNX input cannot have; name it, and fit again")
    check_size(2 * machine.intercepts.nbytes * machine.n_classes)  # the vote's two matrices, before they are built
    graph = Graph(names)
    decisions = _pair_decisions(columns.matrix(graph, model), machine)
    if machine.n_classes == 1:
        graph.output("prediction", decisions.at_least(machine.lowest).take(0), float)
    else:
        properties["classes"] = _classify(graph, decisions, model)
    proto = graph.model(producer_name="gasvm-gpu", producer_version=__version__)
    onnx.helper.set_model_props(proto, properties)
    return proto


def _classify(graph: Graph, decisions: Value, model: FittedModel) -> str:
    """Adds the outputs, and gives the classes as JSON. ONNX has numbers, truth values and text."""
    classes = model.classes if model.classes.dtype.kind in "biuf" else model.classes.astype(str).astype(object)
    if (n_classes := len(classes)) == 2:
        values, widths = decisions.take(0), []
        position = (values >= (model.threshold or 0)).cast(np.int64)
    else:
        (position, values), widths = _vote(decisions, n_classes), [n_classes]
    graph.output("prediction", graph.apply("Gather", classes, position), classes.dtype)
    graph.output("decision", values, float, *widths)
    if isinstance(model.calibration, Calibration):
        graph.output("probabilities", _probabilities(decisions, model.calibration, n_classes), float, n_classes)
    return json.dumps(classes.tolist())


def _pair_decisions(matrix: Value, machine: SupportVectorMachine) -> Value:
    """(rows, pairs)"""
    kernel, vectors, n_classes = machine.kernel, machine.vectors, machine.n_classes
    if kernel.name == "linear":
        return matrix @ machine.linear_weights().T + machine.intercepts
    products = matrix @ vectors.T
    if kernel.name == "poly":
        terms = (products * machine.gamma + kernel.coef0) ** kernel.degree
    else:
        distances = (matrix * matrix).sum() + np.square(vectors).sum(axis=1) - 2 * products
        scaled = distances.at_least(0) * machine.gamma
        terms = (-1 * (scaled.then("Sqrt") if kernel.name == "laplace" else scaled)).then("Exp")
    if n_classes <= 2:
        return terms @ machine.coefficients.T + machine.intercepts
    classes = [np.arange(start, end) for start, end in pairwise([0, *np.cumsum(machine.n_vectors)])]
    pull = beside([terms.take(own) @ machine.coefficients[:, own].T for own in classes])
    first, second = np.array(class_pairs(n_classes)).T
    width = n_classes - 1
    return pull.take(first * width + second - 1) + pull.take(second * width + first) + machine.intercepts


def _vote(decisions: Value, n_classes: int) -> tuple[Value, Value]:
    """The winning class, (rows,), and each class's decision value, (rows, classes)."""
    first, second = np.eye(n_classes)[np.array(class_pairs(n_classes)).T]
    votes = (decisions < 0).cast(np.float64) @ (first - second) + second.sum(axis=0)
    margins = decisions @ (second - first)
    values = votes + margins / (3 * (margins.then("Abs") + 1))
    # Where votes tie, the winner and the class with the largest value trade values.
    wins, leads = (each.then("ArgMax", axis=1).then("Equal", np.arange(n_classes)) for each in (votes, values))
    of_winner, of_leader = (chosen.where(values, 0.0).sum() for chosen in (wins, leads))
    return votes.then("ArgMax", axis=1, keepdims=0), wins.where(of_leader, leads.where(of_winner, values))


def _probabilities(decisions: Value, calibration: Calibration, n_classes: int) -> Value:
    """(rows, classes)"""
    second = (decisions * calibration.slopes + calibration.shifts).then("Sigmoid")
    if n_classes == 2:
        return beside([1 - second, second])
    return _coupled(second.at_least(SUREST).at_most(1 - SUREST), n_classes)


def _coupled(second: Value, n_classes: int) -> Value:
    """The minimum of p'Qp with sum 1 is in proportion to the solution of (Q + 1) p = 1.

    ONNX has no linear solver. That matrix is positive definite, so Gauss-Jordan elimination needs no exchange of rows.
    """
    i, j = np.array(class_pairs(n_classes)).T
    place, eye = np.zeros((n_classes, n_classes), np.int64), np.eye(n_classes)
    place[i, j], place[j, i] = np.arange(2 * len(i)).reshape(2, -1)
    wins = beside([1 - second, second]).take(place) * (1 - eye)
    system = (wins * wins).sum() * eye - wins * wins.then("Transpose", perm=[0, 2, 1])
    system = system @ np.eye(n_classes, n_classes + 1) + 1  # with the right-hand side as its last column
    for pivot in range(n_classes):
        row = system.take([pivot])
        system -= (system.take([pivot], axis=2) - eye[:, [pivot]]) * (row / row.take([pivot], axis=2))
    solution = system.take(n_classes, axis=2).at_least(0)
    return solution / solution.sum()
