"""One search, with rows held out from it to say how good its winner is."""

import time
from dataclasses import replace
from functools import partial

from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import Compute, Deadline, Steps, Stop, resumed
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.evaluation.covariates import covariates_alone, gain
from gasvm_gpu.evaluation.measuring import HeldOutScoring, front_points, measured_front
from gasvm_gpu.evaluation.results import Importance, SearchResult, provenance
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.splits import check_inner_cv, holdout_split, note_dependence
from gasvm_gpu.features.suspects import outlier_notices
from gasvm_gpu.features.training import training_rows
from gasvm_gpu.model.final_fit import fit_model, search_share
from gasvm_gpu.model.refit import refit_model
from gasvm_gpu.search.evolution import KEY
from gasvm_gpu.search.flow import search
from gasvm_gpu.wording import counted

# Of the time that is left at each. Measuring and writing cannot be cut short, and take the rest.
_FIRST_FIT_SHARE, _LAST_FIT_SHARE = 0.35, 0.9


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
    measuring = HeldOutScoring.of(settings, notices, rows, held or rows)
    check_inner_cv(searched, settings.cv)
    training = training_rows(searched, settings)
    if test and held:
        training.encoding.positions(held.table)  # a missing column is refused now, not after the search
    found = yield from search(training, settings, notices)
    of_first_fit = Notices.silent()  # they wait, so that where the refit has the like, its own counts are given
    share = _FIRST_FIT_SHARE if len(searched) < len(rows) else _LAST_FIT_SHARE
    model = measured = yield Compute(
        lambda clock: fit_model(settings, found, training, of_first_fit, clock.part(share))
    )
    held_out, importance, front = None, tuple[Importance, ...](), front_points(model)
    over_covariates = None
    if held:
        held_out = measuring.held_out(held, measuring.predictions(model, held))
        importance = yield Compute(partial(measuring.importance, model, held, seed))
        yield Deadline((1 + search_share(len(searched))) / 2, least=2.0)
        front = yield from measured_front(model, searched, held, measuring, held_out.predictions)
        yield Deadline(None)
        if settings.covariates is not None and found.stop != Stop.INTERRUPT:
            alone = yield from covariates_alone(settings, training, held, measuring)
            over_covariates = gain(held_out, alone.held_out, held, measuring.scoring)
    if len(searched) < len(rows):
        training = training_rows(rows, settings)
        notices.extend(outlier_notices(rows.table, training.encoding))
        refit = partial(refit_model, model, settings, found, training, notices, True)
        model = yield Compute(lambda clock: refit(clock.part(_LAST_FIT_SHARE)))
    notices.extend(of_first_fit)
    if held_out and held_out.metrics.warning:
        notices.add(held_out.metrics.warning)
    origin = provenance(settings, rows, source, seed, found.engine, started)
    rest = tuple(notices), origin, model is not measured, over_covariates
    return SearchResult(model, split, len(searched), held_out, importance, front, *rest)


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
