"""The GA against a grid search and other baselines, over outer folds."""

import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from functools import cache, partial
from numbers import Integral
from os import PathLike as OsPathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline

from gasvm_gpu.base_estimator import GASVM, settings_of
from gasvm_gpu.core.folds import Split, fixed_weights
from gasvm_gpu.core.identity import choose_seed, described, digest, steering
from gasvm_gpu.core.json_types import finite
from gasvm_gpu.core.progress import announce
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.checkpoint import OF_EVALUATION
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import Keep, Recall, State, Steps, Together, with_notices
from gasvm_gpu.errors import InputError, Notices, Setting, counted
from gasvm_gpu.evaluation.baselines import fit_baselines, grid_winner, named_baselines
from gasvm_gpu.evaluation.fold_results import Evaluation, FoldResult, Place
from gasvm_gpu.evaluation.holdout import Fold
from gasvm_gpu.evaluation.pipelines import split_pipeline, transformed
from gasvm_gpu.evaluation.results import Design, MethodFit, Provenance
from gasvm_gpu.features.rows import Rows, labelled_rows
from gasvm_gpu.features.splits import outer_splits
from gasvm_gpu.features.suspects import other_half_of_survival
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.model.fitted import FittedModel
from gasvm_gpu.targets.class_calibration import THRESHOLD_RULES
from gasvm_gpu.targets.scoring import Scoring

PROTOCOLS = ("nested", "paper")
_KEY = "evaluation"  # in the checkpoint
_SEEDS = 2**32
_FOLD_SEED = "the seed of the outer folds"


def evaluate(
    model: GASVM | Pipeline,
    X: Any,
    y: Any,
    cv: Any = 10,
    protocol: str = "nested",
    groups: ArrayLike | None = None,
    checkpoint: PathLike | None = None,
    random_state: int | np.random.RandomState | None = 0,
    *,
    repeats: int = 1,
    baselines: Mapping[str, Any] | Sequence[str] | None = None,
    sample_weight: ArrayLike | None = None,
) -> Evaluation:
    """Run `model`'s search in each outer fold, and a grid search with all features beside it.

    Parameters
    ----------
    model : GASVMClassifier or GASVMRegressor, or a Pipeline that ends in one
        Its settings are used, and it is left as it is. Earlier steps are fitted on each fold's training rows.
    X, y
        As for `fit`.
    cv : int, splitter or list of splits
        The outer folds. A number gives stratified, shuffled folds that keep `groups` whole. With a
        `TimeSeriesSplit` the inner folds look forward too, unless the model has a splitter of its own.
    protocol : {"nested", "paper"}
        Under "nested" a search sees its fold's training rows alone. Under "paper" the test rows supply the fitness
        and tune the grid, so the result is optimistic.
    groups : array, optional
        No group is on both sides of an outer or an inner fold.
    checkpoint : path, optional
        Keeps the finished folds and the searches under way, and goes on from there if it exists.
    random_state : int, RandomState or None
        Deals the outer folds, and seeds a model that has no seed.
    repeats : int
        With a number as `cv`: deal the folds anew this many times.
    baselines : dict or list, optional
        Other models for the same folds: scikit-learn estimators by name, or any of "linear", "lasso", "pls",
        "forest" and "boosting", which are tuned inside each fold.
    sample_weight : array, optional
        For every fit but those of a Pipeline's earlier steps, and for every score.

    Returns
    -------
    Evaluation
        With `ga`, `grid`, `baselines`, `differences`, `folds`, `features`, `stability` and `front`. `to_dict()` gives
        it all in JSON's types.
    """
    steps, model = split_pipeline(model)
    if not isinstance(model, GASVM):
        wanted = "a GASVMClassifier or a GASVMRegressor, or a Pipeline that ends in one"
        raise InputError(f"model is a {type(model).__name__}; give {wanted}")
    settings, rivals = settings_of(model), named_baselines(baselines)
    rows = labelled_rows(X, y, replace(settings, cv=cv), groups, weights=sample_weight)
    design = Design(rows, cv, repeats, protocol, random_state, baselines=rivals, steps=steps)
    notices = Notices()
    notices.extend(other_half_of_survival(X, y))
    return run_evaluation(settings, design, checkpoint, notices)


