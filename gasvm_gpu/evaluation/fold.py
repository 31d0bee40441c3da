"""One outer fold: a search, a grid and any baselines on its training rows, and their answers for its test rows."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from gasvm_gpu.core.folds import Split
from gasvm_gpu.core.json_types import finite, picked
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.steps import Keep, Recall, State, Steps, with_notices
from gasvm_gpu.errors import Notices
from gasvm_gpu.evaluation.grid import grid_winner
from gasvm_gpu.evaluation.measuring import Fold
from gasvm_gpu.evaluation.pipelines import transformed
from gasvm_gpu.evaluation.results import BaselineFit, Design, FrontPoint, Importance
from gasvm_gpu.features.rows import Rows
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.targets.scoring import Scoring

Place = tuple[int, int, Split]  # the repeat and the fold within it, both from 1, and its rows


class FoldWinner:
    """The winner of the GA or of the grid in one outer fold, and how it did there."""

    def __init__(self, answers: State, trained: Rows, given: Fold) -> None:
        """The metrics are worked out anew, on the test rows as given: a Pipeline's steps may have dropped their ids."""
        self.C, self.gamma, self.selected = answers["C"], answers["gamma"], trained.names_of(answers["support"])
        self.search_score = answers["search_score"]  # what it was chosen by
        self.kernel = answers.get("kernel", "rbf")  # earlier checkpoints lack this, and the next two
        self.epsilon, self.threshold = answers.get("epsilon"), answers.get("threshold")
        predictions = given.scoring.answers(given.test.target, answers["predicted"])
        arrays = {name: answers[name] for name in predictions.BY_ROW if name in answers}
        self.held_out = given.held_out(replace(predictions, **arrays))
        self.metrics = self.held_out.metrics

    def to_dict(self) -> dict[str, Any]:
        chosen = picked(self, "C gamma selected kernel epsilon search_score threshold")
        return {**chosen, "n_features": len(self.selected), **self.metrics.to_dict()}


class FoldResult:
    """From its record. `trained` are the training rows after a Pipeline's steps."""

    def __init__(
        self, place: Place, given: Fold, trained: Rows, record: State, baselines: dict[str, BaselineFit], recalled: bool
    ) -> None:
        self.repeat, self.fold, _ = place
        self.seed, self.n_train, self.columns = given.settings.random_state, len(given.train), trained.feature_names
        self.ga, self.grid = (FoldWinner(record[method], trained, given) for method in ("ga", "grid"))
        self.baselines = baselines
        self.methods: dict[str, FoldWinner | BaselineFit] = {"ga": self.ga, "grid": self.grid, **baselines}
        self.fitness, self.history = record["fitness"], pd.DataFrame(record["history"])  # of the GA's search
        self.importance = tuple(Importance(**feature) for feature in record["importance"])  # largest first
        # Empty under the paper protocol, and in a reproduction.
        self.front = tuple(FrontPoint(**point | {"features": tuple(point["features"])}) for point in record["front"])
        self.engine, self.notices, self.recalled = record["engine"], record["notices"], recalled

    def to_dict(self) -> dict[str, Any]:
        sizes = {"train_rows": self.n_train, "test_rows": self.ga.metrics.n_rows, "generations": len(self.history)}
        return picked(self, "repeat fold seed") | sizes | picked(self, "fitness ga grid baselines")


def outer_fold(
    settings: Settings, design: Design, scoring: Scoring, heard: Notices, place: Place, n_jobs: int
) -> Steps[FoldResult]:
    """Its record is kept for each generation limit that it has reached, beside its search's last state."""
    _, number, split = place
    train, test = design.rows[split[0]], (design.test or design.rows)[split[1]]
    # A rare class that the settings name may have no training row in this fold.
    positive = settings.pos_label if settings.pos_label in train.target.classes.tolist() else None
    given = Fold(replace(settings, verbose=0, pos_label=positive, n_jobs=n_jobs), train, test, scoring, heard.part())
    baselines = {}
    if design.baselines:  # first, so that a faulty one shows before any search
        from gasvm_gpu.evaluation.baselines import fit_baselines  # which a report need not wait for

        has_own = not all(isinstance(baseline, str) for baseline in design.baselines.values())
        fit = partial(fit_baselines, design.baselines, given, number)
        baselines = yield from with_notices(given.notices, fit, alone=has_own)
    fold, key = transformed(design.steps, given), f"record {settings.generation_limit}"
    record = saved = yield Recall(key)
    if not saved:
        record = yield from _record(fold, design)
        yield Keep(key, lambda: record)
    if settings.covariates is not None:
        baselines["covariates"] = yield from fold.covariates_alone()
    return FoldResult(place, given, fold.train, record, baselines, recalled=bool(saved))


def _record(fold: Fold, design: Design) -> Steps[State]:
    """What takes time to find. Under `nested`, the test rows have no part in either winner."""
    settings, notices, scoring_rows = fold.settings, fold.notices, fold.test if design.protocol == "paper" else None
    with_front = design.with_fronts and scoring_rows is None
    found = yield from fold.search(scoring_rows, with_front)
    ga = yield from with_notices(notices, partial(fit_model, settings, found, fold.training))
    importance = yield from with_notices(notices, partial(fold.importance, ga))
    grid = yield from grid_winner(replace(settings, kernel=found.kernel), fold.training, scoring_rows, notices)
    predictions = fold.predictions(ga)
    front = (yield from fold.front(ga, predictions)) if with_front else ()
    return {
        "ga": _answers(ga, predictions),
        "grid": _answers(grid, fold.predictions(grid)),
        "fitness": finite(found.fitness),
        "history": found.history.to_dict("list"),
        "importance": [vars(feature) for feature in importance],
        "front": [vars(point) for point in front],
        "engine": found.engine,
        "notices": list(notices),
    }


def _answers(model: FittedModel, predictions: Any) -> State:
    chosen = {name: getattr(model.found, name) for name in ("C", "gamma", "support", "kernel", "epsilon")}
    arrays = {name: vars(predictions).get(name) for name in ("predicted", "decision", "probabilities", "bounds")}
    return chosen | arrays | {"search_score": finite(model.found.score), "threshold": model.threshold}
