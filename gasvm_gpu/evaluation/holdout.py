"""A search on some rows, with its model, its front and the covariates alone measured on rows that were held out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import t as student

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import KEY, Batch, Compute, Deadline, Steps, Stop, Stopped, resumed, with_notices
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.errors import Notices, Setting, counted
from gasvm_gpu.evaluation.results import FrontPoint, Gain, HeldOut, Importance, MethodFit, Provenance, SearchResult
from gasvm_gpu.features.rows import Rows, Training, training_rows
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.splits import check_inner_cv, holdout_split, note_dependence
from gasvm_gpu.features.suspects import outlier_notices
from gasvm_gpu.model.final_fit import fit_model, search_share
from gasvm_gpu.model.fitted import Findings, FittedModel, support_of
from gasvm_gpu.model.refit import refit_model
from gasvm_gpu.search.flow import search
from gasvm_gpu.search.panel import search_within
from gasvm_gpu.svm.vote import class_decisions
from gasvm_gpu.targets.scoring import CONFIDENCE, Scoring

MOST_ROWS = 10_000  # on either side; a fit on all rows for every point would take longer than the search
_MOST_DECISIONS = 1 << 24  # held at once
SHUFFLES = 5
IMPORTANCE_ROWS = 1000  # more would make this dearer than the search
_IMPORTANCE_SHARE = 0.2  # of the time that is left
# Of the time that is left at each. Measuring and writing cannot be cut short, and take the rest.
_FIRST_FIT_SHARE, _LAST_FIT_SHARE = 0.35, 0.9
_PARTS = 200  # at most, that the jackknife leaves out in turn
_RUNS = 10  # of rows in time order, which are left out whole


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to train on and rows to measure on: an outer fold, or the two sides of a hold-out."""

    settings: Settings  # with the seed of its search
    train: Rows
    test: Rows
    scoring: Scoring
    notices: Notices

    @cached_property
    def training(self) -> Training:
        return training_rows(self.train, self.settings)

    def search(self, scoring_rows: Rows | None = None, with_front: bool = True) -> Steps[Findings]:
        """Folds that cannot be made, and test rows that lack a column, are refused before it begins."""
        if scoring_rows is None or self.train.target.needs_held_out(self.settings):
            check_inner_cv(self.train, self.settings.cv)
        self.training.encoding.positions(self.test.table)
        return search(self.training, self.settings, self.notices, scoring_rows, with_front)

    def predictions(self, model: FittedModel) -> Any:
        matrix = model.matrix(self.test.table, self.notices)
        return self.scoring.answered(self.test.target, model, model.machine.decision_function(matrix), matrix)

    def held_out(self, predictions: Any) -> HeldOut:
        return HeldOut(self.test, predictions, self.scoring)

    def covariates_alone(self) -> Steps[MethodFit]:
        """Tuned and fitted as the full model is."""
        settings, training, unheard = self.settings, self.training, Notices.silent()
        check_inner_cv(self.train, settings.cv)
        support = support_of(training.encoding, settings.covariates, "covariates")
        found = yield from search_within(search, support, "covariates", training, settings, unheard)
        model = yield from with_notices(unheard, partial(fit_model, settings, found, training))
        return MethodFit(training.names_of(support), self.held_out(self.predictions(model)), model.threshold)

    def importance(self, model: FittedModel, notices: Notices, clock: Clock) -> tuple[Importance, ...]:
        """The features that `clock` leaves no time for have none."""
        rows, random = self.test, np.random.default_rng(self.settings.random_state)
        clock = clock.part(_IMPORTANCE_SHARE, least=2.0)
        if len(rows) > IMPORTANCE_ROWS:
            rows = rows[random.choice(len(rows), IMPORTANCE_ROWS, replace=False)]
        matrix = model.matrix(rows.table, notices)
        shuffles = [random.permutation(len(rows)) for _ in range(SHUFFLES)]

        def score(columns: slice, order: NDArray[np.intp]) -> float:
            clock.poll()
            shuffled = matrix.copy()
            shuffled[:, columns] = matrix[order, columns]
            answers = self.scoring.answered(rows.target, model, model.machine.decision_function(shuffled))
            value = self.scoring.score(answers)
            return np.nan if value is None else value

        falls = np.full((len(model.selected), SHUFFLES), np.nan)
        edges = np.cumsum([0, *(feature.width for feature in model.selected)])
        try:
            intact = score(slice(0), shuffles[0])
            for index, ends in enumerate(pairwise(edges)):
                falls[index] = [intact - score(slice(*ends), order) for order in shuffles]
        except OutOfTime:
            notices.add(Setting("max_time"), " left no time to measure the importance of every feature")
        found = [
            Importance(feature.name, finite(own.mean()), finite(own.std()))
            for feature, own in zip(model.selected, falls, strict=True)
        ]
        return tuple(sorted(found, key=lambda feature: -(feature.mean or 0)))

    def front(self, model: FittedModel, winners: Any) -> Steps[tuple[FrontPoint, ...]]:
        """`winners` are the model's own predictions. Past a deadline, the points stay unmeasured."""
        points = FrontPoint.all_of(model)
        if model.threshold is not None:  # the other points have none
            model, winners = replace(model, threshold=None), replace(winners, predicted=(winners.decision >= 0) * 1)
        try:
            if max(len(self.train), len(self.test)) > MOST_ROWS and points[1:]:  # the winner too, so that all compare
                random = np.random.default_rng(model.found.seed)
                train, test = (rows[random.permutation(len(rows))[:MOST_ROWS]] for rows in (self.train, self.test))
                answers = yield from _answers(model, points, replace(self, train=train, test=test))
            else:
                others = iter((yield from _answers(model, [point for point in points if not point.winner], self)))
                answers = [winners if point.winner else next(others) for point in points]
        except Stopped as stopped:
            if stopped.reason == Stop.TIME:
                self.notices.add(Setting("max_time"), " left no time to measure the other subsets on the held-out rows")
            return points
        return tuple(
            replace(point, score=self.scoring.score(answer), accuracy=answer.accuracy)
            for point, answer in zip(points, answers, strict=True)
        )


