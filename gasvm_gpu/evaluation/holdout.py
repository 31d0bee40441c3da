"""One search, with rows held out from it to say how good its winner is."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import t as student

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import Compute, Deadline, Steps, Stop, resumed
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.evaluation.measuring import Fold
from gasvm_gpu.evaluation.results import Gain, HeldOut, Importance, Provenance, SearchResult, front_points
from gasvm_gpu.features.rows import Rows, training_rows
from gasvm_gpu.features.splits import holdout_split, note_dependence
from gasvm_gpu.features.suspects import outlier_notices
from gasvm_gpu.model.final_fit import fit_model, search_share
from gasvm_gpu.model.refit import refit_model
from gasvm_gpu.search.evolution import KEY
from gasvm_gpu.targets.scoring import CONFIDENCE, Scoring
from gasvm_gpu.wording import counted

# Of the time that is left at each. Measuring and writing cannot be cut short, and take the rest.
_FIRST_FIT_SHARE, _LAST_FIT_SHARE = 0.35, 0.9
_PARTS = 200  # at most, that the jackknife leaves out in turn
_RUNS = 10  # of rows in time order, which are left out whole


def search_with_holdout(
    settings: Settings,
    rows: Rows,
    *,
    controls: Controls,
    holdout: float = 0.2,
    test: Rows | None = None,
    source: str | None = None,
) -> SearchResult:
    """Search without the share `holdout` of the rows, measure the winner on them, and refit it on all of them.

    `test` takes the place of the share, and is never trained on.
    """
    controls = replace(controls, notices=controls.notices.part())
    return drive(_steps(settings, rows, holdout, test, controls.notices, source), settings, controls)


def _steps(
    settings: Settings, rows: Rows, holdout: float, test: Rows | None, notices: Notices, source: str | None
) -> Steps[SearchResult]:
    started, settings = time.monotonic(), rows.target.settled((yield from resumed(settings, KEY)))
    seed = settings.random_state
    searched, held, split = _sides(rows, holdout, test, seed, notices)
    test = held or searched
    fold = Fold(settings, searched, test, rows.target.scoring(settings, test.target), notices)
    found = yield from fold.search()
    of_first_fit = Notices.silent()  # they wait, so that where the refit has the like, its own counts are given
    share = _FIRST_FIT_SHARE if len(searched) < len(rows) else _LAST_FIT_SHARE
    model = yield Compute(lambda clock: fit_model(settings, found, fold.training, of_first_fit, clock.part(share)))
    held_out, importance, front, gain = None, tuple[Importance, ...](), front_points(model), None
    if held:
        held_out = fold.held_out(fold.predictions(model))
        importance = yield Compute(partial(fold.importance, model, notices))
        yield Deadline((1 + search_share(len(searched))) / 2, least=2.0)
        front = yield from fold.front(model, held_out.predictions)
        yield Deadline(None)
        if settings.covariates is not None and found.stop != Stop.INTERRUPT:
            alone = yield from fold.covariates_alone()
            gain = _gain(held_out, alone.held_out, held, fold.scoring)
    measured = model
    if len(searched) < len(rows):
        training = training_rows(rows, settings)
        notices.extend(outlier_notices(rows.table, training.encoding))
        refit = partial(refit_model, model, settings, found, training, notices, True)
        model = yield Compute(lambda clock: refit(clock.part(_LAST_FIT_SHARE)))
    notices.extend(of_first_fit)
    if held_out and held_out.metrics.warning:
        notices.add(held_out.metrics.warning)
    origin, refitted = Provenance(settings, rows, source, seed, found.engine, started), model is not measured
    return SearchResult(model, split, len(searched), held_out, importance, front, (*notices,), origin, refitted, gain)


def _sides(rows: Rows, share: float, test: Rows | None, seed: int, notices: Notices) -> tuple[Rows, Rows | None, str]:
    if test is not None:
        return rows, test, f"the {counted(len(test), 'given test row')}"
    if not 0 <= share < 1:
        raise InputError(f"holdout is {share}; give a share of the rows, such as 0.2, or 0 for none")
    if share == 0:
        return rows, None, "no rows"
    (searched, held_out), words = holdout_split(rows, share, seed)
    note_dependence(rows, [(searched, held_out)], notices)
    return rows[searched], rows[held_out], words


def _gain(full: HeldOut, alone: HeldOut, test: Rows, scoring: Scoring) -> Gain:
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
    half_width = student.ppf(0.5 + CONFIDENCE / 2, count - 1) * np.sqrt((count - 1) * np.var(without @ (1, -1)))
    return Gain(*scores, mean, mean - half_width, mean + half_width)
