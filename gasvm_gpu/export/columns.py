"""From the graph's inputs to the matrix that the machine takes: as features/ preprocesses, encodes and scales."""

from itertools import compress

import numpy as np
import pandas as pd

from gasvm_gpu.export.graph import ML, Graph, Operand, Value, beside
from gasvm_gpu.features.encoding import FARTHEST, Encoding, category_codes
from gasvm_gpu.features.kinds import Feature
from gasvm_gpu.features.preprocessing import FLAT, Preprocessing
from gasvm_gpu.features.scaling import Scaling, rank_segments
from gasvm_gpu.files.cells import TRUTH, words_of
from gasvm_gpu.model.fitted import FittedModel


def input_features(model: FittedModel) -> list[Feature]:
    """Those selected, and those that preprocessing makes them from."""
    return list(compress(model.encoding.features, model.encoding.inputs(model.found.support)))


def matrix(graph: Graph, model: FittedModel) -> Value:
    inputs = {each.name: graph.input(each.name, object if each.categories else float) for each in input_features(model)}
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