def run_evaluation(
    settings: Settings, design: Design, checkpoint: PathLike | None, notices: Notices, title: str = ""
) -> Evaluation:
    """One evaluation among many has a `title` for its progress and its verdict, and does not name the engine."""
    heard = notices.part()
    controls = Controls(heard.part(), checkpoint, title=title)
    return drive(evaluation_steps(settings, design, controls.notices, heard, title), settings, controls, OF_EVALUATION)


def evaluation_steps(
    settings: Settings, design: Design, notices: Notices, heard: Notices, title: str
) -> Steps[Evaluation]:
    """The folds' notices are `heard` as they come, and are added to `notices` in the folds' order."""
    started = time.monotonic()
    if design.protocol not in PROTOCOLS:
        raise InputError(f"there is no protocol {design.protocol!r}; choose from {', '.join(PROTOCOLS)}")
    saved = yield Recall(_KEY)
    settings = design.rows.target.settled(settings.meaning(**saved["auto"]) if saved else settings)
    fold_seed = _fold_seed(design.random_state, saved)
    seed = fold_seed if settings.random_state is None else choose_seed(deepcopy(settings.random_state))
    times = design.rows.positions if isinstance(design.cv, TimeSeriesSplit) else design.rows.times
    identified, design = design, replace(design, rows=replace(design.rows, times=times))
    rows, tested = design.rows, design.test or design.rows
    scoring = rows.target.scoring(settings, tested.target)
    rounds, split = _splits(design, fold_seed, notices)
    identity = cache(lambda: {**_identity(settings, identified, scoring, rounds, seed), _FOLD_SEED: fold_seed})
    yield Recall(_KEY, identity)
    yield Keep(_KEY, lambda: {"identity": identity(), "auto": settings.meanings}, is_new=False)

    def report(name: str, fold: FoldResult) -> None:
        heard.extend(fold.notices)
        caveats = " (optimistic)" * (design.protocol == "paper") + ", from the checkpoint" * fold.recalled
        announce(settings, f"{title}{name}  {_outcome(fold)}{caveats}")

    places = [(repeat, number, sides) for repeat, own in enumerate(rounds, 1) for number, sides in enumerate(own, 1)]
    class_weight, searches = fixed_weights(settings.class_weight, rows.target.classes, rows.target.labels), {}
    design = replace(design, cv=None)  # a cluster is sent the splits, and not the splitter
    for index, place in enumerate(places):
        # Each search has its own seed. With one first population for all, the subsets would look more stable.
        own = replace(settings, class_weight=class_weight, scheduler=None, random_state=(seed + index) % _SEEDS)
        searches[f"fold {index + 1}/{len(places)}"] = partial(_outer_fold, own, design, scoring, heard, place)
    folds: list[FoldResult] = yield Together(searches, len(rows) * rows.table.n_columns, report)

    engine = ", ".join(dict.fromkeys(fold.engine for fold in folds))
    origin = Provenance(settings.with_strategy(design.protocol == "paper"), rows, seed, engine, started)
    result = Evaluation(design, folds, scoring, split, origin)
    notices.extend(notice for fold in folds for notice in fold.notices)
    notices.extend([title + result.ga.pooled.warning] if result.ga.pooled.warning else [])
    result.notices = tuple(notices)
    return result


def _outer_fold(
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
    winners = {method: _winner(record[method], fold.train, given) for method in ("ga", "grid")}
    return FoldResult(place, given, fold.train, record, winners | baselines, recalled=bool(saved))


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
        "ga": _winner_record(ga, predictions),
        "grid": _winner_record(grid, fold.predictions(grid)),
        "fitness": finite(found.fitness),
        "history": found.history.to_dict("list"),
        "importance": [vars(feature) for feature in importance],
        "front": [vars(point) for point in front],
        "engine": found.engine,
        "notices": list(notices),
    }


