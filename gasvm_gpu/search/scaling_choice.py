"""scaling="auto": min-max, unless another is clearly better on the islands' held-out folds."""

from contextlib import suppress

import numpy as np

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.philox import Key
from gasvm_gpu.engines.evaluator import Engine, Evaluator, Meter, OutOfTime
from gasvm_gpu.features.scaling import SCALINGS
from gasvm_gpu.search.curve import Curve
from gasvm_gpu.search.guidance import places_alone
from gasvm_gpu.search.islands import Islands, is_scant
from gasvm_gpu.search.preparation import Prepared
from gasvm_gpu.search.shapes import Shape

_SHAPES = (Shape(4, 0.25), Shape(64, 0.25), Shape(8, 2.5))
_MOST_FEATURES = 100
# Standard errors of one score; twice that on a scant table. Scalings share their rows, so a difference has less.
_CLEARLY = 0.5
_TIME_SHARE = 0.25  # of max_time, at most


def with_scaling(prepared: Prepared, engine: Engine, meter: Meter) -> Prepared:
    if prepared.settings.scaling != "auto":
        return prepared.scaled(prepared.settings.scaling)
    islands = Islands.of(prepared.stage.problem, prepared.stage.schedule)
    best, to_beat = prepared.scaled("minmax"), -np.inf
    with suppress(OutOfTime), meter.allowing(_TIME_SHARE):
        for name in SCALINGS:
            meter.poll()
            rival = prepared.scaled(name)
            with meter.paused():
                evaluator = engine.evaluator(rival.stage.problem, rival.stage.plan, meter)
            scores = _validated(evaluator, islands)
            if scores.mean() > to_beat:
                margin = _CLEARLY * (1 + is_scant(islands.problem)) * float(islands.error(scores))
                best, to_beat = rival, scores.mean() + margin * (name == "minmax")
    return best


def _validated(evaluator: Evaluator, islands: Islands) -> Floats:
    """(islands,): with all the columns, or on a wide table with those that each island's filter ranks highest."""
    genes, problem, key = evaluator.plan.layout.genes, evaluator.problem, Key(evaluator.plan.seed, 0)
    places, size = np.zeros((len(islands), len(genes)), np.int32), min(genes.max_size, _MOST_FEATURES)
    if size < genes.sizes.sum():
        places[:] = [places_alone(genes, problem, split, key, evaluator.meter.poll) for split in islands.splits]
    scores = Curve.measure(evaluator, islands, places, [size], _SHAPES).scores[:, 0]
    return scores[:, scores.mean(axis=0).argmax()]