def _answers(model: FittedModel, points: Sequence[FrontPoint], fold: Fold) -> Steps[list[Any]]:
    """All points in a batch on the model's engine, with the two sides as one split."""
    if not points:
        return []
    train, test, target = fold.train, fold.test, fold.train.target
    names = [feature.name for feature in model.encoding.features]
    supports = np.array([list(map(set(point.features).__contains__, names)) for point in points])
    used = np.count_nonzero(supports, axis=0) > 0
    matrix = np.concatenate([model.encoding.transform(rows.table, used, fold.notices) for rows in (train, test)])
    matrix = Scaling.fit(model.found.scaling, matrix[: len(train)]).apply(matrix)
    matrix = (matrix * model.found.factors(model.encoding, used)).astype(np.float32)
    widths = model.encoding.widths[used]
    genes = np.repeat(np.arange(np.count_nonzero(widths), dtype=np.int32), widths[widths > 0])
    C, gamma = np.array([(point.C, point.gamma) for point in points]).T.copy()
    epsilon = np.array([point.epsilon or 0.0 for point in points]) / abs(target.scale.spread)
    candidates = Candidates(C, gamma, np.ascontiguousarray(supports[:, used][:, widths > 0]), epsilon)
    # Only decision values are read, so a training row's outcome stands in for those of the test rows.
    after = (0, len(test))
    problem = target[np.pad(np.arange(len(train)), after)].problem(matrix, genes, model.machine.kernel, target.scale)
    folds = Folds.of(np.pad(target.fit_weights(model.settings), after)[None], [np.arange(len(train), len(matrix))])
    task = Task(folds, keep_decisions=True)
    answers, step = [], max(1, _MOST_DECISIONS // (len(test) * problem.n_pairs))
    for start in range(0, len(points), step):
        (scores,) = yield Batch([Job(problem, candidates[start : start + step], task)])
        for values in scores.decisions:
            decision = class_decisions(target.scale.restored(values).clip(model.machine.lowest), len(model.classes))
            answers.append(fold.scoring.answered(test.target, model, decision))
    return answers


def search_with_holdout(
    settings: Settings, rows: Rows, controls: Controls, holdout: float = 0.2, test: Rows | None = None
) -> SearchResult:
    """Search without the share `holdout` of the rows, measure the winner on them, and refit it on all of them.

    `test` takes the place of the share, and is never trained on.
    """
    controls = replace(controls, notices=controls.notices.part())
    return drive(_steps(settings, rows, holdout, test, controls.notices), settings, controls)


def _steps(settings: Settings, rows: Rows, holdout: float, test: Rows | None, notices: Notices) -> Steps[SearchResult]:
    started, settings = time.monotonic(), rows.target.settled((yield from resumed(settings, KEY)))
    seed = settings.random_state
    searched, held, split = _sides(rows, holdout, test, seed, notices)
    test = held or searched
    fold = Fold(settings, searched, test, rows.target.scoring(settings, test.target), notices)
    found = yield from fold.search()
    of_first_fit = Notices.silent()  # they wait, so that where the refit has the like, its own counts are given
    share = _FIRST_FIT_SHARE if len(searched) < len(rows) else _LAST_FIT_SHARE
    model = yield Compute(lambda clock: fit_model(settings, found, fold.training, of_first_fit, clock.part(share)))
    held_out, importance, front, gain = None, tuple[Importance, ...](), FrontPoint.all_of(model), None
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
    origin, refitted = Provenance(settings, rows, seed, found.engine, started), model is not measured
    return SearchResult(model, split, len(searched), held_out, importance, front, (*notices,), origin, refitted, gain)


def _sides(rows: Rows, share: float, test: Rows | None, seed: int, notices: Notices) -> tuple[Rows, Rows | None, str]:
    if test is not None:
        return rows, test, f"the {counted(len(test), 'given test row')}"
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
