"""One outer fold: a search and a grid on its training rows, and their answers for its test rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gasvm_gpu.core.fitness import Floats
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.problem import Candidates, Problem
from gasvm_gpu.core.settings import UNCONSTRAINED, Settings
from gasvm_gpu.engines.choice import engine_for
from gasvm_gpu.engines.evaluator import Meter
from gasvm_gpu.errors import Notices
from gasvm_gpu.evaluation.fold_results import FoldResult, FoldWinner
from gasvm_gpu.evaluation.measuring import HeldOutScoring, measured_front
from gasvm_gpu.evaluation.results import FrontPoint, Importance
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.splits import check_inner_cv
from gasvm_gpu.features.training import Training, training_rows
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import Findings, FittedModel
from gasvm_gpu.search.loop import Controls, run_search
from gasvm_gpu.search.preparation import Stage, prepare
from gasvm_gpu.search.scaling_choice import with_scaling


@dataclass(frozen=True, eq=False)
class OuterFold:
    repeat: int  # from 1
    number: int  # from 1, within its repeat
    seed: int  # of its search
    train: Rows
    test: Rows


@dataclass(frozen=True, eq=False)
class Answers:
    """A winner, and what it says of the test rows."""

    C: float
    gamma: float
    search_score: float | None
    support: NDArray[np.bool_]  # (input columns,)
    predicted: NDArray[Any]  # as in `Predictions`; in a regression this and `decision` are the predicted targets
    decision: Floats
    probabilities: Floats | None
    threshold: float | None = None
    kernel: str = "rbf"
    epsilon: float | None = None
    bounds: Floats | None = None  # (rows, 2): the prediction intervals


@dataclass(frozen=True, eq=False)
class FoldRecord:
    """What took time to find. A checkpoint keeps this, and the metrics are worked out from it anew."""

    ga: Answers
    grid: Answers
    fitness: float | None
    history: dict[str, list[Any]]  # the columns of `history_`
    importance: tuple[Importance, ...]
    front: tuple[FrontPoint, ...]
    engine: str
    notices: tuple[str, ...]


def run_fold(
    settings: Settings, fold: OuterFold, measuring: HeldOutScoring, protocol: str, controls: Controls
) -> FoldRecord:
    """Under `nested`, the test rows are first touched when both winners have been fitted."""
    scoring_rows = fold.test if protocol == "paper" else None
    settings, notices = _settings_for(settings, fold, scoring_rows is None), controls.notices
    controls, training = replace(controls, clock=Meter(settings.max_time)), training_rows(fold.train, settings)
    training.encoding.positions(fold.test.table)  # a missing column is refused now, not after the search
    found = run_search(settings, training, controls, scoring_rows)
    ga = fit_model(settings, found, training, notices, controls.clock)
    grid = grid_winner(replace(settings, kernel=found.kernel), training, scoring_rows, notices)
    predictions = measuring.predictions(ga, fold.test)
    answers = _answers(ga, predictions), _answers(grid, measuring.predictions(grid, fold.test))
    front = measured_front(ga, fold.train, fold.test, measuring, predictions) if controls.with_front else ()
    importance = measuring.importance(ga, fold.test, fold.seed, controls.clock or Meter())
    history = {str(name): column.tolist() for name, column in found.history.items()}
    return FoldRecord(*answers, finite(found.fitness), history, importance, front, found.engine, tuple(notices))


def fold_result(fold: OuterFold, record: FoldRecord, measuring: HeldOutScoring, ids: NDArray[Any]) -> FoldResult:
    """`ids` are the test rows' own, which a Pipeline's steps may have dropped."""

    def winner(answers: Answers) -> FoldWinner:
        predictions = measuring.answers(
            fold.test, answers.predicted, answers.decision, answers.probabilities, answers.bounds
        )
        selected = fold.train.names_of(answers.support)
        held_out = replace(measuring.held_out(fold.test, predictions), row_ids=ids)
        return FoldWinner(
            answers.C,
            answers.gamma,
            selected,
            answers.search_score,
            held_out,
            answers.threshold,
            answers.kernel,
            answers.epsilon,
        )

    return FoldResult(
        fold.repeat,
        fold.number,
        fold.seed,
        len(fold.train),
        winner(record.ga),
        winner(record.grid),
        record.fitness,
        pd.DataFrame(record.history),
        record.importance,
        record.front,
    )


def _settings_for(settings: Settings, fold: OuterFold, cross_validates: bool) -> Settings:
    """A rare class that the settings name may have no training row in this fold."""
    changes: dict[str, Any] = {"random_state": fold.seed, "verbose": 0}
    if cross_validates or fold.train.target.needs_held_out(settings):
        check_inner_cv(fold.train, settings.cv)
    if settings.pos_label not in fold.train.classes.tolist():
        changes["pos_label"] = None
    return replace(settings, **changes)


def _answers(model: FittedModel, predictions: Any) -> Answers:
    found, predicted = model.found, predictions.predicted
    decision, chances = (predicted, None) if model.is_regression else (predictions.decision, predictions.probabilities)
    rest = model.threshold, found.kernel, found.epsilon, predictions.bounds if model.conformal else None
    return Answers(found.C, found.gamma, finite(found.score), found.support, predicted, decision, chances, *rest)


# LIBSVM's customary grid.
GRID_C = 2.0 ** np.arange(-5, 16, 2)
GRID_GAMMA = 2.0 ** np.arange(-15, 4, 2)
GRID_EPSILON = np.array([0.1, 0.01, 0.03, 0.2, 0.4])  # of the deviation: the first, then each at the best point
_LARGEST_POLY_BASE = 8.0  # gamma x.x of a usual row; beyond it a polynomial fit is ill-conditioned and endless
_FINALISTS = 12


def grid_winner(settings: Settings, training: Training, scoring_rows: Rows | None, notices: Notices) -> FittedModel:
    """Tuned with the first folds and kernel, scoring, class weights and engine of these seeded settings, and fitted.

    Where the search goes from a sample to more rows, the best points do too. A tie goes to the smaller C, and then to
    the smaller gamma: the smoother model.
    """
    settings = replace(settings, probability=False, **UNCONSTRAINED)
    prepared, engine = prepare(training, settings, notices, None, scoring_rows), engine_for(settings, notices)
    prepared = with_scaling(prepared, engine, Meter())

    def scores_on(stage: Stage, points: Candidates, C_path: tuple[float, ...] = ()) -> Floats:
        plan = replace(stage.plan, C_path=C_path)
        assessed = engine.evaluator(stage.problem, plan).assess(points, stage.schedule.first)
        if not assessed.converged.all():
            notices.add("some points of the grid had a fit that reached the step limit")
        return assessed.score

    points = _grid(prepared.stage.problem, len(prepared.gene_map.genes))
    scores = scores_on(prepared.stage, points, tuple(GRID_C.tolist()))
    if prepared.stage.problem.targets is not None:
        at_best = replace(points[[int(scores.argmax())] * len(GRID_EPSILON)], epsilon=GRID_EPSILON)
        points = replace(
            points, epsilon=np.full(len(points), GRID_EPSILON[scores_on(prepared.stage, at_best).argmax()])
        )
        points = points[np.sort(np.argsort(-scores, kind="stable")[:_FINALISTS])]
        scores = scores_on(prepared.stage, points)
    for final in prepared.finals:
        points = points[np.sort(np.argsort(-scores, kind="stable")[:_FINALISTS])]
        scores = scores_on(final(), points)
    best, support = int(scores.argmax()), prepared.gene_map.support(points.masks[0])
    C, gamma, score = (float(each[best]) for each in (points.C, points.gamma, scores * prepared.score_unit))
    epsilon = None if prepared.stage.problem.targets is None else float(points.epsilon[best]) * training.scale.spread
    found = Findings(
        C, gamma, support, score, score, pd.DataFrame(), pd.DataFrame(), engine.name, "", settings.random_state
    )
    found = replace(found, scaling=prepared.settings.scaling, kernel=settings.kernel_names[0], epsilon=epsilon)
    return fit_model(settings, found, training, notices)


def _grid(problem: Problem, n_genes: int) -> Candidates:
    gammas = GRID_GAMMA[:1] if problem.kernel.name == "linear" else GRID_GAMMA
    if problem.kernel.name == "poly":
        gammas = gammas[: max(1, (gammas * np.square(problem.matrix).sum(axis=1).mean() <= _LARGEST_POLY_BASE).sum())]
    Cs, gammas = (axis.ravel() for axis in np.meshgrid(GRID_C, gammas, indexing="ij"))
    epsilons = None if problem.targets is None else np.full(len(Cs), GRID_EPSILON[0])
    return Candidates(Cs, gammas, np.ones((len(Cs), n_genes), np.bool_), epsilons)
