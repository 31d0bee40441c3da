"""Small seeded tables, and quick searches that owe nothing to the default settings."""

import numpy as np
import pandas as pd

from gasvm_gpu import GASVMClassifier, GASVMRegressor
from gasvm_gpu.base_estimator import model_of, settings_of
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.engines.protocols import Job, Task
from gasvm_gpu.engines.sklearn import SklearnScorer
from gasvm_gpu.errors import Notices
from gasvm_gpu.estimator import estimator_of
from gasvm_gpu.evaluation.holdout import search_with_holdout
from gasvm_gpu.features.rows import labelled_rows, training_rows, users_test_rows
from gasvm_gpu.model.final_fit import fit_model
from gasvm_gpu.search.flow import search

QUICK = {
    "population_size": 6,
    "max_generations": 3,
    "patience": None,
    "selection": "tournament",
    "crossover": "uniform",
    "crossover_rate": 0.7,
    "mutation_rate": "auto",
    "initial_density": "auto",
    "C_range": (0.5, 64.0),
    "gamma_range": "auto",
    "scoring": "accuracy",
    "accuracy_weight": 1.0,
    "feature_weight": 0.03,
    "feature_penalty": "linear",
    "cv": 2,
    "resample_folds": True,
    "engine": "sklearn",
    "n_jobs": 1,
    "random_state": 0,
}


def quick(**overrides):
    """`paper()` turns off whatever is not named here."""
    return GASVMClassifier.paper(**(QUICK | overrides))


def quick_regressor(**overrides):
    return GASVMRegressor(**QUICK | {"scoring": "r2", "strategy": "genetic", "scaling": "minmax"} | overrides)


UNEQUAL_TO_REPEATS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "repeated rows are dealt into other folds, so the search differs"
    for kind in ("dense", "sparse")
}


def found_by(model):
    return model_of(model).found


def searched(model, X, y, scoring_rows=None, **controls):
    """As `fit`, with what only commands and evaluations ask for."""
    settings = settings_of(model)
    training = training_rows(labelled_rows(X, y, settings), settings)
    scoring_rows = scoring_rows and users_test_rows(training, *scoring_rows)
    controls = Controls(**controls)
    found = drive(search(training, settings, controls.notices, scoring_rows), settings, controls)
    return estimator_of(fit_model(settings, found, training, Notices()))


def with_holdout(
    model, X, y, checkpoint=None, callback=None, groups=None, order=None, weights=None, test=None, **arguments
):
    controls = Controls(checkpoint=checkpoint, callback=callback)
    rows = labelled_rows(X, y, settings_of(model), groups, order, weights)
    return search_with_holdout(
        settings_of(model), rows, test=test and users_test_rows(rows, *test), controls=controls, **arguments
    )


def planted(n_rows=48, n_columns=5, n_classes=2, seed=0, shift=1.5):
    """Columns 0 and 1 move with the class, and the others are noise."""
    y = np.arange(n_rows) % n_classes
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    X[:, 0] += shift * y
    X[:, 1] -= shift * (y % 2)
    return X, y


def measured(n_rows=60, n_columns=4, seed=0):
    """A target about 100 that follows columns 0 and 1, with a little noise."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, n_columns))
    return X, 100 + 20 * X[:, 0] + 15 * np.sin(2 * X[:, 1]) + random.normal(0, 2, n_rows)


def named(X):
    return pd.DataFrame(X, columns=list("abcdefghijklmnopqrstuvwxyz"[: X.shape[1]]))


def result(model):
    """All that a search found, in a form that `==` compares exactly."""
    found = (model.C_, model.gamma_, model.search_score_, model.fitness_)
    return (*found, model.support_.tolist(), model.history_.to_dict("list"))


class FormulaScorer:
    """Takes the place of the SVMs where only the search is under test.

    The hits are an arbitrary function of the candidate and the folds, so a search that strays gives another result.
    """

    def __init__(self, *resources):
        pass

    def score(self, jobs, poll=lambda n_fits: None):
        if not any(job.task.folds.n_slots for job in jobs):  # final fits
            return SklearnScorer(1).score(jobs, poll)
        return [self.score_job(job, poll) for job in jobs]

    def score_job(self, job, poll):
        candidates, task = job.candidates, job.task
        scores = Job(job.problem, candidates, Task(task.folds)).blank_scores()
        worth = np.cos(np.arange(candidates.masks.shape[1]) * 1.3)
        luck = np.sin(np.log(candidates.C) + np.log(candidates.gamma) * task.folds.slot_row[:5].sum())
        hits = np.round(500 + 400 * np.tanh(candidates.masks @ worth / 4) + 30 * luck)
        scores.confusion[:, 0, 0, 0], scores.confusion[:, 0, 0, 1] = hits, 1000 - hits
        poll(job.n_fits)
        return scores
