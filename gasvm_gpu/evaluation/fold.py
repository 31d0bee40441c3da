"""One outer fold: a search and a grid on its training rows, and their answers for its test rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import State, Steps, with_notices
from gasvm_gpu.evaluation.fold_results import Answers, FoldWinner
from gasvm_gpu.evaluation.grid import grid_winner
from gasvm_gpu.evaluation.measuring import HeldOutScoring, measured_front
from gasvm_gpu.evaluation.results import FrontPoint, Importance
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.features.splits import check_inner_cv
from gasvm_gpu.features.training import training_rows
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.search.flow import search


@dataclass(frozen=True, eq=False)
class OuterFold:
    repeat: int  # from 1
    number: int  # from 1, within its repeat
    seed: int  # of its search
    train: Rows
    test: Rows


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

    @classmethod
    def of(cls, state: State) -> "FoldRecord":
        """From what `asdict` gave, as JSON has kept it."""
        importance = tuple(Importance(**feature) for feature in state["importance"])
        front = tuple(FrontPoint(**point | {"features": tuple(point["features"])}) for point in state["front"])
        answers = Answers(**state["ga"]), Answers(**state["grid"])
        return cls(
            *answers, state["fitness"], state["history"], importance, front, state["engine"], tuple(state["notices"])
        )


def run_fold(
    settings: Settings, fold: OuterFold, measuring: HeldOutScoring, protocol: str, with_front: bool
) -> Steps[FoldRecord]:
    """Under `nested`, the test rows have no part in either winner."""
    scoring_rows, notices = fold.test if protocol == "paper" else None, measuring.notices
    settings = settings_for(settings, fold, scoring_rows is None)
    training = training_rows(fold.train, settings)
    training.encoding.positions(fold.test.table)  # a missing column is refused now, not after the search
    found = yield from search(training, settings, notices, scoring_rows, with_front)
    ga = yield from with_notices(notices, partial(fit_model, settings, found, training))
    importance = yield from with_notices(
        notices, lambda held, clock: replace(measuring, notices=held).importance(ga, fold.test, fold.seed, clock)
    )
    grid = yield from grid_winner(replace(settings, kernel=found.kernel), training, scoring_rows, notices)
    predictions = measuring.predictions(ga, fold.test)
    answers = _answers(ga, predictions), _answers(grid, measuring.predictions(grid, fold.test))
    front = (yield from measured_front(ga, fold.train, fold.test, measuring, predictions)) if with_front else ()
    history = {str(name): column.tolist() for name, column in found.history.items()}
    return FoldRecord(*answers, finite(found.fitness), history, importance, front, found.engine, tuple(notices))


def fold_winner(answers: Answers, fold: OuterFold, measuring: HeldOutScoring, ids: NDArray[Any]) -> FoldWinner:
    """`ids` are the test rows' own, which a Pipeline's steps may have dropped."""
    predictions = measuring.scoring.answers(fold.test.target, answers.predicted, answers)
    held_out = replace(measuring.held_out(fold.test, predictions), row_ids=ids)
    return FoldWinner(**vars(answers), selected=fold.train.names_of(answers.support), held_out=held_out)


def settings_for(settings: Settings, fold: OuterFold, cross_validates: bool) -> Settings:
    """A rare class that the settings name may have no training row in this fold."""
    if cross_validates or fold.train.target.needs_held_out(settings):
        check_inner_cv(fold.train, settings.cv)
    positive = settings.pos_label if settings.pos_label in fold.train.target.classes.tolist() else None
    return replace(settings, random_state=fold.seed, verbose=0, pos_label=positive)


def _answers(model: FittedModel, predictions: Any) -> Answers:
    found, own = model.found, {name: vars(predictions).get(name) for name in ("decision", "probabilities", "bounds")}
    winner = found.C, found.gamma, finite(found.score), found.support, predictions.predicted
    return Answers(*winner, threshold=model.threshold, kernel=found.kernel, epsilon=found.epsilon, **own)
