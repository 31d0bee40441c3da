"""A model's whole graph: the twin of its encoding, machine, vote and calibration. See docs/export.md."""

import json
from itertools import compress, pairwise

import numpy as np
import onnx
import pandas as pd

from gasvm_gpu import __version__
from gasvm_gpu.errors import InputError
from gasvm_gpu.export.graph import ML, Graph, Operand, Value, beside, check_size
from gasvm_gpu.features.encoding import FARTHEST, Encoding, category_codes
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.features.preprocessing import FLAT, Preprocessing
from gasvm_gpu.features.scaling import Scaling, rank_segments
from gasvm_gpu.files.cells import TRUTH, words_of
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.model.machine import SupportVectorMachine
from gasvm_gpu.svm.vote import class_pairs
from gasvm_gpu.targets.class_calibration import SUREST, Calibration


def model_proto(model: FittedModel) -> onnx.ModelProto:
    """Its inputs are the selected columns, and those that preprocessing makes them from."""
    needed = list(compress(model.encoding.features, model.encoding.inputs(model.found.support)))
    names, machine, properties = [feature.name for feature in needed], model.machine, {}
    if not names:
        raise InputError("the model has no column, and gives every row the same answer; there is nothing to export")
    if "" in names:
        raise InputError("a selected column has an empty name, which an ONNX input cannot have; name it, and fit again")
    check_size(2 * machine.intercepts.nbytes * machine.n_classes)  # the vote's two matrices, before they are built
    graph = Graph(names)
    inputs = {each.name: graph.input(each.name, object if each.categories else float) for each in needed}
    decisions = _pair_decisions(_matrix(inputs, model), machine)
    if machine.n_classes == 1:
        graph.output("prediction", decisions.at_least(machine.lowest).take(0), float)
    else:
        properties["classes"] = _classify(graph, decisions, model)
    proto = graph.model(producer_name="gasvm-gpu", producer_version=__version__)
    onnx.helper.set_model_props(proto, properties)
    return proto


def _matrix(inputs: dict[str, Value], model: FittedModel) -> Value:
    """As the machine takes it: preprocessed, encoded and scaled."""
    features = [each for each in model.selected if each.width]
    numbers = [each for each in features if not each.categories]
    blocks = [_scaled(_numbers(inputs, numbers, model.encoding), numbers)] if numbers else []
    blocks += [_categories(inputs[each.name], each) for each in features if each.categories]
    is_category = np.repeat([bool(each.categories) for each in features], [each.width for each in features])
    encoded = beside(blocks).take(_unsorting(is_category))
    return _rescaled(encoded, len(is_category), model.scaling) * model.found.factors(model.encoding)


def _numbers(inputs: dict[str, Value], features: list[Feature], encoding: Encoding) -> Value:
    """(rows, features), after any preprocessing."""
    names, steps = pd.Index([each.name for each in features]), encoding.preprocessing
    spectrum = pd.Index([encoding.features[column].name for column in steps.columns])
    wanted = np.flatnonzero(spectrum.isin(names))
    if not (steps.steps and len(wanted)):
        return beside([inputs[name] for name in names])
    given = beside([inputs[name] for name in spectrum[steps.needs(wanted)[0]]])
    is_plain = ~names.isin(spectrum)
    numbers = beside([_preprocessed(given, steps, wanted), *(inputs[name] for name in names[is_plain])])
    return numbers.take(_unsorting(is_plain))


def _preprocessed(values: Value, preprocessing: Preprocessing, wanted: np.ndarray) -> Value:
    """From (rows, the first of `needs`) to (rows, wanted)."""
    places = preprocessing.needs(wanted)
    for step, given, kept in zip(preprocessing.steps, places, places[1:], strict=False):
        if step == "log2":  # a graph cannot refuse a value below zero, so that is a gap
            values = (values < 0).where(np.nan, (values + 1).then("Log") / np.log(2))
        elif step in ("snv", "msc"):
            values = _without_scatter(values, preprocessing.reference if step == "msc" else ()).take(kept)
        else:
            columns, weights = preprocessing.windows(kept)
            columns = np.searchsorted(given, columns)
            rises = values.take(columns.T[1:]) - values.take(columns.T[:1])
            values = (rises * weights.T[1:]).sum().take(0)
    return values


def _without_scatter(values: Value, reference: tuple[float, ...]) -> Value:
    known = values.known()
    counts = known.cast(float).sum()

    def mean(terms: Operand, freedom: int = 0) -> Value:
        return known.where(terms, 0.0).sum() / (counts - freedom)

    centred = values - (means := mean(values))
    deviations = mean(centred * centred, 1).then("Sqrt")
    varies = means.then("Abs") * FLAT < deviations
    if not reference:
        return centred / varies.where(deviations, np.nan)
    shape = reference - (level := mean(reference))
    slopes = varies.where(mean(centred * shape) / mean(shape * shape), np.nan)
    return level + centred / slopes.then("Equal", 0.0).where(np.nan, slopes)


def _unsorting(comes_last: np.ndarray) -> np.ndarray:
    """Where each column is, once those that are marked have been moved to the end."""
    return np.argsort(np.argsort(comes_last, kind="stable"))


def _scaled(numbers: Value, features: list[Feature]) -> Value:
    low, high, fill = np.array([(each.low, each.high, each.fill) for each in features]).T
    filled = numbers.known().where(numbers, fill)
    scaled = (filled / 2 - low / 2) / (high / 2 - low / 2)  # a whole range may overflow
    return scaled.at_least(-FARTHEST).at_most(FARTHEST)


def _categories(words: Value, feature: Feature) -> Value:
    spellings, codes = _spellings(feature.categories)
    code = words.then("LabelEncoder", domain=ML, keys_strings=spellings, values_int64s=codes, default_int64=-1)
    if len(feature.categories) == 2:
        return (code.cast(float) < 0).where(0.5, code.cast(float))
    return code.then("Equal", np.arange(len(feature.categories))).cast(float)


def _spellings(categories: tuple[str, ...]) -> tuple[list[str], list[int]]:
    """A graph matches words exactly, so it is given the likeliest of those that the model would match loosely."""
    plain = [*categories, *TRUTH, "0", "1"]
    forms = (form for word in plain for form in (word, f"{word}.0", word.lower(), word.upper(), word.capitalize()))
    spellings = np.array(list(dict.fromkeys(forms)), object)
    words = words_of(pd.Series(spellings), categories)
    codes = words.per_row(category_codes(words.distinct, categories), -1)
    return spellings[codes >= 0].tolist(), codes[codes >= 0].tolist()


def _rescaled(encoded: Value, width: int, scaling: Scaling) -> Value:
    if not len(scaling.columns):
        return encoded
    values = encoded.take(scaling.columns)
    if scaling.name == "rank":
        lines = zip(*rank_segments(scaling.parameters), strict=True)
        first, *others = ((values - start).at_least(0).at_most(span) / span * rise for start, span, rise in lines)
        values = sum(others, first)
    else:
        median, spread, shift, unit = scaling.parameters
        values = (_arcsinh((values - median) / spread) - shift) / unit
    sources = np.arange(width)
    sources[scaling.columns] = width + np.arange(len(scaling.columns))
    return beside([encoded, values]).take(sources)


def _arcsinh(values: Value) -> Value:
    """ONNX Runtime's own is for single precision only. The factor keeps the square from overflowing."""
    size = values.then("Abs")
    factor = size.at_least(1)
    small = size / factor
    root = (small * small + factor**-2).then("Sqrt")
    return values.then("Sign") * (factor.then("Log") + (small + root).then("Log"))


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
