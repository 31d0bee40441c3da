"""C, gamma and epsilon for a list of columns that the user gives."""

from dataclasses import replace
from itertools import compress

import numpy as np

from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.errors import Notices
from gasvm_gpu.features.encoding import Encoding
from gasvm_gpu.features.training import Training
from gasvm_gpu.model.fitted import Findings
from gasvm_gpu.search.islands import Islands
from gasvm_gpu.search.preparation import prepare
from gasvm_gpu.search.tuning import Tuner


def retuned(settings: Settings, found: Findings, training: Training, notices: Notices) -> Findings:
    """`found` has the columns, and keeps its kernel and scaling. A large table is tuned on a sample."""
    encoding = Encoding(tuple(compress(training.encoding.features, found.support)), (), named=True)
    training = replace(training, table=training.encoding.selection(training.table, found.support), encoding=encoding)
    settings = replace(settings, random_state=found.seed, kernel=found.kernel, scaling=found.scaling, **UNCONSTRAINED)
    prepared = prepare(training, settings, notices)
    stage = prepared.stage()
    tuner = Tuner(stage.candidates(np.ones((1, len(stage.genes)), np.bool_), stage.usual[:1]))
    drive(tuner.tune(stage, Islands.of(stage)), settings, Controls(notices))
    tuned = prepared.findings(stage, tuner.best, tuner.score, tuner.fitness)
    return replace(
        found,
        **{name: getattr(tuned, name) for name in ("C", "gamma", "epsilon", "score", "fitness", "column_weights")},
    )
