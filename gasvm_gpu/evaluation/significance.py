"""Tests against chance: of a whole search, and of each column."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from gasvm_gpu.core.problem import Floats
from gasvm_gpu.core.settings import Settings
from gasvm_gpu.driver.loop import Controls, drive
from gasvm_gpu.driver.steps import KEY, ChooseEngine, Keep, Steps, resumed
from gasvm_gpu.errors import InputError, Notices, Setting
from gasvm_gpu.evaluation.results import PermutationTest, SearchResult
from gasvm_gpu.evidence.repeats import in_processes, repeated
from gasvm_gpu.evidence.shuffles import Shuffles
from gasvm_gpu.evidence.stability import FEWEST_FOR_Q, find_q_values
from gasvm_gpu.features.rows import Rows, Training, labelled_rows, training_rows
from gasvm_gpu.features.splits import note_dependence
from gasvm_gpu.files.atomic import PathLike
from gasvm_gpu.search.flow import chosen_score
from gasvm_gpu.search.preparation import prepare

_PERMUTATIONS = Setting("n_permutations", typed="--permutations")
_FEWEST_PERMUTATIONS = 19  # the least p is 1 / (permutations + 1)
_FEWEST_UNITS = 10  # five of each class can be arranged in 126 ways, and four in 35


def permutation_test(
    model: BaseEstimator,
    X: Any,
    y: Any,
    n_permutations: int = 200,
    groups: ArrayLike | None = None,
    *,
    checkpoint: PathLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> PermutationTest:
    """Run `model`'s whole search on `y`, and again on each of `n_permutations` shuffles of it.

    The result has `score`, `null_scores` and `p_value`: how often chance alone scores as well. With `covariates` it
    tests what the other columns add to them. `model` is left as it is, and the rest is as for `fit`.
    """
    training, settings = _given(model, X, y, groups, sample_weight)
    return _tested(training, settings, n_permutations, Controls(checkpoint=checkpoint))


def q_values(
    model: BaseEstimator,
    X: Any,
    y: Any,
    groups: ArrayLike | None = None,
    *,
    checkpoint: PathLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.Series:
    """For each column of `X`, the estimated share of false picks among the columns that are at least as stable.

    A pick is false if it says nothing of `y` beyond `model`'s `covariates`, which themselves have NaN. With the same
    seed, `max_fdr` selects the columns whose q-value is within it. The rest is as for `fit`.
    """
    training, settings = _given(model, X, y, groups, sample_weight)
    note_dependence(training, (), Notices())
    q = drive(_q_values(training, settings), settings, Controls(checkpoint=checkpoint))
    return pd.Series(q, X.columns if isinstance(X, pd.DataFrame) else training.feature_names, name="q_value")


def _given(model: BaseEstimator, X: Any, y: Any, groups: Any, weights: Any) -> tuple[Training, Settings]:
    from gasvm_gpu.base_estimator import GASVM, settings_of  # which `gasvm search` need not wait for

    if not isinstance(model, GASVM):
        raise InputError(f"model is a {type(model).__name__}; give an estimator of ours, such as GASVMClassifier")
    settings = settings_of(model)
    return training_rows(labelled_rows(X, y, settings, groups, weights=weights), settings), settings


def require_enough(rows: Rows, settings: Settings, count: int | None, with_q: bool) -> None:
    """Refuse before a search what `with_significance` would refuse after it."""
    if count is None and not with_q:
        return
    training = training_rows(rows, settings)
    shuffles = Shuffles(training, settings, training.encoding.transform(rows.table, notices=Notices.silent()))
    if count is not None:
        _require_permutations(count, shuffles)
    if with_q:
        shuffles.require(FEWEST_FOR_Q, "q-values need")


def with_significance(
    result: SearchResult, rows: Rows, settings: Settings, count: int | None, with_q: bool, checkpoint: PathLike | None
) -> SearchResult:
    """With `count` permutations and with q-values, where they are asked for. The search has given the notices."""
    settings, q, test = replace(settings, random_state=result.provenance.seed), result.found.q_values, None
    controls = Controls(Notices.silent(), checkpoint, title="against chance: ")
    training = cache(lambda: training_rows(rows, settings))
    if with_q and q is None:
        q = drive(_q_values(training(), settings), settings, controls)
    if count:
        test = _tested(training(), settings, count, controls)
    by_name = None if q is None else dict(zip(rows.feature_names, q.tolist(), strict=True))
    return replace(result, permutation_test=test, q_values=by_name)


def _q_values(training: Training, settings: Settings) -> Steps[Floats]:
    return (yield from find_q_values(training, (yield from resumed(settings, "q-values")), "q-values"))[0]


def _require_permutations(count: Any, shuffles: Shuffles) -> None:
    if not isinstance(count, Integral) or int(count) < _FEWEST_PERMUTATIONS:
        cause = f" is {count!r}, and p can reach 0.05 only with {_FEWEST_PERMUTATIONS} or more; give 200, say"
        raise InputError(_PERMUTATIONS, cause)
    shuffles.require(_FEWEST_UNITS, "a permutation test needs")
    if int(count) > shuffles.limit:
        cause = f" is {count}, which in time order needs {count + 1} {shuffles.noun}; these allow {shuffles.limit}"
        raise InputError(_PERMUTATIONS, cause)


def _tested(training: Training, settings: Settings, count: int, controls: Controls) -> PermutationTest:
    with ExitStack() as stack:  # Ctrl-C does not pass through a generator, so its processes are ended from here
        return drive(_permutations(training, settings, count, controls.notices, stack), settings, controls)


def _permutations(
    training: Training, settings: Settings, count: int, notices: Notices, stack: ExitStack
) -> Steps[PermutationTest]:
    settings = training.target.settled((yield from resumed(replace(settings, max_fdr=None), "permutations")))
    prepared = prepare(training, settings, notices)
    _require_permutations(count, shuffles := Shuffles(training, settings, prepared.encoded))
    engine = yield ChooseEngine(prepared.stage().problem, count * int(prepared.settings.population_size))
    here = partial(_score, training, replace(settings, verbose=0, scheduler=None), prepared.encoded, shuffles)
    work = stack.enter_context(in_processes(here, count, prepared.encoded.size, replace(settings, engine=engine)))
    score, *null = yield from repeated(work, count + 1, "search", "permutations", training, settings)
    null_scores = np.array(null)
    p_value = (1 + np.count_nonzero(~(null_scores < score - 1e-9 * abs(score)))) / (1 + count)  # a tie counts against
    validated = prepared.settings.strategy != "genetic"
    return PermutationTest(float(p_value), score, null_scores, prepared.scoring.name, validated, shuffles.description)


def _score(training: Training, settings: Settings, encoded: Floats, shuffles: Shuffles, number: int) -> Steps[float]:
    """Number 0 is of the real outcomes. A row's covariates go with its outcome, and so predict it as well as before."""
    if number:
        sources = shuffles.sources(number - 1, len(training))
        training = replace(training, target=training.target[sources])
        if shuffles.covariates.any() and len(shuffles.stratum) == len(shuffles.rows):
            encoded = np.where(shuffles.covariates, encoded[sources], encoded)
    score = yield from chosen_score(training, settings, encoded)
    yield Keep(KEY, dict, is_new=False)  # its populations need no longer fill the checkpoint
    return score
