"""A search on some rows, and its model, the points of its front and the covariates alone measured on others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Batch, Steps, Stop, Stopped, with_notices
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.errors import Notices, Setting
from gasvm_gpu.evaluation.results import BaselineFit, FrontPoint, HeldOut, Importance, front_points
from gasvm_gpu.features.rows import Rows, Training, training_rows
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.features.splits import check_inner_cv
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import Findings, FittedModel, support_of
from gasvm_gpu.search.flow import search
from gasvm_gpu.search.panel import search_within
from gasvm_gpu.svm.vote import class_decisions
from gasvm_gpu.targets.scoring import Scoring

MOST_ROWS = 10_000  # on either side; a fit on all rows for every point would take longer than the search
_MOST_DECISIONS = 1 << 24  # held at once
SHUFFLES = 5
IMPORTANCE_ROWS = 1000  # more would make this dearer than the search
_IMPORTANCE_SHARE = 0.2  # of the time that is left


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

    def covariates_alone(self) -> Steps[BaselineFit]:
        """Tuned and fitted as the full model is."""
        settings, training, unheard = self.settings, self.training, Notices.silent()
        check_inner_cv(self.train, settings.cv)
        support = support_of(training.encoding, settings.covariates, "covariates")
        found = yield from search_within(search, support, "covariates", training, settings, unheard)
        model = yield from with_notices(unheard, partial(fit_model, settings, found, training))
        return BaselineFit(training.names_of(support), self.held_out(self.predictions(model)), {}, model.threshold)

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
        points = front_points(model)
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
    names = pd.Index([feature.name for feature in model.encoding.features])
    supports = np.array([names.isin(point.features) for point in points])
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
