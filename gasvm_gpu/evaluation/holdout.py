"""One search, with rows held out from it to say how good its winner is."""

import time
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from gasvm_gpu.core.folds import note_copies
from gasvm_gpu.core.settings import Settings, resumed_from
from gasvm_gpu.engines.evaluator import Meter
from gasvm_gpu.errors import InputError, Notices
from gasvm_gpu.evaluation.measuring import HeldOutScoring, front_points, measured_front
from gasvm_gpu.evaluation.results import Importance, SearchResult, provenance
from gasvm_gpu.evaluation.rows import Rows, holdout_split, inner_cv, labelled_rows, users_test_rows
from gasvm_gpu.features.outliers import outlier_notices
from gasvm_gpu.files.lock import locked
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.refit import refit_model
from gasvm_gpu.search.checkpoint import read_checkpoint, seed_of
from gasvm_gpu.search.loop import Controls, run_search
from gasvm_gpu.wording import counted

# Of the time that is left at each. Measuring and writing cannot be cut short, and take the rest.
_FIRST_FIT_SHARE, _FRONT_SHARE, _LAST_FIT_SHARE = 0.35, 0.2, 0.9


def search_with_holdout(
    settings: Settings,
    X: Any,
    y: Any,
    *,
    holdout: float = 0.2,
    test: tuple[Any, ...] | None = None,
    groups: ArrayLike | None = None,
    order: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    controls: Controls | None = None,
    source: str | None = None,
) -> SearchResult:
    """Search without the share `holdout` of the rows, measure the winner on them, and refit it on all of X.

    `test` is an X, a y and perhaps their groups and weights. It takes the place of the share, and is never trained
    on. `order` gives each row's time: the last rows are held out, and every fold looks forward.
    """
    started, controls = time.monotonic(), controls or Controls()
    notices, clock = controls.notices.part(), controls.clock or Meter(settings.max_time)
    saved = None if controls.checkpoint is None else read_checkpoint(controls.checkpoint)
    settings = resumed_from(settings, saved.format if saved else None)
    rows, seed = (
        labelled_rows(X, y, groups, order, weights, settings.task).with_copies(settings),
        seed_of(settings, saved),
    )
    searched, held, split = _sides(rows, holdout, test, seed, notices)
    measuring, given = HeldOutScoring.of(settings, notices, rows, held or rows), replace(settings, random_state=seed)
    settings = replace(given, cv=inner_cv(searched, given.cv))
    training = searched.training(settings)
    if test and held:
        training.encoding.positions(held.table)  # a missing column is refused now, not after the search
    with locked(controls.checkpoint):
        found = run_search(settings, training, searched.groups, replace(controls, notices=notices, clock=clock))
    first_fit = clock.part(_FIRST_FIT_SHARE if len(searched) < len(rows) else _LAST_FIT_SHARE)
    of_first_fit = Notices.silent()  # they wait, so that where the refit has the like, its own counts are given
    model = measured = fit_model(settings, found, training, searched.groups, of_first_fit, first_fit)
    held_out, importance, front = None, tuple[Importance, ...](), front_points(model)
    if held:
        held_out = measuring.held_out(held, measuring.predictions(model, held))
        importance = measuring.importance(model, held, seed)
        front = measured_front(
            model, searched, held, measuring, held_out.predictions, clock.part(_FRONT_SHARE, least=2.0)
        )
    if len(searched) < len(rows):
        settings = replace(given, cv=inner_cv(rows, given.cv) if given.fits_in_folds else None)
        training = rows.training(settings)
        notices.extend(outlier_notices(rows.table, training.encoding))
        model = refit_model(model, settings, found, training, rows.groups, notices, True, clock.part(_LAST_FIT_SHARE))
    notices.extend(of_first_fit)
    if held_out and held_out.metrics.warning:
        notices.add(held_out.metrics.warning)
    origin = provenance(given, rows, source, seed, found.engine, started)
    model, refitted = replace(model, settings=given), model is not measured
    return SearchResult(
        model, split, len(searched), held_out, importance, front, tuple(notices), origin, measured.threshold, refitted
    )


def _sides(
    rows: Rows, share: float, test: tuple[Any, ...] | None, seed: int, notices: Notices
) -> tuple[Rows, Rows | None, str]:
    if test is not None:
        held = users_test_rows(rows, *test)
        return rows, held, f"the {counted(len(held), 'given test row')}"
    if not 0 <= share < 1:
        raise InputError(f"holdout is {share}; give a share of the rows, such as 0.2, or 0 for none")
    if share == 0:
        return rows, None, "no rows"
    (searched, held_out), words = holdout_split(rows, share, seed)
    note_copies(rows.copies, [(searched, held_out)], notices)
    return rows[searched], rows[held_out], words
