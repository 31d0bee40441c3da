"""Measuring a fitted model, and the points of its front, on rows that it was not trained on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gasvm_gpu.core.clock import Clock, OutOfTime
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.problem import Candidates, Folds
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Batch, Steps, Stop, Stopped
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.errors import Notices, Setting
from gasvm_gpu.evaluation.fold_results import BaselineFit, FoldWinner, FrontLevel, MethodSummary, spread
from gasvm_gpu.evaluation.results import FrontPoint, HeldOut, Importance
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.scaling import Scaling
from gasvm_gpu.model.fitted import FittedModel, within_cost
from gasvm_gpu.targets.scoring import Scoring

MOST_ROWS = 10_000  # on either side; a fit on all rows for every point would take longer than the search
_COST_LEVELS = 12
_MOST_DECISIONS = 1 << 24  # held at once
SHUFFLES = 5
IMPORTANCE_ROWS = 1000  # more would make this dearer than the search
_IMPORTANCE_SHARE = 0.2  # of the time that is left


@dataclass(frozen=True, eq=False)
class HeldOutScoring:
    scoring: Scoring
    notices: Notices

    @classmethod
    def of(cls, settings: Settings, notices: Notices, rows: Rows, *others: Rows) -> "HeldOutScoring":
        return cls(rows.target.scoring(settings, *(each.target for each in others)), notices)

    def predictions(self, model: FittedModel, rows: Rows) -> Any:
        matrix = model.matrix(rows.table, self.notices)
        return self.scoring.answered(rows.target, model, model.machine.decision_function(matrix), matrix)

    def held_out(self, rows: Rows, predictions: Any) -> HeldOut:
        """A row that is held out in several repeats, or the rows of one group, count once towards the interval."""
        metrics = self.scoring.measure(predictions, rows.positions if rows.units is None else rows.units, rows.unit)
        return HeldOut(rows.positions, rows.ids, predictions, metrics)

    def summary(self, winners: Sequence[FoldWinner | BaselineFit], tested: Rows) -> MethodSummary:
        """`tested` is the table that the folds' test rows come from."""
        rows = tested[np.concatenate([winner.held_out.rows for winner in winners])]
        parts, rates = [winner.held_out.predictions for winner in winners], ("score", *winners[0].metrics.FIGURES)
        return MethodSummary(
            **{name: spread(getattr(winner.metrics, name) for winner in winners) for name in rates},
            n_features=spread(len(winner.selected) for winner in winners),
            pooled=self.held_out(rows, parts[0].pooled(parts)).metrics.with_folds([each.metrics for each in winners]),
        )

    def importance(self, model: FittedModel, rows: Rows, seed: int, clock: Clock) -> tuple[Importance, ...]:
        """The features that `clock` leaves no time for have none."""
        random, clock = np.random.default_rng(seed), clock.part(_IMPORTANCE_SHARE, least=2.0)
        if len(rows) > IMPORTANCE_ROWS:
            rows = rows[random.choice(len(rows), IMPORTANCE_ROWS, replace=False)]
        matrix = model.matrix(rows.table, self.notices)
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
            self.notices.add(Setting("max_time"), " left no time to measure the importance of every feature")
        found = [
            Importance(feature.name, finite(own.mean()), finite(own.std()))
            for feature, own in zip(model.selected, falls, strict=True)
        ]
        return tuple(sorted(found, key=lambda feature: -(feature.mean or 0)))


def front_points(model: FittedModel) -> tuple[FrontPoint, ...]:
    return tuple(
        FrontPoint(
            *(row["features"], row.get("cost"), row["C"], row["gamma"], row["winner"]),
            finite(row["optimistic_score"]),
            validated_score=finite(row.get("validated_score", np.nan)),
            validated_error=finite(row.get("validated_error", np.nan)),
            epsilon=row.get("epsilon"),
        )
        for row in model.found.front.to_dict("records")
    )