def _winner_record(model: FittedModel, predictions: Any) -> State:
    chosen = {name: getattr(model.found, name) for name in ("C", "gamma", "support", "kernel", "epsilon")}
    arrays = {name: vars(predictions).get(name) for name in ("predicted", "decision", "probabilities", "bounds")}
    return chosen | arrays | {"search_score": finite(model.found.score), "threshold": model.threshold}


def _winner(record: State, trained: Rows, given: Fold) -> MethodFit:
    """The metrics are worked out anew, on the test rows as given: a Pipeline's steps may have dropped their ids."""
    predictions = given.scoring.answers(given.test.target, record["predicted"])
    predictions = replace(predictions, **{name: record[name] for name in predictions.BY_ROW if name in record})
    chosen = {field.name: record[field.name] for field in fields(MethodFit) if field.name in record}
    return MethodFit(trained.names_of(record["support"]), given.held_out(predictions), **chosen)


def _fold_seed(random_state: Any, saved: State | None) -> int:
    if isinstance(random_state, Integral) and not 0 <= int(random_state) < _SEEDS:
        raise InputError(Setting("random_state", random_state), f" is out of range; give a seed from 0 to {_SEEDS - 1}")
    if saved and not isinstance(random_state, Integral):
        return int(saved["identity"][_FOLD_SEED])
    return choose_seed(random_state)


def _splits(design: Design, seed: int, notices: Notices) -> tuple[list[list[Split]], str]:
    rows = design.rows
    if design.test:
        split = np.arange(len(rows)), np.arange(len(design.test))
        return [[split]], f"the {counted(len(design.test), 'given test row')}"
    rounds, words = outer_splits(rows, design.cv, design.repeats, seed, notices)
    for splits in rounds if rows.target.has_classes else ():
        for number, (train, _) in enumerate(splits, 1):
            if np.count_nonzero(np.bincount(rows.target.labels[train]) >= 2) < 2:
                raise InputError(
                    f"outer fold {number} trains on {counted(len(train), 'row')}, among which no two classes have "
                    "two rows each; add rows, or choose other folds"
                )
    return rounds, words


def _identity(settings: Settings, design: Design, scoring: Scoring, rounds: list[list[Split]], seed: int) -> State:
    """What a resumed evaluation must share with the one that wrote the checkpoint."""
    rows, costs = design.rows, settings.feature_costs
    sides = [side.astype(np.int64) for splits in rounds for split in splits for side in split]
    groups = None if rows.groups is None else pd.factorize(rows.groups)[0]
    sides += [part.astype(np.int64) for part in (groups, rows.times) if part is not None]
    return steering(settings, seed) | {
        "cv": described(settings.cv),
        "probability": bool(settings.probability),
        **{name: getattr(settings, name) for name in THRESHOLD_RULES},
        # With every parameter, of which a long repr leaves some out.
        "the pipeline": [[type(step).__name__, described(step.get_params())] for _, step in design.steps],
        "protocol": design.protocol,
        "the number of outer folds": len(rounds[0]),
        "the number of repeats": len(rounds),
        "the number of rows": len(rows),
        "the number of columns": rows.table.n_columns,
        "data": rows.content_hash() + (design.test.content_hash() if design.test else ""),
        "folds": digest(*sides),
        "costs": _file_digest(Path(costs)) if isinstance(costs, str | OsPathLike) else described(costs),
        "scorer": f"{scoring.trial(rows.target.labels):.9g}",
    }


def _file_digest(path: Path) -> str | None:
    return digest(np.fromfile(path, np.uint8)) if path.is_file() else None  # the search says what is wrong with it


def _outcome(fold: FoldResult) -> str:
    features = counted(len(fold.ga.selected), "feature")
    key = fold.ga.metrics.FIGURES[0]
    figures = (np.float64(getattr(winner.metrics, key)) for winner in (fold.ga, fold.grid))
    ga, grid = (f"{figure:.1%}" if key == "accuracy" else f"{key} {figure:.3f}" for figure in figures)
    return f"GA {ga} with {features}, grid {grid}"
