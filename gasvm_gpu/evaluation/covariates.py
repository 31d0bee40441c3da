"""The covariates alone: the model that the other columns must improve on."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import t as student

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Steps, with_notices
from gasvm_gpu.errors import Notices
from gasvm_gpu.evaluation.fold_results import BaselineFit
from gasvm_gpu.evaluation.measuring import HeldOutScoring
from gasvm_gpu.evaluation.results import Gain, HeldOut
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.training import Training
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import support_of
from gasvm_gpu.search.flow import search
from gasvm_gpu.search.panel import search_within
from gasvm_gpu.targets.scoring import CONFIDENCE, Scoring

_PARTS = 200  # at most, that the jackknife leaves out in turn
_RUNS = 10  # of rows in time order, which are left out whole


def covariates_alone(
    settings: Settings, training: Training, test: Rows, measuring: HeldOutScoring
) -> Steps[BaselineFit]:
    """Tuned and fitted as the full model is."""
    support, notices = support_of(training.encoding, settings.covariates, "covariates"), Notices.silent()
    found = yield from search_within(search, support, "covariates", training, settings, notices)
    model = yield from with_notices(notices, partial(fit_model, settings, found, training))
    held_out = measuring.held_out(test, measuring.predictions(model, test))
    return BaselineFit(training.names_of(support), held_out, {}, model.threshold)


def gain(full: HeldOut, alone: HeldOut, test: Rows, scoring: Scoring) -> Gain:
    """The interval is the jackknife's, of the two models' difference on the same rows, with groups left out whole."""
    scores = full.metrics.score, alone.metrics.score
    if None in scores:
        return Gain(*scores)
    part = pd.factorize(test.positions if test.units is None else test.units)[0] % _PARTS
    if test.times is not None and test.groups is None:
        part = np.argsort(np.argsort(test.times, kind="stable")) * min(_RUNS, len(test)) // len(test)
    mean, count = scores[0] - scores[1], part.max() + 1
    rests = (np.flatnonzero(part != number) for number in range(count) if count > 1)
    without = np.array([[scoring.score(each.predictions[rest]) for each in (full, alone)] for rest in rests], float)
    if count < 2 or np.isnan(without).any():
        return Gain(*scores, mean)
    reach = student.ppf(0.5 + CONFIDENCE / 2, count - 1) * np.sqrt((count - 1) * np.var(without @ (1, -1)))
    return Gain(*scores, mean, mean - reach, mean + reach)