def measured_front(
    model: FittedModel, train: Rows, test: Rows, measuring: HeldOutScoring, winners: Any
) -> Steps[tuple[FrontPoint, ...]]:
    """`model` was searched and fitted on `train`, and `winners` are its answers for `test`.

    Past a deadline, the points stay unmeasured.
    """
    points = front_points(model)
    if model.threshold is not None:  # the other points have none
        model, winners = replace(model, threshold=None), replace(winners, predicted=(winners.decision >= 0) * 1)
    try:
        if max(len(train), len(test)) > MOST_ROWS and points[1:]:  # then the winner too, so that the points compare
            random = np.random.default_rng(model.found.seed)
            train, test = (rows[random.permutation(len(rows))[:MOST_ROWS]] for rows in (train, test))
            answers = yield from _answers(model, points, train, test, measuring)
        else:
            others = iter((yield from _answers(model, [p for p in points if not p.winner], train, test, measuring)))
            answers = [winners if point.winner else next(others) for point in points]
    except Stopped as stopped:
        if stopped.reason == Stop.TIME:
            measuring.notices.add(
                Setting("max_time"), " left no time to measure the other subsets on the held-out rows"
            )
        return points

    return tuple(
        replace(point, score=measuring.scoring.score(answer), accuracy=answer.accuracy)
        for point, answer in zip(points, answers, strict=True)
    )


def _answers(
    model: FittedModel, points: Sequence[FrontPoint], train: Rows, test: Rows, measuring: HeldOutScoring
) -> Steps[list[Any]]:
    """All points in a batch on the model's engine, with the two sides as one split."""
    if not points:
        return []
    features, target = model.encoding.features, train.target
    supports = np.array(
        [[feature.name in names for feature in features] for names in (set(p.features) for p in points)]
    )
    used = np.count_nonzero(supports, axis=0) > 0
    matrix = np.concatenate([model.encoding.transform(rows.table, used, measuring.notices) for rows in (train, test)])
    matrix = Scaling.fit(model.found.scaling, matrix[: len(train)]).apply(matrix)
    matrix = (matrix * model.found.factors(model.encoding, used)).astype(np.float32)
    widths = np.array([feature.width for feature in features])[used]
    genes = np.repeat(np.arange(np.count_nonzero(widths), dtype=np.int32), widths[widths > 0])
    C, gamma = np.array([(point.C, point.gamma) for point in points]).T.copy()
    candidates = Candidates(C, gamma, np.ascontiguousarray(supports[:, used][:, widths > 0]))
    for each in target.parameters(model.settings):
        candidates = replace(candidates, epsilon=np.array([getattr(point, each.name) for point in points]) / each.unit)
    # Only decision values are read, so a training row's outcome stands in for those of the test rows.
    after = (0, len(test))
    problem = target[np.pad(np.arange(len(train)), after)].problem(matrix, genes, model.machine.kernel, target.scale)
    folds = Folds.of(np.pad(target.fit_weights(model.settings), after)[None], [np.arange(len(train), len(matrix))])
    task = Task(folds, keep_decisions=True)
    answers, step = [], max(1, _MOST_DECISIONS // (len(test) * problem.n_pairs))
    for start in range(0, len(points), step):
        (scores,) = yield Batch([Job(problem, candidates[start : start + step], task)])
        for values in scores.decisions:
            decision = model.machine.decided(np.maximum(target.scale.restored(values), model.machine.lowest))
            answers.append(measuring.scoring.answered(test.target, model, decision))
    return answers


def front_levels(fronts: Sequence[Sequence[FrontPoint]]) -> tuple[FrontLevel, ...]:
    """Over the folds' fronts. Only levels that every fold reaches are given, since folds differ more than levels do."""
    if not all(fronts):
        return ()
    if fronts[0][0].cost is None:
        counts = Counter(point.n_features for front in fronts for point in front)
        sizes = sorted(size for size, count in counts.items() if count == len(fronts))
        points = [point for front in fronts for point in front]
        return tuple(_level(None, [point for point in points if point.n_features == size]) for size in sizes)
    costs = [np.array([point.cost for point in front]) for front in fronts]
    reached = np.unique(np.concatenate(costs))
    reached = reached[reached >= max(each[0] for each in costs)]
    limits = np.unique(np.quantile(reached, np.linspace(0, 1, _COST_LEVELS), method="nearest")).tolist()
    return tuple(
        _level(limit, [front[within_cost(each, limit).sum() - 1] for front, each in zip(fronts, costs, strict=True)])
        for limit in limits
    )


def _level(cost_limit: float | None, points: Sequence[FrontPoint]) -> FrontLevel:
    names = ("n_features", "cost", "optimistic_score", "validated_score")
    means = {name: spread(getattr(point, name) for point in points).mean for name in names}
    scores = {name: spread(getattr(point, name) for point in points) for name in ("score", "accuracy")}
    return FrontLevel(cost_limit, **means, **scores)  # type: ignore[arg-type]
