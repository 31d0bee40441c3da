"""C, gamma and epsilon for a list of columns that the user gives."""

from dataclasses import replace
from itertools import compress

import numpy as np

from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.training import Training
from gasvm_gpu.model.fitted import Findings
from gasvm_gpu.search.islands import binomial_error
from gasvm_gpu.search.preparation import prepare
from gasvm_gpu.search.shapes import SOUND_SHAPE, shaped, tuned
from gasvm_gpu.search.strategy import assessed


def retuned(settings: Settings, found: Findings, training: Training, notices: Notices) -> Findings:
    """`found` has the columns, and keeps its kernel and scaling. A large table is tuned on a sample."""
    encoding = Encoding(tuple(compress(training.encoding.features, found.support)), (), named=True)
    training = replace(training, table=training.encoding.selection(training.table, found.support), encoding=encoding)
    settings = replace(settings, random_state=found.seed, **UNCONSTRAINED)
    prepared = prepare(training, settings, notices, kernel=found.kernel).scaled(found.scaling)
    stage, folds = prepared.stage, prepared.stage.schedule.first
    evaluator = engine_for(settings, notices).evaluator(stage.problem, stage.plan)
    everything = np.ones((1, len(prepared.gene_map.genes)), np.bool_)
    start = assessed(evaluator, shaped(evaluator, everything, [SOUND_SHAPE]), folds)[0]
    best = tuned(evaluator, start, folds, float(binomial_error(np.array(start.score), folds.n_slots)))
    epsilon = best.epsilon and best.epsilon * training.scale.spread
    score = best.score * prepared.score_unit
    return replace(found, C=best.C, gamma=best.gamma, epsilon=epsilon, score=score, fitness=best.fitness)
